# What every formula leaves to the driver: labels, weights, ignored samples, the base, output and the sum.

cdef enum:
    SUM_LANES = 16


cdef inline double sum_of(const target* values, const double* weights, bint weighted, Py_ssize_t count) noexcept nogil:
    """In float64, in an order that depends on the count alone."""
    cdef double lanes[SUM_LANES]
    cdef Py_ssize_t whole = count // SUM_LANES * SUM_LANES, step, start, lane
    cdef double total = 0
    for lane in range(SUM_LANES):
        lanes[lane] = 0
    for step in range(count // SUM_LANES):
        start = step * SUM_LANES
        for lane in range(SUM_LANES):
            lanes[lane] += values[start + lane] * weights[start + lane] if weighted else values[start + lane]
    for lane in range(whole, count):
        total += values[lane] * weights[lane] if weighted else values[lane]
    for lane in range(4):
        total += (lanes[lane] + lanes[lane + 4]) + (lanes[lane + 8] + lanes[lane + 12])
    return total


cdef const double* choose_samples(Batch* batch, bint* weights_sound) noexcept nogil:
    """Load the labels and weights, and mark the samples that count. Returns the weights, or NULL."""
    cdef const Job* job = batch.job
    cdef Py_ssize_t count = batch.count, i
    cdef const double* weights = NULL
    cdef uint64_t unusual = 0
    cdef int32_t all_wanted = 1
    batch.all_classes = job.labels.data == NULL or load_codes(job, batch.start, count, batch.codes)
    if job.weights.data != NULL:
        weights = load_samples(&job.weights, batch.start, count, &batch.weights[0])
        if job.weight_scale != 1:
            for i in range(count):
                batch.weights[i] = scaled_weight(weights[i], job.weight_scale)
            weights = batch.weights
        for i in range(count):
            unusual |= not ((weights[i] > 0) & (weights[i] < INF))
    weights_sound[0] = not unusual
    batch.all_wanted = batch.all_pending = True
    if batch.all_classes and not unusual:
        return weights

    for i in range(count):
        batch.wanted[i] = batch.all_classes or batch.codes[i] != IGNORED
    if weights != NULL:
        unusual = 0
        for i in range(count):
            batch.weights[i] = weights[i] if batch.wanted[i] else 0
        weights = batch.weights
        for i in range(count):
            batch.wanted[i] = weights[i] != 0
            unusual |= not ((weights[i] >= 0) & (weights[i] < INF))
        weights_sound[0] = not unusual
    for i in range(count):
        batch.pending[i] = batch.wanted[i]
        all_wanted &= batch.wanted[i]
    batch.all_wanted = batch.all_pending = all_wanted
    return weights


cdef inline double scaled_weight(double weight, double scale) noexcept nogil:
    """A weight that counts must not become 0."""
    cdef double scaled = weight * scale
    return 5e-324 if (scaled == 0) & (weight > 0) else scaled


cdef Py_ssize_t settle(Batch* batch, const double* weights, Tally* tally) noexcept nogil:
    """Give unsettled samples their careful value. Returns the first bad sample, or -1."""
    cdef const Job* job = batch.job
    cdef Py_ssize_t i
    cdef int32_t code
    for i in range(batch.count):
        if not (batch.all_wanted or batch.wanted[i]):
            continue
        code = batch.codes[i] if job.labels.data != NULL else 0
        if code == UNKNOWN or (job.check and weights != NULL and not 0 <= weights[i] < INF):
            return i
        if batch.values[i] != batch.values[i]:
            batch.values[i] = <real>careful_value(job, batch.start + i, code)
            if job.check and batch.values[i] != batch.values[i]:
                return i
        tally.infinite |= batch.values[i] == INF
    return -1


cdef inline void store_line(
    const real* values, const double* weights, double unit, Py_ssize_t count, target* line
) noexcept nogil:
    cdef Py_ssize_t i
    if weights != NULL:
        for i in range(count):
            line[i] = <target>(values[i] * unit * weights[i])
    elif unit != 1:
        for i in range(count):
            line[i] = <target>(values[i] * unit)
    else:
        for i in range(count):
            line[i] = <target>values[i]


cdef void store_values(Batch* batch, const double* weights) noexcept nogil:
    cdef const Operand* out = &batch.job.out
    cdef Run run = first_run(out, batch.start, batch.count)
    cdef bint in_place = run.count == batch.count and out.aligned and out.strides[0] == out.itemsize
    cdef char* line = run.address if in_place else <char*>batch.staging
    cdef Py_ssize_t i
    if out.dtype == FLOAT32:
        store_line(batch.values, weights, batch.job.unit, batch.count, <float*>line)
    else:
        store_line(batch.values, weights, batch.job.unit, batch.count, <double*>line)
    while run.count and not in_place:
        for i in range(run.count):
            if out.dtype == FLOAT32:
                memcpy(run.address + i * out.strides[0], <float*>line + run.done + i, 4)
            else:
                memcpy(run.address + i * out.strides[0], <double*>line + run.done + i, 8)
        run = next_run(out, batch.start, batch.count, run)


cdef inline double batch_total(const Batch* batch, const double* weights) noexcept nogil:
    if weights == NULL:
        return sum_of(&batch.values[0], NULL, False, batch.count)
    return sum_of(&batch.values[0], weights, True, batch.count)


cdef void add_batch(const Batch* batch, const double* weights, double total, Tally* tally) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t counted = 0
    cdef Sum running, weight
    if batch.job.classes > NARROW:
        # Batches of long rows differ with the layout, so their sums must not be rounded.
        running, weight = tally.total, tally.weight
        for i in range(batch.count):
            add_to(&running, batch.values[i] * weights[i] if weights != NULL else batch.values[i])
            if weights != NULL:
                add_to(&weight, weights[i])
        tally.total, tally.weight = running, weight
    else:
        add_to(&tally.total, total)
        if weights != NULL:
            add_to(&tally.weight, sum_of(weights, NULL, False, batch.count))
    if weights == NULL:
        if not batch.all_wanted:
            for i in range(batch.count):
                counted += batch.wanted[i]
        tally.weight.high += batch.count if batch.all_wanted else counted


cdef void score_batch(Batch* batch, Tally* tally) noexcept nogil:
    cdef const Job* job = batch.job
    cdef Py_ssize_t count = whole_lanes(batch.count), i
    cdef bint sound
    cdef int32_t unknown = 0
    cdef double total
    cdef const double* weights = choose_samples(batch, &sound)
    if job.formula < LABEL_LOG_LOSS:
        formulas[<int>job.formula](batch)
    else:
        fill(batch.flaws, count, ZERO)
        formulas[<int>job.formula](batch)
        for i in range(count):
            batch.values[i] += batch.flaws[i]
    if not batch.all_wanted:
        for i in range(count):
            batch.values[i] = pick(batch.wanted[i], batch.values[i], ZERO)
    if not batch.all_classes:
        for i in range(batch.count):
            unknown |= batch.codes[i] == UNKNOWN

    total = batch_total(batch, weights)
    if unknown or not sound or not (total < INF or (total == INF and tally.infinite)):
        i = settle(batch, weights, tally)
        if i >= 0:
            tally.first_bad = batch.start + i
            return
        total = batch_total(batch, weights)
    if job.out.data != NULL:
        store_values(batch, weights)
    elif weights == NULL and job.weight_scale != 1:
        for i in range(batch.count):
            add_to(&tally.total, batch.values[i] * job.weight_scale)
            tally.weight.high += job.weight_scale if batch.all_wanted or batch.wanted[i] else 0
    else:
        add_batch(batch, weights, total, tally)


cdef inline bint add_by_shortcut(Batch* batch, Tally* tally) noexcept nogil:
    batch.counted = batch.count
    cdef double total = total_by_shortcut(batch)
    if total < INF:
        add_to(&tally.total, total)
        tally.weight.high += batch.counted
    return total < INF


cdef void score(const Job* job, int thread, Py_ssize_t start, Py_ssize_t stop, Tally* tally) noexcept nogil:
    cdef Batch* batch = batch_of(job, thread)
    cdef Tally own = Tally(Sum(0, 0), Sum(0, 0), False, -1)  # neighbouring tallies belong to other threads
    cdef bint shortcut = job.weights.data == NULL and job.out.data == NULL and job.weight_scale == 1
    while start < stop and own.first_bad < 0 and not shared_load(&job.watch.stopped):
        batch.start, batch.count = start, min(job.batch_size, stop - start)
        shortcut = shortcut and add_by_shortcut(batch, &own)  # where it has failed once, it would fail again
        if not shortcut:
            score_batch(batch, &own)
        start += batch.count
    tally[0] = own
