# One sample at a time, in float64 and in logarithms: for what the vector formulas leave unsettled.
# That is bad input, for which the result is NaN, and values at the edge of the floating-point range.
from libc.math cimport M_LN2, exp, expm1, fabs, fma, frexp, isfinite, ldexp, log, log1p, tanh

cdef extern from *:
    const double LOG_ROOT_TWO_PI "0.91893853320467274178"

cdef struct Side:
    Watch* watch
    const Operand* operand
    const char* row
    bint binary  # the row is (x, 1 - x), or (x, 0) in logits
    bint logits
    Py_ssize_t classes
    Py_ssize_t top_class
    double top
    double log_total  # over the top's weight
    double log_floor  # eps
    double log_rescale  # of the total after eps


cdef double stored(const Side* side, Py_ssize_t index) noexcept nogil:
    cdef double value
    load_line(side.operand, side.row + (0 if side.binary else index * side.operand.class_stride), 0, 1, &value)
    return value if not side.binary or index == 0 else 0 if side.logits else 1 - value


cdef inline bint stops_at(const Side* side, Py_ssize_t index) noexcept nogil:
    """Short rows come in short tasks, so they need not ask."""
    return index % 1024 == NARROW and is_stopped(side.watch)


cdef inline bint is_absent(const Side* side, double value) noexcept nogil:
    return value == (-INF if side.logits else 0)


cdef double log_over(const Side* side, double value, double base) noexcept nogil:
    """log of one weight over another."""
    if side.logits:
        return 0 if value == base else value - base
    return log_quotient(value, base)


cdef double log_quotient(double value, double base) noexcept nogil:
    cdef int value_exponent, base_exponent
    if base <= 2 * value and value <= 2 * base:
        return log1p((value - base) / base)
    cdef double ratio = frexp(value, &value_exponent) / frexp(base, &base_exponent)
    return log(ratio) + (value_exponent - base_exponent) * M_LN2


cdef inline double log_probability(const Side* side, double value) noexcept nogil:
    return max(log_over(side, value, side.top) - side.log_total, side.log_floor) - side.log_rescale


cdef inline bint is_raised(const Side* side, double value) noexcept nogil:
    return log_over(side, value, side.top) - side.log_total < side.log_floor


cdef bint read_side(Side* side, const Job* job, const Operand* operand, Py_ssize_t sample) noexcept nogil:
    """Returns whether the row is valid."""
    cdef Py_ssize_t i
    cdef double value
    cdef Sum others = Sum(0, 0)
    side[0] = Side(job.watch, operand, address_of(operand, sample), job.formula < LABEL_LOG_LOSS,
                   operand.kind == LOGITS, job.classes, 0, -INF, 0, -INF, 0)
    for i in range(side.classes):
        if stops_at(side, i):
            break
        value = stored(side, i)
        if value != value or (value < 0 and not side.logits) or (value == INF and not side.binary):
            return False
        if value > side.top:
            side.top, side.top_class = value, i
    if is_absent(side, side.top):
        return False
    if is_trusted(job, operand) and not side.binary:
        side.top = 1
        return True
    for i in range(side.classes):
        if stops_at(side, i):
            break
        if i != side.top_class:
            value = stored(side, i)
            add_to(&others, exp(log_over(side, value, side.top)) if side.logits else value / side.top)
    side.log_total = log1p(value_of(others))
    # The slack admits a row such as (0.49, 0.49), whatever its rounding.
    return operand.kind != PROBS or fabs(side.top * (1 + value_of(others)) - 1) <= 0.020001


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


cdef inline double weighted(double log_weight, double value) noexcept nogil:
    """exp(log_weight) value, for a value >= 0, even where the weight alone underflows."""
    if value == INF or log_weight > -700:
        return value if value == INF else exp(log_weight) * value
    return exp(log_weight + log(value))


cdef double careful_cross_entropy(const Side* p, const Side* q) noexcept nogil:
    cdef Sum total = Sum(0, 0)
    cdef Py_ssize_t i
    cdef double a
    for i in range(p.classes):
        if stops_at(p, i):
            break
        a = stored(p, i)
        if not is_absent(p, a):
            add_to(&total, expected_gap(p, q, a, stored(q, i), 0))
    return value_of(total)


