# KL and JS of one sample, for what the vector forms leave unsettled. With d = log(q / p), each class adds a term in d
# that is never negative.
# Needs careful.
from libc.math cimport M_LN2, exp, expm1, fabs, fma, frexp, isfinite, ldexp, log1p, tanh


cdef inline bint is_raised(const Side* side, double value) noexcept nogil:
    return log_over(side, value, side.top) - side.log_total < side.log_floor


cdef void rescale_raised(Side* side) noexcept nogil:
    cdef Sum added = Sum(0, 0)
    cdef Py_ssize_t i
    cdef double log_q
    for i in range(side.classes):
        if stops_at(side, i):
            break
        log_q = log_over(side, stored(side, i), side.top) - side.log_total
        if log_q < side.log_floor:
            add_to(&added, -exp(side.log_floor) * expm1(log_q - side.log_floor))
    side.log_rescale = log1p(value_of(added))


cdef double log_ratio_to_pivot(const Side* p, const Side* q, double a, double b, double pivot_b) noexcept nogil:
    """log(b / a) - log(pivot_b / p.top), to a few units in its own last place for rows of one sort."""
    cdef int e1, e2, e3, e4
    cdef Sum total = Sum(0.5 * b, 0)  # halves cannot overflow
    if p.logits != q.logits:
        return log_over(q, b, pivot_b) - log_over(p, a, p.top)
    if p.logits:
        add_to(&total, -0.5 * a)
        pivot = Sum(0.5 * pivot_b, 0)
        add_to(&pivot, -0.5 * p.top)
        return ((total.high - pivot.high) + (total.low - pivot.low)) / (0.5 * p.temperature)
    # Kahan's determinant, on mantissas so that no product underflows.
    b, pivot_a, a, pivot_b = frexp(b, &e1), frexp(p.top, &e2), frexp(a, &e3), frexp(pivot_b, &e4)
    b = ldexp(b, e1 + e2 - e3 - e4)
    cdef double product = a * pivot_b
    return log1p((fma(b, pivot_a, -product) - fma(a, pivot_b, -product)) / product)


cdef double careful_js_term(double log_p, double log_q, double d) noexcept nogil:
    cdef double larger = exp(max(log_p, log_q)), size = fabs(d), t = tanh(0.5 * d)
    if size <= 2:
        return 0.25 * larger * (1 + exp(-size)) * (t * d + log1p(-t * t))
    return 0.5 * larger * ((1 + exp(-size)) * (M_LN2 - log1p(exp(-size))) - exp(-size) * min(size, 1e4))


cdef double sum_of_terms(const Side* p, const Side* q, bint js) noexcept nogil:
    # Log-ratios are taken relative to p's likeliest class. The first round finds that class's own.
    cdef double pivot_b = stored(q, p.top_class)
    cdef double rough = log_probability(q, pivot_b) - log_probability(p, stored(p, p.top_class))
    cdef bint pivots = fabs(rough) < 1 and not is_raised(q, pivot_b) and isfinite(p.top) and isfinite(pivot_b)
    cdef double centre = 0, a, b, log_p, log_q, d
    cdef Sum total
    cdef Py_ssize_t i
    cdef bint near, final
    for final in range(0 if pivots else 1, 2):
        total = Sum(0, 0)
        for i in range(p.classes):
            if stops_at(p, i):
                break
            a, b = stored(p, i), stored(q, i)
            log_p, log_q = log_probability(p, a), log_probability(q, b)
            if is_absent(p, a) and log_q == -INF:
                continue
            d = log_q - log_p if log_q > -INF else -INF
            near = fabs(d) < 2.5
            if near and pivots:
                d = (d - rough if is_raised(q, b) else log_ratio_to_pivot(p, q, a, b, pivot_b)) - centre
            if not final:
                add_to(&total, exp(log_p) * expm1(d) if near else exp(log_q - rough) - exp(log_p))
            elif js:
                add_to(&total, careful_js_term(log_p, log_q, d))
            elif fabs(d) <= 1:
                add_to(&total, exp(log_p) * excess_over_line(d))
            elif d < 0:
                add_to(&total, exp(log_q) + expected_gap(p, q, a, b, (log_p if log_p > -INF else 0) - 1))
            else:
                add_to(&total, exp(log_q) * (1 - exp(-d) * (1 + min(d, 1e4))))
        if not final:
            centre = log1p(value_of(total))
    return value_of(total)


cdef double careful_divergence(const Job* job, Py_ssize_t sample, bint js) noexcept nogil:
    cdef Side p, q
    if not (read_q(&q, job, sample) and read_side(&p, job, &job.p, sample)):
        return UNSETTLED
    if job.eps > 0:
        rescale_raised(&q)
    return sum_of_terms(&p, &q, js)
