# Log loss and KL of Bernoulli distributions.

cdef inline real unless_improbable(real probability, real value) noexcept nogil:
    return pick((probability >= ZERO) & (probability <= ONE), value, UNSETTLED)


cdef inline Held begin_outcome(real x, bint happened, bint logits) noexcept nogil:
    if logits:
        return Held(exp_weight(-magnitude(x), SCALE_BITS), pick(happened == (x < ZERO), magnitude(x), ZERO), ZERO, ZERO)
    cdef Held held = begin_log_probability(pick(happened, ZERO, SCALE), x * pick(happened, SCALE, -SCALE))
    held.b = unless_improbable(x, held.b)
    return held


cdef inline real finish_outcome(Held held, real cap, int logits) noexcept nogil:
    return at_most(held.b + log_of_sum(SCALE, held.a, SCALE) if logits else ZERO - finish_log(held), cap)


cdef inline Held begin_hard(const Elements* inputs, Py_ssize_t i, int logits) noexcept nogil:
    return begin_outcome(inputs.q[i], inputs.codes[i] > 0, logits)


cdef inline Held begin_soft_as(target y, real x, real cap, bint logits) noexcept nogil:
    cdef target not_y = <target>1 - y, against, linear
    cdef real yes = narrowed(y) if sizeof(real) < sizeof(target) else <real>y
    if not logits:
        return Held(finish_outcome(begin_outcome(x, True, False), cap, False), x, yes, <real>not_y)
    against = y if <target>x < 0 else not_y
    linear = against * magnitude(x)
    return Held(begin_outcome(x, True, True).a, magnitude(x), <real>against, pick(against > 0, <real>linear, ZERO))


cdef inline Held begin_soft(const Elements* inputs, Py_ssize_t i, int logits) noexcept nogil:
    return begin_soft_as(inputs.p[i], inputs.q[i], inputs.limit, logits)


cdef inline Held begin_wide_soft(const Elements* inputs, Py_ssize_t i, int logits) noexcept nogil:
    return begin_soft_as(inputs.soft_labels[i], inputs.q[i], inputs.limit, logits)


cdef inline real finish_soft(Held held, real cap, int logits) noexcept nogil:
    cdef real loss
    if logits:
        loss = finish_outcome(Held(held.a, ZERO, ZERO, ZERO), cap, True)  # of the outcome that the logit favours
        return loss + pick(held.b + loss > cap, held.c * (cap - loss), held.d)
    loss = finish_outcome(begin_outcome(held.b, False, False), cap, False)
    return pick(held.c > ZERO, held.c * held.a, ZERO) + pick(held.d > ZERO, held.d * loss, ZERO)


cdef bint admit_soft_labels(Batch* batch, const target* labels) noexcept nogil:
    """Give labels between 0 and 1 a valid code. Returns whether there were any."""
    cdef Py_ssize_t i
    cdef int32_t soft, found = 0, misfits = 0
    for i in range(batch.count):
        soft = (labels[i] > 0) & (labels[i] < 1)
        batch.codes[i] = 0 if soft else batch.codes[i]
        found |= soft
        misfits |= batch.codes[i]
    batch.all_classes = misfits >= 0
    return found


cdef inline void run_losses(
    Batch* batch, Elements inputs, Element begin, FinishElement finish, int fields
) noexcept nogil:
    if batch.job.q.kind == LOGITS:
        run_elements(batch, inputs, begin, finish, fields, Q_LOGITS, &batch.job.labels, &batch.job.q)
    else:
        run_elements(batch, inputs, begin, finish, fields, 0, &batch.job.labels, &batch.job.q)


