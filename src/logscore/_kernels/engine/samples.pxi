# What every formula leaves to the engine: labels, weights, ignored samples, the base, the output and the sum.
# Needs loading, labels, window, gradient_loop.
# Writes codes, weights, wanted and pending, and then the output or the total.

cdef enum:
    MOST_FORMULAS = 32

ctypedef void (*VectorForm)(Window* window) noexcept nogil
ctypedef double (*CarefulForm)(const Job* job, Py_ssize_t sample, int32_t code) noexcept nogil
ctypedef double (*Shortcut)(Window* window) noexcept nogil

cdef struct Forms:
    VectorForm vector  # fills window.values; one that reads rows may also mark window.flaws
    CarefulForm careful  # the value of a sample that the vector form left UNSETTLED, or UNSETTLED for bad input
    Shortcut shortcut  # the unweighted total without each sample's value, or something not finite; may be NULL
    VectorForm gradient  # does what `vector` does, and writes the gradient; may be NULL

cdef Forms forms[MOST_FORMULAS]  # filled by formulas/table.pxi


cdef void cost_nothing(Window* window) noexcept nogil:
    """The vector form of a job that only adds up the weights of the samples that count."""
    fill(window.values, whole_lanes(window.count), ZERO)
    window.all_classes = True  # labels are for the measure to check


cdef const double* choose_samples(Window* window, bint* weights_sound) noexcept nogil:
    """Load the labels and weights, and mark the samples that count. Returns the weights, or NULL."""
    cdef const Job* job = window.job
    cdef Py_ssize_t count = window.count, i
    cdef const double* weights = NULL
    cdef uint64_t unusual = 0
    cdef int32_t all_wanted = 1
    window.all_classes = job.labels.data == NULL or load_codes(job, window.start, count, window.codes)
    if job.weights.data != NULL:
        weights = load_samples(&job.weights, window.start, count, &window.weights[0])
        if job.weight_scale != 1:
            for i in range(count):
                window.weights[i] = scaled_weight(weights[i], job.weight_scale)
            weights = window.weights
        for i in range(count if window.all_classes else 0):
            unusual |= -<uint64_t>(not ((weights[i] > 0) & (weights[i] < INF)))
    weights_sound[0] = window.all_wanted = window.all_pending = True
    if window.all_classes and not unusual:
        return weights

    if weights == NULL:
        for i in range(count):
            window.wanted[i] = window.codes[i] != IGNORED
    else:
        weights_sound[0] = drop_ignored(window, weights, window.weights, window.wanted)
        weights = window.weights
    for i in range(count):
        window.pending[i] = window.wanted[i]
        all_wanted &= window.wanted[i]
    window.all_wanted = window.all_pending = all_wanted
    return weights


cdef inline bint drop_ignored(
    const Window* window, const double* weights, double* kept, int32_t* wanted
) noexcept nogil:
    """Returns whether the other samples' weights are valid."""
    cdef bint all_classes = window.all_classes
    cdef uint64_t invalid = 0
    cdef Py_ssize_t i
    cdef double weight
    for i in range(window.count):
        weight = weights[i]
        weight = weight if all_classes | (window.codes[i] != IGNORED) else 0
        kept[i], wanted[i] = weight, weight != 0
        invalid |= -<uint64_t>(not ((weight >= 0) & (weight < INF)))
    return not invalid


cdef inline double scaled_weight(double weight, double scale) noexcept nogil:
    """A weight that counts must not become 0."""
    cdef double scaled = weight * scale
    return 5e-324 if (scaled == 0) & (weight > 0) else scaled


cdef Py_ssize_t settle(Window* window, const double* weights, Total* result) noexcept nogil:
    """Give unsettled samples their careful value. Returns the first bad sample, or -1."""
    cdef const Job* job = window.job
    cdef Py_ssize_t i
    cdef int32_t code
    for i in range(window.count):
        if not (window.all_wanted or window.wanted[i]):
            continue
        code = window.codes[i] if job.labels.data != NULL else 0
        if code == UNKNOWN or (job.check and weights != NULL and not 0 <= weights[i] < INF):
            return i
        if window.values[i] != window.values[i]:
            window.values[i] = <real>forms[job.formula.row].careful(job, window.start + i, code)
            if job.check and window.values[i] != window.values[i]:
                return i
        result.infinite |= window.values[i] == INF
    return -1


cdef inline void store_line(
    const real* values, const double* weights, double unit, Py_ssize_t count, target* line
) noexcept nogil:
    cdef Py_ssize_t i
    if weights != NULL:
        for i in range(count):
            line[i] = <target>(values[i] * unit * weights[i])
    elif unit != 1:
        for i in range(count):
            line[i] = <target>(values[i] * unit)
    else:
        for i in range(count):
            line[i] = <target>values[i]


