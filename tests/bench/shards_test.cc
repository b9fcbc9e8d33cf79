#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>

#include "bench/verdict/decision.h"
#include "bench/verdict/shards/merge.h"
#include "bench/verdict/shards/split.h"
#include "reports/json.h"
#include "reports/shard_text.h"
#include "runtime/error.h"

namespace opperf::bench {
namespace {

using reports::Verdict;
using Files = std::vector<ShardFile>;

struct Cases {
  explicit Cases(const std::vector<double>& seconds) {
    for (size_t i = 0; i < seconds.size(); ++i) ids.push_back(cat("op(data=", i, ")/float32"));
    for (size_t i = 0; i < seconds.size(); ++i) weighed.push_back({ids[i], seconds[i]});
  }
  std::vector<std::string> ids;
  std::vector<WeighedCase> weighed;
};

TEST(Split, GivesEachCaseToOneShardAndBalancesUnevenCosts) {
  std::mt19937 random(1);
  std::vector<double> seconds(700);
  for (double& cost : seconds) cost = std::lognormal_distribution(-2.0, 1.0)(random);
  const Cases cases(seconds);
  for (const int count : {1, 2, 7, 32}) {
    std::vector<int> owners(seconds.size());
    std::vector<double> loads(count);
    for (int index = 0; index < count; ++index) {
      for (const auto& member : make_shard(cases.weighed, {index, count}, "").cases) {
        EXPECT_EQ(member.id, cases.ids.at(member.position));
        ++owners[member.position];
        loads[index] += seconds[member.position];
      }
    }
    EXPECT_EQ(std::count(owners.begin(), owners.end(), 1), seconds.size());
    const auto [least, most] = std::minmax_element(loads.begin(), loads.end());
    EXPECT_LT(*most / *least, 1.01) << count;
  }
}

TEST(Split, IgnoresTheLastBitsOfAnEstimate) {
  const std::string plan = make_shard(Cases({0.3, 0.3, 0.1}).weighed, {0, 2}, "").plan;
  EXPECT_EQ(make_shard(Cases({0.3, 0.1 + 0.2, 0.1}).weighed, {1, 2}, "").plan, plan);
  EXPECT_NE(make_shard(Cases({0.3, 0.4, 0.1}).weighed, {0, 2}, "").plan, plan);
  EXPECT_NE(make_shard(Cases({0.3, 0.3, 0.1}).weighed, {0, 2}, "cold").plan, plan);
}

/// A gate of `size` cases, as its shards would store it. Case i goes to shard i % count.
Files gate_files(int size, int count, const std::map<int, Verdict>& verdicts = {},
                 const Policy& policy = {}) {
  const Cases cases(std::vector<double>(size, 1));
  Files files;
  for (int index = 0; index < count; ++index) {
    reports::Shard shard = make_shard(cases.weighed, {index, count}, "");
    shard.policy = text_of_policy(policy);
    reports::Run run{.command = "gate",
                     .complete = true,
                     .commit = "abc",
                     .environment = {.cpu = "Xeon", .threads = 2, .libraries = {{"onednn", "2.6"}}},
                     .settings = {{"policy", policy.name}, {"seed", "0"}},
                     .ceilings = {{.ctx = "cpu", .threads = 2, .call_ns = 10.0 + index}},
                     .sides = {{"old.so", "baseline"}, {"new.so", "candidate"}}};
    for (const reports::ShardCase& member : shard.cases) {
      const auto given = verdicts.find(static_cast<int>(member.position));
      run.results.push_back({.id = member.id, .op = "op"});
      run.comparisons.push_back(
          {.id = member.id,
           .pass = "forward",
           .op = "op",
           .verdict = given == verdicts.end() ? Verdict::unchanged : given->second});
    }
    run.decision = decide_shard(policy, shard, run.comparisons);
    run.shard = shard;
    files.push_back({cat(index, ".json"), reports::run_from_json(reports::to_json(run))});
  }
  return files;
}

reports::Run merged(const Files& files) {
  return reports::run_from_json(reports::to_json(merge_shards(files, [](const std::string&) {})));
}

reports::Decision decision_of(const reports::Run& run) {
  return run.decision.value_or(reports::Decision{-1});
}

reports::Shard& shard_of(ShardFile& file) {
  if (!file.run.shard) fail("no shard");
  return *file.run.shard;
}

TEST(Merge, RestoresTheSuitesOrderWhateverThatOfTheFiles) {
  Files files = gate_files(10, 3);
  std::reverse(files.begin(), files.end());
  const reports::Run run = merged(files);
  EXPECT_TRUE(run.complete);
  ASSERT_EQ(run.results.size(), 10);
  for (size_t i = 0; i < 10; ++i) {
    EXPECT_EQ(run.results[i].id, cat("op(data=", i, ")/float32"));
    EXPECT_EQ(run.comparisons.at(i).id, run.results[i].id);
  }
  EXPECT_EQ(run.environment.cpu, "Xeon");
  EXPECT_EQ(decision_of(run).summary, "passed: 10 unchanged");
  EXPECT_TRUE(decision_of(run).warnings.empty());
}

TEST(Merge, TakesTheInconclusiveShareOverTheSuite) {
  std::map<int, Verdict> verdicts = {{0, Verdict::inconclusive}, {4, Verdict::inconclusive}};
  const Files few = gate_files(40, 4, verdicts);
  EXPECT_EQ(decision_of(few[0].run).exit_code, 0) << "though 2 of its 10 are inconclusive";
  EXPECT_EQ(decision_of(merged(few)).exit_code, 0);
  verdicts[1] = Verdict::inconclusive;
  EXPECT_EQ(decision_of(merged(gate_files(40, 4, verdicts))).exit_code, 4);
  EXPECT_EQ(decision_of(merged(gate_files(40, 4, verdicts, {.fails_if_noisy = false}))).exit_code,
            0);
  EXPECT_EQ(decision_of(merged(gate_files(40, 4, verdicts, {.inconclusive_percent = 8}))).exit_code,
            0);
}

TEST(Merge, DecidesAsAGateThatWasNotSplit) {
  const Policy policy = parse_policy(
      R"json({"thresholds": [{"op": "op", "pass": "forward", "threshold_percent": 7.5}],
          "waivers": [{"id": "op(data=1)/*", "reason": "a \"known\" one"},
                      {"op": "gone", "reason": "old"}], "time_budget_s": 90})json",
      "mine.json");
  for (const Verdict verdict : {Verdict::regressed, Verdict::missing, Verdict::inconclusive,
                                Verdict::improved, Verdict::added}) {
    const Files files = gate_files(9, 4, {{1, Verdict::regressed}, {6, verdict}}, policy);
    EXPECT_TRUE(decision_of(files[3].run).warnings.empty());
    const reports::Run run = merged(files);
    std::vector<reports::Comparison> whole = run.comparisons;
    for (reports::Comparison& comparison : whole) comparison.waiver.reset();
    const reports::Decision wanted = decide(policy, whole);
    EXPECT_EQ(decision_of(run).exit_code, wanted.exit_code);
    EXPECT_EQ(decision_of(run).summary, wanted.summary);
    EXPECT_EQ(decision_of(run).warnings, wanted.warnings);
    EXPECT_EQ(wanted.warnings.at(0), "mine.json: waivers[1] fits no case that was compared");
    EXPECT_EQ(run.comparisons[1].waiver, "a \"known\" one");
  }
}

