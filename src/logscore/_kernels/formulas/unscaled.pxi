# Cross-entropy of counts that are not rescaled, as PyTorch takes soft targets: each row's value times its total.
# A row of zeros is left out.
# Needs loading, window, gradient_loop, careful, rows, cross_entropy, divergence_gradient.
# Writes wanted, pending and factors, and what cross-entropy or its gradient does.

cdef void unscaled_cross_entropy(Window* window) noexcept nogil:
    cdef Py_ssize_t count = whole_lanes(window.count), i
    cdef real totals[WINDOW]
    cdef int32_t all_wanted = 1
    cdef bint is_empty
    survey(window, &window.job.p, window.rows.p_norm)
    for i in range(count):
        totals[i] = window.sums[ROW_TOTAL][i]
        is_empty = (totals[i] == ZERO) & (window.sums[LEAST][i] == ZERO)
        window.pending[i] = window.wanted[i] = (window.all_wanted | window.wanted[i]) & (not is_empty)
    for i in range(window.count):
        all_wanted &= window.wanted[i]
    window.all_wanted = window.all_pending = all_wanted
    if wants_gradient(window.job):
        for i in range(count):
            window.factors[i] = pick(window.wanted[i], window.factors[i] * totals[i], ZERO)
        mixed_cross_entropy_gradient(window)
    else:
        cross_entropy(window)
    for i in range(count):
        window.values[i] *= totals[i]


cdef double careful_unscaled_cross_entropy(const Job* job, Py_ssize_t sample, int32_t _code) noexcept nogil:
    cdef Side p, q
    if not (read_q(&q, job, sample) and read_side(&p, job, &job.p, sample)):
        return UNSETTLED
    cdef double total = p.top * exp(p.log_total)
    return expected_loss(&p, &q) * total if total < HALF * LARGEST else UNSETTLED
