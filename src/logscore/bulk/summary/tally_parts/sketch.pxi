# Quantiles. A value's bucket is its sign, exponent and first six binary places, so the middle of the bucket is within
# 1/128 of the value, and sketches merge by adding their buckets.
# Needs moments.

cdef enum:
    BUCKET_SHIFT = 46
    OCTAVE = 64
    SPARSE_BUCKETS = 64 * OCTAVE
    NEGATIVE_BUCKETS = 1 << 17
    INFINITE_BUCKET = 2047 * OCTAVE

cdef struct Buckets:
    double* weights
    size_t low
    size_t size

cdef struct Sketch:
    Buckets by_sign[2]
    double zero
    double infinite


cdef inline size_t bucket_of(double x) noexcept nogil:
    return bits_of(x) >> BUCKET_SHIFT


cdef inline double middle_of(size_t bucket) noexcept nogil:
    return from_bits((2 * <uint64_t>bucket + 1) << (BUCKET_SHIFT - 1))


cdef bint add_outside(Sketch* sketch, size_t bucket, double weight) noexcept nogil:
    """For a value that no bucket is ready for. False if memory ran out."""
    cdef Buckets* buckets = &sketch.by_sign[bucket // NEGATIVE_BUCKETS]
    cdef size_t magnitude = bucket % NEGATIVE_BUCKETS, i
    if magnitude >= INFINITE_BUCKET:
        sketch.infinite += weight
        return True
    cdef size_t low = bucket - min(magnitude - 1, <size_t>4 * OCTAVE)
    cdef size_t high = bucket + min(INFINITE_BUCKET - magnitude, <size_t>4 * OCTAVE)
    if buckets.size:
        low, high = min(low, buckets.low), max(high, buckets.low + buckets.size)
    cdef double* weights = <double*>calloc(high - low, sizeof(double))
    if weights == NULL:
        return False
    for i in range(buckets.size):
        if buckets.weights[i] != 0:  # pages that stay untouched cost nothing
            weights[buckets.low - low + i] = buckets.weights[i]
    free(buckets.weights)
    buckets[0] = Buckets(weights, low, high - low)
    weights[bucket - low] += weight
    return True


cdef inline double* weight_at(Sketch* sketch, double x) noexcept nogil:
    """NULL if no bucket is ready. `add_outside` moves the buckets."""
    cdef size_t bucket = bucket_of(x)
    cdef Buckets* buckets = &sketch.by_sign[bucket // NEGATIVE_BUCKETS]
    if likely(bucket - buckets.low < buckets.size):
        return buckets.weights + (bucket - buckets.low)
    if bucket % NEGATIVE_BUCKETS == 0:
        return &sketch.zero
    return NULL


cdef inline bint add_value(Sketch* sketch, double x, double weight) noexcept nogil:
    cdef double* place = weight_at(sketch, x)
    if place == NULL:
        return add_outside(sketch, bucket_of(x), weight)
    place[0] += weight
    return True


cdef inline void count_into(
    const Buckets* buckets, const double* x, const double* w, bint weighted, Py_ssize_t count
) noexcept nogil:
    cdef double* weights = <double*>(<size_t>buckets.weights - buckets.low * sizeof(double))
    cdef Py_ssize_t step, lane, i
    for step in range(count // LANES):
        for lane in range(LANES):
            i = step * LANES + lane
            weights[bucket_of(x[i])] += w[i] if weighted else 1
    for i in range(count // LANES * LANES, count):
        weights[bucket_of(x[i])] += w[i] if weighted else 1


cdef inline bint add_values(
    Sketch* sketch, const double* x, const double* w, Py_ssize_t count, const Moments* moments
) noexcept nogil:
    cdef Buckets known = sketch.by_sign[0]
    cdef bint done = True
    cdef Py_ssize_t i
    if (
        bucket_of(moments.least) - known.low < known.size
        and bucket_of(moments.most) - known.low < known.size
        and moments.total == moments.total  # a NaN would be missed by the least and the most
    ):
        if w == NULL:
            count_into(&known, x, NULL, False, count)
        else:
            count_into(&known, x, w, True, count)
        return True
    for i in range(count):
        done &= add_value(sketch, x[i], 1 if w == NULL else w[i])
    return done


cdef inline Py_ssize_t list_bucket(double* pairs, Py_ssize_t listed, double value, double weight) noexcept nogil:
    if weight != 0 and pairs != NULL:
        pairs[2 * listed], pairs[2 * listed + 1] = value, weight
    return listed + (weight != 0)


cdef Py_ssize_t list_buckets(const Sketch* sketch, double* pairs) noexcept nogil:
    """Counts the buckets in use, and writes each one's value and weight in rising order unless `pairs` is NULL."""
    cdef Buckets positive = sketch.by_sign[0], negative = sketch.by_sign[1]
    cdef Py_ssize_t listed = 0, i
    for i in range(<Py_ssize_t>negative.size - 1, -1, -1):
        listed = list_bucket(pairs, listed, middle_of(negative.low + i), negative.weights[i])
    listed = list_bucket(pairs, listed, 0, sketch.zero)
    for i in range(<Py_ssize_t>positive.size):
        listed = list_bucket(pairs, listed, middle_of(positive.low + i), positive.weights[i])
    return list_bucket(pairs, listed, INFINITY, sketch.infinite)


cdef int add_buckets(Sketch* sketch, const double[:, ::1] pairs) except -1:
    cdef Py_ssize_t i
    for i in range(pairs.shape[0]):
        if not add_value(sketch, pairs[i, 0], pairs[i, 1]):
            raise MemoryError()
    return 0


cdef bint add_sketch(Sketch* sketch, const Sketch* other) noexcept nogil:
    """False if memory ran out."""
    cdef Buckets added
    cdef size_t sign, i
    cdef double* weights
    for sign in range(2):
        added = other.by_sign[sign]
        while added.size and added.weights[0] == 0:
            added = Buckets(added.weights + 1, added.low + 1, added.size - 1)
        while added.size and added.weights[added.size - 1] == 0:
            added.size -= 1
        if not added.size:
            continue
        for i in range(2):  # makes room at both ends
            if not add_value(sketch, middle_of(added.low + i * (added.size - 1)), 0):
                return False
        weights = weight_at(sketch, middle_of(added.low))
        for i in range(added.size):
            if added.size < SPARSE_BUCKETS or added.weights[i] != 0:  # pages that stay untouched cost nothing
                weights[i] += added.weights[i]
    sketch.zero += other.zero
    sketch.infinite += other.infinite
    return True


cdef buckets_of(const Sketch* sketch):
    cdef cnp.ndarray pairs = np.empty((list_buckets(sketch, NULL), 2))
    list_buckets(sketch, <double*>pairs.data)
    return pairs


def quantiles(const double[:, ::1] pairs, levels, bint weighted, double least, double most):
    """As numpy.quantile: linear between samples, or the inverse of the distribution function if weighted."""
    cdef Py_ssize_t last = pairs.shape[0] - 1, at = 0, i
    cdef double total = 0, reached = pairs[0, 1], level, rank, value, above, part
    for i in range(last + 1):
        total += pairs[i, 1]
    found = {}
    for level in levels:
        # The allowance keeps rounding from deciding a tie between two weighted samples.
        rank = level * total * (1 - 1e-12) if weighted else floor(level * (total - 1)) + 1
        while reached < rank and at < last:
            at += 1
            reached += pairs[at, 1]
        value = least if level == 0 else most if level == 1 else at_least(least, at_most(most, pairs[at, 0]))
        part = 0 if weighted else level * (total - 1) - (rank - 1)
        if part > 0 and reached == rank and at < last:
            above = at_most(most, pairs[at + 1, 0])
            value += part * (above - value)
        found[level] = value
    return found
