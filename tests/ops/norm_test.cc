#include "runtime/autograd.h"
#include "runtime/registry.h"
#include "tests/support/device.h"
#include "tests/support/hard_inputs.h"

namespace opperf::test {
namespace {

std::vector<Array> batch_inputs(DType dtype = DType::float32) {
  return {array({3, 2}, {1, 2, 3, 6, 8, -2}, dtype), vector({2, 3}, dtype),
          vector({0.5, -1}, dtype), vector({1, 2}, dtype), vector({4, 9}, dtype)};
}

std::vector<Array> layer_inputs(DType dtype = DType::float32) {
  return {array({2, 3}, {1, 2, 3, 4, -5, 6}, dtype), vector({2, 3, 4}, dtype),
          vector({0.5, -1, 0}, dtype)};
}

/// For calls that autograd records, which run where their operands are.
std::vector<Array> placed_for(std::string_view op, const std::vector<Array>& arrays) {
  return placed(arrays, device_for(Registry::global().at(op)));
}

/// Compares the three outputs, the three gradients and then any moving statistics.
void expect_results(const char* op, const std::vector<Array>& given, ParamStrings params,
                    bool training, const std::vector<Values>& expected) {
  const std::vector<Array> inputs = placed_for(op, given);
  params.emplace_back("output_mean_var", "true");
  for (size_t i = 0; i < 3; ++i) autograd::attach_gradient(inputs[i]);
  const autograd::Record record(training);
  std::vector<Array> results = invoke(op, inputs, params);
  autograd::backward(
      {results[0]},
      placed_for(op, {array(inputs[0].shape(), {1, 2, 3, 5, -1, 4}, inputs[0].dtype())}));
  for (size_t i = 0; i < inputs.size(); ++i) {
    results.push_back(i < 3 ? autograd::gradient_of(inputs[i]) : inputs[i]);
  }
  ASSERT_EQ(results.size(), expected.size());
  for (size_t i = 0; i < results.size(); ++i) {
    EXPECT_TRUE(near(results[i].values(), expected[i])) << "result " << i;
  }
}

// The expected values of the first three tests are MXNet 1.9.1's.
TEST(BatchNorm, TrainingUsesTheBatchAndMovesTheStatistics) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    expect_results("BatchNorm", batch_inputs(dtype), {}, true,
                   {{-0.5189905, -1, 0.1603365, 0.2246875, 1.8586541, -2.2246875},
                    {4, 2},
                    {0.3396635, 0.3061719},
                    {-0.3918742, -0.5102864, 0.5487023, 0.2551576, -0.1568281, 0.2551289},
                    {0, 0},
                    {3, 11},
                    {1.3, 2},
                    {4.4666668, 9.1666667}});
    expect_results("BatchNorm", batch_inputs(dtype), {{"fix_gamma", "false"}}, true,
                   {{-1.5379811, -1, -0.179327, 2.6740624, 3.2173081, -4.6740624},
                    {4, 2},
                    {0.3396635, 0.3061719},
                    {-0.7837484, -1.5308593, 1.0974046, 0.7654727, -0.3136561, 0.7653866},
                    {-3.3966351, 1.2246875},
                    {3, 11},
                    {1.3, 2},
                    {4.4666668, 9.1666667}});
  }
}

TEST(BatchNorm, InferenceAndGlobalStatsUseTheMovingStatistics) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const bool training : {false, true}) {
      expect_results("BatchNorm", batch_inputs(dtype),
                     {{"fix_gamma", "false"}, {"use_global_stats", training ? "true" : "false"}},
                     training,
                     {{0.5, -1, 2.49975, 2.9997778, 7.4991252, -4.9997778},
                      {1, 2},
                      {0.4999375, 0.3333148},
                      {0.999875, 1.9998889, 2.9996251, 4.9997222, -0.999875, 3.9997778},
                      {-0.4999375, 1.3332593},
                      {3, 11},
                      {1, 2},
                      {4, 9}});
    }
  }
}

TEST(LayerNorm, ValuesStatisticsAndGradients) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    expect_results("LayerNorm", layer_inputs(dtype), {}, true,
                   {{-1.9494712, -1, 4.8989425, 1.4754261, -5.180397, 3.6230109},
                    {2, 1.6666666},
                    {0.8165027, 4.7842345},
                    {0.4081531, -0.8164907, 0.4083371, -0.3125149, 0.0568199, 0.2556947},
                    {1.2138296, 1.3934656, 7.2972174},
                    {6, 1, 7}});
  }
  EXPECT_EQ(invoke("LayerNorm", layer_inputs(), {{"output_mean_var", "true"}})[2].shape(),
            Shape({2, 1}));
}

