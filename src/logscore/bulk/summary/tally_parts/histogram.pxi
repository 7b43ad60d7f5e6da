# Sums by group and by *cell*, a 20-bit number that is cut from a value's own bits. Cells come in pages of 64, usually
# an octave of values, and a group has only the pages that it uses.
# Needs columns.

cdef enum:
    PAGE_BITS = 6
    PAGE = 1 << PAGE_BITS
    CACHED_PAGES = 1024
    FETCHED = 256  # cells at the start of a run, which bring most of those that it uses
    USUAL_PAGES = 24  # of a group; room for them spares copying as the pages grow
    PAGE_KEYS = 5 << 11  # a cell's number without its last PAGE_BITS

cdef struct Histogram:
    int32_t* offsets  # for each key of the group `current`: from a cell's number to its sum, plus 1; 0: no page
    size_t current
    uint16_t* row_of  # for each key, its row of the directory; row 0 is empty
    uint16_t* key_of  # for each row
    uint32_t* directory  # for each row and group, a page; 0: none
    double* pages
    Py_ssize_t rows
    Py_ssize_t row_room
    Py_ssize_t page_count
    Py_ssize_t page_room
    int group_bits  # a row has room for 2^bits groups
    bint is_pooled  # the groups took too much memory, and all count as group 0
    bint out_of_memory

cdef struct Entry:
    int32_t group
    int32_t cell
    double sum

ENTRY = np.dtype([("group", np.int32), ("cell", np.int32), ("sum", np.float64)])


cdef void free_histogram(Histogram* histogram) noexcept nogil:
    free(histogram.offsets)
    free(histogram.directory)
    free(histogram.pages)
    memset(histogram, 0, sizeof(Histogram))


cdef bint open_histogram(Histogram* histogram) noexcept nogil:
    """False if memory ran out, as for all the functions here."""
    if histogram.offsets == NULL:
        histogram.offsets = <int32_t*>malloc((PAGE_KEYS + 1) * (sizeof(int32_t) + 2 * sizeof(uint16_t)))
        histogram.directory = <uint32_t*>calloc(1, sizeof(int32_t))
        if histogram.offsets == NULL or histogram.directory == NULL:
            free_histogram(histogram)
            return False
        memset(histogram.offsets, 0, PAGE_KEYS * (sizeof(int32_t) + sizeof(uint16_t)))
        histogram.row_of = <uint16_t*>(histogram.offsets + PAGE_KEYS)
        histogram.key_of = histogram.row_of + PAGE_KEYS
        histogram.rows = histogram.row_room = histogram.page_count = 1
    return True


cdef bint lay_out(Histogram* histogram, Py_ssize_t row_room, int group_bits) noexcept nogil:
    cdef uint32_t* directory = <uint32_t*>calloc(row_room << group_bits, sizeof(int32_t))
    cdef Py_ssize_t row
    if directory == NULL:
        return False
    for row in range(histogram.rows):
        memcpy(directory + (row << group_bits), histogram.directory + (row << histogram.group_bits),
               sizeof(int32_t) << histogram.group_bits)
    free(histogram.directory)
    histogram.directory, histogram.row_room, histogram.group_bits = directory, row_room, group_bits
    return True


cdef bint make_room(Histogram* histogram, Py_ssize_t groups) noexcept nogil:
    cdef int bits = histogram.group_bits
    while <Py_ssize_t>1 << bits < groups and not histogram.is_pooled:
        bits += 1
    return open_histogram(histogram) and (bits == histogram.group_bits or lay_out(histogram, histogram.row_room, bits))


cdef inline Py_ssize_t bytes_of(const Histogram* histogram) noexcept nogil:
    return histogram.page_count * PAGE * sizeof(double) + (histogram.rows * sizeof(int32_t) << histogram.group_bits)


cdef inline uint32_t* entry_for(const Histogram* histogram, size_t key, size_t group) noexcept nogil:
    return histogram.directory + (<size_t>histogram.row_of[key] << histogram.group_bits) + group


cdef inline int32_t offset_of(Py_ssize_t page, Py_ssize_t key) noexcept nogil:
    return ((page - key) * PAGE + 1) & -<int32_t>(page != 0)