cdef void store_values(Window* window, const double* weights) noexcept nogil:
    cdef const Operand* out = &window.job.out
    cdef Run run = first_run(out, window.start, window.count)
    cdef bint in_place = run.count == window.count and out.aligned and out.strides[0] == out.itemsize
    cdef char* line = run.address if in_place else <char*>window.staging
    cdef Py_ssize_t i
    if out.dtype == FLOAT32:
        store_line(window.values, weights, window.job.unit, window.count, <float*>line)
    else:
        store_line(window.values, weights, window.job.unit, window.count, <double*>line)
    while run.count and not in_place:
        for i in range(run.count):
            if out.dtype == FLOAT32:
                memcpy(run.address + i * out.strides[0], <float*>line + run.done + i, 4)
            else:
                memcpy(run.address + i * out.strides[0], <double*>line + run.done + i, 8)
        run = next_run(out, window.start, window.count, run)


cdef inline double window_total(const Window* window, const double* weights) noexcept nogil:
    if weights == NULL:
        return sum_of(&window.values[0], NULL, False, window.count)
    return sum_of(&window.values[0], weights, True, window.count)


cdef inline bint any_unsettled(const Window* window) noexcept nogil:
    cdef word found = 0
    cdef Py_ssize_t i
    for i in range(window.count):
        found |= -<word>(window.values[i] != window.values[i])
    return found != 0


cdef void add_window(const Window* window, const double* weights, double total, Total* result) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t counted = 0
    cdef Sum running, weight
    if window.job.classes > NARROW:
        # Windows of long rows differ with the layout, so their sums must not be rounded.
        running, weight = result.total, result.weight
        for i in range(window.count):
            add_to(&running, window.values[i] * weights[i] if weights != NULL else window.values[i])
            if weights != NULL:
                add_to(&weight, weights[i])
        result.total, result.weight = running, weight
    else:
        add_to(&result.total, total)
        if weights != NULL:
            add_to(&result.weight, sum_of(weights, NULL, False, window.count))
    if weights == NULL:
        if not window.all_wanted:
            for i in range(window.count):
                counted += window.wanted[i]
        result.weight.high += window.count if window.all_wanted else counted


cdef void score_window(Window* window, Total* result) noexcept nogil:
    cdef const Job* job = window.job
    cdef Py_ssize_t count = whole_lanes(window.count), i
    cdef bint sound
    cdef int32_t unknown = 0
    cdef double total
    cdef const double* weights = choose_samples(window, &sound)
    cdef VectorForm form = forms[job.formula.row].vector
    if wants_gradient(job):
        form = forms[job.formula.row].gradient
        find_factors(window, weights)
    if not job.formula.reads_rows:
        form(window)
    else:
        fill(window.flaws, count, ZERO)
        form(window)
        for i in range(count):
            window.values[i] += window.flaws[i]
    if not window.all_wanted:
        for i in range(count):
            window.values[i] = pick(window.wanted[i], window.values[i], ZERO)
    if not window.all_classes:
        for i in range(window.count):
            unknown |= window.codes[i] == UNKNOWN

    if job.out.data != NULL:
        total = UNSETTLED if any_unsettled(window) else ZERO
    else:
        total = window_total(window, weights)
    if unknown or not sound or not (total < INF or (total == INF and result.infinite)):
        i = settle(window, weights, result)
        if i >= 0:
            result.first_bad = window.start + i
            return
        total = window_total(window, weights)
    if job.out.data != NULL:
        store_values(window, weights)
    elif weights == NULL and job.weight_scale != 1:
        for i in range(window.count):
            add_to(&result.total, window.values[i] * job.weight_scale)
            result.weight.high += job.weight_scale if window.all_wanted or window.wanted[i] else 0
    else:
        add_window(window, weights, total, result)


cdef inline bint add_by_shortcut(Window* window, Total* result) noexcept nogil:
    window.counted = window.count
    cdef double total = forms[window.job.formula.row].shortcut(window)
    if total < INF:
        add_to(&result.total, total)
        result.weight.high += window.counted
    return total < INF


cdef void score(const Job* job, int thread, Py_ssize_t start, Py_ssize_t stop, Total* result) noexcept nogil:
    cdef Window* window = window_of(job, thread)
    cdef Total own = Total(Sum(0, 0), Sum(0, 0), False, -1)  # neighbouring results belong to other threads
    cdef bint shortcut = job.weights.data == NULL and job.out.data == NULL and job.weight_scale == 1
    shortcut &= forms[job.formula.row].shortcut != NULL and not wants_gradient(job)
    while start < stop and own.first_bad < 0 and not shared_load(&job.watch.stopped):
        window.start, window.count = start, min(job.window_size, stop - start)
        shortcut = shortcut and add_by_shortcut(window, &own)  # where it has failed once, it would fail again
        if not shortcut:
            score_window(window, &own)
        start += window.count
    result[0] = own
