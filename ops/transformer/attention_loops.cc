#include "ops/transformer/attention_loops.h"

#include <algorithm>

#include "ops/common/simd.h"
#include "ops/common/tile_product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/transformer/attention_loops.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/lanes-inl.h"
#include "ops/common/vec_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

using attention::Running;

constexpr double kHidden = -detail::kInfinity;

/// e^x for x up to about 0. What would be subnormal, and so slow to multiply, is 0.
HWY_INLINE Vec weight_of(Vec x) {
  const Mask negligible = x < Vec(-87);
  const detail::ExpParts parts = detail::exp_parts(select(negligible, Vec(0), x), 127);
  const Vec power = detail::power_of_two(parts.field);
  return select(negligible, Vec(0), mul_add(power, parts.fraction, power));
}

/// Skips NaN, which reaches the sum by its weight.
HWY_INLINE Vec larger(Vec top, Vec score) { return select(score > top, score, top); }
HWY_INLINE Vec zero_if_hidden(Vec top) { return select(top == Vec(kHidden), Vec(0), top); }
HWY_INLINE float first_lane(Vec v) { return hn::GetLane(v.raw); }

HWY_FLATTEN void weigh_block(float* scores, int64_t keys, int64_t queries, const Running& running) {
  for (int64_t i = 0; i < queries; i += kLanes) {
    const Vec earlier = load(running.top + i);
    Vec top = earlier;
    Vec other = earlier;  // a second chain hides the latency of the first
    for (int64_t j = 0; j < keys; j += 2) {
      top = larger(top, load(scores + j * kPanelWidth + i));
      other = larger(other, load(scores + std::min(j + 1, keys - 1) * kPanelWidth + i));
    }
    top = larger(top, other);
    const Vec shift = zero_if_hidden(top);
    Vec sum(0);
    for (int64_t j = 0; j < keys; ++j) {
      const Vec weight = weight_of(load(scores + j * kPanelWidth + i) - shift);
      store(weight, scores + j * kPanelWidth + i);
      sum = sum + weight;
    }
    const Vec decay = weight_of(earlier - shift);
    store(top, running.top + i);
    store(decay, running.decay + i);
    store(mul_add(load(running.sum + i), decay, sum), running.sum + i);
  }
}

HWY_FLATTEN void weigh_line(float* scores, int64_t keys, const Running& running) {
  const Vec earlier(*running.top);
  Vec top = earlier;
  for_each_vector(0, keys, [&](int64_t j, auto lanes) HWY_ATTR {
    top = Vec(lanes.blend(FloatTag(), larger(top, lanes.read(scores + j)).raw, top.raw));
  });
  top = Vec(hn::MaxOfLanes(FloatTag(), top.raw));
  const Vec shift = zero_if_hidden(top);
  Vec sum(0);
  for_each_vector(0, keys, [&](int64_t j, auto lanes) HWY_ATTR {
    const Vec weight = weight_of(lanes.read(scores + j) - shift);
    lanes.write(weight, scores + j);
    sum = sum + lanes.or_zero(weight);
  });
  *running.top = first_lane(top);
  *running.decay = first_lane(weight_of(earlier - shift));
  *running.sum = *running.sum * *running.decay + sum_of_lanes(sum);
}

HWY_FLATTEN void through_softmax(float* scores, float* gradients, int64_t keys, int64_t queries,
                                 const float* bases, const float* rests, const float* means) {
  for (int64_t j = 0; j < keys; ++j) {
    for (int64_t i = 0; i < queries; i += kLanes) {
      const int64_t at = j * kPanelWidth + i;
      const Vec score = load(scores + at);
      const Mask hidden = score == Vec(kHidden);
      // Rounding can leave a score above the log of the sum.
      const Vec excess = score - load(bases + i) - load(rests + i);
      const Vec weight = weight_of(select(excess > Vec(0), Vec(0), excess));
      store(select(hidden, Vec(0), weight), scores + at);
      store(select(hidden, Vec(0), weight * (load(gradients + at) - load(means + i))),
            gradients + at);
    }
  }
}

HWY_FLATTEN void scale_rows(float* matrix, int64_t rows, int64_t width, const float* factors) {
  for (int64_t row = 0; row < rows; ++row) {
    if (factors[row] == 1) continue;
    const Vec factor(factors[row]);
    float* line = matrix + row * width;
    for_each_vector(0, width, [&](int64_t i, auto lanes) HWY_ATTR {
      lanes.write(lanes.read(line + i) * factor, line + i);
    });
  }
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

attention::Loops attention::active_loops() {
  return {OPPERF_SIMD(weigh_block), OPPERF_SIMD(weigh_line), OPPERF_SIMD(through_softmax),
          OPPERF_SIMD(scale_rows)};
}

}  // namespace opperf
#endif
