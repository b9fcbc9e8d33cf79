// `opperf gate`.
#include <fnmatch.h>

#include <algorithm>

#include "bench/verdict/decision.h"
#include "runtime/registry.h"
#include "tools/cli/console.h"
#include "tools/cli/paired.h"
#include "tools/cli/run_settings.h"

namespace opperf::tools {
namespace {

using reports::Comparison;
using reports::Status;

/// A plug-in without a backward pass has not lost the one of the runtime that it is held against.
/// Returns how many comparisons it takes out.
size_t drop_absent_backward_passes(const std::vector<bench::Side>& sides,
                                   std::vector<Comparison>& comparisons) {
  if (sides[1].is_opperf() || sides[0].kind == sides[1].kind) return 0;
  return std::erase_if(comparisons, [](const Comparison& comparison) {
    return comparison.pass == "backward" && comparison.candidate.status == Status::unsupported;
  });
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

}  // namespace

int gate_command(const GateArguments& arguments) {
  const bench::Policy policy = policy_of(arguments.policy);
  std::vector<bench::Side> sides = {
      bench::open_side(arguments.baseline, arguments.baseline_variables),
      bench::open_side(arguments.candidate, arguments.candidate_variables)};
  sides[0].role = "baseline";
  sides[1].role = "candidate";
  return run_paired(arguments.run, sides, policy, [&](reports::Run& run) {
    std::vector<std::string> warnings;
    if (const size_t dropped = drop_absent_backward_passes(sides, run.comparisons); dropped > 0)
      warnings.push_back(cat("the candidate has no backward pass in ", dropped,
                             dropped == 1 ? " case" : " cases"));
    // They belong to no case, so they go to the first shard, which is never empty.
    if (!run.shard || run.shard->index == 0)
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
  });
}

}  // namespace opperf::tools
