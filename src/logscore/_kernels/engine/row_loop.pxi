# The row loop, which every pass of every row formula runs: LANES independent accumulators step through two tiles.
# A line is one row (lanes along it) or LANES rows (lanes across them), and is taken a CHUNK at a time.
# Needs loading, window.
# Writes the partials that it is pointed at.

cdef struct Terms:
    # What one class adds to each slot of its row: `first` to sums[FIRST], and so on.
    real first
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
    OUTRUNS_MEMORY = 256  # reads p alone, so quickly that it pays to prefetch it in streams
    ACROSS = 512
    GATHERS = 1024
    HEATED = 2048  # also in the variant that a Finish is given
    KEEPS = 4096  # held.a and held.b, as the Finish returns them, for write_kept_slopes
    HOLDS_FIVE = 8192  # from its first part
    STARTS_EARLY = 16384  # the term is too long even for two halves, so it is first called as EARLY, for its `held`
    IN_BFLOAT16 = 32768  # the tiles are, and their pitch counts such items
    IN_FLOAT16 = 65536
    P_IS_MARKS = 131072  # and so stays as it is

cdef enum:
    DEPTH = CHUNK // LANES  # steps in a chunk along a row

# Variants of a term, known at compile time.
cdef enum:
    P_LOGITS = 1
    Q_LOGITS = 2
    EARLY = 64

cdef struct RowLoop:
    Tile p
    Tile q
    real* kept  # laid out as a tile, with each held.b KEPT after its held.a
    Py_ssize_t kept_pitch
    Py_ssize_t lines
    Py_ssize_t steps
    int tail  # lanes in one further, partial step
    bint across
    bint gathers
    int halves  # IN_BFLOAT16, IN_FLOAT16 or 0
    bint continues  # a bundle, whose earlier chunks are in the partials
    int variant
    Heat heat
    const Rows* rows
    const int32_t* pending  # NULL: every row
    real* partials[SLOTS]

ctypedef Terms (*Term)(real a, real b, Row row, int variant) noexcept nogil
ctypedef Terms (*Finish)(Held held, Terms sums, int variant) noexcept nogil  # a second half, which adds to the sums
ctypedef int (*Pass)(const RowLoop* loop) noexcept nogil  # returns the slots that it uses

cdef struct LaneRows:
    real p_norm[LANES]
    real q_norm[LANES]
    real pivot[LANES]
    real p_pivot[LANES]
    real centre[LANES]
    real nudge[LANES]
    real shift[LANES]
    real limit[LANES]

cdef struct LaneTerms:
    real first[LANES]
    real second[LANES]
    real third[LANES]
    real fourth[LANES]
    real least[LANES]
    real most[LANES]


cdef inline target combine(int slot, target a, target b) noexcept nogil:
    if slot == LEAST:
        return b if b < a else a
    if slot == MOST:
        return b if b > a else a
    return a + b


cdef inline void spread_rows(LaneRows* lanes, const Rows* rows, Py_ssize_t line, int width) noexcept nogil:
    cdef Py_ssize_t lane, row
    for lane in range(width):
        row = line * width + lane
        lanes.p_norm[lane], lanes.q_norm[lane] = rows.p_norm[row], rows.q_norm[row]
        lanes.pivot[lane], lanes.centre[lane] = rows.pivot[row], rows.centre[row]
        lanes.p_pivot[lane], lanes.shift[lane] = rows.p_pivot[row], rows.shift[row]
        lanes.nudge[lane], lanes.limit[lane] = rows.nudge[row], rows.limit[row]


cdef inline void clear(LaneTerms* sums) noexcept nogil:
    cdef int lane
    for lane in range(LANES):
        sums.first[lane] = sums.second[lane] = sums.third[lane] = sums.fourth[lane] = ZERO
        sums.least[lane], sums.most[lane] = INF, -INF


cdef inline void add_terms(LaneTerms* sums, int lane, Terms terms, int live, int slots) noexcept nogil:
    # Adding -0 changes nothing, so the compiler also drops the sums that only a Finish adds to.
    cdef bint counts = live == LANES or <real>lane < <real>live
    if slots & USES_FIRST:
        sums.first[lane] += pick(counts, terms.first, -ZERO)
    if slots & USES_SECOND:
        sums.second[lane] += pick(counts, terms.second, -ZERO)
    if slots & USES_THIRD:
        sums.third[lane] += pick(counts, terms.third, -ZERO)
    if slots & USES_FOURTH:
        sums.fourth[lane] += pick(counts, terms.fourth, -ZERO)
    if slots & USES_LEAST:
        sums.least[lane] = at_most(sums.least[lane], pick(counts, terms.least, INF))
    if slots & USES_MOST:
        sums.most[lane] = at_least(sums.most[lane], pick(counts, terms.most, -INF))


