// Products that read float16 and bfloat16 as they are.
#include <cmath>

#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

constexpr std::array kHalves = {DType::float16, DType::bfloat16};

/// Small whole numbers, whose sums are exact in float32 in any order.
Array whole_numbers(const Shape& shape, DType dtype, uint64_t seed) {
  Values values = random_array({shape, DType::float32}, Domain::normal(), seed).values();
  for (double& value : values) value = std::round(2 * value);
  return array(shape, values, dtype);
}

/// Both passes must give the exact result, rounded once.
void expect_exact(const char* op, const std::vector<Shape>& shapes, const std::string& settings) {
  SCOPED_TRACE(cat(op, " ", shapes[0], " ", shapes[1], " ", settings));
  const ParamStrings params = params_of(settings);
  const auto inputs_in = [&](DType dtype) {
    std::vector<Array> inputs;
    inputs.reserve(shapes.size());
    for (const Shape& shape : shapes) inputs.push_back(whole_numbers(shape, dtype, inputs.size()));
    return inputs;
  };
  const std::vector<Array> exact_inputs = inputs_in(DType::float64);
  const Array exact = run(op, exact_inputs, params);
  const std::vector<Values> exact_gradients =
      gradients(op, exact_inputs, params, whole_numbers(exact.shape(), DType::float64, 9));
  for (const DType dtype : kHalves) {
    const std::vector<Array> inputs = inputs_in(dtype);
    const Array out_grad = whole_numbers(exact.shape(), dtype, 9);
    const Values expected = array(exact.shape(), exact.values(), dtype).values();
    std::vector<Values> expected_gradients(shapes.size());
    for (size_t i = 0; i < shapes.size(); ++i)
      expected_gradients[i] = array(shapes[i], exact_gradients[i], dtype).values();
    for_each_simd_target([&] {
      EXPECT_TRUE(run(op, inputs, params).values() == expected) << impl_of(op, inputs, params);
      EXPECT_TRUE(gradients(op, inputs, params, out_grad) == expected_gradients)
          << impl_of(op, inputs, params);
    });
  }
}

TEST(HalfProduct, RoundsTheExactSumOnceInEveryLayout) {
  // Thin ones first. Then each side in turn is longer than a block, and odd or even.
  const std::vector<std::array<int64_t, 4>> sizes = {
      {1, 1, 1, 301},    {3, 1, 131, 77},   {2, 133, 1, 130}, {1, 7, 261, 300},
      {2, 9, 11, 1},     {5, 13, 10, 2},    {1, 9, 3, 1031},  {1, 19, 1031, 1058},
      {1, 1607, 17, 35}, {1, 263, 270, 34}, {3, 67, 101, 70}};
  for (const auto& [batch, m, n, k] : sizes) {
    for (const int a : {0, 1}) {
      for (const int b : {0, 1}) {
        expect_exact("batch_dot",
                     {a == 1 ? Shape{batch, k, m} : Shape{batch, m, k},
                      b == 1 ? Shape{batch, n, k} : Shape{batch, k, n}},
                     cat("transpose_a=", a, " transpose_b=", b));
      }
    }
  }
}

TEST(HalfProduct, AddsTheBiasBeforeRounding) {
  for (const auto& [m, n, k] : std::vector<std::array<int64_t, 3>>{{1, 1, 9},
                                                                   {3, 200, 130},
                                                                   {40, 1, 33},
                                                                   {20, 1001, 1100},
                                                                   {310, 290, 40},
                                                                   {6, 2, 256},
                                                                   {32, 7, 4133}}) {
    expect_exact("FullyConnected", {{m, k}, {n, k}, {n}}, cat("num_hidden=", n));
  }
}

TEST(HalfProduct, AnInfinityReachesOnlyItsOwnSums) {
  for (const DType dtype : kHalves) {
    for (const int64_t rows : {2, 20}) {
      // With an odd length, a row's last term lies beside the next row's first.
      constexpr int64_t kTerms = 33;
      Values values(rows * kTerms, 1);
      values[kTerms] = kInf;
      Values expected(rows * 40, kTerms);
      std::fill_n(expected.begin() + 40, 40, kInf);
      const std::vector<Array> inputs = {array({rows, kTerms}, values, dtype),
                                         array({40, kTerms}, Values(40 * kTerms, 1), dtype)};
      for_each_simd_target([&] {
        EXPECT_EQ(run("dot", inputs, {{"transpose_b", "1"}}).values(), expected);
      });
    }
  }
}

TEST(HalfProduct, LargeWeightsAreNotCopiedToFloat32) {
  for (const DType dtype : kHalves) {
    for (const int64_t rows : {1, 64}) {
      const ParamStrings params = {{"num_hidden", "1024"}};
      const std::string impl = impl_of(
          "FullyConnected", inputs_for("FullyConnected", {{rows, 1024}}, params, dtype), params);
      EXPECT_EQ(impl.find("via"), std::string::npos) << impl;
    }
  }
}

TEST(HalfProduct, ADecodingStepOfAttentionReadsItsCacheAsItIs) {
  constexpr const char* kOp = "scaled_dot_product_attention";
  const ParamStrings params = {{"enable_gqa", "true"}};
  for (const auto& [dtype, tolerance] :
       {std::pair(DType::float16, 2e-3), {DType::bfloat16, 2e-2}}) {
    for (const int64_t heads : {1, 2}) {
      const std::vector<Shape> shapes = {
          {1, 5 * heads, 1, 37}, {1, heads, 601, 37}, {1, heads, 601, 83}};
      EXPECT_TRUE(
          matches_reference(kOp, inputs_for(kOp, shapes, params, dtype), params, tolerance));
    }
  }
}

}  // namespace
}  // namespace opperf::test
