# The gradient of the log loss of class labels by the logits: each class's probability, less 1 at the label.
# There it is expm1(-loss), which keeps its digits in a confident row.
# With label smoothing, a share m of the target is spread as p is, and the slope is q - m p, less 1 - m at the label.
# Needs loading, window, row_loop, gradient_loop, rows, cross_entropy, log_loss.
# Writes inverses, means, scratch and wide_scratch.

cdef inline Held begin_share(real _a, real b, Row row) noexcept nogil:
    cdef Exponential parts = split_weight(b - row.pivot, MANTISSA_BITS, row.heat)
    return two_held(parts.power, parts.r)


cdef inline real finish_share(Held held, Norm norm) noexcept nogil:
    return held.a * norm.inverse * exp_of_rest(held.b, True)


cdef void share_slope_pass(const GradientLoop* loop) noexcept nogil:
    run_slopes(loop, begin_share, finish_share, 2)


cdef void label_log_loss_gradient(Window* window) noexcept nogil:
    cdef real* at_labels = window.scratch[1]
    cdef Py_ssize_t i
    uncapped_label_loss(window)
    for i in range(whole_lanes(window.count)):
        window.inverses[i] = ONE / window.sums[WHOLE][i]
        at_labels[i] = expm1_of(split_exp(-window.values[i], 0))
    write_slopes(window, share_slope_pass, &window.job.q, &window.job.q)
    write_at_labels(window, at_labels)


cdef inline double spread_share(const Job* job, double weight) noexcept nogil:
    return min(job.backward.smoothing / weight, 1)


cdef int smoothed_pass(const RowLoop* loop) noexcept nogil:
    return run_on_logits(loop, cross_entropy_term, finish_share_of_q, Q_LOGITS, USES_CROSS_ENTROPY | KEEPS)


cdef void smoothed_log_loss(Window* window) noexcept nogil:
    """Leaves m in means, 1 - m in scratch[0] and the label's own loss in scratch[1]."""
    cdef const Job* job = window.job
    cdef real* kept = window.scratch[0]
    cdef real* losses = window.scratch[1]
    cdef const double* weights = window.wide_scratch
    cdef Py_ssize_t i
    cdef real others
    if job.weights.data != NULL:
        weights = load_samples(&job.weights, window.start, window.count, &window.wide_scratch[0])
    for i in range(window.count):
        window.wide_scratch[i] = spread_share(job, weights[i] if job.weights.data != NULL else 1)
        window.means[i], kept[i] = <real>window.wide_scratch[i], <real>(1 - window.wide_scratch[i])
    cross_entropy_by(window, smoothed_pass if wants_gradient(job) else cross_entropy_pass)
    load_labelled(window, losses)
    for i in range(whole_lanes(window.count)):
        others = window.sums[BELOW_TOP][i]
        losses[i] = (window.rows.pivot[i] - losses[i]) * window.heat.inverse
        losses[i] += log_share(SCALE, others, others + window.sums[AT_TOP][i])
        window.values[i] = mul_add(window.means[i], window.values[i], pick(kept[i] > ZERO, kept[i] * losses[i], ZERO))


cdef double careful_smoothed_log_loss(const Job* job, Py_ssize_t sample, int32_t code) noexcept nogil:
    cdef double weight = 1
    if job.weights.data != NULL:
        load_line(&job.weights, address_of(&job.weights, sample), 0, 1, &weight)
    cdef double spread = spread_share(job, weight)
    cdef double loss = spread * careful_cross_entropy(job, sample, code)
    return loss + (1 - spread) * careful_log_loss(job, sample, code) if spread < 1 else loss


cdef void smoothed_log_loss_gradient(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef const real* p = <const real*>job.p.data
    cdef real* at_labels = window.scratch[1]
    cdef Py_ssize_t i
    cdef real total
    smoothed_log_loss(window)
    for i in range(whole_lanes(window.count)):
        at_labels[i] = expm1_of(split_exp(-at_labels[i], 0))
    for i in range(window.count):
        at_labels[i] += window.means[i] * (ONE - p[max(window.codes[i], 0)])
    for i in range(whole_lanes(window.count)):
        total = window.sums[BELOW_TOP][i] + window.sums[AT_TOP][i]
        window.inverses[i], window.means[i] = ONE / total, -window.means[i] * total
    write_kept_slopes(window, smoothed_pass, &job.p, &job.q)
    write_at_labels(window, at_labels)
