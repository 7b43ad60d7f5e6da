# What differs between two models' losses.
# Needs columns.

cdef struct Pair:
    double nats  # in the losses' unit
    Column labels  # not given unless the losses are those of these binary probabilities, as they stand
    Column preds[2]

cdef struct Changes:
    Pair pair
    const double* a
    const double* b
    double* differences
    double* delta_p
    Py_ssize_t count


cdef void find_changes(
    const Pair* pair, Selection chosen, const double* a, const double* b, output differences, output delta_p
) noexcept nogil:
    """b - a, and exp(-b) - exp(-a) without cancellation, for consecutive samples."""
    cdef double tiles[2][TILE]
    cdef uint8_t happened[TILE]
    cdef const double* p
    cdef const double* q
    cdef double nats = pair.nats, size
    cdef Py_ssize_t i
    for i in range(chosen.count):
        differences[i] = b[i] - a[i]
    if pair.labels.data != NULL and are_outcomes(&pair.labels, chosen, happened):
        p, q = load(&pair.preds[0], chosen, tiles[0]), load(&pair.preds[1], chosen, tiles[1])
        for i in range(chosen.count):
            delta_p[i] = pick(happened[i] != 0, q[i] - p[i], p[i] - q[i])
        return
    for i in range(chosen.count):
        size = exp_of(-nats * at_most(a[i], b[i])) * expm1_of(split_exp(-nats * fabs(b[i] - a[i]), 0))
        delta_p[i] = pick(a[i] == b[i], 0, pick(b[i] > a[i], size, -size))


cdef list read_pair(Pair* pair, double nats, y, preds, Py_ssize_t count):
    """Returns the arrays that own the data."""
    memset(pair, 0, sizeof(Pair))
    pair.nats, pair.labels.role = nats, ZERO_OR_ONE
    if y is None:
        return []
    return [read_column(&pair.labels, y, count), *[read_column(&pair.preds[i], preds[i], count) for i in range(2)]]


cdef void changes_task(void* context, int _thread, Py_ssize_t task) noexcept nogil:
    cdef const Changes* job = <const Changes*>context
    cdef Py_ssize_t at = task * TASK
    while at < min((task + 1) * TASK, job.count):
        find_changes(
            &job.pair, Selection(at, NULL, min(TILE, job.count - at)), job.a + at, job.b + at, job.differences + at,
            job.delta_p + at
        )
        at += TILE


def compare_losses(
    const double[::1] a, const double[::1] b, double nats, y, preds, double[::1] differences, double[::1] delta_p,
    int threads
):
    """Fills in the last two arrays. `y` is None unless the losses are of the binary probabilities in `preds`."""
    cdef Changes job
    job.a, job.b, job.differences, job.delta_p, job.count = &a[0], &b[0], &differences[0], &delta_p[0], a.shape[0]
    _owners = read_pair(&job.pair, nats, y, preds, job.count)
    run_tasks(changes_task, &job, (job.count - 1) // TASK + 1, threads)
