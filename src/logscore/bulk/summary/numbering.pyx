"""Numbers 64-bit keys in order of first appearance, and sums values by number."""
cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from logscore._inputs.categories cimport mixed
from logscore._kernels.job cimport prefetch, shared_add
from logscore._driver.team cimport run_tasks

import numpy as np

cdef enum:
    CHUNK = 16384
    RUN = 256  # keys whose slots and rows are fetched together
    LEAST_BITS = 10
    CACHED_BITS = 16
    MOST_COLUMNS = 2
    MOST_OWNERS = 8  # each reads every sample's number

ctypedef fused whole:
    uint8_t
    int32_t
    int64_t

cdef struct Table:
    # A slot holds a key's number plus 1, or 0. 2^bits are for hashed keys, and then each key below 2^bits has one.
    int32_t* slots
    int64_t* rows  # for each number, its key and then its sums; a spare one lies before the first
    size_t width
    int bits

cdef struct Search:
    Table table
    const char* keys
    size_t key_size
    Py_ssize_t count
    int32_t* numbers
    Py_ssize_t unknown

cdef struct Addition:
    Table table
    const int32_t* numbers
    const double* weights  # NULL: 1
    const double* columns[MOST_COLUMNS]
    double scale
    Py_ssize_t count
    int owners


cdef inline Py_ssize_t runs_in(Py_ssize_t count) noexcept nogil:
    return (count + RUN - 1) // RUN


cdef inline size_t home_of(Table table, int64_t key) noexcept nogil:
    if <uint64_t>key >> table.bits == 0:
        return (<size_t>1 << table.bits) + key
    return mixed(key) >> (64 - table.bits)


cdef inline int64_t* row_of(Table table, Py_ssize_t number) noexcept nogil:
    return table.rows + number * table.width


cdef inline int32_t* slot_for(Table table, int64_t key) noexcept nogil:
    cdef size_t at = home_of(table, key)
    while <uint64_t>key >> table.bits and table.slots[at] and row_of(table, table.slots[at] - 1)[0] != key:
        at = (at + 1) & ((<size_t>1 << table.bits) - 1)
    return table.slots + at


cdef inline int32_t count_unknown(const int32_t* numbers, Py_ssize_t count) noexcept nogil:
    cdef int32_t unknown = 0
    cdef Py_ssize_t i
    for i in range(count):
        unknown += numbers[i] < 0
    return unknown


cdef Py_ssize_t find(Table table, const whole* keys, Py_ssize_t count, int32_t* numbers) noexcept nogil:
    """For at most RUN keys. New ones get -1. Returns how many they are."""
    cdef uint32_t homes[RUN]
    cdef uint32_t sought[RUN + 1]
    cdef int64_t found[RUN]  # the key in each one's slot
    cdef const int32_t* direct = table.slots + (<size_t>1 << table.bits)
    cdef whole any_key = 0
    cdef size_t last = (<size_t>1 << table.bits) - 1
    cdef Py_ssize_t listed = 0, unsettled, i
    for i in range(count):
        any_key |= keys[i]
    if <uint64_t><int64_t>any_key >> table.bits == 0:
        for i in range(count):
            numbers[i] = direct[keys[i]] - 1
        return count_unknown(numbers, count)
    # Loops without branches let many reads be under way at once, so all the keys take each step together.
    for i in range(count):
        homes[i] = home_of(table, keys[i])
        prefetch(table.slots + homes[i])
    for i in range(count):
        numbers[i] = table.slots[homes[i]] - 1
    for i in range(count if table.bits > CACHED_BITS else 0):
        prefetch(row_of(table, numbers[i]))
    for i in range(count):
        found[i] = row_of(table, numbers[i])[0]
    for i in range(count):
        sought[listed] = i
        listed += (found[i] != keys[i]) & (numbers[i] >= 0)
    while listed:
        for i in sought[:listed]:
            homes[i] = (homes[i] + 1) & last
            numbers[i] = table.slots[homes[i]] - 1
            found[i] = row_of(table, numbers[i])[0]
        unsettled, listed = listed, 0
        for i in sought[:unsettled]:
            sought[listed] = i
            listed += (found[i] != keys[i]) & (numbers[i] >= 0)
    return count_unknown(numbers, count)


