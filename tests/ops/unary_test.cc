#include <algorithm>
#include <cmath>

#include "runtime/registry.h"
#include "tests/support/arrays.h"

namespace opperf::test {
namespace {

struct UnaryRow {
  std::string op;
  Values x, value, slope;
};

/// MXNet 1.9.1's answers in float64; digamma's are SciPy's.
const std::vector<UnaryRow>& unary_rows() {
  static const std::vector<UnaryRow> table = {
      {"abs", {-0.75, 0.3, 2.5}, {0.75, 0.3, 2.5}, {-1, 1, 1}},
      {"arccos", {-0.75, 0.3, 2.5}, {2.4188584, 1.2661037, kNan}, {-1.5118579, -1.0482848, kNan}},
      {"arccosh",
       {1.25, 3.5, 40},
       {0.69314718, 1.9248473, 4.3818703},
       {1.3333333, 0.2981424, 0.025007816}},
      {"arcsin", {-0.75, 0.3, 2.5}, {-0.84806208, 0.30469265, kNan}, {1.5118579, 1.0482848, kNan}},
      {"arcsinh",
       {-0.75, 0.3, 2.5},
       {-0.69314718, 0.29567305, 1.6472311},
       {0.8, 0.95782629, 0.37139068}},
      {"arctan",
       {-0.75, 0.3, 2.5},
       {-0.64350111, 0.29145679, 1.1902899},
       {0.64, 0.91743119, 0.13793103}},
      {"arctanh",
       {-0.75, 0.3, 2.5},
       {-0.97295507, 0.3095196, kNan},
       {2.2857143, 1.0989011, -0.19047619}},
      {"BlockGrad", {-0.75, 0.3, 2.5}, {-0.75, 0.3, 2.5}, {0, 0, 0}},
      {"cbrt",
       {-0.75, 0.3, 2.5},
       {-0.9085603, 0.66943295, 1.3572088},
       {0.40380458, 0.74381439, 0.18096117}},
      {"ceil", {-0.75, 0.3, 2.5}, {0, 1, 3}, {0, 0, 0}},
      {"cos",
       {-0.75, 0.3, 2.5},
       {0.73168887, 0.95533649, -0.80114362},
       {0.68163876, -0.29552021, -0.59847214}},
      {"cosh",
       {-0.75, 0.3, 2.5},
       {1.2946833, 1.0453385, 6.1322895},
       {-0.82231673, 0.30452029, 6.0502045}},
      {"degrees",
       {-0.75, 0.3, 2.5},
       {-42.971832, 17.188733, 143.23944},
       {57.295776, 57.295776, 57.295776}},
      {"digamma",
       {-0.75, 0.3, 2.5},
       {-2.8941202, -3.5025242, 0.70315664},
       {18.975107, 12.245365, 0.49035776}},
      {"erf",
       {-0.75, 0.3, 2.5},
       {-0.71115563, 0.32862676, 0.99959305},
       {0.64293105, 1.0312609, 0.0021782842}},
      {"erfinv", {-0.75, 0.3, 2.5}, {-0.81341985, 0.27246271, kNan}, {1.7174998, 0.95452039, kNan}},
      {"exp",
       {-0.75, 0.3, 2.5},
       {0.47236655, 1.3498588, 12.182494},
       {0.47236655, 1.3498588, 12.182494}},
      {"expm1",
       {-0.75, 0.3, 2.5},
       {-0.52763345, 0.34985881, 11.182494},
       {0.47236655, 1.3498588, 12.182494}},
      {"fix", {-0.75, 0.3, 2.5}, {0, 0, 2}, {0, 0, 0}},
      {"floor", {-0.75, 0.3, 2.5}, {-1, 0, 2}, {0, 0, 0}},
      {"gamma",
       {-0.75, 0.3, 2.5},
       {-4.8341465, 2.991569, 1.3293404},
       {13.990601, -10.478042, 0.93473463}},
      {"gammaln",
       {-0.75, 0.3, 2.5},
       {1.5757046, 1.095798, 0.28468287},
       {-2.8941201, -3.5025241, 0.70315672}},
      {"identity", {-0.75, 0.3, 2.5}, {-0.75, 0.3, 2.5}, {1, 1, 1}},
      {"log", {-0.75, 0.3, 2.5}, {kNan, -1.2039728, 0.91629073}, {-1.3333333, 3.3333333, 0.4}},
      {"log10",
       {-0.75, 0.3, 2.5},
       {kNan, -0.52287875, 0.39794001},
       {-0.57905931, 1.4476483, 0.17371779}},
      {"log1p", {-0.75, 0.3, 2.5}, {-1.3862944, 0.26236426, 1.252763}, {4, 0.76923077, 0.28571429}},
      {"log2",
       {-0.75, 0.3, 2.5},
       {kNan, -1.7369656, 1.3219281},
       {-1.9235934, 4.8089835, 0.57707802}},
      {"logical_not", {-0.75, 0.3, 2.5}, {0, 0, 0}, {0, 0, 0}},
      {"negative", {-0.75, 0.3, 2.5}, {0.75, -0.3, -2.5}, {-1, -1, -1}},
      {"ones_like", {-0.75, 0.3, 2.5}, {1, 1, 1}, {0, 0, 0}},
      {"radians",
       {-0.75, 0.3, 2.5},
       {-0.013089969, 0.0052359877, 0.043633231},
       {0.017453292, 0.017453292, 0.017453292}},
      {"rcbrt",
       {-0.75, 0.3, 2.5},
       {-1.1006424, 1.4938016, 0.7368063},
       {-0.48917441, -1.6597795, -0.09824084}},
      {"reciprocal",
       {-0.75, 0.3, 2.5},
       {-1.3333333, 3.3333333, 0.4},
       {-1.7777778, -11.111111, -0.16}},
      {"rint", {-0.75, 0.3, 2.5}, {-1, 0, 2}, {0, 0, 0}},
      {"round", {-0.75, 0.3, 2.5}, {-1, 0, 3}, {0, 0, 0}},
      {"rsqrt", {-0.75, 0.3, 2.5}, {kNan, 1.8257419, 0.63245553}, {kNan, -3.0429031, -0.12649111}},
      {"sign", {-0.75, 0.3, 2.5}, {-1, 1, 1}, {0, 0, 0}},
      {"sin",
       {-0.75, 0.3, 2.5},
       {-0.68163876, 0.29552021, 0.59847214},
       {0.73168887, 0.95533649, -0.80114362}},
      {"sinh",
       {-0.75, 0.3, 2.5},
       {-0.82231673, 0.30452029, 6.0502045},
       {1.2946833, 1.0453385, 6.1322895}},
      {"sqrt", {-0.75, 0.3, 2.5}, {kNan, 0.54772256, 1.5811388}, {kNan, 0.91287093, 0.31622777}},
      {"square", {-0.75, 0.3, 2.5}, {0.5625, 0.09, 6.25}, {-1.5, 0.6, 5}},
      {"tan",
       {-0.75, 0.3, 2.5},
       {-0.93159646, 0.30933625, -0.7470223},
       {1.867872, 1.0956889, 1.5580423}},
      {"tanh",
       {-0.75, 0.3, 2.5},
       {-0.63514895, 0.29131261, 0.9866143},
       {0.59658581, 0.91513696, 0.026592227}},
      {"trunc", {-0.75, 0.3, 2.5}, {0, 0, 2}, {0, 0, 0}},
      {"zeros_like", {-0.75, 0.3, 2.5}, {0, 0, 0}, {0, 0, 0}},
      {"relu", {-0.75, 0.3, 2.5}, {0, 0.3, 2.5}, {0, 1, 1}},
      {"sigmoid",
       {-0.75, 0.3, 2.5},
       {0.3208213, 0.57444252, 0.92414182},
       {0.21789499, 0.24445831, 0.070103717}},
  };
  return table;
}

TEST(Unary, ValuesAndSlopesAreMxnets) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const UnaryRow& row : unary_rows()) {
      const Array x = vector(row.x, dtype);
      EXPECT_TRUE(near(run(row.op, {x}).values(), row.value)) << row.op;
      EXPECT_TRUE(near(gradients(row.op, {x})[0], row.slope, 2e-6)) << row.op;
    }
  }
}

