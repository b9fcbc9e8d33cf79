#include "reports/trackers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <unordered_map>

#include "reports/escape.h"
#include "reports/units.h"

namespace opperf::reports {
namespace {

std::string one_to_a_line(const std::vector<std::string>& members) {
  return fmt::format("\n{}\n", fmt::join(members, ",\n"));
}

void require_repetitions(Runs runs) {
  const auto conditions_of = [](const Run& run) {
    const auto profiler = run.settings.find("profiler");
    return run.environment.gpu.value_or(run.environment.cpu) +
           (profiler == run.settings.end() ? "" : " with -p " + profiler->second);
  };
  for (const Run& run : runs) {
    if (conditions_of(run) == conditions_of(runs[0])) continue;
    throw std::runtime_error(fmt::format(
        "gbench takes several results as repetitions, but one is from {} and one from {}",
        conditions_of(runs[0]), conditions_of(run)));
  }
}

std::string gbench_row(const NamedPass& named, const Timing& timing, size_t family, size_t index,
                       size_t repetitions) {
  // compare.py needs a cpu_time. None is measured, so it repeats the time that passed.
  std::string row = fmt::format(
      R"({{"name": {0}, "family_index": {1}, "per_family_instance_index": 0, "run_name": {0}, )"
      R"("run_type": "iteration", "repetitions": {2}, "repetition_index": {3}, "threads": {4}, )"
      R"("iterations": {5}, "real_time": {6}, "cpu_time": {6}, "time_unit": "ns")",
      json_quoted(named.name), family, repetitions, index, std::max(named.result.threads, 1),
      std::max<int64_t>(timing.samples * timing.calls_per_sample, 1), timing.median_ns);
  const auto add_rate = [&](const char* key, double amount) {
    if (amount > 0 && timing.median_ns > 0)
      row += fmt::format(R"(, "{}": {})", key, 1e9 * amount / timing.median_ns);
  };
  add_rate("bytes_per_second", static_cast<double>(named.pass.bytes.value_or(0)));
  add_rate("flops_per_second", named.pass.flops.value_or(0));
  if (const auto check = check_text(named.pass)) row += R"(, "check": )" + json_quoted(*check);
  if (named.pass.impl) row += R"(, "label": )" + json_quoted(*named.pass.impl);
  return row + "}";
}

/// A tracker takes only numbers, so each of these becomes a count of 1.
std::vector<NamedComparison> without_a_ratio(Runs runs) {
  std::vector<NamedComparison> gaps;
  for (const NamedComparison& named : named_comparisons(runs)) {
    if (is_judged(named.run) && !named.comparison.ratio) gaps.push_back(named);
  }
  return gaps;
}

/// Bencher refuses a longer name. A hash of the whole keeps the shortened one unique and stable.
std::string within_benchers_limit(const std::string& name) {
  constexpr size_t kLimit = 1024;
  if (name.size() <= kLimit) return name;
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char c : name) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return fmt::format("{}...{:016x}...{}", name.substr(0, 800), hash,
                     name.substr(name.size() - 100));
}

}  // namespace

std::string to_gbench(Runs runs) {
  require_repetitions(runs);
  const std::vector<NamedPass> passes = named_passes(runs);
  std::vector<std::vector<const NamedPass*>> families;
  std::unordered_map<std::string_view, size_t> positions;
  for (const NamedPass& named : passes) {
    if (!named.pass.timing) continue;
    const auto [position, is_new] = positions.try_emplace(named.name, families.size());
    if (is_new) families.emplace_back();
    families[position->second].push_back(&named);
  }
  std::vector<std::string> rows;
  for (size_t family = 0; family < families.size(); ++family) {
    const std::vector<const NamedPass*>& members = families[family];
    for (size_t i = 0; i < members.size(); ++i) {
      if (const std::optional<Timing>& timing = members[i]->pass.timing)
        rows.push_back(gbench_row(*members[i], *timing, family, i, members.size()));
    }
  }
  std::vector<std::string> gaps;
  for (const NamedComparison& named : without_a_ratio(runs))
    gaps.push_back(json_quoted(named.name));
  const Run& first = runs.front();
  const Environment& environment = first.environment;
  return fmt::format(
      R"({{"context": {{"date": {}, "executable": {}, "cpu": {}, "num_cpus": {}{}}},)"
      "\n\"benchmarks\": [{}]}}\n",
      json_quoted(first.started), json_quoted("opperf " + environment.opperf),
      json_quoted(environment.cpu),
      environment.cpus > 0 ? std::to_string(environment.cpus) : "null",
      gaps.empty() ? "" : fmt::format(R"(, "not_compared": [{}])", fmt::join(gaps, ", ")),
      one_to_a_line(rows));
}

std::string to_github(const Run& run) {
  std::vector<std::string> rows;
  for (const Figure& figure : figures_of({&run, 1})) {
    std::string row =
        fmt::format(R"({{"name": {}, "unit": "{}", "value": {})", json_quoted(figure.name),
                    figure.is_ratio ? "x baseline" : "ns", figure.value);
    if (figure.interval) {
      const auto [low, high] = *figure.interval;
      row += fmt::format(R"(, "range": "± {}")",
                         three_digits(std::max(figure.value - low, high - figure.value)));
    }
    rows.push_back(row + R"(, "extra": )" + json_quoted(figure.remark) + "}");
  }
  for (const NamedComparison& named : without_a_ratio({&run, 1})) {
    rows.push_back(fmt::format(R"({{"name": {}, "unit": "count", "value": 1, "extra": {}}})",
                               json_quoted(named.name + "/not compared"),
                               json_quoted(named.comparison.reason.value_or(""))));
  }
  return "[" + one_to_a_line(rows) + "]\n";
}

std::string to_bencher(const Run& run) {
  std::vector<std::string> rows;
  for (const Figure& figure : figures_of({&run, 1})) {
    std::string row =
        fmt::format(R"({}: {{"{}": {{"value": {})", json_quoted(within_benchers_limit(figure.name)),
                    figure.is_ratio ? "ratio" : "latency", figure.value);
    if (figure.interval) {
      const auto [low, high] = *figure.interval;
      row += fmt::format(R"(, "lower_value": {}, "upper_value": {})", low, high);
    }
    rows.push_back(row +
                   (figure.is_weakly_checked ? R"(}, "weakly-checked": {"value": 1}})" : "}}"));
  }
  for (const NamedComparison& named : without_a_ratio({&run, 1})) {
    rows.push_back(fmt::format(R"({}: {{"not-compared": {{"value": 1}}}})",
                               json_quoted(within_benchers_limit(named.name))));
  }
  return "{" + one_to_a_line(rows) + "}\n";
}

}  // namespace opperf::reports
