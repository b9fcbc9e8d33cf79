// Softmax along rows. A few rows go through each step together, so that the latency of one hides
// behind the others. Short ones are transposed, and then each has a lane.
//
// The gradient's mean is summed in float32. Where it may cancel (see `softmax_slope`), it is taken
// again, of what the first leaves.
#include "ops/activation/softmax_rows.h"

#include <utility>

#include "ops/activation/softmax_row.h"
#include "ops/common/copy.h"
#include "ops/common/groups.h"
#include "ops/common/parallel.h"
#include "ops/common/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/activation/softmax_rows.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/reduce-inl.h"
#include "ops/common/softmax_formulas-inl.h"
#include "ops/common/square-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

constexpr int64_t kWays = 4;
constexpr int64_t kLine = 16;  // floats in a cache line
constexpr int64_t kRows = SoftmaxRows::kMostRows;

/// A NaN may be missed, but then shows in the sum.
template <bool kLargest>
HWY_INLINE Vec better(Vec a, Vec b) {
  return Vec(kLargest ? hn::Max(a.raw, b.raw) : hn::Min(a.raw, b.raw));
}

template <bool kLargest, class T>
HWY_INLINE float extreme(Floats x, int64_t n) {
  const Vec worst(kLargest ? -INFINITY : INFINITY);
  std::array<Vec, kWays> best = {worst, worst, worst, worst};
  int64_t i = 0;
  for (; i + kWays * kLanes <= n; i += kWays * kLanes) {
    for (int64_t way = 0; way < kWays; ++way)
      best[way] = better<kLargest>(best[way], Access<T>::read(AllLanes(), x, i + way * kLanes));
  }
  Vec top =
      better<kLargest>(better<kLargest>(best[0], best[1]), better<kLargest>(best[2], best[3]));
  for_each_vector(i, n, [&](int64_t j, auto lanes) HWY_ATTR {
    top = better<kLargest>(
        top, Vec(lanes.blend(FloatTag(), Access<T>::read(lanes, x, j).raw, worst.raw)));
  });
  return hn::GetLane(kLargest ? hn::MaxOfLanes(FloatTag(), top.raw)
                              : hn::MinOfLanes(FloatTag(), top.raw));
}

/// The sum of `term(i, lanes)` over [begin, end). If `kStores`, the terms also go to `to`. Before
/// each cache line it calls `fetch(i)`.
template <bool kStores, class Term, class Fetch>
HWY_INLINE double add_up(int64_t begin, int64_t end, float* to, const Term& term,
                         const Fetch& fetch) {
  double sum = 0;
  while (begin < end) {
    const int64_t stop = std::min(begin + kWays * kFloatSumBlock, end);
    Vec block(0);
    for (; begin + kWays * kLanes <= stop; begin += kWays * kLanes) {
      for (int64_t i = 0; i < kWays * kLanes; i += kLine) fetch(begin + i);
      const std::array<Vec, kWays> terms = {
          term(begin, AllLanes()), term(begin + kLanes, AllLanes()),
          term(begin + 2 * kLanes, AllLanes()), term(begin + 3 * kLanes, AllLanes())};
      for (int64_t way = 0; kStores && way < kWays; ++way)
        store(terms[way], to + begin + way * kLanes);
      block = block + ((terms[0] + terms[1]) + (terms[2] + terms[3]));
    }
    for_each_vector(begin, stop, [&](int64_t i, auto lanes) HWY_ATTR {
      fetch(i);
      const Vec last = term(i, lanes);
      if (kStores) lanes.write(last, to + i);
      block = block + lanes.or_zero(last);
    });
    sum += sum_of_lanes(block);
    begin = stop;
  }
  return sum;
}

