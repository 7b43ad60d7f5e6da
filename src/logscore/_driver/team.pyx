"""Runs tasks on threads for every other module: without the GIL, safely after a fork, and until Ctrl-C.

A caller takes tasks itself, and others help. The first choice is its OpenMP team, which PyTorch shares, so that two
sets of threads do not spin on the same cores. But an OpenMP loop waits for every member, even one with no core, each
calling thread would get a team of its own, and libgomp hangs after a fork. In those cases the reserves help instead.
"""
from cpython.number cimport PyNumber_Index
from cython.parallel cimport parallel, threadid
from libc.math cimport INFINITY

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
from _thread import _local

from logscore._driver import system


cdef extern from "shims.h" nogil:
    int omp_get_num_procs()
    int omp_get_num_threads()
    int omp_get_proc_bind()
    int omp_get_thread_limit()
    bint on_first_thread "logscore_on_first_thread"()
    void nap "logscore_nap"()
    Py_ssize_t ordered_load "logscore_ordered_load"(const Py_ssize_t* place)
    Py_ssize_t ordered_add "logscore_ordered_add"(Py_ssize_t* place, Py_ssize_t value)
    # In seconds.
    const double LOOK_INTERVAL "0.04"  # taking the GIL from a busy thread costs 0.005
    const double SHORTEST_SPIN "2e-4"
    const double SHORTEST_STALL "5e-4"  # longer than waking a thread, and shorter than another process's turn
    const double LONGEST_REST "10.0"

cdef extern from "Python.h":
    int handler_raised "PyErr_CheckSignals"()  # leaves the exception set

cdef enum:
    MOST_THREADS = 1024
    LARGEST_SHARE = 64  # tasks that a thread takes at once
    REST_PER_STALL = 10
    REST_GROWTH = 4

cdef struct Team:
    Task run
    void* context
    Py_ssize_t tasks
    int threads
    Watch* watch
    Py_ssize_t taken
    Py_ssize_t joined  # helpers
    Py_ssize_t left

include "reserves.pxi"

cdef bint IS_LIBGOMP = OPENMP_RUNTIME.decode() == "libgomp"  # LLVM's library looks after forks itself
cdef int threads_at_import = omp_get_max_threads()
cdef int cores = 0  # that the process may use; found by the first call that wants several threads
cdef Py_ssize_t threads_at_work = 0  # in all the teams of more than one
cdef bint forked = system.is_forked()
cdef unsigned long openmp_owner = 0  # the one thread that starts OpenMP loops
cdef double rest = 0, rest_ends = 0  # OpenMP is left alone for a while after a stall
cdef object of_this_thread = _local()  # threading.local, without the time to import that module


cdef class OpenMPClaim:
    """Makes this thread the owner, until it ends and takes its team with it."""
    cdef unsigned long thread

    def __cinit__(self):
        global openmp_owner
        self.thread = openmp_owner = this_thread()

    def __dealloc__(self):
        global openmp_owner
        if openmp_owner == self.thread:
            openmp_owner = 0


def note_fork():
    global forked, openmp_owner, cores, threads_at_work
    forked, openmp_owner, cores, threads_at_work = True, 0, 0, 0
    forget_reserves()


def end_idle_threads():
    """Other libraries share libgomp. In a child they would wait for ever for the threads that were left behind."""
    if IS_LIBGOMP and this_thread() == openmp_owner:
        system.pause_openmp(__file__)
    end_idle_reserves()  # or Python would warn of a fork beside threads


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
    """For tasks that ask `is_stopped(watch)` as they go. If `nests`, they run on one thread and call `watch.share`."""
    global cores
    cdef unsigned mode
    watch[0] = Watch(False, this_thread(), 0, look_for_signals, NULL)
    if nests:
        watch.share = share_tasks
    if nests or min(threads, tasks) > 1:
        cores = cores or min(system.limit_threads(threads_at_import, omp_get_proc_bind() != 0), MOST_THREADS)
        if not openmp_owner and not (forked and on_first_thread()):  # that one's team may have been lost in the fork
            of_this_thread.claim = OpenMPClaim()
    with nogil:
        mode = enter_ieee_mode()
        share_tasks(run, context, tasks, threads, watch)
        restore_mode(mode)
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


cdef void share_tasks(Task run, void* context, Py_ssize_t tasks, int threads, Watch* watch) noexcept nogil:
    cdef Py_ssize_t task, others
    cdef Team team
    if min(threads, tasks) <= 1 or not OPENMP_VERSION:
        for task in range(tasks):
            if task and is_stopped(watch):
                break
            run(context, 0, task)
        return
    cdef int limit = min(max(threads, cores), omp_get_thread_limit()), wanted = min(threads, tasks)
    others = shared_add(&threads_at_work, wanted)
    team = Team(run, context, tasks, max(1, min(wanted, limit - others)), watch, 0, 0, 0)
    shared_add(&threads_at_work, team.threads - wanted)
    if not others and watch.caller == openmp_owner and seconds() >= rest_ends:
        run_with_openmp(&team)
    else:
        run_with_reserves(&team, limit - 1)
    shared_add(&threads_at_work, -team.threads)


cdef void run_with_openmp(Team* team) noexcept nogil:
    cdef double start = seconds()
    cdef double[1] worked = [0]  # Cython would give each thread its own copy of a number
    with parallel(num_threads=team.threads):
        if threadid() == 0:
            worked[0] = lead(team)
            await_helpers(team, omp_get_num_threads() - 1, worked[0])
        else:
            help_with(team)
            ordered_add(&team.left, 1)
    note_wait(start, seconds() - start - worked[0], worked[0])


cdef void note_wait(double start, double waited, double worked) noexcept nogil:
    """A long wait means that a member had no core. The rest grows for as long as OpenMP stalls again soon after it."""
    global rest, rest_ends
    if waited > SHORTEST_STALL + worked / 2:
        rest = rest * REST_GROWTH if start < rest_ends + rest / REST_GROWTH else 0
        rest = min(max(rest, REST_PER_STALL * waited), LONGEST_REST)
        rest_ends = seconds() + rest


cdef void run_with_reserves(Team* team, int reserves) noexcept nogil:
    cdef int invited = invite(team, reserves)
    cdef double worked = lead(team)
    await_helpers(team, invited - withdraw(team, reserves), worked)


cdef double lead(Team* team) noexcept nogil:
    """The caller's part. Returns the seconds that it took."""
    cdef double start = seconds()
    take_tasks(team, 0)
    return seconds() - start


cdef void help_with(Team* team) noexcept nogil:
    cdef unsigned mode = enter_ieee_mode()
    take_tasks(team, ordered_add(&team.joined, 1) + 1)
    restore_mode(mode)


cdef void take_tasks(Team* team, int thread) noexcept nogil:
    """Shares start long, which suits reading ahead, and shrink so that the threads finish together."""
    cdef Py_ssize_t share, first = 0, task
    while first < team.tasks:
        share = max(1, min(LARGEST_SHARE, (team.tasks - shared_load(&team.taken)) // (2 * team.threads)))
        first = ordered_add(&team.taken, share)
        for task in range(first, min(first + share, team.tasks)):
            if is_stopped(team.watch):
                return
            team.run(team.context, thread, task)


cdef void await_helpers(Team* team, Py_ssize_t helpers, double worked) noexcept nogil:
    """Hears Ctrl-C, as OpenMP's own barrier would not. A helper that is slow to finish may need this core."""
    cdef double patience = seconds() + SHORTEST_SPIN + worked / 4
    while ordered_load(&team.left) < helpers:
        is_stopped(team.watch)
        if seconds() > patience:
            nap()
