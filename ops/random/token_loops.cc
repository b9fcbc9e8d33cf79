#include "ops/random/token_loops.h"

#include <algorithm>
#include <cmath>

#include "ops/common/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/random/token_loops.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

using rng::kTokenBlock;

HWY_FLATTEN bool find_tops(const float* x, int64_t n, int64_t size, float* tops) {
  bool has_nan = false;
  for (int64_t first = 0; first < n; first += size, ++tops) {
    const RowTotals block =
        reduce_row<Total::max, float>({.x = x}, first, std::min(first + size, n), 0);
    has_nan |= std::isnan(*tops = static_cast<float>(block.first));
  }
  return !has_nan;
}

HWY_FLATTEN void weigh(const float* x, int64_t n, float top, float scale, float* weights) {
  for_each_vector(0, n, [&](int64_t i, auto lanes) HWY_ATTR {
    lanes.write(close_exp((lanes.read(x + i) - Vec(top)) * Vec(scale)), weights + i);
  });
}

HWY_FLATTEN void sum_above(const float* x, const float* weights, int64_t n, float floor,
                           double* sums) {
  for (int64_t first = 0; first < n; first += kTokenBlock) {
    Vec sum(0);
    for_each_vector(first, std::min(first + kTokenBlock, n), [&](int64_t i, auto lanes) HWY_ATTR {
      sum = sum + zero_unless(lanes.read(x + i) > Vec(floor), lanes.read(weights + i));
    });
    *sums++ = sum_of_lanes(sum);
  }
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf::rng {

template <>
TokenLoops<float> token_loops() {
  return {OPPERF_SIMD(find_tops), OPPERF_SIMD(weigh), OPPERF_SIMD(sum_above)};
}

template <>
TokenLoops<double> token_loops() {
  return {[](const double* x, int64_t n, int64_t size, double* tops) {
            for (int64_t first = 0; first < n; first += size)
              *tops++ = *std::max_element(x + first, x + std::min(first + size, n));
            return std::none_of(x, x + n, [](double value) { return std::isnan(value); });
          },
          [](const double* x, int64_t n, double top, double scale, double* weights) {
            for (int64_t i = 0; i < n; ++i) weights[i] = std::exp((x[i] - top) * scale);
          },
          [](const double* x, const double* weights, int64_t n, double floor, double* sums) {
            for (int64_t i = 0; i < n; ++i) {
              if (i % kTokenBlock == 0) sums[i / kTokenBlock] = 0;
              sums[i / kTokenBlock] += x[i] > floor ? weights[i] : 0;
            }
          }};
}

}  // namespace opperf::rng
#endif
