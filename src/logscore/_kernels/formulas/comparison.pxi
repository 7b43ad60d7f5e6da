# KL, with what else a comparison of two models needs from rows that are in the cache anyway: whether their largest
# classes agree, and each row's log sum exp, from which the log losses follow.
# Needs loading, window, tiles, rows, divergence, kl.
# Writes job.by_products, scratch and wide_scratch.

cdef inline Py_ssize_t position_of(real top, const real* values, Py_ssize_t count) noexcept nogil:
    """The index of the first value that equals `top`, or `count` if none does."""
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


cdef void find_top_classes(Window* window, const Operand* operand, const real* tops, double* classes) noexcept nogil:
    """The first class that holds its row's top, as argmax chooses."""
    cdef const Job* job = window.job
    cdef Py_ssize_t start = 0, missing = window.count, width, row, i
    cdef const Tile* tile
    cdef real within[PITCH]
    for row in range(window.count):
        classes[row] = -1
    while missing and start < job.classes and not is_stopped(job.watch):
        width = min(job.classes - start, CHUNK if job.across else SEGMENT)
        tile = load_tile(window, operand, start, width, window)
        if job.across:
            fill(within, whole_lanes(window.count), <real>width)
            for i in range(width - 1, -1, -1):
                for row in range(whole_lanes(window.count)):
                    within[row] = pick(tile.data[i * tile.pitch + row] == tops[row], <real>i, within[row])
        else:
            for row in range(window.count):
                within[row] = <real>position_of(tops[row], tile.data + row * tile.pitch, width)
        for row in range(window.count):
            missing -= (classes[row] < 0) & (within[row] < width)
            classes[row] = start + <double>within[row] if (classes[row] < 0) & (within[row] < width) else classes[row]
        start += width


cdef void keep_log_totals(Window* window) noexcept nogil:
    """From the first pass over two rows of logits, in which p was raised to a negligible fraction of q."""
    cdef double* p_logs = window.job.by_products[P_LOG_TOTAL] + window.start
    cdef double* q_logs = window.job.by_products[Q_LOG_TOTAL] + window.start
    cdef Py_ssize_t i
    cdef real p, q
    cdef double inverse = 1 / window.job.temperature
    for i in range(window.count):
        p, q = window.sums[P_TOTAL][i], window.sums[Q_TOTAL][i]
        p_logs[i] = window.rows.p_norm[i] * inverse + <double>pick(q < <real>32 * p, log_ratio(p, SCALE), UNSETTLED)
        q_logs[i] = window.rows.q_norm[i] * inverse + <double>log_ratio(q, SCALE)


cdef void compare_rows(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef double* agreement = job.by_products[SAME_TOP] + window.start
    cdef double* p_classes = agreement
    cdef double* q_classes = window.wide_scratch
    cdef real* p_tops = window.rows.p_norm  # the norm of a row of logits is its largest
    cdef real* q_tops = window.rows.q_norm
    cdef Py_ssize_t i
    if is_by_logits(job):
        begin_kl_of_logits(window)
        keep_log_totals(window)
        finish_kl_of_logits(window)
    else:
        kl_divergence(window)
        for i in range(window.count):
            job.by_products[P_LOG_TOTAL][window.start + i] = job.by_products[Q_LOG_TOTAL][window.start + i] = UNSETTLED
        window.all_pending, p_tops, q_tops = True, window.scratch[0], window.scratch[1]
        find_tops(window, &job.p, p_tops)
        find_tops(window, &job.q, q_tops)
    find_top_classes(window, &job.p, p_tops, p_classes)
    find_top_classes(window, &job.q, q_tops, q_classes)
    for i in range(window.count):
        agreement[i] = p_classes[i] == q_classes[i]
