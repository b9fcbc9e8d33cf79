// Kernels that read and write float16 and bfloat16 as they are stored.
#include <algorithm>

#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

/// On every SIMD target, in both passes.
void expect_right(const char* op, const std::vector<Shape>& shapes,
                  const std::string& settings = "") {
  const ParamStrings params = params_of(settings);
  // These gradients read an output that was rounded, where the reference's was not.
  const std::string_view name = op;
  const double ulps = name == "log_softmax" || name == "fused_add_rms_norm" ? 16 : 1;
  for (const auto& [dtype, ulp] : {std::pair{DType::float16, 0x1p-10}, {DType::bfloat16, 0x1p-7}}) {
    EXPECT_TRUE(matches_reference(op, inputs_for(op, shapes, params, dtype), params, ulps * ulp))
        << op << " " << to_text(shapes[0]) << " " << settings << " " << to_text(dtype);
  }
}

/// Around the lengths of a vector, of two, and of a map's step.
constexpr std::array<int64_t, 7> kWidths = {3, 15, 17, 33, 64, 65, 131};

TEST(Halves, MapsCoverRowsOfAnyLength) {
  for (const int64_t n : kWidths) {
    expect_right("erf", {{n}});
    expect_right("add_n", {{n}, {n}, {n}, {n}}, "num_args=4");
    expect_right("where", {{5}, {5, n}, {5, n}});
    for (const char* op : {"broadcast_mul", "broadcast_hypot", "broadcast_power"}) {
      for (const Shape& other : {Shape{5, n}, Shape{5, 1}, Shape{n}})
        expect_right(op, {{5, n}, other});
    }
  }
}

TEST(Halves, ReductionsCoverRowsAndColumnsOfAnyLength) {
  for (const int64_t n : kWidths) {
    for (const char* op : {"sum", "max", "prod", "norm", "cumsum", "softmax", "log_softmax"}) {
      for (const char* axis : {"axis=0", "axis=1", "axis=2"}) expect_right(op, {{3, 5, n}}, axis);
    }
    // Short rows that are not adjacent
    expect_right("sum", {{n, 4, 3}}, "axis=(0,2)");
    for (const char* type : {"max", "avg"})
      expect_right("Pooling", {{2, 3, 1, n}}, cat("global_pool=true pool_type=", type));
  }
}

TEST(Halves, NormsAndRotationsCoverRowsOfAnyLength) {
  for (const int64_t n : kWidths) {
    expect_right("LayerNorm", {{5, n}});
    expect_right("LayerNorm", {{5, n}}, "axis=0");
    expect_right("InstanceNorm", {{2, 3, n}});
    expect_right("rms_norm", {{5, n}});
    expect_right("fused_add_rms_norm", {{5, n}, {5, n}});
    for (const char* pairs : {"interleaved=false", "interleaved=true"})
      expect_right("rope", {{2, 3, 2 * n + 2}, {3, n}}, pairs);
  }
}

TEST(Halves, ASubnormalResultIsKept) {
  constexpr double kTiny = 0x1p-130;
  for (const int64_t n : kWidths) {
    const Array x = array({n}, Values(n, kTiny), DType::bfloat16);
    for_each_simd_target([&] {
      EXPECT_EQ(run("elemwise_add", {x, x}).values(), Values(n, 2 * kTiny));
      EXPECT_EQ(run("cumsum", {x}).values()[2], 3 * kTiny);
    });
  }
}

TEST(Halves, AConstantKeepsItsPrecision) {
  // Rounded to bfloat16 first, the factor would be 1.
  const Array x = array({100}, Values(100, 255), DType::bfloat16);
  for_each_simd_target([&] {
    EXPECT_EQ(run("hard_sigmoid", {x}, params_of("alpha=1.003 beta=-255")).values(),
              Values(100, 0.765625));
  });
}

TEST(Halves, AUniformDrawStaysBelowItsOwnBound) {
  constexpr int64_t kCount = 3000;
  const Array low = array({kCount}, Values(kCount, 128), DType::bfloat16);
  const Array high = array({kCount}, Values(kCount, 130), DType::bfloat16);
  const Values draws = run("sample_uniform", {low, high}, params_of("dtype=bfloat16")).values();
  EXPECT_EQ(std::ranges::min(draws), 128);
  EXPECT_EQ(std::ranges::max(draws), 129);
}

}  // namespace
}  // namespace opperf::test