/// Each operator with each way of computing it.
std::vector<std::pair<std::string, ParamStrings>> variants(const std::string& axis) {
  return {{"BatchNorm", {{"axis", axis}, {"fix_gamma", "false"}}},
          {"BatchNorm", {{"axis", axis}, {"use_global_stats", "true"}}},
          {"LayerNorm", {{"axis", axis}}}};
}

TEST(Norm, StatisticsAreHiddenByDefault) {
  EXPECT_EQ(invoke("BatchNorm", batch_inputs()).size(), 1);
  EXPECT_EQ(invoke("LayerNorm", layer_inputs()).size(), 1);
}

TEST(Norm, GradientsMatchFiniteDifferences) {
  for (const char* axis : {"0", "1", "-1"}) {
    for (const auto& [op, params] : variants(axis)) {
      EXPECT_TRUE(gradient_matches_differences(op, {{3, 4, 5}}, params));
    }
  }
}

TEST(Norm, EverySimdTargetMatchesTheReference) {
  for (const Shape& shape : {Shape{131, 5, 5}, Shape{7, 19, 17}, Shape{5, 7, 1031}}) {
    for (const char* axis : {"0", "1", "2"}) {
      for (const auto& [op, params] : variants(axis)) {
        EXPECT_TRUE(matches_reference(op, inputs_for(op, {shape}, params), params)) << axis;
      }
    }
  }
  EXPECT_TRUE(matches_reference("BatchNorm", inputs_for("BatchNorm", {{4, 33, 17, 15}})));
  EXPECT_TRUE(matches_reference("LayerNorm", inputs_for("LayerNorm", {{3, 11003}})));
  EXPECT_TRUE(matches_reference("LayerNorm", inputs_for("LayerNorm", {{37, 1}})));
}

// A GPU's block takes several rows in turn, with and without room for the next one, or has no room
// for a single row.
TEST(Norm, ManyRowsAndLongRowsMatchTheReference) {
  for (const Shape& shape : {Shape{1201, 40}, Shape{9, 8192}, Shape{5, 12000}, Shape{2, 58000}})
    EXPECT_TRUE(matches_reference("LayerNorm", inputs_for("LayerNorm", {shape}))) << shape[1];
  EXPECT_TRUE(matches_reference(
      "LayerNorm", inputs_for("LayerNorm", {{2, 20000}}, {}, DType::float16), {}, 0x1p-8));
  EXPECT_TRUE(matches_reference("rms_norm", inputs_for("rms_norm", {{2, 15001}})));
  const ParamStrings own = {{"cudnn_off", "true"}, {"fix_gamma", "false"}};
  EXPECT_TRUE(
      matches_reference("BatchNorm", inputs_for("BatchNorm", {{3, 2, 140, 140}}, own), own));
}

TEST(Norm, HardInputsMatchTheReference) {
  for (const char* axis : {"1", "2"}) {
    for (const auto& [op, params] : variants(axis)) {
      const std::vector<Array> inputs = inputs_for(op, {{5, 11, 37}}, params);
      for (const double special : {kNan, kInf, -kInf}) {
        EXPECT_TRUE(matches_reference(op, sprinkled(inputs, special), params)) << special;
      }
      EXPECT_TRUE(matches_reference(op, rescaled(inputs, 1e4), params));
    }
  }
}

TEST(Norm, ALargeMeanCostsTheOutputNoAccuracy) {
  const autograd::Record training;
  for (const char* op : {"BatchNorm", "LayerNorm"}) {
    for (const char* axis : {"1", "2"}) {
      const ParamStrings params = {{"axis", axis}};
      const std::vector<Array> far = rescaled(inputs_for(op, {{5, 11, 37}}, params), 1, 1e6);
      const Values expected = run(op, rescaled(far, 1, -1e6), params).values();
      for_each_simd_target(
          [&] { EXPECT_TRUE(near(run(op, placed_for(op, far), params).values(), expected)); });
    }
  }
}

