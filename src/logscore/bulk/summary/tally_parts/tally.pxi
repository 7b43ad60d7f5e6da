# Sums, spreads, quantile sketches and worst samples of per-sample values, by group. Compiled for each instruction set.
cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs, floor, hypot, log, log1p, sqrt
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memset

from logscore._driver.dispatch cimport formula_named, kernel_for, workspace_size
from logscore._driver.team cimport run_tasks
from logscore._kernels.job cimport (
    BOOL, FLOAT32, FLOAT64, INT8, INT32, INT64, LOGITS, PROBS, Dtype, Formula, Job, Kernel, Operand, Total, Watch,
    prefetch
)

import threading

import numpy as np

cnp.import_array()

cdef extern from *:
    """
    /* Compilers would add the two one at a time. */
    typedef double logscore_two __attribute__((vector_size(16), aligned(8), may_alias));
    #define logscore_add_two(sums, a, b) (*(logscore_two*)(sums) += (logscore_two){a, b})
    """
    void add_two "logscore_add_two"(double* sums, double a, double b) noexcept nogil
    bint likely(bint) noexcept nogil

cdef extern from "shims.h" nogil:
    void prefer_huge_pages "logscore_prefer_huge_pages"(void* memory, size_t size)


include "../../../_kernels/math/float64.pxi"
include "../../../_kernels/math/vector_math.pxi"
include "../../../_kernels/math/sums.pxi"
include "columns.pxi"
include "moments.pxi"
include "histogram.pxi"
include "sketch.pxi"
include "worst.pxi"
include "changes.pxi"
include "scoring.pxi"
include "block.pxi"
include "tasks.pxi"
include "calibration.pxi"
include "reliability.pxi"

MOST_SORTED_GROUPS = MOST_SORTED

cdef enum:
    MOST_LISTED = 1 << 20  # worst samples of all the groups together, where those are more than FEW_GROUPS
    FEW_GROUPS = 1024


cdef Layout layout_of(tuple roles) except *:
    cdef Layout layout
    cdef int role
    if len(roles) > MOST_COLUMNS:
        raise ValueError("too many columns for a tally")
    memset(&layout, 0, sizeof(Layout))
    layout.width = 3
    for role in roles:
        layout.columns[layout.count] = Column(NULL, FLOAT64, role, layout.width)
        layout.count += 1
        layout.width += 6 if role & SPREAD else 2
    return layout


def estimates(tuple roles, const double[:, ::1] rows):
    """For each row and column: the mean, its standard error, the infinite samples, the least and the most."""
    cdef Layout layout = layout_of(roles)
    cdef Py_ssize_t row, i
    if rows.shape[1] != layout.width:
        raise ValueError("these rows do not have these columns")
    found = np.empty((rows.shape[0], layout.count, 5))
    cdef Estimate* each = <Estimate*>cnp.PyArray_DATA(found)
    for row in range(rows.shape[0]):
        for i in range(layout.count):
            each[row * layout.count + i] = estimate_of(
                <const Head*>&rows[row, 0], <const Moments*>&rows[row, layout.columns[i].offset], layout.columns[i].role
            )
    return found


cdef void free_heaps(Heap* heaps, Py_ssize_t count) noexcept:
    cdef Py_ssize_t i
    for i in range(0 if heaps == NULL else count):
        free(heaps[i].samples)
    free(heaps)


