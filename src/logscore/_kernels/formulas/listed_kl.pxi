# KL from a TopK to rows of logits, while they are in the cache. job.p_std holds its log-probabilities, largest first,
# and then the tail's. The two sides lie at different offsets, so each log(q / p) is found in float64 and then rounded.
# A value that this cannot vouch for is negative, and is left to the caller.
# Needs loading, window, row_loop, sweep, storing, gradient_loop, rows, divergence, log_loss_gradient, kl, comparison,
# listed.
# Writes what listed.pxi does but job.merged; and job.room, pending, wide_scratch, the rest of rows and the gradient.

cdef inline Terms given_ratio(real log_p, real d) noexcept nogil:
    return kl_ratio_term(split_weight(log_p, SCALE_BITS, no_heat()), d)


cdef inline Terms given_ratio_term(real log_p, real d, Row _row, int _variant) noexcept nogil:
    return given_ratio(log_p, d)


cdef int given_ratio_pass(const RowLoop* loop) noexcept nogil:
    run_lines(loop, given_ratio_term, finish_kl_logits, 0, USES_KL_LOGITS)
    return USES_KL_LOGITS


cdef inline void put_ratio(double log_p, double log_q, real* raised, real* ratio) noexcept nogil:
    """p is raised as in kl_logits_term."""
    log_p = max(log_p, log_q - NEGLIGIBLE_LOG)
    raised[0], ratio[0] = <real>log_p, <real>(log_q - log_p)


cdef inline void put_ratios(Window* window, Py_ssize_t row, double shift, output logs, output ratios) noexcept nogil:
    """Turns q's logits into ratios. But for `shift`, the two sides' largest classes weigh the same."""
    cdef Rows* rows = &window.rows
    cdef Py_ssize_t listed = window.job.listed, i
    cdef double inverse = 1 / window.job.temperature, top = rows.q_norm[row], tail = window.wide_scratch[row]
    cdef double lead = max(0.0, tail), offset = max(logs[0], logs[listed]) - shift
    put_ratio(logs[listed], (tail - lead) + offset, rows.centre + row, rows.nudge + row)
    offset -= lead
    for i in range(whole_lanes(listed + 1)):
        put_ratio(logs[i], (ratios[i] - top) * inverse + offset, logs + i, ratios + i)
    logs[listed], ratios[listed] = rows.centre[row], rows.nudge[row]


cdef real* load_ratios(Window* window, Py_ssize_t first, Py_ssize_t rows, bint finds_tops, double shift) noexcept nogil:
    """Returns the rows' log p, which their log(q / p) follow. Each step takes every row, so that their waits overlap.

    Keeps q's largest logit in rows.q_norm, and the tail's two values in rows.centre and rows.nudge.
    """
    cdef const Job* job = window.job
    cdef Py_ssize_t listed = job.listed, pitch = whole_lanes(listed + 1), row
    cdef real* logs = <real*>room_of(window)
    cdef real* ratios = logs + rows * pitch
    cdef real* tops = window.rows.q_norm
    for row in range(rows):
        fill(logs + (row + 1) * pitch - LANES, LANES, -INF)
        fill(ratios + (row + 1) * pitch - LANES, LANES, -INF)
        load_line(&job.p_std, address_of(&job.p_std, window.start + first + row), job.p_std.class_stride, listed + 1,
                  logs + row * pitch)
        load_listed(window, first + row, ratios + row * pitch)
    for row in range(first, first + rows * finds_tops):
        tops[row] = largest_of(ratios + (row - first) * pitch, pitch, window.sums[MOST][row])
        window.flaws[row] = flaw_in_logits(window.sums[OTHERS][row], ZERO * tops[row])
    for row in range(first, first + rows * finds_tops):
        window.wide_scratch[row] = unlisted_logit(window, row, tops[row])
    for row in range(rows):
        put_ratios(window, first + row, shift, logs + row * pitch, ratios + row * pitch)
    return logs


cdef inline Tile tile_before(const real* values, Py_ssize_t pitch, const Operand* rows, Py_ssize_t next) noexcept nogil:
    """A pass over it prefetches those rows, from sample `next` on."""
    return Tile(values, pitch, 1, address_of(rows, next), rows.strides[0], LANES * rows.class_stride, 1, 0)


