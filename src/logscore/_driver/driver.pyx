"""Runs the kernels for Python callers. Compiled, so that a small call costs about a microsecond."""
cimport cython
cimport numpy as cnp
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject
from libc.math cimport INFINITY, NAN, fabs, ilogb, ldexp, log
from libc.stdint cimport int8_t, int16_t, int32_t, uint16_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

from logscore._driver.dispatch cimport formula_named, kernel_for, workspace_size
from logscore._kernels.job cimport *
from logscore._kernels.label_table cimport digest_of, slot_for

import numpy as np

from logscore._driver import cures, faults
from logscore._errors import BadInput, Option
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

include "shapes.pxi"
include "operands.pxi"
include "../_inputs/text_table.pxi"
include "label_coding.pxi"
include "staging.pxi"
include "schedule.pxi"
include "options.pxi"
include "call.pxi"
include "gradient_call.pxi"
include "normal_call.pxi"
include "listed_call.pxi"


@cython.final
cdef class Measure:
    """A row of the table of formulas, with the names of its arguments. `first_name` is None if it has only one."""
    cdef Formula formula
    cdef tuple names

    def __init__(self, str formula, first_name, second_name):
        self.formula, self.names = formula_named(formula), (first_name, second_name)

    cdef int read_kinds(self, Job* job, kind) except -1:
        cdef bint binary = not job.formula.reads_rows
        if self.formula.takes_labels or self.names[0] is None:
            job.q.kind = kind_named(kind, binary)
        elif isinstance(kind, (tuple, list)) and len(kind) == 2:
            job.p.kind, job.q.kind = kind_named(kind[0], binary), kind_named(kind[1], binary)
        else:
            job.p.kind = job.q.kind = kind_named(kind, binary)
        return 0

    def score(
        self, first, second, kind="probs", reduction="mean", sample_weight=None, base=None, axis=-1, labels=None,
        ignore_index=None, eps=None, check=True, out=None, threads=None, temperature=None, classes=None,
        Gradient gradient=None,
    ):
        """The public measures pass every option by position, which saves a tenth of a small call."""
        cdef bint is_log_loss = self.formula.row in (LOG_LOSS.row, EVALUATION.row)
        cdef bint is_loglik = first is None and self.formula.row == LOG_LOSS.row and kind == "loglik"
        cdef bint takes_labels = self.formula.takes_labels and not is_loglik
        cdef bint both_are_rows = self.formula.reads_rows and not self.formula.takes_labels
        cdef Job job
        cdef Layout layout
        cdef Call call = new_call(&job, &layout)
        call.names, call.labelled, job.formula, job.classes = self.names, takes_labels, self.formula, 2
        job.unit, job.eps, job.check = unit_of(base), eps_of(eps), check
        call.classes = classes
        call.labels, call.ignore_index = None if labels is None else _labels.label_list(labels), ignore_index
        cdef object first_order = None, second_order = None
        cdef bint are_series = both_are_rows and is_pandas(first, second)
        if not is_loglik and (is_frame(second) or is_frame(first) or are_series):
            names_classes = call.labels if is_log_loss else None
            given = dict(zip(self.names, (first, second)))
            first, second, orders = paired(given, kind, axis, both_are_rows, names_classes)
            if gradient is not None:
                gradient.check_order(given, (first, second), orders)
            first_order, second_order = orders.get(self.names[0]), orders.get(self.names[1])
            if axis in (1, -1):
                call.first_columns, call.columns = columns_of(first, first_order), columns_of(second, second_order)
        if self.names[0] is not None and not is_loglik:
            if first is None and takes_labels:
                raise faults.no_labels(KIND_NAMES[<int>kind_named(kind, False)])
            call.first = as_array(first, self.names[0], first_order)
            call.first = call.first if takes_labels else as_numbers(call.first, self.names[0])
        call.second = as_numbers(second, self.names[1], second_order)

        if is_loglik:
            call.read_loglik(axis)
        elif is_log_loss:
            call.read_log_loss(axis)
        elif not self.formula.reads_rows:
            call.set_axes(-1, -1)
        else:
            call.read_rows(axis)
        if not is_loglik:
            self.read_kinds(&job, kind)
        job.temperature = temperature_of(temperature, job.p.kind == LOGITS or job.q.kind == LOGITS)
        if classes is not None:
            call.check_classes(are_series)

        if call.labelled:
            if not job.formula.reads_rows and type(second) is not ndarray and (name := lone_name(second)):
                check_positive("pred", name, call.labels)
            call.read_labels()
        elif takes_labels:
            if ignore_index is not None:
                raise _labels.rows_cannot_be_ignored()
            if labels is not None:
                _labels.class_codes(call.labels, job.classes, None)
            call.first = as_numbers(call.first, "y")
            call.read_rows(axis)
        if sample_weight is not None:
            call.read_weights(sample_weight)
        cdef bint narrow = is_narrow(dtype_of(call.second))
        if call.first is not None and not takes_labels:
            narrow = narrow and is_narrow(dtype_of(call.first))
        if gradient is not None:
            gradient.attach(call, narrow)
        return call.result(reduction, out, thread_count(threads), narrow, narrow)


def log_loss_axes(tuple y, tuple pred, axis):
    """The class axis of each of these shapes, or None, as log_loss reads them."""
    cdef Shape y_shape = shape_from(y), pred_shape = shape_from(pred)
    cdef Axes axes = axes_of_log_loss(y_shape.ndim, y_shape.lengths, pred_shape.ndim, pred_shape.lengths, axis)
    return None if axes.y < 0 else axes.y, None if axes.pred < 0 else axes.pred


def class_axis(tuple shape, axis, int most_ndim, str name):
    """Of one of several arguments with rows, where `axis` counts the axes of the one with the most."""
    cdef Shape own = shape_from(shape)
    return class_axis_of(own.ndim, own.lengths, axis, most_ndim, name)


def whole_shape(shapes):
    """None unless one shape has every sample, and the others broadcast to it."""
    cdef Shape all_shapes[MOST_ARGUMENTS]
    cdef Shape whole
    if len(shapes) > MOST_ARGUMENTS:
        raise ValueError(f"a call has at most {MOST_ARGUMENTS:d} shapes")
    for i, shape in enumerate(shapes):
        all_shapes[i] = shape_from(shape)
    return tuple_of(&whole) if broadcast_all(all_shapes, len(shapes), &whole) else None
