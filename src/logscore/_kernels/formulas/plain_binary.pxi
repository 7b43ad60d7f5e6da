# Binary losses for the tally, without the care for rare values that costs a third of the time. Its caller finds the
# least and the most of the losses anyway. Where they lie between 0 and 80 nats, every input was valid and ordinary.

cdef inline bint plain_batch(
    const real* pred, const unsigned char* happened, Py_ssize_t count, bint logits, double* losses,
    double* probabilities
) noexcept nogil:
    cdef real held_a[PITCH]
    cdef real held_b[PITCH]
    cdef real x, odds
    cdef word signs = 0
    cdef Held held
    cdef Py_ssize_t i
    for i in range(count * <Py_ssize_t>sizeof(real) // 64):
        prefetch(<const char*>(pred + BATCH) + 64 * i)
    for i in range(count):
        x = pred[i]
        if logits:
            odds = scaled_exp(-magnitude(x), 0)
            held_a[i], held_b[i] = odds, pick((happened[i] != 0) == (x < ZERO), magnitude(x), ZERO)
            probabilities[i] = pick(x > ZERO, ONE, odds) / (ONE + odds)
        else:
            held = begin_log_of_sum(pick(happened[i], ZERO, ONE), pick(happened[i], x, -x), ONE)
            held_a[i], held_b[i] = held.a, held.b
            signs |= bits_of(x)
    for i in range(count):
        if logits:
            losses[i] = held_b[i] + log_of_sum(ONE, held_a[i], ONE)
        else:
            losses[i] = ZERO - finish_log(Held(held_a[i], held_b[i], ZERO, ZERO))
    return signs >> (8 * sizeof(word) - 1) == 0


cdef bint plain_binary_losses(
    const void* pred, const unsigned char* happened, Py_ssize_t count, double* losses, double* probabilities
) noexcept nogil:
    """`pred` holds logits if `probabilities` are wanted. False if a probability is negative."""
    cdef Py_ssize_t at = 0, size
    cdef bint sound = True
    while at < count:
        size = min(BATCH, count - at)
        if probabilities == NULL:
            sound &= plain_batch(<const real*>pred + at, happened + at, size, False, losses + at, NULL)
        else:
            plain_batch(<const real*>pred + at, happened + at, size, True, losses + at, probabilities + at)
        at += size
    return sound
