# Gradients by the logits of the row p that an expectation is taken under: that of cross-entropy and KL by p, and that
# of JS by either side. With c the derivative by a class's probability, the slope is p (c - the mean of c under p).
#
# c is measured from p's largest class t, where it is then exactly 0, so a confident row keeps its digits. With
# d = log(q / p) - log(q[t] / p[t]) and s = q[t] / (p[t] + q[t]), c is
#     cross-entropy: -log(q / q[t]),    KL: -d,    JS: -log(1 - s + s exp(d)) / 2.
# Needs loading, window, row_loop, sweep, gradient_loop, rows, pairs, divergence.
# Writes every field of rows, inverses and means. rows.pivot is q[t]. But for JS, rows.limit is a factor of every c.

cdef enum:
    WEIGHTED_COSTS = SECOND

cdef enum Cost:
    # Variants, beside Q_LOGITS.
    CROSS_ENTROPY_COST = 4
    KL_COST = 8
    JS_COST = 16


cdef inline real log_ratio_over(
    real a, real a_base, real b, real b_base, Row row, bint logits, real unit
) noexcept nogil:
    """log(q / p) of a class, less that of the class whose values are the bases; times `unit`."""
    if logits:
        return ((b - b_base) - (a - a_base)) * unit * row.heat.inverse
    cdef real weight = at_least(b * row.q_norm, tiny), base = at_least(b_base * row.q_norm, tiny)
    cdef word exponent = exponent_between(weight, base)
    cdef real near = from_bits(bits_of(base) + exponent)
    # The whole octaves meet the logits in their unit, where they cancel exactly.
    cdef real octaves = mul_add(log_of_exponent(exponent), <real>1.4426950408889634, ROUNDER) - ROUNDER
    cdef real gap = mul_add(octaves, row.heat.octave_low, mul_add(octaves, row.heat.octave_high, a_base - a))
    cdef real ratio = finish_log(two_held((weight - near) / (weight + near), gap * row.heat.inverse))
    return pick(b > ZERO, ratio * unit, -INF) + pick(b_base > ZERO, ZERO, INF)


cdef inline real log_ratio_to_top(real a, real b, Row row, bint logits, real unit) noexcept nogil:
    if not logits:
        return log_ratio_over(a, row.p_norm, b, row.pivot, row, False, unit)
    row.q_norm, row.nudge = row.pivot, ZERO
    return centred_log_ratio(a, b, row) * unit * row.heat.inverse


cdef inline Held begin_js_cost(real a, real b, Row row, bint logits) noexcept nogil:
    """Holds an exponential in `c` and `d`, and the ratio in `e`.

    Reads q's largest value from rows.p_pivot. rows.shift is log((1 - s) P / Q).
    """
    cdef real d = log_ratio_to_top(a, b, row, logits, ONE)
    # Unless d is small, s exp(d) is found without s, which may have underflowed.
    cdef real far = log_ratio_over(a, row.p_norm, b, row.p_pivot, row, logits, ONE) + row.shift
    cdef Exponential parts = split_exp(pick(magnitude(d) < ONE, d, at_most(EXP_RANGE, far)), 0)
    return Held(ZERO, ZERO, parts.power, parts.r, d)


cdef inline Held continue_js_cost(Row row) noexcept nogil:
    """Reads s from rows.nudge."""
    cdef Exponential parts = Exponential(row.early.c, row.early.d)
    cdef bint near = magnitude(row.early.e) < ONE
    cdef real excess = pick(near, row.nudge * expm1_of(parts), whole_exp(parts) - row.nudge)
    cdef bint small = near | (excess > -HALF)
    return begin_log_of_sum(pick(small, ONE, ZERO), pick(small, excess, whole_exp(parts) + row.limit), ONE)


cdef inline Held begin_cost(real a, real b, Row row, int variant) noexcept nogil:
    """Holds the two parts of the class's weight in `a` and `b`."""
    cdef Held held = no_terms().held
    cdef Exponential weight = split_weight(a - row.p_norm, SCALE_BITS, row.heat)
    if variant & JS_COST:
        held = begin_js_cost(a, b, row, variant & Q_LOGITS)
    elif variant & KL_COST:
        held.c = log_ratio_to_top(a, b, row, variant & Q_LOGITS, -row.limit)
    else:
        held.c = log_ratio_over(ZERO, ZERO, b, row.pivot, row, variant & Q_LOGITS, -row.limit)
    if sizeof(real) == 4:
        weight = with_lost_depth(weight, a, weight.power > ZERO, row)
    held.a, held.b = weight.power, weight.r
    return held


cdef inline Terms mean_cost_term(real a, real b, Row row, int variant) noexcept nogil:
    if variant & EARLY or not variant & JS_COST:
        return only_held(begin_cost(a, b, row, variant))
    cdef Held logarithm = continue_js_cost(row)
    return only_held(Held(row.early.a, row.early.b, logarithm.a, logarithm.b, ZERO))


