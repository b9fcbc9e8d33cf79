#include "tools/cli/pairing.h"

#include <algorithm>
#include <cerrno>
#include <set>

#include "bench/measure/contest.h"
#include "bench/measure/countdown.h"
#include "bench/verdict/decision.h"
#include "bench/verdict/shell_command.h"
#include "tools/cli/console.h"
#include "tools/cli/run_settings.h"

namespace opperf::tools {
namespace {

using reports::Verdict;

/// The gate on this case alone, or the explanation of this pass.
std::string command_for(const std::string& command, const reports::Comparison& comparison,
                        const bench::Contest& contest, const RunArguments& given) {
  bench::ShellCommand line(program_invocation_name);
  line.add(command);
  for (const size_t side : {0, 1}) {
    const std::string option = side == 0 ? "--baseline" : "--candidate";
    line.add_option(option, contest.sides.at(side)->typed());
    for (const std::string& variable : contest.sides.at(side)->variables)
      line.add_option(option + "-env", variable);
  }
  const RunArguments usual;
  for (const std::string& path : given.problems) line.add_option("--problem", path);
  if (!given.problems.empty()) {
    for (const std::string& assignment : given.assignments) line.add_option("--set", assignment);
    for (const std::string& dtype : given.dtypes) line.add_option("--dtype", dtype);
    line.add_option("--python", given.python, usual.python);
    line.add_option("--workloads", given.workloads);
    line.add_option("--shrink", given.shrink.value_or(""));
  }
  line.add_option("--threads", to_text(comparison.threads));
  line.add_option("--ctx", given.ctx, usual.ctx);
  line.add_option("--cache", comparison.cache, "warm");
  const bool is_gate = command == "gate";
  line.add_option("--pass", is_gate ? given.pass.value_or("") : comparison.pass);
  line.add_option("--profiler", given.profiler, usual.profiler);
  line.add_option("--seed", given.seed, usual.seed);
  line.add_option("--check", given.check, usual.check);
  line.add_option("--rtol", given.rtol.value_or(""));
  line.add_option("--atol", given.atol.value_or(""));
  line.add_option(
      "--timeout", to_text(contest.runner.options().timeout_seconds),
      to_text((given.problems.empty() ? bench::Suite() : suite_of(given)).timeout_seconds));
  if (is_gate)
    line.add_option("--threshold", to_text(contest.policy.threshold_for(comparison)),
                    to_text(bench::Policy().threshold_percent));
  line.add(comparison.id);
  return line.text();
}

/// The side's variables, with what it inherits for those that only the other side sets.
reports::TextMap variables_beside(const reports::Side& side, const reports::Side& other) {
  reports::TextMap variables = side.variables;
  for (const auto& [name, unused] : other.variables) {
    if (const char* inherited = std::getenv(name.c_str())) variables.try_emplace(name, inherited);
  }
  return variables;
}

/// Whether the two have the same libraries, in whatever versions.
bool are_one_framework(const reports::Side& one, const reports::Side& other) {
  const auto has = [](const reports::Side& side, const std::string& name) {
    return side.libraries.contains(name);
  };
  return std::ranges::all_of(std::array{"torch", "jax", "onnxruntime", "mxnet"},
                             [&](const char* name) { return has(one, name) == has(other, name); });
}

bench::Policy own_policy(const Experiment& experiment) {
  const bench::Policy policy = experiment.policy.value_or(bench::Policy());
  return experiment.shard ? bench::policy_of_shard(policy, experiment.shard->count) : policy;
}

}  // namespace

void describe_pairing(const Experiment& experiment, reports::Run& header) {
  if (header.shard) header.shard->false_alarm_percent = own_policy(experiment).false_alarm_percent;
  const std::vector<reports::Side>& sides = header.sides;
  if (!experiment.decides() && std::ranges::any_of(experiment.sides, &bench::Side::starts_slowly))
    header.settings["python_processes"] = "kept";
  for (size_t i = 1; i < sides.size(); ++i) {
    std::vector<std::string> lines;
    // Different kinds of side share no libraries, so that all of them would be listed.
    if (experiment.sides[0].is_like(experiment.sides[i]) &&
        (experiment.decides() || are_one_framework(sides[0], sides[i])))
      bench::add_differences(sides[0].libraries, sides[i].libraries, lines);
    bench::add_differences(variables_beside(sides[0], sides[i]),
                           variables_beside(sides[i], sides[0]), lines);
    for (const std::string& line : lines)
      header.differences.push_back(sides[i].role ? line : cat(sides[i].provider, ": ", line));
  }
}

std::vector<reports::Comparison> compare_sides(const Experiment& experiment,
                                               const std::vector<Job>& jobs, bench::Runner& runner,
                                               bench::RunStore& store,
                                               std::chrono::steady_clock::time_point start) {
  std::vector<reports::Comparison> comparisons = store.run().comparisons;
  std::set<std::tuple<std::string, std::string, int, std::string, std::string>> made;
  for (const reports::Comparison& c : comparisons)
    made.emplace(c.id, c.ctx, c.threads, c.cache, c.candidate.provider);

  const std::vector<bench::Side>& sides = experiment.sides;
  const bench::Policy policy = own_policy(experiment);
  // A kept process holds one problem's answer at a time, compiled and with its weights, so there
  // each case has all its turns in a row.
  const bool goes_by_case = !experiment.decides() && !experiment.arguments.problems.empty();
  const size_t stride = goes_by_case ? sides.size() : jobs.size();
  bench::Countdown countdown("cases compared",
                             goes_by_case ? std::ssize(jobs) / std::ssize(sides) : 1, say);
  for (size_t first = 0; first < jobs.size(); first += stride, countdown.step()) {
    for (size_t other = 1; other < sides.size(); ++other) {
      std::vector<bench::Entry> entries;
      for (size_t i = first; i < first + stride; i += sides.size()) {
        const reports::CaseResult& r = *store.find(jobs[i + other].key);
        if (!made.contains({r.id, r.ctx, r.threads, r.cache, r.provider}))
          entries.push_back({jobs[i].chosen, {jobs[i].key, jobs[i + other].key}});
      }
      const bench::Contest contest{{sides.data(), &sides[other]}, runner, store, policy, start, say,
                                   experiment.decides()};
      for (reports::Comparison& comparison : bench::compare_in_turns(contest, entries)) {
        if (comparison.verdict == Verdict::regressed || comparison.verdict == Verdict::missing)
          comparison.reproduce = command_for("gate", comparison, contest, experiment.arguments);
        if (comparison.verdict == Verdict::regressed)
          comparison.explain = command_for("explain", comparison, contest, experiment.arguments);
        comparisons.push_back(std::move(comparison));
      }
      start = std::chrono::steady_clock::now();
    }
  }
  return comparisons;
}

}  // namespace opperf::tools
