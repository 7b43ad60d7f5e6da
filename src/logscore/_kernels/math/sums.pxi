# Sums in float64, in an order that depends on the count alone, so that the width of the registers changes no bit.

cdef enum:
    SUM_LANES = 16

ctypedef fused target:
    float
    double


cdef inline void sum_in_lanes(
    const target* values, const double* weights, bint weighted, Py_ssize_t count, double* parts
) noexcept nogil:
    """Four parts of the sum of the values that fill a whole number of SUM_LANES."""
    cdef double lanes[SUM_LANES]
    cdef Py_ssize_t step, start, lane
    for lane in range(SUM_LANES):
        lanes[lane] = 0
    for step in range(count // SUM_LANES):
        start = step * SUM_LANES
        for lane in range(SUM_LANES):
            lanes[lane] += values[start + lane] * weights[start + lane] if weighted else values[start + lane]
    for lane in range(4):
        parts[lane] = (lanes[lane] + lanes[lane + 4]) + (lanes[lane + 8] + lanes[lane + 12])


cdef inline double sum_the_rest(
    double total, const target* values, const double* weights, bint weighted, Py_ssize_t count
) noexcept nogil:
    """Adds the values that `sum_in_lanes` leaves."""
    cdef Py_ssize_t i
    for i in range(count // SUM_LANES * SUM_LANES, count):
        total += values[i] * weights[i] if weighted else values[i]
    return total


cdef inline double sum_of(const target* values, const double* weights, bint weighted, Py_ssize_t count) noexcept nogil:
    cdef double parts[4]
    sum_in_lanes(values, weights, weighted, count, parts)
    return sum_the_rest(0, values, weights, weighted, count) + parts[0] + parts[1] + parts[2] + parts[3]