TEST(Norm, EachGradientCanBeAskedForAlone) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const char* axis : {"1", "2"}) {
      for (const auto& [op, params] : variants(axis)) {
        const Array out_grad = random_array({{3, 5, 19}, dtype});
        const std::vector<Values> all =
            gradients(op, inputs_for(op, {out_grad.shape()}, params, dtype), params, out_grad);
        for (size_t wanted = 0; wanted < 3; ++wanted) {
          const std::vector<Array> inputs =
              placed_for(op, inputs_for(op, {out_grad.shape()}, params, dtype));
          const Array gradient = autograd::attach_gradient(inputs[wanted]);
          const autograd::Record record;
          autograd::backward({run(op, inputs, params)}, placed_for(op, {out_grad}));
          EXPECT_EQ(gradient.values(), all[wanted]) << op;
        }
      }
    }
  }
}

TEST(Norm, HalvesAreComputedInFloat32) {
  for (const auto& [op, params] : variants("1")) {
    for (const auto& [dtype, ulp] :
         {std::pair{DType::float16, 0x1p-10}, {DType::bfloat16, 0x1p-7}}) {
      EXPECT_TRUE(
          matches_reference(op, inputs_for(op, {{9, 301}}, params, dtype), params, 4 * ulp));
    }
  }
  std::vector<Array> mixed = batch_inputs();
  mixed[0] = batch_inputs(DType::float16)[0];
  const std::vector<Array> outputs = run_all("BatchNorm", mixed, {{"output_mean_var", "true"}});
  EXPECT_EQ(outputs[0].dtype(), DType::float16);
  EXPECT_EQ(outputs[1].dtype(), DType::float32);
  EXPECT_TRUE(matches_reference("BatchNorm", mixed, {}, 0x1p-10));
}

TEST(LayerNorm, NoRowsGiveZeroGradients) {
  std::vector<Array> inputs = layer_inputs();
  inputs[0] = array({0, 3}, {});
  EXPECT_EQ(gradients("LayerNorm", inputs)[1], Values({0, 0, 0}));
}

TEST(Norm, BadRequestsAreNamed) {
  const auto refuses = [](const char* op, const std::vector<Array>& inputs,
                          const ParamStrings& params, const char* message) {
    return fails_with([&] { run(op, inputs, params); }, message);
  };
  std::vector<Array> inputs = batch_inputs();
  EXPECT_TRUE(refuses("BatchNorm", inputs, {{"axis", "0"}},
                      "gamma has shape 2, but data 3x2 with axis=0 needs 3"));
  EXPECT_TRUE(refuses("BatchNorm", inputs, {{"axis", "2"}}, "axis 2 is out of range"));
  EXPECT_TRUE(refuses("BatchNorm", inputs, {{"max_calib_range", "1"}}, "max_calib_range is for"));
  inputs[4] = vector({1, 1}, DType::float64);
  EXPECT_TRUE(refuses("BatchNorm", inputs, {}, "moving_var is float64"));
  inputs[0] = array({0, 2}, {});
  EXPECT_TRUE(refuses("BatchNorm", inputs, {}, "data has shape 0x2, so its channels have no"));
  EXPECT_TRUE(refuses("LayerNorm", layer_inputs(), {{"axis", "0"}}, "gamma has shape 3"));
  EXPECT_TRUE(refuses("LayerNorm", {array({2, 0}, {}), vector({}), vector({})}, {},
                      "axis -1 has no elements"));
}

TEST(Norms, AGradientDoesNotSufferFromALargeMean) {
  OPPERF_SKIP_ON_GPU("its kernels subtract the mean that float32 has stored");
  const Shape shape = {3, 2, 9};
  const Array out_grad = random_array({shape}, Domain::uniform(0.5, 1.5), 2);
  for (const char* op : {"LayerNorm", "InstanceNorm", "GroupNorm", "BatchNorm"}) {
    std::vector<Array> in = inputs_for(op, {shape});
    // Multiples of 2^-10, so that adding 10,000 to them is exact.
    Values values = random_array({shape}, Domain::indices(0, 30)).values();
    for (double& value : values) value /= 1024;
    in[0] = array(shape, values);
    const Values expected = gradients(op, in, {}, out_grad)[0];
    for (double& value : values) value += 10'000;
    in[0] = array(shape, values);
    EXPECT_TRUE(near(gradients(op, in, {}, out_grad)[0], expected, 1e-4)) << op;
  }
}

}  // namespace
}  // namespace opperf::test
