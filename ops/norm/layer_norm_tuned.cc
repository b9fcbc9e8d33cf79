// LayerNorm along any axis. Its statistics belong to lines along the axis and its gamma and beta to
// positions on it, so the data is grouped both ways.
#include "ops/common/rebound.h"
#include "ops/norm/layer_norm.h"
#include "ops/norm/normalize.h"

namespace opperf::layer_norm {
namespace {

Groups lines_of(const Call& call) { return {call.in[kData].shape, call.out[kMean].shape}; }

Groups positions_of(const Call& call) {
  const Shape& shape = call.in[kData].shape;
  return {shape, collapse_other_axes(shape, axis_of(call))};
}

bool suits_row_kernels(const Groups& lines) {
  constexpr int64_t kShortestRow = 8;
  return lines.by_rows() && lines.length() >= kShortestRow && !lines.shares_members();
}

void forward_any_axis(Call& call, const Groups& lines) {
  const double eps = call.params<Settings>().eps;
  const double share = 1 / static_cast<double>(lines.length());
  auto* y = call.out[kOutput].as<float>();
  const Reduction sums = make_reduction(call, lines, Total::deviations, call.in[kData].as<float>());
  const NormalizeFactors factors(call, lines.count());
  const auto finish = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Moments moments = moments_of(sums, i, share);
      const double std = std::sqrt(moments.variance + eps);
      call.out[kMean].as<float>()[i] = static_cast<float>(moments.mean);
      call.out[kStd].as<float>()[i] = static_cast<float>(std);
      factors.set(i, moments.mean, 1 / std, 1, 0);
    }
  };
  reduce_and_spread(call, lines, sums, finish, factors.job(sums.x, y));
  spread(positions_of(call),
         {.formula = Spread::Formula::linear,
          .out = y,
          .x = y,
          .factors = {call.in[kGamma].as<float>(), call.in[kBeta].as<float>()}});
}

void vector_gradients(Call& call, const Groups& lines, const Groups& positions) {
  // The data's gradient is written afterwards, so until then its memory can hold z.
  float* z = call.in_grad[kData] ? call.in_grad[kData].as<float>()
                                 : call.scratch<float>(call.in[kData].size());
  const NormalizeFactors factors(call, lines.count());
  for (int64_t i = 0; i < lines.count(); ++i) {
    factors.set(i, call.out[kMean].as<float>()[i], 1.0 / call.out[kStd].as<float>()[i], 1, 0);
  }
  spread(lines, factors.job(call.in[kData].as<float>(), z));
  Reduction sums = make_reduction(call, positions, Total::weighted, z);
  sums.weights = call.out_grad[kOutput].as<float>();
  auto* dgamma = call.in_grad[kGamma].as<float>();
  auto* dbeta = call.in_grad[kBeta].as<float>();
  reduce(call, positions, sums, [&](int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; ++k) {
      if (dgamma != nullptr) dgamma[k] = static_cast<float>(sums.second[k]);
      if (dbeta != nullptr) dbeta[k] = static_cast<float>(sums.first[k]);
    }
  });
}

void data_gradient(Call& call, const Groups& lines, const Groups& positions) {
  auto* dx = call.in_grad[kData].as<float>();
  spread(positions, {.formula = Spread::Formula::scaled,
                     .out = dx,
                     .x = call.out_grad[kOutput].as<float>(),
                     .factors = {call.in[kGamma].as<float>()}});
  Reduction sums = make_reduction(call, lines, Total::weighted, call.in[kData].as<float>());
  sums.weights = dx;
  sums.centers = call.out[kMean].as<float>();
  const GradientFactors factors(call, lines);
  const float* stds = call.out[kStd].as<float>();
  const auto finish = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) factors.set(i, sums, 1.0 / stds[i], 1);
  };
  reduce_and_spread(call, lines, sums, finish, factors.job(sums, dx));
}

/// The outputs with their statistics worked out again. Those that 16-bit data stores are too coarse
/// for the gradient, which subtracts the mean from values that may be close to it.
std::array<Tensor, 3> with_fresh_statistics(Call& call, const Groups& lines) {
  const std::array outputs = {call.out[kOutput], call.scratch(TensorType(call.out[kMean])),
                              call.scratch(TensorType(call.out[kStd]))};
  const double eps = call.params<Settings>().eps;
  const Reduction sums = make_reduction(call, lines, Total::deviations, call.in[kData].as<float>());
  reduce(call, lines, sums, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Moments moments = moments_of(sums, i, 1 / static_cast<double>(lines.length()));
      outputs[kMean].as<float>()[i] = static_cast<float>(moments.mean);
      outputs[kStd].as<float>()[i] = static_cast<float>(std::sqrt(moments.variance + eps));
    }
  });
  return outputs;
}

void backward(Call& call, const Groups& lines) {
  if (suits_row_kernels(lines)) return backward_rows(call);
  const Groups positions = positions_of(call);
  if (call.in_grad[kGamma] || call.in_grad[kBeta]) vector_gradients(call, lines, positions);
  if (call.in_grad[kData]) data_gradient(call, lines, positions);
}

}  // namespace

bool tuned_forward(Call& call) {
  const Groups lines = lines_of(call);
  suits_row_kernels(lines) ? forward_rows(call) : forward_any_axis(call, lines);
  return true;
}

bool tuned_backward(Call& call) {
  if (call.in[kData].size() == 0) return false;
  const Groups lines = lines_of(call);
  const Rebound rebound(call);
  std::array<Tensor, 3> fresh;
  if (is_half(call.data_dtype)) {
    fresh = with_fresh_statistics(call, lines);
    call.out = fresh;
  }
  if (has_coarse_means(call.out[kMean], call.out[kStd])) return false;
  backward(call, lines);
  return true;
}

}  // namespace opperf::layer_norm
