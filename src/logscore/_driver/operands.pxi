# Reads arguments as arrays, and describes those to the kernels.
# Needs shapes.

cdef struct View:
    PyObject* array  # NULL: not given
    int class_axis  # -1: none
    Shape samples


cdef inline bint is_stand_in(array) noexcept:
    return type(array) is not ndarray and array is not None


cdef inline bint is_frame(values) except -1:
    if type(values) is ndarray or type(values) is list or values is None:
        return False
    return hasattr(type(values), "columns") or hasattr(type(values), "column_names")


cdef inline bint is_pandas(first, second) except -1:
    if type(first) is ndarray or type(first) is list or first is None:  # a failing hasattr is slow
        return False
    return hasattr(type(first), "iloc") and hasattr(type(second), "iloc")


cdef columns_of(values, order):
    columns = class_columns(column_names(values))
    return columns and reordered(columns, order)


cdef inline cnp.ndarray as_array(values, str name, order=None):
    """A plain array or a `_chunks.StandIn`. `order`: of a frame's columns."""
    if type(values) is ndarray:
        return <cnp.ndarray>values
    try:
        return <cnp.ndarray>_arrays.as_operand(values, name, order)
    except ValueError:
        faults.refuse_ragged_rows(values, name)
        raise


cdef Dtype dtype_of(cnp.ndarray array) except *:
    cdef int number = cnp.PyArray_TYPE(array), size = cnp.PyArray_ITEMSIZE(array)
    cdef int width = (size > 1) + (size > 2) + (size > 4)
    if number == cnp.NPY_DOUBLE:
        return FLOAT64
    if number == cnp.NPY_FLOAT:
        return FLOAT32
    if cnp.PyTypeNum_ISSIGNED(number):
        return <Dtype>(<int>INT8 + width)
    if cnp.PyTypeNum_ISUNSIGNED(number):
        return <Dtype>(<int>UINT8 + width)
    if number == cnp.NPY_BOOL:
        return BOOL
    if number == cnp.NPY_FLOAT16:
        return FLOAT16
    if number == cnp.NPY_LONGDOUBLE:
        return LONG_DOUBLE
    return BFLOAT16 if size == 2 and array.dtype.type.__name__ == "bfloat16" else OPAQUE


cdef inline cnp.ndarray as_numbers(values, str name, order=None):
    cdef cnp.ndarray array = as_array(values, name, order)
    if dtype_of(array) == OPAQUE:
        array = _chunks.whole(array)
    return array if dtype_of(array) != OPAQUE else _arrays.objects_to_floats(array, name)


cdef inline bint is_narrow(Dtype dtype) noexcept:
    return dtype == FLOAT32 or dtype == FLOAT16 or dtype == BFLOAT16


cdef void set_view(View* view, cnp.ndarray array, int class_axis) noexcept:
    cdef int axis
    view.array, view.class_axis, view.samples.ndim = <PyObject*>array, class_axis, 0
    if array is None:
        view.array = NULL
        return
    for axis in range(array.ndim):
        if axis != class_axis:
            view.samples.lengths[view.samples.ndim] = array.shape[axis]
            view.samples.ndim += 1


cdef inline Py_ssize_t stride_along(const View* view, const Shape* samples, int axis) noexcept:
    axis -= samples.ndim - view.samples.ndim
    if axis < 0 or view.samples.lengths[axis] == 1:
        return 0
    return (<cnp.ndarray>view.array).strides[axis + (0 <= view.class_axis <= axis)]


cdef bint order_axes(const View* view, const Shape* samples, int* order) noexcept:
    """Sort the sample axes, outermost first, as `view` lies in memory. Returns whether any moved."""
    cdef int axis, place
    cdef bint moved = False
    cdef size_t stride
    for axis in range(samples.ndim):
        place = axis
        # Less one and unsigned, a broadcast axis is outermost.
        stride = distance(stride_along(view, samples, axis)) - 1
        while place and <size_t>(distance(stride_along(view, samples, order[place - 1])) - 1) < stride:
            order[place] = order[place - 1]
            place -= 1
            moved = True
        order[place] = axis
    return moved


cdef int describe(Operand* operand, const View* view, const Shape* samples, const int* order) except -1:
    operand.data = NULL
    if view.array == NULL:
        return 0
    cdef cnp.ndarray array = <cnp.ndarray>view.array
    cdef int axis, last = -1
    cdef Py_ssize_t length, stride
    operand.data, operand.dtype, operand.itemsize = array.data, dtype_of(array), cnp.PyArray_ITEMSIZE(array)
    operand.swapped, operand.aligned = cnp.PyArray_ISBYTESWAPPED(array), cnp.PyArray_ISALIGNED(array)
    operand.class_stride = array.strides[view.class_axis] if view.class_axis >= 0 else 0
    operand.end = array.data + operand.itemsize
    for axis in range(array.ndim):
        operand.end += max(0, (array.shape[axis] - 1) * array.strides[axis])
    operand.shape[0], operand.strides[0] = 1, operand.itemsize
    for axis in range(samples.ndim - 1, -1, -1):
        length, stride = samples.lengths[order[axis]], stride_along(view, samples, order[axis])
        if length == 1:
            continue
        if last >= 0 and stride == operand.shape[last] * operand.strides[last]:
            operand.shape[last] *= length
        else:
            last += 1
            operand.shape[last], operand.strides[last] = length, stride
    operand.ndim = max(last + 1, 1)
    return 0
