# Quantiles. A value's cell is its sign, exponent and first six binary places, so the middle of the cell is within
# 1/128 of the value, and sketches merge by adding their cells. A tally's sketches lie side by side in one histogram.
# Needs columns, histogram.

cdef enum:
    CELL_SHIFT = 46
    NEGATIVE_CELLS = 1 << 17
    SKETCH_CELLS = 2 * NEGATIVE_CELLS
    INFINITE_CELL = 2047 * PAGE
    MOST_SKETCHES = 2
    MOST_SKETCH_BYTES = 1 << 27  # for the groups' own; beyond it, they are pooled


cdef void add_to_sketch(
    Histogram* sketches, size_t group, uint32_t sketch, const double* x, const double* w, Py_ssize_t count
) noexcept nogil:
    cdef uint32_t cells[TILE]
    cdef Py_ssize_t i
    for i in range(count):
        cells[i] = <uint32_t>(bits_of(x[i]) >> CELL_SHIFT) + sketch * SKETCH_CELLS
    add_to_cells(sketches, group, cells, w, NULL, False, count)


cdef inline double middle_of(uint64_t cell) noexcept nogil:
    if cell % NEGATIVE_CELLS >= INFINITE_CELL:
        return INFINITY
    return from_bits((2 * (cell % SKETCH_CELLS) + 1) << (CELL_SHIFT - 1)) if cell % NEGATIVE_CELLS else 0


def sketches_in(entries, int group, int sketches):
    """Each of a group's sketches as (value, weight) pairs, in rising order."""
    cdef Py_ssize_t count, first = 0, negative, end, i, place
    cdef const Entry* listed = entries_in(entries, group, &count)
    cdef double* pairs
    cdef int sketch
    found = []
    for sketch in range(sketches):
        negative = first
        while negative < count and listed[negative].cell < sketch * SKETCH_CELLS + NEGATIVE_CELLS:
            negative += 1
        end = negative
        while end < count and listed[end].cell < (sketch + 1) * SKETCH_CELLS:
            end += 1
        found.append(np.empty((end - first, 2)))
        pairs = <double*>cnp.PyArray_DATA(found[sketch])
        for i in range(first, end):
            place = end - 1 - i if i >= negative else end - negative + i - first
            pairs[2 * place], pairs[2 * place + 1] = middle_of(listed[i].cell), listed[i].sum
        first = end
    return found


def cells_of(values, int sketch):
    return (np.ascontiguousarray(values, float).view(np.uint64) >> <int>CELL_SHIFT) + sketch * SKETCH_CELLS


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
