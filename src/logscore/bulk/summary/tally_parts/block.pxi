# A block of samples on its way into a tally, and the vector loops that add them, a run of one group at a time.
# Needs columns, moments, histogram, sketch, worst, scoring.

cdef enum:
    MOST_SORTED = 16384  # groups; more would each have too few samples in a block, and no details of their own
    MOST_SHARDS = 32

cdef struct Details:
    # What one thread knows of the groups, besides their rows.
    Histogram sketches
    Heap* heaps

cdef struct Block:
    Layout layout
    Runs runs
    Py_ssize_t heaps  # one for each group, or 1 if they are too many
    Py_ssize_t worst
    Py_ssize_t most_sketch_bytes
    Sample origin
    Py_ssize_t tasks
    int threads
    Details* shards  # one for each thread
    Scorer* scorers[MOST_SHARDS]  # NULL: the columns are given
    double* task_rows  # row t + r is for task t's part of run r
    double* rows
    bint refused
    bint out_of_memory


cdef void add_piece(
    Block* block, int shard, Selection chosen, Piece piece, const Loaded* tile, double* row
) noexcept nogil:
    cdef const Layout* layout = &block.layout
    cdef Details* details = block.shards + shard
    cdef Py_ssize_t group = block.runs.groups[piece.run]
    cdef double shares[TILE]
    cdef double own[3 + 6 * MOST_COLUMNS]
    cdef const double* x
    cdef const Column* column
    cdef Moments* moments
    cdef int sketch = 0, i
    chosen = Selection(chosen.start + piece.first, chosen.order, piece.count)
    cdef const double* w = NULL if tile.weights == NULL else tile.weights + piece.first
    measure_weights(<Head*>own, w, piece.count, shares)
    for i in range(layout.count):
        column = &layout.columns[i]
        moments = <Moments*>(own + column.offset)
        if tile.values[i] == NULL:
            moments.total, moments.infinite = count_ones(tile.truths + piece.first, piece.count), 0
            continue
        x = tile.values[i] + piece.first
        measure(moments, column.role, x, w, shares, <Head*>own)
        if column.role & SKETCHED:
            add_to_sketch(&details.sketches, group, sketch, x, w, piece.count)
            sketch += 1
        if column.role & RANKED and not offer_values(
            details.heaps + (group if block.heaps > 1 else 0), block.worst, x, chosen, block.runs.origins,
            Sample(moments.most, block.origin.index, block.origin.serial)
        ):
            block.out_of_memory = True
    merge_row(layout, row, own)


cdef void add_tile(Block* block, int shard, Selection chosen, Piece* piece, double* rows) noexcept nogil:
    cdef const Layout* layout = &block.layout
    cdef Scorer* scorer = block.scorers[shard]
    cdef Histogram* sketches = &block.shards[shard].sketches
    cdef const Column* column
    cdef Loaded tile
    cdef int i
    tile.weights = load(&layout.weights, chosen, tile.tiles[MOST_COLUMNS])
    if scorer != NULL and not score_tile(scorer, chosen, &tile):
        block.refused = True
        return
    for i in range(layout.count if scorer == NULL else 0):
        column = &layout.columns[i]
        if tile.weights == NULL and chosen.order == NULL and column.role & ZERO_OR_ONE and size_of(column.dtype) == 1:
            tile.values[i], tile.truths = NULL, <const uint8_t*>column.data + chosen.start
        else:
            tile.values[i] = load(column, chosen, tile.tiles[i])
    while next_piece(&block.runs, chosen, piece):
        add_piece(block, shard, chosen, piece[0], &tile, rows + piece.run * layout.width)
    if not likely(bytes_of(sketches) <= block.most_sketch_bytes):
        sketches.out_of_memory |= not pool(sketches)
