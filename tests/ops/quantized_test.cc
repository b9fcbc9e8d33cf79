#include "runtime/judge.h"
#include "runtime/registry.h"
#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

void expect_reference(const char* op, const std::vector<Shape>& shapes, const std::string& settings,
                      DType dtype, double tolerance = 1e-5) {
  const ParamStrings params = params_of(settings);
  EXPECT_TRUE(matches_reference(op, inputs_for(op, shapes, params, dtype), params, tolerance))
      << to_text(shapes[0]) << " " << settings << " " << to_text(dtype);
}

TEST(Quantize, RoundsTiesToEvenAndSaturates) {
  const std::vector inputs = {vector({1, 3, -5, 14, 1000, -kInf}), vector({2})};
  for_each_simd_target([&] {
    EXPECT_EQ(run("quantize", inputs).values(), Values({0, 2, -2, 7, 127, -128}));
    EXPECT_EQ(run("quantize", inputs, params_of("format=int4")).values(),
              Values({0xa8, 0xf6, 0x0f}));
    EXPECT_EQ(run("quantize", inputs, params_of("format=float8_e5m2")).values(),
              Values({0.5, 1.5, -2.5, 7, 512, -57344}));
  });
}

TEST(Quantize, FindsAScaleForEachGroupThatDequantizeUndoes) {
  const Array values = array({2, 4}, {7, -2, 0, 0, -14, 4, 3.5, 1});
  const std::vector<Array> both =
      run_all("dynamic_quantize", {values}, params_of("format=int4 group_size=2"));
  EXPECT_EQ(both[1].values(), Values({1, 0x1p-126, 2, 0.5}));
  EXPECT_EQ(run("dequantize", both).values(), values.values());
}

TEST(Quantize, HoldsForRunsOfAnyLength) {
  for (const char* format : {"int8", "int4", "float8_e4m3fn", "float8_e5m2"}) {
    for (const int group : {1, 3, 42, 2310}) {
      const std::string settings = cat("format=", format);
      expect_reference("quantize", {{3, 2310}, {3, 2310 / group}}, settings, DType::float32);
      expect_reference("dynamic_quantize", {{3, 2310}}, cat(settings, " group_size=", group),
                       DType::bfloat16);
    }
  }
  for (const DType dtype : {DType::int8, DType::uint8, DType::float8_e4m3fn})
    expect_reference("dequantize", {{3, 2310}, {3, 110}}, "", dtype);
}

TEST(Quantize, ItsJudgeTakesEitherCodeAtATieAndNoOther) {
  const std::vector inputs = {vector({2.5, 2.4}), vector({1})};
  const OpDef& op = Registry::global().at("quantize");
  const std::vector types = {inputs[0].type(), inputs[1].type()};
  const Plan plan = make_plan(op, parse_params(op, {}, 2), types);
  const auto objection = [&](const Values& codes) {
    const Array given = vector(codes, DType::int8);
    const Operands operands{{inputs[0].tensor(), inputs[1].tensor()}, {given.tensor()}};
    return find_objection(plan, Pass::forward, operands, {}).value_or("");
  };
  EXPECT_EQ(objection({2, 2}) + objection({3, 2}), "");
  EXPECT_TRUE(objection({2, 3}).ends_with("its code should be 2 and not 3"));
}

TEST(Quantize, NamesWhatDoesNotFit) {
  const Array x = array({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_TRUE(fails_with([&] { run("quantize", {x, vector({1, 2})}); }, "scale has shape 2, but"));
  EXPECT_TRUE(fails_with([&] { run("dynamic_quantize", {x}, params_of("format=int4")); },
                         "int4 needs an even last size"));
  EXPECT_TRUE(fails_with([&] { run("dynamic_quantize", {x}, params_of("group_size=2")); },
                         "group_size is 2, which does not divide"));
}

TEST(QuantizedProduct, TakesTheLowHalfOfAByteFirst) {
  const std::vector inputs = {vector({1, 10, 100, 1000}), array({1, 2}, {0x09, 0x8f}, DType::uint8),
                              array({1, 2}, {1, 2}), array({1, 2}, {0, 0.5})};
  EXPECT_EQ(run("weight_int4pack_mm", inputs, params_of("group_size=2 use_zeros=1")).values(),
            Values({1 - 80 + 1450 + 500}));
}

TEST(QuantizedProduct, MatchesTheReferenceOnEveryRoute) {
  // Thin ones, with an odd row; then one block, and several.
  const std::vector<std::array<int64_t, 3>> sizes = {
      {1, 5, 32}, {3, 67, 416}, {8, 9, 160}, {9, 70, 96}, {10, 1100, 2080}};
  for (const auto& [m, n, k] : sizes) {
    if (n > 1000 && tests_gpu()) continue;  // its route is the same for every size
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      const double tolerance = is_half(dtype) ? 1e-2 : 1e-5;
      expect_reference("weight_int8pack_mm", {{m, k + 3}, {n, k + 3}}, "", dtype, tolerance);
      for (const char* settings : {"group_size=32", "group_size=8 use_zeros=1", "group_size=4"})
        expect_reference("weight_int4pack_mm", {{m, k}, {n, k / 2}}, settings, dtype, tolerance);
    }
    for (const DType dtype : {DType::int8, DType::float8_e4m3fn, DType::float8_e5m2}) {
      expect_reference("scaled_mm", {{m, k + 3}, {n, k + 3}}, "out_dtype=float32 use_bias=1",
                       dtype);
      expect_reference("scaled_mm", {{m, k}, {n, k}, {1}, {1}}, "", dtype, 1e-2);
    }
  }
  expect_reference("weight_int4pack_mm", {{2, 768}, {7, 384}}, "group_size=256", DType::float32);
}

TEST(QuantizedProduct, TheLargestCodesNeitherSaturateNorWrap) {
  for (const int64_t k : {512, 140'000}) {
    if (k > 1000 && tests_gpu()) continue;  // it has no integer sums
    const Array codes = array({16, k}, Values(16 * k, -128), DType::int8);
    const Array sums =
        run("scaled_mm", {codes, codes, vector({1}), vector({1})}, params_of("out_dtype=float32"));
    EXPECT_EQ(sums.values(), Values(256, 16384.0 * static_cast<double>(k)));
  }
}

TEST(QuantizedProduct, AnInfiniteInputMeetsTheWholeWeight) {
  Values x(8, 1);
  x[0] = kInf;
  const std::vector inputs = {vector(x), array({1, 4}, Values(4, 0x88), DType::uint8),
                              array({1, 1}, {1}), array({1, 1}, {-1})};
  EXPECT_EQ(run("weight_int4pack_mm", inputs, params_of("group_size=8 use_zeros=1")).values(),
            Values({-kInf}));
}

}  // namespace
}  // namespace opperf::test
