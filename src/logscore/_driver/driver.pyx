"""Runs the kernels for Python callers. Compiled, so that a small call costs about a microsecond."""
cimport cython
cimport numpy as cnp
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, fabs, ilogb, ldexp, log
from libc.stdint cimport int8_t, int16_t, int32_t, uint16_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

from logscore._kernels.job cimport *
from logscore._kernels.label_table cimport digest_of, slot_for

import numpy as np

from logscore._driver import cures, faults
from logscore._inputs import arrays as _arrays
from logscore._inputs import chunks as _chunks
from logscore._inputs import labels as _labels
from logscore._inputs.classes import check_positive, class_columns, matching_order
from logscore._inputs.factorize import factorize
from logscore._inputs.frames import column_names, lone_name
from logscore._inputs.pairing import paired, reordered
from logscore._inputs.tensors import widen

cnp.import_array()

cdef object ndarray = np.ndarray
cdef const Kernel* kernels[2]  # float32, float64
cdef Py_ssize_t largest_workspace = 0

include "operands.pxi"
include "../_inputs/text_table.pxi"
include "label_coding.pxi"
include "staging.pxi"
include "schedule.pxi"
include "options.pxi"
include "call.pxi"
include "normal_call.pxi"


cdef inline bint is_frame(values) except -1:
    if type(values) is ndarray or type(values) is list or values is None:
        return False
    return hasattr(type(values), "columns") or hasattr(type(values), "column_names")


cdef inline bint is_pandas(first, second) except -1:
    return type(first) is not ndarray and hasattr(type(first), "iloc") and hasattr(type(second), "iloc")


cdef columns_of(values, order):
    columns = class_columns(column_names(values))
    return columns and reordered(columns, order)


@cython.final
cdef class Measure:
    cdef Formula formula
    cdef tuple names
    cdef bint labelled

    def __init__(self, Formula formula, first_name, second_name):
        self.formula, self.names, self.labelled = formula, (first_name, second_name), first_name == "y"

    cdef int read_kinds(self, Job* job, kind) except -1:
        cdef bint binary = job.formula < LABEL_LOG_LOSS
        if self.labelled or self.names[0] is None:
            job.q.kind = kind_named(kind, binary)
        elif isinstance(kind, (tuple, list)) and len(kind) == 2:
            job.p.kind, job.q.kind = kind_named(kind[0], binary), kind_named(kind[1], binary)
        else:
            job.p.kind = job.q.kind = kind_named(kind, binary)
            if job.formula == CROSS_ENTROPY and job.q.kind == LOGITS:
                raise ValueError(
                    'kind="logits" is ambiguous in cross_entropy: pass the pair kind=("probs", "logits") '
                    'if only q holds logits, or kind=("logits", "logits") if both do'
                )
        return 0

    def score(
        self, first, second, kind, reduction, sample_weight, base, axis, labels, ignore_index, eps, check, out, threads
    ):
        cdef Call call = Call.__new__(Call)
        cdef Job* job = &call.job
        call.names, call.labelled, job.formula, job.classes = self.names, self.labelled, self.formula, 2
        job.unit, job.eps, job.check = unit_of(base), eps_of(eps), check
        call.labels, call.ignore_index = None if labels is None else _labels.label_list(labels), ignore_index
        cdef object first_order = None, second_order = None
        if is_frame(second) or is_frame(first) or (self.formula > LABEL_LOG_LOSS and is_pandas(first, second)):
            names_classes = call.labels if self.formula == LABEL_LOG_LOSS else None
            given = dict(zip(self.names, (first, second)))
            first, second, orders = paired(given, kind, axis, self.formula > LABEL_LOG_LOSS, names_classes)
            first_order, second_order = orders.get(self.names[0]), orders.get(self.names[1])
            if axis in (1, -1):
                call.first_columns, call.columns = columns_of(first, first_order), columns_of(second, second_order)
        if self.names[0] is not None:
            call.first = as_array(first, self.names[0], first_order)
            call.first = call.first if self.labelled else as_numbers(call.first, self.names[0])
        call.second = as_numbers(second, self.names[1], second_order)

        if self.formula == LABEL_LOG_LOSS:
            call.read_log_loss(axis)
        elif self.formula < LABEL_LOG_LOSS:
            call.set_axes(-1, -1)
        else:
            call.read_rows(axis)
        self.read_kinds(job, kind)

        if call.labelled:
            if job.formula == BINARY_LOG_LOSS and type(second) is not ndarray and (name := lone_name(second)):
                check_positive("pred", name, call.labels)
            call.read_labels()
        elif self.labelled:
            if ignore_index is not None:
                raise _labels.rows_cannot_be_ignored()
            if labels is not None:
                _labels.class_codes(call.labels, job.classes, None)
            call.first = as_numbers(call.first, "y")
            call.read_rows(axis)
        if sample_weight is not None:
            call.read_weights(sample_weight)
        cdef bint narrow = is_narrow(dtype_of(call.second))
        if call.first is not None and not self.labelled:
            narrow = narrow and is_narrow(dtype_of(call.first))
        return call.result(reduction, out, thread_count(threads), narrow, narrow)


log_loss = Measure(LABEL_LOG_LOSS, "y", "pred")
binary_log_loss = Measure(BINARY_LOG_LOSS, "y", "pred")
entropy = Measure(ENTROPY, None, "p")
cross_entropy = Measure(CROSS_ENTROPY, "p", "q")
kl_divergence = Measure(KL, "p", "q")
js_divergence = Measure(JS, "p", "q")
binary_kl_divergence = Measure(BINARY_KL, "p", "q")
comparison = Measure(COMPARISON, "pred_a", "pred_b")  # per sample, gives the KL and then each by-product


def instruction_level():
    return cpu_level()


def use_kernels(float32, float64):
    global largest_workspace
    kernels[0] = <const Kernel*>PyCapsule_GetPointer(float32, "logscore.kernel")
    kernels[1] = <const Kernel*>PyCapsule_GetPointer(float64, "logscore.kernel")
    largest_workspace = max(kernels[0].workspace_size, kernels[1].workspace_size)


def openmp_runtime():
    return f"{OPENMP_RUNTIME.decode()} (specification {OPENMP_VERSION})" if OPENMP_VERSION else None


def vector_math(name, x):
    """The kernels' own log, log1p, exp or expm1, so that they can be tested alone."""
    cdef bint narrow = x.dtype == np.float32
    cdef cnp.ndarray source = np.ascontiguousarray(x, np.float32 if narrow else np.float64)
    cdef cnp.ndarray results = np.empty_like(source)
    cdef MathFunction function = <MathFunction><int>("log", "log1p", "exp", "expm1").index(name)
    kernels[not narrow].apply_math(function, source.data, source.size, results.data)
    return results
