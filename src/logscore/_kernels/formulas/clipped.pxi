# Log loss as scikit-learn defines it: probabilities are clipped to [eps, 1 - eps], and rows are not rescaled.
# Such a loss is finite, so a bad sample is marked with inf. Samples of weight 0 are checked like the rest.
from libc.math cimport sqrt


cdef inline real inf_unless(bint sound, real value) noexcept nogil:
    return pick(sound, value, INF)


cdef inline bint is_probability(real x) noexcept nogil:
    return (x >= ZERO) & (x <= ONE)


cdef inline real clip(real probability, real eps) noexcept nogil:
    return at_most(at_least(probability, eps), ONE - eps)


cdef void reject_unknown_labels(Batch* batch) noexcept nogil:
    cdef Py_ssize_t i
    if not batch.all_classes:
        for i in range(batch.count):
            batch.values[i] = inf_unless(batch.codes[i] >= 0, batch.values[i])
            batch.codes[i] = 0


cdef inline Held begin_clipped(const Elements* inputs, Py_ssize_t i, int _variant) noexcept nogil:
    cdef real p = clip(inputs.q[i], inputs.limit)
    cdef bint happened = inputs.codes[i] > 0, sound = is_probability(inputs.q[i])
    cdef Held held = begin_log_of_sum(pick(happened, ZERO, ONE), pick(happened, p, -p), ONE)
    return Held(pick(sound, held.a, ZERO), pick(sound, held.b, -INF), ZERO, ZERO)


cdef inline real finish_clipped(Held held, real _eps, int _variant) noexcept nogil:
    return -finish_log(held)


cdef void clipped_binary_log_loss(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    cdef Elements inputs
    inputs.q, inputs.codes, inputs.limit = load_elements(batch, &job.q), &batch.codes[0], <real>job.eps
    batch.all_wanted = True
    run_elements(batch, inputs, begin_clipped, finish_clipped, 2, 0, &job.labels, &job.q)
    reject_unknown_labels(batch)


cdef int bounds_pass(const Strips* strips) noexcept nogil:
    return run_gathering(strips, survey_term, NULL, 0, USES_FIRST | USES_LEAST | USES_MOST | OUTRUNS_MEMORY)


cdef inline Terms indicator_term(real y, real q, Row row, int _variant) noexcept nogil:
    cdef Terms terms = survey_term(q, q, row, 0)
    cdef Held held = begin_log_of_sum(pick(y == ONE, clip(q, row.limit), ONE), -ZERO, ONE)
    terms.held.a, terms.held.b = held.a, pick((y == ZERO) | (y == ONE), held.b, -INF)
    return terms


cdef inline Terms finish_indicator(Held held, Terms sums, int _variant) noexcept nogil:
    sums.fourth -= finish_log(held)
    return sums


cdef int indicator_pass(const Strips* strips) noexcept nogil:
    cdef int slots = USES_FIRST | USES_FOURTH | USES_LEAST | USES_MOST | HOLDS_TWO
    return run_strips(strips, indicator_term, finish_indicator, 0, slots)


cdef void reject_bad_rows(Batch* batch) noexcept nogil:
    """Every value must be a probability. Rows of PROBS, unlike COUNTS, must also pass scikit-learn's test of sums."""
    cdef real tolerance = <real>(sqrt(batch.job.eps) + 1e-8) if batch.job.q.kind == PROBS else LARGEST
    cdef Py_ssize_t i
    cdef bint sound
    for i in range(whole_lanes(batch.count)):
        sound = (batch.sums[LEAST][i] >= ZERO) & (batch.sums[MOST][i] <= ONE) & (batch.values[i] < INF)
        batch.values[i] = inf_unless(sound & (magnitude(batch.sums[FIRST][i] - ONE) <= tolerance), batch.values[i])


cdef void clipped_label_log_loss(Batch* batch) noexcept nogil:
    cdef const Operand* q = &batch.job.q
    cdef real eps = <real>batch.job.eps
    cdef Py_ssize_t i
    batch.all_wanted = batch.all_pending = True
    sweep_rows(batch, bounds_pass, q, q, ONLY_PASS)
    load_labelled(batch, batch.rows.pivot)
    for i in range(whole_lanes(batch.count)):
        batch.values[i] = -log_ratio(clip(batch.rows.pivot[i], eps), ONE)
    reject_bad_rows(batch)
    reject_unknown_labels(batch)


cdef void clipped_indicator_log_loss(Batch* batch) noexcept nogil:
    """For rows of 0 and 1."""
    cdef Py_ssize_t count = whole_lanes(batch.count)
    batch.all_wanted = batch.all_pending = True
    fill(batch.rows.limit, count, <real>batch.job.eps)
    sweep_rows(batch, indicator_pass, &batch.job.p, &batch.job.q, MAIN_PASS)
    memcpy(batch.values, batch.sums[FOURTH], count * sizeof(real))
    reject_bad_rows(batch)