cdef inline Terms finish_mean_cost(Held held, Terms sums, int variant) noexcept nogil:
    cdef real weight = held.a * exp_of_rest(held.b, True)
    cdef real cost = -HALF * finish_log(two_held(held.c, held.d)) if variant & JS_COST else held.c
    sums.held.a, sums.held.b = pick(weight > ZERO, weight * cost, ZERO), weight
    sums.first += weight
    sums.second += sums.held.a
    return sums


cdef inline int run_mean_cost(const RowLoop* loop, Cost cost) noexcept nogil:
    cdef int slots = USES_FIRST | USES_SECOND | HEATED | KEEPS
    slots |= STARTS_EARLY | HOLDS_FIVE if cost == JS_COST else HOLDS_THREE
    if loop.variant & Q_LOGITS:
        return run_row_loop(loop, mean_cost_term, finish_mean_cost, cost | Q_LOGITS, slots)
    return run_row_loop(loop, mean_cost_term, finish_mean_cost, cost, slots)


cdef int mean_cross_entropy_cost_pass(const RowLoop* loop) noexcept nogil:
    return run_mean_cost(loop, CROSS_ENTROPY_COST)


cdef int mean_kl_cost_pass(const RowLoop* loop) noexcept nogil:
    return run_mean_cost(loop, KL_COST)


cdef int mean_js_cost_pass(const RowLoop* loop) noexcept nogil:
    return run_mean_cost(loop, JS_COST)


cdef inline Terms at_top_term(real a, real b, Row row, int _variant) noexcept nogil:
    cdef Terms terms = no_terms()
    terms.most = pick(a == row.p_norm, b, -INF)
    return terms


cdef int at_top_pass(const RowLoop* loop) noexcept nogil:
    return run_row_loop(loop, at_top_term, NULL, 0, USES_MOST)


cdef void centre_on_top(Window* window, const Operand* p, const Operand* q) noexcept nogil:
    cdef Rows* rows = &window.rows
    cdef Py_ssize_t count = whole_lanes(window.count), i
    cdef real offset
    survey_both(window, p, q)
    memcpy(rows.p_pivot, window.sums[MOST], count * sizeof(real))
    sweep_rows(window, at_top_pass, p, q, SIDE_PASS)
    for i in range(count):
        rows.pivot[i] = window.sums[MOST][i]
        offset = rows.pivot[i] - rows.p_norm[i]
        rows.centre[i] = pick(lie_apart(rows.p_norm[i], rows.pivot[i], window.heat), ZERO, offset)


cdef void find_mean_costs(Window* window, Pass run, const Operand* p, const Operand* q) noexcept nogil:
    cdef Py_ssize_t i
    sweep_rows(window, run, p, q, MAIN_PASS)
    for i in range(whole_lanes(window.count)):
        window.inverses[i] = ONE / window.sums[P_TOTAL][i]
        window.means[i] = -window.sums[WEIGHTED_COSTS][i] * window.inverses[i]


cdef void write_log_slopes(Window* window, Pass mean) noexcept nogil:
    """Of cross-entropy or KL, whose costs have no bound."""
    cdef const Job* job = window.job
    cdef real* units = window.rows.limit
    cdef Py_ssize_t count = whole_lanes(window.count), i
    cdef word overflows = 0
    centre_on_top(window, &job.p, &job.q)
    fill(units, count, ONE)
    find_mean_costs(window, mean, &job.p, &job.q)
    for i in range(window.count):  # as where q masks a class with the lowest float
        units[i] = pick(magnitude(window.sums[WEIGHTED_COSTS][i]) < HALF * LARGEST_POWER, ONE, SHRINK)
        overflows |= (units[i] < ONE) & (window.factors[i] != ZERO)
    if overflows:
        find_mean_costs(window, mean, &job.p, &job.q)
        for i in range(count):
            window.inverses[i] /= units[i]
    write_kept_slopes(window, mean, &job.p, &job.q)


cdef void write_js_slopes(Window* window, const Operand* p, const Operand* q) noexcept nogil:
    """Leaves the total weights in scratch. rows.limit is 1 - s here, which cannot be had from an s near 1."""
    cdef Rows* rows = &window.rows
    cdef Py_ssize_t count = whole_lanes(window.count), i
    cdef bint logits = q.kind == LOGITS
    cdef real p_share, q_share, q_scale
    centre_on_top(window, p, q)
    fill(rows.limit, count, -INF)
    sweep_rows(window, balance_pass, p, q, SIDE_PASS)
    for i in range(count):
        window.scratch[0][i], window.scratch[1][i] = window.sums[P_TOTAL][i], window.sums[Q_TOTAL][i]
        p_share, q_scale = SCALE / window.sums[P_TOTAL][i], ONE / window.sums[Q_TOTAL][i]
        q_share = q_scale * weight_of(rows.pivot[i], rows.q_norm[i], logits, window.heat)
        rows.nudge[i], rows.limit[i] = q_share / (p_share + q_share), p_share / (p_share + q_share)
        rows.shift[i] = log_ratio(q_scale * weight_of(rows.p_pivot[i], rows.q_norm[i], logits, window.heat),
                                  p_share + q_share)
    find_mean_costs(window, mean_js_cost_pass, p, q)
    write_kept_slopes(window, mean_js_cost_pass, p, q)
