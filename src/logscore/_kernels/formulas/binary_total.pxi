# The total binary log loss of a window, -log of the product of its outcomes' probabilities, FACTORS at a time.
# The product's distance from 1 is carried beside it, as a sum of positive terms, so tiny losses keep their digits.
# Needs loading, labels, window, element_loop, binary.
# Writes codes and counted.

cdef enum:
    FACTORS = 16
    PRODUCTS = WINDOW // FACTORS

# Labels of these types are read in place. Others are read as codes.
ctypedef fused outcome:
    uint8_t
    int32_t
    int64_t
    float
    double

cdef struct Product:
    real product  # of the outcomes' probabilities, times SCALE; for logits, the losses' linear parts
    real excess  # SCALE - product; for logits, the product of 1 + exp(-|z|), less 1, times SCALE
    word signs  # negative where a probability is out of range, or below eps


cdef inline Product multiplied(
    Product running, real x, bint happened, real eps, bint logits, Heat heat
) noexcept nogil:
    cdef Held held
    cdef real excess
    if logits:
        held = begin_outcome(x, happened, True, heat)
        excess = mul_add(held.a, mul_add(running.excess, ONE / SCALE, ONE), running.excess)
        return Product(running.product + held.b, excess, 0)
    cdef real hit = pick(happened, x, ONE - x), miss = pick(happened, ONE - x, x)
    cdef word signs = running.signs | bits_of(hit - eps) | bits_of(miss)
    return Product(running.product * hit, mul_add(running.product, miss, running.excess), signs)


cdef inline word packed(const uint8_t* labels) noexcept nogil:
    """LANES bytes of 0 or 1 in one word. Testing its bits is far cheaper than widening each byte to a lane."""
    cdef uint64_t low, high
    memcpy(&low, labels, 8)
    if LANES == 8:
        return <word>low
    memcpy(&high, labels + 8, 8)
    low += high << 1
    return <word>(low + (low >> 30))


cdef word lane_bits[LANES]


cdef void find_lane_bits() noexcept:
    cdef uint8_t labels[2 * LANES]
    cdef int lane
    for lane in range(2 * LANES):
        labels[lane] = lane == LANES
    for lane in range(LANES):
        lane_bits[lane] = packed(labels + LANES - lane)


find_lane_bits()


cdef inline bint are_outcomes(const outcome* labels) noexcept nogil:
    """Whether each is 0 or 1."""
    cdef Py_ssize_t i
    cdef uint64_t wide = 0
    cdef uint32_t narrow = 0
    cdef uint8_t byte = 0
    for i in range(WINDOW):
        if outcome is double:
            wide |= ~<uint64_t>0 if labels[i] * (labels[i] - 1) != 0 else 0
        elif outcome is float:
            narrow |= ~<uint32_t>0 if labels[i] * (labels[i] - <float>1) != 0 else 0
        elif outcome is int64_t:
            wide |= labels[i]
        elif outcome is int32_t:
            narrow |= labels[i]
        else:
            byte |= labels[i]
    return (wide | narrow | byte) < 2


