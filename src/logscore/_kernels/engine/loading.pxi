# Turns any dtype, stride and byte order into contiguous values, a piece at a time.
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef enum:
    PIECE = 256  # values gathered before they are converted
    STREAMED_BLOCK = 65536  # bytes

ctypedef fused item:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

ctypedef fused integer:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef inline float float_from_bits(uint32_t bits) noexcept nogil:
    cdef float x
    memcpy(&x, &bits, 4)
    return x


cdef inline float from_bfloat16(uint32_t half) noexcept nogil:
    return float_from_bits(half << 16)


cdef inline float from_float16(uint32_t half) noexcept nogil:
    cdef uint32_t bits = (half & 0x7fff) << 13
    cdef uint32_t rebias = 0x70000000 if <int32_t>bits >= 0x0f800000 else 0x38000000  # inf and NaN stay so
    cdef float normal = float_from_bits(bits + rebias)
    # A subnormal's true value is 2 normal - 2^-14, which is the smaller only there.
    cdef float subnormal = normal + normal - <float>6.103515625e-05
    cdef float size = subnormal if subnormal < normal else normal
    memcpy(&bits, &size, 4)
    return float_from_bits(bits | ((half & 0x8000) << 16))


cdef inline float narrowed(double x) noexcept nogil:
    """Round to float32, but never to zero: a label of 1e-50 on an impossible class costs inf."""
    cdef float rounded = <float>x
    cdef float smallest = <float>1.401298464324817e-45
    return (smallest if x > 0 else -smallest) if (rounded == 0) & (x != 0) else rounded


cdef inline double from_64_bits(uint64_t x, bint is_signed) noexcept nogil:
    """Only AVX-512 has this conversion, so each half is written into the low bits of a large float."""
    cdef uint64_t high_bits = (x >> 32) ^ (0x4530000080000000ULL if is_signed else 0x4530000000000000ULL)
    cdef uint64_t low_bits = (x & 0xffffffffULL) | 0x4330000000000000ULL
    cdef double high, low
    memcpy(&high, &high_bits, 8)
    memcpy(&low, &low_bits, 8)
    return (high - (2.0 ** 84 + 2.0 ** 52 + (2.0 ** 63 if is_signed else 0))) + low


cdef inline void convert_integers(const integer* source, Py_ssize_t count, target* values) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        if sizeof(integer) == 8:
            values[i] = <target>from_64_bits(source[i], integer is int64_t)
        else:
            values[i] = <target>source[i]


cdef void convert(Dtype dtype, const void* source, Py_ssize_t count, target* values) noexcept nogil:
    """From contiguous, aligned items in native byte order."""
    cdef Py_ssize_t i, done = 0
    if dtype == FLOAT32:
        for i in range(count):
            values[i] = (<const float*>source)[i]
    elif dtype == FLOAT64:
        for i in range(count):
            if target is float:
                values[i] = narrowed((<const double*>source)[i])
            else:
                values[i] = (<const double*>source)[i]
    elif dtype == BFLOAT16:
        for i in range(count):
            values[i] = from_bfloat16((<const uint16_t*>source)[i])
    elif dtype == FLOAT16:
        if target is float and HAS_F16C and count >= 8:
            for i in range(0, count - 16, 16):  # with one to a step, the speed depends on where the loop's code lies
                widen_eight(<const uint16_t*>source + i, <float*>values + i)
                widen_eight(<const uint16_t*>source + i + 8, <float*>values + i + 8)
            i = max(count - 16, 0)  # the rest, with overlap
            widen_eight(<const uint16_t*>source + i, <float*>values + i)
            widen_eight(<const uint16_t*>source + count - 8, <float*>values + count - 8)
            done = count
        for i in range(done, count):
            values[i] = from_float16((<const uint16_t*>source)[i])
    elif dtype == LONG_DOUBLE:
        for i in range(count):
            values[i] = <target>(<const long double*>source)[i]
    elif dtype == BOOL:
        for i in range(count):
            values[i] = (<const uint8_t*>source)[i] != 0  # image masks store True as 255
    elif dtype == INT8:
        convert_integers(<const int8_t*>source, count, values)
    elif dtype == INT16:
        convert_integers(<const int16_t*>source, count, values)
    elif dtype == INT32:
        convert_integers(<const int32_t*>source, count, values)
    elif dtype == INT64:
        convert_integers(<const int64_t*>source, count, values)
    elif dtype == UINT8:
        convert_integers(<const uint8_t*>source, count, values)
    elif dtype == UINT16:
        convert_integers(<const uint16_t*>source, count, values)
    elif dtype == UINT32:
        convert_integers(<const uint32_t*>source, count, values)
    else:
        convert_integers(<const uint64_t*>source, count, values)


cdef inline void gather_items(
    const char* source, Py_ssize_t stride, Py_ssize_t count, bint swapped, item* items
) noexcept nogil:
    cdef Py_ssize_t i
    cdef item x, low_bytes = <item>0x00ff00ff00ff00ffULL, low_pairs = <item>0x0000ffff0000ffffULL
    if stride == 2 * sizeof(item):
        for i in range(count):
            memcpy(items + i, source + i * 2 * sizeof(item), sizeof(item))
    else:
        for i in range(count):
            memcpy(items + i, source + i * stride, sizeof(item))
    if swapped:
        for i in range(count):
            x = ((items[i] & low_bytes) << 8) | ((items[i] >> 8) & low_bytes)
            if item is uint32_t or item is uint64_t:
                x = ((x & low_pairs) << 16) | ((x >> 16) & low_pairs)
            if item is uint64_t:
                x = (x << 32) | (x >> 32)
            items[i] = x


