# Lists the largest logits of each row, in falling order. Of equal ones the first class leads, and -inf is never listed.
# Needs loading, window, listed.
# Writes the rows of job.p, job.merged and staging.

cdef enum:
    GLANCE = 16  # values that are passed over together if none is large enough
    FOLD = 8192  # most groups that a row is folded into

cdef struct Heap:
    # The best so far, with the worst of them first.
    double* values
    int32_t* classes


cdef inline bint is_worse(double value, int32_t index, double other_value, int32_t other_index) noexcept nogil:
    return (value < other_value) | ((value == other_value) & (index > other_index))


cdef inline void replace_worst(Heap heap, Py_ssize_t size, double value, int32_t index) noexcept nogil:
    cdef Py_ssize_t place = 0, child = 1, other
    while child < size:
        other = min(child + 1, size - 1)
        child += is_worse(heap.values[other], heap.classes[other], heap.values[child], heap.classes[child])
        if not is_worse(heap.values[child], heap.classes[child], value, index):
            break
        heap.values[place], heap.classes[place] = heap.values[child], heap.classes[child]
        place, child = child, 2 * child + 1
    heap.values[place], heap.classes[place] = value, index


cdef inline const real* load_piece(
    Window* window, const char* row, Py_ssize_t first_class, Py_ssize_t count
) noexcept nogil:
    cdef const Operand* q = &window.job.q
    if is_real(q) and q.class_stride == sizeof(real):
        return <const real*>row + first_class
    load_line(q, row + first_class * q.class_stride, q.class_stride, count, &window.staging[0])
    return window.staging


cdef inline int32_t count_above(const real* values, Py_ssize_t count, real bound) noexcept nogil:
    cdef int32_t found = 0
    cdef Py_ssize_t i
    for i in range(count):
        found += values[i] > bound
    return found


cdef real find_bar(Window* window, const char* row) noexcept nogil:
    """A value that enough of the row's classes exceed, and seldom many more: enough groups' largest do."""
    cdef const Job* job = window.job
    cdef Py_ssize_t groups = min(max(whole_lanes(4 * job.listed), CHUNK), FOLD, job.classes), start = 0, count, i
    cdef real tops[FOLD]
    cdef const real* values
    cdef word sign = <word>1 << (8 * sizeof(word) - 1), rank = 0, bit = sign, tried
    cdef real bar = -INF, higher
    fill(tops, groups, -INF)
    while start < job.classes and not is_stopped_at(job, start, groups):
        count = min(groups, job.classes - start)
        values = load_piece(window, row, start, count)
        for i in range(count):
            tops[i] = at_least(tops[i], values[i])
        start += count
    for i in range(32):  # bisects the floats, in the order of their bits
        tried = rank | bit
        higher = from_bits(tried ^ sign if tried & sign else ~tried)
        if count_above(tops, groups, higher) >= job.listed:
            rank, bar = tried, higher
        bit >>= 1
    return bar


cdef inline bint is_stopped_at(const Job* job, Py_ssize_t start, Py_ssize_t step) noexcept nogil:
    return start % (16 * SEGMENT) < step <= start and is_stopped(job.watch)


cdef void select_row(Window* window, const char* row, Heap heap) noexcept nogil:
    cdef const Job* job = window.job
    cdef Py_ssize_t start = 0, count, glance, at, i
    cdef const real* values
    cdef real bar = find_bar(window, row)
    cdef double value
    cdef int32_t index
    while start < job.classes and not is_stopped_at(job, start, FOLD):
        count = min(FOLD, job.classes - start)
        values = load_piece(window, row, start, count)
        for glance in range((count + GLANCE - 1) // GLANCE):
            at = glance * GLANCE
            if at + GLANCE <= count and not count_above(values + at, GLANCE, bar):
                continue
            for i in range(at, min(at + GLANCE, count)):
                if values[i] > bar:
                    replace_worst(heap, job.listed, values[i], <int32_t>(start + i))
                    bar = at_least(bar, <real>heap.values[0])
        start += count
    for i in range(job.listed - 1, 0, -1):
        if i % SEGMENT == 0 and is_stopped(job.watch):
            break
        value, index = heap.values[i], heap.classes[i]
        heap.values[i], heap.classes[i] = heap.values[0], heap.classes[0]
        replace_worst(heap, i, value, index)


cdef void select_and_merge(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef Py_ssize_t row, i
    cdef Heap heap
    for row in range(window.count):
        heap = Heap(merged_row(window, row), <int32_t*>address_of(&job.p, window.start + row))
        for i in range(job.listed):
            heap.values[i], heap.classes[i] = -INF, -1
        if window.all_wanted or window.wanted[row]:
            select_row(window, address_of(&job.q, window.start + row), heap)
    merge_unlisted(window)
