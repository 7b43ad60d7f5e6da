# Binary log loss, -y log q - (1 - y) log(1 - q), of labels that are 0 or 1 and of soft ones. From a logit z, the loss
# of an outcome is log1p(exp(-|z|)), plus |z| if the logit is against it.
# Needs loading, window, row_loop, element_loop.
# Writes codes and wide_scratch.

cdef inline real unless_improbable(real probability, real value) noexcept nogil:
    return pick(mul_add(-probability, probability, probability) >= ZERO, value, UNSETTLED)


cdef inline Held begin_outcome(real x, bint happened, bint logits, Heat heat) noexcept nogil:
    """For logits, the odds, and the linear part before any temperature."""
    cdef real against
    if logits:
        against = pick(happened == (x < ZERO), magnitude(x), ZERO)
        return two_held(exp_weight(-magnitude(x), SCALE_BITS, heat), against)
    cdef Held held = begin_log_probability(pick(happened, ZERO, SCALE), x * pick(happened, SCALE, -SCALE))
    held.b = unless_improbable(x, held.b)
    return held


cdef inline real finish_outcome(Held held, real cap, int logits) noexcept nogil:
    return at_most(held.b + log_of_sum(SCALE, held.a, SCALE) if logits else ZERO - finish_log(held), cap)


cdef inline Held begin_hard(const Elements* inputs, Py_ssize_t i, int logits) noexcept nogil:
    cdef Held held = begin_outcome(inputs.q[i], inputs.codes[i] > 0, logits, inputs.heat)
    held.b *= inputs.heat.inverse
    return held


cdef inline Held begin_soft_as(target y, real x, real cap, bint logits, Heat heat) noexcept nogil:
    cdef target not_y = <target>1 - y, against, linear
    cdef real yes = narrowed(y) if sizeof(real) < sizeof(target) else <real>y
    if not logits:
        return Held(finish_outcome(begin_outcome(x, True, False, heat), cap, False), x, yes, <real>not_y, ZERO)
    against = y if <target>x < 0 else not_y
    linear = against * magnitude(x) * heat.inverse
    cdef real odds = begin_outcome(x, True, True, heat).a
    return Held(odds, magnitude(x) * heat.inverse, <real>against, pick(against > 0, <real>linear, ZERO), ZERO)


cdef inline Held begin_soft(const Elements* inputs, Py_ssize_t i, int logits) noexcept nogil:
    return begin_soft_as(inputs.p[i], inputs.q[i], inputs.limit, logits, inputs.heat)


cdef inline Held begin_wide_soft(const Elements* inputs, Py_ssize_t i, int logits) noexcept nogil:
    return begin_soft_as(inputs.soft_labels[i], inputs.q[i], inputs.limit, logits, inputs.heat)


cdef inline real finish_soft(Held held, real cap, int logits) noexcept nogil:
    cdef real loss
    if logits:
        loss = finish_outcome(two_held(held.a, ZERO), cap, True)  # of the outcome that the logit favours
        return loss + pick(held.b + loss > cap, held.c * (cap - loss), held.d)
    loss = finish_outcome(begin_outcome(held.b, False, False, no_heat()), cap, False)
    return pick(held.c > ZERO, held.c * held.a, ZERO) + pick(held.d > ZERO, held.d * loss, ZERO)


cdef bint admit_soft_labels(Window* window, const target* labels) noexcept nogil:
    """Give labels between 0 and 1 a valid code. Returns whether there were any."""
    cdef Py_ssize_t i
    cdef int32_t soft, found = 0, misfits = 0
    for i in range(window.count):
        soft = (labels[i] > 0) & (labels[i] < 1)
        window.codes[i] = 0 if soft else window.codes[i]
        found |= soft
        misfits |= window.codes[i]
    window.all_classes = misfits >= 0
    return found


cdef inline void run_losses(
    Window* window, Elements inputs, Element begin, FinishElement finish, int fields
) noexcept nogil:
    if window.job.q.kind == LOGITS:
        run_logit_elements(window, inputs, begin, finish, fields, Q_LOGITS, &window.job.labels, &window.job.q)
    else:
        run_elements(window, inputs, begin, finish, fields, 0, &window.job.labels, &window.job.q)


cdef void binary_log_loss(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef Elements inputs
    inputs.q, inputs.codes, inputs.limit = load_elements(window, &job.q), &window.codes[0], loss_cap(job)
    cdef bint maybe_soft = not window.all_classes and job.labels.dtype <= LONG_DOUBLE
    if maybe_soft and sizeof(real) == 4 and job.labels.itemsize > 4:  # a label near 0 or 1 would not survive rounding
        inputs.soft_labels = load_samples(&job.labels, window.start, window.count, &window.wide_scratch[0])
        if admit_soft_labels(window, inputs.soft_labels):
            run_losses(window, inputs, begin_wide_soft, finish_soft, 4)
            return
    elif maybe_soft:
        inputs.p = load_elements(window, &job.labels)
        if admit_soft_labels(window, inputs.p):
            run_losses(window, inputs, begin_soft, finish_soft, 4)
            return
    run_losses(window, inputs, begin_hard, finish_outcome, 2)
