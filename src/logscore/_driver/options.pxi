# Checks the options that every measure shares.
# Needs shapes.

cdef tuple KIND_NAMES = ("probs", "logits", "counts", "loglik")


cdef Kind kind_named(name, bint binary) except *:
    if name == "probs":
        return PROBS
    if name == "logits":
        return LOGITS
    if name == "counts" and not binary:
        return COUNTS
    if name == "loglik":
        raise BadInput(Option("kind", "loglik"), " is for log_loss, perplexity, evaluate and compare; y must be None")
    if name in ("logprobs", "log_probs", "logprob"):
        raise BadInput(f"kind cannot be {name!r}: ", *cures.LOG_PROBABILITIES)
    if binary:
        raise ValueError(f'kind must be "probs" or "logits" for binary predictions, not {name!r}')
    raise ValueError(f'kind must be "probs", "logits" or "counts", not {name!r}')


cpdef double unit_of(base) except -1:
    if base is None:
        return 1
    if not 1 < base < INFINITY:
        raise ValueError(f"base must be finite and above 1, not {base!r}")
    return 1 / log(base)


cpdef double eps_of(eps) except -1:
    if eps is None:
        return 0
    if not 0 <= eps < 1:
        raise ValueError(f"eps must be at least 0 and below 1, not {eps!r}")
    return eps


cpdef double temperature_of(temperature, bint has_logits) except -1:
    if temperature is None:
        return 1
    if not 1e-6 <= temperature <= 1e6:  # the kernels' margins against underflow allow no more
        raise BadInput(Option("temperature"), f" must be from 1e-6 to 1e6, not {temperature!r}")
    if not has_logits:
        raise BadInput(Option("temperature"), " divides logits, so it needs ", Option("kind", "logits"))
    return temperature


cpdef Py_ssize_t class_count(classes, Py_ssize_t held, str name) except -1:
    """How many to read of the classes that an argument holds."""
    if classes is None:
        return held
    if isinstance(classes, bool) or not isinstance(classes, (int, np.integer)) or classes < 1:
        raise BadInput(Option("classes"), f" is how many classes to read, from 1 up, not {classes!r}")
    if classes > held:
        raise BadInput(Option("classes", int(classes)), f" is more than the {held} that {name} has")
    return classes


cdef int check_out(out, const Shape* samples, tuple inputs) except -1:
    if not isinstance(out, ndarray) or out.dtype not in (np.float32, np.float64):
        found = getattr(out, "dtype", type(out).__name__)
        raise TypeError(f"out must be a NumPy array of native float32 or float64, not {found}")
    if out.shape != tuple_of(samples):
        raise ValueError(f"out has shape {out.shape}, but the samples have shape {tuple_of(samples)}")
    return check_writable(out, inputs)


cdef int check_writable(out, tuple inputs) except -1:
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    for array in inputs:
        if array is not None and _chunks.overlaps(out, array):
            raise ValueError("out overlaps an input, and inputs are never modified")
    return 0