cdef size_t new_page(Histogram* histogram, size_t key, size_t group) noexcept nogil:
    """Moves the pages and the directory. 0 if memory ran out."""
    cdef Py_ssize_t page = histogram.page_count
    cdef Py_ssize_t room = max(2 * histogram.page_room, USUAL_PAGES << histogram.group_bits)
    cdef double* pages = histogram.pages
    if page >= histogram.page_room:
        pages = <double*>realloc(pages, room * PAGE * sizeof(double))
        if pages != NULL:
            histogram.pages, histogram.page_room = pages, room
            prefer_huge_pages(pages, room * PAGE * sizeof(double))
    if pages == NULL or not (
        histogram.rows < histogram.row_room or lay_out(histogram, 2 * histogram.rows + 30, histogram.group_bits)
    ):
        histogram.out_of_memory = True
        return 0
    if not histogram.row_of[key]:
        histogram.row_of[key], histogram.key_of[histogram.rows] = histogram.rows, key
        histogram.rows += 1
    memset(pages + page * PAGE, 0, PAGE * sizeof(double))
    entry_for(histogram, key, group)[0] = page
    if group == histogram.current:
        histogram.offsets[key] = offset_of(page, key)
    histogram.page_count += 1
    return page


cdef inline double* page_for(Histogram* histogram, size_t key, size_t group) noexcept nogil:
    """NULL if memory ran out."""
    group = 0 if histogram.is_pooled else group
    cdef size_t page = entry_for(histogram, key, group)[0] or new_page(histogram, key, group)
    return histogram.pages + page * PAGE if page else NULL


cdef inline void add_at(double* sums, const double* w, const double* x, bint paired, Py_ssize_t i) noexcept nogil:
    if paired:
        add_two(sums, 1 if w == NULL else w[i], x[i] if w == NULL else w[i] * x[i])
    else:
        sums[0] += 1 if w == NULL else w[i]


cdef inline void add_to_current(
    Histogram* histogram, const uint32_t* cells, const double* w, const double* x, bint paired, Py_ssize_t count
) noexcept nogil:
    cdef const int32_t* offsets = histogram.offsets
    cdef Py_ssize_t a, b, offset_a, offset_b, i = 0
    cdef double* sums
    while i < count:
        # As an integer, since there may be no pages yet. With the - 1 inside the loop, it took twice as long on Zen 3.
        sums = <double*>(<size_t>histogram.pages - sizeof(double))
        while i + 1 < count:  # two at a time, or the loop's own branch would set the pace
            a, b = cells[i], cells[i + 1]
            offset_a, offset_b = offsets[a >> PAGE_BITS], offsets[b >> PAGE_BITS]
            if not likely(offset_a & offset_b & 1):
                break
            add_at(sums + (offset_a + a), w, x, paired, i)
            add_at(sums + (offset_b + b), w, x, paired, i + 1)
            i += 2
        sums = page_for(histogram, cells[i] >> PAGE_BITS, histogram.current) if i < count else NULL
        if sums == NULL:
            return
        add_at(sums + cells[i] % PAGE, w, x, paired, i)
        i += 1


cdef void turn_to(Histogram* histogram, size_t group, const uint32_t* cells, Py_ssize_t count) noexcept nogil:
    cdef Histogram seen = histogram[0]  # which no store can change
    cdef Py_ssize_t row, cell
    histogram.current = group
    for row in range(1, seen.rows):
        seen.offsets[seen.key_of[row]] = offset_of(seen.directory[(row << seen.group_bits) + group], seen.key_of[row])
    # Its pages have left the cache since its last run. Asked for at once, many arrive together.
    for cell in cells[: min(count, FETCHED) if seen.page_count > CACHED_PAGES else 0]:
        prefetch(seen.pages + (seen.offsets[cell >> PAGE_BITS] + cell - 1))


