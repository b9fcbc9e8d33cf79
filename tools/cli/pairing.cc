#include "tools/cli/pairing.h"

#include <algorithm>
#include <cerrno>
#include <set>

#include "bench/measure/contest.h"
#include "bench/verdict/decision.h"
#include "bench/verdict/shell_word.h"
#include "tools/cli/console.h"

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
  add("--cache", comparison.cache, "warm");
  add("--pass", given.pass.value_or(""));
  add("--profiler", given.profiler, usual.profiler);
  add("--seed", given.seed, usual.seed);
  add("--check", given.check, usual.check);
  add("--rtol", given.rtol.value_or(""));
  add("--atol", given.atol.value_or(""));
  add("--timeout", to_text(contest.runner.options().timeout_seconds),
      to_text(bench::Suite().timeout_seconds));
  add("--threshold", to_text(contest.policy.threshold_for(comparison)),
      to_text(bench::Policy().threshold_percent));
  words.push_back(comparison.id);
  std::transform(words.begin(), words.end(), words.begin(), bench::shell_word);
  return join(words, " ");
}

bench::Policy own_policy(const Experiment& experiment) {
  const bench::Policy policy = experiment.policy.value_or(bench::Policy());
  return experiment.shard ? bench::policy_of_shard(policy, experiment.shard->count) : policy;
}

}  // namespace

void describe_pairing(const Experiment& experiment, reports::Run& header) {
  if (header.shard) header.shard->false_alarm_percent = own_policy(experiment).false_alarm_percent;
  const std::vector<reports::Side>& sides = header.sides;
  for (size_t i = 1; i < sides.size(); ++i) {
    // Different kinds of side share no libraries, so that all of them would be listed.
    if (experiment.sides[0].is_like(experiment.sides[i]))
      bench::add_differences(sides[0].libraries, sides[i].libraries, header.differences);
    bench::add_differences(sides[0].variables, sides[i].variables, header.differences);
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
  for (size_t other = 1; other < sides.size(); ++other) {
    std::vector<bench::Entry> entries;
    for (size_t i = 0; i < jobs.size(); i += sides.size()) {
      const reports::CaseResult& r = *store.find(jobs[i + other].key);
      if (!made.contains({r.id, r.ctx, r.threads, r.cache, r.provider}))
        entries.push_back({jobs[i].chosen, {jobs[i].key, jobs[i + other].key}});
    }
    const bench::Contest contest{{sides.data(), &sides[other]}, runner, store, policy, start, say};
    for (reports::Comparison& comparison : bench::compare_in_turns(contest, entries)) {
      if (comparison.verdict == Verdict::regressed || comparison.verdict == Verdict::missing)
        comparison.reproduce = command_for(comparison, contest, experiment.arguments);
      comparisons.push_back(std::move(comparison));
    }
    start = std::chrono::steady_clock::now();
  }
  return comparisons;
}

}  // namespace opperf::tools
