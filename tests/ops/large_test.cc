// Operators on more than 2^32 elements, where a 32-bit index would wrap.
#include <algorithm>
#include <cstring>

#include "bench/machine/machine.h"
#include "tests/support/arrays.h"

namespace opperf::test {
namespace {

constexpr int64_t kWrap = int64_t{1} << 32;
constexpr int64_t kColumns = 65536;
constexpr int64_t kRows = kWrap / kColumns + 1;
constexpr int64_t kSize = kRows * kColumns;

TEST(Large, AnElementwiseOperatorAReductionAndIndexingReachEveryElement) {
  if (std::getenv("OPPERF_TEST_LARGE") == nullptr)
    GTEST_SKIP() << "set OPPERF_TEST_LARGE=1 to run it; it takes 4.3 GB";
  if (bench::available_memory() < kSize * 5 / 4)
    GTEST_SKIP() << "it takes 4.3 GB, but " << bench::available_memory() << " bytes are available";

  // Each mark beyond 2^32 differs from the element that a wrapped index would reach.
  const Array data({{kRows, kColumns}, DType::int8});
  auto* const elements = data.tensor().as<int8_t>();
  std::memset(elements, -1, kSize);
  const std::vector<std::pair<int64_t, int8_t>> marks = {
      {5, -2}, {kWrap / 2, -3}, {kWrap + 5, -7}, {kSize - 1, -20}};
  for (const auto& [index, value] : marks) elements[index] = value;

  invoke("negative", {data}, {}, {data})[0].wait();
  for (const auto& [index, value] : marks) EXPECT_EQ(elements[index], -value) << index;
  EXPECT_EQ(std::count(elements, elements + kSize, 1), kSize - std::ssize(marks));

  // A row of ones adds up to 65536, which is 0 in int8.
  Values sums(kRows);
  for (const auto& [index, value] : marks) sums[index / kColumns] += -value - 1;
  EXPECT_EQ(run("sum", {data}, {{"axis", "1"}}).values(), sums);
  EXPECT_EQ(run("max", {data}).values(), Values({20}));

  const Array places = array({2, 3}, {0, kRows - 1, kRows - 1, 5, 5, kColumns - 1}, DType::int64);
  EXPECT_EQ(run("gather_nd", {data, places}).values(), Values({2, 7, 20}));
  const Values last_row = run("take", {data, vector({kRows - 1}, DType::int64)}).values();
  EXPECT_EQ(Values({last_row.at(4), last_row.at(5), last_row.back()}), Values({1, 7, 20}));
}

}  // namespace
}  // namespace opperf::test
