# A row holds the sums of one group. Deviations are taken from the row's own mean, so that nothing cancels, and weights
# as shares u of the row's weight, so that their squares stay in range.

cdef enum:
    SUM_LANES = 16

cdef struct Head:
    double count
    double weight
    double concentration  # sum of u^2

cdef struct Moments:
    double total  # sum of w x
    double infinite  # samples
    # The rest exist in SPREAD columns only.
    double first  # sum of u^2 (x - mean)
    double second  # sum of u^2 (x - mean)^2
    double least
    double most

cdef struct Layout:
    Column columns[MOST_COLUMNS]
    Column weights
    int count
    int width  # of a row, in doubles


cdef inline double sum_of_lanes(const double* lanes) noexcept nogil:
    cdef double part[4]
    cdef int lane
    for lane in range(4):
        part[lane] = (lanes[lane] + lanes[lane + 4]) + (lanes[lane + 8] + lanes[lane + 12])
    return (part[0] + part[2]) + (part[1] + part[3])


cdef inline double total_of(const double* x, const double* w, bint weighted, Py_ssize_t count) noexcept nogil:
    cdef double lanes[SUM_LANES]
    cdef Py_ssize_t step, lane, i
    for lane in range(SUM_LANES):
        lanes[lane] = 0
    for step in range(count // SUM_LANES):
        for lane in range(SUM_LANES):
            i = step * SUM_LANES + lane
            lanes[lane] += x[i] * w[i] if weighted else x[i]
    cdef double total = sum_of_lanes(lanes)
    for i in range(count // SUM_LANES * SUM_LANES, count):
        total += x[i] * w[i] if weighted else x[i]
    return total


cdef inline void find_spread(
    Moments* moments, const double* x, const double* u, bint weighted, Py_ssize_t count, double mean
) noexcept nogil:
    cdef double firsts[LANES]
    cdef double seconds[LANES]
    cdef double lows[LANES]
    cdef double highs[LANES]
    cdef Py_ssize_t step, lane, i
    cdef double deviation, first = 0, second = 0, least = INFINITY, most = -INFINITY
    for lane in range(LANES):
        firsts[lane], seconds[lane], lows[lane], highs[lane] = 0, 0, INFINITY, -INFINITY
    for step in range(count // LANES):
        for lane in range(LANES):
            i = step * LANES + lane
            deviation = (x[i] - mean) * u[i] if weighted else x[i] - mean
            firsts[lane] += deviation * u[i] if weighted else deviation
            seconds[lane] += deviation * deviation
            lows[lane], highs[lane] = at_most(lows[lane], x[i]), at_least(highs[lane], x[i])
    for lane in range(LANES):
        first, second = first + firsts[lane], second + seconds[lane]
        least, most = at_most(least, lows[lane]), at_least(most, highs[lane])
    for i in range(count // LANES * LANES, count):
        deviation = (x[i] - mean) * u[i] if weighted else x[i] - mean
        first += deviation * u[i] if weighted else deviation
        second += deviation * deviation
        least, most = at_most(least, x[i]), at_least(most, x[i])
    if not weighted:
        first, second = first / (count * count), second / (count * count)
    moments.first, moments.second, moments.least, moments.most = first, second, least, most


cdef inline void measure_weights(Head* head, const double* w, Py_ssize_t count, double* u) noexcept nogil:
    cdef Py_ssize_t i
    cdef double scale
    head[0] = Head(count, count, 1.0 / count)
    if w != NULL:
        head.weight = total_of(w, NULL, False, count)
        scale = at_most(1 / head.weight, LARGEST)
        for i in range(count):
            u[i] = w[i] * scale
        head.concentration = total_of(u, u, True, count)


cdef inline void measure(
    Moments* moments, int role, const double* x, const double* w, const double* u, const Head* head
) noexcept nogil:
    cdef Py_ssize_t count = <Py_ssize_t>head.count, i
    moments.total = total_of(x, NULL, False, count) if w == NULL else total_of(x, w, True, count)
    moments.infinite = 0
    if not fabs(moments.total) < INFINITY:
        for i in range(count):
            moments.infinite += fabs(x[i]) == INFINITY
    if role & SPREAD and w == NULL:
        find_spread(moments, x, NULL, False, count, moments.total / head.weight)
    elif role & SPREAD:
        find_spread(moments, x, u, True, count, moments.total / head.weight)


cdef inline void measure_one(Moments* moments, int role, double x, double w) noexcept nogil:
    moments.total, moments.infinite = x * w, fabs(x) == INFINITY
    if role & SPREAD:
        moments.first, moments.second, moments.least, moments.most = 0, 0, x, x


cdef inline void merge_row(const Layout* layout, double* row, const double* other) noexcept nogil:
    cdef Head a = (<Head*>row)[0], b = (<const Head*>other)[0]
    if b.count == 0:
        return
    if a.count == 0:
        memcpy(row, other, layout.width * sizeof(double))
        return
    cdef double weight = a.weight + b.weight, mean, move_a, move_b
    cdef double scale_a = a.weight / weight, scale_b = b.weight / weight, first_a, first_b
    cdef Moments* into
    cdef const Moments* added
    cdef int column
    scale_a, scale_b = scale_a * scale_a, scale_b * scale_b
    (<Head*>row)[0] = Head(a.count + b.count, weight, scale_a * a.concentration + scale_b * b.concentration)
    for column in range(layout.count):
        into = <Moments*>(row + layout.columns[column].offset)
        added = <const Moments*>(other + layout.columns[column].offset)
        if layout.columns[column].role & SPREAD:
            mean = (into.total + added.total) / weight
            move_a, move_b = into.total / a.weight - mean, added.total / b.weight - mean
            first_a, first_b = into.first + move_a * a.concentration, added.first + move_b * b.concentration
            into.second = (
                scale_a * (into.second + move_a * (into.first + first_a))
                + scale_b * (added.second + move_b * (added.first + first_b))
            )
            into.first = scale_a * first_a + scale_b * first_b
            into.least, into.most = at_most(into.least, added.least), at_least(into.most, added.most)
        into.total += added.total
        into.infinite += added.infinite
