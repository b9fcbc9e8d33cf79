#include "ops/common/reduce.h"
#include "ops/common/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/common/reduce_loops.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

template <Total kTotal, class T>
HWY_FLATTEN void reduce_rows(const Reduction& shared_job, const Tile& shared_tile) {
  // Copies stay in registers, whereas a store might change the originals.
  const Reduction job = shared_job;
  const Tile tile = shared_tile;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const int64_t start = row * tile.pitch;
    const float center = job.centers != nullptr ? job.centers[row] : 0;
    const RowTotals totals = reduce_row<kTotal, T>(job, start, start + tile.width, center);
    job.first[row] = merge_totals(kTotal, job.first[row], totals.first);
    if constexpr (is_pair(kTotal)) job.second[row] += totals.second;
  }
}

/// Merges each lane of `v` into the total of its column.
template <Total kTotal, class Tag>
HWY_INLINE void merge_columns(Tag tag, hn::Vec<Tag> v, double* totals, AllLanes lanes) {
  const DoubleTag doubles;
  if constexpr (std::is_same_v<Tag, DoubleTag>) {
    hn::StoreU(merge_lanes<kTotal>(hn::LoadU(doubles, totals), v), doubles, totals);
  } else {
    float values[kLanes];
    hn::StoreU(v, tag, values);
    for (size_t i = 0; i < kLanes; i += hn::MaxLanes(doubles)) {
      merge_columns<kTotal>(doubles, lanes.read(doubles, values + i), totals + i, lanes);
    }
  }
}

template <Total kTotal, class Tag>
HWY_INLINE void merge_columns(Tag tag, hn::Vec<Tag> v, double* totals, FirstLanes lanes) {
  hn::TFromD<Tag> values[kLanes] = {};
  hn::StoreU(v, tag, values);
#pragma GCC unroll 1
  for (size_t i = 0; i < lanes.count; ++i) totals[i] = merge_totals(kTotal, totals[i], values[i]);
}

template <Total kTotal, class T>
HWY_FLATTEN void reduce_columns(const Reduction& shared_job, const Tile& shared_tile) {
  using Totals = LaneTotals<kTotal, T>;
  using Tag = typename Totals::Tag;
  // Each row is a stream for the prefetcher, and they may all fall into one set of the cache.
  constexpr int64_t kRows = 8;
  const Reduction job = shared_job;
  const Tile tile = shared_tile;
  for (int64_t start = 0; start < tile.rows; start += kRows) {
    const int64_t stop = std::min(start + kRows, tile.rows);
    for_each_vector<Totals::kCount>(0, tile.width, [&](int64_t i, auto lanes) HWY_ATTR {
      const Tag tag;
      const auto center = job.centers != nullptr ? lanes.read(tag, job.centers + i) : hn::Zero(tag);
      Totals totals;
#pragma GCC unroll 1
      for (int64_t row = start; row < stop; ++row) {
        totals.add(job, row * tile.pitch + i, center, lanes);
      }
      merge_columns<kTotal>(tag, totals.first, job.first + i, lanes);
      if constexpr (is_pair(kTotal)) {
        merge_columns<kTotal>(tag, totals.second, job.second + i, lanes);
      }
    });
  }
}

template <class T, size_t... kTotals>
ReduceLoop loop_among(Total total, bool by_rows, std::index_sequence<kTotals...> /*all*/) {
  static constexpr ReduceLoop kRows[] = {reduce_rows<static_cast<Total>(kTotals), T>...};
  static constexpr ReduceLoop kColumns[] = {reduce_columns<static_cast<Total>(kTotals), T>...};
  return (by_rows ? kRows : kColumns)[static_cast<size_t>(total)];
}

ReduceLoop find_reduce_loop(Total total, bool by_rows, std::optional<DType> common) {
  return visit_floats(common, [&]<class T>(T) {
    return loop_among<T>(total, by_rows, std::make_index_sequence<kTotalCount>());
  });
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

ReduceLoop reduce_loop(Total total, bool by_rows, std::optional<DType> common) {
  return OPPERF_SIMD(find_reduce_loop)(total, by_rows, common);
}

}  // namespace opperf
#endif
