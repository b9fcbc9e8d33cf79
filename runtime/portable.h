#pragma once

// Marks a function that both host and device code may call. Forced inlining also lets a formula
// take on the instruction set of the SIMD loop that calls it.
#ifdef __CUDACC__
#define OPPERF_HD __host__ __device__ __forceinline__
#else
#define OPPERF_HD __attribute__((always_inline)) inline
#endif
