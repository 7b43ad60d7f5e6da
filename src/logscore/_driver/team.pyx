"""Runs tasks on OpenMP threads for every other module: without the GIL, safely after a fork, and until Ctrl-C."""
from cpython.number cimport PyNumber_Index
from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdlib cimport malloc

from logscore._kernels.job cimport (
    OPENMP_RUNTIME,
    OPENMP_VERSION,
    enter_ieee_mode,
    is_stopped,
    omp_get_max_threads,
    restore_mode,
    seconds,
    shared_add,
    shared_load,
    shared_store,
    this_thread,
)

import os

from logscore._driver import system


cdef extern from "shims.h" nogil:
    int omp_get_num_procs()
    int omp_get_proc_bind()
    bint on_first_thread "logscore_on_first_thread"()
    void yield_cpu "logscore_yield_cpu"()
    const double LOOK_INTERVAL "0.04"  # seconds; taking the GIL from a busy thread costs 0.005
    const double LONGEST_SPIN "1e-4"

cdef extern from "Python.h":
    int handler_raised "PyErr_CheckSignals"()  # leaves the exception set

cdef extern from "pythread.h" nogil:
    ctypedef void* Lock "PyThread_type_lock"
    Lock PyThread_allocate_lock()
    bint PyThread_acquire_lock(Lock lock, bint wait)
    int PyThread_acquire_lock_timed(Lock lock, long long microseconds, bint interruptible)
    void PyThread_release_lock(Lock lock)
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept nogil, void* argument)
    const unsigned long PYTHREAD_INVALID_THREAD_ID
    const int PY_LOCK_ACQUIRED

cdef enum:
    MOST_THREADS = 1024
    LARGEST_SHARE = 64  # tasks that a thread takes at once

cdef struct Team:
    Task run
    void* context
    Py_ssize_t tasks
    int threads
    Watch* watch
    Py_ssize_t taken
    Py_ssize_t finished

cdef struct Starter:
    # A thread that starts teams in a forked child, where libgomp would wait for ever for the first thread's old team.
    Lock start
    Lock done
    Team* team
    Starter* next_idle

cdef bint IS_LIBGOMP = OPENMP_RUNTIME.decode() == "libgomp"  # LLVM's library looks after forks itself
cdef bint has_run_threads = False
cdef int threads_at_import = omp_get_max_threads()
cdef bint forked = system.is_forked()
cdef Starter* idle_starters = NULL  # more than one only if a signal's handler calls logscore


def note_fork():
    global forked, idle_starters
    forked, idle_starters = True, NULL


def end_idle_threads():
    """Other libraries share libgomp. In a child they would wait for ever for the threads that were left behind."""
    if has_run_threads and IS_LIBGOMP and not (forked and on_first_thread()):  # that thread's own are already lost
        system.pause_openmp(__file__)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=end_idle_threads, after_in_child=note_fork)


cpdef int default_threads() except -1:
    cdef int threads = omp_get_max_threads()
    cdef bint chosen = threads != threads_at_import and threads != omp_get_num_procs()
    if OPENMP_VERSION and not chosen:
        threads = system.limit_threads(threads, omp_get_proc_bind() != 0)
    return min(threads, MOST_THREADS)


cdef int thread_count(threads) except -1:
    """Check a caller's `threads=`. None becomes 0."""
    if threads is None:
        return 0
    if not 1 <= PyNumber_Index(threads) <= MOST_THREADS:
        raise ValueError(f"threads must be from 1 to {MOST_THREADS:d}, or None for the default, not {threads!r}")
    return threads


cdef int run_tasks(Task run, void* context, Py_ssize_t tasks, int threads) except -1:
    """Run every task, in any order. No task is still running when this returns or raises."""
    cdef Watch watch
    return run_long_tasks(run, context, tasks, threads, False, &watch)


