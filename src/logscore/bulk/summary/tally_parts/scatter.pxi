# Adds a task whose samples are in several groups. One visit sums each code's values and their squares. If the spread
# would cancel in those, a second visit sums the deviations from each code's mean.
# Needs columns, moments, worst, scoring, block.

cdef enum:
    LONGEST_RUN = 256  # samples that are added one after another, which bounds the rounding
    MOST_LOST = 256  # the factor by which a sum of squares may cancel
    CONCENTRATION = 2  # its place in a row


cdef inline double* row_of(Task task, Py_ssize_t code) noexcept nogil:
    return task.rows + code * task.block.layout.width


cdef inline Moments* moments_of(Task task, Py_ssize_t code, const Column* column) noexcept nogil:
    return <Moments*>(row_of(task, code) + column.offset)


cdef inline const double* earlier_row(Task task, Py_ssize_t code) noexcept nogil:
    """The group's own row, which the task's will join."""
    return task.block.rows + <Py_ssize_t>task.block.members.groups[code] * task.block.layout.width


cdef inline Slot* slots_of(Task task, const Pass* step) noexcept nogil:
    return task.slots + (step - task.block.passes) * task.block.rows_per_task


cdef void plan_passes(Block* block) noexcept:
    """One for each SPREAD column, whose spare sums serve the other columns as far as they go."""
    cdef const Layout* layout = &block.layout
    cdef bint weighted = layout.weights.data != NULL
    cdef int lane = RUN_SUMS if weighted else 2, at = 0, offset, i
    cdef Pass* step
    for i in range(layout.count):
        if layout.columns[i].role & SPREAD:
            step, offset = &block.passes[block.pass_count], layout.columns[i].offset
            step.spread, step.sources[2], step.sources[3] = i, i, i
            step.offsets[:] = [offset, offset + 3, offset + 2 if weighted else -1, 1 if weighted and i == 0 else -1]
            block.pass_count += 1
    cdef int spread_passes = block.pass_count
    at = spread_passes - 1 if weighted else 0
    for i in range(layout.count + weighted):  # the weights come last; weighted, they give the concentration
        if i < layout.count and layout.columns[i].role & SPREAD:
            continue
        if lane == RUN_SUMS:
            at += 1
            lane = 2 if at < spread_passes else 0
        step = &block.passes[at]
        if at == block.pass_count:
            step.spread, step.sources[:], step.offsets[:] = -1, [i, i, i, i], [-1, -1, -1, -1]
            block.pass_count += 1
        step.sources[lane], step.offsets[lane] = i, layout.columns[i].offset if i < layout.count else CONCENTRATION
        lane += 1


cdef void end_run(Slot* slot, double* row, const Pass* step) noexcept nogil:
    cdef int i
    for i in range(RUN_SUMS):
        if step.offsets[i] >= 0:
            row[step.offsets[i]] += slot.run[i]
    if step.spread == 0:
        (<Head*>row).count += LONGEST_RUN - slot.room
    memset(slot.run, 0, sizeof(slot.run))
    slot.room = LONGEST_RUN


cdef inline void add_to_run(
    Task task, const Pass* step, Slot* slot, double a, double b, double c, double d
) noexcept nogil:
    add_four(slot.run, a, b, c, d)
    slot.room -= 1
    if not likely(slot.room != 0):
        end_run(slot, row_of(task, slot - slots_of(task, step)), step)


cdef inline void set_bar(Task task, Slot* slot, Py_ssize_t code, const Column* column) noexcept nogil:
    cdef const Block* block = task.block
    cdef const Heap* heap
    cdef double bar
    slot.bar = moments_of(task, code, column).most
    if column.role & RANKED and block.worst:
        heap = heap_of(block, task.thread, code)
        bar = bar_of(heap, block.worst)
        if heap.size and heap.samples[0].index >= block.origin.index + task.start:  # a tie could win
            bar = nextafter(bar, -INFINITY)
        slot.bar = at_most(slot.bar, bar)


