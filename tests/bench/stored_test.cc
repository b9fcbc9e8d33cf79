// Comparisons of stored results, on simulated runs with known answers.
#include "reports/stored.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "bench/verdict/stored/compare_stored.h"
#include "bench/verdict/stored/mxnet_ids.h"
#include "tests/tools/program.h"

namespace opperf::test {
namespace {

using bench::StoredOptions;
using reports::CaseResult;
using reports::Status;
using reports::Verdict;
using Results = reports::Run;

Results run_of(const std::vector<double>& times, const std::string& provider = "native") {
  Results run{.command = "run", .complete = true, .environment = {.cpu = "Z80"}};
  for (const double ns : times) {
    CaseResult& result = run.results.emplace_back(
        CaseResult{.id = "relu(data=" + std::to_string(run.results.size() + 1) + ")/float32",
                   .op = "relu",
                   .provider = provider,
                   .ctx = "cpu",
                   .threads = 2});
    result.forward.timing = {.median_ns = ns, .ci_ns = {{ns * 0.99, ns * 1.01}}};
    result.backward.status = Status::not_differentiable;
  }
  return run;
}

Results steady(size_t cases, double ns = 1000) { return run_of(std::vector<double>(cases, ns)); }

Results compared(const Results& before, const Results& after, const StoredOptions& options = {}) {
  return bench::compare_stored({"old.json", before}, {"new.json", after}, options);
}

int exit_of(const Results& run) { return run.decision.value().exit_code; }

int64_t count_of(const Results& run, Verdict verdict) {
  return std::count_if(run.comparisons.begin(), run.comparisons.end(),
                       [&](const auto& comparison) { return comparison.verdict == verdict; });
}

testing::AssertionResult warns(const Results& run, const std::string& part) {
  std::string all;
  for (const std::string& warning : run.decision.value().warnings) all += warning + "\n";
  return has(all, part);
}

std::string refusal(const Results& before, const Results& after) {
  try {
    compared(before, after);
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "no error";
}

/// Each run has a drift of its own, each case a scatter, and some cases are slow for the whole run.
struct Noise {
  double drift, scatter, slow_share, slow_factor;

  std::vector<double> times(size_t cases, std::mt19937& random) const {
    // The standard fixes the generator's numbers, but not those of its distributions.
    const auto uniform = [&] { return (static_cast<double>(random()) + 0.5) / 0x1p32; };
    const double shift = drift * uniform();
    std::vector<double> times(cases);
    for (double& ns : times) {
      ns = 1000 * std::exp(shift - scatter * std::log(uniform()));
      if (uniform() < slow_share) ns *= slow_factor;
    }
    return times;
  }
};

constexpr Noise kQuiet = {0.03, 0.02, 0.003, 1.55};
/// Between two such runs the median error is about 7%, and its 95th percentile about 48%.
constexpr Noise kShared = {0.1, 0.06, 0.05, 1.5};

TEST(StoredNoise, TwoRunsOfOneBuildPassAndAThreefoldTimeDoesNot) {
  constexpr int kTrials = 40;
  std::mt19937 random(1);  // NOLINT: the test must repeat
  for (const Noise& noise : {kQuiet, kShared}) {
    for (const size_t cases : {1, 12, 100}) {
      int alarms = 0;
      int one_caught = 0;
      int all_caught = 0;
      for (int trial = 0; trial < kTrials; ++trial) {
        const Results before = run_of(noise.times(cases, random));
        std::vector<double> times = noise.times(cases, random);
        alarms += exit_of(compared(before, run_of(times))) == 1 ? 1 : 0;
        times[0] *= 3;
        const Results one = compared(before, run_of(times));
        one_caught += one.comparisons[0].verdict == Verdict::regressed ? 1 : 0;
        for (size_t i = 1; i < cases; ++i) times[i] *= 3;
        all_caught += exit_of(compared(before, run_of(times))) == 1 ? 1 : 0;
      }
      SCOPED_TRACE(testing::Message() << cases << " cases, scatter " << noise.scatter);
      EXPECT_LE(alarms, kTrials / 20);
      EXPECT_GE(one_caught, noise.scatter == kQuiet.scatter ? kTrials - 1 : kTrials * 3 / 5);
      EXPECT_GE(all_caught, kTrials * 9 / 10);
    }
  }
}

TEST(StoredNoise, ManyRealChangesDoNotHideEachOther) {
  std::vector<double> times(100, 1000);
  std::fill_n(times.begin(), 30, 3000);
  std::fill_n(times.begin() + 30, 30, 450);
  std::fill_n(times.begin() + 60, 10, 100);
  const Results run = compared(steady(100), run_of(times));
  EXPECT_EQ(count_of(run, Verdict::regressed), 30);
  EXPECT_EQ(count_of(run, Verdict::improved), 10);
}

TEST(StoredNoise, AHealthyPairPassesWithoutClaimingThatNothingChanged) {
  const Results run = compared(steady(50), steady(50, 1200));
  EXPECT_EQ(exit_of(run), 0);
  EXPECT_EQ(count_of(run, Verdict::inconclusive), 50);
  EXPECT_GT(run.comparisons[0].detectable_percent.value(), 60);
  EXPECT_LT(run.comparisons[0].ci.value()[0], 1);
  EXPECT_TRUE(warns(run, "the median ratio is 1.20"));
  EXPECT_EQ(exit_of(compared(steady(50), steady(50), {.is_strict = true})), 4);
  const StoredOptions lax{.policy = {.threshold_percent = 150}, .is_strict = true};
  EXPECT_EQ(count_of(compared(steady(50), steady(50), lax), Verdict::unchanged), 50);
}

TEST(StoredNoise, ALongDisturbedTimeIsOnlyAnUpperBound) {
  Results busy = run_of({12e6, 3000, 1000});
  for (CaseResult& result : busy.results) result.forward.timing.value().disturbed = true;
  const Results run = compared(steady(3), busy);
  EXPECT_EQ(run.comparisons[0].verdict, Verdict::inconclusive);
  EXPECT_EQ(run.comparisons[0].disturbed, true);
  EXPECT_FALSE(run.comparisons[0].ci);
  EXPECT_EQ(run.comparisons[1].verdict, Verdict::regressed);

  busy.results[1] = steady(3).results[1];
  EXPECT_EQ(exit_of(compared(steady(3), busy)), 4);
  EXPECT_EQ(count_of(compared(busy, steady(3)), Verdict::improved), 0);
  EXPECT_EQ(exit_of(compared(steady(3), busy, {.policy = {.fails_if_noisy = false}})), 0);
  EXPECT_EQ(exit_of(compared(steady(3), busy, {.policy = {.inconclusive_percent = 50}})), 0);
}

TEST(StoredPairs, AWrongOrVanishedCaseIsAFaultUnlessWaived) {
  Results wrong = steady(3);
  wrong.results[1].forward = {.status = Status::wrong, .reason = "off by one"};
  EXPECT_EQ(exit_of(compared(steady(3), wrong)), 3);
  EXPECT_EQ(exit_of(compared(wrong, steady(3))), 0);
  EXPECT_EQ(exit_of(compared(steady(2), steady(3))), 0);
  Results unfinished = steady(2);
  unfinished.complete = false;
  const Results run = compared(steady(3), unfinished);
  EXPECT_EQ(exit_of(run), 3);
  EXPECT_TRUE(warns(run, "new.json is from a run that did not finish"));
  const StoredOptions waiving{.policy = {.waivers = {{{.id = "relu(data=3)*"}, "retired"}}}};
  EXPECT_EQ(exit_of(compared(steady(3), steady(2), waiving)), 0);
}

TEST(StoredPairs, AcrossMachinesThereAreRatiosButNoVerdictUnlessAsked) {
  Results other = steady(3, 5000);
  other.environment = {.cpu = "6502", .libraries = {{"onednn", "3.1"}}};
  const Results run = compared(steady(3), other);
  EXPECT_EQ(exit_of(run), 0);
  EXPECT_TRUE(has(run.decision.value().summary, "no verdict"));
  EXPECT_EQ(run.comparisons[0].ratio, 5);
  EXPECT_EQ(run.differences,
            (std::vector<std::string>{"onednn: unset -> 3.1", "cpu: Z80 -> 6502"}));
  EXPECT_EQ(exit_of(compared(steady(3), other, {.across_machines = true})), 1);
}

TEST(StoredPairs, ProvidersMatchByNameAndAGateGivesItsCandidate) {
  const auto both = [](Results first, const Results& second) {
    first.results.insert(first.results.end(), second.results.begin(), second.results.end());
    return first;
  };
  const Results two = both(run_of({1000}), run_of({9000}, "torch"));
  const Results run = compared(two, both(run_of({9000}, "torch"), run_of({1000})));
  ASSERT_EQ(run.comparisons.size(), 2);
  EXPECT_EQ(run.comparisons[0].ratio, 1);
  EXPECT_TRUE(warns(compared(two, run_of({9000}, "torch")), "the results of native are left out"));

  Results gate = both(run_of({1}, "a.so"), run_of({1000}, "b.so"));
  gate.results[0].side = "baseline";
  gate.results[1].side = "candidate";
  EXPECT_EQ(compared(gate, run_of({5000}, "my new.so")).comparisons.at(0).reproduce,
            "opperf gate --baseline b.so --candidate 'my new.so' --threads 2 "
            "'relu(data=1)/float32'");
}

TEST(StoredPairs, TheCommandThatReproducesNamesWhatChanged) {
  Results slow = steady(1, 5000);
  EXPECT_TRUE(
      has(compared(steady(1), slow).comparisons[0].reproduce.value(), "--baseline \"${OLD"));
  slow.environment.variables["OPPERF_SIMD"] = "sse4";
  EXPECT_TRUE(has(compared(steady(1), slow).comparisons[0].reproduce.value(),
                  "--baseline native --candidate native --candidate-env OPPERF_SIMD=sse4"));
}

TEST(StoredPairs, TheCommandThatReproducesAProblemNamesItsFileSizesAndPass) {
  Results slow = steady(1, 5000);
  slow.results[0].problem = "my norm.py";
  slow.results[0].params = {{"B", "8"}};
  slow.settings["pass"] = "forward";
  EXPECT_TRUE(has(compared(steady(1), slow).comparisons[0].reproduce.value(),
                  "--problem 'my norm.py' --set B=8 --pass forward"));
}

TEST(StoredPairs, TheCommandThatReproducesKeepsWhatALabelStandsForAndTheChecks) {
  Results slow = run_of({5000}, "mine");
  slow.sides = {{.provider = "mine"}};
  slow.sides[0].source = "new.py:fused";
  slow.settings = {{"seed", "7"}, {"check", "auto"}, {"rtol", "0.01"}};
  EXPECT_EQ(compared(run_of({1000}, "b.so"), slow).comparisons.at(0).reproduce,
            "opperf gate --baseline b.so --candidate mine=new.py:fused --threads 2 --seed 7 "
            "--rtol 0.01 'relu(data=1)/float32'");
}

TEST(StoredPairs, WhatCannotBeComparedIsRefusedWithTheCause) {
  Results before = steady(1);
  before.settings["profiler"] = "native";
  std::vector<Results> others(5, before);
  others[0].command = "verify";
  others[1].settings["profiler"] = "wall";
  others[2].results[0].threads = 4;
  others[3].results[0].id = "exp(data=1)/float32";
  others[4].results.clear();
  EXPECT_TRUE(has(refusal(before, others[0]), "new.json is a result of verify"));
  EXPECT_TRUE(has(refusal(before, others[1]), "the profiler (-p)"));
  EXPECT_TRUE(has(refusal(before, others[2]), "new.json has --ctx cpu --threads 4"));
  EXPECT_TRUE(has(refusal(before, others[3]), "no case in common"));
  EXPECT_TRUE(has(refusal(before, others[4]), "holds no results"));
}

constexpr const char* kMxnet = R"j({
  "relu": [{"avg_time_forward_relu": 0.001, "inputs": {"data": [1]}},
           {"avg_time_forward_relu": 0.001, "inputs": {"data": "<NDArray 5x5 @cpu(0)>"}}],
  "sum_axis": [{"avg_time_forward_sum_axis": 1, "inputs": {"data": [8, 4], "axis": 0}}],
  "sum": [{"avg_time_forward_sum": 1, "inputs": {"data": [8, 4], "axis": 0, "keepdims": false}}],
  "sample_negative_binomial": [{"inputs": {"k": [20, 49], "p": [0.4, 0.7], "shape": [3, 3]}}],
  "elemwise_add": [{"inputs": {"lhs": [[9, 9], [9, 9], [9, 9]], "rhs": [3, 2]}}],
  "concat": [{"inputs": {"args0": [2, 2], "args1": [2, 2]}}],
  "random_normal": [{"inputs": {"shape": [4, 4], "dtype": "float16"}}],
  "exp": [{"inputs": {"data": "<NDArray", "colour": 1}}],
  "unheard_of": [{"avg_time_forward_unheard_of": 1, "inputs": {"data": [2]}}]})j";

TEST(MxnetRows, GetOurIdsWhereTheRegistryTakesThem) {
  Results run = reports::parse_stored(kMxnet);
  EXPECT_EQ(bench::map_mxnet_rows(run), 3);
  std::vector<std::string> ids(run.results.size());
  std::transform(run.results.begin(), run.results.end(), ids.begin(),
                 [](const CaseResult& result) { return result.id; });
  EXPECT_EQ(
      ids,
      (std::vector<std::string>{
          "relu(data=1)/float32", "relu(data=5x5)/float32", "sum_axis(axis=0,data=(8,4))",
          "sum(data=8x4,axis=0)/float32", "sample_negative_binomial(k=2,p=2,shape=(3,3))/float32",
          "elemwise_add(lhs=3x2,rhs=3x2)/float32", "concat(arg0=2x2,arg1=2x2,num_args=2)/float32",
          "random_normal(shape=(4,4))/float16", "exp(colour=1,data=<NDArray)",
          "unheard_of(data=(2))"}));
}

TEST(MxnetRows, CompareWithOursAndWithEachOther) {
  const Results mxnet = reports::parse_stored(kMxnet);
  const Results mixed = compared(mxnet, steady(2, 500));
  EXPECT_EQ(exit_of(mixed), 0);
  ASSERT_EQ(mixed.comparisons.size(), 1);
  EXPECT_EQ(mixed.comparisons[0].ratio, 0.5);
  EXPECT_TRUE(warns(mixed, "3 fit no case"));
  EXPECT_TRUE(warns(mixed, "old.json does not name its machine"));
  EXPECT_EQ(compared(mxnet, mxnet).comparisons.back().id, "unheard_of(data=(2))");
}

}  // namespace
}  // namespace opperf::test
