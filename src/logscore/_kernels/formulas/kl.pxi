# KL between rows. With P and Q the rows' totals, and f(p, q) = p log(p / q) - p + q, which is never negative,
#     KL = (sum f(p, q) - f(P, Q)) / P.
# Needs loading, window, row_loop, sweep, careful_divergence, rows, pairs, divergence.
# Writes what divergence.pxi does.

cdef enum:
    UNMOVED = 8  # a variant for logits that neither lie apart nor have been recentred
    EXACT_DEPTHS = 16  # and for a gradient
    USES_KL_LOGITS = USES_BALANCE | USES_FOURTH | USES_LEAST | HOLDS_FIVE


cdef inline Terms kl_pair_term(real a, real b, Row row, int variant) noexcept nogil:
    if variant & EARLY:
        return only_held(begin_pair(a, b, row, variant & BOTH_LOGITS))
    cdef Pair pair = pair_of(a, b, row, variant)
    cdef real cost = pick(pair.lost, INF, ZERO)
    cdef Held held = begin_kl_term(at_least(pair.p, tiny), at_least(pair.q, tiny), pair.difference, False, cost)
    return Terms(pair.p, pair.q, pair.difference, held.d, ZERO, ZERO, two_held(held.a, held.c))


cdef inline Terms stored_kl_term(real a, real b, Row _row, int _variant) noexcept nogil:
    cdef real p = as_stored(a), q = as_stored(b)
    cdef Held held = begin_kl_term(p, q, p - q, True, -ZERO)
    return Terms(p, -ZERO, p - q, held.d, suspicion(a, q), ZERO, two_held(held.a, held.c))


cdef inline Terms finish_kl(Held held, Terms sums, int _variant) noexcept nogil:
    sums.fourth = add_kl_curve(held.a, held.b, sums.fourth)
    return sums


cdef inline Terms kl_ratio_term(Exponential p, real d) noexcept nogil:
    """With d = log(q / p) the term is p (exp(d) - 1 - d): two exponentials and no division."""
    d = at_most(negligible_log, d)
    cdef Exponential rise = split_exp(d, 0)
    return Terms(-ZERO, -ZERO, -ZERO, -ZERO, d, ZERO, Held(p.power, p.r, rise.power, rise.r, d))


cdef inline Terms kl_logits_term(real a, real b, Row row, int variant) noexcept nogil:
    # Raising p to a negligible fraction of q changes no digit, and takes care of masks and underflow in p.
    cdef real d = (b - a) - row.centre if variant & UNMOVED else centred_log_ratio(a, b, row)
    cdef real floor = (b - row.q_norm) - (row.shift + row.heat.negligible), log_p = at_least(a - row.p_norm, floor)
    cdef Exponential p = split_weight(log_p, SCALE_BITS, row.heat)
    if variant & EXACT_DEPTHS:
        p = with_lost_depth(p, a, (log_p > floor) & (p.power > ZERO), row)
    return kl_ratio_term(p, d * row.heat.inverse)


cdef inline Terms finish_kl_logits(Held held, Terms sums, int variant) noexcept nogil:
    cdef real p = held.a * exp_of_rest(held.b, variant & HEATED), power = held.c, r = held.d, d = held.e
    cdef real curve = power * (r * r) * exp_series(r, r * r), line = mul_add(power, r, power - ONE)
    sums.first += p
    sums.second = mul_add(p, curve + mul_add(power, r, power), sums.second)
    sums.third = mul_add(-p, curve + line, sums.third)
    sums.fourth = mul_add(p, curve + (line - d), sums.fourth)
    sums.held.a, sums.held.b = p * (curve + line), p  # q - p and p, for a gradient
    return sums


cdef int kl_pass(const RowLoop* loop) noexcept nogil:
    return run_on_pairs(loop, kl_pair_term, finish_kl, HOLDS_TWO)


cdef int stored_kl_pass(const RowLoop* loop) noexcept nogil:
    cdef int slots = USES_FIRST | USES_THIRD | USES_FOURTH | USES_LEAST | HOLDS_TWO
    return run_gathering(loop, stored_kl_term, finish_kl, 0, slots)


cdef inline int run_kl_logits(const RowLoop* loop, int variant, int keeps) noexcept nogil:
    return run_on_logits(loop, kl_logits_term, finish_kl_logits, variant, USES_KL_LOGITS | keeps)


cdef int kl_logits_pass(const RowLoop* loop) noexcept nogil:
    return run_kl_logits(loop, BOTH_LOGITS, 0)


