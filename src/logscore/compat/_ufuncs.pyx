"""entr, rel_entr and kl_div as NumPy ufuncs: strides, overlap and threads around formulas/convex.pxi."""
cimport numpy as cnp
from libc.stdint cimport uint32_t, uint64_t

from logscore._driver.dispatch cimport kernel_for
from logscore._driver.team cimport default_threads, run_tasks
from logscore._kernels.job cimport *

cdef extern from "<fenv.h>" nogil:
    const int FE_DIVBYZERO, FE_INVALID, FE_OVERFLOW, FE_UNDERFLOW
    int fetestexcept(int flags)
    int feclearexcept(int flags)

cnp.import_array()
cnp.import_ufunc()

cdef enum:
    TASK_VALUES = 16384

ctypedef fused item:
    uint32_t
    uint64_t

cdef struct Loop:
    const Kernel* kernel
    ConvexFunction function
    Py_ssize_t itemsize

cdef struct Line:
    char* data
    Py_ssize_t stride

cdef struct Work:
    const Loop* loop
    Line x
    Line y  # for entr, x again
    Line out
    Py_ssize_t count


cdef inline const void* read_block(Line line, Py_ssize_t start, Py_ssize_t count, item* scratch) noexcept nogil:
    cdef const char* source = line.data + start * line.stride
    cdef Py_ssize_t i
    if line.stride == sizeof(item):
        return source
    for i in range(count):
        scratch[i] = (<const item*>(source + i * line.stride))[0]
    return scratch


cdef inline void run_blocks(const Work* work, Py_ssize_t start, Py_ssize_t stop, item* scratch) noexcept nogil:
    cdef Line out = work.out
    cdef bint direct = out.stride == sizeof(item) and out.data != work.x.data and out.data != work.y.data
    cdef item* staged = scratch + 2 * CONVEX_BLOCK
    cdef const void* x
    cdef const void* y = NULL
    cdef char* target
    cdef Py_ssize_t count, i
    while start < stop:
        count, target = min(stop - start, CONVEX_BLOCK), out.data + start * out.stride
        x = read_block(work.x, start, count, scratch)
        if work.loop.function != ENTR:
            y = read_block(work.y, start, count, scratch + CONVEX_BLOCK)
        work.loop.kernel.apply_convex(work.loop.function, x, y, count, <void*>target if direct else <void*>staged)
        if not direct:
            for i in range(count):
                (<item*>(target + i * out.stride))[0] = staged[i]
        start += count


cdef void run_span(const Work* work, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef uint64_t scratch[3 * CONVEX_BLOCK]
    if work.loop.itemsize == 4:
        run_blocks(work, start, stop, <uint32_t*>scratch)
    else:
        run_blocks(work, start, stop, <uint64_t*>scratch)


cdef void run_task(void* context, int _thread, Py_ssize_t task) noexcept nogil:
    cdef const Work* work = <const Work*>context
    run_span(work, task * TASK_VALUES, min((task + 1) * TASK_VALUES, work.count))


cdef int run_in_parallel(const Work* work) except -1 with gil:
    return run_tasks(run_task, <void*>work, (work.count + TASK_VALUES - 1) // TASK_VALUES, default_threads())


cdef inline bint feeds(Line out, Line source, Py_ssize_t count) noexcept nogil:
    """Whether a result may be a later element's input, as in reduce and accumulate."""
    cdef char* out_end = out.data + (count - 1) * out.stride
    cdef char* source_end = source.data + (count - 1) * source.stride
    if min(out.data, out_end) > max(source.data, source_end) or min(source.data, source_end) > max(out.data, out_end):
        return False
    # With one stride, results may also replace their own inputs, or lie between them.
    return not (out.stride == source.stride != 0 and (out.data == source.data or (out.data - source.data) % out.stride))


cdef inline int run(const Work* work) except -1 nogil:
    cdef Py_ssize_t i
    if feeds(work.out, work.x, work.count) or feeds(work.out, work.y, work.count):
        for i in range(work.count):
            run_span(work, i, i + 1)
    elif work.count >= 2 * TASK_VALUES and work.out.stride != 0:
        run_in_parallel(work)
    else:
        run_span(work, 0, work.count)
    return 0


cdef void inner_loop(char** arrays, cnp.npy_intp* counts, cnp.npy_intp* strides, void* data) except * nogil:
    """NumPy raises an exception that this leaves set, such as KeyboardInterrupt."""
    cdef const Loop* loop = <const Loop*>data
    cdef int last = 0 if loop.function == ENTR else 1
    cdef Work work = Work(
        loop, Line(arrays[0], strides[0]), Line(arrays[last], strides[last]),
        Line(arrays[last + 1], strides[last + 1]), counts[0],
    )
    run(&work)
    # The formulas compute both sides of each choice, and NumPy would warn of what the unused side raised.
    cdef int raised = fetestexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW)
    if raised:
        feclearexcept(raised)


# NumPy keeps pointers to these.
cdef Loop loops[3][2]
cdef void* loop_data[3][2]
cdef char types[3][6]
cdef cnp.PyUFuncGenericFunction inner_loops[2]
inner_loops[0] = inner_loops[1] = <cnp.PyUFuncGenericFunction>inner_loop


cdef new_ufunc(ConvexFunction function, int inputs, const char* name, const char* doc):
    cdef int index = function, wide, i
    for wide in range(2):
        loops[index][wide] = Loop(kernel_for(not wide), function, 4 << wide)
        loop_data[index][wide] = &loops[index][wide]
        for i in range(inputs + 1):
            types[index][wide * (inputs + 1) + i] = cnp.NPY_DOUBLE if wide else cnp.NPY_FLOAT
    return cnp.PyUFunc_FromFuncAndData(
        inner_loops, loop_data[index], types[index], 2, inputs, 1, cnp.PyUFunc_None, <char*>name, <char*>doc, 0
    )


entr = new_ufunc(ENTR, 1, b"entr", b"-x log x, as scipy.special.entr: 0 at x = 0, and -inf below it.")
rel_entr = new_ufunc(
    REL_ENTR, 2, b"rel_entr",
    b"x log(x / y), as scipy.special.rel_entr: 0 where x = 0 and y >= 0, and otherwise inf unless both are positive.",
)
kl_div = new_ufunc(
    KL_DIV, 2, b"kl_div",
    b"x log(x / y) - x + y, as scipy.special.kl_div: y where x = 0 and y >= 0, and otherwise inf unless both are "
    b"positive.",
)
