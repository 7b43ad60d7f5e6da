# Binary losses for the tally, without the care for rare values that costs a third of the time. Where the losses
# lie between 0 and 80 nats, every input was valid and ordinary.
# Needs window.

cdef inline bint plain_window(
    const real* pred, const unsigned char* happened, Py_ssize_t count, bint logits, double* losses,
    double* probabilities
) noexcept nogil:
    cdef real held_a[PITCH]
    cdef real held_b[PITCH]
    cdef real outcomes[PITCH]  # as wide as the predictions, or the main loop would run out of registers
    cdef real x, odds
    cdef word signs = 0
    cdef Held held
    cdef Py_ssize_t i, step, lane
    for i in range(count):
        outcomes[i] = <real><int32_t>happened[i]
    for step in range(count // LANES):
        prefetch(pred + WINDOW + step * LANES)
        for lane in range(LANES):
            i = step * LANES + lane
            x = pred[i]
            if logits:
                odds = scaled_exp(-magnitude(x), 0)
                held_a[i], held_b[i] = odds, at_least(pick(outcomes[i] > ZERO, -x, x), ZERO)
            else:
                held = begin_log_of_sum(ONE - outcomes[i], pick(outcomes[i] > ZERO, x, -x), ONE)
                held_a[i], held_b[i] = held.a, held.b
    for i in range(count if logits else 0):
        probabilities[i] = pick(pred[i] > ZERO, ONE, held_a[i]) / (ONE + held_a[i])
    for i in range(count):
        if logits:
            losses[i] = held_b[i] + log_of_sum(ONE, held_a[i], ONE)
        else:
            signs |= bits_of(pred[i])
            losses[i] = ZERO - finish_log(two_held(held_a[i], held_b[i]))
    return signs >> (8 * sizeof(word) - 1) == 0


cdef bint plain_binary_losses(
    const void* pred, const unsigned char* happened, Py_ssize_t count, double* losses, double* probabilities
) noexcept nogil:
    """`pred` holds logits if `probabilities` are wanted. False if a probability is negative, or a lane is empty."""
    cdef Py_ssize_t at = 0, size
    cdef bint sound = count % LANES == 0
    while sound and at < count:
        size = min(WINDOW, count - at)
        if probabilities == NULL:
            sound &= plain_window(<const real*>pred + at, happened + at, size, False, losses + at, NULL)
        else:
            plain_window(<const real*>pred + at, happened + at, size, True, losses + at, probabilities + at)
        at += size
    return sound
