// Pooling over 2x2 windows that tile the plane, which needs no staging.
#include <algorithm>
#include <limits>

#include "ops/common/groups.h"
#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/pooling/pooling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pooling/halving.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

/// One vector of windows, whose second row is `pitch` after `x`. NaN is skipped, and the gradient
/// goes to the first maximum above -inf.
template <bool kIsBackward, class Tag>
HWY_INLINE void find_maxima(Tag tag, const float* x, int64_t pitch, const float* dy, float* out) {
  hn::Vec<Tag> taps[4];
  hn::LoadInterleaved2(tag, x, taps[0], taps[1]);
  hn::LoadInterleaved2(tag, x + pitch, taps[2], taps[3]);
  auto best = hn::Set(tag, -std::numeric_limits<float>::infinity());
  hn::Mask<Tag> wins[4];
  for (int tap = 0; tap < 4; ++tap) {
    wins[tap] = hn::Gt(taps[tap], best);
    best = hn::IfThenElse(wins[tap], taps[tap], best);
  }
  if constexpr (kIsBackward) {
    auto left = hn::LoadU(tag, dy);
    for (int tap = 3; tap >= 0; --tap) {
      taps[tap] = hn::IfThenElseZero(wins[tap], left);
      left = hn::IfThenZeroElse(wins[tap], left);
    }
    hn::StoreInterleaved2(taps[0], taps[1], tag, out);
    hn::StoreInterleaved2(taps[2], taps[3], tag, out + pitch);
  } else {
    hn::StoreU(best, tag, out);
  }
}

/// The same for sums in which each tap has this weight.
template <bool kIsBackward, class Tag>
HWY_INLINE void add_taps(Tag tag, float weight, const float* x, int64_t pitch, const float* dy,
                         float* out) {
  const auto factor = hn::Set(tag, weight);
  if constexpr (kIsBackward) {
    const auto share = hn::Mul(hn::LoadU(tag, dy), factor);
    hn::StoreInterleaved2(share, share, tag, out);
    hn::StoreInterleaved2(share, share, tag, out + pitch);
  } else {
    // Weighting first keeps a mean of huge values finite.
    hn::Vec<Tag> taps[4];
    hn::LoadInterleaved2(tag, x, taps[0], taps[1]);
    hn::LoadInterleaved2(tag, x + pitch, taps[2], taps[3]);
    auto sum = hn::Zero(tag);
    for (const auto& tap : taps) sum = hn::MulAdd(tap, factor, sum);
    hn::StoreU(sum, tag, out);
  }
}

/// Rows of `width` windows, in the widest vectors that fit; the last one overlaps.
template <bool kIsBackward, int64_t kWidth = kLanes>
void halve_rows(PoolType type, int64_t rows, int64_t width, int64_t pitch, const float* x,
                const float* dy, float* out) {
  if constexpr (kWidth > 1) {
    if (width < kWidth)
      return halve_rows<kIsBackward, kWidth / 2>(type, rows, width, pitch, x, dy, out);
  }
  const hn::CappedTag<float, kWidth> tag;
  const float weight = type == PoolType::avg ? 0.25F : 1;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t next = 0; next < width; next += kWidth) {
      const int64_t i = std::min(next, width - kWidth);
      const int64_t in = 2 * (row * pitch + i);
      const float* gradient = kIsBackward ? dy + row * width + i : nullptr;
      float* to = out + (kIsBackward ? in : row * width + i);
      if (type == PoolType::max) {
        find_maxima<kIsBackward>(tag, x + in, pitch, gradient, to);
      } else {
        add_taps<kIsBackward>(tag, weight, kIsBackward ? nullptr : x + in, pitch, gradient, to);
      }
    }
  }
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

bool pool_halving(Call& call, const Pooling& pooling) {
  const auto& [depth, height, width] = pooling.window.axes;
  const auto halves = [](const WindowAxis& axis) {
    return axis.kernel == 2 && axis.stride == 2 && axis.pad == 0 && axis.in >= 2 &&
           axis.out == axis.in / 2;
  };
  if (pooling.window.rank != 2 || !halves(height) || !halves(width)) return false;
  const auto loop =
      call.is_backward ? OPPERF_SIMD(halve_rows<true>) : OPPERF_SIMD(halve_rows<false>);
  const int64_t rows = height.out;
  const int64_t columns = width.out;
  const int64_t pitch = width.in;
  const int64_t pixels = pooling.window.in_pixels();
  const int64_t planes = pooling.window.batch * pooling.window.channels;
  parallel_for(planes, grain_for(pixels), [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      const float* x = advanced(call.in[0].as<float>(), plane * pixels);
      const int64_t first = plane * rows * columns;
      if (call.is_backward) {
        float* dx = call.in_grad[0].as<float>() + plane * pixels;
        loop(pooling.type, rows, columns, pitch, x, call.out_grad[0].as<float>() + first, dx);
        // No window reaches an odd last column or row.
        for (int64_t row = 1; row <= 2 * rows && pitch % 2 != 0; ++row) dx[row * pitch - 1] = 0;
        std::fill(dx + 2 * rows * pitch, dx + pixels, 0.0F);
      } else {
        loop(pooling.type, rows, columns, pitch, x, nullptr, call.out[0].as<float>() + first);
      }
    }
  });
  call.impl = simd::active_name();
  return true;
}

}  // namespace opperf
#endif
