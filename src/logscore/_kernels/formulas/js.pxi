# JS between rows.

cdef inline Terms begin_js(real p, real q, real difference) noexcept nogil:
    """Four times the class's share of JS is the KL terms of 2p and 2q against p + q, whose linear parts cancel."""
    cdef real smaller = at_most(p, q), gap = magnitude(difference)
    cdef Held below = begin_kl_term(smaller + smaller, p + q, -gap, False, -ZERO)
    cdef Held both = Held(below.a, below.c, gap / mul_add(p + q, TWO, gap), gap)  # the larger is within a factor of 2
    return Terms(p, q, difference, below.d, smaller, ZERO, both)


cdef inline Terms finish_js(Held held, Terms sums, int _variant) noexcept nogil:
    cdef real s = held.c, gap = held.d
    cdef real above = gap * s * mul_add(HALF * (s + s * s), wide_atanh_series(s * s), ONE)
    sums.fourth += add_kl_curve(held.a, held.b, above)
    return sums


cdef inline Terms stored_js_term(real a, real b, Row _row, int _variant) noexcept nogil:
    return begin_js(as_stored(a), as_stored(b), as_stored(a) - as_stored(b))


cdef inline Terms whole_js(Held pair, Terms sums, int variant) noexcept nogil:
    cdef Terms terms = begin_js(pair.a, pair.b, pair.c)
    sums.fourth += finish_js(terms.held, terms, variant).fourth
    return sums


cdef int js_pass(const Strips* strips) noexcept nogil:
    return run_for_kinds(strips, pair_term, whole_js, USES_BALANCE | USES_FOURTH)


cdef int stored_js_pass(const Strips* strips) noexcept nogil:
    return run_gathering(strips, stored_js_term, finish_js, 0, USES_FIRST | USES_THIRD | USES_FOURTH | USES_LEAST)


cdef void js_divergence(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    cdef bint totals_differ = job.check and min(job.p.itemsize, job.q.itemsize) < 4  # by half precision's rounding
    if is_as_stored(job) and not totals_differ:
        sweep_rows(batch, stored_js_pass, &job.p, &job.q, ONLY_PASS)
        settle_stored(batch, js_pass, True)
        return
    centre_pair(batch)
    sweep_rows(batch, js_pass, &job.p, &job.q, MAIN_PASS)
    if accept(batch, True, True):
        refine(batch, js_pass, True)
