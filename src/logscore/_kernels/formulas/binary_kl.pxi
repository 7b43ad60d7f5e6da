# KL of Bernoulli distributions: f(p, q) + f(1 - p, 1 - q), where f(p, q) = p log(p / q) - p + q is never negative.
# Needs window, row_loop, element_loop, pairs, divergence, binary.

cdef struct Bernoulli:
    # Times SCALE.
    real yes
    real no


cdef inline Bernoulli bernoulli(real x, bint logits, Heat heat) noexcept nogil:
    if not logits:
        return Bernoulli(x * SCALE, SCALE - x * SCALE)
    cdef real odds = whole_exp(split_heated(-magnitude(x), SCALE_BITS, heat))
    cdef real likelier = SCALE / (SCALE + odds)
    return Bernoulli(likelier * pick(x < ZERO, odds, SCALE), likelier * pick(x < ZERO, SCALE, odds))


cdef inline real lead_over_logit(Bernoulli p, real z, Bernoulli q, Heat heat) noexcept nogil:
    """p - q = (p - (1 - p) odds) (1 - q), on the side where the odds are below 1, with no weight rounded first."""
    cdef Exponential odds = split_heated(-magnitude(z), 0, heat)
    cdef real rare = pick(z < ZERO, p.yes, p.no), common = pick(z < ZERO, p.no, p.yes)
    cdef real lead = mul_add(rare, odds.power, rare - SCALE * odds.power) - common * odds.power * excess_of(odds)
    lead *= pick(z < ZERO, q.no, -q.yes) * (ONE / SCALE)
    return pick(magnitude(z) < EXP_RANGE * heat.temperature, lead, pick(z < ZERO, p.yes - q.yes, q.no - p.no))


cdef inline real bernoulli_difference(real a, real b, Bernoulli p, Bernoulli q, int variant, Heat heat) noexcept nogil:
    cdef real drop
    if variant == BOTH_LOGITS:
        drop = expm1_of(split_heated(at_most(ZERO, -magnitude(a - b)), 0, heat))  # also where both are infinite
        return pick(a > b, -drop, drop) * product_of(pick(a > b, p.yes, q.yes), pick(a > b, q.no, p.no))
    if variant == Q_LOGITS:
        return lead_over_logit(p, b, q, heat)
    if variant == P_LOGITS:
        return -lead_over_logit(q, a, p, heat)
    return p.yes - q.yes


cdef inline real product_of(real x, real y) noexcept nogil:
    """Of two probabilities that are both times SCALE."""
    return at_least(x, y) * (ONE / SCALE) * at_most(x, y)


cdef enum:
    CLIPPED = 8


cdef inline Held begin_bernoulli_kl(const Elements* inputs, Py_ssize_t i, int variant) noexcept nogil:
    cdef real a = inputs.p[i], b = inputs.q[i], raised_yes, raised_no, rescale, depth
    cdef bint p_logits = variant & P_LOGITS, q_logits = variant & Q_LOGITS
    cdef Bernoulli p = bernoulli(a, p_logits, inputs.heat), q = bernoulli(b, q_logits, inputs.heat)
    cdef real difference = bernoulli_difference(a, b, p, q, variant & BOTH_LOGITS, inputs.heat)
    if variant & CLIPPED:
        raised_yes, raised_no = at_least(inputs.limit - q.yes, ZERO), at_least(inputs.limit - q.no, ZERO)
        rescale = SCALE / (SCALE + (raised_yes + raised_no))
        difference = (difference + (product_of(p.yes, raised_no) - product_of(p.no, raised_yes))) * rescale
        q = Bernoulli(at_least(q.yes, inputs.limit) * rescale, at_least(q.no, inputs.limit) * rescale)
    cdef bint lost_yes = (a > (-INF if p_logits else ZERO)) & (q.yes < TINY)
    cdef bint lost_no = (a < (INF if p_logits else ONE)) & (q.no < TINY)
    # Unless q is exactly 0 or 1 it may only have underflowed, and the careful path decides.
    cdef bint certain = False if variant & CLIPPED else magnitude(b) == INF if q_logits else True
    cdef real extra = pick(certain, INF, UNSETTLED)
    if q_logits and not variant & CLIPPED:  # TINY stands in for q, and this is what it leaves out of p log(p / q)
        depth = magnitude(b) * inputs.heat.inverse
        extra = pick(depth < <real>1e12, pick(lost_yes, p.yes, p.no) * (depth - TINY_DEPTH), extra)
    extra = pick(lost_yes | lost_no, extra, ZERO)
    extra = pick(a == a, extra, UNSETTLED) if p_logits else unless_improbable(a, extra)
    extra = pick(b == b, extra, UNSETTLED) if q_logits else unless_improbable(b, extra)
    cdef Held yes = begin_kl_term(at_least(p.yes, tiny), at_least(q.yes, tiny), difference, variant == 0, extra)
    return Held(finish_kl_term(yes), at_least(p.no, tiny), at_least(q.no, tiny), -difference, ZERO)


