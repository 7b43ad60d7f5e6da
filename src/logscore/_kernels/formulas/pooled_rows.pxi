# The total log loss of a batch of short rows, with one logarithm for each lane: that of the product of its shares.
# Each loss is then off by a few roundings of 1, so this serves only where the losses are not small on average.

cdef inline Terms whole_term(real a, real _b, Row row, int logits) noexcept nogil:
    cdef Terms terms = no_terms()
    cdef Exponential parts = split_weight(a - row.pivot, 0)
    if logits:
        terms.most, terms.held.a, terms.held.b = a, parts.power, parts.r
    else:
        terms.first = terms.least = a
    return terms


cdef int whole_pass(const Strips* strips) noexcept nogil:
    if strips.variant:
        return run_gathering(strips, whole_term, finish_others, Q_LOGITS, USES_FIRST | USES_MOST | HOLDS_TWO)
    return run_gathering(strips, whole_term, NULL, 0, USES_FIRST | USES_LEAST | OUTRUNS_MEMORY)


cdef inline real share_of(real pivot, real total, real least) noexcept nogil:
    return pick((flaw_in_probs(least, total) == ZERO) & (pivot >= TINY), pivot / total, UNSETTLED)


cdef inline void pool_shares(Batch* batch, bint logits, output products) noexcept nogil:
    cdef const Job* job = batch.job
    cdef real total, pivot
    cdef Py_ssize_t step, lane, i
    if logits:
        load_labelled(batch, batch.rows.pivot)
    sweep_rows(batch, whole_pass, &job.q, &job.q, ONLY_PASS)
    if not logits:  # now that the rows are in the cache
        load_labelled(batch, batch.rows.pivot)
    for step in range(batch.count // LANES):
        for lane in range(LANES):
            i = step * LANES + lane
            total, pivot = batch.sums[FIRST][i], batch.rows.pivot[i]
            if logits:
                products[lane] *= pick(batch.sums[MOST][i] - pivot <= HALF * EXP_RANGE, ONE / total, UNSETTLED)
            else:
                products[lane] *= share_of(pivot, total, batch.sums[LEAST][i])


cdef void pool_streamed_shares(Batch* batch, output products) noexcept nogil:
    """The same for probabilities that can be gathered, in one loop, so that memory never waits for a later one."""
    cdef const Job* job = batch.job
    cdef const real* rows = <const real*>address_of(&job.q, batch.start)
    cdef const char* labels = address_of(&job.labels, batch.start) + batch.count * job.labels.strides[0]
    cdef Py_ssize_t pitch = job.q.strides[0] // <Py_ssize_t>sizeof(real), step, column, lane
    cdef real totals[LANES]
    cdef real least[LANES]
    cdef real x
    for step in range(batch.count // LANES):
        prefetch(labels + step * LANES * job.labels.strides[0])
        fill(totals, LANES, ZERO)
        fill(least, LANES, INF)
        for column in range(job.classes):
            ask_in_streams(<const char*>(rows + column * LANES), STREAMED_BLOCK)
            for lane in range(LANES):
                x = lane_of(rows + column, lane, pitch, True)
                totals[lane], least[lane] = totals[lane] + x, at_most(least[lane], x)
        for lane in range(LANES):
            x = lane_of(rows, 1, lane * pitch + batch.codes[step * LANES + lane], True)
            products[lane] *= share_of(x, totals[lane], least[lane])
        rows += LANES * pitch


cdef double pooled_label_log_loss(Batch* batch) noexcept nogil:
    """Not finite where the samples must be scored one by one."""
    cdef const Job* job = batch.job
    if job.classes > NARROW or batch.count % LANES or job.eps > 0 or job.q.kind == COUNTS or is_trusted(job, &job.q):
        return UNSETTLED
    if not load_codes(job, batch.start, batch.count, batch.codes):
        return UNSETTLED
    batch.all_classes = batch.all_pending = True
    cdef real products[LANES]
    cdef Py_ssize_t lane
    fill(products, LANES, SCALE)
    if job.q.kind == LOGITS:
        pool_shares(batch, True, products)
    elif can_gather(batch, &job.q) and job.q.strides[0] == job.classes * job.q.itemsize:
        pool_streamed_shares(batch, products)
    else:
        pool_shares(batch, False, products)
    for lane in range(LANES):
        products[lane] = pick(products[lane] >= TINY, log_ratio(SCALE, products[lane]), UNSETTLED)
    cdef double total = sum_of(&products[0], NULL, False, LANES)
    cdef double most_error = 0.5 * EPSILON * (job.classes + 4) * batch.count
    return total if most_error < 0.75 * ACCURACY * total else <double>UNSETTLED
