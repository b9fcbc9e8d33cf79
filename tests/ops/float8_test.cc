#include <cmath>

#include "runtime/convert.h"
#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

Array all_patterns(DType dtype) {
  std::array<uint8_t, 256> bits{};
  for (size_t i = 0; i < bits.size(); ++i) bits[i] = static_cast<uint8_t>(i);
  Array patterns(TensorType{{256}, dtype});
  patterns.copy_from_host(bits.data(), bits.size());
  return patterns;
}

/// By the definition in "FP8 Formats for Deep Learning" (Micikevicius et al., 2022).
Values meanings(DType dtype) {
  const int mantissa = dtype == DType::float8_e4m3fn ? 3 : 2;
  const int bias = mantissa == 3 ? 7 : 15;
  Values values;
  for (int bits = 0; bits < 256; ++bits) {
    const int exponent = (bits & 127) >> mantissa;
    const int fraction = bits & ((1 << mantissa) - 1);
    double value = std::ldexp(fraction + (exponent > 0 ? 1 << mantissa : 0),
                              std::max(exponent, 1) - bias - mantissa);
    if (mantissa == 2 && exponent == 31) value = kInf;
    if ((bits & 127) == 127 || (std::isinf(value) && fraction != 0)) value = kNan;
    values.push_back(bits < 128 ? value : -value);
  }
  return values;
}

Values cast(const Array& values, DType dtype) {
  return run("cast", {values}, {{"dtype", to_text(dtype)}}).values();
}

TEST(Float8, EveryPatternWidensToItsMeaning) {
  for (const DType dtype : {DType::float8_e4m3fn, DType::float8_e5m2}) {
    for_each_simd_target([&] {
      for (const DType wide : {DType::float32, DType::bfloat16, DType::float16, DType::float64})
        EXPECT_TRUE(near(cast(all_patterns(dtype), wide), meanings(dtype), 0)) << to_text(wide);
    });
  }
}

TEST(Float8, RoundsToTheNearestAndTiesToTheEvenPattern) {
  for (const DType dtype : {DType::float8_e4m3fn, DType::float8_e5m2}) {
    const Values steps = meanings(dtype);
    Values given;
    Values expected;
    for (size_t i = 0; std::isfinite(steps[i + 1]); ++i) {
      const auto middle = static_cast<float>((steps[i] + steps[i + 1]) / 2);
      given.insert(given.end(), {steps[i], std::nextafter(middle, 0.0F), middle, -middle,
                                 std::nextafter(middle, INFINITY)});
      const double even = steps[i + i % 2];
      expected.insert(expected.end(), {steps[i], steps[i], even, -even, steps[i + 1]});
    }
    for_each_simd_target([&] { EXPECT_EQ(cast(vector(given), dtype), expected); });
  }
  EXPECT_EQ(round_to(DType::float8_e4m3fn, 1.0625 + 1e-12), 1.125);
}

TEST(Float8, OverflowsAsInPyTorch) {
  const Array large = vector({465, 61439, 61440, -kInf, kNan});
  EXPECT_TRUE(near(cast(large, DType::float8_e4m3fn), {448, 448, 448, -448, kNan}, 0));
  EXPECT_TRUE(near(cast(large, DType::float8_e5m2), {448, 57344, kInf, -kInf, kNan}, 0));
}

TEST(Float8, IsMovedButNotComputedIn) {
  const Array x = array({2, 2}, {1, 2, 3, 4}, DType::float8_e4m3fn);
  EXPECT_EQ(run("transpose", {x}).values(), Values({1, 3, 2, 4}));
  EXPECT_TRUE(fails_with([&] { run("exp", {x}); }, "does not take float8_e4m3fn"));
  EXPECT_TRUE(fails_with([&] { run("take", {vector({1}), x}); }, "indices would be float8_e4m3fn"));
  EXPECT_TRUE(
      fails_with([] { run("_zeros", {}, params_of("shape=2 dtype=float8_e5m2")); }, "float8_e5m2"));
}

TEST(DType, TheTableAgreesWithTheTypesThatStore) {
  for (const DTypeTraits& row : kDTypeTraits) {
    EXPECT_EQ(visit_dtype(row.dtype, [](auto value) { return sizeof(value); }), row.bytes);
    ASSERT_EQ(is_floating(row.dtype), row.limits.epsilon > 0);
    if (!is_floating(row.dtype)) continue;
    EXPECT_EQ(round_to(row.dtype, row.limits.largest), row.limits.largest);
    EXPECT_EQ(round_to(row.dtype, 1 + row.limits.epsilon), 1 + row.limits.epsilon);
    EXPECT_EQ(round_to(row.dtype, 1 + row.limits.epsilon / 2), 1);
  }
}

}  // namespace
}  // namespace opperf::test