cdef inline real lane_of(const real* values, int lane, Py_ssize_t step, bint gathers) noexcept nogil:
    # Read as integers, gathered values are seen not to be the sums, which can then stay in registers.
    return from_bits((<const word*>values)[lane * step]) if gathers else values[lane]


cdef inline const real* step_at(const real* data, Py_ssize_t at, int slots, real* widened) noexcept nogil:
    cdef const uint16_t* halves = <const uint16_t*>data + at
    cdef int lane
    if slots & IN_BFLOAT16:
        for lane in range(LANES):
            widened[lane] = from_bfloat16(halves[lane])
    elif slots & IN_FLOAT16:
        widen_eight(halves, <float*>widened)
        widen_eight(halves + 8, <float*>widened + 8)
    else:
        return data + at
    return widened


cdef inline void take_step(
    LaneTerms* sums, const real* p, Py_ssize_t p_at, Py_ssize_t p_lane, const real* q, Py_ssize_t q_at,
    Py_ssize_t q_lane, int slots, const LaneRows* rows, Heat heat, word plane, Term term, int variant, int live,
    Holding* holding, Py_ssize_t step, int fields,
) noexcept nogil:
    cdef int lane, row
    cdef bint gathers = slots & GATHERS
    cdef Terms terms
    cdef real p_lanes[LANES]
    cdef real q_lanes[LANES]
    p, q = step_at(p, p_at, 0 if slots & P_IS_MARKS else slots, p_lanes), step_at(q, q_at, slots, q_lanes)
    for lane in range(LANES):
        row = lane if slots & ACROSS else 0
        terms = term(
            lane_of(p, lane, p_lane, gathers), lane_of(q, lane, q_lane, gathers),
            Row(rows.p_norm[row], rows.q_norm[row], rows.pivot[row], rows.p_pivot[row],
                rows.centre[row], rows.nudge[row], rows.shift[row], rows.limit[row], heat,
                held_at(holding, step * LANES + lane), plane),
            variant,
        )
        add_terms(sums, lane, terms, live, slots)
        hold(holding, step * LANES + lane, terms.held, fields)


