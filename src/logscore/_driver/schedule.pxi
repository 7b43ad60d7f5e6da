# Cuts a job into tasks, has a team of threads run them, and adds up their totals.
# The cut depends on the shape alone and the totals are added in order, so threads cannot change a result.
# Needs staging.
from logscore._driver.team cimport default_threads, run_long_tasks, thread_count

cdef enum:
    TASK_VALUES = 16384
    ROUND_TASKS = 16384  # as many as there are totals

cdef uint64_t jobs_run = 0

cdef struct Scratch:
    char* memory
    size_t size

cdef Scratch spare = Scratch(NULL, 0)  # kept between calls; the GIL guards it

cdef struct Round:
    const Kernel* kernel
    const Job* job
    const Stage* stage  # NULL: every operand is one block
    Total* totals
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
    work.kernel.score(job, thread, start, stop, work.totals + task)
    if work.totals[task].first_bad >= 0:
        shared_store(&work.last_needed, task)


cdef int run_rounds(Round* work, Py_ssize_t tasks, int threads, Total* total) except -1:
    cdef const Total* part
    cdef Py_ssize_t count, task
    total[0] = Total(Sum(0, 0), Sum(0, 0), False, -1)
    while work.first_task < tasks:
        work.last_needed = count = min(tasks - work.first_task, ROUND_TASKS)
        run_long_tasks(run_task, work, count, threads, work.job.segment_threads > 1, work.job.watch)
        for task in range(count):
            part = work.totals + task
            if part.first_bad >= 0:
                total.first_bad = part.first_bad
                return 0
            add_to(&total.total, part.total.high)
            add_to(&total.weight, part.weight.high)
            total.total.low += part.total.low
            total.weight.low += part.weight.low
            total.infinite |= part.infinite
        work.first_task += count
    return 0


cdef int run_job(const Kernel* kernel, Job* job, Staging staging, int threads, Total* total) except -1:
    """`threads` of 0 is the default."""
    global jobs_run
    kernel.plan(job)
    cdef Py_ssize_t width = job.classes if job.formula.reads_rows else 1
    cdef Py_ssize_t size = job.window_size * max(1, TASK_VALUES // (job.window_size * width))
    cdef Py_ssize_t tasks = (job.samples + size - 1) // size
    if job.samples * width < 2 * TASK_VALUES or OPENMP_VERSION == 0:
        threads = 1
    elif threads == 0:
        threads = default_threads()
    job.segment_threads = min(threads, job.segments) if tasks < min(4 * threads, job.segments) else 1
    threads = 1 if job.segment_threads > 1 else max(1, min(threads, tasks))

    cdef size_t totals = ROUND_TASKS * sizeof(Total), page = 4096
    cdef Watch watch
    jobs_run += 1
    job.workspace_size, job.serial, job.watch = (workspace_size() + page - 1) // page * page, jobs_run, &watch
    cdef Scratch scratch = take_scratch(totals + max(threads, job.segment_threads) * job.workspace_size + page)
    job.workspaces = scratch.memory + totals + (-<size_t>(scratch.memory + totals)) % page
    cdef Round work = Round(kernel, job, NULL, <Total*>scratch.memory, size, 0, 0)
    try:
        if staging is not None:
            work.stage = staging.prepare(job, size, threads)
        return run_rounds(&work, tasks, threads, total)
    finally:
        return_scratch(scratch)
