# What a call needs beside its measure to give a gradient: the array to write, and the factors of each sample.
# Needs shapes, operands, staging, options, call.

cdef Formula SMOOTHED = formula_named("smoothed")
cdef Formula WEIGHTED_BINARY = formula_named("weighted_binary")
cdef Formula LABEL_TEMPERATURE = formula_named("label_temperature")
cdef Formula SOFT_TEMPERATURE = formula_named("soft_temperature")
cdef Formula BINARY_TEMPERATURE = formula_named("binary_temperature")


cpdef cnp.ndarray gradient_array(cnp.ndarray logits, str name, out, tuple inputs):
    """`out` once it is checked, or else a new array with the logits' shape, layout and type."""
    shape = (<object>logits).shape
    if out is None:
        dtype = logits.dtype.newbyteorder("=") if dtype_of(logits) <= BFLOAT16 else np.float64
        return np.empty_like(logits, dtype, subok=False)
    if not isinstance(out, ndarray) or dtype_of(out) > BFLOAT16 or not (out.dtype.isnative and out.flags.aligned):
        found = getattr(out, "dtype", type(out).__name__)
        raise TypeError(f"out must be an aligned NumPy array of native floats of up to 64 bits, not {found}")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but {name} has shape {shape}")
    check_writable(out, inputs)
    return out


cpdef zero_classes_from(cnp.ndarray gradient, int axis, Py_ssize_t first):
    if axis >= 0 and first < gradient.shape[axis]:
        np.moveaxis(gradient.view(f"u{cnp.PyArray_ITEMSIZE(gradient):d}"), axis, 0)[first:] = 0


@cython.final
cdef class Gradient:
    """Asks `Measure.score` for the gradient of its result by the logits of `wrt`, which it leaves in `out`.

    `scale` multiplies the gradient, and `upstream` each sample's, before it is rounded. The other two change the loss
    itself, and also act where `wrt` is None: of each sample's weight, `smoothing` says how much goes to each class in
    place of the label, and `positive_weight` multiplies the loss of a binary label 1.

    With wrt="temperature", the result of a log loss is replaced by its derivative by log(1 / temperature).
    """
    cdef public object wrt, out, upstream
    cdef public double scale
    cdef object smoothing, positive_weight
    cdef Backward backward
    cdef BackwardViews views
    cdef cnp.ndarray spread

    def __init__(self, wrt="q", out=None, double scale=1, upstream=None, smoothing=None, positive_weight=None):
        self.wrt, self.out, self.scale, self.upstream = wrt, out, scale if scale == scale else NAN, upstream
        self.smoothing, self.positive_weight = smoothing, positive_weight

    cdef int check_order(self, dict given, tuple read, dict orders) except -1:
        cdef int side = self.wrt != "p"
        name = list(given)[side]
        if self.wrt in ("p", "q") and (orders.get(name) is not None or read[side] is not given[name]):
            raise BadInput(
                f"the classes of {name} are matched by name in another order than their own, which a gradient could "
                "not show; put every argument's classes in the same order"
            )
        return 0

    cdef int attach(self, Call call, bint narrow) except -1:
        """After the call has read all its arguments."""
        cdef Job* job = call.job
        cdef bint by_p = self.wrt == "p"
        if not job.formula.has_gradient or job.eps > 0:
            raise ValueError("this measure has no gradient")
        if (job.p.kind if by_p else job.q.kind) != LOGITS:
            raise BadInput(f"a gradient is by logits, so {call.names[not by_p]} needs ", Option("kind", "logits"))
        call.backward_views, job.backward = &self.views, &self.backward
        self.backward.wrt = WRT_P if by_p else WRT_Q if self.wrt == "q" else NEITHER
        self.backward.scale, self.backward.weight_scale, self.backward.divisor = self.scale, 1, 1
        if self.upstream is not None:
            upstream = _arrays.as_array(self.upstream, "upstream")
            self.upstream = call.read_for_each_sample(upstream, "upstream", &self.views.upstream)
        if self.positive_weight is not None:
            self.read_positive_weight(call)
        if self.smoothing is not None:
            self.read_smoothing(call, np.float32 if narrow else np.float64)
        if self.wrt == "temperature":
            job.formula = (
                BINARY_TEMPERATURE if not job.formula.reads_rows
                else LABEL_TEMPERATURE if job.formula.takes_labels else SOFT_TEMPERATURE
            )
        elif self.wrt is not None:
            self.read_out(call, call.first_view if by_p else call.second_view, call.names[not by_p])
        return 0

    cdef int read_out(self, Call call, const View* view, str name) except -1:
        if not expands_to(call.samples, &view.samples):
            raise BadInput(
                f"{name} is shared by samples of shape {tuple_of(call.samples)}; for a gradient, repeat it with "
                "numpy.broadcast_to, and add up the result"
            )
        inputs = (call.first, call.second, call.weights, self.upstream, self.positive_weight)
        self.out = gradient_array(<cnp.ndarray>view.array, name, self.out, inputs)
        set_view(&self.views.out, self.out, view.class_axis)
        zero_classes_from(self.out, view.class_axis, call.job.classes)
        return 0

    cdef int read_positive_weight(self, Call call) except -1:
        if call.job.formula.row != BINARY_LOG_LOSS.row:
            raise ValueError("positive_weight is for binary labels")
        self.positive_weight = _arrays.as_array(self.positive_weight, "positive_weight")
        self.positive_weight = call.read_for_each_sample(self.positive_weight, "positive_weight", &self.views.positive)
        check_weights(widen(self.positive_weight), "positive_weight")
        call.job.formula = WEIGHTED_BINARY
        return 0

    cdef int read_smoothing(self, Call call, dtype) except -1:
        weights = widen(_arrays.as_array(self.smoothing, "smoothing")).astype(np.float64)
        if call.job.formula.row != LOG_LOSS.row or weights.shape != (call.job.classes,):
            raise ValueError("smoothing is for class labels, and needs a weight for each class")
        check_weights(weights, "smoothing")
        self.backward.smoothing = weights.sum()
        if self.backward.smoothing > 0:
            self.spread = np.zeros(call.job.classes + MOST_LANES, dtype)[:call.job.classes]  # room to be read in place
            np.divide(weights, self.backward.smoothing, out=self.spread)
            set_view(&self.views.spread, self.spread, 0)
            call.job.formula, call.job.p.kind = SMOOTHED, PROBS
        return 0


cdef int check_weights(weights, str name) except -1:
    if weights.size and not (weights.min() >= 0 and weights.max() < INFINITY):
        raise BadInput(f"{name} must be finite and not negative")
    return 0