cdef double expected_gap(const Side* p, const Side* q, double a, double b, double offset) noexcept nogil:
    """p (offset - log q), where that is not negative."""
    cdef double log_p = log_probability(p, a), log_q = log_probability(q, b)
    if log_q == -INF and q.logits and b > -INF and q.top < INF:  # the gap between two logits overflows
        return 2 * weighted(log_p, 0.5 * q.top - 0.5 * b)
    return weighted(log_p, offset - log_q)


cdef double log_ratio_to_pivot(const Side* p, const Side* q, double a, double b, double pivot_b) noexcept nogil:
    """log(b / a) - log(pivot_b / p.top), to a few units in its own last place for rows of one sort."""
    cdef int e1, e2, e3, e4
    cdef Sum total = Sum(b, 0)
    if p.logits != q.logits:
        return log_over(q, b, pivot_b) - log_over(p, a, p.top)
    if p.logits:
        add_to(&total, -a)
        pivot = Sum(pivot_b, 0)
        add_to(&pivot, -p.top)
        return (total.high - pivot.high) + (total.low - pivot.low)
    # Kahan's determinant, on mantissas so that no product underflows.
    b, pivot_a, a, pivot_b = frexp(b, &e1), frexp(p.top, &e2), frexp(a, &e3), frexp(pivot_b, &e4)
    b = ldexp(b, e1 + e2 - e3 - e4)
    cdef double product = a * pivot_b
    return log1p((fma(b, pivot_a, -product) - fma(a, pivot_b, -product)) / product)


cdef double excess_over_line(double d) noexcept nogil:
    """exp(d) - 1 - d for |d| <= 1"""
    cdef double series = 0
    cdef int n
    for n in range(20, 2, -1):
        series = (series + 1) * d / n
    return 0.5 * d * d * (1 + series)


cdef double careful_js_term(double log_p, double log_q, double d) noexcept nogil:
    cdef double larger = exp(max(log_p, log_q)), size = fabs(d), t = tanh(0.5 * d)
    if size <= 2:
        return 0.25 * larger * (1 + exp(-size)) * (t * d + log1p(-t * t))
    return 0.5 * larger * ((1 + exp(-size)) * (M_LN2 - log1p(exp(-size))) - exp(-size) * min(size, 1e4))


cdef double careful_divergence(const Side* p, const Side* q, bint js) noexcept nogil:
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


cdef double element_of(const Operand* operand, Py_ssize_t sample) noexcept nogil:
    cdef double value
    load_line(operand, address_of(operand, sample), 0, 1, &value)
    return value


cdef double careful_normal(const Job* job, Py_ssize_t sample) noexcept nogil:
    cdef double a = element_of(&job.p, sample), b = element_of(&job.q, sample), q = element_of(&job.q_std, sample)
    cdef double p = element_of(&job.p_std, sample) if job.formula == NORMAL_KL else q
    if not (isfinite(a) and isfinite(b) and 0 < p < INF and 0 < q < INF):
        return UNSETTLED
    cdef double z = (a - b) / q if isfinite(a - b) else a / q - b / q
    if job.formula == NORMAL_LOG_LOSS:
        return 0.5 * z * z + (log(q) + LOG_ROOT_TWO_PI)
    cdef double excess = (p - q) / q, d = log_quotient(p, q)
    return 0.5 * z * z + 0.5 * excess * excess + (excess_over_line(d) if fabs(d) <= 1 else excess - d)


cdef double careful_value(const Job* job, Py_ssize_t sample, int32_t code) noexcept nogil:
    cdef Side p, q
    if job.formula == NORMAL_LOG_LOSS or job.formula == NORMAL_KL:
        return careful_normal(job, sample)
    if job.formula == BINARY_LOG_LOSS or not read_side(&q, job, &job.q, sample):
        return UNSETTLED
    if job.formula == ENTROPY:
        return careful_cross_entropy(&q, &q)
    q.log_floor = log(job.eps) if job.eps > 0 else -INF
    if job.formula == LABEL_LOG_LOSS:
        return 0 - log_probability(&q, stored(&q, code))
    if not read_side(&p, job, &job.p, sample):
        return UNSETTLED
    if job.formula == CROSS_ENTROPY:
        return careful_cross_entropy(&p, &q)
    if job.eps > 0:
        rescale_raised(&q)
    return careful_divergence(&p, &q, job.formula == JS)
