# Calls of the formulas that keep a few classes of each row and merge the others.
# Needs shapes, operands, options, call, gradient_call.

cdef Formula LISTED_CLASSES = formula_named("listed")
cdef Formula SELECTION = formula_named("selection")
cdef Formula LISTED_GRADIENT = formula_named("listed_gradient")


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


def merge_unlisted(
    cnp.ndarray rows, str name, cnp.ndarray listed, wanted, *, kind="logits", temperature=None, check=True,
    threads=None, bint selects=False, bint finds_top=False,
):
    """Float64 logits of the `listed` classes of each row and then of all the others together; and the by-products.

    Those are the top classes if `finds_top`, and what `spread_gradient` needs. Where `wanted` is False, a row is not
    checked and its results mean nothing. `selects` first fills `listed` with each row's likeliest classes.
    """
    cdef Job job
    cdef Layout layout
    cdef Call call = new_call(&job, &layout)
    cdef Total found
    cdef int product
    read_listed(call, rows, name, listed if selects else with_contiguous_rows(listed), wanted, kind, temperature)
    job.formula, job.check, shape = SELECTION if selects else LISTED_CLASSES, check, tuple_of(call.samples)
    cdef cnp.ndarray merged = np.empty((*shape, job.listed + 1)), by_products = np.empty((BY_PRODUCTS, *shape))
    job.merged = <double*>merged.data
    for product in range(TOP_CLASS if finds_top else TOP_CLASS + 1, BY_PRODUCTS):
        job.by_products[product] = <double*>by_products.data + product * job.samples
    cdef int team = thread_count(threads) or default_threads()
    cdef cnp.ndarray room = np.empty(selects * team * room_for_candidates(job.listed) * sizeof(Candidate), np.uint8)
    job.candidates = <Candidate*>room.data
    call.run(kernel_for(is_narrow(dtype_of(call.second))), team, &found)
    if found.first_bad >= 0:
        raise call.bad_sample(found.first_bad)
    return merged, by_products


def spread_gradient(
    cnp.ndarray rows, cnp.ndarray listed, wanted, cnp.ndarray merged, cnp.ndarray by_products, Gradient gradient, *,
    temperature=None, threads=None,
):
    """Turns the gradient by the results of `merge_unlisted`, in `merged`, into that by the rows of logits."""
    cdef Job job
    cdef Layout layout
    cdef Call call = new_call(&job, &layout)
    cdef Total found
    cdef int product
    read_listed(call, rows, "q", with_contiguous_rows(listed), wanted, "logits", temperature)
    merged, by_products = np.ascontiguousarray(merged, np.float64), np.ascontiguousarray(by_products, np.float64)
    if (cnp.PyArray_SIZE(merged), cnp.PyArray_SIZE(by_products)) != (
        job.samples * (job.listed + 1), job.samples * BY_PRODUCTS
    ):
        raise ValueError("these are not the results of merge_unlisted for these rows")
    job.formula, job.merged = LISTED_GRADIENT, <double*>merged.data
    for product in range(BY_PRODUCTS):
        job.by_products[product] = <double*>by_products.data + product * job.samples
    gradient.attach(call, False)
    call.run(kernel_for(is_narrow(dtype_of(call.second))), thread_count(threads), &found)
