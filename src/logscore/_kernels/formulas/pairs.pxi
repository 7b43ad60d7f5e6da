# A class's weight in two rows, and their difference, known better than subtracting them would give it.
#
# q is centred, to bring its total near p's. Two rows of logits are centred by subtracting row.centre and
# row.nudge from b - a (row.shift is then what q has moved by); others by the factor centre (1 + nudge).
# row.limit is eps in q's own terms.
# Needs window, row_loop.

cdef enum:
    BOTH_LOGITS = P_LOGITS | Q_LOGITS

cdef struct Pair:
    real p
    real q
    real difference
    bint lost  # p allows the class, and q is 0 or has underflowed

cdef struct Weight:
    real high
    real low


cdef inline Weight precise_weight(real x, real norm, bint logits, Heat heat) noexcept nogil:
    """weight_of, to a fraction of a unit in the last place."""
    if not logits:
        return Weight(x * norm, ZERO)
    cdef Exponential parts = split_heated(x - norm, SCALE_BITS, heat)
    cdef real excess = excess_of(parts)
    cdef real lost = pick(parts.power > ZERO, lost_in_sum(x, -norm) * heat.inverse, ZERO)
    return Weight(parts.power, parts.power * mul_add(lost, ONE + excess, excess))


cdef inline real with_lost_depth(real weight, real a, bint applies, Row row) noexcept nogil:
    """Restores to p's weight what a - p_norm rounded away, for a gradient's sum of terms that can cancel."""
    return mul_add(weight, pick(applies, lost_in_sum(a, -row.p_norm), ZERO) * row.heat.inverse, weight)


cdef inline bint lie_apart(real p_norm, real q_norm, Heat heat) noexcept nogil:
    """Whether b - a would be rounded at the size of the rows' offset, so that each must be shifted first."""
    return magnitude(q_norm - p_norm) > heat.apart


cdef inline real centred_log_ratio(real a, real b, Row row) noexcept nogil:
    cdef bint apart = lie_apart(row.p_norm, row.q_norm, row.heat)
    return (((b - pick(apart, row.q_norm, ZERO)) - (a - pick(apart, row.p_norm, ZERO))) - row.centre) - row.nudge


cdef inline Pair pair_of_logits(real a, real b, Row row) noexcept nogil:
    cdef real log_p = a - row.p_norm, log_q = b - row.q_norm
    cdef bint raised = log_q < row.limit
    log_q = at_least(log_q, row.limit) - row.shift
    cdef real d = pick(raised, log_q - log_p, centred_log_ratio(a, b, row)) * row.heat.inverse
    cdef real larger = whole_exp(split_heated(at_least(log_p, log_q), SCALE_BITS, row.heat))
    cdef Exponential fall = split_exp(at_least(-EXP_RANGE, -magnitude(d)), 0)  # also where both are masked
    cdef real smaller = larger * whole_exp(fall)
    cdef real drop = larger * expm1_of(fall)
    return Pair(pick(d > ZERO, smaller, larger), pick(d > ZERO, larger, smaller), pick(d > ZERO, drop, -drop),
                d < -EXP_RANGE)


cdef inline Pair pair_of(real a, real b, Row row, int variant) noexcept nogil:
    if variant == BOTH_LOGITS:
        return pair_of_logits(a, b, row)
    cdef Weight p = precise_weight(a, row.p_norm, variant & P_LOGITS, row.heat)
    cdef Weight q = precise_weight(b, row.q_norm, variant & Q_LOGITS, row.heat)
    cdef real whole = q.high
    if variant & Q_LOGITS:
        whole += q.low
        q = Weight(pick(whole < row.limit, row.limit, q.high), pick(whole < row.limit, ZERO, q.low))
    else:
        q.high = at_least(whole, row.limit)
    whole = at_least(whole, row.limit) * row.centre

    cdef Pair pair
    pair.p = p.high + p.low if variant & P_LOGITS else p.high
    pair.q = mul_add(whole, row.nudge, whole)
    pair.difference = minus_product(p.high, row.centre, q.high)
    if variant & P_LOGITS:
        pair.difference += p.low
    if variant & Q_LOGITS:
        pair.difference = minus_product(pair.difference, row.centre, q.low)
    pair.difference = minus_product(pair.difference, row.nudge, whole)
    pair.lost = (a > (-INF if variant & P_LOGITS else ZERO)) & (pair.q < TINY)
    return pair


cdef inline Held hold_pair(Pair pair) noexcept nogil:
    return Held(at_least(pair.p, tiny), at_least(pair.q, tiny), pair.difference, pick(pair.lost, INF, ZERO))
