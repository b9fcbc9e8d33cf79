#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/pooling/pooling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pooling/global.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

constexpr float kLowest = -std::numeric_limits<float>::infinity();

template <bool kMax>
HWY_INLINE Vec combine(Vec so_far, Vec x) {
  return kMax ? if_larger(x, so_far) : so_far + x;
}

/// The maximum, which skips NaN, or the sum.
template <bool kMax>
HWY_INLINE float reduce(const float* x, int64_t count) {
  float result = kMax ? kLowest : 0;
  if (count < kLanes) {
    for (int64_t i = 0; i < count; ++i) result = kMax ? std::max(result, x[i]) : result + x[i];
    return result;
  }
  const Vec identity(result);
  std::array<Vec, 4> parts = {identity, identity, identity, identity};
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    for (int64_t way = 0; way < 4; ++way) {
      parts[way] = combine<kMax>(parts[way], load(x + i + way * kLanes));
    }
  }
  for (; i + kLanes <= count; i += kLanes) parts[0] = combine<kMax>(parts[0], load(x + i));
  const Mask seen{hn::FirstN(FloatTag(), kLanes - (count - i))};
  parts[1] = combine<kMax>(parts[1], select(seen, identity, load(x + count - kLanes)));
  const Vec lanes =
      combine<kMax>(combine<kMax>(parts[0], parts[1]), combine<kMax>(parts[2], parts[3]));
  return hn::GetLane(kMax ? hn::MaxOfLanes(FloatTag(), lanes.raw)
                          : hn::SumOfLanes(FloatTag(), lanes.raw));
}

HWY_INLINE void fill(float* to, int64_t count, float value) {
  if (count < kLanes) return void(std::fill_n(to, count, value));
  const Vec lanes(value);
  for (int64_t i = 0; i < count - kLanes; i += kLanes) store(lanes, to + i);
  store(lanes, to + count - kLanes);
}

/// Writes `gradient` where x is `best`, and else 0. Returns the number of those places.
HWY_INLINE size_t mark(const float* x, int64_t count, float best, float gradient, float* dx) {
  const FloatTag tag;
  size_t marked = 0;
  for (int64_t i = 0; i < count && count < kLanes; ++i) {
    dx[i] = x[i] == best ? gradient : 0;
    marked += x[i] == best ? 1 : 0;
  }
  if (count < kLanes) return marked;
  const auto mark_from = [&](int64_t i) HWY_ATTR {
    const Mask is_best = load(x + i) == Vec(best);
    store(zero_unless(is_best, Vec(gradient)), dx + i);
    return is_best.raw;
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) marked += hn::CountTrue(tag, mark_from(i));
  const auto seen = hn::FirstN(tag, kLanes - (count - i));
  return marked + hn::CountTrue(tag, hn::AndNot(seen, mark_from(count - kLanes)));
}

}  // namespace

void global_max(const float* x, float* y, int64_t planes, int64_t pixels) {
  for (int64_t plane = 0; plane < planes; ++plane, x += pixels) y[plane] = reduce<true>(x, pixels);
}

void global_sum(const float* x, float* y, int64_t planes, int64_t pixels, double factor) {
  // Adding up stretches in float64 keeps the error from growing with the plane.
  constexpr int64_t kStretch = 1024;
  for (int64_t plane = 0; plane < planes; ++plane, x += pixels) {
    double sum = 0;
    for (int64_t i = 0; i < pixels; i += kStretch) {
      sum += reduce<false>(x + i, std::min(kStretch, pixels - i));
    }
    // A stretch may have overflowed where the mean does not.
    if (!std::isfinite(sum)) sum = std::accumulate(x, x + pixels, 0.0);
    y[plane] = static_cast<float>(sum * factor);
  }
}

void global_max_backward(const float* x, const float* dy, float* dx, int64_t planes,
                         int64_t pixels) {
  for (int64_t plane = 0; plane < planes; ++plane, x += pixels, dx += pixels) {
    const float best = reduce<true>(x, pixels);
    if (best > kLowest && mark(x, pixels, best, dy[plane], dx) == 1) continue;
    // The first of equal ones wins.
    fill(dx, pixels, 0);
    if (best > kLowest) dx[std::find(x, x + pixels, best) - x] = dy[plane];
  }
}

void global_sum_backward(const float* dy, float* dx, int64_t planes, int64_t pixels,
                         double factor) {
  for (int64_t plane = 0; plane < planes; ++plane, dx += pixels) {
    fill(dx, pixels, static_cast<float>(dy[plane] * factor));
  }
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

void pool_global(Call& call, const Pooling& pooling) {
  const int64_t pixels = pooling.window.in_pixels();
  const bool is_max = pooling.type == PoolType::max;
  const double factor = pooling.type == PoolType::avg ? 1 / static_cast<double>(pixels) : 1;
  parallel_for(call.out[0].size(), grain_for(pixels), [&](int64_t begin, int64_t end) {
    const int64_t planes = end - begin;
    const float* x = call.in[0] ? call.in[0].as<float>() + begin * pixels : nullptr;
    if (call.is_backward) {
      const float* dy = call.out_grad[0].as<float>() + begin;
      float* dx = call.in_grad[0].as<float>() + begin * pixels;
      is_max ? OPPERF_SIMD(global_max_backward)(x, dy, dx, planes, pixels)
             : OPPERF_SIMD(global_sum_backward)(dy, dx, planes, pixels, factor);
    } else {
      float* y = call.out[0].as<float>() + begin;
      is_max ? OPPERF_SIMD(global_max)(x, y, planes, pixels)
             : OPPERF_SIMD(global_sum)(x, y, planes, pixels, factor);
    }
  });
  call.impl = simd::active_name();
}

}  // namespace opperf
#endif
