# Calls of the formulas that keep a few classes of each row and merge the others.
# Needs shapes, operands, options, call, gradient_call.

cdef Formula LISTED_CLASSES = formula_named("listed")
cdef Formula LISTED_KL = formula_named("listed_kl")
cdef Formula SELECTION = formula_named("selection")


cdef int read_listed(Call call, cnp.ndarray rows, str name, cnp.ndarray listed, wanted, kind, temperature) except -1:
    cdef Job* job = call.job
    cdef int last = rows.ndim - 1, axis
    if listed.dtype != np.int32 or (<object>listed).shape[:-1] != (<object>rows).shape[:last]:
        raise ValueError("each row needs a row of int32 that lists its classes")
    if rows.shape[last] > 2147483647:
        raise ValueError(f"{name} has {rows.shape[last]} classes, but indices can name at most 2**31 - 1")
    job.p.kind, job.q.kind = LISTED, kind_named(kind, False)
    if job.q.kind == COUNTS:
        raise BadInput("a TopK is compared with ", Option("kind", "logits"), " or ", Option("kind", "probs"))
    job.temperature = temperature_of(temperature, job.q.kind == LOGITS)
    job.classes, job.listed, job.unit, job.weight_scale = rows.shape[last], listed.shape[last], 1, 1
    job.samples = np.prod((<object>rows).shape[:last], dtype=np.int64)
    call.names, call.first, call.second = (None, name), listed, as_numbers(rows, name)
    call.set_axes(last, last)
    if wanted is not None:
        call.read_weights(wanted)
    for axis in range(last):
        call.order[axis] = axis
    return 0


cdef cnp.ndarray with_contiguous_rows(cnp.ndarray listed):
    return listed if listed.strides[listed.ndim - 1] == 4 else np.ascontiguousarray(listed)


cdef int run_listed(Call call, cnp.ndarray tops, bint narrow, threads) except -1:
    cdef Total found
    cdef int team = thread_count(threads) or default_threads()
    if tops is not None:
        if tops.dtype != np.float64 or (<object>tops).shape != tuple_of(call.samples) or not tops.flags.carray:
            raise ValueError("tops must be contiguous float64, one for each row")
        call.job.by_products[TOP_CLASS] = <double*>tops.data
    cdef cnp.ndarray room = np.empty(team * room_for(call.job.listed) + 64, np.uint8)
    call.job.room = room.data + -<size_t>room.data % 64
    call.run(kernel_for(narrow), team, &found)
    if found.first_bad >= 0:
        raise call.bad_sample(found.first_bad)
    return 0


def merge_unlisted(
    cnp.ndarray rows, str name, cnp.ndarray listed, wanted, *, kind="logits", temperature=None, check=True,
    threads=None, tops=None, bint selects=False, bint in_float64=False,
):
    """Float64 logits of the `listed` classes of each row, and then of all the others together.

    Where `wanted` is False, a row is not checked and its results mean nothing. `tops` is filled with the top classes.
    `selects` first fills `listed` with each row's likeliest classes.
    """
    cdef Job job
    cdef Layout layout
    cdef Call call = new_call(&job, &layout)
    read_listed(call, rows, name, listed if selects else with_contiguous_rows(listed), wanted, kind, temperature)
    cdef cnp.ndarray merged = np.empty((*tuple_of(call.samples), job.listed + 1))
    job.formula, job.check, job.merged = SELECTION if selects else LISTED_CLASSES, check, <double*>merged.data
    run_listed(call, tops, is_narrow(dtype_of(call.second)) and not in_float64, threads)
    return merged


def listed_kl(
    cnp.ndarray rows, str name, cnp.ndarray listed, cnp.ndarray logs, wanted, cnp.ndarray out, *,
    temperature=None, check=True, threads=None, tops=None, Gradient gradient=None,
):
    """Fills `out` with KL from the `logs` of the `listed` classes and the tail, to rows of logits.

    A value is negative where it must be found with `merge_unlisted`, but its gradient and top class hold.
    """
    cdef Job job
    cdef Layout layout
    cdef Call call = new_call(&job, &layout)
    read_listed(call, rows, name, with_contiguous_rows(listed), wanted, "logits", temperature)
    check_out(out, call.samples, ())
    if (<object>logs).shape != (*tuple_of(call.samples), job.listed + 1):
        raise ValueError("each row needs a log-probability for each listed class, and one for the tail")
    job.formula, job.check = LISTED_KL, check
    set_view(call.first_std_view, logs, logs.ndim - 1)
    set_view(call.out_view, out, -1)
    if gradient is not None:
        gradient.attach(call, False)
    run_listed(call, tops, is_narrow(dtype_of(out)), threads)