/// The rows that follow are fetched while the exponentials keep the core busy.
template <bool kIsLog, class T>
HWY_FLATTEN void forward_long(const SoftmaxRows& shared) {
  const Access<T> access;
  const SoftmaxRows p = shared;
  const Vec scale(p.scale);
  const int64_t ahead = p.rows * p.pitch;
  float tops[kRows] = {};
  float factors[kRows];
  std::fill_n(factors, kRows, 1.0F);
  for (int64_t row = 0; row < p.rows; ++row) {
    const Floats x = p.x + row * p.pitch;
    tops[row] = p.scale > 0 ? extreme<true, T>(x, p.n) : extreme<false, T>(x, p.n);
  }
  for (int64_t row = 0; row < p.rows; ++row) {
    const Vec top(tops[row]);
    const double sum = add_up<!kIsLog>(
        row * p.pitch, row * p.pitch + p.n, p.room,
        [&](int64_t i, auto lanes)
            HWY_ATTR { return softmax_power(access.read(lanes, p.x, i), top, scale); },
        [&](int64_t i) HWY_ATTR {
          access.prefetch(p.x, ahead + i);
          access.prefetch(p.out, ahead + i);
        });
    factors[row] = static_cast<float>(kIsLog ? sum : 1 / sum);
  }
  for (int64_t row = 0; kIsLog && row < p.rows; row += kLanes)
    store(-log(load(factors + row)), factors + row);
  for (int64_t row = 0; row < p.rows; ++row) {
    const Vec top(tops[row]);
    const Vec factor(factors[row]);
    for_each_vector(row * p.pitch, row * p.pitch + p.n, [&](int64_t i, auto lanes) HWY_ATTR {
      access.write(lanes,
                   kIsLog ? log_softmax_value(access.read(lanes, p.x, i), top, scale, factor)
                          : lanes.read(p.room + i) * factor,
                   p.out, i);
    });
  }
}

HWY_FLATTEN LogSum weighted_row(const float* x, int64_t n, float* y, double weight) {
  const float top = extreme<true, float>(x, n);
  const auto power = [&](int64_t i, auto lanes)
                         HWY_ATTR { return softmax_power(lanes.read(x + i), Vec(top), Vec(1)); };
  const auto fetch = [](int64_t /*i*/) {};
  if (y == nullptr) return {top, std::log(add_up<false>(0, n, y, power, fetch))};
  const double sum = add_up<true>(0, n, y, power, fetch);
  const Vec factor(weight / sum);
  for_each_vector(0, n, [&](int64_t i, auto lanes) HWY_ATTR {
    lanes.write(lanes.read(y + i) * factor, y + i);
  });
  return {top, std::log(sum)};
}

template <class T>
HWY_FLATTEN void backward_long(const SoftmaxRows& shared) {
  const Access<T> access;
  const SoftmaxRows p = shared;
  const Vec scale(p.scale);
  const int64_t ahead = p.rows * p.pitch;
  float highs[kRows] = {};
  float lows[kRows] = {};
  for (int64_t row = 0; row < p.rows; ++row) {
    const int64_t begin = row * p.pitch;
    const int64_t end = begin + p.n;
    double weight = 0;
    double sum = 0;
    Vec top(0);
    for (int64_t start = begin; start < end; start += 2 * kFloatSumBlock) {
      Vec weights(0);
      Vec sums(0);
      for_each_vector(start, std::min(start + 2 * kFloatSumBlock, end),
                      [&](int64_t i, auto lanes) HWY_ATTR {
                        access.prefetch(p.out, i);
                        const Vec y = access.read(lanes, p.x, i);
                        weights = weights + y;
                        sums = sums + y * access.read(lanes, p.head, i);
                        top = if_larger(y, top);
                      });
      weight += sum_of_lanes(weights);
      sum += sum_of_lanes(sums);
    }
    highs[row] = static_cast<float>(sum / weight);
    if (!any(top > Vec(static_cast<float>(weight) / 2))) continue;
    const Vec high(highs[row]);
    const double rest = add_up<false>(
        begin, end, nullptr,
        [&](int64_t i, auto lanes) HWY_ATTR {
          return access.read(lanes, p.x, i) * (access.read(lanes, p.head, i) - high);
        },
        [](int64_t /*i*/) {});
    if (std::isfinite(rest)) lows[row] = static_cast<float>(rest / weight);
  }
  for (int64_t row = 0; row < p.rows; ++row) {
    const Vec high(highs[row]);
    const Vec low(lows[row]);
    for_each_vector(row * p.pitch, row * p.pitch + p.n, [&](int64_t i, auto lanes) HWY_ATTR {
      access.prefetch(p.x, ahead + i);
      access.prefetch(p.head, ahead + i);
      access.write(lanes,
                   softmax_slope(access.read(lanes, p.x, i), access.read(lanes, p.head, i), high,
                                 low, scale),
                   p.out, i);
    });
  }
}

