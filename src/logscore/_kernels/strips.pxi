# The one hot loop of every row formula: LANES independent accumulators step through two tiles.
# A line is one row (lanes along it) or LANES rows (lanes across them); a strip is one CHUNK of a line.

cdef struct Terms:
    real first  # these four are summed
    real second
    real third
    real fourth
    real least
    real most
    Held held  # for a Finish, if the term has one

cdef enum:
    USES_FIRST = 1
    USES_SECOND = 2
    USES_THIRD = 4
    USES_FOURTH = 8
    USES_LEAST = 16
    USES_MOST = 32
    HOLDS_TWO = 64  # the Finish reads only held.a and held.b
    GATHERS = 128

# Variants of a term, known at compile time.
cdef enum:
    P_LOGITS = 1
    Q_LOGITS = 2

cdef struct Strips:
    Tile p
    Tile q
    Py_ssize_t p_line, p_step, q_line, q_step
    Py_ssize_t lines
    Py_ssize_t steps
    Py_ssize_t depth  # steps in a strip
    int tail  # lanes in one further, partial step
    bint across
    bint gathers
    int variant
    const Rows* rows
    const int32_t* pending  # NULL: every row
    real* partials[SLOTS]

ctypedef Terms (*Term)(real a, real b, Row row, int variant) noexcept nogil
ctypedef Terms (*Finish)(Held held, Terms sums, int variant) noexcept nogil  # a second half, which adds to the sums
ctypedef int (*Pass)(const Strips* strips) noexcept nogil  # returns the slots that it uses

cdef struct LaneRows:
    real p_norm[LANES]
    real q_norm[LANES]
    real pivot[LANES]
    real centre[LANES]
    real nudge[LANES]
    real limit[LANES]

cdef struct LaneTerms:
    real first[LANES]
    real second[LANES]
    real third[LANES]
    real fourth[LANES]
    real least[LANES]
    real most[LANES]


cdef inline void spread_rows(LaneRows* lanes, const Rows* rows, Py_ssize_t first, int step) noexcept nogil:
    cdef Py_ssize_t lane, row
    for lane in range(LANES):
        row = first + lane * step
        lanes.p_norm[lane], lanes.q_norm[lane] = rows.p_norm[row], rows.q_norm[row]
        lanes.pivot[lane], lanes.centre[lane] = rows.pivot[row], rows.centre[row]
        lanes.nudge[lane], lanes.limit[lane] = rows.nudge[row], rows.limit[row]


cdef inline void clear(LaneTerms* sums) noexcept nogil:
    cdef int lane
    for lane in range(LANES):
        sums.first[lane] = sums.second[lane] = sums.third[lane] = sums.fourth[lane] = ZERO
        sums.least[lane], sums.most[lane] = INF, -INF


cdef inline void add_sums(LaneTerms* sums, int lane, Terms terms, int live) noexcept nogil:
    # Adding -0 changes nothing, so the compiler drops the sums that a term leaves alone.
    cdef bint counts = live == LANES or <real>lane < <real>live
    sums.first[lane] += pick(counts, terms.first, -ZERO)
    sums.second[lane] += pick(counts, terms.second, -ZERO)
    sums.third[lane] += pick(counts, terms.third, -ZERO)
    sums.fourth[lane] += pick(counts, terms.fourth, -ZERO)


cdef inline real lane_of(const real* values, int lane, Py_ssize_t step, bint gathers) noexcept nogil:
    # Read as integers, gathered values are seen not to be the sums, which can then stay in registers.
    return from_bits((<const word*>values)[lane * step]) if gathers else values[lane]


cdef inline void take_step(
    LaneTerms* sums, const real* p, Py_ssize_t p_lane, const real* q, Py_ssize_t q_lane, bint gathers,
    const LaneRows* rows, Term term, int variant, int live,
    Holding* holding, Py_ssize_t step, int fields,
) noexcept nogil:
    cdef int lane
    cdef bint counts
    cdef Terms terms
    for lane in range(LANES):
        terms = term(
            lane_of(p, lane, p_lane, gathers), lane_of(q, lane, q_lane, gathers),
            Row(rows.p_norm[lane], rows.q_norm[lane], rows.pivot[lane],
                rows.centre[lane], rows.nudge[lane], rows.limit[lane]),
            variant,
        )
        add_sums(sums, lane, terms, live)
        counts = live == LANES or <real>lane < <real>live
        sums.least[lane] = at_most(sums.least[lane], pick(counts, terms.least, INF))
        sums.most[lane] = at_least(sums.most[lane], pick(counts, terms.most, -INF))
        hold(holding, step * LANES + lane, terms.held, fields)


cdef inline void finish_step(
    LaneTerms* sums, Finish finish, int variant, int live, const Holding* holding, Py_ssize_t step
) noexcept nogil:
    cdef int lane
    cdef bint counts
    cdef Terms old = no_terms(), new
    for lane in range(LANES):
        old.first, old.second = sums.first[lane], sums.second[lane]
        old.third, old.fourth = sums.third[lane], sums.fourth[lane]
        new = finish(held_at(holding, step * LANES + lane), old, variant)
        counts = live == LANES or <real>lane < <real>live
        sums.first[lane], sums.second[lane] = pick(counts, new.first, old.first), pick(counts, new.second, old.second)
        sums.third[lane], sums.fourth[lane] = pick(counts, new.third, old.third), pick(counts, new.fourth, old.fourth)


cdef inline void keep(const Strips* strips, int slots, int slot, Py_ssize_t strip, const real* lanes) noexcept nogil:
    cdef real* kept = strips.partials[slot] + strip * LANES
    cdef int lane
    if slots & (1 << slot):
        for lane in range(LANES):
            kept[lane] = lanes[lane]