TEST(Unary, GradientsMatchFiniteDifferences) {
  for (const UnaryRow& row : unary_rows()) {
    // BlockGrad's gradient is wrong on purpose, and logical_not's inputs lie on its step.
    if (row.op == "BlockGrad" || row.op == "logical_not") continue;
    EXPECT_TRUE(gradient_matches_differences(row.op, {{3, 7}}));
  }
  EXPECT_TRUE(gradient_matches_differences("clip", {{40}}, {{"a_min", "-0.5"}, {"a_max", "0.7"}}));
  for (const char* type : {"relu", "sigmoid", "softrelu", "softsign", "tanh"}) {
    EXPECT_TRUE(gradient_matches_differences("Activation", {{21}}, {{"act_type", type}}));
  }
}

TEST(Unary, EverySimdTargetMatchesTheReferenceOnAwkwardLengths) {
  for (const int64_t n : {1, 3, 15, 17, 63, 1025, 33001}) {
    for (const UnaryRow& row : unary_rows())
      EXPECT_TRUE(matches_reference(row.op, inputs_for(row.op, {{n}}), {}, 4e-6));
    const ParamStrings bounds = {{"a_min", "0.1"}, {"a_max", "0.9"}};
    EXPECT_TRUE(matches_reference("clip", {random_array({{n}})}, bounds, 0));
    for (const char* type : {"relu", "sigmoid", "softrelu", "softsign", "tanh"}) {
      EXPECT_TRUE(
          matches_reference("Activation", {random_array({{n}})}, {{"act_type", type}}, 4e-6));
    }
  }
}

