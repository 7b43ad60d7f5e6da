# Cross-entropy and entropy. -log q is split into two parts that are never negative, so nothing cancels:
# the class's gap to q's largest, and the log_share of that largest.

cdef inline Terms surprise_terms(real a, real b, Row row, int variant, bint same) noexcept nogil:
    cdef real p = weight_of(a, row.p_norm, variant & P_LOGITS)
    cdef real q = weight_of(b, row.q_norm, variant & Q_LOGITS)
    cdef real gap = row.q_norm - b if variant & Q_LOGITS else log_ratio(row.pivot * row.q_norm, at_least(q, tiny))
    cdef real widest
    cdef Terms terms = no_terms()
    if same:
        terms.second = p * (at_most(gap, WIDEST_GAP) if variant else gap)
    else:
        if not variant & Q_LOGITS:
            gap = pick(q == ZERO, INF, gap)
        gap = at_most(gap + row.centre, row.limit)
        terms.second = pick(p > ZERO, p * gap, ZERO)
        if variant & P_LOGITS:
            widest = pick(is_out_of_reach(row.p_norm - a), at_least(row.p_norm - a, LARGEST), WIDEST_GAP)
            terms.second = pick(gap > widest, INF, terms.second)
        elif variant & Q_LOGITS and sizeof(real) == 4:  # a float64 label this small lost its digits on loading
            terms.second = pick((gap > <real>1e4) & (a > ZERO) & (a < TINY), INF, terms.second)
    terms.first = p
    terms.third = pick(b == row.pivot, ZERO, q)
    terms.fourth = pick(b == row.pivot, ONE, ZERO)
    terms.least = a
    return terms


cdef inline Terms cross_entropy_term(real a, real b, Row row, int variant) noexcept nogil:
    return surprise_terms(a, b, row, variant, False)


cdef inline Terms entropy_term(real a, real _b, Row row, int variant) noexcept nogil:
    row.p_norm = row.q_norm
    return surprise_terms(a, a, row, variant, True)


cdef int cross_entropy_pass(const Strips* strips) noexcept nogil:
    cdef int slots = USES_FIRST | USES_SECOND | USES_THIRD | USES_FOURTH | USES_LEAST
    return run_for_kinds(strips, cross_entropy_term, NULL, slots)


cdef int entropy_pass(const Strips* strips) noexcept nogil:
    return run_for_kind(strips, entropy_term, NULL, USES_SECOND | USES_THIRD | USES_FOURTH)


cdef void find_pivots(Batch* batch) noexcept nogil:
    cdef Py_ssize_t count = whole_lanes(batch.count)
    survey_q(batch)
    if is_trusted(batch.job, &batch.job.q):
        fill(batch.rows.pivot, count, ONE)


cdef inline real pivot_weight(const Batch* batch, bint logits, Py_ssize_t i) noexcept nogil:
    return pick(logits, SCALE, batch.rows.pivot[i] * batch.rows.q_norm[i])


cdef void entropy(Batch* batch) noexcept nogil:
    cdef const Operand* q = &batch.job.q
    cdef bint trusted = is_trusted(batch.job, q), logits = q.kind == LOGITS
    cdef Py_ssize_t i
    cdef real top, others, ties
    find_pivots(batch)
    sweep_rows(batch, entropy_pass, q, q, MAIN_PASS)
    for i in range(whole_lanes(batch.count)):
        top, others, ties = pivot_weight(batch, logits, i), batch.sums[THIRD][i], batch.sums[FOURTH][i]
        batch.values[i] = (
            batch.sums[SECOND][i] / pick(trusted, SCALE, mul_add(ties, top, others))
            + pick(trusted, ZERO, log_share(top, others, ties))
        )


cdef void cross_entropy(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    cdef Py_ssize_t count = whole_lanes(batch.count), i
    cdef bint p_trusted = is_trusted(job, &job.p), q_logits = job.q.kind == LOGITS
    cdef bint adds_share = not is_trusted(job, &job.q)
    cdef real share
    if job.p.kind == PROBS:
        fill(batch.rows.p_norm, count, SCALE)
    else:
        survey(batch, &job.p, batch.rows.p_norm)
    find_pivots(batch)
    fill(batch.rows.limit, count, loss_cap(job))
    if job.eps > 0 and adds_share:
        # The cap applies to both parts together, so the share is needed first.
        find_log_shares(batch, SIDE_PASS, batch.rows.centre)
        adds_share = False
    else:
        fill(batch.rows.centre, count, ZERO)
    sweep_rows(batch, cross_entropy_pass, &job.p, &job.q, MAIN_PASS)
    for i in range(count):
        share = log_share(pivot_weight(batch, q_logits, i), batch.sums[THIRD][i], batch.sums[FOURTH][i])
        batch.values[i] = (
            batch.sums[SECOND][i] / pick(p_trusted, SCALE, batch.sums[FIRST][i]) + pick(adds_share, share, ZERO)
        )
    if job.p.kind == PROBS and job.check:
        for i in range(count):
            batch.flaws[i] += flaw_in_probs(batch.sums[LEAST][i], batch.sums[FIRST][i] * (ONE / SCALE))
    settle_infinities(batch)
