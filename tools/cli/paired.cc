#include "tools/cli/paired.h"

#include <algorithm>
#include <cerrno>

#include "bench/machine/interrupt.h"
#include "bench/measure/contest.h"
#include "bench/verdict/decision.h"
#include "bench/verdict/shell_word.h"
#include "reports/units.h"
#include "tools/cli/console.h"
#include "tools/cli/jobs.h"
#include "tools/cli/run_settings.h"

namespace opperf::tools {
namespace {

using reports::Verdict;

/// The gate on this case alone.
std::string command_for(const reports::Comparison& comparison, const bench::Contest& contest,
                        const RunArguments& given) {
  std::vector<std::string> words = {program_invocation_name, "gate"};
  const auto add = [&](const std::string& option, const std::string& value,
                       const std::string& usual = "") {
    if (value != usual) words.insert(words.end(), {option, value});
  };
  for (const size_t side : {0, 1}) {
    const std::string option = side == 0 ? "--baseline" : "--candidate";
    add(option, contest.sides.at(side)->name);
    for (const std::string& variable : contest.sides.at(side)->variables)
      add(option + "-env", variable);
  }
  const RunArguments usual;
  add("--threads", to_text(comparison.threads));
  add("--ctx", given.ctx, usual.ctx);
  add("--cache", given.cache, usual.cache);
  add("--profiler", given.profiler, usual.profiler);
  add("--seed", given.seed, usual.seed);
  add("--check", given.check, usual.check);
  add("--rtol", given.rtol.value_or(""));
  add("--atol", given.atol.value_or(""));
  add("--timeout", to_text(contest.options.timeout_seconds),
      to_text(bench::Suite().timeout_seconds));
  add("--threshold", to_text(contest.policy.threshold_for(comparison)),
      to_text(bench::Policy().threshold_percent));
  words.push_back(comparison.id);
  std::transform(words.begin(), words.end(), words.begin(), bench::shell_word);
  return join(words, " ");
}

void announce_time(const std::vector<Job>& jobs, size_t sides) {
  double seconds = total_seconds(jobs);
  for (const Job& job : jobs) seconds += estimated_turn_seconds(*job.chosen, job.threads);
  if (seconds >= 10) {
    say(cat(jobs.size() / sides, " cases on ", sides, " sides, which will take about ",
            reports::wait_text(seconds), " on a quiet machine"));
  }
}

}  // namespace

int run_paired(const RunArguments& arguments, const std::vector<bench::Side>& sides,
               const bench::Policy& policy, const std::function<int(reports::Run&)>& conclude) {
  if (arguments.resume) fail("--resume cannot go on with a paired comparison");
  const auto start = std::chrono::steady_clock::now();
  const bench::Suite suite = suite_of(arguments);
  bench::RunOptions options = options_of(arguments, suite);
  std::vector<bench::Case> cases = bench::list_cases(query_of(arguments, sides), suite, say);
  const std::optional<reports::Shard> shard = keep_shard(arguments, options, true, cases);
  if (arguments.dry_run) return print_ids(cases, arguments.output);
  require_writable(arguments.output);

  reports::Run run = header_of(arguments, options, sides);
  add_ceilings(run, arguments, options);
  if (sides[0].role) {
    run.command = "gate";
    run.settings["policy"] = policy.name;
  }
  run.shard = shard;
  const bench::Policy own_policy = shard ? bench::policy_of_shard(policy, shard->count) : policy;
  if (run.shard) run.shard->false_alarm_percent = own_policy.false_alarm_percent;
  // Without -r the turns give the times, and the check needs only a few calls between its rounds.
  if (!arguments.runs) {
    run.settings["runs"] = "one for each pair of processes";
    options.sampling.warmup_seconds = 0.001;
    options.sampling.samples = 3;
  }
  for (size_t i = 1; i < sides.size(); ++i) {
    // Different kinds of side share no libraries, so that all of them would be listed.
    const bool alike =
        sides[0].kind == sides[i].kind || (sides[0].is_opperf() && sides[i].is_opperf());
    if (alike)
      bench::add_differences(run.sides[0].libraries, run.sides[i].libraries, run.differences);
    bench::add_differences(run.sides[0].variables, run.sides[i].variables, run.differences);
  }
  const std::vector<Job> jobs = jobs_of(cases, thread_counts_of(arguments.threads), sides, options);
  announce_time(jobs, sides.size());

  bench::catch_interrupts();
  try {
    run_jobs(jobs, sides, options, false,
             [&](reports::CaseResult result) { run.results.push_back(std::move(result)); });
    for (size_t other = 1; other < sides.size(); ++other) {
      std::vector<bench::Entry> entries;
      for (size_t i = 0; i < jobs.size(); i += sides.size())
        entries.push_back({jobs[i].chosen, {&run.results[i], &run.results[i + other]}});
      const bench::Contest contest{{sides.data(), &sides[other]},
                                   options,
                                   own_policy,
                                   other == 1 ? start : std::chrono::steady_clock::now(),
                                   !arguments.runs,
                                   say};
      for (reports::Comparison& comparison : bench::compare_in_turns(contest, entries)) {
        if (comparison.verdict == Verdict::regressed || comparison.verdict == Verdict::missing)
          comparison.reproduce = command_for(comparison, contest, arguments);
        run.comparisons.push_back(std::move(comparison));
      }
    }
  } catch (const bench::Interrupted& interrupted) {
    if (!run.results.empty()) write_output(arguments.output, run);
    say("interrupted, so there is no verdict");
    return 128 + interrupted.signal;
  }
  run.complete = true;
  place_all(run);
  const int exit_code = conclude(run);
  write_output(arguments.output, run);
  if (!arguments.output.path.empty()) {
    say(cat("wrote ", arguments.output.path, ", ",
            run.decision ? run.decision->summary : reports::summarise(run.results)));
  }
  return exit_code;
}

}  // namespace opperf::tools
