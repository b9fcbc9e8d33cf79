// Each row of the result is a weighted sum of whole source rows, whose columns are then picked by
// permutes if each vector finds its own within one vector of the sum, and else by gathers.
#include <algorithm>
#include <limits>

#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/vision/resample.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/vision/resample_tuned.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

using vision::Taps;

/// One tap of each column of a vector. A column with fewer taps than the others has weight 0.
struct Pick {
  int32_t offsets[kLanes];
  float weights[kLanes];
  int64_t first;
};

struct Columns {
  Pick* picks;
  int64_t taps;
  int64_t count;
  bool are_near;
};

Columns columns_of(Call& call, const Taps& taps) {
  Columns columns{nullptr, taps.widest(), taps.outputs(), true};
  Pick* pick = columns.picks = call.scratch<Pick>(ceil_div(columns.count, kLanes) * columns.taps);
  for (int64_t start = 0; start < columns.count; start += kLanes) {
    for (int64_t k = 0; k < columns.taps; ++k, ++pick) {
      *pick = {.first = -1};
      for (int64_t lane = 0; lane < std::min(kLanes, columns.count - start); ++lane) {
        if (k >= std::ssize(taps[start + lane])) continue;
        const Taps::Tap tap = taps[start + lane][k];
        if (pick->first < 0) pick->first = tap.index;
        const int64_t offset = tap.index - pick->first;
        columns.are_near &= offset >= 0 && offset < kLanes;
        pick->offsets[lane] = static_cast<int32_t>(offset);
        pick->weights[lane] = static_cast<float>(tap.weight);
      }
      pick->first = std::max<int64_t>(pick->first, 0);
    }
  }
  return columns;
}

HWY_FLATTEN void resample_plane(const Taps& rows, Columns columns, const float* from, int64_t width,
                                float* sums, float* to, bool adds) {
  const FloatTag tag;
  for (int64_t row = 0; row < rows.outputs(); ++row, to += columns.count) {
    const std::span<const Taps::Tap> taps = rows[row];
    if (row == 0 || !std::ranges::equal(taps, rows[row - 1])) {
      for_each_vector(0, width, [&](int64_t i, auto lanes) HWY_ATTR {
        Vec sum(0);
        for (const Taps::Tap& tap : taps) {
          sum = mul_add(lanes.read(from + tap.index * width + i), Vec(tap.weight), sum);
        }
        store(sum, sums + i);
      });
    }
    const Pick* pick = columns.picks;
    for_each_vector(0, columns.count, [&](int64_t i, auto lanes) HWY_ATTR {
      Vec sum = adds ? lanes.read(to + i) : Vec(0);
      for (int64_t k = 0; k < columns.taps; ++k, ++pick) {
        const float* near = sums + pick->first;
        const Vec values(
            columns.are_near
                ? hn::TableLookupLanes(load(near).raw, hn::SetTableIndices(tag, pick->offsets))
                : hn::GatherIndex(tag, near, hn::LoadU(IntTag(), pick->offsets)));
        const Vec weights = load(pick->weights);
        sum = mul_add(select(weights == Vec(0), weights, values), weights, sum);
      }
      lanes.write(sum, to + i);
    });
  }
}

}  // namespace

void resample_planes(Call& call, const vision::Resampling& job, const Taps& rows,
                     const Taps& column_taps) {
  const bool backward = call.is_backward;
  const Columns columns = columns_of(call, column_taps);
  const int64_t in_pixels = job.input.shape.size(2, 4);
  const int64_t out_pixels = job.output.shape.size(2, 4);
  const int64_t width = (backward ? job.output : job.input).shape[3];
  const int64_t pitch = (ceil_div(width, 16) + 1) * 16;  // a permute loads past the end
  const int64_t planes = job.input.shape.size(0, 2);
  const int parts = part_count(planes, grain_for(in_pixels + out_pixels));
  float* const sums = call.scratch<float>(parts * pitch);
  std::fill_n(sums, parts * pitch, 0.0F);
  parallel_parts(planes, parts, [&](int part, int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      float* const x = job.input.as<float>() + plane * in_pixels;
      float* const y = job.output.as<float>() + job.output_plane(plane) * out_pixels;
      resample_plane(rows, columns, backward ? y : x, width, sums + part * pitch, backward ? x : y,
                     job.adds && !backward);
    }
  });
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

bool vision::resample_tuned(Call& call, const Resampling& job) {
  if (std::max(job.input.shape[3], job.output.shape[3]) > std::numeric_limits<int32_t>::max()) {
    return false;
  }
  const auto run = [&](const Taps& rows, const Taps& columns) {
    constexpr int64_t kLongestSum = 4096;
    if (std::max(rows.widest(), columns.widest()) > kLongestSum) return false;
    OPPERF_SIMD(resample_planes)(call, job, rows, columns);
    call.impl = simd::active_name();
    return true;
  };
  if (!call.is_backward) return run(job.rows, job.columns);
  return run(job.rows.transposed(job.input.shape[2]), job.columns.transposed(job.input.shape[3]));
}

}  // namespace opperf
#endif
