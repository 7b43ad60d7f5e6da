/* The few things that Cython cannot say: compiler hints, CPU detection, optional OpenMP, the platform.
   For gcc and clang (clang-cl on Windows). */
#ifndef LOGSCORE_SHIMS_H
#define LOGSCORE_SHIMS_H

#include <float.h>
#if defined(__FAST_MATH__) || FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2
#error "logscore needs each operation rounded as written: drop -ffast-math, and on 32-bit x86 add -msse2 -mfpmath=sse"
#endif

#define logscore_prefetch(address) __builtin_prefetch(address, 0, 2)
#define logscore_shared_load(place) __atomic_load_n(place, __ATOMIC_RELAXED)
#define logscore_shared_store(place, value) __atomic_store_n(place, value, __ATOMIC_RELAXED)
#define logscore_shared_add(place, value) __atomic_fetch_add(place, value, __ATOMIC_RELAXED)
/* These also hand over what a thread wrote before them. */
#define logscore_ordered_load(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
#define logscore_ordered_add(place, value) __atomic_fetch_add(place, value, __ATOMIC_ACQ_REL)
#define logscore_replace(place, old, value) __sync_bool_compare_and_swap(place, old, value)

#if defined(__FMA__) || defined(__aarch64__)
#define LOGSCORE_HAS_FMA 1
#else
#define LOGSCORE_HAS_FMA 0
#endif

/* Compilers do not vectorise a conversion from or to float16. */
#ifdef __F16C__
#include <immintrin.h>
#define LOGSCORE_HAS_F16C 1
#define logscore_widen_eight(from, to) _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128((const void*)(from))))
#define logscore_narrow_eight(from, to) _mm_storeu_si128((void*)(to), _mm256_cvtps_ph(_mm256_loadu_ps(from), 0))
#else
#define LOGSCORE_HAS_F16C 0
#define logscore_widen_eight(from, to)
#define logscore_narrow_eight(from, to)
#endif

/* One or two packets of sixteen bytes. A shuffle takes, in each, four of the eight words of two such.
   clang would move a transposition's values one by one. */
#ifdef __AVX__
#include <immintrin.h>
#define LOGSCORE_PACKETS 2
#define logscore_load_packets(first, second) _mm256_loadu2_m128((const float*)(second), (const float*)(first))
#define LOGSCORE_WORDS(i, j, k, l) i + (i & 4), j + (j & 4), k + (k & 4), l + (l & 4), \
    i + (i & 4) + 4, j + (j & 4) + 4, k + (k & 4) + 4, l + (l & 4) + 4
#else
#define LOGSCORE_PACKETS 1
#define logscore_load_packets(first, second) ({ logscore_packets one; __builtin_memcpy(&one, first, 16); one; })
#define LOGSCORE_WORDS(...) __VA_ARGS__
#endif
typedef float logscore_packets __attribute__((vector_size(16 * LOGSCORE_PACKETS)));
#ifdef __clang__
#define logscore_shuffle(a, b, ...) __builtin_shufflevector(a, b, LOGSCORE_WORDS(__VA_ARGS__))
#else
typedef int logscore_words __attribute__((vector_size(16 * LOGSCORE_PACKETS)));
#define logscore_shuffle(a, b, ...) __builtin_shuffle(a, b, (logscore_words){LOGSCORE_WORDS(__VA_ARGS__)})
#endif

#ifdef _OPENMP
#include <omp.h>
#define LOGSCORE_OPENMP _OPENMP
#else
#define LOGSCORE_OPENMP 0
#define omp_get_max_threads() 1
#define omp_get_num_threads() 1
#define omp_get_thread_limit() 1
#define omp_get_num_procs() 1
#define omp_get_proc_bind() 0
#endif

#if defined(KMP_VERSION_MAJOR)
#define LOGSCORE_RUNTIME "libomp"
#else
#define LOGSCORE_RUNTIME "libgomp"
#endif

#ifdef __linux__
#include <sys/mman.h>
/* As NumPy does for its arrays. */
static inline void logscore_prefer_huge_pages(void *memory, size_t size) {
    size_t offset = (size_t)memory % 4096;
    if (size >= 1 << 21) madvise((char *)memory - offset, size + offset, MADV_HUGEPAGE);
}
#else
#define logscore_prefer_huge_pages(memory, size)
#endif