@cython.final
cdef class Tally:
    """A row for each group. Each has its sketches and worst samples too, unless those are *pooled* to bound memory."""
    cdef Layout layout
    cdef cnp.ndarray rows
    cdef Details shards[MOST_SHARDS]
    cdef Py_ssize_t groups, heaps, worst, most_sketch_bytes
    cdef int sketches
    cdef readonly tuple roles

    def __init__(self, tuple roles, Py_ssize_t worst):
        self.roles, self.worst, self.layout = tuple(map(int, roles)), worst, layout_of(roles)
        self.sketches = sum([role & SKETCHED != 0 for role in roles])
        if self.sketches > MOST_SKETCHES or not self.layout.columns[0].role & SPREAD:
            raise ValueError("a tally takes a SPREAD column first, and only a few sketches")
        self.rows = np.zeros((1, self.layout.width))
        self.groups, self.heaps, self.most_sketch_bytes = 1, 1, MOST_SKETCH_BYTES
        self.prepare(0)

    def __dealloc__(self):
        for shard in range(MOST_SHARDS):
            self.drop(shard)

    cdef void drop(self, int shard) noexcept:
        free_histogram(&self.shards[shard].sketches)
        free_heaps(self.shards[shard].heaps, self.heaps)
        self.shards[shard].heaps = NULL

    cdef int prepare(self, int shard) except -1:
        cdef Details* details = self.shards + shard
        if details.heaps == NULL:
            details.heaps = <Heap*>calloc(self.heaps, sizeof(Heap))
        check_memory(details.heaps != NULL)
        if self.groups <= MOST_SORTED and not self.shards[0].sketches.is_pooled:
            check_memory(make_room(&details.sketches, self.groups))
            if bytes_of(&details.sketches) <= self.most_sketch_bytes:
                return 0
        return check_memory(pool(&details.sketches))

    cdef int add_worst(self, Py_ssize_t group, Sample sample) except -1:
        return check_memory(offer(self.shards[0].heaps + (group if self.heaps > 1 else 0), self.worst, sample))

    cdef int add_details(self, const Details* added, Py_ssize_t heaps, const int32_t* groups, Sample shift) except -1:
        """Their group g is `groups[g]` here, or g without `groups`."""
        cdef Histogram* sketches = &self.shards[0].sketches
        cdef Py_ssize_t group
        cdef Sample each
        cdef bint done
        for group in range(heaps):
            for each in added.heaps[group].samples[: added.heaps[group].size]:
                each = Sample(each.value, each.index + shift.index, each.serial + shift.serial)
                self.add_worst(group if groups == NULL else groups[group], each)
        with nogil:
            done = (not added.sketches.is_pooled or pool(sketches)) and add_histogram(sketches, &added.sketches, groups)
        check_memory(done)
        return self.prepare(0)

    cdef Details* details(self) except NULL:
        """Those of all the threads, as one."""
        for shard in range(1, MOST_SHARDS):
            if self.shards[shard].heaps != NULL:
                self.add_details(&self.shards[shard], self.heaps, NULL, Sample(0, 0, 0))
                self.drop(shard)
        return self.shards

    cdef int pool_worst(self) except -1:
        cdef Heap* heaps = self.details().heaps
        cdef Py_ssize_t group
        cdef Sample each
        for group in range(1, self.heaps):
            for each in heaps[group].samples[: heaps[group].size]:
                self.add_worst(0, each)
        for group in range(1, self.heaps):
            free(heaps[group].samples)
        self.heaps = 1
        return 0

    cdef int extend_heaps(self, Py_ssize_t groups) except -1:
        cdef Heap* heaps
        for shard in range(MOST_SHARDS):
            if self.shards[shard].heaps != NULL:
                heaps = <Heap*>realloc(self.shards[shard].heaps, groups * sizeof(Heap))
                check_memory(heaps != NULL)
                memset(heaps + self.heaps, 0, (groups - self.heaps) * sizeof(Heap))
                self.shards[shard].heaps = heaps
        self.heaps = groups
        return 0

    def grow(self, Py_ssize_t groups):
        """Make room for this many groups."""
        if groups <= self.groups:
            return
        if groups > len(self.rows):
            rows = np.zeros((max(groups, 2 * len(self.rows)), self.layout.width))
            rows[: self.groups] = self.rows[: self.groups]
            self.rows = rows
        if groups > MOST_SORTED or (groups > FEW_GROUPS and groups * self.worst > MOST_LISTED):
            self.pool_worst()
        elif self.heaps == self.groups:
            self.extend_heaps(groups)
        self.groups = groups
        self.prepare(0)

    def add(self, list columns, weights, runs, int64_t index, int64_t serial, int threads, scoring=None):
        """The block's sample i has the index `index + i` and the serial `serial + i`.

        With a summary's options as `scoring`, the columns are found from the given binary labels and predictions, for
        which the samples must be in runs or all be kept. Returns False, with the tally spoilt, if one is bad.
        """
        cdef Block block
        cdef Column* read = block.layout.columns
        cdef Py_ssize_t count = columns[0].size, i
        memset(&block, 0, sizeof(Block))
        block.layout, block.runs, block.heaps, block.worst = self.layout, read_runs(runs, count), self.heaps, self.worst
        block.origin, block.shards, block.rows = Sample(0, index, serial), &self.shards[0], <double*>self.rows.data
        _owners = [read_column(read + i, columns[i], count) for i in range(0 if scoring else self.layout.count)]
        if weights is not None:
            _owners.append(read_column(&block.layout.weights, weights, count))
        block.tasks = (block.runs.samples - 1) // TASK + 1
        block.threads, block.most_sketch_bytes = min(threads, block.tasks, MOST_SHARDS), self.most_sketch_bytes
        for i in range(block.threads):
            self.prepare(i)
        cdef cnp.ndarray task_rows = np.zeros((block.tasks + block.runs.count, self.layout.width))
        block.task_rows = <double*>task_rows.data
        if scoring:
            _owners += prepare_scorers(block.scorers, block.threads, columns, scoring)
        run_tasks(add_shard, &block, block.threads, block.threads)
        if block.runs.codes != NULL:
            run_tasks(own_groups_task, &block, block.threads, block.threads)
        else:
            merge_tasks(&block)
        for i in range(block.threads):
            check_memory(not (block.out_of_memory or self.shards[i].sketches.out_of_memory))
        if scoring:
            spare.scorers = _owners[len(_owners) - 1]
        return not block.refused

    def state(self):
        """Copies of the rows, of the sketches' sums and of the worst samples; and whether those two are pooled."""
        cdef const Details* details = self.details()
        entries, samples = entries_of(&details.sketches), samples_of(details.heaps, self.heaps)
        return self.rows[: self.groups].copy(), entries, samples, (details.sketches.is_pooled, self.heaps < self.groups)

    cdef int add_rows(self, const double[:, ::1] rows, const int32_t[::1] groups) except -1:
        cdef Py_ssize_t i
        if rows.shape[1] != self.layout.width:
            raise ValueError(f"rows of {rows.shape[1]} sums do not fit this tally")
        check_groups(groups, rows.shape[0], self.groups)
        for i in range(rows.shape[0]):
            merge_row(&self.layout, <double*>self.rows.data + <Py_ssize_t>groups[i] * self.layout.width, &rows[i, 0])
        return 0

    def merge(self, Tally other not None, const int32_t[::1] groups, int64_t index_shift=0, int64_t serial_shift=0):
        """Add another tally, whose group i is `groups[i]` here."""
        if other is self or other.roles != self.roles:
            raise ValueError("only another tally of the same columns can be merged")
        self.add_rows(other.rows[: other.groups], groups)
        if other.heaps < other.groups:
            self.pool_worst()
        self.most_sketch_bytes = max(self.most_sketch_bytes, other.most_sketch_bytes)
        self.add_details(other.details(), other.heaps, &groups[0], Sample(0, index_shift, serial_shift))

    def absorb(self, rows, entries, cnp.ndarray samples, pooled):
        """Fills an empty tally with a state, which may come from a file."""
        cdef Histogram* sketches = &self.shards[0].sketches
        cdef const Listed* listed = <const Listed*>records_in(samples, SAMPLE)
        cdef Py_ssize_t i
        self.grow(len(rows))
        self.add_rows(rows, np.arange(len(rows), dtype=np.int32))
        check_memory(not pooled[0] or pool(sketches))
        add_entries(sketches, entries, self.groups, self.sketches * SKETCH_CELLS)
        self.most_sketch_bytes = max(self.most_sketch_bytes, bytes_of(sketches))  # what was stored opens whole
        if pooled[1]:
            self.pool_worst()
        for i in range(samples.shape[0]):
            if not 0 <= listed[i].group < self.groups:
                raise ValueError(f"a worst sample's group is not among the {self.groups} that there are")
            self.add_worst(listed[i].group, listed[i].sample)

    def worst_serials(self, int64_t since):
        """Those from `since` on, of every sample that may be among the worst, rising."""
        cdef Py_ssize_t count = 0, listed = 0
        cdef Heap heap
        cdef Sample each
        cdef Details details
        for details in self.shards:
            for heap in details.heaps[: 0 if details.heaps == NULL else self.heaps]:
                count += heap.size
        cdef cnp.ndarray room = np.empty(count + 1, np.int64)
        cdef int64_t* serials = <int64_t*>room.data
        for details in self.shards:
            for heap in details.heaps[: 0 if details.heaps == NULL else self.heaps]:
                for each in heap.samples[: heap.size]:
                    serials[listed] = each.serial
                    listed += each.serial >= since
        found = room[:listed].copy()
        found.sort()
        return found
