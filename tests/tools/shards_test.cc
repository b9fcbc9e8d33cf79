#include <algorithm>
#include <fstream>
#include <sstream>
#include <thread>

#include "tests/tools/program.h"

namespace opperf::test {
namespace {

class Shards : public Program {
 protected:
  std::vector<std::string> ids(const std::string& command) const {
    const Outcome outcome = run(command + " --dry-run");
    EXPECT_EQ(outcome.code, 0) << outcome.err;
    std::vector<std::string> lines;
    std::istringstream text(outcome.out);
    for (std::string line; std::getline(text, line);) lines.push_back(line);
    return lines;
  }
  static std::string task(const std::string& id, const std::string& count, const std::string& first,
                          const std::string& last) {
    return "SLURM_ARRAY_TASK_ID=" + id + " SLURM_ARRAY_TASK_COUNT=" + count +
           " SLURM_ARRAY_TASK_MIN=" + first + " SLURM_ARRAY_TASK_MAX=" + last + " ";
  }
  /// Writes I.json for each shard, and returns their exit codes.
  std::vector<int> run_shards(const std::string& command, int count) const {
    std::vector<int> codes;
    for (int i = 0; i < count; ++i) {
      std::ostringstream options;
      options << " --force --shard " << i << "/" << count << " -o " << i << ".json";
      codes.push_back(run(command + options.str()).code);
    }
    return codes;
  }
};

const std::string kShardedRun = "opperf relu --set data=N --set N=1..3 --threads 1 -r 3";
const std::string kShardedGate =
    "opperf_faulty gate --baseline native --candidate native --threads 1 --threshold 200 "
    "'moody(data=8)' 'moody(data=9)'";

TEST_F(Shards, CoverTheSuiteOnceAndDoNotDependOnTheMachine) {
  for (const std::string command :
       {"opperf run", "opperf verify", "opperf gate --baseline native --candidate native"}) {
    std::vector<std::string> joined;
    for (const char* place : {" --shard 0/3", " --shard 1/3", " --shard 2/3"}) {
      const std::vector<std::string> part = ids(command + place);
      EXPECT_EQ(ids("OMP_NUM_THREADS=37 " + command + place), part);
      joined.insert(joined.end(), part.begin(), part.end());
    }
    std::vector<std::string> whole = ids(command);
    std::sort(whole.begin(), whole.end());
    std::sort(joined.begin(), joined.end());
    EXPECT_EQ(joined, whole);
  }
}

TEST_F(Shards, AreBalancedByCostAndNotByCount) {
  const std::string cases =
      "opperf 'dot(lhs=4096x4096,rhs=4096x4096)' 'relu(data=8)' "
      "'relu(data=9)' 'relu(data=10)' --shard ";
  EXPECT_EQ(ids(cases + "0/2").size(), 1);
  EXPECT_EQ(ids(cases + "1/2").size(), 3);
}

TEST_F(Shards, ComeFromASlurmJobArrayUnlessOneIsGiven) {
  const std::vector<std::string> second = ids(kShardedRun + " --shard 1/3");
  EXPECT_EQ(ids(task("1", "3", "0", "2") + kShardedRun), second);
  EXPECT_EQ(ids(task("2", "3", "1", "3") + kShardedRun), second);
  EXPECT_EQ(ids(task("7", "1", "7", "7") + kShardedRun + " --shard 1/3"), second);
  EXPECT_EQ(ids(task("1", "3", "0", "2") + kShardedRun + " --shard off").size(), 3);
  EXPECT_EQ(ids(task("1", "3", "0", "2") + "opperf compat relu"), ids("opperf compat relu"));
}

TEST_F(Shards, RefuseAPlaceThatIsNone) {
  for (const auto& [command, message] : std::map<std::string, std::string>{
           {kShardedRun + " --shard 3/3", "there is no shard 3 of 3: they count from 0 to 2"},
           {kShardedRun + " --shard=-1/3", "there is no shard -1"},
           {kShardedRun + " --shard 0/0", "0 shards is not between 1 and"},
           {kShardedRun + " --shard 2", "is neither I/N"},
           {kShardedRun + " --shard ''", "is neither I/N"},
           {kShardedRun + " --shard /4", "--shard: "},
           {task("5", "1", "5", "5") + kShardedRun, "not in a row from 0 or 1; give --shard I/N"},
           {task("4", "3", "0", "8") + kShardedRun, "not in a row from 0 or 1"},
           {"SLURM_ARRAY_TASK_ID=1 " + kShardedRun, "SLURM_ARRAY_TASK_COUNT is not set"}}) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.code, 2) << command;
    EXPECT_TRUE(has(outcome.err, message));
  }
}

