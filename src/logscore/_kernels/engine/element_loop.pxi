# The hot loop of the formulas that work element by element.
# Needs loading, window.
# Writes values and loaded.

cdef struct Elements:
    const real* p
    const real* q
    const int32_t* codes
    const double* soft_labels
    real limit  # eps, in the form that the formula needs
    const real* p_std
    const real* q_std
    Heat heat

cdef enum:
    # Variants.
    READS_STDS = 16
    WITH_HEAT = 32

ctypedef Held (*Element)(const Elements* inputs, Py_ssize_t i, int variant) noexcept nogil
ctypedef real (*FinishElement)(Held held, real limit, int variant) noexcept nogil

cdef inline const real* load_elements(Window* window, const Operand* operand) noexcept nogil:
    return load_samples(operand, window.start, window.count, &window.loaded[operand == &window.job.q][0])


cdef struct Ahead:
    const char* address
    Py_ssize_t stride


cdef inline Ahead ahead_of(const Window* window, const Operand* operand) noexcept nogil:
    if operand.data == NULL:
        return Ahead(<const char*>window, 0)
    return Ahead(address_of(operand, window.start) + WINDOW * operand.strides[0], operand.strides[0])


cdef inline void prefetch_sample(Ahead ahead, Py_ssize_t sample) noexcept nogil:
    prefetch(ahead.address + sample * ahead.stride)


cdef inline void run_elements(
    Window* window, Elements inputs, Element begin, FinishElement finish, int fields, int variant,
    const Operand* first, const Operand* second,
) noexcept nogil:
    """Fill window.values, prefetching the operands' next window. `finish` reads `fields` fields."""
    cdef Ahead first_ahead = ahead_of(window, first), second_ahead = ahead_of(window, second)
    cdef Ahead weights_ahead = ahead_of(window, &window.job.weights), out_ahead = ahead_of(window, &window.job.out)
    cdef Ahead p_std_ahead = ahead_of(window, &window.job.p_std), q_std_ahead = ahead_of(window, &window.job.q_std)
    cdef real held_a[PITCH]
    cdef real held_b[PITCH]
    cdef real held_c[PITCH]
    cdef real held_d[PITCH]
    cdef Holding holding = Holding(&held_a[0], &held_b[0], &held_c[0], &held_d[0], &held_d[0])
    cdef Py_ssize_t step, lane, i
    inputs.heat = known_heat(window.heat, variant & WITH_HEAT)
    for step in range(whole_lanes(window.count) // LANES):
        prefetch_sample(first_ahead, step * LANES)
        prefetch_sample(second_ahead, step * LANES)
        if variant & READS_STDS:
            prefetch_sample(q_std_ahead, step * LANES)
        for lane in range(LANES):
            hold(&holding, step * LANES + lane, begin(&inputs, step * LANES + lane, variant), fields)
    for step in range(whole_lanes(window.count) // LANES):
        prefetch_sample(weights_ahead, step * LANES)
        prefetch_sample(out_ahead, step * LANES)
        if variant & READS_STDS:
            prefetch_sample(p_std_ahead, step * LANES)
        for lane in range(LANES):
            i = step * LANES + lane
            window.values[i] = finish(held_at(&holding, i), inputs.limit, variant)


cdef inline void run_logit_elements(
    Window* window, Elements inputs, Element begin, FinishElement finish, int fields, int variant,
    const Operand* first, const Operand* second,
) noexcept nogil:
    """Compile a formula once more, so that only a call with a temperature pays for it."""
    if window.heat.applies:
        run_elements(window, inputs, begin, finish, fields, variant | WITH_HEAT, first, second)
    else:
        run_elements(window, inputs, begin, finish, fields, variant, first, second)
