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


cdef inline Terms stored_surprise_term(real a, real b, Row _row, int _variant) noexcept nogil:
    """At most one class of a valid row leads. Its logarithm could cancel that of the total, so it is kept apart."""
    cdef bint leads = b > <real>0.52
    cdef real p_lead = pick(leads, a, ZERO), p = a - p_lead  # a NaN must reach a sum
    cdef Held held = begin_log_of_sum(as_stored(b), -ZERO, SCALE)
    return Terms(p, pick(leads, ZERO, b), pick(leads, b, ZERO), -ZERO,
                 suspicion(as_stored(a), as_stored(b)), p_lead, Held(held.a, held.b, p, ZERO))


cdef inline Terms finish_weighted_log(Held held, Terms sums, int _variant) noexcept nogil:
    sums.fourth = mul_add(held.c, finish_log(held), sums.fourth)
    return sums


cdef int stored_surprise_pass(const Strips* strips) noexcept nogil:
    cdef int slots = USES_FIRST | USES_SECOND | USES_THIRD | USES_FOURTH | USES_LEAST | USES_MOST
    return run_gathering(strips, stored_surprise_term, finish_weighted_log, 0, slots)


cdef void stored_cross_entropy(Batch* batch) noexcept nogil:
    """Checks and scores probabilities in one pass."""
    cdef Py_ssize_t count = whole_lanes(batch.count), i
    cdef real p_rest, q_rest, q_lead, p_lead, total
    sweep_rows(batch, stored_surprise_pass, &batch.job.p, &batch.job.q, ONLY_PASS)
    for i in range(count):
        p_rest, q_rest, q_lead = batch.sums[FIRST][i], batch.sums[SECOND][i], batch.sums[THIRD][i]
        batch.values[i] = mul_add(p_rest, log_ratio(q_lead + q_rest, ONE), ZERO - batch.sums[FOURTH][i])
        batch.flaws[i] = flaw_in_probs(ZERO, p_rest + batch.sums[MOST][i]) + flaw_in_probs(ZERO, q_lead + q_rest)
    for i in range(count):
        p_lead, q_lead = batch.sums[MOST][i], at_least(batch.sums[THIRD][i], HALF)
        total = mul_add(p_lead, log_of_sum(q_lead, batch.sums[SECOND][i], q_lead), batch.values[i])
        batch.values[i] = total / (p_lead + batch.sums[FIRST][i])
    examine_suspects(batch, batch.values)
    for i in range(count):
        batch.flaws[i] += flaw_unless(batch.sums[LEAST][i] >= ZERO)


cdef void cross_entropy(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    if is_as_stored(job) and job.check:
        stored_cross_entropy(batch)
        return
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
