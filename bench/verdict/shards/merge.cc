#include "bench/verdict/shards/merge.h"

#include <algorithm>
#include <limits>
#include <set>
#include <unordered_map>

#include "bench/side/side.h"
#include "bench/verdict/decision.h"
#include "reports/exit_code.h"
#include "reports/shard_text.h"
#include "runtime/error.h"

namespace opperf::bench {
namespace {

using reports::Environment;
using reports::MergedShard;
using reports::TextMap;
using Positions = std::unordered_map<std::string_view, int64_t>;

/// Moves the results or the comparisons out of the parts. What is of no case comes last.
template <class Member>
std::vector<Member> gathered(std::vector<Part>& parts, std::vector<Member> reports::Run::*list,
                             const Positions& positions) {
  std::vector<std::pair<int64_t, Member*>> placed;
  for (Part& part : parts) {
    for (Member& member : part.run.*list) {
      const auto found = positions.find(member.id);
      placed.emplace_back(
          found == positions.end() ? std::numeric_limits<int64_t>::max() : found->second, &member);
    }
  }
  std::stable_sort(placed.begin(), placed.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  std::vector<Member> members;
  members.reserve(placed.size());
  for (const auto& entry : placed) members.push_back(std::move(*entry.second));
  return members;
}

void keep_common(TextMap& kept, const TextMap& other) {
  std::erase_if(kept, [&](const auto& entry) {
    const auto found = other.find(entry.first);
    return found == other.end() || found->second != entry.second;
  });
}

/// The run claims only what is true of every shard. So one that was spread over different machines
/// names none, and `compare` gives it no verdict.
void keep_common(reports::Run& run, const MergedShard& merged) {
  Environment& kept = run.environment;
  const Environment& other = merged.environment;
  if (kept.cpu != other.cpu || kept.gpu != other.gpu || kept.threads != other.threads) {
    run.ceilings.clear();
    for (reports::Side& side : run.sides) side.call_overhead_ns.reset();
  }
  if (kept.cpu != other.cpu || kept.gpu != other.gpu) {
    kept.cpu.clear();
    kept.gpu.reset();
  }
  const auto keep = [&]<class T>(T Environment::*field) {
    if (kept.*field != other.*field) kept.*field = T();
  };
  keep(&Environment::cpus);
  keep(&Environment::threads);
  keep(&Environment::memory_bytes);
  keep(&Environment::os);
  keep(&Environment::compiler);
  keep_common(kept.libraries, other.libraries);
  keep_common(kept.variables, other.variables);
  for (size_t i = 0; i < std::min(run.sides.size(), merged.sides.size()); ++i)
    keep_common(run.sides[i].libraries, merged.sides[i].libraries);
  run.started = std::min(run.started, merged.started);
}

/// What can make one shard's times unlike another's.
TextMap conditions_of(const MergedShard& merged) {
  const Environment& environment = merged.environment;
  TextMap conditions = environment.libraries;
  conditions.insert(environment.variables.begin(), environment.variables.end());
  for (const reports::Side& side : merged.sides) {
    for (const auto& [name, version] : side.libraries) {
      if (conditions.try_emplace(name, version).first->second != version)
        conditions[cat(name, " of ", side.role.value_or(side.provider))] = version;
    }
  }
  conditions.insert({{"cpu", environment.cpu},
                     {"gpu", environment.gpu.value_or("none")},
                     {"threads", to_text(environment.threads)},
                     {"compiler", environment.compiler}});
  return conditions;
}

std::vector<std::string> differences_among(const std::vector<MergedShard>& shards) {
  const TextMap first = conditions_of(shards[0]);
  std::map<std::string, std::vector<int>> groups;
  for (const MergedShard& merged : shards) {
    std::vector<std::string> lines;
    add_differences(first, conditions_of(merged), lines);
    if (!lines.empty()) groups[join(lines, "; ")].push_back(merged.shard.index);
  }
  std::vector<std::string> warnings;
  warnings.reserve(groups.size());
  for (const auto& [text, indices] : groups) {
    warnings.push_back(cat(reports::shards_text(indices), " ran unlike shard ",
                           shards[0].shard.index, ", with ", text));
  }
  return warnings;
}

Policy policy_of(const reports::Run& run) {
  const auto name = run.settings.find("policy");
  for (const MergedShard& merged : run.shards) {
    if (const std::optional<std::string>& text = merged.shard.policy)
      return parse_policy(*text, name == run.settings.end() ? merged.file : name->second);
  }
  return {};  // no shard got as far as a comparison
}

reports::Decision decide_merged(reports::Run& run, const std::vector<std::string>& warnings) {
  const Policy policy = policy_of(run);
  reports::Decision decision = run.complete ? decide_suite(policy, run)
                                            : decide(policy, run.comparisons, Demand::what_it_has);
  if (!run.complete) {
    decision.exit_code = kExitFault;
    decision.summary = cat("failed: ", reports::absent_shards_text(run), "; in the others, ",
                           decision.summary.substr(decision.summary.find(": ") + 2));
  }
  for (const MergedShard& merged : run.shards) {
    for (const std::string& warning : merged.shard.warnings)
      decision.warnings.push_back(cat("shard ", merged.shard.index, ": ", warning));
  }
  decision.warnings.insert(decision.warnings.end(), warnings.begin(), warnings.end());
  return decision;
}

}  // namespace

reports::Run merge_shards(std::vector<ShardFile> files, const Notify& notify) {
  std::vector<Part> parts = parts_of(std::move(files));
  Positions positions;
  for (const Part& part : parts) {
    for (const reports::ShardCase& member : part.shard.cases)
      positions.emplace(member.id, member.position);
  }
  const reports::Run& first = parts[0].run;
  reports::Run run{.command = first.command,
                   .started = first.started,
                   .environment = first.environment,
                   .settings = first.settings,
                   .ceilings = first.ceilings,
                   .sides = first.sides,
                   .results = gathered(parts, &reports::Run::results, positions),
                   .comparisons = gathered(parts, &reports::Run::comparisons, positions)};
  std::set<std::string> differences;
  for (Part& part : parts) {
    const reports::Run& own = part.run;
    if (!run.label) run.label = own.label;
    if (!run.commit) run.commit = own.commit;
    run.pending.insert(run.pending.end(), own.pending.begin(), own.pending.end());
    for (const std::string& line : own.differences) {
      if (differences.insert(line).second) run.differences.push_back(line);
    }
    run.shards.push_back({std::move(part.shard), part.path, own.complete, own.started,
                          own.environment, own.ceilings, own.sides});
    keep_common(run, run.shards.back());
  }
  run.complete = reports::absent_shards_text(run).empty();
  const std::vector<std::string> warnings = differences_among(run.shards);
  for (const std::string& warning : warnings) notify(warning);
  if (run.command == "gate") run.decision = decide_merged(run, warnings);
  return run;
}

}  // namespace opperf::bench
