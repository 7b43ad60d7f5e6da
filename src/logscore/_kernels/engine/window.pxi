# A window is the samples that one thread scores at once, with the scratch memory that takes.
from libc.math cimport log

cdef enum:
    WINDOW = 512  # most samples in a window
    PITCH = WINDOW + 16  # keeps a sample's entries in different cache sets
    # The order in which a row is summed depends on its length alone, so layout cannot change a bit.
    IN_ORDER = 48  # NARROW rows are summed in order, this many classes at a time, which bounds the rounding error
    CHUNK_BITS = 8
    CHUNK = 1 << CHUNK_BITS  # longer ones a chunk at a time, class i in lane i % LANES
    BUNDLE = 4 * CHUNK  # whose chunks are added lane by lane, before the lanes are
    SEGMENT = 16384  # bundles add up to segments, the most that is loaded at once or given to a thread
    TILE_ROWS = 256  # most long rows in a window
    TILE = CHUNK * (TILE_ROWS + 16)
    KEPT = 4 * TILE + 80  # values of a window that a pass can keep for a gradient; the excess spreads over the cache
    MARKS_BITS = 13
    MARKS = 1 << MARKS_BITS  # classes along a row that a tile of marks has words for,
    PLANES = 31  # and how many such runs of classes share those words, a bit each

# What a pass can accumulate over a row: four sums, which each formula names for itself, a least and a most.
cdef enum:
    FIRST
    SECOND
    THIRD
    FOURTH
    LEAST
    MOST
    SLOTS

cdef struct Row:
    # What a term may know about its row.
    real p_norm  # subtracted from logits, multiplied into other kinds
    real q_norm
    real pivot  # the value of the class of q that the others are measured against: its largest, or the label's
    real p_pivot  # the largest of p
    real centre  # with `nudge`, what brings the total of q near that of p
    real nudge
    real shift  # taken from the logarithm of each of q's classes
    real limit  # eps, in the form that the term needs
    Heat heat
    Held early  # what the term itself returned, if it STARTS_EARLY
    word plane  # the bit of a LISTED p that marks a class

cdef struct Rows:
    real p_norm[PITCH]
    real q_norm[PITCH]
    real pivot[PITCH]
    real p_pivot[PITCH]
    real centre[PITCH]
    real nudge[PITCH]
    real shift[PITCH]
    real limit[PITCH]

cdef struct Tile:
    const real* data
    Py_ssize_t pitch  # between rows when lanes run along them, else between classes
    Py_ssize_t lane_step  # 1, unless the pass gathers
    # Memory that is needed next, for a pass to prefetch as it computes.
    const char* ahead
    Py_ssize_t ahead_line
    Py_ssize_t ahead_step
    size_t ahead_block  # for prefetch_in_streams
    word plane  # of marks

cdef struct TileStore:
    Tile tile
    Py_ssize_t start  # the sample and class that `tile` begins with
    Py_ssize_t first_class
    Py_ssize_t classes
    Py_ssize_t converted  # classes of a long row that is kept whole
    Py_ssize_t marked  # rows, in a tile of marks

cdef struct Window:
    real values[PITCH]
    real flaws[PITCH]  # 0, or UNSETTLED where a row failed a check
    real sums[SLOTS][PITCH]
    Rows rows
    real factors[PITCH]  # of each row's gradient: 0 where it is not wanted
    real inverses[PITCH]  # with `means`, the rows' Norms
    real means[PITCH]
    int32_t codes[PITCH]
    int32_t wanted[PITCH]  # neither ignored nor of weight 0
    int32_t pending[PITCH]  # the rows that the next pass is for
    double weights[PITCH]
    real scratch[2][PITCH]  # for a formula's own use
    double wide_scratch[PITCH]
    double totals[SLOTS][PITCH]
    real partials[SLOTS][LANES * (TILE_ROWS + 16) + 16]
    real staging[TILE]
    real loaded[2][TILE]  # of p and q; like the arrays above, they start on cache lines
    real kept[2 * KEPT]  # only a gradient touches these pages
    TileStore stores[2]
    Py_ssize_t start
    Py_ssize_t count
    Py_ssize_t counted  # by a shortcut
    const Job* job
    Heat heat
    uint64_t serial  # of the job that the stores hold tiles of
    bint all_classes  # no label is IGNORED or UNKNOWN
    bint all_wanted
    bint all_pending


cdef inline void fill(real* values, Py_ssize_t count, real value) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        values[i] = value


cdef inline Window* window_of(const Job* job, int thread) noexcept nogil:
    cdef Window* window = <Window*>(job.workspaces + thread * job.workspace_size)
    if window.serial != job.serial:
        window.job, window.serial = job, job.serial
        window.heat = no_heat() if job.temperature == 1 else heat_at(job.temperature)
        window.stores[0].start = window.stores[1].start = -1
    return window


cdef inline real loss_cap(const Job* job) noexcept nogil:
    """Raising a probability to eps caps its loss."""
    return <real>-log(job.eps) if job.eps > 0 else INF


cdef struct Holding:
    # What lies between the two halves of a formula. Only if these are separate local arrays does gcc see that
    # they overlap nothing, and keep sums in registers.
    real* a
    real* b
    real* c
    real* d
    real* e


cdef inline void hold(Holding* holding, Py_ssize_t i, Held held, int fields) noexcept nogil:
    if fields > 0:
        holding.a[i], holding.b[i] = held.a, held.b
    if fields > 2:
        holding.c[i] = held.c
    if fields > 3:
        holding.d[i] = held.d
    if fields > 4:
        holding.e[i] = held.e


cdef inline Held held_at(const Holding* holding, Py_ssize_t i) noexcept nogil:
    return Held(holding.a[i], holding.b[i], holding.c[i], holding.d[i], holding.e[i])


cdef inline bint is_trusted(const Job* job, const Operand* operand) noexcept nogil:
    """Whether rows are taken to sum to exactly 1."""
    return operand.kind == PROBS and not job.check
