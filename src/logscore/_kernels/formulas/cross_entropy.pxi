# Cross-entropy, -sum p log q, and the terms that entropy shares. With t the largest class of q,
#     -log q[i] = log(q[t] / q[i]) - log q[t]:
# the class's gap to the top, and the top's own loss. Neither is negative, so nothing cancels.
# Gaps between logits are summed in their own unit, and a temperature divides the sum.
# Needs loading, window, row_loop, sweep, careful, rows.
# Writes the norms, rows.pivot, rows.shift and rows.limit.

cdef enum:
    P_WEIGHT = FIRST
    WEIGHTED_GAPS = SECOND
    BELOW_TOP = THIRD  # the weight of q's classes other than its largest
    AT_TOP = FOURTH  # and of those that are tied with it
    USES_CROSS_ENTROPY = USES_FIRST | USES_SECOND | USES_THIRD | USES_FOURTH | USES_LEAST

# The one pass over stored probabilities. A class *leads* if it has over half of q, and the others are the *rest*.
cdef enum:
    Q_SUM = FIRST
    Q_REST = SECOND
    P_REST = THIRD
    WEIGHTED_LOGS = FOURTH  # of the rest
    P_LEAD = MOST


cdef inline Terms with_share_of_q(Terms terms, real b, Row row, bint logits) noexcept nogil:
    """Sums what log_share needs: the classes other than q's largest, and those that are tied with it.

    For logits, the weight's power of two and the rest of its exponent are held.
    """
    cdef Exponential parts = split_weight(b - row.q_norm, SCALE_BITS, row.heat)
    cdef real weight = parts.power if logits else b * row.q_norm
    cdef real other = pick(b == row.pivot, ZERO, weight)
    terms.fourth = weight - other
    if logits:
        terms.held.a, terms.held.b, terms.held.c = other, parts.r, weight
    else:
        terms.third = other
    return terms


cdef inline Terms finish_share_of_q(Held held, Terms sums, int variant) noexcept nogil:
    if variant & Q_LOGITS:
        sums.third = mul_add(held.a, exp_of_rest(held.b, variant & HEATED), sums.third)
        sums.held.a, sums.held.b = held.c * exp_of_rest(held.b, variant & HEATED), held.d  # q and p, for a gradient
    return sums


cdef inline real gap_to_top(real b, Row row, bint logits) noexcept nogil:
    return row.q_norm - b if logits else log_ratio(row.pivot * row.q_norm, at_least(b * row.q_norm, tiny))


cdef inline Terms cross_entropy_term(real a, real b, Row row, int variant) noexcept nogil:
    cdef real p = weight_of(a, row.p_norm, variant & P_LOGITS, row.heat)
    cdef real gap = gap_to_top(b, row, variant & Q_LOGITS), depth, widest
    cdef Terms terms = no_terms()
    if not variant & Q_LOGITS:
        gap = pick(b * row.q_norm == ZERO, INF, gap)
    gap = at_most(gap + row.shift, row.limit)
    terms.first, terms.second, terms.least = p, pick(p > ZERO, p * gap, ZERO), a
    terms.held.d = a
    if variant & P_LOGITS:
        depth = row.p_norm - a
        widest = pick(is_out_of_reach(depth * row.heat.inverse), at_least(depth, LARGEST), WIDEST_GAP)
        terms.second = pick(gap > widest, INF, terms.second)
    elif variant & Q_LOGITS and sizeof(real) == 4:  # a float64 label this small lost its digits on loading
        terms.second = pick((gap > <real>1e4) & (a > ZERO) & (a < TINY), INF, terms.second)
    return with_share_of_q(terms, b, row, variant & Q_LOGITS)


cdef int cross_entropy_pass(const RowLoop* loop) noexcept nogil:
    return run_for_kinds(loop, cross_entropy_term, finish_share_of_q, USES_CROSS_ENTROPY | HOLDS_TWO)


cdef void find_pivots(Window* window) noexcept nogil:
    cdef Py_ssize_t count = whole_lanes(window.count)
    survey_q(window)
    if is_trusted(window.job, &window.job.q):
        fill(window.rows.pivot, count, ONE)


cdef inline real pivot_weight(const Window* window, bint logits, Py_ssize_t i) noexcept nogil:
    return pick(logits, SCALE, window.rows.pivot[i] * window.rows.q_norm[i])


cdef inline Terms stored_log_term(real a, real b, Row _row, int same) noexcept nogil:
    """At most one class of a valid row leads. Its logarithm could cancel that of the total, so it is left out."""
    cdef bint leads = b > <real>0.52
    cdef real p_lead = pick(leads, a, ZERO), q_rest = pick(leads, ZERO, b)
    cdef Held held = begin_log_of_sum(as_stored(b), -ZERO, SCALE)
    held.c = q_rest if same else a - p_lead  # the logarithm's weight, through which a NaN reaches a sum
    if same:
        return Terms(b, q_rest, -ZERO, -ZERO, b, ZERO, held)
    return Terms(b, q_rest, held.c, -ZERO, suspicion(a, as_stored(b)), p_lead, held)


