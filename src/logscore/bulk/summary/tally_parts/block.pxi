# A block of samples on its way into a tally, and the vector loops that add those of one group.
# Needs columns, moments, sketch, worst, scoring.

cdef enum:
    LEAST_TASK = 8192
    MOST_TASK = 8 * LEAST_TASK
    MOST_SCATTERED = 8192  # codes; more would leave each too few samples in a task
    MOST_DETAILED = 1024
    MOST_SKETCHES = 2
    MOST_SHARDS = 32
    RUN_SUMS = 4

cdef struct Detail:
    # What one thread knows of one group, besides its row.
    Sketch sketches[MOST_SKETCHES]
    Heap worst

cdef struct Slot:
    # What a pass needs for one code.
    double run[RUN_SUMS]  # its latest samples' count, and three sums over them
    double mean
    double least
    double bar  # from `least` up to this, a sample is neither the most so far nor among the worst
    double scale  # from a weight to its share
    double most
    int64_t is_out_of_range
    double padding  # so that no run straddles two cache lines
    Detail* detail

cdef struct Block:
    Layout layout
    Py_ssize_t count
    const uint8_t* kept  # NULL: all
    const int32_t* codes  # NULL: one group
    const int32_t* groups  # of each code
    Py_ssize_t rows_per_task  # one for each code, or 1 if they are too many
    Py_ssize_t detailed  # groups, or 1 if they are too many for a Detail each
    Py_ssize_t worst
    Sample origin
    Py_ssize_t task_size
    int threads
    Detail** shards
    Scorer* scorers[MOST_SHARDS]  # NULL: the first column is given
    Slot* slots  # `rows_per_task` for each thread
    double* task_rows
    double* rows
    bint refused
    bint out_of_memory

cdef struct Task:
    Block* block
    int thread
    Py_ssize_t start
    Py_ssize_t end
    double* rows
    Slot* slots


cdef inline double* rows_of(const Block* block, Py_ssize_t task) noexcept nogil:
    return block.task_rows + task * block.rows_per_task * block.layout.width


cdef inline Detail* detail_of(const Block* block, int thread, Py_ssize_t code) noexcept nogil:
    return block.shards[thread] + (block.groups[code] if block.detailed > 1 else 0)


cdef inline Py_ssize_t tiles_in(Task task) noexcept nogil:
    return (task.end - task.start + TILE - 1) // TILE


cdef inline Selection select_tile(Task task, Py_ssize_t tile, uint16_t* order) noexcept nogil:
    """The samples that are kept."""
    cdef Py_ssize_t start = task.start + tile * TILE, count = min(TILE, task.end - start), kept = 0, i
    if task.block.kept == NULL:
        return Selection(start, NULL, count)
    cdef const uint8_t* is_kept = task.block.kept + start
    for i in range(count):
        order[kept] = i
        kept += is_kept[i] != 0
    return Selection(start, NULL, count) if kept == count else Selection(start, order, kept)


cdef inline void add_tile(Block* block, Selection chosen, Scorer* scorer, Detail* detail, double* row) noexcept nogil:
    cdef const Layout* layout = &block.layout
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
        if w == NULL and chosen.order == NULL and column.role & ZERO_OR_ONE and size_of(column.dtype) == 1:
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
            done &= offer_values(&detail.worst, block.worst, x, chosen, origin)
    merge_row(layout, row, own)
    if not done:
        block.out_of_memory = True
