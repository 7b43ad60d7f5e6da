"""Counts values in segments of their keys, which `scale.py` defines."""
cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from logscore._driver.team cimport run_tasks
from logscore._kernels.job cimport shared_add

import numpy as np

cdef enum:
    CHUNK = 16384  # values in a task
    RUN = 512  # values that go through each stage together
    GUIDE_BITS = 16
    MOST_THREADS = 16  # each has counts of its own
    PADDING = 16  # keeps two threads' counts out of one cache line

cdef uint64_t SIGN = <uint64_t>1 << 63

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
    const uint8_t* is_wanted
    const uint8_t* is_kept
    const uint64_t* starts
    const int64_t* shifts
    const int64_t* first_cells
    uint64_t* extremes
    Py_ssize_t extremes_width
    uint64_t* kept
    Py_ssize_t kept_count
    Py_ssize_t room


cdef inline uint64_t float_key(double value) noexcept nogil:
    cdef uint64_t bits
    value += 0.0  # turns -0 into 0
    memcpy(&bits, &value, 8)
    return (bits ^ (-(bits >> 63) | <uint64_t>1 << 63)) & -<uint64_t>(value == value)


cdef inline void load(const Pass* job, Py_ssize_t start, int count, uint64_t* keys) noexcept nogil:
    cdef uint64_t flip = SIGN if job.form == b"i" else 0
    cdef const char* values = job.values
    cdef int i
    if job.form == b"d":
        for i in range(count):
            keys[i] = float_key((<const double*>values)[start + i])
    elif job.form == b"f":
        for i in range(count):
            keys[i] = float_key((<const float*>values)[start + i])
    else:
        for i in range(count):
            keys[i] = (<const uint64_t*>values)[start + i] ^ flip


cdef inline int span_of(uint64_t key, uint64_t start, int shift) noexcept nogil:
    return min(((key - start) & -<uint64_t>(key > start)) >> shift, <uint64_t>(1 << GUIDE_BITS) - 1)


cdef inline void locate(const Pass* job, const uint64_t* keys, int count, unsigned* segments) noexcept nogil:
    """With no branch on a key, since the CPU could not predict it."""
    cdef uint64_t start = job.guide_start
    cdef const uint64_t* lasts
    cdef const uint16_t* guide = job.guide
    cdef int shift = job.guide_shift, i
    cdef unsigned step = job.first_step
    for i in range(count):
        segments[i] = guide[span_of(keys[i], start, shift)]
    while step:
        lasts = job.lasts + step - 1
        for i in range(count):
            segments[i] += step & -<unsigned>(keys[i] > lasts[segments[i]])
        step >>= 1


cdef inline void look_closer(Pass* job, int thread, uint64_t* keys, unsigned* segments, int count) noexcept nogil:
    cdef Pass own = job[0]  # which no store can alias
    cdef int64_t* counts = own.counts + thread * own.width
    cdef uint64_t* extremes = own.extremes + thread * own.extremes_width
    cdef Py_ssize_t wanted = 0, kept = 0, segment, place, i
    cdef uint64_t key
    for i in range(count):
        segment = segments[i]
        keys[wanted], segments[wanted] = keys[i], segment
        wanted += own.is_wanted[segment]
    for i in range(wanted):
        key, segment = keys[i], segments[i]
        counts[own.first_cells[segment] + ((key - own.starts[segment]) >> own.shifts[segment])] += 1
        if key < extremes[2 * segment]:
            extremes[2 * segment] = key
        if key > extremes[2 * segment + 1]:
            extremes[2 * segment + 1] = key
        keys[kept] = key
        kept += own.is_kept[segment]
    if kept:
        place = shared_add(&job.kept_count, kept)
        if place + kept <= own.room:  # it is not if the values changed since they were counted
            memcpy(own.kept + place, keys, 8 * kept)


cdef void sift_task(void* context, int thread, Py_ssize_t task) noexcept nogil:
    cdef Pass* job = <Pass*>context
    cdef int64_t* counts = job.counts + thread * job.width
    cdef uint64_t keys[RUN]
    cdef unsigned segments[RUN]
    cdef Py_ssize_t start = task * CHUNK, stop = min(start + CHUNK, job.count)
    cdef int count, i
    while start < stop:
        count = min(RUN, stop - start)
        load(job, start, count, keys)
        locate(job, keys, count, segments)
        if job.is_wanted != NULL:
            look_closer(job, thread, keys, segments, count)
        else:
            for i in range(count):
                counts[segments[i]] += 1
        start += count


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
        self.make_guide(len(starts))

    cdef void* held(self, values, dtype) except NULL:
        self.arrays.append(np.ascontiguousarray(values, dtype))
        cdef uint8_t[::1] view = self.arrays[len(self.arrays) - 1].reshape(-1).view(np.uint8)
        return &view[0]

    cdef int make_guide(self, int count) except -1:
        """Its spans leave out the first segment's end, which is that of the nulls and far from the others."""
        cdef const uint64_t* lasts = self.job.lasts
        cdef uint64_t start = lasts[1] if count > 2 else 0, reach = lasts[count - 2] - start if count > 2 else 0
        cdef int shift = max(0, int(reach).bit_length() - GUIDE_BITS), segment = 0, crowd = 0, span
        cdef uint16_t* guide = <uint16_t*>self.held(np.empty(1 << GUIDE_BITS, np.uint16), np.uint16)
        for span in range(1 << GUIDE_BITS):
            guide[span] = segment
            while segment < count - 1 and span_of(lasts[segment], start, shift) == span:
                segment += 1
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
    cdef object thread_extremes, kept_keys

    def __init__(self, starts, shifts, cells, is_kept, Py_ssize_t room, int threads):
        super().__init__(starts, threads, sum(cells))
        self.thread_extremes = np.zeros((self.threads, len(starts) + PADDING, 2), np.uint64)
        self.thread_extremes[..., 0] = 2**64 - 1
        self.kept_keys = np.empty(room + 1, np.uint64)
        self.job.is_wanted = <uint8_t*>self.held(cells, bool)
        self.job.is_kept = <uint8_t*>self.held(is_kept, bool)
        self.job.starts = <uint64_t*>self.held(starts, np.uint64)
        self.job.shifts = <int64_t*>self.held(shifts, np.int64)
        self.job.first_cells = <int64_t*>self.held(np.cumsum(cells) - cells, np.int64)
        self.job.extremes = <uint64_t*>self.held(self.thread_extremes, np.uint64)
        self.job.extremes_width = self.thread_extremes[0].size
        self.job.kept, self.job.room = <uint64_t*>self.held(self.kept_keys, np.uint64), room

    def extremes(self):
        """Each segment's least key, and its most."""
        own = self.thread_extremes[:, :-PADDING]
        return own[..., 0].min(0).tolist(), own[..., 1].max(0).tolist()

    def kept(self):
        """In order."""
        keys = self.kept_keys[: min(self.job.kept_count, self.job.room)]
        keys.sort()
        return keys
