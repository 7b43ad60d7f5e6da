# The gradient of cross-entropy and of KL by q's logits, which is q - p for both.
# The two rows are scaled so that their largest classes weigh the same. With totals P and Q, and I = sum (p - q),
#     q / Q - p / P = ((q - p) + p I / P) / Q.
# Each q - p is found without subtracting the two, so nearly equal rows and confident ones keep their digits.
# Needs loading, window, row_loop, sweep, gradient_loop, rows, pairs, divergence, kl.
# Writes what divergence.pxi does, inverses and means.

cdef inline Held begin_logits_difference(real a, real b, Row row, int variant) noexcept nogil:
    return kl_logits_term(a, b, row, variant).held


cdef inline real finish_logits_difference(Held held, Norm norm, int _variant) noexcept nogil:
    return held.a * (expm1_of(Exponential(held.b, held.c)) + norm.mean) * norm.inverse


cdef void logits_difference_pass(const GradientLoop* loop) noexcept nogil:
    if any_lie_apart(loop.window):
        run_slopes(loop, begin_logits_difference, finish_logits_difference, 3, BOTH_LOGITS)
    else:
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
    terms.first = terms.held.c
    return terms


cdef inline Terms finish_mixed_balance(Held held, Terms sums, int _variant) noexcept nogil:
    sums.second += whole_exp(Exponential(held.a, held.b))
    sums.third += mixed_difference(held)
    return sums


cdef int mixed_balance_pass(const RowLoop* loop) noexcept nogil:
    return run_row_loop(loop, mixed_balance_term, finish_mixed_balance, 0, USES_BALANCE | HOLDS_THREE | HEATED)


cdef void write_differences(Window* window) noexcept nogil:
    """For two rows of logits, this leaves the window as begin_kl_of_logits does."""
    cdef const Job* job = window.job
    cdef Rows* rows = &window.rows
    cdef Py_ssize_t count = whole_lanes(window.count), i
    if both_logits(job):
        begin_kl_of_logits(window)
    else:
        survey(window, &job.p, rows.p_norm)
        for i in range(count):
            rows.centre[i] = window.sums[MOST][i] * rows.p_norm[i] * (ONE / SCALE)
        survey_q(window)
        sweep_rows(window, mixed_balance_pass, &job.p, &job.q, MAIN_PASS)
    for i in range(count):
        window.inverses[i] = ONE / window.sums[Q_TOTAL][i]
        window.means[i] = window.sums[IMBALANCE][i] / window.sums[P_TOTAL][i]
    write_slopes(window, logits_difference_pass if both_logits(job) else mixed_difference_pass, &job.p, &job.q)
