#include <cmath>

#include "runtime/autograd.h"
#include "runtime/registry.h"
#include "tests/support/hard_inputs.h"

namespace opperf::test {
namespace {

struct Variant {
  std::string op;
  ParamStrings params;

  ParamStrings along(const std::string& axes) const {
    ParamStrings all = params;
    all.emplace_back(op == "moments" ? "axes" : "axis", axes);
    return all;
  }
};

std::vector<Variant> variants() {
  return {{"sum"}, {"mean"}, {"nansum"}, {"prod"},    {"nanprod"},
          {"max"}, {"min"},  {"norm"},   {"moments"}, {"norm", {{"ord", "1"}}}};
}

Array small(DType dtype = DType::float32) { return array({2, 3}, {1, 2, 3, 4, -5, 6}, dtype); }

// Expected values are MXNet 1.9.1's, unless a comment says otherwise.
TEST(Reduction, AxesDecideTheShape) {
  struct Row {
    ParamStrings params;
    Shape shape;
    Values values;
  };
  const std::vector<Row> rows = {
      {{}, {1}, {11}},
      {{{"axis", "()"}}, {1}, {11}},
      {{{"axis", "(1,0)"}}, {1}, {11}},
      {{{"exclude", "true"}}, {1}, {11}},
      {{{"keepdims", "true"}}, {1, 1}, {11}},
      {{{"axis", "0"}}, {3}, {5, -3, 9}},
      {{{"axis", "-1"}, {"keepdims", "true"}}, {2, 1}, {6, 5}},
      {{{"axis", "0"}, {"exclude", "true"}}, {2}, {6, 5}},
      {{{"axis", "(0,1)"}, {"exclude", "true"}}, {2, 3}, {1, 2, 3, 4, -5, 6}}};
  for (const DType dtype : {DType::float32, DType::float64, DType::int32}) {
    for (const Row& row : rows) {
      const Array sum = run("sum_axis", {small(dtype)}, row.params);
      EXPECT_EQ(sum.type(), TensorType({row.shape, dtype}));
      EXPECT_EQ(sum.values(), row.values);
    }
  }
}

TEST(Reduction, NanInfinityAndTies) {
  struct Row {
    Variant variant;
    Values value, gradient;
  };
  const std::vector<Row> rows = {
      {{"sum"}, {kNan, 3, kInf}, Values(9, 1)},
      {{"mean"}, {kNan, 1, kInf}, Values(9, 1.0 / 3)},
      {{"prod"}, {kNan, -27, kInf}, {kNan, kNan, kNan, -9, -9, 9, kNan, kInf, kInf}},
      {{"nanprod"}, {3, -27, kInf}, {3, 0, 1, -9, -9, 9, kNan, kInf, kInf}},
      {{"max"}, {kNan, 3, kInf}, {0, 0, 0, 1, 1, 0, 1, 0, 0}},
      {{"min"}, {kNan, -3, 1}, {0, 0, 0, 0, 0, 1, 0, 1, 0}},
      {{"norm"},
       {kNan, 5.1961524, kInf},
       {kNan, kNan, kNan, 0.5773503, 0.5773503, -0.5773503, kNan, 0, 0}},
      // In these two, MXNet's compensated sum turns the infinity into NaN.
      {{"nansum"}, {4, 3, kInf}, {1, 0, 1, 1, 1, 1, 1, 1, 1}},
      {{"norm", {{"ord", "1"}}}, {kNan, 9, kInf}, {1, 0, 1, 1, 1, -1, 1, 1, 1}}};
  for_each_simd_target([&] {
    for (const DType dtype : {DType::float32, DType::float64}) {
      const Array data = array({3, 3}, {1, kNan, 3, 3, 3, -3, kInf, 1, 2}, dtype);
      for (const auto& [variant, value, gradient] : rows) {
        SCOPED_TRACE(variant.op);
        EXPECT_TRUE(near(run(variant.op, {data}, variant.along("1")).values(), value));
        EXPECT_TRUE(near(gradients(variant.op, {data}, variant.along("1"))[0], gradient));
      }
    }
  });
}

// 1 + 2^-30 to the 2^16th, by Python's decimal module. A plain product is 31 ulps off.
TEST(Reduction, TheErrorOfAFloat64ProductDoesNotGrowWithItsFactors) {
  const Array factors = vector(Values(1 << 16, 1 + 0x1p-30), DType::float64);
  EXPECT_TRUE(near(run("prod", {factors}).values(), {1.0000610370189047}, 3e-16));
}

// MXNet divides 0 by 0 in these.
TEST(Reduction, GradientsAtZeroAreNumbers) {
  const Array data = array({3, 3}, {0, 2, 3, 0, 0, 3, 0, 0, 0});
  EXPECT_EQ(gradients("prod", {data}, {{"axis", "1"}})[0], Values({6, 0, 0, 0, 0, 0, 0, 0, 0}));
  EXPECT_TRUE(near(gradients("norm", {data}, {{"axis", "1"}})[0],
                   {0, 0.5547002, 0.8320503, 0, 0, 1, 0, 0, 0}));
}

TEST(Reduction, IntegersWrapAndTruncate) {
  const Values values = {100, 100, 3, -7, 2, 1};
  const std::vector<std::tuple<std::string, Values, Values>> rows = {
      {"sum", {203, -4}, {-53, -4}},     {"nansum", {203, -4}, {-53, -4}},
      {"prod", {30000, -14}, {48, -14}}, {"nanprod", {30000, -14}, {48, -14}},
      {"max", {100, 2}, {100, 2}},       {"min", {3, -7}, {3, -7}},
      {"norm", {141, 7}, {-115, 7}},     {"mean", {67, -1}, {67, -1}}};  // MXNet's int8: -17
  for (const auto& [op, wide, narrow] : rows) {
    EXPECT_EQ(run(op, {array({2, 3}, values, DType::int32)}, {{"axis", "1"}}).values(), wide) << op;
    EXPECT_EQ(run(op, {array({2, 3}, values, DType::int8)}, {{"axis", "1"}}).values(), narrow)
        << op;
  }
  const Array cancelling = vector({0x1p60, 1, -0x1p60}, DType::int64);
  EXPECT_EQ(run("sum", {cancelling}).values(), Values({1}));
  EXPECT_EQ(run("cumsum", {cancelling}).values().back(), 1);
}

TEST(Reduction, NormKeepsItsRangeAndTakesADType) {
  for (const auto& [dtype, unit] : {std::pair{DType::float32, 1e30},
                                    {DType::float32, 1e-30},
                                    {DType::float64, 1e200},
                                    {DType::float64, 1e-200}}) {
    const Array data = vector({3 * unit, 4 * unit}, dtype);
    EXPECT_NEAR(run("norm", {data}).values()[0] / unit, 5, 1e-6);
    EXPECT_TRUE(near(gradients("norm", {data})[0], {0.6, 0.8}));
  }
  const Array real = run("norm", {small(DType::int32)}, {{"out_dtype", "float64"}});
  EXPECT_EQ(real.dtype(), DType::float64);
  EXPECT_TRUE(near(real.values(), {9.5393920}));
}

TEST(Reduction, MomentsAndTheGradientOfBoth) {
  const Array data = small().copy_to(device_for(Registry::global().at("moments")));
  const Array gradient = autograd::attach_gradient(data);
  const autograd::Record record;
  const std::vector<Array> moments = invoke("moments", {data}, {{"axes", "(0,)"}});
  autograd::backward(moments);
  EXPECT_EQ(moments[0].values(), Values({2.5, -1.5, 4.5}));
  EXPECT_EQ(moments[1].values(), Values({2.25, 12.25, 2.25}));
  EXPECT_EQ(gradient.values(), Values({-1, 4, -1, 2, -3, 2}));
}

TEST(Reduction, VarianceSurvivesALargeMean) {
  Values values(50000, 16e6);
  for (size_t i = 0; i < values.size(); i += 2) values[i] += 2;
  EXPECT_TRUE(near(run_all("moments", {vector(values)})[1].values(), {1}));
}

TEST(Reduction, CumsumFlattensAndCastsItsTerms) {
  EXPECT_EQ(run("cumsum", {small()}).shape(), Shape({6}));
  EXPECT_EQ(run("cumsum", {small()}).values(), Values({1, 3, 6, 10, 5, 11}));
  EXPECT_EQ(gradients("cumsum", {small()})[0], Values({6, 5, 4, 3, 2, 1}));
  EXPECT_EQ(run("cumsum", {small()}, {{"axis", "0"}}).values(), Values({1, 2, 3, 5, -3, 9}));
  EXPECT_EQ(run("cumsum", {vector({0.6, 0.6, 1.6})}, {{"dtype", "int32"}}).values(),
            Values({0, 0, 1}));
  const Array bytes = vector({100, 100}, DType::int8);
  EXPECT_EQ(run("cumsum", {bytes}).values(), Values({100, -56}));
  EXPECT_EQ(run("cumsum", {bytes}, {{"dtype", "float32"}}).values(), Values({100, 200}));
}

TEST(Reduction, EmptyAxesGiveTheIdentity) {
  const Array empty = array({0, 2}, {});
  for (const auto& [op, value] :
       {std::pair{"sum", 0.0}, {"mean", kNan}, {"prod", 1.0}, {"nanprod", 1.0}, {"norm", 0.0}}) {
    EXPECT_TRUE(near(run(op, {empty}, {{"axis", "0"}}).values(), {value, value})) << op;
  }
  EXPECT_EQ(run("mean", {array({0}, {}, DType::int32)}).values(), Values({0}));
  EXPECT_EQ(run("max", {empty}, {{"axis", "1"}}).shape(), Shape({0}));
  EXPECT_EQ(run("cumsum", {empty}).shape(), Shape({0}));
  EXPECT_TRUE(fails_with([&] { run("max", {empty}); }, "max: data has shape 0x2, so the reduced"));
}

TEST(Reduction, BadParametersAreNamed) {
  const std::vector<std::pair<Variant, std::string>> rows = {
      {{"sum", {{"axis", "2"}}}, "sum: axis 2 is out of range for shape 2x3"},
      {{"sum", {{"axis", "(1,-1)"}}}, "the axes (1,-1) name axis 1 twice"},
      {{"cumsum", {{"axis", "-3"}}}, "cumsum: axis -3 is out of range"},
      {{"cumsum", {{"dtype", "bool"}}}, "dtype is bool"},
      {{"norm", {{"ord", "3"}}}, "ord"}};
  for (const auto& row : rows) {
    EXPECT_TRUE(fails_with([&] { run(row.first.op, {small()}, row.first.params); }, row.second));
  }
}

TEST(Reduction, GradientsMatchFiniteDifferences) {
  for (const Variant& variant : variants()) {
    for (const char* axes : {"None", "1", "(0,2)"}) {
      EXPECT_TRUE(gradient_matches_differences(variant.op, {{2, 3, 4}}, variant.along(axes)));
    }
  }
  for (const char* axis : {"None", "0", "1", "-1"}) {
    EXPECT_TRUE(gradient_matches_differences("cumsum", {{2, 3, 4}}, {{"axis", axis}}));
  }
}

testing::AssertionResult matches(const Variant& variant, const Shape& shape,
                                 const std::string& axes) {
  const ParamStrings params = variant.along(axes);
  return matches_reference(variant.op, inputs_for(variant.op, {shape}, params), params)
         << " along " << axes;
}

TEST(Reduction, EverySimdTargetMatchesTheReferenceOnAwkwardLengths) {
  std::vector<Variant> all = variants();
  all.push_back({"cumsum"});
  for (const Variant& variant : all) {
    for (const Shape& shape : {Shape{1, 1}, Shape{131, 1}, Shape{259, 3}, Shape{133, 7},
                               Shape{19, 17}, Shape{531, 12}, Shape{9, 67}, Shape{3, 1031}}) {
      for (const char* axes : {"0", "1", "None"}) EXPECT_TRUE(matches(variant, shape, axes));
    }
  }
}

TEST(Reduction, ThreadsShareGroupsOrMembers) {
  for (const Variant& variant : {Variant{"sum"}, {"max"}, {"nanprod"}, {"moments"}, {"cumsum"}}) {
    for (const Shape& shape : {Shape{3, 11003}, Shape{6701, 5}, Shape{259, 131}}) {
      for (const char* axes : {"0", "1"}) EXPECT_TRUE(matches(variant, shape, axes));
    }
    EXPECT_TRUE(matches(variant, {33001}, "None"));
  }
}

TEST(Reduction, EveryPatternOfAxesMatchesTheReference) {
  for (int pattern = 1; pattern < 16; ++pattern) {
    std::vector<int> axes;
    for (int axis = 0; axis < 4; ++axis) {
      if (((pattern >> axis) & 1) != 0) axes.push_back(axis);
    }
    for (const Shape& shape : {Shape{3, 4, 5, 3}, Shape{7, 3, 131, 13}}) {
      EXPECT_TRUE(matches({"moments"}, shape, cat("(", join(axes, ","), ")")));
    }
  }
  EXPECT_TRUE(matches({"cumsum"}, {7, 131, 39}, "1"));
}

TEST(Reduction, HardInputsMatchTheReference) {
  std::vector<Variant> all = variants();
  all.push_back({"cumsum"});
  for (const Variant& variant : all) {
    for (const char* axes : {"0", "1", "None"}) {
      const ParamStrings params = variant.along(axes);
      const std::vector<Array> inputs = inputs_for(variant.op, {{10, 37}}, params);
      for (const double special : {kNan, kInf, -kInf, 0.0}) {
        EXPECT_TRUE(matches_reference(variant.op, sprinkled(inputs, special), params)) << special;
      }
      EXPECT_TRUE(matches_reference(variant.op, rescaled(inputs, 1e4), params));
    }
  }
}

TEST(Reduction, HalvesAreTotalledInFloat32) {
  for (const Variant& variant : variants()) {
    const ParamStrings params = variant.along("1");
    for (const auto& [dtype, ulp] :
         {std::pair{DType::float16, 0x1p-10}, {DType::bfloat16, 0x1p-7}}) {
      const std::vector<Array> inputs = inputs_for(variant.op, {{3, 3001}}, params, dtype);
      EXPECT_TRUE(matches_reference(variant.op, inputs, params, 2 * ulp));
      if (tests_gpu()) continue;
      EXPECT_TRUE(impl_of(variant.op, inputs, params).ends_with(" via float32"));
    }
  }
}

TEST(Reduction, TenMillionTermsStayWithinAFewUlps) {
  constexpr int64_t kCount = 10'000'000;
  for (const auto& [shape, axis] : {std::pair{Shape{kCount}, "0"},
                                    {Shape{kCount / 2, 2}, "0"},
                                    {Shape{kCount / 64, 64}, "0"}}) {
    const Array data(TensorType{shape});
    std::fill_n(data.tensor().as<float>(), kCount, 0.1F);
    const double expected = double{0.1F} * static_cast<double>(shape[0]);
    const ParamStrings params = {{"axis", axis}};
    for_each_simd_target([&] {
      EXPECT_TRUE(near({run("sum", {data}, params).values()[0]}, {expected}, 4 * 0x1p-23));
    });
  }
}

TEST(Reduction, AMillionFactorsStayInRangeAndWithinAnUlp) {
  const std::vector<Array> inputs = inputs_for("prod", {{1000, 1000}});
  double product = 1;
  for (const double factor : inputs[0].values()) product *= factor;
  EXPECT_LT(std::abs(std::log(product)), 3);
  for_each_simd_target([&] { EXPECT_NEAR(run("prod", inputs).values()[0] / product, 1, 0x1p-23); });
}

TEST(Reduction, BroadcastGradientsAreSummedInEveryDType) {
  for (const auto& [dtype, tolerance] :
       {std::pair{DType::float32, 1e-5}, {DType::float16, 0x1p-10}, {DType::float64, 0.0}}) {
    for (const Shape& stretched : {Shape{67}, Shape{9, 1, 1}, Shape{61, 1}, Shape{1}}) {
      const std::vector<Array> inputs =
          inputs_for("broadcast_add", {{9, 61, 67}, stretched}, {}, dtype);
      EXPECT_TRUE(matches_reference("broadcast_add", inputs, {}, tolerance));
    }
  }
}

TEST(Reduction, OnlyAKeptFirstAxisIsABatch) {
  for (const char* name : {"sum", "norm", "cumsum"}) {
    const OpDef& op = Registry::global().at(name);
    const std::vector<Array> inputs = {small()};
    for (const auto& [axis, batched] : {std::pair{"1", true}, {"0", false}, {"None", false}}) {
      EXPECT_EQ(op.batched(*plan_call(op, inputs, {{"axis", axis}})).contains(0), batched) << name;
    }
  }
}

TEST(Reduction, ASumOfLargeValuesOverflowsOnlyIfItsResultDoes) {
  const Array large = array({100, 100}, Values(10'000, 3e38));
  for (const char* axis : {"0", "1"})
    EXPECT_TRUE(near(run("mean", {large}, {{"axis", axis}}).values(), Values(100, 3e38))) << axis;
  EXPECT_TRUE(near(run("mean", {large}).values(), {3e38}));
  EXPECT_TRUE(near(run("Pooling", {array({1, 1, 100, 100}, large.values())},
                       {{"pool_type", "avg"}, {"global_pool", "true"}})
                       .values(),
                   {3e38}));
  EXPECT_EQ(run("sum", {large}).values(), Values({kInf}));
  Values cancelling(1024, 0x1p127);
  std::fill(cancelling.begin() + 512, cancelling.end(), -0x1p127);
  EXPECT_EQ(run("sum", {vector(cancelling)}).values(), Values({0}));
}

}  // namespace
}  // namespace opperf::test
