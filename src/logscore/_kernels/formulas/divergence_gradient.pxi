# Which gradient each measure of two rows has by each side.
# Needs window, rows, divergence, cross_entropy, kl, js, difference_gradient, expectation_gradient.

cdef void cross_entropy_gradient(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    if job.backward.wrt == WRT_P:
        write_log_slopes(window, mean_cross_entropy_cost_pass, cross_entropy_slope_pass)
    elif both_logits(job):
        write_logits_differences(window)
    else:
        write_mixed_differences(window)
        # Only the measure's own form leaves a trusted p unscaled, and minds a tiny label that was rounded on loading.
        if job.check and job.p.itemsize <= <Py_ssize_t>sizeof(real):
            settle_infinities(window)
            return
    cross_entropy(window)


cdef void kl_gradient(Window* window) noexcept nogil:
    if window.job.backward.wrt == WRT_P:
        write_log_slopes(window, mean_kl_cost_pass, kl_slope_pass)
    elif both_logits(window.job):
        write_logits_differences(window)
        finish_kl_of_logits(window)
        return
    else:
        write_mixed_differences(window)
    kl_divergence(window)


cdef void js_gradient(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    if job.backward.wrt == WRT_Q:
        write_js_slopes(window, &job.q, &job.p)
    else:
        write_js_slopes(window, &job.p, &job.q)
    js_divergence(window)
