// GroupNorm, and InstanceNorm, which is GroupNorm with a group for each channel. Both see their
// data as (batch, groups, members), and have a gamma and a beta for each group.
#pragma once

#include "ops/norm/normalize.h"
#include "runtime/error.h"

namespace opperf::group_norm {

enum Input : uint8_t { kData, kGamma, kBeta };
enum Output : uint8_t { kOutput, kMean, kStd };

struct GroupNormParams {
  int64_t num_groups = 1;
  double eps = 1e-5;
  bool output_mean_var = false;

  static void describe(Fields<GroupNormParams>& f) {
    using P = GroupNormParams;
    f.add("num_groups", &P::num_groups, "The number of groups of adjacent channels.").at_least(1);
    f.add("eps", &P::eps, "Is added to the variance.").at_least(0);
    f.add("output_mean_var", &P::output_mean_var,
          "Also returns each group's mean and sqrt(variance + eps).");
  }

  int64_t groups(const Shape& data) const {
    if (data[1] % num_groups != 0) {
      fail("num_groups=", num_groups, " does not divide the ", data[1], " channels of data ", data);
    }
    return num_groups;
  }
};

struct InstanceNormParams {
  static constexpr bool output_mean_var = false;
  double eps = 1e-3;

  static void describe(Fields<InstanceNormParams>& f) {
    f.add("eps", &InstanceNormParams::eps, "Is added to the variance.").at_least(0);
  }

  static int64_t groups(const Shape& data) { return data[1]; }
};

template <class P>
NormLayer layer_of(const Call& call) {
  const Shape& data = call.in[kData].shape;
  const double eps = call.params<P>().eps;
  const int64_t groups = call.in[kGamma].size();
  return NormLayer::affine(call, {data[0], groups, data.size(1, data.rank()) / groups},
                           {data[0], groups, 1}, 1, false, {.eps = eps});
}

}  // namespace opperf::group_norm
