# Entropy: a row's cross-entropy with itself.

cdef inline Terms entropy_term(real a, real _b, Row row, int variant) noexcept nogil:
    cdef Terms terms = with_share_of_q(no_terms(), a, row, variant)
    if variant:
        terms.held.c = at_most(gap_to_top(a, row, True), WIDEST_GAP)
    else:
        terms.second = terms.third * gap_to_top(a, row, False)
    return terms


cdef inline Terms finish_entropy(Held held, Terms sums, int variant) noexcept nogil:
    cdef real weight = held.a * small_exp(held.b)
    if variant:
        sums.second, sums.third = mul_add(weight, held.c, sums.second), sums.third + weight
    return sums


cdef int entropy_pass(const Strips* strips) noexcept nogil:
    return run_for_kind(strips, entropy_term, finish_entropy, USES_SECOND | USES_THIRD | USES_FOURTH | HOLDS_THREE)


cdef void entropy_about_top(Batch* batch) noexcept nogil:
    cdef const Operand* q = &batch.job.q
    cdef bint trusted = is_trusted(batch.job, q), logits = q.kind == LOGITS
    cdef Py_ssize_t i
    cdef real top, others, total
    find_pivots(batch)
    sweep_rows(batch, entropy_pass, q, q, MAIN_PASS)
    for i in range(whole_lanes(batch.count)):
        top, others = pivot_weight(batch, logits, i), batch.sums[THIRD][i]
        total = others + batch.sums[FOURTH][i]
        batch.values[i] = (
            batch.sums[SECOND][i] / pick(trusted, SCALE, total)
            + pick(trusted, ZERO, log_share(top, others, total))
        )


cdef inline Terms own_surprise_term(real _a, real b, Row row, int counts) noexcept nogil:
    return stored_surprise_term(ZERO, b * row.q_norm if counts else b, row, True)


cdef int stored_entropy_pass(const Strips* strips) noexcept nogil:
    cdef int slots = USES_FIRST | USES_SECOND | USES_FOURTH | USES_LEAST | HOLDS_THREE
    return run_gathering(strips, own_surprise_term, finish_weighted_log, False, slots)


cdef int counts_entropy_pass(const Strips* strips) noexcept nogil:
    cdef int slots = USES_FIRST | USES_SECOND | USES_FOURTH | HOLDS_THREE
    return run_strips(strips, own_surprise_term, finish_weighted_log, True, slots)


cdef void entropy(Batch* batch) noexcept nogil:
    cdef const Operand* q = &batch.job.q
    cdef Py_ssize_t i
    if q.kind == LOGITS or is_trusted(batch.job, q):
        entropy_about_top(batch)
        return
    if q.kind == COUNTS:
        survey(batch, q, batch.rows.q_norm)
        for i in range(whole_lanes(batch.count)):
            batch.rows.q_norm[i] = ONE / batch.sums[FIRST][i]
        sweep_rows(batch, counts_entropy_pass, q, q, MAIN_PASS)
    else:
        sweep_rows(batch, stored_entropy_pass, q, q, ONLY_PASS)
    finish_stored_surprises(batch, True)