#include <time.h>
#ifdef _WIN32
__declspec(dllimport) int __stdcall SwitchToThread(void);
#define logscore_yield_cpu SwitchToThread
#define logscore_nap SwitchToThread /* the shortest sleep there is 15 ms */
static inline double logscore_seconds(void) { return (double)clock() / CLOCKS_PER_SEC; } /* there, wall time */
#else
#include <sched.h>
#define logscore_yield_cpu sched_yield
#define logscore_nap() nanosleep(&(struct timespec){0, 20000}, NULL)
static inline double logscore_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}
#endif

/* Python's own threads cannot be joined, which only a fork needs. */
#ifdef _WIN32
typedef int logscore_thread;
#define logscore_start_thread(thread, run, argument) \
    (PyThread_start_new_thread((void (*)(void *))(run), argument) != PYTHREAD_INVALID_THREAD_ID)
#define logscore_join_thread(thread)
#else
#include <pthread.h>
typedef pthread_t logscore_thread;
static inline int logscore_start_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
    pthread_attr_t settings;
    if (pthread_attr_init(&settings)) return 0;
    pthread_attr_setstacksize(&settings, 8 << 20); /* Linux's default; that of macOS is 512 KB */
    int error = pthread_create(thread, &settings, run, argument);
    pthread_attr_destroy(&settings);
    return !error;
}
#define logscore_join_thread(thread) pthread_join(thread, NULL)
#endif

/* Under OMP_PROC_BIND a new thread inherits its parent's one place. This lets it run in all of OpenMP's. */
#if defined(__linux__) && LOGSCORE_OPENMP >= 201511
static inline void logscore_unbind_thread(void) {
    int ids[CPU_SETSIZE];
    cpu_set_t cpus;
    if (!omp_get_proc_bind()) return;
    CPU_ZERO(&cpus);
    for (int place = 0; place < omp_get_num_places(); place++) {
        int count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE) return;
        omp_get_place_proc_ids(place, ids);
        while (count--) CPU_SET(ids[count], &cpus);
    }
    sched_setaffinity(0, sizeof cpus, &cpus);
}
#else
#define logscore_unbind_thread()
#endif

/* The thread that started or forked this process. Where that is not known, any thread may be. */
#if defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>
#define logscore_on_first_thread() (syscall(SYS_gettid) == getpid())
#elif defined(__APPLE__)
#define logscore_on_first_thread pthread_main_np
#else
#define logscore_on_first_thread() 1
#endif

/* A thread's floating-point mode, which PyTorch's set_flush_denormal changes for one thread alone. Entering gives
   IEEE's default and returns the old mode. Only a mode that differs is written, since writing is slow. */
#if defined(__SSE2__)
#define LOGSCORE_MODE_BITS 0xE040u /* flush to zero, rounding, denormals are zero */
#define logscore_read_mode() __builtin_ia32_stmxcsr()
#define logscore_write_mode(mode) __builtin_ia32_ldmxcsr(mode)
#elif defined(__aarch64__)
#define LOGSCORE_MODE_BITS 0x1C80000u /* flush to zero, rounding, flush half precision */
#define logscore_read_mode() ({ unsigned long long mode; __asm__ volatile("mrs %0, fpcr" : "=r"(mode)); mode; })
#define logscore_write_mode(mode) __asm__ volatile("msr fpcr, %0" : : "r"((unsigned long long)(mode)))
#else
#define LOGSCORE_MODE_BITS 0u
#define logscore_read_mode() 0u
#define logscore_write_mode(mode)
#endif
static inline unsigned logscore_enter_ieee_mode(void) {
    unsigned old = logscore_read_mode();
    if (old & LOGSCORE_MODE_BITS) logscore_write_mode(old & ~LOGSCORE_MODE_BITS);
    return old;
}
static inline void logscore_restore_mode(unsigned old) {
    if (old & LOGSCORE_MODE_BITS) logscore_write_mode(old);
}

/* 0: baseline, 1: x86-64-v3, 2: x86-64-v4. Includes the operating system's support for the registers.
   __builtin_cpu_supports would need a compiler's runtime library, which Microsoft's linker does not add. */
#if defined(__x86_64__)
#include <cpuid.h>
static inline int logscore_cpu_level(void) {
#define HAS(bits, wanted) (((bits) & (wanted)) == (wanted))
    unsigned a, b, c, d, saved_registers;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !HAS(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return 0;
    __asm__ volatile("xgetbv" : "=a"(saved_registers), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 0;
    if (!HAS(saved_registers, 0x06) || !HAS(b, bit_AVX2 | bit_BMI | bit_BMI2)) return 0;
    if (!HAS(saved_registers, 0xe0)) return 1;
    return HAS(b, bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL) ? 2 : 1;
#undef HAS
}
#else
static inline int logscore_cpu_level(void) { return 0; }
#endif

#endif