cdef int run_long_tasks(Task run, void* context, Py_ssize_t tasks, int threads, bint nests, Watch* watch) except -1:
    """For tasks that ask `is_stopped(watch)` as they go. If `nests`, they start OpenMP threads of their own."""
    global has_run_threads
    cdef Team team = Team(run, context, tasks, min(threads, tasks), watch, 0, 0)
    watch[0] = Watch(False, this_thread(), 0, look_for_signals)
    has_run_threads |= nests or team.threads > 1
    if forked and (nests or team.threads > 1) and on_first_thread():
        delegate(&team)
    else:
        with nogil:
            run_team(&team)
    return -1 if watch.stopped else handler_raised()  # a signal's handler has set the exception


cdef void look_for_signals(Watch* watch) noexcept nogil:
    cdef double now = seconds()
    if now < watch.next_look:
        return
    if watch.next_look == 0:
        watch.next_look = now + LOOK_INTERVAL
    elif on_first_thread():
        with gil:
            shared_store(&watch.stopped, handler_raised() != 0)
        watch.next_look = seconds() + LOOK_INTERVAL
    else:
        watch.next_look = INFINITY  # Python handles signals on its main thread only


cdef void run_team(Team* team) noexcept nogil:
    cdef Py_ssize_t task
    cdef int thread
    cdef unsigned mode
    if team.threads > 1:
        for thread in prange(team.threads, num_threads=team.threads, schedule="static"):
            mode = enter_ieee_mode()
            take_tasks(team, thread)
            restore_mode(mode)
        return
    mode = enter_ieee_mode()
    for task in range(team.tasks):
        if task and is_stopped(team.watch):
            break
        team.run(team.context, 0, task)
    restore_mode(mode)


cdef void take_tasks(Team* team, int thread) noexcept nogil:
    """Shares start long, which suits reading ahead, and shrink so that the threads finish together."""
    cdef Py_ssize_t share, first = 0, task, done = 0
    while first < team.tasks:
        share = max(1, min(LARGEST_SHARE, (team.tasks - shared_load(&team.taken)) // (2 * team.threads)))
        first = shared_add(&team.taken, share)
        for task in range(first, min(first + share, team.tasks)):
            if is_stopped(team.watch):
                return
            team.run(team.context, thread, task)
            done += 1
    shared_add(&team.finished, done)
    if this_thread() == team.watch.caller:
        await_others(team)


cdef void await_others(Team* team) noexcept nogil:
    """At OpenMP's own barrier, the caller would be deaf to Ctrl-C for as long as another thread's task takes."""
    cdef double patience = seconds() + LONGEST_SPIN
    while shared_load(&team.finished) < team.tasks and not is_stopped(team.watch):
        if seconds() > patience:
            yield_cpu()


cdef void serve(void* context) noexcept nogil:
    cdef Starter* starter = <Starter*>context
    while PyThread_acquire_lock(starter.start, True):
        run_team(starter.team)
        PyThread_release_lock(starter.done)


cdef Starter* new_starter() except NULL:
    """Lives as long as the process."""
    cdef Starter* starter = <Starter*>malloc(sizeof(Starter))
    if starter != NULL:
        starter[0] = Starter(PyThread_allocate_lock(), PyThread_allocate_lock(), NULL, NULL)
    if starter == NULL or starter.start == NULL or starter.done == NULL:
        raise MemoryError()
    PyThread_acquire_lock(starter.start, True)
    PyThread_acquire_lock(starter.done, True)
    if PyThread_start_new_thread(serve, starter) == PYTHREAD_INVALID_THREAD_ID:
        raise RuntimeError("this process cannot start another thread; pass threads=1")
    return starter


cdef int delegate(Team* team) except -1:
    global idle_starters
    cdef Starter* starter = idle_starters if idle_starters != NULL else new_starter()
    idle_starters, starter.team = starter.next_idle, team
    with nogil:
        PyThread_release_lock(starter.start)
        while PyThread_acquire_lock_timed(starter.done, 10000, False) != PY_LOCK_ACQUIRED:
            is_stopped(team.watch)
    idle_starters, starter.next_idle = starter, idle_starters
    return 0
