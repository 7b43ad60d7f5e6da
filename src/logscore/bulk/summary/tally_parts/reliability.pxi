# The figures of one group's bins: accuracy, the reliability curve, and the loss after an isotonic recalibration.
# Needs columns, histogram, calibration.

cdef inline void add_bin(Bin* total, Bin added) noexcept:
    total[0] = Bin(
        total.count + added.count, total.weight + added.weight, total.predicted + added.predicted,
        total.happened + added.happened, total.other + added.other
    )


cdef Py_ssize_t list_bins(const Entry* entries, Py_ssize_t count, Bin* bins, double* hits, bint of_top_class) noexcept:
    """Those in use, in the order of p. Returns how many they are."""
    cdef Bin octave[OCTAVE_BINS]
    cdef Bin* own
    cdef Py_ssize_t listed = 0, i, place
    cdef size_t key, channel
    cdef double weight, happened
    memset(octave, 0, sizeof(octave))
    for i in range(count):
        key, weight = entries[i].cell >> PAGE_BITS, entries[i].sum
        own, channel = octave + entries[i].cell % PAGE // 2, key % CHANNELS
        if entries[i].cell % 2:
            own.predicted += weight
        elif channel == COUNTED:
            own.count += weight
        else:
            happened = weight * (channel % 2)
            add_bin(own, Bin(weight * (channel < WEIGHTED), weight, 0, happened, weight - happened))
            hits[is_hit(key, of_top_class)] += weight
        if i + 1 < count and <size_t>(entries[i + 1].cell >> PAGE_BITS) // CHANNELS == key // CHANNELS:
            continue
        for place in range(OCTAVE_BINS):
            if octave[place].weight > 0:
                bins[listed] = octave[place]
                if is_upper(key):
                    bins[listed].predicted = octave[place].weight - octave[place].predicted
                listed += 1
        memset(octave, 0, sizeof(octave))
    return listed


cdef inline double rate_of(const Bin* each) noexcept:
    return each.happened / each.weight


cdef double isotonic_loss(Bin* bins, Py_ssize_t count, double weight) noexcept:
    """In nats. Pools neighbours until the observed rates rise, in place."""
    cdef Py_ssize_t last = -1, i
    cdef double loss = 0, rare
    for i in range(count):
        last += 1
        bins[last] = bins[i]
        while last and rate_of(bins + last - 1) >= rate_of(bins + last):
            add_bin(bins + last - 1, bins[last])
            last -= 1
    for i in range(last + 1):
        rare = at_most(bins[i].happened, bins[i].other) / bins[i].weight
        if rare > 0:
            loss -= bins[i].weight / weight * (rare * log(rare) + (1 - rare) * log1p(-rare))
    return loss


def mirror(cnp.ndarray entries):
    """Turns the bins of class 1 into those of class 0, in place."""
    cdef Entry* entry
    cdef uint32_t key, channel, number
    for entry in (<Entry*>records_in(entries, ENTRY))[: entries.shape[0]]:
        key, channel = entry.cell >> PAGE_BITS, (entry.cell >> PAGE_BITS) % CHANNELS
        number = key // CHANNELS * OCTAVE_BINS + entry.cell % PAGE // 2
        entry.cell = cell_of(2 * UPPER_BINS - 1 - number) + (channel ^ (channel != COUNTED)) * PAGE + entry.cell % 2


def reliability_of(entries, int group, bint of_top_class, bint with_curve):
    """The accuracy; the curve; its mean gap; predicted over observed; and the loss after recalibration, in nats."""
    cdef Py_ssize_t count, i
    cdef const Entry* listed = entries_in(entries, group, &count)
    cdef cnp.ndarray memory = np.zeros((count + RELIABILITY_BINS + 1) * sizeof(Bin), np.uint8)
    cdef Bin* total = <Bin*>memory.data
    cdef Bin* curve = total + 1
    cdef Bin* bins = curve + RELIABILITY_BINS
    cdef double hits[2]
    cdef double before = 0, gap = 0
    hits[0] = hits[1] = 0
    count = list_bins(listed, count, bins, hits, of_top_class)
    for i in range(count):
        add_bin(total, bins[i])
    for i in range(count):
        # Its middle decides. The allowance keeps rounding from deciding a tie.
        middle = at_most((before + bins[i].weight / 2) / total.weight * RELIABILITY_BINS + 1e-9, RELIABILITY_BINS - 1)
        add_bin(curve + (<int>middle if middle > 0 else 0), bins[i])
        before += bins[i].weight
    points = []
    for own in curve[:RELIABILITY_BINS]:
        gap += fabs(own.predicted - own.happened)
        if own.weight > 0 and with_curve:
            points.append({"count": int(own.count), "predicted": own.predicted / own.weight, "observed": rate_of(&own)})
    ratio = total.predicted / total.happened if total.happened else NAN
    return hits[1] / (hits[0] + hits[1]), points, gap / total.weight, ratio, isotonic_loss(bins, count, total.weight)