TEST(Unary, RoundingTreatsTiesAsMxnetDoes) {
  const Array x =
      vector({-1.5, -0.5, -0.49999997, 0.49999997, 0.5, 1.5, 2.5, 8388609, kNan, -kInf});
  for_each_simd_target([&] {
    EXPECT_TRUE(near(run("rint", {x}).values(), {-2, -1, 0, 0, 0, 1, 2, 8388609, kNan, -kInf}, 0));
    EXPECT_TRUE(near(run("round", {x}).values(), {-2, -1, 0, 0, 1, 2, 3, 8388609, kNan, -kInf}, 0));
  });
}

TEST(Unary, NanAndKinksAreTreatedAsMxnetDoes) {
  const Array x = vector({kNan, 0, 1, 2, -1});
  const ParamStrings bounds = {{"a_min", "0"}, {"a_max", "1"}};
  for_each_simd_target([&] {
    EXPECT_TRUE(near(run("relu", {x}).values(), {kNan, 0, 1, 2, 0}));
    EXPECT_TRUE(near(gradients("relu", {x})[0], {kNan, 0, 1, 1, 0}));
    EXPECT_TRUE(near(run("sign", {x}).values(), {0, 0, 1, 1, -1}));
    EXPECT_TRUE(near(run("clip", {x}, bounds).values(), {kNan, 0, 1, 1, 0}));
    EXPECT_TRUE(near(gradients("clip", {x}, bounds)[0], {1, 1, 1, 0, 0}));
  });
}

// The C library has no counterparts, so these references are pinned to SciPy's values.
TEST(Unary, OurOwnSpecialFunctionsAreRightInFloat64) {
  const auto wide = [](const Values& x) { return std::vector<Array>{vector(x, DType::float64)}; };
  EXPECT_TRUE(
      near(run("erfinv", wide({1e-09, 0.3, -0.5, 0.9, 0.999999, 0.9999999999999998})).values(),
           {8.86226925452758e-10, 0.2724627147267544, -0.4769362762044699, 1.1630871536766743,
            3.458910737275499, 5.805018683193453},
           1e-15));
  const std::vector<Array> x = wide({0.001, 0.5, 1.0, 7.25, 1000000.0, -2.25});
  EXPECT_TRUE(near(run("digamma", x).values(),
                   {-1000.5755719318103, -1.9635100260214235, -0.5772156649015329,
                    1.9104535268837362, 13.81551005796419, 4.158583564657972},
                   4e-15));
  EXPECT_TRUE(near(gradients("digamma", x)[0],
                   {1000001.6425331959, 4.93480220054468, 1.6449340668482266, 0.1478792331589322,
                    1.0000005000001667e-06, 19.379410511869136},
                   4e-15));
  EXPECT_TRUE(near(run("erfinv", wide({1, -1, 1.5})).values(), {kInf, -kInf, kNan}));
  EXPECT_TRUE(near(run("digamma", wide({0, -3})).values(), {kInf, kInf}));
}

TEST(Unary, WholeResultsOfIntegersAreNotCutShort) {
  // f(inverse(n)) must be n.
  const auto expect_inverts = [](const char* op, int most, double (*inverse)(double)) {
    Values arguments;
    Values results;
    for (int n = 1; n <= most; ++n) {
      arguments.push_back(inverse(n));
      results.push_back(n);
    }
    EXPECT_EQ(run(op, {vector(arguments, DType::int64)}).values(), results) << op;
  };
  expect_inverts("cbrt", 2000, [](double n) { return n * n * n; });
  expect_inverts("sqrt", 2000, [](double n) { return n * n; });
  expect_inverts("log2", 62, [](double n) { return std::exp2(n); });
  expect_inverts("log10", 18, [](double n) { return std::pow(10, n); });
  EXPECT_EQ(run("gamma", {vector({13, 19}, DType::int64)}).values(),
            Values({479001600, 6402373705728000}));
}

