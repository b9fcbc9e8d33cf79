#include <cmath>
#include <cstring>
#include <set>

#include "runtime/convert.h"
#include "runtime/storage.h"
#include "tests/support/arrays.h"

namespace opperf::test {
namespace {

TEST(Array, HoldsEveryDTypeWithExactByteCounts) {
  Pool& pool = Pool::of(Device::cpu());
  for (const DType dtype : kAllDTypes) {
    const int64_t before = pool.stats().live_bytes;
    {
      const Array x = array({1, 3}, {1, 0, 1}, dtype);
      EXPECT_EQ(x.values(), Values({1, 0, 1}));
      EXPECT_EQ(pool.stats().live_bytes - before, 3 * size_of(dtype));
      EXPECT_EQ(parse_dtype(to_text(dtype)), dtype);
    }
    EXPECT_EQ(pool.stats().live_bytes, before);
  }
}

TEST(Array, MayBeEmptyOrHaveNoAxes) {
  EXPECT_EQ(run("exp", {array({2, 0, 3}, {})}).shape(), Shape({2, 0, 3}));
  EXPECT_EQ(run("negative", {array({}, {2})}).values(), Values({-2}));
}

TEST(Array, RefusesImpossibleShapesAndWrongSizes) {
  EXPECT_TRUE(fails_with([] { array({2, -1}, {}); }, "shape 2x-1 has a negative size"));
  EXPECT_TRUE(fails_with([] { array({1L << 40, 1L << 40}, {}); }, "more than 2^54 elements"));
  EXPECT_TRUE(fails_with([] { vector({1}).copy_from_host("abc", 3); }, "holds 4 bytes, but 3"));
  EXPECT_EQ(TensorType({{1L << 20, 1L << 20}, DType::float64}).bytes(), 1L << 43);
}

TEST(Shape, ReadsEverySpelling) {
  for (const char* text : {"64x128", "(64, 128)", "[64,128]", "64,128", " ( 64L, 128.0, ) "}) {
    EXPECT_EQ(parse_shape(text), Shape({64, 128})) << text;
  }
  for (const char* text :
       {"", "64x", "x", "(64", "1.5", "64;128", "((1,2),(3,4))", "1,,2", "0x10x"}) {
    EXPECT_TRUE(fails_with([&] { parse_shape(text); }, "is not a shape")) << text;
  }
}

TEST(Pool, ReusesTheLastBlockAndTracksThePeak) {
  Pool pool(Device::cpu());
  for (const int64_t bytes : {100L, 5L << 20}) {
    pool.reset_peak();
    const void* first = Buffer(pool, bytes).data();
    const Buffer again(pool, bytes);
    EXPECT_EQ(again.data(), first);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(again.data()) % 64, 0);
    EXPECT_NE(Buffer(pool, 7).data(), nullptr);
    EXPECT_EQ(pool.stats().peak_bytes, bytes + 7);
    EXPECT_EQ(pool.stats().live_bytes, bytes);
  }
  EXPECT_GT(pool.stats().cached_bytes, 5 << 20);
  pool.trim();
  EXPECT_EQ(pool.stats().cached_bytes, 0);
}

TEST(Pool, StartsLargeBlocksInDifferentCacheSets) {
  for (const int64_t bytes : {128L << 10, 400'000L, 4L << 20}) {
    Pool pool(Device::cpu());
    std::vector<Buffer> buffers;
    std::set<uintptr_t> starts;
    for (int i = 0; i < 8; ++i) {
      void* data = buffers.emplace_back(pool, bytes).data();
      std::memset(data, 0, bytes);
      starts.insert(reinterpret_cast<uintptr_t>(data) % 4096);
    }
    EXPECT_EQ(starts, (std::set<uintptr_t>{0, 512, 1024, 1536, 2048, 2560, 3072, 3584})) << bytes;
    buffers.clear();
    pool.trim();
  }
}

TEST(Pool, RunningOutIsAnErrorThatLeavesTheCountsAlone) {
  Pool pool(Device::cpu());
  EXPECT_THROW(Buffer(pool, 1L << 56), OutOfMemory);
  pool.set_limit(1000);
  const Buffer held(pool, 600);
  EXPECT_TRUE(
      fails_with([&] { const Buffer more(pool, 401); }, "401 bytes wanted with 600 of 1000"));
  EXPECT_EQ(pool.stats().live_bytes, 600);
}

template <class Half>
void expect_nearest_even(uint16_t infinity) {
  for (uint16_t bits = 0; bits + 1 < infinity; ++bits) {
    const double low = Half{bits}.value();
    const auto next = static_cast<uint16_t>(bits + 1);
    const double middle = (low + Half{next}.value()) / 2;
    ASSERT_EQ(convert_value<Half>(low).bits, bits);
    ASSERT_EQ(convert_value<Half>(middle).bits, bits % 2 == 0 ? bits : next);
    // Closer to the tie than a float can say, which rounding twice would get wrong.
    ASSERT_EQ(convert_value<Half>(std::nextafter(middle, 0)).bits, bits);
    ASSERT_EQ(convert_value<Half>(-std::nextafter(middle, kInf)).bits, next | 0x8000);
  }
  EXPECT_EQ(convert_value<Half>(1e300).bits, infinity);
  EXPECT_TRUE(std::isnan(convert_value<Half>(kNan).value()));
}

TEST(Convert, EveryHalfValueRoundsToNearestEven) {
  EXPECT_EQ(Float16{0x3c01}.value(), 1 + 0x1p-10);
  EXPECT_EQ(Float16{1}.value(), 0x1p-24);
  EXPECT_EQ(round_to(DType::float16, 65519.9), 65504);
  EXPECT_EQ(round_to(DType::float16, 65520), kInf);
  expect_nearest_even<Float16>(0x7c00);
  expect_nearest_even<BFloat16>(0x7f80);
}

TEST(Convert, FloatsTruncateAndSaturateIntoIntegers) {
  EXPECT_EQ(vector({-1.9, 1e20, -kInf, kNan}, DType::int32).values(),
            Values({-1, 2147483647, -2147483648.0, 0}));
  EXPECT_EQ(vector({-1.9, 300}, DType::uint8).values(), Values({255, 44}));
  EXPECT_EQ(vector({0.1, 0, kNan}, DType::boolean).values(), Values({1, 0, 1}));
}

}  // namespace
}  // namespace opperf::test
