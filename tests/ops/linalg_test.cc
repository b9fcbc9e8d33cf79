#include <cmath>
#include <numeric>

#include "runtime/reference.h"
#include "runtime/registry.h"
#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

constexpr std::array kDTypes = {DType::float32, DType::float64};

/// A matrix that is multiplied by loops.
struct Grid {
  int64_t rows;
  Values values;

  int64_t columns() const { return std::ssize(values) / rows; }
  double operator()(int64_t i, int64_t j) const { return values[i * columns() + j]; }
};

template <class Element>
Grid grid(int64_t rows, int64_t columns, const Element& element) {
  Grid result{rows, Values(rows * columns)};
  for (int64_t i = 0; i < rows * columns; ++i) result.values[i] = element(i / columns, i % columns);
  return result;
}

Grid grid(const Array& matrix) { return {matrix.shape()[0], matrix.values()}; }

Grid transposed(const Grid& a, bool transpose = true) {
  return transpose ? grid(a.columns(), a.rows, [&](int64_t i, int64_t j) { return a(j, i); }) : a;
}

Grid triangle(const Grid& a, bool lower) {
  return grid(a.rows, a.rows,
              [&](int64_t i, int64_t j) { return (lower ? j <= i : j >= i) ? a(i, j) : 0; });
}

Grid diagonal(const Values& values) {
  return grid(std::ssize(values), std::ssize(values),
              [&](int64_t i, int64_t j) { return i == j ? values[i] : 0; });
}

Grid operator*(const Grid& a, const Grid& b) {
  return grid(a.rows, b.columns(), [&](int64_t i, int64_t j) {
    double sum = 0;
    for (int64_t k = 0; k < b.rows; ++k) sum += a(i, k) * b(k, j);
    return sum;
  });
}

testing::AssertionResult same(const Grid& a, const Grid& b) {
  return near(a.values, b.values, 1e-11);
}

Array input_for(const char* op, const Shape& shape) {
  return inputs_for(op, {shape}, {}, DType::float64)[0];
}

/// A GPU's alarm cannot say which one failed.
std::string matrix_named(int index) { return tests_gpu() ? "a matrix" : cat("matrix ", index); }

std::string triangle_params(int flags) {
  return cat("alpha=-2 transpose=", flags & 1, " rightside=", (flags >> 1) & 1,
             " lower=", flags >> 2);
}

/// Calls of each operator with every flag. The matrices have sides `m` and `n`, where m <= n.
std::vector<std::pair<std::string, Example>> examples(int64_t batch, int64_t m, int64_t n) {
  std::vector<std::pair<std::string, Example>> all;
  const Shape square{batch, n, n};
  const Shape wide{batch, m, n};
  const Shape tall{batch, n, m};
  const auto add = [&](const char* op, std::vector<Shape> shapes, std::string params = {}) {
    all.emplace_back(cat("linalg_", op), Example{std::move(shapes), std::move(params)});
  };
  for (int flags = 0; flags < 8; ++flags) {
    for (const char* op : {"trmm", "trsm"})
      add(op, {square, (flags & 2) != 0 ? wide : tall}, triangle_params(flags));
    const std::string transposes =
        cat("alpha=0.5 transpose_a=", flags & 1, " transpose_b=", (flags >> 1) & 1);
    if (flags < 4) add("gemm", {wide}, transposes + " beta=-3");
    if (flags >= 4) add("gemm2", {{m, batch, n}}, transposes + " axis=0");
  }
  for (const int flag : {0, 1}) {
    add("syrk", {wide}, cat("alpha=3 transpose=", flag));
    add("potrf", {square}, cat("lower=", flag));
    add("potri", {square}, cat("lower=", flag));
  }
  for (const char* op : {"inverse", "det", "slogdet", "sumlogdiag"}) add(op, {square});
  add("gelqf", {wide});
  for (const int64_t offset : {m - n, int64_t{0}, n - m}) {
    const std::string params = cat("offset=", offset);
    add("extractdiag", {square}, params);
    add("extracttrian", {square}, params);
    add("makediag", {{batch, m}}, params);
    add("maketrian", {{batch, m * (m + 1) / 2}}, params + " lower=0");
  }
  return all;
}

