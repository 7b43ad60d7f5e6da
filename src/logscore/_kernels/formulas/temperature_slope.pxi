# The derivative of a log loss by log(1 / temperature), as each sample's value. It is the gradient by the logits z,
# times z and summed: the mean of z under the model less that under the labels. So no gradient need be stored.
# Needs loading, window, sweep, element_loop, samples, rows, cross_entropy, log_loss, entropy, binary_gradient.
# Writes what cross_entropy.pxi and binary_gradient.pxi do, and factors.

cdef void subtract_own_gaps(Window* window) noexcept nogil:
    """From values that are the labels' mean gap to the top logit."""
    cdef Py_ssize_t i
    cdef real own
    sweep_rows(window, entropy_pass, &window.job.q, &window.job.q, MAIN_PASS)
    for i in range(whole_lanes(window.count)):
        own = window.sums[WEIGHTED_GAPS][i] / (window.sums[BELOW_TOP][i] + window.sums[AT_TOP][i])
        window.values[i] = (window.values[i] - own) * window.heat.inverse


cdef void label_temperature_slope(Window* window) noexcept nogil:
    cdef Py_ssize_t i
    survey_q(window)
    load_labelled(window, window.values)
    for i in range(whole_lanes(window.count)):
        window.values[i] = window.rows.pivot[i] - window.values[i]
    subtract_own_gaps(window)


cdef void soft_temperature_slope(Window* window) noexcept nogil:
    cdef Py_ssize_t i
    cross_entropy(window)
    for i in range(whole_lanes(window.count)):
        window.flaws[i] += flaw_unless(window.values[i] < INF)
        window.values[i] = window.sums[WEIGHTED_GAPS][i] / window.sums[P_WEIGHT][i]
        window.pending[i] = window.all_wanted or window.wanted[i]
    subtract_own_gaps(window)


cdef double careful_temperature_slope(const Job* job, Py_ssize_t sample, int32_t code) noexcept nogil:
    cdef CarefulForm loss = careful_log_loss if job.formula.takes_labels else careful_cross_entropy
    return loss(job, sample, code) - careful_entropy(job, sample, code)


cdef void binary_temperature_slope(Window* window) noexcept nogil:
    cdef Py_ssize_t i
    cdef real slope
    fill(window.factors, whole_lanes(window.count), window.heat.inverse)
    weighted_binary_log_loss(window)
    cdef const real* logits = load_elements(window, &window.job.q)
    for i in range(whole_lanes(window.count)):
        slope = window.sums[SLOPES][i]
        window.values[i] = pick(window.values[i] < INF, pick(slope == ZERO, ZERO, slope * logits[i]), window.values[i])
