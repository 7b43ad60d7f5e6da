# How often things happen when they are given a probability p. A bin holds 1/32 of an octave of the lesser of p and
# 1 - p, so it suits rates near 0 or 1 as well as even odds. Bins are numbered in the order of p.
# Needs columns, histogram, block.

cdef enum:
    BIN_SHIFT = 47
    UPPER_BINS = 1 << 15  # the first of those above one half
    OCTAVE_BINS = PAGE // 2  # a bin has two cells: a weight, and that times the lesser probability
    MOST_CALIBRATION_BYTES = 1 << 26  # for the groups' own; beyond it, they are pooled
    RELIABILITY_BINS = 20
    SHORT_TILE = 256  # so that the next ones can be fetched during one

cdef enum:
    # An octave has a page for each. The first four come in pairs, for outcomes 0 and 1.
    UNWEIGHTED = 0  # their weights are counts too
    WEIGHTED = 2  # or soft
    COUNTED = 4  # how many samples are WEIGHTED
    CHANNELS = 5

cdef struct Shard:
    Histogram bins
    double* hits  # once the bins are pooled: each group's weight of wrong predictions, and of right ones

cdef struct Forecasts:
    Column predicted
    Column observed
    Column weights
    Runs runs
    Py_ssize_t groups
    Py_ssize_t task_size
    Shard* shards  # one for each task
    bint of_top_class  # outcome 1 means that the prediction was right

cdef struct Bin:
    double count
    double weight
    double predicted  # times the weight, as are the next two
    double happened
    double other


cdef inline uint32_t cell_of(uint32_t number) noexcept nogil:
    return number // OCTAVE_BINS * CHANNELS * PAGE + number % OCTAVE_BINS * 2


cdef inline bint is_upper(size_t key) noexcept nogil:
    return key >= UPPER_BINS // OCTAVE_BINS * CHANNELS


cdef inline bint is_hit(size_t key, bint of_top_class) noexcept nogil:
    return key % CHANNELS % 2 == (of_top_class or is_upper(key))


cdef void add_hits(double* hits, const Histogram* bins, const int32_t* groups, bint of_top_class) noexcept nogil:
    """Group g of the bins is `groups[g]` in `hits`, or g without `groups`."""
    cdef Py_ssize_t key, group, page, place, i
    for key in range(PAGE_KEYS if bins.rows else 0):
        for group in range(<Py_ssize_t>1 << bins.group_bits if bins.row_of[key] and key % CHANNELS != COUNTED else 0):
            page = entry_for(bins, key, group)[0]
            for i in range(OCTAVE_BINS if page else 0):
                place = 2 * (group if groups == NULL else groups[group]) + is_hit(key, of_top_class)
                hits[place] += bins.pages[page * PAGE + 2 * i]


cdef bint pool_shard(Shard* shard, Py_ssize_t groups, bint of_top_class) noexcept nogil:
    """Keeps each group's accuracy."""
    if shard.hits == NULL:
        shard.hits = <double*>calloc(2 * groups, sizeof(double))
        if shard.hits == NULL:
            return False
        add_hits(shard.hits, &shard.bins, NULL, of_top_class)
    return pool(&shard.bins)


cdef void add_outcomes(
    const Forecasts* job, Shard* shard, Selection chosen, Piece piece, const uint32_t* cells, const double* w,
    const double* lesser
) noexcept nogil:
    cdef Py_ssize_t group = job.runs.groups[piece.run], first = piece.first, i
    add_to_cells(&shard.bins, group, cells + first, NULL if w == NULL else w + first, lesser + first, True, piece.count)
    for i in range(first, first + piece.count if shard.bins.is_pooled else 0):
        if job.runs.codes != NULL:
            group = job.runs.groups[job.runs.codes[place_of(chosen, i)]]
        shard.hits[2 * group + is_hit(cells[i] >> PAGE_BITS, job.of_top_class)] += 1 if w == NULL else w[i]


cdef inline uint32_t first_cell(double lesser, double lead) noexcept nogil:
    """That of channel 0. `lead` is negative above one half."""
    cdef uint32_t top = (bits_of(fabs(lesser)) | bits_of(lead) & <uint64_t>1 << 63) >> 32
    return cell_of((top >> BIN_SHIFT - 32) % UPPER_BINS ^ (top >> 31) * (2 * UPPER_BINS - 1))