cdef void add_record(
    Task task, const Column* column, Slot* slot, Py_ssize_t code, Py_ssize_t place, double x
) noexcept nogil:
    cdef Block* block = task.block
    cdef Moments* moments = moments_of(task, code, column)
    cdef Sample sample = Sample(x, block.origin.index + place, block.origin.serial + place)
    slot.least, moments.most = at_most(slot.least, x), at_least(moments.most, x)
    if column.role & RANKED and x > slot.bar and not offer(heap_of(block, task.thread, code), block.worst, sample):
        block.out_of_memory = True
    set_bar(task, slot, code, column)


cdef inline void add_deviation(
    Task task, const Pass* step, Slot* slot, const double** x, bint weighted, Py_ssize_t i, uint16_t* records,
    Py_ssize_t* listed
) noexcept nogil:
    """`x` holds the values, and then the weights or else two other columns."""
    cdef double value = x[0][i], deviation = value - slot.shift, a = x[1][i], b = a if weighted else x[2][i]
    if not likely(slot.least <= value <= slot.bar):
        records[listed[0]] = i
        listed[0] += 1
    if weighted:
        deviation *= b
        a = deviation * b
    add_to_run(task, step, slot, deviation, deviation * deviation, a, b)


cdef inline void add_deviations(
    Task task, const Pass* step, Selection chosen, const double** values, const double* w, bint weighted,
    const int32_t* codes
) noexcept nogil:
    cdef uint16_t records[TILE]
    cdef const double* x[3]
    cdef Slot* slots = slots_of(task, step)
    cdef Slot* a
    cdef Slot* b
    cdef Slot* c
    cdef Slot* d
    cdef Py_ssize_t listed = 0, i
    x[0], x[2] = values[step.spread], values[step.sources[3]]
    x[1] = w if weighted else values[step.sources[2]]
    # Four at a time, so that their slots are fetched together.
    for i in range(0, chosen.count - 3, 4):
        a, b, c, d = slots + codes[i], slots + codes[i + 1], slots + codes[i + 2], slots + codes[i + 3]
        add_deviation(task, step, a, x, weighted, i, records, &listed)
        add_deviation(task, step, b, x, weighted, i + 1, records, &listed)
        add_deviation(task, step, c, x, weighted, i + 2, records, &listed)
        add_deviation(task, step, d, x, weighted, i + 3, records, &listed)
    for i in range(chosen.count - chosen.count % 4, chosen.count):
        add_deviation(task, step, slots + codes[i], x, weighted, i, records, &listed)
    for i in records[: 0 if task.is_repeat else listed]:
        add_record(
            task, &task.block.layout.columns[step.spread], slots + codes[i], codes[i], place_of(chosen, i), x[0][i]
        )


cdef void add_totals(
    Task task, const Pass* step, Py_ssize_t count, const double** values, const double* w, const int32_t* codes
) noexcept nogil:
    cdef const double* x[RUN_SUMS]
    cdef Slot* slots = slots_of(task, step)
    cdef Py_ssize_t i
    cdef double weight
    for i in range(RUN_SUMS):
        x[i] = values[step.sources[i]]
    for i in range(count):
        weight = 1 if w == NULL else w[i]
        add_to_run(
            task, step, slots + codes[i], weight * x[0][i], weight * x[1][i], weight * x[2][i], weight * x[3][i]
        )


