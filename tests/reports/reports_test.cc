#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "reports/files.h"
#include "reports/format.h"
#include "reports/journal.h"
#include "reports/json.h"
#include "reports/table.h"
#include "reports/units.h"
#include "tests/support/folder.h"

namespace opperf::test {
namespace {

using namespace reports;

reports::Run sample_run() {
  CaseResult fine{.id = "relu(data=2x3)/float32",
                  .op = "relu",
                  .category = "activation",
                  .provider = "native",
                  .ctx = "cpu",
                  .dtype = "float32",
                  .threads = 2,
                  .inputs = {{"data", {2, 3}, "float32"}},
                  .params = {{"z", "1"}, {"a", "(3,3)"}}};
  fine.forward = {
      .check = "passed",
      .impl = "avx2",
      .timing =
          Timing{.samples = 9, .calls_per_sample = 4, .median_ns = 2000, .ci_ns = {{1900, 2050.5}}},
      .bytes = 48000,
      .flops = 6000,
      .memory = Memory{24, 24, 0, 48}};
  fine.backward.status = Status::not_differentiable;
  CaseResult broken = fine;
  broken.id = "relu(data=9)/float32";
  broken.forward = {.status = Status::crashed, .reason = "a | b <i>\n"};
  return {.command = "run", .complete = true, .label = "*mine*", .results = {fine, broken}};
}

std::string rendered(const char* format) { return choose_format(format, "").render(sample_run()); }
bool contains(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

TEST(Json, ReadsBackWhatItWrote) {
  const std::string text = rendered("json");
  const reports::Run run = run_from_json(text);
  EXPECT_EQ(to_json(run), text);
  EXPECT_EQ(run.results.at(0).forward.timing->ci_ns->at(1), 2050.5);
  EXPECT_EQ(run.results.at(0).params.at(0).first, "z");
  EXPECT_FALSE(run.results.at(1).forward.timing);
  EXPECT_TRUE(contains(to_json(run.results[1]), R"("median_ns":null)"));
}

TEST(Json, RefusesOtherDocuments) {
  for (const char* text : {"", "[]", R"({"schema": "opperf/2"})", R"({"schema": "opperf/1"})"}) {
    EXPECT_THROW(run_from_json(text), std::runtime_error) << text;
  }
}

TEST(Table, ShowsFiguresForASoundCaseAndAReasonForTheOther) {
  const std::string table = rendered("table");
  EXPECT_TRUE(contains(table,
                       "relu          data=2x3  2.00 us  5.0%  24.0     3.00         -         48 "
                       "B  passed  avx2\n"))
      << table;
  EXPECT_TRUE(contains(table, "relu          data=9    crashed                              -\n"))
      << table;
  EXPECT_TRUE(contains(table, "crashed: relu(data=9)/float32 forward: a | b"));
  EXPECT_TRUE(table.ends_with("2 cases: 1 ok, 1 crashed\n"));
}

TEST(Table, GivesUpItsLesserColumnsOnANarrowTerminal) {
  const std::string table = to_table_within(sample_run(), 64);
  EXPECT_TRUE(contains(table, "relu          data=2x3  2.00 us  5.0%         -       passed\n"))
      << table;
}

TEST(Markdown, KeepsTextAsText) {
  const std::string text = rendered("md");
  EXPECT_TRUE(contains(
      text, "| relu | data=2x3 | 2.00 us | 5.0% | 24.0 | 3.00 | - |  | 48 B | passed | avx2 |\n"))
      << text;
  EXPECT_TRUE(contains(text, R"(a \| b \<i\> )"));
  EXPECT_TRUE(contains(text, R"(- \*mine\*)"));
}

TEST(Format, TheNameWinsOverTheExtension) {
  EXPECT_EQ(choose_format("", "").name, "table");
  EXPECT_EQ(choose_format("", "a.b/r.JSON").name, "json");
  EXPECT_EQ(choose_format("md", "r.json").name, "md");
  EXPECT_THROW(choose_format("", "r.xyz"), std::runtime_error);
  EXPECT_THROW(choose_format("xyz", "r.json"), std::runtime_error);
}

TEST(Units, KeepThreeDigits) {
  EXPECT_EQ(duration_text(412345), "412 us");
  EXPECT_EQ(duration_text(999.7), "1.00 us");
  EXPECT_EQ(duration_text(99.96), "100 ns");
  EXPECT_EQ(duration_text(12.5e9), "12.5 s");
  EXPECT_EQ(bytes_text(8388608), "8.00 MiB");
  EXPECT_EQ(wait_text(200), "3 min 20 s");
}

TEST(Journal, SurvivesALineThatWasCutShort) {
  const Folder folder;
  const std::string path = folder / "r.partial";
  const reports::Run run = sample_run();
  Journal(path).restart(run);
  std::ofstream(path, std::ios::app) << R"({"id":"relu(da)";
  Journal journal(path);
  EXPECT_THROW(Journal{path}, std::runtime_error);
  EXPECT_EQ(journal.read()->run.results.size(), 2);
  journal.reopen();
  reports::CaseResult later = run.results[0];
  later.forward.reason = "takes the place of the first";
  journal.append(later);
  later.id = "another";
  journal.append(later);
  const std::vector<reports::CaseResult> results =
      journal.read().value_or(Journal::Contents()).run.results;
  ASSERT_EQ(results.size(), 3);
  EXPECT_EQ(results[0].forward.reason, later.forward.reason);
}

// The earlier results come from a finished file, which the resumed run will rewrite.
TEST(Journal, HoldsAllOfTheEarlierResultsOrNoneWhereverAKillCutsIt) {
  const Folder folder;
  const std::string path = folder / "r.partial";
  Journal(path).restart(sample_run());
  const std::string whole = read_file(path);
  for (size_t length = 0; length < whole.size(); ++length) {
    std::ofstream(path) << whole.substr(0, length);
    ASSERT_FALSE(Journal(path).read()) << length;
  }
}

}  // namespace
}  // namespace opperf::test
