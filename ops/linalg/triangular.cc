// Products and solutions with triangular matrices, and products that are symmetric.
#include "ops/linalg/batch.h"

namespace opperf::linalg {
namespace {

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

  template <class T>
  static bool run(const Problem<T>& x) {
    const auto& p = x.call.template params<TriangleParams>();
    x.copy(x.in(1), x.out());
    if (kSolves) x.solve(p.triangle(x.in(0)), p.general(x.out()), p.alpha);
    if (!kSolves) x.multiply(p.triangle(x.in(0)), p.general(x.out()), p.alpha);
    return true;
  }
};

/// For C = alpha A B: dA = alpha dC B' within the triangle, and dB = alpha A' dC.
struct TrmmGradient : MatrixStep {
  static constexpr const char* kImpl = "openblas:trmm+gemm";

  template <class T>
  static bool run(const Problem<T>& x) {
    const auto& p = x.call.template params<TriangleParams>();
    if (const Triangle<T> da = p.triangle(x.in_grad(0)); da.matrix) {
      x.multiply(p.general(x.out_grad()), p.general(x.in(1)).t(), da.matrix);
      x.isolate(da, p.alpha);
    }
    if (const Matrix<T> db = x.in_grad(1)) {
      x.copy(x.out_grad(), db);
      x.multiply(p.triangle(x.in(0)).t(), p.general(db), p.alpha);
    }
    return true;
  }
};

/// For C = alpha A^-1 B and G = A'^-1 dC: dA = -G C' within the triangle, and dB = alpha G.
struct TrsmGradient : MatrixStep {
  static constexpr const char* kImpl = "openblas:trsm+gemm";

  static WorkspaceSize workspace(const Call& call, int64_t /*n*/) {
    const Shape& b = call.in[1].shape;
    return {call.in_grad[1] ? 0 : rows_of(b) * b.back()};
  }

  template <class T>
  static bool run(const Problem<T>& x) {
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

void infer_triangular(Inference& x) {
  const bool rightside = x.params<TriangleParams>().rightside;
  const Shape& a = require_squares(x, 0);
  x.suggest(1, a);
  const Shape& b = require_matrices(x, 1);
  x.expect(
      1, rightside ? with_matrices(a, rows_of(b), a.back()) : with_matrices(a, a.back(), b.back()),
      rightside ? "rightside" : "");
  x.output(b);
}

Op triangular_op(Op op, InputSpec a) {
  const auto flops = [](const Plan& plan) {
    return static_cast<double>(plan.out[0].size()) * static_cast<double>(plan.in[0].shape.back());
  };
  op.def().gradient.flops = [flops](const Plan& plan) { return 2 * flops(plan); };
  return op.params<TriangleParams>()
      .input(std::move(a))
      .input({.name = "B", .help = "General matrices."})
      .infer(infer_triangular)
      .flops(flops);
}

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

  template <class T>
  static bool run(const Problem<T>& x) {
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

  template <class T>
  static bool run(const Problem<T>& x) {
    const auto& p = x.call.template params<SyrkParams>();
    const Matrix<T> db = x.out_grad();
    const Matrix<T> sum = x.temporary(db.rows, db.rows);
    x.symmetrize(db, sum, p.alpha);
    x.multiply(sum, x.in(0).t_if(p.transpose), x.in_grad().t_if(p.transpose));
    return true;
  }
};

Op syrk() {
  const auto flops = [](const Plan& plan) {
    return static_cast<double>(plan.in[0].size()) * static_cast<double>(plan.out[0].shape.back());
  };
  Op op = matrix_op<Syrk, SyrkGradient>("linalg_syrk", "alpha A A', for each matrix of a batch.",
                                        {.inputs = {0}});
  op.def().gradient.flops = [flops](const Plan& plan) { return 2 * flops(plan); };
  return op.params<SyrkParams>()
      .input({.name = "A", .help = "General matrices."})
      .infer([](Inference& x) {
        const Shape& a = require_matrices(x, 0);
        const int64_t n = x.params<SyrkParams>().transpose ? a.back() : rows_of(a);
        x.output(with_matrices(a, n, n));
      })
      .flops(flops)
      .accuracy(Accuracy::linear(), Accuracy::linear());
}

}  // namespace

OPPERF_OPERATORS(registry) {
  constexpr const char* kTriangles = "Triangular matrices. The other half is not read.";
  registry.add(
      triangular_op(matrix_op<Apply<false>, TrmmGradient>(
                        "linalg_trmm", "alpha A B, where A is triangular.", {.inputs = {0, 1}}),
                    {.name = "A", .help = kTriangles})
          .accuracy(Accuracy::linear(), Accuracy::linear()));
  registry.add(well_conditioned(triangular_op(
      matrix_op<Apply<true>, TrsmGradient>("linalg_trsm",
                                           "Solves A X = alpha B, where A is triangular. A zero on "
                                           "its diagonal gives infinities or NaN.",
                                           {.inputs = {0}, .outputs = {0}}),
      structured(kTriangles, Structure::dominant_diagonal))));
  registry.add(syrk());
}

}  // namespace opperf::linalg
