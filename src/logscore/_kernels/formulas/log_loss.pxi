# Log loss of class labels: -log of the labelled class's share of its row.

cdef inline void pick_items(
    const char* rows, const Operand* q, const int32_t* classes, Py_ssize_t count, item* items
) noexcept nogil:
    cdef Py_ssize_t i, row_stride = q.strides[0], class_stride = q.class_stride
    if class_stride == sizeof(item):
        for i in range(count):
            memcpy(items + i, rows + i * row_stride + classes[i] * sizeof(item), sizeof(item))
    else:
        for i in range(count):
            memcpy(items + i, rows + i * row_stride + classes[i] * class_stride, sizeof(item))


cdef void load_labelled(Batch* batch, real* values) noexcept nogil:
    """Each row's value at its label."""
    cdef const Operand* q = &batch.job.q
    cdef Run run = first_run(q, batch.start, batch.count)
    cdef char* items = <char*>values if is_real(q) else <char*>batch.staging
    cdef char* item_at
    cdef Py_ssize_t i
    cdef int32_t readable[BATCH]
    cdef const int32_t* classes = batch.codes
    if not batch.all_classes:
        classes = readable
        for i in range(batch.count):
            readable[i] = max(batch.codes[i], 0)
    while run.count:
        item_at = items + run.done * q.itemsize
        if q.itemsize == 8:
            pick_items(run.address, q, classes + run.done, run.count, <uint64_t*>item_at)
        elif q.itemsize == 4:
            pick_items(run.address, q, classes + run.done, run.count, <uint32_t*>item_at)
        elif q.itemsize == 2:
            pick_items(run.address, q, classes + run.done, run.count, <uint16_t*>item_at)
        else:
            for i in range(run.count):
                memcpy(item_at + i * q.itemsize,
                       run.address + i * q.strides[0] + classes[run.done + i] * q.class_stride, q.itemsize)
        run = next_run(q, batch.start, batch.count, run)
    if not is_real(q):
        load_line(q, items, q.itemsize, batch.count, values)


cdef void label_loss_from_logits(Batch* batch) noexcept nogil:
    # Shifting by the labelled logit saves the pass that finds the largest, unless that one is far above.
    cdef Py_ssize_t count = whole_lanes(batch.count), i
    cdef real* pivot = batch.rows.pivot
    cdef real* lead = batch.rows.nudge
    cdef real* shares = batch.rows.centre
    cdef const real* top = batch.sums[MOST]
    find_log_shares(batch, ONLY_PASS, batch.values)
    for i in range(count):
        batch.flaws[i] = flaw_in_logits(batch.sums[FIRST][i], top[i])
        lead[i] = top[i] - pivot[i]
        batch.pending[i] = lead[i] > HALF * EXP_RANGE
    if any_pending(batch):
        memcpy(pivot, top, count * sizeof(real))
        find_log_shares(batch, SIDE_PASS, shares)
        for i in range(count):
            batch.values[i] = pick(batch.pending[i], lead[i] + shares[i], batch.values[i])
            batch.flaws[i] = pick(batch.pending[i], flaw_in_logits(batch.sums[FIRST][i], top[i]), batch.flaws[i])


cdef void label_loss_from_weights(Batch* batch) noexcept nogil:
    cdef bint probs = batch.job.q.kind == PROBS
    cdef Py_ssize_t i
    cdef real fewest = ONE - SUM_TOLERANCE if probs else FEWEST_COUNTS
    cdef real most = ONE + SUM_TOLERANCE if probs else MOST_COUNTS
    cdef real total, pivot
    find_log_shares(batch, ONLY_PASS, batch.values)
    for i in range(whole_lanes(batch.count)):
        total, pivot = batch.sums[SECOND][i], batch.rows.pivot[i]
        batch.flaws[i] = flaw_unless((batch.sums[LEAST][i] >= ZERO) & (total >= fewest) & (total <= most))
        batch.values[i] = pick(pivot >= TINY, batch.values[i], pick(pivot == ZERO, INF, UNSETTLED))


cdef void label_log_loss(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    cdef Py_ssize_t count = whole_lanes(batch.count), i
    cdef real cap = loss_cap(job)
    load_labelled(batch, batch.rows.pivot)
    if is_trusted(job, &job.q):
        for i in range(count):
            batch.values[i] = surprise(batch.rows.pivot[i])
            batch.flaws[i] = flaw_unless(batch.rows.pivot[i] >= ZERO)
    elif job.q.kind == LOGITS:
        label_loss_from_logits(batch)
    else:
        label_loss_from_weights(batch)
    if job.eps > 0:
        for i in range(count):
            batch.values[i] = at_most(batch.values[i], cap)
