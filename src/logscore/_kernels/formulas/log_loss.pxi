# Log loss of class labels: -log(q[y] / sum q), or from logits z, log sum exp(z - z[y]).
# Needs loading, window, tiles, sweep, careful, rows.
# Writes rows.pivot, rows.q_norm, rows.shift and scratch.

cdef inline void pick_items(
    const char* rows, Py_ssize_t row_stride, const Operand* q, const int32_t* classes, Py_ssize_t count, item* items
) noexcept nogil:
    cdef Py_ssize_t i, class_stride = q.class_stride
    if class_stride == sizeof(item):
        for i in range(count):
            memcpy(items + i, rows + i * row_stride + classes[i] * sizeof(item), sizeof(item))
    else:
        for i in range(count):
            memcpy(items + i, rows + i * row_stride + classes[i] * class_stride, sizeof(item))


cdef inline void pick_classes(
    const char* rows, Py_ssize_t row_stride, const Operand* q, const int32_t* classes, Py_ssize_t count, char* items
) noexcept nogil:
    """One item from each row, as it is stored."""
    cdef Py_ssize_t i
    if q.itemsize == 8:
        pick_items(rows, row_stride, q, classes, count, <uint64_t*>items)
    elif q.itemsize == 4:
        pick_items(rows, row_stride, q, classes, count, <uint32_t*>items)
    elif q.itemsize == 2:
        pick_items(rows, row_stride, q, classes, count, <uint16_t*>items)
    else:
        for i in range(count):
            memcpy(items + i * q.itemsize, rows + i * row_stride + classes[i] * q.class_stride, q.itemsize)


cdef void select_labelled(Window* window, output values) noexcept nogil:
    """From the tile that a pass will read."""
    cdef const Tile* tile = load_tile(window, &window.job.q, 0, window.job.classes, window)
    cdef real codes[LANES]
    cdef real chosen[LANES]
    cdef real x
    cdef Py_ssize_t step, lane
    cdef int32_t column
    for step in range(whole_lanes(window.count) // LANES):
        for lane in range(LANES):
            codes[lane], chosen[lane] = <real>window.codes[step * LANES + lane], tile.data[step * LANES + lane]
        for column in range(1, window.job.classes):
            for lane in range(LANES):
                x = tile.data[column * tile.pitch + step * LANES + lane]
                chosen[lane] = pick(codes[lane] == <real>column, x, chosen[lane])
        for lane in range(LANES):
            values[step * LANES + lane] = chosen[lane]


cdef void load_labelled(Window* window, real* values) noexcept nogil:
    """Each row's value at its label."""
    cdef const Operand* q = &window.job.q
    cdef Run run = first_run(q, window.start, window.count)
    cdef char* items = <char*>values if is_real(q) else <char*>window.staging
    cdef Py_ssize_t i
    cdef int32_t readable[WINDOW]
    cdef const int32_t* classes = window.codes
    if window.job.classes <= LANES and not (can_gather(window, q) or is_trusted(window.job, q)):
        select_labelled(window, values)
        return
    if not window.all_classes:
        classes = readable
        for i in range(window.count):
            readable[i] = max(window.codes[i], 0)
    while run.count:
        pick_classes(run.address, q.strides[0], q, classes + run.done, run.count, items + run.done * q.itemsize)
        run = next_run(q, window.start, window.count, run)
    if not is_real(q):
        load_line(q, items, q.itemsize, window.count, values)


cdef void label_loss_from_logits(Window* window) noexcept nogil:
    """Leaves each row's total weight in sums[WHOLE], relative to rows.pivot, and its largest logit in rows.q_norm."""
    # Shifting by the labelled logit saves the pass that finds the largest, unless that one is far above.
    cdef Py_ssize_t count = whole_lanes(window.count), i
    cdef real* pivot = window.rows.pivot
    cdef real* top = window.rows.q_norm
    cdef real* whole = window.rows.shift
    cdef real* lead = window.scratch[0]  # of the largest logit over the labelled one
    cdef real* shares = window.scratch[1]
    find_log_shares(window, ONLY_PASS, window.values)
    for i in range(count):
        top[i] = window.sums[MOST][i]
        window.flaws[i] = flaw_in_logits(window.sums[OTHERS][i], top[i])
        lead[i] = (top[i] - pivot[i]) * window.heat.inverse
        window.pending[i] = lead[i] > HALF * EXP_RANGE
    if any_pending(window):
        for i in range(count):
            pivot[i], whole[i] = pick(window.pending[i], top[i], pivot[i]), window.sums[WHOLE][i]
        find_log_shares(window, SIDE_PASS, shares)
        for i in range(count):
            window.values[i] = pick(window.pending[i], lead[i] + shares[i], window.values[i])
            window.flaws[i] = pick(window.pending[i], flaw_in_logits(window.sums[OTHERS][i], top[i]), window.flaws[i])
            window.sums[WHOLE][i] = pick(window.pending[i], window.sums[WHOLE][i], whole[i])


cdef void label_loss_from_weights(Window* window) noexcept nogil:
    cdef bint probs = window.job.q.kind == PROBS
    cdef Py_ssize_t i
    cdef real fewest = ONE - sure_tolerance() if probs else FEWEST_COUNTS
    cdef real most = ONE + sure_tolerance() if probs else MOST_COUNTS
    cdef real total, pivot
    find_log_shares(window, ONLY_PASS, window.values)
    for i in range(whole_lanes(window.count)):
        total, pivot = window.sums[WHOLE][i], window.rows.pivot[i]
        window.flaws[i] = flaw_unless((window.sums[LEAST][i] >= ZERO) & (total >= fewest) & (total <= most))
        window.values[i] = pick(pivot >= TINY, window.values[i], pick(pivot == ZERO, INF, UNSETTLED))


cdef void uncapped_label_loss(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef Py_ssize_t count = whole_lanes(window.count), i
    load_labelled(window, window.rows.pivot)
    if is_trusted(job, &job.q):
        for i in range(count):
            window.values[i] = minus_log(window.rows.pivot[i])
            window.flaws[i] = flaw_unless(window.rows.pivot[i] >= ZERO)
    elif job.q.kind == LOGITS:
        label_loss_from_logits(window)
    else:
        label_loss_from_weights(window)


cdef inline void cap_losses(Window* window) noexcept nogil:
    cdef real cap = loss_cap(window.job)
    cdef Py_ssize_t i
    for i in range(whole_lanes(window.count) if window.job.eps > 0 else 0):
        window.values[i] = at_most(window.values[i], cap)


cdef void label_log_loss(Window* window) noexcept nogil:
    uncapped_label_loss(window)
    cap_losses(window)


cdef double careful_log_loss(const Job* job, Py_ssize_t sample, int32_t code) noexcept nogil:
    cdef Side q
    return 0 - log_probability(&q, stored(&q, code)) if read_q(&q, job, sample) else UNSETTLED