TEST(Linalg, GivesMxnetsValues) {
  struct Row {
    const char* op;
    const char* params;
    Shape shape;
    Values in;
    Values out;
    Values gradient;  ///< for an output gradient of 1, 2, 3 ...
  };
  const Values a = {2, 7, 1, 3};
  const Values nine = {0, 1, 2, 3, 4, 5, 6, 7, 8};
  const std::vector<Row> rows = {
      {"det", "", {2, 2}, a, {-1}, {3, -1, -7, 2}},
      {"det", "", {2, 2}, {1, 2, 2, 4}, {0}, {0, 0, 0, 0}},
      {"inverse", "", {2, 2}, a, {-3, 7, 1, -2}},
      {"sumlogdiag", "", {2, 2}, a, {1.79176}, {0.5, 0, 0, 0.33333}},
      {"potri",
       "",
       {2, 2},
       a,
       {0.27778, -0.05556, -0.05556, 0.11111},
       {-0.13889, 0, -0.22222, -0.12963}},
      {"potrf", "", {2, 2}, {4, 9, 2, 3}, {2, 0, 1, 1.41421}, {0.22855, 0.04289, 0.04289, 1.41421}},
      {"potrf", "lower=0", {2, 2}, {4, 2, 9, 3}, {2, 1, 0, 1.41421}},
      {"gelqf", "", {2, 2}, a, {-0.27472, -0.96152, -0.96152, 0.27472}},
      {"syevd", "", {2, 2}, a, {0.85065, -0.52573, 0.52573, 0.85065}},
      {"extractdiag", "offset=-1", {3, 3}, nine, {3, 7}},
      {"extracttrian", "offset=1", {3, 3}, nine, {1, 2, 5}},
      {"extracttrian", "offset=-1 lower=0", {3, 3}, nine, {3, 6, 7}},
      {"extracttrian", "lower=0", {3, 3}, nine, {0, 1, 4, 2, 5, 8}},
      {"extracttrian", "", {2, 2}, a, {2, 1, 3}},
      {"makediag", "offset=1", {2}, {1, 2}, {0, 1, 0, 0, 0, 2, 0, 0, 0}},
      {"maketrian", "offset=1", {3}, {1, 2, 3}, {0, 1, 2, 0, 0, 3, 0, 0, 0}}};
  for (const Row& row : rows) {
    for (const DType dtype : kDTypes) {
      const std::string op = cat("_linalg_", row.op);
      const Array in = array(row.shape, row.in, dtype);
      const Array out = run(op, {in}, params_of(row.params));
      EXPECT_TRUE(near(out.values(), row.out, 2e-5)) << op;
      if (row.gradient.empty()) continue;
      Values weights(row.out.size());
      std::iota(weights.begin(), weights.end(), 1);
      EXPECT_TRUE(
          near(gradients(op, {in}, params_of(row.params), array(out.shape(), weights, dtype))[0],
               row.gradient, 2e-5))
          << op;
    }
  }
}

