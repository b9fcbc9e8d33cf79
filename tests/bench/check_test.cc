#include <algorithm>
#include <cmath>
#include <numeric>

#include "bench/check/compare.h"
#include "bench/operands/blocks.h"
#include "bench/operands/guards.h"
#include "bench/operands/inputs.h"
#include "bench/problem/case.h"
#include "bench/worker/values.h"
#include "tests/support/arrays.h"

namespace opperf::test {
namespace {

using namespace bench;

Values drawn(const Domain& domain, DType dtype = DType::float64, uint64_t seed = 1) {
  const Array array({{100000}, dtype});
  fill(array.tensor(), domain, seed);
  return array.values();
}

TEST(Inputs, DependOnTheSeedAlone) {
  EXPECT_EQ(drawn(Domain::normal()), drawn(Domain::normal()));
  EXPECT_NE(drawn(Domain::normal()), drawn(Domain::normal(), DType::float64, 2));
  // SplitMix64's published first output for seed 0.
  EXPECT_EQ(drawn(Domain::uniform(0, 1), DType::float64, 0)[0],
            static_cast<double>(0xe220a8397b1dcdafU >> 11) * 0x1p-53);
}

TEST(Inputs, StayInsideTheirDomains) {
  const auto range = [](const Values& values) {
    const auto [low, high] = std::minmax_element(values.begin(), values.end());
    return Values{*low, *high};
  };
  const Values normal = drawn(Domain::normal());
  EXPECT_NEAR(std::accumulate(normal.begin(), normal.end(), 0.0) / 1e5, 0, 0.01);
  EXPECT_NEAR(std::inner_product(normal.begin(), normal.end(), normal.begin(), 0.0) / 1e5, 1, 0.02);
  EXPECT_TRUE(near(range(drawn(Domain::positive())), {0.1, 10}, 1e-3));
  EXPECT_EQ(range(drawn(Domain::positive(), DType::int8)), Values({1, 10}));
  EXPECT_EQ(range(drawn(Domain::indices(2, 6), DType::float32)), Values({2, 6}));
  for (const DType dtype : {DType::float32, DType::uint8}) {
    const Values divisors = drawn(Domain::nonzero(), dtype);
    EXPECT_TRUE(std::all_of(divisors.begin(), divisors.end(),
                            [](double value) { return std::abs(value) >= 0.5; }));
  }
  const Values holed = drawn(Domain::normal().with_zeros(0.5).with_nans(0.03));
  EXPECT_NEAR(std::count(holed.begin(), holed.end(), 0.0), 50000, 700);
  EXPECT_NEAR(
      std::count_if(holed.begin(), holed.end(), [](double value) { return std::isnan(value); }),
      3000, 250);
}

std::string mismatch(const char* id, const Values& actual, const Values& expected,
                     const Values& terms = {}) {
  const Case checked = make_case(parse_id(id));
  const Array got = vector(actual, checked.dtype);
  const Array want = vector(expected, is_floating(checked.dtype) ? DType::float64 : checked.dtype);
  const Array sizes = vector(terms, DType::float64);
  return find_mismatch({"y",
                        got.tensor(),
                        want.tensor(),
                        sizes.tensor(),
                        {},
                        tolerance_for(checked.plan, Pass::forward, checked.dtype)})
      .value_or("");
}

TEST(Compare, TheToleranceFollowsTheSizeOfTheData) {
  for (const double scale : {1e-20, 1.0, 1e20}) {
    EXPECT_EQ(mismatch("exp(data=2)", {scale * (1 + 3e-7), 1e30}, {scale, 1e30}), "");
    EXPECT_NE(mismatch("exp(data=2)", {scale * (1 + 1e-6), 1e30}, {scale, 1e30}), "");
    EXPECT_NE(mismatch("softmax(data=2)", {0, 0}, {scale, scale}), "");
  }
  EXPECT_EQ(mismatch("exp(data=1)/float16", {1 + 0x1p-10}, {1}), "");
  EXPECT_NE(mismatch("exp(data=1)/float16", {1 + 0x1p-9}, {1}), "");
  EXPECT_NE(mismatch("exp(data=1)/float64", {1 + 1e-14}, {1}), "");
  EXPECT_NE(mismatch("abs(data=1)", {1 + 0x1p-23}, {1}), "");
  EXPECT_NE(mismatch("exp(data=1)/int32", {8}, {7}), "");
}

TEST(Compare, ASumThatCancelsIsJudgedByItsTerms) {
  EXPECT_EQ(mismatch("sum(data=1000)", {1e-5}, {1e-9}, {800}), "");
  EXPECT_NE(mismatch("sum(data=1000)", {1e-2}, {1e-9}, {800}), "");
}

TEST(Compare, NanAndInfinitiesMustMatch) {
  EXPECT_EQ(mismatch("exp(data=4)", {kNan, kInf, kInf, 0}, {kNan, kInf, 1e300, 1e-300}), "");
  for (const auto& [actual, expected] :
       {std::pair(kNan, 1.0), {1, kNan}, {kInf, 1}, {1e38, kInf}, {-kInf, kInf}, {kNan, kInf}}) {
    EXPECT_NE(mismatch("exp(data=1)", {actual}, {expected}), "") << actual << " for " << expected;
  }
}

TEST(Compare, AFailureGivesTheWorstElementTheErrorAndTheTolerance) {
  EXPECT_EQ(
      mismatch("exp(data=3)", {1.25, 4, 3}, {1, 2, 3}),
      "y[1] is 4, but the reference is 2: error 2, tolerance 9.54e-07 (2 of 3 elements differ)");
  EXPECT_EQ(element_name("y", {2, 3, 4}, 23), "y[1,2,3]");
}

TEST(Chunks, TheFirstFaultIsFoundWhicheverThreadMeetsIt) {
  Values values(5 * kChunkSize, 1);
  const Array ones = vector(values, DType::float64);
  values[kChunkSize + 1] = values[2 * kChunkSize] = values.back() = kNan;
  const Array spoilt = vector(values, DType::float64);
  EXPECT_EQ(find_nan(ones.tensor()), std::nullopt);
  EXPECT_EQ(find_nan(spoilt.tensor()), kChunkSize + 1);
  const std::string text = find_mismatch({"y", spoilt.tensor(), ones.tensor()}).value_or("");
  EXPECT_TRUE(text.starts_with(cat("y[", kChunkSize + 1, "]"))) << text;
  EXPECT_NE(text.find("(3 of"), std::string::npos) << text;
  const uint64_t before = fingerprint(ones.tensor());
  ones.tensor().as<double>()[3 * kChunkSize] = 2;
  EXPECT_NE(fingerprint(ones.tensor()), before);
}

TEST(Chunks, DrawnValuesDoNotRepeat) {
  const Array array({{5 * kChunkSize}, DType::float64});
  fill(array.tensor(), Domain::uniform(0, 1), 1);
  Values values = array.values();
  std::sort(values.begin(), values.end());
  EXPECT_EQ(std::adjacent_find(values.begin(), values.end()), values.end());
}

TEST(Guards, PoisonIsToldFromAnHonestNan) {
  for (const DType dtype : {DType::float32, DType::float64, DType::float16, DType::bfloat16}) {
    const Array array = vector({kNan, kNan}, dtype);
    EXPECT_EQ(find_poison(array.tensor()), std::nullopt);
    worker::poison(to_text(dtype), 0,
                   {array.tensor().as<std::byte>(), static_cast<size_t>(array.tensor().bytes())});
    EXPECT_EQ(find_poison(array.tensor()), 0);
    EXPECT_TRUE(std::isnan(array.values()[1]));
  }
}

TEST(Guards, AnyChangedByteChangesTheFingerprint) {
  const Array array = random_array({{77}, DType::uint8}, Domain::indices(0, 255));
  const uint64_t original = fingerprint(array.tensor());
  for (int i = 0; i < 77; ++i) {
    array.tensor().as<uint8_t>()[i] ^= 0x80;
    EXPECT_NE(fingerprint(array.tensor()), original) << i;
    array.tensor().as<uint8_t>()[i] ^= 0x80;
  }
}

}  // namespace
}  // namespace opperf::test
