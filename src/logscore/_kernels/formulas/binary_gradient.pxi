# Binary log loss of a logit z and its gradient, from one exponential. Label 1 has the weight y, times any positive
# weight, and label 0 has 1 - y. With e = exp(-|z|), and `against` the weight of the label that z does not favour,
#     loss = (both weights) log1p(e) + against |z|,    d loss / d |z| = (against - e favoured) / (1 + e).
# Needs loading, window, element_loop, gradient_loop, binary.
# Writes codes, sums and wide_scratch.

cdef enum:
    # Rows of window.sums.
    YES = FIRST
    NO = SECOND
    ODDS = THIRD
    LINEAR = FOURTH
    SLOPES = LEAST


cdef inline void weigh_soft_labels(Window* window, const target* labels) noexcept nogil:
    cdef Py_ssize_t i
    admit_soft_labels(window, labels)
    for i in range(whole_lanes(window.count)):
        window.sums[YES][i] = narrowed(labels[i]) if sizeof(real) < sizeof(target) else <real>labels[i]
        window.sums[NO][i] = <real>(<target>1 - labels[i])


cdef void weigh_labels(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef const real* weights
    cdef Py_ssize_t count = whole_lanes(window.count), i
    if window.all_classes or job.labels.dtype > LONG_DOUBLE:
        for i in range(count):
            window.sums[YES][i] = pick(window.codes[i] > 0, ONE, ZERO)
            window.sums[NO][i] = ONE - window.sums[YES][i]
    elif sizeof(real) == 4 and job.labels.itemsize > 4:  # a label near 1 would not survive rounding
        weigh_soft_labels(window, load_samples(&job.labels, window.start, window.count, &window.wide_scratch[0]))
    else:
        weigh_soft_labels(window, load_elements(window, &job.labels))
    if job.backward.positive_weights.data != NULL:
        weights = load_elements(window, &job.backward.positive_weights)
        for i in range(count):
            window.sums[YES][i] *= weights[i]


cdef void weighted_binary_log_loss(Window* window) noexcept nogil:
    """Leaves the gradient in sums[SLOPES]."""
    cdef const Job* job = window.job
    cdef const real* logits = load_elements(window, &job.q)
    cdef Ahead labels_ahead = ahead_of(window, &job.labels), logits_ahead = ahead_of(window, &job.q)
    cdef Ahead out_ahead = ahead_of(window, &job.backward.out), weights_ahead = ahead_of(window, &job.weights)
    cdef Heat heat = known_heat(window.heat, True)
    cdef real z[LANES]
    cdef real against, favoured, odds, slope
    cdef Py_ssize_t step, lane, i
    weigh_labels(window)
    for step in range(whole_lanes(window.count) // LANES):
        prefetch_sample(labels_ahead, step * LANES)
        prefetch_sample(logits_ahead, step * LANES)
        for lane in range(LANES):
            z[lane] = logits[step * LANES + lane]
        for lane in range(LANES):
            i = step * LANES + lane
            against = pick(z[lane] < ZERO, window.sums[YES][i], window.sums[NO][i])
            favoured = pick(z[lane] < ZERO, window.sums[NO][i], window.sums[YES][i])
            odds = exp_weight(-magnitude(z[lane]), SCALE_BITS, heat)
            window.sums[ODDS][i] = odds
            window.sums[LINEAR][i] = pick(against > ZERO, against * (magnitude(z[lane]) * heat.inverse), ZERO)
            slope = mul_add(odds * (-ONE / SCALE), favoured, against)
            window.sums[SLOPES][i] = pick(z[lane] < ZERO, -slope, slope)
    for step in range(whole_lanes(window.count) // LANES):
        prefetch_sample(out_ahead, step * LANES)
        prefetch_sample(weights_ahead, step * LANES)
        for lane in range(LANES):
            i = step * LANES + lane
            odds = window.sums[ODDS][i]
            window.values[i] = mul_add(
                window.sums[YES][i] + window.sums[NO][i], log_of_sum(SCALE, odds, SCALE), window.sums[LINEAR][i]
            )
            slope = window.sums[SLOPES][i] / mul_add(odds, ONE / SCALE, ONE) * window.factors[i]
            window.sums[SLOPES][i] = pick(window.factors[i] == ZERO, ZERO, slope)


cdef void binary_gradient(Window* window) noexcept nogil:
    weighted_binary_log_loss(window)
    store_slopes(window, window.sums[SLOPES], 0, 0, 1)
