# What KL and JS share. Each pass sums p, q, p - q and terms that are never negative.
# Where the totals of p and q differ by enough to cost digits, q is centred and the pass runs again.
# Needs loading, window, row_loop, sweep, rows, pairs.
# Writes every field of rows, and scratch[0].

cdef enum:
    P_TOTAL = FIRST
    Q_TOTAL = SECOND
    IMBALANCE = THIRD
    TERM_TOTAL = FOURTH
    DISPROPORTION = FIRST  # in a pass of its own
    USES_BALANCE = USES_FIRST | USES_SECOND | USES_THIRD
    ATTEMPTS = 3


cdef inline int run_on_pairs(const RowLoop* loop, Term term, Finish finish, int holds) noexcept nogil:
    """For a term that starts with pair_of."""
    if loop.variant == 0:
        return run_row_loop(loop, term, finish, 0, USES_BALANCE | USES_FOURTH | holds)
    return run_for_logits(loop, term, finish, USES_BALANCE | USES_FOURTH | STARTS_EARLY | holds)


cdef inline Terms balance_term(real a, real b, Row row, int variant) noexcept nogil:
    """The totals before any centring. Their last digits are left for a later pass to find."""
    cdef real depth = at_least(b - row.q_norm, row.limit) if variant == BOTH_LOGITS else b - row.q_norm
    cdef Exponential p = split_weight(a - row.p_norm, SCALE_BITS, row.heat)
    cdef Exponential q = split_weight(depth, SCALE_BITS, row.heat)
    return only_held(Held(
        p.power if variant & P_LOGITS else a * row.p_norm, p.r,
        q.power if variant & Q_LOGITS else b * row.q_norm, q.r, row.limit,
    ))


cdef inline Terms finish_balance(Held held, Terms sums, int variant) noexcept nogil:
    cdef real p = held.a * exp_of_rest(held.b, variant & HEATED) if variant & P_LOGITS else held.a
    cdef real q = held.c * exp_of_rest(held.d, variant & HEATED) if variant & Q_LOGITS else held.c
    if variant & BOTH_LOGITS != BOTH_LOGITS:
        q = at_least(q, held.e)
    sums.first, sums.second, sums.third = sums.first + p, sums.second + q, sums.third + (p - q)
    return sums


cdef int balance_pass(const RowLoop* loop) noexcept nogil:
    return run_for_kinds(loop, balance_term, finish_balance, USES_BALANCE | HOLDS_FIVE)


cdef inline bint both_logits(const Job* job) noexcept nogil:
    return job.p.kind == LOGITS and job.q.kind == LOGITS


cdef inline bint is_by_logits(const Job* job) noexcept nogil:
    return both_logits(job) and job.eps == 0