cdef void gather(
    const Operand* operand, const char* source, Py_ssize_t stride, Py_ssize_t count, void* items
) noexcept nogil:
    """Make items contiguous, aligned and native, leaving their type."""
    cdef Py_ssize_t size = operand.itemsize, i, byte
    if size > 8:
        for i in range(count):
            for byte in range(size):
                (<char*>items)[i * size + byte] = source[i * stride + (size - 1 - byte if operand.swapped else byte)]
    elif size == 8:
        gather_items(source, stride, count, operand.swapped, <uint64_t*>items)
    elif size == 4:
        gather_items(source, stride, count, operand.swapped, <uint32_t*>items)
    elif size == 2:
        gather_items(source, stride, count, operand.swapped, <uint16_t*>items)
    else:
        gather_items(source, stride, count, False, <uint8_t*>items)


cdef inline bint is_plain(const Operand* operand) noexcept nogil:
    return operand.aligned and not operand.swapped


cdef inline bint is_real(const Operand* operand) noexcept nogil:
    return operand.dtype == <Dtype>REAL_DTYPE and is_plain(operand)


cdef inline void gather_values(const target* source, Py_ssize_t step, Py_ssize_t count, target* values) noexcept nogil:
    cdef Py_ssize_t i
    cdef target only
    if step == 0:
        only = source[0]
        for i in range(count):
            values[i] = only
    elif step == 2:  # as in predict_proba(X)[:, 1]
        for i in range(count):
            values[i] = source[2 * i]
    else:
        for i in range(count):
            values[i] = source[i * step]


cdef void load_line(
    const Operand* operand, const char* source, Py_ssize_t stride, Py_ssize_t count, target* values
) noexcept nogil:
    cdef long double items[PIECE]  # the widest type
    cdef Py_ssize_t done = 0, piece
    if is_plain(operand) and stride == operand.itemsize:
        convert(operand.dtype, source, count, values)
    elif is_plain(operand) and operand.dtype == (FLOAT32 if sizeof(target) == 4 else FLOAT64):
        gather_values(<const target*>source, stride // <Py_ssize_t>sizeof(target), count, values)
    else:
        while done < count:
            piece = min(count - done, PIECE)
            gather(operand, source + done * stride, stride, piece, items)
            convert(operand.dtype, items, piece, values + done)
            done += piece


cdef inline void prefetch_in_streams(const char* address, size_t block) noexcept nogil:
    """For a reader that is at `address`, prefetch a line of the next block, taking its four quarters in turn.

    Memory serves four streams up to half as fast again as one. A `block` of 1 prefetches `address` itself.
    """
    cdef size_t place = (<size_t>address >> 6) * (STREAMED_BLOCK // 4 + 16) & (block - 1)
    prefetch(<const char*>((<size_t>address | (block - 1)) + 1 + place))


cdef struct Run:
    # Consecutive samples that lie at one stride.
    char* address
    Py_ssize_t done  # samples before this run
    Py_ssize_t count
    Py_ssize_t row  # its position along the second axis


cdef inline Run first_run(const Operand* operand, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    cdef Run run = Run(address_of(operand, start), 0, count, 0)
    if operand.ndim > 1:
        run.count = min(count, operand.shape[0] - start % operand.shape[0])
        run.row = start // operand.shape[0] % operand.shape[1]
    return run


cdef inline Run next_run(const Operand* operand, Py_ssize_t start, Py_ssize_t count, Run run) noexcept nogil:
    """The run after `run`, of no samples at the end."""
    cdef bint whole = run.count == operand.shape[0]
    run.done += run.count
    run.count = min(count - run.done, operand.shape[0])
    if run.count:
        run.row += 1
        if whole and run.row < operand.shape[1]:
            run.address += operand.strides[1]
        else:
            run.address = address_of(operand, start + run.done)
            run.row = run.row if run.row < operand.shape[1] else 0
    return run


cdef const target* load_samples(
    const Operand* operand, Py_ssize_t start, Py_ssize_t count, target* scratch
) noexcept nogil:
    """One value per sample, in place if possible. Readable up to a whole number of LANES."""
    cdef Run run = first_run(operand, start, count)
    cdef bint ready = operand.dtype == (FLOAT32 if sizeof(target) == 4 else FLOAT64) and is_plain(operand)
    if ready and run.count == count and operand.strides[0] == sizeof(target) and count % LANES == 0:
        return <const target*>run.address
    while run.count:
        load_line(operand, run.address, operand.strides[0], run.count, scratch + run.done)
        run = next_run(operand, start, count, run)
    return scratch


cdef inline Py_ssize_t whole_lanes(Py_ssize_t count) noexcept nogil:
    return (count + LANES - 1) & ~<Py_ssize_t>(LANES - 1)
