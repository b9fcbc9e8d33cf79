// `opperf gate`.
#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "bench/operands/inputs.h"
#include "bench/verdict/decision.h"
#include "runtime/registry.h"
#include "tools/cli/console.h"
#include "tools/cli/experiment.h"
#include "tools/cli/run_settings.h"

namespace opperf::tools {
namespace {

using reports::Comparison;
using reports::Status;

/// A plug-in without a backward pass has not lost the one of the runtime that it is held against.
/// Returns how many such passes there are.
size_t excuse_absent_backward_passes(const std::vector<bench::Side>& sides,
                                     std::vector<Comparison>& comparisons) {
  if (sides[1].is_opperf() || sides[0].is_like(sides[1])) return 0;
  size_t count = 0;
  for (Comparison& comparison : comparisons) {
    if (comparison.pass != "backward" || comparison.candidate.status != Status::unsupported)
      continue;
    comparison.verdict = reports::Verdict::uncompared;
    comparison.reproduce.reset();
    ++count;
  }
  return count;
}

/// Cases come from this program's registry, so none shows that it lacks an operator of another
/// build.
void add_vanished_operators(const std::vector<bench::Side>& sides,
                            const bench::Selection& selection, reports::Run& run,
                            std::vector<std::string>& warnings) {
  if (!sides[0].is_opperf() || !sides[1].is_opperf() || !selection.categories.empty()) return;
  const std::vector<std::string>& kept = sides[1].description.operators;
  for (const std::string& name : sides[0].description.operators) {
    const auto matches = [&](const std::string& glob) {
      return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
    };
    if (Registry::global().find(name) != nullptr || bench::is_skipped(selection, name) ||
        std::any_of(selection.excluded.begin(), selection.excluded.end(), matches) ||
        !(selection.names.empty() ||
          std::any_of(selection.names.begin(), selection.names.end(), matches))) {
      continue;
    }
    if (std::count(kept.begin(), kept.end(), name) > 0) {
      warnings.push_back(
          cat(name, " was not compared, since the opperf that ran the gate lacks it"));
      continue;
    }
    // A gate that is resumed when it is finished has it already.
    std::erase_if(run.comparisons, [&](const Comparison& earlier) { return earlier.id == name; });
    run.comparisons.push_back({.id = name,
                               .pass = "forward",
                               .op = name,
                               .ctx = run.results.at(0).ctx,
                               .threads = run.environment.threads,
                               .baseline = {sides[0].name},
                               .candidate = {sides[1].name},
                               .verdict = reports::Verdict::missing,
                               .reason = "the candidate has no such operator"});
  }
}

/// A gate's report has only its comparisons, which do not show these.
void add_problem_warnings(const std::vector<reports::CaseResult>& results,
                          std::vector<std::string>& warnings) {
  std::set<std::string> known;
  for (const reports::CaseResult& result : results) {
    std::vector<std::string> notes = result.notes;
    if (result.shrunk_from) notes.push_back("it was shrunk from " + *result.shrunk_from);
    if (result.degenerate == true)
      notes.emplace_back("its output hardly depends on its inputs, so passing says little");
    for (const std::string& note : notes) {
      if (std::string line = cat(result.id, ": ", note); known.insert(line).second)
        warnings.push_back(std::move(line));
    }
  }
}

}  // namespace

int gate_command(const GateArguments& arguments) {
  const bench::Policy policy = policy_of(arguments.policy);
  Lineup lineup = line_up_two(arguments);
  const std::vector<bench::Side>& sides = lineup.sides;
  Experiment experiment = experiment_of("gate", arguments.run, lineup, policy);
  // A finished gate keeps its verdicts when it is resumed, so the thresholds must be the same.
  const bench::Policy thresholds{.threshold_percent = policy.threshold_percent,
                                 .rules = policy.rules};
  experiment.settings.insert(
      {{"policy", policy.name},
       {"policy_thresholds", fmt::format("{}% ({:08x})", policy.threshold_percent,
                                         static_cast<uint32_t>(bench::derive_seed(
                                             0, bench::text_of_policy(thresholds))))}});
  experiment.conclude = [&](reports::Run& run) {
    std::vector<std::string> warnings;
    if (const size_t absent = excuse_absent_backward_passes(sides, run.comparisons); absent > 0)
      warnings.push_back(
          cat("the candidate has no backward pass in ", absent, absent == 1 ? " case" : " cases"));
    if (arguments.run.rtol || arguments.run.atol)
      warnings.emplace_back("the check used the tolerance of --rtol and --atol, and not its own");
    if (const auto remark = reports::remark_on_strides(run.results)) warnings.push_back(*remark);
    add_problem_warnings(run.results, warnings);
    // They belong to no case, so they go to the first shard, which is never empty.
    if (arguments.run.problems.empty() && (!run.shard || run.shard->index == 0))
      add_vanished_operators(sides, selection_of(arguments.run.selection), run, warnings);
    if (run.shard) {
      run.shard->policy = bench::text_of_policy(policy);
      run.shard->warnings = warnings;
    }
    reports::Decision decision = run.shard
                                     ? bench::decide_shard(policy, *run.shard, run.comparisons)
                                     : bench::decide_suite(policy, run);
    decision.warnings.insert(decision.warnings.end(), warnings.begin(), warnings.end());
    run.decision = decision;
    return decision.exit_code;
  };
  return conduct(experiment);
}

}  // namespace opperf::tools
