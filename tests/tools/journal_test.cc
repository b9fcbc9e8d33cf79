// Nothing that was measured is lost, or mixed with the times of another build.
#include <thread>

#include "tests/tools/plugins.h"

namespace opperf::test {
namespace {

class Journals : public Plugins {
 protected:
  /// Starts a command, and returns once a kernel of it waits at the gate.
  pid_t start_until_gate(const std::string& command) const {
    const pid_t pid = start(command);
    for (int i = 0; i < 6000 && !exists("gate.pid"); ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    EXPECT_TRUE(exists("gate.pid")) << read(".err");
    return pid;
  }
  void kill_at_gate(const std::string& command) const {
    const pid_t pid = start_until_gate(command);
    kill(pid, SIGKILL);
    finish(pid);
  }
  void open_gate() const { reports::write_file(folder / "gate", ""); }
  void build_negative(const std::string& remark) const {
    compile("mine", "const char* remark = \"" + remark + R"(";
      typedef struct { long tag; float** data; } Value;
      int opperf_negative(void* self, const Value* args) {
        for (int i = 0; i < 6; ++i) (*args[1].data)[i] = -(*args[0].data)[i];
        return 0;
      })");
  }
};

const std::string kGate =
    "opperf_faulty gate --baseline native --candidate native --threads 1 --threshold 200 "
    "'moody(data=8)' --candidate-env MOOD=gated_after_a_bout -o r.json";

TEST_F(Journals, AKilledGateGoesOnWithThePairsThatItHas) {
  kill_at_gate(kGate);
  EXPECT_TRUE(has(run(kGate).err, "holds an unfinished run"));
  EXPECT_TRUE(has(run(kGate + " --resume --policy shared-runner").err, "cannot resume: policy"));

  // The journal's pairs count, as planted ones show.
  const std::string journal = read("r.json.partial");
  std::string bout = journal.substr(journal.rfind('{'));
  const size_t figure = bout.find("\"log_ratio\":") + 12;
  bout.replace(figure, bout.find(',', figure) - figure, "3");
  for (int i = 0; i < 100; ++i) std::ofstream(folder / "r.json.partial", std::ios::app) << bout;
  open_gate();
  const Outcome resumed = run(kGate + " --resume");
  EXPECT_TRUE(has(resumed.err, "2 of 2 cases are done"));
  const reports::Run result = reports::run_from_json(read("r.json"));
  EXPECT_TRUE(result.complete && result.decision);
  EXPECT_NEAR(result.comparisons.at(0).ratio.value_or(0), 20, 1);
  EXPECT_FALSE(exists("r.json.partial"));

  std::string stricter = kGate + " --resume";
  stricter.replace(stricter.find("200"), 3, "100");
  EXPECT_TRUE(has(run(stricter).err, "cannot resume: policy_thresholds was 200%"));
}

TEST_F(Journals, ASecondGateOnTheSameFileIsRefused) {
  const pid_t first = start_until_gate(kGate);
  const Outcome second = run(kGate + " --force");
  EXPECT_EQ(second.code, 2);
  EXPECT_TRUE(has(second.err, "another"));
  open_gate();
  EXPECT_EQ(finish(first).code, 0);
}

TEST_F(Journals, AKilledProfileGoesOn) {
  reports::write_file(folder / "model.json", R"({"nodes": [
      {"op": "null", "name": "data", "inputs": []},
      {"op": "tanh", "name": "first", "inputs": [[0, 0]]},
      {"op": "faulty", "name": "second", "attrs": {"fault": "gated"}, "inputs": [[1, 0]]}],
      "arg_nodes": [0], "heads": [[2, 0]]})");
  const std::string command = "opperf_faulty profile model.json --set data=8x8 -r 3 -o r.json";
  kill_at_gate(command);
  open_gate();
  const Outcome resumed = run(command + " --resume");
  EXPECT_EQ(resumed.code, 0) << resumed.err;
  EXPECT_TRUE(has(resumed.err, "1 of 2 cases are done"));
  const reports::Run result = reports::run_from_json(read("r.json"));
  EXPECT_EQ(result.profile.value_or(reports::Profile()).nodes.size(), 2);
}

const std::string kRun = "opperf_faulty 'faulty(data=1)' 'faulty(data=2,fault=gated)' -r 3";

TEST_F(Journals, OneWithoutAFileOutlivesARunThatDoesNotResumeIt) {
  kill_at_gate(kRun);
  open_gate();
  EXPECT_TRUE(has(run(kRun).err, "an unfinished run of these cases is kept in"));
  EXPECT_TRUE(has(run(kRun + " --resume").err, "1 of 2 cases are done"));
}

TEST_F(Journals, AForcedRunLeavesTheOldFileUntilItIsComplete) {
  ASSERT_EQ(run("opperf 'relu(data=3)' -r 3 -o r.json").code, 0);
  const std::string before = read("r.json");
  kill_at_gate(kRun + " --force -o r.json");
  EXPECT_EQ(read("r.json"), before);
  open_gate();
  EXPECT_TRUE(has(run(kRun + " --resume -o r.json").err, "1 of 2 cases are done"));
  EXPECT_EQ(reports::run_from_json(read("r.json")).results.size(), 2);
}

TEST_F(Journals, ARebuiltSideIsNeitherResumedNorMerged) {
  const std::string command =
      "opperf negative --set data=6 --set data=2x3 -r 3 --provider ./mine.so --shard ";
  build_negative("first");
  ASSERT_EQ(run(command + "0/2 -o 0.json").code, 0);
  build_negative("other");
  EXPECT_TRUE(has(run(command + "0/2 -o 0.json --resume").err, "cannot resume: the content of"));
  ASSERT_EQ(run(command + "1/2 -o 1.json").code, 0);
  const Outcome mixed = run("opperf merge 0.json 1.json");
  EXPECT_EQ(mixed.code, 2);
  EXPECT_TRUE(has(mixed.err, "content"));

  build_negative("first");
  ASSERT_EQ(run(command + "1/2 -o 1.json --force").code, 0);
  EXPECT_EQ(run("opperf merge 0.json 1.json").code, 0);
}

TEST_F(Journals, ASideThatIsRebuiltDuringARunStopsIt) {
  build_negative("first");
  const pid_t pid = start_until_gate(
      "opperf_faulty 'faulty(data=2,fault=gated)' 'negative(data=6)' -r 3 -o r.json "
      "--provider native --provider ./mine.so");
  std::ofstream(folder / "mine.so", std::ios::app) << "more";
  open_gate();
  const Outcome outcome = finish(pid);
  EXPECT_EQ(outcome.code, 2);
  EXPECT_TRUE(has(outcome.err, "changed during the run"));
}

}  // namespace
}  // namespace opperf::test
