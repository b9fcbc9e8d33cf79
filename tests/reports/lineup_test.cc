// The report of a run with several sides.
#include <gtest/gtest.h>

#include <sstream>

#include "reports/csv.h"
#include "reports/markdown.h"
#include "reports/scores.h"
#include "reports/table.h"
#include "tests/reports/in_order.h"
#include "tests/tools/program.h"

namespace opperf::test {
namespace {

using namespace reports;

PassResult timed(double ns) { return {.check = "passed", .timing = Timing{.median_ns = ns}}; }

CaseResult& add(reports::Run& run, const std::string& op, const std::string& provider,
                const PassResult& forward, const std::string& cache = "warm") {
  run.results.push_back({.id = op + "(B=8)/float32",
                         .op = op,
                         .category = "problem",
                         .provider = provider,
                         .cache = cache,
                         .params = {{"B", "8"}},
                         .problem = op + ".py",
                         .forward = forward,
                         .backward = {.status = Status::unsupported, .reason = "no gradient"}});
  return run.results.back();
}

/// The reference takes 1 us.
void add_pair(reports::Run& run, const std::string& op, double ratio,
              const std::string& cache = "warm") {
  add(run, op, "reference", timed(1000), cache);
  const CaseResult& own = add(run, op, "mine", timed(1000 * ratio), cache);
  run.comparisons.push_back({.id = own.id,
                             .pass = "forward",
                             .category = "problem",
                             .cache = cache,
                             .baseline = {"reference"},
                             .candidate = {"mine"},
                             .ratio = ratio,
                             .ci = {{ratio - 0.01, ratio + 0.01}}});
}

reports::Run two_sides() {
  reports::Run run{.command = "run",
                   .complete = true,
                   .sides = {{"reference"}, {.provider = "mine", .source = "kernels.py:run"}}};
  add_pair(run, "quick", 0.25);
  add_pair(run, "even", 1);
  add(run, "broken", "reference", timed(1000));
  add(run, "broken", "mine", {.status = Status::wrong, .reason = "off by 3"});
  add(run, "lost", "reference", timed(1000));
  return run;
}

size_t count_of(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST(Lineup, OpensTheReportAndTheSidesEndIt) {
  reports::Run run = two_sides();
  run.results[1].forward.timing = Timing{.median_ns = 250, .compile_ns = 2e9, .disturbed = true};
  run.results[3].forward.check_kind = "sampled";
  run.differences = {"mine: triton: unset -> 3.1", "mine: unset -> 2"};
  expect_in_order(to_markdown(run),
                  {"| mine | 4 | 50.0% | 25.0% | 25.0% |",
                   "| problem | case | reference | mine | ratio | interval |",
                   "| quick | B=8 | 1.00 us | !250 ns | 0.250 | 0.240 to 0.260 |",
                   "| even | B=8 | 1.00 us | ?1.00 us | 1.000 |",
                   "| broken | B=8 | 1.00 us | wrong |  |  |", "| lost | B=8 | 1.00 us | missing |",
                   "| geometric mean |  |  |  | 0.500 | of 2 |", "over that of reference",
                   "! marks", "? marks", "mine: wrong: broken(B=8)/float32 forward: off by 3",
                   "<details><summary>Details", "| compile |", "<details><summary>The sides"});
  const std::string table = to_table(run);
  expect_in_order(table, {"fast_0", "interval", "[problem]", "mine: 3 cases: 2 ok, 1 wrong"});
  EXPECT_TRUE(
      table.ends_with("mine\n    source: kernels.py:run\n    compiling: 2.00 s in all\n"
                      "    differs from reference in triton: unset -> 3.1\n"
                      "the sides\n    differ in mine: unset -> 2\n"))
      << table;
}

TEST(Lineup, HasAPassOnlyIfSomeSideDoes) {
  reports::Run run = two_sides();
  for (const std::string& text : {to_table(run), to_markdown(run)}) {
    EXPECT_FALSE(has(text, "backward"));
    EXPECT_FALSE(has(text, "no gradient"));
  }
  run.results[0].backward = timed(3000);
  const std::string text = to_markdown(run);
  EXPECT_TRUE(has(text, "| quick | B=8 | backward | 3.00 us | unsupported |"));
  EXPECT_FALSE(has(text, "| even | B=8 | backward"));
  EXPECT_EQ(count_of(text, "no gradient"), 1);
}

TEST(Lineup, HasMeansForEachPassAndCategory) {
  reports::Run run = two_sides();
  run.results[0].backward = run.results[1].backward = timed(3000);
  run.comparisons.push_back(run.comparisons[0]);
  run.comparisons[2].pass = "backward";
  run.comparisons[2].ratio = 32;
  run.comparisons[1].category = "gemm";
  expect_in_order(to_markdown(run),
                  {"| forward |  |  | 0.500 | of 2 |", "| backward |  |  | 32.0 | of 1 |",
                   "| both |  |  | 2.000 | of 3 |", "mine over reference, geometric means",
                   "| 1.000 | 1.000 | - | 1 | gemm |", "| 2.000 | 0.500 | 32.0 | 3 | overall |"});
}

TEST(Lineup, PutsWarmBesideCold) {
  reports::Run run{.command = "run"};
  add_pair(run, "a", 0.5);
  add_pair(run, "a", 2, "cold");
  expect_in_order(to_markdown(run),
                  {"| reference warm | reference cold | mine warm | ratio | interval | mine cold |",
                   "| 500 ns | 0.500 | 0.490 to 0.510 | 2.00 us | 2.000 |"});
  expect_in_order(to_csv({&run, 1}), {",0.5,0.49,0.51,", ",2,1.99,2.01,"});
  reports::Run alone{.command = "run"};
  add(alone, "a", "native", timed(1000));
  add(alone, "a", "native", timed(5000), "cold");
  expect_in_order(to_markdown(alone), {"| warm | cold |\n", "| 1.00 us | 5.00 us |\n"});
}

TEST(Lineup, KeepsLabelsAsText) {
  reports::Run run{.command = "run", .sides = {{"a"}, {.provider = "<b>|\x1b\n", .source = "<i>"}}};
  for (const char* op : {"x", "y"}) {
    for (const Side& side : run.sides) add(run, op, side.provider, timed(1)).notes = {"<u>\x1b"};
  }
  EXPECT_FALSE(has(to_table(run), "\x1b"));
  for (const char* markup : {"<b>", "<i>", "<u>", ">|"})
    EXPECT_FALSE(has(to_markdown(run), markup));
}

TEST(Lineup, OfManyLongProblemsFitsATerminalAndGroupsReasons) {
  reports::Run run{.command = "run"};
  for (int i = 0; i < 200; ++i) {
    const std::string op =
        std::to_string(i) + "_conv_transposed_3D_asymmetric_input_square_kernel_strided_padded";
    const std::string id = op + "(batch_size=16,in_channels=3,out_channels=64)/float32";
    add(run, op, "reference", timed(1000)).id = id;
    add(run, op, "mine", {.status = Status::unsupported, .reason = "no solution"}).id = id;
  }
  const std::string table = to_table_within(run, 80);
  const size_t start = table.find("\nproblem ");
  std::istringstream opening(table.substr(start, table.find("[problem]") - start));
  EXPECT_FALSE(has(opening.str(), "batch_size"));
  for (std::string line; std::getline(opening, line);) EXPECT_LE(line.size(), 80) << line;
  EXPECT_EQ(count_of(table, "no solution"), 1);
  expect_in_order(table, {"mine: unsupported: 200 cases forward: no solution (0_", "197 more)"});
}

TEST(Caveats, AreGivenOnceHoweverManySidesRan) {
  reports::Run run = two_sides();
  for (const size_t i : {0, 1}) {
    run.results[i].shrunk_from = "B=4096";
    run.results[i].notes = {"Dropout is off."};
    run.results[i + 2].degenerate = true;
  }
  reports::Run alone = run;
  alone.sides.pop_back();
  std::erase_if(alone.results, [](const CaseResult& result) { return result.provider == "mine"; });
  for (const std::string& text :
       {to_table(run), to_markdown(run), to_table(alone), to_markdown(alone)}) {
    expect_in_order(text, {"1 of 4 cases was shrunk", "says little): even\n", "caveat", "B=4096"});
    EXPECT_EQ(count_of(text, "Dropout is off."), 1);
  }
  EXPECT_TRUE(has(to_csv({&run, 1}), ",kernels.py:run,,quick.py,B=4096,,Dropout is off.\r\n"));
}

TEST(Scores, CountEveryProblemCase) {
  reports::Run run = two_sides();
  add_pair(run, "twice", 0.5);
  add_pair(run, "unchecked", 0.1);
  run.results.back().forward.check = "off";
  add(run, "unrivalled", "reference", {.status = Status::crashed});
  add(run, "unrivalled", "mine", timed(1));
  for (const char* side : {"reference", "mine"})
    add(run, "undone", side, {.status = Status::unsupported});
  add(run, "relu", "mine", timed(1)).problem.reset();
  add_pair(run, "quick", 0.75, "cold");
  const std::vector<Score> scores = scores_of(run);
  ASSERT_EQ(scores.size(), 2);
  const auto figures = [](const Score& s) {
    return std::tuple(s.provider, s.cache, s.cases, s.fast_0, s.fast_1, s.fast_2);
  };
  EXPECT_EQ(figures(scores[0]), figures({"mine", "warm", 0, 8, 0.5, 0.25, 0.125}));
  EXPECT_EQ(figures(scores[1]), figures({"mine", "cold", 0, 1, 1, 1, 0}));
}

TEST(Scores, NeedTwoProblems) {
  reports::Run run{.command = "run"};
  add_pair(run, "a", 0.5);
  EXPECT_FALSE(has(to_json(run), "scores"));
  add_pair(run, "b", 0.5);
  EXPECT_TRUE(has(to_json(run), "scores"));
}

}  // namespace
}  // namespace opperf::test
