# What the careful forms share. They take one sample at a time, in float64 and in logarithms, when a vector form has
# left it unsettled: bad input, for which they give NaN, and values at the edge of the floating-point range.
# Needs loading, window.
from libc.math cimport M_LN2, exp, fabs, frexp, log, log1p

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
    double temperature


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
        return 0 if value == base else (0.5 * value - 0.5 * base) / (0.5 * side.temperature)  # halves cannot overflow
    return log_quotient(value, base)


cdef double log_quotient(double value, double base) noexcept nogil:
    cdef int value_exponent, base_exponent
    if base <= 2 * value and value <= 2 * base:
        return log1p((value - base) / base)
    cdef double ratio = frexp(value, &value_exponent) / frexp(base, &base_exponent)
    return log(ratio) + (value_exponent - base_exponent) * M_LN2


cdef inline double log_probability(const Side* side, double value) noexcept nogil:
    return max(log_over(side, value, side.top) - side.log_total, side.log_floor) - side.log_rescale


cdef bint read_side(Side* side, const Job* job, const Operand* operand, Py_ssize_t sample) noexcept nogil:
    """Returns whether the row is valid."""
    cdef Py_ssize_t i
    cdef double value
    cdef Sum others = Sum(0, 0)
    side[0] = Side(job.watch, operand, address_of(operand, sample), not job.formula.reads_rows,
                   operand.kind == LOGITS, job.classes, 0, -INF, 0, -INF, 0, job.temperature)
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
    return operand.kind != PROBS or fabs(side.top * (1 + value_of(others)) - 1) <= SUM_TOLERANCE + 1e-6


cdef bint read_q(Side* q, const Job* job, Py_ssize_t sample) noexcept nogil:
    """The side that `eps` applies to. Returns whether the row is valid."""
    cdef bint is_valid = read_side(q, job, &job.q, sample)
    q.log_floor = log(job.eps) if job.eps > 0 else -INF
    return is_valid


cdef double always_bad(const Job* _job, Py_ssize_t _sample, int32_t _code) noexcept nogil:
    """The careful form of a formula whose vector form settles every valid sample."""
    return UNSETTLED


cdef inline double weighted(double log_weight, double value) noexcept nogil:
    """exp(log_weight) value, for a value >= 0, even where the weight alone underflows."""
    if value == INF or log_weight > -700:
        return value if value == INF else exp(log_weight) * value
    return exp(log_weight + log(value))


cdef double expected_gap(const Side* p, const Side* q, double a, double b, double offset) noexcept nogil:
    """p (offset - log q), where that is not negative."""
    cdef double log_p = log_probability(p, a), log_q = log_probability(q, b)
    if log_q == -INF and q.logits and b > -INF and q.top < INF:  # the gap between two logits overflows
        return 2 * weighted(log_p - log(q.temperature), 0.5 * q.top - 0.5 * b)
    return weighted(log_p, offset - log_q)


cdef double excess_over_line(double d) noexcept nogil:
    """exp(d) - 1 - d for |d| <= 1"""
    cdef double series = 0
    cdef int n
    for n in range(20, 2, -1):
        series = (series + 1) * d / n
    return 0.5 * d * d * (1 + series)
