# Calls of the formulas that keep a few classes of each row and merge the others.
# Needs operands, options, call.

cdef Formula LISTED_CLASSES = formula_named("listed")
cdef Formula SELECTION = formula_named("selection")


def merge_unlisted(
    cnp.ndarray rows, str name, cnp.ndarray listed, wanted, *, kind="logits", temperature=None, check=True,
    threads=None, bint selects=False, bint finds_top=False,
):
    """Float64 logits of the `listed` classes of each row and then of all the others together; and the top classes.

    Where `wanted` is False, a row is not checked and its results mean nothing. `selects` first fills `listed` with
    each row's likeliest classes.
    """
    cdef Job job
    cdef Layout layout
    cdef Call call = new_call(&job, &layout)
    cdef Total found
    cdef int last = rows.ndim - 1, axis
    shape = (<object>rows).shape[:last]
    if listed.dtype != np.int32 or listed.ndim != rows.ndim or (<object>listed).shape[:last] != shape:
        raise ValueError("each row needs a row of int32 that lists its classes")
    if listed.strides[last] != 4 and not selects:
        listed = np.ascontiguousarray(listed)
    if rows.shape[last] > 2147483647:
        raise ValueError(f"{name} has {rows.shape[last]} classes, but indices can name at most 2**31 - 1")
    job.formula, job.unit, job.check = SELECTION if selects else LISTED_CLASSES, 1, check
    job.p.kind, job.q.kind = LISTED, kind_named(kind, False)
    if job.q.kind == COUNTS:
        raise BadInput("a TopK is compared with ", Option("kind", "logits"), " or ", Option("kind", "probs"))
    job.temperature = temperature_of(temperature, job.q.kind == LOGITS)
    job.classes, job.listed, job.weight_scale = rows.shape[last], listed.shape[last], 1
    call.names, call.first, call.second = (None, name), listed, as_numbers(rows, name)
    call.set_axes(last, last)
    if wanted is not None:
        call.read_weights(wanted)
    for axis in range(last):
        call.order[axis] = axis

    cdef cnp.ndarray merged = np.empty((*shape, job.listed + 1)), top_classes = np.empty(shape) if finds_top else None
    job.merged, job.samples = <double*>merged.data, cnp.PyArray_SIZE(merged) // (job.listed + 1)
    job.by_products[TOP_CLASS] = <double*>top_classes.data if finds_top else NULL
    cdef int team = thread_count(threads) or default_threads()
    cdef cnp.ndarray room = np.empty(selects * team * room_for_candidates(job.listed) * sizeof(Candidate), np.uint8)
    job.candidates = <Candidate*>room.data
    call.run(kernel_for(is_narrow(dtype_of(call.second))), team, &found)
    if found.first_bad >= 0:
        raise call.bad_sample(found.first_bad)
    return merged, top_classes
