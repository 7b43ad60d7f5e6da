# The worst samples, in a heap with the mildest of them on top. Of equal values, the earlier sample is the worse.
# Needs columns.

cdef struct Sample:
    double value
    int64_t index
    int64_t serial  # its place in the order of arrival, which unlike the index is never repeated

cdef struct Listed:
    int64_t group
    Sample sample

cdef struct Heap:
    Sample* samples
    Py_ssize_t size
    Py_ssize_t room

SAMPLE = np.dtype([("group", np.int64), ("value", np.float64), ("index", np.int64), ("serial", np.int64)])


cdef inline bint is_worse(Sample a, Sample b) noexcept nogil:
    return a.value > b.value or (a.value == b.value and a.index < b.index)


cdef bint offer(Heap* heap, Py_ssize_t limit, Sample sample) noexcept nogil:
    """False if memory ran out."""
    cdef Sample* samples = heap.samples
    cdef Py_ssize_t at = 0, child = 1
    if heap.size < limit:
        if heap.size == heap.room:
            samples = <Sample*>realloc(samples, min(limit, 2 * heap.room + 32) * sizeof(Sample))
            if samples == NULL:
                return False
            heap.samples, heap.room = samples, min(limit, 2 * heap.room + 32)
        at = heap.size
        heap.size += 1
        while at and is_worse(samples[(at - 1) // 2], sample):
            samples[at] = samples[(at - 1) // 2]
            at = (at - 1) // 2
        samples[at] = sample
    elif limit and is_worse(sample, samples[0]):
        while child < limit:
            child += child + 1 < limit and is_worse(samples[child], samples[child + 1])
            if not is_worse(sample, samples[child]):
                break
            samples[at] = samples[child]
            at, child = child, 2 * child + 1
        samples[at] = sample
    return True


cdef inline double bar_of(const Heap* heap, Py_ssize_t limit) noexcept nogil:
    """No smaller value can enter."""
    return heap.samples[0].value if heap.size == limit else -INFINITY


cdef inline Sample sample_at(
    double value, Py_ssize_t place, const int32_t* origins, Sample first
) noexcept nogil:
    place = place if origins == NULL else origins[place]
    return Sample(value, first.index + place, first.serial + place)


cdef inline bint offer_values(
    Heap* heap, Py_ssize_t limit, const double* x, Selection chosen, const int32_t* origins, Sample first
) noexcept nogil:
    """`first` holds the largest of `x`, and the index and serial of the block's first sample."""
    cdef Py_ssize_t step, i
    cdef bint done = True
    if limit == 0 or (
        heap.size == limit and not is_worse(sample_at(first.value, chosen.start, origins, first), heap.samples[0])
    ):
        return True
    cdef double bar = bar_of(heap, limit)
    # In rising data every sample would pass through the heap, unless the last come first.
    cdef bint backwards = x[chosen.count - 1] > x[0]
    for step in range(chosen.count):
        i = chosen.count - 1 - step if backwards else step
        if x[i] >= bar:
            done &= offer(heap, limit, sample_at(x[i], place_of(chosen, i), origins, first))
            bar = bar_of(heap, limit)
    return done


cdef samples_of(const Heap* heaps, Py_ssize_t groups):
    cdef Py_ssize_t count = 0, group, i
    for group in range(groups):
        count += heaps[group].size
    cdef cnp.ndarray samples = np.empty(count, SAMPLE)
    cdef Listed* listed = <Listed*>samples.data
    for group in range(groups):
        for i in range(heaps[group].size):
            listed[i] = Listed(group, heaps[group].samples[i])
        listed += heaps[group].size
    return samples
