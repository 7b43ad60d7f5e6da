# Log loss as scikit-learn defines it, -log clip(q[y], eps, 1 - eps), of rows that are not rescaled.
# Such a loss is finite, so a bad sample is marked with inf. Samples of weight 0 are checked like the rest.
# Needs loading, window, row_loop, sweep, element_loop, rows, log_loss.
# Writes codes, all_wanted, rows.pivot and rows.limit.
from libc.math cimport sqrt

cdef enum:
    INDICATED_LOSS = FOURTH


cdef inline real inf_unless(bint sound, real value) noexcept nogil:
    return pick(sound, value, INF)


cdef inline bint is_probability(real x) noexcept nogil:
    return (x >= ZERO) & (x <= ONE)


cdef inline real clip(real probability, real eps) noexcept nogil:
    return at_most(at_least(probability, eps), ONE - eps)


cdef void reject_unknown_labels(Window* window) noexcept nogil:
    cdef Py_ssize_t i
    if not window.all_classes:
        for i in range(window.count):
            window.values[i] = inf_unless(window.codes[i] >= 0, window.values[i])
            window.codes[i] = 0


cdef inline Held begin_clipped(const Elements* inputs, Py_ssize_t i, int _variant) noexcept nogil:
    cdef real p = clip(inputs.q[i], inputs.limit)
    cdef bint happened = inputs.codes[i] > 0, sound = is_probability(inputs.q[i])
    cdef Held held = begin_log_of_sum(pick(happened, ZERO, ONE), pick(happened, p, -p), ONE)
    return two_held(pick(sound, held.a, ZERO), pick(sound, held.b, -INF))


cdef inline real finish_clipped(Held held, real _eps, int _variant) noexcept nogil:
    return -finish_log(held)


cdef void clipped_binary_log_loss(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef Elements inputs
    inputs.q, inputs.codes, inputs.limit = load_elements(window, &job.q), &window.codes[0], <real>job.eps
    window.all_wanted = True
    run_elements(window, inputs, begin_clipped, finish_clipped, 2, 0, &job.labels, &job.q)
    reject_unknown_labels(window)


cdef int bounds_pass(const RowLoop* loop) noexcept nogil:
    return run_gathering(loop, survey_term, NULL, 0, USES_FIRST | USES_LEAST | USES_MOST | OUTRUNS_MEMORY)


cdef inline Terms indicator_term(real y, real q, Row row, int _variant) noexcept nogil:
    cdef Terms terms = survey_term(q, q, row, 0)
    cdef Held held = begin_log_of_sum(pick(y == ONE, clip(q, row.limit), ONE), -ZERO, ONE)
    terms.held.a, terms.held.b = held.a, pick((y == ZERO) | (y == ONE), held.b, -INF)
    return terms


cdef inline Terms finish_indicator(Held held, Terms sums, int _variant) noexcept nogil:
    sums.fourth -= finish_log(held)
    return sums


cdef int indicator_pass(const RowLoop* loop) noexcept nogil:
    cdef int slots = USES_FIRST | USES_FOURTH | USES_LEAST | USES_MOST | HOLDS_TWO
    return run_row_loop(loop, indicator_term, finish_indicator, 0, slots)


cdef void reject_bad_rows(Window* window) noexcept nogil:
    """Every value must be a probability. Rows of PROBS, unlike COUNTS, must also pass scikit-learn's test of sums."""
    cdef real tolerance = <real>(sqrt(window.job.eps) + 1e-8) if window.job.q.kind == PROBS else LARGEST
    cdef Py_ssize_t i
    cdef bint sound
    for i in range(whole_lanes(window.count)):
        sound = (window.sums[LEAST][i] >= ZERO) & (window.sums[MOST][i] <= ONE) & (window.values[i] < INF)
        sound &= magnitude(window.sums[ROW_TOTAL][i] - ONE) <= tolerance
        window.values[i] = inf_unless(sound, window.values[i])


cdef void clipped_label_log_loss(Window* window) noexcept nogil:
    cdef const Operand* q = &window.job.q
    cdef real eps = <real>window.job.eps
    cdef Py_ssize_t i
    window.all_wanted = window.all_pending = True
    sweep_rows(window, bounds_pass, q, q, ONLY_PASS)
    load_labelled(window, window.rows.pivot)
    for i in range(whole_lanes(window.count)):
        window.values[i] = -log_ratio(clip(window.rows.pivot[i], eps), ONE)
    reject_bad_rows(window)
    reject_unknown_labels(window)


cdef void clipped_indicator_log_loss(Window* window) noexcept nogil:
    """For rows of 0 and 1."""
    cdef Py_ssize_t count = whole_lanes(window.count)
    window.all_wanted = window.all_pending = True
    fill(window.rows.limit, count, <real>window.job.eps)
    sweep_rows(window, indicator_pass, &window.job.p, &window.job.q, MAIN_PASS)
    memcpy(window.values, window.sums[INDICATED_LOSS], count * sizeof(real))
    reject_bad_rows(window)
