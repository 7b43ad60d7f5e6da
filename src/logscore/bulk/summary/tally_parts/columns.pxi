# Reads per-sample arrays a tile at a time, as float64.

cdef enum:
    TILE = 1024
    TASK = 8192  # samples
    MOST_COLUMNS = 8

cpdef enum Role:
    SUMMED = 0
    SPREAD = 1  # also has a standard error, a least and a most
    SKETCHED = 2  # also has quantiles; needs SPREAD
    RANKED = 4  # its largest values are the worst samples; needs SPREAD
    SQUARED = 8  # each value is squared first
    LOG_ODDS = 16  # each value is turned into a probability first
    ZERO_OR_ONE = 32  # unless it is a float

cdef struct Column:
    const char* data  # NULL: not given
    Dtype dtype
    int role
    int offset  # of its statistics in a row

cdef struct Selection:
    Py_ssize_t start
    const uint16_t* order  # places after `start`, or NULL for consecutive samples
    Py_ssize_t count

cdef struct Runs:
    # As in runs.py.
    const int32_t* groups
    const int32_t* starts  # NULL: there is one run
    const int32_t* origins  # NULL: each sample is in its own place
    const int32_t* codes
    const uint8_t* kept  # NULL: all
    Py_ssize_t count
    Py_ssize_t samples

cdef struct Piece:
    # The part of a run that lies in a selection.
    Py_ssize_t run
    Py_ssize_t first
    Py_ssize_t count

cdef struct Loaded:
    # A selection's values in every column.
    const double* values[MOST_COLUMNS]  # NULL for a column that is held as `truths`
    const uint8_t* truths
    const double* weights
    double tiles[MOST_COLUMNS + 1][TILE]
    uint8_t happened[TILE]

cdef int32_t ONLY_GROUP = 0

ctypedef fused stored:
    float
    double
    int8_t
    int32_t
    int64_t


cdef cnp.ndarray read_column(Column* column, values, Py_ssize_t count):
    """Returns the array that owns the column's data."""
    cdef cnp.ndarray array = values
    cdef int number = cnp.PyArray_TYPE(array)
    if array.size != count:
        raise ValueError(f"a column has {array.size} values for {count} samples")
    column.dtype = (
        FLOAT32 if number == cnp.NPY_FLOAT else
        BOOL if number == cnp.NPY_BOOL else
        INT8 if number in (cnp.NPY_INT8, cnp.NPY_UINT8) and column.role & ZERO_OR_ONE else
        INT32 if number == cnp.NPY_INT32 else
        INT64 if number == cnp.NPY_INT64 else
        FLOAT64
    )
    array = cnp.PyArray_FROM_OTF(
        array, cnp.NPY_DOUBLE if column.dtype == FLOAT64 else number, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    )
    column.data = array.data
    return array


cdef const void* data_of(array, int dtype) except? NULL:
    if array is None:
        return NULL
    if cnp.PyArray_TYPE(<cnp.ndarray?>array) != dtype or not cnp.PyArray_ISCARRAY_RO(array):
        raise TypeError(f"an array of runs is not contiguous, or has the type {array.dtype}")
    return cnp.PyArray_DATA(array)


cdef Runs read_runs(given, Py_ssize_t samples) except *:
    cdef Runs runs
    runs.groups = &ONLY_GROUP if given.groups is None else <const int32_t*>data_of(given.groups, cnp.NPY_INT32)
    runs.starts = <const int32_t*>data_of(given.starts, cnp.NPY_INT32)
    runs.origins = <const int32_t*>data_of(given.origins, cnp.NPY_INT32)
    runs.codes = <const int32_t*>data_of(given.codes, cnp.NPY_INT32)
    runs.kept = <const uint8_t*>data_of(given.kept, cnp.NPY_UINT8)
    runs.count = 1 if runs.starts == NULL else len(given.starts) - 1
    runs.samples = samples if runs.starts == NULL else runs.starts[runs.count]
    return runs


cdef inline Piece first_piece(const Runs* runs, Py_ssize_t start) noexcept nogil:
    """Of no samples, in the run that holds this one."""
    cdef Py_ssize_t low = 0, high = runs.count - 1, middle
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if runs.starts[middle] <= start else (low, middle - 1)
    return Piece(low, 0, 0)


cdef inline bint next_piece(const Runs* runs, Selection chosen, Piece* piece) noexcept nogil:
    """False after the selection's last, and then ready for the selection that follows it."""
    piece.first, piece.count = piece.first + piece.count, chosen.count
    if piece.first == chosen.count:
        piece.first = piece.count = 0
        return False
    if runs.starts != NULL:
        while runs.starts[piece.run + 1] <= chosen.start + piece.first:
            piece.run += 1
        piece.count = min(runs.starts[piece.run + 1] - chosen.start, chosen.count) - piece.first
    return True


cdef int check_groups(const int32_t[::1] groups, Py_ssize_t count, Py_ssize_t below) except -1:
    cdef Py_ssize_t i
    if groups.shape[0] != count:
        raise ValueError(f"there are places for {groups.shape[0]} groups, but {count} groups")
    for i in range(count):
        if not 0 <= groups[i] < below:
            raise ValueError(f"a group is not among the {below} that there are")
    return 0


