# One call of a measure: from its arguments to a Job, and from the Job's total to a result or an error.
# Needs shapes, operands, label_coding, staging, schedule, options.

# The three that log_loss chooses among by the shapes of its arguments.
cdef Formula LOG_LOSS = formula_named("log_loss")
cdef Formula BINARY_LOG_LOSS = formula_named("binary_log_loss")
cdef Formula CROSS_ENTROPY = formula_named("cross_entropy")
cdef Formula EVALUATION = formula_named("evaluation")  # reads labels as log_loss does
cdef Formula LOGLIK_LOSS = formula_named("loglik")
cdef Formula TOTAL_WEIGHT = formula_named("weight")


ctypedef View* ViewAt

cdef struct BackwardViews:
    View out
    View upstream
    View positive
    View spread  # of label smoothing, with room for a kernel to read whole lanes

cdef struct Layout:
    View views[6]
    Shape samples
    int order[MAX_DIMS]


cdef Call new_call(Job* job, Layout* layout):
    """Both must outlive the call. Their axes are not cleared, which saves a sixth of a small call."""
    cdef Call call = Call.__new__(Call)
    cdef Operand* operands[7]
    operands[:] = [&job.p, &job.q, &job.p_std, &job.q_std, &job.labels, &job.weights, &job.out]
    for operand in operands:
        memset(operand, 0, <char*>operand.shape - <char*>operand)
    memset(job.by_products, 0, <char*>(job + 1) - <char*>job.by_products)
    cdef View* views = layout.views
    cdef int i
    for i in range(6):
        set_view(views + i, None, -1)
    call.first_view, call.second_view, call.weights_view, call.out_view = views, views + 1, views + 2, views + 3
    call.first_std_view, call.second_std_view = views + 4, views + 5
    call.job, call.samples, call.order, job.temperature = job, &layout.samples, layout.order, 1
    return call


