# One set of threads that all callers share. A caller invites some, starts work, and at the end withdraws the
# invitations that are still open. It therefore waits only for a thread that has begun one of its tasks.
# It is part of team.pyx, and uses its Team and help_with.
from libc.string cimport memset


cdef extern from "shims.h" nogil:
    ctypedef int Thread "logscore_thread"
    bint start_thread "logscore_start_thread"(Thread* thread, void* (*run)(void*) noexcept nogil, void* argument)
    void join_thread "logscore_join_thread"(Thread thread)
    void unbind_thread "logscore_unbind_thread"()
    void yield_cpu "logscore_yield_cpu"()
    bint replace "logscore_replace"(Py_ssize_t* place, Py_ssize_t old, Py_ssize_t value)  # false if it is not `old`

cdef extern from "pythread.h" nogil:
    ctypedef void* Lock "PyThread_type_lock"
    Lock PyThread_allocate_lock()
    bint PyThread_acquire_lock(Lock lock, bint wait)
    void PyThread_release_lock(Lock lock)

cdef enum:
    # A reserve's state. Any larger value is an invitation: the address of a Team.
    ABSENT
    AWAKE
    ASLEEP
    WORKING
    ENDING

cdef struct Reserve:
    Py_ssize_t state
    Lock alarm  # held, except that whoever takes the state from ASLEEP releases it
    Thread thread
    char[128] gap  # keeps the states in separate cache lines

cdef Reserve[MOST_THREADS] reserves
# Seconds that a reserve stays awake for the next loop.
cdef double wakefulness = 0 if os.environ.get("OMP_WAIT_POLICY", "").lower() == "passive" else 1e-3


cdef int invite(Team* team, int among) noexcept nogil:
    """Returns how many of the first `among` reserves were invited."""
    cdef int invited = 0, i
    for i in range(among):
        if invited < team.threads - 1:
            invited += tell(reserves + i, <Py_ssize_t>team) or start_reserve(reserves + i, team)
    return invited


cdef int withdraw(Team* team, int among) noexcept nogil:
    """Returns how many invitations had not been taken up."""
    cdef int withdrawn = 0, i
    for i in range(among):
        if shared_load(&reserves[i].state) == <Py_ssize_t>team:
            withdrawn += replace(&reserves[i].state, <Py_ssize_t>team, AWAKE)
    return withdrawn


cdef bint tell(Reserve* reserve, Py_ssize_t state) noexcept nogil:
    """False unless the reserve was idle."""
    if replace(&reserve.state, AWAKE, state):
        return True
    if not replace(&reserve.state, ASLEEP, state):
        return False
    PyThread_release_lock(reserve.alarm)
    return True


cdef bint start_reserve(Reserve* reserve, Team* team) noexcept nogil:
    """If the system refuses another thread, the caller does the work."""
    if not replace(&reserve.state, ABSENT, <Py_ssize_t>team):
        return False
    if reserve.alarm == NULL:
        reserve.alarm = PyThread_allocate_lock()
    if reserve.alarm != NULL:
        PyThread_acquire_lock(reserve.alarm, False)
        if start_thread(&reserve.thread, serve, reserve):
            return True
    replace(&reserve.state, <Py_ssize_t>team, ABSENT)
    return False


cdef void* serve(void* context) noexcept nogil:
    cdef Reserve* reserve = <Reserve*>context
    cdef Py_ssize_t state = AWAKE
    cdef double bedtime = 0
    unbind_thread()
    while state != ENDING:
        state = ordered_load(&reserve.state)
        if state > ENDING and replace(&reserve.state, state, WORKING):
            help_with(<Team*>state)
            replace(&reserve.state, WORKING, AWAKE)
            ordered_add(&(<Team*>state).left, 1)  # after this the team may be gone
            bedtime = seconds() + wakefulness
        elif seconds() < bedtime:
            yield_cpu()  # on a busy core, lose it now and not in the middle of a task
        elif replace(&reserve.state, AWAKE, ASLEEP):
            PyThread_acquire_lock(reserve.alarm, True)
            bedtime = seconds() + wakefulness
    return NULL


cdef void end_idle_reserves() noexcept nogil:
    cdef int i
    for i in range(MOST_THREADS):
        if shared_load(&reserves[i].state) != ABSENT and tell(reserves + i, ENDING):
            join_thread(reserves[i].thread)
            replace(&reserves[i].state, ENDING, ABSENT)


cdef void forget_reserves() noexcept nogil:
    """A forked child has none of their threads."""
    memset(reserves, 0, sizeof(reserves))
