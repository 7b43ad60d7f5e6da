# A row holds the sums of one group. Deviations are taken from the row's own mean, so that nothing cancels, and weights
# as shares u of the row's weight, so that their squares stay in range.
# Sums that would still leave float64's range are held in a *rescaled* form, which merges slowly: `total` is then
# the mean, `first` a quarter of its sum, and `second` a quarter of its sum's square root.
# Needs columns.

cdef enum:
    RESCALED = -1  # in place of the count of infinite samples, which is 0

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

cdef struct Estimate:
    double mean
    double error
    double infinite
    double least
    double most

cdef struct Layout:
    Column columns[MOST_COLUMNS]
    Column weights
    int count
    int width  # of a row, in doubles


cdef inline double total_of(const double* x, const double* w, bint weighted, Py_ssize_t count) noexcept nogil:
    cdef double parts[4]
    sum_in_lanes(x, w, weighted, count, parts)
    return sum_the_rest((parts[0] + parts[2]) + (parts[1] + parts[3]), x, w, weighted, count)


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
        scale = 1 / head.weight
        for i in range(count):
            u[i] = w[i] * scale
        for i in range(0 if scale < INFINITY else count):
            u[i] = w[i] / head.weight
        head.concentration = total_of(u, u, True, count)


cdef inline bint is_out_of_range(const Moments* moments, int role, double weight) noexcept nogil:
    """Whether plain sums of finite samples have overflowed, or lost digits to tiny weights."""
    cdef double size = fabs(moments.total)
    cdef bint fits = size < INFINITY and (weight > 1e-20 or size > 1e-290)
    return moments.infinite == 0 and not (fits and (not role & SPREAD or moments.second < INFINITY))


cdef void measure(
    Moments* moments, int role, const double* x, const double* w, const double* u, const Head* head
) noexcept nogil:
    cdef Py_ssize_t count = <Py_ssize_t>head.count, i
    cdef Head so_far = Head(0, 0, 0)
    moments.total = total_of(x, NULL, False, count) if w == NULL else total_of(x, w, True, count)
    moments.infinite = 0
    if not fabs(moments.total) < INFINITY:
        for i in range(count):
            moments.infinite += fabs(x[i]) == INFINITY
    if role & SPREAD and w == NULL:
        find_spread(moments, x, NULL, False, count, moments.total / head.weight)
    elif role & SPREAD:
        find_spread(moments, x, u, True, count, moments.total / head.weight)
    if is_out_of_range(moments, role, head.weight):
        for i in range(count):
            add_one(moments, &so_far, role, x[i], 1 if w == NULL else w[i])


cdef inline void measure_one(Moments* moments, int role, double x, double w) noexcept nogil:
    moments.total, moments.infinite = x * w, fabs(x) == INFINITY
    if role & SPREAD:
        moments.first, moments.second, moments.least, moments.most = 0, 0, x, x
    if not likely(not is_out_of_range(moments, role, w)):
        moments.total, moments.infinite = x, RESCALED


cdef void add_one(Moments* moments, Head* head, int role, double x, double w) noexcept nogil:
    """The slow way, which nothing can overflow."""
    cdef Moments own
    measure_one(&own if head.count else moments, role, x, w)
    if head.count:
        merge_moments(moments, &own, role, head[0], Head(1, w, 1))
    head[0] = merged_head(head[0], Head(1, w, 1))


cdef inline Head merged_head(Head a, Head b) noexcept nogil:
    cdef double weight = a.weight + b.weight
    cdef double share_a = a.weight / weight, share_b = b.weight / weight
    return Head(a.count + b.count, weight, share_a * share_a * a.concentration + share_b * share_b * b.concentration)


cdef inline Moments rescaled(const Moments* moments, int role, double weight) noexcept nogil:
    cdef bint is_plain = moments.infinite != RESCALED
    cdef Moments own = Moments(moments.total / weight if is_plain else moments.total, moments.infinite, 0, 0, 0, 0)
    if role & SPREAD:
        own.first = moments.first / 4 if is_plain else moments.first
        own.second = sqrt(at_least(moments.second, 0)) / 4 if is_plain else moments.second
    return own


