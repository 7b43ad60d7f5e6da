# Rounds contiguous values to an output's floating-point type, and stores them at its strides. The reverse of loading.
# Needs loading, tiles.

cdef enum:
    INTERLEAVED = 4096  # values that are put in the output's order before they are rounded


cdef inline uint32_t bits_of_float(float x) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, &x, 4)
    return bits


cdef inline uint16_t to_bfloat16(float x) noexcept nogil:
    """To the nearest, and ties to even. A NaN must be quiet and have no payload."""
    return (bits_of_float(x) + 0x7fff + ((bits_of_float(x) >> 16) & 1)) >> 16


cdef inline uint16_t to_float16(float x) noexcept nogil:
    # Adding a power of two with 13 more bits above the point makes the CPU do the rounding, for subnormals too.
    cdef uint32_t bits = bits_of_float(x) & 0x7fffffff
    cdef uint32_t size = min(bits, 0x47800000U)  # 65536 stands for infinity
    cdef uint32_t power = max(size & 0x7f800000U, 0x38800000U) + (13 << 23)
    cdef uint32_t steps = bits_of_float(float_from_bits(size) + float_from_bits(power)) - power
    cdef uint32_t half = 0x7e00 if bits > 0x7f800000U else steps + ((power - 0x3f000000U) >> 13)
    return half | ((bits_of_float(x) >> 16) & 0x8000)


cdef void round_values(Dtype dtype, const real* values, Py_ssize_t count, void* items) noexcept nogil:
    cdef Py_ssize_t i, done = 0
    if dtype == FLOAT32:
        for i in range(count):
            (<float*>items)[i] = <float>values[i]
    elif dtype == FLOAT64:
        for i in range(count):
            (<double*>items)[i] = values[i]
    elif dtype == BFLOAT16:
        for i in range(count):
            (<uint16_t*>items)[i] = to_bfloat16(<float>values[i])
    else:
        if sizeof(real) == 4 and HAS_F16C:
            done = count // 8 * 8
            for i in range(0, done, 8):
                narrow_eight(<const float*>values + i, <uint16_t*>items + i)
        for i in range(done, count):
            (<uint16_t*>items)[i] = to_float16(<float>values[i])


cdef inline void scatter_items(
    const item* items, Py_ssize_t count, char* rows, Py_ssize_t row_stride, const int32_t* classes,
    Py_ssize_t class_stride,
) noexcept nogil:
    """The items were written as floats, so C allows them to be copied but not read as integers."""
    cdef Py_ssize_t i
    for i in range(count):
        if classes == NULL:
            memcpy(rows + i * row_stride, items + i, sizeof(item))
        elif classes[i] >= 0:
            memcpy(rows + i * row_stride + classes[i] * class_stride, items + i, sizeof(item))


cdef void scatter(
    const Operand* out, const real* values, Py_ssize_t count, char* rows, Py_ssize_t row_stride, const int32_t* classes
) noexcept nogil:
    """Store one value in each row: at its start, or at that row's class unless this is negative."""
    cdef double items[PIECE]
    cdef Py_ssize_t piece
    while count:
        piece = min(count, PIECE)
        round_values(out.dtype, values, piece, items)
        if out.itemsize == 8:
            scatter_items(<uint64_t*>items, piece, rows, row_stride, classes, out.class_stride)
        elif out.itemsize == 4:
            scatter_items(<uint32_t*>items, piece, rows, row_stride, classes, out.class_stride)
        else:
            scatter_items(<uint16_t*>items, piece, rows, row_stride, classes, out.class_stride)
        values, rows, count = values + piece, rows + piece * row_stride, count - piece
        if classes != NULL:
            classes += piece


cdef void interleave(
    const real* values, Py_ssize_t pitch, Py_ssize_t lines, Py_ssize_t length, output mixed, Py_ssize_t step
) noexcept nogil:
    """mixed[i * step + line] = values[line * pitch + i]"""
    cdef Py_ssize_t group, square, line, i
    if lines == step == 2:
        for i in range(length):
            mixed[2 * i], mixed[2 * i + 1] = values[i], values[pitch + i]
    elif lines == step == 3:
        for i in range(length):
            mixed[3 * i], mixed[3 * i + 1], mixed[3 * i + 2] = values[i], values[pitch + i], values[2 * pitch + i]
    elif min(lines, length) >= PACKET:
        for group in range((lines + PACKET - 1) // PACKET):
            line = min(group * PACKET, lines - PACKET)  # the last squares overlap those before them
            for square in range((length + PACKET - 1) // PACKET):
                i = min(square * PACKET, length - PACKET)
                transpose_squares(values + line * pitch + i, pitch, mixed + i * step + line, step, 1)
    else:
        for i in range(length):
            for line in range(lines):
                mixed[i * step + line] = values[line * pitch + i]


cdef void store_lines(
    const Operand* out, char* address, Py_ssize_t line_stride, Py_ssize_t stride,
    Py_ssize_t lines, Py_ssize_t length, const real* values, Py_ssize_t pitch,
) noexcept nogil:
    cdef Py_ssize_t line
    if pitch == length and line_stride == length * stride:
        lines, length = 1, lines * length
    for line in range(lines):
        if stride == out.itemsize:
            round_values(out.dtype, values + line * pitch, length, address + line * line_stride)
        else:
            scatter(out, values + line * pitch, length, address + line * line_stride, stride, NULL)


cdef void store_block(
    const Operand* out, char* address, Py_ssize_t line_stride, Py_ssize_t stride,
    Py_ssize_t lines, Py_ssize_t length, const real* values, Py_ssize_t pitch,
) noexcept nogil:
    cdef real mixed[INTERLEAVED]
    cdef Py_ssize_t piece
    if line_stride != out.itemsize or stride == out.itemsize:
        store_lines(out, address, line_stride, stride, lines, length, values, pitch)
    elif is_real(out):
        interleave(values, pitch, lines, length, <real*>address, stride // out.itemsize)
    else:
        while length:
            piece = min(length, INTERLEAVED // lines)
            interleave(values, pitch, lines, piece, mixed, lines)
            store_lines(out, address, stride, line_stride, piece, lines, mixed, lines)
            values, address, length = values + piece, address + piece * stride, length - piece
