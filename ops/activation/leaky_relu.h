// LeakyReLU: six activation functions under one name.
#pragma once

#include <numbers>

#include "ops/activation/functions.h"
#include "ops/common/unary.h"

namespace opperf {

struct LeakyReluParams {
  enum class Type : uint8_t { leaky, prelu, rrelu, elu, selu, gelu };
  Type act_type = Type::leaky;
  double slope = 0.25;
  double lower_bound = 0.125;
  double upper_bound = 0.334;

  static void describe(Fields<LeakyReluParams>& f) {
    const std::vector<std::string> names = {"leaky", "prelu", "rrelu", "elu", "selu", "gelu"};
    f.choice("act_type", &LeakyReluParams::act_type, names,
             "Below 0, leaky multiplies by slope, prelu by gamma and rrelu by a random slope, "
             "and elu "
             "gives slope (exp(x) - 1). selu is a scaled elu, and gelu is x Phi(x).")
        .timed(names);
    f.add("slope", &LeakyReluParams::slope, "For leaky and elu.");
    f.add("lower_bound", &LeakyReluParams::lower_bound,
          "The least slope of rrelu, which outside training takes the mean of its bounds.");
    f.add("upper_bound", &LeakyReluParams::upper_bound, "The upper bound on the slope of rrelu.");
  }
};

namespace leaky_relu {

using Type = LeakyReluParams::Type;

inline Type type_of(const Params& params) { return params.as<LeakyReluParams>().act_type; }

/// The declaration without its kernels.
Op declaration();
/// A tensor of gamma's shape, with the axes that make it broadcast to the data.
Tensor aligned(const Tensor& gamma, const Shape& data);
/// Fills the mask of rrelu on the CPU.
void draw_slopes(Call& call);

}  // namespace leaky_relu

namespace fn::leaky {

// Each has `value(x, a)` and `slope(x, a)`, where a is the parameter.
struct Linear : Formula {
  template <class T>
  OPPERF_HD static T value(T x, T a) {
    return select(x > T(0), x, x * a);
  }
  template <class T>
  OPPERF_HD static T slope(T x, T a) {
    return select(x > T(0), T(1), a);
  }
};

struct Exponential : Formula {
  static constexpr int kEffort = 3;
  template <class T>
  OPPERF_HD static T value(T x, T a) {
    return select(x > T(0), x, a * expm1(x));
  }
  template <class T>
  OPPERF_HD static T slope(T x, T a) {
    return select(x > T(0), T(1), a * exp(-abs(x)));
  }
};

struct Scaled : Exponential {
  static constexpr double kAlpha = 1.6732632423543772848;
  static constexpr double kLambda = 1.0507009873554804934;
  template <class T>
  OPPERF_HD static T value(T x, T /*a*/) {
    return T(kLambda) * Exponential::value(x, T(kAlpha));
  }
  template <class T>
  OPPERF_HD static T slope(T x, T /*a*/) {
    return T(kLambda) * Exponential::slope(x, T(kAlpha));
  }
};

struct Gaussian : Formula {
  static constexpr int kEffort = 5;
  template <class T>
  OPPERF_HD static T value(T x, T /*a*/) {
    return Gelu::value(x);
  }
  /// Unlike gelu's, it is NaN at infinity.
  template <class T>
  OPPERF_HD static T slope(T x, T /*a*/) {
    const T bell = close_exp(x * x * T(-0.5));
    return normal_distribution(x, bell) +
           x * bell * T(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  }
};

template <class F>
struct Value : F {
  static constexpr unsigned kUses = kFirst | kSecond;
  template <class T>
  OPPERF_HD static T apply(T x, T a, T /*c*/) {
    return F::value(x, a);
  }
};

template <class F>
struct Slope : F {
  static constexpr unsigned kUses = kFirst | kSecond | kThird;
  template <class T>
  OPPERF_HD static T apply(T x, T a, T gradient) {
    return gradient * F::slope(x, a);
  }
};

/// The terms of the gradient of gamma.
struct GammaTerm : Formula {
  static constexpr unsigned kUses = kFirst | kThird;
  template <class T>
  OPPERF_HD static T apply(T x, T /*a*/, T gradient) {
    return gradient * select(x > T(0), T(0), x);
  }
};

}  // namespace fn::leaky

namespace leaky_relu {

/// Runs `Form` of the function that the parameters name, together with a second job.
template <class On, template <class> class Form>
void run(Call& call, const Tensor& to, const Tensor& gamma_terms) {
  const auto& params = call.params<LeakyReluParams>();
  const Type type = params.act_type;
  const Tensor gamma = type == Type::prelu ? aligned(call.in[1], call.in[0].shape) : Tensor();
  Operands operands = {call.in[0], params.slope};
  if (type == Type::prelu) operands[1] = gamma;
  if (type == Type::rrelu) operands[1] = call.out[1];
  if (call.is_backward) operands[2] = call.out_grad[0];

  std::array jobs = {On::template job<Form<fn::leaky::Linear>>(to, operands),
                     On::template job<fn::leaky::GammaTerm>(gamma_terms, operands)};
  if (type == Type::elu) jobs[0] = On::template job<Form<fn::leaky::Exponential>>(to, operands);
  if (type == Type::selu) jobs[0] = On::template job<Form<fn::leaky::Scaled>>(to, operands);
  if (type == Type::gelu) jobs[0] = On::template job<Form<fn::leaky::Gaussian>>(to, operands);
  On::run(call, jobs);
}

template <class On, void (*kDrawSlopes)(Call&)>
void forward(Call& call) {
  const auto& params = call.params<LeakyReluParams>();
  if (params.act_type == Type::rrelu && call.is_training) {
    kDrawSlopes(call);
  } else if (params.act_type == Type::rrelu) {
    map<On, FirstOperand>(call, call.out[1], {params.lower_bound / 2 + params.upper_bound / 2});
  }
  run<On, fn::leaky::Value>(call, call.out[0], {});
}

template <class On>
void backward(Call& call) {
  const Shape& shape = call.in[0].shape;
  const bool sums = call.in.size() > 1 && call.in_grad[1];
  const Tensor terms = sums ? call.scratch({shape, accumulator_dtype(call.dtype())}) : Tensor();
  run<On, fn::leaky::Slope>(call, call.in_grad[0], terms);
  if (sums) On::sum_to(call, terms, aligned(call.in_grad[1], shape));
}

template <class On, void (*kDrawSlopes)(Call&)>
void declare(const On& on) {
  Op op = declaration();
  op.kernel(forward<On, kDrawSlopes>).def().gradient.kernel = backward<On>;
  on.add(std::move(op));
}

}  // namespace leaky_relu
}  // namespace opperf