cdef void find_task(void* context, int _thread, Py_ssize_t task) noexcept nogil:
    cdef Search* search = <Search*>context
    cdef Py_ssize_t end = min((task + 1) * CHUNK, search.count), unknown = 0, run, start, count
    for run in range(task * CHUNK // RUN, runs_in(end)):
        start = run * RUN
        count = min(RUN, end - start)
        if search.key_size == 1:
            unknown += find(search.table, <const uint8_t*>search.keys + start, count, search.numbers + start)
        elif search.key_size == 4:
            unknown += find(search.table, <const int32_t*>search.keys + start, count, search.numbers + start)
        else:
            unknown += find(search.table, <const int64_t*>search.keys + start, count, search.numbers + start)
    shared_add(&search.unknown, unknown)


cdef inline void add_samples(
    const Addition* job, size_t width, const int32_t* places, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    """Those at `places` after `start`, or without them, the first."""
    cdef double* sums
    cdef double weight
    cdef size_t column
    cdef Py_ssize_t i, at
    for i in range(count if job.table.bits > CACHED_BITS else 0):
        prefetch(row_of(job.table, job.numbers[start + (i if places == NULL else places[i])]))
    for i in range(count):
        at = start + (i if places == NULL else places[i])
        sums, weight = <double*>row_of(job.table, job.numbers[at]) + 1, 1 if job.weights == NULL else job.weights[at]
        sums[0] += weight
        for column in range(width):
            sums[1 + column] += weight * (job.scale * job.columns[column][at])


cdef void add_task(void* context, int _thread, Py_ssize_t task) noexcept nogil:
    """Each adds the samples of its own keys, in their order."""
    cdef Addition job = (<const Addition*>context)[0]
    cdef int32_t places[RUN + 1]
    cdef Py_ssize_t run, start, listed, i
    for run in range(runs_in(job.count)):
        start, listed = run * RUN, 0
        if job.owners == 1:
            add_samples(&job, job.table.width - 2, NULL, start, min(RUN, job.count - start))
            continue
        for i in range(min(RUN, job.count - start)):
            places[listed] = i
            listed += (job.numbers[start + i] >> 6 & 255) * job.owners >> 8 == task  # neighbours share cache lines
        add_samples(&job, job.table.width - 2, places, start, listed)


@cython.final
cdef class Numbering:
    """Each key's sums lie beside it, in the same cache line."""
    cdef Table table
    cdef object slots, rows
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t room

    def __init__(self, int sums=0):
        if not 0 <= sums <= 1 + MOST_COLUMNS:
            raise ValueError(f"a key cannot have {sums} sums")
        self.table.width, self.rows = 1 + sums, np.empty((0, 1 + sums), np.int64)

    @property
    def keys(self):
        return self.rows[: self.size, 0]

    @property
    def sums(self):
        return self.rows[: self.size, 1:].view(np.float64)

    cdef int grow(self) except -1:
        # Collisions cost mispredicted branches, so a table that fits the cache is kept very sparse.
        cdef int needed = max(int(self.size).bit_length() + (self.size < 1 << 15), LEAST_BITS - 5)
        cdef int bits = max(min(needed + 5, CACHED_BITS), needed + 1)
        cdef Py_ssize_t room = <Py_ssize_t>1 << needed, width = self.table.width, i
        if room > 1 << 30:
            raise ValueError(f"there are more than {1 << 30:,} different keys")
        slots, memory = np.zeros(<Py_ssize_t>2 << bits, np.int32), np.zeros((room + 1) * width + 8, np.int64)
        cdef int32_t[::1] slot_view = slots
        cdef int64_t[::1] memory_view = memory
        cdef Py_ssize_t first = width + (-<size_t>&memory_view[width]) % 64 // 8  # so that rows keep to cache lines
        rows = memory[first : first + room * width].reshape(room, width)
        rows[: self.size] = self.rows[: self.size]
        cdef Table table = Table(&slot_view[0], &memory_view[first], width, bits)
        cdef size_t at
        with nogil:
            for i in range(self.size):
                prefetch(table.slots + home_of(table, row_of(table, min(i + 24, self.size - 1))[0]))
                at = home_of(table, row_of(table, i)[0])
                while table.slots[at]:
                    at = (at + 1) & ((<size_t>1 << bits) - 1)
                table.slots[at] = i + 1
        self.slots, self.rows, self.table, self.room = slots, rows, table, room
        return 0

    cdef int settle(self, const whole* keys, Py_ssize_t count, int32_t* numbers) except -1 nogil:
        """Finds or inserts those of at most RUN keys that have no number yet."""
        cdef int32_t places[RUN + 1]
        cdef Py_ssize_t listed = 0, i
        cdef int32_t* slot
        for i in range(count):
            places[listed] = i
            listed += numbers[i] < 0
        for i in places[:listed]:
            if self.size == self.room:
                with gil:
                    self.grow()
            slot = slot_for(self.table, keys[i])
            if not slot[0]:
                row_of(self.table, self.size)[0] = keys[i]
                self.size += 1
                slot[0] = self.size
            numbers[i] = slot[0] - 1
        return 0

    cdef int number_run(self, const whole* keys, Py_ssize_t count, int32_t* numbers) except -1 nogil:
        if not self.room:
            with gil:
                self.grow()
        return self.settle(keys, count, numbers) if find(self.table, keys, count, numbers) else 0

    def number(self, const whole[::1] keys, int threads):
        """Each key's number. New keys get the next ones."""
        result = np.empty(keys.shape[0], np.int32)
        cdef int32_t[::1] numbers = result
        cdef Py_ssize_t count = keys.shape[0], run, start
        # Threads can only look keys up. The first few samples bring most of them.
        cdef Py_ssize_t alone = count if threads == 1 else min(count, CHUNK)
        with nogil:
            for run in range(runs_in(alone)):
                start = run * RUN
                self.number_run(&keys[start], min(RUN, alone - start), &numbers[start])
        cdef const char* rest = <const char*>&keys[alone]
        cdef Search search = Search(self.table, rest, sizeof(whole), count - alone, &numbers[alone], 0)
        if alone < count:
            run_tasks(find_task, &search, (search.count + CHUNK - 1) // CHUNK, threads)
        with nogil:
            for run in range(alone // RUN, runs_in(count if search.unknown else 0)):
                start = run * RUN
                if count_unknown(&numbers[start], min(RUN, count - start)):
                    self.number_run(&keys[start], min(RUN, count - start), &numbers[start])
        return result

    def add(self, const whole[::1] keys, list columns, const double[::1] weights, double scale, int threads):
        """Adds weights[i] * (1, scale * columns[0][i], ...) to the sums of keys[i]. Returns each key's number."""
        cdef Addition job
        cdef const double[::1] view
        if len(columns) != self.table.width - 2 or any([len(each) != keys.shape[0] for each in columns]):
            raise ValueError("these columns do not fit the keys and their sums")
        for i, view in enumerate(columns):
            job.columns[i] = &view[0]
        cdef Py_ssize_t count = keys.shape[0], run, start
        result = np.empty(count, np.int32) if threads == 1 else self.number(keys, threads)
        cdef int32_t[::1] numbers = result
        job.table, job.numbers, job.count, job.scale = self.table, &numbers[0], count, scale
        job.weights = NULL if weights is None else &weights[0]
        if threads > 1:
            job.owners = min(threads, MOST_OWNERS) if self.table.bits > CACHED_BITS else 1
            run_tasks(add_task, &job, job.owners, job.owners)
            return result
        with nogil:
            for run in range(runs_in(count)):  # each key's row is then still in the cache
                start = run * RUN
                self.number_run(&keys[start], min(RUN, count - start), &numbers[start])
                job.table = self.table
                add_samples(&job, job.table.width - 2, NULL, start, min(RUN, count - start))
        return result

    def absorb(self, const int64_t[:] keys, const double[:, :] sums):
        """Adds each row of sums to its key's. Returns each key's number."""
        cdef int64_t gathered[RUN]
        cdef Py_ssize_t count = keys.shape[0], run, start, i, column
        if sums.shape[0] != count or sums.shape[1] != <Py_ssize_t>self.table.width - 1:
            raise ValueError("these sums do not fit the keys and their own")
        result = np.empty(count, np.int32)
        cdef int32_t[::1] numbers = result
        with nogil:
            for run in range(runs_in(count)):
                start = run * RUN
                for i in range(min(RUN, count - start)):
                    gathered[i] = keys[start + i]
                self.number_run(&gathered[0], min(RUN, count - start), &numbers[start])
                for i in range(start, min(start + RUN, count)):
                    for column in range(sums.shape[1]):
                        (<double*>row_of(self.table, numbers[i]))[1 + column] += sums[i, column]
        return result