TEST(Unary, Float32GammaIsExactAtFactorialsAndPreciseAtTheZerosOfItsLogarithm) {
  OPPERF_SKIP_ON_GPU("this is more than the bounds promise");
  for_each_simd_target([] {
    // The negative argument takes another route than its neighbours.
    const Values gammas = run("gamma", {vector({1, 2, 3, 7, 8, 14, -0.5})}).values();
    EXPECT_EQ(Values(gammas.begin(), gammas.end() - 1), Values({1, 1, 2, 720, 5040, 6227020800}));
    EXPECT_NEAR(gammas.back(), -3.5449077, 1e-6);
    EXPECT_EQ(run("gammaln", {vector({1, 2})}).values(), Values({0, 0}));
    for (const double x : {1 - 0x1p-24, 1 + 0x1p-23, 2 - 0x1p-23, 2 + 0x1p-22})
      EXPECT_NEAR(run("gammaln", {vector({x})}).values()[0] / std::lgamma(x), 1, 3e-7) << x;
  });
}

TEST(Unary, IntegersAreTruncatedOrExact) {
  const Array x = vector({1, 2, 5}, DType::int32);
  EXPECT_EQ(run("exp", {x}).values(), Values({2, 7, 148}));
  EXPECT_EQ(run("degrees", {x}).values(), Values({57, 114, 286}));
  const Array whole = vector({4, 8}, DType::int32);
  EXPECT_EQ(run("log2", {whole}).values(), Values({2, 3}));
  EXPECT_EQ(run("gamma", {whole}).values(), Values({6, 5040}));
  EXPECT_EQ(run("_hypot", {vector({28}, DType::int32), vector({195}, DType::int32)}).values(),
            Values({197}));
  for (const char* op : {"rint", "round", "floor", "abs"})
    EXPECT_EQ(run(op, {x}).values(), x.values()) << op;
  EXPECT_EQ(
      run("clip", {vector({0, 200}, DType::uint8)}, {{"a_min", "-5"}, {"a_max", "300"}}).values(),
      Values({0, 200}));
}

TEST(Cast, EveryPairOfDTypesAgreesWithThePlainConversion) {
  Values values = {0,    1,     -1,           2.5,  -3.75, 127,  300,  -300,  65504,     65520,
                   1e-7, 3e-41, 2147483648.0, -3e9, 1e30,  kNan, kInf, -kInf, 1.00390625};
  for (const double value : random_array({{50}}).values()) values.push_back(value * 100);
  for_each_simd_target([&] {
    for (const DType from : kAllDTypes) {
      const Array x = vector(values, from);
      for (const DType to : kAllDTypes) {
        if (!is_floating(from) && !is_floating(to)) continue;  // these wrap, where doubles saturate
        EXPECT_TRUE(near(run("cast", {x}, {{"dtype", to_text(to)}}).values(),
                         vector(x.values(), to).values(), 0))
            << to_text(from) << " to " << to_text(to);
      }
    }
  });
  EXPECT_EQ(run("Cast", {vector({257, -1}, DType::int32)}, {{"dtype", "uint8"}}).values(),
            Values({1, 255}));
  EXPECT_EQ(gradients("cast", {vector({1.5, 2})}, {{"dtype", "float16"}})[0], Values({1, 1}));
}

TEST(Cast, MixedPrecisionLeavesOtherDTypesAlone) {
  const auto dtypes = [](const ParamStrings& params) {
    std::vector<DType> result;
    for (const Array& out : invoke(
             "amp_multicast",
             {vector({1}, DType::float16), vector({1, 2}), vector({3}, DType::float64)}, params)) {
      result.push_back(out.dtype());
    }
    return result;
  };
  EXPECT_EQ(dtypes({}), std::vector({DType::float32, DType::float32, DType::float64}));
  EXPECT_EQ(dtypes({{"cast_narrow", "True"}}),
            std::vector({DType::float16, DType::float16, DType::float64}));
  EXPECT_EQ(run("amp_cast", {vector({1}, DType::int32)}, {{"dtype", "float16"}}).dtype(),
            DType::int32);
  EXPECT_EQ(run("amp_cast", {vector({1})}, {{"dtype", "float16"}}).dtype(), DType::float16);
}

TEST(Unary, TheImplementationNamesTheTargetAndAnyConversion) {
  OPPERF_SKIP_ON_GPU("SIMD targets are the CPU's");
  std::vector<std::string> names;
  for_each_simd_target([&] {
    names.push_back(impl_of("exp", {vector({1})}));
    EXPECT_EQ(impl_of("exp", {vector({1}, DType::float16)}), names.back() + " via float32");
  });
  EXPECT_EQ(names[0], "portable");
  EXPECT_EQ(std::adjacent_find(names.begin(), names.end()), names.end());
  EXPECT_EQ(impl_of("exp", {vector({1}, DType::float64)}), "plain");
}

}  // namespace
}  // namespace opperf::test
