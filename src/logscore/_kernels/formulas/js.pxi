# JS between rows: (KL(p || m) + KL(q || m)) / 2 for m = (p + q) / 2, as a sum of terms that are never negative.
# Needs window, row_loop, sweep, careful_divergence, rows, pairs, divergence.
# Writes what divergence.pxi does.

cdef inline Terms begin_js(real p, real q, real difference) noexcept nogil:
    """Four times the class's share of JS is the KL terms of 2p and 2q against p + q, whose linear parts cancel."""
    cdef real smaller = at_most(p, q), gap = magnitude(difference)
    cdef Held below = begin_kl_term(smaller + smaller, p + q, -gap, False, -ZERO)
    cdef Held both = Held(below.a, below.c, gap / mul_add(p + q, TWO, gap), gap, ZERO)  # each term's s and gap
    return Terms(p, q, difference, below.d, smaller, ZERO, both)


cdef inline Terms finish_js(Held held, Terms sums, int _variant) noexcept nogil:
    cdef real s = held.c, gap = held.d
    cdef real above = gap * s * mul_add(HALF * (s + s * s), wide_atanh_series(s * s), ONE)
    sums.fourth += add_kl_curve(held.a, held.b, above)
    return sums


cdef inline Terms stored_js_term(real a, real b, Row _row, int _variant) noexcept nogil:
    return begin_js(as_stored(a), as_stored(b), as_stored(a) - as_stored(b))


cdef inline Terms js_pair_term(real a, real b, Row row, int variant) noexcept nogil:
    if variant & EARLY:
        return only_held(begin_pair(a, b, row, variant & BOTH_LOGITS))
    cdef Pair pair = pair_of(a, b, row, variant)
    return begin_js(at_least(pair.p, tiny), at_least(pair.q, tiny), pair.difference)


cdef inline Terms js_logits_term(real a, real b, Row row, int variant) noexcept nogil:
    """The term is the larger weight times a function of x = |log(q / p)|, so it needs no logarithm or division."""
    cdef real d = centred_log_ratio(a, b, row) * row.heat.inverse, larger, e
    cdef Exponential parts, fall
    if variant & EARLY:
        parts = split_weight(at_least(a - row.p_norm, (b - row.q_norm) - row.shift), SCALE_BITS, row.heat)
        fall = split_exp(fall_of(d), 0)
        return only_held(Held(with_sign(parts.power, d), parts.r, fall_of(d), fall.power, fall.r))
    fall = Exponential(row.early.d, row.early.e)
    larger, e = row.early.a * exp_of_rest(row.early.b, True), whole_exp(fall)
    return Terms(
        -ZERO, -ZERO, larger * expm1_of(fall), -ZERO, ZERO, ZERO, Held(magnitude(larger), e, row.early.c, ZERO, ZERO)
    )


cdef inline Terms finish_js_logits(Held held, Terms sums, int _variant) noexcept nogil:
    """The totals are close, so their mean stands for each."""
    cdef real larger = held.a, e = held.b, fall = held.c, square = fall * fall
    cdef real near = mul_add(square, e, square) * near_js_series(square), far = mul_add(fall, e, far_js_series(e))
    sums.first = sums.second = mul_add(larger, mul_add(HALF, e, HALF), sums.first)
    sums.fourth = mul_add(larger + larger, pick(square <= <real>2.25, near, far), sums.fourth)
    return sums


cdef int js_logits_pass(const RowLoop* loop) noexcept nogil:
    cdef int slots = USES_BALANCE | USES_FOURTH | HEATED | STARTS_EARLY | HOLDS_FIVE | HOLDS_THREE
    return run_row_loop(loop, js_logits_term, finish_js_logits, BOTH_LOGITS, slots)


cdef int js_pass(const RowLoop* loop) noexcept nogil:
    return run_on_pairs(loop, js_pair_term, finish_js, 0)


cdef int stored_js_pass(const RowLoop* loop) noexcept nogil:
    return run_gathering(loop, stored_js_term, finish_js, 0, USES_FIRST | USES_THIRD | USES_FOURTH | USES_LEAST)


cdef void centred_js(Window* window, PassRole role) noexcept nogil:
    cdef Pass run = js_logits_pass if is_by_logits(window.job) else js_pass
    sweep_rows(window, run, &window.job.p, &window.job.q, role)
    if accept(window, True, True):
        refine(window, run, True)


cdef void js_divergence(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef bint totals_differ = job.check and min(job.p.itemsize, job.q.itemsize) < 4  # by half precision's rounding
    if is_as_stored(job) and not totals_differ:
        sweep_rows(window, stored_js_pass, &job.p, &job.q, ONLY_PASS)
        settle_stored(window, js_pass, True)
        return
    centre_pair(window)
    centred_js(window, MAIN_PASS)


cdef double careful_js(const Job* job, Py_ssize_t sample, int32_t _code) noexcept nogil:
    return careful_divergence(job, sample, True)
