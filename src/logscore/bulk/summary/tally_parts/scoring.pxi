# A binary log loss costs less than storing it and reading it back, so the tally has the kernels score each tile.
# Needs columns, moments.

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
    scorer.largest_plain = job.unit * (min(80, -log(job.eps)) if job.eps else 80)
    job.formula, job.q.kind = BINARY_LOG_LOSS, LOGITS if pred.role & LOG_ODDS else PROBS
    job.samples, job.classes, job.weight_scale, job.segment_threads = count, 2, 1, 1
    scorers_made += 1
    job.workspaces, job.serial, job.watch = aligned(<char*>(scorer + 1)), scorers_made, &scorer.watch
    scorer.kernel = kernel_for(pred.dtype == FLOAT32)
    scorer.kernel.plan(job)
    return 0


cdef inline bint to_bytes(const stored* labels, Py_ssize_t count, uint8_t* happened) noexcept nogil:
    """False unless every label is 0 or 1."""
    cdef Py_ssize_t i
    cdef uint8_t other = 0
    for i in range(count):
        happened[i] = labels[i] == 1
        other |= (labels[i] != 1) & (labels[i] != 0)
    return not other


cdef inline bint score_plainly(
    const Scorer* scorer, Selection chosen, double* losses, double* probabilities
) noexcept nogil:
    """The quick way, which holds only if the losses turn out to be from 0 to `largest_plain`."""
    cdef const Job* job = &scorer.job
    cdef const char* labels = job.labels.data + chosen.start * job.labels.itemsize
    cdef uint8_t happened[TILE]
    cdef Py_ssize_t count = chosen.count, i
    for i in range(count * job.labels.itemsize // 64):
        prefetch(labels + count * job.labels.itemsize + 64 * i)
    if not (
        to_bytes(<const double*>labels, count, happened) if job.labels.dtype == FLOAT64 else
        to_bytes(<const float*>labels, count, happened) if job.labels.dtype == FLOAT32 else
        to_bytes(<const int64_t*>labels, count, happened) if job.labels.dtype == INT64 else
        to_bytes(<const int32_t*>labels, count, happened) if job.labels.dtype == INT32 else
        to_bytes(<const int8_t*>labels, count, happened)
    ):
        return False
    if not scorer.kernel.plain_binary_losses(
        job.q.data + chosen.start * job.q.itemsize, happened, count, losses,
        probabilities if job.q.kind == LOGITS else NULL
    ):
        return False
    for i in range(count if job.unit != 1 else 0):
        losses[i] *= job.unit
    return True


cdef inline bint is_plain(const Scorer* scorer, const Moments* losses) noexcept nogil:
    return losses.least >= 0 and losses.most <= scorer.largest_plain and losses.total == losses.total


cdef inline bint are_plain(const Scorer* scorer, const double* losses, Py_ssize_t count) noexcept nogil:
    cdef uint64_t others = 0
    cdef Py_ssize_t i
    for i in range(count):
        others |= not (losses[i] >= 0) & (losses[i] <= scorer.largest_plain)
    return not others


cdef inline bint score_tile(Scorer* scorer, Selection chosen, double* losses) noexcept nogil:
    """Of consecutive samples. False if one is bad."""
    cdef Total outcome
    scorer.job.out.data = <char*>(<size_t>losses - chosen.start * sizeof(double))
    scorer.kernel.score(&scorer.job, 0, chosen.start, chosen.start + chosen.count, &outcome)
    return outcome.first_bad < 0
