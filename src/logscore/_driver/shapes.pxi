# The rules of shapes: which axis holds the classes, and which shape holds every sample.

cdef enum:
    MOST_ARGUMENTS = 4

cdef struct Axes:
    int y  # -1: it has no class axis
    int pred

cdef struct Shape:
    int ndim
    cnp.npy_intp lengths[MAX_DIMS]


cdef tuple tuple_of(const Shape* shape):
    return tuple([shape.lengths[axis] for axis in range(shape.ndim)])


cdef inline Py_ssize_t length_from_end(const Shape* shape, int back) noexcept:
    return shape.lengths[shape.ndim - 1 - back] if back < shape.ndim else 1


cdef bint expands_to(const Shape* shape, const Shape* whole) noexcept:
    cdef int back
    for back in range(shape.ndim):
        if length_from_end(shape, back) != 1 and length_from_end(shape, back) != length_from_end(whole, back):
            return False
    return True


cdef bint broadcast(const Shape* a, const Shape* b, Shape* result) noexcept:
    """Fails unless one of the two already has every sample."""
    cdef const Shape* whole = b if expands_to(a, b) else a
    cdef int back, ndim = max(a.ndim, b.ndim)
    for back in range(ndim):  # from the end, so that the result may overwrite either
        result.lengths[ndim - 1 - back] = length_from_end(whole, back)
    result.ndim = ndim
    return whole == b or expands_to(b, a)


cdef bint broadcast_all(const Shape* shapes, int count, Shape* result) noexcept:
    """Fails unless one of them already has every sample."""
    cdef int whole, other
    for whole in range(count):
        result[0] = shapes[whole]
        for other in range(count):
            if not expands_to(shapes + other, shapes + whole):
                break
            broadcast(shapes + other, result, result)
        else:
            return True
    return False


cdef Shape shape_from(lengths) except *:
    cdef Shape shape
    if len(lengths) > MAX_DIMS:
        raise ValueError(f"an array has at most {MAX_DIMS:d} axes")
    shape.ndim = len(lengths)
    for axis in range(shape.ndim):
        shape.lengths[axis] = lengths[axis]
    return shape


cdef int class_axis_of(int ndim, const cnp.npy_intp* lengths, axis, int most_ndim, str name) except -1:
    """`axis` counts the axes of the larger argument. A single row's only axis is its class axis."""
    cdef Py_ssize_t index = PyNumber_Index(axis)
    cdef Py_ssize_t own = (index + most_ndim if index < 0 else index) - (most_ndim - ndim)
    if ndim == 1 and -most_ndim <= index < most_ndim:
        own = 0
    if not 0 <= own < ndim:
        raise np.exceptions.AxisError(index, ndim, name)
    if lengths[own] == 0:
        raise ValueError(f"{name} has no classes: its shape is {tuple([lengths[at] for at in range(ndim)])}")
    return own


cdef Axes axes_of_log_loss(int y_ndim, const cnp.npy_intp* y, int pred_ndim, const cnp.npy_intp* pred, axis) except *:
    """Predictions are binary if they have no class axis or one of length 1, and so are labels unless they are rows."""
    cdef bint y_is_column = y_ndim == 2 and y[1] == 1
    if pred_ndim == 0 or (pred_ndim == 1 and (y_ndim == 1 or y_is_column)):
        if pred_ndim and pred[0]:
            class_axis_of(1, pred, axis, 1, "pred")
        return Axes(1 if y_is_column else -1, -1)
    cdef int pred_axis = class_axis_of(pred_ndim, pred, axis, max(pred_ndim, y_ndim), "pred")
    return Axes(class_axis_of(y_ndim, y, axis, y_ndim, "y") if y_ndim >= pred_ndim else -1, pred_axis)
