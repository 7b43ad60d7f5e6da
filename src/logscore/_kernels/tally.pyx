"""Sums, spreads, quantile sketches and worst samples of per-sample values, by group."""
cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from cython.parallel cimport prange
from libc.math cimport INFINITY, copysign, fabs, floor
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memset

from logscore._kernels.job cimport (
    BOOL, EXP, EXPM1, FLOAT32, FLOAT64, INT8, INT32, INT64, Dtype, Kernel, omp_get_thread_num, prefetch
)

from importlib import import_module

import numpy as np

from logscore._config import ISA

cnp.import_array()

cdef const Kernel* kernel = <const Kernel*>PyCapsule_GetPointer(
    import_module(f"logscore._kernels.{ISA}_float64").kernel, "logscore.kernel"
)

include "tally/columns.pxi"
include "tally/moments.pxi"
include "tally/sketch.pxi"
include "tally/worst.pxi"
include "tally/tasks.pxi"

cdef bint has_avx2 = ISA != "baseline"
TASK_SAMPLES = TASK
MOST_DETAILED_GROUPS = MOST_DETAILED


@cython.final
cdef class Tally:
    """A row for each group; and sketches and worst samples for each, or for all together if groups are many."""
    cdef Layout layout
    cdef cnp.ndarray rows
    cdef Detail* shards[MOST_SHARDS]  # a thread's details, `detailed` of them
    cdef Py_ssize_t groups, detailed, worst
    cdef int sketches
    cdef readonly tuple roles

    def __init__(self, tuple roles, Py_ssize_t worst):
        cdef int role
        self.roles, self.worst, self.layout.width = roles, worst, 3
        self.sketches = sum([role & SKETCHED != 0 for role in roles])
        if len(roles) > MOST_COLUMNS or self.sketches > MOST_SKETCHES:
            raise ValueError("too many columns for a tally")
        for role in roles:
            self.layout.columns[self.layout.count] = Column(NULL, FLOAT64, role, self.layout.width)
            self.layout.count += 1
            self.layout.width += 6 if role & SPREAD else 2
        self.rows = np.zeros((1, self.layout.width))
        self.groups = self.detailed = 1

    def __dealloc__(self):
        for shard in range(MOST_SHARDS):
            self.drop_shard(shard)

    def __reduce__(self):
        return restore, (self.roles, self.worst, *self.state())

    cdef void drop_shard(self, int shard) noexcept:
        cdef Detail* details = self.shards[shard]
        cdef Py_ssize_t group, i
        for group in range(self.detailed if details != NULL else 0):
            free(details[group].worst.samples)
            for i in range(MOST_SKETCHES):
                free(details[group].sketches[i].by_sign[0].weights)
                free(details[group].sketches[i].by_sign[1].weights)
        free(details)
        self.shards[shard] = NULL

    cdef Detail* shard(self, int shard) except NULL:
        if self.shards[shard] == NULL:
            self.shards[shard] = <Detail*>calloc(self.detailed, sizeof(Detail))
            if self.shards[shard] == NULL:
                raise MemoryError()
        return self.shards[shard]

    cdef tuple exported(self, const Detail* detail):
        return [buckets_of(&detail.sketches[i]) for i in range(self.sketches)], samples_of(&detail.worst)

    cdef int add_detail(self, Py_ssize_t group, tuple exported, int64_t index_shift, int64_t serial_shift) except -1:
        cdef Detail* detail = self.shard(0) + (group if self.detailed > 1 else 0)
        cdef cnp.ndarray listed = exported[1]
        cdef const Sample* samples = <const Sample*>listed.data
        cdef Sample sample
        cdef Py_ssize_t i
        for i in range(self.sketches):
            add_buckets(&detail.sketches[i], exported[0][i])
        for i in range(listed.size):
            sample = Sample(samples[i].value, samples[i].index + index_shift, samples[i].serial + serial_shift)
            if not offer(&detail.worst, self.worst, sample):
                raise MemoryError()
        return 0

    cdef list details(self):
        cdef Py_ssize_t group
        for shard in range(1, MOST_SHARDS):
            if self.shards[shard] != NULL:
                for group in range(self.detailed):
                    self.add_detail(group, self.exported(self.shards[shard] + group), 0, 0)
                self.drop_shard(shard)
        return [self.exported(self.shard(0) + group) for group in range(self.detailed)]

    def grow(self, Py_ssize_t groups):
        """Make room for this many groups."""
        if groups <= self.groups:
            return
        if groups > len(self.rows):
            rows = np.zeros((max(groups, 2 * len(self.rows)), self.layout.width))
            rows[: self.groups] = self.rows[: self.groups]
            self.rows = rows
        if groups <= MOST_DETAILED:
            self.extend_shards(groups)
        elif self.detailed > 1:
            details = self.details()
            self.drop_shard(0)
            self.detailed = 1
            for detail in details:
                self.add_detail(0, detail, 0, 0)
        self.groups = groups

    cdef int extend_shards(self, Py_ssize_t groups) except -1:
        cdef Detail* details
        for shard in range(MOST_SHARDS):
            if self.shards[shard] != NULL:
                details = <Detail*>realloc(self.shards[shard], groups * sizeof(Detail))
                if details == NULL:
                    raise MemoryError()
                memset(details + self.detailed, 0, (groups - self.detailed) * sizeof(Detail))
                self.shards[shard] = details
        self.detailed = groups
        return 0

    def add(
        self,
        list columns,
        weights,
        const uint8_t[::1] kept,
        const int32_t[::1] codes,
        const int32_t[::1] groups,
        int64_t index,
        int64_t serial,
        int threads,
    ):
        """Sample i is in group `groups[codes[i]]`, and has the index `index + i` and the serial `serial + i`."""
        cdef Block block
        cdef Py_ssize_t i
        block.layout, block.count, block.detailed, block.worst = self.layout, columns[0].size, self.detailed, self.worst
        block.origin, block.weights = Sample(0, index, serial), Column(NULL, FLOAT64, SUMMED, 0)
        block.kept, block.codes, block.groups = NULL, NULL, NULL
        if kept is not None:
            block.kept = &kept[0]
        if codes is not None:
            block.codes, block.groups = &codes[0], &groups[0]
        _owners = [read_column(&block.layout.columns[i], columns[i], block.count) for i in range(self.layout.count)]
        if weights is not None:
            _owners.append(read_column(&block.weights, weights, block.count))

        cdef Py_ssize_t tasks = (block.count + TASK - 1) // TASK, task, width = self.layout.width
        cdef Py_ssize_t size = self.detailed * width
        cdef cnp.ndarray scratch = np.zeros(tasks * size)
        cdef double* task_rows = <double*>scratch.data
        cdef double* rows = <double*>self.rows.data
        cdef Detail** shards = self.shards
        cdef int done = True
        threads = max(1, min(threads, tasks, MOST_SHARDS))
        for i in range(threads):
            self.shard(i)
        with nogil:
            for task in prange(tasks, num_threads=threads, schedule="dynamic"):
                if has_avx2:
                    done &= add_task_avx2(&block, task, shards[omp_get_thread_num()], task_rows + task * size)
                else:
                    done &= add_task(&block, task, shards[omp_get_thread_num()], task_rows + task * size)
            if self.groups > MOST_DETAILED:
                for task in prange(threads, num_threads=threads):
                    add_one_by_one(&block, rows, task, threads)
            else:
                for task in range(tasks):
                    for i in range(self.detailed):
                        merge_row(&self.layout, rows + i * width, task_rows + task * size + i * width)
        if not done:
            raise MemoryError()

    def state(self):
        """A copy of the rows; and for each detailed group, its sketches' (value, weight) pairs and worst samples."""
        return self.rows[: self.groups].copy(), self.details()

    def absorb(
        self, const double[:, ::1] rows, list details, const int32_t[::1] groups, index_shift=0, serial_shift=0
    ):
        """Add another tally's state, whose row i belongs to `groups[i]`."""
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            merge_row(&self.layout, <double*>self.rows.data + <Py_ssize_t>groups[i] * self.layout.width, &rows[i, 0])
        for i in range(len(details)):
            self.add_detail(groups[i], details[i], index_shift, serial_shift)

    def worst_serials(self, int64_t since):
        """Those from `since` on, of every sample that may be among the worst."""
        cdef Py_ssize_t group, i
        cdef const Heap* heap
        found = []
        for shard in range(MOST_SHARDS):
            for group in range(self.detailed if self.shards[shard] != NULL else 0):
                heap = &self.shards[shard][group].worst
                found += [heap.samples[i].serial for i in range(heap.size) if heap.samples[i].serial >= since]
        return found


