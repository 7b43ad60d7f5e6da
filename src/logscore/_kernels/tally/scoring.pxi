# A binary log loss costs less than storing it and reading it back, so the tally has the kernels score each tile.

cdef struct Scorer:
    const Kernel* kernel
    Job job
    Watch watch  # never stops a tile

cdef uint64_t scorers_made = 0


cdef void describe(Operand* operand, const void* data, Dtype dtype, Py_ssize_t count) noexcept:
    cdef Py_ssize_t size = size_of(dtype)
    operand.data, operand.end = <char*>data, <const char*>data + count * size
    operand.dtype, operand.itemsize, operand.aligned, operand.ndim = dtype, size, True, 1
    operand.shape[0], operand.strides[0] = count, size


cdef Py_ssize_t scorer_size() noexcept:
    """With its workspace, and room to align that."""
    return (sizeof(Scorer) + max(kernels[0].workspace_size, kernels[1].workspace_size)) // 64 * 64 + 128


cdef int prepare_scorer(Scorer* scorer, const Column* y, const Column* pred, Py_ssize_t count, tuple options) except -1:
    global scorers_made
    cdef Job* job = &scorer.job
    cdef char* workspace = <char*>(scorer + 1)
    memset(scorer, 0, sizeof(Scorer))
    describe(&job.labels, y.data, y.dtype, count)
    describe(&job.q, pred.data, pred.dtype, count)
    describe(&job.out, NULL, FLOAT64, count)
    job.eps, job.unit, job.check = options
    job.formula, job.q.kind = BINARY_LOG_LOSS, LOGITS if pred.role & LOG_ODDS else PROBS
    job.samples, job.classes, job.weight_scale, job.segment_threads = count, 2, 1, 1
    scorers_made += 1
    job.workspaces, job.serial, job.watch = workspace + (-<size_t>workspace) % 64, scorers_made, &scorer.watch
    scorer.kernel = kernels[pred.dtype != FLOAT32]
    scorer.kernel.plan(job)
    return 0


cdef inline bint score_tile(Scorer* scorer, Selection chosen, double* losses) noexcept nogil:
    """Of consecutive samples. False if one is bad."""
    cdef Outcome outcome
    scorer.job.out.data = <char*>(<size_t>losses - chosen.start * sizeof(double))
    scorer.kernel.score(&scorer.job, 0, chosen.start, chosen.start + chosen.count, &outcome)
    return outcome.first_bad < 0