/// The sum of the gradients is in float64, since it is subtracted from a single one.
template <class T>
HWY_FLATTEN void log_backward_long(const SoftmaxRows& shared) {
  const Access<T> access;
  const SoftmaxRows p = shared;
  const Vec scale(p.scale);
  const int64_t ahead = p.rows * p.pitch;
  float sums[kRows] = {};
  for (int64_t row = 0; row < p.rows; ++row) {
    const RowTotals totals =
        reduce_row<Total::wide_sum, T>({.x = p.head}, row * p.pitch, row * p.pitch + p.n, 0);
    sums[row] = static_cast<float>(totals.first);
  }
  for (int64_t row = 0; row < p.rows; ++row) {
    const Vec sum(sums[row]);
    for_each_vector(row * p.pitch, row * p.pitch + p.n, [&](int64_t i, auto lanes) HWY_ATTR {
      access.prefetch(p.x, ahead + i);
      access.prefetch(p.head, ahead + i);
      access.prefetch(p.out, ahead + i);
      access.write(
          lanes,
          log_softmax_slope(access.read(lanes, p.x, i), access.read(lanes, p.head, i), sum, scale),
          p.out, i);
    });
  }
}

/// Short rows as columns. Those beyond the last row hold zeros.
struct Columns {
  alignas(64) float lanes[SoftmaxRows::kShort][kRows];

  HWY_INLINE void read(const SoftmaxRows& p, Floats rows) {
    const float* from = read_as(rows, p.rows * p.pitch, p.room);
    if (p.rows < kRows) std::memset(lanes, 0, p.n * sizeof(lanes[0]));
    transpose_floats(p.rows, p.n, from, p.pitch, lanes[0], kRows);
  }
  HWY_INLINE void write(const SoftmaxRows& p) const {
    transpose_floats(p.n, p.rows, lanes[0], kRows, p.room, p.pitch);
    write_as(p.room, p.out, p.rows * p.pitch);
  }
  HWY_INLINE Vec at(int64_t j, int64_t row) const { return load(lanes[j] + row); }
  HWY_INLINE void set(int64_t j, int64_t row, Vec value) { store(value, lanes[j] + row); }
};

template <bool kIsLog>
HWY_FLATTEN void forward_short(const SoftmaxRows& shared) {
  const SoftmaxRows p = shared;
  const Vec scale(p.scale);
  Columns x;
  x.read(p, p.x);
  for (int64_t row = 0; row < p.rows; row += kLanes) {
    Vec top = x.at(0, row);
    for (int64_t j = 1; j < p.n; ++j)
      top = p.scale > 0 ? better<true>(top, x.at(j, row)) : better<false>(top, x.at(j, row));
    Vec even(0);
    Vec odd(0);
    for (int64_t j = 0; j < p.n; ++j) {
      const Vec power = softmax_power(x.at(j, row), top, scale);
      if (!kIsLog) x.set(j, row, power);
      even = std::exchange(odd, even + power);
    }
    const Vec factor = kIsLog ? -log(even + odd) : Vec(1) / (even + odd);
    for (int64_t j = 0; j < p.n; ++j)
      x.set(j, row,
            kIsLog ? log_softmax_value(x.at(j, row), top, scale, factor) : x.at(j, row) * factor);
  }
  x.write(p);
}

