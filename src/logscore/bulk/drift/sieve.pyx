"""Counts values in segments of their keys, which `scale.py` defines."""
cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t

from logscore._driver.team cimport run_tasks
from logscore._kernels.job cimport prefetch, shared_add

import numpy as np

cdef enum:
    CHUNK = 16384  # values in a task
    RUN = 512  # values that go through each stage together
    GUIDE_BITS = 16
    MOST_THREADS = 16  # each has counts of its own
    PADDING = 16  # 8 counts that are never read, and a cache line between two threads

cdef union Bits:
    double value
    uint64_t bits

cdef struct Segment:
    uint64_t start
    uint64_t shift
    uint64_t first_cell
    uint64_t least
    uint64_t most

cdef struct Pass:
    const char* values
    char form  # "f" for float32, "d" for float64, "i" for int64, "u" for uint64
    Py_ssize_t count
    const uint64_t* lasts  # each segment's last key, and then enough of the largest key for any search
    const uint16_t* guide  # the first segment in each of 2^GUIDE_BITS equal spans of keys
    uint64_t guide_start
    int guide_shift
    int first_step  # of a binary search among the segments in one span
    int64_t* counts
    Py_ssize_t width  # of one thread's counts

    # Only for a closer look:
    bint wants_all
    const uint8_t* is_wanted
    const uint8_t* is_kept
    Segment* segments  # for each thread
    Py_ssize_t segments_width
    uint64_t* kept
    Py_ssize_t kept_count
    Py_ssize_t room


cdef inline uint64_t float_key(double value) noexcept nogil:
    cdef Bits own, null
    null.bits = ~<uint64_t>0
    own.value = value + 0.0 if value == value else null.value  # the sum turns -0 into 0
    return own.bits ^ (-(own.bits >> 63) | <uint64_t>1 << 63)


cdef inline void load(const Pass* job, Py_ssize_t start, Py_ssize_t count, uint64_t* keys) noexcept nogil:
    cdef uint64_t flip = <uint64_t>(job.form == b"i") << 63
    cdef const char* values = job.values
    cdef Py_ssize_t size = 4 if job.form == b"f" else 8, i
    for i in range(0, count * size, 64):
        prefetch(values + (start + 2 * RUN) * size + i)
    if job.form == b"d":
        for i in range(count):
            keys[i] = float_key((<const double*>values)[start + i])
    elif job.form == b"f":
        for i in range(count):
            keys[i] = float_key((<const float*>values)[start + i])
    else:
        for i in range(count):
            keys[i] = (<const uint64_t*>values)[start + i] ^ flip


cdef inline uint64_t span_of(uint64_t key, uint64_t start, int shift) noexcept nogil:
    return min((max(key, start) - start) >> shift, <uint64_t>(1 << GUIDE_BITS) - 1)


cdef inline void locate(const Pass* job, const uint64_t* keys, Py_ssize_t count, unsigned* segments) noexcept nogil:
    """With no branch on a key, since the CPU could not predict it."""
    cdef uint64_t start = job.guide_start
    cdef const uint64_t* lasts = job.lasts
    cdef const uint16_t* guide = job.guide
    cdef int shift = job.guide_shift
    cdef unsigned step = job.first_step, segment
    cdef Py_ssize_t i
    if step <= 1:
        for i in range(count):
            segment = guide[span_of(keys[i], start, shift)]
            segments[i] = segment + (keys[i] > lasts[segment])
        return
    for i in range(count):
        segments[i] = guide[span_of(keys[i], start, shift)]
    while step:
        for i in range(count):
            segments[i] += step & -<unsigned>(keys[i] > lasts[segments[i] + step - 1])
        step >>= 1


