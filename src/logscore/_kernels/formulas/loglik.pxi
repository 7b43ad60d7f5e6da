# Log loss from the log-probability that a model gave to what happened.
# Needs loading, window, element_loop.

cdef void loglik_loss(Window* window) noexcept nogil:
    cdef const real* logs = load_elements(window, &window.job.q)
    cdef real cap = loss_cap(window.job)
    cdef Py_ssize_t i
    for i in range(whole_lanes(window.count)):
        window.values[i] = pick(logs[i] <= ZERO, at_most(ZERO - logs[i], cap), UNSETTLED)