cdef inline real finish_bernoulli_kl(Held held, real _limit, int _variant) noexcept nogil:
    return (held.a + kl_term(held.b, held.c, held.d)) * (ONE / SCALE)


cdef inline Held begin_logit_kl(const Elements* inputs, Py_ssize_t i, int _variant) noexcept nogil:
    """log(1 + x) - pd, with d = b - a and x = p (exp(d) - 1), on the side where p is at most 1/2."""
    cdef real a = -magnitude(inputs.p[i]), b = pick(inputs.p[i] > ZERO, -inputs.q[i], inputs.q[i])
    # Far above 0 the divergence is linear in b. Raising p to a negligible fraction of q changes no digit.
    cdef Heat heat = inputs.heat
    cdef real near_b = at_most(b, heat.negligible), beyond = at_least(b - heat.negligible, ZERO) * heat.inverse
    a = at_least(a, at_most(b, ZERO) - heat.negligible)
    cdef real d = pick(a == near_b, ZERO, near_b - a) * heat.inverse, odds = exp_weight(a, SCALE_BITS, heat)
    cdef real p = odds / mul_add(odds, ONE / SCALE, ONE)
    cdef Exponential rise = split_exp(d, 0)
    cdef real curve = rise.power * (rise.r * rise.r) * exp_series(rise.r, rise.r * rise.r)
    cdef real line = mul_add(rise.power, rise.r, rise.power - ONE)
    beyond = pick(d > <real>-1e12, beyond * (ONE - p * (ONE / SCALE)), UNSETTLED)  # could outweigh an underflow of p
    return Held(p * (curve + line), p * (curve + (line - d)), p * d, beyond, ZERO)


cdef inline real finish_logit_kl(Held held, real _limit, int _variant) noexcept nogil:
    """For small x, that is p (exp(d) - 1 - d) less x - log(1 + x), where the second is at most half the first."""
    cdef Held logarithm = begin_log_of_sum(SCALE, held.a, SCALE)
    cdef real s = logarithm.a
    cdef real rest = pick(
        logarithm.b == ZERO,
        mul_add(-held.a, s, held.b) * (ONE / SCALE),
        mul_add(s, TWO, mul_add(held.c, -ONE / SCALE, logarithm.b)),
    )
    return mul_add(s * (s * s), atanh_series(s * s, 1), rest) + held.d


cdef inline void run_pairs(
    Window* window, Elements inputs, Element begin, FinishElement finish, int variant
) noexcept nogil:
    if variant & BOTH_LOGITS:
        run_logit_elements(window, inputs, begin, finish, 4, variant, &window.job.p, &window.job.q)
    else:
        run_elements(window, inputs, begin, finish, 4, variant, &window.job.p, &window.job.q)


cdef inline void run_bernoulli_kl(Window* window, Elements inputs, int variant) noexcept nogil:
    if window.job.eps > 0:
        run_pairs(window, inputs, begin_bernoulli_kl, finish_bernoulli_kl, variant | CLIPPED)
    elif variant == BOTH_LOGITS:
        run_pairs(window, inputs, begin_logit_kl, finish_logit_kl, variant)
    else:
        run_pairs(window, inputs, begin_bernoulli_kl, finish_bernoulli_kl, variant)


cdef void binary_kl_divergence(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef Elements inputs
    inputs.p, inputs.q = load_elements(window, &job.p), load_elements(window, &job.q)
    inputs.limit = <real>(job.eps * SCALE)
    if both_logits(job):
        run_bernoulli_kl(window, inputs, BOTH_LOGITS)
    elif job.p.kind == LOGITS:
        run_bernoulli_kl(window, inputs, P_LOGITS)
    elif job.q.kind == LOGITS:
        run_bernoulli_kl(window, inputs, Q_LOGITS)
    else:
        run_bernoulli_kl(window, inputs, 0)