cdef void sum_ratios(Window* window, Py_ssize_t first, Py_ssize_t rows, bint finds_tops, double shift) noexcept nogil:
    """Leaves these rows' sums as a pass of KL would."""
    cdef const Job* job = window.job
    cdef Py_ssize_t pitch = whole_lanes(job.listed + 1), next = window.start + first + window.count, done = 0
    cdef Py_ssize_t bundles, row
    cdef const real* logs = load_ratios(window, first, rows, finds_tops, shift)
    cdef const real* ratios = logs + rows * pitch
    cdef real folded[PITCH]
    cdef RowLoop loop
    cdef int slot
    for slot in range(MOST):
        loop.partials[slot] = window.partials[slot]
        for row in range(rows):
            window.totals[slot][row] = identity(slot)
    loop.lines, loop.tail, loop.rows, loop.pending = rows, 0, &window.rows, NULL
    loop.kept, loop.kept_pitch, loop.heat = window.kept, 0, window.heat
    while done < pitch:
        loop.p = tile_before(logs + done, pitch, &job.p_std, next)
        loop.q = tile_before(ratios + done, pitch, &job.p, next)
        loop.steps = min(pitch - done, SEGMENT) // LANES
        given_ratio_pass(&loop)
        bundles, done = (loop.steps * LANES + BUNDLE - 1) // BUNDLE, done + SEGMENT
        for slot in range(MOST):
            fold(slot, window.partials[slot], 1, rows * bundles, folded)
            carry(slot, folded, bundles, rows, window.totals[slot])
    for slot in range(MOST):
        for row in range(rows):
            window.sums[slot][first + row] = <real>window.totals[slot][row]


cdef inline real listed_slope(real log_p, real d, Norm norm) noexcept nogil:
    return kept_slope(finish_kl_logits(given_ratio(log_p, d).held, no_terms(), 0).held, norm)


cdef void write_listed_slopes(Window* window, const real* others) noexcept nogil:
    """As in difference_gradient.pxi. The unlisted classes share the tail's slope by their weights."""
    cdef const Job* job = window.job
    cdef const Operand* out = &job.backward.out
    cdef real* logs
    cdef real* slopes
    cdef real factors[WINDOW]
    cdef Py_ssize_t row, i
    cdef Norm norm
    for row in range(window.count):
        norm = Norm(ONE / window.sums[Q_TOTAL][row], window.sums[IMBALANCE][row] / window.sums[P_TOTAL][row])
        factors[row], window.inverses[row], window.means[row] = window.factors[row], ONE / others[row], norm.mean
        window.factors[row] = pick(
            (others[row] > ZERO) & (factors[row] != ZERO),
            factors[row] * listed_slope(window.rows.centre[row], window.rows.nudge[row], norm), ZERO,
        )
    write_slopes(window, share_slope_pass, &job.q, &job.q)
    for row in range(window.count):
        if factors[row] != ZERO:
            norm = Norm(ONE / window.sums[Q_TOTAL][row], window.means[row])
            logs = load_ratios(window, row, 1, False, 0)
            slopes = logs + whole_lanes(job.listed + 1)
            for i in range(whole_lanes(job.listed)):
                slopes[i] = listed_slope(logs[i], slopes[i], norm) * factors[row]
            scatter(out, slopes, job.listed, address_of(out, window.start + row), 0,
                    <const int32_t*>address_of(&job.p, window.start + row))


cdef inline bint outweighs_tail_error(const Window* window, Py_ssize_t i) noexcept nogil:
    """An error in the logarithm of q's tail moves KL by that times the difference of the two tails."""
    cdef const Rows* rows = &window.rows
    cdef Terms tail = finish_kl_logits(given_ratio(rows.centre[i], rows.nudge[i]).held, no_terms(), 0)
    cdef real p = tail.first / window.sums[P_TOTAL][i], q = tail.second / window.sums[Q_TOTAL][i]
    cdef real miss = pick(q > ZERO, magnitude(window.sums[MOST][i] - rows.pivot[i]) * window.heat.inverse, ZERO)
    cdef real error = EPSILON * (miss + <real>3)
    return error * mul_add(error, p, magnitude(q - p)) <= <real>0.8 * ACCURACY * window.values[i]


cdef void listed_kl_divergence(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef Py_ssize_t batch = max(1, LISTED_BATCH // whole_lanes(job.listed + 1)), row = 0
    cdef bint sound
    sum_unlisted(window)
    memcpy(window.scratch[0], window.sums[OTHERS], window.count * sizeof(real))
    while row < window.count:
        sum_ratios(window, row, min(batch, window.count - row), True, 0)
        row += batch
    if wants_gradient(job):
        write_listed_slopes(window, window.scratch[0])
    if accept(window, False, True):
        for row in range(window.count):
            if window.pending[row]:
                sum_ratios(window, row, 1, False, log(<double>window.sums[Q_TOTAL][row] / window.sums[P_TOTAL][row]))
        accept(window, False, False)
    for row in range(whole_lanes(window.count)):
        sound = outweighs_tail_error(window, row) & (window.values[row] < INF) & (not may_lack_a_gap(window, row))
        window.values[row] = pick(sound, window.values[row], -ONE)
    if job.by_products[TOP_CLASS] != NULL:
        find_top_classes(window, &job.q, window.rows.q_norm, job.by_products[TOP_CLASS] + window.start)
