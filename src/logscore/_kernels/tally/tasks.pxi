# Adds a block of samples. Each task of it is sorted by group, so that the same vector loops serve one group and many.
# Tasks depend on the block alone and their rows are merged in order, so threads cannot change a sum.

cdef enum:
    TASK = 32768
    MOST_DETAILED = 1024
    MOST_SKETCHES = 2
    MOST_SHARDS = 32

cdef struct Detail:
    # What one thread knows of one group, besides its row.
    Sketch sketches[MOST_SKETCHES]
    Heap worst

cdef struct Block:
    Layout layout
    Column weights
    Py_ssize_t count
    const uint8_t* kept  # NULL: all
    const int32_t* codes  # NULL: one group
    const int32_t* groups  # of each code
    Py_ssize_t detailed  # groups, or 1 if they are too many for a Detail each
    Py_ssize_t worst
    Sample origin


cdef extern from *:
    """
    #if defined(__x86_64__)
    __attribute__((target("avx2"), flatten)) static int logscore_add_task_avx2(void*, Py_ssize_t, void*, double*);
    #endif
    """


cdef inline bint add_tile(const Block* block, Selection chosen, Detail* detail, double* row) noexcept nogil:
    cdef double values[TILE]
    cdef double weights[TILE]
    cdef double shares[TILE]
    cdef double own[3 + 6 * MOST_COLUMNS]
    cdef const double* w = NULL
    cdef const double* x
    cdef const Column* column
    cdef Moments* moments
    cdef Sketch* sketch = detail.sketches
    cdef Sample origin = block.origin
    cdef bint done = True
    cdef int i
    if block.weights.data != NULL:
        w = load(&block.weights, chosen, weights)
    measure_weights(<Head*>own, w, chosen.count, shares)
    for i in range(block.layout.count):
        column = &block.layout.columns[i]
        moments = <Moments*>(own + column.offset)
        x = load(column, chosen, values)
        measure(moments, column.role, x, w, shares, <Head*>own)
        if column.role & SKETCHED:
            done &= add_values(sketch, x, w, chosen.count, moments)
            sketch += 1
        if column.role & RANKED:
            origin.value = moments.most
            done &= offer_values(&detail.worst, block.worst, x, chosen, origin)
    merge_row(&block.layout, row, own)
    return done


cdef inline void sort_by_group(
    const Block* block, Py_ssize_t start, Py_ssize_t count, uint16_t* order, int32_t* ends
) noexcept nogil:
    """Samples that are left out come last, as a group past the end."""
    cdef uint16_t groups[TASK]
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
        group = block.groups[block.codes[start + i]]
        groups[i] = group = group if block.kept == NULL or block.kept[start + i] else block.detailed
        ends[group] += 1
    for group in range(block.detailed + 1):
        ends[group], reached = reached, reached + ends[group]
    for i in range(count):
        order[ends[groups[i]]] = i
        ends[groups[i]] += 1


cdef int add_task(void* any_block, Py_ssize_t task, void* details, double* rows) noexcept nogil:
    cdef const Block* block = <const Block*>any_block
    cdef uint16_t order[TASK]
    cdef int32_t ends[MOST_DETAILED + 1]
    cdef Py_ssize_t start = task * TASK, at = 0, group
    cdef bint in_order = block.detailed == 1 and block.kept == NULL, done = True
    cdef Selection chosen
    ends[0] = min(TASK, block.count - start)
    if not in_order:
        sort_by_group(block, start, ends[0], order, ends)
    for group in range(block.detailed):
        while at < ends[group]:
            chosen = Selection(start + at, NULL, 0) if in_order else Selection(start, &order[at], 0)
            chosen.count = min(TILE, ends[group] - at)
            done &= add_tile(block, chosen, <Detail*>details + group, rows + group * block.layout.width)
            at += chosen.count
    return done


cdef int add_task_avx2 "logscore_add_task_avx2"(
    void* block, Py_ssize_t task, void* details, double* rows
) noexcept nogil:
    """The same arithmetic in wider registers."""
    return add_task(block, task, details, rows)


cdef void add_one_by_one(const Block* block, double* rows, uint32_t thread, uint32_t threads) noexcept nogil:
    """For groups too many to sort by. Each thread takes the samples of its own groups."""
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
            order[chosen.count], targets[chosen.count] = i, rows + <Py_ssize_t>group * layout.width
            # Neighbouring rows share cache lines, so sixteen at a time have one owner.
            group = (<uint32_t>((group >> 4) * 2654435769U) >> 16) * threads >> 16
            chosen.count += (group == thread) & (block.kept == NULL or block.kept[place] != 0)
        for column in range(layout.count):
            load(&layout.columns[column], chosen, values[column])
        if block.weights.data != NULL:
            load(&block.weights, chosen, values[MOST_COLUMNS])
        for i in range(chosen.count):
            for byte in range(0, layout.width * 8 + 56, 64):
                prefetch(<char*>targets[min(i + 12, chosen.count - 1)] + byte)
            w = 1 if block.weights.data == NULL else values[MOST_COLUMNS][i]
            (<Head*>own)[0] = Head(1, w, 1)
            for column in range(layout.count):
                measure_one(
                    <Moments*>(own + layout.columns[column].offset), layout.columns[column].role, values[column][i], w
                )
            merge_row(layout, targets[i], own)
        chosen.start += TILE
