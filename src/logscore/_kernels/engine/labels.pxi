# Turns labels of any type into class indices, IGNORED or UNKNOWN.
# Needs loading.
from libc.stdint cimport INT32_MIN

from logscore._kernels.label_table cimport slot_for


cdef inline bint code_integers(const Job* job, const integer* labels, Py_ssize_t count, int32_t* codes) noexcept nogil:
    cdef bint is_signed = <integer>-1 < 0
    cdef bint ignoring = job.has_ignored and (is_signed or job.ignore_index >= 0)
    cdef int32_t ignored = <int32_t>job.ignore_index, code, misfits = 0
    cdef uint32_t last = <uint32_t>(job.classes - 1), most = 0
    cdef uint64_t spans = 0  # of labels from the least 32-bit integer
    cdef integer any_bits = 0
    cdef Py_ssize_t i
    if last == 1 and not ignoring:
        for i in range(count):
            codes[i] = <int32_t>labels[i]
            any_bits |= labels[i]
        if <uint64_t>any_bits < 2:
            return True
    for i in range(count):
        codes[i] = <int32_t>labels[i]
        most = max(most, <uint32_t>labels[i])
        if sizeof(integer) == 8:
            spans |= <uint64_t>labels[i] + 0x80000000ULL
    if spans >> 32:
        for i in range(count):
            codes[i] = INT32_MIN if (<uint64_t>labels[i] + 0x80000000ULL) >> 32 else codes[i]
    elif most <= last and not (ignoring and <uint32_t>ignored <= last):
        return True
    for i in range(count):
        code = codes[i] if <uint32_t>codes[i] <= last else UNKNOWN
        code = IGNORED if ignoring & (codes[i] == ignored) else code
        codes[i] = code
        misfits |= code
    return misfits >= 0


cdef inline bint code_floats(const Job* job, const target* labels, Py_ssize_t count, int32_t* codes) noexcept nogil:
    cdef target ignored = <target>job.ignore_index if job.has_ignored else <target>UNSETTLED
    cdef target label, bounded
    cdef int32_t last = <int32_t>(job.classes - 1), code, misfits = 0
    cdef Py_ssize_t i
    for i in range(count):
        label = labels[i]
        bounded = label if label > 0 else 0
        bounded = bounded if bounded < <target>2147483520.0 else <target>2147483520.0
        code = <int32_t>bounded
        code = code if (<target>code == label) & (code <= last) else UNKNOWN
        code = IGNORED if label == ignored else code
        codes[i] = code
        misfits |= code
    return misfits >= 0


cdef bint code_numbers(const Job* job, const void* labels, Py_ssize_t count, int32_t* codes) noexcept nogil:
    cdef Dtype dtype = job.labels.dtype
    cdef double widened[PIECE]
    cdef uint8_t truths[PIECE]
    cdef Py_ssize_t i
    if dtype == BOOL:
        for i in range(count):
            truths[i] = (<const uint8_t*>labels)[i] != 0
        return code_integers(job, &truths[0], count, codes)
    if dtype == INT8:
        return code_integers(job, <const int8_t*>labels, count, codes)
    if dtype == INT16:
        return code_integers(job, <const int16_t*>labels, count, codes)
    if dtype == INT32:
        return code_integers(job, <const int32_t*>labels, count, codes)
    if dtype == INT64:
        return code_integers(job, <const int64_t*>labels, count, codes)
    if dtype == UINT8:
        return code_integers(job, <const uint8_t*>labels, count, codes)
    if dtype == UINT16:
        return code_integers(job, <const uint16_t*>labels, count, codes)
    if dtype == UINT32:
        return code_integers(job, <const uint32_t*>labels, count, codes)
    if dtype == UINT64:
        return code_integers(job, <const uint64_t*>labels, count, codes)
    if dtype == FLOAT32:
        return code_floats(job, <const float*>labels, count, codes)
    if dtype == FLOAT64:
        return code_floats(job, <const double*>labels, count, codes)
    convert(dtype, labels, count, &widened[0])
    return code_floats(job, &widened[0], count, codes)


cdef bint code_line(const Job* job, const char* source, Py_ssize_t count, int32_t* codes) noexcept nogil:
    cdef const Operand* labels = &job.labels
    cdef Py_ssize_t stride = labels.strides[0], done = 0, piece, i
    cdef long double items[PIECE]  # the widest type
    cdef int32_t misfits = 0
    cdef bint all_classes = True
    if labels.dtype == OPAQUE:
        if job.table.slots == NULL:
            job.table.find_objects(job.table.context, source, stride, count, codes)
        else:
            for i in range(count):
                codes[i] = slot_for(&job.table, source + i * stride, labels.itemsize).code
        for i in range(count):
            misfits |= codes[i]
        return misfits >= 0
    while done < count:
        piece = min(count - done, PIECE)
        if is_plain(labels) and stride == labels.itemsize:
            all_classes &= code_numbers(job, source + done * stride, piece, codes + done)
        else:
            gather(labels, source + done * stride, stride, piece, items)
            all_classes &= code_numbers(job, items, piece, codes + done)
        done += piece
    return all_classes


cdef bint load_codes(const Job* job, Py_ssize_t start, Py_ssize_t count, int32_t* codes) noexcept nogil:
    """Returns whether every label names a class."""
    cdef Run run = first_run(&job.labels, start, count)
    cdef bint all_classes = True
    while run.count:
        all_classes &= code_line(job, run.address, run.count, codes + run.done)
        run = next_run(&job.labels, start, count, run)
    return all_classes