cdef inline bint is_pending(const Strips* strips, Py_ssize_t line) noexcept nogil:
    cdef int32_t any_pending = 0
    cdef int lane
    if strips.pending == NULL:
        return True
    if not strips.across:
        return strips.pending[line]
    for lane in range(LANES):
        any_pending |= strips.pending[line * LANES + lane]
    return any_pending


cdef inline int run_strips(const Strips* strips, Term term, Finish finish, int variant, int slots) noexcept nogil:
    cdef Py_ssize_t per_line = (strips.steps + (strips.tail > 0) + strips.depth - 1) // strips.depth
    cdef Py_ssize_t line, strip, steps, step
    cdef int lane, tail
    cdef int fields = 0 if finish == NULL else 2 if slots & HOLDS_TWO else 4
    cdef real held_a[NARROW * LANES]
    cdef real held_b[NARROW * LANES]
    cdef real held_c[NARROW * LANES]
    cdef real held_d[NARROW * LANES]
    cdef Holding holding = Holding(&held_a[0], &held_b[0], &held_c[0], &held_d[0])
    cdef Py_ssize_t p_lane = strips.p.lane_step, q_lane = strips.q.lane_step
    cdef bint gathers = slots & GATHERS
    cdef LaneRows rows
    cdef LaneTerms sums, late_sums
    # Offsets, because clang cannot tell that a moving pointer is not into the sums.
    cdef const real* p = strips.p.data
    cdef const real* q = strips.q.data
    cdef Py_ssize_t p_at, q_at, p_step = strips.p_step, q_step = strips.q_step
    cdef const char* p_ahead
    cdef const char* q_ahead
    per_line = max(per_line, 1)
    for line in range(strips.lines):
        if not is_pending(strips, line):
            continue
        if strips.across:
            spread_rows(&rows, strips.rows, line * LANES, 1)
        else:
            spread_rows(&rows, strips.rows, line, 0)
        p_at, p_ahead = line * strips.p_line, strips.p.ahead + line * strips.p.ahead_line
        q_at, q_ahead = line * strips.q_line, strips.q.ahead + line * strips.q.ahead_line
        for strip in range(per_line):
            clear(&sums)
            steps = min(strips.depth, strips.steps - strip * strips.depth)
            for step in range(steps):
                prefetch(p_ahead)
                prefetch(q_ahead)
                take_step(&sums, p + p_at + step * p_step, p_lane, q + q_at + step * q_step, q_lane, gathers,
                          &rows, term, variant, LANES, &holding, step, fields)
                p_ahead, q_ahead = p_ahead + strips.p.ahead_step, q_ahead + strips.q.ahead_step
            p_at, q_at = p_at + steps * p_step, q_at + steps * q_step
            tail = strips.tail & (LANES - 1) if strip == per_line - 1 else 0
            if tail:
                prefetch(p_ahead)
                prefetch(q_ahead)
                take_step(&sums, p + p_at, p_lane, q + q_at, q_lane, gathers,
                          &rows, term, variant, tail, &holding, steps, fields)
            if finish != NULL:
                clear(&late_sums)  # apart from `sums`, each set can stay in registers through its own loop
                for step in range(steps):
                    finish_step(&late_sums, finish, variant, LANES, &holding, step)
                if tail:
                    finish_step(&late_sums, finish, variant, tail, &holding, steps)
                for lane in range(LANES):
                    sums.first[lane] += late_sums.first[lane]
                    sums.second[lane] += late_sums.second[lane]
                    sums.third[lane] += late_sums.third[lane]
                    sums.fourth[lane] += late_sums.fourth[lane]
            keep(strips, slots, FIRST, line * per_line + strip, sums.first)
            keep(strips, slots, SECOND, line * per_line + strip, sums.second)
            keep(strips, slots, THIRD, line * per_line + strip, sums.third)
            keep(strips, slots, FOURTH, line * per_line + strip, sums.fourth)
            keep(strips, slots, LEAST, line * per_line + strip, sums.least)
            keep(strips, slots, MOST, line * per_line + strip, sums.most)
    return slots


cdef inline int run_gathering(const Strips* strips, Term term, Finish finish, int variant, int slots) noexcept nogil:
    if LANES == 8 and strips.gathers:
        return run_strips(strips, term, finish, variant, slots | GATHERS)
    return run_strips(strips, term, finish, variant, slots)


cdef inline int run_for_kinds(const Strips* strips, Term term, Finish finish, int slots) noexcept nogil:
    """Compile a term once for each pair of kinds."""
    if strips.variant == 0:
        return run_strips(strips, term, finish, 0, slots)
    if strips.variant == P_LOGITS:
        return run_strips(strips, term, finish, P_LOGITS, slots)
    if strips.variant == Q_LOGITS:
        return run_strips(strips, term, finish, Q_LOGITS, slots)
    return run_strips(strips, term, finish, P_LOGITS | Q_LOGITS, slots)


cdef inline int run_for_kind(const Strips* strips, Term term, Finish finish, int slots) noexcept nogil:
    """The same for a term that reads one operand."""
    if strips.variant == 0:
        return run_strips(strips, term, finish, 0, slots)
    return run_strips(strips, term, finish, P_LOGITS | Q_LOGITS, slots)


cdef inline Terms no_terms() noexcept nogil:
    return Terms(-ZERO, -ZERO, -ZERO, -ZERO, ZERO, ZERO, Held(ZERO, ZERO, ZERO, ZERO))
