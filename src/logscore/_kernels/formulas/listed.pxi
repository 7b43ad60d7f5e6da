# Rows of q cut down to the classes that p lists, and one class more that holds all the others. That one is summed
# with the listed classes masked, since taking them from the whole would cancel its digits.
# The results are logits at a temperature of 1, whose largest is near 0. The samples' own values are 0.
# Needs loading, window, row_loop, sweep, rows, log_loss, comparison.
# Writes job.merged, job.by_products, codes, rows.pivot and scratch.
from libc.math cimport fabs, log


cdef inline Terms unlisted_term(real marks, real b, Row row, int logits) noexcept nogil:
    cdef Terms terms = no_terms()
    terms.least, terms.most = b, pick(from_bits(bits_of(marks) & row.plane) == ZERO, b, -INF)
    cdef Exponential parts = split_weight(terms.most - row.pivot, MANTISSA_BITS, row.heat)
    if logits:
        terms.held.a, terms.held.b = parts.power, parts.r
    else:
        terms.first = at_least(terms.most, ZERO)
    return terms


cdef int unlisted_pass(const RowLoop* loop) noexcept nogil:
    cdef int slots = USES_FIRST | USES_MOST | P_IS_MARKS
    if not loop.variant:
        return run_widening(loop, unlisted_term, NULL, 0, slots | USES_LEAST)
    if loop.heat.applies:
        return run_widening(loop, unlisted_term, finish_others, Q_LOGITS, slots | HOLDS_TWO | HEATED)
    return run_widening(loop, unlisted_term, finish_others, Q_LOGITS, slots | HOLDS_TWO)


cdef inline char* room_of(const Window* window) noexcept nogil:
    cdef const Job* job = window.job
    return job.room + (<const char*>window - job.workspaces) // job.workspace_size * room_for(job.listed)


cdef inline double* merged_row(const Window* window, Py_ssize_t row) noexcept nogil:
    return window.job.merged + (window.start + row) * (window.job.listed + 1)


cdef void sum_unlisted(Window* window) noexcept nogil:
    """Leaves their weight, relative to rows.pivot, in sums[OTHERS], and the largest of them in sums[MOST]."""
    # The last listed logit is usually near the largest of the others, which saves the pass that would find that.
    cdef const Job* job = window.job
    cdef real* pivots = window.rows.pivot
    cdef const real* most = window.sums[MOST]
    cdef real widest = HALF * EXP_RANGE * window.heat.temperature if job.q.kind == LOGITS else INF
    cdef Py_ssize_t row
    cdef uint32_t last
    cdef word missed = 0
    cdef bint misses
    for row in range(window.count):
        last = (<const uint32_t*>address_of(&job.p, window.start + row))[job.listed - 1]
        window.codes[row] = last if last < job.classes else 0
    load_labelled(window, pivots)
    for row in range(window.count):
        pivots[row] = pick(magnitude(pivots[row]) < INF, pivots[row], ZERO)
    sweep_rows(window, unlisted_pass, &job.p, &job.q, ONLY_PASS)
    for row in range(window.count):
        misses = (most[row] > -INF) & (magnitude(most[row] - pivots[row]) > widest)
        pivots[row] = pick(misses, most[row], pivots[row])
        missed |= misses & (window.all_wanted | window.wanted[row])
    if missed:
        sweep_rows(window, unlisted_pass, &job.p, &job.q, SIDE_PASS)


cdef inline double unlisted_logit(const Window* window, Py_ssize_t row, double top) noexcept nogil:
    """Of them all together, less `top`, at a temperature of 1."""
    cdef double others = window.sums[OTHERS][row]
    return (window.rows.pivot[row] - top) / window.job.temperature + log(others * EPSILON) if others else -INF


cdef inline void load_listed(const Window* window, Py_ssize_t row, target* values) noexcept nogil:
    """q's values at the classes that are listed for a row."""
    cdef const Job* job = window.job
    cdef const int32_t* listed = <const int32_t*>address_of(&job.p, window.start + row)
    cdef const char* source = address_of(&job.q, window.start + row)
    cdef target absent = -INF if job.q.kind == LOGITS else 0
    cdef uint32_t classes = job.classes, lacking
    cdef bint is_ready = is_real(&job.q) and sizeof(target) == sizeof(real)
    cdef int32_t readable[PIECE]
    cdef long double items[PIECE]  # the widest type
    cdef Py_ssize_t done = 0, piece, i
    while done < job.listed:
        piece, lacking = min(job.listed - done, PIECE), 0
        for i in range(piece):
            readable[i] = listed[done + i] if <uint32_t>listed[done + i] < classes else 0
            lacking |= readable[i] ^ listed[done + i]
        pick_classes(source, 0, &job.q, readable, piece, <char*>(values + done) if is_ready else <char*>items)
        if not is_ready:
            load_line(&job.q, <char*>items, job.q.itemsize, piece, values + done)
        for i in range(done, done + piece if lacking else 0):
            values[i] = values[i] if <uint32_t>listed[i] < classes else absent
        done += piece


cdef inline target largest_of(const target* values, Py_ssize_t count, target top) noexcept nogil:
    """Of these and `top`. NaN if any is."""
    cdef target lanes[SUM_LANES]
    cdef int32_t missing = 0
    cdef Py_ssize_t i, lane
    for lane in range(SUM_LANES):
        lanes[lane] = top
    for i in range(count // SUM_LANES):
        for lane in range(SUM_LANES):
            lanes[lane] = max(lanes[lane], values[i * SUM_LANES + lane])
    for lane in range(4):
        top = max(top, max(max(lanes[lane], lanes[lane + 4]), max(lanes[lane + 8], lanes[lane + 12])))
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
    load_listed(window, row, merged)
    cdef double top = largest_of(merged, job.listed, <double>window.sums[MOST][row])
    if job.q.kind == LOGITS:
        window.flaws[row] = flaw_unless(others == others and fabs(top) < INF)
        for i in range(job.listed):
            merged[i] = (merged[i] - top) * inverse
        merged[job.listed] = unlisted_logit(window, row, top)
    else:
        merged[job.listed] = others
        total = sum_of(merged, NULL, False, job.listed + 1)
        window.flaws[row] = flaw_unless(window.sums[LEAST][row] >= ZERO and fabs(total - 1) <= SUM_TOLERANCE + 1e-6)
        for i in range(job.listed + 1):
            merged[i] = log(merged[i])
    return <real>top


cdef void merge_unlisted(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef real* tops = window.scratch[0]
    cdef Py_ssize_t row
    fill(window.values, whole_lanes(window.count), ZERO)
    if not (window.all_wanted or any_pending(window)):
        return
    sum_unlisted(window)
    for row in range(window.count):
        tops[row] = merge_row(window, row)
    if job.by_products[TOP_CLASS] != NULL:
        find_top_classes(window, &job.q, tops, job.by_products[TOP_CLASS] + window.start)
