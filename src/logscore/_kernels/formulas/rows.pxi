# Steps that the row formulas share: checking a row, finding what normalises it, and the loss of one of its classes,
#     -log share = log1p(the other classes' weight / its own).
# Needs loading, window, row_loop, sweep.
# Writes sums, flaws, pending, rows.q_norm and rows.pivot.

cdef enum:
    ROW_TOTAL = FIRST  # after a survey
    OTHERS = FIRST  # after find_log_shares: the weight of the classes other than the pivot
    WHOLE = SECOND  # and that of them all


cdef inline real sure_tolerance() noexcept nogil:
    """Of a row's sum. Nearer to the edge, where rounding could decide, the careful form does."""
    return <float>(SUM_TOLERANCE - 1e-4)


cdef inline real weight_of(real x, real norm, bint logits, Heat heat) noexcept nogil:
    """A class's weight, where the row's largest is near SCALE."""
    return exp_weight(x - norm, SCALE_BITS, heat) if logits else x * norm


cdef inline bint is_out_of_reach(real depth) noexcept nogil:
    """Whether a class this far below its row's largest logit is negligible times any finite number."""
    return depth > <real>3 * EXP_RANGE


cdef inline real flaw_unless(bint sound) noexcept nogil:
    return pick(sound, ZERO, UNSETTLED)


cdef inline real flaw_in_probs(real least, real total) noexcept nogil:
    return flaw_unless((least >= ZERO) & (magnitude(total - ONE) <= sure_tolerance()))


cdef inline real flaw_in_logits(real any_sum, real top) noexcept nogil:
    return flaw_unless((any_sum == any_sum) & (magnitude(top) <= LARGEST_LOGIT))


cdef inline Terms survey_term(real a, real _b, Row _row, int variant) noexcept nogil:
    cdef Terms terms = no_terms()
    terms.first = terms.least = terms.most = a
    return terms


cdef int survey_pass(const RowLoop* loop) noexcept nogil:
    if loop.variant:
        return run_row_loop(loop, survey_term, NULL, 0, USES_FIRST | USES_MOST)
    return run_row_loop(loop, survey_term, NULL, 0, USES_FIRST | USES_LEAST | USES_MOST)


cdef void find_tops(Window* window, const Operand* operand, output tops) noexcept nogil:
    sweep_rows(window, survey_pass, operand, operand, SIDE_PASS)
    memcpy(tops, window.sums[MOST], whole_lanes(window.count) * sizeof(real))


cdef void survey(Window* window, const Operand* operand, output norms) noexcept nogil:
    """Check the rows and set their norms. Leaves their largest values in sums[MOST]."""
    cdef Py_ssize_t count = whole_lanes(window.count), i
    cdef const real* total = window.sums[ROW_TOTAL]
    cdef const real* least = window.sums[LEAST]
    cdef const real* top = window.sums[MOST]
    sweep_rows(window, survey_pass, operand, operand, SIDE_PASS)
    if operand.kind == LOGITS:
        for i in range(count):
            norms[i] = top[i]
            window.flaws[i] += flaw_in_logits(total[i], top[i])
    elif operand.kind == COUNTS:
        for i in range(count):
            norms[i] = at_most(SCALE / from_bits(bits_of(top[i]) & (~<word>0 << MANTISSA_BITS)), LARGEST_POWER)
            window.flaws[i] += flaw_unless(
                (least[i] >= ZERO) & (total[i] >= FEWEST_COUNTS) & (top[i] <= MOST_COUNTS)
            )
    else:
        fill(norms, count, SCALE)
        if window.job.check:
            for i in range(count):
                window.flaws[i] += flaw_in_probs(least[i], total[i])


cdef inline Terms others_term(real a, real _b, Row row, int variant) noexcept nogil:
    # The pivot's own weight stays out of the sum, where it would swamp the rest.
    # For logits the two factors of the weight are held, and `second` gathers the classes that are tied with the pivot.
    cdef Terms terms = no_terms()
    cdef Exponential parts = split_weight(a - row.pivot, MANTISSA_BITS, row.heat)
    cdef real size = pick(a == row.pivot, ZERO, parts.power if variant else a)
    if variant:
        terms.second, terms.held.a, terms.held.b = parts.power - size, size, parts.r
    else:
        terms.first, terms.second = size, a
    terms.least = terms.most = a
    return terms


cdef inline Terms finish_others(Held held, Terms sums, int variant) noexcept nogil:
    sums.first = mul_add(held.a, exp_of_rest(held.b, variant & HEATED), sums.first)
    return sums


cdef int others_pass(const RowLoop* loop) noexcept nogil:
    if loop.variant:
        return run_gathering_logits(loop, others_term, finish_others, USES_FIRST | USES_SECOND | USES_MOST | HOLDS_TWO)
    return run_gathering(loop, others_term, NULL, 0, USES_FIRST | USES_SECOND | USES_LEAST | OUTRUNS_MEMORY)


cdef inline Held begin_log_share(real pivot_weight, real others, real total) noexcept nogil:
    cdef bint alone = pivot_weight > <real>0.6 * total
    return begin_log_of_sum(pick(alone, pivot_weight, ZERO), pick(alone, others, total), pivot_weight)


cdef inline real log_share(real pivot_weight, real others, real total) noexcept nogil:
    """-log of the pivot's share of its row. `others` leaves out the pivot, and any class that is tied with it."""
    return finish_log(begin_log_share(pivot_weight, others, total))


