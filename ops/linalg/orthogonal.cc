// Decompositions with an orthogonal factor.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/linalg/steps.h"

namespace opperf::linalg {

template <class T>
void weigh_by_gaps(const Problem<T>& x, Matrix<T> from, Matrix<T> s) {
  const GapWeights<T> weights(x.call);
  const T* values = x.out(1).data;
  const T* slopes = x.out_grad(1).data;
  x.copy(from.t(), s);
  // NOLINTBEGIN(clang-analyzer-core.NullDereference): the gradient declares that it reads both
  for (int64_t i = 0; i < s.rows; ++i) {
    for (int64_t j = 0; j < i; ++j) s(i, j) = weights(from(i, j) - s(i, j), values[i] - values[j]);
    s(i, i) = slopes[i];
  }
  // NOLINTEND(clang-analyzer-core.NullDereference)
  x.mirror(s);
}

namespace {

struct Gelqf : MatrixStep {
  static constexpr const char* kImpl = "lapack:qr";
  static WorkspaceSize workspace(const Call& call, int64_t n) {
    return {lq_values(n, call.in[0].shape.back())};
  }

  template <class T>
  static bool run(const Problem<T>& x) {
    x.copy(x.in(0), x.out(0));
    x.lq(x.out(0), x.out(1), x.work.values);
    return true;
  }
};

Op gelqf() {
  // A dominant diagonal also keeps rounding from deciding the sign of a reflection.
  Op op = matrix_op<Gelqf, GelqfGradient>(
      "linalg_gelqf", "Q and L of A = L Q, where Q has orthonormal rows and L is lower triangular.",
      {.outputs = {0, 1}});
  op.input(structured("Matrices with no more rows than columns.", Structure::dominant_diagonal))
      .outputs({{"output0"}, {"output1"}})
      .infer([](Inference& x) {
        const Shape& a = require_matrices(x, 0);
        if (rows_of(a) > a.back()) fail("A has shape ", a, ", but needs no more rows than columns");
        x.output(a);
        x.output(with_matrices(a, rows_of(a), rows_of(a)));
      });
  return with_flops(
      well_conditioned(op), [](double m, double n) { return 4 * m * m * (n - m / 3); },
      [](double m, double n) { return m * m * (4 * n + m / 3); });
}

template <class T>
bool has_finite_lower_half(Matrix<T> a) {
  for (int64_t i = 0; i < a.rows; ++i) {
    if (!std::all_of(&a(i, 0), &a(i, i) + 1, [](T v) { return std::isfinite(v); })) return false;
  }
  return true;
}

struct Syevd : MatrixStep {
  static constexpr const char* kImpl = "lapack:syevd";
  static constexpr bool kHasSmallLoop = false;
  static constexpr const char* kFailure = kNotConverged;
  static WorkspaceSize workspace(const Call& /*call*/, int64_t n) {
    return {eigen_values(n), eigen_integers(n)};
  }

  template <class T>
  static bool run(const Problem<T>& x) {
    const Matrix<T> u = x.out(0);
    if (!has_finite_lower_half(x.in(0))) {
      // LAPACK would print a complaint.
      std::fill_n(u.data, u.rows * u.rows, std::numeric_limits<T>::quiet_NaN());
      std::fill_n(x.out(1).data, u.rows, std::numeric_limits<T>::quiet_NaN());
      return true;
    }
    x.copy(x.in(0), u);
    if (!x.eigen(u, x.out(1).data, x.work)) return false;
    for (int64_t i = 0; i < u.rows; ++i) {
      const std::span<T> vector(&u(i, 0), u.rows);
      if (*std::ranges::max_element(vector, {}, [](T v) { return std::abs(v); }) > 0) continue;
      for (T& value : vector) value = -value;
    }
    return true;
  }
};

// Eigenvectors of close eigenvalues turn freely under rounding, so they are judged by what they do.

double largest_in(Matrix<double> a) {
  double largest = 0;
  for (const double value : std::span(a.data, a.rows * a.columns)) {
    largest = std::max(largest, std::abs(value));
  }
  return largest;
}

/// Whether `a` is what `expected(i, j)` gives, to within the rounding of values of this size.
template <class Expected>
bool agrees(const Call& call, Matrix<double> a, double size, const Expected& expected) {
  const double tolerance = 128 * float_limits(call.data_dtype).epsilon * size;
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) {
      if (!(std::abs(a(i, j) - expected(i, j)) <= tolerance)) return false;
    }
  }
  return true;
}

bool is_decomposition(const Problem<double>& x) {
  const Matrix<double> u = x.out(0);
  const Matrix<double> values = x.out(1);
  const Matrix<double> product = x.temporary(u.rows, u.rows);
  if (!std::is_sorted(values.data, values.data + u.rows)) return false;
  x.gram(u, product, 1);
  if (!agrees(x.call, product, 1, [](int64_t i, int64_t j) { return i == j ? 1 : 0; }))
    return false;
  x.multiply(u, x.in(0), product);
  return agrees(x.call, product, largest_in(values),
                [&](int64_t i, int64_t j) { return values(0, i) * u(i, j); });
}

bool is_its_gradient(const Problem<double>& x) {
  const Matrix<double> da = x.in_grad();
  const Matrix<double> expected = x.temporary(da.rows, da.rows, 2);
  SyevdGradient::compute(x, expected);
  return agrees(x.call, da, largest_in(expected), expected);
}

Judge judge_by(bool (*holds)(const Problem<double>&), const char* complaint) {
  return {"invariant", [holds, complaint](Call& call) {
            const int64_t n = call.in[0].shape.back();
            const int64_t failed = solve_each<double>(call, {3 * n * n}, holds);
            if (failed >= 0) fail("for matrix ", failed, ", ", complaint);
          }};
}

Op syevd() {
  Op op = matrix_op<Syevd, SyevdGradient>(
      "_linalg_syevd",
      "U and L of A = U' diag(L) U. The eigenvalues L ascend, and the largest element of each "
      "row of U is positive. Its gradient is symmetric.",
      {.outputs = {0, 1}});
  op.def().gradient.judge = judge_by(is_its_gradient, "the gradient does not follow from U and L");
  op.input(structured("Symmetric matrices. Only the lower half is read.",
                      Structure::positive_definite))
      .outputs({{"output0"}, {"output1"}})
      .infer([](Inference& x) {
        constexpr int64_t kLargestSide = 32000;  // LAPACK counts its workspace in 32 bits
        const Shape& a = require_squares(x, 0);
        if (a.back() > kLargestSide) {
          fail<Unsupported>("A has shape ", a, ", but a side may be at most ", kLargestSide);
        }
        x.output(a);
        x.output(without_last(a, 1));
      })
      .judge(judge_by(is_decomposition,
                      "U and L are not orthonormal eigenvectors and ascending eigenvalues"));
  return with_flops(
      well_conditioned(op), [](double n, double) { return 14 * n * n * n / 3; },
      [](double n, double) { return 6 * n * n * n; });
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(gelqf());
  registry.add(syevd());
}

}  // namespace opperf::linalg
