# Runs a pass over every class of a window, and leaves each row's results in window.sums.
# Needs loading, window, tiles, row_loop.
# Writes sums, totals, partials and kept.

cdef enum PassRole:
    SIDE_PASS
    MAIN_PASS  # a formula's slowest, which prefetches the next window so that memory arrives while it computes
    ONLY_PASS  # a main pass with none before it, made with run_gathering, or run_widening if p is LISTED

cdef struct Sweep:
    const Window* window
    Pass run
    const Operand* p
    const Operand* q
    bint read_ahead
    bint gathers

cdef struct Wave:
    # Segments that threads share.
    const Sweep* sweep
    Py_ssize_t first
    double* results
    Py_ssize_t slots


cdef inline double identity(int slot) noexcept nogil:
    return INF if slot == LEAST else -INF if slot == MOST else ZERO


cdef inline real fold_quarter(int slot, const real* lanes, Py_ssize_t step) noexcept nogil:
    """Every fourth lane."""
    cdef real pair = combine(slot, lanes[0], lanes[(LANES // 2) * step])
    if LANES == 8:
        return pair
    return combine(slot, pair, combine(slot, lanes[4 * step], lanes[12 * step]))


cdef inline real fold_four(int slot, real a, real b, real c, real d) noexcept nogil:
    return combine(slot, combine(slot, a, b), combine(slot, c, d))


cdef inline void fold_as(int slot, const real* lanes, Py_ssize_t step, Py_ssize_t count, output folded) noexcept nogil:
    cdef real quarters[4 * PITCH]
    cdef Py_ssize_t i, lane
    if step == 1:
        for i in range(count):
            for lane in range(4):
                quarters[4 * i + lane] = fold_quarter(slot, lanes + i * LANES + lane, 1)
        for i in range(whole_lanes(count)):
            folded[i] = fold_four(slot, quarters[4 * i], quarters[4 * i + 1], quarters[4 * i + 2], quarters[4 * i + 3])
    else:
        for i in range(whole_lanes(count)):
            folded[i] = fold_four(
                slot,
                fold_quarter(slot, lanes + i, step), fold_quarter(slot, lanes + i + step, step),
                fold_quarter(slot, lanes + i + 2 * step, step), fold_quarter(slot, lanes + i + 3 * step, step),
            )


cdef void fold(int slot, const real* lanes, Py_ssize_t step, Py_ssize_t count, real* folded) noexcept nogil:
    """Combine the LANES accumulators, `step` apart, of each of `count` bundles."""
    if slot == LEAST:
        fold_as(LEAST, lanes, step, count, folded)
    elif slot == MOST:
        fold_as(MOST, lanes, step, count, folded)
    else:
        fold_as(FIRST, lanes, step, count, folded)


cdef inline void carry_as(
    int slot, const real* folded, Py_ssize_t bundles, Py_ssize_t rows, double* totals
) noexcept nogil:
    cdef Py_ssize_t row, bundle
    cdef double total
    if bundles == 1:
        for row in range(rows):
            totals[row] = combine(slot, totals[row], <double>folded[row])
        return
    for row in range(rows):
        total = totals[row]
        for bundle in range(bundles):
            total = combine(slot, total, <double>folded[row * bundles + bundle])
        totals[row] = total


cdef void carry(int slot, const real* folded, Py_ssize_t bundles, Py_ssize_t rows, double* totals) noexcept nogil:
    """Add each row's bundles to its total, in order and in float64."""
    if slot == LEAST:
        carry_as(LEAST, folded, bundles, rows, totals)
    elif slot == MOST:
        carry_as(MOST, folded, bundles, rows, totals)
    else:
        carry_as(FIRST, folded, bundles, rows, totals)


cdef inline Py_ssize_t pitch_of_kept(const Window* window) noexcept nogil:
    return whole_lanes(window.count) | LANES if window.job.across else whole_lanes(window.job.classes)


cdef inline bint keeps_whole_rows(const Window* window) noexcept nogil:
    return pitch_of_kept(window) * (window.job.classes if window.job.across else window.count) <= KEPT


cdef inline real* kept_from(const Window* window, Py_ssize_t first_class, Window* scratch) noexcept nogil:
    """Where the rows are too long, each tile takes the place of the last."""
    if not keeps_whole_rows(window):
        return scratch.kept
    return <real*>window.kept + first_class * (pitch_of_kept(window) if window.job.across else 1)


cdef inline int halves_of(const Sweep* sweep) noexcept nogil:
    """The type that the pass could widen by itself, or 0."""
    cdef const Job* job = sweep.window.job
    if sizeof(real) > 4 or job.across or not sweep.gathers:
        return 0
    return IN_BFLOAT16 if job.q.dtype == BFLOAT16 else IN_FLOAT16 if job.q.dtype == FLOAT16 and HAS_F16C else 0


cdef void load_tiles(
    RowLoop* loop, const Sweep* sweep, Window* scratch, Py_ssize_t first_class, Py_ssize_t classes
) noexcept nogil:
    cdef const Window* window = sweep.window
    cdef const Job* job = window.job
    loop.gathers = sweep.gathers and can_gather(window, sweep.p) and can_gather(window, sweep.q)
    loop.halves = halves_of(sweep)
    if loop.halves and not (
        plan_halves(&loop.q, window, sweep.q, first_class, classes)
        and (sweep.p.kind == LISTED or plan_halves(&loop.p, window, sweep.p, first_class, classes))
    ):
        loop.halves = 0
    if loop.gathers:
        plan_gather(&loop.p, window, sweep.p)
        plan_gather(&loop.q, window, sweep.q)
    else:
        if sweep.p.kind == LISTED:
            loop.p = load_marks(window, first_class, scratch)[0]
        elif not loop.halves:
            loop.p = load_tile(window, sweep.p, first_class, classes, scratch)[0]
        if not loop.halves:
            loop.q = load_tile(window, sweep.q, first_class, classes, scratch)[0]
    # In short rows of logits, picking the next window's pivots would otherwise wait for memory.
    if sweep.gathers and not job.across and not (sweep.q.kind == LOGITS and job.classes <= 512):
        plan_close_prefetch(&loop.p, sweep.p, job.classes)
        plan_close_prefetch(&loop.q, sweep.q, job.classes)
    loop.p.ahead_block = STREAMED_BLOCK if sweep.gathers and is_one_stream(job, sweep.p) else 1
    if not sweep.read_ahead:
        loop.p.ahead, loop.p.ahead_line, loop.p.ahead_step = <const char*>loop, 0, 0
    if not sweep.read_ahead or sweep.p == sweep.q:
        loop.q.ahead, loop.q.ahead_line, loop.q.ahead_step = <const char*>loop, 0, 0
    if sweep.read_ahead and job.labels.data != NULL and job.classes <= NARROW:
        # Short rows' labels are a stream worth prefetching too.
        loop.q.ahead_line = LANES * job.labels.strides[0]
        loop.q.ahead_step = loop.q.ahead_line // classes
        loop.q.ahead = address_of(&job.labels, window.start) + window.count * job.labels.strides[0]
    loop.across, loop.continues = job.across, False
    loop.variant = (P_LOGITS if sweep.p.kind == LOGITS else 0) | (Q_LOGITS if sweep.q.kind == LOGITS else 0)
    loop.rows, loop.heat = &window.rows, window.heat
    loop.kept, loop.kept_pitch = kept_from(window, first_class, scratch), pitch_of_kept(window)
    loop.pending = NULL
    if not window.all_pending:
        loop.pending = <int32_t*>window.pending
    if job.across:
        loop.lines, loop.steps, loop.tail = whole_lanes(window.count) // LANES, classes, 0
    else:
        loop.lines, loop.steps, loop.tail = window.count, classes // LANES, classes % LANES


cdef inline void plan_lane_prefetch(
    Tile* tile, const Window* window, const Operand* operand, Py_ssize_t first_class, Py_ssize_t lane
) noexcept nogil:
    """A window of long rows outgrows the cache, so every pass prefetches the columns that it will need next."""
    cdef bint in_place = is_in_place(tile, operand)
    cdef Py_ssize_t column = first_class + (lane + CHUNK if not in_place else lane + 1 if lane + 1 < LANES else CHUNK)
    tile.ahead = address_of(operand, window.start) + column * operand.class_stride
    if column >= window.job.classes:
        tile.ahead += window.count * operand.strides[0] - (first_class + CHUNK) * operand.class_stride
    tile.ahead_line, tile.ahead_step = LANES * operand.strides[0], LANES * operand.class_stride


cdef int sweep_chunk_across(
    const Sweep* sweep, RowLoop* loop, Py_ssize_t first_class, Py_ssize_t classes, Py_ssize_t step
) noexcept nogil:
    """Take the classes that each lane would take along the row, and leave their partials `step` apart."""
    cdef Py_ssize_t lane, p_pitch = loop.p.pitch, q_pitch = loop.q.pitch, pitch = loop.kept_pitch
    cdef int slot, slots = 0
    loop.p.pitch, loop.q.pitch, loop.kept_pitch = p_pitch * LANES, q_pitch * LANES, pitch * LANES
    for lane in range(LANES):
        plan_lane_prefetch(&loop.p, sweep.window, sweep.p, first_class, lane)
        plan_lane_prefetch(&loop.q, sweep.window, sweep.q, first_class, lane)
        loop.steps = (classes - lane + LANES - 1) // LANES
        slots = sweep.run(loop)
        loop.p.data += p_pitch
        loop.q.data += q_pitch
        loop.kept += pitch
        for slot in range(SLOTS):
            loop.partials[slot] += step
    return slots


cdef int sweep_bundles(
    const Sweep* sweep, Window* scratch, Py_ssize_t first_class, Py_ssize_t classes, real (*folded)[PITCH]
) noexcept nogil:
    """For rows longer than NARROW: one bundle across them, or a segment along. Leaves a value per row and bundle."""
    cdef RowLoop loop
    cdef bint across = sweep.window.job.across
    cdef Py_ssize_t rows = sweep.window.count, step = whole_lanes(rows) | LANES if across else 1, done = 0, width
    cdef int slot, slots = 0
    while done < classes:
        width = min(CHUNK, classes - done) if across else classes
        load_tiles(&loop, sweep, scratch, first_class + done, width)
        loop.continues = done > 0
        for slot in range(SLOTS):
            loop.partials[slot] = scratch.partials[slot]
        slots = sweep_chunk_across(sweep, &loop, first_class + done, width, step) if across else sweep.run(&loop)
        done += width
    for slot in range(SLOTS):
        if slots & (1 << slot):
            fold(slot, scratch.partials[slot], step, rows * ((classes + BUNDLE - 1) // BUNDLE), folded[slot])
    return slots


cdef int sweep_segment(const Sweep* sweep, Window* scratch, Py_ssize_t segment) noexcept nogil:
    """Leaves each row's results in scratch.totals."""
    cdef const Job* job = sweep.window.job
    cdef Py_ssize_t rows = sweep.window.count, bundles = (job.classes + BUNDLE - 1) // BUNDLE, row, classes
    cdef Py_ssize_t start = bundles * segment // job.segments * BUNDLE
    cdef Py_ssize_t stop = min(bundles * (segment + 1) // job.segments * BUNDLE, job.classes)
    cdef int slot, slots = 0
    for slot in range(SLOTS):
        for row in range(rows):
            scratch.totals[slot][row] = identity(slot)
    while start < stop:
        classes = min(stop - start, BUNDLE if job.across else SEGMENT)
        if sweep.p.kind == LISTED:
            classes = min(classes, MARKS - start % MARKS)
        slots = sweep_bundles(sweep, scratch, start, classes, scratch.sums)
        for slot in range(SLOTS):
            if slots & (1 << slot):
                carry(slot, scratch.sums[slot], (classes + BUNDLE - 1) // BUNDLE, rows, scratch.totals[slot])
        start += classes
    return slots


cdef void sweep_segments(const Sweep* sweep, Window* window) noexcept nogil:
    """Segments are added up in their own order, whichever thread took them."""
    cdef const Job* job = window.job
    cdef Py_ssize_t rows = window.count, size = SLOTS * rows, first = 0, wave, i, row
    cdef double results[4 * SLOTS * TILE_ROWS]
    cdef Sum totals[SLOTS * TILE_ROWS]
    cdef Wave shared
    cdef int slot, slots = 0
    for slot in range(SLOTS):
        for row in range(rows):
            totals[slot * rows + row] = Sum(identity(slot), 0)
    while first < job.segments and not is_stopped(job.watch):
        wave = min(job.segments - first, 4 * TILE_ROWS // rows)
        if job.segment_threads > 1:
            shared = Wave(sweep, first, &results[0], 0)
            job.watch.share(segment_task, &shared, wave, job.segment_threads, job.watch)
            if is_stopped(job.watch):  # some results are missing
                break
            slots = shared.slots
        else:
            for i in range(wave):
                slots = keep_segment(sweep, window, first + i, results + i * size)
        for i in range(wave):
            for row in range(LEAST * rows):
                add_to(totals + row, results[i * size + row])
            for row in range(LEAST * rows, size):
                slot = LEAST if row < MOST * rows else MOST
                totals[row].high = combine(slot, totals[row].high, results[i * size + row])
        first += wave
    for slot in range(SLOTS):
        if slots & (1 << slot):
            for row in range(rows):
                window.sums[slot][row] = <real>value_of(totals[slot * rows + row])


cdef void segment_task(void* context, int thread, Py_ssize_t task) noexcept nogil:
    cdef Wave* wave = <Wave*>context
    cdef const Window* window = wave.sweep.window
    cdef double* results = wave.results + task * SLOTS * window.count
    cdef int slots = keep_segment(wave.sweep, window_of(window.job, thread), wave.first + task, results)
    if task == 0:
        wave.slots = slots


cdef int keep_segment(const Sweep* sweep, Window* scratch, Py_ssize_t segment, double* results) noexcept nogil:
    cdef Py_ssize_t rows = sweep.window.count, row
    cdef int slot, slots = 0 if is_stopped(sweep.window.job.watch) else sweep_segment(sweep, scratch, segment)
    for slot in range(SLOTS):
        for row in range(rows):
            results[slot * rows + row] = scratch.totals[slot][row]
    return slots


cdef inline void skip_classes(Tile* tile, Py_ssize_t classes) noexcept nogil:
    """Of a tile whose lanes run across rows."""
    tile.data += classes * tile.pitch
    tile.ahead += classes * tile.ahead_step


cdef void sweep_rows(Window* window, Pass run, const Operand* p, const Operand* q, PassRole role) noexcept nogil:
    cdef const Job* job = window.job
    cdef Sweep sweep = Sweep(window, run, p, q, role != SIDE_PASS, role == ONLY_PASS)
    cdef RowLoop loop
    cdef Py_ssize_t row, block
    cdef int slot, slots
    if job.classes <= NARROW:
        load_tiles(&loop, &sweep, window, 0, job.classes)
        for slot in range(SLOTS):
            loop.partials[slot] = window.sums[slot]
        loop.steps = min(job.classes, IN_ORDER)
        run(&loop)
        for block in range(1, (job.classes - 1) // IN_ORDER + 1):
            skip_classes(&loop.p, IN_ORDER)
            skip_classes(&loop.q, IN_ORDER)
            loop.kept += IN_ORDER * loop.kept_pitch
            loop.steps, loop.continues = min(job.classes - block * IN_ORDER, IN_ORDER), True
            run(&loop)
    elif job.classes <= BUNDLE:
        sweep_bundles(&sweep, window, 0, job.classes, window.sums)
    elif job.segments == 1:
        slots = sweep_segment(&sweep, window, 0)
        for slot in range(SLOTS):
            if slots & (1 << slot):
                for row in range(window.count):
                    window.sums[slot][row] = <real>window.totals[slot][row]
    else:
        sweep_segments(&sweep, window)


cdef inline bint runs_across(const Operand* operand) noexcept nogil:
    """Whether neighbouring samples lie closer in memory than neighbouring classes, as in Fortran order."""
    if operand.data == NULL or operand.shape[0] < 8:
        return False
    return 0 < distance(operand.strides[0]) < distance(operand.class_stride)


cdef void plan(Job* job) noexcept nogil:
    cdef Py_ssize_t classes = job.classes
    job.segments = (classes + SEGMENT - 1) // SEGMENT
    job.across = classes <= NARROW or runs_across(&job.p) or runs_across(&job.q)
    if not job.formula.reads_rows:
        job.window_size = WINDOW
    elif classes <= NARROW:
        job.window_size = min(WINDOW, (2048 // classes + 15) // 16 * 16)
        if job.backward != NULL:  # slopes are written a class at a time, which needs longer runs
            job.window_size = max(job.window_size, 112)
    elif job.across:
        job.window_size = min(TILE_ROWS, max(64, whole_lanes(job.samples // 8)))
    else:
        job.window_size = min(64, max(1, SEGMENT // classes))