cdef void find_log_shares(Window* window, PassRole role, output shares) noexcept nogil:
    """log_share of rows.pivot in each row of q. Leaves the row's total weight in sums[WHOLE]."""
    cdef const Operand* q = &window.job.q
    cdef Py_ssize_t i
    cdef bint logits = q.kind == LOGITS
    cdef real octaves[WINDOW]
    cdef real weight
    cdef Held held
    sweep_rows(window, others_pass, q, q, role)
    for i in range(whole_lanes(window.count)):
        weight = pick(logits, ONE / EPSILON, window.rows.pivot[i])
        window.sums[WHOLE][i] += pick(logits, window.sums[OTHERS][i], ZERO)
        held = begin_log_share(weight, window.sums[OTHERS][i], window.sums[WHOLE][i])
        shares[i], octaves[i] = held.a, held.b
    for i in range(whole_lanes(window.count)):
        shares[i] = finish_log(two_held(shares[i], octaves[i]))


cdef void survey_q(Window* window) noexcept nogil:
    """Survey q, and make its largest value the pivot."""
    survey(window, &window.job.q, window.rows.q_norm)
    memcpy(window.rows.pivot, window.sums[MOST], whole_lanes(window.count) * sizeof(real))


cdef inline bint any_pending(Window* window) noexcept nogil:
    """Narrow the next passes to the wanted rows that a formula has just marked as pending."""
    cdef Py_ssize_t i
    cdef int32_t found = 0
    if not window.all_wanted:
        for i in range(window.count):
            window.pending[i] &= window.wanted[i]
    for i in range(window.count):
        found |= window.pending[i]
    if found:
        window.all_pending = False
        for i in range(window.count, whole_lanes(window.count)):
            window.pending[i] = 0
    return found


cdef inline Terms impossible_term(real a, real b, Row _row, int variant) noexcept nogil:
    cdef Terms terms = no_terms()
    cdef bint happens = a > (-INF if variant & P_LOGITS else ZERO)
    cdef bint excluded = b == (-INF if variant & Q_LOGITS else ZERO)
    terms.least, terms.most = at_most(a, b), pick(happens & excluded, INF, ZERO)
    return terms


cdef int impossible_pass(const RowLoop* loop) noexcept nogil:
    return run_for_kinds(loop, impossible_term, NULL, USES_LEAST | USES_MOST)


cdef inline bint is_as_stored(const Job* job) noexcept nogil:
    return job.p.kind == PROBS and job.q.kind == PROBS and job.eps == 0


cdef inline real as_stored(real probability) noexcept nogil:
    """A probability's weight, which is normal even for 0."""
    return mul_add(probability, SCALE, TINY)


cdef inline real suspicion(real p, real q) noexcept nogil:
    """Negative if the probability p or the weight q is, or if q stands for 0 and p does not.

    The weight of any probability above 0 is at least 2^51 TINY.
    """
    return at_most(p, mul_add(p, <real>-1e-15 * SCALE, q))


cdef void examine_suspects(Window* window, output costs) noexcept nogil:
    """Turn the least suspicions into the true least values, and add inf to the costs of impossible rows."""
    cdef Py_ssize_t count = whole_lanes(window.count), i
    cdef word suspects = 0
    for i in range(window.count):
        suspects |= window.sums[LEAST][i] < ZERO
    if suspects:
        sweep_rows(window, impossible_pass, &window.job.p, &window.job.q, SIDE_PASS)
        for i in range(count):
            costs[i] += window.sums[MOST][i]


cdef inline Terms vast_gap_term(real a, real b, Row row, int variant) noexcept nogil:
    cdef Terms terms = no_terms()
    terms.first = weight_of(a, row.p_norm, variant & P_LOGITS, row.heat)
    terms.second = pick(terms.first > ZERO, terms.first * at_least((row.q_norm - b) * SHRINK, TINY), ZERO)
    terms.most = impossible_term(a, b, row, variant).most
    return terms


cdef int vast_gap_pass(const RowLoop* loop) noexcept nogil:
    cdef int slots = USES_FIRST | USES_SECOND | USES_MOST | HEATED
    if loop.variant & P_LOGITS:
        return run_row_loop(loop, vast_gap_term, NULL, P_LOGITS | Q_LOGITS, slots)
    return run_row_loop(loop, vast_gap_term, NULL, Q_LOGITS, slots)


cdef void settle_infinities(Window* window) noexcept nogil:
    """Of the rows without a finite value, those where q rules out what p allows cost inf.

    Where q only masks such a class with a very low logit, the mean gap to q's top leaves all else in its rounding.
    Other rows are unsettled. Needs the norms.
    """
    cdef const Job* job = window.job
    cdef Py_ssize_t count = whole_lanes(window.count), i
    cdef bint has_gaps = job.q.kind == LOGITS and job.eps == 0, p_trusted = is_trusted(job, &job.p)
    cdef real impossible_cost = INF if job.eps == 0 else UNSETTLED, value
    for i in range(count):
        window.pending[i] = not magnitude(window.values[i]) < INF
    if any_pending(window):
        sweep_rows(window, vast_gap_pass if has_gaps else impossible_pass, &job.p, &job.q, SIDE_PASS)
        for i in range(count):
            value = window.sums[SECOND][i] / pick(p_trusted, SCALE, window.sums[FIRST][i]) / SHRINK
            value *= window.heat.inverse
            value = pick(has_gaps & (<real>400 / ACCURACY < value) & (value < INF), value, UNSETTLED)
            value = pick(window.sums[MOST][i] > ZERO, impossible_cost, value)
            window.values[i] = pick(window.pending[i], value, window.values[i])
