# Presents a block of rows as a tile: in place where it is ready as it is, else in scratch memory.
# Needs loading, window.
# Writes stores, loaded and staging.
from libc.string cimport memset

cdef enum:
    PACKET = LANES // 4  # 16 bytes, the most that one cheap move can gather


cdef inline void store_halves(Packets a, Packets b, real* values, Py_ssize_t pitch, int squares) noexcept nogil:
    """The lower halves of the two as one line, and the upper ones as the next."""
    cdef Packets lower = shuffle(a, b, 0, 1, 4, 5), upper = shuffle(a, b, 2, 3, 6, 7)
    memcpy(values, &lower, 16 * squares)
    memcpy(values + pitch, &upper, 16 * squares)


cdef inline void transpose_squares(
    const real* source, Py_ssize_t step, real* values, Py_ssize_t pitch, int squares
) noexcept nogil:
    """Up to PACKETS squares of PACKET by PACKET values, which end up side by side."""
    cdef const real* second = source + (squares - 1) * PACKET * step
    cdef Packets a = load_packets(source, second), b = load_packets(source + step, second + step), c, d
    if PACKET == 2:
        store_halves(a, b, values, pitch, squares)
    else:
        c, d = load_packets(source + 2 * step, second + 2 * step), load_packets(source + 3 * step, second + 3 * step)
        store_halves(shuffle(a, b, 0, 4, 1, 5), shuffle(c, d, 0, 4, 1, 5), values, pitch, squares)
        store_halves(shuffle(a, b, 2, 6, 3, 7), shuffle(c, d, 2, 6, 3, 7), values + 2 * pitch, pitch, squares)