cdef inline void count_each(const Pass* job, int thread, unsigned* cells, Py_ssize_t count) noexcept nogil:
    """Additions to one count wait for each other, so those of a common cell go to the padding, and are made at once."""
    cdef int64_t* counts = job.counts + thread * job.width
    cdef unsigned common = cells[0] if count else 0, padding = job.width - PADDING, hits = 0, a, b, c, d, at
    cdef Py_ssize_t i
    if count and common == cells[count // 2]:
        for at in range(<unsigned>count):
            hits += cells[at] == common
            cells[at] = padding + (at & 7) if cells[at] == common else cells[at]
        counts[common] += hits
    if hits == count:
        return
    for i in range(0, count & ~3, 4):
        a, b, c, d = cells[i], cells[i + 1], cells[i + 2], cells[i + 3]
        counts[a] += 1
        counts[b] += 1
        counts[c] += 1
        counts[d] += 1
    for i in range(count & ~3, count):
        counts[cells[i]] += 1


cdef inline Py_ssize_t pick(
    const uint8_t* marks, const unsigned* segments, Py_ssize_t count, uint16_t* places
) noexcept nogil:
    """The places of the keys whose segments are marked. Returns how many there are."""
    cdef Py_ssize_t found = 0, a, b, c, d, i
    for i in range(0, count & ~3, 4):
        a, b, c, d = marks[segments[i]], marks[segments[i + 1]], marks[segments[i + 2]], marks[segments[i + 3]]
        places[found], places[found + a], places[found + a + b], places[found + a + b + c] = i, i + 1, i + 2, i + 3
        found += a + b + c + d
    for i in range(count & ~3, count):
        places[found] = i
        found += marks[segments[i]]
    return found


cdef inline void keep(Pass* job, const uint64_t* keys, const unsigned* segments, Py_ssize_t count) noexcept nogil:
    cdef uint16_t places[RUN]
    cdef Py_ssize_t found = pick(job.is_kept, segments, count, places), i
    cdef Py_ssize_t first = shared_add(&job.kept_count, found) if found else 0
    for i in range(min(found, job.room - first)):  # there are more if the values changed since they were counted
        job.kept[first + i] = keys[places[i]]


cdef inline unsigned cell_of(const Segment* segment, uint64_t key) noexcept nogil:
    return segment.first_cell + ((key - segment.start) >> segment.shift)


cdef inline void look_closer(
    const Pass* job, int thread, const uint64_t* keys, const unsigned* segments, Py_ssize_t count
) noexcept nogil:
    cdef Segment* own = job.segments + thread * job.segments_width
    cdef Segment* segment
    cdef uint16_t places[RUN]
    cdef unsigned cells[RUN]
    cdef Py_ssize_t found = pick(job.is_wanted, segments, count, places), i
    cdef uint64_t key
    for i in range(found):
        key, segment = keys[places[i]], own + segments[places[i]]
        cells[i] = cell_of(segment, key)
        if key < segment.least:
            segment.least = key
        if key > segment.most:
            segment.most = key
    count_each(job, thread, cells, found)


cdef inline void look_at_all(const Pass* job, int thread, const uint64_t* keys, Py_ssize_t count) noexcept nogil:
    """Does the same with no search, where one segment has every key but the nulls' 0."""
    cdef Segment* segment = job.segments + (thread + 1) * job.segments_width - PADDING - 1
    cdef uint64_t start = segment.start, shift = segment.shift, least = segment.least - start, most = segment.most
    cdef unsigned cells[RUN]
    cdef unsigned padding = job.width - PADDING
    cdef Py_ssize_t i
    for i in range(count):
        cells[i] = (keys[i] - start) >> shift if keys[i] >= start else padding
        least, most = min(least, keys[i] - start), max(most, keys[i])
    segment.least, segment.most = least + start, most
    count_each(job, thread, cells, count)


cdef inline Py_ssize_t without_ties(const Pass* job, int thread, uint64_t* keys, Py_ssize_t count) noexcept nogil:
    """If the first key is common, counts its repeats at once. Returns how many keys are left."""
    cdef uint64_t common = keys[0], key
    cdef unsigned segment, cell
    cdef Py_ssize_t left = 1, i
    if common != keys[count // 2] and common != keys[count - 1]:
        return count
    locate(job, keys, 1, &segment)
    if job.room and job.is_kept[segment]:
        return count
    for i in range(1, count):
        key = keys[i]
        keys[left] = key
        left += key != common
    if job.segments == NULL or job.is_wanted != NULL and job.is_wanted[segment]:
        cell = segment if job.segments == NULL else cell_of(job.segments + segment, common)
        job.counts[thread * job.width + cell] += count - left
    return left


cdef void sift_task(void* context, int thread, Py_ssize_t task) noexcept nogil:
    cdef Pass* job = <Pass*>context
    cdef uint64_t keys[RUN]
    cdef unsigned segments[RUN]
    cdef Py_ssize_t start = task * CHUNK, stop = min(start + CHUNK, job.count), count
    while start < stop:
        count = min(RUN, stop - start)
        load(job, start, count, keys)
        start += count
        count = without_ties(job, thread, keys, count)
        if job.wants_all:
            look_at_all(job, thread, keys, count)
            continue
        locate(job, keys, count, segments)
        if job.segments == NULL:
            count_each(job, thread, segments, count)
        if job.room:
            keep(job, keys, segments, count)
        if job.is_wanted != NULL:
            look_closer(job, thread, keys, segments, count)


cdef class Sieve:
    """Counts the keys in each segment. `starts` rise from 0 and are fewer than 2^16."""
    cdef Pass job
    cdef list arrays  # that `job` points into
    cdef object thread_counts
    cdef int threads

    def __init__(self, starts, int threads, cells=None):
        self.arrays, self.threads = [], min(threads, MOST_THREADS)
        self.job.width = (len(starts) if cells is None else cells) + PADDING
        self.thread_counts = np.zeros((self.threads, self.job.width), np.int64)
        self.job.counts = <int64_t*>self.held(self.thread_counts, np.int64)
        lasts = [start - 1 for start in starts[1:]] + [2**64 - 1] * len(starts)
        self.job.lasts = <uint64_t*>self.held(lasts, np.uint64)
        self.make_guide(starts)

    cdef void* held(self, values, dtype) except NULL:
        self.arrays.append(np.ascontiguousarray(values, dtype))
        cdef uint8_t[::1] view = self.arrays[len(self.arrays) - 1].reshape(-1).view(np.uint8)
        return &view[0]

    cdef int make_guide(self, starts) except -1:
        """The first span takes all below the third segment, since the first, the nulls', is far from the others."""
        cdef int count = len(starts), segment = 0, crowd = 0, span
        third = starts[min(2, count - 1)]
        cdef int shift = max(0, (starts[count - 1] - third).bit_length() + 1 - GUIDE_BITS)
        cdef uint64_t start = max(0, third - 2 ** <object>shift)
        cdef const uint64_t* lasts = self.job.lasts
        cdef uint16_t* guide = <uint16_t*>self.held(np.empty(1 << GUIDE_BITS, np.uint16), np.uint16)
        for span in range(1 << GUIDE_BITS):
            guide[span] = segment
            while segment < count - 1 and span_of(lasts[segment] + 1, start, shift) == <uint64_t>span:
                segment += 1
                guide[span] += span_of(lasts[segment - 1], start, shift) < <uint64_t>span
            crowd = max(crowd, segment - guide[span])
        self.job.guide, self.job.guide_start, self.job.guide_shift = guide, start, shift
        self.job.first_step = (1 << int(crowd).bit_length()) >> 1
        return 0

    def add(self, values, int threads):
        """`values`: contiguous and aligned, of float32, float64 or a 64-bit integer or time."""
        cdef const uint8_t[::1] view = values.view(np.uint8)
        self.job.values, self.job.count = <const char*>&view[0], len(values)
        self.job.form = ord(values.dtype.char if values.dtype.kind == "f" else "u" if values.dtype.kind == "u" else "i")
        run_tasks(sift_task, &self.job, (self.job.count + CHUNK - 1) // CHUNK, min(threads, self.threads))

    def counts(self):
        return self.thread_counts[:, : self.job.width - PADDING].sum(0)


@cython.final
cdef class FineSieve(Sieve):
    """Counts each segment's keys in cells of 2^shift, and finds its least and its most.

    It passes over a segment that has no cells, and keeps the keys of those that are marked, up to `room` in all.
    """
    cdef object thread_segments, kept_keys

    def __init__(self, starts, shifts, cells, is_kept, Py_ssize_t room, int threads):
        super().__init__(starts, threads, sum(cells))
        self.job.segments_width = len(starts) + PADDING
        self.thread_segments = np.zeros((self.threads, self.job.segments_width, 5), np.uint64)
        for at, values in enumerate([starts, shifts, np.cumsum(cells) - cells, 2**64 - 1]):
            self.thread_segments[:, :-PADDING, at] = np.array(values, np.uint64)
        self.job.segments = <Segment*>self.held(self.thread_segments, np.uint64)
        self.job.is_wanted = <uint8_t*>self.held(cells, bool) if any(cells) else NULL
        self.job.wants_all = starts[len(starts) - 1] <= 1 and cells[len(starts) - 1]
        self.kept_keys = np.empty(room + 1, np.uint64)
        self.job.is_kept = <uint8_t*>self.held(is_kept, bool)
        self.job.kept, self.job.room = <uint64_t*>self.held(self.kept_keys, np.uint64), room

    def extremes(self):
        """Each segment's least key, and its most."""
        own = self.thread_segments[:, :-PADDING]
        return own[..., 3].min(0).tolist(), own[..., 4].max(0).tolist()

    def total(self):
        """The keys that were counted or kept."""
        return int(self.counts().sum()) + self.job.kept_count

    def kept(self):
        """In order."""
        keys = self.kept_keys[: min(self.job.kept_count, self.job.room)]
        keys.sort()
        return keys
