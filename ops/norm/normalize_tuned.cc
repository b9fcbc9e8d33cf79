// Statistics belong to lines, and gamma and beta to positions on an axis. Where a line has one
// gamma, it joins that line's factors. Otherwise the data is grouped both ways.
#include "ops/common/plain_groups.h"
#include "ops/common/reduce.h"
#include "ops/common/simd.h"
#include "ops/norm/normalize.h"
#include "ops/norm/statistics.h"

namespace opperf {
namespace {

using Formula = Spread::Formula;

/// The factors that give gamma z + beta.
class Factors {
 public:
  Factors(Call& call, int64_t lines)
      : slopes_(call.scratch<float>(lines)),
        offsets_(call.scratch<float>(lines)),
        centers_(call.scratch<float>(lines)) {}

  void set(int64_t line, double mean, double inverse_std, double gamma, double beta) const {
    const SplitDouble center = split_double(mean);
    slopes_[line] = static_cast<float>(gamma * inverse_std);
    offsets_[line] = static_cast<float>(beta - center.low * gamma * inverse_std);
    centers_[line] = center.high;
  }

  Spread job(const NormLayer& layer, Floats out) const {
    return {.formula = layer.rules.is_centered ? Formula::centered : Formula::scaled,
            .out = out,
            .x = layer.data,
            .factors = {slopes_, offsets_, centers_}};
  }

 private:
  float* slopes_;
  float* offsets_;
  float* centers_;
};

class Tuned {
 public:
  Tuned(Call& call, const NormLayer& layer)
      : call_(call),
        layer_(layer),
        rules_(layer.rules),
        lines_(layer.shape, layer.kept),
        share_(rules_.is_averaged ? 1 / static_cast<double>(lines_.length()) : 1),
        period_(layer.period()),
        has_members_(layer.by_member && layer.gamma) {}

  void measure() const {
    const Reduction sums = totals();
    reduce(call_, lines_, sums, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const auto [mean, variance] = moments(sums, line);
        layer_.record<float>(line, mean, variance);
      }
    });
  }

  void forward() const {
    const Floats y = has_members_ ? unrounded(call_.out[0]) : call_.out[0];
    const Factors factors(call_, lines_.count());
    const auto use = [&](int64_t line, Moments found) {
      factors.set(line, found.mean, layer_.record<float>(line, found.mean, found.variance),
                  of_line(layer_.gamma, line, 1), of_line(layer_.beta, line, 0));
    };
    if (rules_.is_fixed) {
      for (int64_t line = 0; line < lines_.count(); ++line)
        use(line, {layer_.moving_mean.as<float>()[line], layer_.moving_variance.as<float>()[line]});
      spread(lines_, factors.job(layer_, y));
      call_.impl = simd::active_name();
    } else {
      const Reduction sums = totals();
      const auto finish = [&](int64_t begin, int64_t end) {
        for (int64_t line = begin; line < end; ++line) use(line, moments(sums, line));
      };
      reduce_and_spread(call_, lines_, sums, finish, factors.job(layer_, y));
    }
    if (!has_members_) return;
    spread(positions(), {.formula = Formula::linear,
                         .out = call_.out[0],
                         .x = y,
                         .factors = {layer_.gamma.as<float>(), layer_.beta.as<float>()}});
  }

  void backward() const {
    const Floats g = call_.out_grad[0];
    if (!has_members_) {
      const Reduction sums = through_lines(g);
      add_over_periods(sums.second, layer_.gamma_gradient);
      return add_over_periods(sums.first, layer_.beta_gradient);
    }
    const Floats dz = unrounded(layer_.gradient);
    if (layer_.gamma_gradient || layer_.beta_gradient) add_over_positions(g, dz);
    if (!layer_.gradient) return;
    spread(positions(),
           {.formula = Formula::scaled, .out = dz, .x = g, .factors = {layer_.gamma.as<float>()}});
    through_lines(dz);
  }

 private:
  /// Memory for float32 values on the way to that result, which may be null.
  Floats unrounded(const Tensor& result) const {
    if (result && result.dtype == DType::float32) return result;
    return call_.scratch<float>(layer_.shape.size());
  }

  Groups positions() const {
    return {layer_.shape, collapse_other_axes(layer_.shape, layer_.axis)};
  }

  double of_line(const Tensor& vector, int64_t line, double absent) const {
    return vector && period_ != 0 ? vector.as<float>()[line % period_] : absent;
  }

