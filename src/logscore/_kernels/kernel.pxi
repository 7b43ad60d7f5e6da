# The body of every kernel module. setup.py puts float32.pxi or float64.pxi before it, for each instruction set.
from cpython.pycapsule cimport PyCapsule_New

from logscore._kernels.job cimport *

include "math/vector_math.pxi"
include "engine/loading.pxi"
include "engine/labels.pxi"
include "engine/batch.pxi"
include "engine/tiles.pxi"
include "engine/strips.pxi"
include "engine/sweep.pxi"
include "engine/elements.pxi"
include "formulas/careful.pxi"
include "formulas/rows.pxi"
include "formulas/log_loss.pxi"
include "formulas/cross_entropy.pxi"
include "formulas/entropy.pxi"
include "formulas/pairs.pxi"
include "formulas/divergence.pxi"
include "formulas/kl.pxi"
include "formulas/js.pxi"
include "formulas/comparison.pxi"
include "formulas/binary.pxi"
include "formulas/binary_kl.pxi"
include "formulas/pooled.pxi"
include "formulas/pooled_rows.pxi"
include "formulas/plain_binary.pxi"
include "formulas/normal.pxi"
include "formulas/clipped.pxi"
include "formulas/convex.pxi"
include "engine/samples.pxi"


# A formula fills batch.values. One that reads rows may also mark batch.flaws.
cdef void (*formulas[FORMULAS])(Batch* batch) noexcept nogil
formulas[<int>BINARY_LOG_LOSS] = binary_log_loss
formulas[<int>BINARY_KL] = binary_kl_divergence
formulas[<int>NORMAL_LOG_LOSS] = normal_log_loss
formulas[<int>NORMAL_KL] = normal_kl_divergence
formulas[<int>LABEL_LOG_LOSS] = label_log_loss
formulas[<int>ENTROPY] = entropy
formulas[<int>CROSS_ENTROPY] = cross_entropy
formulas[<int>KL] = kl_divergence
formulas[<int>JS] = js_divergence
formulas[<int>CLIPPED_BINARY] = clipped_binary_log_loss
formulas[<int>CLIPPED_LABELS] = clipped_label_log_loss
formulas[<int>CLIPPED_INDICATORS] = clipped_indicator_log_loss
formulas[<int>COMPARISON] = compare_rows


cdef inline double total_by_shortcut(Batch* batch) noexcept nogil:
    """A batch's unweighted total, for a formula that can find it without each sample's value. Else not finite."""
    if batch.job.formula == LABEL_LOG_LOSS:
        return pooled_label_log_loss(batch)
    return pooled_binary_log_loss(batch) if batch.job.formula == BINARY_LOG_LOSS else <double>UNSETTLED


cdef void apply_math(MathFunction function, const void* source, Py_ssize_t count, void* results) noexcept nogil:
    cdef const real* x = <const real*>source
    cdef real* y = <real*>results
    cdef Py_ssize_t i
    for i in range(count):
        if function == LOG:
            y[i] = log_ratio(x[i], ONE) if x[i] > ONE else -surprise(x[i])
        elif function == LOG1P:
            y[i] = log_of_sum(ONE, x[i], ONE)
        elif function == EXP:
            y[i] = scaled_exp(x[i], 0) if x[i] > ZERO else scaled_exp(x[i], SCALE_BITS) * (ONE / SCALE)
        else:
            y[i] = expm1_of(split_exp(x[i], 0))


cdef Kernel entry_points = Kernel(sizeof(Batch), plan, score, apply_math, apply_convex, plain_binary_losses)
kernel = PyCapsule_New(&entry_points, "logscore.kernel", NULL)
