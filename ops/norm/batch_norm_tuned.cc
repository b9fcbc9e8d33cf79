#include "ops/common/simd.h"
#include "ops/norm/batch_norm.h"
#include "ops/norm/normalize.h"

namespace opperf::batch_norm {
namespace {

Groups channels_of(const Call& call, const Settings& p) {
  const Shape& shape = call.in[kData].shape;
  return {shape, collapse_other_axes(shape, shape.axis(p.axis))};
}

}  // namespace

bool tuned_forward(Call& call, const Settings& p) {
  const Groups channels = channels_of(call, p);
  const float* x = call.in[kData].as<float>();
  auto* moving_means = call.in[kMovingMean].as<float>();
  auto* moving_variances = call.in[kMovingVar].as<float>();
  const NormalizeFactors factors(call, channels.count());
  const Spread normalize = factors.job(x, call.out[kOutput].as<float>());
  const auto use = [&](int64_t c, Moments moments) {
    const double inverse_std = 1 / std::sqrt(moments.variance + p.eps);
    call.out[kMean].as<float>()[c] = static_cast<float>(moments.mean);
    call.out[kSpread].as<float>()[c] =
        static_cast<float>(p.returns_variance ? moments.variance : inverse_std);
    factors.set(c, moments.mean, inverse_std, p.fix_gamma ? 1 : call.in[kGamma].as<float>()[c],
                call.in[kBeta].as<float>()[c]);
  };

  if (!p.uses_batch_statistics(call)) {
    for (int64_t c = 0; c < channels.count(); ++c) use(c, {moving_means[c], moving_variances[c]});
    spread(channels, normalize);
    call.impl = simd::active_name();
    return true;
  }
  const Reduction sums = make_reduction(call, channels, Total::deviations, x);
  const double share = 1 / static_cast<double>(channels.length());
  const auto finish = [&](int64_t begin, int64_t end) {
    for (int64_t c = begin; c < end; ++c) {
      const Moments moments = moments_of(sums, c, share);
      use(c, moments);
      moving_means[c] = static_cast<float>(p.moved(moving_means[c], moments.mean));
      moving_variances[c] = static_cast<float>(p.moved(moving_variances[c], moments.variance));
    }
  };
  reduce_and_spread(call, channels, sums, finish, normalize);
  return true;
}

bool tuned_backward(Call& call, const Settings& p) {
  const auto inverse_std_of = [&](int64_t c) {
    return p.inverse_std(call.out[kSpread].as<float>()[c]);
  };
  if (p.uses_batch_statistics(call) && has_coarse_means(call.out[kMean], inverse_std_of))
    return false;
  const Groups channels = channels_of(call, p);
  Reduction sums = make_reduction(call, channels, Total::weighted, call.in[kData].as<float>());
  sums.weights = call.out_grad[kOutput].as<float>();
  sums.centers = call.out[kMean].as<float>();
  const GradientFactors factors(call, channels);
  auto* dx = call.in_grad[kData].as<float>();
  auto* dgamma = call.in_grad[kGamma].as<float>();
  auto* dbeta = call.in_grad[kBeta].as<float>();
  const auto finish = [&](int64_t begin, int64_t end) {
    for (int64_t c = begin; c < end; ++c) {
      const double inverse_std = inverse_std_of(c);
      factors.set(c, sums, inverse_std, p.fix_gamma ? 1 : call.in[kGamma].as<float>()[c]);
      if (dbeta != nullptr) dbeta[c] = static_cast<float>(sums.first[c]);
      if (dgamma == nullptr) continue;
      dgamma[c] = p.fix_gamma ? 0 : static_cast<float>(sums.second[c] * inverse_std);
    }
  };
  if (dx == nullptr) {
    reduce(call, channels, sums, finish);
  } else {
    reduce_and_spread(call, channels, sums, finish,
                      p.uses_batch_statistics(call) ? factors.job(sums, dx)
                                                    : factors.job_for_fixed_statistics(sums, dx));
  }
  return true;
}

}  // namespace opperf::batch_norm
