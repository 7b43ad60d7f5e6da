# Tasks depend on the block alone and their rows are merged in order, so threads cannot change a sum.
# Needs columns, moments, block.

cdef void add_shard(void* context, int _thread, Py_ssize_t shard) noexcept nogil:
    """Each takes the same share of every block, so that few groups have pages in more than one."""
    cdef Block* block = <Block*>context
    cdef uint16_t order[TILE]
    cdef Py_ssize_t start = block.tasks * shard // block.threads * TASK
    cdef Py_ssize_t end = min(block.tasks * (shard + 1) // block.threads * TASK, block.runs.samples)
    cdef Piece piece = first_piece(&block.runs, start)
    while start < end:
        add_tile(
            block, shard, select_kept(block.runs.kept, start, min(TILE, end - start), order), &piece,
            block.task_rows + start // TASK * block.layout.width
        )
        start += TILE


cdef void merge_tasks(const Block* block) noexcept nogil:
    cdef const Runs* runs = &block.runs
    cdef Py_ssize_t width = block.layout.width, task = 0, run
    for run in range(runs.count):
        while True:
            merge_row(&block.layout, block.rows + runs.groups[run] * width, block.task_rows + (task + run) * width)
            if task == block.tasks - 1 or (runs.starts != NULL and runs.starts[run + 1] <= (task + 1) * TASK):
                break
            task += 1


cdef void own_groups_task(void* context, int _thread, Py_ssize_t task) noexcept nogil:
    """For groups too many to sort. Each adds the samples of its own groups, one by one."""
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
    while chosen.start < block.runs.samples:
        chosen.count = 0
        for i in range(min(TILE, block.runs.samples - chosen.start)):
            place = chosen.start + i
            group = block.runs.groups[block.runs.codes[place]]
            order[chosen.count], targets[chosen.count] = i, block.rows + <Py_ssize_t>group * layout.width
            # Neighbouring rows share cache lines, so sixteen at a time have one owner.
            group = (<uint32_t>((group >> 4) * 2654435769U) >> 16) * block.threads >> 16
            chosen.count += (group == task) & (block.runs.kept == NULL or block.runs.kept[place] != 0)
        for column in range(layout.count):
            load(&layout.columns[column], chosen, values[column])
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
