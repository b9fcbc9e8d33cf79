// Inverses and determinants, from LU factors.
#include "ops/linalg/determinant.h"
#include "ops/linalg/steps.h"

namespace opperf::linalg {
namespace {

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
  static constexpr const char* kFailure = kSingular;

  template <class T>
  static bool run(const Problem<T>& x) {
    x.copy(x.in(0), x.out());
    if (!x.factor(x.out(), x.work.integers.data())) return false;
    x.invert_factors(x.out(), x.work.integers.data(), x.work.values);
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
    // NOLINTBEGIN(clang-analyzer-core.NullDereference): a forward step has its outputs
    *x.out().data = static_cast<T>(kLogarithm ? determinant.sign() : determinant.value());
    if (kLogarithm) *x.out(1).data = static_cast<T>(determinant.log_size());
    // NOLINTEND(clang-analyzer-core.NullDereference)
    return true;
  }
};

template <bool kLogarithm>
struct DetGradient : Inverting {
  template <class T>
  static bool run(const Problem<T>& x) {
    const Matrix<T> da = x.in_grad();
    x.copy(x.in(0).t(), da);
    const Determinant determinant = determinant_of(x, da);
    if (determinant.fraction != 0) x.invert_factors(da, x.work.integers.data(), x.work.values);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the gradient declares that it reads it
    x.copy(da, da, determinant.slope_factor(*x.out_grad(kLogarithm ? 1 : 0).data, kLogarithm));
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