def restore(roles, worst, rows, details):
    tally = Tally(roles, worst)
    tally.grow(len(rows))
    tally.absorb(rows, details, np.arange(len(rows), dtype=np.int32))
    return tally


cdef void find_changes(
    const double* a, const double* b, Py_ssize_t count, double nats, double* differences, double* changes
) noexcept nogil:
    cdef double larger[TILE]
    cdef double shortfall[TILE]
    cdef Py_ssize_t i
    for i in range(count):
        differences[i] = b[i] - a[i]
        larger[i] = -nats * lesser(a[i], b[i])
        shortfall[i] = 0 if a[i] == b[i] else -nats * fabs(differences[i])
    kernel.apply_math(EXP, larger, count, larger)
    kernel.apply_math(EXPM1, shortfall, count, shortfall)
    for i in range(count):
        changes[i] = copysign(larger[i] * shortfall[i], 0 if a[i] == b[i] else -differences[i])


def compare_losses(
    const double[::1] a, const double[::1] b, double nats, double[::1] differences, double[::1] changes, int threads
):
    """Fill in b - a, and exp(-b) - exp(-a) without cancellation. `nats` is the size of the losses' unit."""
    cdef Py_ssize_t count = a.shape[0], start
    threads = max(1, min(threads, count // TASK))
    for start in prange(0, count, TILE, nogil=True, num_threads=threads):
        find_changes(&a[start], &b[start], min(TILE, count - start), nats, &differences[start], &changes[start])
