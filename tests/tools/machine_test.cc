#include <sched.h>
#include <sys/prctl.h>

#include <nlohmann/json.hpp>

#include "tests/tools/program.h"

namespace opperf::test {
namespace {

using Json = nlohmann::json;

/// Spins on one CPU for as long as it lives.
class BusyProcess {
 public:
  BusyProcess() : cpu_(sched_getcpu()), pid_(fork()) {
    if (pid_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu_, &one);
    sched_setaffinity(0, sizeof(one), &one);
    while (true) getppid();
  }
  BusyProcess(const BusyProcess&) = delete;
  BusyProcess& operator=(const BusyProcess&) = delete;
  ~BusyProcess() {
    if (pid_ < 0) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  /// Starts a command that runs on the same CPU.
  std::string beside() const { return "taskset -c " + std::to_string(cpu_) + " "; }

 private:
  int cpu_;
  pid_t pid_;
};

/// These tests have a cache of their own.
class Machine : public Program {
 protected:
  Outcome run_here(const std::string& command) const {
    return run("XDG_CACHE_HOME=\"$PWD/cache\" " + command);
  }

  Json machine(const std::string& options = "") const {
    const Outcome outcome = run_here("opperf machine --threads 1 --json " + options);
    EXPECT_EQ(outcome.code, 0) << outcome.out << outcome.err;
    return Json::parse(outcome.out);
  }

  /// Caches ceilings with known figures, and returns the file. `measured` is any true report.
  static std::string plant(Json measured, double gb_per_s) {
    Json& ceilings = measured["ceilings"][0];
    ceilings["memory"] = {{{"name", "L1"}, {"capacity_bytes", 1 << 20}, {"gb_per_s", gb_per_s}},
                          {{"name", "memory"}, {"gb_per_s", gb_per_s / 2}}};
    ceilings["gflop_per_s"]["float32"] = 1e9;
    ceilings["call_ns"] = 1e-3;
    const std::filesystem::path file = ceilings["file"].get<std::string>();
    std::filesystem::create_directories(file.parent_path());
    reports::write_file(file, measured.dump());
    return file;
  }
};

TEST_F(Machine, MeasuresOnceAndPlacesResultsAgainstWhatItKept) {
  const Json first = machine();
  const Json& ceilings = first["ceilings"][0];
  EXPECT_EQ(first["timers"]["checks"].size(), 5);
  EXPECT_EQ(ceilings["memory"].back()["name"], "memory");
  for (const Json& level : ceilings["memory"]) EXPECT_GT(level["gb_per_s"], 0);
  EXPECT_EQ(ceilings["gflop_per_s"].size(), 11);
  EXPECT_GE(ceilings["gflop_per_s"]["bfloat16"], ceilings["gflop_per_s"]["float32"]);
  EXPECT_EQ(std::filesystem::exists(ceilings["file"].get<std::string>()),
            ceilings["source"] == "measured");

  // No machine is this slow.
  plant(first, 0.001);
  EXPECT_TRUE(has(run_here("opperf machine --threads 1").out, "0.00100 GB/s     up to 1.00 MiB"));
  const std::string relu = "opperf relu --set data=64x64 --threads 1 -r 6 ";
  const Outcome impossible = run_here(relu);
  EXPECT_EQ(impossible.code, 3);
  EXPECT_TRUE(has(impossible.out, "times as fast as the machine's L1 ceiling allows"));

  // Nor is any this fast.
  plant(first, 1e4);
  const reports::Run warm = run_here(relu + "-f json").json();
  EXPECT_EQ(warm.ceilings.at(0).memory.at(0).gb_per_s, 1e4);
  for (const reports::PassResult& pass : {warm.results.at(0).forward, warm.results[0].backward}) {
    EXPECT_EQ(pass.bound, "memory");
    EXPECT_EQ(pass.ceiling, "L1");
    EXPECT_EQ(pass.above_ceiling, false);
    EXPECT_NEAR(pass.of_ceiling.value(),
                static_cast<double>(pass.bytes.value()) / pass.timing.value().median_ns / 1e4,
                1e-5);
  }
  const std::string cold = run_here(relu + "--cache cold").out;
  EXPECT_TRUE(has(cold, "1 thread, cold caches"));
  EXPECT_TRUE(has(cold, "% memory"));
  EXPECT_TRUE(
      run_here("opperf verify relu --set data=4 --threads 1 -f json").json().ceilings.empty());

  EXPECT_NE(machine("--refresh")["ceilings"][0]["memory"][0]["gb_per_s"], 1e4);
  plant(first, -1);
  EXPECT_NE(machine()["ceilings"][0]["source"], "cached");
  reports::write_file(plant(first, 1), "{\"schema\": \"opp");
  EXPECT_EQ(run_here(relu).code, 0);
}

TEST_F(Machine, IsNotMeasuredForARunThatIsRefused) {
  reports::write_file(folder / "broken.json", "{");
  for (const std::string options :
       {"-f yaml", "-o no/such/r.json", "-o broken.json", "-o broken.json --resume"}) {
    const Outcome outcome = run_here("opperf relu " + options);
    EXPECT_EQ(outcome.code, 2) << options;
    EXPECT_FALSE(has(outcome.err, "ceiling") || exists("cache")) << options;
  }
}

TEST_F(Machine, NeedsNoCacheFolder) {
  reports::write_file(folder / "cache", "a file in the folder's place");
  const Outcome outcome = run_here("opperf machine --threads 1");
  EXPECT_EQ(outcome.code, 0);
  EXPECT_TRUE(has(outcome.out, "Ceilings with 1 thread"));
  EXPECT_TRUE(has(outcome.err, "not kept"));
}

TEST_F(Machine, RefusesABadThreadCount) {
  const Outcome outcome = run_here("opperf machine --threads 0");
  EXPECT_EQ(outcome.code, 2);
  EXPECT_TRUE(has(outcome.err, "--threads"));
}

TEST_F(Machine, BesideABusyProcessTimesAreMarkedAndCeilingsAreNotTrusted) {
  if (!std::filesystem::exists("/proc/self/schedstat"))
    GTEST_SKIP() << "this kernel does not count the time that threads wait";
  const BusyProcess busy;
  const Outcome outcome =
      run_here(busy.beside() + "opperf relu --set data=64x64 --threads 1 -r 500 -f json");
  const reports::Run timed = outcome.json();
  EXPECT_EQ(timed.results.at(0).forward.timing.value().disturbed, true);
  EXPECT_FALSE(timed.results[0].forward.of_ceiling);
  EXPECT_TRUE(has(outcome.err, "other processes are using the CPUs"));

  const Outcome report = run_here(busy.beside() + "opperf machine --threads 1 --json");
  EXPECT_EQ(report.code, 0);
  EXPECT_EQ(Json::parse(report.out)["ceilings"][0]["source"], "disturbed");
  EXPECT_FALSE(exists("cache"));
}

}  // namespace
}  // namespace opperf::test
