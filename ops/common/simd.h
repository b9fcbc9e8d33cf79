// Chooses among the instruction sets that SIMD code is compiled for.
//
// A SIMD source file is compiled once per target by Highway's foreach_target.h, with its loops in
// `namespace opperf::HWY_NAMESPACE`. `OPPERF_SIMD(loop)` then gives the active target's `loop`.
#pragma once

#include <hwy/detect_targets.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace opperf::simd {

enum class Target : uint8_t { portable, sse4, avx2, avx512, neon };

const char* name(Target target);
/// The targets that this build has and this CPU can run, the best last.
const std::vector<Target>& available();
/// The best target, unless the environment variable OPPERF_SIMD or `set_active` names another.
Target active();
void set_active(Target target);
inline const char* active_name() { return name(active()); }

template <class Function, class... Others>
Function* choose(Function* portable, Others... others) {
  return std::array<Function*, 5>{portable, others...}[static_cast<size_t>(active())];
}

}  // namespace opperf::simd

#ifdef OPPERF_ONE_SIMD_TARGET  // see cmake/simd.cmake
#define OPPERF_SIMD_PORTABLE(...) static_cast<decltype(&HWY_STATIC_DISPATCH() __VA_ARGS__)>(nullptr)
#else
#define OPPERF_SIMD_PORTABLE(...) &HWY_STATIC_DISPATCH() __VA_ARGS__
#endif
#if HWY_TARGETS & HWY_SSE4
#define OPPERF_SIMD_SSE4(...) &N_SSE4::__VA_ARGS__
#else
#define OPPERF_SIMD_SSE4(...) nullptr
#endif
#if HWY_TARGETS & HWY_AVX2
#define OPPERF_SIMD_AVX2(...) &N_AVX2::__VA_ARGS__
#else
#define OPPERF_SIMD_AVX2(...) nullptr
#endif
#if HWY_TARGETS & HWY_AVX3
#define OPPERF_SIMD_AVX512(...) &N_AVX3::__VA_ARGS__
#else
#define OPPERF_SIMD_AVX512(...) nullptr
#endif
#if HWY_TARGETS & HWY_NEON
#define OPPERF_SIMD_NEON(...) &N_NEON::__VA_ARGS__
#else
#define OPPERF_SIMD_NEON(...) nullptr
#endif

#define OPPERF_SIMD(...)                                                                   \
  ::opperf::simd::choose(OPPERF_SIMD_PORTABLE(__VA_ARGS__), OPPERF_SIMD_SSE4(__VA_ARGS__), \
                         OPPERF_SIMD_AVX2(__VA_ARGS__), OPPERF_SIMD_AVX512(__VA_ARGS__),   \
                         OPPERF_SIMD_NEON(__VA_ARGS__))
