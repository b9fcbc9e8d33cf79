#include "bench/machine/loops.h"

#include <cstring>

#include "ops/common/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/machine/loops.cc"
#include <hwy/foreach_target.h>  // before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opperf::bench::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The compiler must assume that all memory is read and changed here.
HWY_INLINE void observe(const void* data) { asm volatile("" : : "r"(data) : "memory"); }

using Words = hn::ScalableTag<uint32_t>;
inline constexpr int64_t kLanes = hn::MaxLanes(Words());
using Register = uint32_t __attribute__((vector_size(4 * kLanes)));

/// Loads that nothing uses, since even an addition would hold back the first level.
template <int kOperands>
HWY_INLINE void read_streams(const void* block, int64_t bytes, int64_t passes) {
  const int64_t count = bytes / (4 * kLanes) / kOperands;
  const auto* const in = static_cast<const volatile Register*>(block);
  for (int64_t pass = 0; pass < passes; ++pass) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      for (int k = 0; k < kOperands; ++k) {
        [[maybe_unused]] const Register value = in[k * count + i];
      }
    }
  }
}

/// Writes the sum of `kInputs` operands to another, or over the first.
template <int kInputs, bool kInPlace>
HWY_INLINE void add_streams(void* block, int64_t bytes, int64_t passes) {
  const Words tag;
  const int64_t count = bytes / 4 / (kInPlace ? kInputs : kInputs + 1);
  auto* const in = static_cast<uint32_t*>(block);
  uint32_t* const out = kInPlace ? in : in + kInputs * count;
  for (int64_t pass = 0; pass < passes; ++pass) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i += kLanes) {
      // The 1 keeps the compiler from calling memcpy.
      const auto second = kInputs == 2 ? hn::Load(tag, in + count + i) : hn::Set(tag, 1);
      hn::Store(hn::Add(hn::Load(tag, in + i), second), tag, out + i);
    }
    observe(block);
  }
}

void stream_loop(Pattern pattern, void* block, int64_t bytes, int64_t passes) {
  switch (pattern) {
    case Pattern::read:
      return read_streams<1>(block, bytes, passes);
    case Pattern::read_four:
      return read_streams<4>(block, bytes, passes);
    case Pattern::copy:
      return add_streams<1, false>(block, bytes, passes);
    case Pattern::triad:
      return add_streams<2, false>(block, bytes, passes);
    case Pattern::update:
      return add_streams<2, true>(block, bytes, passes);
    // The C library knows the stores that need not fetch their line first.
    case Pattern::library_copy:
    case Pattern::library_fill:
      for (int64_t pass = 0; pass < passes; ++pass) {
        if (pattern == Pattern::library_fill) {
          std::memset(block, 1, bytes);
        } else {
          std::memcpy(static_cast<char*>(block) + bytes / 2, block, bytes / 2);
        }
        observe(block);
      }
  }
}

template <class T>
void multiply_add_loop() {
  const hn::ScalableTag<T> tag;
  // Enough independent chains to fill every unit, and few enough to stay in registers.
  constexpr int kChains = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 24 : 12;
  constexpr int64_t kSteps = kMultiplyAddFlops / (2 * kChains * hn::MaxLanes(tag));
  // Each chain tends to 2. The compiler must not know the values.
  T half = 0.5;
  observe(&half);
  const auto factor = hn::Set(tag, half);
  const auto term = hn::Add(factor, factor);
  std::array<hn::Vec<decltype(tag)>, kChains> chains;
#pragma GCC unroll 24
  for (int i = 0; i < kChains; ++i) chains[i] = hn::Set(tag, half + static_cast<T>(i));
  for (int64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 24
    for (int i = 0; i < kChains; ++i) chains[i] = hn::MulAdd(chains[i], factor, term);
  }
  auto total = term;
#pragma GCC unroll 24
  for (int i = 0; i < kChains; ++i) total = hn::Add(total, chains[i]);
  const auto kept = total;
  observe(&kept);
}

}  // namespace opperf::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf::bench {

void stream(Pattern pattern, void* block, int64_t bytes, int64_t passes) {
  OPPERF_SIMD(stream_loop)(pattern, block, bytes, passes);
}

void multiply_add(bool float64) {
  (float64 ? OPPERF_SIMD(multiply_add_loop<double>) : OPPERF_SIMD(multiply_add_loop<float>))();
}

}  // namespace opperf::bench
#endif
