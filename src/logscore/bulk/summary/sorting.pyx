"""Sorts columns by small integer codes, so that each group's samples can be added in vector loops."""
cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t

from logscore._driver.team cimport run_tasks

import numpy as np

cnp.import_array()

cdef enum:
    TILE = 2048
    MOST_COLUMNS = 16
    LEAST_TASK = 32768

ctypedef fused item:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef struct Sort:
    const int32_t* codes
    Py_ssize_t count
    Py_ssize_t task_size
    int32_t* cursors  # for each task and code: first a count, and then the next place
    Py_ssize_t stride  # between two tasks' cursors
    const char* sources[MOST_COLUMNS]
    char* targets[MOST_COLUMNS]
    int sizes[MOST_COLUMNS]
    int columns
    int32_t* origins
    const uint8_t* truths  # a column that travels in the origins' last bit, since each store costs the same
    uint8_t* moved_truths


cdef void count_task(void* context, int _thread, Py_ssize_t task) noexcept nogil:
    cdef const Sort* sort = <const Sort*>context
    cdef int32_t* counts = sort.cursors + task * sort.stride
    cdef int32_t code
    for code in sort.codes[task * sort.task_size : min((task + 1) * sort.task_size, sort.count)]:
        counts[code] += 1


cdef inline void move(const item* source, const uint32_t* places, Py_ssize_t count, item* target) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        target[places[i]] = source[i]


cdef void move_task(void* context, int _thread, Py_ssize_t task) noexcept nogil:
    cdef const Sort* sort = <const Sort*>context
    cdef int32_t* cursors = sort.cursors + task * sort.stride
    cdef const int32_t* codes = sort.codes
    cdef const uint8_t* truths = sort.truths
    cdef uint32_t places[TILE]
    cdef uint32_t origins[TILE]
    cdef Py_ssize_t start = task * sort.task_size, end = min(start + sort.task_size, sort.count)
    cdef int32_t code, place, count, i
    cdef int column
    while start < end:
        count = min(TILE, end - start)
        for i in range(count):
            code = codes[start + i]
            place = cursors[code]
            cursors[code], places[i] = place + 1, place
        for i in range(count):
            origins[i] = <uint32_t>start + <uint32_t>i
        for i in range(0 if truths == NULL else count):
            origins[i] = 2 * origins[i] + (truths[start + i] != 0)
        move(&origins[0], places, count, <uint32_t*>sort.origins)
        for column in range(sort.columns):
            if sort.sizes[column] == 8:
                move(<const uint64_t*>sort.sources[column] + start, places, count, <uint64_t*>sort.targets[column])
            elif sort.sizes[column] == 4:
                move(<const uint32_t*>sort.sources[column] + start, places, count, <uint32_t*>sort.targets[column])
            elif sort.sizes[column] == 2:
                move(<const uint16_t*>sort.sources[column] + start, places, count, <uint16_t*>sort.targets[column])
            elif sort.targets[column] != <char*>sort.moved_truths:
                move(<const uint8_t*>sort.sources[column] + start, places, count, <uint8_t*>sort.targets[column])
        start += count


cdef void unpack_task(void* context, int _thread, Py_ssize_t task) noexcept nogil:
    cdef const Sort* sort = <const Sort*>context
    cdef int32_t* origins = sort.origins
    cdef uint8_t* truths = sort.moved_truths
    cdef Py_ssize_t i
    for i in range(task * sort.task_size, min((task + 1) * sort.task_size, sort.count)):
        truths[i], origins[i] = origins[i] & 1, origins[i] >> 1


def sort_by_code(const int32_t[::1] codes, Py_ssize_t code_count, list columns, int threads):
    """A stable sort. Returns where each code starts and the last ends, each sample's old place, and the columns."""
    cdef Sort sort
    cdef Py_ssize_t count = codes.shape[0], tasks = max(1, min(threads, count // LEAST_TASK)), task, code
    if len(columns) > MOST_COLUMNS:
        raise ValueError("too many columns to sort")
    columns = [np.require(each, float if each.itemsize > 8 else None, ["C", "A"]) for each in columns]
    # One block, which the allocator can hand out again without touching fresh memory.
    room = (count + 63) // 64 * 64
    memory = np.empty(room * (4 + sum([each.itemsize for each in columns])), np.uint8)
    origins, moved, used = memory[: 4 * count].view(np.int32), [], 4 * room
    sort.truths = sort.moved_truths = NULL
    for i, each in enumerate(columns):
        if each.size != count:
            raise ValueError(f"a column has {each.size} values for {count} samples")
        moved.append(memory[used : used + each.nbytes].view(each.dtype))
        sort.sources[i], sort.sizes[i] = <char*>cnp.PyArray_DATA(each), each.itemsize
        sort.targets[i] = <char*>cnp.PyArray_DATA(moved[i])
        if each.dtype == bool and sort.truths == NULL:
            sort.truths, sort.moved_truths = <const uint8_t*>sort.sources[i], <uint8_t*>sort.targets[i]
        used += room * each.itemsize
    cdef int32_t[:, ::1] cursors = np.zeros((tasks, code_count + 32), np.int32)  # apart in the cache
    sort.codes, sort.count, sort.task_size, sort.columns = &codes[0], count, (count + tasks - 1) // tasks, len(columns)
    sort.cursors, sort.stride, sort.origins = &cursors[0, 0], cursors.shape[1], <int32_t*>cnp.PyArray_DATA(origins)
    run_tasks(count_task, &sort, tasks, threads)
    result = np.empty(code_count + 1, np.int32)
    cdef int32_t[::1] starts = result
    cdef int32_t place = 0
    for code in range(code_count + 1):
        starts[code] = place
        for task in range(tasks):
            cursors[task, code], place = place, place + cursors[task, code]
    run_tasks(move_task, &sort, tasks, threads)
    if sort.truths != NULL:
        run_tasks(unpack_task, &sort, tasks, threads)
    return result, origins, moved
