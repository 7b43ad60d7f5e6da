# What the driver hands to a kernel module.
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint64_t


cdef extern from "shims.h" nogil:
    void prefetch "logscore_prefetch"(const void* address)
    int cpu_level "logscore_cpu_level"()
    int omp_get_max_threads()
    double seconds "logscore_seconds"()
    unsigned long this_thread "PyThread_get_thread_ident"()
    Py_ssize_t shared_load "logscore_shared_load"(const Py_ssize_t* place)
    void shared_store "logscore_shared_store"(Py_ssize_t* place, Py_ssize_t value)
    Py_ssize_t shared_add "logscore_shared_add"(Py_ssize_t* place, Py_ssize_t value)  # returns the old value
    unsigned enter_ieee_mode "logscore_enter_ieee_mode"()  # returns what restore_mode needs
    void restore_mode "logscore_restore_mode"(unsigned mode)
    const double SUM_TOLERANCE "0.02"  # by which a row of probabilities may miss 1
    const bint HAS_FMA "LOGSCORE_HAS_FMA"
    const bint HAS_F16C "LOGSCORE_HAS_F16C"
    void widen_eight "logscore_widen_eight"(const void* halves, float* values)  # only with HAS_F16C
    void narrow_eight "logscore_narrow_eight"(const float* values, void* halves)
    ctypedef struct Packets "logscore_packets":
        pass
    const int PACKETS "LOGSCORE_PACKETS"
    Packets load_packets "logscore_load_packets"(const void* first, const void* second)
    Packets shuffle "logscore_shuffle"(Packets a, Packets b, int first, int second, int third, int fourth)
    const int OPENMP_VERSION "LOGSCORE_OPENMP"
    const char* OPENMP_RUNTIME "LOGSCORE_RUNTIME"

cdef enum:
    MAX_DIMS = 64

cdef struct Formula:
    # What the driver knows of a row of the table in formulas/table.pxi.
    int row  # -1: there is no such formula
    bint reads_rows  # else it works element by element
    bint takes_labels
    bint has_by_products
    bint has_gradient

cdef enum:
    # The by-products of two models' rows.
    SAME_TOP  # 1 where both rows put the same class first
    P_LOG_TOTAL  # logsumexp of logits, to a few units in the last place of 1 or of itself; NaN where not known
    Q_LOG_TOTAL
    BY_PRODUCTS

cdef enum:
    # The by-products of one model's rows.
    TOP_CLASS
    CONFIDENCE  # its probability, to about 1e-5 in float32; NaN where not known

cdef enum Kind:
    PROBS
    LOGITS
    COUNTS
    LOGLIK  # the log-probability of what happened
    LISTED  # contiguous rows of int32, which name some of q's classes; -1 names none

cdef enum Dtype:
    FLOAT32
    FLOAT64
    FLOAT16
    BFLOAT16
    LONG_DOUBLE
    INT8
    INT16
    INT32
    INT64
    UINT8
    UINT16
    UINT32
    UINT64
    BOOL
    OPAQUE  # labels that only a LabelTable can read

# Codes of labels that name no class.
cdef enum:
    IGNORED = -1
    UNKNOWN = -2

cdef struct Operand:
    char* data  # NULL: not given
    const char* end  # one past the array's highest byte
    Dtype dtype
    Kind kind
    Py_ssize_t itemsize
    bint swapped
    bint aligned
    Py_ssize_t class_stride
    # Sample axes, innermost first, merged wherever the strides allow.
    int ndim
    Py_ssize_t shape[MAX_DIMS]
    Py_ssize_t strides[MAX_DIMS]

cdef struct Slot:
    uint64_t digest
    int32_t code
    int32_t key

cdef struct LabelTable:
    # Fixed-width labels are found by their bytes, in an open-addressed table.
    Slot* slots
    int shift
    const char* keys
    # Python objects are found by a callback that takes the GIL.
    PyObject* context
    void (*find_objects)(
        PyObject* context, const char* source, Py_ssize_t stride, Py_ssize_t count, int32_t* codes
    ) noexcept nogil

# `thread` is below the number of threads asked for, and no two tasks that run at once share one.
ctypedef void (*Task)(void* context, int thread, Py_ssize_t task) noexcept nogil

cdef struct Watch:
    # Lets the calling thread run Python's signal handlers during a job, and stop the other threads if one raises.
    Py_ssize_t stopped
    unsigned long caller
    double next_look
    void (*look)(Watch* watch) noexcept nogil
    # Lets a task that runs alone share its work among threads, as thread 0. NULL unless the job said that it would.
    void (*share)(Task run, void* context, Py_ssize_t tasks, int threads, Watch* watch) noexcept nogil

