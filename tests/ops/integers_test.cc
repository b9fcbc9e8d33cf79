// An index or an integer comes out exactly, or the call is refused.
#include "tests/support/kernels.h"

namespace opperf::test {
namespace {

constexpr int64_t kOdd = (int64_t{1} << 53) + 1;

std::vector<int64_t> integers_of(const Array& array) {
  std::vector<int64_t> values(array.type().size());
  array.copy_to_host(values.data(), array.type().bytes());
  return values;
}

TEST(Integers, IndicesGetADTypeThatHoldsThem) {
  const std::vector<std::tuple<DType, int64_t, DType>> rows = {
      {DType::bfloat16, 257, DType::bfloat16}, {DType::bfloat16, 258, DType::float32},
      {DType::float16, 2050, DType::float32},  {DType::int8, 128, DType::int8},
      {DType::int8, 129, DType::int32},        {DType::uint8, 257, DType::int32}};
  for (const auto& [dtype, extent, holder] : rows) {
    Values values(extent, 1);
    values.back() = 2;
    const Values last = {static_cast<double>(extent - 1)};
    const Array found = run("argmax", {vector(values, dtype)}, params_of("axis=0"));
    EXPECT_EQ(found.dtype(), holder);
    EXPECT_EQ(found.values(), last);
    EXPECT_EQ(run("argmax_channel", {array({1, extent}, values, dtype)}).values(), last);
    values.back() = 0;
    EXPECT_EQ(run("argmin", {vector(values, dtype)}, params_of("keepdims=true")).values(), last);
  }
}

TEST(Integers, PositionsAndCoordinatesAreNotRounded) {
  const Array corner = array({2, 1}, {4999, 4999});
  EXPECT_EQ(run("ravel_multi_index", {corner}, params_of("shape=(5000,5000)")).values(),
            Values({24'999'999}));
  EXPECT_TRUE(
      fails_with([&] { run("ravel_multi_index", {corner}, params_of("shape=(-1,5000)")).values(); },
                 "ravel_multi_index"));
  EXPECT_EQ(
      run("unravel_index", {vector({1024}, DType::bfloat16)}, params_of("shape=(4,767)")).values(),
      Values({1, 257}));
}

TEST(Integers, AStoredScalarKeepsAllItsDigits) {
  const Array one = array({1, 1, 1, 1}, {1}, DType::int64);
  EXPECT_EQ(integers_of(run("_full", {}, params_of(cat("shape=1 dtype=int64 value=", -kOdd)))),
            std::vector({-kOdd}));
  EXPECT_EQ(integers_of(run("_slice_assign_scalar", {one},
                            params_of(cat("begin=0 end=1 scalar=", INT64_MAX)))),
            std::vector({INT64_MAX}));
}

TEST(Integers, AScalarThatWouldBeRoundedIsRefused) {
  const Array x = vector({1}, DType::int64);
  const auto refuses = [](const char* op, const std::vector<Array>& inputs,
                          const std::string& params, const char* message) {
    return fails_with([&] { run(op, inputs, params_of(params)); }, message);
  };
  const char* rounds = "is 9007199254740993, which this operator would round";
  EXPECT_TRUE(refuses("_plus_scalar", {x}, cat("scalar=", kOdd), rounds));
  EXPECT_TRUE(refuses("_equal_scalar", {x}, cat("scalar=", kOdd), rounds));
  EXPECT_TRUE(refuses("clip", {x}, cat("a_min=0 a_max=", kOdd), rounds));
  EXPECT_TRUE(refuses("one_hot", {x}, cat("depth=2 dtype=int64 on_value=", kOdd), rounds));
  EXPECT_TRUE(refuses("_arange", {}, cat("dtype=int64 start=", kOdd, " stop=", kOdd + 3), rounds));
  EXPECT_TRUE(refuses("_full", {}, "shape=1 dtype=int8 value=300", "300, which int8 cannot hold"));
  EXPECT_TRUE(refuses("_full", {}, "shape=1 dtype=int64 value=1e19", "int64 cannot hold"));
  EXPECT_TRUE(refuses("_arange", {}, "dtype=uint8 start=257", "the last value is 256"));
  EXPECT_EQ(integers_of(run("_plus_scalar", {x}, params_of(cat("scalar=", kOdd - 1)))),
            std::vector({kOdd}));
  EXPECT_EQ(run("_mul_scalar", {vector({1})}, params_of(cat("scalar=", kOdd))).values(),
            Values({0x1p53}));
}

}  // namespace
}  // namespace opperf::test
