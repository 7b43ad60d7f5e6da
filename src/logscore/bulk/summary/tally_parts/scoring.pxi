# Binary scores cost less than storing them and reading them back, so the tally has the kernels score each tile.
# Needs columns, changes.

cdef struct Scorer:
    const Kernel* kernel
    Column labels
    Column preds[2]  # the second is not given unless two models are compared
    Pair pair
    Job losses[2]
    Job divergence
    Watch watch  # never stops a tile
    double largest_plain  # loss

cdef enum:
    # The columns that a scorer fills, for one model
    LOSS, OBSERVED, PREDICTED

cdef enum:
    # and for two.
    KL, SAME_TOP, LOSS_A, LOSS_B, DIFFERENCE, DELTA_P, DELTA_P_SQUARED

cdef Formula BINARY_LOG_LOSS = formula_named("binary_log_loss"), BINARY_KL = formula_named("binary_kl_divergence")
cdef uint64_t jobs_made = 0
cdef object spare = threading.local()  # a workspace is large to clear, so each thread keeps its own


cdef inline char* aligned(char* address) noexcept:
    return address + (-<size_t>address) % 64


cdef void describe(Operand* operand, Column column, Py_ssize_t count) noexcept:
    cdef Py_ssize_t size = size_of(column.dtype)
    operand.data, operand.end = <char*>column.data, column.data + count * size
    operand.dtype, operand.itemsize, operand.aligned, operand.ndim = column.dtype, size, True, 1
    operand.shape[0], operand.strides[0] = count, size
    operand.kind = LOGITS if column.role & LOG_ODDS else PROBS


cdef Py_ssize_t scorer_size() noexcept:
    """With its workspace, and room to align that."""
    return (sizeof(Scorer) + workspace_size()) // 64 * 64 + 128


cdef int plan_job(Scorer* scorer, Job* job, Formula formula, Column q, Py_ssize_t count, options) except -1:
    global jobs_made
    describe(&job.q, q, count)
    describe(&job.out, Column(NULL, FLOAT64, SUMMED, 0), count)
    job.eps, job.unit, job.check, job.temperature = options.eps or 0, 1 / options.nats, options.check, 1
    job.formula, job.samples, job.classes, job.weight_scale, job.segment_threads = formula, count, 2, 1, 1
    jobs_made += 1
    job.workspaces, job.serial, job.watch = aligned(<char*>(scorer + 1)), jobs_made, &scorer.watch
    scorer.kernel.plan(job)
    return 0


cdef list prepare_scorer(Scorer* scorer, list inputs, options):
    """`inputs` are the labels and each model's predictions. Returns them as they are read."""
    cdef Py_ssize_t count = inputs[0].size, i
    cdef bint is_single = all([each.dtype == np.float32 for each in inputs[1:]])
    memset(scorer, 0, sizeof(Scorer))
    scorer.kernel, scorer.labels.role = kernel_for(is_single), ZERO_OR_ONE
    scorer.largest_plain = (min(80, -log(options.eps)) if options.eps else 80) / options.nats
    owners = [read_column(&scorer.labels, inputs[0], count)]
    for i, pred in enumerate(inputs[1:3]):
        scorer.preds[i].role = LOG_ODDS if options.kind == "logits" else SUMMED
        owners.append(read_column(&scorer.preds[i], pred if is_single else np.asarray(pred, float), count))
        describe(&scorer.losses[i].labels, scorer.labels, count)
        plan_job(scorer, &scorer.losses[i], BINARY_LOG_LOSS, scorer.preds[i], count, options)
    if len(inputs) > 2:
        describe(&scorer.divergence.p, scorer.preds[0], count)
        plan_job(scorer, &scorer.divergence, BINARY_KL, scorer.preds[1], count, options)
        read_pair(&scorer.pair, options.nats, owners[0] if options.scores_as_given else None, owners[1:], count)
    return owners


cdef list prepare_scorers(Scorer** scorers, int count, list inputs, options):
    """Returns the arrays that own their data."""
    cdef cnp.ndarray memory = vars(spare).pop("scorers", None)
    cdef Py_ssize_t i
    if memory is None or memory.size < count * scorer_size():
        memory = np.zeros(count * scorer_size(), np.uint8)
    for i in range(count):
        scorers[i] = <Scorer*>(memory.data + i * scorer_size())
        inputs = prepare_scorer(scorers[i], inputs, options)
    return [*inputs, memory]


