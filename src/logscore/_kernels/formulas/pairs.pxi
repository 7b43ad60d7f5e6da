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


cdef inline Held precise_weight(real x, real norm, Heat heat) noexcept nogil:
    """weight_of for a logit, to a fraction of a unit in the last place: a high part and a low one."""
    cdef Exponential parts = split_heated(x - norm, SCALE_BITS, heat)
    cdef real excess = excess_of(parts)
    cdef real lost = pick(parts.power > ZERO, lost_in_sum(x, -norm) * heat.inverse, ZERO)
    return two_held(parts.power, parts.power * mul_add(lost, ONE + excess, excess))


cdef inline Exponential with_lost_depth(Exponential weight, real a, bint applies, Row row) noexcept nogil:
    """Restores to p's HEATED split_weight what a - p_norm rounded away, for a gradient's terms that can cancel."""
    cdef real lost = pick(applies, lost_in_sum(a, -row.p_norm), ZERO)
    return Exponential(weight.power, mul_add(lost, row.heat.octaves if HAS_FMA else row.heat.inverse, weight.r))


cdef inline bint lie_apart(real p_norm, real q_norm, Heat heat) noexcept nogil:
    """Whether b - a would be rounded at the size of the rows' offset, so that each must be shifted first."""
    return magnitude(q_norm - p_norm) > heat.apart


cdef inline real centred_log_ratio(real a, real b, Row row) noexcept nogil:
    cdef bint apart = lie_apart(row.p_norm, row.q_norm, row.heat)
    return (((b - pick(apart, row.q_norm, ZERO)) - (a - pick(apart, row.p_norm, ZERO))) - row.centre) - row.nudge


cdef inline Held begin_pair(real a, real b, Row row, int variant) noexcept nogil:
    """For two logits, holds the larger's weight, log(q / p) and the rest of its exponent."""
    if variant == P_LOGITS:
        return precise_weight(a, row.p_norm, row.heat)
    if variant == Q_LOGITS:
        return precise_weight(b, row.q_norm, row.heat)
    cdef real log_p = a - row.p_norm, log_q = b - row.q_norm
    cdef bint raised = log_q < row.limit
    log_q = at_least(log_q, row.limit) - row.shift
    cdef real d = pick(raised, log_q - log_p, centred_log_ratio(a, b, row)) * row.heat.inverse
    cdef Exponential larger = split_heated(at_least(log_p, log_q), SCALE_BITS, row.heat)
    return Held(larger.power, larger.r, d, split_exp(fall_of(d), 0).r, ZERO)


cdef inline real fall_of(real d) noexcept nogil:
    """log of the smaller weight over the larger; also where both are masked."""
    return at_least(lowest_fall, -magnitude(d))


cdef inline Pair pair_of_logits(Held held) noexcept nogil:
    cdef real larger = whole_exp(Exponential(held.a, held.b)), d = held.c
    cdef Exponential fall = Exponential(split_exp(fall_of(d), 0).power, held.d)
    cdef real smaller = larger * whole_exp(fall)
    cdef real drop = larger * expm1_of(fall)
    return Pair(pick(d > ZERO, smaller, larger), pick(d > ZERO, larger, smaller), pick(d > ZERO, drop, -drop),
                d < -EXP_RANGE)


cdef inline Pair pair_of(real a, real b, Row row, int variant) noexcept nogil:
    """If either is a logit, row.early is from begin_pair."""
    if variant == BOTH_LOGITS:
        return pair_of_logits(row.early)
    cdef Weight p = Weight(row.early.a, row.early.b) if variant & P_LOGITS else Weight(a * row.p_norm, ZERO)
    cdef Weight q = Weight(row.early.a, row.early.b) if variant & Q_LOGITS else Weight(b * row.q_norm, ZERO)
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
