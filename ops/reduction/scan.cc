#include "ops/reduction/scan.h"

#include <algorithm>

#include "ops/common/parallel.h"
#include "ops/common/reduce.h"
#include "ops/common/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/reduction/scan.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

/// The running sums within a vector, in log2(lanes) steps.
template <int kShift = 1>
HWY_INLINE Vec scan_lanes(Vec v) {
  if constexpr (kShift >= kLanes) {
    return v;
  } else {
    const FloatTag tag;
    const auto from = hn::And(hn::Iota(IntTag(), kLanes - kShift), hn::Set(IntTag(), kLanes - 1));
    const auto rotated = hn::TableLookupLanes(v.raw, hn::IndicesFromVec(tag, from));
    return scan_lanes<2 * kShift>(v + Vec(hn::IfThenZeroElse(hn::FirstN(tag, kShift), rotated)));
  }
}

HWY_INLINE Vec flipped(Vec v) { return Vec(hn::Reverse(FloatTag(), v.raw)); }

/// Adds each lane to its total, and returns the totals.
HWY_INLINE Vec add_to_doubles(Vec terms, double* totals) {
#if HWY_TARGET == HWY_SCALAR
  return Vec(*totals += hn::GetLane(terms.raw));
#else
  const DoubleTag tag;
  const hn::Half<FloatTag> half;
  const auto add = [&](auto floats, double* to) HWY_ATTR {
    const auto sums = hn::Add(hn::LoadU(tag, to), hn::PromoteTo(tag, floats));
    hn::StoreU(sums, tag, to);
    return hn::DemoteTo(half, sums);
  };
  return Vec(hn::Combine(FloatTag(), add(hn::UpperHalf(half, terms.raw), totals + kLanes / 2),
                         add(hn::LowerHalf(half, terms.raw), totals)));
#endif
}

template <class T>
HWY_FLATTEN void scan_row(Floats from, Floats to, int64_t count, bool reversed, double carry) {
  const Access<T> access;
  int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes) {
    const int64_t i = reversed ? count - done - kLanes : done;
    const Vec terms = access.read(AllLanes(), from, i);
    const Vec sums = scan_lanes(reversed ? flipped(terms) : terms);
    const Vec backwards = flipped(sums);
    access.write(AllLanes(), (reversed ? backwards : sums) + Vec(carry), to, i);
    carry += hn::GetLane(backwards.raw);
  }
  if (done == count) return;
  const FirstLanes rest{static_cast<size_t>(count - done)};
  const int64_t i = reversed ? 0 : done;
  const Vec terms = access.read(rest, from, i);
  const Vec sums = reversed ? flipped(scan_lanes(flipped(terms))) : scan_lanes(terms);
  access.write(rest, sums + Vec(carry), to, i);
}

/// `step` leads from one row to the next, and is negative for a reversed scan. `carries` has room
/// for whole vectors.
template <class T>
HWY_FLATTEN void scan_columns(Floats from, Floats to, int64_t rows, int64_t width, int64_t step,
                              double* carries) {
  const Access<T> access;
  std::fill_n(carries, ceil_div(width, kLanes) * kLanes, 0.0);
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector(0, width, [&](int64_t i, auto lanes) HWY_ATTR {
      const Vec sums = add_to_doubles(access.read(lanes, from, row * step + i), carries + i);
      access.write(lanes, sums, to, row * step + i);
    });
  }
}

using RowLoop = void (*)(Floats, Floats, int64_t, bool, double);
RowLoop row_loop(Floats from, Floats to) {
  return visit_floats(common_dtype({from, to}), []<class T>(T) -> RowLoop { return scan_row<T>; });
}

using ColumnLoop = void (*)(Floats, Floats, int64_t, int64_t, int64_t, double*);
ColumnLoop column_loop(Floats from, Floats to) {
  return visit_floats(common_dtype({from, to}),
                      []<class T>(T) -> ColumnLoop { return scan_columns<T>; });
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {
namespace {

/// Each thread scans a piece of the row, starting from the sum of the pieces before it.
void scan_long_row(Call& call, Floats from, Floats to, int64_t count, bool reversed) {
  const int parts = part_count(count, kGrain);
  auto* sums = call.scratch<double>(parts);
  const ReduceLoop add_up = reduce_loop(Total::sum, true, from.dtype);
  parallel_parts(count, parts, [&](int part, int64_t begin, int64_t end) {
    sums[part] = 0;
    add_up({.total = Total::sum, .x = from + begin, .first = sums + part}, {1, end - begin, 0});
  });
  const auto loop = OPPERF_SIMD(row_loop)(from, to);
  parallel_parts(count, parts, [&](int part, int64_t begin, int64_t end) {
    double carry = 0;
    for (int other = 0; other < parts; ++other) {
      if (reversed ? other > part : other < part) carry += sums[other];
    }
    loop(from + begin, to + begin, end - begin, reversed, carry);
  });
}

void scan_rows(Call& call, const Scan& job) {
  const int64_t n = job.length;
  if (2 * job.outer <= part_count(n, kGrain)) {
    for (int64_t row = 0; row < job.outer; ++row) {
      scan_long_row(call, job.from + row * n, job.to + row * n, n, job.reversed);
    }
    return;
  }
  const auto loop = OPPERF_SIMD(row_loop)(job.from, job.to);
  parallel_for(job.outer, grain_for(n), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      loop(job.from + row * n, job.to + row * n, n, job.reversed, 0);
    }
  });
}

void scan_strips(const Scan& job) {
  constexpr int64_t kStrip = 1024;
  constexpr int64_t kCacheLine = 16;
  const auto loop = OPPERF_SIMD(column_loop)(job.from, job.to);
  const int64_t first_row = job.reversed ? job.length - 1 : 0;
  const int64_t grain = std::max(grain_for(job.length), 2 * kCacheLine);
  parallel_for(job.outer * job.inner, grain, [&](int64_t begin, int64_t end) {
    alignas(64) double carries[kStrip];
    while (begin < end) {
      const int64_t column = begin % job.inner;
      const int64_t width = std::min({end - begin, job.inner - column, kStrip});
      const int64_t start = (begin - column) * job.length + first_row * job.inner + column;
      loop(job.from + start, job.to + start, job.length, width,
           job.reversed ? -job.inner : job.inner, carries);
      begin += width;
    }
  });
}

}  // namespace

void scan(Call& call, const Scan& job) {
  job.inner == 1 ? scan_rows(call, job) : scan_strips(job);
  call.impl = simd::active_name();
}

}  // namespace opperf
#endif
