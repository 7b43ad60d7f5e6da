"""Sums, spreads, quantile sketches and worst samples of per-sample values, by group."""
cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs, floor, hypot, log, nextafter, sqrt
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcmp, memset

from logscore._driver.dispatch cimport formula_named, kernel_for, workspace_size
from logscore._driver.team cimport run_tasks
from logscore._kernels.job cimport (
    BOOL, FLOAT32, FLOAT64, INT8, INT32, INT64, LOGITS, PROBS, Dtype, Formula, Job, Kernel, Operand, Total, Watch,
    prefetch
)

import numpy as np

from logscore._driver.dispatch import ISA

cnp.import_array()

cdef extern from *:
    """
    /* Each task is compiled twice from one source, and gives the same bits in wider registers. */
    #if defined(__x86_64__)
    #define LOGSCORE_WIDE __attribute__((target("avx2")))
    #else
    #define LOGSCORE_WIDE
    #endif
    typedef void logscore_task(void*, int, Py_ssize_t);
    __attribute__((flatten)) static logscore_task logscore_add_task, logscore_changes_task, logscore_own_groups_task;
    __attribute__((flatten)) LOGSCORE_WIDE static logscore_task logscore_add_task_avx2, logscore_changes_task_avx2;

    /* Compilers would add the four one at a time. */
    typedef double logscore_four __attribute__((vector_size(32), aligned(8), may_alias));
    #define logscore_add_four(sums, a, b, c, d) (*(logscore_four*)(sums) += (logscore_four){a, b, c, d})[0]
    """
    double add_four "logscore_add_four"(double* sums, double a, double b, double c, double d) noexcept nogil
    bint likely(bint) noexcept nogil


cdef bint has_avx2 = ISA != "baseline"

include "../../_kernels/math/float64.pxi"
include "../../_kernels/math/vector_math.pxi"
include "../../_kernels/math/sums.pxi"
include "tally_parts/columns.pxi"
include "tally_parts/moments.pxi"
include "tally_parts/sketch.pxi"
include "tally_parts/worst.pxi"
include "tally_parts/scoring.pxi"
include "tally_parts/block.pxi"
include "tally_parts/scatter.pxi"
include "tally_parts/tasks.pxi"
include "tally_parts/changes.pxi"

MOST_DETAILED_GROUPS = MOST_DETAILED


cdef cnp.ndarray with_room(cnp.ndarray scratch, Py_ssize_t size):
    """For `size` bytes from the start of a cache line."""
    return scratch if scratch is not None and scratch.size >= size + 64 else np.zeros(size + 64, np.uint8)


cdef void free_detail(Detail* detail) noexcept:
    cdef int i
    free(detail.worst.samples)
    for i in range(MOST_SKETCHES):
        free(detail.sketches[i].by_sign[0].weights)
        free(detail.sketches[i].by_sign[1].weights)


