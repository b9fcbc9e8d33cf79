// The SIMD loop of an elementwise expression.
// Included once per SIMD target.
#if defined(OPPERF_MAP_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPPERF_MAP_LOOP_INL_H
#undef OPPERF_MAP_LOOP_INL_H
#else
#define OPPERF_MAP_LOOP_INL_H
#endif

#include "ops/common/formula.h"
#include "ops/common/map_driver.h"
#include "ops/common/vec_math-inl.h"
#include "ops/common/vec_sleef-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {

template <class Expression>
HWY_FLATTEN void map_loop(const void* const* in, unsigned repeated, float* out, int64_t count) {
  const auto* a = static_cast<const float*>(in[0]);
  const auto* b = static_cast<const float*>(in[1]);
  const auto* c = static_cast<const float*>(in[2]);
  const int64_t of_a = (repeated & fn::kFirst) != 0 ? 0 : -1;
  const int64_t of_b = (repeated & fn::kSecond) != 0 ? 0 : -1;
  const int64_t of_c = (repeated & fn::kThird) != 0 ? 0 : -1;
  constexpr unsigned kUses = Expression::kUses;
  // The compiler interleaves the vectors of a step, which hides the latency of a long formula.
  constexpr int64_t kWays = kLanes >= 8 ? kMapStep / kLanes : 1;
  for (int64_t i = 0; i < count; i += kWays * kLanes) {
    hn::Vec<FloatTag> results[kWays];
#pragma GCC unroll 4
    for (int64_t way = 0; way < kWays; ++way) {
      const int64_t at = way * kLanes;
      results[way] =
          Expression::apply((kUses & fn::kFirst) != 0 ? load(a + (i & of_a) + at) : Vec(0),
                            (kUses & fn::kSecond) != 0 ? load(b + (i & of_b) + at) : Vec(0),
                            (kUses & fn::kThird) != 0 ? load(c + (i & of_c) + at) : Vec(0))
              .raw;
    }
#pragma GCC unroll 4
    for (int64_t way = 0; way < kWays; ++way) store(Vec(results[way]), out + i + way * kLanes);
  }
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
