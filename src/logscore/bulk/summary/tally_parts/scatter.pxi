# Adds a task whose samples are in several groups: first each code's totals, then the deviations from its means.
# Needs columns, moments, sketch, worst, block.

cdef enum:
    LONGEST_RUN = 256  # samples that are added one after another, which bounds the rounding

cdef struct Targets:
    int offsets[RUN_SUMS]  # in a row, of each sum of a run; -1: unwanted


cdef inline double* row_of(Task task, Py_ssize_t code) noexcept nogil:
    return task.rows + code * task.block.layout.width


cdef inline Moments* moments_of(Task task, Py_ssize_t code, const Column* column) noexcept nogil:
    return <Moments*>(row_of(task, code) + column.offset)


cdef inline void end_run(Slot* slot, double* row, const Targets* targets) noexcept nogil:
    cdef int i
    for i in range(RUN_SUMS):
        if targets.offsets[i] >= 0:
            row[targets.offsets[i]] += slot.run[i]
    memset(slot.run, 0, sizeof(slot.run))


cdef inline void add_to_run(
    Task task, Py_ssize_t code, double a, double b, double c, const Targets* targets
) noexcept nogil:
    if not likely(add_four(task.slots[code].run, 1, a, b, c) < LONGEST_RUN):
        end_run(task.slots + code, row_of(task, code), targets)


cdef inline const int32_t* codes_of(const Block* block, Selection chosen, int32_t* tile) noexcept nogil:
    cdef const int32_t* codes = block.codes + chosen.start
    cdef Py_ssize_t i
    if chosen.order == NULL:
        return codes
    for i in range(chosen.count):
        tile[i] = codes[chosen.order[i]]
    return tile


cdef inline const double* load_weighted(
    const Column* column, Selection chosen, const double* w, double* tile
) noexcept nogil:
    cdef const double* x = load(column, chosen, tile)
    cdef Py_ssize_t i
    if w == NULL:
        return x
    for i in range(chosen.count):
        tile[i] = x[i] * w[i]
    return tile


cdef inline void scatter_totals(Task task, int first) noexcept nogil:
    """Of three columns from `first` on. Column -1 is the weights."""
    cdef const Layout* layout = &task.block.layout
    cdef double tiles[RUN_SUMS][TILE]
    cdef int32_t code_tile[TILE]
    cdef uint16_t order[TILE]
    cdef const double* x[RUN_SUMS]
    cdef const double* w = NULL
    cdef const int32_t* codes
    cdef Selection chosen
    cdef Targets targets
    cdef Py_ssize_t tile, i
    cdef int lane, column
    targets.offsets[0] = 0 if first <= 0 else -1
    for lane in range(1, RUN_SUMS):
        column = first + lane - 1
        targets.offsets[lane] = 1 if column < 0 else layout.columns[column].offset if column < layout.count else -1
    for tile in range(tiles_in(task)):
        chosen = select_tile(task, tile, order)
        codes = codes_of(task.block, chosen, code_tile)
        if layout.weights.data != NULL:
            w = load(&layout.weights, chosen, tiles[0])
        x[0] = w
        for lane in range(1, RUN_SUMS):
            column = first + lane - 1
            x[lane] = x[lane - 1]
            if 0 <= column < layout.count:
                x[lane] = load_weighted(&layout.columns[column], chosen, w, tiles[lane])
        for i in range(chosen.count):
            add_to_run(task, codes[i], x[1][i], x[2][i], x[3][i], &targets)
    for i in range(task.block.rows_per_task):
        end_run(task.slots + i, row_of(task, i), &targets)


cdef inline void count_infinite(Task task, const Column* column) noexcept nogil:
    cdef double values[TILE]
    cdef int32_t code_tile[TILE]
    cdef uint16_t order[TILE]
    cdef const double* x
    cdef const int32_t* codes
    cdef Selection chosen
    cdef Py_ssize_t tile, i
    cdef bint finite = True
    for i in range(task.block.rows_per_task):
        finite &= fabs(moments_of(task, i, column).total) < INFINITY
    for tile in range(0 if finite else tiles_in(task)):
        chosen = select_tile(task, tile, order)
        x, codes = load(column, chosen, values), codes_of(task.block, chosen, code_tile)
        for i in range(chosen.count):
            if fabs(x[i]) == INFINITY:
                moments_of(task, codes[i], column).infinite += 1


