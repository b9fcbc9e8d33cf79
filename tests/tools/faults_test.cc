#include <functional>

#include "tests/tools/program.h"

namespace opperf::test {
namespace {

using reports::Status;

struct Fault {
  std::string name;
  Status status;
  std::string reason;
};

void PrintTo(const Fault& fault, std::ostream* out) { *out << fault.name; }

class Faults : public Program, public testing::WithParamInterface<Fault> {};

TEST_P(Faults, CostOnlyTheirOwnPassAndShowNoTime) {
  const Fault& fault = GetParam();
  const std::string id = "'faulty(data=8x8,fault=" + fault.name;
  const Outcome outcome = run("opperf_faulty " + id + ")' " + id +
                              ",backward=true)' 'faulty(data=8x8)' -r 6 -f json --timeout " +
                              (fault.status == Status::timeout ? "4" : "60"));
  EXPECT_EQ(outcome.code, 3);
  const std::vector<reports::CaseResult> results = outcome.json().results;
  ASSERT_EQ(results.size(), 3);
  for (const reports::PassResult* pass : {&results[0].forward, &results[1].backward}) {
    EXPECT_EQ(pass->status, fault.status);
    EXPECT_TRUE(has(pass->reason.value_or(""), fault.reason));
    EXPECT_FALSE(pass->timing);
    EXPECT_EQ(pass->check == "failed", fault.status == Status::wrong);
  }
  EXPECT_FALSE(results[0].backward.timing);
  for (const reports::PassResult* pass :
       {&results[1].forward, &results[2].forward, &results[2].backward}) {
    EXPECT_TRUE(pass->timing && pass->check == "passed") << pass->reason.value_or("");
  }
}

INSTANTIATE_TEST_SUITE_P(
    Kernels, Faults,
    testing::Values(Fault{"crash", Status::crashed,
                          "signal 11 (Segmentation fault); its last output: last words"},
                    Fault{"exit", Status::crashed, "exited with code 0"},
                    Fault{"hang", Status::timeout, "no answer within 4 s"},
                    Fault{"throw", Status::error, "the kernel gave up"},
                    Fault{"zeros", Status::wrong, "64 of 64 elements differ"},
                    Fault{"nothing", Status::wrong, "[0,0] was never written"},
                    Fault{"slightly", Status::wrong, "[4,0] is "},
                    Fault{"alter", Status::wrong, "which it should only read"},
                    Fault{"cached", Status::wrong, "during timing: "},
                    Fault{"late", Status::wrong, "during timing: "}),
    [](const auto& info) { return info.param.name; });

using Checks = Program;

TEST_F(Checks, AKernelsOutputDoesNotReachTheReport) {
  const Outcome outcome = run("opperf_faulty 'faulty(data=8,fault=chatter)' -r 1 -f json");
  EXPECT_EQ(outcome.json().results.at(0).forward.status, Status::ok);
}

TEST_F(Checks, AWorkspaceTooLargeForMemoryIsSkippedWithTheFigures) {
  const Outcome outcome = run("opperf_faulty 'faulty(data=8,fault=greedy)' -r 1");
  EXPECT_EQ(outcome.code, 0);
  EXPECT_TRUE(
      has(outcome.out, "skipped: faulty(data=8,fault=greedy)/float32: out of memory on cpu: "));
}

TEST_F(Checks, ACrashInTheReferenceCostsOneCase) {
  const reports::Run result =
      run("opperf_faulty 'faulty(data=8,fault=reference_crash)' 'faulty(data=8)' -r 1 -f json")
          .json();
  EXPECT_TRUE(
      has(result.results.at(0).forward.reason.value_or(""), "in the reference: the worker died"));
  EXPECT_EQ(result.results.at(1).forward.check, "passed");
}

TEST_F(Checks, VerifyFindsWhatOrdinaryInputsMiss) {
  for (const auto& [fault, reason] :
       {std::pair("nan_blind", "with NaN inputs"), {"even_only", "wrong: faulty(data=9x9"}}) {
    const std::string id = std::string(" 'faulty(data=8x8,fault=") + fault + ")'";
    EXPECT_EQ(run("opperf_faulty run -r 1" + id).code, 0);
    const Outcome outcome = run("opperf_faulty verify" + id);
    EXPECT_EQ(outcome.code, 3);
    EXPECT_TRUE(has(outcome.out, reason));
  }
}

TEST_F(Checks, ASampleIncludesTheLastRow) {
  const reports::Run result = run("opperf_faulty 'faulty(data=100x8,fault=last_row)' "
                                  "'faulty(data=100x8)' --check sampled -r 1 -f json")
                                  .json();
  EXPECT_TRUE(has(result.results.at(0).forward.reason.value_or(""), "output[99,7]"));
  EXPECT_EQ(result.results.at(1).backward.check_kind, "sampled");
  EXPECT_EQ(result.results.at(1).backward.check, "passed");
}

TEST_F(Checks, TheUserMaySetTheToleranceOrDoWithout) {
  const std::string command = "opperf_faulty 'faulty(data=8,fault=slightly)' -r 1 -f json ";
  EXPECT_EQ(run(command + "--rtol 1e-3").code, 0);
  EXPECT_EQ(run(command + "--rtol 1e-5 --atol 1e-12").code, 3);
  EXPECT_EQ(run(command + "--check off").json().results.at(0).forward.check, "off");
}

bool eventually(const std::function<bool()>& condition) {
  for (int i = 0; i < 6000 && !condition(); ++i) usleep(10000);
  return condition();
}

/// A process that has died but that nobody has collected has no command line.
bool is_gone(const std::string& pid) {
  try {
    return reports::read_file("/proc/" + pid + "/cmdline").empty();
  } catch (const std::runtime_error&) {
    return true;
  }
}

class Resume : public Program, public testing::WithParamInterface<std::tuple<int, std::string>> {};

TEST_P(Resume, GoesOnWithoutRepeatingWorkOrLeavingAWorker) {
  const auto& [signal, file] = GetParam();
  const std::string command =
      "opperf_faulty 'faulty(data=1)' 'faulty(data=2)' 'faulty(data=3,fault=gated)' "
      "'faulty(data=4)' -r 6 " +
      (file.empty() ? "-f json" : "-o " + file);
  const pid_t pid = start(command);
  ASSERT_TRUE(eventually([&] { return exists("gate.pid"); }));
  const std::string children = reports::read_file("/proc/" + read("gate.pid") + "/cmdline");
  EXPECT_TRUE(has(children, "worker"));
  kill(pid, signal);
  EXPECT_EQ(finish(pid).code, 128 + signal);
  EXPECT_TRUE(eventually([&] { return is_gone(read("gate.pid")); }));

  std::string first_result;
  if (file == "r.json") {
    const reports::Run partial = reports::run_from_json(read(file));
    EXPECT_FALSE(partial.complete);
    first_result = reports::to_json(partial.results.at(0));
    EXPECT_TRUE(has(run(command).err, "holds an unfinished run"));
  }
  EXPECT_TRUE(
      has(run(command + " --resume --seed 5").err, "cannot resume: seed was 0, and is now 5"));

  reports::write_file(folder / "gate", "");
  const Outcome resumed = run(command + " --resume");
  EXPECT_EQ(resumed.code, 0) << resumed.err;
  EXPECT_TRUE(has(resumed.err, "2 of 4 cases are done"));
  EXPECT_FALSE(has(resumed.err, "data=2"));
  const std::string report = file.empty() ? resumed.out : read(file);
  for (const char* part : {"data=1", "data=2", "data=3", "data=4", first_result.c_str()})
    EXPECT_TRUE(has(report, part));
  EXPECT_FALSE(exists(file + ".partial"));
}

INSTANTIATE_TEST_SUITE_P(Signals, Resume,
                         testing::Combine(testing::Values(SIGINT, SIGKILL),
                                          testing::Values("r.json", "r.md", "")));

TEST_F(Checks, AForcedRunNeverResumesFromTheFileThatItReplaces) {
  const std::string command = "opperf_faulty 'faulty(data=1,fault=gated)' -r 1 -o r.json --force";
  reports::write_file(folder / "gate", "");
  for (const std::string& again :
       {command + " --resume", command.substr(0, command.size() - 7) + "--resume"}) {
    ASSERT_EQ(run(command).code, 0);
    for (const char* file : {"gate", "gate.pid"}) std::filesystem::remove(folder / file);
    const pid_t pid = start(command);
    ASSERT_TRUE(eventually([&] { return exists("gate.pid"); }));
    kill(pid, SIGINT);
    finish(pid);
    EXPECT_TRUE(reports::run_from_json(read("r.json")).complete);
    reports::write_file(folder / "gate", "");
    EXPECT_TRUE(has(run(again).err, "0 of 1 cases are done"));
  }
}

TEST_F(Checks, ResumingWithOtherCasesLeavesTheRunUnfinished) {
  const pid_t pid =
      start("opperf_faulty 'faulty(data=1)' 'faulty(data=2,fault=gated)' -r 1 -o r.json");
  ASSERT_TRUE(eventually([&] { return exists("gate.pid"); }));
  kill(pid, SIGKILL);
  finish(pid);
  EXPECT_TRUE(
      has(run("opperf_faulty 'faulty(data=3)' -r 1 -o r.json --resume").err, "still to do"));
  const reports::Run stored = reports::run_from_json(read("r.json"));
  EXPECT_FALSE(stored.complete);
  EXPECT_EQ(stored.results.size(), 2);
  ASSERT_EQ(stored.pending.size(), 1);
  EXPECT_TRUE(has(stored.pending[0], "data=2"));
}

TEST_F(Checks, ATermLostFromAVeryLongSumIsFound) {
  const Outcome outcome = run("opperf_faulty 'short_sum(data=4096x4096)' -r 1");
  EXPECT_EQ(outcome.code, 3);
  EXPECT_TRUE(has(outcome.out, "wrong: short_sum"));
}

TEST_F(Checks, ResumingAFinishedFileAddsToItAndKeepsItsFaults) {
  EXPECT_EQ(run("opperf_faulty 'faulty(data=1,fault=zeros)' -r 1 -o r.json").code, 3);
  EXPECT_EQ(run("opperf_faulty 'faulty(data=2)' -r 1 -o r.json --resume").code, 3);
  EXPECT_EQ(reports::run_from_json(read("r.json")).results.size(), 2);
  EXPECT_EQ(run("opperf_faulty 'faulty(data=2)' -r 1 -o r.json --force").code, 0);
  EXPECT_EQ(reports::run_from_json(read("r.json")).results.size(), 1);
}

}  // namespace
}  // namespace opperf::test