cdef inline bint score_plainly(
    const Scorer* scorer, const Job* job, Selection chosen, const uint8_t* happened, double* losses,
    double* probabilities
) noexcept nogil:
    """The quick way. False unless the losses turn out to be from 0 to `largest_plain`."""
    cdef uint64_t largest = bits_of(scorer.largest_plain), excess = 0
    cdef Py_ssize_t count = chosen.count, i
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


cdef inline bint run_job(const Scorer* scorer, Job* job, Selection chosen, double* values) noexcept nogil:
    cdef Total outcome
    job.out.data = <char*>(<size_t>values - chosen.start * sizeof(double))
    scorer.kernel.score(job, 0, chosen.start, chosen.start + chosen.count, &outcome)
    return outcome.first_bad < 0


cdef inline bint score_model(Scorer* scorer, Selection chosen, bint is_hard, Loaded* tile) noexcept nogil:
    cdef bint is_plain = is_hard and score_plainly(
        scorer, scorer.losses, chosen, tile.happened, tile.tiles[LOSS], tile.tiles[PREDICTED]
    )
    tile.values[LOSS], tile.values[OBSERVED], tile.values[PREDICTED] = tile.tiles[LOSS], NULL, tile.tiles[PREDICTED]
    tile.truths = tile.happened
    if not is_hard or tile.weights != NULL:
        tile.values[OBSERVED] = load(&scorer.labels, chosen, tile.tiles[OBSERVED])
    if not (is_plain and scorer.preds[0].role & LOG_ODDS):
        tile.values[PREDICTED] = load(scorer.preds, chosen, tile.tiles[PREDICTED])
    return is_plain or run_job(scorer, scorer.losses, chosen, tile.tiles[LOSS])


cdef bint score_pair(Scorer* scorer, Selection chosen, bint is_hard, Loaded* tile) noexcept nogil:
    cdef double even = 0 if scorer.preds[0].role & LOG_ODDS else 0.5
    cdef const double* preds[2]
    cdef output same_top = tile.tiles[SAME_TOP], squares = tile.tiles[DELTA_P_SQUARED]
    cdef Column raw
    cdef Job* job
    cdef Py_ssize_t i
    for i in range(2):
        job, raw = &scorer.losses[i], Column(scorer.preds[i].data, scorer.preds[i].dtype, SUMMED, 0)
        if not (is_hard and score_plainly(scorer, job, chosen, tile.happened, tile.tiles[LOSS_A + i], tile.tiles[KL])):
            if not run_job(scorer, job, chosen, tile.tiles[LOSS_A + i]):
                return False
        preds[i] = load(&raw, chosen, tile.tiles[DIFFERENCE + i])
    for i in range(chosen.count):
        same_top[i] = pick(preds[0][i] > even, pick(preds[1][i] > even, 1, 0), pick(preds[1][i] > even, 0, 1))
    find_changes(
        &scorer.pair, chosen, tile.tiles[LOSS_A], tile.tiles[LOSS_B], tile.tiles[DIFFERENCE], tile.tiles[DELTA_P]
    )
    for i in range(chosen.count):
        squares[i] = tile.tiles[DELTA_P][i] * tile.tiles[DELTA_P][i]
    for i in range(DELTA_P_SQUARED + 1):
        tile.values[i] = tile.tiles[i]
    return run_job(scorer, &scorer.divergence, chosen, tile.tiles[KL])


cdef inline bint score_tile(Scorer* scorer, Selection chosen, Loaded* tile) noexcept nogil:
    """Of consecutive samples. False if one is bad."""
    cdef Py_ssize_t size = size_of(scorer.labels.dtype), line
    for line in range(chosen.count * size // 64):
        prefetch(scorer.labels.data + (chosen.start + chosen.count) * size + 64 * line)
    cdef bint is_hard = are_outcomes(&scorer.labels, chosen, tile.happened)
    if scorer.preds[1].data == NULL:
        return score_model(scorer, chosen, is_hard, tile)
    return score_pair(scorer, chosen, is_hard, tile)
