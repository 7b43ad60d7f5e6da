/* The few things that Cython cannot say: compiler hints, CPU detection, optional OpenMP. */
#ifndef LOGSCORE_SHIMS_H
#define LOGSCORE_SHIMS_H

#if defined(__GNUC__) || defined(__clang__)
#define logscore_prefetch(address) __builtin_prefetch(address, 0, 2)
#else
#define logscore_prefetch(address) ((void)0)
#endif

#if defined(__FMA__) || defined(__aarch64__) || defined(_M_ARM64) || (defined(_MSC_VER) && defined(__AVX2__))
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
#elif defined(_MSC_VER)
#define LOGSCORE_RUNTIME "vcomp"
#else
#define LOGSCORE_RUNTIME "libgomp"
#endif

/* 0: baseline, 1: x86-64-v3, 2: x86-64-v4. Includes the operating system's support for the registers. */
#if defined(_MSC_VER) && defined(_M_X64)
#include <immintrin.h>
#include <intrin.h>
static inline int logscore_cpu_level(void) {
    int basic[4], extended[4];
    __cpuid(basic, 1);
    if ((basic[2] & 0x18001000) != 0x18001000 || (_xgetbv(0) & 6) != 6) return 0;
    __cpuidex(extended, 7, 0);
    if ((extended[1] & 0x128) != 0x128) return 0;
    return (extended[1] & 0xd0030000u) == 0xd0030000u && (_xgetbv(0) & 0xe0) == 0xe0 ? 2 : 1;
}
#elif defined(__x86_64__)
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
