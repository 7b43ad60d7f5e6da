# Checks the options that every measure shares.
# Needs shapes.

cdef tuple KIND_NAMES = ("probs", "logits", "counts")


cdef Kind kind_named(name, bint binary) except *:
    if name == "probs":
        return PROBS
    if name == "logits":
        return LOGITS
    if name == "counts" and not binary:
        return COUNTS
    if binary:
        raise ValueError(f'kind must be "probs" or "logits" for binary predictions, not {name!r}')
    raise ValueError(f'kind must be "probs", "logits" or "counts", not {name!r}')


cdef double unit_of(base) except -1:
    if base is None:
        return 1
    if not 1 < base < INFINITY:
        raise ValueError(f"base must be finite and above 1, not {base!r}")
    return 1 / log(base)


cdef double eps_of(eps) except -1:
    if eps is None:
        return 0
    if not 0 <= eps < 1:
        raise ValueError(f"eps must be at least 0 and below 1, not {eps!r}")
    return eps


cdef int check_out(out, const Shape* samples, tuple inputs) except -1:
    if not isinstance(out, ndarray) or out.dtype not in (np.float32, np.float64):
        found = getattr(out, "dtype", type(out).__name__)
        raise TypeError(f"out must be a NumPy array of native float32 or float64, not {found}")
    if out.shape != tuple_of(samples):
        raise ValueError(f"out has shape {out.shape}, but the samples have shape {tuple_of(samples)}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    for array in inputs:
        if array is not None and _chunks.overlaps(out, array):
            raise ValueError("out overlaps an input, and inputs are never modified")
    return 0
