// Nothing here depends on the machine's speed: what is slower is so by a factor of 10, and the
// threshold is a factor of 3.
#include <fstream>
#include <thread>

#include "tests/tools/program.h"

namespace opperf::test {
namespace {

using reports::Verdict;

class Gate : public Program {
 protected:
  static std::string command(const std::string& more) {
    return "opperf_faulty gate --baseline native --candidate native --threads 1 --threshold 200 "
           "'moody(data=8)' 'moody(data=9)' -f json " +
           more;
  }
  Outcome gate(const std::string& more) const { return run(command(more)); }
  void write(const std::string& name, const std::string& text) const {
    std::ofstream(folder / name) << text;
  }
  static std::string built(const std::string& name) {
    return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
  }
};

TEST_F(Gate, PassesEqualSidesWithARatioAndAnIntervalForEachPass) {
  const Outcome outcome = gate("'relu(data=64)'");
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  const reports::Run result = outcome.json();
  EXPECT_EQ(result.command, "gate");
  ASSERT_EQ(result.results.size(), 6);
  EXPECT_EQ(result.results[1].side, "candidate");
  EXPECT_EQ(result.results[1].forward.check, "passed");
  ASSERT_EQ(result.comparisons.size(), 4);
  EXPECT_EQ(result.comparisons[3].pass, "backward");
  for (const reports::Comparison& comparison : result.comparisons) {
    EXPECT_EQ(comparison.verdict, Verdict::unchanged);
    ASSERT_TRUE(comparison.ratio && comparison.ci);
    EXPECT_LE(comparison.ci->at(0), *comparison.ratio);
    EXPECT_GE(comparison.ci->at(1), *comparison.ratio);
    EXPECT_GE(comparison.pairs, 8);
    EXPECT_GE(std::ssize(comparison.pair_ratios.value_or(std::vector<double>())), comparison.pairs);
  }
}

TEST_F(Gate, BlamesOnlyTheSlowerCaseAndGivesACommandThatShowsItAgain) {
  const Outcome outcome = gate("--candidate-env MOOD=slow --candidate-env \"NOTE=it's \\$odd\"");
  EXPECT_EQ(outcome.code, 1);
  const reports::Run result = outcome.json();
  const reports::Comparison& slower = result.comparisons.at(0);
  EXPECT_EQ(slower.verdict, Verdict::regressed);
  EXPECT_GT(slower.ratio, 3);
  EXPECT_EQ(slower.baseline.impl, "calm");
  EXPECT_EQ(slower.candidate.impl, "slow");
  EXPECT_EQ(result.differences.at(0), "MOOD: unset -> slow");
  EXPECT_EQ(result.comparisons.at(1).verdict, Verdict::unchanged);

  const Outcome again = run(slower.reproduce.value_or("") + " -f json");
  EXPECT_EQ(again.code, 1) << again.err;
  EXPECT_EQ(again.json().comparisons.size(), 1);
  EXPECT_EQ(again.json().differences, result.differences);
}

TEST_F(Gate, NamesTheValueThatASideInherits) {
  setenv("NOTE", "inherited", 1);
  const Outcome outcome = gate("--candidate-env NOTE=given");
  unsetenv("NOTE");
  EXPECT_EQ(outcome.json().differences.at(0), "NOTE: inherited -> given");
}

TEST_F(Gate, CountsExtraWorkThatComesInBursts) {
  const Outcome outcome = gate("--candidate-env MOOD=bursts");
  EXPECT_EQ(outcome.code, 1);
  EXPECT_EQ(outcome.json().comparisons.at(0).verdict, Verdict::regressed);
}

TEST_F(Gate, DoesNotPassWhenNothingWasCompared) {
  for (const std::string mood : {"crash", "zeros", "absent"}) {
    const Outcome outcome =
        run("opperf_faulty gate --baseline native --candidate native 'moody(data=8)' "
            "--baseline-env MOOD=" +
            mood);
    EXPECT_EQ(outcome.code, 4) << mood;
    EXPECT_TRUE(has(outcome.out, "nothing was compared"));
  }
}

TEST_F(Gate, AWaiverForSpeedCoversNoFault) {
  write("speed.json", R"({"waivers": [{"op": "moody", "reason": "slow"}]})");
  write("faults.json", R"({"waivers": [{"op": "moody", "reason": "bad", "covers": "faults"}]})");
  for (const std::string mood : {"zeros", "crash"}) {
    EXPECT_EQ(gate("--policy speed.json --candidate-env MOOD=" + mood).code, 3);
    EXPECT_EQ(gate("--policy faults.json --candidate-env MOOD=" + mood).code, 0);
  }
}

TEST_F(Gate, EveryFormatNamesWhatWasNotComparedOrNotChecked) {
  const Outcome outcome =
      run("opperf gate --baseline native --candidate native relu --set data=64 "
          "--set data=1000000x1000000 --threads 1 --threshold 200 --check off -o gate.json");
  EXPECT_EQ(outcome.code, 4);
  EXPECT_TRUE(has(outcome.err, "incomplete: 1 not compared"));
  const std::map<std::string, std::string> words = {
      {"csv", ",off,off,"}, {"gbench", R"("check": "off")"}, {"bencher", "weakly-checked"}};
  for (const std::string format :
       {"table", "md", "html", "csv", "junit", "json", "gbench", "github", "bencher"}) {
    const std::string report = run("opperf report gate.json -f " + format).out;
    EXPECT_TRUE(has(report, "1000000x1000000")) << format;
    EXPECT_TRUE(has(report, words.contains(format) ? words.at(format) : "the check was off"));
  }
}

TEST_F(Gate, ComparesTwoSidesThatAreWrongInTheSameWay) {
  const Outcome outcome = gate("--baseline-env MOOD=zeros --candidate-env MOOD=zeros");
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  const reports::Comparison comparison = outcome.json().comparisons.at(0);
  EXPECT_TRUE(comparison.ratio);
  EXPECT_TRUE(has(comparison.reason.value_or(""), "both sides are wrong, in the same way"));
}

TEST_F(Gate, SaysWhyItCannotDriveABuildWithAnotherMethod) {
  // Such a build's description names no protocol.
  write("old", R"(#!/bin/sh
head -c 1 <&3 >/dev/null
printf '\014\0\0\0{"status":0}' >&3
cat <&3 >/dev/null)");
  std::filesystem::permissions(folder / "old", std::filesystem::perms::owner_all);
  const Outcome outcome = run("opperf gate relu --baseline ./old --candidate native");
  EXPECT_EQ(outcome.code, 2);
  EXPECT_TRUE(has(outcome.err, "an older opperf, which times its kernels in another way"));
}

TEST_F(Gate, PassesAFasterCandidate) {
  const Outcome outcome = gate("--baseline-env MOOD=slow");
  EXPECT_EQ(outcome.code, 0);
  EXPECT_EQ(outcome.json().comparisons.at(0).verdict, Verdict::improved);
}

TEST_F(Gate, FailsOnTheCandidatesFaultsAndDoesNotPassOverTheBaselines) {
  for (const auto& [mood, reason] : std::map<std::string, std::string>{
           {"zeros", "elements differ"},
           {"crash", "signal 11"},
           {"absent", "not today"},
           {"wrong_later", "during the paired turns: output["},
           {"crash_later", "during the paired turns: the worker died of signal 11"},
           {"hang_later", "during the paired turns: no answer within 2 s"}}) {
    for (const std::string side : {"candidate", "baseline"}) {
      SCOPED_TRACE(testing::Message() << side << " " << mood);
      std::filesystem::remove(folder / "gate");
      const Outcome outcome = gate(std::string("--")
                                       .append(side)
                                       .append("-env MOOD=")
                                       .append(mood)
                                       .append(mood == "hang_later" ? " --timeout 2" : ""));
      EXPECT_EQ(outcome.code, side == "candidate" ? 3 : (mood == "absent" ? 0 : 4));
      const reports::Run result = outcome.json();
      const reports::Comparison& faulty = result.comparisons.at(0);
      EXPECT_EQ(faulty.verdict, side == "candidate"
                                    ? Verdict::missing
                                    : (mood == "absent" ? Verdict::added : Verdict::uncompared));
      EXPECT_TRUE(has(faulty.reason.value_or(""), reason));
      EXPECT_FALSE(faulty.ratio);
      EXPECT_EQ(result.comparisons.at(1).verdict, Verdict::unchanged);
      EXPECT_EQ(result.decision.value_or(reports::Decision{}).warnings.size(),
                side == "baseline" && mood != "absent");
    }
  }
}

TEST_F(Gate, FollowsThePolicy) {
  write("waived.json", R"json({"waivers": [{"id": "moody(data=8)/*", "reason": "known"}]})json");
  const Outcome waived = gate("--candidate-env MOOD=slow --policy waived.json");
  EXPECT_EQ(waived.code, 0);
  EXPECT_EQ(waived.json().comparisons.at(0).verdict, Verdict::regressed);
  EXPECT_EQ(waived.json().comparisons.at(0).waiver, "known");

  write("lax.json", R"({"thresholds": [{"op": "moody", "threshold_percent": 5000}]})");
  EXPECT_EQ(gate("--candidate-env MOOD=slow --policy lax.json").code, 0);

  write("hasty.json", R"({"time_budget_s": 0})");
  EXPECT_EQ(gate("--candidate-env MOOD=slow --policy hasty.json").code, 1);
}

TEST_F(Gate, DrivesAnotherBuildAndNoticesOperatorsThatItLostOrGained) {
  const std::string sides = " --threads 1 --threshold 200 -f json --set data=9 ";
  const Outcome lost = run("opperf gate --candidate native --baseline " + built("opperf_faulty") +
                           sides + "relu 'mo*'");
  EXPECT_EQ(lost.code, 3) << lost.err;
  EXPECT_EQ(lost.json().comparisons.front().verdict, Verdict::unchanged);
  EXPECT_EQ(lost.json().comparisons.back().op, "moody");
  EXPECT_EQ(lost.json().comparisons.back().verdict, Verdict::missing);

  const Outcome gained = run("opperf_faulty gate --candidate native --baseline " +
                             built("../bin/opperf") + sides + "relu moody");
  EXPECT_EQ(gained.code, 0) << gained.err;
  EXPECT_EQ(gained.json().comparisons.back().verdict, Verdict::added);
}

TEST_F(Gate, ARunWithSeveralProvidersGivesRatiosToTheFirst) {
  const Outcome outcome =
      run("opperf 'relu(data=64)' --threads 1 -f json --provider native --provider " +
          built("opperf_faulty"));
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  const reports::Run result = outcome.json();
  EXPECT_FALSE(result.decision);
  ASSERT_EQ(result.comparisons.size(), 2);
  EXPECT_EQ(result.comparisons[0].baseline.provider, "native");
  EXPECT_EQ(result.comparisons[0].candidate.provider, built("opperf_faulty"));
  EXPECT_EQ(result.comparisons[0].candidate.median_ns,
            result.results.at(1).forward.timing.value_or(reports::Timing{}).median_ns);
}

TEST_F(Gate, RefusesWhatItCannotCompareBeforeItRuns) {
  write("notes.txt", "text");
  write("taken.json", "mine");
  for (const auto& [arguments, message] : std::map<std::string, std::string>{
           {"--candidate nativ", "there is no such side or file"},
           {"--candidate ./gone.so", "cannot read ./gone.so"},
           {"--candidate notes.txt", "neither a shared library nor a program"},
           {"--candidate /bin/false", "does not answer as an opperf"},
           {"--candidate native --candidate-env MOOD", "not of the form KEY=VALUE"},
           {"--candidate native --threshold -5", "--threshold: -5 is not between"},
           {"--candidate native --policy lax", "the built-in policies are default"},
           {"--candidate native --dtype bool -o none.json",
            "neither side can run any of the cases"},
           {"--candidate native -o taken.json", "taken.json exists"},
           {"", "--candidate is required"}}) {
    const Outcome outcome = run("opperf gate 'softmax(data=8)' --baseline native " + arguments);
    EXPECT_EQ(outcome.code, 2) << arguments;
    EXPECT_TRUE(has(outcome.err, message));
  }
  EXPECT_EQ(read("taken.json"), "mine");
  EXPECT_FALSE(exists("none.json") || exists("none.json.partial"));
}

TEST_F(Gate, GivesNoVerdictWhenInterrupted) {
  const pid_t pid = start(command("--candidate-env MOOD=hang_later"));
  while (!exists(".err") || read(".err").find("fresh pairs") == std::string::npos)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  kill(pid, SIGTERM);
  const Outcome outcome = finish(pid);
  EXPECT_EQ(outcome.code, 143);
  EXPECT_FALSE(outcome.json().complete);
  EXPECT_FALSE(outcome.json().decision);
  EXPECT_EQ(outcome.json().results.size(), 4);
}

}  // namespace
}  // namespace opperf::test
