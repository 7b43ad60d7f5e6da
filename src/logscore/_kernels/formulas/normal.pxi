# Normal distributions, with z = (difference of means) / s, q's standard deviation, and r the ratio of p's to that:
#     log loss = z^2 / 2 + log s + log sqrt(2 pi),    KL = z^2 / 2 + (r^2 - 1) / 2 - log r.
# Deviations near the ends of the range go the careful way.
# Needs loading, window, element_loop, careful.
# Writes scratch.
from libc.math cimport fabs, isfinite, log

cdef extern from *:
    const double LOG_ROOT_TWO_PI "0.91893853320467274178"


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
    return Held(held.a, ONE, held.c * inverse, rest, ZERO)


cdef inline real finish_normal_kl(Held held, real _limit, int _variant) noexcept nogil:
    return finish_kl_term(held)


cdef inline Elements load_normals(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef Elements inputs
    inputs.p, inputs.q, inputs.limit = load_elements(window, &job.p), load_elements(window, &job.q), ZERO
    inputs.p_std = inputs.q_std = load_samples(&job.q_std, window.start, window.count, &window.scratch[1][0])
    if job.p_std.data != NULL:
        inputs.p_std = load_samples(&job.p_std, window.start, window.count, &window.scratch[0][0])
    return inputs


cdef void normal_log_loss(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    run_elements(window, load_normals(window), begin_normal_loss, finish_normal_loss, 2, READS_STDS, &job.p, &job.q)


cdef void normal_kl_divergence(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    run_elements(window, load_normals(window), begin_normal_kl, finish_normal_kl, 4, READS_STDS, &job.p, &job.q)


cdef double element_of(const Operand* operand, Py_ssize_t sample) noexcept nogil:
    cdef double value
    load_line(operand, address_of(operand, sample), 0, 1, &value)
    return value


cdef double careful_normal(const Job* job, Py_ssize_t sample, bint is_kl) noexcept nogil:
    cdef double a = element_of(&job.p, sample), b = element_of(&job.q, sample), q = element_of(&job.q_std, sample)
    cdef double p = element_of(&job.p_std, sample) if is_kl else q
    if not (isfinite(a) and isfinite(b) and 0 < p < INF and 0 < q < INF):
        return UNSETTLED
    cdef double z = (a - b) / q if isfinite(a - b) else a / q - b / q
    if not is_kl:
        return 0.5 * z * z + (log(q) + LOG_ROOT_TWO_PI)
    cdef double excess = (p - q) / q, d = log_quotient(p, q)
    return 0.5 * z * z + 0.5 * excess * excess + (excess_over_line(d) if fabs(d) <= 1 else excess - d)


cdef double careful_normal_log_loss(const Job* job, Py_ssize_t sample, int32_t _code) noexcept nogil:
    return careful_normal(job, sample, False)


cdef double careful_normal_kl(const Job* job, Py_ssize_t sample, int32_t _code) noexcept nogil:
    return careful_normal(job, sample, True)
