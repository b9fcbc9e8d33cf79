// The algebra that both devices run. `x` is one `Problem` on the CPU, and a whole `Batch` on a GPU.
#pragma once

#include "ops/linalg/batch.h"
#include "runtime/portable.h"

namespace opperf::linalg {

// What is wrong with a matrix that cannot be factored.
inline constexpr const char* kNotPositiveDefinite = "is not positive definite";
inline constexpr const char* kZeroOnDiagonal = "is singular: it has a zero on its diagonal";
inline constexpr const char* kSingular = "is singular";
inline constexpr const char* kNotConverged = "has eigenvalues that did not converge";

struct TriangleParams {
  bool transpose = false;
  bool rightside = false;
  bool lower = true;
  double alpha = 1;

  static void describe(Fields<TriangleParams>& f) {
    f.add("transpose", &TriangleParams::transpose, "Transposes A first.");
    f.add("rightside", &TriangleParams::rightside, "A stands to the right of B.");
    f.add("lower", &TriangleParams::lower, "A is lower triangular, and not upper.");
    f.add("alpha", &TriangleParams::alpha, "Multiplies the result.");
  }

  // B A is the transpose of A' B', so these views leave only the case with A on the left.
  template <class T>
  Triangle<T> triangle(Matrix<T> a) const {
    return Triangle<T>{a, lower}.t_if(transpose != rightside);
  }
  template <class T>
  Matrix<T> general(Matrix<T> b) const {
    return b.t_if(rightside);
  }
};

template <bool kSolves>
struct Apply : MatrixStep {
  static constexpr const char* kImpl = kSolves ? "openblas:trsm" : "openblas:trmm";
  static constexpr bool kHasSmallLoop = false;

  template <class T, template <class> class On>
  static bool run(const On<T>& x) {
    const auto& p = x.call.template params<TriangleParams>();
    if (kSolves) {
      x.copy(x.in(1), x.out());
      x.solve(p.triangle(x.in(0)), p.general(x.out()), p.alpha);
    } else {
      x.multiply(p.triangle(x.in(0)), p.general(x.in(1)), p.general(x.out()), p.alpha);
    }
    return true;
  }
};

/// For C = alpha A B: dA = alpha dC B' within the triangle, and dB = alpha A' dC.
struct TrmmGradient : MatrixStep {
  static constexpr const char* kImpl = "openblas:trmm+gemm";
  static constexpr bool kHasSmallLoop = false;

  template <class T, template <class> class On>
  static bool run(const On<T>& x) {
    const auto& p = x.call.template params<TriangleParams>();
    if (const Triangle<T> da = p.triangle(x.in_grad(0)); da.matrix) {
      x.multiply(p.general(x.out_grad()), p.general(x.in(1)).t(), da.matrix);
      x.isolate(da, p.alpha);
    }
    if (const Matrix<T> db = x.in_grad(1)) {
      x.multiply(p.triangle(x.in(0)).t(), p.general(x.out_grad()), p.general(db), p.alpha);
    }
    return true;
  }
};

/// For C = alpha A^-1 B and G = A'^-1 dC: dA = -G C' within the triangle, and dB = alpha G.
struct TrsmGradient : MatrixStep {
  static constexpr const char* kImpl = "openblas:trsm+gemm";
  static constexpr bool kHasSmallLoop = false;

  static WorkspaceSize workspace(const Call& call, int64_t /*n*/) {
    const Shape& b = call.in[1].shape;
    return {call.in_grad[1] ? 0 : rows_of(b) * b.back()};
  }

  template <class T, template <class> class On>
  static bool run(const On<T>& x) {
    const auto& p = x.call.template params<TriangleParams>();
    const Matrix<T> db = x.in_grad(1);
    const Matrix<T> g = db ? db : x.temporary(db.rows, db.columns);
    x.copy(x.out_grad(), g);
    x.solve(p.triangle(x.in(0)).t(), p.general(g));
    if (const Triangle<T> da = p.triangle(x.in_grad(0)); da.matrix) {
      x.multiply(p.general(g), p.general(x.out()).t(), da.matrix);
      x.isolate(da, -1);
    }
    if (db && p.alpha != 1) x.copy(g, db, p.alpha);
    return true;
  }
};

struct SyrkParams {
  bool transpose = false;
  double alpha = 1;

  static void describe(Fields<SyrkParams>& f) {
    f.add("transpose", &SyrkParams::transpose, "Gives A' A instead.");
    f.add("alpha", &SyrkParams::alpha, "Multiplies the result.");
  }
};

struct Syrk : MatrixStep {
  static constexpr const char* kImpl = "openblas:syrk";

  template <class T, template <class> class On>
  static bool run(const On<T>& x) {
    const auto& p = x.call.template params<SyrkParams>();
    x.gram(x.in(0).t_if(p.transpose), x.out(), p.alpha);
    return true;
  }
};

/// dA = alpha (dB + dB') A
struct SyrkGradient : MatrixStep {
  static constexpr const char* kImpl = "openblas:gemm";

  static WorkspaceSize workspace(const Call& call, int64_t /*n*/) {
    return {call.out[0].shape.back() * call.out[0].shape.back()};
  }

  template <class T, template <class> class On>
  static bool run(const On<T>& x) {
    const auto& p = x.call.template params<SyrkParams>();
    const Matrix<T> db = x.out_grad();
    const Matrix<T> sum = x.temporary(db.rows, db.rows);
    x.symmetrize(db, sum, p.alpha);
    x.multiply(sum, x.in(0).t_if(p.transpose), x.in_grad().t_if(p.transpose));
    return true;
  }
};

struct CholeskyParams {
  bool lower = true;

