# Steps that the row formulas share: checking a row, and finding what normalises it.

cdef extern from *:
    const real SUM_TOLERANCE "0.0199f"  # the careful path decides at the edge of 2%


cdef inline real weight_of(real x, real norm, bint logits) noexcept nogil:
    """A class's weight, where the row's largest is near SCALE."""
    return exp_weight(x - norm, SCALE_BITS) if logits else x * norm


cdef inline bint is_out_of_reach(real depth) noexcept nogil:
    """Whether a class this far below its row's largest logit is negligible times any finite number."""
    return depth > <real>3 * EXP_RANGE


cdef inline real flaw_unless(bint sound) noexcept nogil:
    return pick(sound, ZERO, UNSETTLED)


cdef inline real flaw_in_probs(real least, real total) noexcept nogil:
    return flaw_unless((least >= ZERO) & (magnitude(total - ONE) <= SUM_TOLERANCE))


cdef inline real flaw_in_logits(real any_sum, real top) noexcept nogil:
    return flaw_unless((any_sum == any_sum) & (magnitude(top) <= LARGEST_LOGIT))


cdef inline bint is_trusted(const Job* job, const Operand* operand) noexcept nogil:
    """Whether rows are taken to sum to exactly 1."""
    return operand.kind == PROBS and not job.check


cdef inline Terms survey_term(real a, real _b, Row _row, int variant) noexcept nogil:
    cdef Terms terms = no_terms()
    terms.first = terms.least = terms.most = a
    return terms


cdef int survey_pass(const Strips* strips) noexcept nogil:
    if strips.variant:
        return run_strips(strips, survey_term, NULL, 0, USES_FIRST | USES_MOST)
    return run_strips(strips, survey_term, NULL, 0, USES_FIRST | USES_LEAST | USES_MOST)


cdef void find_tops(Batch* batch, const Operand* operand, output tops) noexcept nogil:
    sweep_rows(batch, survey_pass, operand, operand, SIDE_PASS)
    memcpy(tops, batch.sums[MOST], whole_lanes(batch.count) * sizeof(real))


cdef void survey(Batch* batch, const Operand* operand, output norms) noexcept nogil:
    """Check the rows and set their norms. Leaves their largest values in sums[MOST]."""
    cdef Py_ssize_t count = whole_lanes(batch.count), i
    cdef const real* total = batch.sums[FIRST]
    cdef const real* least = batch.sums[LEAST]
    cdef const real* top = batch.sums[MOST]
    sweep_rows(batch, survey_pass, operand, operand, SIDE_PASS)
    if operand.kind == LOGITS:
        for i in range(count):
            norms[i] = top[i]
            batch.flaws[i] += flaw_in_logits(total[i], top[i])
    elif operand.kind == COUNTS:
        for i in range(count):
            norms[i] = at_most(SCALE / from_bits(bits_of(top[i]) & (~<word>0 << MANTISSA_BITS)), LARGEST_POWER)
            batch.flaws[i] += flaw_unless(
                (least[i] >= ZERO) & (total[i] >= FEWEST_COUNTS) & (top[i] <= MOST_COUNTS)
            )
    else:
        fill(norms, count, SCALE)
        if batch.job.check:
            for i in range(count):
                batch.flaws[i] += flaw_in_probs(least[i], total[i])


cdef inline Terms others_term(real a, real _b, Row row, int variant) noexcept nogil:
    # The pivot's own weight stays out of the sum, where it would swamp the rest.
    cdef Terms terms = no_terms()
    cdef Exponential parts = split_weight(a - row.pivot, MANTISSA_BITS)
    cdef real size = pick(a == row.pivot, ZERO, parts.power if variant else a)
    if variant:
        terms.second, terms.held.a, terms.held.b = parts.power - size, size, parts.r
    else:
        terms.first, terms.second = size, a
    terms.least = terms.most = a
    return terms


cdef inline Terms finish_others(Held held, Terms sums, int _variant) noexcept nogil:
    sums.first = mul_add(held.a, small_exp(held.b), sums.first)
    return sums


cdef int others_pass(const Strips* strips) noexcept nogil:
    if strips.variant:
        return run_gathering(
            strips, others_term, finish_others, Q_LOGITS, USES_FIRST | USES_SECOND | USES_MOST | HOLDS_TWO
        )
    return run_gathering(strips, others_term, NULL, 0, USES_FIRST | USES_SECOND | USES_LEAST | OUTRUNS_MEMORY)


cdef inline Held begin_log_share(real pivot_weight, real others, real total) noexcept nogil:
    cdef bint alone = pivot_weight > <real>0.6 * total
    return begin_log_of_sum(pick(alone, pivot_weight, ZERO), pick(alone, others, total), pivot_weight)