cdef void binary_log_loss(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    cdef Elements inputs
    inputs.q, inputs.codes, inputs.limit = load_elements(batch, &job.q), &batch.codes[0], loss_cap(job)
    cdef bint maybe_soft = not batch.all_classes and job.labels.dtype <= LONG_DOUBLE
    if maybe_soft and sizeof(real) == 4 and job.labels.itemsize > 4:  # a label near 0 or 1 would not survive rounding
        inputs.soft_labels = load_samples(&job.labels, batch.start, batch.count, &batch.soft_labels[0])
        if admit_soft_labels(batch, inputs.soft_labels):
            run_losses(batch, inputs, begin_wide_soft, finish_soft, 4)
            return
    elif maybe_soft:
        inputs.p = load_elements(batch, &job.labels)
        if admit_soft_labels(batch, inputs.p):
            run_losses(batch, inputs, begin_soft, finish_soft, 4)
            return
    run_losses(batch, inputs, begin_hard, finish_outcome, 2)


cdef struct Bernoulli:
    # Times SCALE.
    real yes
    real no


cdef inline Bernoulli bernoulli(real x, bint logits) noexcept nogil:
    if not logits:
        return Bernoulli(x * SCALE, SCALE - x * SCALE)
    cdef real odds = scaled_exp(-magnitude(x), SCALE_BITS)
    cdef real likelier = SCALE / (SCALE + odds)
    return Bernoulli(likelier * pick(x < ZERO, odds, SCALE), likelier * pick(x < ZERO, SCALE, odds))


cdef inline real lead_over_logit(Bernoulli p, real z, Bernoulli q) noexcept nogil:
    """p - q = (p - (1 - p) odds) (1 - q), on the side where the odds are below 1, with no weight rounded first."""
    cdef Exponential odds = split_exp(-magnitude(z), 0)
    cdef real rare = pick(z < ZERO, p.yes, p.no), common = pick(z < ZERO, p.no, p.yes)
    cdef real lead = mul_add(rare, odds.power, rare - SCALE * odds.power) - common * odds.power * excess_of(odds)
    lead *= pick(z < ZERO, q.no, -q.yes) * (ONE / SCALE)
    return pick(magnitude(z) < EXP_RANGE, lead, pick(z < ZERO, p.yes - q.yes, q.no - p.no))


cdef inline real bernoulli_difference(real a, real b, Bernoulli p, Bernoulli q, int variant) noexcept nogil:
    cdef real drop
    if variant == BOTH_LOGITS:
        drop = expm1_of(split_exp(at_most(ZERO, -magnitude(a - b)), 0))  # also where both are infinite
        return pick(a > b, -drop, drop) * product_of(pick(a > b, p.yes, q.yes), pick(a > b, q.no, p.no))
    if variant == Q_LOGITS:
        return lead_over_logit(p, b, q)
    if variant == P_LOGITS:
        return -lead_over_logit(q, a, p)
    return p.yes - q.yes


cdef inline real product_of(real x, real y) noexcept nogil:
    """Of two probabilities that are both times SCALE."""
    return at_least(x, y) * (ONE / SCALE) * at_most(x, y)


cdef enum:
    CLIPPED = 8


cdef inline Held begin_bernoulli_kl(const Elements* inputs, Py_ssize_t i, int variant) noexcept nogil:
    cdef real a = inputs.p[i], b = inputs.q[i], raised_yes, raised_no, rescale
    cdef bint p_logits = variant & P_LOGITS, q_logits = variant & Q_LOGITS
    cdef Bernoulli p = bernoulli(a, p_logits), q = bernoulli(b, q_logits)
    cdef real difference = bernoulli_difference(a, b, p, q, variant & BOTH_LOGITS)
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
        extra = pick(magnitude(b) < <real>1e12, pick(lost_yes, p.yes, p.no) * (magnitude(b) - TINY_DEPTH), extra)
    extra = pick(lost_yes | lost_no, extra, ZERO)
    extra = pick(a == a, extra, UNSETTLED) if p_logits else unless_improbable(a, extra)
    extra = pick(b == b, extra, UNSETTLED) if q_logits else unless_improbable(b, extra)
    cdef Held yes = begin_kl_term(at_least(p.yes, tiny), at_least(q.yes, tiny), difference, variant == 0, extra)
    return Held(finish_kl_term(yes), at_least(p.no, tiny), at_least(q.no, tiny), -difference)


cdef inline real finish_bernoulli_kl(Held held, real _limit, int _variant) noexcept nogil:
    return (held.a + kl_term(held.b, held.c, held.d)) * (ONE / SCALE)


cdef inline void run_bernoulli_kl(Batch* batch, Elements inputs, int variant) noexcept nogil:
    cdef const Job* job = batch.job
    if job.eps > 0:
        run_elements(batch, inputs, begin_bernoulli_kl, finish_bernoulli_kl, 4, variant | CLIPPED, &job.p, &job.q)
    else:
        run_elements(batch, inputs, begin_bernoulli_kl, finish_bernoulli_kl, 4, variant, &job.p, &job.q)


cdef void binary_kl_divergence(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    cdef Elements inputs
    inputs.p, inputs.q = load_elements(batch, &job.p), load_elements(batch, &job.q)
    inputs.limit = <real>(job.eps * SCALE)
    if both_logits(job):
        run_bernoulli_kl(batch, inputs, BOTH_LOGITS)
    elif job.p.kind == LOGITS:
        run_bernoulli_kl(batch, inputs, P_LOGITS)
    elif job.q.kind == LOGITS:
        run_bernoulli_kl(batch, inputs, Q_LOGITS)
    else:
        run_bernoulli_kl(batch, inputs, 0)
