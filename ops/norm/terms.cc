#include "ops/norm/terms.h"

#include "ops/common/groups.h"
#include "ops/common/plain_groups.h"
#include "ops/common/sum_to.h"

namespace opperf {

void normalization_terms(Call& call, int axis, const Shape& kept, bool inverse_std) {
  const Shape& shape = call.in[0].shape;
  const int64_t step = shape.size(axis + 1, shape.rank());
  const double* x = call.in[0].as<double>();
  const double* gamma = call.in[1].as<double>();
  auto* dx = call.in_grad[0].as<double>();
  const Tensor beta_terms = call.scratch({shape, DType::float64});
  const Tensor gamma_terms = call.scratch({shape, DType::float64});
  auto* g = beta_terms.as<double>();
  for_each_group(shape, kept, [&](const PlainGroup& group) {
    const double mean = call.out[1].as<double>()[group.index()];
    const double spread = call.out[2].as<double>()[group.index()];
    const double scale = inverse_std ? spread : 1 / spread;
    // z = (x - mean) / std is a difference itself, of terms this much larger.
    const double offset = std::abs(mean) * scale;
    const auto z = [&](int64_t i) { return std::abs(x[i] - mean) * scale; };
    for (const int64_t i : group) {
      g[i] = std::abs(call.out_grad[0].as<double>()[i]);
      gamma_terms.as<double>()[i] = g[i] * (z(i) + offset);
      dx[i] = g[i] * std::abs(gamma[i / step % shape[axis]]);
    }
    // The terms of (dz - mean(dz) - z * mean(dz * z)) / std, with dz in dx so far.
    const double mean_dz = plain_mean(group, dx);
    const double mean_product = mean_over(group, [&](int64_t i) { return dx[i] * z(i); });
    for (const int64_t i : group) {
      dx[i] = (dx[i] + mean_dz + (z(i) + offset) * mean_product + z(i) * offset * mean_dz) * scale;
    }
  });
  const TensorType vector{collapse_other_axes(shape, axis), DType::float64};
  sum_to(call, gamma_terms, {vector, call.in_grad[1].data});
  sum_to(call, beta_terms, {vector, call.in_grad[2].data});
}

}  // namespace opperf
