/* The few things that Cython cannot say: compiler hints, CPU detection, optional OpenMP. */
#ifndef LOGSCORE_SHIMS_H
#define LOGSCORE_SHIMS_H

#define logscore_prefetch(address) __builtin_prefetch(address, 0, 2)

#if defined(__FMA__) || defined(__aarch64__)
#define LOGSCORE_HAS_FMA 1
#else
#define LOGSCORE_HAS_FMA 0
#endif

#ifdef _OPENMP
#include <omp.h>
#define LOGSCORE_OPENMP _OPENMP
#else
#define LOGSCORE_OPENMP 0
#define omp_get_max_threads() 1
#define omp_get_thread_num() 0
#endif

#if defined(KMP_VERSION_MAJOR)
#define LOGSCORE_RUNTIME "libomp"
#else
#define LOGSCORE_RUNTIME "libgomp"
#endif

/* 0: baseline, 1: x86-64-v3, 2: x86-64-v4. Includes the operating system's support for the registers. */
#if defined(__x86_64__)
static inline int logscore_cpu_level(void) {
#define HAS __builtin_cpu_supports
    if (!(HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))) return 0;
    return HAS("avx512f") && HAS("avx512bw") && HAS("avx512cd") && HAS("avx512dq") && HAS("avx512vl") ? 2 : 1;
#undef HAS
}
#else
static inline int logscore_cpu_level(void) { return 0; }
#endif

#endif
