#include "tests/support/hard_inputs.h"

namespace opperf::test {
namespace {

constexpr std::array kOperators = {"softmax", "log_softmax", "softmin"};

Array scores(DType dtype = DType::float32) { return array({2, 3}, {1, 2, 3, 4, -5, 6}, dtype); }
Array out_grad(DType dtype) { return array({2, 3}, {1, 2, 3, 4, 6, 8}, dtype); }

/// Compares each pass with float64 on the same operands. `matches_reference` would also count what
/// the gradient loses because the output was rounded, which is much in 16 bits and in subnormals.
void expect_passes_match_float64(const std::string& op, const Array& data,
                                 const ParamStrings& params, double tolerance) {
  const auto wide = [](const Array& a) { return array(a.shape(), a.values(), DType::float64); };
  const Array g = random_array(data.type(), Domain::uniform(-1, 2));
  for_each_simd_target([&] {
    const Array y = run(op, {data}, params);
    EXPECT_TRUE(near(y.values(), run(op, {wide(data)}, params).values(), tolerance)) << op;
    EXPECT_TRUE(near(run("_backward_" + op, {g, data, y}, params).values(),
                     run("_backward_" + op, {wide(g), wide(data), wide(y)}, params).values(),
                     tolerance))
        << op;
  });
}

// The expected values of the first two tests are MXNet 1.9.1's.
TEST(Softmax, ValuesAndGradientsWithATemperature) {
  const std::vector<std::tuple<std::string, Values, Values>> rows = {
      {"softmax",
       {0.1824255, 0.9706877, 0.1824255, 0.8175744, 0.0293122, 0.8175744},
       {-0.2237197, -0.056906, -0.3728661, 0.2237197, 0.056906, 0.3728663}},
      {"log_softmax",
       {-1.7014134, -0.0297504, -1.7014134, -0.2014133, -3.5297503, -0.2014133},
       {0.0439363, -2.882751, 0.4966598, -0.043936, 2.882751, -0.4966593}},
      {"softmin",
       {0.8175744, 0.0293122, 0.8175744, 0.1824255, 0.9706877, 0.1824255},
       {0.2237196, 0.056906, 0.3728661, -0.2237197, -0.0569063, -0.3728661}}};
  const ParamStrings params = {{"axis", "0"}, {"temperature", "2"}};
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const auto& [op, value, gradient] : rows) {
      EXPECT_TRUE(near(run(op, {scores(dtype)}, params).values(), value)) << op;
      EXPECT_TRUE(near(gradients(op, {scores(dtype)}, params, out_grad(dtype))[0], gradient)) << op;
    }
  }
}

TEST(Softmax, ElementsBeyondALengthAreZero) {
  const ParamStrings params = {{"use_length", "true"}};
  for (const DType dtype : {DType::float32, DType::float64}) {
    const std::vector<Array> in = {scores(dtype), vector({2, 0}, DType::int64)};
    EXPECT_TRUE(near(run("softmax", in, params).values(), {0.2689414, 0.7310586, 0, 0, 0, 0}));
    EXPECT_TRUE(near(gradients("softmax", in, params, out_grad(dtype))[0],
                     {-0.1966119, 0.1966119, 0, 0, 0, 0}));
  }
  const Array by_column = run("softmax", {scores(), vector({1, 2, 0}, DType::int32)},
                              {{"use_length", "true"}, {"axis", "0"}});
  EXPECT_TRUE(near(by_column.values(), {1, 0.999089, 0, 0, 0.0009111, 0}));
}

TEST(Softmax, LengthsAreClippedToTheAxis) {
  const Array clipped =
      run("softmax", {scores(), vector({99, -1}, DType::int32)}, {{"use_length", "true"}});
  EXPECT_TRUE(near(clipped.values(), {0.0900306, 0.2447285, 0.665241, 0, 0, 0}));
}

TEST(Softmax, MinusInfinityMasksAndOtherSpecialValuesSpoilTheLine) {
  const Array data = array({4, 2}, {1, -kInf, 1, kInf, 1, kNan, -kInf, -kInf});
  EXPECT_TRUE(near(run("softmax", {data}).values(), {1, 0, kNan, kNan, kNan, kNan, kNan, kNan}));
  EXPECT_TRUE(
      near(run("log_softmax", {data}).values(), {0, -kInf, kNan, kNan, kNan, kNan, kNan, kNan}));
}

TEST(Softmax, GradientsMatchFiniteDifferences) {
  for (const char* op : kOperators) {
    for (const char* axis : {"0", "1", "-1"}) {
      EXPECT_TRUE(
          gradient_matches_differences(op, {{2, 3, 4}}, {{"axis", axis}, {"temperature", "-0.7"}}));
    }
  }
  EXPECT_TRUE(gradient_matches_differences("softmax", {{3, 5}}, {{"use_length", "true"}}));
}