cdef inline void add_to_cells(
    Histogram* histogram, size_t group, const uint32_t* cells, const double* w, const double* x, bint paired,
    Py_ssize_t count
) noexcept nogil:
    """Adds each weight to its cell. If `paired`, the cells are even, and the next one gets the weight times `x`."""
    cdef double* page
    cdef Py_ssize_t i
    if group != histogram.current and not histogram.is_pooled:
        if 4 * count < histogram.rows:  # too few to repay the turn
            for i in range(count):
                page = page_for(histogram, cells[i] >> PAGE_BITS, group)
                if page != NULL:
                    add_at(page + cells[i] % PAGE, w, x, paired, i)
            return
        turn_to(histogram, group, cells, count)
    if w == NULL:
        add_to_current(histogram, cells, NULL, x, paired, count)
    else:
        add_to_current(histogram, cells, w, x, paired, count)


cdef bint add_histogram(Histogram* histogram, const Histogram* other, const int32_t* groups) noexcept nogil:
    """The other's group g is `groups[g]` here, or g without `groups`."""
    cdef Py_ssize_t row, group, i
    cdef const uint32_t* pages
    cdef output sums
    for row in range(1, other.rows):
        pages = other.directory + (row << other.group_bits)
        for group in range(<Py_ssize_t>1 << other.group_bits):
            if pages[group]:
                sums = page_for(histogram, other.key_of[row], group if groups == NULL else groups[group])
                if sums == NULL:
                    return False
                for i in range(PAGE):
                    sums[i] += other.pages[<Py_ssize_t>pages[group] * PAGE + i]
    return True


cdef bint pool(Histogram* histogram) noexcept nogil:
    cdef Histogram pooled
    memset(&pooled, 0, sizeof(Histogram))
    if histogram.is_pooled:
        return True
    if not open_histogram(&pooled):
        return False
    pooled.is_pooled = True
    cdef bint done = add_histogram(&pooled, histogram, NULL)
    if done:
        pooled, histogram[0] = histogram[0], pooled
    free_histogram(&pooled)
    return done


cdef Py_ssize_t list_entries(const Histogram* histogram, const uint16_t* keys, Entry* entries) noexcept nogil:
    """`keys` are those in use, in order. `entries` has room for one more than there are."""
    cdef Py_ssize_t listed = 0, group, row, page, i
    for group in range(<Py_ssize_t>1 << histogram.group_bits):
        for row in range(histogram.rows - 1):
            page = entry_for(histogram, keys[row], group)[0]
            for i in range(PAGE if page else 0):
                entries[listed] = Entry(group, keys[row] << PAGE_BITS | i, histogram.pages[page * PAGE + i])
                listed += entries[listed].sum != 0
    return listed


cdef entries_of(const Histogram* histogram):
    """The sums that are not 0, by group and then by cell."""
    cdef Py_ssize_t count = 0, i
    for i in range(PAGE, histogram.page_count * PAGE):
        count += histogram.pages[i] != 0
    cdef cnp.ndarray entries = np.empty(count + 1, ENTRY), keys = np.empty(max(histogram.rows - 1, 0), np.uint16)
    if count:
        memcpy(keys.data, histogram.key_of + 1, (histogram.rows - 1) * sizeof(uint16_t))
        (<object>keys).sort()
        list_entries(histogram, <const uint16_t*>keys.data, <Entry*>entries.data)
    return entries[:count]


cdef int add_entries(Histogram* histogram, cnp.ndarray entries, Py_ssize_t groups, int cells) except -1:
    """From a stored state, so they are checked."""
    cdef const Entry* listed = <const Entry*>records_in(entries, ENTRY)
    cdef double* sums
    for entry in listed[: entries.size]:
        if not (0 <= entry.group < groups and 0 <= entry.cell < cells):
            raise ValueError(f"a histogram has no cell {entry.cell} in a group {entry.group}")
        sums = page_for(histogram, entry.cell >> PAGE_BITS, entry.group)
        check_memory(sums != NULL)
        sums[entry.cell % PAGE] += entry.sum
    return 0


cdef const Entry* entries_in(cnp.ndarray entries, int32_t group, Py_ssize_t* count) except NULL:
    """Those of one group, with their count."""
    cdef const Entry* listed = <const Entry*>records_in(entries, ENTRY)
    cdef Py_ssize_t first = 0, end = entries.shape[0], middle
    while first < end:
        middle = (first + end) // 2
        first, end = (middle + 1, end) if listed[middle].group < group else (first, middle)
    while end < entries.shape[0] and listed[end].group == group:
        end += 1
    count[0] = end - first
    return listed + first