cdef int unmoved_kl_logits_pass(const RowLoop* loop) noexcept nogil:
    return run_kl_logits(loop, UNMOVED, 0)


cdef inline Terms gap_term(real a, real b, Row row, int _variant) noexcept nogil:
    cdef Terms terms = no_terms()
    terms.least = pick(is_out_of_reach((row.p_norm - a) * row.heat.inverse), ZERO, b - row.q_norm)
    return terms


cdef int gap_pass(const RowLoop* loop) noexcept nogil:
    return run_row_loop(loop, gap_term, NULL, BOTH_LOGITS, USES_LEAST | HEATED)


cdef inline bint may_lack_a_gap(const Window* window, Py_ssize_t i) noexcept nogil:
    """Whether the row is so small that an underflowed weight, times its widest gap, could matter."""
    cdef bint is_small = window.sums[TERM_TOTAL][i] < <real>1e-12 * window.sums[P_TOTAL][i]
    return is_small & (window.sums[LEAST][i] < -WIDEST_GAP)


cdef void distrust_wide_gaps(Window* window) noexcept nogil:
    cdef Py_ssize_t i
    cdef word wide = 0
    for i in range(window.count):
        wide |= may_lack_a_gap(window, i) & (window.sums[TERM_TOTAL][i] < INF)
    if not wide:
        return
    sweep_rows(window, gap_pass, &window.job.p, &window.job.q, SIDE_PASS)  # most are classes that both rows mask
    for i in range(whole_lanes(window.count)):
        window.sums[TERM_TOTAL][i] = pick(may_lack_a_gap(window, i), INF, window.sums[TERM_TOTAL][i])


cdef inline bint accept_balanced(Window* window) noexcept nogil:
    """The usual window, in one loop: every row is valid, and what `accept` would subtract is lost in rounding."""
    cdef Py_ssize_t i
    cdef real p, imbalance, terms
    cdef word misfits = 0
    for i in range(whole_lanes(window.count)):
        p, imbalance = window.sums[P_TOTAL][i] * (ONE / SCALE), window.sums[IMBALANCE][i] * (ONE / SCALE)
        terms = window.sums[TERM_TOTAL][i] * (ONE / SCALE)
        window.values[i] = window.sums[TERM_TOTAL][i] / window.sums[P_TOTAL][i]
        window.flaws[i] = flaw_unless(
            (window.sums[LEAST][i] >= ZERO) & (magnitude(p - ONE) + magnitude(imbalance) <= sure_tolerance())
            & (imbalance * imbalance <= <real>0.25 * EPSILON * terms)
        )
    for i in range(window.count):
        misfits |= bits_of(window.flaws[i])
    return not misfits


cdef void stored_kl_divergence(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    sweep_rows(window, stored_kl_pass, &job.p, &job.q, ONLY_PASS)
    if not (job.check and accept_balanced(window)):
        examine_suspects(window, window.sums[TERM_TOTAL])
        settle_stored(window, kl_pass, False)


cdef inline bint any_lie_apart(const Window* window) noexcept nogil:
    cdef Py_ssize_t i
    cdef word apart = 0
    for i in range(window.count):
        apart |= lie_apart(window.rows.p_norm[i], window.rows.q_norm[i], window.heat)
    return apart


cdef void begin_kl_of_logits(Window* window) noexcept nogil:
    survey_pair(window)
    cdef Pass run = kl_logits_pass if any_lie_apart(window) else unmoved_kl_logits_pass
    sweep_rows(window, run, &window.job.p, &window.job.q, MAIN_PASS)


cdef void finish_kl_of_logits(Window* window) noexcept nogil:
    distrust_wide_gaps(window)
    settle_kl(window, kl_logits_pass)


cdef void settle_kl(Window* window, Pass centred) noexcept nogil:
    if accept(window, False, True):
        refine(window, centred, False)
    settle_infinities(window)


cdef void centred_kl(Window* window, PassRole role) noexcept nogil:
    sweep_rows(window, kl_pass, &window.job.p, &window.job.q, role)
    settle_kl(window, kl_pass)


cdef void kl_divergence(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    if is_as_stored(job):
        stored_kl_divergence(window)
    elif is_by_logits(job):
        begin_kl_of_logits(window)
        finish_kl_of_logits(window)
    else:
        centre_pair(window)
        centred_kl(window, MAIN_PASS)


cdef double careful_kl(const Job* job, Py_ssize_t sample, int32_t _code) noexcept nogil:
    return careful_divergence(job, sample, False)
