#include "reports/series.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "reports/escape.h"

namespace opperf::reports {
namespace {

using Conditions = std::array<std::string, 4>;

Conditions conditions_of(const auto& measured, std::string whose) {
  return {std::move(whose), measured.ctx, "threads:" + std::to_string(measured.threads),
          measured.cache};
}

/// Appends the conditions that vary, and then a number to a name that its run has used already.
template <class Named>
void qualify(std::vector<Named>& list, const std::vector<Conditions>& conditions) {
  for (size_t k = 0; k < Conditions().size(); ++k) {
    const auto differs = [&](const Conditions& other) { return other[k] != conditions[0][k]; };
    if (std::none_of(conditions.begin(), conditions.end(), differs)) continue;
    for (size_t i = 0; i < list.size(); ++i) list[i].name += "/" + conditions[i][k];
  }
  std::unordered_map<std::string, int> uses;
  for (size_t i = 0; i < list.size(); ++i) {
    if (i > 0 && &list[i].run != &list[i - 1].run) uses.clear();
    std::string& name = list[i].name = valid_utf8(list[i].name);
    if (const int count = ++uses[name]; count > 1) name += "/#" + std::to_string(count);
  }
}

std::string remark_on(const PassResult& pass, const Timing& timing) {
  std::string text = pass.impl ? *pass.impl + ", " : "";
  text += has_only_a_mean(timing) ? "mean" : "median";
  if (timing.samples > 0) text += " of " + std::to_string(timing.samples) + " samples";
  if (const auto check = check_text(pass); is_weak(check)) text += ", check " + check.value_or("");
  return text + (timing.disturbed == true ? ", disturbed" : "");
}

}  // namespace

std::vector<NamedPass> named_passes(Runs runs) {
  std::vector<NamedPass> list;
  std::vector<Conditions> conditions;
  for (const Run& run : runs) {
    for (const CaseResult& result : run.results) {
      const auto add = [&](const char* name, const PassResult& pass) {
        if (is_absent(pass.status)) return;
        list.push_back({result.id + "/" + name, run, result, name, pass});
        conditions.push_back(conditions_of(result, result.side.value_or(result.provider)));
      };
      add("forward", result.forward);
      add("backward", result.backward);
    }
  }
  qualify(list, conditions);
  return list;
}

std::vector<NamedComparison> named_comparisons(Runs runs) {
  std::vector<NamedComparison> list;
  std::vector<Conditions> conditions;
  for (const Run& run : runs) {
    for (const Comparison& c : run.comparisons) {
      list.push_back({c.id + "/" + c.pass, run, c});
      // A gate's candidate is another build each night, yet its ratios are one series.
      conditions.push_back(conditions_of(c, is_judged(run) ? "candidate" : c.candidate.provider));
    }
  }
  qualify(list, conditions);
  return list;
}

bool is_judged(const Run& run) {
  return run.decision || run.command == "gate" || run.command == "compare" ||
         run.command == "explain";
}

bool has_only_a_mean(const Timing& timing) {
  return timing.samples == 0 && timing.median_ns == timing.mean_ns;
}

std::string implementations_of(const Comparison& comparison) {
  const std::optional<std::string>& before = comparison.baseline.impl;
  const std::optional<std::string>& after = comparison.candidate.impl;
  if (before && after && *before != *after) return *before + " -> " + *after;
  return after.value_or(before.value_or(""));
}

bool is_weak(const std::optional<std::string>& check) {
  return check == "off" || check == "sampled";
}

std::optional<std::string> weak_check_of(const Comparison& comparison) {
  const std::optional<std::string>& check = comparison.candidate.check;
  if (!comparison.ratio || !is_weak(check)) return std::nullopt;
  return "the check was " + check.value_or("");
}

std::vector<Figure> figures_of(Runs runs) {
  std::vector<Figure> figures;
  for (const NamedPass& named : named_passes(runs)) {
    const std::optional<Timing>& timing = named.pass.timing;
    if (is_judged(named.run) || !timing) continue;
    figures.push_back({named.name, named.run, false, timing->median_ns, timing->ci_ns,
                       remark_on(named.pass, *timing), is_weak(check_text(named.pass))});
  }
  for (const NamedComparison& named : named_comparisons(runs)) {
    const Comparison& c = named.comparison;
    if (!is_judged(named.run) || !c.ratio) continue;
    std::string remark(name_of(c.verdict));
    if (const std::string impl = implementations_of(c); !impl.empty()) remark += ", " + impl;
    if (const auto weak = weak_check_of(c)) remark += ", " + *weak;
    const bool bounded = c.ci && std::isfinite((*c.ci)[1]);
    figures.push_back({named.name, named.run, true, *c.ratio, bounded ? c.ci : std::nullopt,
                       std::move(remark), is_weak(c.candidate.check)});
  }
  return figures;
}

}  // namespace opperf::reports
