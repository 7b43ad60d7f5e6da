from logscore._kernels.job cimport Formula, Kernel

cdef const Kernel* kernel_for(bint narrow) noexcept
cdef Py_ssize_t workspace_size() noexcept
cdef Formula formula_named(str name) except *