cdef void set_limits(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef Rows* rows = &window.rows
    cdef Py_ssize_t count = whole_lanes(window.count), i
    cdef real cap = loss_cap(job)
    cdef real eps = <real>(job.eps * SCALE)
    if job.eps == 0 or is_trusted(job, &job.q):
        fill(rows.limit, count, -INF if both_logits(job) else eps)
        return
    find_log_shares(window, SIDE_PASS, rows.limit)
    if both_logits(job):
        for i in range(count):
            rows.limit[i] = (rows.limit[i] - cap) * window.heat.temperature
    elif job.q.kind == LOGITS:
        for i in range(count):
            rows.limit[i] = eps * (window.sums[WHOLE][i] * EPSILON)
    else:
        for i in range(count):
            rows.limit[i] = eps * (window.sums[WHOLE][i] * rows.q_norm[i] * (ONE / SCALE))


cdef void uncentre(Window* window) noexcept nogil:
    """Start with q as it is, in rows that have their norms."""
    cdef const Job* job = window.job
    cdef Rows* rows = &window.rows
    cdef Py_ssize_t count = whole_lanes(window.count), i
    cdef bint apart
    set_limits(window)
    if both_logits(job):
        for i in range(count):
            apart = lie_apart(rows.p_norm[i], rows.q_norm[i], window.heat)
            rows.centre[i] = pick(apart, ZERO, rows.q_norm[i] - rows.p_norm[i])
            rows.nudge[i] = rows.shift[i] = ZERO
    else:
        fill(rows.centre, count, ONE)
        fill(rows.nudge, count, ZERO)


cdef void recentre(Window* window) noexcept nogil:
    """Move q by what the last pass found its total to be off by."""
    cdef Rows* rows = &window.rows
    cdef Py_ssize_t i
    cdef real p, q, excess, shift, nudge, step
    cdef bint near
    if both_logits(window.job):
        for i in range(whole_lanes(window.count)):
            p, q, excess = window.sums[P_TOTAL][i], window.sums[Q_TOTAL][i], -window.sums[IMBALANCE][i]
            near = magnitude(excess) < HALF * p
            shift = log_of_sum(pick(near, p, ZERO), pick(near, excess, q), p) * window.heat.temperature
            nudge = rows.nudge[i] + shift
            rows.shift[i] += shift
            rows.nudge[i] = lost_in_sum(rows.centre[i], nudge)
            rows.centre[i] += nudge
    else:
        for i in range(whole_lanes(window.count)):
            p, q, excess = window.sums[P_TOTAL][i], window.sums[Q_TOTAL][i], window.sums[IMBALANCE][i]
            near = magnitude(excess) < <real>0.0625 * q
            shift = pick(near, excess, p) / q * (ONE + rows.nudge[i])
            nudge = rows.nudge[i] + shift
            # A nudge that is more than rounding moves into the centre, which leaves it room for finer steps.
            step = pick(magnitude(nudge) > <real>1024 * EPSILON, rows.centre[i] * nudge, ZERO)
            nudge = pick(step == ZERO, nudge, lost_in_sum(rows.centre[i], step) / (rows.centre[i] + step))
            rows.centre[i] = pick(near, rows.centre[i] + step, rows.centre[i] * shift)
            rows.nudge[i] = pick(near, nudge, ZERO)


cdef inline Terms two_tops_term(real a, real b, Row _row, int _variant) noexcept nogil:
    cdef Terms terms = no_terms()
    terms.first, terms.least, terms.most = a + b, -a, b
    return terms


cdef int two_tops_pass(const RowLoop* loop) noexcept nogil:
    return run_row_loop(loop, two_tops_term, NULL, 0, USES_FIRST | USES_LEAST | USES_MOST)


cdef void survey_both(Window* window, const Operand* p, const Operand* q) noexcept nogil:
    """Leaves q's tops in sums[MOST]. Unless both are logits, p's sums are in scratch[0] and q's in sums[ROW_TOTAL]."""
    cdef Rows* rows = &window.rows
    cdef Py_ssize_t i
    if p.kind != LOGITS or q.kind != LOGITS:
        survey(window, p, rows.p_norm)
        memcpy(window.scratch[0], window.sums[ROW_TOTAL], whole_lanes(window.count) * sizeof(real))
        survey(window, q, rows.q_norm)
        return
    sweep_rows(window, two_tops_pass, p, q, SIDE_PASS)
    for i in range(whole_lanes(window.count)):
        rows.p_norm[i], rows.q_norm[i] = -window.sums[LEAST][i], window.sums[MOST][i]
        window.flaws[i] += flaw_in_logits(window.sums[ROW_TOTAL][i], rows.p_norm[i])
        window.flaws[i] += flaw_in_logits(ZERO, rows.q_norm[i])


cdef void survey_pair(Window* window) noexcept nogil:
    survey_both(window, &window.job.p, &window.job.q)
    memcpy(window.rows.pivot, window.sums[MOST], whole_lanes(window.count) * sizeof(real))
    uncentre(window)


cdef void centre_pair(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef Py_ssize_t i
    cdef real p, q
    survey_pair(window)
    if job.p.kind == LOGITS or job.q.kind == LOGITS or job.eps > 0:
        sweep_rows(window, balance_pass, &job.p, &job.q, SIDE_PASS)
    else:  # the surveys have found the totals
        for i in range(whole_lanes(window.count)):
            p, q = window.scratch[0][i] * window.rows.p_norm[i], window.sums[ROW_TOTAL][i] * window.rows.q_norm[i]
            window.sums[P_TOTAL][i], window.sums[Q_TOTAL][i], window.sums[IMBALANCE][i] = p, q, p - q
    recentre(window)


cdef void centre_on_totals(Window* window, const real* p_totals, const real* q_totals) noexcept nogil:
    """centre_pair, for rows whose norms and total weights a gradient has found."""
    cdef Py_ssize_t i
    uncentre(window)
    for i in range(whole_lanes(window.count)):
        window.sums[P_TOTAL][i], window.sums[Q_TOTAL][i] = p_totals[i], q_totals[i]
        window.sums[IMBALANCE][i] = p_totals[i] - q_totals[i]
    recentre(window)


cdef void check_stored(Window* window) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(whole_lanes(window.count)):
        window.sums[Q_TOTAL][i] = window.sums[P_TOTAL][i] - window.sums[IMBALANCE][i]
        window.flaws[i] = (
            flaw_in_probs(window.sums[LEAST][i], window.sums[P_TOTAL][i] * (ONE / SCALE))
            + flaw_in_probs(ZERO, window.sums[Q_TOTAL][i] * (ONE / SCALE))
        )


cdef inline bint accept(Window* window, bint js, bint first) noexcept nogil:
    """Take the values that have kept their digits. Returns whether rows remain."""
    cdef Py_ssize_t i
    cdef real p, q, imbalance, terms, value
    cdef bint sound, due
    for i in range(whole_lanes(window.count)):
        p, q = window.sums[P_TOTAL][i], window.sums[Q_TOTAL][i]
        imbalance, terms = window.sums[IMBALANCE][i], window.sums[TERM_TOTAL][i]
        if js:
            value, imbalance = HALF * terms / (p + q), imbalance / p
            sound = (magnitude(imbalance) <= ACCURACY / 5) & (imbalance * imbalance <= <real>32 * EPSILON * value)
        else:
            value = terms - kl_term(p, q, imbalance)
            sound = value * MOST_CANCELLATION >= terms
            value = value / p
        due = first or window.pending[i]
        window.values[i] = pick(due, pick(sound, value, UNSETTLED), window.values[i])
        window.pending[i] = due & (not sound) & (terms + window.flaws[i] < INF)
    return any_pending(window)


cdef inline Terms disproportion_term(real a, real b, Row row, int _variant) noexcept nogil:
    """0 only if p times q's top is q times p's top, exactly."""
    cdef Terms terms = no_terms()
    cdef real p = a * row.p_norm, q = b * row.q_norm, rounded = p * row.pivot
    terms.first = magnitude(minus_product(rounded, p, row.pivot) - minus_product(rounded, q, row.p_pivot))
    return terms


cdef int disproportion_pass(const RowLoop* loop) noexcept nogil:
    return run_row_loop(loop, disproportion_term, NULL, 0, USES_FIRST)


cdef void settle_proportional(Window* window) noexcept nogil:
    """No centring can show that a divergence is exactly 0, as it is for sparse counts with one class in common."""
    cdef const Job* job = window.job
    cdef Rows* rows = &window.rows
    cdef Py_ssize_t i
    if job.p.kind == LOGITS or job.q.kind == LOGITS or job.eps > 0:
        return
    find_tops(window, &job.p, rows.p_pivot)
    find_tops(window, &job.q, rows.pivot)
    for i in range(whole_lanes(window.count)):
        rows.p_pivot[i] *= rows.p_norm[i] * (ONE / SCALE)
        rows.pivot[i] *= rows.q_norm[i] * (ONE / SCALE)
    sweep_rows(window, disproportion_pass, &job.p, &job.q, SIDE_PASS)
    for i in range(whole_lanes(window.count)):
        window.values[i] = pick(window.pending[i] & (window.sums[DISPROPORTION][i] == ZERO), ZERO, window.values[i])


cdef inline void refine(Window* window, Pass centred, bint js) noexcept nogil:
    cdef int _attempt
    for _attempt in range(1, ATTEMPTS):
        recentre(window)
        sweep_rows(window, centred, &window.job.p, &window.job.q, SIDE_PASS)
        if not accept(window, js, False):
            return
    settle_proportional(window)


cdef inline void trust_terms(Window* window, real factor) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(whole_lanes(window.count)):
        window.values[i] = window.sums[TERM_TOTAL][i] * (factor / SCALE)


cdef inline void settle_stored(Window* window, Pass centred, bint js) noexcept nogil:
    """After one pass over probabilities, only rows whose totals differ enough to cost digits need another."""
    if not window.job.check:
        trust_terms(window, <real>0.25 if js else ONE)
        return
    check_stored(window)
    if accept(window, js, True):
        fill(window.rows.p_norm, whole_lanes(window.count), SCALE)
        fill(window.rows.q_norm, whole_lanes(window.count), SCALE)
        uncentre(window)
        refine(window, centred, js)
