#include "bench/machine/ceilings.h"

#include <gtest/gtest.h>
#include <omp.h>
#include <sched.h>

#include <cmath>
#include <mutex>
#include <set>

#include "bench/machine/measure.h"
#include "bench/machine/timers.h"
#include "bench/worker/crew.h"
#include "bench/worker/sampler.h"
#include "ops/common/parallel.h"
#include "reports/table.h"
#include "runtime/error.h"

namespace opperf::test {
namespace {

using namespace bench;

constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = 1024 * kKiB;

reports::Ceilings some_ceilings() {
  return {.ctx = "cpu",
          .threads = 2,
          .memory = {{"L1", 1000, 100}, {"L2", 100'000, 50}, {"memory", std::nullopt, 10}},
          .gflop_per_s = {{"float32", 200}, {"float64", 100}},
          .call_ns = 5};
}

reports::CaseResult timed(int64_t bytes, double flops, double median_ns) {
  reports::CaseResult result{.provider = "native", .ctx = "cpu", .dtype = "float32", .threads = 2};
  result.forward = {
      .timing = reports::Timing{.median_ns = median_ns}, .bytes = bytes, .flops = flops};
  result.backward.status = reports::Status::not_differentiable;
  return result;
}

std::string placed(reports::CaseResult result) {
  place_against(some_ceilings(), result);
  EXPECT_FALSE(result.backward.bound);
  const reports::PassResult& pass = result.forward;
  if (!pass.of_ceiling) return "nothing";
  return cat(pass.bound.value_or(""), " ", pass.ceiling.value_or(""), " ", *pass.of_ceiling,
             pass.above_ceiling == true ? " above" : "");
}

TEST(Placement, TheResourceThatNeedsLongestBinds) {
  EXPECT_EQ(placed(timed(1000, 0, 20)), "memory L1 0.5");
  EXPECT_EQ(placed(timed(1001, 0, 40.04)), "memory L2 0.5");
  EXPECT_EQ(placed(timed(200'000, 1e6, 80'000)), "memory memory 0.25");
  EXPECT_EQ(placed(timed(200'000, 8e6, 80'000)), "compute float32 0.5");
  EXPECT_EQ(placed(timed(8, 1, 50)), "overhead call 0.1");
  EXPECT_EQ(placed(timed(0, 0, 50)), "overhead call 0.1");
}

TEST(Placement, ARateAboveTheCeilingIsFlaggedAndNotClipped) {
  EXPECT_EQ(placed(timed(1000, 0, 10)), "memory L1 1");
  EXPECT_EQ(placed(timed(200'000, 0, 5000)), "memory memory 4 above");

  reports::Run run{.command = "run", .results = {timed(200'000, 0, 5000)}};
  place_against(some_ceilings(), run.results[0]);
  const std::string table = reports::to_table(run);
  EXPECT_NE(table.find("^400% memory"), std::string::npos) << table;
  EXPECT_NE(table.find("^ marks a rate above the ceiling"), std::string::npos) << table;
}

TEST(Placement, ATimeFarBeyondTheCeilingIsNoResult) {
  for (reports::CaseResult result : {timed(2'000'000, 0, 40'000), timed(1000, 1e6, 1000)}) {
    place_against(some_ceilings(), result);
    EXPECT_EQ(result.forward.status, reports::Status::error);
    EXPECT_FALSE(result.forward.timing);
  }
}

TEST(Placement, ASizeIsHeldAgainstTheRatesMeasuredAroundIt) {
  reports::Ceilings ceilings = some_ceilings();
  ceilings.memory[1].by_size = {{2000, 50}, {32'000, 30}};
  ceilings.memory[2].by_size = {{128'000, 20}, {512'000, 10}};
  const std::map<int64_t, double> rates = {
      {1500, 50}, {8000, 40}, {64'000, 25}, {256'000, 15}, {1'000'000, 10}};
  for (const auto& [bytes, rate] : rates) {
    reports::CaseResult result = timed(bytes, 0, 2 * static_cast<double>(bytes) / rate);
    place_against(ceilings, result);
    EXPECT_EQ(result.forward.of_ceiling, 0.5) << bytes;
  }
}

TEST(Placement, AKernelThatSparesItsFunctionsKeepsItsTime) {
  EXPECT_EQ(placed(timed(1000, 20'000, 20)), "compute float32 5 above");
}

TEST(Placement, AColdCallIsHeldAgainstMainMemory) {
  reports::CaseResult result = timed(1000, 0, 200);
  result.cache = "cold";
  EXPECT_EQ(placed(result), "memory memory 0.5");
}

TEST(Placement, AnUpdatedInputCountsOnce) {
  reports::CaseResult result = timed(1500, 0, 20);
  result.forward.memory = reports::Memory{.input_bytes = 1000};
  EXPECT_EQ(placed(result), "memory L1 0.5");
}

TEST(Placement, AProviderWithCheaperCallsIsNotHeldAgainstOurs) {
  reports::CaseResult result = timed(100, 0, 2);
  result.provider = "./plugin.so";
  EXPECT_EQ(placed(result), "memory L1 0.5");
}

TEST(Placement, OtherDevicesAndThreadCountsGetNothing) {
  reports::CaseResult result = timed(1000, 0, 20);
  result.ctx = "gpu(0)";
  EXPECT_EQ(placed(result), "nothing");
  result.ctx = "cpu";
  result.threads = 1;
  EXPECT_EQ(placed(result), "nothing");
}

/// The levels found where two cores claim 32 KiB and 1 MiB each, share `claimed` bytes of L3, and
/// really get `real` of it.
std::string levels_of(int threads, int64_t claimed, int64_t real, int64_t room = 4096 * kMiB) {
  const auto rate = [&](Pattern pattern, int64_t bytes) {
    const double level = bytes <= 32 * kKiB * threads ? 400
                         : bytes <= kMiB * threads    ? 100
                         : bytes <= real              ? 40
                                                      : 10;
    return pattern == Pattern::triad ? level : level / 2;
  };
  std::vector<Cache> caches = {{1, 32 * kKiB, 2}, {2, kMiB, 2}, {3, claimed, 1}};
  if (claimed == 0) caches.clear();
  std::string text;
  for (const reports::MemoryLevel& level : find_memory_levels(caches, threads, room, rate))
    text += cat(level.name, ":", level.capacity_bytes.value_or(0) / kKiB, ":", level.gb_per_s, " ");
  return text;
}

TEST(Levels, PrivateCachesCountOnceForEachThread) {
  EXPECT_EQ(levels_of(1, 32 * kMiB, 32 * kMiB), "L1:32:400 L2:1024:100 L3:32768:40 memory:0:10 ");
  EXPECT_EQ(levels_of(2, 32 * kMiB, 32 * kMiB), "L1:64:400 L2:2048:100 L3:32768:40 memory:0:10 ");
}

TEST(Levels, TheRatesDecideHowMuchOfTheLastLevelThereIs) {
  EXPECT_EQ(levels_of(2, 256 * kMiB, 12 * kMiB), "L1:64:400 L2:2048:100 L3:24576:40 memory:0:10 ");
  EXPECT_EQ(levels_of(2, 256 * kMiB, 0), "L1:64:400 L2:2048:100 memory:0:10 ");
  EXPECT_EQ(levels_of(2, 0, 12 * kMiB), "L1:128:400 L2:2048:100 L3:24576:40 memory:0:10 ");
}

TEST(Levels, ACacheWhoseRateFadesIsMeasuredAtSeveralSizes) {
  const auto rate = [](Pattern, int64_t bytes) {
    return bytes <= 4 * kMiB ? 80 : bytes <= 32 * kMiB ? 40 : 10;
  };
  const auto levels = find_memory_levels({{2, kMiB, 2}, {3, 32 * kMiB, 1}}, 2, 4096 * kMiB, rate);
  std::string text;
  for (const reports::SizedRate& sized : levels.at(1).by_size)
    text += cat(sized.bytes / kMiB, ":", sized.gb_per_s, " ");
  EXPECT_EQ(text, "3:80 6:40 12:40 24:40 ");
  EXPECT_EQ(levels.at(1).gb_per_s, 80);
}

TEST(Levels, ALastLevelFarSmallerThanThePrivateOnesIsMeasuredToo) {
  EXPECT_EQ(levels_of(2, kMiB / 2, 3 * kMiB), "L1:64:400 L2:2048:100 L3:2560:40 memory:0:10 ");
}

TEST(Levels, ACacheIsNeverTakenForMainMemory) {
  EXPECT_THROW(levels_of(2, 32 * kMiB, 32 * kMiB, 40 * kMiB), Error);
}

TEST(Loops, WriteAllOfTheirOutputAndNothingElse) {
  constexpr int64_t kWords = kStreamUnit / 4;
  const std::map<Pattern, int64_t> written = {{Pattern::read, 0},
                                              {Pattern::read_four, 0},
                                              {Pattern::copy, kWords / 2},
                                              {Pattern::triad, kWords / 3},
                                              {Pattern::update, kWords / 2},
                                              {Pattern::library_copy, kWords / 2},
                                              {Pattern::library_fill, kWords}};
  for (const Pattern pattern : kPatterns) {
    alignas(64) std::array<uint32_t, kWords + 64> words{};
    const auto original = [](size_t i) { return static_cast<uint32_t>(7 * i * i + 11); };
    for (size_t i = 0; i < words.size(); ++i) words[i] = original(i);
    stream(pattern, words.data(), kStreamUnit, 1);
    int64_t changed = 0;
    for (size_t i = 0; i < words.size(); ++i) changed += words[i] != original(i) ? 1 : 0;
    EXPECT_EQ(changed, written.at(pattern)) << static_cast<int>(pattern);
  }
}

bool passes(const std::string& name, double (*distort)(double)) {
  const TimerReport report =
      check_timers([&](const auto& work) { return distort(worker::wall_ns(work)); });
  for (const TimerCheck& check : report.checks) {
    if (check.name == name) return check.passed();
  }
  ADD_FAILURE() << "there is no check named " << name;
  return true;
}

// Noise adds time, so none of these faults can pass by luck on a busy machine.
TEST(Timers, EachKindOfFaultIsCaught) {
  EXPECT_FALSE(passes("long_spin", [](double ns) { return 1.1 * ns; }));
  EXPECT_FALSE(passes("cost", [](double ns) { return ns + 5000; }));
  EXPECT_FALSE(passes("resolution", [](double ns) { return std::ceil(ns / 4000) * 4000; }));
  EXPECT_FALSE(passes("resolution", [](double) { return 0.0; }));
  EXPECT_FALSE(passes("linearity", [](double ns) { return ns * ns * ns * 1e-10 + 2 * ns; }));
}

/// What `ask` gives on each thread of a provider that has run OpenMP with that many.
std::multiset<int> on_each_thread(int openmp_threads, int (*ask)()) {
  const int before = omp_get_max_threads();
  omp_set_num_threads(openmp_threads);
  parallel_for(openmp_threads, 1, [](int64_t, int64_t) {});
  std::mutex mutex;
  std::multiset<int> answers;
  const worker::Crew crew =
      worker::has_openmp_team() ? worker::Crew::openmp : worker::Crew::helpers;
  worker::run_on(crew, CPU_SETSIZE, [&](worker::Part /*part*/) {
    const std::lock_guard lock(mutex);
    answers.insert(ask());
  });
  omp_set_num_threads(before);
  return answers;
}

TEST(Crews, UseTheOpenMpThreadsOfAProviderThatHasThem) {
  EXPECT_EQ(on_each_thread(3, omp_get_thread_num), std::multiset({0, 1, 2}));
}

TEST(Crews, ReachEveryCpuEvenFromAPinnedThread) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof(before), &before), 0);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  const std::multiset<int> visited = on_each_thread(1, sched_getcpu);
  sched_setaffinity(0, sizeof(before), &before);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
    EXPECT_EQ(visited.count(cpu), CPU_ISSET(cpu, &before) ? 1 : 0) << cpu;
}

}  // namespace
}  // namespace opperf::test