TEST(Merge, FailsAGateForShardsThatAreMissingOrUnfinished) {
  Files files = gate_files(16, 8);
  files[1].run.decision.reset();
  files[4].run.results.pop_back();
  const reports::Run run = merged({files[0], files[1], files[3], files[4]});
  EXPECT_FALSE(run.complete);
  EXPECT_EQ(decision_of(run).exit_code, 3);
  EXPECT_EQ(reports::absent_shards_text(run),
            "shards 2,5-7 of 8 are missing, and shards 1,4 of 8 did not finish");
}

TEST(Merge, KeepsEachEnvironmentAndClaimsOnlyWhatTheyShare) {
  Files files = gate_files(6, 3);
  files[2].run.environment.cpu = "EPYC";
  files[2].run.environment.libraries["onednn"] = "3.1";
  const reports::Run run = merged(files);
  EXPECT_EQ(run.shards.at(0).environment.cpu, "Xeon");
  EXPECT_EQ(run.shards.at(2).environment.cpu, "EPYC");
  EXPECT_EQ(run.shards.at(2).ceilings.at(0).call_ns, 12);
  EXPECT_EQ(run.environment.cpu, "");
  EXPECT_EQ(run.environment.threads, 2);
  EXPECT_TRUE(run.environment.libraries.empty() && run.ceilings.empty());
  EXPECT_EQ(decision_of(run).warnings,
            std::vector<std::string>{
                "shard 2 ran unlike shard 0, with cpu: Xeon -> EPYC; onednn: 2.6 -> 3.1"});
  EXPECT_EQ(reports::shard_lines(run),
            (std::vector<std::string>{"shard 2 of 3: EPYC, 2 threads",
                                      "shards 0-1 of 3: Xeon, 2 threads"}));
}

TEST(Merge, RefusesFilesThatAreNotTheShardsOfOneRun) {
  const std::map<std::string, std::function<void(ShardFile&)>> spoilers = {
      {"shard 0 of 3 is repeated, in 0.json and 1.json",
       [](ShardFile& f) { f.run = gate_files(6, 3)[0].run; }},
      {"the number of shards: 3 -> 2", [](ShardFile& f) { f = gate_files(6, 2)[1]; }},
      {"the suite's cases: 6 -> 7", [](ShardFile& f) { f = gate_files(7, 3)[1]; }},
      {"differ in the policy",
       [](ShardFile& f) { f = gate_files(6, 3, {}, {.most_pairs = 9})[1]; }},
      {"differ in the plan", [](ShardFile& f) { shard_of(f).plan = "0"; }},
      {"seed: 0 -> 1", [](ShardFile& f) { f.run.settings["seed"] = "1"; }},
      {"the commit: abc -> def", [](ShardFile& f) { f.run.commit = "def"; }},
      {"the command: gate -> run", [](ShardFile& f) { f.run.command = "run"; }},
      {"candidate: new.so -> new.so A=1",
       [](ShardFile& f) { f.run.sides[1].variables["A"] = "1"; }},
      {"1.json is not from a run with --shard", [](ShardFile& f) { f.run.shard.reset(); }},
      {"1.json is merged already", [](ShardFile& f) { f.run = merged(gate_files(6, 3)); }},
      {"there can be no shard 3/3", [](ShardFile& f) { shard_of(f).index = 3; }},
      {"x is no case of shard 1/3", [](ShardFile& f) { f.run.results[0].id = "x"; }},
      {"is listed twice",
       [](ShardFile& f) { shard_of(f).cases.push_back({"op(data=0)/float32"}); }},
      {"the shards list 5 cases, but their suite has 6", [](ShardFile& f) {
         shard_of(f).cases.pop_back();
         f.run.results.pop_back();
       }}};
  for (const auto& [message, spoil] : spoilers) {
    Files files = gate_files(6, 3);
    spoil(files[1]);
    try {
      merged(files);
      ADD_FAILURE() << "no error for: " << message;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(message), std::string::npos) << error.what();
    }
  }
}

}  // namespace
}  // namespace opperf::bench
