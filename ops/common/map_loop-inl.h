// The SIMD loop of an elementwise expression.
// Included once per SIMD target.
#if defined(OPPERF_MAP_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPPERF_MAP_LOOP_INL_H
#undef OPPERF_MAP_LOOP_INL_H
#else
#define OPPERF_MAP_LOOP_INL_H
#endif

#include "ops/common/formula.h"
#include "ops/common/halves-inl.h"
#include "ops/common/map_driver.h"
#include "ops/common/vec_math-inl.h"
#include "ops/common/vec_sleef-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {

template <class Expression, class T>
HWY_FLATTEN void map_loop(const void* const* in, unsigned repeated, void* result, int64_t count) {
  const auto* a = static_cast<const T*>(in[0]);
  const auto* b = static_cast<const T*>(in[1]);
  const auto* c = static_cast<const T*>(in[2]);
  auto* out = static_cast<T*>(result);
  const int64_t of_a = (repeated & fn::kFirst) != 0 ? 0 : -1;
  const int64_t of_b = (repeated & fn::kSecond) != 0 ? 0 : -1;
  const int64_t of_c = (repeated & fn::kThird) != 0 ? 0 : -1;
  constexpr unsigned kUses = Expression::kUses;
  // The compiler interleaves the vectors of a step, which hides the latency of a long formula.
  constexpr int64_t kWays = kLanes >= 8 ? kMapStep / kLanes : 1;
  [[maybe_unused]] const Narrower narrow;
  const AllLanes all;
  for (int64_t i = 0; i < count; i += kWays * kLanes) {
    hn::Vec<FloatTag> results[kWays];
#pragma GCC unroll 4
    for (int64_t way = 0; way < kWays; ++way) {
      const int64_t at = way * kLanes;
      results[way] =
          Expression::apply((kUses & fn::kFirst) != 0 ? widen(all, a + (i & of_a) + at) : Vec(0),
                            (kUses & fn::kSecond) != 0 ? widen(all, b + (i & of_b) + at) : Vec(0),
                            (kUses & fn::kThird) != 0 ? widen(all, c + (i & of_c) + at) : Vec(0))
              .raw;
    }
#pragma GCC unroll 4
    for (int64_t way = 0; way < kWays; ++way) {
      if constexpr (std::is_same_v<T, float>) {
        store(Vec(results[way]), out + i + way * kLanes);
      } else if (way % 2 == 1) {
        narrow(Vec(results[way - 1]), Vec(results[way]), out + i + (way - 1) * kLanes);
      }
    }
  }
}

/// Only cheap formulas have one, since for them converting apart would double the time.
template <class Expression>
FloatLoop bfloat16_loop() {
  if constexpr (Expression::kEffort == 1 && kLanes >= 8) {
    return map_loop<Expression, BFloat16>;
  } else {
    return nullptr;
  }
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
