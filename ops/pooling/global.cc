#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/pooling/pooling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pooling/global.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

constexpr float kLowest = -std::numeric_limits<float>::infinity();

template <bool kMax>
HWY_INLINE Vec combine(Vec so_far, Vec x) {
  return kMax ? if_larger(x, so_far) : so_far + x;
}

/// Calls `body(i, lanes, fresh)` for the vectors of a plane, from `i` on. The last overlaps the one
/// before it if it can, which is quicker than a mask, and `fresh` are its new lanes.
template <class Body>
HWY_INLINE void for_each_overlapping(int64_t i, int64_t count, const Body& body) {
  const FloatTag tag;
  if (count < kLanes)
    return body(0, FirstLanes{static_cast<size_t>(count)}, Mask{hn::FirstN(tag, count)});
  for (; i + kLanes <= count; i += kLanes) body(i, AllLanes(), Mask{hn::FirstN(tag, kLanes)});
  body(count - kLanes, AllLanes(), !Mask{hn::FirstN(tag, kLanes - (count - i))});
}

/// The maximum, which skips NaN, or the sum.
template <bool kMax, class T>
HWY_INLINE float reduce(Floats x, int64_t count) {
  const Vec identity(kMax ? kLowest : 0);
  Vec all = identity;
  int64_t first = 0;
  if (count >= 4 * kLanes) {
    std::array<Vec, 4> parts = {identity, identity, identity, identity};
    for (; first + 4 * kLanes <= count; first += 4 * kLanes) {
      for (int64_t way = 0; way < 4; ++way)
        parts[way] =
            combine<kMax>(parts[way], Access<T>::read(AllLanes(), x, first + way * kLanes));
    }
    all = combine<kMax>(combine<kMax>(parts[0], parts[1]), combine<kMax>(parts[2], parts[3]));
  }
  for_each_overlapping(first, count, [&](int64_t i, auto lanes, Mask fresh) HWY_ATTR {
    all = combine<kMax>(all, select(fresh, Access<T>::read(lanes, x, i), identity));
  });
  return kMax ? hn::GetLane(hn::MaxOfLanes(FloatTag(), all.raw)) : sum_of_lanes(all);
}

/// Some planes. `y` is the result or, in the backward pass, its gradient.
struct Planes {
  Floats x;
  Floats dx;
  float* y;
  int64_t count;
  int64_t pixels;
  double factor;
};

template <class T>
HWY_FLATTEN void global_max(const Planes p) {
  for (int64_t plane = 0; plane < p.count; ++plane)
    p.y[plane] = reduce<true, T>(p.x + plane * p.pixels, p.pixels);
}

template <class T>
HWY_FLATTEN void global_sum(const Planes p) {
  // Adding up stretches in float64 keeps the error from growing with the plane.
  constexpr int64_t kStretch = 1024;
  for (int64_t plane = 0; plane < p.count; ++plane) {
    const Floats x = p.x + plane * p.pixels;
    double sum = 0;
    for (int64_t i = 0; i < p.pixels; i += kStretch)
      sum += reduce<false, T>(x + i, std::min(kStretch, p.pixels - i));
    // A stretch may have overflowed where the mean does not.
    if (!std::isfinite(sum)) {
      sum = 0;
      for (int64_t i = 0; i < p.pixels; ++i) sum += x[i];
    }
    p.y[plane] = static_cast<float>(sum * p.factor);
  }
}

/// The first of equal maxima gets the gradient.
template <class T>
HWY_FLATTEN void global_max_backward(const Planes p) {
  const Access<T> access;
  const FloatTag tag;
  for (int64_t plane = 0; plane < p.count; ++plane) {
    const Floats x = p.x + plane * p.pixels;
    const Floats dx = p.dx + plane * p.pixels;
    const float best = reduce<true, T>(x, p.pixels);
    const Vec gradient(best > kLowest ? p.y[plane] : 0);
    size_t marked = 0;
    for_each_overlapping(0, p.pixels, [&](int64_t i, auto lanes, Mask fresh) HWY_ATTR {
      const Mask is_best = access.read(lanes, x, i) == Vec(best);
      access.write(lanes, zero_unless(is_best, gradient), dx, i);
      marked += hn::CountTrue(tag, (is_best && fresh).raw);
    });
    if (marked <= 1) continue;
    int64_t after = 1;
    while (x[after - 1] != best) ++after;
    std::memset((dx + after).data, 0, (p.pixels - after) * dx.element_bytes());
  }
}

template <class T>
HWY_FLATTEN void global_sum_backward(const Planes p) {
  const Access<T> access;
  for (int64_t plane = 0; plane < p.count; ++plane) {
    const Vec share(p.y[plane] * p.factor);
    for_each_overlapping(0, p.pixels, [&](int64_t i, auto lanes, Mask /*fresh*/) HWY_ATTR {
      access.write(lanes, share, p.dx, plane * p.pixels + i);
    });
  }
}

void pool_planes(const Call& call, const Pooling& pooling, int64_t begin, int64_t end) {
  const int64_t pixels = pooling.window.in_pixels();
  const bool is_max = pooling.type == PoolType::max;
  const auto loop = visit_floats(call.dtype(), [&]<class T>(T) {
    if (call.is_backward) return is_max ? &global_max_backward<T> : &global_sum_backward<T>;
    return is_max ? &global_max<T> : &global_sum<T>;
  });
  loop({.x = advanced(Floats(call.in[0]), begin * pixels),
        .dx = call.is_backward ? Floats(call.in_grad[0]) + begin * pixels : Floats(),
        .y = (call.is_backward ? call.out_grad : call.out)[0].as<float>() + begin,
        .count = end - begin,
        .pixels = pixels,
        .factor = pooling.type == PoolType::avg ? 1 / static_cast<double>(pixels) : 1});
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

void pool_global(Call& call, const Pooling& pooling) {
  const auto loop = OPPERF_SIMD(pool_planes);
  parallel_for(call.out[0].size(), grain_for(pooling.window.in_pixels()),
               [&](int64_t begin, int64_t end) { loop(call, pooling, begin, end); });
  call.impl = simd::active_name();
}

}  // namespace opperf
#endif
