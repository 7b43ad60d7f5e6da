# Binary log loss, of labels that are 0 or 1 and of soft ones.

cdef inline real unless_improbable(real probability, real value) noexcept nogil:
    return pick(mul_add(-probability, probability, probability) >= ZERO, value, UNSETTLED)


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
