# KL and JS between rows. Each pass sums p, q, p - q and terms that are never negative.
# Where the totals of p and q differ by enough to cost digits, q is centred and the pass runs again.

cdef enum:
    P_TOTAL = FIRST
    Q_TOTAL = SECOND
    IMBALANCE = THIRD
    TERM_TOTAL = FOURTH
    USES_BALANCE = USES_FIRST | USES_SECOND | USES_THIRD
    ATTEMPTS = 3
    UNMOVED = 8  # a variant for logits that neither lie apart nor have been recentred


cdef inline Terms pair_term(real a, real b, Row row, int variant) noexcept nogil:
    cdef Pair pair = pair_of(a, b, row, variant)
    return Terms(pair.p, pair.q, pair.difference, -ZERO, at_most(a, b), ZERO, hold_pair(pair))


cdef inline Terms balance_term(real a, real b, Row row, int variant) noexcept nogil:
    """The totals before any centring. Their last digits are left for a later pass to find."""
    cdef Terms terms = no_terms()
    terms.first = weight_of(a, row.p_norm, variant & P_LOGITS)
    if variant == BOTH_LOGITS:
        terms.second = exp_weight(at_least(b - row.q_norm, row.limit), SCALE_BITS)
    else:
        terms.second = at_least(weight_of(b, row.q_norm, variant & Q_LOGITS), row.limit)
    terms.third = terms.first - terms.second
    return terms


cdef inline Terms finish_kl(Held pair, Terms sums, int _variant) noexcept nogil:
    sums.fourth += finish_kl_term(begin_kl_term(pair.a, pair.b, pair.c, False, pair.d))
    return sums


cdef inline Terms finish_js(Held pair, Terms sums, int _variant) noexcept nogil:
    """Twice the class's share of JS. The linear parts of the two KL terms cancel."""
    cdef real middle = HALF * (pair.a + pair.b), half = HALF * pair.c
    sums.fourth += kl_term(pair.a, middle, half) + kl_term(pair.b, middle, -half)
    return sums


cdef inline Terms stored_kl_term(real a, real b, Row row, int _variant) noexcept nogil:
    cdef Terms terms = pair_term(a, b, row, AS_STORED)
    cdef real p = terms.first
    cdef Held held = begin_kl_term(p, terms.second, terms.third, True, -ZERO)
    terms.least = suspicion(p, terms.second)
    terms.fourth, terms.held.a, terms.held.b = held.d, held.a, held.c
    return terms


cdef inline Terms finish_stored_kl(Held held, Terms sums, int _variant) noexcept nogil:
    """finish_kl_term without its linear part, and with 2ps written as gap (1 + s), so that p need not be held."""
    cdef real s = held.a, gap = held.b
    sums.fourth = mul_add(gap * s, mul_add(HALF * (s + s * s), atanh_series(s * s), ONE), sums.fourth)
    return sums


cdef inline Terms kl_logits_term(real a, real b, Row row, int variant) noexcept nogil:
    """With d = log(q / p) the term is p (exp(d) - 1 - d): two exponentials and no division."""
    # Raising p to a negligible fraction of q changes no digit, and takes care of masks and underflow in p.
    cdef real d = (b - a) - row.centre if variant & UNMOVED else centred_log_ratio(a, b, row)
    cdef real log_p = at_least(a - row.p_norm, (b - row.q_norm) - (row.pivot + NEGLIGIBLE_LOG))
    cdef Terms terms = no_terms()
    d = at_most(negligible_log, d)
    cdef Exponential rise = split_exp(d, 0)
    terms.first, terms.least = exp_weight(log_p, SCALE_BITS), d
    terms.held = Held(terms.first, rise.power, rise.r, d)
    return terms


cdef inline Terms finish_kl_logits(Held held, Terms sums, int _variant) noexcept nogil:
    cdef real p = held.a, power = held.b, r = held.c, d = held.d
    cdef real curve = power * (r * r) * exp_series(r, r * r), line = mul_add(power, r, power - ONE)
    sums.second = mul_add(p, curve + mul_add(power, r, power), sums.second)
    sums.third = mul_add(-p, curve + line, sums.third)
    sums.fourth = mul_add(p, curve + (line - d), sums.fourth)
    return sums


