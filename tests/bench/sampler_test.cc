#include "bench/worker/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "bench/worker/statistics.h"

namespace opperf::test {
namespace {

using namespace worker;

/// A simulated kernel of 1 us that is slow at first, under a clock that takes 40 ns to read.
struct FakeKernel {
  int64_t calls_made = 0;

  double operator()(int64_t calls) {
    double elapsed = 40;
    for (int64_t i = 0; i < calls; ++i) elapsed += calls_made++ < 50 ? 20000 : 1000;
    return elapsed;
  }
};

double median_of(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return quantile(values, 0.5);
}

TEST(Sampler, SlowPreparationsShortenTheSamplingAndNotTheCalls) {
  double timed_ns = 0;
  const Batch batch = [&](int64_t calls) {
    timed_ns += 1e3 * static_cast<double>(calls);
    return 1e3 * static_cast<double>(calls);
  };
  EXPECT_EQ(median_of(sample({}, batch, 4).per_call_ns), 1000);
  EXPECT_NEAR(timed_ns, (0.01 + 0.03) / 4 * 1e9, 1e6);
}

TEST(Sampler, TheTimePerCallDoesNotDependOnTheRunCount) {
  for (const int64_t runs : {0, 1, 3, 100, 2000}) {
    const Samples samples = sample({.samples = runs}, FakeKernel());
    EXPECT_NEAR(median_of(samples.per_call_ns), 1000, 0.5) << runs;
    EXPECT_EQ(samples.calls_per_sample, 100);
    EXPECT_TRUE(runs == 0 || std::ssize(samples.per_call_ns) == runs);
  }
}

TEST(Sampler, WarmsUpAtLeastAsOftenAsAsked) {
  int64_t calls_made = 0;
  sample({.warmup_calls = 25, .samples = 4}, [&](int64_t calls) {
    calls_made += calls;
    return 1e9 * static_cast<double>(calls);
  });
  EXPECT_EQ(calls_made, 29);
}

TEST(Sampler, StopsEarlyOnlyIfTheIntervalIsTight) {
  std::mt19937 random(1);
  const auto seconds_for = [&](double noise) {
    const Samples samples = sample({}, [&](int64_t /*calls*/) {
      return 1e6 * (1 + noise * std::uniform_real_distribution<double>()(random));
    });
    return std::accumulate(samples.per_call_ns.begin(), samples.per_call_ns.end(), 0.0) * 1e-9;
  };
  EXPECT_NEAR(seconds_for(0.001), 0.03, 0.003);
  EXPECT_NEAR(seconds_for(0.3), 0.16, 0.012);
}

TEST(Sampler, AStallDoesNotUseUpTheTime) {
  int64_t batches = 0;
  const Samples samples = sample({}, [&](int64_t /*calls*/) {
    return ++batches == 12 ? 2e8 : 1e6 + 1e4 * static_cast<double>(batches % 30);
  });
  EXPECT_GT(samples.per_call_ns.size(), 100);
}

TEST(Sampler, PassesOnAnErrorFromTheCall) {
  int64_t batches = 0;
  const Batch batch = [&](int64_t /*calls*/) {
    return ++batches < 3 ? 1e9 : throw std::runtime_error("broken");
  };
  EXPECT_THROW(sample({}, batch), std::runtime_error);
}

TEST(Statistics, QuantilesInterpolate) {
  EXPECT_EQ(quantile({1, 2, 4, 8}, 0.5), 3);
  EXPECT_EQ(quantile({1, 2, 4, 8}, 1), 8);
  EXPECT_EQ(quantile({5}, 0.99), 5);
}

TEST(Statistics, TheIntervalHasTheRanksOfTheBinomialTables) {
  const auto ranks = [](size_t n) {
    std::vector<double> values(n);
    std::iota(values.begin(), values.end(), 1);
    return median_interval(values).value_or(std::array<double, 2>{});
  };
  using Ranks = std::array<double, 2>;
  EXPECT_EQ(ranks(5), (Ranks{0, 0}));
  EXPECT_EQ(ranks(6), (Ranks{1, 6}));
  EXPECT_EQ(ranks(20), (Ranks{6, 15}));
  EXPECT_EQ(ranks(100), (Ranks{40, 61}));
  EXPECT_EQ(ranks(10000), (Ranks{4902, 5099}));
}

TEST(Protocol, CarriesStridesAndVariations) {
  Request request{.kind = Request::Kind::prepare};
  request.spec[Group::inputs] = {{.name = "data",
                                  .shape = {2, 3},
                                  .dtype = "float64",
                                  .strides = {1, 2},
                                  .variation = {.bits = 0x8003ffffffffffff}}};
  const Slot slot = decode_request(encode(request)).spec[Group::inputs].at(0);
  EXPECT_EQ(slot.strides, (std::vector<int64_t>{1, 2}));
  EXPECT_EQ(slot.variation.bits, 0x8003ffffffffffff);
}

TEST(Protocol, RefusesAnotherVersionAndNonsense) {
  Request request{.kind = Request::Kind::measure, .backward = true, .sampling = {.samples = 7}};
  EXPECT_EQ(decode_request(encode(request)).sampling.samples, 7);
  request.version = kProtocolVersion + 1;
  EXPECT_THROW(decode_request(encode(request)), std::runtime_error);
  for (const char* text : {"", "[]", "{}", "hello"})
    EXPECT_THROW(decode_reply(text), std::runtime_error) << text;
}

}  // namespace
}  // namespace opperf::test
