// A thread stages a block of one image's channels with its pixels as vectors, and then serves all
// the regions of that image. No two threads therefore add to one gradient.
#include <algorithm>
#include <limits>

#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/vision/interleave.h"
#include "ops/vision/regions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/vision/regions_tuned.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

using vision::Taps;

struct Bin {
  std::span<const Taps::Tap> rows;
  std::span<const Taps::Tap> columns;
  int64_t width;
};

HWY_INLINE Vec weighted_sum(const Bin& bin, const float* image) {
  Vec total(0);
  for (const Taps::Tap& row : bin.rows) {
    const float* pixels = image + row.index * bin.width * kLanes;
    Vec sum(0);
    for (const Taps::Tap& column : bin.columns) {
      sum = mul_add(load(pixels + column.index * kLanes), Vec(column.weight), sum);
    }
    total = mul_add(sum, Vec(row.weight), total);
  }
  return total;
}

HWY_INLINE void add_weighted(const Bin& bin, Vec g, float* image_grad) {
  for (const Taps::Tap& row : bin.rows) {
    const Vec share = g * Vec(row.weight);
    for (const Taps::Tap& column : bin.columns) {
      float* pixel = image_grad + (row.index * bin.width + column.index) * kLanes;
      store(mul_add(share, Vec(column.weight), load(pixel)), pixel);
    }
  }
}

template <class Visit>
HWY_INLINE void for_each_pixel(const Bin& bin, const Visit& visit) {
  for (const Taps::Tap& row : bin.rows) {
    for (const Taps::Tap& column : bin.columns)
      visit((row.index * bin.width + column.index) * kLanes);
  }
}

HWY_INLINE Vec maximum(const Bin& bin, const float* image) {
  if (bin.rows.empty() || bin.columns.empty()) return Vec(0);
  Vec best(-std::numeric_limits<double>::infinity());
  for_each_pixel(bin, [&](int64_t at) HWY_ATTR {
    const Vec x = load(image + at);
    best = select(x > best, x, best);
  });
  return best;
}

HWY_INLINE void add_to_maximum(const Bin& bin, const float* image, Vec g, float* image_grad) {
  const Vec best = maximum(bin, image);
  Mask open = best > Vec(-std::numeric_limits<double>::infinity());
  for_each_pixel(bin, [&](int64_t at) HWY_ATTR {
    const Mask wins = open && load(image + at) == best;
    store(load(image_grad + at) + select(wins, g, Vec(0)), image_grad + at);
    open = open != wins;
  });
}

}  // namespace

int64_t region_lanes() { return kLanes; }

/// Serves `count` bins from `first` on, each of which has one of the `vectors`. The pass is
/// backward if there is an `image_grad`.
HWY_FLATTEN void pool_bins(const vision::Regions& regions, int64_t region, int64_t first,
                           int64_t count, int64_t width, const float* image, float* vectors,
                           float* image_grad) {
  const bool takes_maximum = regions.takes_maximum;
  int64_t row = region * regions.height + first / regions.width;
  int64_t column = first % regions.width;
  for (int64_t i = 0; i < count; ++i, vectors += kLanes) {
    const Bin bin{regions.rows[row], regions.columns[region * regions.width + column], width};
    if (image_grad == nullptr) {
      store(takes_maximum ? maximum(bin, image) : weighted_sum(bin, image), vectors);
    } else if (takes_maximum) {
      add_to_maximum(bin, image, load(vectors), image_grad);
    } else {
      add_weighted(bin, load(vectors), image_grad);
    }
    if (++column < regions.width) continue;
    column = 0;
    ++row;
  }
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

bool vision::pool_regions_tuned(Call& call, const Regions& regions) {
  const Shape& data = call.in[0].shape;
  const int64_t pixels = data.size(2, 4);
  // Staging fills whole vectors, which for a few huge planes takes many times their memory.
  if (pixels > (int64_t{1} << 24) && data.size(0, 2) < 16) return false;
  const int64_t lanes = OPPERF_SIMD(region_lanes)();
  const auto loop = OPPERF_SIMD(pool_bins);
  const bool backward = call.is_backward;
  const int64_t channels = call.out[0].shape[1];
  const int64_t bins = regions.bins();
  // Where each bin has its own channels, each is a stage of its own.
  const int64_t stages = regions.position_sensitive ? bins : 1;
  const int64_t count = bins / stages;
  const int64_t blocks = ceil_div(channels, lanes);
  std::vector<std::vector<int64_t>> members(data[0]);
  for (int64_t i = 0; i < std::ssize(regions.images); ++i) members[regions.images[i]].push_back(i);

  const int64_t items = data[0] * blocks * stages;
  const int parts = part_count(items, grain_for((data.size() + 4 * call.out[0].size()) / items));
  const int64_t size = (count + (backward ? 2 : 1) * pixels) * lanes;
  float* const scratch = call.scratch<float>(parts * size);
  float* const outputs = (backward ? call.out_grad[0] : call.out[0]).as<float>();
  parallel_parts(items, parts, [&](int part, int64_t begin, int64_t end) {
    float* const vectors = scratch + part * size;
    float* const staged = vectors + count * lanes;
    float* const staged_grad = backward ? staged + pixels * lanes : nullptr;
    for (int64_t item = begin; item < end; ++item) {
      // Images vary fastest, since some have more regions than others.
      const int64_t image = item % data[0];
      const int64_t stage = item / data[0] % stages;
      const int64_t first = item / data[0] / stages * lanes;
      const ChannelBlock in{std::min(lanes, channels - first), stages * pixels, lanes};
      const ChannelBlock out{in.channels, bins, lanes};
      const int64_t plane = (image * data[1] + first * stages + stage) * pixels;
      if (!members[image].empty() && (!backward || regions.takes_maximum)) {
        in.interleave(call.in[0].as<float>() + plane, pixels, staged);
      }
      if (backward) std::fill_n(staged_grad, pixels * lanes, 0.0F);
      for (const int64_t region : members[image]) {
        float* const y = outputs + (region * channels + first) * bins + stage;
        if (backward) out.interleave(y, count, vectors);
        loop(regions, region, stage, count, data[3], staged, vectors, staged_grad);
        if (!backward) out.deinterleave(vectors, count, y);
      }
      if (backward) in.deinterleave(staged_grad, pixels, call.in_grad[0].as<float>() + plane);
    }
  });
  call.impl = simd::active_name();
  return true;
}

}  // namespace opperf
#endif