cdef void begin_pass(Task task, const Pass* step, Py_ssize_t code) noexcept nogil:
    """The least and most start from the group's, so that few samples pass them."""
    cdef Slot* slot = slots_of(task, step) + code
    if not task.is_repeat:
        memset(slot, 0, sizeof(Slot))
    slot.room = LONGEST_RUN
    if step.spread < 0:
        return
    cdef const Column* column = &task.block.layout.columns[step.spread]
    cdef const double* earlier = earlier_row(task, code)
    cdef const Moments* known = <const Moments*>(earlier + column.offset)
    cdef Moments* moments = moments_of(task, code, column)
    if task.is_repeat:
        moments.most = slot.bar
        return
    slot.least, moments.most = INFINITY, -INFINITY
    if (<const Head*>earlier).count:
        slot.least, moments.most = known.least, known.most
    set_bar(task, slot, code, column)


cdef inline bint centre(Task task, const Column* column, Slot* slot, Py_ssize_t code) noexcept nogil:
    """Turns sums about the shift into moments, and readies the slot for a repeat. False if they have lost digits."""
    cdef const Head* head = <const Head*>row_of(task, code)
    cdef const Head* earlier = <const Head*>earlier_row(task, code)
    cdef const Moments* known = <const Moments*>(<const double*>earlier + column.offset)
    cdef Moments* moments = moments_of(task, code, column)
    cdef double squares = head.concentration, raw = moments.second, known_spread = 0
    cdef double first = moments.total if task.block.layout.weights.data == NULL else moments.first
    moments.total += head.weight * slot.shift
    cdef double mean = moments.total / head.weight, move = slot.shift - mean, scale = 1 / (head.weight * head.weight)
    cdef double moved = first + move * squares, second = raw + move * (first + moved)
    moments.first, moments.second, moments.least = moved * scale, second * scale, slot.least
    slot.shift, slot.bar = mean if fabs(mean) < INFINITY else 0, moments.most
    if head.count == 1:
        moments.first = moments.second = 0
    if earlier.count and not known.infinite:  # a few samples may lie close together in a group that does not
        known_spread = known.second / earlier.concentration * at_most(earlier.weight / head.weight, 1)
    return not (head.count > 1 and raw > MOST_LOST * (second + squares * known_spread))


cdef inline bint is_rising(Task task) noexcept nogil:
    """Then every sample might be a record, unless the last come first."""
    cdef double first, last
    first = load_or_score(task, 0, Selection(task.start, NULL, 1), &first)[0]
    return load_or_score(task, 0, Selection(task.end - 1, NULL, 1), &last)[0] > first


cdef void revisit(Task task, int number, bint counts_infinite) noexcept nogil:
    """Counts a column's infinite samples; or else sums it again, the slow way, for the codes whose slots ask for it."""
    cdef const Column* column = &task.block.layout.columns[number]
    cdef const Column* weights = &task.block.layout.weights
    cdef double tiles[2][TILE]
    cdef int32_t code_tile[TILE]
    cdef uint16_t order[TILE]
    cdef const double* x
    cdef const double* w
    cdef const int32_t* codes
    cdef Selection chosen
    cdef Py_ssize_t tile, i
    for tile in range(tiles_in(task)):
        chosen = select_tile(task, tile, order)
        x, codes = load_or_score(task, number, chosen, tiles[0]), codes_of(task.block.members, chosen, code_tile)
        w = load(weights, chosen, tiles[1])
        for i in range(chosen.count):
            if counts_infinite:
                if fabs(x[i]) == INFINITY:
                    moments_of(task, codes[i], column).infinite += 1
            elif task.slots[codes[i]].room >> number & 1:  # its run is empty here, and serves as the head so far
                add_one(
                    moments_of(task, codes[i], column), <Head*>task.slots[codes[i]].run, column.role, x[i],
                    1 if w == NULL else w[i]
                )


cdef bint finish_code(Task task, Py_ssize_t code) noexcept nogil:
    """False if it needs a repeat. Its first slot's `room` gets a bit for each column that needs the slow way."""
    cdef const Block* block = task.block
    cdef Head* head = <Head*>row_of(task, code)
    cdef const Pass* step
    cdef bint sound = True
    for step in block.passes[: block.pass_count]:
        end_run(slots_of(task, step) + code, <double*>head, step)
    if block.layout.weights.data == NULL:
        head.weight = head.concentration = head.count
    for step in block.passes[: block.pass_count if head.count else 0]:
        if step.spread >= 0:
            sound &= centre(task, &block.layout.columns[step.spread], slots_of(task, step) + code, code)
    task.slots[code].room = 0 if 1e-80 < head.concentration < 1e200 or not head.count else -1
    head.concentration /= head.weight * head.weight
    return sound