  double stored_inverse_std(int64_t line) const {
    return rules_.inverse_std_of(layer_.spread.as<float>()[line]);
  }

  Reduction totals() const {
    return make_reduction(call_, lines_, rules_.is_centered ? Total::deviations : Total::squares,
                          layer_.data);
  }

  Moments moments(const Reduction& sums, int64_t line) const {
    return rules_.is_centered ? moments_of(sums, line, share_)
                              : Moments{0, sums.first[line] * share_};
  }

  /// Writes the data's gradient, (dz - mean(dz) - z mean(dz z)) gamma / std, if it is wanted.
  /// Returns each line's sums of dz and of dz z.
  Reduction through_lines(Floats dz) const {
    Reduction sums = make_reduction(call_, lines_, Total::weighted, layer_.data);
    sums.weights = dz;
    sums.centers = layer_.mean.as<float>();
    auto* scales = call_.scratch<float>(lines_.count());
    auto* slopes = call_.scratch<float>(lines_.count());
    auto* offsets = call_.scratch<float>(lines_.count());
    const auto finish = [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const double inverse_std = stored_inverse_std(line);
        sums.second[line] *= inverse_std;
        scales[line] = static_cast<float>(of_line(layer_.gamma, line, 1) * inverse_std);
        slopes[line] = static_cast<float>(sums.second[line] * share_ * inverse_std);
        offsets[line] = rules_.is_centered ? static_cast<float>(sums.first[line] * share_) : 0;
      }
    };
    const Floats dx = layer_.gradient;
    if (!dx) {
      reduce(call_, lines_, sums, finish);
    } else if (rules_.is_fixed) {
      reduce_and_spread(call_, lines_, sums, finish,
                        {.formula = Formula::scaled, .out = dx, .x = dz, .factors = {scales}});
    } else {
      // Without means, the offsets are the zeros that stand for them.
      const float* centers = rules_.is_centered ? sums.centers : offsets;
      reduce_and_spread(call_, lines_, sums, finish,
                        {.formula = Formula::normalize_gradient,
                         .out = dx,
                         .x = sums.x,
                         .y = dz,
                         .factors = {scales, slopes, centers, offsets}});
    }
    return sums;
  }

  void add_over_periods(const double* sums, const Tensor& gradient) const {
    for (int64_t position = 0; gradient && position < period_; ++position) {
      CompensatedSum total;
      for (int64_t line = position; line < lines_.count(); line += period_) total.add(sums[line]);
      gradient.as<float>()[position] = static_cast<float>(total.value());
    }
  }

  void add_over_positions(Floats g, Floats z) const {
    const Factors factors(call_, lines_.count());
    for (int64_t line = 0; line < lines_.count(); ++line)
      factors.set(line, layer_.mean.as<float>()[line], stored_inverse_std(line), 1, 0);
    spread(lines_, factors.job(layer_, z));
    const Groups groups = positions();
    Reduction sums = make_reduction(call_, groups, Total::weighted, z);
    sums.weights = g;
    reduce(call_, groups, sums, [&](int64_t begin, int64_t end) {
      const auto store = [&](const double* totals, const Tensor& gradient) {
        for (int64_t i = begin; gradient && i < end; ++i)
          gradient.as<float>()[i] = static_cast<float>(totals[i]);
      };
      store(sums.second, layer_.gamma_gradient);
      store(sums.first, layer_.beta_gradient);
    });
  }

  Call& call_;
  const NormLayer& layer_;
  const NormRules rules_;
  const Groups lines_;
  const double share_;  ///< of each member in a mean
  const int64_t period_;
  const bool has_members_;  ///< with a gamma and a beta of their own
};

}  // namespace

bool is_coarse(const NormLayer& layer) {
  if (!layer.mean || layer.rules.is_fixed) return false;
  const float* spreads = layer.spread.as<float>();
  // The usual case is vectorised.
  if (layer.rules.stored == NormRules::Stored::std)
    return has_coarse_means(layer.mean, [=](int64_t line) { return 1 / spreads[line]; });
  return has_coarse_means(layer.mean,
                          [&](int64_t line) { return layer.rules.inverse_std_of(spreads[line]); });
}

void measure_tuned(Call& call, const NormLayer& layer) { Tuned(call, layer).measure(); }

bool normalize_tuned(Call& call, const NormLayer& layer) {
  if (call.is_backward && (layer.shape.size() == 0 || is_coarse(layer))) return false;
  call.is_backward ? Tuned(call, layer).backward() : Tuned(call, layer).forward();
  return true;
}

}  // namespace opperf
