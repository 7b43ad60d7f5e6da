# Writes the gradient of a window's rows, while they are still in the cache from finding their values.
# A formula gives the slope at each class. The engine multiplies it by the sample's factor, rounds it and stores it.
# Needs loading, window, tiles, row_loop, sweep, storing.
# Writes factors, staging, wide_scratch and the gradient.

cdef enum:
    STRETCH = 2048  # classes of a long row that are written at once, so that they stay in the first cache

cdef struct Norm:
    # What a slope knows of its whole row.
    real inverse  # of the total weight
    real mean  # what the formula takes from, or adds to, every class alike

cdef struct GradientLoop:
    const Window* window
    Tile p
    Tile q
    Py_ssize_t lines
    Py_ssize_t length  # at least LANES
    real* slopes
    Py_ssize_t pitch
    const char* ahead  # the part of the gradient that is stored next

# A slope comes in two halves.
ctypedef Held (*BeginSlope)(real a, real b, Row row) noexcept nogil
ctypedef real (*FinishSlope)(Held held, Norm norm) noexcept nogil
ctypedef void (*GradientPass)(const GradientLoop* loop) noexcept nogil


cdef inline bint wants_gradient(const Job* job) noexcept nogil:
    return job.backward != NULL and job.backward.wrt != NEITHER


cdef void find_factors(Window* window, const double* weights) noexcept nogil:
    """The derivative of the result by each sample's value, over the temperature."""
    cdef const Backward* backward = window.job.backward
    cdef double scale = backward.scale * window.job.unit / window.job.temperature / backward.divisor, factor
    cdef const double* upstream
    cdef Py_ssize_t i
    if backward.upstream.data == NULL and weights == NULL:
        fill(window.factors, whole_lanes(window.count), <real>scale)
    elif backward.upstream.data == NULL:
        for i in range(window.count):
            window.factors[i] = <real>(weights[i] * backward.weight_scale * scale)
    else:
        upstream = load_samples(&backward.upstream, window.start, window.count, &window.wide_scratch[0])
        for i in range(window.count):
            factor = upstream[i] * scale
            if weights != NULL:
                factor *= weights[i] * backward.weight_scale
            window.factors[i] = pick(factor == factor, <real>factor, UNSETTLED)  # without a payload
    if not window.all_wanted:
        for i in range(window.count):
            window.factors[i] = pick(window.wanted[i], window.factors[i], ZERO)


cdef inline Row row_at(const Rows* rows, Py_ssize_t i, Heat heat) noexcept nogil:
    return Row(
        rows.p_norm[i], rows.q_norm[i], rows.pivot[i], rows.p_pivot[i],
        rows.centre[i], rows.nudge[i], rows.shift[i], rows.limit[i], heat, no_terms().held, 0,
    )