cdef int balance_pass(const Strips* strips) noexcept nogil:
    return run_for_kinds(strips, balance_term, NULL, USES_BALANCE)


cdef int stored_balance_pass(const Strips* strips) noexcept nogil:
    return run_strips(strips, pair_term, NULL, AS_STORED, USES_BALANCE | USES_LEAST)


cdef int kl_pass(const Strips* strips) noexcept nogil:
    return run_for_kinds(strips, pair_term, finish_kl, USES_BALANCE | USES_FOURTH)


cdef int stored_kl_pass(const Strips* strips) noexcept nogil:
    cdef int slots = USES_FIRST | USES_THIRD | USES_FOURTH | USES_LEAST | HOLDS_TWO
    return run_gathering(strips, stored_kl_term, finish_stored_kl, AS_STORED, slots)


cdef int kl_logits_pass(const Strips* strips) noexcept nogil:
    return run_strips(strips, kl_logits_term, finish_kl_logits, BOTH_LOGITS, USES_BALANCE | USES_FOURTH | USES_LEAST)


cdef int unmoved_kl_logits_pass(const Strips* strips) noexcept nogil:
    return run_strips(strips, kl_logits_term, finish_kl_logits, UNMOVED, USES_BALANCE | USES_FOURTH | USES_LEAST)


cdef int js_pass(const Strips* strips) noexcept nogil:
    return run_for_kinds(strips, pair_term, finish_js, USES_BALANCE | USES_FOURTH)


cdef inline bint both_logits(const Job* job) noexcept nogil:
    return job.p.kind == LOGITS and job.q.kind == LOGITS


