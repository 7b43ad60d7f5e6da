# Entropy, -sum q log q: a row's cross-entropy with itself, in the same two parts that are never negative.
# Needs loading, window, row_loop, sweep, careful, rows, cross_entropy.
# Writes rows.q_norm and rows.pivot.

cdef inline Terms entropy_term(real a, real _b, Row row, int variant) noexcept nogil:
    cdef Terms terms = with_share_of_q(no_terms(), a, row, variant)
    if variant:
        terms.held.c = at_most(gap_to_top(a, row, True), WIDEST_GAP)  # for finish_entropy to weigh
    else:
        terms.second = terms.third * gap_to_top(a, row, False)
    return terms


cdef inline Terms finish_entropy(Held held, Terms sums, int variant) noexcept nogil:
    cdef real weight = held.a * exp_of_rest(held.b, variant & HEATED)
    if variant:
        sums.second, sums.third = mul_add(weight, held.c, sums.second), sums.third + weight
    return sums


cdef int entropy_pass(const RowLoop* loop) noexcept nogil:
    return run_for_kind(loop, entropy_term, finish_entropy, USES_SECOND | USES_THIRD | USES_FOURTH | HOLDS_THREE)


cdef void entropy_about_top(Window* window) noexcept nogil:
    cdef const Operand* q = &window.job.q
    cdef bint trusted = is_trusted(window.job, q), logits = q.kind == LOGITS
    cdef Py_ssize_t i
    cdef real top, others, total, unit = window.heat.inverse
    find_pivots(window)
    sweep_rows(window, entropy_pass, q, q, MAIN_PASS)
    for i in range(whole_lanes(window.count)):
        top, others = pivot_weight(window, logits, i), window.sums[BELOW_TOP][i]
        total = others + window.sums[AT_TOP][i]
        window.values[i] = (
            window.sums[WEIGHTED_GAPS][i] / pick(trusted, SCALE, total) * unit
            + pick(trusted, ZERO, log_share(top, others, total))
        )


cdef inline Terms own_log_term(real _a, real b, Row row, int counts) noexcept nogil:
    return stored_log_term(ZERO, b * row.q_norm if counts else b, row, True)


cdef int stored_entropy_pass(const RowLoop* loop) noexcept nogil:
    cdef int slots = USES_FIRST | USES_SECOND | USES_FOURTH | USES_LEAST | HOLDS_THREE
    return run_gathering(loop, own_log_term, finish_weighted_log, False, slots)


cdef int counts_entropy_pass(const RowLoop* loop) noexcept nogil:
    cdef int slots = USES_FIRST | USES_SECOND | USES_FOURTH | HOLDS_THREE
    return run_row_loop(loop, own_log_term, finish_weighted_log, True, slots)


cdef void entropy(Window* window) noexcept nogil:
    cdef const Operand* q = &window.job.q
    cdef Py_ssize_t i
    if q.kind == LOGITS or is_trusted(window.job, q):
        entropy_about_top(window)
        return
    if q.kind == COUNTS:
        survey(window, q, window.rows.q_norm)
        for i in range(whole_lanes(window.count)):
            window.rows.q_norm[i] = ONE / window.sums[ROW_TOTAL][i]
        sweep_rows(window, counts_entropy_pass, q, q, MAIN_PASS)
    else:
        sweep_rows(window, stored_entropy_pass, q, q, ONLY_PASS)
    finish_stored_logs(window, True)


cdef double careful_entropy(const Job* job, Py_ssize_t sample, int32_t _code) noexcept nogil:
    cdef Side q
    return expected_loss(&q, &q) if read_side(&q, job, &job.q, sample) else UNSETTLED