cdef inline Terms finish_weighted_log(Held held, Terms sums, int _variant) noexcept nogil:
    sums.fourth = mul_add(held.c, finish_log(held), sums.fourth)
    return sums


cdef int stored_cross_entropy_pass(const RowLoop* loop) noexcept nogil:
    cdef int slots = USES_FIRST | USES_SECOND | USES_THIRD | USES_FOURTH | USES_LEAST | USES_MOST | HOLDS_THREE
    return run_gathering(loop, stored_log_term, finish_weighted_log, False, slots)


cdef inline void finish_stored_logs(Window* window, bint same) noexcept nogil:
    """Checks and scores probabilities from that one pass. `same` is for entropy."""
    cdef Py_ssize_t count = whole_lanes(window.count), i
    cdef real q, q_rest, q_lead, p_rest, p_lead
    for i in range(count):
        p_rest = window.sums[Q_REST if same else P_REST][i]
        window.values[i] = mul_add(p_rest, log_ratio(window.sums[Q_SUM][i], ONE), ZERO - window.sums[WEIGHTED_LOGS][i])
    for i in range(count):
        q, q_rest = window.sums[Q_SUM][i], window.sums[Q_REST][i]
        p_lead, p_rest = q - q_rest if same else window.sums[P_LEAD][i], q_rest if same else window.sums[P_REST][i]
        q_lead = at_least(q - q_rest, HALF)
        window.values[i] = mul_add(p_lead, log_of_sum(q_lead, q_rest, q_lead), window.values[i]) / (p_lead + p_rest)
        window.flaws[i] += flaw_in_probs(ZERO, q) + (ZERO if same else flaw_in_probs(ZERO, p_lead + p_rest))
    if not same:
        examine_suspects(window, window.values)
    for i in range(count):
        window.flaws[i] += flaw_unless(window.sums[LEAST][i] >= ZERO)


cdef void cross_entropy(Window* window) noexcept nogil:
    cross_entropy_by(window, cross_entropy_pass)


cdef void cross_entropy_by(Window* window, Pass run) noexcept nogil:
    cdef const Job* job = window.job
    if is_as_stored(job) and job.check:
        sweep_rows(window, stored_cross_entropy_pass, &job.p, &job.q, ONLY_PASS)
        finish_stored_logs(window, False)
        return
    cdef Py_ssize_t count = whole_lanes(window.count), i
    cdef bint p_trusted = is_trusted(job, &job.p), q_logits = job.q.kind == LOGITS
    cdef bint adds_share = not is_trusted(job, &job.q)
    cdef Heat heat = window.heat if q_logits else no_heat()  # of the gaps
    cdef real others, share
    if job.p.kind == PROBS:
        fill(window.rows.p_norm, count, SCALE)
    else:
        survey(window, &job.p, window.rows.p_norm)
    find_pivots(window)
    fill(window.rows.limit, count, loss_cap(job) * heat.temperature)
    if job.eps > 0 and adds_share:
        # The cap applies to both parts together, so the share is needed first.
        find_log_shares(window, SIDE_PASS, window.rows.shift)
        for i in range(count):
            window.rows.shift[i] *= heat.temperature
        adds_share = False
    else:
        fill(window.rows.shift, count, ZERO)
    sweep_rows(window, run, &job.p, &job.q, MAIN_PASS)
    for i in range(count):
        others = window.sums[BELOW_TOP][i]
        share = log_share(pivot_weight(window, q_logits, i), others, others + window.sums[AT_TOP][i])
        window.values[i] = (
            window.sums[WEIGHTED_GAPS][i] / pick(p_trusted, SCALE, window.sums[P_WEIGHT][i]) * heat.inverse
            + pick(adds_share, share, ZERO)
        )
    if job.p.kind == PROBS and job.check:
        for i in range(count):
            window.flaws[i] += flaw_in_probs(window.sums[LEAST][i], window.sums[P_WEIGHT][i] * (ONE / SCALE))
    settle_infinities(window)


cdef double expected_loss(const Side* p, const Side* q) noexcept nogil:
    cdef Sum total = Sum(0, 0)
    cdef Py_ssize_t i
    cdef double a
    for i in range(p.classes):
        if stops_at(p, i):
            break
        a = stored(p, i)
        if not is_absent(p, a):
            add_to(&total, expected_gap(p, q, a, stored(q, i), 0))
    return value_of(total)


cdef double careful_cross_entropy(const Job* job, Py_ssize_t sample, int32_t _code) noexcept nogil:
    cdef Side p, q
    return expected_loss(&p, &q) if read_q(&q, job, sample) and read_side(&p, job, &job.p, sample) else UNSETTLED