template <bool kIsLog>
HWY_FLATTEN void backward_short(const SoftmaxRows& shared) {
  const SoftmaxRows p = shared;
  const Vec scale(p.scale);
  Columns y;
  Columns g;
  y.read(p, p.x);
  g.read(p, p.head);
  if constexpr (kIsLog) {
    double sums[kRows] = {};
    for (int64_t j = 0; j < p.n; ++j) {
      for (int64_t row = 0; row < kRows; ++row) sums[row] += g.lanes[j][row];
    }
    float rounded[kRows];
    std::copy_n(sums, kRows, rounded);
    for (int64_t j = 0; j < p.n; ++j) {
      for (int64_t row = 0; row < p.rows; row += kLanes)
        g.set(j, row, log_softmax_slope(y.at(j, row), g.at(j, row), load(rounded + row), scale));
    }
    return g.write(p);
  }
  for (int64_t row = 0; row < p.rows; row += kLanes) {
    Vec weight(0);
    Vec high(0);
    Vec low(0);
    for (int64_t j = 0; j < p.n; ++j) {
      weight = weight + y.at(j, row);
      high = mul_add(y.at(j, row), g.at(j, row), high);
    }
    high = high / weight;
    for (int64_t j = 0; j < p.n; ++j) low = mul_add(y.at(j, row), g.at(j, row) - high, low);
    low = select(abs(low) < Vec(INFINITY), low / weight, Vec(0));
    for (int64_t j = 0; j < p.n; ++j)
      g.set(j, row, softmax_slope(y.at(j, row), g.at(j, row), high, low, scale));
  }
  g.write(p);
}

using RowsLoop = void (*)(const SoftmaxRows&);

RowsLoop rows_loop(bool is_short, bool is_backward, bool is_log, std::optional<DType> common) {
  if (is_short && is_backward) return is_log ? backward_short<true> : backward_short<false>;
  if (is_short) return is_log ? forward_short<true> : forward_short<false>;
  return visit_floats(common, [&]<class T>(T) -> RowsLoop {
    if (is_backward) return is_log ? log_backward_long<T> : backward_long<T>;
    return is_log ? forward_long<true, T> : forward_long<false, T>;
  });
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

namespace {

/// The rows that go through each step together.
int64_t rows_together(int64_t width) {
  constexpr int64_t kElements = 1024;
  return std::clamp<int64_t>(kElements / width, 1, SoftmaxRows::kMostRows);
}

}  // namespace

LogSum softmax_row(const float* x, int64_t n, float* y, double weight) {
  return OPPERF_SIMD(weighted_row)(x, n, y, weight);
}

void softmax_rows(Call& call, const Softmax& softmax) {
  const int64_t width = call.in[0].shape[softmax.axis];
  const int64_t* lengths = softmax.lengths;
  const Floats x = call.is_backward ? call.out[0] : call.in[0];
  const Floats head = call.is_backward ? call.out_grad[0] : Floats();
  const Floats result = call.is_backward ? call.in_grad[0] : call.out[0];
  const std::optional<DType> common = common_dtype({x, head, result});
  const auto loop = OPPERF_SIMD(rows_loop)(lengths == nullptr && width <= SoftmaxRows::kShort,
                                           call.is_backward, softmax.is_log, common);
  const int64_t count = call.in[0].size() / width;
  const int64_t rows = lengths != nullptr ? 1 : rows_together(width);
  const int parts = part_count(count, grain_for(2 * width));
  const bool has_rooms = common != DType::float32;
  const int64_t pitch = has_rooms ? rows * width + kPageFloats : 0;
  auto* rooms = call.scratch<float>(parts * pitch);
  parallel_parts(count, parts, [&](int part, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row += rows) {
      const int64_t start = row * width;
      const int64_t n = lengths != nullptr ? lengths[row] : width;
      const Floats out = result + start;
      loop({x + start, advanced(head, start), out,
            has_rooms ? rooms + part * pitch : static_cast<float*>(out.data),
            std::min(rows, end - row), n, width, static_cast<float>(softmax.scale)});
      if (n < width) std::memset((out + n).data, 0, (width - n) * out.element_bytes());
    }
  });
  call.impl = simd::active_name();
}

}  // namespace opperf
#endif
