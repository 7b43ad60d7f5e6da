"""Numbers 64-bit keys in order of first appearance, and sums values by number."""
cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from logscore._inputs.categories cimport mixed
from logscore._kernels.job cimport prefetch, shared_add
from logscore._driver.team cimport run_tasks

import numpy as np

cdef enum:
    CHUNK = 16384
    LEAST_BITS = 10
    AHEAD = 24
    CACHED_BITS = 16  # a larger table is worth prefetching

ctypedef fused whole:
    uint8_t
    int32_t
    int64_t

cdef struct Table:
    # A slot holds a key's number plus 1, or 0. 2^bits are for hashed keys, and then each key below 2^bits has one.
    int32_t* slots
    int64_t* keys
    int bits

cdef struct Search:
    Table table
    const char* keys
    size_t key_size
    Py_ssize_t count
    int32_t* numbers
    Py_ssize_t unknown


cdef inline size_t home_of(Table table, int64_t key) noexcept nogil:
    if <uint64_t>key >> table.bits == 0:
        return (<size_t>1 << table.bits) + key
    return mixed(key) >> (64 - table.bits)


cdef inline int32_t* slot_for(Table table, int64_t key) noexcept nogil:
    cdef size_t at = home_of(table, key)
    while <uint64_t>key >> table.bits and table.slots[at] and table.keys[table.slots[at] - 1] != key:
        at = (at + 1) & ((<size_t>1 << table.bits) - 1)
    return table.slots + at


cdef inline int32_t count_unknown(const int32_t* numbers, Py_ssize_t count) noexcept nogil:
    cdef int32_t unknown = 0
    cdef Py_ssize_t i
    for i in range(count):
        unknown += numbers[i] < 0
    return unknown


cdef Py_ssize_t find(Table table, const whole* keys, Py_ssize_t count, int32_t* numbers) noexcept nogil:
    """Unknown keys get -1. Returns how many there are."""
    cdef Py_ssize_t i
    cdef const int32_t* direct = table.slots + (<size_t>1 << table.bits)
    cdef whole any_key = 0
    cdef bint is_small = table.bits <= CACHED_BITS
    for i in range(count if is_small else 0):
        any_key |= keys[i]
    if is_small and <uint64_t><int64_t>any_key >> table.bits == 0:
        for i in range(count):
            numbers[i] = direct[keys[i]] - 1
        return count_unknown(numbers, count)
    for i in range(count):
        if not is_small and i + 2 * AHEAD < count:
            prefetch(table.slots + home_of(table, keys[i + 2 * AHEAD]))
            if <uint64_t>keys[i + AHEAD] >> table.bits:
                prefetch(table.keys + table.slots[home_of(table, keys[i + AHEAD])] - 1)
        numbers[i] = slot_for(table, keys[i])[0] - 1
    return count_unknown(numbers, count)


cdef void find_task(void* context, int _thread, Py_ssize_t task) noexcept nogil:
    cdef Search* search = <Search*>context
    cdef Py_ssize_t start = task * CHUNK, count = min(CHUNK, search.count - start), unknown
    if search.key_size == 1:
        unknown = find(search.table, <const uint8_t*>search.keys + start, count, search.numbers + start)
    elif search.key_size == 4:
        unknown = find(search.table, <const int32_t*>search.keys + start, count, search.numbers + start)
    else:
        unknown = find(search.table, <const int64_t*>search.keys + start, count, search.numbers + start)
    shared_add(&search.unknown, unknown)


@cython.final
cdef class Numbering:
    cdef Table table
    cdef object slots, all_keys
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t room

    def __init__(self, keys=None):
        self.all_keys = np.empty(0, np.int64) if keys is None else keys
        self.size = len(self.all_keys)
        self.rebuild()

    @property
    def keys(self):
        return self.all_keys[: self.size]

    cdef int rebuild(self) except -1:
        # Collisions cost mispredicted branches, so a table that fits the cache is kept very sparse.
        cdef int needed = int(self.size).bit_length()
        cdef int bits = max(LEAST_BITS, min(needed + 5, CACHED_BITS), needed + 1)
        cdef Py_ssize_t room = <Py_ssize_t>1 << max(needed, LEAST_BITS - 5), i
        if room > 1 << 30:
            raise ValueError(f"there are more than {1 << 30:,} different keys")
        slots, keys = np.zeros(<Py_ssize_t>2 << bits, np.int32), np.empty(room, np.int64)
        keys[: self.size] = self.keys
        cdef int32_t[::1] slot_view = slots
        cdef int64_t[::1] key_view = keys
        cdef Table table = Table(&slot_view[0], &key_view[0], bits)
        cdef size_t at
        with nogil:
            for i in range(self.size):
                prefetch(table.slots + home_of(table, table.keys[min(i + AHEAD, self.size - 1)]))
                at = home_of(table, table.keys[i])
                while table.slots[at]:
                    at = (at + 1) & ((<size_t>1 << bits) - 1)
                table.slots[at] = i + 1
        self.slots, self.all_keys, self.table, self.room = slots, keys, table, room
        return 0

    def number(self, const whole[::1] keys, int threads):
        """Each key's number. New keys get the next ones."""
        if self.size == 0 and keys.shape[0] > CHUNK:  # a few samples bring most keys, and looking up is quicker
            self.number(np.asarray(keys[: CHUNK // 4]), 1)
        result = np.empty(keys.shape[0], np.int32)
        cdef int32_t[::1] numbers = result
        cdef Py_ssize_t count = keys.shape[0], i
        cdef int32_t* slot
        cdef Search search = Search(self.table, <const char*>&keys[0], sizeof(whole), count, &numbers[0], 0)
        run_tasks(find_task, &search, (count + CHUNK - 1) // CHUNK, threads)
        with nogil:
            for i in range(count if search.unknown else 0):
                if numbers[i] >= 0:
                    continue
                if self.size == self.room:
                    with gil:
                        self.rebuild()
                prefetch(self.table.slots + home_of(self.table, keys[min(i + AHEAD, count - 1)]))
                slot = slot_for(self.table, keys[i])
                if not slot[0]:
                    self.table.keys[self.size] = keys[i]
                    self.size += 1
                    slot[0] = self.size
                numbers[i] = slot[0] - 1
        return result


def add_by_number(
    double[:, ::1] sums, const int32_t[::1] numbers, list columns, const double[::1] weights, double scale
):
    """sums[numbers[i]] += weights[i] * (1, scale * columns[0][i], ...), for at most two columns."""
    cdef const double* values[2]
    cdef const double[::1] view
    cdef Py_ssize_t count = numbers.shape[0], width = len(columns), i, column
    cdef bint weighted = weights is not None
    cdef double weight
    for column in range(width):
        view = columns[column]
        values[column] = &view[0]
    with nogil:
        for i in range(count):
            prefetch(&sums[numbers[min(i + AHEAD, count - 1)], 0])
            weight = weights[i] if weighted else 1
            sums[numbers[i], 0] += weight
            for column in range(width):
                sums[numbers[i], column + 1] += weight * (scale * values[column][i])
