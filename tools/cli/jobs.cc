#include "tools/cli/jobs.h"

#include <algorithm>

#include "bench/machine/machine.h"
#include "bench/measure/turns.h"
#include "bench/verdict/shards/place.h"
#include "bench/verdict/shards/split.h"
#include "reports/format.h"
#include "reports/shard_text.h"
#include "tools/cli/console.h"
#include "tools/cli/run_settings.h"

namespace opperf::tools {
namespace {

/// A framework's calls and their set-up take about so many times as long as ours.
constexpr double kPythonFactor = 2;
/// Full turns take so many times as long as brief ones.
constexpr double kBriefFactor = 4;
/// With those that confirm a suspect, or settle what the first look left open.
constexpr double kGatePairs = 14;

/// Zero for a case that will not run.
double estimated_call_seconds(const bench::Case& chosen, int threads) {
  const Cost cost = chosen.plan.cost(Pass::forward);
  const auto bytes = static_cast<double>(cost.bytes);
  if (chosen.unsupported || bytes > 1e11) return 0;
  return 1e-6 + (bytes / 1e10 + cost.flops / 4e10) / threads;
}

/// A backward pass costs more than a forward one.
double forward_equivalents(const bench::Case& chosen) {
  return chosen.passes != bench::Passes::forward && bench::has_backward(chosen.plan) ? 2.5 : 1;
}

double estimated_seconds(const bench::Case& chosen, const bench::RunOptions& options, int threads) {
  const double call = estimated_call_seconds(chosen, threads);
  if (call == 0) return 0.001;
  double round = static_cast<double>(chosen.plan.cost(Pass::forward).bytes) / 3e8 + 4 * call;
  // A problem has more rounds, and Python draws and checks each.
  if (chosen.problem) round = forward_equivalents(chosen) * (0.05 + 4 * round);
  if (options.verify) return 0.02 + 4 * round;
  const worker::Sampling& sampling = options.sampling;
  const double samples = sampling.samples > 0
                             ? static_cast<double>(sampling.samples) * std::max(call, 1e-4)
                             : std::max(2 * sampling.least_seconds, 6 * call);
  const double warmup =
      std::max(sampling.warmup_seconds, call * static_cast<double>(sampling.warmup_calls + 1));
  const bool checked = options.check.mode != bench::CheckOptions::Mode::off;
  return 0.02 + (checked ? 2 : 0.3) * round + forward_equivalents(chosen) * (warmup + samples);
}

std::string caches_text(const RunArguments& arguments) {
  std::vector<std::string> names;
  for (const bench::CacheState cache : caches_of(arguments))
    names.push_back(bench::kCacheNames.at(static_cast<size_t>(cache)));
  return join(names, ",");
}

/// What one side's paired turns add to a job.
double estimated_turn_seconds(const bench::Case& chosen, int threads) {
  constexpr double kPairs = 10;
  const double call = estimated_call_seconds(chosen, threads);
  if (call == 0) return 0;
  const double calls = call < 1e-4 ? 150 : (call < 2e-3 ? 60 : 20);
  return kPairs * forward_equivalents(chosen) * std::max(0.003, calls * call);
}

}  // namespace

std::optional<reports::Shard> keep_shard(const RunArguments& arguments,
                                         const bench::RunOptions& options, bool is_paired,
                                         std::vector<bench::Case>& cases) {
  const std::optional<bench::ShardPlace> place =
      arguments.shard ? bench::parse_shard(*arguments.shard) : bench::slurm_shard();
  if (!place) return std::nullopt;
  // Nothing about this machine may count, not even its default number of threads.
  const std::vector<int> given =
      arguments.threads.empty() ? std::vector<int>() : thread_counts_of(arguments.threads);
  std::vector<bench::WeighedCase> weighed;
  for (const bench::Case& chosen : cases) {
    double seconds = 0;
    for (const int threads : given.empty() ? std::vector{1} : given) {
      seconds += estimated_seconds(chosen, options, threads) +
                 (is_paired ? estimated_turn_seconds(chosen, threads) : 0);
    }
    weighed.push_back({chosen.id, seconds});
  }
  reports::Shard shard = bench::make_shard(
      weighed, *place,
      cat(join(given, ","), " ", options.device.is_gpu(), " ", caches_text(arguments)));
  std::vector<bench::Case> kept;
  kept.reserve(shard.cases.size());
  for (const reports::ShardCase& member : shard.cases)
    kept.push_back(std::move(cases[member.position]));
  cases = std::move(kept);
  say(cat(reports::shard_text(shard),
          arguments.shard ? "" : ", as a task of a Slurm job array; --shard off runs them all"));
  return shard;
}

std::vector<Job> jobs_of(const std::vector<bench::Case>& cases,
                         const std::vector<int>& thread_counts,
                         const std::vector<bench::Side>& sides, const bench::RunOptions& options) {
  if (const int most = *std::max_element(thread_counts.begin(), thread_counts.end());
      most > bench::cpu_count()) {
    say(cat(most, " threads will share ", bench::cpu_count(),
            bench::cpu_count() == 1 ? " CPU" : " CPUs",
            ", so their times include waiting for one another"));
  }
  std::vector<Job> jobs;
  for (const bench::Case& chosen : cases) {
    for (const int threads : thread_counts) {
      for (const bench::Side& side : sides) {
        jobs.push_back({&chosen, threads, &side,
                        bench::blank_result(chosen, options, side, threads).key(),
                        estimated_seconds(chosen, options, threads)});
      }
    }
  }
  return jobs;
}

double estimated_pairing_seconds(const std::vector<Job>& jobs,
                                 const std::vector<bench::Side>& sides, bool decides) {
  double seconds = 0;
  for (const Job& job : jobs) {
    // The first side meets each of the others.
    const size_t contests = job.side == sides.data() ? sides.size() - 1 : 1;
    const double turns = estimated_turn_seconds(*job.chosen, job.threads);
    seconds +=
        static_cast<double>(contests) * (job.side->starts_slowly() ? kPythonFactor * turns : turns);
  }
  const double most_full = bench::kMostFullSeconds * static_cast<double>(sides.size() - 1);
  if (!decides && seconds > most_full && !jobs[0].chosen->problem)
    seconds = std::max(most_full, seconds / kBriefFactor);
  // A gate's pairs start both processes at once.
  return seconds + (decides && !jobs.empty()
                        ? kGatePairs * std::max(sides[0].start_seconds, sides[1].start_seconds)
                        : 0);
}

double total_seconds(const std::vector<Job>& jobs) {
  double seconds = 0;
  for (const Job& job : jobs) seconds += job.seconds;
  return seconds;
}

int exit_code_of(const std::vector<reports::CaseResult>& results) {
  const bool faulty = std::any_of(results.begin(), results.end(),
                                  [](const auto& result) { return result.has_fault(); });
  return faulty ? kExitFault : kExitDone;
}

int print_ids(const std::vector<bench::Case>& cases, const OutputArguments& output) {
  reports::choose_format(output.format, output.path);  // refuses what the run would
  std::string ids;
  std::vector<std::string> refusals;
  for (const bench::Case& chosen : cases) {
    if (chosen.unsupported) {
      refusals.push_back(*chosen.unsupported);
    } else {
      ids += chosen.id + "\n";
    }
  }
  if (!refusals.empty())
    say(cat("left out ", refusals.size(), " that would be unsupported, such as ", refusals[0]));
  print(ids);
  return kExitDone;
}

}  // namespace opperf::tools