@cython.final
cdef class Call:
    cdef Job* job
    cdef tuple names
    cdef cnp.ndarray first, second, weights, out
    cdef cnp.ndarray first_std, second_std
    cdef ViewAt first_view, second_view, weights_view, out_view, first_std_view, second_std_view
    cdef Shape* samples
    cdef int* order
    cdef bint labelled  # `first` holds a label per sample
    cdef object labels, ignore_index, classes
    cdef object first_columns, columns  # the ClassColumns of `first` and `second`, if they are frames
    cdef bint by_name  # the labels are found in `columns`
    cdef LabelCoding coding
    cdef Staging staging
    cdef const BackwardViews* backward_views  # if the job has a Backward

    cdef list arguments(self):
        found = []
        if self.second_std is not None:
            arrays = (self.first, self.second, self.first_std, self.second_std)
            roles = ("location", "location", "std", "std")
            return [cures.Argument(*parts, -1) for parts in zip(self.names, roles, arrays) if parts[0]]
        if self.first is not None and self.job.p.kind != LISTED:
            role = "labels" if self.labelled else KIND_NAMES[<int>self.job.p.kind]
            names = self.first_columns and self.first_columns.names
            found.append(cures.Argument(self.names[0], role, self.first, self.first_view.class_axis, names))
        role, names = KIND_NAMES[<int>self.job.q.kind], self.columns and self.columns.names
        return found + [cures.Argument(self.names[1], role, self.second, self.second_view.class_axis, names)]

    cdef int set_axes(self, int first_axis, int second_axis) except -1:
        set_view(self.first_view, self.first, first_axis)
        set_view(self.second_view, self.second, second_axis)
        if not broadcast(&self.first_view.samples, &self.second_view.samples, self.samples):
            raise faults.shape_mismatch(
                self.arguments(), "one of the two must have every sample, and the other broadcast to it"
            )
        return 0

    cdef int read_rows(self, axis) except -1:
        """Both arguments, or the only one, have a class axis."""
        cdef int ndim = self.second.ndim if self.first is None else max(self.first.ndim, self.second.ndim)
        cdef int first_axis = -1
        if self.first is not None:
            first_axis = class_axis_of(self.first.ndim, self.first.shape, axis, ndim, self.names[0])
        cdef int second_axis = class_axis_of(self.second.ndim, self.second.shape, axis, ndim, self.names[1])
        self.job.classes = class_count(self.classes, self.second.shape[second_axis], self.names[1])
        self.set_axes(first_axis, second_axis)
        if self.first is None:
            return 0
        if class_count(self.classes, self.first.shape[first_axis], self.names[0]) != self.job.classes:
            raise faults.shape_mismatch(self.arguments(), f"they need the same number of classes along axis {axis}")
        return 0

    cdef int read_log_loss(self, axis) except -1:
        """Tell binary predictions, labels and one-hot rows apart by their shapes."""
        cdef cnp.ndarray y = self.first, pred = self.second
        cdef Axes axes = axes_of_log_loss(y.ndim, y.shape, pred.ndim, pred.shape, axis)
        if axes.y >= 0 and y.shape[axes.y] != 1:
            self.job.formula, self.labelled = CROSS_ENTROPY, False
            return self.read_rows(axis)
        if axes.pred < 0 or pred.shape[axes.pred] == 1:
            self.job.formula = BINARY_LOG_LOSS
        else:
            self.job.classes = class_count(self.classes, pred.shape[axes.pred], self.names[1])
        return self.set_axes(axes.y, axes.pred)

    cdef int read_loglik(self, axis) except -1:
        if self.labels is not None or self.ignore_index is not None or axis != -1:
            unused = "axis" if axis != -1 else "labels" if self.labels is not None else "ignore_index"
            raise BadInput(Option(unused), " cannot act on ", Option("kind", "loglik"), ", which has no classes")
        self.job.formula, self.job.q.kind, self.labelled = LOGLIK_LOSS, LOGLIK, False
        return self.set_axes(-1, -1)

    cdef int check_classes(self, bint are_named) except -1:
        if not self.job.formula.reads_rows:
            raise BadInput(Option("classes"), f" is for rows, and {self.names[1]} is read element by element")
        if are_named or self.columns is not None or (self.first_columns is not None and not self.labelled):
            raise BadInput(Option("classes"), " goes by position, and frames and Series by name; select the classes")
        return 0

    cdef int read_normals(self) except -1:
        cdef View* views[MOST_ARGUMENTS]
        cdef Shape shapes[MOST_ARGUMENTS]
        cdef int i
        views[0], views[1] = self.second_view, self.first_view
        views[2], views[3] = self.second_std_view, self.first_std_view
        for i, array in enumerate((self.second, self.first, self.second_std, self.first_std)):
            set_view(views[i], array, -1)
            shapes[i] = views[i].samples
        if broadcast_all(shapes, MOST_ARGUMENTS, self.samples):
            return 0
        raise faults.shape_mismatch(self.arguments(), "one must have every sample, and the others broadcast to it")

    cdef void replace_labels(self, cnp.ndarray y) noexcept:
        self.first = y
        set_view(self.first_view, y, self.first_view.class_axis)

    cdef int read_labels(self) except -1:
        if self.job.classes > 2147483647:
            raise ValueError(f"pred has {self.job.classes} classes, but labels can name at most 2**31 - 1")
        self.by_name = self.labels is None and self.columns is not None and self.job.formula.row == LOG_LOSS.row
        ignore_index = self.ignore_index
        if ignore_index is not None:
            _labels.check_can_be_ignored(ignore_index, self.first)
        if self.labels is None and not self.by_name and dtype_of(self.first) == OPAQUE:
            self.replace_labels(_labels.without_names(self.first, self.job.classes))
        if self.labels is None and dtype_of(self.first) != OPAQUE and (not self.by_name or self.columns.are_positions):
            if ignore_index is None:
                return 0
            # float32 labels could round a larger one.
            if isinstance(ignore_index, (int, np.integer)) and -16777216 <= ignore_index <= 16777216:
                self.job.has_ignored, self.job.ignore_index = True, ignore_index
                return 0
        if dtype_of(self.first) == BFLOAT16:
            self.replace_labels(widen(self.first))
        if self.by_name:
            return self.code_by_name(_labels.likely_labels(self.columns, self.first))
        return self.code_labels(_labels.class_codes(self.labels, self.job.classes, ignore_index))

    cdef int code_labels(self, dict codes) except -1:
        self.coding = LabelCoding()
        return self.coding.prepare(&self.job.table, self.first, codes)

    cdef int code_by_name(self, present) except -1:
        return self.code_labels(_labels.codes_by_name(self.columns, present, self.ignore_index))

    cdef cnp.ndarray read_for_each_sample(self, values, str name, View* view):
        cdef cnp.ndarray array = as_numbers(values, name)
        cdef int last = array.ndim - 1
        set_view(view, array, last if last == self.samples.ndim and array.shape[last] == 1 else -1)
        if view.samples.ndim > self.samples.ndim or not expands_to(&view.samples, self.samples):
            raise ValueError(
                f"{name} has shape {(<object>array).shape}, "
                f"which does not match the samples' shape {tuple_of(self.samples)}"
            )
        return array

    cdef int read_weights(self, sample_weight) except -1:
        self.weights = self.read_for_each_sample(sample_weight, "sample_weight", self.weights_view)
        return 0

    cdef int describe_input(self, Operand* operand, View* view) except -1:
        """Returns whether the kernels will see labels as class indices."""
        describe(operand, view, self.samples, self.order)
        if view.array == NULL or not is_stand_in(<object>view.array):
            return 0
        cdef cnp.ndarray array = <cnp.ndarray>view.array
        cdef Py_ssize_t width = array.shape[view.class_axis] if view.class_axis >= 0 else 1
        pieces, columns = (<object>array).pieces, None
        if cnp.PyArray_SIZE(array) == self.job.samples * width > 0:
            columns = pieces.in_sample_order(view.class_axis, [self.order[i] for i in range(self.samples.ndim)])
        if columns is None:
            set_view(view, pieces.joined(), view.class_axis)
            if operand == &self.job.labels and self.coding is not None:
                self.coding.prepare(&self.job.table, <cnp.ndarray>view.array, self.coding.codes)
            return describe(operand, view, self.samples, self.order)
        if self.staging is None:
            self.staging = Staging()
        coding = self.coding if pieces.holds_labels else None
        self.staging.add(self.job, operand, columns, width // len(columns), coding)
        return coding is not None

    cdef int describe_backward(self, Backward* backward, const BackwardViews* views) except -1:
        describe(&backward.out, &views.out, self.samples, self.order)
        describe(&backward.upstream, &views.upstream, self.samples, self.order)
        describe(&backward.positive_weights, &views.positive, self.samples, self.order)
        if views.spread.array != NULL:
            describe(&self.job.p, &views.spread, self.samples, self.order)
            self.job.p.end += MOST_LANES * self.job.p.itemsize
        return 0

    cdef int run(self, const Kernel* kernel, int threads, Total* found) except -1:
        cdef Job* job = self.job
        self.staging, job.has_ignored = None, job.has_ignored and self.coding is None
        cdef bint coded = self.describe_input(&job.labels if self.labelled else &job.p, self.first_view)
        self.describe_input(&job.q, self.second_view)
        self.describe_input(&job.p_std, self.first_std_view)
        self.describe_input(&job.q_std, self.second_std_view)
        self.describe_input(&job.weights, self.weights_view)
        describe(&job.out, self.out_view, self.samples, self.order)
        if job.backward != NULL:
            self.describe_backward(job.backward, self.backward_views)
        if self.coding is not None and not coded:
            job.labels.dtype = OPAQUE
            if job.table.slots == NULL and job.classes <= 16:
                threads = 1  # more would only queue for the GIL
        run_job(kernel, job, self.staging, threads, found)
        if self.coding is not None and self.coding.error is not None:
            raise self.coding.error
        return 0

    cdef int find_divisor(self, const Kernel* kernel, int threads) except -1:
        """The gradient of a mean needs the total weight before it is written, so that it is rounded once."""
        cdef Job* job = self.job
        cdef Formula formula = job.formula
        cdef Wrt wrt = job.backward.wrt
        cdef Total found = Total(Sum(0, 0), Sum(job.samples, 0), False, -1)
        if self.weights is not None or job.has_ignored or self.coding is not None:
            job.formula, job.backward.wrt = TOTAL_WEIGHT, NEITHER
            self.run(kernel, threads, &found)
            if found.first_bad < 0 and not 1e-100 < value_of(found.weight) < 1e100:
                job.weight_scale = job.backward.weight_scale = ldexp(1, -600 if found.weight.high > 1 else 600)
                self.run(kernel, threads, &found)
            job.formula, job.weight_scale, job.backward.wrt = formula, 1, wrt
        job.backward.divisor = value_of(found.weight)
        return 0

    cdef inline int run_whole(self, const Kernel* kernel, int threads, bint is_mean, Total* found) except -1:
        if self.job.backward != NULL and self.job.backward.wrt != NEITHER and is_mean:
            self.find_divisor(kernel, threads)
        return self.run(kernel, threads, found)

    cdef bad_sample(self, Py_ssize_t sample):
        arguments = self.arguments()
        if self.classes is not None:
            arguments = [each.first_classes(self.classes) for each in arguments]
        if self.weights is not None:
            weights = cures.Argument("sample_weight", "weights", self.weights, self.weights_view.class_axis)
            arguments.insert(0, weights)
        cdef bint binary = not self.job.formula.reads_rows
        index = tuple([int(position) for position in np.unravel_index(sample, tuple_of(self.samples))])
        codes = None if self.coding is None else self.coding.codes
        columns = self.columns if self.by_name else None
        held = 0 if self.classes is None else self.second.shape[self.second_view.class_axis]
        labelling = cures.Labelling(self.job.classes, binary, self.labels, columns, self.ignore_index, codes, held)
        return faults.bad_sample(arguments, index, labelling)

    cdef double mean(self, const Kernel* kernel, int threads, Total found) except? -1:
        cdef double total = value_of(found.total), weight = value_of(found.weight)
        if weight == 0:
            raise ValueError("the mean is over no samples: there are none, or all are ignored or have weight 0")
        if weight == INFINITY or not (fabs(total) < INFINITY or (total == INFINITY and found.infinite)):
            self.job.weight_scale = ldexp(1, -64 - (ilogb(weight) if 1 < weight < INFINITY else 950 * (weight > 1)))
            self.job.weight_scale = max(self.job.weight_scale, ldexp(1, -1074))
        elif 0 < weight < 1e-6:  # products with such weights may have underflowed
            self.job.weight_scale = ldexp(1, min(-ilogb(weight), 1023))
        else:
            return total / weight
        self.run(kernel, threads, &found)
        return value_of(found.total) / value_of(found.weight)

    cdef result(self, reduction, out, int threads, bint narrow_kernel, bint narrow):
        cdef int axis
        cdef Total found
        cdef const Kernel* kernel = kernel_for(narrow_kernel)
        self.job.samples, self.job.weight_scale = 1, 1
        for axis in range(self.samples.ndim):
            self.job.samples *= self.samples.lengths[axis]
        cdef bint moved = order_axes(self.second_view, self.samples, self.order)
        if is_stand_in(self.second) and self.samples.ndim == self.second_view.samples.ndim == 2:
            if (<object>self.second).pieces.is_frame:  # a column at a time
                self.order[0], self.order[1], moved = 1, 0, True

        if reduction == "none":
            if out is None:
                out = new_output(self.samples, self.order, cnp.NPY_FLOAT if narrow else cnp.NPY_DOUBLE, moved)
            else:
                check_out(out, self.samples, (self.first, self.second, self.first_std, self.second_std, self.weights))
            self.out = out
            set_view(self.out_view, self.out, -1)
        elif reduction != "mean" and reduction != "sum":
            raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}')
        elif out is not None:
            raise ValueError('out is only for reduction="none"')

        if self.job.formula.has_by_products:
            out = [out]
            for axis in range(BY_PRODUCTS):
                out.append(new_output(self.samples, self.order, cnp.NPY_DOUBLE, moved))
                self.job.by_products[axis] = <double*>(<cnp.ndarray>out[axis + 1]).data

        self.run_whole(kernel, threads, reduction == "mean", &found)
        if found.first_bad >= 0 and self.by_name and dtype_of(self.first) == OPAQUE:
            # A label may be spelled in a way that was not foreseen.
            self.code_by_name(factorize(_chunks.unjoined(self.first), "y")[1])
            self.run_whole(kernel, threads, reduction == "mean", &found)
        if self.job.backward != NULL:
            self.job.backward.wrt = NEITHER  # any further run is for the value
        if found.first_bad >= 0:
            if moved:  # the first in index order, not in memory
                for axis in range(self.samples.ndim):
                    self.order[axis] = axis
                self.run(kernel, threads, &found)
            raise self.bad_sample(found.first_bad)
        if out is not None:
            return out
        return self.job.unit * (self.mean(kernel, threads, found) if reduction == "mean" else value_of(found.total))


cdef new_output(const Shape* samples, const int* order, int dtype, bint moved):
    """Laid out as the input is, like the result of a ufunc."""
    cdef Shape shape
    cdef int axis
    for axis in range(samples.ndim):
        shape.lengths[axis] = samples.lengths[order[axis]]
    out = cnp.PyArray_EMPTY(samples.ndim, shape.lengths, dtype, 0)
    return out.transpose(np.argsort([order[axis] for axis in range(samples.ndim)])) if moved else out
