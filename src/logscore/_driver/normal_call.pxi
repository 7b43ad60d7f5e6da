# Calls of the normal distributions' formulas, which have three or four arguments and no classes.
# Needs operands, options, call.

cdef Formula NORMAL_LOG_LOSS = formula_named("normal_log_loss")
cdef Formula NORMAL_KL = formula_named("normal_kl_divergence")


cdef bint is_python_number(values) noexcept:
    return type(values) is float or type(values) is int


cdef cnp.ndarray read_parameter(values, str name, order):
    """A Python number that float32 holds exactly need not widen the kernel."""
    if is_python_number(values) and abs(values) < 1e38 and <float>values == values:
        return np.array(values, np.float32)
    return as_numbers(values, name, order)


def score_normal(first, first_std, second, second_std, reduction, sample_weight, base, check, out, threads):
    """The log loss of `first` if it has no std, else the KL."""
    cdef Job job
    cdef Layout layout
    cdef Call call = new_call(&job, &layout)
    cdef bint is_loss = first_std is NO_STD
    job.formula = NORMAL_LOG_LOSS if is_loss else NORMAL_KL
    job.unit, job.check, job.classes = unit_of(base), check, 1
    call.names = ("y", "mean", None, "std") if is_loss else ("mean_p", "mean_q", "std_p", "std_q")
    given = (first, second, first_std, second_std)
    columns = [columns_of(values, None) if is_frame(values) else None for values in given]
    leader = next(filter(None, columns), None)
    cdef list arrays = [None] * 4
    cdef bint all_narrow = True, any_narrow = False, any_wide = False, narrow
    for i, name in enumerate(call.names):
        if name is not None:
            values = given[i]
            order = columns[i] and matching_order(leader, columns[i], ("the first frame", name))
            order = None if order is None or order == sorted(order) else order
            arrays[i] = read_parameter(values, name, order)
            narrow = is_narrow(dtype_of(arrays[i]))
            all_narrow &= narrow
            if name != "y" and not is_python_number(values):
                any_narrow, any_wide = any_narrow or narrow, any_wide or not narrow
    call.first, call.second, call.first_std, call.second_std = arrays
    call.read_normals()
    if sample_weight is not None:
        call.read_weights(sample_weight)
    narrow = any_narrow and not any_wide
    return call.result(reduction, out, thread_count(threads), narrow and all_narrow, narrow)


NO_STD = object()
