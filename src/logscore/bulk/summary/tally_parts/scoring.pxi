# A binary log loss costs less than storing it and reading it back, so the tally has the kernels score each tile.
# Needs columns.

cdef struct Scorer:
    const Kernel* kernel
    Job job
    Watch watch  # never stops a tile
    double largest_plain  # loss

cdef Formula BINARY_LOG_LOSS = formula_named("binary_log_loss")
cdef uint64_t scorers_made = 0


cdef inline char* aligned(char* address) noexcept:
    return address + (-<size_t>address) % 64


cdef void describe(Operand* operand, const void* data, Dtype dtype, Py_ssize_t count) noexcept:
    cdef Py_ssize_t size = size_of(dtype)
    operand.data, operand.end = <char*>data, <const char*>data + count * size
    operand.dtype, operand.itemsize, operand.aligned, operand.ndim = dtype, size, True, 1
    operand.shape[0], operand.strides[0] = count, size


cdef Py_ssize_t scorer_size() noexcept:
    """With its workspace, and room to align that."""
    return (sizeof(Scorer) + workspace_size()) // 64 * 64 + 128


cdef int prepare_scorer(Scorer* scorer, const Column* y, const Column* pred, Py_ssize_t count, tuple options) except -1:
    global scorers_made
    cdef Job* job = &scorer.job
    memset(scorer, 0, sizeof(Scorer))
    describe(&job.labels, y.data, y.dtype, count)
    describe(&job.q, pred.data, pred.dtype, count)
    describe(&job.out, NULL, FLOAT64, count)
    job.eps, job.unit, job.check = options
    job.temperature = 1
    scorer.largest_plain = job.unit * (min(80, -log(job.eps)) if job.eps else 80)
    job.formula, job.q.kind = BINARY_LOG_LOSS, LOGITS if pred.role & LOG_ODDS else PROBS
    job.samples, job.classes, job.weight_scale, job.segment_threads = count, 2, 1, 1
    scorers_made += 1
    job.workspaces, job.serial, job.watch = aligned(<char*>(scorer + 1)), scorers_made, &scorer.watch
    scorer.kernel = kernel_for(pred.dtype == FLOAT32)
    scorer.kernel.plan(job)
    return 0


cdef inline bint score_plainly(
    const Scorer* scorer, Selection chosen, double* losses, double* probabilities
) noexcept nogil:
    """The quick way. False unless the losses turn out to be from 0 to `largest_plain`."""
    cdef const Job* job = &scorer.job
    cdef const char* labels = job.labels.data + chosen.start * job.labels.itemsize
    cdef uint8_t happened[TILE]
    cdef uint64_t largest = bits_of(scorer.largest_plain), excess = 0
    cdef Py_ssize_t count = chosen.count, i
    for i in range(count * job.labels.itemsize // 64):
        prefetch(labels + count * job.labels.itemsize + 64 * i)
    if not read_outcomes(labels, job.labels.dtype, count, happened):
        return False
    if not scorer.kernel.plain_binary_losses(
        job.q.data + chosen.start * job.q.itemsize, happened, count, losses,
        probabilities if job.q.kind == LOGITS else NULL
    ):
        return False
    for i in range(count if job.unit != 1 else 0):
        losses[i] *= job.unit
    # As integers, a NaN and a negative number are both above any loss.
    for i in range(count):
        excess |= largest - bits_of(losses[i]) | bits_of(losses[i])
    return excess >> 63 == 0


cdef inline bint score_tile(Scorer* scorer, Selection chosen, double* losses) noexcept nogil:
    """Of consecutive samples. False if one is bad."""
    cdef Total outcome
    scorer.job.out.data = <char*>(<size_t>losses - chosen.start * sizeof(double))
    scorer.kernel.score(&scorer.job, 0, chosen.start, chosen.start + chosen.count, &outcome)
    return outcome.first_bad < 0
