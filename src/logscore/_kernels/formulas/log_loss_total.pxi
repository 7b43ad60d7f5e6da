# The total log loss of a window of short rows, with one logarithm for each lane: that of the product of its shares.
# Each loss is then off by a few roundings of 1, so this serves only where the losses are not small on average.
# Needs loading, labels, window, tiles, row_loop, sweep, rows, log_loss.
# Writes codes and rows.pivot.

cdef inline Terms whole_term(real a, real _b, Row row, int logits) noexcept nogil:
    cdef Terms terms = no_terms()
    cdef Exponential parts = split_weight(a - row.pivot, 0, row.heat)
    if logits:
        terms.most, terms.held.a, terms.held.b = a, parts.power, parts.r
    else:
        terms.first = terms.least = a
    return terms


cdef int whole_pass(const RowLoop* loop) noexcept nogil:
    if loop.variant:
        return run_gathering_logits(loop, whole_term, finish_others, USES_FIRST | USES_MOST | HOLDS_TWO)
    return run_gathering(loop, whole_term, NULL, 0, USES_FIRST | USES_LEAST | OUTRUNS_MEMORY)


cdef inline real share_of(real pivot, real total, real least) noexcept nogil:
    return pick((flaw_in_probs(least, total) == ZERO) & (pivot >= TINY), pivot / total, UNSETTLED)


cdef inline void multiply_shares(Window* window, bint logits, output products) noexcept nogil:
    cdef const Job* job = window.job
    cdef real total, pivot, widest_lead = HALF * EXP_RANGE * window.heat.temperature
    cdef Py_ssize_t step, lane, i
    if logits:
        load_labelled(window, window.rows.pivot)
    sweep_rows(window, whole_pass, &job.q, &job.q, ONLY_PASS)
    if not logits:  # now that the rows are in the cache
        load_labelled(window, window.rows.pivot)
    for step in range(window.count // LANES):
        for lane in range(LANES):
            i = step * LANES + lane
            total, pivot = window.sums[ROW_TOTAL][i], window.rows.pivot[i]
            if logits:
                products[lane] *= pick(window.sums[MOST][i] - pivot <= widest_lead, ONE / total, UNSETTLED)
            else:
                products[lane] *= share_of(pivot, total, window.sums[LEAST][i])


cdef void multiply_streamed_shares(Window* window, output products) noexcept nogil:
    """The same for probabilities that can be gathered, in one loop, so that memory never waits for a later one."""
    cdef const Job* job = window.job
    cdef const real* rows = <const real*>address_of(&job.q, window.start)
    cdef const char* labels = address_of(&job.labels, window.start) + window.count * job.labels.strides[0]
    cdef Py_ssize_t pitch = job.q.strides[0] // <Py_ssize_t>sizeof(real), step, column, lane
    cdef real totals[LANES]
    cdef real least[LANES]
    cdef real x
    for step in range(window.count // LANES):
        prefetch(labels + step * LANES * job.labels.strides[0])
        fill(totals, LANES, ZERO)
        fill(least, LANES, INF)
        for column in range(job.classes):
            prefetch_in_streams(<const char*>(rows + column * LANES), STREAMED_BLOCK)
            for lane in range(LANES):
                x = lane_of(rows + column, lane, pitch, True)
                totals[lane], least[lane] = totals[lane] + x, at_most(least[lane], x)
        for lane in range(LANES):
            x = lane_of(rows, 1, lane * pitch + window.codes[step * LANES + lane], True)
            products[lane] *= share_of(x, totals[lane], least[lane])
        rows += LANES * pitch


cdef double total_label_log_loss(Window* window) noexcept nogil:
    """Not finite where the samples must be scored one by one."""
    cdef const Job* job = window.job
    if job.classes > NARROW or window.count % LANES or job.eps > 0 or job.q.kind == COUNTS or is_trusted(job, &job.q):
        return UNSETTLED
    if not load_codes(job, window.start, window.count, window.codes):
        return UNSETTLED
    window.all_classes = window.all_pending = True
    cdef real products[LANES]
    cdef Py_ssize_t lane
    fill(products, LANES, SCALE)
    if job.q.kind == LOGITS:
        multiply_shares(window, True, products)
    elif can_gather(window, &job.q) and job.q.strides[0] == job.classes * job.q.itemsize:
        multiply_streamed_shares(window, products)
    else:
        multiply_shares(window, False, products)
    for lane in range(LANES):
        products[lane] = pick(products[lane] >= TINY, log_ratio(SCALE, products[lane]), UNSETTLED)
    cdef double total = sum_of(&products[0], NULL, False, LANES)
    cdef double most_error = 0.5 * EPSILON * (job.classes + 4) * window.count
    return total if most_error < 0.75 * ACCURACY * total else <double>UNSETTLED
