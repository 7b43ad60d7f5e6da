# Entropy of probabilities or counts in one pass: log S - sum(x log x) / S, for a row of sum S.
# The two parts cancel only where |log S| is far above the entropy, and such rows go to the general formula.

cdef inline Terms quick_entropy_term(real x, real _b, Row _row, int _variant) noexcept nogil:
    # A probability near 1 is summed apart from the rest, so that S - 1 keeps its digits.
    cdef Terms terms = no_terms()
    cdef Held held = begin_log_of_sum(at_least(x, tiny), -ZERO, ONE)
    terms.first, terms.second, terms.least = pick(x > HALF, x, ZERO), pick(x > HALF, ZERO, x), x
    terms.third = pick(x > ZERO, ONE, ZERO)
    terms.held = Held(held.a, held.b, x, ZERO)
    return terms


cdef int quick_entropy_pass(const Strips* strips) noexcept nogil:
    cdef int slots = USES_FIRST | USES_SECOND | USES_THIRD | USES_FOURTH | USES_LEAST
    return run_gathering(strips, quick_entropy_term, finish_weighted_log, 0, slots)


cdef void quick_entropy(Batch* batch) noexcept nogil:
    cdef const Operand* q = &batch.job.q
    if q.kind == LOGITS or is_trusted(batch.job, q):
        entropy(batch)
        return
    cdef Py_ssize_t count = whole_lanes(batch.count), i
    cdef real fewest = ONE - SUM_TOLERANCE if q.kind == PROBS else FEWEST_COUNTS
    cdef real most = ONE + SUM_TOLERANCE if q.kind == PROBS else MOST_COUNTS
    cdef real values[BATCH]
    cdef real total, log_total, value
    cdef bint certain, sound
    sweep_rows(batch, quick_entropy_pass, q, q, ONLY_PASS)
    for i in range(count):
        batch.values[i] = log_of_sum(batch.sums[FIRST][i], batch.sums[SECOND][i], ONE)
    for i in range(count):
        total, log_total = batch.sums[FIRST][i] + batch.sums[SECOND][i], batch.values[i]
        value, certain = log_total - batch.sums[FOURTH][i] / total, batch.sums[THIRD][i] == ONE
        sound = certain | (value * MOST_CANCELLATION >= at_least(magnitude(log_total), FEWEST_COUNTS))
        values[i] = pick(certain, ZERO, value)
        batch.pending[i] = not (sound & (batch.sums[LEAST][i] >= ZERO) & (total >= fewest) & (total <= most))
    if any_pending(batch):
        entropy(batch)
        for i in range(count):
            batch.flaws[i] = pick(batch.pending[i], batch.flaws[i], ZERO)
            values[i] = pick(batch.pending[i], batch.values[i], values[i])
    memcpy(batch.values, values, count * sizeof(real))
