#include <cstring>

#include "ops/common/simd.h"
#include "ops/common/spread.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/common/spread_loops.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/floats-inl.h"
#include "ops/common/softmax_formulas-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

using enum Spread::Formula;

template <Spread::Formula kFormula>
HWY_INLINE Vec evaluate(Vec x, Vec y, Vec a, Vec b, Vec c, Vec d, Vec s) {
  const Vec zero(0);
  const Mask is_nan{hn::IsNaN(x.raw)};
  if constexpr (kFormula == unless_nan) return select(is_nan, zero, a);
  if constexpr (kFormula == quotient) return select(is_nan, zero, b / x * a);
  if constexpr (kFormula == where_equal) return select(x == b, a, zero);
  if constexpr (kFormula == sign) return select(x > zero, a, select(x < zero, -a, zero));
  if constexpr (kFormula == scaled) return x * a;
  if constexpr (kFormula == linear) return mul_add(x, a, b);
  if constexpr (kFormula == centered) return mul_add(x - c, a, b);
  if constexpr (kFormula == normalize_gradient) return mul_add(c - x, b, y - d) * a;
  if constexpr (kFormula == softmax) return softmax_power(x, b, s) * a;
  if constexpr (kFormula == log_softmax) return log_softmax_value(x, b, s, a);
  if constexpr (kFormula == softmax_gradient) return softmax_slope(x, y, a, b, s);
  if constexpr (kFormula == log_softmax_gradient) return log_softmax_slope(x, y, a, s);
  return a;
}

/// The formula reads the first `kTensors` tensors and `kFactors` factors.
template <class T, Spread::Formula kFormula, int kTensors, int kFactors, bool kByRows>
HWY_FLATTEN void spread_tile(const Spread& shared_job, const Tile& shared_tile) {
  // Copies stay in registers, whereas a store might change the originals.
  const Spread job = shared_job;
  const Tile tile = shared_tile;
  const Vec scale(job.scale);
  const Access<T> access;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const int64_t start = row * tile.pitch;
    if (kFormula == fill && !kByRows && !std::is_same_v<T, float> && row > 0) {
      // Copying the first row spares the rounding.
      std::memcpy((job.out + start).data, job.out.data, tile.width * job.out.element_bytes());
      continue;
    }
    float of_row[4] = {};
    for (int k = 0; kByRows && k < kFactors; ++k) of_row[k] = job.factors[k][row];
    const auto value = [&](int64_t i, auto lanes) HWY_ATTR {
      const auto factor = [&](int k) HWY_ATTR {
        return kByRows || k >= kFactors ? Vec(of_row[k]) : lanes.read(job.factors[k] + i);
      };
      const Vec x = kTensors > 0 ? access.read(lanes, job.x, start + i) : scale;
      const Vec y = kTensors > 1 ? access.read(lanes, job.y, start + i) : scale;
      return evaluate<kFormula>(x, y, factor(0), factor(1), factor(2), factor(3), scale);
    };
    int64_t done = 0;
    if constexpr (std::is_same_v<T, BFloat16>) {
      for (; done + 2 * kLanes <= tile.width; done += 2 * kLanes)
        access.write_two(value(done, AllLanes()), value(done + kLanes, AllLanes()), job.out,
                         start + done);
    }
    for_each_vector(done, tile.width, [&](int64_t i, auto lanes) HWY_ATTR {
      access.write(lanes, value(i, lanes), job.out, start + i);
    });
  }
}

template <class T, Spread::Formula kFormula, int kTensors, int kFactors>
SpreadLoop tile_loop(bool by_rows) {
  return by_rows ? spread_tile<T, kFormula, kTensors, kFactors, true>
                 : spread_tile<T, kFormula, kTensors, kFactors, false>;
}

template <class T>
SpreadLoop formula_loop(Spread::Formula formula, bool by_rows) {
  switch (formula) {
    case unless_nan:
      return tile_loop<T, unless_nan, 1, 1>(by_rows);
    case quotient:
      return tile_loop<T, quotient, 1, 2>(by_rows);
    case where_equal:
      return tile_loop<T, where_equal, 1, 2>(by_rows);
    case sign:
      return tile_loop<T, sign, 1, 1>(by_rows);
    case scaled:
      return tile_loop<T, scaled, 1, 1>(by_rows);
    case linear:
      return tile_loop<T, linear, 1, 2>(by_rows);
    case centered:
      return tile_loop<T, centered, 1, 3>(by_rows);
    case normalize_gradient:
      return tile_loop<T, normalize_gradient, 2, 4>(by_rows);
    case softmax:
      return tile_loop<T, softmax, 1, 2>(by_rows);
    case log_softmax:
      return tile_loop<T, log_softmax, 1, 2>(by_rows);
    case softmax_gradient:
      return tile_loop<T, softmax_gradient, 2, 2>(by_rows);
    case log_softmax_gradient:
      return tile_loop<T, log_softmax_gradient, 2, 1>(by_rows);
    case fill:
      break;
  }
  return tile_loop<T, fill, 0, 1>(by_rows);
}

SpreadLoop find_spread_loop(const Spread& job, bool by_rows) {
  return visit_floats(common_dtype({job.out, job.x, job.y}),
                      [&]<class T>(T) { return formula_loop<T>(job.formula, by_rows); });
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

SpreadLoop spread_loop(const Spread& job, bool by_rows) {
  return OPPERF_SIMD(find_spread_loop)(job, by_rows);
}

}  // namespace opperf
#endif
