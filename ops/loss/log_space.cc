#include "ops/loss/log_space.h"

#include <algorithm>

#include "ops/common/reduce.h"
#include "ops/common/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/loss/log_space.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

/// The largest term stays a double, so the rounding of a step does not grow with the path's length.
HWY_FLATTEN void add_paths_loop(const double* __restrict from, const double* __restrict skip,
                                int64_t n, double* __restrict to) {
  constexpr int64_t kBlock = 256;
  float middle[kBlock];
  float least[kBlock];
  for (int64_t start = 0; start < n; start += kBlock) {
    const int64_t count = std::min(kBlock, n - start);
    for (int64_t i = 0, s = start; i < count; ++i, ++s) {
      const double high = std::max(from[s], from[s - 1]);
      const double low = std::min(from[s], from[s - 1]);
      const double third = from[s - 2] + skip[s];
      to[s] = std::max(high, third);
      const double center = std::max(to[s], std::numeric_limits<double>::lowest());
      middle[i] = static_cast<float>(std::min(high, third) - center);
      least[i] = static_cast<float>(low - center);
    }
    for_each_vector(0, count, [&](int64_t i, auto lanes) HWY_ATTR {
      lanes.write(log1p(exp(lanes.read(middle + i)) + exp(lanes.read(least + i))), middle + i);
    });
    for (int64_t i = 0; i < count; ++i) to[start + i] += middle[i];
  }
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf {

void add_paths(const long double* from, const double* skip, int64_t n, long double* to, double) {
  for (int64_t i = 0; i < n; ++i) {
    const long double third = from[i - 2] + skip[i];
    const long double top = std::max({from[i], from[i - 1], third});
    to[i] = top;
    if (std::isinf(top)) continue;
    const auto share = [top](long double term) {
      return std::exp(static_cast<double>(term - top));
    };
    to[i] += std::log(share(from[i]) + share(from[i - 1]) + share(third));
  }
}

void add_paths(const double* from, const double* skip, int64_t n, double* to, float) {
  OPPERF_SIMD(add_paths_loop)(from, skip, n, to);
}

}  // namespace opperf
#endif
