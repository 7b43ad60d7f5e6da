# Log loss and KL of normal distributions. Standard deviations near the ends of the range go the careful way.

cdef inline bint is_ordinary(real std) noexcept nogil:
    return (std >= TINY) & (std <= ONE / TINY)


cdef inline Held begin_normal_loss(const Elements* inputs, Py_ssize_t i, int _variant) noexcept nogil:
    cdef real std = inputs.q_std[i], gap = inputs.p[i] - inputs.q[i]
    cdef real z = gap / std
    cdef Held held = begin_log_of_sum(std, -ZERO, ONE)
    held.b += mul_add(HALF * z, z, <real>LOG_ROOT_TWO_PI)
    held.b = pick(is_ordinary(std) & (magnitude(gap) < INF), held.b, UNSETTLED)
    return held


cdef inline real finish_normal_loss(Held held, real _limit, int _variant) noexcept nogil:
    return finish_log(held)


cdef inline Held begin_normal_kl(const Elements* inputs, Py_ssize_t i, int _variant) noexcept nogil:
    """With r the ratio of the stds, KL = (r - 1 - log r) + (r - 1)^2 / 2 + z^2 / 2, and no part is negative."""
    cdef real p = inputs.p_std[i], q = inputs.q_std[i], gap = inputs.p[i] - inputs.q[i]
    cdef real inverse = ONE / q
    cdef real z = gap * inverse, excess = (p - q) * inverse
    cdef Held held = begin_kl_term(q, p, q - p, True, -ZERO)
    cdef real rest = mul_add(HALF * z, z, mul_add(HALF * excess, excess, held.d * inverse))
    rest = pick(is_ordinary(p) & is_ordinary(q) & (magnitude(gap) < INF), rest, UNSETTLED)
    return Held(held.a, ONE, held.c * inverse, rest)


cdef inline real finish_normal_kl(Held held, real _limit, int _variant) noexcept nogil:
    return finish_kl_term(held)


cdef inline Elements load_normals(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    cdef Elements inputs
    inputs.p, inputs.q, inputs.limit = load_elements(batch, &job.p), load_elements(batch, &job.q), ZERO
    inputs.p_std = inputs.q_std = load_samples(&job.q_std, batch.start, batch.count, &batch.rows.q_norm[0])
    if job.p_std.data != NULL:
        inputs.p_std = load_samples(&job.p_std, batch.start, batch.count, &batch.rows.p_norm[0])
    return inputs


cdef void normal_log_loss(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    run_elements(batch, load_normals(batch), begin_normal_loss, finish_normal_loss, 2, READS_STDS, &job.p, &job.q)


cdef void normal_kl_divergence(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    run_elements(batch, load_normals(batch), begin_normal_kl, finish_normal_kl, 4, READS_STDS, &job.p, &job.q)