@cython.final
cdef class Tally:
    """A row for each group; and sketches and worst samples for each, or for all together if groups are many."""
    cdef Layout layout
    cdef cnp.ndarray rows, scorers, task_rows, slots
    cdef Detail* shards[MOST_SHARDS]  # a thread's details, `detailed` of them
    cdef Py_ssize_t groups, detailed, worst
    cdef int sketches
    cdef readonly tuple roles

    def __init__(self, tuple roles, Py_ssize_t worst):
        cdef int role
        self.roles, self.worst, self.layout.width = tuple([role for role in roles]), worst, 3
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

    cdef void drop_shard(self, int shard) noexcept:
        cdef Detail* details = self.shards[shard]
        cdef Py_ssize_t group
        for group in range(self.detailed if details != NULL else 0):
            free_detail(details + group)
        free(details)
        self.shards[shard] = NULL

    cdef Detail* shard(self, int shard) except NULL:
        if self.shards[shard] == NULL:
            self.shards[shard] = <Detail*>calloc(self.detailed, sizeof(Detail))
            if self.shards[shard] == NULL:
                raise MemoryError()
        return self.shards[shard]

    cdef int add_worst(
        self, Py_ssize_t group, const Sample* samples, Py_ssize_t count, int64_t index_shift, int64_t serial_shift
    ) except -1:
        cdef Sample sample
        cdef Py_ssize_t i
        for i in range(count):
            sample = Sample(samples[i].value, samples[i].index + index_shift, samples[i].serial + serial_shift)
            if not offer(&self.detail(group).worst, self.worst, sample):
                raise MemoryError()
        return 0

    cdef Detail* detail(self, Py_ssize_t group) except NULL:
        return self.shard(0) + (group if self.detailed > 1 else 0)

    cdef int add_detail(
        self, Py_ssize_t group, const Detail* added, int64_t index_shift, int64_t serial_shift
    ) except -1:
        cdef int i
        for i in range(self.sketches):
            if not add_sketch(&self.detail(group).sketches[i], &added.sketches[i]):
                raise MemoryError()
        return self.add_worst(group, added.worst.samples, added.worst.size, index_shift, serial_shift)

    cdef Detail* details(self) except NULL:
        """Those of all the threads, as one."""
        cdef Py_ssize_t group
        for shard in range(1, MOST_SHARDS):
            for group in range(self.detailed if self.shards[shard] != NULL else 0):
                self.add_detail(group, self.shards[shard] + group, 0, 0)
            self.drop_shard(shard)
        return self.shard(0)

    def grow(self, Py_ssize_t groups):
        """Make room for this many groups."""
        cdef Detail* details
        cdef Py_ssize_t group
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
            for group in range(1, self.detailed):
                self.add_detail(0, details + group, 0, 0)
            for group in range(1, self.detailed):
                free_detail(details + group)
            self.detailed = 1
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
        tuple scoring=None,
    ):
        """Sample i is in group `groups[codes[i]]`, and has the index `index + i` and the serial `serial + i`.

        With `scoring` as (eps, unit, check), every sample is kept and in one group, and the first column is None: it is
        the binary log loss of the other two. Returns False, with the tally spoilt, if that meets a bad sample.
        """
        cdef Block block
        cdef Column* read = block.layout.columns
        cdef Py_ssize_t i, task, width = self.layout.width
        memset(&block, 0, sizeof(Block))
        block.layout, block.detailed, block.worst = self.layout, self.detailed, self.worst
        block.count = columns[bool(scoring)].size
        block.origin, block.shards, block.rows = Sample(0, index, serial), &self.shards[0], <double*>self.rows.data
        if kept is not None:
            block.kept = &kept[0]
        cdef int32_t only_group = 0
        block.groups, block.rows_per_task = &only_group, 1
        cdef bint too_many = codes is not None and groups.shape[0] > MOST_SCATTERED
        if codes is not None:
            block.codes, block.groups, block.rows_per_task = &codes[0], &groups[0], 1 if too_many else groups.shape[0]
        _owners = [read_column(read + i, columns[i], block.count) for i in range(bool(scoring), self.layout.count)]
        if weights is not None:
            _owners.append(read_column(&block.layout.weights, weights, block.count))

        # A task should fit the cache, and yet have enough samples to be worth a row for each code.
        block.task_size = min(LEAST_TASK * (1 + block.rows_per_task // 64), MOST_TASK)
        cdef Py_ssize_t tasks = (block.count - 1) // block.task_size + 1
        block.threads = min(threads, tasks, MOST_SHARDS)
        for i in range(block.threads):
            self.shard(i)
        self.task_rows = with_room(self.task_rows, tasks * block.rows_per_task * width * sizeof(double))
        self.slots = with_room(self.slots, block.threads * block.rows_per_task * sizeof(Slot))
        block.task_rows, block.slots = <double*>aligned(self.task_rows.data), <Slot*>aligned(self.slots.data)
        if scoring:
            self.prepare_scorers(&block, scoring)
        run_tasks(add_task_avx2 if has_avx2 else add_task, &block, tasks, block.threads)
        if block.out_of_memory:
            raise MemoryError()
        if too_many:
            run_tasks(own_groups_task, &block, block.threads, block.threads)
            return True
        with nogil:
            for task in range(tasks):
                for i in range(block.rows_per_task):
                    merge_row(&self.layout, block.rows + block.groups[i] * width, rows_of(&block, task) + i * width)
        return not block.refused

    cdef int prepare_scorers(self, Block* block, tuple options) except -1:
        cdef const Column* columns = block.layout.columns
        cdef Py_ssize_t thread
        self.scorers = with_room(self.scorers, block.threads * scorer_size())
        for thread in range(block.threads):
            block.scorers[thread] = <Scorer*>(self.scorers.data + thread * scorer_size())
            prepare_scorer(block.scorers[thread], columns + 1, columns + 2, block.count, options)
        return 0

    def state(self):
        """A copy of the rows; and for each detailed group, its sketches' (value, weight) pairs and worst samples."""
        cdef const Detail* details = self.details()
        cdef Py_ssize_t group, i
        exported = [
            ([buckets_of(&details[group].sketches[i]) for i in range(self.sketches)], samples_of(&details[group].worst))
            for group in range(self.detailed)
        ]
        return self.rows[: self.groups].copy(), exported

    def merge(self, Tally other not None, const int32_t[::1] groups, int64_t index_shift=0, int64_t serial_shift=0):
        """Add another tally, whose group i is `groups[i]` here."""
        if other is self or other.roles != self.roles:
            raise ValueError("only another tally of the same columns can be merged")
        self.absorb(other.rows[: other.groups], [], groups)
        cdef const Detail* details = other.details()
        cdef Py_ssize_t i
        for i in range(other.detailed):
            self.add_detail(groups[i], details + i, index_shift, serial_shift)

    def absorb(self, const double[:, ::1] rows, list details, const int32_t[::1] groups):
        """Add another tally's state, whose row i belongs to `groups[i]`."""
        cdef Py_ssize_t i, at
        cdef cnp.ndarray listed
        if rows.shape[1] != self.layout.width or not len(details) <= rows.shape[0] == groups.shape[0]:
            raise ValueError(f"{rows.shape[0]} rows of {rows.shape[1]} sums do not fit this tally")
        if rows.shape[0] and not 0 <= np.min(groups) <= np.max(groups) < self.groups:
            raise ValueError(f"a row's group is not among this tally's {self.groups}")
        for sketches, samples in details:
            fits = len(sketches) == self.sketches and all([pairs.shape[1:] == (2,) for pairs in sketches])
            if not (fits and samples.dtype == SAMPLE and samples.flags.c_contiguous):
                raise ValueError("a group's sketches or worst samples do not fit this tally")
        for i in range(rows.shape[0]):
            merge_row(&self.layout, <double*>self.rows.data + <Py_ssize_t>groups[i] * self.layout.width, &rows[i, 0])
        for i, (sketches, listed) in enumerate(details):
            for at in range(self.sketches):
                add_buckets(&self.detail(groups[i]).sketches[at], sketches[at])
            self.add_worst(groups[i], <const Sample*>listed.data, listed.size, 0, 0)

    def estimates(self, const double[:, ::1] rows, Py_ssize_t first, Py_ssize_t count):
        """For each row and each of `count` columns: the mean, its standard error, the infinite samples, least, most."""
        cdef Py_ssize_t row, i
        cdef const Column* column
        if rows.shape[1] != self.layout.width or not 0 <= first <= first + count <= self.layout.count:
            raise ValueError("these rows or columns are not this tally's")
        found = np.empty((rows.shape[0], count, 5))
        cdef Estimate* estimates = <Estimate*>cnp.PyArray_DATA(found)
        for row in range(rows.shape[0]):
            for i in range(count):
                column = &self.layout.columns[first + i]
                estimates[row * count + i] = estimate_of(
                    <const Head*>&rows[row, 0], <const Moments*>&rows[row, column.offset], column.role
                )
        return found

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