cdef inline double multiply_as(
    Window* window, const outcome* labels, const real* pred, bint logits, Heat heat
) noexcept nogil:
    cdef const Job* job = window.job
    cdef Ahead labels_ahead = ahead_of(window, &job.labels), pred_ahead = ahead_of(window, &job.q)
    cdef real products[PRODUCTS]
    cdef real excesses[PRODUCTS]
    cdef real losses[PRODUCTS]
    cdef real product[LANES]
    cdef real excess[LANES]
    cdef word signs[LANES]
    cdef real loss, eps = <real>job.eps
    cdef Product running
    cdef word bits = 0, any_signs = 0
    cdef Py_ssize_t group, step, lane, i
    cdef bint near, happened
    for lane in range(LANES):
        signs[lane] = 0
    for group in range(PRODUCTS // LANES):
        for lane in range(LANES):
            product[lane], excess[lane] = ZERO if logits else SCALE, ZERO
        for step in range(FACTORS):
            i = (group * FACTORS + step) * LANES
            prefetch_in_streams(pred_ahead.address + i * pred_ahead.stride, STREAMED_BLOCK)
            prefetch_sample(labels_ahead, i)
            if sizeof(outcome) > sizeof(real):
                prefetch_sample(labels_ahead, i + LANES // 2)
            if outcome is uint8_t:
                bits = packed(labels + i)
            for lane in range(LANES):
                happened = bits & lane_bits[lane] != 0 if outcome is uint8_t else labels[i + lane] != 0
                running = Product(product[lane], excess[lane], signs[lane])
                running = multiplied(running, pred[i + lane], happened, eps, logits, heat)
                product[lane], excess[lane], signs[lane] = running.product, running.excess, running.signs
        for lane in range(LANES):
            products[group * LANES + lane], excesses[group * LANES + lane] = product[lane], excess[lane]
    for lane in range(LANES):
        any_signs |= signs[lane]
    if any_signs >> (8 * sizeof(word) - 1):
        return UNSETTLED
    for lane in range(PRODUCTS):
        if logits:
            losses[lane] = finish_outcome(two_held(excesses[lane], products[lane] * heat.inverse), INF, True)
        else:
            near = products[lane] > HALF * SCALE
            loss = -log_of_sum(pick(near, SCALE, ZERO), pick(near, -excesses[lane], products[lane]), SCALE)
            losses[lane] = pick(products[lane] >= TINY, loss, UNSETTLED)
    return sum_of(&losses[0], NULL, False, PRODUCTS)


cdef double multiply_outcomes(Window* window, const outcome* labels, const real* pred) noexcept nogil:
    """Not finite where the samples must be scored one by one: bad input, underflow, or a value that eps raises."""
    if not are_outcomes(labels):
        return UNSETTLED
    if window.job.q.kind != LOGITS:
        return multiply_as(window, labels, pred, False, no_heat())
    if window.job.eps > 0:
        return UNSETTLED
    if window.heat.applies:
        return multiply_as(window, labels, pred, True, known_heat(window.heat, True))
    return multiply_as(window, labels, pred, True, no_heat())


cdef const char* labels_in_place(const Window* window) noexcept nogil:
    """NULL unless the window's labels are contiguous, and each stands for itself."""
    cdef const Job* job = window.job
    cdef Run run = first_run(&job.labels, window.start, window.count)
    if run.count < window.count or not is_plain(&job.labels) or job.labels.strides[0] != job.labels.itemsize:
        return NULL
    return NULL if job.has_ignored else run.address


cdef double total_by_codes(Window* window, const real* pred) noexcept nogil:
    """An ignored sample becomes a 0 that was predicted with certainty."""
    cdef real certain = -INF if window.job.q.kind == LOGITS else ZERO
    cdef real kept[WINDOW]
    cdef int32_t ignored = 0
    cdef Py_ssize_t i
    if load_codes(window.job, window.start, WINDOW, window.codes):
        return multiply_outcomes(window, <const int32_t*>window.codes, pred)
    for i in range(WINDOW):
        kept[i] = pick(window.codes[i] == IGNORED, certain, pred[i])
        ignored += window.codes[i] == IGNORED
        window.codes[i] += window.codes[i] == IGNORED
    window.counted -= ignored
    return multiply_outcomes(window, <const int32_t*>window.codes, &kept[0])


cdef double total_binary_log_loss(Window* window) noexcept nogil:
    if window.count < WINDOW:
        return UNSETTLED
    cdef const real* pred = load_elements(window, &window.job.q)
    cdef const char* labels = labels_in_place(window)
    cdef Dtype dtype = window.job.labels.dtype if labels != NULL else OPAQUE
    if dtype == INT8 or dtype == UINT8 or dtype == BOOL:
        return multiply_outcomes(window, <const uint8_t*>labels, pred)
    if dtype == INT32 or dtype == UINT32:
        return multiply_outcomes(window, <const int32_t*>labels, pred)
    if dtype == INT64 or dtype == UINT64:
        return multiply_outcomes(window, <const int64_t*>labels, pred)
    if dtype == FLOAT32:
        return multiply_outcomes(window, <const float*>labels, pred)
    if dtype == FLOAT64:
        return multiply_outcomes(window, <const double*>labels, pred)
    return total_by_codes(window, pred)
