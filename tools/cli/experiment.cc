#include "tools/cli/experiment.h"

#include <algorithm>

#include "bench/machine/ceilings.h"
#include "bench/machine/interrupt.h"
#include "bench/machine/machine.h"
#include "reports/units.h"
#include "runtime/gpu.h"
#include "tools/cli/console.h"
#include "tools/cli/pairing.h"
#include "tools/cli/progress.h"
#include "tools/cli/run_settings.h"

namespace opperf::tools {
namespace {

/// The ratios come from the turns, so each side's own time gets no more sampling than this.
constexpr double kPairedSeconds = 0.015;

/// A run without results. Throws if the device cannot be used.
reports::Run header_of(const Experiment& experiment, int threads) {
  const bench::RunOptions& options = experiment.options;
  require_device(options.device);
  reports::Run header{.command = experiment.command,
                      .started = bench::current_time(),
                      .label = experiment.arguments.label,
                      .commit = bench::working_commit(),
                      .environment = bench::describe_environment(options.device, threads),
                      .settings = settings_of(options),
                      .shard = experiment.shard};
  for (const bench::Side& side : experiment.sides) {
    const auto same = std::ranges::count(experiment.sides, side.name, &bench::Side::name);
    if (same > 1 && !side.role)
      fail("two sides are named ", in_quotes(side.name),
           "; give each a label of its own, as in LABEL=SIDE");
  }
  if (const auto& pass = experiment.arguments.pass) header.settings["pass"] = lower(*pass);
  header.settings.insert(experiment.settings.begin(), experiment.settings.end());
  for (const bench::Side& side : experiment.sides) header.sides.push_back(bench::record_of(side));
  if (experiment.policy) describe_pairing(experiment, header);
  return header;
}

void announce(const Experiment& experiment, const std::vector<Job>& jobs) {
  double seconds = total_seconds(jobs);
  if (experiment.policy)
    seconds += estimated_pairing_seconds(jobs, experiment.sides, experiment.decides());
  if (seconds < 10) return;
  const size_t sides = experiment.sides.size();
  const size_t cases = (jobs.size() + sides - 1) / sides;
  say(cat(cases, cases == 1 ? " case" : " cases", sides > 1 ? cat(" on ", sides, " sides") : "",
          ", which will take about ", reports::wait_text(seconds),
          experiment.policy ? " on a quiet machine" : ""));
}

/// Runs the jobs in order, and shows the progress.
void measure_alone(const Experiment& experiment, const std::vector<Job>& jobs,
                   bench::Runner& runner, bench::RunStore& store) {
  const bool shows_times = !experiment.policy && experiment.command != "profile";
  const double later = experiment.policy
                           ? estimated_pairing_seconds(jobs, experiment.sides, experiment.decides())
                           : 0;
  Progress progress(std::ssize(jobs), total_seconds(jobs) + later, shows_times);
  for (const Job& job : jobs) {
    bench::throw_if_interrupted();
    progress.begin(job.chosen->id);
    reports::CaseResult result = runner.run(*job.chosen, job.threads, *job.side);
    for (const reports::Ceilings& ceilings : store.run().ceilings)
      bench::place_against(ceilings, result);
    store.add(result);
    const bool names_side = experiment.sides.size() > 1;
    progress.end(result, job.seconds,
                 names_side ? job.side->role.value_or(job.side->name) + ": " : "");
  }
}

/// Returns the exit code.
int measure_and_conclude(const Experiment& experiment, const std::vector<Job>& jobs,
                         bench::RunStore& store) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<Job> left = jobs;
  std::erase_if(left, [&](const Job& job) { return store.find(job.key) != nullptr; });
  if (experiment.arguments.resume)
    say(cat("resuming: ", jobs.size() - left.size(), " of ", jobs.size(), " cases are done"));
  announce(experiment, left);
  std::vector<reports::Comparison> comparisons;
  {
    bench::Runner runner(experiment.options, experiment.sides[0]);
    measure_alone(experiment, left, runner, store);
    if (experiment.policy) comparisons = compare_sides(experiment, jobs, runner, store, start);
  }
  std::optional<int> exit_code;
  store.finish([&](reports::Run& run) {
    run.comparisons = std::move(comparisons);
    exit_code = experiment.conclude(run);
  });
  const reports::Run& run = store.run();
  if (!run.complete) say(cat(run.pending.size(), " cases of the earlier run are still to do"));
  if (const std::string& path = experiment.arguments.output.path; !path.empty())
    say(cat("wrote ", path, ", ",
            run.decision ? run.decision->summary : reports::summarise(run.results)));
  return exit_code.value_or(exit_code_of(run.results));
}

}  // namespace

Experiment experiment_of(std::string command, const RunArguments& arguments, Lineup& lineup,
                         std::optional<bench::Policy> policy) {
  Experiment experiment{std::move(command), arguments, lineup.sides,
                        options_of(arguments, lineup.suite)};
  experiment.settings = lineup.settings;
  experiment.shard = keep_shard(arguments, experiment.options, policy.has_value(), lineup.cases);
  const std::vector<bench::CacheState> caches = caches_of(arguments);
  for (bench::Case& chosen : lineup.cases) {
    for (const bench::CacheState cache : caches) {
      chosen.cache = cache;
      if (cache == caches[0] || !arguments.dry_run) experiment.cases.push_back(chosen);
    }
  }
  lineup.cases.clear();
  if (policy) {
    worker::Sampling& sampling = experiment.options.sampling;
    sampling.least_seconds = sampling.most_seconds =
        std::min(sampling.most_seconds, kPairedSeconds);
    sampling.warmup_seconds = std::min(sampling.warmup_seconds, kPairedSeconds / 5);
  }
  experiment.policy = std::move(policy);
  return experiment;
}

int conduct(const Experiment& experiment) {
  const RunArguments& arguments = experiment.arguments;
  const bench::RunOptions& options = experiment.options;
  if (arguments.dry_run) return print_ids(experiment.cases, arguments.output);
  const std::vector<int> thread_counts = thread_counts_of(arguments.threads);
  const std::vector<Job> jobs = jobs_of(experiment.cases, thread_counts, experiment.sides, options);
  reports::Run header = header_of(experiment, thread_counts[0]);
  for (const Job& job : jobs) header.pending.push_back(job.key);
  const auto add_ceilings = [&](reports::Run& run) {
    for (const int threads : options.verify ? std::vector<int>() : thread_counts) {
      if (const auto ceilings = bench::ceilings_for(options.device, threads, say))
        run.ceilings.push_back(*ceilings);
    }
  };
  const OutputArguments& output = arguments.output;
  bench::RunStore store({output.format, output.path, output.force, arguments.resume},
                        std::move(header), add_ceilings, say);
  bench::catch_interrupts();
  try {
    return measure_and_conclude(experiment, jobs, store);
  } catch (const bench::Interrupted& interrupted) {
    store.break_off();
    say(cat("interrupted after ", reports::summarise(store.run().results),
            experiment.policy ? ", so there is no verdict" : "",
            store.can_resume() ? "; the same command with --resume goes on" : ""));
    return 128 + interrupted.signal;
  } catch (const bench::SideChanged& side) {
    store.break_off();
    fail("the files of the side ", in_quotes(side.name),
         " changed during the run, which stops here so as not to mix two builds");
  }
}

}  // namespace opperf::tools