cdef inline void move_centre(Moments* own, double concentration, double mean) noexcept nogil:
    """Takes the deviations of rescaled moments from another mean."""
    cdef double move = own.total / 4 - mean / 4
    cdef double size = at_least(at_least(own.second, fabs(move)), 1e-300)
    cdef double root = own.second / size, step = move / size
    own.second = size * sqrt(at_least(root * root + step * (2 * (own.first / size) + step * concentration), 0))
    own.first += move * concentration


cdef void merge_rescaled(Moments* into, const Moments* added, int role, Head a, Head b) noexcept nogil:
    cdef Moments x = rescaled(into, role, a.weight), y = rescaled(added, role, b.weight)
    cdef double share_a = a.weight / (a.weight + b.weight), share_b = b.weight / (a.weight + b.weight)
    cdef double infinite = at_least(x.infinite, 0) + at_least(y.infinite, 0)
    if infinite or x.total != x.total or y.total != y.total:
        into.total, into.infinite = x.total + y.total, infinite
        return
    # Rounding must not carry the mean past either part's.
    cdef double mean = at_most(share_a * x.total + share_b * y.total, at_least(x.total, y.total))
    into.total, into.infinite = at_least(mean, at_most(x.total, y.total)), RESCALED
    if role & SPREAD:
        move_centre(&x, a.concentration, into.total)
        move_centre(&y, b.concentration, into.total)
        into.first = share_a * (share_a * x.first) + share_b * (share_b * y.first)
        into.second = hypot(share_a * x.second, share_b * y.second)


cdef inline void merge_moments(Moments* into, const Moments* added, int role, Head a, Head b) noexcept nogil:
    cdef double weight = a.weight + b.weight, mean, move_a, move_b, first_a, first_b
    cdef double scale_a = a.weight / weight, scale_b = b.weight / weight
    cdef Moments both = Moments(into.total + added.total, into.infinite + added.infinite, 0, 0, 0, 0)
    scale_a, scale_b = scale_a * scale_a, scale_b * scale_b
    if role & SPREAD:
        mean = both.total / weight
        move_a, move_b = into.total / a.weight - mean, added.total / b.weight - mean
        first_a, first_b = into.first + move_a * a.concentration, added.first + move_b * b.concentration
        both.second = (
            scale_a * (into.second + move_a * (into.first + first_a))
            + scale_b * (added.second + move_b * (added.first + first_b))
        )
        both.first = scale_a * first_a + scale_b * first_b
        into.least, into.most = at_most(into.least, added.least), at_least(into.most, added.most)
    if not likely(at_most(into.infinite, added.infinite) != RESCALED and not is_out_of_range(&both, role, weight)):
        merge_rescaled(into, added, role, a, b)
        return
    into.total, into.infinite = both.total, both.infinite
    if role & SPREAD:
        into.first, into.second = both.first, both.second


cdef void merge_row(const Layout* layout, double* row, const double* other) noexcept nogil:
    cdef Head a = (<Head*>row)[0], b = (<const Head*>other)[0]
    cdef const Column* column
    cdef int i
    if b.count == 0:
        return
    if a.count == 0:
        memcpy(row, other, layout.width * sizeof(double))
        return
    (<Head*>row)[0] = merged_head(a, b)
    for i in range(layout.count):
        column = &layout.columns[i]
        merge_moments(<Moments*>(row + column.offset), <const Moments*>(other + column.offset), column.role, a, b)


cdef Estimate estimate_of(const Head* head, const Moments* moments, int role) noexcept nogil:
    cdef bint is_plain = moments.infinite != RESCALED
    cdef double mean = moments.total / head.weight if is_plain else moments.total
    cdef double bessel = head.count / (head.count - 1), error = NAN
    if not role & SPREAD:
        return Estimate(mean, NAN, at_least(moments.infinite, 0), NAN, NAN)
    if head.count > 1 and fabs(mean) < INFINITY:
        error = sqrt(bessel * at_least(moments.second, 0)) if is_plain else 4 * sqrt(bessel) * moments.second
        error = 0 if moments.least == moments.most else error
    return Estimate(mean, error, at_least(moments.infinite, 0), moments.least, moments.most)
