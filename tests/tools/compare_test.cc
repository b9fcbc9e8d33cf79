#include "tests/tools/program.h"

namespace opperf::test {
namespace {

using Compare = Program;

TEST_F(Compare, JudgesAStoredRunAndGivesACommandThatWorks) {
  reports::Run stored = run("opperf relu --set data=64 --threads 1 -r 8 -f json").json();
  const auto store = [&](const char* name, double ns) {
    for (reports::PassResult* pass : {&stored.results.at(0).forward, &stored.results[0].backward})
      pass->timing = {.median_ns = ns, .ci_ns = {{ns, ns}}};
    reports::write_file(folder / name, reports::to_json(stored));
  };
  store("old.json", 100);
  store("same.json", 110);
  store("slow.json", 300);
  const Outcome same = run("opperf compare old.json same.json");
  EXPECT_EQ(same.code, 0) << same.err;
  EXPECT_TRUE(has(same.out, "passed, with no large slowdown seen: 2 inconclusive\n"));
  EXPECT_EQ(run("opperf compare old.json same.json --on-inconclusive fail").code, 4);
  EXPECT_EQ(run("opperf compare old.json slow.json --threshold 250").code, 0);

  EXPECT_EQ(run("opperf compare old.json slow.json -o slow.md").code, 1);
  EXPECT_TRUE(read("slow.md").starts_with("## opperf compare: failed: 2 regressed"));
  EXPECT_EQ(run("opperf compare old.json slow.json -o slow.md").code, 2);

  const reports::Run slow = run("opperf compare old.json slow.json -f json").json();
  reports::write_file(folder / "again", slow.comparisons.at(0).reproduce.value() + " --dry-run");
  EXPECT_EQ(run("OLD=native sh again").out, "relu(data=64)/float32\n");
}

TEST_F(Compare, DoesNotPassARunThatIsTwiceAsSlowThroughout) {
  reports::Run stored = run("opperf 'a*' --suite smoke --threads 1 -r 8 -f json").json();
  reports::write_file(folder / "old.json", reports::to_json(stored));
  for (reports::CaseResult& result : stored.results) {
    for (reports::PassResult* pass : {&result.forward, &result.backward}) {
      if (!pass->timing) continue;
      pass->timing->median_ns *= 2.2;
      for (double& end : pass->timing->ci_ns.value()) end *= 2.2;
    }
  }
  reports::write_file(folder / "slow.json", reports::to_json(stored));
  const Outcome outcome = run("opperf compare old.json slow.json");
  EXPECT_EQ(outcome.code, 1) << outcome.out;
  EXPECT_FALSE(has(outcome.out, "passed"));
}

TEST_F(Compare, SaysWhenTheTimingMethodsDiffer) {
  reports::Run stored = run("opperf relu --set data=64 --threads 1 -r 8 -f json").json();
  reports::write_file(folder / "new.json", reports::to_json(stored));
  EXPECT_EQ(stored.settings.erase("method"), 1);
  reports::write_file(folder / "old.json", reports::to_json(stored));
  EXPECT_TRUE(has(run("opperf compare old.json new.json").out, "method"));
  EXPECT_FALSE(has(run("opperf compare new.json new.json").out, "method"));
}

TEST_F(Compare, NamesAFileThatItCannotRead) {
  reports::write_file(folder / "old.json", "{\n\"schema\": ");
  const Outcome outcome = run("opperf compare old.json new.json");
  EXPECT_EQ(outcome.code, 2);
  EXPECT_TRUE(has(outcome.err, "old.json: parse error at line 2"));
}

}  // namespace
}  // namespace opperf::test
