# The gradient of cross-entropy and of KL by q's logits, which is q - p for both.
# The two rows are scaled so that their largest classes weigh the same. With totals P and Q, and I = sum (p - q),
#     q / Q - p / P = ((q - p) + p I / P) / Q.
# Each q - p is found without subtracting the two, so nearly equal rows and confident ones keep their digits.
# Needs loading, window, row_loop, sweep, gradient_loop, rows, pairs, divergence, cross_entropy, kl.
# Writes what divergence.pxi does, inverses and means.

cdef enum:
    MIXED_IMBALANCE = FIRST


cdef int logits_difference_pass(const RowLoop* loop) noexcept nogil:
    return run_kl_logits(loop, BOTH_LOGITS, KEEPS)


cdef int unmoved_difference_pass(const RowLoop* loop) noexcept nogil:
    return run_kl_logits(loop, UNMOVED, KEEPS)


cdef int exact_difference_pass(const RowLoop* loop) noexcept nogil:
    cdef int slots = USES_KL_LOGITS | HEATED | KEEPS
    return run_row_loop(loop, kl_logits_term, finish_kl_logits, BOTH_LOGITS | EXACT_DEPTHS, slots)


cdef inline Terms mixed_balance_term(real a, real b, Row row, int _variant) noexcept nogil:
    """p is no logit. Holds the two parts of q's weight, p's weight, and the first part again unless it is the top."""
    cdef Exponential parts = split_heated(b - row.q_norm, SCALE_BITS, row.heat)
    cdef real power = parts.power * row.centre, p = a * row.p_norm, below = pick(b == row.q_norm, ZERO, power)
    cdef real gap = pick(a > ZERO, p * (row.q_norm - b), ZERO)
    return Terms(-ZERO, gap, -ZERO, power - below, ZERO, ZERO, Held(power, parts.r, p, below, ZERO))


cdef inline Terms finish_mixed_balance(Held held, Terms sums, int _variant) noexcept nogil:
    cdef real surplus = mul_add(held.a, excess_of(Exponential(held.a, held.b)), held.a - held.c)  # q - p
    sums.first -= surplus
    sums.third += whole_exp(Exponential(held.d, held.b))
    sums.held.a, sums.held.b = surplus, held.c
    return sums


cdef int mixed_balance_pass(const RowLoop* loop) noexcept nogil:
    """The sums of cross_entropy_pass, but for I in place of P."""
    cdef int slots = USES_FIRST | USES_SECOND | USES_THIRD | USES_FOURTH | HEATED | KEEPS
    return run_row_loop(loop, mixed_balance_term, finish_mixed_balance, 0, slots)


cdef void write_mixed_differences(Window* window) noexcept nogil:
    """After a survey of p, which is no logit. Leaves the total weights in scratch, and any finite value in values."""
    cdef const Job* job = window.job
    cdef Rows* rows = &window.rows
    cdef real* p_totals = window.scratch[0]
    cdef real* q_totals = window.scratch[1]
    cdef Py_ssize_t count = whole_lanes(window.count), i
    cdef real others, total
    for i in range(count):
        rows.centre[i] = window.sums[MOST][i] * rows.p_norm[i] * (ONE / SCALE)
        p_totals[i] = window.sums[ROW_TOTAL][i] * rows.p_norm[i]
    survey_q(window)
    sweep_rows(window, mixed_balance_pass, &job.p, &job.q, MAIN_PASS)
    for i in range(count):
        others, total = window.sums[BELOW_TOP][i], window.sums[BELOW_TOP][i] + window.sums[AT_TOP][i]
        q_totals[i] = total / rows.centre[i]
        window.inverses[i], window.means[i] = ONE / total, window.sums[MIXED_IMBALANCE][i] / p_totals[i]
        window.values[i] = mul_add(
            window.sums[WEIGHTED_GAPS][i] / p_totals[i], window.heat.inverse,
            log_share(SCALE * rows.centre[i], others, total),
        )
    write_kept_slopes(window, mixed_balance_pass, &job.p, &job.q)


cdef void write_logits_differences(Window* window) noexcept nogil:
    """Leaves the window as begin_kl_of_logits does."""
    cdef Py_ssize_t i
    survey_pair(window)
    cdef Pass run = logits_difference_pass if any_lie_apart(window) else unmoved_difference_pass
    if sizeof(real) == 4 and window.job.p.itemsize == 4:
        run = exact_difference_pass  # other types have digits to spare
    sweep_rows(window, run, &window.job.p, &window.job.q, MAIN_PASS)
    for i in range(whole_lanes(window.count)):
        window.inverses[i] = ONE / window.sums[Q_TOTAL][i]
        window.means[i] = window.sums[IMBALANCE][i] / window.sums[P_TOTAL][i]
    write_kept_slopes(window, run, &window.job.p, &window.job.q)