cdef void repair(Task task, int number) noexcept nogil:
    cdef const Column* column = &task.block.layout.columns[number]
    cdef const Moments* moments
    cdef Head* head
    cdef Slot* slot
    cdef Py_ssize_t code
    cdef bint finite = True, lost = False
    for code in range(task.block.rows_per_task):
        finite &= fabs(moments_of(task, code, column).total) < INFINITY
    if not finite:
        revisit(task, number, True)
    for code in range(task.block.rows_per_task):
        head, slot, moments = <Head*>row_of(task, code), task.slots + code, moments_of(task, code, column)
        slot.room |= (head.count > 0 and is_out_of_range(moments, column.role, head.weight)) << number
        lost |= slot.room >> number & 1
    if lost:
        revisit(task, number, False)
    for code in range(task.block.rows_per_task if lost else 0):
        slot = task.slots + code
        if slot.room >> number & 1:
            (<Head*>row_of(task, code)).concentration = (<Head*>slot.run).concentration
            memset(slot.run, 0, sizeof(slot.run))


cdef void scatter_tile(Task task, Selection chosen) noexcept nogil:
    cdef Block* block = task.block
    cdef const Layout* layout = &block.layout
    cdef double tiles[MOST_COLUMNS + 1][TILE]
    cdef int32_t code_tile[TILE]
    cdef const double* values[MOST_COLUMNS + 1]
    cdef const int32_t* codes = codes_of(block.members, chosen, code_tile)
    cdef const double* w = load(&layout.weights, chosen, tiles[layout.count])
    cdef const Pass* step
    cdef int sketch = 0, i
    cdef const Scorer* scorer = block.scorers[task.thread]
    cdef bint plain = scorer != NULL and score_plainly(scorer, chosen, tiles[0], tiles[2])
    plain = plain and are_plain(scorer, tiles[0], chosen.count)
    values[layout.count] = w
    for i in range(layout.count):
        values[i] = tiles[i]
        if not (plain and (i == 0 or layout.columns[i].role & LOG_ODDS)):
            values[i] = load_or_score(task, i, chosen, tiles[i])
        if layout.columns[i].role & SKETCHED and not task.is_repeat:
            add_to_sketches(task, sketch, values[i], w, Members(codes, block.members.groups), chosen.count)
            sketch += 1
    for step in block.passes[: block.pass_count]:
        if step.spread < 0:
            add_totals(task, step, chosen.count, values, w, codes)
        elif w == NULL:
            add_deviations(task, step, chosen, values, NULL, False, codes)
        else:
            add_deviations(task, step, chosen, values, w, True, codes)


cdef inline void scatter(Task task) noexcept nogil:
    cdef const Block* block = task.block
    cdef uint16_t order[TILE]
    cdef const Pass* step
    cdef Py_ssize_t tiles = tiles_in(task), i
    cdef bint backwards = is_rising(task), sound
    while True:
        for step in block.passes[: block.pass_count]:
            for i in range(block.rows_per_task):
                begin_pass(task, step, i)
        for i in range(tiles):
            scatter_tile(task, select_tile(task, tiles - 1 - i if backwards else i, order))
        sound = True
        for i in range(block.rows_per_task):
            sound &= finish_code(task, i)
        if sound or task.is_repeat:
            break
        task.is_repeat = True
        memset(task.rows, 0, block.rows_per_task * block.layout.width * sizeof(double))
    for i in range(block.layout.count):
        repair(task, i)
