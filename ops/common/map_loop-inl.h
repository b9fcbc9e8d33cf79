// The SIMD loop of an elementwise expression.
// Included once per SIMD target.
#if defined(OPPERF_MAP_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPPERF_MAP_LOOP_INL_H
#undef OPPERF_MAP_LOOP_INL_H
#else
#define OPPERF_MAP_LOOP_INL_H
#endif

#include "ops/common/formula.h"
#include "ops/common/vec_math-inl.h"
#include "ops/common/vec_sleef-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {

template <class Expression>
HWY_FLATTEN void map_loop(const void* const* in, void* target, int64_t count) {
  const auto* a = static_cast<const float*>(in[0]);
  const auto* b = static_cast<const float*>(in[1]);
  const auto* c = static_cast<const float*>(in[2]);
  auto* out = static_cast<float*>(target);
  constexpr unsigned kUses = Expression::kUses;
  for (int64_t i = 0; i < count; i += kLanes) {
    store(Expression::apply((kUses & fn::kFirst) != 0 ? load(a + i) : Vec(0),
                            (kUses & fn::kSecond) != 0 ? load(b + i) : Vec(0),
                            (kUses & fn::kThird) != 0 ? load(c + i) : Vec(0)),
          out + i);
  }
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
