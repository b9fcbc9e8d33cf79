// Cholesky factors, and the inverse and the log-determinant that follow from one.
#include <cmath>

#include "ops/linalg/diagonals.h"
#include "ops/linalg/steps.h"

namespace opperf::linalg {
namespace {

struct Potrf : MatrixStep {
  static constexpr const char* kImpl = "lapack:potrf";
  static constexpr const char* kFailure = kNotPositiveDefinite;

  template <class T>
  static bool run(const Problem<T>& x) {
    const Matrix<T> l = as_lower(x.call, x.out());
    x.copy(x.in(0), x.out());
    x.isolate({l});
    return x.cholesky(l);
  }
};

struct Potri : MatrixStep {
  static constexpr const char* kImpl = "lapack:potri";
  static constexpr const char* kFailure = kZeroOnDiagonal;

  template <class T>
  static bool run(const Problem<T>& x) {
    const Matrix<T> inverse = as_lower(x.call, x.out());
    x.copy(x.in(0), x.out());
    if (!x.invert_from_cholesky(inverse)) return false;
    x.mirror(inverse);
    return true;
  }
};

struct SumLogDiag : MatrixStep {
  static constexpr const char* kImpl = "strided";
  static constexpr bool kHasSmallLoop = false;

  template <class T>
  static bool run(const Problem<T>& x) {
    const Matrix<T> a = x.in(0);
    double sum = 0;
    for (int64_t i = 0; i < a.rows; ++i) sum += std::log(static_cast<double>(a(i, i)));
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a forward step has its outputs
    *x.out().data = static_cast<T>(sum);
    return true;
  }
};

template <class T>
void sumlogdiag_gradient(Call& call) {
  const T* a = call.in[0].as<T>();
  const T* slopes = call.out_grad[0].as<T>();
  const T* da = call.in_grad[0].as<T>();
  for_each_diagonal<T>(call.in_grad[0], 0, true, [=](T& element, int64_t matrix, int64_t /*i*/) {
    element = slopes[matrix] / a[&element - da];
  });
  call.impl = "memset";
}

Op cholesky_op(Op op, InputSpec a) {
  return well_conditioned(std::move(op))
      .params<CholeskyParams>()
      .input(std::move(a))
      .infer([](Inference& x) { x.output(require_squares(x, 0)); });
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(with_flops(
      cholesky_op(
          matrix_op<Potrf, PotrfGradient>(
              "linalg_potrf", "The Cholesky factor of each matrix. Its gradient is symmetric.",
              {.outputs = {0}}),
          structured("Positive definite matrices. Only the factor's half is read.",
                     Structure::positive_definite))
          .familiar("cholesky"),
      [](double n, double) { return n * n * n / 3; },
      [](double n, double) { return 7 * n * n * n / 3; }));
  registry.add(with_flops(
      cholesky_op(matrix_op<Potri, PotriGradient>(
                      "linalg_potri", "The inverse of each matrix whose Cholesky factor is given.",
                      {.inputs = {0}, .outputs = {0}}),
                  structured("Triangular factors. The other half is not read.",
                             Structure::dominant_diagonal)),
      [](double n, double) { return 2 * n * n * n / 3; },
      [](double n, double) { return 3 * n * n * n; }));
  registry.add(with_flops(
      matrix_op<SumLogDiag>(
          "linalg_sumlogdiag", "The sum of the logarithms of each matrix's diagonal.",
          {.kernel =
               [](Call& call) {
                 (call.dtype() == DType::float32 ? sumlogdiag_gradient<float>
                                                 : sumlogdiag_gradient<double>)(call);
               },
           .reads = {.inputs = {0}}})
          .input(
              {.name = "A",
               .help = "Square matrices.",
               .domain = Domain::positive(),
               .elements_read =
                   [](const Plan& plan) { return plan.out[0].size() * plan.in[0].shape.back(); }})
          .infer([](Inference& x) { x.output(without_last(require_squares(x, 0), 2)); })
          .accuracy(Accuracy::summed(4), Accuracy::elementwise()),
      [](double n, double) { return 2 * n; }, [](double n, double) { return n; }));
}

}  // namespace opperf::linalg
