# The log loss of class labels, with what else a report needs from rows that are in the cache anyway: the top class
# and its probability.
# Needs loading, window, rows, log_loss, comparison.
# Writes job.by_products, rows.q_norm and scratch.

cdef void evaluate_rows(Window* window) noexcept nogil:
    cdef const Job* job = window.job
    cdef double* confidences = job.by_products[CONFIDENCE] + window.start
    cdef real* tops = window.rows.q_norm  # where the loss of logits leaves them
    cdef real* lead = window.scratch[0]
    cdef real* shares = window.scratch[1]
    cdef Py_ssize_t count = whole_lanes(window.count), i
    uncapped_label_loss(window)
    if job.q.kind == LOGITS:
        for i in range(count):
            shares[i] = scaled_exp(-pick(window.pending[i], shares[i], at_least(window.values[i] - lead[i], ZERO)), 0)
    else:
        fill(shares, count, ONE)
        if not is_trusted(job, &job.q):
            memcpy(shares, window.sums[WHOLE], count * sizeof(real))
        find_tops(window, &job.q, tops)
        for i in range(count):
            shares[i] = at_most(tops[i] / shares[i], ONE)
    for i in range(window.count):
        confidences[i] = shares[i] + window.flaws[i]
    find_top_classes(window, &job.q, tops, job.by_products[TOP_CLASS] + window.start)
    cap_losses(window)
