# The body of every kernel module. setup.py puts math/float32.pxi or math/float64.pxi before it.
from cpython.pycapsule cimport PyCapsule_New

from logscore._kernels.job cimport *

include "math/vector_math.pxi"
include "math/sums.pxi"
include "engine/loading.pxi"
include "engine/labels.pxi"
include "engine/window.pxi"
include "engine/tiles.pxi"
include "engine/row_loop.pxi"
include "engine/sweep.pxi"
include "engine/element_loop.pxi"
include "engine/storing.pxi"
include "engine/gradient_loop.pxi"
include "engine/samples.pxi"
include "formulas/table.pxi"
include "formulas/plain_binary.pxi"
include "formulas/convex.pxi"


cdef void apply_math(MathFunction function, const void* source, Py_ssize_t count, void* results) noexcept nogil:
    cdef const real* x = <const real*>source
    cdef real* y = <real*>results
    cdef Py_ssize_t i
    for i in range(count):
        if function == LOG:
            y[i] = log_ratio(x[i], ONE) if x[i] > ONE else -minus_log(x[i])
        elif function == LOG1P:
            y[i] = log_of_sum(ONE, x[i], ONE)
        elif function == EXP:
            y[i] = scaled_exp(x[i], 0) if x[i] > ZERO else scaled_exp(x[i], SCALE_BITS) * (ONE / SCALE)
        else:
            y[i] = expm1_of(split_exp(x[i], 0))


cdef Kernel entry_points = Kernel(
    sizeof(Window), formula_named, plan, score, apply_math, apply_convex, plain_binary_losses
)
kernel = PyCapsule_New(&entry_points, "logscore.kernel", NULL)
