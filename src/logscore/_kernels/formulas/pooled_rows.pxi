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


cdef inline double pool_shares(Batch* batch, bint logits) noexcept nogil:
    cdef const Job* job = batch.job
    cdef real products[LANES]
    cdef real total, pivot, share
    cdef Py_ssize_t step, lane, i
    cdef bint sound
    if logits:
        load_labelled(batch, batch.rows.pivot)
    sweep_rows(batch, whole_pass, &job.q, &job.q, ONLY_PASS)
    if not logits:  # now that the rows are in the cache
        load_labelled(batch, batch.rows.pivot)
    fill(products, LANES, SCALE)
    for step in range(batch.count // LANES):
        for lane in range(LANES):
            i = step * LANES + lane
            total, pivot = batch.sums[FIRST][i], batch.rows.pivot[i]
            if logits:
                share, sound = ONE / total, batch.sums[MOST][i] - pivot <= HALF * EXP_RANGE
            else:
                share = pivot / total
                sound = (batch.sums[LEAST][i] >= ZERO) & (magnitude(total - ONE) <= SUM_TOLERANCE) & (pivot >= TINY)
            products[lane] *= pick(sound, share, UNSETTLED)
    for lane in range(LANES):
        products[lane] = pick(products[lane] >= TINY, log_ratio(SCALE, products[lane]), UNSETTLED)
    return sum_of(&products[0], NULL, False, LANES)


cdef double pooled_label_log_loss(Batch* batch) noexcept nogil:
    """Not finite where the samples must be scored one by one."""
    cdef const Job* job = batch.job
    if job.classes > NARROW or batch.count % LANES or job.eps > 0 or job.q.kind == COUNTS or is_trusted(job, &job.q):
        return UNSETTLED
    if not load_codes(job, batch.start, batch.count, batch.codes):
        return UNSETTLED
    batch.all_classes = batch.all_pending = True
    cdef double total = pool_shares(batch, True) if job.q.kind == LOGITS else pool_shares(batch, False)
    cdef double most_error = 0.5 * EPSILON * (job.classes + 4) * batch.count
    return total if most_error < 0.75 * ACCURACY * total else <double>UNSETTLED
