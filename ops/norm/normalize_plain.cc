#include <algorithm>

#include "ops/common/groups.h"
#include "ops/common/plain_groups.h"
#include "ops/common/sum_to.h"
#include "ops/norm/normalize.h"

namespace opperf {
namespace {

class Line {
 public:
  Line(const NormLayer& layer, const PlainGroup& members)
      : layer_(layer),
        members_(members),
        step_(layer.shape.size(layer.axis + 1, layer.shape.rank())) {}

  template <class Term>
  double mean_of(const Term& term) const {
    return layer_.rules.is_averaged ? mean_over(members_, term) : sum_over(members_, term);
  }

  /// The mean and the variance.
  std::pair<double, double> measure() const {
    const double* x = layer_.data.as<double>();
    const double mean = layer_.rules.is_centered ? plain_mean(members_, x) : 0;
    return {mean, mean_of([&](int64_t i) { return (x[i] - mean) * (x[i] - mean); })};
  }

  /// The element of gamma or beta that belongs to the data's element i.
  double of(const Tensor& vector, int64_t i, double absent) const {
    return vector ? vector.as<double>()[i / step_ % layer_.shape[layer_.axis]] : absent;
  }

 private:
  const NormLayer& layer_;
  const PlainGroup& members_;
  int64_t step_;
};

void forward(const Call& call, const NormLayer& layer) {
  const double* x = layer.data.as<double>();
  auto* y = call.out[0].as<double>();
  for_each_group(layer.shape, layer.kept, [&](const PlainGroup& members) {
    const Line line(layer, members);
    const int64_t at = members.index();
    const auto [mean, variance] =
        layer.rules.is_fixed
            ? std::pair(layer.moving_mean.as<double>()[at], layer.moving_variance.as<double>()[at])
            : line.measure();
    const double inverse_std = layer.record<double>(at, mean, variance);
    // Adding -0 changes nothing, not even the sign of a zero.
    for (const int64_t i : members)
      y[i] =
          (x[i] - mean) * inverse_std * line.of(layer.gamma, i, 1) + line.of(layer.beta, i, -0.0);
  });
}

/// The data's gradient is (dz - mean(dz) - z mean(dz z)) / std, where dz = g gamma. With `kTerms`,
/// each gradient gets the size of its terms.
template <bool kTerms>
void backward_line(const Call& call, const NormLayer& layer, const PlainGroup& members,
                   double* gamma_terms) {
  const NormRules& rules = layer.rules;
  const Line line(layer, members);
  double mean = 0;
  double inverse_std = 0;
  if (rules.is_fixed) {
    mean = layer.mean.as<double>()[members.index()];
    inverse_std = rules.inverse_std_of(layer.spread.as<double>()[members.index()]);
  } else {
    const auto [center, variance] = line.measure();
    mean = center;
    inverse_std = 1 / std::sqrt(variance + rules.eps);
  }
  const auto term = [](double value) { return kTerms ? std::abs(value) : value; };
  const auto g = [&](int64_t i) { return term(call.out_grad[0].as<double>()[i]); };
  const auto z = [&](int64_t i) { return term(layer.data.as<double>()[i] - mean) * inverse_std; };
  // z is a difference itself, of terms this much larger.
  const double offset = kTerms ? std::abs(mean) * inverse_std : 0;
  if (gamma_terms != nullptr) {
    for (const int64_t i : members) gamma_terms[i] = g(i) * (z(i) + offset);
  }
  if (!layer.gradient) return;

  // A gamma that the whole line shares is applied last, so that an infinite one does not cancel.
  const auto gamma = [&](int64_t i) { return term(line.of(layer.gamma, i, 1)); };
  const double scale = layer.by_member ? inverse_std : inverse_std * gamma(*members.begin());
  const auto dz = [&](int64_t i) { return layer.by_member ? g(i) * gamma(i) : g(i); };
  const double mean_dz = rules.is_centered ? line.mean_of(dz) : 0;
  const double mean_product = line.mean_of([&](int64_t i) { return dz(i) * z(i); });
  auto* dx = layer.gradient.as<double>();
  for (const int64_t i : members) {
    if constexpr (kTerms) {
      dx[i] = (dz(i) + mean_dz + (z(i) + offset) * mean_product + z(i) * offset * mean_dz) * scale;
    } else {
      dx[i] = (rules.is_fixed ? dz(i) : dz(i) - mean_dz - z(i) * mean_product) * scale;
    }
  }
}

template <bool kTerms>
void backward(Call& call, const NormLayer& layer) {
  const TensorType whole{layer.shape, DType::float64};
  const auto add_up = [&](const Tensor& terms, const Tensor& gradient) {
    const TensorType vector{collapse_other_axes(layer.shape, layer.axis), DType::float64};
    if (gradient) sum_to(call, {whole, terms.data}, {vector, gradient.data});
  };
  const Tensor gamma_terms = layer.gamma_gradient ? call.scratch(whole) : Tensor();
  for_each_group(layer.shape, layer.kept, [&](const PlainGroup& members) {
    backward_line<kTerms>(call, layer, members, gamma_terms.as<double>());
  });
  add_up(gamma_terms, layer.gamma_gradient);
  Tensor beta_terms = call.out_grad[0];
  if (kTerms && layer.beta_gradient) {
    beta_terms = call.scratch(whole);
    const double* g = call.out_grad[0].as<double>();
    std::transform(g, g + whole.size(), beta_terms.as<double>(),
                   [](double value) { return std::abs(value); });
  }
  add_up(beta_terms, layer.beta_gradient);
}

}  // namespace

void normalize_plain(Call& call, const NormLayer& layer) {
  call.is_backward ? backward<false>(call, layer) : forward(call, layer);
}

void normalize_terms(Call& call, const NormLayer& layer) { backward<true>(call, layer); }

}  // namespace opperf
