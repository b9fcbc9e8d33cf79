#include <gtest/gtest.h>

#include "reports/comparison_markdown.h"
#include "reports/markdown.h"
#include "reports/table.h"
#include "tests/reports/in_order.h"
#include "tests/tools/program.h"

namespace opperf::test {
namespace {

using namespace reports;

constexpr const char* kCommand = "opperf gate --baseline 'a|b' 'slow(x=```)/float32' *";

Comparison timed(const std::string& op, Verdict verdict, double ratio) {
  return {.id = op + "(data=8)/float32",
          .pass = "forward",
          .op = op,
          .category = "unary",
          .baseline = {"native", Status::ok, 1000, "avx2"},
          .candidate = {"mine.so", Status::ok, 1000 * ratio, "avx2"},
          .ratio = ratio,
          .ci = {{ratio - 0.01, ratio + 0.01}},
          .verdict = verdict,
          .threshold_percent = 5};
}

Comparison untimed(const std::string& op, Status status) {
  Comparison comparison = timed(op, Verdict::missing, 1);
  comparison.candidate = {"mine.so", status};
  comparison.ratio = std::nullopt;
  comparison.ci = std::nullopt;
  comparison.reason = "candidate: <b>\x1b[2J @someone";
  return comparison;
}

reports::Run gate_run() {
  reports::Run run{.command = "gate",
                   .sides = {{"native", "baseline"}, {"mine.so", "candidate", {}, {{"K", "V"}}}},
                   .differences = {"onednn: 2.6.3 -> 3.13.4"},
                   .decision = Decision{3, "failed: much", {"look out"}}};
  run.comparisons = {
      timed("same", Verdict::unchanged, 1),      timed("fast", Verdict::improved, 0.5),
      timed("excused", Verdict::regressed, 9),   timed("noisy", Verdict::inconclusive, 1.04),
      timed("slowish", Verdict::regressed, 1.2), timed("slowest", Verdict::regressed, 2),
      untimed("gone", Status::unsupported),      untimed("broken", Status::crashed)};
  run.comparisons[2].waiver = "known";
  run.comparisons[3].detectable_percent = 12.5;
  run.comparisons[3].disturbed = true;
  run.comparisons[5].candidate.impl = "sse41";
  run.comparisons[5].reproduce = kCommand;
  return run;
}

TEST(ComparisonTable, ShowsTheWorstFirstAndTheDecisionLast) {
  const std::string text = to_table(gate_run());
  expect_in_order(text, {"candidate: mine.so K=V", "differs: onednn", "broken(", "gone(",
                         "2.000  1.990 to 2.010   1.00 us    2.00 us  forward  slowest(",
                         "implementation: avx2 -> sse41", "differ in onednn: 2.6.3 -> 3.13.4",
                         std::string(kCommand) + "\n", "slowish(", "!1.040", "12.5%", "excused(",
                         "regressed, waived: known", "fast(", "same(", "! marks"});
  EXPECT_TRUE(text.ends_with("warning: look out\nfailed: much\n")) << text;
  EXPECT_FALSE(has(text, "\x1b"));
}

TEST(ComparisonMarkdown, StartsWithTheDecisionAndKeepsTextAsText) {
  const std::string text = to_markdown(gate_run());
  EXPECT_TRUE(text.starts_with("## opperf gate: failed: much\n")) << text;
  expect_in_order(text, {"look out", "broken(", R"(\<b\>)", "@&#8203;someone", "gone(", "slowest(",
                         R"(avx2 -\> sse41<br>the sides differ)", "slowish(",
                         std::string("````sh\n") + kCommand + "\n````\n", "noisy(", "excused(",
                         "fast(", "<details><summary>1 unchanged", "same(", "</details>"});
}

TEST(ComparisonMarkdown, FitsACommentHoweverLargeTheSuite) {
  reports::Run run = gate_run();
  const std::vector<Comparison> few = run.comparisons;
  for (int i = 0; i < 500; ++i) {
    run.comparisons.insert(run.comparisons.end(), few.begin(), few.end());
    run.comparisons.back().reason = std::string(5000, '*');
    run.differences.emplace_back(2000, '<');
    run.decision.value().warnings.emplace_back(2000, '&');
  }
  const std::string text = to_markdown(run);
  EXPECT_LE(text.size(), kMostCommentBytes);
  expect_in_order(text, {"501 wrong or crashed", "more left out", "1002 regressed", "slowest(",
                         "more left out", kCommand, "501 unchanged", "same(", "</details>"});
}

TEST(ComparisonTable, SaysWhichCasesWereShrunk) {
  reports::Run run = gate_run();
  run.results = {{.id = "fast(data=8)/float32", .shrunk_from = "N=4096", .notes = {"Look."}}};
  for (const std::string& text : {to_table(run), to_markdown(run)})
    expect_in_order(text, {"1 of 1 case was shrunk", "fast(", "shrunk from N=4096", "Look."});
}

}  // namespace
}  // namespace opperf::test
