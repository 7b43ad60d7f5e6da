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
    const uint8_t* kept
    Members members
    Py_ssize_t count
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


cdef inline uint32_t cell_of(uint32_t number, uint32_t channel) noexcept nogil:
    return (number // OCTAVE_BINS * CHANNELS + channel) * PAGE + number % OCTAVE_BINS * 2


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
    const Forecasts* job, Shard* shard, const uint32_t* cells, Members members, const double* w, const double* lesser,
    Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    add_to_cells(&shard.bins, cells, members, w, lesser, True, count)
    for i in range(count if shard.bins.is_pooled else 0):
        shard.hits[
            2 * <Py_ssize_t>members.groups[0 if members.codes == NULL else members.codes[i]]
            + is_hit(cells[i] >> PAGE_BITS, job.of_top_class)
        ] += 1 if w == NULL else w[i]


cdef inline void add_forecasts(const Forecasts* job, Shard* shard, Selection chosen) noexcept nogil:
    cdef double tiles[4][TILE]
    cdef uint32_t cells[TILE]
    cdef uint32_t moved[TILE]
    cdef int32_t code_tile[TILE]
    cdef Column raw = Column(job.predicted.data, job.predicted.dtype, SUMMED, 0)
    cdef const double* p = load(&raw, chosen, tiles[0])
    cdef const double* y = load(&job.observed, chosen, tiles[1])
    cdef const double* w = load(&job.weights, chosen, tiles[2])
    cdef double* lesser = tiles[3]
    cdef double* shares = tiles[0]
    cdef Members members = Members(codes_of(job.members, chosen, code_tile), job.members.groups)
    cdef double even = 0 if job.predicted.role & LOG_ODDS else 0.5
    cdef Py_ssize_t count = chosen.count, i
    cdef uint64_t number, soft = 0
    cdef int outcome
    if job.predicted.role & LOG_ODDS:
        for i in range(count):
            lesser[i] = -fabs(p[i])
        to_probabilities(lesser, count)
    else:
        for i in range(count):
            lesser[i] = at_most(p[i], 1 - p[i])
    for i in range(count):
        number = (bits_of(lesser[i]) >> BIN_SHIFT) % UPPER_BINS ^ (2 * UPPER_BINS - 1 if p[i] > even else <uint64_t>0)
        cells[i] = cell_of(<uint32_t>number, y[i] != 0)
    for i in range(count if job.observed.dtype in (FLOAT32, FLOAT64) else 0):
        soft |= (y[i] != 0) & (y[i] != 1)
    if w == NULL and not soft:
        add_outcomes(job, shard, cells, members, NULL, lesser, count)
        return
    for outcome in range(2 if soft else 1):
        for i in range(count):
            moved[i] = cells[i] + (WEIGHTED + (outcome - (y[i] != 0) if soft else 0)) * PAGE
        for i in range(count if soft else 0):
            shares[i] = (y[i] if outcome else 1 - y[i]) * (1 if w == NULL else w[i])
        add_outcomes(job, shard, moved, members, shares if soft else w, lesser, count)
    for i in range(count):
        moved[i] = cells[i] + (COUNTED - (y[i] != 0)) * PAGE
    add_to_cells(&shard.bins, moved, members, NULL, NULL, False, count)


cdef void forecasts_task(void* context, int _thread, Py_ssize_t task) noexcept nogil:
    cdef const Forecasts* job = <const Forecasts*>context
    cdef uint16_t order[TILE]
    cdef Shard* shard = job.shards + task
    cdef Py_ssize_t start = task * job.task_size, end = min(start + job.task_size, job.count)
    cdef Py_ssize_t size = size_of(job.predicted.dtype), byte
    while start < end and not shard.bins.out_of_memory:
        for byte in range(0, SHORT_TILE * size, 64):
            prefetch(job.predicted.data + (start + 2 * SHORT_TILE) * size + byte)
        add_forecasts(job, shard, select_kept(job.kept, start, min(SHORT_TILE, end - start), order))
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
        if pooled or self.groups > MOST_SCATTERED:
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

    def add(
        self, predicted, observed, bint are_logits, weights, const uint8_t[::1] kept, codes, groups, Py_ssize_t shared,
        int threads
    ):
        """Sample i is in group `groups[codes[i]]`. `shared`: the samples that will repay a task's own pages."""
        cdef Forecasts job
        memset(&job, 0, sizeof(Forecasts))
        job.count, job.groups = predicted.size, self.groups
        job.shards, job.of_top_class = self.shards, self.of_top_class
        job.predicted.role, job.observed.role = LOG_ODDS if are_logits else SUMMED, ZERO_OR_ONE
        job.kept, job.members = NULL if kept is None else &kept[0], members_of(codes, groups)
        _owners = [
            read_column(&job.predicted, predicted, job.count),
            read_column(&job.observed, observed, job.count),
            None if weights is None else read_column(&job.weights, weights, job.count),
        ]
        # The tasks follow the shape alone, so threads cannot change a sum. Each must be worth its own pages.
        cdef int tasks = 1, task
        cdef Py_ssize_t worth = min(job.count // max(4 * LEAST_TASK, 512 * self.groups), shared // (8192 * self.groups))
        while 2 * tasks <= min(worth, MOST_SHARDS):
            tasks *= 2
        job.task_size = (job.count // tasks // TILE + 1) * TILE
        for task in range(tasks):
            self.prepare(self.shards + task, self.shards[0].bins.is_pooled)
        run_tasks(forecasts_task, &job, tasks, threads)
        for task in range(tasks):
            check_memory(not self.shards[task].bins.out_of_memory)

    cdef int add_shard(self, const Shard* other, Py_ssize_t other_groups, const int32_t* groups) except -1:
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
                self.add_shard(&other.shards[shard], other.groups, &groups[0])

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