cdef inline void finish_step(
    LaneTerms* sums, Finish finish, int variant, int live, const Holding* holding, Py_ssize_t step,
    bint keeps, real* kept,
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
        if keeps:
            kept[lane], kept[KEPT + lane] = new.held.a, new.held.b


cdef inline void keep(real* kept, bint continues, int slots, int slot, const real* lanes) noexcept nogil:
    cdef int lane
    for lane in range(LANES if slots & (1 << slot) else 0):
        kept[lane] = combine(slot, kept[lane], lanes[lane]) if continues else lanes[lane]


cdef inline void keep_all(
    const RowLoop* loop, Py_ssize_t bundle, bint continues, int slots, const LaneTerms* sums
) noexcept nogil:
    keep(loop.partials[FIRST] + bundle * LANES, continues, slots, FIRST, sums.first)
    keep(loop.partials[SECOND] + bundle * LANES, continues, slots, SECOND, sums.second)
    keep(loop.partials[THIRD] + bundle * LANES, continues, slots, THIRD, sums.third)
    keep(loop.partials[FOURTH] + bundle * LANES, continues, slots, FOURTH, sums.fourth)
    keep(loop.partials[LEAST] + bundle * LANES, continues, slots, LEAST, sums.least)
    keep(loop.partials[MOST] + bundle * LANES, continues, slots, MOST, sums.most)


cdef inline void prefetch_tiles(const RowLoop* loop, const char* p, const char* q, int slots) noexcept nogil:
    if slots & OUTRUNS_MEMORY and slots & (ACROSS | GATHERS) != ACROSS:  # else loading sets the pace
        prefetch_in_streams(p, loop.p.ahead_block)
    else:
        prefetch(p)
    if slots & ACROSS or not slots & OUTRUNS_MEMORY:
        prefetch(q)


cdef inline bint is_pending(const RowLoop* loop, Py_ssize_t line, bint across) noexcept nogil:
    cdef int32_t any_pending = 0
    cdef int lane
    if loop.pending == NULL:
        return True
    if not across:
        return loop.pending[line]
    for lane in range(LANES):
        any_pending |= loop.pending[line * LANES + lane]
    return any_pending


cdef inline void run_lines(const RowLoop* loop, Term term, Finish finish, int variant, int slots) noexcept nogil:
    cdef bint across = slots & ACROSS, gathers = slots & GATHERS
    cdef Py_ssize_t per_line = 1 if across else (loop.steps + (loop.tail > 0) - 1) // DEPTH + 1
    cdef Py_ssize_t bundles = (per_line - 1) // (BUNDLE // CHUNK) + 1, bundle, line, chunk, steps, step
    cdef int lane, tail
    cdef int most = 5 if slots & HOLDS_FIVE else 4
    cdef int fields = 0 if finish == NULL else 2 if slots & HOLDS_TWO else 3 if slots & HOLDS_THREE else most
    fields = min(fields, 4) if slots & STARTS_EARLY else fields
    cdef real held_a[IN_ORDER * LANES]
    cdef real held_b[IN_ORDER * LANES]
    cdef real held_c[IN_ORDER * LANES]
    cdef real held_d[IN_ORDER * LANES]
    cdef real held_e[IN_ORDER * LANES]
    cdef Holding holding = Holding(&held_a[0], &held_b[0], &held_c[0], &held_d[0], &held_e[0])
    cdef Py_ssize_t p_lane = loop.p.lane_step, q_lane = loop.q.lane_step
    cdef LaneRows rows
    cdef Heat heat = known_heat(loop.heat, slots & HEATED)
    cdef word plane = loop.p.plane
    cdef LaneTerms sums, late_sums
    # Offsets, because clang cannot tell that a moving pointer is not into the sums.
    cdef const real* p = loop.p.data
    cdef const real* q = loop.q.data
    cdef Py_ssize_t p_at, p_step = 1 if gathers else loop.p.pitch if across else LANES
    cdef Py_ssize_t q_at, q_step = 1 if gathers else loop.q.pitch if across else LANES
    cdef real* kept = loop.kept
    cdef Py_ssize_t kept_at, kept_step = loop.kept_pitch if across else LANES
    cdef const char* p_ahead
    cdef const char* q_ahead
    for line in range(loop.lines):
        if not is_pending(loop, line, across):
            continue
        spread_rows(&rows, loop.rows, line, LANES if across else 1)
        p_at = line * (LANES * p_lane if across else loop.p.pitch)
        q_at = line * (LANES * q_lane if across else loop.q.pitch)
        p_ahead, q_ahead = loop.p.ahead + line * loop.p.ahead_line, loop.q.ahead + line * loop.q.ahead_line
        for chunk in range(per_line):
            clear(&sums)
            steps = loop.steps if across else min(DEPTH, loop.steps - chunk * DEPTH)
            tail = loop.tail & (LANES - 1) if chunk == per_line - 1 and not across else 0
            for step in range(steps + (tail > 0) if slots & STARTS_EARLY else 0):
                take_step(&sums, p, p_at + step * p_step, p_lane, q, q_at + step * q_step, q_lane,
                          slots & (ACROSS | GATHERS), &rows, heat, plane, term, variant | EARLY, LANES,
                          &holding, step, most)
            for step in range(steps):
                prefetch_tiles(loop, p_ahead, q_ahead, slots)
                take_step(&sums, p, p_at + step * p_step, p_lane, q, q_at + step * q_step, q_lane, slots,
                          &rows, heat, plane, term, variant, LANES, &holding, step, fields)
                p_ahead, q_ahead = p_ahead + loop.p.ahead_step, q_ahead + loop.q.ahead_step
            if tail:
                prefetch_tiles(loop, p_ahead, q_ahead, slots)
                take_step(&sums, p, p_at + steps * p_step, p_lane, q, q_at + steps * q_step, q_lane, slots,
                          &rows, heat, plane, term, variant, tail, &holding, steps, fields)
            p_at, q_at = p_at + steps * p_step, q_at + steps * q_step
            if finish != NULL:
                clear(&late_sums)  # apart from `sums`, each set can stay in registers through its own loop
                kept_at = line * LANES if across else line * loop.kept_pitch + chunk * CHUNK
                for step in range(steps):
                    finish_step(&late_sums, finish, variant | slots & HEATED, LANES, &holding, step,
                                slots & KEEPS, kept + kept_at + step * kept_step)
                if tail:
                    finish_step(&late_sums, finish, variant | slots & HEATED, tail, &holding, steps,
                                slots & KEEPS, kept + kept_at + steps * kept_step)
                for lane in range(LANES):
                    sums.first[lane] += late_sums.first[lane]
                    sums.second[lane] += late_sums.second[lane]
                    sums.third[lane] += late_sums.third[lane]
                    sums.fourth[lane] += late_sums.fourth[lane]
            bundle = line * bundles + chunk // (BUNDLE // CHUNK)
            if loop.continues if across else chunk % (BUNDLE // CHUNK) > 0:
                keep_all(loop, bundle, True, slots, &sums)
            else:
                keep_all(loop, bundle, False, slots, &sums)


cdef inline int run_row_loop(const RowLoop* loop, Term term, Finish finish, int variant, int slots) noexcept nogil:
    if loop.across:
        run_lines(loop, term, finish, variant, slots | ACROSS)
    else:
        run_lines(loop, term, finish, variant, slots)
    return slots


cdef inline int run_widening(const RowLoop* loop, Term term, Finish finish, int variant, int slots) noexcept nogil:
    if sizeof(real) == 4 and loop.halves == IN_BFLOAT16:
        run_lines(loop, term, finish, variant, slots | IN_BFLOAT16)
    elif sizeof(real) == 4 and HAS_F16C and loop.halves == IN_FLOAT16:
        run_lines(loop, term, finish, variant, slots | IN_FLOAT16)
    else:
        run_row_loop(loop, term, finish, variant, slots)
    return slots


cdef inline int run_gathering(const RowLoop* loop, Term term, Finish finish, int variant, int slots) noexcept nogil:
    if LANES == 8 and loop.gathers:
        run_lines(loop, term, finish, variant, slots | ACROSS | GATHERS)
        return slots
    return run_widening(loop, term, finish, variant, slots)


cdef inline int run_on_logits(const RowLoop* loop, Term term, Finish finish, int variant, int slots) noexcept nogil:
    """Compile a term once more, so that only a call with a temperature pays for it."""
    if loop.heat.applies:
        return run_row_loop(loop, term, finish, variant, slots | HEATED)
    return run_row_loop(loop, term, finish, variant, slots)


cdef inline int run_gathering_logits(const RowLoop* loop, Term term, Finish finish, int slots) noexcept nogil:
    if loop.heat.applies:
        return run_gathering(loop, term, finish, Q_LOGITS, slots | HEATED)
    return run_gathering(loop, term, finish, Q_LOGITS, slots)


cdef inline int run_for_logits(const RowLoop* loop, Term term, Finish finish, int slots) noexcept nogil:
    """Compile a term once for each pair of kinds that has logits."""
    if loop.variant == P_LOGITS:
        return run_on_logits(loop, term, finish, P_LOGITS, slots)
    if loop.variant == Q_LOGITS:
        return run_on_logits(loop, term, finish, Q_LOGITS, slots)
    return run_on_logits(loop, term, finish, P_LOGITS | Q_LOGITS, slots)


cdef inline int run_for_kinds(const RowLoop* loop, Term term, Finish finish, int slots) noexcept nogil:
    """And for the pair that has none."""
    if loop.variant == 0:
        return run_row_loop(loop, term, finish, 0, slots)
    return run_for_logits(loop, term, finish, slots)


cdef inline int run_for_kind(const RowLoop* loop, Term term, Finish finish, int slots) noexcept nogil:
    """The same for a term that reads one operand."""
    if loop.variant == 0:
        return run_row_loop(loop, term, finish, 0, slots)
    return run_on_logits(loop, term, finish, P_LOGITS | Q_LOGITS, slots)


cdef inline Terms only_held(Held held) noexcept nogil:
    return Terms(-ZERO, -ZERO, -ZERO, -ZERO, ZERO, ZERO, held)


cdef inline Terms no_terms() noexcept nogil:
    return only_held(two_held(ZERO, ZERO))
