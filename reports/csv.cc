#include "reports/csv.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <tuple>

#include "reports/escape.h"

namespace opperf::reports {
namespace {

std::string cell(std::string_view text) { return csv_field(text); }
std::string cell(Status status) { return std::string(name_of(status)); }
std::string cell(bool value) { return value ? "true" : "false"; }
std::string cell(int64_t value) { return std::to_string(value); }
std::string cell(double value) { return std::isfinite(value) ? fmt::format("{}", value) : ""; }
template <class T>
std::string cell(const std::optional<T>& value) {
  return value ? cell(*value) : "";
}

/// A time or a count of 0 stands for one that was not measured.
template <class T>
std::optional<T> if_positive(T value) {
  return value > 0 ? std::optional(value) : std::nullopt;
}

/// Each column is named where its value is given, so that the header cannot drift from the rows.
class Row {
 public:
  template <class T>
  void add(const std::string& title, const T& value) {
    if (!titles_.empty()) {
      titles_ += ',';
      cells_ += ',';
    }
    titles_ += title;
    cells_ += cell(value);
  }
  void add_interval(const char* low, const char* high,
                    const std::optional<std::array<double, 2>>& interval) {
    add(low, interval ? std::optional((*interval)[0]) : std::nullopt);
    add(high, interval ? std::optional((*interval)[1]) : std::nullopt);
  }
  void add_case(const auto& measured, std::string_view pass) {
    add("id", measured.id);
    add("pass", pass);
    add("op", measured.op);
    add("category", measured.category);
    add("ctx", measured.ctx);
    add("threads", if_positive<int64_t>(measured.threads));
    add("cache", measured.cache);
  }
  void add_run(const Run& run) {
    add("started", run.started);
    add("label", run.label);
    add("commit", run.commit);
    add("complete", run.complete);
  }
  std::string header() const { return titles_ + "\r\n"; }
  std::string line() const { return cells_ + "\r\n"; }

 private:
  std::string titles_;
  std::string cells_;
};

std::optional<std::string> source_of(const Run& run, const CaseResult& result) {
  for (const Side& side : run.sides) {
    if (side.provider == result.provider && (!result.side || side.role == result.side))
      return side.source;
  }
  return std::nullopt;
}

Row row_of(const NamedPass& named, const Comparison& against_first) {
  const PassResult& pass = named.pass;
  const Timing timing = pass.timing.value_or(Timing{});
  const auto rate = [&](double amount) {
    return if_positive(timing.median_ns > 0 ? amount / timing.median_ns : 0);
  };
  Row row;
  row.add_case(named.result, named.pass_name);
  row.add("dtype", named.result.dtype);
  row.add("provider", named.result.provider);
  row.add("side", named.result.side);
  row.add("status", pass.status);
  row.add("check", pass.check);
  row.add("impl", pass.impl);
  row.add("median_ns", if_positive(has_only_a_mean(timing) ? 0 : timing.median_ns));
  row.add_interval("ci_low_ns", "ci_high_ns", timing.ci_ns);
  row.add("mean_ns", if_positive(timing.mean_ns));
  row.add("min_ns", if_positive(timing.min_ns));
  row.add("p90_ns", if_positive(timing.p90_ns));
  row.add("p99_ns", if_positive(timing.p99_ns));
  row.add("first_call_ns", if_positive(timing.first_call_ns));
  row.add("samples", if_positive(timing.samples));
  row.add("disturbed", timing.disturbed);
  row.add("bytes", pass.bytes);
  row.add("flops", pass.flops);
  row.add("gb_per_s", rate(static_cast<double>(pass.bytes.value_or(0))));
  row.add("gflop_per_s", rate(pass.flops.value_or(0)));
  row.add("peak_bytes", pass.memory ? std::optional(pass.memory->peak_bytes) : std::nullopt);
  row.add("bound", pass.bound);
  row.add("ceiling", pass.ceiling);
  row.add("of_ceiling", pass.of_ceiling);
  row.add("ratio", against_first.ratio);
  row.add_interval("ratio_low", "ratio_high", against_first.ci);
  row.add("reason", pass.reason);
  row.add_run(named.run);
  row.add("check_kind", pass.check_kind);
  row.add("error_eps", pass.error_eps);
  row.add("source", source_of(named.run, named.result));
  row.add("compile_ns", timing.compile_ns);
  row.add("problem", named.result.problem);
  row.add("shrunk_from", named.result.shrunk_from);
  row.add("degenerate", named.result.degenerate);
  row.add("notes", fmt::format("{}", fmt::join(named.result.notes, "; ")));
  return row;
}

Row row_of(const NamedComparison& named) {
  const Comparison& c = named.comparison;
  Row row;
  row.add_case(c, c.pass);
  row.add("verdict", name_of(c.verdict));
  row.add("ratio", c.ratio);
  row.add_interval("ci_low", "ci_high", c.ci);
  const auto add_side = [&](const std::string& role, const Contestant& side) {
    row.add(role, side.provider);
    row.add(role + "_status", side.status);
    row.add(role + "_ns", side.median_ns);
    row.add(role + "_impl", side.impl);
  };
  add_side("baseline", c.baseline);
  add_side("candidate", c.candidate);
  row.add("threshold_percent", c.threshold_percent);
  row.add("detectable_percent", c.detectable_percent);
  row.add("pairs", c.pairs);
  row.add("disturbed", c.disturbed);
  row.add("reason", c.reason);
  row.add("waiver", c.waiver);
  row.add("reproduce", c.reproduce);
  row.add_run(named.run);
  row.add("baseline_check", c.baseline.check);
  row.add("candidate_check", c.candidate.check);
  row.add("baseline_error_eps", c.baseline.error_eps);
  row.add("candidate_error_eps", c.candidate.error_eps);
  row.add("objection", c.objection);
  return row;
}

std::string table_of_passes(Runs runs) {
  const auto key_of = [](const Run& run, const auto& measured, std::string_view pass,
                         const std::string& provider) {
    return std::tuple(&run, measured.id, std::string(pass), measured.threads, measured.cache,
                      provider);
  };
  std::map<std::tuple<const Run*, std::string, std::string, int, std::string, std::string>,
           Comparison>
      ratios;
  for (const Run& run : runs) {
    for (const Comparison& c : run.comparisons)
      ratios[key_of(run, c, c.pass, c.candidate.provider)] = c;
  }
  std::string text = row_of({"", Run(), CaseResult(), "", PassResult()}, {}).header();
  for (const NamedPass& named : named_passes(runs)) {
    const CaseResult& result = named.result;
    text +=
        row_of(named, ratios[key_of(named.run, result, named.pass_name, result.provider)]).line();
  }
  return text;
}

std::string table_of_comparisons(Runs runs) {
  std::string text = row_of(NamedComparison{"", Run(), Comparison()}).header();
  for (const NamedComparison& named : named_comparisons(runs)) text += row_of(named).line();
  return text;
}

}  // namespace

std::string to_csv(Runs runs) {
  // A gate that was interrupted has only times.
  const auto is_decided = [](const Run& some) { return some.decision.has_value(); };
  if (std::none_of(runs.begin(), runs.end(), is_decided)) return table_of_passes(runs);
  if (!std::all_of(runs.begin(), runs.end(), is_decided))
    throw std::runtime_error(
        "runs and comparisons have different columns, so need a CSV file each");
  return table_of_comparisons(runs);
}

}  // namespace opperf::reports