cdef int check_memory(bint was_enough) except -1:
    if not was_enough:
        raise MemoryError()
    return 0


cdef const char* records_in(cnp.ndarray records, dtype) except NULL:
    if records.ndim != 1 or (<object>records).dtype != dtype or not cnp.PyArray_ISCARRAY_RO(records):
        raise ValueError(f"these are not records of {', '.join(dtype.names)}")
    return records.data


cdef inline Selection select_kept(
    const uint8_t* kept, Py_ssize_t start, Py_ssize_t count, uint16_t* order
) noexcept nogil:
    """Of at most a tile of samples."""
    cdef Py_ssize_t listed = 0, i
    if kept == NULL:
        return Selection(start, NULL, count)
    for i in range(count):
        order[listed] = i
        listed += kept[start + i] != 0
    return Selection(start, NULL, count) if listed == count else Selection(start, order, listed)


cdef inline Py_ssize_t place_of(Selection chosen, Py_ssize_t i) noexcept nogil:
    return chosen.start + (i if chosen.order == NULL else chosen.order[i])


cdef inline void convert(const stored* source, Selection chosen, double* tile) noexcept nogil:
    cdef Py_ssize_t i
    source += chosen.start
    if chosen.order == NULL:
        for i in range(chosen.count):
            tile[i] = <double>source[i]
    else:
        # Unrolled, since a compiler's own vector gather is slower.
        for i in range(0, chosen.count - 1, 2):
            tile[i], tile[i + 1] = source[chosen.order[i]], source[chosen.order[i + 1]]
        if chosen.count:
            tile[chosen.count - 1] = source[chosen.order[chosen.count - 1]]


cdef inline double exp_of(double x) noexcept nogil:
    """For x <= 0."""
    return scaled_exp(x, SCALE_BITS) * (1 / SCALE)


cdef void to_probabilities(double* tile, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef double odds
    for i in range(count):
        odds = exp_of(-fabs(tile[i]))
        tile[i] = pick(tile[i] > 0, 1, odds) / (1 + odds)


cdef inline Py_ssize_t size_of(Dtype dtype) noexcept nogil:
    return 8 if dtype in (FLOAT64, INT64) else 4 if dtype in (FLOAT32, INT32) else 1


cdef inline bint to_bytes(const stored* labels, Py_ssize_t count, uint8_t* happened) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint8_t other = 0
    for i in range(count):
        happened[i] = labels[i] == 1
        other |= (labels[i] != 1) & (labels[i] != 0)
    return not other


cdef bint are_outcomes(const Column* column, Selection chosen, uint8_t* happened) noexcept nogil:
    """Of consecutive labels. False unless every one is 0 or 1."""
    cdef Dtype dtype = column.dtype
    cdef const char* labels = column.data + chosen.start * size_of(dtype)
    return (
        to_bytes(<const double*>labels, chosen.count, happened) if dtype == FLOAT64 else
        to_bytes(<const float*>labels, chosen.count, happened) if dtype == FLOAT32 else
        to_bytes(<const int64_t*>labels, chosen.count, happened) if dtype == INT64 else
        to_bytes(<const int32_t*>labels, chosen.count, happened) if dtype == INT32 else
        to_bytes(<const int8_t*>labels, chosen.count, happened)
    )


def as_outcomes(labels):
    """As truth values, if they are all 0 or 1."""
    cdef Column column = Column(NULL, FLOAT64, ZERO_OR_ONE, 0)
    cdef cnp.ndarray owner = read_column(&column, labels, labels.size), outcomes = np.empty(labels.shape, bool)
    cdef Py_ssize_t count = owner.size
    with nogil:
        are_hard = are_outcomes(&column, Selection(0, NULL, count), <uint8_t*>outcomes.data)
    return outcomes if are_hard else labels


cdef inline int32_t count_ones(const uint8_t* truths, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint16_t ones = 0
    for i in range(count):
        ones += truths[i] != 0
    return ones


cdef const double* load(const Column* column, Selection chosen, double* tile) noexcept nogil:
    cdef Py_ssize_t i
    if column.data == NULL:
        return NULL
    if column.dtype == FLOAT64:
        if chosen.order == NULL and not column.role & (SQUARED | LOG_ODDS):
            return <const double*>column.data + chosen.start
        convert(<const double*>column.data, chosen, tile)
    elif column.dtype == FLOAT32:
        convert(<const float*>column.data, chosen, tile)
    elif column.dtype == INT32:
        convert(<const int32_t*>column.data, chosen, tile)
    elif column.dtype == INT64:
        convert(<const int64_t*>column.data, chosen, tile)
    else:
        convert(<const int8_t*>column.data, chosen, tile)
    if column.dtype == BOOL:  # True may be stored as any byte but 0
        for i in range(chosen.count):
            tile[i] = 1.0 if tile[i] != 0 else 0.0
    if column.role & SQUARED:
        for i in range(chosen.count):
            tile[i] *= tile[i]
    if column.role & LOG_ODDS:
        to_probabilities(tile, chosen.count)
    return tile
