#include "bench/verdict/policy.h"

#include <gtest/gtest.h>

#include "bench/verdict/decision.h"
#include "runtime/error.h"

namespace opperf::bench {
namespace {

using reports::Verdict;

reports::Comparison softmax(Verdict verdict = Verdict::unchanged,
                            const std::string& pass = "forward") {
  return {.id = "softmax(data=8x8,axis=-1)/float32",
          .pass = pass,
          .op = "softmax",
          .category = "activation",
          .verdict = verdict};
}

int exit_code_for(const std::map<Verdict, int>& counts, const std::string& policy = "{}") {
  std::vector<reports::Comparison> comparisons;
  for (const auto& [verdict, count] : counts)
    comparisons.insert(comparisons.end(), count, softmax(verdict));
  return decide(parse_policy(policy, "p"), comparisons).exit_code;
}

TEST(Policy, AFaultComesBeforeARegressionAndThatBeforeNoise) {
  EXPECT_EQ(
      exit_code_for({{Verdict::missing, 1}, {Verdict::regressed, 1}, {Verdict::inconclusive, 9}}),
      3);
  EXPECT_EQ(exit_code_for({{Verdict::regressed, 1}, {Verdict::inconclusive, 9}}), 1);
  EXPECT_EQ(exit_code_for({{Verdict::unchanged, 94}, {Verdict::inconclusive, 6}}), 4);
  EXPECT_EQ(exit_code_for({{Verdict::unchanged, 95}, {Verdict::inconclusive, 5}}), 0);
  EXPECT_EQ(exit_code_for({{Verdict::improved, 1}, {Verdict::added, 1}}), 0);
  EXPECT_EQ(exit_code_for({{Verdict::inconclusive, 1}}, R"({"on_inconclusive": "warn"})"), 0);
  EXPECT_EQ(exit_code_for({{Verdict::inconclusive, 1}, {Verdict::unchanged, 1}},
                          R"({"inconclusive_percent": 50})"),
            0);
}

TEST(Policy, TheLastRuleThatFitsSetsTheThreshold) {
  const Policy policy = parse_policy(R"({"threshold_percent": "3%", "thresholds": [
      {"category": "Activation", "threshold_percent": 10},
      {"op": "soft*", "pass": "backward", "threshold_percent": 20},
      {"op": "conv2d", "threshold_percent": 30}]})",
                                     "p");
  EXPECT_EQ(policy.threshold_for(softmax()), 10);
  EXPECT_EQ(policy.threshold_for(softmax(Verdict::unchanged, "backward")), 20);
  EXPECT_EQ(policy.threshold_for({.op = "Convolution"}), 30);
  EXPECT_EQ(policy.threshold_for({.op = "dot"}), 3);
}

TEST(Policy, AWaiverCoversWhatItNamesAndWhatFitsNothingIsPointedOut) {
  const Policy policy =
      parse_policy(R"({"thresholds": [{"op": "sofmax", "threshold_percent": 9}], "waivers": [
      {"id": "softmax(data=8x8,*", "pass": "forward", "reason": "known"}, {"op": "dot", "reason": "old"}]})",
                   "p");
  std::vector<reports::Comparison> comparisons = {softmax(Verdict::missing),
                                                  softmax(Verdict::regressed, "backward")};
  const reports::Decision decision = decide(policy, comparisons);
  EXPECT_EQ(decision.summary, "failed: 1 regressed, 1 waived");
  EXPECT_EQ(decision.exit_code, 1);
  EXPECT_EQ(comparisons[0].waiver, "known");
  EXPECT_EQ(decision.warnings,
            (std::vector<std::string>{"p: waivers[1] fits no case that was compared",
                                      "p: thresholds[0] fits no operator"}));
}

TEST(Policy, OnlyAWaiverThatSaysSoCoversAFault) {
  for (const reports::Status status : {reports::Status::wrong, reports::Status::crashed}) {
    std::vector<reports::Comparison> comparisons = {softmax(Verdict::missing)};
    comparisons[0].candidate.status = status;
    const auto exit_code = [&](const char* more) {
      const std::string text = cat(R"({"waivers": [{"op": "softmax", "reason": "r")", more, "}]}");
      return decide(parse_policy(text, "p"), comparisons).exit_code;
    };
    EXPECT_EQ(exit_code(""), 3);
    EXPECT_EQ(exit_code(R"(, "covers": "speed")"), 3);
    EXPECT_EQ(exit_code(R"(, "covers": "faults")"), 0);
  }
}

TEST(Policy, AGateThatComparedNothingDoesNotPass) {
  EXPECT_EQ(exit_code_for({}), 4);
  EXPECT_EQ(exit_code_for({{Verdict::added, 2}}), 4);
}

TEST(Policy, TheBuiltInDefaultIsWhatAnEmptyFileMeans) {
  const auto limits = [](const Policy& p) {
    return std::tuple(p.threshold_percent, p.rules.size(), p.waivers.size(), p.time_budget_seconds,
                      p.inconclusive_percent, p.fails_if_noisy, p.false_alarm_percent, p.most_pairs,
                      p.placement_ns, p.accuracy_factor);
  };
  EXPECT_EQ(limits(load_policy("default")), limits(parse_policy("{}", "p")));
  EXPECT_EQ(load_policy("shared-runner").threshold_percent, 10);
}

TEST(Policy, ErrorsNameTheFileThePlaceAndTheCause) {
  for (const auto& [text, message] : std::map<std::string, std::string>{
           {R"({"treshold_percent": 5})",
            R"(p: unknown key "treshold_percent"; did you mean "threshold_percent"?)"},
           {R"({"threshold_percent": 0})", "p: threshold_percent: 0 is not between 0.1 and 10000"},
           {R"({"most_pairs": 8.5})", "p: most_pairs: 8.5 is not a whole number"},
           {R"({"schema": "opperf/1"})",
            R"(p: its schema is "opperf/1", but a policy's is "opperf-policy/1")"},
           {R"({"waivers": [{"op": "dot"}]})", R"(p: waivers[0]: a waiver needs a "reason")"},
           {R"({"waivers": [{"reason": "all"}]})",
            R"(p: waivers[0]: it needs "op", "category", "id" or "pass")"},
           {R"({"thresholds": [{"op": "dot"}]})",
            R"(p: thresholds[0]: the key "threshold_percent" is missing)"},
           {R"({"thresholds": [{"pass": "both"}]})",
            R"(p: thresholds[0]: pass: "both" is neither forward nor backward)"},
           {"[]", "p: expected an object, but found a list"}}) {
    try {
      parse_policy(text, "p");
      ADD_FAILURE() << text;
    } catch (const Error& error) {
      EXPECT_EQ(error.what(), message);
    }
  }
}

}  // namespace
}  // namespace opperf::bench
