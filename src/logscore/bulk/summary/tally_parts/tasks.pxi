# Tasks depend on the block alone and their rows are merged in order, so threads cannot change a sum.
# Needs columns, moments, block, scatter.

cdef inline bint is_one_code(const int32_t* codes, Py_ssize_t count) noexcept nogil:
    return memcmp(codes, codes + 1, (count - 1) * sizeof(int32_t)) == 0


cdef void add_task(void* context, int thread, Py_ssize_t number) noexcept nogil:
    cdef Block* block = <Block*>context
    cdef uint16_t order[TILE]
    cdef Py_ssize_t start = number * block.task_size, end = min(start + block.task_size, block.count), code = 0, tile
    cdef Slot* slots = block.slots + thread * block.pass_count * block.rows_per_task
    cdef Task task = Task(block, thread, start, end, rows_of(block, number), slots, False)
    cdef Selection chosen
    memset(task.rows, 0, block.rows_per_task * block.layout.width * sizeof(double))
    if block.rows_per_task > 1:
        if not is_one_code(block.members.codes + start, end - start):
            scatter(task)
            return
        code = block.members.codes[start]
    for tile in range(tiles_in(task)):
        chosen = select_tile(task, tile, order)
        if chosen.count:
            add_tile(task, chosen, code, row_of(task, code))


cdef void own_groups_task(void* context, int _thread, Py_ssize_t task) noexcept nogil:
    """For groups too many to have a row in each task. Each adds the samples of its own groups, one by one."""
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
            group = block.members.groups[block.members.codes[place]]
            order[chosen.count], targets[chosen.count] = i, block.rows + <Py_ssize_t>group * layout.width
            # Neighbouring rows share cache lines, so sixteen at a time have one owner.
            group = (<uint32_t>((group >> 4) * 2654435769U) >> 16) * block.threads >> 16
            chosen.count += (group == task) & (block.kept == NULL or block.kept[place] != 0)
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
