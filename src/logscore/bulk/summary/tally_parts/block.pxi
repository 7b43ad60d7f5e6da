# A block of samples on its way into a tally, and the vector loops that add those of one group.
# Needs columns, moments, histogram, sketch, worst, scoring.

cdef enum:
    LEAST_TASK = 8192
    MOST_TASK = 32 * LEAST_TASK
    MOST_SCATTERED = 16384  # codes, and groups with details of their own; more would each have too few samples
    MOST_SHARDS = 32
    RUN_SUMS = 4

cdef struct Details:
    # What one thread knows of the groups, besides their rows.
    Histogram sketches
    Heap* heaps

cdef struct Slot:
    # What a pass needs for one code, in one cache line.
    double run[RUN_SUMS]  # sums over its latest samples
    double shift
    double least
    double bar  # from `least` up to this, a sample is neither the most so far nor among the worst
    int64_t room  # in the run

cdef struct Pass:
    # Four sums for each code. Those of a SPREAD column come first: two, or all four if there are weights.
    int spread  # -1: none
    int sources[RUN_SUMS]  # columns; the weights follow the last
    int offsets[RUN_SUMS]  # in a row; -1: unwanted

cdef struct Block:
    Layout layout
    Py_ssize_t count
    const uint8_t* kept  # NULL: all
    Members members
    Py_ssize_t rows_per_task  # one for each code, or 1 if they are too many
    Py_ssize_t heaps  # one for each group, or 1 if they are too many
    Py_ssize_t worst
    Py_ssize_t most_sketch_bytes
    Sample origin
    Py_ssize_t task_size
    int threads
    Details* shards  # one for each thread
    Scorer* scorers[MOST_SHARDS]  # NULL: the first column is given
    Pass passes[MOST_COLUMNS + 1]
    int pass_count
    Slot* slots  # for each thread, pass and code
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
    bint is_repeat  # its sketches and worst samples are done


cdef inline double* rows_of(const Block* block, Py_ssize_t task) noexcept nogil:
    return block.task_rows + task * block.rows_per_task * block.layout.width


cdef inline Heap* heap_of(const Block* block, int thread, Py_ssize_t code) noexcept nogil:
    return block.shards[thread].heaps + (block.members.groups[code] if block.heaps > 1 else 0)


cdef inline Py_ssize_t tiles_in(Task task) noexcept nogil:
    return (task.end - task.start + TILE - 1) // TILE


cdef inline Selection select_tile(Task task, Py_ssize_t tile, uint16_t* order) noexcept nogil:
    cdef Py_ssize_t start = task.start + tile * TILE
    return select_kept(task.block.kept, start, min(TILE, task.end - start), order)


cdef const double* load_or_score(Task task, int number, Selection chosen, double* tile) noexcept nogil:
    if task.block.layout.columns[number].data != NULL:
        return load(&task.block.layout.columns[number], chosen, tile)
    if not score_tile(task.block.scorers[task.thread], chosen, tile):
        memset(tile, 0, chosen.count * sizeof(double))
        task.block.refused = True
    return tile


cdef void add_to_sketches(
    Task task, int sketch, const double* x, const double* w, Members members, Py_ssize_t count
) noexcept nogil:
    cdef Histogram* sketches = &task.block.shards[task.thread].sketches
    add_to_sketch(sketches, sketch, x, w, members, count)
    if not likely(bytes_of(sketches) <= task.block.most_sketch_bytes):
        sketches.out_of_memory |= not pool(sketches)


cdef void add_tile(Task task, Selection chosen, Py_ssize_t code, double* row) noexcept nogil:
    cdef Block* block = task.block
    cdef const Scorer* scorer = block.scorers[task.thread]
    cdef const Layout* layout = &block.layout
    cdef double values[TILE]
    cdef double weights[TILE]
    cdef double shares[TILE]
    cdef double probabilities[TILE]
    cdef double own[3 + 6 * MOST_COLUMNS]
    cdef const double* w = load(&layout.weights, chosen, weights)
    cdef const double* x
    cdef const Column* column
    cdef Moments* moments
    cdef Sample origin = block.origin
    cdef bint plain = False
    cdef int sketch = 0, i
    measure_weights(<Head*>own, w, chosen.count, shares)
    for i in range(layout.count):
        column = &layout.columns[i]
        moments = <Moments*>(own + column.offset)
        if w == NULL and chosen.order == NULL and column.role & ZERO_OR_ONE and size_of(column.dtype) == 1:
            moments.total, moments.infinite = count_ones(column, chosen), 0
            continue
        x = &values[0]
        if column.data == NULL and score_plainly(scorer, chosen, values, probabilities):
            measure(moments, column.role, x, w, shares, <Head*>own)
            plain = is_plain(scorer, moments)
        if not (plain and column.data == NULL):
            x = &probabilities[0] if plain and column.role & LOG_ODDS else load_or_score(task, i, chosen, values)
            measure(moments, column.role, x, w, shares, <Head*>own)
        if column.role & SKETCHED:
            add_to_sketches(task, sketch, x, w, Members(NULL, block.members.groups + code), chosen.count)
            sketch += 1
        if column.role & RANKED:
            origin.value = moments.most
            if not offer_values(heap_of(block, task.thread, code), block.worst, x, chosen, origin):
                block.out_of_memory = True
    merge_row(layout, row, own)