TEST(Softmax, EverySimdTargetMatchesTheReference) {
  for (const char* op : kOperators) {
    for (const Shape& shape :
         {Shape{131, 1}, Shape{259, 3}, Shape{70, 5}, Shape{19, 17}, Shape{41, 32}, Shape{41, 33},
          Shape{5, 9, 67}, Shape{3, 11003}, Shape{259, 131}}) {
      for (const char* axis : {"-2", "-1"}) {
        const ParamStrings params = {{"axis", axis}, {"temperature", "1.5"}};
        EXPECT_TRUE(matches_reference(op, inputs_for(op, {shape}, params), params)) << axis;
      }
    }
  }
  for (const char* axis : {"1", "2"}) {
    const ParamStrings params = {{"axis", axis}, {"use_length", "true"}};
    EXPECT_TRUE(matches_reference("softmax", inputs_for("softmax", {{5, 9, 67}}, params), params));
  }
}

TEST(Softmax, LinesBeyondTheSharedMemoryOfAGpuMatchTheReference) {
  EXPECT_TRUE(matches_reference("softmax", inputs_for("softmax", {{2, 58000}})));
  EXPECT_TRUE(
      matches_reference("masked_log_softmax", inputs_for("masked_log_softmax", {{1, 58001}})));
}

TEST(Softmax, HardInputsMatchTheReference) {
  for (const char* op : kOperators) {
    for (const char* axis : {"0", "1"}) {
      const ParamStrings params = {{"axis", axis}};
      const std::vector<Array> inputs = inputs_for(op, {{100, 37}}, params);
      for (const double special : {kNan, kInf, -kInf}) {
        EXPECT_TRUE(matches_reference(op, sprinkled(inputs, special), params)) << special;
      }
      EXPECT_TRUE(matches_reference(op, rescaled(inputs, 1e2), params));
      expect_passes_match_float64(op, rescaled(inputs, 1e4)[0], params, 1e-6);
      EXPECT_TRUE(matches_reference(op, rescaled(inputs, 1, 1e4), params));
    }
  }
}

TEST(Softmax, TheGradientOfANearlyCertainClassKeepsItsDigits) {
  for (const int64_t classes : {10, 100}) {
    Values scores(classes, 0);
    scores[3] = 16;
    const Array data = array({1, classes}, scores);
    const Array g = random_array(data.type(), Domain::uniform(-1, 2));
    const Values heads = g.values();
    for_each_simd_target([&] {
      const Array y = run("softmax", {data});
      const Values shares = y.values();
      double exact = 0;
      for (int64_t i = 0; i < classes; ++i) exact += shares[3] * shares[i] * (heads[3] - heads[i]);
      EXPECT_NEAR(run("_backward_softmax", {g, data, y}).values()[3], exact,
                  1e-5 * std::abs(exact));
    });
  }
}

TEST(Softmax, HalvesAndOtherResultDTypes) {
  for (const char* op : kOperators) {
    expect_passes_match_float64(op, random_array({{7, 301}, DType::float16}), {}, 0x1p-10);
    expect_passes_match_float64(op, random_array({{7, 301}, DType::bfloat16}), {}, 0x1p-7);
    for (const DType dtype : {DType::float32, DType::float64}) {
      const ParamStrings params = {{"dtype", to_text(dtype)}};
      const Array result = run(op, {scores(DType::float16)}, params);
      EXPECT_EQ(result.dtype(), dtype);
      EXPECT_TRUE(near(result.values(), run(op, {scores(DType::float64)}).values()));
    }
  }
}

TEST(Softmax, EmptyDataGivesAnEmptyResult) {
  EXPECT_EQ(run("softmax", {array({2, 0}, {})}).shape(), Shape({2, 0}));
}

TEST(Softmax, BadRequestsAreNamed) {
  const auto refuses = [](const char* op, const std::vector<Array>& inputs,
                          const ParamStrings& params, const char* message) {
    return fails_with([&] { run(op, inputs, params); }, message);
  };
  const ParamStrings masked = {{"use_length", "true"}};
  EXPECT_TRUE(refuses("softmax", {scores()}, {{"axis", "2"}}, "axis 2 is out of range"));
  EXPECT_TRUE(refuses("softmax", {scores()}, {{"temperature", "0"}}, "temperature is 0"));
  EXPECT_TRUE(refuses("softmax", {scores()}, {{"dtype", "int32"}}, "dtype is int32"));
  EXPECT_TRUE(refuses("softmax", {scores(DType::int32)}, {}, "does not take int32"));
  EXPECT_TRUE(refuses("softmax", {scores(), vector({1, 1})}, masked, "length is float32"));
  EXPECT_TRUE(refuses("softmax", {scores(), vector({1}, DType::int32)}, masked,
                      "length has shape 1, but data 2x3 with axis=1 needs 2"));
  EXPECT_TRUE(refuses("log_softmax", {scores()}, masked, "use_length is not supported"));
}

}  // namespace
}  // namespace opperf::test
