#include "bench/verdict/stored/stored_side.h"

#include <algorithm>

#include "bench/side/side.h"
#include "bench/verdict/stored/mxnet_ids.h"
#include "reports/stored.h"
#include "reports/units.h"

namespace opperf::bench {
namespace {

using reports::CaseResult;
using reports::TextMap;
using Lines = std::vector<std::string>;

bool holds(const Lines& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

void prepare(StoredSide& side, Lines& warnings) {
  reports::Run& run = side.run;
  if (run.command == "verify")
    fail(side.path, " is a result of verify, which has no times; store one with opperf run");
  if (std::erase_if(run.results, [](const CaseResult& r) { return r.side == "baseline"; }) > 0) {
    std::erase_if(run.sides, [](const reports::Side& s) { return s.role == "baseline"; });
    warnings.push_back(cat(side.path, " has two sides; its candidate is compared"));
  }
  if (run.results.empty()) fail(side.path, " holds no results");
  if (!run.complete) warnings.push_back(cat(side.path, " is from a run that did not finish"));
  if (!reports::is_from_mxnet(run)) return;
  const size_t unmapped = map_mxnet_rows(run);
  warnings.push_back(cat(side.path, ": ", run.results.size() - unmapped,
                         " rows were given case ids, in float32 unless they say; ", unmapped,
                         " fit no case or repeat one, and can match only MXNet's rows"));
}

void keep_providers(StoredSide& side, const Lines& kept, Lines& warnings) {
  Lines others = side.providers();
  std::erase_if(others, [&](const std::string& name) { return holds(kept, name); });
  const auto is_other = [&](const auto& member) { return holds(others, member.provider); };
  std::erase_if(side.run.results, is_other);
  std::erase_if(side.run.sides, is_other);
  if (!others.empty())
    warnings.push_back(cat(side.path, ": the results of ", join(others, ", "), " are left out"));
}

void require_same_profiler(const StoredSide& before, const StoredSide& after) {
  const auto old_one = before.run.settings.find("profiler");
  const auto new_one = after.run.settings.find("profiler");
  if (old_one == before.run.settings.end() || new_one == after.run.settings.end() ||
      old_one->second == new_one->second)
    return;
  fail("the times are not of the same thing: the profiler (-p) of ", before.path, " is ",
       in_quotes(old_one->second), ", and that of ", after.path, " is ",
       in_quotes(new_one->second));
}

/// Results that do not say were timed on the same values over and over.
void warn_of_mixed_methods(const StoredSide& before, const StoredSide& after, Lines& warnings) {
  const auto method_of = [](const StoredSide& side) {
    const auto found = side.run.settings.find("method");
    return found == side.run.settings.end() ? "repeated values" : found->second;
  };
  if (method_of(before) == method_of(after)) return;
  warnings.push_back(
      cat("the timing methods differ, which can move a time by itself: ", before.path,
          " was timed on ", method_of(before), ", and ", after.path, " on ", method_of(after)));
}

TextMap merged(TextMap entries, const reports::Run& run, TextMap reports::Side::*member) {
  for (const reports::Side& side : run.sides) {
    for (const auto& [key, value] : side.*member) entries[key] = value;
  }
  return entries;
}

/// Only what the file knows.
TextMap facts_of(const reports::Run& run) {
  const reports::Environment& environment = run.environment;
  TextMap facts = run.settings;
  std::erase_if(facts, [](const auto& fact) { return fact.first.ends_with("_file"); });
  facts.insert({{"cpu", environment.cpu},
                {"gpu", environment.gpu.value_or("")},
                {"os", environment.os},
                {"compiler", environment.compiler},
                {"opperf", environment.opperf},
                {"commit", run.commit.value_or("").substr(0, 12)}});
  if (environment.cpus > 0) facts["cpus"] = to_text(environment.cpus);
  if (environment.memory_bytes > 0)
    facts["memory"] = reports::bytes_text(static_cast<double>(environment.memory_bytes));
  std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
  return facts;
}

}  // namespace

std::vector<std::string> StoredSide::providers() const {
  Lines names;
  for (const CaseResult& result : run.results) {
    if (!holds(names, result.provider)) names.push_back(result.provider);
  }
  return names;
}

std::string StoredSide::typed(const std::string& provider) const {
  for (const reports::Side& side : run.sides) {
    if (side.provider == provider && side.source) return cat(provider, "=", *side.source);
  }
  return provider;
}

TextMap StoredSide::libraries() const {
  return merged(run.environment.libraries, run, &reports::Side::libraries);
}

TextMap StoredSide::variables() const {
  return merged(run.environment.variables, run, &reports::Side::variables);
}

std::string StoredSide::machine() const {
  const reports::Environment& environment = run.environment;
  if (environment.cpu.empty()) return "";
  return environment.gpu ? cat(environment.cpu, " with ", *environment.gpu) : environment.cpu;
}

std::vector<std::string> prepare_sides(StoredSide& before, StoredSide& after) {
  Lines warnings;
  prepare(before, warnings);
  prepare(after, warnings);
  require_same_profiler(before, after);
  warn_of_mixed_methods(before, after, warnings);
  const Lines old_names = before.providers();
  const Lines new_names = after.providers();
  Lines shared = new_names;
  std::erase_if(shared, [&](const std::string& name) { return !holds(old_names, name); });
  keep_providers(before, shared.empty() ? Lines{old_names[0]} : shared, warnings);
  keep_providers(after, shared.empty() ? Lines{new_names[0]} : shared, warnings);
  return warnings;
}

std::vector<std::string> differences_between(const StoredSide& before, const StoredSide& after) {
  Lines lines;
  // MXNet's files do not say which libraries and variables were there.
  if (reports::is_from_mxnet(before.run) == reports::is_from_mxnet(after.run)) {
    add_differences(before.libraries(), after.libraries(), lines);
    add_differences(before.variables(), after.variables(), lines);
  }
  TextMap old_facts = facts_of(before.run);
  TextMap new_facts = facts_of(after.run);
  std::erase_if(old_facts, [&](const auto& fact) { return !new_facts.contains(fact.first); });
  std::erase_if(new_facts, [&](const auto& fact) { return !old_facts.contains(fact.first); });
  add_differences(old_facts, new_facts, lines);
  return lines;
}

}  // namespace opperf::bench
