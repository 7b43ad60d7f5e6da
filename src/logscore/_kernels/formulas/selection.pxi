# Lists the largest logits of each row, in falling order. Of equal ones the first class leads, and -inf is never listed.
# One visit finds a bar that few more than enough classes clear, and a second gathers those, to be sorted.
# Needs loading, window, listed.
# Writes the rows of job.p, job.room and staging.

cdef enum:
    FOLD = 8192  # most groups that a row is folded into, and most values loaded at once


cdef inline const real* load_piece(
    Window* window, const char* row, Py_ssize_t first_class, Py_ssize_t count
) noexcept nogil:
    cdef const Operand* q = &window.job.q
    if is_real(q) and q.class_stride == sizeof(real):
        return <const real*>row + first_class
    load_line(q, row + first_class * q.class_stride, q.class_stride, count, &window.staging[0])
    return window.staging


cdef inline bint goes_on(const Job* job, Py_ssize_t start) noexcept nogil:
    return start < job.classes and not (start > 16 * SEGMENT and is_stopped(job.watch))


cdef inline int32_t count_above(const real* values, Py_ssize_t count, real bound) noexcept nogil:
    cdef int32_t found = 0
    cdef Py_ssize_t i
    for i in range(count):
        found += values[i] > bound
    return found


cdef real find_bar(Window* window, const char* row) noexcept nogil:
    """If the largest values of k groups clear it, then k classes do."""
    cdef const Job* job = window.job
    cdef Py_ssize_t groups = min(whole_lanes(4 * job.listed), FOLD), start = 0, count, at, i
    cdef real tops[FOLD]
    cdef const real* values
    cdef word sign = <word>1 << (8 * sizeof(word) - 1), rank = 0, bit = sign
    cdef real bar = -INF, higher
    fill(tops, groups, -INF)
    while goes_on(job, start):
        count, at = min(FOLD // groups * groups, job.classes - start), 0
        values = load_piece(window, row, start, count)
        while at < count:
            for i in range(min(groups, count - at)):
                tops[i] = at_least(tops[i], values[at + i])
            at += groups
        start += count
    for i in range(24):  # bisects the floats, in the order of their bits
        higher = from_bits((rank | bit) ^ sign if (rank | bit) & sign else ~(rank | bit))
        count = count_above(tops, groups, higher)
        if count >= job.listed:
            rank, bar = rank | bit, higher
            if count <= job.listed + job.listed // 16 + 1:
                break
        bit >>= 1
    return bar


cdef inline void merge_runs(
    const Candidate* left, const Candidate* middle, const Candidate* end, Candidate* merged
) noexcept nogil:
    cdef const Candidate* right = middle
    cdef Py_ssize_t overtakes
    while left < middle and right < end:
        overtakes = right.value > left.value  # as a number, since a branch could not be predicted
        merged[0] = left[(right - left) & -overtakes]
        merged, left, right = merged + 1, left + 1 - overtakes, right + overtakes
    while left < middle:
        merged[0] = left[0]
        merged, left = merged + 1, left + 1
    while right < end:
        merged[0] = right[0]
        merged, right = merged + 1, right + 1


cdef void sort_falling(const Job* job, Candidate* found, Py_ssize_t count) noexcept nogil:
    """A stable merge sort, which uses the room after them."""
    cdef Candidate* source = found
    cdef Candidate* spare = found + count
    cdef Py_ssize_t run = 1, at
    while run < count and not (count > SEGMENT and is_stopped(job.watch)):
        at = 0
        while at < count:
            merge_runs(source + at, source + min(at + run, count), source + min(at + 2 * run, count), spare + at)
            at += 2 * run
        source, spare, run = spare, source, 2 * run
    if source != found:
        memcpy(found, source, count * sizeof(Candidate))


cdef Py_ssize_t find_candidates(Window* window, const char* row, Candidate* found) noexcept nogil:
    """Returns how many it has found and sorted."""
    cdef const Job* job = window.job
    cdef Py_ssize_t start = 0, kept = 0, count, glance, at, i
    cdef const real* values
    cdef real bar = find_bar(window, row)
    while goes_on(job, start):
        count = min(FOLD, job.classes - start)
        values = load_piece(window, row, start, count)
        for glance in range((count + GLANCE - 1) // GLANCE):
            at = glance * GLANCE
            if at + GLANCE <= count and not count_above(values + at, GLANCE, bar):
                continue
            for i in range(at, min(at + GLANCE, count)):
                found[kept] = Candidate(values[i], <int32_t>(start + i))
                kept += values[i] > bar
            if kept > 2 * job.listed + GLANCE:  # many are tied, or share a group
                sort_falling(job, found, kept)
                kept, bar = job.listed, <real>found[job.listed - 1].value
        start += count
    sort_falling(job, found, kept)
    return kept


cdef void select_and_merge(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef Py_ssize_t row, kept, i
    cdef Candidate* found = <Candidate*>room_of(window)
    cdef int32_t* listed
    for row in range(window.count):
        listed, kept = <int32_t*>address_of(&job.p, window.start + row), 0
        if window.all_wanted or window.wanted[row]:
            kept = find_candidates(window, address_of(&job.q, window.start + row), found)
        for i in range(job.listed):
            listed[i] = found[i].index if i < kept else -1
    merge_unlisted(window)
