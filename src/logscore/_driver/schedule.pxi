# Cuts a job into tasks, has a team of threads run them, and adds up their tallies.
# The cut depends on the shape alone and the tallies are added in order, so threads cannot change a result.
from logscore._driver.team cimport default_threads, run_long_tasks, thread_count

cdef enum:
    TASK_VALUES = 16384
    ROUND_TASKS = 16384  # as many as there are tallies

cdef uint64_t jobs_run = 0

cdef struct Scratch:
    char* memory
    size_t size

cdef Scratch spare = Scratch(NULL, 0)  # kept between calls; the GIL guards it

cdef struct Round:
    const Kernel* kernel
    const Job* job
    const Stage* stage  # NULL: every operand is one block
    Tally* tallies
    Py_ssize_t task_size
    Py_ssize_t first_task
    Py_ssize_t last_needed  # tasks after one with a bad sample are skipped


cdef Scratch take_scratch(size_t size) except *:
    global spare
    cdef Scratch scratch = spare
    if scratch.size >= size:
        spare = Scratch(NULL, 0)
        return scratch
    scratch = Scratch(<char*>calloc(size, 1), size)  # pages that a job does not touch cost nothing
    if scratch.memory == NULL:
        raise MemoryError()
    return scratch


cdef void return_scratch(Scratch scratch) noexcept:
    global spare
    if scratch.size > spare.size:
        scratch, spare = spare, scratch
    free(scratch.memory)


cdef void run_task(void* context, int thread, Py_ssize_t task) noexcept nogil:
    cdef Round* work = <Round*>context
    cdef Py_ssize_t start = (work.first_task + task) * work.task_size
    cdef Py_ssize_t stop = min(start + work.task_size, work.job.samples)
    if task > shared_load(&work.last_needed):
        return
    cdef const Job* job = work.job if work.stage == NULL else stage_task(work.stage, thread, start, stop)
    work.kernel.score(job, thread, start, stop, work.tallies + task)
    if work.tallies[task].first_bad >= 0:
        shared_store(&work.last_needed, task)


cdef int run_rounds(Round* work, Py_ssize_t tasks, int threads, Tally* total) except -1:
    cdef const Tally* tally
    cdef Py_ssize_t count, task
    total[0] = Tally(Sum(0, 0), Sum(0, 0), False, -1)
    while work.first_task < tasks:
        work.last_needed = count = min(tasks - work.first_task, ROUND_TASKS)
        run_long_tasks(run_task, work, count, threads, work.job.segment_threads > 1, work.job.watch)
        for task in range(count):
            tally = work.tallies + task
            if tally.first_bad >= 0:
                total.first_bad = tally.first_bad
                return 0
            add_to(&total.total, tally.total.high)
            add_to(&total.weight, tally.weight.high)
            total.total.low += tally.total.low
            total.weight.low += tally.weight.low
            total.infinite |= tally.infinite
        work.first_task += count
    return 0


cdef int run_job(const Kernel* kernel, Job* job, Staging staging, int threads, Tally* total) except -1:
    """`threads` of 0 is the default."""
    global jobs_run
    kernel.plan(job)
    cdef Py_ssize_t width = job.classes if job.formula >= LABEL_LOG_LOSS else 1
    cdef Py_ssize_t size = job.batch_size * max(1, TASK_VALUES // (job.batch_size * width))
    cdef Py_ssize_t tasks = (job.samples + size - 1) // size
    if job.samples * width < 2 * TASK_VALUES or OPENMP_VERSION == 0:
        threads = 1
    elif threads == 0:
        threads = default_threads()
    job.segment_threads = min(threads, job.segments) if tasks < min(4 * threads, job.segments) else 1
    threads = 1 if job.segment_threads > 1 else max(1, min(threads, tasks))

    cdef size_t tallies = ROUND_TASKS * sizeof(Tally), page = 4096
    cdef Watch watch
    jobs_run += 1
    job.workspace_size, job.serial, job.watch = (largest_workspace + page - 1) // page * page, jobs_run, &watch
    cdef Scratch scratch = take_scratch(tallies + max(threads, job.segment_threads) * job.workspace_size + page)
    job.workspaces = scratch.memory + tallies + (-<size_t>(scratch.memory + tallies)) % page
    cdef Round work = Round(kernel, job, NULL, <Tally*>scratch.memory, size, 0, 0)
    try:
        if staging is not None:
            work.stage = staging.prepare(job, size, threads)
        return run_rounds(&work, tasks, threads, total)
    finally:
        return_scratch(scratch)