TEST(Linalg, ProductsMatchLoops) {
  const Array a = input_for("linalg_trsm", {37, 37});
  for (int flags = 0; flags < 8; ++flags) {
    const bool right = (flags & 2) != 0;
    const Array b = random_array({right ? Shape{5, 37} : Shape{37, 5}, DType::float64});
    const Grid t = transposed(triangle(grid(a), flags >= 4), (flags & 1) != 0);
    const Grid scaled = grid(b) * diagonal(Values(b.shape()[1], -2));
    const ParamStrings params = params_of(triangle_params(flags));
    EXPECT_TRUE(same(grid(run("linalg_trmm", {a, b}, params)), right ? scaled * t : t * scaled));
    const Grid x = grid(run("linalg_trsm", {a, b}, params));
    EXPECT_TRUE(same(right ? x * t : t * x, scaled));
    const Grid gram = right ? transposed(scaled) * grid(b) : scaled * transposed(grid(b));
    EXPECT_TRUE(same(
        grid(run("linalg_syrk", {b}, params_of(cat("alpha=-2 transpose=", int{right})))), gram));
  }
  const Grid square = grid(a) * transposed(grid(a));
  const Values elements = a.values();
  EXPECT_TRUE(same(grid(run("linalg_gemm", {a, a, a}, params_of("transpose_b=1 alpha=2 beta=3"))),
                   grid(37, 37, [&](int64_t i, int64_t j) {
                     return 2 * square(i, j) + 3 * elements[i * 37 + j];
                   })));
  // The two matrices, (1 2; 5 6) and (3 4; 7 8), have alternating rows.
  const Array pair = array({2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  EXPECT_EQ(run("linalg_gemm2", {pair, pair}, {{"axis", "0"}}).values(),
            Values({11, 14, 37, 44, 35, 46, 77, 92}));
}

TEST(Linalg, FactorsMultiplyBack) {
  constexpr int64_t kSide = 70;
  const Grid identity = diagonal(Values(kSide, 1));
  const Array a = input_for("linalg_potrf", {kSide, kSide});
  for (const bool lower : {true, false}) {
    const ParamStrings params = {{"lower", lower ? "1" : "0"}};
    const Array factor = run("linalg_potrf", {a}, params);
    const Grid l = transposed(grid(factor), !lower);
    EXPECT_TRUE(same(l, triangle(l, true)));
    EXPECT_TRUE(same(l * transposed(l), grid(a)));
    EXPECT_TRUE(same(grid(run("linalg_potri", {factor}, params)) * grid(a), identity));
    const double half = run("linalg_sumlogdiag", {factor}).values()[0];
    EXPECT_TRUE(near(run_all("linalg_slogdet", {a})[1].values(), {2 * half}, 1e-12));
    EXPECT_TRUE(near(run("linalg_det", {a}).values(), {std::exp(2 * half)}, 1e-11));
  }
  const std::vector<Array> eigen = run_all("_linalg_syevd", {a});
  EXPECT_TRUE(same(grid(eigen[0]) * transposed(grid(eigen[0])), identity));
  EXPECT_TRUE(
      same(transposed(grid(eigen[0])) * diagonal(eigen[1].values()) * grid(eigen[0]), grid(a)));

  const Array general = random_array({{kSide, kSide}, DType::float64});
  EXPECT_TRUE(same(grid(run("linalg_inverse", {general})) * grid(general), identity));
  const Array wide = random_array({{kSide, 83}, DType::float64});
  const std::vector<Array> lq = run_all("linalg_gelqf", {wide});
  EXPECT_TRUE(same(grid(lq[0]) * transposed(grid(lq[0])), identity));
  EXPECT_TRUE(same(triangle(grid(lq[1]), true) * grid(lq[0]), grid(wide)));
}

TEST(Linalg, GradientsMatchFiniteDifferences) {
  for (const auto& [op, example] : examples(2, 3, 4)) {
    EXPECT_TRUE(gradients_are_independent(op, example, DType::float32)) << op;
    if (op == "linalg_potrf") continue;
    EXPECT_TRUE(gradient_matches_differences(op, example.shapes, params_of(example.params)))
        << example.params;
  }
}

TEST(Linalg, SymmetricGradientsMatchSymmetricDifferences) {
  const Values a = input_for("linalg_potrf", {4, 4}).values();
  const std::vector<std::pair<const char*, const char*>> calls = {
      {"linalg_potrf", "lower=1"}, {"linalg_potrf", "lower=0"}, {"_linalg_syevd", ""}};
  for (const auto& [op, text] : calls) {
    const std::vector<Array> in = {array({4, 4}, a, DType::float64)};
    const PlanPtr plan = plan_call(Registry::global().at(op), in, params_of(text));
    std::vector<Array> weights(plan->out.size());
    for (size_t k = 0; k < weights.size(); ++k) weights[k] = random_array(plan->out[k]);
    const auto loss = [&](int64_t i, int64_t j, double step) {
      Values moved = a;
      moved[4 * i + j] += step / 2;
      moved[4 * j + i] += step / 2;
      const std::vector<Array> out =
          execute(plan, std::vector{array({4, 4}, moved, DType::float64)}, {}, {});
      double sum = 0;
      for (size_t k = 0; k < out.size(); ++k) {
        const Values values = out[k].values();
        sum += std::inner_product(values.begin(), values.end(), weights[k].values().begin(), 0.0);
      }
      return sum;
    };
    Reference reference(*plan, true);
    reference.forward(in);
    const Grid numeric = grid(
        4, 4, [&](int64_t i, int64_t j) { return (loss(i, j, 1e-6) - loss(i, j, -1e-6)) / 2e-6; });
    EXPECT_TRUE(near(reference.backward(weights)[0].values(), numeric.values)) << op;
  }
}

TEST(Linalg, LqSurvivesExtremeScalesAndRowsOfZeros) {
  for (const double scale : {1e-30, 1.0, 1e30}) {
    const std::vector<Array> lq =
        run_all("linalg_gelqf", {array({2, 3}, {3 * scale, 4 * scale, 0, 0, 0, 0})});
    EXPECT_TRUE(near(lq[0].values(), {-0.6, -0.8, 0, -0.8, 0.6, 0}));
    Values l = lq[1].values();
    for (double& value : l) value /= scale;
    EXPECT_TRUE(near(l, {-5, 0, 0, 0}));
  }
}

TEST(Linalg, Float32MatchesFloat64OnAwkwardSizes) {
  for (const auto& [batch, m, n] : std::vector<std::array<int64_t, 3>>{{1, 1, 1},
                                                                       {301, 1, 3},
                                                                       {3, 7, 32},
                                                                       {2, 35, 41},
                                                                       {2, 33, 67},
                                                                       {1, 64, 64},
                                                                       {1, 65, 65}}) {
    for (const auto& [op, example] : examples(batch, m, n)) {
      const ParamStrings params = params_of(example.params);
      EXPECT_TRUE(matches_reference(op, inputs_for(op, example.shapes, params), params, 5e-5))
          << example.params;
    }
  }
}

TEST(Linalg, EmptyMatricesGiveNeutralResults) {
  const Array none = ramp({2, 0, 0});
  EXPECT_EQ(run("linalg_det", {none}).values(), Values({1, 1}));
  EXPECT_EQ(run_all("linalg_slogdet", {none})[1].values(), Values({0, 0}));
  EXPECT_EQ(run("linalg_sumlogdiag", {none}).values(), Values({0, 0}));
  EXPECT_EQ(run("linalg_syrk", {ramp({2, 0})}).values(), Values(4, 0));
  EXPECT_EQ(run("linalg_makediag", {ramp({0})}, {{"offset", "2"}}).values(), Values(4, 0));
  EXPECT_EQ(run("linalg_gemm2", {ramp({1, 2, 0}), ramp({0, 2, 2})}, {{"axis", "0"}}).values(),
            Values(4, 0));
  for (const char* op : {"linalg_trmm", "linalg_trsm"}) {
    EXPECT_EQ(gradients(op, {ramp({2, 2}), ramp({2, 0})})[0], Values(4, 0));
  }
  for (const int64_t batch : {0, 2}) {
    for (const auto& [op, example] : examples(batch, 0, 0)) {
      const ParamStrings params = params_of(example.params);
      EXPECT_TRUE(matches_reference(op, inputs_for(op, example.shapes, params), params));
    }
  }
}

TEST(Linalg, ADeterminantSurvivesProductsThatOverflowOnTheWay) {
  const Array a = array({4, 4}, diagonal({1e200, -1e200, 1e-200, 1e-200}).values, DType::float64);
  EXPECT_TRUE(near(run("linalg_det", {a}).values(), {-1}));
  const std::vector<Array> singular = run_all("linalg_slogdet", {array({2, 2}, {1, 2, 2, 4})});
  EXPECT_EQ(singular[0].values(), Values({0}));
  EXPECT_EQ(singular[1].values(), Values({-kInf}));
}

TEST(Linalg, ANanReachesTheDeterminantAndTheInverseOfItsOwnMatrix) {
  const Array both = array({2, 2, 2}, {kNan, 1, 2, 3, 2, 0, 0, 4});
  const Values determinants = run("linalg_det", {both}).values();
  EXPECT_TRUE(std::isnan(determinants[0]));
  EXPECT_EQ(determinants[1], 8);
  const Values inverses = run("linalg_inverse", {both}).values();
  EXPECT_TRUE(std::isnan(inverses[0]));
  EXPECT_EQ(Values(inverses.begin() + 4, inverses.end()), Values({0.5, 0, 0, 0.25}));
  EXPECT_TRUE(std::isnan(run("linalg_det", {array({1, 1}, {kNan})}).values()[0]));
}

TEST(Linalg, SpecialValuesGiveAResultOrAnErrorButNoPrinting) {
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  for (const char* name :
       {"potrf", "potri", "inverse", "det", "slogdet", "gelqf", "syevd", "trsm"}) {
    const std::string op = Registry::global().at(cat("_linalg_", name)).name;
    for (const double value : {kNan, kInf, 0.0, 3e38}) {
      for (const int64_t side : {1, 5, 130}) {
        std::vector<Array> in = inputs_for(op, {{side, side}});
        Values values = in[0].values();
        for (size_t i = 0; i < values.size(); i += side == 5 ? 1 : 7) values[i] = value;
        in[0] = array({side, side}, values);
        try {
          gradients(op, in);
        } catch (const Error& error) {
          EXPECT_TRUE(
              std::string(error.what()).starts_with(cat(op, ": ", matrix_named(0), " of A")))
              << error.what();
        }
      }
    }
  }
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Linalg, RunsOnSeveralThreadsAtOnce) {
  EXPECT_TRUE(is_thread_safe("linalg_inverse", {{{130, 130}}}));
  EXPECT_TRUE(is_thread_safe("linalg_det", {{{40, 20, 20}}}));
}

TEST(Linalg, ErrorsNameTheCause) {
  const std::vector<std::tuple<const char*, Example, const char*>> rows = {
      {"linalg_det", {{{3}}}, "needs 2 or more axes"},
      {"linalg_inverse", {{{2, 3}}}, "its last two axes must be square"},
      {"linalg_gelqf", {{{3, 2}}}, "needs no more rows than columns"},
      {"linalg_trsm",
       {{{3, 3}, {3, 2}}, "rightside=1"},
       "B has shape 3x2, but A 3x3 with rightside needs 3x3"},
      {"linalg_gemm2", {{{2, 3}}, "axis=-1"}, "must be an axis of A 2x3 other than the last"},
      {"linalg_gemm",
       {{{2, 3}, {3, 4}, {2, 3}}},
       "C has shape 2x3, but A 2x3 with B 3x4 needs 2x4"},
      {"linalg_extractdiag", {{{3, 3}}, "offset=-3"}, "has no such diagonal"},
      {"linalg_maketrian", {{{4}}}, "must hold a triangle, such as 3 values"}};
  for (const auto& row : rows) {
    const Example& example = std::get<1>(row);
    EXPECT_TRUE(
        fails_with([&] { inputs_for(std::get<0>(row), example.shapes, params_of(example.params)); },
                   std::get<2>(row)));
  }
  const Array second_is_zero = array({3, 1, 1}, {1, 0, 0});
  for (const auto& row :
       {std::pair{"linalg_potrf", "not positive definite"}, std::pair{"linalg_potri", "singular"},
        std::pair{"linalg_inverse", "singular"}}) {
    EXPECT_TRUE(fails_with([&] { run(row.first, {second_is_zero}).wait(); },
                           cat(row.first, ": ", matrix_named(1), " of A is ", row.second)));
  }
}

}  // namespace
}  // namespace opperf::test
