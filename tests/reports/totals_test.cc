#include "reports/totals.h"

#include <gtest/gtest.h>

namespace opperf::test {
namespace {

using namespace reports;

CaseResult counted(const std::string& id, int64_t count, int64_t backward_count, double forward_ns,
                   double backward_ns) {
  CaseResult result{.id = id, .provider = "native", .threads = 1};
  result.count = count;
  result.backward_count = backward_count;
  result.forward = {.status = Status::ok, .timing = Timing{.median_ns = forward_ns}};
  result.backward = {.status = Status::ok, .timing = Timing{.median_ns = backward_ns}};
  return result;
}

TEST(Totals, WeighEachPassByItsOwnCount) {
  reports::Run run{.results = {counted("a", 3, 3, 100, 200), counted("b", 10, 1, 7, 1000)}};
  Total total = totals_of(run).at(0);
  EXPECT_EQ(total.calls, 13);
  EXPECT_EQ(total.forward_ns, 370);
  EXPECT_EQ(total.backward_ns, 1600);
  EXPECT_EQ(total.calls_without_time, 0);

  run.results[0].forward = run.results[0].backward = {.status = Status::wrong};
  total = totals_of(run).at(0);
  EXPECT_EQ(total.forward_ns, 70);
  EXPECT_EQ(total.calls_without_time, 3);
  EXPECT_NE(total.summary.at(0).find("3 of them lack a time"), std::string::npos);
}

TEST(Totals, SayWhenADisturbedCaseDominates) {
  reports::Run run{.results = {counted("a", 1, 0, 900, 1), counted("b", 100, 0, 1, 1)}};
  EXPECT_EQ(totals_of(run).at(0).summary.size(), 1);
  run.results[0].forward.timing = Timing{.median_ns = 900, .disturbed = true};
  const std::string doubt = totals_of(run).at(0).summary.at(1);
  EXPECT_TRUE(doubt.starts_with("90% of that total") && doubt.ends_with("part is a")) << doubt;
}

TEST(Totals, KeepWarmAndColdApart) {
  reports::Run run{.results = {counted("a", 3, 0, 100, 1), counted("a", 3, 0, 500, 1)}};
  run.results[1].cache = "cold";
  run.comparisons = {{.id = "a",
                      .pass = "forward",
                      .threads = 1,
                      .cache = "cold",
                      .baseline = {.median_ns = 250},
                      .candidate = {"native"},
                      .ratio = 2}};
  const std::vector<Total> totals = totals_of(run);
  ASSERT_EQ(totals.size(), 2);
  EXPECT_EQ(totals[0].forward_ns, 300);
  EXPECT_FALSE(totals[0].ratio);
  EXPECT_EQ(totals[1].ratio, 2);
  EXPECT_EQ(totals[1].summary.at(0), "native with cold caches: 3 calls take 1.50 us forward");
}

TEST(Totals, AreAbsentWithoutCounts) {
  reports::Run run{.results = {counted("a", 3, 3, 100, 200)}};
  run.results[0].count.reset();
  EXPECT_TRUE(totals_of(run).empty());
}

TEST(Totals, SayWhatAChangeAddsAndWhereFrom) {
  reports::Run run;
  for (const char* side : {"baseline", "candidate"}) {
    for (CaseResult result : {counted("a", 2, 0, 100, 1e6), counted("b", 8, 0, 100, 1e6)}) {
      result.side = side;
      run.results.push_back(result);
    }
  }
  const auto compare = [&](const std::string& id, const std::string& pass, double ratio) {
    Comparison& comparison = run.comparisons.emplace_back();
    comparison.id = id;
    comparison.pass = pass;
    comparison.threads = 1;
    comparison.ratio = ratio;
    comparison.ci = {ratio - 0.01, ratio + 0.01};
    comparison.verdict = ratio > 1 ? Verdict::regressed : Verdict::unchanged;
    comparison.baseline.median_ns = pass == "forward" ? 100 : 1e6;
  };
  compare("a", "forward", 1.2);
  compare("b", "forward", 1);
  compare("b", "backward", 9);  // which the model never runs
  const std::vector<Total> totals = totals_of(run);
  EXPECT_FALSE(totals.at(0).ratio);
  EXPECT_NEAR(totals.at(1).ratio.value_or(0), 1.04, 1e-12);
  EXPECT_EQ(totals[1].summary.at(1),
            "candidate adds 4.0% to the model's operator time (+3.0% to +5.0%)");
  EXPECT_EQ(totals[1].summary.at(2), "+4.0% of the total comes from 2 x a forward");
  EXPECT_EQ(totals[1].summary.size(), 3);
}

}  // namespace
}  // namespace opperf::test
