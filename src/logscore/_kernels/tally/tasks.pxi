# Adds a block of samples. Each task of it is sorted by group, so that the same vector loops serve one group and many.
# Tasks depend on the block alone and their rows are merged in order, so threads cannot change a sum.

cdef enum:
    LEAST_TASK = 8192
    MOST_TASK = 4 * LEAST_TASK
    MOST_DETAILED = 1024
    MOST_SKETCHES = 2
    MOST_SHARDS = 32

cdef struct Detail:
    # What one thread knows of one group, besides its row.
    Sketch sketches[MOST_SKETCHES]
    Heap worst

cdef struct Block:
    Layout layout
    Py_ssize_t count
    const uint8_t* kept  # NULL: all
    const int32_t* codes  # NULL: one group
    const int32_t* groups  # of each code
    Py_ssize_t detailed  # groups, or 1 if they are too many for a Detail each
    Py_ssize_t worst
    Sample origin
    Py_ssize_t task_size
    int threads
    Detail** shards
    Scorer* scorers[MOST_SHARDS]  # NULL: the first column is given
    double* sorted  # room for a task's columns and weights, for each thread
    double* task_rows
    double* rows
    bint refused
    bint out_of_memory


cdef inline double* rows_of(const Block* block, Py_ssize_t task) noexcept nogil:
    return block.task_rows + task * block.detailed * block.layout.width


cdef inline void add_tile(
    Block* block, const Layout* layout, Selection chosen, Selection original, Scorer* scorer, Detail* detail,
    double* row
) noexcept nogil:
    """The samples are at `chosen` in the layout's columns, and at `original` in the block."""
    cdef double values[TILE]
    cdef double weights[TILE]
    cdef double shares[TILE]
    cdef double probabilities[TILE]
    cdef double own[3 + 6 * MOST_COLUMNS]
    cdef const double* w = NULL
    cdef const double* x
    cdef const Column* column
    cdef Moments* moments
    cdef Sketch* sketch = detail.sketches
    cdef Sample origin = block.origin
    cdef bint done = True, plain = False
    cdef int i
    if layout.weights.data != NULL:
        w = load(&layout.weights, chosen, weights)
    measure_weights(<Head*>own, w, chosen.count, shares)
    for i in range(layout.count):
        column = &layout.columns[i]
        moments = <Moments*>(own + column.offset)
        if w == NULL and column.role & ZERO_OR_ONE and size_of(column.dtype) == 1:
            moments.total, moments.infinite = count_ones(column, chosen), 0
            continue
        if column.data == NULL:
            x = &values[0]
            plain = score_plainly(scorer, chosen, values, probabilities)
            if plain:
                measure(moments, column.role, x, w, shares, <Head*>own)
                plain = is_plain(scorer, moments)
            if not plain:
                if not score_tile(scorer, chosen, values):
                    block.refused = True
                    return
                measure(moments, column.role, x, w, shares, <Head*>own)
        else:
            x = &probabilities[0]
            if not (plain and column.role & LOG_ODDS):
                x = load(column, chosen, values)
            measure(moments, column.role, x, w, shares, <Head*>own)
        if column.role & SKETCHED:
            done &= add_values(sketch, x, w, chosen.count, moments)
            sketch += 1
        if column.role & RANKED:
            origin.value = moments.most
            done &= offer_values(&detail.worst, block.worst, x, original, origin)
    merge_row(layout, row, own)
    if not done:
        block.out_of_memory = True


cdef inline void sort_by_group(
    const Block* block, Py_ssize_t start, Py_ssize_t count, uint16_t* order, int32_t* ends
) noexcept nogil:
    """Samples that are left out come last, as a group past the end."""
    cdef uint16_t groups[MOST_TASK]
    cdef uint16_t ranks[MOST_TASK]  # within the group
    cdef int32_t starts[MOST_DETAILED + 1]
    cdef const int32_t* codes = block.codes + start
    cdef const int32_t* numbers = block.groups
    cdef Py_ssize_t i, group
    cdef int32_t reached = 0
    if block.detailed == 1:
        for i in range(count):
            order[reached] = i
            reached += block.kept[start + i] != 0
        ends[0] = reached
        return
    memset(ends, 0, (block.detailed + 1) * sizeof(int32_t))
    for i in range(count):
        group = numbers[codes[i]]
        groups[i] = group = group if block.kept == NULL or block.kept[start + i] else block.detailed
        ranks[i] = ends[group]
        ends[group] = ranks[i] + 1
    for group in range(block.detailed + 1):
        starts[group] = reached
        reached = ends[group] = reached + ends[group]
    for i in range(count):
        order[starts[groups[i]] + ranks[i]] = i