TEST_F(Shards, MergeIntoTheRunThoughOneIsEmpty) {
  EXPECT_EQ(run_shards(kShardedRun, 4), std::vector<int>(4, 0));
  const Outcome whole = run("opperf merge 3.json 2.json 1.json 0.json -o all.json");
  EXPECT_EQ(whole.code, 0) << whole.err;
  const reports::Run result = reports::run_from_json(read("all.json"));
  EXPECT_TRUE(result.complete);
  ASSERT_EQ(result.results.size(), 3);
  EXPECT_EQ(result.results[2].id, "relu(data=3)/float32");
  EXPECT_EQ(result.shards.at(3).environment.cpu, result.environment.cpu);
  for (const std::string format : {"table", "md", "csv", "html", "junit", "gbench"}) {
    EXPECT_EQ(run("opperf report all.json -f " + format).code, 0) << format;
    EXPECT_EQ(run("opperf report 3.json -f " + format).code, 0) << format;
  }

  const Outcome partial = run("opperf merge 0.json 3.json");
  EXPECT_EQ(partial.code, 3);
  EXPECT_TRUE(has(partial.out, "shards 1-2 of 4 are missing"));
  EXPECT_TRUE(has(run("opperf merge 0.json 0.json").err, "shard 0 of 4 is repeated"));
  EXPECT_TRUE(has(run("opperf merge 0.json -o 0.json --force").err, "one of the files to merge"));
  EXPECT_TRUE(
      has(run(kShardedRun + " --shard 1/4 -o 0.json --resume").err, "was 0/4, and is now 1/4"));
}

TEST_F(Shards, RecordNoCrashWhenASchedulerStopsTheWorkerFirst) {
  const std::string command =
      "opperf_faulty 'relu(data=8)' 'faulty(data=8,fault=gated)' -r 3 --shard 0/1 --resume -o "
      "0.json";
  const pid_t pid = start(command);
  while (!exists("gate.pid")) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  const pid_t worker = std::stoi(read("gate.pid"));
  kill(worker, SIGTERM);
  // It is gone once the harness has noticed its end.
  while (kill(worker, 0) == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  kill(pid, SIGTERM);
  EXPECT_EQ(finish(pid).code, 143);
  EXPECT_TRUE(has(run("opperf merge 0.json").err, "shard 0 of 1 did not finish"));

  std::ofstream(folder / "gate").close();
  EXPECT_EQ(run(command).code, 0);
  EXPECT_EQ(run("opperf merge 0.json").code, 0);
}

TEST_F(Shards, OfAGateShareItsFalseAlarmsAndMergeIntoItsDecision) {
  std::ofstream(folder / "policy.json") << R"({"false_alarm_percent": 6})";
  const std::string slower = kShardedGate + " --candidate-env MOOD=slow --policy policy.json";
  EXPECT_EQ(run_shards(slower, 3), (std::vector<int>{1, 0, 0}));
  std::filesystem::remove(folder / "policy.json");
  const Outcome outcome = run("opperf merge 0.json 1.json 2.json -f json");
  EXPECT_EQ(outcome.code, 1) << outcome.err;
  const reports::Run result = outcome.json();
  const reports::Decision decision = result.decision.value_or(reports::Decision());
  EXPECT_EQ(decision.summary, "failed: 1 regressed, 1 unchanged");
  EXPECT_TRUE(decision.warnings.empty());
  EXPECT_EQ(result.shards.at(1).shard.false_alarm_percent, 2);
  EXPECT_EQ(reports::run_from_json(read("1.json")).results.size(), 2) << "both sides";

  const Outcome without = run("opperf merge 1.json 2.json -f md");
  EXPECT_EQ(without.code, 3);
  EXPECT_TRUE(has(without.out, "shard 0 of 3 is missing"));
}

TEST_F(Shards, CountAVanishedOperatorOnce) {
  const std::string faulty =
      std::filesystem::read_symlink("/proc/self/exe").parent_path() / "opperf_faulty";
  EXPECT_EQ(run_shards("opperf gate --candidate native --threads 1 --threshold 200 --set data=9 "
                       "relu 'mo*' --baseline " +
                           faulty,
                       2),
            (std::vector<int>{3, 0}));
  const Outcome outcome = run("opperf merge 0.json 1.json");
  EXPECT_EQ(outcome.code, 3);
  EXPECT_TRUE(has(outcome.out, "failed: 1 missing"));
}

}  // namespace
}  // namespace opperf::test