cdef inline void set_bar(Task task, Slot* slot, int role) noexcept nogil:
    cdef const Block* block = task.block
    cdef const Heap* heap = &slot.detail.worst
    cdef double bar
    slot.bar = slot.most
    if role & RANKED and block.worst:
        bar = bar_of(heap, block.worst)
        if heap.size and heap.samples[0].index >= block.origin.index + task.start:  # a tie could win
            bar = nextafter(bar, -INFINITY)
        slot.bar = at_most(slot.bar, bar)


cdef inline void add_record(Task task, int role, Slot* slot, Py_ssize_t place, double x) noexcept nogil:
    cdef Block* block = task.block
    cdef Sample sample = Sample(x, block.origin.index + place, block.origin.serial + place)
    slot.least, slot.most = at_most(slot.least, x), at_least(slot.most, x)
    if role & RANKED and x == x and not offer(&slot.detail.worst, block.worst, sample):
        block.out_of_memory = True
    set_bar(task, slot, role)


cdef inline void add_deviations(
    Task task, int role, Selection chosen, const double* x, const double* w, bint weighted, const int32_t* codes,
    const Targets* targets
) noexcept nogil:
    cdef uint16_t records[TILE]
    cdef Slot* slot
    cdef double value, share, deviation
    cdef Py_ssize_t listed = 0, i
    for i in range(chosen.count):
        slot, value = task.slots + codes[i], x[i]
        if not likely(slot.least <= value <= slot.bar):
            records[listed] = i
            listed += 1
        share = w[i] * slot.scale if weighted else 1
        deviation = (value - slot.mean) * share
        add_to_run(task, codes[i], share * share, deviation * share, deviation * deviation, targets)
    for i in records[:listed]:
        add_record(task, role, task.slots + codes[i], place_of(chosen, i), x[i])


cdef inline void add_to_sketches(
    Task task, int sketch, const double* x, const double* w, const int32_t* codes, Py_ssize_t count
) noexcept nogil:
    # A store whose address comes late would hold up the loads after it, so the buckets are all found first.
    cdef double* buckets[TILE]
    cdef uint16_t outside[TILE]
    cdef double* bucket
    cdef double spare = 0
    cdef Py_ssize_t listed = 0, i
    for i in range(count):
        bucket = weight_at(task.slots[codes[i]].detail.sketches + sketch, x[i])
        if not likely(bucket != NULL):
            bucket, outside[listed] = &spare, i
            listed += 1
        buckets[i] = bucket
        prefetch(bucket)
    for i in range(count):
        buckets[i][0] += 1 if w == NULL else w[i]
    for i in outside[:listed]:
        if not add_value(task.slots[codes[i]].detail.sketches + sketch, x[i], 1 if w == NULL else w[i]):
            task.block.out_of_memory = True


cdef inline bint is_rising(Task task, const Column* column) noexcept nogil:
    """Then every sample might be a record, unless the last come first."""
    cdef double first, last
    first = load(column, Selection(task.start, NULL, 1), &first)[0]
    return load(column, Selection(task.end - 1, NULL, 1), &last)[0] > first


cdef inline void begin_spread(Task task, Py_ssize_t code, const Column* column) noexcept nogil:
    """The least and most start from the group's own row, which this one will join, so that few samples pass them."""
    cdef const Block* block = task.block
    cdef const double* earlier = block.rows + <Py_ssize_t>block.groups[code] * block.layout.width
    cdef const Moments* known = <const Moments*>(earlier + column.offset)
    cdef Head* head = <Head*>row_of(task, code)
    cdef Slot* slot = task.slots + code
    slot.least, slot.most = INFINITY, -INFINITY
    if (<const Head*>earlier).count:
        slot.least, slot.most = known.least, known.most
    slot.mean, slot.scale = moments_of(task, code, column).total / head.weight, at_most(1 / head.weight, LARGEST)
    slot.detail, head.concentration = detail_of(block, task.thread, code), 0
    set_bar(task, slot, column.role)


