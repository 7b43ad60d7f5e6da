from logscore._kernels.job cimport Watch

# `thread` is below the number of threads asked for, and no two tasks that run at once share one.
ctypedef void (*Task)(void* context, int thread, Py_ssize_t task) noexcept nogil

cdef int thread_count(threads) except -1
cpdef int default_threads() except -1
cdef int run_tasks(Task run, void* context, Py_ssize_t tasks, int threads) except -1
cdef int run_long_tasks(Task run, void* context, Py_ssize_t tasks, int threads, bint nests, Watch* watch) except -1