cdef void transpose(
    const real* source, Py_ssize_t step, Py_ssize_t lines, Py_ssize_t length, real* values, Py_ssize_t pitch,
    const char* ahead, Py_ssize_t ahead_size,
) noexcept nogil:
    """values[line * pitch + i] = source[i * step + line], prefetching the memory `ahead`."""
    cdef Py_ssize_t line, group, square, i, done = 0, groups = (lines + PACKET - 1) // PACKET, ahead_step
    if lines == step == 2:
        for i in range(length):
            values[i], values[pitch + i] = source[2 * i], source[2 * i + 1]
        return
    if lines == step == 3:
        for i in range(length):
            values[i], values[pitch + i], values[2 * pitch + i] = source[3 * i], source[3 * i + 1], source[3 * i + 2]
        return
    if lines >= PACKET or (lines > 1 and step >= lines):
        # Packets of fewer lines reach into what follows, so the last place is left out. Extra lines are written too.
        done = (length - (lines < PACKET)) // (2 * PACKET) * (2 * PACKET)
        ahead_step = ahead_size // max(1, groups * (done // (2 * PACKET)))
        for group in range(groups):
            line = max(0, min(group * PACKET, lines - PACKET))
            for square in range(done // (2 * PACKET)):
                i = square * 2 * PACKET
                prefetch(ahead)
                ahead += ahead_step
                transpose_squares(source + i * step + line, step, values + line * pitch + i, pitch, PACKETS)
                if PACKETS == 1:
                    i += PACKET
                    transpose_squares(source + i * step + line, step, values + line * pitch + i, pitch, 1)
    if done < length:
        for line in range(lines):
            gather_values(source + done * step + line, step, length - done, values + line * pitch + done)


cdef void load_lines(
    const Operand* operand, const char* source, Py_ssize_t line_stride, Py_ssize_t stride,
    Py_ssize_t lines, Py_ssize_t length, real* values, Py_ssize_t pitch,
) noexcept nogil:
    cdef Py_ssize_t line
    if pitch == length and line_stride == length * stride:
        load_line(operand, source, stride, lines * length, values)
    else:
        for line in range(lines):
            load_line(operand, source + line * line_stride, stride, length, values + line * pitch)


cdef void load_block(
    const Operand* operand, const char* source, Py_ssize_t line_stride, Py_ssize_t stride,
    Py_ssize_t lines, Py_ssize_t length, real* values, Py_ssize_t pitch, real* staging, bint prefetches,
) noexcept nogil:
    cdef Py_ssize_t step = stride // operand.itemsize  # where samples are close, their gaps are converted with them
    cdef bint close = stride % operand.itemsize == 0 and lines <= step <= min(2 * lines + LANES, TILE // length)
    cdef bint too_short = lines < LANES and not close and not is_real(operand)
    cdef const char* ahead = source + length * stride
    cdef Py_ssize_t ahead_size = length * stride // 2 if prefetches else 0
    if line_stride != operand.itemsize or stride == operand.itemsize or stride == 0 or too_short:
        load_lines(operand, source, line_stride, stride, lines, length, values, pitch)
    elif is_real(operand):
        transpose(<const real*>source, step, lines, length, values, pitch, ahead, ahead_size)
    else:
        # Convert in the order of memory, where it vectorises.
        if close:
            load_line(operand, source, line_stride, (length - 1) * step + lines, staging)
        else:
            step = lines
            load_lines(operand, source, stride, line_stride, length, lines, staging, lines)
        transpose(staging, step, lines, length, values, pitch, ahead, ahead_size)


cdef inline bint prefetches_in_loading(const Job* job) noexcept nogil:
    """A pass over one operand is too quick to prefetch it all, so transposing takes the first half."""
    return job.p.data == NULL


cdef inline void plan_prefetch(
    Tile* tile, const Job* job, const Operand* operand, const char* source, Py_ssize_t rows, Py_ssize_t classes
) noexcept nogil:
    cdef Py_ssize_t row_stride = operand.strides[0], class_stride = operand.class_stride
    tile.ahead = source + rows * row_stride
    if not job.across:
        tile.ahead_line, tile.ahead_step = row_stride, LANES * class_stride
        if job.classes * operand.itemsize > 2097152:  # the next row would not stay in the cache
            tile.ahead = source + classes * class_stride
    elif distance(row_stride) < distance(class_stride):
        tile.ahead_line, tile.ahead_step = LANES * row_stride, class_stride
    else:
        tile.ahead_line = LANES * row_stride
        if classes > 3 and class_stride == operand.itemsize and prefetches_in_loading(job):
            tile.ahead, tile.ahead_line = tile.ahead + rows * row_stride // 2, tile.ahead_line // 2
        tile.ahead_step = tile.ahead_line // classes


cdef inline bint is_in_place(const Tile* tile, const Operand* operand) noexcept nogil:
    return operand.data <= <const char*>tile.data < operand.end


cdef inline void plan_close_prefetch(Tile* tile, const Operand* operand, Py_ssize_t classes) noexcept nogil:
    """A single pass in place, over rows that are long or nearly touch, needs no more than their next few lines."""
    cdef Py_ssize_t size = classes * operand.itemsize
    if is_in_place(tile, operand) and (size >= 32768 or 0 <= operand.strides[0] - size <= size // 16):
        tile.ahead = <const char*>tile.data + 2048


cdef inline bint is_one_stream(const Job* job, const Operand* operand) noexcept nogil:
    """Whether each row follows the last in memory, with little or nothing between them."""
    cdef Py_ssize_t gap = operand.strides[0] - job.classes * operand.itemsize
    return operand.class_stride == operand.itemsize and 0 <= gap <= 64


cdef inline bint can_gather(const Window* window, const Operand* operand) noexcept nogil:
    """Whether a pass is better off picking its lanes out of short rows itself. For float32, transposing is cheaper."""
    return (
        LANES == 8 and 3 < window.job.classes <= NARROW and window.count % LANES == 0
        and is_real(operand) and operand.ndim == 1 and operand.class_stride == sizeof(real)
    )


cdef inline void plan_gather(Tile* tile, const Window* window, const Operand* operand) noexcept nogil:
    cdef const char* source = address_of(operand, window.start)
    cdef Py_ssize_t stride = operand.strides[0]
    tile.data, tile.pitch, tile.lane_step = <const real*>source, 1, stride // <Py_ssize_t>sizeof(real)
    tile.ahead, tile.ahead_line = source + window.count * stride, LANES * stride
    tile.ahead_step = tile.ahead_line // window.job.classes


cdef inline bint plan_halves(
    Tile* tile, const Window* window, const Operand* operand, Py_ssize_t first_class, Py_ssize_t classes
) noexcept nogil:
    """A tile of half precision in place, for a pass to widen in registers. Returns whether that can be."""
    cdef const Job* job = window.job
    cdef Run run = first_run(operand, window.start, window.count)
    cdef const char* source = run.address + 2 * first_class
    cdef Py_ssize_t reach = max(0, (window.count - 1) * operand.strides[0]) + 2 * whole_lanes(classes)
    if operand.dtype != job.q.dtype or operand.class_stride != 2 or not is_plain(operand):
        return False
    tile.data, tile.pitch, tile.lane_step = <const real*>source, operand.strides[0] // 2, 1
    plan_prefetch(tile, job, operand, source, window.count, classes)
    return run.count == window.count and reach <= operand.end - source


cdef const Tile* load_tile(
    const Window* window, const Operand* operand, Py_ssize_t first_class, Py_ssize_t classes, Window* scratch
) noexcept nogil:
    """Every line of the tile is readable up to a whole number of LANES."""
    cdef TileStore* store = scratch.stores + (operand == &window.job.q)
    cdef Tile* tile = &store.tile
    cdef real* values = scratch.loaded[operand == &window.job.q]
    if store.start == window.start and store.first_class == first_class and store.classes == classes:
        return tile
    if store.start != window.start:
        store.converted = 0
    store.start, store.first_class, store.classes = window.start, first_class, classes

    cdef const Job* job = window.job
    cdef Py_ssize_t rows = window.count, offset = first_class * operand.class_stride
    cdef Py_ssize_t lines = classes if job.across else rows, length = rows if job.across else classes
    cdef Py_ssize_t line_stride = operand.class_stride if job.across else operand.strides[0]
    cdef Py_ssize_t stride = operand.strides[0] if job.across else operand.class_stride
    cdef Run run = first_run(operand, window.start, rows)
    cdef const char* source = run.address + offset
    plan_prefetch(tile, job, operand, source, rows, classes)
    tile.lane_step = 1

    cdef Py_ssize_t reach = max(0, (lines - 1) * line_stride) + whole_lanes(length) * <Py_ssize_t>sizeof(real)
    if is_real(operand) and run.count == rows and stride == sizeof(real) and reach <= operand.end - source:
        tile.data, tile.pitch = <const real*>source, line_stride // <Py_ssize_t>sizeof(real)
        return tile

    if job.segments > 1 and rows == 1 and not job.across and job.segment_threads == 1 and job.classes <= TILE - LANES:
        # A row that fits is converted once for all passes.
        tile.data, tile.pitch = values + first_class, classes
        if first_class + classes > store.converted:
            load_line(operand, run.address + store.converted * stride, stride,
                      first_class + classes - store.converted, values + store.converted)
            store.converted = first_class + classes
        return tile

    tile.data = values
    tile.pitch = whole_lanes(rows) | LANES if job.across else classes  # an odd multiple spreads over the cache
    while run.count:
        if job.across:
            load_block(operand, run.address + offset, line_stride, stride, classes, run.count,
                       values + run.done, tile.pitch, scratch.staging, prefetches_in_loading(job))
        else:
            load_block(operand, run.address + offset, line_stride, stride, run.count, classes,
                       values + run.done * tile.pitch, tile.pitch, scratch.staging, prefetches_in_loading(job))
        run = next_run(operand, window.start, rows, run)
    return tile


cdef inline void write_marks(const Job* job, const TileStore* store, bint sets, word* marks) noexcept nogil:
    """Sets the bits of the listed classes, or clears their words."""
    cdef uint32_t row_step = 1 if job.across else store.tile.pitch, class_step = store.tile.pitch if job.across else 1
    cdef uint32_t width_bits = CHUNK_BITS if job.across else MARKS_BITS, width = 1 << width_bits
    cdef uint32_t first_class = store.first_class, classes = store.classes, place, row
    cdef uint32_t places[PIECE]
    cdef uint32_t bits[PIECE]
    cdef const int32_t* listed
    cdef Py_ssize_t done, piece, i
    for row in range(store.marked):
        listed, done = <const int32_t*>address_of(&job.p, store.start + row), 0
        if job.classes <= width:  # no word is shared, and only padding lies outside
            for i in range(job.listed):
                if <uint32_t>listed[i] < classes:
                    marks[row * row_step + listed[i] * class_step] = sets
            continue
        while done < job.listed:
            piece = min(job.listed - done, PIECE)
            for i in range(piece):
                # A branch could not be predicted, so the classes of other tiles set no bit.
                place = <uint32_t>listed[done + i] - first_class
                places[i] = row * row_step + (place & (width - 1)) * class_step
                bits[i] = <uint32_t>(place < classes) << ((place >> width_bits) & 31)
            for i in range(piece):
                marks[places[i]] = marks[places[i]] | bits[i] if sets else 0
            done += piece


cdef const Tile* load_marks(const Window* window, Py_ssize_t first_class, Window* scratch) noexcept nogil:
    """The tile of a LISTED p, whose words have the bit `plane` at the classes that it names.

    It reaches to the next multiple of CHUNK across rows, or of MARKS along them.
    """
    cdef const Job* job = window.job
    cdef TileStore* store = scratch.stores
    cdef word* marks = <word*>scratch.loaded[0]
    cdef Py_ssize_t width = CHUNK if job.across else MARKS, first = first_class - first_class % (PLANES * width)
    cdef Py_ssize_t used = min(width, job.classes)
    cdef Py_ssize_t pitch = whole_lanes(window.count) | LANES if job.across else used
    cdef Py_ssize_t size = (used if job.across else window.count) * pitch
    if store.start != window.start or store.first_class != first:
        if store.start >= 0 and store.marked == window.count and 8 * store.marked * job.listed < size:
            write_marks(job, store, False, marks)
        else:
            memset(marks, 0, size * sizeof(word))
        store.start, store.marked, store.first_class = window.start, window.count, first
        store.classes = min(PLANES * width, job.classes - first)
        store.tile = Tile(NULL, pitch, 1, <const char*>marks, 0, 0, 1, 0)
        write_marks(job, store, True, marks)
    store.tile.data = <const real*>marks + first_class % width
    store.tile.plane = <word>1 << ((first_class - first) // width)
    return &store.tile
