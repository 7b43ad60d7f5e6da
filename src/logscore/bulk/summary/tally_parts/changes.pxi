# What differs between two models' losses.
# Needs columns, block.

cdef struct Changes:
    const double* a
    const double* b
    double* differences
    double* delta_p
    Py_ssize_t count
    double nats


cdef void changes_task(void* context, int _thread, Py_ssize_t task) noexcept nogil:
    cdef const Changes* job = <const Changes*>context
    cdef Py_ssize_t start = task * TASK, i
    cdef const double* a = job.a + start
    cdef const double* b = job.b + start
    cdef output differences = job.differences + start, delta_p = job.delta_p + start
    cdef double nats = job.nats, size
    for i in range(min(TASK, job.count - start)):
        differences[i] = b[i] - a[i]
        size = exp_of(-nats * at_most(a[i], b[i])) * expm1_of(split_exp(-nats * fabs(b[i] - a[i]), 0))
        delta_p[i] = pick(a[i] == b[i], 0, pick(b[i] > a[i], size, -size))


def compare_losses(
    const double[::1] a, const double[::1] b, double nats, double[::1] differences, double[::1] delta_p, int threads
):
    """Fill in b - a, and exp(-b) - exp(-a) without cancellation. `nats` is the size of the losses' unit."""
    cdef Changes job = Changes(&a[0], &b[0], &differences[0], &delta_p[0], a.shape[0], nats)
    run_tasks(changes_task, &job, (job.count - 1) // TASK + 1, threads)
