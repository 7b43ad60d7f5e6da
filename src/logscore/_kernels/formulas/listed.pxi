# Rows of q cut down to the classes that p lists, and one class more that holds all the others. That one is summed
# with the listed classes masked, since taking them from the whole would cancel its digits.
# The results are logits at a temperature of 1, whose largest is near 0. The samples' own values are 0.
# Needs loading, window, row_loop, sweep, storing, gradient_loop, samples, rows, log_loss, log_loss_gradient,
# comparison.
# Writes job.merged, job.by_products, rows.pivot, staging and scratch.
from libc.math cimport fabs, log


cdef inline Terms unlisted_term(real mark, real b, Row row, int logits) noexcept nogil:
    cdef Terms terms = no_terms()
    cdef Exponential parts = split_weight((b + mark) - row.pivot, MANTISSA_BITS, row.heat)
    terms.least, terms.most = b, b + mark
    if logits:
        terms.held.a, terms.held.b = parts.power, parts.r
    else:
        terms.first = at_least(b + mark, ZERO)
    return terms


cdef int unlisted_pass(const RowLoop* loop) noexcept nogil:
    if loop.variant:
        return run_on_logits(loop, unlisted_term, finish_others, Q_LOGITS, USES_FIRST | USES_MOST | HOLDS_TWO)
    return run_row_loop(loop, unlisted_term, NULL, 0, USES_FIRST | USES_LEAST | USES_MOST)


cdef inline double* merged_row(const Window* window, Py_ssize_t row) noexcept nogil:
    return window.job.merged + (window.start + row) * (window.job.listed + 1)


cdef void load_listed(
    Window* window, Py_ssize_t row, Py_ssize_t first, Py_ssize_t count, double* values
) noexcept nogil:
    """q's values at some of the classes that are listed for a row."""
    cdef const Job* job = window.job
    cdef const int32_t* listed = <const int32_t*>address_of(&job.p, window.start + row) + first
    cdef double absent = -INF if job.q.kind == LOGITS else 0
    cdef uint32_t classes = job.classes
    cdef int32_t readable[PIECE]
    cdef Py_ssize_t done = 0, piece, i
    while done < count:
        piece = min(count - done, PIECE)
        for i in range(piece):
            readable[i] = listed[done + i] if <uint32_t>listed[done + i] < classes else 0
        pick_classes(address_of(&job.q, window.start + row), 0, &job.q, readable, piece, <char*>window.staging)
        load_line(&job.q, <char*>window.staging, job.q.itemsize, piece, values + done)
        done += piece
    for i in range(count):
        values[i] = values[i] if <uint32_t>listed[i] < classes else absent


cdef inline double largest_of(const double* values, Py_ssize_t count, double top) noexcept nogil:
    """Of these and `top`. NaN if any is."""
    cdef double lanes[SUM_LANES]
    cdef uint64_t missing = 0
    cdef Py_ssize_t i, lane
    for lane in range(SUM_LANES):
        lanes[lane] = top
    for i in range(count // SUM_LANES):
        for lane in range(SUM_LANES):
            lanes[lane] = max(lanes[lane], values[i * SUM_LANES + lane])
    for lane in range(SUM_LANES):
        top = max(top, lanes[lane])
    for i in range(count // SUM_LANES * SUM_LANES, count):
        top = max(top, values[i])
    for i in range(count):
        missing |= values[i] != values[i]
    return UNSETTLED if missing else top


cdef real merge_row(Window* window, Py_ssize_t row) noexcept nogil:
    """After a pass over the unlisted classes. Returns the largest of all the row's values."""
    cdef const Job* job = window.job
    cdef double* merged = merged_row(window, row)
    cdef double others = window.sums[OTHERS][row], inverse = 1 / job.temperature, total
    cdef Py_ssize_t i
    load_listed(window, row, 0, job.listed, merged)
    cdef double top = largest_of(merged, job.listed, window.sums[MOST][row])
    if job.q.kind == LOGITS:
        window.flaws[row] = flaw_unless(others == others and fabs(top) < INF)
        for i in range(job.listed):
            merged[i] = (merged[i] - top) * inverse
        merged[job.listed] = (window.rows.pivot[row] - top) * inverse + log(others * EPSILON) if others else -INF
        if job.by_products[TAIL_WEIGHT] != NULL:
            job.by_products[TAIL_PIVOT][window.start + row] = window.rows.pivot[row]
            job.by_products[TAIL_WEIGHT][window.start + row] = others
    else:
        merged[job.listed] = others
        total = sum_of(merged, NULL, False, job.listed + 1)
        window.flaws[row] = flaw_unless(window.sums[LEAST][row] >= ZERO and fabs(total - 1) <= SUM_TOLERANCE + 1e-6)
        for i in range(job.listed + 1):
            merged[i] = log(merged[i])
    return <real>top


cdef void merge_unlisted(Window* window) noexcept nogil:
    # The last listed logit is usually near the largest of the others, which saves the pass that would find that.
    cdef const Job* job = window.job
    cdef real* pivots = window.rows.pivot
    cdef real* tops = window.scratch[0]
    cdef const real* most = window.sums[MOST]
    cdef real widest = HALF * EXP_RANGE * window.heat.temperature if job.q.kind == LOGITS else INF
    cdef Py_ssize_t row
    cdef double guess
    for row in range(window.count):
        load_listed(window, row, job.listed - 1, 1, &guess)
        pivots[row] = <real>guess if fabs(guess) < INF else ZERO
    sweep_rows(window, unlisted_pass, &job.p, &job.q, ONLY_PASS)
    for row in range(window.count):
        window.pending[row] = most[row] > -INF and magnitude(most[row] - pivots[row]) > widest
        if window.pending[row]:
            pivots[row] = tops[row] = most[row]
        else:
            tops[row] = merge_row(window, row)
    if any_pending(window):
        sweep_rows(window, unlisted_pass, &job.p, &job.q, SIDE_PASS)
        for row in range(window.count):
            if window.pending[row]:
                tops[row] = merge_row(window, row)
    fill(window.values, whole_lanes(window.count), ZERO)
    if job.by_products[TOP_CLASS] != NULL:
        find_top_classes(window, &job.q, tops, job.by_products[TOP_CLASS] + window.start)


cdef void spread_merged_gradient(Window* window) noexcept nogil:
    """job.merged now holds a gradient by the merged logits. The unlisted classes share the last by their weights."""
    cdef const Job* job = window.job
    cdef const Operand* out = &job.backward.out
    cdef real factors[WINDOW]
    cdef Py_ssize_t row, done, piece, i
    cdef double weight
    cost_nothing(window)
    for row in range(window.count):
        weight, factors[row] = job.by_products[TAIL_WEIGHT][window.start + row], window.factors[row]
        window.rows.pivot[row] = <real>job.by_products[TAIL_PIVOT][window.start + row]
        window.inverses[row] = <real>(1 / weight)
        window.factors[row] *= <real>merged_row(window, row)[job.listed] if weight > 0 else ZERO
    write_slopes(window, share_slope_pass, &job.q, &job.q)
    for row in range(window.count):
        done = 0
        while done < job.listed and factors[row] != ZERO:
            piece = min(job.listed - done, PIECE)
            for i in range(piece):
                window.staging[i] = <real>(merged_row(window, row)[done + i] * factors[row])
            scatter(out, window.staging, piece, address_of(out, window.start + row), 0,
                    <const int32_t*>address_of(&job.p, window.start + row) + done)
            done += piece