cdef inline void sort_column(Column* column, Selection chosen, Py_ssize_t span, double* room) noexcept nogil:
    """One column at a time, so that it is in the cache while it is read out of order."""
    if column.data != NULL:
        ask_for(column, chosen.start, span)
        load(column, chosen, room)
        column[0] = Column(<const char*>room, FLOAT64, column.role & ~(SQUARED | LOG_ODDS), column.offset)


cdef inline void add_samples(Block* block, int thread, Py_ssize_t task) noexcept nogil:
    cdef uint16_t order[MOST_TASK]
    cdef int32_t ends[MOST_DETAILED + 1]
    cdef Py_ssize_t start = task * block.task_size, span = min(block.task_size, block.count - start), at = 0, group, i
    cdef Layout layout = block.layout
    cdef Selection chosen, original = Selection(start, &order[0], 0)
    cdef double* room
    ends[0] = span
    if block.sorted != NULL:
        sort_by_group(block, start, span, order, ends)
        original.count, room = ends[block.detailed - 1], block.sorted + thread * (layout.count + 1) * block.task_size
        for i in range(layout.count):
            sort_column(&layout.columns[i], original, span, room + i * block.task_size)
        sort_column(&layout.weights, original, span, room + layout.count * block.task_size)
    for group in range(block.detailed):
        while at < ends[group]:
            chosen = original = Selection(start + at, NULL, min(TILE, ends[group] - at))
            if block.sorted != NULL:
                chosen.start, original = at, Selection(start, &order[at], chosen.count)
            add_tile(
                block, &layout, chosen, original, block.scorers[thread], block.shards[thread] + group,
                rows_of(block, task) + group * layout.width
            )
            at += chosen.count


cdef void add_task "logscore_add_task"(void* block, int thread, Py_ssize_t task) noexcept nogil:
    add_samples(<Block*>block, thread, task)


cdef void add_task_avx2 "logscore_add_task_avx2"(void* block, int thread, Py_ssize_t task) noexcept nogil:
    add_samples(<Block*>block, thread, task)


cdef void own_groups_task "logscore_own_groups_task"(void* context, int _thread, Py_ssize_t task) noexcept nogil:
    """For groups too many to sort by. Each task adds the samples of its own groups, one by one."""
    cdef const Block* block = <const Block*>context
    cdef double values[MOST_COLUMNS + 1][TILE]
    cdef double own[3 + 6 * MOST_COLUMNS]
    cdef uint16_t order[TILE]
    cdef double* targets[TILE]
    cdef const Layout* layout = &block.layout
    cdef Selection chosen = Selection(0, &order[0], 0)
    cdef Py_ssize_t i, place, byte
    cdef uint32_t group
    cdef int column
    cdef double w
    while chosen.start < block.count:
        chosen.count = 0
        for i in range(min(TILE, block.count - chosen.start)):
            place = chosen.start + i
            group = block.groups[block.codes[place]]
            order[chosen.count], targets[chosen.count] = i, block.rows + <Py_ssize_t>group * layout.width
            # Neighbouring rows share cache lines, so sixteen at a time have one owner.
            group = (<uint32_t>((group >> 4) * 2654435769U) >> 16) * block.threads >> 16
            chosen.count += (group == task) & (block.kept == NULL or block.kept[place] != 0)
        for column in range(layout.count):
            load(&layout.columns[column], chosen, values[column])
        if layout.weights.data != NULL:
            load(&layout.weights, chosen, values[MOST_COLUMNS])
        for i in range(chosen.count):
            for byte in range(0, layout.width * 8 + 56, 64):
                prefetch(<char*>targets[min(i + 12, chosen.count - 1)] + byte)
            w = 1 if layout.weights.data == NULL else values[MOST_COLUMNS][i]
            (<Head*>own)[0] = Head(1, w, 1)
            for column in range(layout.count):
                measure_one(
                    <Moments*>(own + layout.columns[column].offset), layout.columns[column].role, values[column][i], w
                )
            merge_row(layout, targets[i], own)
        chosen.start += TILE