cdef void set_limits(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    cdef Rows* rows = &batch.rows
    cdef Py_ssize_t count = whole_lanes(batch.count), i
    cdef real cap = loss_cap(job), total
    cdef real eps = <real>(job.eps * SCALE)
    if job.eps == 0 or is_trusted(job, &job.q):
        fill(rows.limit, count, -INF if both_logits(job) else eps)
        return
    find_log_shares(batch, SIDE_PASS, rows.limit)
    if both_logits(job):
        for i in range(count):
            rows.limit[i] -= cap
    elif job.q.kind == LOGITS:
        for i in range(count):
            rows.limit[i] = eps * mul_add(batch.sums[FIRST][i], EPSILON, batch.sums[SECOND][i])
    else:
        for i in range(count):
            total = mul_add(batch.sums[SECOND][i], rows.pivot[i], batch.sums[FIRST][i])
            rows.limit[i] = eps * (total * rows.q_norm[i] * (ONE / SCALE))


cdef void uncentre(Batch* batch) noexcept nogil:
    """Survey the rows, unless the first pass will check them, and start with q as it is."""
    cdef const Job* job = batch.job
    cdef Rows* rows = &batch.rows
    cdef Py_ssize_t count = whole_lanes(batch.count), i
    if is_as_stored(job):
        fill(rows.p_norm, count, SCALE)
        fill(rows.q_norm, count, SCALE)
    else:
        survey(batch, &job.p, rows.p_norm)
        survey_q(batch)
    set_limits(batch)
    if both_logits(job):
        for i in range(count):
            rows.centre[i] = pick(lie_apart(rows.p_norm[i], rows.q_norm[i]), ZERO, rows.q_norm[i] - rows.p_norm[i])
            rows.nudge[i] = rows.pivot[i] = ZERO
    else:
        fill(rows.centre, count, ONE)
        fill(rows.nudge, count, ZERO)


cdef void recentre(Batch* batch) noexcept nogil:
    """Move q by what the last pass found its total to be off by."""
    cdef Rows* rows = &batch.rows
    cdef Py_ssize_t i
    cdef real p, q, excess, shift, nudge, step
    cdef bint near
    if both_logits(batch.job):
        for i in range(whole_lanes(batch.count)):
            p, q, excess = batch.sums[P_TOTAL][i], batch.sums[Q_TOTAL][i], -batch.sums[IMBALANCE][i]
            near = magnitude(excess) < HALF * p
            shift = log_of_sum(pick(near, p, ZERO), pick(near, excess, q), p)
            nudge = rows.nudge[i] + shift
            rows.pivot[i] += shift
            rows.nudge[i] = lost_in_sum(rows.centre[i], nudge)
            rows.centre[i] += nudge
    else:
        for i in range(whole_lanes(batch.count)):
            p, q, excess = batch.sums[P_TOTAL][i], batch.sums[Q_TOTAL][i], batch.sums[IMBALANCE][i]
            near = magnitude(excess) < <real>0.0625 * q
            shift = pick(near, excess, p) / q * (ONE + rows.nudge[i])
            nudge = rows.nudge[i] + shift
            # A nudge that is more than rounding moves into the centre, which leaves it room for finer steps.
            step = pick(magnitude(nudge) > <real>1024 * EPSILON, rows.centre[i] * nudge, ZERO)
            nudge = pick(step == ZERO, nudge, lost_in_sum(rows.centre[i], step) / (rows.centre[i] + step))
            rows.centre[i] = pick(near, rows.centre[i] + step, rows.centre[i] * shift)
            rows.nudge[i] = pick(near, nudge, ZERO)


cdef void check_stored(Batch* batch) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(whole_lanes(batch.count)):
        batch.flaws[i] = (
            flaw_in_probs(batch.sums[LEAST][i], batch.sums[P_TOTAL][i] * (ONE / SCALE))
            + flaw_in_probs(ZERO, batch.sums[Q_TOTAL][i] * (ONE / SCALE))
        )


cdef inline bint accept(Batch* batch, bint js, bint first) noexcept nogil:
    """Take the values that have kept their digits. Returns whether rows remain."""
    cdef Py_ssize_t i
    cdef real p, q, imbalance, terms, value
    cdef bint sound, due
    for i in range(whole_lanes(batch.count)):
        p, q = batch.sums[P_TOTAL][i], batch.sums[Q_TOTAL][i]
        imbalance, terms = batch.sums[IMBALANCE][i], batch.sums[TERM_TOTAL][i]
        if js:
            value, imbalance = terms / (p + q), imbalance / p
            sound = (magnitude(imbalance) <= <real>16 * EPSILON) & (imbalance * imbalance <= <real>32 * EPSILON * value)
        else:
            value = terms - kl_term(p, q, imbalance)
            sound = value * MOST_CANCELLATION >= terms
            value = value / p
        due = first or batch.pending[i]
        batch.values[i] = pick(due, pick(sound, value, UNSETTLED), batch.values[i])
        batch.pending[i] = due & (not sound) & (terms + batch.flaws[i] < INF)
    return any_pending(batch)


cdef inline Terms gap_term(real a, real b, Row row, int _variant) noexcept nogil:
    cdef Terms terms = no_terms()
    terms.least = pick(is_out_of_reach(row.p_norm - a), ZERO, centred_log_ratio(a, b, row))
    return terms


cdef int gap_pass(const Strips* strips) noexcept nogil:
    return run_strips(strips, gap_term, NULL, BOTH_LOGITS, USES_LEAST)


cdef void distrust_wide_gaps(Batch* batch) noexcept nogil:
    cdef Py_ssize_t i
    cdef word wide = 0
    for i in range(whole_lanes(batch.count)):
        wide |= batch.sums[LEAST][i] < -WIDEST_GAP
    if not wide:
        return
    sweep_rows(batch, gap_pass, &batch.job.p, &batch.job.q, SIDE_PASS)  # most are classes that both rows mask
    for i in range(whole_lanes(batch.count)):
        batch.sums[TERM_TOTAL][i] = pick(batch.sums[LEAST][i] < -WIDEST_GAP, INF, batch.sums[TERM_TOTAL][i])


cdef inline void refine(Batch* batch, Pass centred, bint js) noexcept nogil:
    cdef int _attempt
    for _attempt in range(1, ATTEMPTS):
        recentre(batch)
        sweep_rows(batch, centred, &batch.job.p, &batch.job.q, SIDE_PASS)
        if not accept(batch, js, False):
            return


cdef inline void trust_terms(Batch* batch, real factor) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(whole_lanes(batch.count)):
        batch.values[i] = batch.sums[TERM_TOTAL][i] * (factor / SCALE)


cdef inline bint accept_balanced(Batch* batch) noexcept nogil:
    """The usual batch, in one loop: every row is valid, and what `accept` would subtract is lost in rounding."""
    cdef Py_ssize_t i
    cdef real p, imbalance, terms
    cdef word misfits = 0
    for i in range(whole_lanes(batch.count)):
        p, imbalance = batch.sums[P_TOTAL][i] * (ONE / SCALE), batch.sums[IMBALANCE][i] * (ONE / SCALE)
        terms = batch.sums[TERM_TOTAL][i] * (ONE / SCALE)
        batch.values[i] = batch.sums[TERM_TOTAL][i] / batch.sums[P_TOTAL][i]
        batch.flaws[i] = flaw_unless(
            (batch.sums[LEAST][i] >= ZERO) & (magnitude(p - ONE) + magnitude(imbalance) <= SUM_TOLERANCE)
            & (imbalance * imbalance <= <real>0.25 * EPSILON * terms)
        )
    for i in range(batch.count):
        misfits |= bits_of(batch.flaws[i])
    return not misfits


cdef void stored_kl_divergence(Batch* batch) noexcept nogil:
    """One pass checks and scores all but the rows whose totals differ as much as their classes do."""
    cdef const Job* job = batch.job
    cdef Py_ssize_t count = whole_lanes(batch.count), i
    sweep_rows(batch, stored_kl_pass, &job.p, &job.q, ONLY_PASS)
    if job.check and accept_balanced(batch):
        return
    for i in range(count):
        batch.sums[Q_TOTAL][i] = batch.sums[P_TOTAL][i] - batch.sums[IMBALANCE][i]
    examine_suspects(batch, batch.sums[TERM_TOTAL])
    if not job.check:
        trust_terms(batch, ONE)
        return
    check_stored(batch)
    if accept(batch, False, True):
        uncentre(batch)
        refine(batch, kl_pass, False)


cdef inline bint is_by_logits(const Job* job) noexcept nogil:
    return both_logits(job) and job.eps == 0


cdef void begin_kl_of_logits(Batch* batch) noexcept nogil:
    cdef Py_ssize_t i
    cdef word apart = 0
    uncentre(batch)
    for i in range(batch.count):
        apart |= lie_apart(batch.rows.p_norm[i], batch.rows.q_norm[i])
    sweep_rows(batch, kl_logits_pass if apart else unmoved_kl_logits_pass, &batch.job.p, &batch.job.q, MAIN_PASS)


cdef void finish_kl_of_logits(Batch* batch) noexcept nogil:
    distrust_wide_gaps(batch)
    settle_kl(batch, kl_logits_pass)


cdef void settle_kl(Batch* batch, Pass centred) noexcept nogil:
    if accept(batch, False, True):
        refine(batch, centred, False)
    settle_infinities(batch)


cdef void kl_divergence(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    if is_as_stored(job):
        stored_kl_divergence(batch)
    elif is_by_logits(job):
        begin_kl_of_logits(batch)
        finish_kl_of_logits(batch)
    else:
        uncentre(batch)
        sweep_rows(batch, balance_pass, &job.p, &job.q, SIDE_PASS)
        recentre(batch)
        sweep_rows(batch, kl_pass, &job.p, &job.q, MAIN_PASS)
        settle_kl(batch, kl_pass)


cdef void js_divergence(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    cdef bint stored = is_as_stored(job), trusted = stored and not job.check
    uncentre(batch)
    if not trusted:
        sweep_rows(batch, stored_balance_pass if stored else balance_pass, &job.p, &job.q, SIDE_PASS)
        if stored:
            check_stored(batch)
        recentre(batch)
    sweep_rows(batch, js_pass, &job.p, &job.q, MAIN_PASS)
    if trusted:
        trust_terms(batch, HALF)
    elif accept(batch, True, True):
        refine(batch, js_pass, True)
