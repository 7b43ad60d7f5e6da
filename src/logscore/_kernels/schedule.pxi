# Cuts a job into tasks, runs them on OpenMP threads, and adds up their tallies.
# The cut depends on the shape alone and the tallies are added in order, so threads cannot change a result.

cdef enum:
    MOST_THREADS = 1024
    TASK_VALUES = 16384
    ROUND_TASKS = 512  # for each thread, between looks at Ctrl-C
    MOST_ROUND_TASKS = 16384

cdef int threads_at_import = omp_get_max_threads()
cdef bint forked = _threads.is_forked()
cdef uint64_t jobs_run = 0

# Scratch memory is kept between calls. The GIL guards it.
cdef char* spare_memory = NULL
cdef size_t spare_size = 0


def note_fork():
    global forked
    forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=note_fork)


cpdef int default_threads() except -1:
    return min(_threads.limit_threads(omp_get_max_threads(), threads_at_import), MOST_THREADS)


@cython.final
cdef class Schedule:
    """Owns all that its threads write to but the output, so that it can outlive an interrupted call."""
    cdef Job job
    cdef const Kernel* kernel
    cdef object owners
    cdef Staging staging
    cdef const Stage* stage  # NULL: every operand is one block
    cdef char* memory
    cdef size_t memory_size
    cdef Tally* tallies
    cdef int threads
    cdef Py_ssize_t task_size, first_task, tasks

    def __dealloc__(self):
        global spare_memory, spare_size
        if self.memory_size > spare_size:
            self.memory, spare_memory, spare_size = spare_memory, self.memory, self.memory_size
        free(self.memory)

    cdef int reserve(self, int threads) except -1:
        global spare_memory, spare_size, jobs_run
        cdef size_t tallies = MOST_ROUND_TASKS * sizeof(Tally), page = 4096
        cdef size_t workspace = (largest_workspace + page - 1) // page * page
        cdef size_t size = tallies + threads * workspace + page
        if spare_size >= size:
            self.memory, self.memory_size, spare_memory, spare_size = spare_memory, spare_size, NULL, 0
        else:
            self.memory = <char*>calloc(size, 1)  # pages that a job does not touch cost nothing
            if self.memory == NULL:
                raise MemoryError()
            self.memory_size = size
        jobs_run += 1
        self.tallies = <Tally*>self.memory
        self.job.workspaces = self.memory + tallies + (-<size_t>(self.memory + tallies)) % page
        self.job.workspace_size, self.job.serial = workspace, jobs_run
        return 0

    cpdef run_round(self):
        cdef const Job* job = &self.job
        cdef const Kernel* kernel = self.kernel
        cdef const Stage* stage = self.stage
        cdef Tally* tallies = self.tallies
        cdef Py_ssize_t size = self.task_size, first = self.first_task, tasks = self.tasks, task
        cdef Py_ssize_t _share = max(1, min(16, tasks // (4 * self.threads)))
        cdef int threads = self.threads
        with nogil:
            if threads == 1:
                for task in range(tasks):
                    run_task(kernel, job, stage, 0, (first + task) * size, size, tallies + task)
            else:
                for task in prange(tasks, num_threads=threads, schedule="dynamic", chunksize=_share):
                    run_task(kernel, job, stage, omp_get_thread_num(), (first + task) * size, size, tallies + task)


cdef inline void run_task(
    const Kernel* kernel, const Job* job, const Stage* stage, int thread, Py_ssize_t start, Py_ssize_t size,
    Tally* tally,
) noexcept nogil:
    cdef Py_ssize_t stop = min(start + size, job.samples)
    kernel.score(job if stage == NULL else stage_task(stage, thread, start, stop), thread, start, stop, tally)


cdef int run_job(const Kernel* kernel, Job* job, Staging staging, int threads, owners, Tally* total) except -1:
    """`threads` of 0 is the default."""
    cdef Schedule schedule = Schedule.__new__(Schedule)
    kernel.plan(job)
    cdef Py_ssize_t width = job.classes if job.formula >= LABEL_LOG_LOSS else 1
    cdef Py_ssize_t size = job.batch_size * max(1, TASK_VALUES // (job.batch_size * width))
    cdef Py_ssize_t tasks = (job.samples + size - 1) // size, task
    if job.samples * width < 2 * TASK_VALUES or OPENMP_VERSION == 0:
        threads = 1
    elif threads == 0:
        threads = default_threads()
    job.segment_threads = min(threads, job.segments) if tasks < min(4 * threads, job.segments) else 1
    schedule.threads = 1 if job.segment_threads > 1 else max(1, min(threads, tasks))
    threads = max(schedule.threads, job.segment_threads)
    schedule.job, schedule.kernel, schedule.task_size, schedule.owners = job[0], kernel, size, owners
    schedule.reserve(threads)
    if staging is not None:
        schedule.staging, schedule.stage = staging, staging.prepare(&schedule.job, size, schedule.threads)

    cdef Py_ssize_t per_round = schedule.threads * max(1, ROUND_TASKS * TASK_VALUES // (size * width))
    cdef const Tally* tally
    total[0] = Tally(Sum(0, 0), Sum(0, 0), False, -1)
    while schedule.first_task < tasks:
        schedule.tasks = min(tasks - schedule.first_task, per_round, MOST_ROUND_TASKS)
        if forked and threads > 1:
            _threads.run_on_fresh_thread(schedule.run_round)
        else:
            schedule.run_round()
        for task in range(schedule.tasks):
            tally = schedule.tallies + task
            if tally.first_bad >= 0:
                total.first_bad = tally.first_bad
                return 0
            add_to(&total.total, tally.total.high)
            add_to(&total.weight, tally.weight.high)
            total.total.low += tally.total.low
            total.weight.low += tally.weight.low
            total.infinite |= tally.infinite
        schedule.first_task += schedule.tasks
        PyErr_CheckSignals()
    return 0
