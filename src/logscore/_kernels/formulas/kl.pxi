# KL between rows.

cdef enum:
    UNMOVED = 8  # a variant for logits that neither lie apart nor have been recentred


cdef inline Terms finish_kl(Held pair, Terms sums, int _variant) noexcept nogil:
    sums.fourth += finish_kl_term(begin_kl_term(pair.a, pair.b, pair.c, False, pair.d))
    return sums


cdef inline Terms stored_kl_term(real a, real b, Row _row, int _variant) noexcept nogil:
    cdef real p = as_stored(a), q = as_stored(b)
    cdef Held held = begin_kl_term(p, q, p - q, True, -ZERO)
    return Terms(p, -ZERO, p - q, held.d, suspicion(a, q), ZERO, Held(held.a, held.c, ZERO, ZERO))


cdef inline Terms finish_stored_kl(Held held, Terms sums, int _variant) noexcept nogil:
    sums.fourth = add_kl_curve(held.a, held.b, sums.fourth)
    return sums


cdef inline Terms kl_logits_term(real a, real b, Row row, int variant) noexcept nogil:
    """With d = log(q / p) the term is p (exp(d) - 1 - d): two exponentials and no division."""
    # Raising p to a negligible fraction of q changes no digit, and takes care of masks and underflow in p.
    cdef real d = (b - a) - row.centre if variant & UNMOVED else centred_log_ratio(a, b, row)
    cdef real log_p = at_least(a - row.p_norm, (b - row.q_norm) - (row.pivot + NEGLIGIBLE_LOG))
    cdef Terms terms = no_terms()
    d = at_most(negligible_log, d)
    cdef Exponential rise = split_exp(d, 0)
    terms.first, terms.least = exp_weight(log_p, SCALE_BITS), d
    terms.held = Held(terms.first, rise.power, rise.r, d)
    return terms


cdef inline Terms finish_kl_logits(Held held, Terms sums, int _variant) noexcept nogil:
    cdef real p = held.a, power = held.b, r = held.c, d = held.d
    cdef real curve = power * (r * r) * exp_series(r, r * r), line = mul_add(power, r, power - ONE)
    sums.second = mul_add(p, curve + mul_add(power, r, power), sums.second)
    sums.third = mul_add(-p, curve + line, sums.third)
    sums.fourth = mul_add(p, curve + (line - d), sums.fourth)
    return sums


cdef int kl_pass(const Strips* strips) noexcept nogil:
    return run_for_kinds(strips, pair_term, finish_kl, USES_BALANCE | USES_FOURTH)


cdef int stored_kl_pass(const Strips* strips) noexcept nogil:
    cdef int slots = USES_FIRST | USES_THIRD | USES_FOURTH | USES_LEAST | HOLDS_TWO
    return run_gathering(strips, stored_kl_term, finish_stored_kl, 0, slots)


cdef int kl_logits_pass(const Strips* strips) noexcept nogil:
    return run_strips(strips, kl_logits_term, finish_kl_logits, BOTH_LOGITS, USES_BALANCE | USES_FOURTH | USES_LEAST)


cdef int unmoved_kl_logits_pass(const Strips* strips) noexcept nogil:
    return run_strips(strips, kl_logits_term, finish_kl_logits, UNMOVED, USES_BALANCE | USES_FOURTH | USES_LEAST)


cdef inline Terms gap_term(real a, real b, Row row, int _variant) noexcept nogil:
    cdef Terms terms = no_terms()
    terms.least = pick(is_out_of_reach(row.p_norm - a), ZERO, centred_log_ratio(a, b, row))
    return terms


cdef int gap_pass(const Strips* strips) noexcept nogil:
    return run_strips(strips, gap_term, NULL, BOTH_LOGITS, USES_LEAST)


cdef void distrust_wide_gaps(Batch* batch) noexcept nogil:
    cdef Py_ssize_t i
    cdef word wide = 0
    for i in range(whole_lanes(batch.count)):
        wide |= batch.sums[LEAST][i] < -WIDEST_GAP
    if not wide:
        return
    sweep_rows(batch, gap_pass, &batch.job.p, &batch.job.q, SIDE_PASS)  # most are classes that both rows mask
    for i in range(whole_lanes(batch.count)):
        batch.sums[TERM_TOTAL][i] = pick(batch.sums[LEAST][i] < -WIDEST_GAP, INF, batch.sums[TERM_TOTAL][i])


cdef inline bint accept_balanced(Batch* batch) noexcept nogil:
    """The usual batch, in one loop: every row is valid, and what `accept` would subtract is lost in rounding."""
    cdef Py_ssize_t i
    cdef real p, imbalance, terms
    cdef word misfits = 0
    for i in range(whole_lanes(batch.count)):
        p, imbalance = batch.sums[P_TOTAL][i] * (ONE / SCALE), batch.sums[IMBALANCE][i] * (ONE / SCALE)
        terms = batch.sums[TERM_TOTAL][i] * (ONE / SCALE)
        batch.values[i] = batch.sums[TERM_TOTAL][i] / batch.sums[P_TOTAL][i]
        batch.flaws[i] = flaw_unless(
            (batch.sums[LEAST][i] >= ZERO) & (magnitude(p - ONE) + magnitude(imbalance) <= SUM_TOLERANCE)
            & (imbalance * imbalance <= <real>0.25 * EPSILON * terms)
        )
    for i in range(batch.count):
        misfits |= bits_of(batch.flaws[i])
    return not misfits


cdef void stored_kl_divergence(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    sweep_rows(batch, stored_kl_pass, &job.p, &job.q, ONLY_PASS)
    if not (job.check and accept_balanced(batch)):
        examine_suspects(batch, batch.sums[TERM_TOTAL])
        settle_stored(batch, kl_pass, False)


cdef inline bint is_by_logits(const Job* job) noexcept nogil:
    return both_logits(job) and job.eps == 0


cdef void begin_kl_of_logits(Batch* batch) noexcept nogil:
    cdef Py_ssize_t i
    cdef word apart = 0
    survey_pair(batch)
    for i in range(batch.count):
        apart |= lie_apart(batch.rows.p_norm[i], batch.rows.q_norm[i])
    sweep_rows(batch, kl_logits_pass if apart else unmoved_kl_logits_pass, &batch.job.p, &batch.job.q, MAIN_PASS)


cdef void finish_kl_of_logits(Batch* batch) noexcept nogil:
    distrust_wide_gaps(batch)
    settle_kl(batch, kl_logits_pass)


cdef void settle_kl(Batch* batch, Pass centred) noexcept nogil:
    if accept(batch, False, True):
        refine(batch, centred, False)
    settle_infinities(batch)


cdef void kl_divergence(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    if is_as_stored(job):
        stored_kl_divergence(batch)
    elif is_by_logits(job):
        begin_kl_of_logits(batch)
        finish_kl_of_logits(batch)
    else:
        centre_pair(batch)
        sweep_rows(batch, kl_pass, &job.p, &job.q, MAIN_PASS)
        settle_kl(batch, kl_pass)