cdef enum:
    LISTED_BATCH = 2048  # listed values of several rows that are compared at once
    GLANCE = 16  # values that a selection passes over together, if none is large enough

cdef struct Candidate:
    double value
    int32_t index

cdef enum Wrt:
    NEITHER  # the value alone
    WRT_P
    WRT_Q

cdef struct Backward:
    # What training adds to a job.
    Wrt wrt
    Operand out  # the gradient: aligned, native floats
    Operand upstream  # a factor of each sample's gradient
    Operand positive_weights  # of label 1 in a binary loss
    double scale  # a factor of them all
    double weight_scale  # a power of two that keeps the weights in range
    double divisor  # for a mean, their total
    double smoothing  # how much of each sample's weight is spread over the classes, as p is

cdef struct Job:
    Formula formula
    Operand p
    Operand q
    Operand p_std  # of normal distributions, whose means are p and q; or the log-probabilities of LISTED classes
    Operand q_std
    Operand labels
    Operand weights
    Operand out
    double* by_products[BY_PRODUCTS]
    Backward* backward  # NULL for a plain measure
    Py_ssize_t listed  # the length of p's rows, if they are LISTED
    double* merged  # for each sample, the logits of those classes and then that of all the others together
    char* room  # for each thread, to select or compare those classes in
    Py_ssize_t samples
    Py_ssize_t classes
    LabelTable table
    bint has_ignored
    long long ignore_index
    bint check
    double eps
    double temperature  # divides logits
    double unit  # 1 / ln(base)
    double weight_scale  # a power of two that keeps a mean's sums in range
    # Set by Kernel.plan.
    bint across  # lanes run across rows, not along them
    Py_ssize_t window_size
    Py_ssize_t segments
    # Set by the driver.
    int segment_threads  # above 1, threads share each row in place of taking rows
    uint64_t serial  # differs from that of any job that used the workspaces before
    Watch* watch
    char* workspaces
    Py_ssize_t workspace_size

cdef struct Sum:
    double high
    double low

cdef struct Total:
    Sum total
    Sum weight
    bint infinite  # a sample's own value is infinite, so an infinite total is no overflow
    Py_ssize_t first_bad  # -1: none

cdef enum MathFunction:
    LOG
    LOG1P
    EXP
    EXPM1

cdef enum ConvexFunction:
    ENTR
    REL_ENTR
    KL_DIV

cdef enum:
    CONVEX_BLOCK = 256

cdef struct Kernel:
    Py_ssize_t workspace_size
    Formula (*formula_named)(const char* name) noexcept nogil
    void (*plan)(Job* job) noexcept nogil
    void (*score)(const Job* job, int thread, Py_ssize_t start, Py_ssize_t stop, Total* result) noexcept nogil
    void (*apply_math)(MathFunction function, const void* source, Py_ssize_t count, void* results) noexcept nogil
    void (*apply_convex)(
        ConvexFunction function, const void* x, const void* y, Py_ssize_t count, void* values
    ) noexcept nogil
    bint (*plain_binary_losses)(
        const void* pred, const unsigned char* happened, Py_ssize_t count, double* losses, double* probabilities
    ) noexcept nogil


cdef inline bint is_stopped(Watch* watch) noexcept nogil:
    """Ask at least every few milliseconds. Once it is true, results no longer matter."""
    if this_thread() == watch.caller and not watch.stopped:
        watch.look(watch)
    return shared_load(&watch.stopped)


cdef inline void add_to(Sum* total, double value) noexcept nogil:
    """Add without losing the rounding error (Knuth's two-sum)."""
    cdef double high = total.high + value
    cdef double part = high - total.high
    total.low += (total.high - (high - part)) + (value - part)
    total.high = high


cdef inline double value_of(Sum total) noexcept nogil:
    # An infinite sum leaves NaN as its error.
    return total.high + total.low if total.low == total.low else total.high


cdef inline char* address_of(const Operand* operand, Py_ssize_t sample) noexcept nogil:
    cdef char* address = operand.data
    cdef int axis
    for axis in range(operand.ndim - 1):
        address += (sample % operand.shape[axis]) * operand.strides[axis]
        sample //= operand.shape[axis]
    return address + sample * operand.strides[operand.ndim - 1]


cdef inline Py_ssize_t distance(Py_ssize_t stride) noexcept nogil:
    return -stride if stride < 0 else stride


cdef inline Py_ssize_t room_for(Py_ssize_t listed) noexcept nogil:
    """In bytes: the most that a selection holds and as many again to sort them, and two sides of a batch."""
    return 4 * (listed + GLANCE) * sizeof(Candidate) + 2 * LISTED_BATCH * sizeof(double)
