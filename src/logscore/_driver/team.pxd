from logscore._kernels.job cimport Task, Watch


cdef int thread_count(threads) except -1
cpdef int default_threads() except -1
cdef int run_tasks(Task run, void* context, Py_ssize_t tasks, int threads) except -1
cdef int run_long_tasks(Task run, void* context, Py_ssize_t tasks, int threads, bint nests, Watch* watch) except -1