cdef inline void find_cells(const Forecasts* job, Selection chosen, double* lesser, uint32_t* cells) noexcept nogil:
    cdef double tile[SHORT_TILE]
    cdef Column raw = Column(job.predicted.data, job.predicted.dtype, SUMMED, 0)
    cdef const double* p = load(&raw, chosen, tile)
    cdef Py_ssize_t i
    if job.predicted.role & LOG_ODDS:
        for i in range(chosen.count):
            lesser[i] = -fabs(p[i])
        to_probabilities(lesser, chosen.count)
        for i in range(chosen.count):
            cells[i] = first_cell(lesser[i], 0 - p[i])
    else:
        for i in range(chosen.count):
            cells[i], lesser[i] = first_cell(at_most(p[i], 1 - p[i]), 0.5 - p[i]), at_most(p[i], 1 - p[i])


cdef inline void add_forecasts(const Forecasts* job, Shard* shard, Selection chosen, Piece* piece) noexcept nogil:
    cdef double tiles[5][SHORT_TILE]
    cdef uint32_t cells[4][SHORT_TILE]
    cdef uint8_t happened[SHORT_TILE]
    cdef double* lesser = tiles[0]
    cdef const double* w = load(&job.weights, chosen, tiles[1])
    cdef const double* y = NULL
    cdef Py_ssize_t count = chosen.count, i
    cdef bint is_hard = chosen.order == NULL and are_outcomes(&job.observed, chosen, happened)
    if not is_hard:
        y = load(&job.observed, chosen, tiles[2])
        is_hard = to_bytes(y, count, happened)
    cdef uint32_t channel = UNWEIGHTED if is_hard and w == NULL else WEIGHTED
    find_cells(job, chosen, lesser, cells[0])
    for i in range(count):
        cells[1][i] = cells[0][i] + (channel + (happened[i] if is_hard else 0)) * PAGE
    for i in range(0 if is_hard else count):  # a soft label is shared between the outcomes
        cells[2][i] = cells[1][i] + PAGE
        tiles[3][i], tiles[4][i] = (1 - y[i]) * (1 if w == NULL else w[i]), y[i] * (1 if w == NULL else w[i])
    for i in range(count if channel == WEIGHTED else 0):
        cells[3][i] = cells[0][i] + COUNTED * PAGE
    while next_piece(&job.runs, chosen, piece):
        add_outcomes(job, shard, chosen, piece[0], cells[1], w if is_hard else &tiles[3][0], lesser)
        if not is_hard:
            add_outcomes(job, shard, chosen, piece[0], cells[2], tiles[4], lesser)
        if channel == WEIGHTED:
            add_to_cells(
                &shard.bins, job.runs.groups[piece.run], cells[3] + piece.first, NULL, NULL, False, piece.count
            )


