# The gradient of cross-entropy and of KL by q's logits, which is q - p for both.
# The two rows are scaled so that their largest classes weigh the same. With totals P and Q, and I = sum (p - q),
#     q / Q - p / P = ((q - p) + p I / P) / Q.
# Each q - p is found without subtracting the two, so nearly equal rows and confident ones keep their digits.
# Needs loading, window, row_loop, sweep, gradient_loop, rows, pairs, divergence, kl.
# Writes what divergence.pxi does, inverses and means.

cdef inline real logits_difference_slope(real a, real b, Row row, Norm norm, int variant) noexcept nogil:
    cdef Held held = kl_logits_term(a, b, row, variant).held
    return held.a * (expm1_of(Exponential(held.b, held.c)) + norm.mean) * norm.inverse


cdef void logits_difference_pass(const GradientLoop* loop) noexcept nogil:
    run_slopes(loop, logits_difference_slope, BOTH_LOGITS)


cdef inline real mixed_difference_slope(real a, real b, Row row, Norm norm, int variant) noexcept nogil:
    cdef Pair pair = pair_of(a, b, row, variant)
    return mul_add(pair.p, norm.mean, -pair.difference) * norm.inverse


cdef void mixed_difference_pass(const GradientLoop* loop) noexcept nogil:
    run_slopes(loop, mixed_difference_slope, Q_LOGITS)


cdef int mixed_balance_pass(const RowLoop* loop) noexcept nogil:
    return run_row_loop(loop, pair_term, NULL, Q_LOGITS, USES_BALANCE | HEATED)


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
            rows.nudge[i] = rows.limit[i] = ZERO
        survey_q(window)
        sweep_rows(window, mixed_balance_pass, &job.p, &job.q, MAIN_PASS)
    for i in range(count):
        window.inverses[i] = ONE / window.sums[Q_TOTAL][i]
        window.means[i] = window.sums[IMBALANCE][i] / window.sums[P_TOTAL][i]
    write_slopes(window, logits_difference_pass if both_logits(job) else mixed_difference_pass, &job.p, &job.q)
