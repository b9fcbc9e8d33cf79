// The optimizers' formulas, for T a number or a SIMD vector. `apply` takes one element of the
// weight, of the gradient and of each state, changes the states and returns the new weight.
#pragma once

#include <limits>
#include <utility>

#include "ops/common/floats.h"
#include "ops/common/formula.h"
#include "ops/optimizer/update.h"

namespace opperf::fn {

/// A step with what can be worked out before the loop.
struct Rates : optimizer::Step {
  double mean_scale = 1;  ///< 1 / (1 - beta1^t)
  double square_scale = 1;

  explicit Rates(const Step& step) : Step(step) {
    constexpr double kNoLimit = std::numeric_limits<double>::infinity();
    if (!(clip_gradient >= 0)) clip_gradient = kNoLimit;
    if (!(clip_weights >= 0)) clip_weights = kNoLimit;
    if (t == 0) return;
    mean_scale = 1 / (1 - pow(beta1, static_cast<double>(t)));
    square_scale = 1 / (1 - pow(beta2, static_cast<double>(t)));
  }
};

/// NaN passes through.
template <class T>
OPPERF_HD T limited(T x, double bound) {
  return select(x > T(bound), T(bound), select(x < T(-bound), T(-bound), x));
}

template <class T>
OPPERF_HD T clipped(const Rates& r, T g) {
  return limited(T(r.rescale_grad) * g, r.clip_gradient);
}

template <class T>
OPPERF_HD T clipped_then_decayed(const Rates& r, T w, T g) {
  return clipped(r, g) + T(r.wd) * w;
}

template <class T>
OPPERF_HD T decayed_then_clipped(const Rates& r, T w, T g) {
  return limited(T(r.rescale_grad) * g + T(r.wd) * w, r.clip_gradient);
}

template <class T>
OPPERF_HD T moving_mean(double keep, T mean, T x) {
  return T(keep) * mean + T(1 - keep) * x;
}

template <int kCount, bool kWrites = true>
struct WithStates {
  static constexpr int kStates = kCount;
  static constexpr int kWrittenStates = kCount * int{kWrites};
};

struct Sgd : WithStates<0> {
  template <class T>
  OPPERF_HD static T apply(const Rates& r, T w, T g) {
    return T(1 - r.lr * r.wd) * w - T(r.lr) * clipped(r, g);
  }
};

struct SgdMomentum : WithStates<1> {
  template <class T>
  OPPERF_HD static T apply(const Rates& r, T w, T g, T& mom) {
    mom = T(r.momentum) * mom - T(r.lr) * clipped_then_decayed(r, w, g);
    return w + mom;
  }
};

struct Nesterov : WithStates<1> {
  template <class T>
  OPPERF_HD static T apply(const Rates& r, T w, T g, T& mom) {
    const T step = T(r.lr) * clipped_then_decayed(r, w, g);
    mom = T(r.momentum) * mom - step;
    return w + (T(r.momentum) * mom - step);
  }
};

struct SignSgd : WithStates<0> {
  template <class T>
  OPPERF_HD static T apply(const Rates& r, T w, T g) {
    // Scaling the sign, and not the gradient, cannot underflow.
    return T(1 - r.lr * r.wd) * w - T(r.lr) * sign(clipped(r, sign(g)));
  }
};

struct Signum : WithStates<1> {
  template <class T>
  OPPERF_HD static T apply(const Rates& r, T w, T g, T& mom) {
    mom = moving_mean(r.momentum, mom, -clipped_then_decayed(r, w, g));
    return T(1 - r.lr * r.wd_lh) * w + T(r.lr) * sign(mom);
  }
};

struct Adam : WithStates<2> {
  template <class T>
  OPPERF_HD static T apply(const Rates& r, T w, T g, T& mean, T& var) {
    g = decayed_then_clipped(r, w, g);
    mean = moving_mean(r.beta1, mean, g);
    var = moving_mean(r.beta2, var, g * g);
    return w - T(r.lr) * mean / (sqrt(var) + T(r.epsilon));
  }
};

struct AdamW : WithStates<2> {
  template <class T>
  OPPERF_HD static T apply(const Rates& r, T w, T g, T& mean, T& var) {
    g = clipped(r, g);
    mean = moving_mean(r.beta1, mean, g);
    var = moving_mean(r.beta2, var, g * g);
    return T(1 - r.lr * r.wd) * w -
           T(r.lr * r.mean_scale) * mean / (sqrt(var * T(r.square_scale)) + T(r.epsilon));
  }
};

struct RmsProp : WithStates<1> {
  template <class T>
  OPPERF_HD static T apply(const Rates& r, T w, T g, T& n) {
    g = decayed_then_clipped(r, w, g);
    n = moving_mean(r.beta2, n, g * g);
    return limited(w - T(r.lr) * g / sqrt(n + T(r.epsilon)), r.clip_weights);
  }
};

struct CenteredRmsProp : WithStates<3> {
  template <class T>
  OPPERF_HD static T apply(const Rates& r, T w, T g, T& n, T& mean, T& delta) {
    g = decayed_then_clipped(r, w, g);
    // The new n - mean^2, from the old states: the new ones cancel where g outweighs them. Under a
    // steady gradient it is still a rounding error, of either sign.
    const T change = g - mean;
    const T variance = T(r.beta2) * (n - mean * mean + T(1 - r.beta2) * change * change);
    n = moving_mean(r.beta2, n, g * g);
    mean = moving_mean(r.beta2, mean, g);
    const T deviation = sqrt(select(variance < T(0), T(0), variance) + T(r.epsilon));
    delta = T(r.momentum) * delta - T(r.lr) * g / deviation;
    return limited(w + delta, r.clip_weights);
  }
};

struct Ftrl : WithStates<2> {
  template <class T>
  OPPERF_HD static T apply(const Rates& r, T w, T g, T& z, T& n) {
    g = clipped(r, g);
    const T square = g * g;
    const T root = sqrt(n + square);
    // root - sqrt(n), without the cancellation.
    const T growth = select(root == T(0), T(0), square / (root + sqrt(n)));
    z = z + (g - growth * w * T(1 / r.lr));
    n = n + square;
    const T rate = (T(r.beta) + root) * T(1 / r.lr) + T(r.wd);
    return select(abs(z) <= T(r.lamda1), T(0), (sign(z) * T(r.lamda1) - z) / rate);
  }
};

struct Ftml : WithStates<3> {
  template <class T>
  OPPERF_HD static T apply(const Rates& r, T w, T g, T& d, T& v, T& z) {
    g = decayed_then_clipped(r, w, g);
    v = moving_mean(r.beta2, v, g * g);
    const T next = T(1 / (r.mean_scale * r.lr)) * (sqrt(v * T(r.square_scale)) + T(r.epsilon));
    z = moving_mean(r.beta1, z, g) - (next - T(r.beta1) * d) * w;
    d = next;
    return -z / d;
  }
};

/// The result is a direction, not a weight.
struct LambDirection : WithStates<2> {
  template <class T>
  OPPERF_HD static T apply(const Rates& r, T w, T g, T& mean, T& var) {
    g = clipped(r, g);
    mean = moving_mean(r.beta1, mean, g);
    var = moving_mean(r.beta2, var, g * g);
    return mean * T(r.mean_scale) / (sqrt(var * T(r.square_scale)) + T(r.epsilon)) + T(r.wd) * w;
  }
};

struct Descent : WithStates<0> {
  template <class T>
  OPPERF_HD static T apply(const Rates& r, T w, T direction) {
    return w - T(r.lr) * direction;
  }
};

/// An element is a layer, and the result is its learning rate.
struct Lars : WithStates<2, false> {
  template <class T>
  OPPERF_HD static T apply(const Rates& r, T lr, T weight_squares, T grad_squares, T wd) {
    const T norm = sqrt(weight_squares);
    const T step = sqrt(grad_squares) * T(r.rescale_grad) + wd * norm + T(r.epsilon);
    return select(norm > T(0) && grad_squares > T(0), lr * T(r.eta) * norm / step, lr);
  }
};

/// Calls `visitor` with the formula of `rule`.
template <class Visitor>
auto visit_rule(optimizer::Rule rule, const Visitor& visitor) {
  using enum optimizer::Rule;
  if (rule == sgd) return visitor(Sgd());
  if (rule == sgd_momentum) return visitor(SgdMomentum());
  if (rule == nesterov) return visitor(Nesterov());
  if (rule == sign_sgd) return visitor(SignSgd());
  if (rule == signum) return visitor(Signum());
  if (rule == adam) return visitor(Adam());
  if (rule == adamw) return visitor(AdamW());
  if (rule == rmsprop) return visitor(RmsProp());
  if (rule == centered_rmsprop) return visitor(CenteredRmsProp());
  if (rule == ftrl) return visitor(Ftrl());
  if (rule == ftml) return visitor(Ftml());
  if (rule == lamb_direction) return visitor(LambDirection());
  if (rule == descent) return visitor(Descent());
  return visitor(Lars());
}

/// Where a loop finds its operands. `out` may be one of the others.
template <class Array>
struct UpdateSpan {
  Array weight;
  Array grad;
  std::array<Array, optimizer::kMaxStates> states;
  Array out;
  Array master;  ///< null, or gets the result too
  int64_t count;
};

/// Updates the element, or the vector, at `i`. `kept` reads and writes the weight and the states,
/// and `passing` the gradient and the output, which are narrower beside a master copy.
template <class Formula, class Array, class Kept, class Passing, size_t... kState>
void update_at(const Rates& rates, const UpdateSpan<Array>& x, int64_t i, const Kept& kept,
               const Passing& passing, std::index_sequence<kState...> /*states*/) {
  const auto weight = kept.read(x.weight, i);
  [[maybe_unused]] std::array<std::remove_const_t<decltype(weight)>, sizeof...(kState)> states = {
      kept.read(x.states[kState], i)...};
  const auto result = Formula::apply(rates, weight, passing.read(x.grad, i), states[kState]...);
  if constexpr (Formula::kWrittenStates > 0) (kept.write(states[kState], x.states[kState], i), ...);
  if (x.master) kept.write(result, x.master, i);
  passing.write(result, x.out, i);
}

template <class Array>
using UpdateLoop = void (*)(const Rates&, const UpdateSpan<Array>&);

/// The loop of the active SIMD target for that span's dtypes.
UpdateLoop<Floats> simd_update_loop(optimizer::Rule rule, const UpdateSpan<Floats>& span);

}  // namespace opperf::fn