  static void describe(Fields<CholeskyParams>& f) {
    f.add("lower", &CholeskyParams::lower,
          "The factor is a lower triangle L of L L', and not an upper triangle U of U' U.");
  }
};

/// The view in which the factor is lower triangular.
template <class T>
Matrix<T> as_lower(const Call& call, Matrix<T> a) {
  return a.t_if(!call.params<CholeskyParams>().lower);
}

/// dA = L'^-1 S L^-1 / 2, where S is the lower triangle of L' dL, mirrored. It is the gradient
/// among symmetric matrices, so both halves of A get a share.
struct PotrfGradient : MatrixStep {
  static constexpr const char* kImpl = "openblas:trmm+trsm";
  static constexpr bool kHasSmallLoop = false;

  template <class T, template <class> class On>
  static bool run(const On<T>& x) {
    const Triangle<T> l{as_lower(x.call, x.out())};
    const Matrix<T> da = as_lower(x.call, x.in_grad());
    x.copy(x.out_grad(), x.in_grad());
    x.isolate({da});
    x.multiply(l.t(), da);
    x.mirror(da);
    x.solve(l.t(), da);
    x.solve(l.t(), da.t(), 0.5);
    return true;
  }
};

/// For the inverse B: dL = -B (dB + dB') L'^-1 within the triangle.
struct PotriGradient : MatrixStep {
  static constexpr const char* kImpl = "openblas:gemm+trsm";
  static constexpr bool kHasSmallLoop = false;
  static WorkspaceSize workspace(const Call& /*call*/, int64_t n) { return {n * n}; }

  template <class T, template <class> class On>
  static bool run(const On<T>& x) {
    const Matrix<T> dl = as_lower(x.call, x.in_grad());
    const Matrix<T> sum = x.temporary(dl.rows, dl.rows);
    x.symmetrize(x.out_grad(), sum);
    x.multiply(x.out(), sum, dl);
    x.solve({as_lower(x.call, x.in(0))}, dl.t());
    x.isolate({dl}, -1);
    return true;
  }
};

/// For the inverse B: dA = -B' dB B'.
struct InverseGradient : MatrixStep {
  static constexpr const char* kImpl = "openblas:gemm";
  static WorkspaceSize workspace(const Call& /*call*/, int64_t n) { return {n * n}; }

  template <class T, template <class> class On>
  static bool run(const On<T>& x) {
    const Matrix<T> b = x.out();
    const Matrix<T> half = x.temporary(b.rows, b.rows);
    x.multiply(b.t(), x.out_grad(), half);
    x.copy(half, half, -1);
    x.multiply(half, b.t(), x.in_grad());
    return true;
  }
};

/// dA = L'^-1 (dQ + S Q), where S is the lower triangle of L' dL - dQ Q', mirrored.
struct GelqfGradient : MatrixStep {
  static constexpr const char* kImpl = "openblas:gemm+trsm";
  static constexpr bool kHasSmallLoop = false;
  static WorkspaceSize workspace(const Call& /*call*/, int64_t n) { return {n * n}; }

  template <class T, template <class> class On>
  static bool run(const On<T>& x) {
    const Matrix<T> q = x.out(0);
    const Triangle<T> l{x.out(1)};
    const Matrix<T> minus_s = x.temporary(q.rows, q.rows);
    x.copy(x.out_grad(1), minus_s);
    x.isolate({minus_s});
    x.multiply(l.t(), minus_s, -1);
    x.multiply(x.out_grad(0), q.t(), minus_s, true);
    x.mirror(minus_s);
    x.copy(x.out_grad(0), x.in_grad(), -1);
    x.multiply(minus_s, q, x.in_grad(), true);
    x.solve(l.t(), x.in_grad(), -1);
    return true;
  }
};

template <class T>
struct GapWeights {
  explicit GapWeights(const Call& call)
      : least_gap(static_cast<T>(call.data_dtype == DType::float32 ? 1e-30 : 1e-100)) {}

  OPPERF_HD T operator()(T difference, T gap) const {
    return difference / (2 * (gap < least_gap ? least_gap : gap));
  }

  T least_gap;  ///< MXNet's, which keeps equal eigenvalues from giving 0 / 0
};

/// dA = U' S U. Each device's `weigh_by_gaps` makes S of X = dU U': it has dL on its diagonal, and
/// elsewhere (X_ij - X_ji) / 2 (L_i - L_j).
struct SyevdGradient : MatrixStep {
  static constexpr const char* kImpl = "openblas:gemm";
  static WorkspaceSize workspace(const Call& /*call*/, int64_t n) { return {2 * n * n}; }

  template <class T, template <class> class On>
  static bool run(const On<T>& x) {
    compute(x, x.in_grad());
    return true;
  }

  template <class T, template <class> class On>
  static void compute(const On<T>& x, Matrix<T> da) {
    const Matrix<T> u = x.out(0);
    const Matrix<T> s = x.temporary(u.rows, u.rows);
    const Matrix<T> half = x.temporary(u.rows, u.rows, 1);
    x.multiply(x.out_grad(0), u.t(), half);
    weigh_by_gaps(x, half, s);
    x.multiply(s, u, half);
    x.multiply(u.t(), half, da);
  }
};

}  // namespace opperf::linalg
