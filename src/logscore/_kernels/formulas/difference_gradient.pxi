# The gradient of cross-entropy and of KL by q's logits, which is q - p for both.
# The two rows are scaled so that their largest classes weigh the same. With totals P and Q, and I = sum (p - q),
#     q / Q - p / P = ((q - p) + p I / P) / Q.
# Each q - p is found without subtracting the two, so nearly equal rows and confident ones keep their digits.
# Needs loading, window, row_loop, sweep, gradient_loop, rows, pairs, divergence, cross_entropy, kl.
# Writes what divergence.pxi does, inverses and means.

cdef enum:
    MIXED_IMBALANCE = FIRST


cdef inline Held begin_logits_difference(real a, real b, Row row, int variant) noexcept nogil:
    return kl_logits_term(a, b, row, variant).held


cdef inline real finish_logits_difference(Held held, Norm norm, int _variant) noexcept nogil:
    return held.a * (expm1_of(Exponential(held.b, held.c)) + norm.mean) * norm.inverse


cdef void logits_difference_pass(const GradientLoop* loop) noexcept nogil:
    run_slopes(loop, begin_logits_difference, finish_logits_difference, 3, BOTH_LOGITS)


cdef void unmoved_difference_pass(const GradientLoop* loop) noexcept nogil:
    run_slopes(loop, begin_logits_difference, finish_logits_difference, 3, UNMOVED)


cdef inline Held begin_mixed_difference(real a, real b, Row row, int _variant) noexcept nogil:
    """p is no logit. Holds the two parts of q's weight, and p's weight."""
    cdef Exponential parts = split_heated(b - row.q_norm, SCALE_BITS, row.heat)
    return Held(parts.power * row.centre, parts.r, a * row.p_norm, ZERO)


cdef inline real mixed_difference(Held held) noexcept nogil:
    """p - q"""
    return mul_add(-held.a, excess_of(Exponential(held.a, held.b)), held.c - held.a)


cdef inline real finish_mixed_difference(Held held, Norm norm, int _variant) noexcept nogil:
    return mul_add(held.c, norm.mean, -mixed_difference(held)) * norm.inverse


cdef void mixed_difference_pass(const GradientLoop* loop) noexcept nogil:
    run_slopes(loop, begin_mixed_difference, finish_mixed_difference, 3, 0)


cdef inline Terms mixed_balance_term(real a, real b, Row row, int variant) noexcept nogil:
    cdef Terms terms = no_terms()
    terms.held = begin_mixed_difference(a, b, row, variant)
    terms.held.d = pick(b == row.q_norm, ZERO, terms.held.a)
    terms.second = pick(a > ZERO, terms.held.c * (row.q_norm - b), ZERO)
    terms.fourth = terms.held.a - terms.held.d
    return terms


cdef inline Terms finish_mixed_balance(Held held, Terms sums, int _variant) noexcept nogil:
    sums.first += mixed_difference(held)
    sums.third += whole_exp(Exponential(held.d, held.b))
    return sums


cdef int mixed_balance_pass(const RowLoop* loop) noexcept nogil:
    """The sums of cross_entropy_pass, but for I in place of P."""
    cdef int slots = USES_FIRST | USES_SECOND | USES_THIRD | USES_FOURTH | HEATED
    return run_row_loop(loop, mixed_balance_term, finish_mixed_balance, 0, slots)


cdef void write_mixed_differences(Window* window) noexcept nogil:
    """For probabilities or counts in p. Leaves the cross-entropy in values, where that is finite."""
    cdef const Job* job = window.job
    cdef Rows* rows = &window.rows
    cdef real* p_totals = window.scratch[0]
    cdef Py_ssize_t count = whole_lanes(window.count), i
    cdef real others, total
    survey(window, &job.p, rows.p_norm)
    for i in range(count):
        rows.centre[i] = window.sums[MOST][i] * rows.p_norm[i] * (ONE / SCALE)
        p_totals[i] = window.sums[ROW_TOTAL][i] * rows.p_norm[i]
    survey_q(window)
    sweep_rows(window, mixed_balance_pass, &job.p, &job.q, MAIN_PASS)
    for i in range(count):
        others, total = window.sums[BELOW_TOP][i], window.sums[BELOW_TOP][i] + window.sums[AT_TOP][i]
        window.inverses[i], window.means[i] = ONE / total, window.sums[MIXED_IMBALANCE][i] / p_totals[i]
        window.values[i] = mul_add(
            window.sums[WEIGHTED_GAPS][i] / p_totals[i], window.heat.inverse,
            log_share(SCALE * rows.centre[i], others, total),
        )
    write_slopes(window, mixed_difference_pass, &job.p, &job.q)


cdef void write_logits_differences(Window* window) noexcept nogil:
    """Leaves the window as begin_kl_of_logits does."""
    cdef Py_ssize_t i
    begin_kl_of_logits(window)
    for i in range(whole_lanes(window.count)):
        window.inverses[i] = ONE / window.sums[Q_TOTAL][i]
        window.means[i] = window.sums[IMBALANCE][i] / window.sums[P_TOTAL][i]
    cdef GradientPass run = logits_difference_pass if any_lie_apart(window) else unmoved_difference_pass
    write_slopes(window, run, &window.job.p, &window.job.q)
