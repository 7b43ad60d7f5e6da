# KL, with what else a comparison of two models needs from rows that are in the cache anyway.

cdef inline Py_ssize_t position_of(real top, const real* values, Py_ssize_t count) noexcept nogil:
    """The first, or `count`."""
    cdef Py_ssize_t start = 0, i
    cdef word found
    while start + 8 * LANES <= count:
        found = 0
        for i in range(8 * LANES):
            found |= -<word>(values[start + i] == top)
        if found:
            break
        start += 8 * LANES
    cdef int32_t rest = <int32_t>min(count - start, 8 * LANES), first = rest, place
    for place in range(rest):
        first = min(first, place if values[start + place] == top else rest)
    return start + first


cdef void find_top_classes(Batch* batch, const Operand* operand, const real* tops, double* classes) noexcept nogil:
    """The first class that holds its row's top, as argmax chooses."""
    cdef const Job* job = batch.job
    cdef Py_ssize_t start = 0, missing = batch.count, width, row, i
    cdef const Tile* tile
    cdef real within[PITCH]
    for row in range(batch.count):
        classes[row] = -1
    while missing and start < job.classes and not is_stopped(job.watch):
        width = min(job.classes - start, CHUNK if job.across else SEGMENT)
        tile = load_tile(batch, operand, start, width, batch)
        if job.across:
            fill(within, whole_lanes(batch.count), <real>width)
            for i in range(width - 1, -1, -1):
                for row in range(whole_lanes(batch.count)):
                    within[row] = pick(tile.data[i * tile.pitch + row] == tops[row], <real>i, within[row])
        else:
            for row in range(batch.count):
                within[row] = <real>position_of(tops[row], tile.data + row * tile.pitch, width)
        for row in range(batch.count):
            missing -= (classes[row] < 0) & (within[row] < width)
            classes[row] = start + <double>within[row] if (classes[row] < 0) & (within[row] < width) else classes[row]
        start += width


cdef void keep_log_totals(Batch* batch) noexcept nogil:
    """From the first pass over two rows of logits, in which p was raised to a negligible fraction of q."""
    cdef double* p_logs = batch.job.by_products[P_LOG_TOTAL] + batch.start
    cdef double* q_logs = batch.job.by_products[Q_LOG_TOTAL] + batch.start
    cdef Py_ssize_t i
    cdef real p, q
    for i in range(batch.count):
        p, q = batch.sums[P_TOTAL][i], batch.sums[Q_TOTAL][i]
        p_logs[i] = batch.rows.p_norm[i] + <double>pick(q < <real>32 * p, log_ratio(p, SCALE), UNSETTLED)
        q_logs[i] = batch.rows.q_norm[i] + <double>log_ratio(q, SCALE)


cdef void compare_rows(Batch* batch) noexcept nogil:
    cdef const Job* job = batch.job
    cdef double* agreement = job.by_products[SAME_TOP] + batch.start
    cdef Py_ssize_t i
    if is_by_logits(job):
        begin_kl_of_logits(batch)
        keep_log_totals(batch)
        finish_kl_of_logits(batch)
    else:
        kl_divergence(batch)
        for i in range(batch.count):
            job.by_products[P_LOG_TOTAL][batch.start + i] = job.by_products[Q_LOG_TOTAL][batch.start + i] = UNSETTLED
        batch.all_pending = True
        find_tops(batch, &job.p, batch.rows.p_norm)
        find_tops(batch, &job.q, batch.rows.q_norm)
    find_top_classes(batch, &job.p, batch.rows.p_norm, agreement)
    find_top_classes(batch, &job.q, batch.rows.q_norm, batch.soft_labels)
    for i in range(batch.count):
        agreement[i] = agreement[i] == batch.soft_labels[i]
