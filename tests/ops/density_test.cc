#include <cmath>
#include <numbers>

#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

constexpr std::array kScalarLaws = {"uniform",
                                    "normal",
                                    "exponential",
                                    "gamma",
                                    "poisson",
                                    "negative_binomial",
                                    "generalized_negative_binomial"};

struct DensityRow {
  const char* law;
  std::vector<Values> inputs;
  Values expected;  ///< the density, then the gradient of each input
};

void expect_densities(const std::vector<DensityRow>& rows, const ParamStrings& params = {}) {
  for (const DensityRow& row : rows) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      const std::string op = cat("random_pdf_", row.law);
      std::vector<Array> inputs;
      inputs.reserve(row.inputs.size());
      for (const Values& values : row.inputs) inputs.push_back(vector(values, dtype));
      Values all = run(op, inputs, params).values();
      for (const Values& more : gradients(op, inputs, params))
        all.insert(all.end(), more.begin(), more.end());
      all.resize(row.expected.size());
      EXPECT_TRUE(near(all, row.expected)) << op << " in " << to_text(dtype);
    }
  }
}

TEST(Density, ValuesAndGradientsAreMxnets) {
  expect_densities({
      {"uniform", {{1.5}, {1}, {5}}, {0.25, 0, 0.0625, -0.0625}},
      {"normal", {{1.5}, {1}, {2}}, {0.1933341, -0.02416676, 0.02416676, -0.09062534}},
      {"exponential", {{1.5}, {2}}, {0.09957414, -0.1991483, -0.09957414}},
      {"gamma", {{1.5}, {3}, {2}}, {0.4480836, -0.2987224, 0.07878563, 0}},
      {"poisson", {{3}, {2}}, {0.180447, 0, 0.09022352}},
      {"negative_binomial", {{3}, {2}, {0.25}}, {0.1054688, 0, -0.03195292, 0.421875}},
      {"generalized_negative_binomial", {{3}, {2}, {0.25}}, {0.1463192, 0, 0.04877305, -0.1042609}},
      {"dirichlet", {{0.25, 0.75}, {2, 3}}, {1.6875, 6.75, 4.5, -0.5112467, 0.4989115}},
  });
}

TEST(Density, EdgesOfTheSupportAndOfTheParameters) {
  expect_densities({{"uniform", {{6}, {1}, {5}}, {0, 0, 0, 0}},
                    {"uniform", {{kNan}, {1}, {5}}, {kNan}},
                    {"exponential", {{-1}, {2}}, {0, 0, 0}},
                    {"normal", {{kInf}, {0}, {1}}, {0, 0, 0, 0}},
                    {"normal", {{1}, {0}, {-1}}, {kNan, kNan}},
                    {"gamma", {{0}, {1}, {2}}, {2, -4}},
                    {"gamma", {{1}, {-0.5}, {2}}, {kNan}},
                    {"poisson", {{0}, {0}}, {1, 0, -1}},
                    {"negative_binomial", {{0}, {3}, {1}}, {1, 0, 0, 3}},
                    {"dirichlet", {{0, 1}, {1, 2}}, {2}},
                    {"dirichlet", {{-0.5, 1.5}, {2, 2}}, {0, 0, 0, 0, 0}},
                    {"dirichlet", {{0.5, 0.5}, {-0.5, 2}}, {kNan}}});
  // The terms are near 10^7, so float32 arithmetic would leave no digit of their sum.
  expect_densities(
      {{"poisson", {{1e6}, {1e6}}, {-7.8266939}}, {"gamma", {{-1}, {2}, {2}}, {-kInf, 0, 0, 0}}},
      {{"is_log", "true"}});
}

TEST(Density, GradientsMatchDifferences) {
  for (const char* is_log : {"false", "true"}) {
    const ParamStrings params = {{"is_log", is_log}};
    for (const char* law : kScalarLaws) {
      EXPECT_TRUE(gradient_matches_differences(cat("random_pdf_", law), {{3, 4}}, params));
    }
    EXPECT_TRUE(gradient_matches_differences("random_pdf_dirichlet", {{2, 3, 4}}, params));
  }
}

