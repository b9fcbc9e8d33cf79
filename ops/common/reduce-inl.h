// Totals in vector registers, and the total of one row. Included once per SIMD target.
#if defined(OPPERF_REDUCE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPPERF_REDUCE_INL_H
#undef OPPERF_REDUCE_INL_H
#else
#define OPPERF_REDUCE_INL_H
#endif

#include "ops/common/floats-inl.h"
#include "ops/common/reduce.h"
#include "ops/common/vec_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {

/// `merge_totals` in each lane.
template <Total kTotal, class V>
HWY_INLINE V merge_lanes(V a, V b) {
  if constexpr (kTotal == Total::max || kTotal == Total::min) {
    if constexpr (kKeepsSecondOfNan)
      return hn::IfThenElse(hn::Eq(b, b), kTotal == Total::max ? hn::Max(b, a) : hn::Min(b, a), b);
    const auto better = kTotal == Total::max ? hn::Gt(b, a) : hn::Lt(b, a);
    return hn::IfThenElse(hn::Eq(b, b), hn::IfThenElse(better, b, a), b);
  } else if constexpr (is_product(kTotal)) {
    return hn::Mul(a, b);
  } else {
    return hn::Add(a, b);
  }
}

/// A running total in each lane, of arrays that `Access<T>` reads.
template <Total kTotal, class T>
struct LaneTotals {
  static constexpr bool kInDouble = kTotal >= Total::product;
  using Tag = std::conditional_t<kInDouble, DoubleTag, FloatTag>;
  using Lane = hn::TFromD<Tag>;
  using V = hn::Vec<Tag>;
  static constexpr int64_t kCount = hn::MaxLanes(Tag());

  V first;
  V second;

  HWY_INLINE LaneTotals() : first(identity()), second(hn::Zero(Tag())) {}
  static HWY_INLINE V identity() { return hn::Set(Tag(), static_cast<Lane>(identity_of(kTotal))); }

  /// Takes in the job's elements at `offset`.
  template <class Lanes>
  HWY_INLINE void add(const Reduction& job, int64_t offset, V center, Lanes lanes) {
    const Tag tag;
    V term = Access<T>::read(tag, lanes, job.x, offset);
    if constexpr (kTotal == Total::nan_sum || kTotal == Total::nan_product) {
      term = hn::IfThenElse(hn::Eq(term, term), term, identity());
    } else if constexpr (kTotal == Total::abs_sum) {
      term = hn::Abs(term);
    } else if constexpr (kTotal == Total::exp_sum) {
      term = close_exp((Vec(term) - Vec(center)) * Vec(job.scale)).raw;
    } else if constexpr (kTotal == Total::squares) {
      term = hn::Mul(term, term);
    } else if constexpr (is_pair(kTotal)) {
      const V deviation = hn::Sub(term, center);
      term =
          kTotal == Total::weighted ? Access<T>::read(tag, lanes, job.weights, offset) : deviation;
      second = lanes.blend(tag, hn::MulAdd(term, deviation, second), second);
    }
    first = lanes.blend(tag, merge_lanes<kTotal>(first, term), first);
  }

  HWY_INLINE void merge(const LaneTotals& other) {
    first = merge_lanes<kTotal>(first, other.first);
    second = hn::Add(second, other.second);
  }

  /// The total of all the lanes of `first` or `second`.
  static HWY_INLINE double across(V v) {
    const Tag tag;
    if constexpr (kTotal == Total::max || kTotal == Total::min) {
      if (!hn::AllTrue(tag, hn::Eq(v, v))) return std::numeric_limits<double>::quiet_NaN();
      return hn::GetLane(kTotal == Total::max ? hn::MaxOfLanes(tag, v) : hn::MinOfLanes(tag, v));
    } else if constexpr (is_product(kTotal)) {
      if constexpr (kCount > 1) v = hn::Mul(v, hn::Reverse(tag, v));
      if constexpr (kCount > 4) v = hn::Mul(v, hn::Reverse4(tag, v));
      if constexpr (kCount > 2) v = hn::Mul(v, hn::Reverse2(tag, v));
      return hn::GetLane(v);
    } else {
      return hn::GetLane(hn::SumOfLanes(tag, v));
    }
  }
};

struct RowTotals {
  double first;
  double second;
};

/// The totals of the job's elements in [begin, end). Its centers and results are not used.
template <Total kTotal, class T>
HWY_INLINE RowTotals reduce_row(const Reduction& job, int64_t begin, int64_t end, float center) {
  using Totals = LaneTotals<kTotal, T>;
  constexpr int64_t kCount = Totals::kCount;
  constexpr int64_t kBlock = Totals::kInDouble ? 4096 : 4 * kFloatSumBlock;
  const auto centers = hn::Set(typename Totals::Tag(), center);
  RowTotals row = {identity_of(kTotal), 0};
  for (int64_t i = begin; i < end;) {
    const int64_t stop = std::min(i + kBlock, end);
    Totals a, b, c, d;  // independent chains hide the latency of each step
    for (; i + 4 * kCount <= stop; i += 4 * kCount) {
      a.add(job, i, centers, AllLanes());
      b.add(job, i + kCount, centers, AllLanes());
      c.add(job, i + 2 * kCount, centers, AllLanes());
      d.add(job, i + 3 * kCount, centers, AllLanes());
    }
    for (; i + kCount <= stop; i += kCount) a.add(job, i, centers, AllLanes());
    if (i < stop) b.add(job, i, centers, FirstLanes{static_cast<size_t>(stop - i)});
    i = stop;
    a.merge(b);
    c.merge(d);
    a.merge(c);
    row.first = merge_totals(kTotal, row.first, Totals::across(a.first));
    if constexpr (is_pair(kTotal)) row.second += Totals::across(a.second);
  }
  return row;
}

}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
