// Inverses and determinants, from LU factors.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/linalg/batch.h"

namespace opperf::linalg {
namespace {

/// fraction times 2^exponent, so that a product of pivots cannot overflow on the way.
struct Determinant {
  double fraction = 1;
  int64_t exponent = 0;

  void multiply(double factor) {
    int first = 0;
    int second = 0;
    fraction = std::frexp(fraction * std::frexp(factor, &first), &second);
    if (std::isfinite(fraction)) exponent += first + second;
  }
  double value() const {
    return std::ldexp(fraction, static_cast<int>(std::clamp<int64_t>(exponent, -4096, 4096)));
  }
  /// 0 for NaN, as in MXNet.
  double sign() const { return (fraction > 0 ? 1 : 0) - (fraction < 0 ? 1 : 0); }
  double log_size() const {
    return std::log(2 * std::abs(fraction)) + static_cast<double>(exponent - 1) * std::numbers::ln2;
  }
};

/// Replaces `a` by its factors.
template <class T>
Determinant determinant_of(const Problem<T>& x, Matrix<T> a) {
  int* const pivots = x.work.integers.data();
  if (!x.factor(a, pivots)) return {0};
  Determinant determinant;
  for (int64_t i = 0; i < a.rows; ++i)
    determinant.multiply(pivots[i] == i + 1 ? a(i, i) : -a(i, i));
  return determinant;
}

struct Inverting : MatrixStep {
  static constexpr const char* kImpl = "lapack:getrf+getri";
  static WorkspaceSize workspace(const Call& /*call*/, int64_t n) { return {kPanel * n, n}; }
};

struct Inverse : Inverting {
  static constexpr const char* kFailure = "is singular";

  template <class T>
  static bool run(const Problem<T>& x) {
    x.copy(x.in(0), x.out());
    if (!x.factor(x.out(), x.work.integers.data())) return false;
    x.invert_factors(x.out(), x.work.integers.data(), x.work.values);
    return true;
  }
};

/// For the inverse B: dA = -B' dB B'.
struct InverseGradient : MatrixStep {
  static constexpr const char* kImpl = "openblas:gemm";
  static WorkspaceSize workspace(const Call& /*call*/, int64_t n) { return {n * n}; }

  template <class T>
  static bool run(const Problem<T>& x) {
    const Matrix<T> b = x.out();
    const Matrix<T> half = x.temporary(b.rows, b.rows);
    x.multiply(b.t(), x.out_grad(), half);
    x.copy(half, half, -1);
    x.multiply(half, b.t(), x.in_grad());
    return true;
  }
};

template <bool kLogarithm>
struct Det : MatrixStep {
  static constexpr const char* kImpl = "lapack:getrf";
  static WorkspaceSize workspace(const Call& /*call*/, int64_t n) { return {n * n, n}; }

  template <class T>
  static bool run(const Problem<T>& x) {
    const Matrix<T> a = x.in(0);
    const Matrix<T> factors = x.temporary(a.rows, a.rows);
    x.copy(a, factors);
    const Determinant determinant = determinant_of(x, factors);
    *x.out().data = static_cast<T>(kLogarithm ? determinant.sign() : determinant.value());
    if (kLogarithm) *x.out(1).data = static_cast<T>(determinant.log_size());
    return true;
  }
};

/// The logarithm's gradient is A'^-1, and the determinant's is that times the determinant.
template <bool kLogarithm>
struct DetGradient : Inverting {
  template <class T>
  static bool run(const Problem<T>& x) {
    const Matrix<T> da = x.in_grad();
    x.copy(x.in(0).t(), da);
    const Determinant determinant = determinant_of(x, da);
    double scale = 0;
    if (determinant.fraction != 0) {
      x.invert_factors(da, x.work.integers.data(), x.work.values);
      scale = kLogarithm ? *x.out_grad(1).data : *x.out_grad().data * determinant.value();
    }
    x.copy(da, da, scale);
    return true;
  }
};

template <bool kLogarithm>
Op determinant_op(const char* name, const char* help) {
  Op op = matrix_op<Det<kLogarithm>, DetGradient<kLogarithm>>(name, help, {.inputs = {0}});
  op.input(structured("Square matrices.",
                      kLogarithm ? Structure::large_determinant : Structure::unit_determinant))
      .infer([](Inference& x) {
        const Shape batch = without_last(require_squares(x, 0), 2);
        x.output(batch);
        if (kLogarithm) x.output(batch);
      });
  return with_flops(
      well_conditioned(op), [](double n, double) { return 2 * n * n * n / 3; },
      [](double n, double) { return 2 * n * n * n; });
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(with_flops(
      well_conditioned(
          matrix_op<Inverse, InverseGradient>("linalg_inverse", "The inverse of each matrix.",
                                              {.outputs = {0}})
              .input(structured("Square matrices, none singular.", Structure::unit_determinant))
              .infer([](Inference& x) { x.output(require_squares(x, 0)); })),
      [](double n, double) { return 2 * n * n * n; },
      [](double n, double) { return 4 * n * n * n; }));
  registry.add(determinant_op<false>(
      "linalg_det", "The determinant of each matrix. A singular one gets a gradient of zeros."));
  registry.add(
      determinant_op<true>("linalg_slogdet",
                           "The sign of each matrix's determinant, and the logarithm of its "
                           "size. A singular one gets 0, -inf and a gradient of zeros.")
          .outputs({{"output0"}, {"output1"}}));
}

}  // namespace opperf::linalg