cdef inline void finish_spread(Task task, Py_ssize_t code, const Column* column) noexcept nogil:
    cdef const Slot* slot = task.slots + code
    cdef Moments* moments = moments_of(task, code, column)
    moments.least, moments.most = slot.least, slot.most
    if task.block.layout.weights.data == NULL:  # each share was taken as 1
        (<Head*>row_of(task, code)).concentration = slot.scale
        moments.first *= slot.scale * slot.scale
        moments.second *= slot.scale * slot.scale


cdef inline void scatter_spread(Task task, const Column* column, int sketch) noexcept nogil:
    """With the column's sketches and worst samples, if it has them."""
    cdef const Column* weights = &task.block.layout.weights
    cdef double tiles[2][TILE]
    cdef int32_t code_tile[TILE]
    cdef uint16_t order[TILE]
    cdef const double* x
    cdef const double* w = NULL
    cdef const int32_t* codes
    cdef Selection chosen
    cdef Targets targets
    cdef Py_ssize_t tile, code
    cdef bint backwards = column.role & RANKED and is_rising(task, column)
    targets.offsets[:] = [-1, 2, column.offset + 2, column.offset + 3]
    for code in range(task.block.rows_per_task):
        begin_spread(task, code, column)
    for tile in range(tiles_in(task)):
        chosen = select_tile(task, tiles_in(task) - 1 - tile if backwards else tile, order)
        x, codes = load(column, chosen, tiles[0]), codes_of(task.block, chosen, code_tile)
        if weights.data == NULL:
            add_deviations(task, column.role, chosen, x, NULL, False, codes, &targets)
        else:
            w = load(weights, chosen, tiles[1])
            add_deviations(task, column.role, chosen, x, w, True, codes, &targets)
        if column.role & SKETCHED:
            add_to_sketches(task, sketch, x, w, codes, chosen.count)
    for code in range(task.block.rows_per_task):
        end_run(task.slots + code, row_of(task, code), &targets)
        finish_spread(task, code, column)


cdef inline void redo_if_out_of_range(Task task, const Column* column) noexcept nogil:
    cdef const Column* weights = &task.block.layout.weights
    cdef double tiles[2][TILE]
    cdef int32_t code_tile[TILE]
    cdef uint16_t order[TILE]
    cdef const double* x
    cdef const double* w = NULL
    cdef const int32_t* codes
    cdef const Head* head
    cdef Slot* slot
    cdef double weight
    cdef Selection chosen
    cdef Py_ssize_t tile, i
    cdef bint needed = False
    for i in range(task.block.rows_per_task):
        head, slot = <const Head*>row_of(task, i), task.slots + i
        slot.is_out_of_range = head.count > 0 and is_out_of_range(moments_of(task, i, column), column.role, head.weight)
        needed |= slot.is_out_of_range
    for tile in range(tiles_in(task) if needed else 0):
        chosen = select_tile(task, tile, order)
        x, codes = load(column, chosen, tiles[0]), codes_of(task.block, chosen, code_tile)
        if weights.data != NULL:
            w = load(weights, chosen, tiles[1])
        for i in range(chosen.count):
            slot = task.slots + codes[i]
            if slot.is_out_of_range:  # its run is empty here, and serves as the head so far
                weight = 1 if w == NULL else w[i]
                add_one(moments_of(task, codes[i], column), <Head*>slot.run, column.role, x[i], weight)
    for i in range(task.block.rows_per_task if needed else 0):
        memset(task.slots[i].run, 0, sizeof(task.slots[i].run))


cdef inline void scatter(Task task) noexcept nogil:
    cdef const Layout* layout = &task.block.layout
    cdef const Column* column
    cdef bint weighted = layout.weights.data != NULL
    cdef int sketch = 0, i
    memset(task.slots, 0, task.block.rows_per_task * sizeof(Slot))
    for i in range(-<int>weighted, layout.count, 3):
        scatter_totals(task, i)
    for i in range(0 if weighted else task.block.rows_per_task):
        (<Head*>row_of(task, i)).weight = (<Head*>row_of(task, i)).count
    for i in range(layout.count):
        column = &layout.columns[i]
        count_infinite(task, column)
        if column.role & SPREAD:
            scatter_spread(task, column, sketch)
        redo_if_out_of_range(task, column)
        sketch += column.role & SKETCHED != 0
