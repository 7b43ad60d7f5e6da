# The hot loop of the formulas that work element by element.

cdef struct Elements:
    const real* p
    const real* q
    const int32_t* codes
    const double* soft_labels
    real limit  # eps, in the form that the formula needs

ctypedef real (*Element)(const Elements* inputs, Py_ssize_t i, int variant) noexcept nogil

cdef inline const real* load_elements(Batch* batch, const Operand* operand) noexcept nogil:
    return load_samples(operand, batch.start, batch.count, &batch.stores[operand == &batch.job.q].values[0])


cdef inline void apply_to(
    const Elements* inputs, Element formula, int variant, Py_ssize_t start, Py_ssize_t count, output values
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        values[start + i] = formula(inputs, start + i, variant)


cdef inline void run_elements(
    Batch* batch, Elements inputs, Element formula, int variant, const Operand* first, const Operand* second
) noexcept nogil:
    """Fill batch.values, asking meanwhile for the two operands' next batch."""
    cdef Py_ssize_t first_step = LANES * first.strides[0], second_step = LANES * second.strides[0], step
    cdef const char* first_ahead = address_of(first, batch.start) + BATCH * first.strides[0]
    cdef const char* second_ahead = address_of(second, batch.start) + BATCH * second.strides[0]
    for step in range(whole_lanes(batch.count) // LANES):
        prefetch(first_ahead + step * first_step)
        prefetch(second_ahead + step * second_step)
        apply_to(&inputs, formula, variant, step * LANES, LANES, batch.values)
