# Cross-entropy, and the terms that entropy shares. -log q is split into two parts that are never negative, so nothing
# cancels: the class's gap to q's largest, and the log_share of that largest.

cdef inline Terms with_share_of_q(Terms terms, real b, Row row, bint logits) noexcept nogil:
    """Sums what log_share needs: the classes other than q's largest, and those that are tied with it."""
    cdef Exponential parts = split_weight(b - row.q_norm, SCALE_BITS)
    cdef real weight = parts.power if logits else b * row.q_norm
    cdef real other = pick(b == row.pivot, ZERO, weight)
    terms.fourth = weight - other
    if logits:
        terms.held.a, terms.held.b = other, parts.r
    else:
        terms.third = other
    return terms


cdef inline Terms finish_share_of_q(Held held, Terms sums, int variant) noexcept nogil:
    if variant & Q_LOGITS:
        sums.third = mul_add(held.a, small_exp(held.b), sums.third)
    return sums


cdef inline real gap_to_top(real b, Row row, bint logits) noexcept nogil:
    return row.q_norm - b if logits else log_ratio(row.pivot * row.q_norm, at_least(b * row.q_norm, tiny))


cdef inline Terms cross_entropy_term(real a, real b, Row row, int variant) noexcept nogil:
    cdef real p = weight_of(a, row.p_norm, variant & P_LOGITS), gap = gap_to_top(b, row, variant & Q_LOGITS), widest
    cdef Terms terms = no_terms()
    if not variant & Q_LOGITS:
        gap = pick(b * row.q_norm == ZERO, INF, gap)
    gap = at_most(gap + row.centre, row.limit)
    terms.first, terms.second, terms.least = p, pick(p > ZERO, p * gap, ZERO), a
    if variant & P_LOGITS:
        widest = pick(is_out_of_reach(row.p_norm - a), at_least(row.p_norm - a, LARGEST), WIDEST_GAP)
        terms.second = pick(gap > widest, INF, terms.second)
    elif variant & Q_LOGITS and sizeof(real) == 4:  # a float64 label this small lost its digits on loading
        terms.second = pick((gap > <real>1e4) & (a > ZERO) & (a < TINY), INF, terms.second)
    return with_share_of_q(terms, b, row, variant & Q_LOGITS)


cdef int cross_entropy_pass(const Strips* strips) noexcept nogil:
    cdef int slots = USES_FIRST | USES_SECOND | USES_THIRD | USES_FOURTH | USES_LEAST | HOLDS_TWO
    return run_for_kinds(strips, cross_entropy_term, finish_share_of_q, slots)


cdef void find_pivots(Batch* batch) noexcept nogil:
    cdef Py_ssize_t count = whole_lanes(batch.count)
    survey_q(batch)
    if is_trusted(batch.job, &batch.job.q):
        fill(batch.rows.pivot, count, ONE)


cdef inline real pivot_weight(const Batch* batch, bint logits, Py_ssize_t i) noexcept nogil:
    return pick(logits, SCALE, batch.rows.pivot[i] * batch.rows.q_norm[i])


cdef inline Terms stored_surprise_term(real a, real b, Row _row, int same) noexcept nogil:
    """At most one class of a valid row leads. Its logarithm could cancel that of the total, so it is left out."""
    cdef bint leads = b > <real>0.52
    cdef real p_lead = pick(leads, a, ZERO), q_rest = pick(leads, ZERO, b)
    cdef Held held = begin_log_of_sum(as_stored(b), -ZERO, SCALE)
    held.c = q_rest if same else a - p_lead  # a NaN must reach a sum
    if same:
        return Terms(b, q_rest, -ZERO, -ZERO, b, ZERO, held)
    return Terms(b, q_rest, held.c, -ZERO, suspicion(a, as_stored(b)), p_lead, held)


cdef inline Terms finish_weighted_log(Held held, Terms sums, int _variant) noexcept nogil:
    sums.fourth = mul_add(held.c, finish_log(held), sums.fourth)
    return sums


cdef int stored_surprise_pass(const Strips* strips) noexcept nogil:
    cdef int slots = USES_FIRST | USES_SECOND | USES_THIRD | USES_FOURTH | USES_LEAST | USES_MOST | HOLDS_THREE
    return run_gathering(strips, stored_surprise_term, finish_weighted_log, False, slots)


cdef inline void finish_stored_surprises(Batch* batch, bint same) noexcept nogil:
    """Checks and scores probabilities from that one pass. `same` is for entropy."""
    cdef Py_ssize_t count = whole_lanes(batch.count), i
    cdef real q, q_rest, q_lead, p_rest, p_lead
    for i in range(count):
        p_rest = batch.sums[SECOND if same else THIRD][i]
        batch.values[i] = mul_add(p_rest, log_ratio(batch.sums[FIRST][i], ONE), ZERO - batch.sums[FOURTH][i])
    for i in range(count):
        q, q_rest = batch.sums[FIRST][i], batch.sums[SECOND][i]
        p_lead, p_rest = q - q_rest if same else batch.sums[MOST][i], q_rest if same else batch.sums[THIRD][i]
        q_lead = at_least(q - q_rest, HALF)
        batch.values[i] = mul_add(p_lead, log_of_sum(q_lead, q_rest, q_lead), batch.values[i]) / (p_lead + p_rest)
        batch.flaws[i] += flaw_in_probs(ZERO, q) + (ZERO if same else flaw_in_probs(ZERO, p_lead + p_rest))
    if not same:
        examine_suspects(batch, batch.values)
    for i in range(count):
        batch.flaws[i] += flaw_unless(batch.sums[LEAST][i] >= ZERO)


cdef void cross_entropy(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    if is_as_stored(job) and job.check:
        sweep_rows(batch, stored_surprise_pass, &job.p, &job.q, ONLY_PASS)
        finish_stored_surprises(batch, False)
        return
    cdef Py_ssize_t count = whole_lanes(batch.count), i
    cdef bint p_trusted = is_trusted(job, &job.p), q_logits = job.q.kind == LOGITS
    cdef bint adds_share = not is_trusted(job, &job.q)
    cdef real others, share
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
        others = batch.sums[THIRD][i]
        share = log_share(pivot_weight(batch, q_logits, i), others, others + batch.sums[FOURTH][i])
        batch.values[i] = (
            batch.sums[SECOND][i] / pick(p_trusted, SCALE, batch.sums[FIRST][i]) + pick(adds_share, share, ZERO)
        )
    if job.p.kind == PROBS and job.check:
        for i in range(count):
            batch.flaws[i] += flaw_in_probs(batch.sums[LEAST][i], batch.sums[FIRST][i] * (ONE / SCALE))
    settle_infinities(batch)