cdef void forecasts_task(void* context, int _thread, Py_ssize_t task) noexcept nogil:
    cdef const Forecasts* job = <const Forecasts*>context
    cdef uint16_t order[SHORT_TILE]
    cdef Shard* shard = job.shards + task
    cdef Py_ssize_t start = task * job.task_size, end = min(start + job.task_size, job.runs.samples)
    cdef Py_ssize_t size = size_of(job.predicted.dtype), line
    cdef Piece piece = first_piece(&job.runs, start)
    while start < end and not shard.bins.out_of_memory:
        for line in range(SHORT_TILE * size // 64):
            prefetch(job.predicted.data + (start + 2 * SHORT_TILE) * size + 64 * line)
        add_forecasts(job, shard, select_kept(job.runs.kept, start, min(SHORT_TILE, end - start), order), &piece)
        if not likely(bytes_of(&shard.bins) <= MOST_CALIBRATION_BYTES):
            shard.bins.out_of_memory |= not pool_shard(shard, job.groups, job.of_top_class)
        start += SHORT_TILE


@cython.final
cdef class Bins:
    """Each group's bins, or those of all the groups together if theirs would take too much memory."""
    cdef Shard shards[MOST_SHARDS]
    cdef Py_ssize_t groups
    cdef readonly bint of_top_class

    def __init__(self, bint of_top_class):
        self.of_top_class, self.groups = of_top_class, 1

    def __dealloc__(self):
        for shard in range(MOST_SHARDS):
            self.drop(shard)

    cdef void drop(self, int shard) noexcept:
        free_histogram(&self.shards[shard].bins)
        free(self.shards[shard].hits)
        self.shards[shard].hits = NULL

    cdef int prepare(self, Shard* shard, bint pooled) except -1:
        if pooled or self.groups > MOST_SORTED:
            check_memory(pool_shard(shard, self.groups, self.of_top_class))
        return check_memory(make_room(&shard.bins, self.groups))

    def grow(self, Py_ssize_t groups):
        cdef double* hits
        for shard in range(MOST_SHARDS if groups > self.groups else 0):
            if self.shards[shard].hits != NULL:
                hits = <double*>realloc(self.shards[shard].hits, 2 * groups * sizeof(double))
                check_memory(hits != NULL)
                memset(hits + 2 * self.groups, 0, 2 * (groups - self.groups) * sizeof(double))
                self.shards[shard].hits = hits
        self.groups = max(groups, self.groups)

    def add(self, predicted, observed, bint are_logits, weights, runs, bint is_shared, int threads):
        """`is_shared`: the summary may have several threads, whether or not it has them now."""
        cdef Forecasts job
        cdef Py_ssize_t count = predicted.size
        memset(&job, 0, sizeof(Forecasts))
        job.runs, job.groups = read_runs(runs, count), self.groups
        job.shards, job.of_top_class = self.shards, self.of_top_class
        job.predicted.role, job.observed.role = LOG_ODDS if are_logits else SUMMED, ZERO_OR_ONE
        _owners = [
            read_column(&job.predicted, predicted, count),
            read_column(&job.observed, observed, count),
            None if weights is None else read_column(&job.weights, weights, count),
        ]
        # The tasks follow the shape alone, so threads cannot change a sum. Each has its own pages and hits.
        cdef int tasks = 1, task
        while is_shared and tasks < MOST_SHARDS and 2 * tasks * (4 * TASK + 2 * self.groups) <= job.runs.samples:
            tasks *= 2
        job.task_size = (job.runs.samples // tasks // SHORT_TILE + 1) * SHORT_TILE
        for task in range(tasks):
            self.prepare(self.shards + task, self.shards[0].bins.is_pooled)
        run_tasks(forecasts_task, &job, tasks, threads)
        for task in range(tasks):
            check_memory(not self.shards[task].bins.out_of_memory)
        self.bound_memory()

    cdef int bound_memory(self) except -1:
        """Each shard keeps to the limit by itself, but together they may not."""
        cdef Py_ssize_t total = 0
        cdef int shard
        for shard in range(MOST_SHARDS):
            total += bytes_of(&self.shards[shard].bins)
        for shard in range(1, MOST_SHARDS if 2 * total > 3 * MOST_CALIBRATION_BYTES else 0):
            if self.shards[shard].bins.rows:
                self.merge_shard(&self.shards[shard], self.groups, NULL)
                self.drop(shard)
        return 0

    cdef int merge_shard(self, const Shard* other, Py_ssize_t other_groups, const int32_t* groups) except -1:
        cdef Shard* own = self.shards
        cdef Py_ssize_t i
        self.prepare(own, other.bins.is_pooled)
        for i in range(2 * other_groups if other.bins.is_pooled else 0):
            own.hits[2 * (i // 2 if groups == NULL else groups[i // 2]) + i % 2] += other.hits[i]
        if own.bins.is_pooled and not other.bins.is_pooled:
            add_hits(own.hits, &other.bins, groups, self.of_top_class)
        with nogil:
            i = add_histogram(&own.bins, &other.bins, groups)
        check_memory(i)
        return self.prepare(own, bytes_of(&own.bins) > MOST_CALIBRATION_BYTES)

    def merge(self, Bins other not None, const int32_t[::1] groups):
        """Add other bins, whose group i is `groups[i]` here. They are left as they are."""
        if other is self or other.of_top_class != self.of_top_class:
            raise ValueError("only other bins of the same kind can be merged")
        check_groups(groups, other.groups, self.groups)
        for shard in range(MOST_SHARDS):
            if other.shards[shard].bins.rows:
                self.merge_shard(&other.shards[shard], other.groups, &groups[0])

    def state(self):
        """The sums that are not 0, and each group's wrong and right weight if the sums are pooled."""
        cdef Bins folded = self
        if self.shards[1].bins.rows:  # apart, since the order of later sums must not depend on when this is called
            folded = Bins(self.of_top_class)
            folded.grow(self.groups)
            folded.merge(self, np.arange(self.groups, dtype=np.int32))
        cdef const Shard* shard = folded.shards
        hits = np.array(<const double[:self.groups, :2]>shard.hits) if shard.bins.is_pooled else None
        return entries_of(&shard.bins), hits

    def absorb(self, entries, const double[:, ::1] hits):
        """Fills empty bins with a state."""
        if hits is not None and (hits.shape[0], hits.shape[1]) != (self.groups, 2):
            raise ValueError(f"the hits are not those of {self.groups} groups")
        self.prepare(self.shards, hits is not None)
        add_entries(&self.shards[0].bins, entries, self.groups, PAGE_KEYS * PAGE)
        if hits is not None:
            memcpy(self.shards[0].hits, &hits[0, 0], 2 * self.groups * sizeof(double))
