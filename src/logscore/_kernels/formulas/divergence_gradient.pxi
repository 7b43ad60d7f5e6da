# Which gradient each measure of two rows has by each side.
# Needs loading, window, sweep, rows, divergence, cross_entropy, kl, js, difference_gradient, expectation_gradient.

cdef void mixed_cross_entropy_gradient(Window* window) noexcept nogil:
    """After a survey of p."""
    write_mixed_differences(window)
    # Only the measure's own form leaves a trusted p unscaled, and minds a tiny label that was rounded on loading.
    if window.job.check and window.job.p.itemsize <= <Py_ssize_t>sizeof(real):
        settle_infinities(window)
    else:
        cross_entropy(window)


cdef void cross_entropy_gradient(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    if job.backward.wrt == WRT_P:
        write_log_slopes(window, mean_cross_entropy_cost_pass)
        cross_entropy(window)
    elif both_logits(job):
        write_logits_differences(window)
        cross_entropy(window)
    else:
        survey(window, &job.p, window.rows.p_norm)
        mixed_cross_entropy_gradient(window)


cdef void kl_gradient(Window* window) noexcept nogil:
    if window.job.backward.wrt == WRT_P:
        write_log_slopes(window, mean_kl_cost_pass)
        kl_divergence(window)
    elif both_logits(window.job):
        write_logits_differences(window)
        finish_kl_of_logits(window)
    else:
        survey(window, &window.job.p, window.rows.p_norm)
        write_mixed_differences(window)
        centre_on_totals(window, window.scratch[0], window.scratch[1])
        centred_kl(window, SIDE_PASS)


cdef void js_gradient(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef Rows* rows = &window.rows
    cdef bint by_q = job.backward.wrt == WRT_Q
    cdef Py_ssize_t i
    write_js_slopes(window, &job.q if by_q else &job.p, &job.p if by_q else &job.q)
    for i in range(whole_lanes(window.count) if by_q else 0):
        rows.p_norm[i], rows.q_norm[i] = rows.q_norm[i], rows.p_norm[i]
    centre_on_totals(window, window.scratch[by_q], window.scratch[not by_q])
    centred_js(window, SIDE_PASS)