cdef inline real log_share(real pivot_weight, real others, real total) noexcept nogil:
    """-log of the pivot's share of its row. `others` leaves out the pivot, and any class that is tied with it."""
    return finish_log(begin_log_share(pivot_weight, others, total))


cdef void find_log_shares(Batch* batch, PassRole role, output shares) noexcept nogil:
    """log_share of rows.pivot in each row of q. Leaves the row's total weight in sums[SECOND]."""
    cdef const Operand* q = &batch.job.q
    cdef Py_ssize_t i
    cdef bint logits = q.kind == LOGITS
    cdef real octaves[BATCH]
    cdef real weight
    cdef Held held
    sweep_rows(batch, others_pass, q, q, role)
    for i in range(whole_lanes(batch.count)):
        weight = pick(logits, ONE / EPSILON, batch.rows.pivot[i])
        batch.sums[SECOND][i] += pick(logits, batch.sums[FIRST][i], ZERO)
        held = begin_log_share(weight, batch.sums[FIRST][i], batch.sums[SECOND][i])
        shares[i], octaves[i] = held.a, held.b
    for i in range(whole_lanes(batch.count)):
        shares[i] = finish_log(Held(shares[i], octaves[i], ZERO, ZERO))


cdef void survey_q(Batch* batch) noexcept nogil:
    """Survey q, and make its largest value the pivot."""
    survey(batch, &batch.job.q, batch.rows.q_norm)
    memcpy(batch.rows.pivot, batch.sums[MOST], whole_lanes(batch.count) * sizeof(real))


cdef inline bint any_pending(Batch* batch) noexcept nogil:
    """Narrow the next passes to the wanted rows that a formula has just marked as pending."""
    cdef Py_ssize_t i
    cdef int32_t found = 0
    if not batch.all_wanted:
        for i in range(batch.count):
            batch.pending[i] &= batch.wanted[i]
    for i in range(batch.count):
        found |= batch.pending[i]
    if found:
        batch.all_pending = False
        for i in range(batch.count, whole_lanes(batch.count)):
            batch.pending[i] = 0
    return found


cdef inline Terms impossible_term(real a, real b, Row _row, int variant) noexcept nogil:
    cdef Terms terms = no_terms()
    cdef bint happens = a > (-INF if variant & P_LOGITS else ZERO)
    cdef bint excluded = b == (-INF if variant & Q_LOGITS else ZERO)
    terms.least, terms.most = at_most(a, b), pick(happens & excluded, INF, ZERO)
    return terms


cdef int impossible_pass(const Strips* strips) noexcept nogil:
    return run_for_kinds(strips, impossible_term, NULL, USES_LEAST | USES_MOST)


cdef inline bint is_as_stored(const Job* job) noexcept nogil:
    return job.p.kind == PROBS and job.q.kind == PROBS and job.eps == 0


cdef inline real as_stored(real probability) noexcept nogil:
    """A probability's weight, which is normal even for 0."""
    return mul_add(probability, SCALE, TINY)


cdef inline real suspicion(real p, real q) noexcept nogil:
    """Of a probability and such a weight. Negative where either is, or q alone is 0: no weight is below 2^51 TINY."""
    return at_most(p, mul_add(p, <real>-1e-15 * SCALE, q))


cdef void examine_suspects(Batch* batch, output costs) noexcept nogil:
    """Turn the least suspicions into the true least values, and add inf to the costs of impossible rows."""
    cdef Py_ssize_t count = whole_lanes(batch.count), i
    cdef word suspects = 0
    for i in range(count):
        suspects |= batch.sums[LEAST][i] < ZERO
    if suspects:
        sweep_rows(batch, impossible_pass, &batch.job.p, &batch.job.q, SIDE_PASS)
        for i in range(count):
            costs[i] += batch.sums[MOST][i]


cdef void settle_infinities(Batch* batch) noexcept nogil:
    """Of the rows without a finite value, those where q rules out what p allows cost inf. Others are unsettled."""
    cdef Py_ssize_t count = whole_lanes(batch.count), i
    cdef real possible_cost = INF if batch.job.eps == 0 else UNSETTLED
    for i in range(count):
        batch.pending[i] = not magnitude(batch.values[i]) < INF
    if any_pending(batch):
        sweep_rows(batch, impossible_pass, &batch.job.p, &batch.job.q, SIDE_PASS)
        for i in range(count):
            batch.values[i] = pick(
                batch.pending[i], pick(batch.sums[MOST][i] > ZERO, possible_cost, UNSETTLED), batch.values[i]
            )


cdef inline real loss_cap(const Job* job) noexcept nogil:
    """Raising a probability to eps caps its loss."""
    return <real>-log(job.eps) if job.eps > 0 else INF