cdef inline void run_slope_lines(
    const GradientLoop* loop, BeginSlope begin, FinishSlope finish, int fields, bint across
) noexcept nogil:
    cdef const Window* window = loop.window
    cdef Heat heat = known_heat(window.heat, True)  # which costs little, and saves compiling the loop twice
    cdef real held_a[CHUNK]
    cdef real held_b[CHUNK]
    cdef real held_c[CHUNK]
    cdef real held_d[CHUNK]
    cdef Holding holding = Holding(&held_a[0], &held_b[0], &held_c[0], &held_d[0], &held_d[0])
    cdef real lanes[LANES]
    cdef Py_ssize_t last = loop.length - LANES, ahead_step = LANES * window.job.backward.out.itemsize
    cdef Py_ssize_t line, chunk, steps, step, start, lane, i
    cdef const char* ahead = loop.ahead
    cdef const real* p
    cdef const real* q
    cdef real* slopes
    cdef Row row
    cdef Norm norm
    cdef Held held
    cdef real factor, product
    for line in range(loop.lines):
        p, q = loop.p.data + line * loop.p.pitch, loop.q.data + line * loop.q.pitch
        slopes = loop.slopes + line * loop.pitch
        if not across:
            row, norm = row_at(&window.rows, line, heat), Norm(window.inverses[line], window.means[line])
            factor = window.factors[line]
            if factor == ZERO:
                fill(slopes, loop.length, ZERO)
                continue
        for chunk in range((loop.length + CHUNK - 1) // CHUNK):
            steps = whole_lanes(min(loop.length - chunk * CHUNK, CHUNK)) // LANES
            for step in range(steps if fields else 0):
                start = min(chunk * CHUNK + step * LANES, last)  # the last step overlaps the one before it
                prefetch(ahead)
                ahead += ahead_step
                for lane in range(LANES):
                    i = start + lane
                    if across:
                        row = row_at(&window.rows, i, heat)
                    hold(&holding, step * LANES + lane, begin(p[i], q[i], row), fields)
            for step in range(steps):
                start = min(chunk * CHUNK + step * LANES, last)
                if not fields:
                    prefetch(ahead)
                    ahead += ahead_step
                for lane in range(LANES):
                    i = start + lane
                    if across:
                        norm, factor = Norm(window.inverses[i], window.means[i]), window.factors[i]
                    held = held_at(&holding, step * LANES + lane) if fields else two_held(p[i], q[i])
                    product = finish(held, norm) * factor
                    lanes[lane] = pick(across and factor == ZERO, ZERO, product)  # whatever an ignored row holds
                for lane in range(LANES):
                    slopes[start + lane] = lanes[lane]


cdef inline void run_slopes(const GradientLoop* loop, BeginSlope begin, FinishSlope finish, int fields) noexcept nogil:
    """`finish` reads `fields` fields. With none, it is given the two tiles' own values."""
    if loop.window.job.across:
        run_slope_lines(loop, begin, finish, fields, True)
    else:
        run_slope_lines(loop, begin, finish, fields, False)


cdef inline real kept_slope(Held kept, Norm norm) noexcept nogil:
    """A class of no weight takes no part in the mean, which may be infinite."""
    return mul_add(kept.b, pick(kept.b > ZERO, norm.mean, ZERO), kept.a) * norm.inverse


cdef void kept_slope_pass(const GradientLoop* loop) noexcept nogil:
    run_slopes(loop, NULL, kept_slope, 0)


cdef void store_slopes(
    const Window* window, const real* slopes, Py_ssize_t pitch, Py_ssize_t first_class, Py_ssize_t classes
) noexcept nogil:
    cdef const Operand* out = &window.job.backward.out
    cdef Run run = first_run(out, window.start, window.count)
    cdef char* address
    while run.count:
        address = run.address + first_class * out.class_stride
        if window.job.across:
            store_block(out, address, out.class_stride, out.strides[0], classes, run.count, slopes + run.done, pitch)
        else:
            store_block(
                out, address, out.strides[0], out.class_stride, run.count, classes, slopes + run.done * pitch, pitch
            )
        run = next_run(out, window.start, window.count, run)


cdef void load_kept(
    GradientLoop* loop, Window* window, const Sweep* keeper, Py_ssize_t first_class, Py_ssize_t classes
) noexcept nogil:
    cdef real unread[SLOTS][PITCH]
    if not keeps_whole_rows(window):
        sweep_bundles(keeper, window, first_class, classes, unread)
    loop.p.data, loop.p.pitch = kept_from(window, first_class, window), pitch_of_kept(window)
    loop.q.data, loop.q.pitch = loop.p.data + KEPT, loop.p.pitch


cdef void write_slopes(
    Window* window, GradientPass run, const Operand* p, const Operand* q, Pass keeper=NULL
) noexcept nogil:
    """Needs the rows' inverses, and their means if the slope reads them."""
    cdef Sweep sweep = Sweep(window, keeper, p, q, False, False)
    cdef const Job* job = window.job
    cdef const Operand* out = &job.backward.out
    cdef Run samples = first_run(out, window.start, window.count)
    cdef Py_ssize_t stride = out.strides[0] if job.across else out.class_stride, first_class = 0, classes, length
    cdef Py_ssize_t widest = CHUNK if job.across else SEGMENT if job.segments == 1 else STRETCH
    cdef bint is_ready = is_real(out) and stride == sizeof(real) and samples.count == window.count
    cdef GradientLoop loop
    loop.window = window
    while first_class < job.classes and not (first_class % SEGMENT == 0 < first_class and is_stopped(job.watch)):
        classes = min(widest, job.classes - first_class)
        if keeper != NULL:
            load_kept(&loop, window, &sweep, first_class, classes)
        else:
            loop.p = load_tile(window, p, first_class, classes, window)[0]
            loop.q = load_tile(window, q, first_class, classes, window)[0]
        loop.lines, length = (classes, window.count) if job.across else (window.count, classes)
        loop.length = max(length, LANES)
        loop.ahead = samples.address + first_class * out.class_stride
        if is_ready and length >= LANES:
            loop.slopes, loop.ahead = <real*>loop.ahead, loop.ahead + 2048
            loop.pitch = (out.class_stride if job.across else out.strides[0]) // out.itemsize
            run(&loop)
        else:
            loop.slopes, loop.pitch = window.staging, whole_lanes(length) | LANES if job.across else loop.length
            run(&loop)
            store_slopes(window, loop.slopes, loop.pitch, first_class, classes)
        first_class += classes


cdef inline void write_kept_slopes(Window* window, Pass keeper, const Operand* p, const Operand* q) noexcept nogil:
    """After a sweep of `keeper`, which KEEPS a and b for the slope (a + b mean) inverse."""
    write_slopes(window, kept_slope_pass, p, q, keeper)


cdef void write_at_labels(Window* window, real* slopes) noexcept nogil:
    """Replace each row's slope at its label."""
    cdef const Operand* out = &window.job.backward.out
    cdef Run run = first_run(out, window.start, window.count)
    cdef Py_ssize_t i
    for i in range(whole_lanes(window.count)):
        slopes[i] = pick(window.factors[i] == ZERO, ZERO, slopes[i] * window.factors[i])
    while run.count:
        scatter(out, slopes + run.done, run.count, run.address, out.strides[0], window.codes + run.done)
        run = next_run(out, window.start, window.count, run)
