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
    HOLDS_THREE = 128
    OUTRUNS_MEMORY = 256  # reads p alone, so quickly that it pays to ask for it in streams
    ACROSS = 512
    GATHERS = 1024

cdef enum:
    DEPTH = CHUNK // LANES  # steps in a strip along a row

# Variants of a term, known at compile time.
cdef enum:
    P_LOGITS = 1
    Q_LOGITS = 2

cdef struct Strips:
    Tile p
    Tile q
    Py_ssize_t lines
    Py_ssize_t steps
    int tail  # lanes in one further, partial step
    bint across
    bint gathers
    bint continues  # a bundle, whose earlier chunks are in the partials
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


cdef inline void spread_rows(LaneRows* lanes, const Rows* rows, Py_ssize_t line, int width) noexcept nogil:
    cdef Py_ssize_t lane, row
    for lane in range(width):
        row = line * width + lane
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
    LaneTerms* sums, const real* p, Py_ssize_t p_lane, const real* q, Py_ssize_t q_lane, int slots,
    const LaneRows* rows, Term term, int variant, int live,
    Holding* holding, Py_ssize_t step, int fields,
) noexcept nogil:
    cdef int lane, row
    cdef bint counts, gathers = slots & GATHERS
    cdef Terms terms
    for lane in range(LANES):
        row = lane if slots & ACROSS else 0
        terms = term(
            lane_of(p, lane, p_lane, gathers), lane_of(q, lane, q_lane, gathers),
            Row(rows.p_norm[row], rows.q_norm[row], rows.pivot[row],
                rows.centre[row], rows.nudge[row], rows.limit[row]),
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


cdef inline void keep(real* kept, bint continues, int slots, int slot, const real* lanes) noexcept nogil:
    cdef int lane
    for lane in range(LANES if slots & (1 << slot) else 0):
        kept[lane] = combine(slot, kept[lane], lanes[lane]) if continues else lanes[lane]


cdef inline void keep_all(
    const Strips* strips, Py_ssize_t bundle, bint continues, int slots, const LaneTerms* sums
) noexcept nogil:
    keep(strips.partials[FIRST] + bundle * LANES, continues, slots, FIRST, sums.first)
    keep(strips.partials[SECOND] + bundle * LANES, continues, slots, SECOND, sums.second)
    keep(strips.partials[THIRD] + bundle * LANES, continues, slots, THIRD, sums.third)
    keep(strips.partials[FOURTH] + bundle * LANES, continues, slots, FOURTH, sums.fourth)
    keep(strips.partials[LEAST] + bundle * LANES, continues, slots, LEAST, sums.least)
    keep(strips.partials[MOST] + bundle * LANES, continues, slots, MOST, sums.most)


cdef inline void ask_for_tiles(const Strips* strips, const char* p, const char* q, int slots) noexcept nogil:
    if slots & OUTRUNS_MEMORY and slots & (ACROSS | GATHERS) != ACROSS:  # else loading sets the pace
        ask_in_streams(p, strips.p.ahead_block)
    else:
        prefetch(p)
    if slots & ACROSS or not slots & OUTRUNS_MEMORY:
        prefetch(q)


cdef inline bint is_pending(const Strips* strips, Py_ssize_t line, bint across) noexcept nogil:
    cdef int32_t any_pending = 0
    cdef int lane
    if strips.pending == NULL:
        return True
    if not across:
        return strips.pending[line]
    for lane in range(LANES):
        any_pending |= strips.pending[line * LANES + lane]
    return any_pending


cdef inline void run_lines(const Strips* strips, Term term, Finish finish, int variant, int slots) noexcept nogil:
    cdef bint across = slots & ACROSS, gathers = slots & GATHERS
    cdef Py_ssize_t per_line = 1 if across else (strips.steps + (strips.tail > 0) - 1) // DEPTH + 1
    cdef Py_ssize_t bundles = (per_line - 1) // (BUNDLE // CHUNK) + 1, bundle, line, strip, steps, step
    cdef int lane, tail
    cdef int fields = 0 if finish == NULL else 2 if slots & HOLDS_TWO else 3 if slots & HOLDS_THREE else 4
    cdef real held_a[NARROW * LANES]
    cdef real held_b[NARROW * LANES]
    cdef real held_c[NARROW * LANES]
    cdef real held_d[NARROW * LANES]
    cdef Holding holding = Holding(&held_a[0], &held_b[0], &held_c[0], &held_d[0])
    cdef Py_ssize_t p_lane = strips.p.lane_step, q_lane = strips.q.lane_step
    cdef LaneRows rows
    cdef LaneTerms sums, late_sums
    # Offsets, because clang cannot tell that a moving pointer is not into the sums.
    cdef const real* p = strips.p.data
    cdef const real* q = strips.q.data
    cdef Py_ssize_t p_at, p_step = 1 if gathers else strips.p.pitch if across else LANES
    cdef Py_ssize_t q_at, q_step = 1 if gathers else strips.q.pitch if across else LANES
    cdef const char* p_ahead
    cdef const char* q_ahead
    for line in range(strips.lines):
        if not is_pending(strips, line, across):
            continue
        spread_rows(&rows, strips.rows, line, LANES if across else 1)
        p_at = line * (LANES * p_lane if across else strips.p.pitch)
        q_at = line * (LANES * q_lane if across else strips.q.pitch)
        p_ahead, q_ahead = strips.p.ahead + line * strips.p.ahead_line, strips.q.ahead + line * strips.q.ahead_line
        for strip in range(per_line):
            clear(&sums)
            steps = strips.steps if across else min(DEPTH, strips.steps - strip * DEPTH)
            for step in range(steps):
                ask_for_tiles(strips, p_ahead, q_ahead, slots)
                take_step(&sums, p + p_at + step * p_step, p_lane, q + q_at + step * q_step, q_lane, slots,
                          &rows, term, variant, LANES, &holding, step, fields)
                p_ahead, q_ahead = p_ahead + strips.p.ahead_step, q_ahead + strips.q.ahead_step
            p_at, q_at = p_at + steps * p_step, q_at + steps * q_step
            tail = strips.tail & (LANES - 1) if strip == per_line - 1 and not across else 0
            if tail:
                ask_for_tiles(strips, p_ahead, q_ahead, slots)
                take_step(&sums, p + p_at, p_lane, q + q_at, q_lane, slots,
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
            bundle = line * bundles + strip // (BUNDLE // CHUNK)
            if strips.continues if across else strip % (BUNDLE // CHUNK) > 0:
                keep_all(strips, bundle, True, slots, &sums)
            else:
                keep_all(strips, bundle, False, slots, &sums)


cdef inline int run_strips(const Strips* strips, Term term, Finish finish, int variant, int slots) noexcept nogil:
    if strips.across:
        run_lines(strips, term, finish, variant, slots | ACROSS)
    else:
        run_lines(strips, term, finish, variant, slots)
    return slots


cdef inline int run_gathering(const Strips* strips, Term term, Finish finish, int variant, int slots) noexcept nogil:
    if LANES == 8 and strips.gathers:
        run_lines(strips, term, finish, variant, slots | ACROSS | GATHERS)
        return slots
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
