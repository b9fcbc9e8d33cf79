#include "ops/common/simd.h"
#include "ops/transformer/rope.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/transformer/rope_tuned.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

/// The compiler vectorises it, with shuffles where the step is 2.
template <int64_t kStep>
HWY_INLINE void turn_pairs(rope::Turn<float> turn, int64_t partner) {
#pragma omp simd
  for (int64_t i = 0; i < turn.pairs; ++i) {
    const float first = turn.from[i * kStep];
    const float second = turn.from[i * kStep + partner];
    const float cos = turn.cos[i];
    const float sin = turn.sin[i] * turn.sign;
    turn.to[i * kStep] = first * cos - second * sin;
    turn.to[i * kStep + partner] = second * cos + first * sin;
  }
}

void turn_loop(const rope::Turn<float>& turn) {
  turn.interleaved ? turn_pairs<2>(turn, 1) : turn_pairs<1>(turn, turn.pairs);
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

rope::TurnLoop rope::active_loop() { return OPPERF_SIMD(turn_loop); }

}  // namespace opperf
#endif