TEST(Density, TunedMatchesPlain) {
  const std::vector<Example> examples = {{{{1}}, ""},
                                         {{{131}}, "is_log=true"},
                                         {{{43, 3}}, ""},
                                         {{{3, 65}}, "is_log=true"},
                                         {{{5, 3, 43}, {5}}, ""},
                                         {{{2, 0}}, ""}};
  for (const char* law : kScalarLaws) {
    const std::string op = cat("random_pdf_", law);
    for (const Example& example : examples) EXPECT_TRUE(tuned_matches_plain(op, example));
    EXPECT_TRUE(gradients_are_independent(op, examples[2], DType::float32));
  }
  const std::vector<Example> vectors = {{{{3}}, ""},
                                        {{{2, 1501, 3}}, ""},
                                        {{{200, 5}, {200, 5}}, "is_log=true"},
                                        {{{3, 1100}}, "is_log=true"},
                                        {{{2, 0, 3}}, ""}};
  for (const Example& example : vectors)
    EXPECT_TRUE(tuned_matches_plain("random_pdf_dirichlet", example));
  EXPECT_TRUE(gradients_are_independent("random_pdf_dirichlet", vectors[1], DType::float32));
}

TEST(Density, Float64KeepsTwelveDigits) {
  const auto matches = [](const std::string& op, const Shape& shape) {
    return matches_reference(op, inputs_for(op, {shape}, {}, DType::float64), {}, 1e-12);
  };
  for (const char* law : kScalarLaws) EXPECT_TRUE(matches(cat("random_pdf_", law), {2, 1100}));
  EXPECT_TRUE(matches("random_pdf_dirichlet", {2, 300, 5}));
}

TEST(Density, Float64KeepsItsDigitsAtHugeCounts) {
  constexpr double kCount = 0x1p40;
  const auto density = [](const std::string& law, const Values& parameters) {
    std::vector<Array> in = {array({1, 1}, {kCount}, DType::float64)};
    for (const double parameter : parameters) in.push_back(array({1}, {parameter}, DType::float64));
    return run("random_pdf_" + law, in).values()[0];
  };
  // By Stirling's series, whose next terms are below 1e-24.
  const double poisson = (1 - 1 / (12 * kCount)) / std::sqrt(2 * std::numbers::pi * kCount);
  const double waiting = (1 - 1 / (8 * kCount)) / std::sqrt(4 * std::numbers::pi * kCount);
  EXPECT_NEAR(density("poisson", {kCount}) / poisson, 1, 2e-14);
  EXPECT_NEAR(density("gamma", {kCount + 1, 1}) / poisson, 1, 2e-14);
  EXPECT_NEAR(density("negative_binomial", {kCount, 0.5}) / waiting, 1, 2e-14);
  EXPECT_NEAR(density("generalized_negative_binomial", {kCount, 1 / kCount}) / waiting, 1, 2e-14);
}

TEST(Density, DirichletSumsOverPiecesOfARow) {
  const std::vector<Array> inputs = {array({2, 1000, 3}, Values(6000, 1.0 / 3)),
                                     array({2, 3}, {1, 1, 1, 2, 1, 1})};
  // log(1/3) + digamma(the sum) - digamma(alpha), a thousand times
  const Values expected = {401.38774, 401.38774, 401.38774, -265.27893, 734.72107, 734.72107};
  EXPECT_TRUE(near(gradients("random_pdf_dirichlet", inputs, {{"is_log", "true"}})[1], expected));
}

TEST(Density, ParametersMustMatchTheLeadingAxes) {
  EXPECT_TRUE(fails_with(
      [] {
        run("random_pdf_poisson", {ramp({2, 3}), ramp({3})});
      },
      "lam has shape 3, but sample 2x3 needs 2"));
  EXPECT_TRUE(fails_with(
      [] {
        run("random_pdf_normal", {ramp({2}), ramp({2}), ramp({2, 1})});
      },
      "sigma"));
  EXPECT_TRUE(fails_with(
      [] {
        run("random_pdf_dirichlet", {ramp({2, 3}), ramp({2})});
      },
      "needs 3"));
}

}  // namespace
}  // namespace opperf::test
