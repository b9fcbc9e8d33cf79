#include "reports/grid.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

#include "reports/lineup.h"
#include "reports/remarks.h"
#include "reports/shard_text.h"
#include "reports/side_details.h"
#include "reports/units.h"

namespace opperf::reports {
namespace {

struct Field {
  Column column;
  std::function<std::string(const CaseResult&)> text;
};

bool is_disturbed(const PassResult& pass) { return pass.timing && pass.timing->disturbed == true; }

/// One stall raises the mean too, but not the 90th percentile.
bool is_uneven(const PassResult& pass) {
  if (!pass.timing || is_disturbed(pass) || pass.timing->samples < 20) return false;
  return std::min(pass.timing->mean_ns, pass.timing->p90_ns) > 1.5 * pass.timing->median_ns;
}

bool is_unheld(const PassResult& pass) {
  return pass.timing && pass.timing->gpu && pass.timing->gpu->timer == "unheld";
}

bool is_throttled(const PassResult& pass) {
  return pass.timing && pass.timing->gpu && pass.timing->gpu->throttled_by &&
         !pass.timing->gpu->throttled_by->empty();
}

std::string launch_text(const PassResult& pass) {
  const bool is_known = pass.timing && pass.timing->gpu && pass.timing->gpu->launch_ns;
  return is_known ? duration_text(*pass.timing->gpu->launch_ns) : "";
}

bool is_overhead(const CaseResult& result) { return result.overhead == true; }

/// The larger side of the interval, as a share of the median.
std::string spread_text(const PassResult& pass) {
  if (!pass.timing || !pass.timing->ci_ns) return "";
  const auto [low, high] = *pass.timing->ci_ns;
  const double median = pass.timing->median_ns;
  const double percent = 100 * std::max(median - low, high - median) / median;
  return percent < 99.95 ? fmt::format("{:.1f}%", percent) : ">99%";
}

/// Units per nanosecond are giga-units per second.
std::string rate_text(const PassResult& pass, double amount) {
  return pass.timing && amount > 0 ? three_digits(amount / pass.timing->median_ns) : "";
}

bool is_above_ceiling(const PassResult& pass) { return pass.above_ceiling == true; }

/// Such as `41% L3`, `87% compute` or `^104% memory`.
std::string ceiling_text(const PassResult& pass) {
  if (!pass.of_ceiling || !pass.bound) return "";
  const double percent = 100 * *pass.of_ceiling;
  return fmt::format("{}{}% {}", is_above_ceiling(pass) ? "^" : "",
                     percent < 1 ? "<1" : fmt::format("{:.0f}", percent),
                     pass.bound == "memory" ? pass.ceiling.value_or("memory") : *pass.bound);
}

/// The weaker of the two passes' checks.
std::string checks_text(const CaseResult& result) {
  for (const char* word : {"failed", "off", "sampled"}) {
    if (check_text(result.forward) == word || check_text(result.backward) == word)
      return word == std::string_view("failed") ? "FAILED" : word;
  }
  return result.forward.check.value_or("");
}

bool is_less_accurate(const PassResult& pass) { return pass.less_accurate == true; }

/// The larger of the two passes' errors.
std::string error_text(const CaseResult& result) {
  const std::optional<double> error = std::max(result.forward.error_eps, result.backward.error_eps);
  const bool is_marked = is_less_accurate(result.forward) || is_less_accurate(result.backward);
  return error ? fmt::format("{}{:.{}f}", is_marked ? "*" : "", *error, *error < 99.95 ? 1 : 0)
               : "";
}

void add_forward_fields(const Run& run, bool timed, bool placed, std::vector<Field>& fields) {
  fields.push_back(
      {{"forward", true}, [](const CaseResult& r) { return outcome_text(r.forward); }});
  if (timed) {
    fields.push_back(
        {{"+/-", true, 1}, [](const CaseResult& r) { return spread_text(r.forward); }});
    if (any_pass(run, [](const PassResult& p) { return !launch_text(p).empty(); }))
      fields.push_back(
          {{"launch", true, 3}, [](const CaseResult& r) { return launch_text(r.forward); }});
    fields.push_back({{"GB/s", true, 2}, [](const CaseResult& r) {
                        return rate_text(r.forward,
                                         static_cast<double>(r.forward.bytes.value_or(0)));
                      }});
    fields.push_back({{"GFLOP/s", true, 4}, [](const CaseResult& r) {
                        return rate_text(r.forward, r.forward.flops.value_or(0));
                      }});
  }
  if (placed) {
    fields.push_back(
        {{"ceiling", true, 2}, [](const CaseResult& r) { return ceiling_text(r.forward); }});
  }
}

void add_backward_fields(bool timed, bool placed, std::vector<Field>& fields) {
  fields.push_back(
      {{"backward", true}, [](const CaseResult& r) { return outcome_text(r.backward); }});
  if (!timed) return;
  fields.push_back({{"+/-", true, 1}, [](const CaseResult& r) { return spread_text(r.backward); }});
  if (placed) {
    fields.push_back(
        {{"ceiling", true, 4}, [](const CaseResult& r) { return ceiling_text(r.backward); }});
  }
}

std::vector<Field> fields_for(const Run& run) {
  std::vector<Field> fields = {
      {{name_title(run)}, [](const CaseResult& r) { return r.op; }},
      {{"case"}, [](const CaseResult& r) { return std::string(r.arguments()); }}};
  const auto add_if_it_varies = [&](const Field& field) {
    std::set<std::string> values;
    for (const CaseResult& result : run.results) values.insert(field.text(result));
    if (values.size() > 1) fields.push_back(field);
  };
  add_if_it_varies({{"provider"}, [](const CaseResult& r) { return r.side.value_or(r.provider); }});
  add_if_it_varies({{"dtype"}, [](const CaseResult& r) { return r.dtype; }});
  add_if_it_varies({{"ctx"}, [](const CaseResult& r) { return r.ctx; }});
  add_if_it_varies(
      {{"threads", true}, [](const CaseResult& r) { return std::to_string(r.threads); }});
  add_if_it_varies({{"cache"}, [](const CaseResult& r) { return r.cache; }});

  const auto add_if_any = [&](const Field& field) {
    if (std::any_of(run.results.begin(), run.results.end(),
                    [&](const CaseResult& result) { return !field.text(result).empty(); }))
      fields.push_back(field);
  };
  add_if_any({{"measures"}, [](const CaseResult& r) { return is_overhead(r) ? "overhead" : ""; }});
  // A lineup has this column itself.
  const bool has_lineup = is_lined_up(run);
  if (!has_lineup) add_if_any({{"caveat"}, caveat_words});

  const auto shows = [&](bool backward) {
    return !has_lineup || std::any_of(run.results.begin(), run.results.end(), [&](const auto& r) {
      return !is_absent(pass_of(r, backward).status);
    });
  };
  const bool timed = run.command != "verify";
  const bool placed = any_pass(run, [](const PassResult& p) { return p.of_ceiling.has_value(); });
  if (shows(false)) add_forward_fields(run, timed, placed, fields);
  if (shows(true)) add_backward_fields(timed, placed, fields);
  if (timed) {
    fields.push_back({{"memory", true, 3}, [](const CaseResult& r) {
                        const std::optional<Memory>& memory = r.forward.memory;
                        return memory ? bytes_text(static_cast<double>(memory->peak_bytes)) : "";
                      }});
  }
  add_if_any({{"compile", true, 4}, [](const CaseResult& r) {
                return compile_ns_of(r) > 0 ? duration_text(compile_ns_of(r)) : "";
              }});
  fields.push_back({{"check"}, checks_text});
  if (any_pass(run, [](const PassResult& p) { return p.error_eps.has_value(); }))
    fields.push_back({{"error/eps", true, timed ? 4 : 1}, error_text});
  fields.push_back({{"implementation", false, 5},
                    [](const CaseResult& r) { return r.forward.impl.value_or(""); }});
  add_if_any(
      {{"shrunk from", false, 5}, [](const CaseResult& r) { return r.shrunk_from.value_or(""); }});
  return fields;
}

/// The value that all results share, followed by a comma, or nothing.
std::string shared_text(const Run& run, const std::function<std::string(const CaseResult&)>& text) {
  if (run.results.empty()) return "";
  const std::string first = text(run.results[0]);
  const bool same = std::all_of(run.results.begin(), run.results.end(),
                                [&](const CaseResult& result) { return text(result) == first; });
  return same && !first.empty() ? first + ", " : "";
}

std::vector<std::string> heading_for(const Run& run) {
  const Environment& environment = run.environment;
  std::string libraries = "opperf " + environment.opperf;
  for (const auto& [name, version] : environment.libraries)
    libraries += fmt::format(", {} {}", name, version);
  // A result of MXNet's opperf states little of this.
  const auto threads = [](const CaseResult& r) {
    return r.threads > 0 ? fmt::format("{} thread{}", r.threads, r.threads == 1 ? "" : "s") : "";
  };
  const auto caches = [&](const CaseResult& r) {
    return run.command == "verify" || r.cache.empty()
               ? ""
               : (r.cache == "model" ? "caches as in a model" : r.cache + " caches");
  };
  std::string conditions = shared_text(run, [](const CaseResult& r) { return r.dtype; }) +
                           shared_text(run, [](const CaseResult& r) { return r.ctx; }) +
                           shared_text(run, threads) + shared_text(run, caches);
  for (const std::string& part : {environment.gpu.value_or(environment.cpu), run.started})
    conditions += part.empty() ? "" : part + ", ";
  std::vector<std::string> lines;
  if (!conditions.empty()) lines.push_back(conditions.substr(0, conditions.size() - 2));
  if (!environment.opperf.empty()) lines.push_back(libraries);
  for (std::string& line : shard_lines(run)) lines.push_back(std::move(line));
  if (run.label) lines.insert(lines.begin(), *run.label);
  return lines;
}

}  // namespace

std::string outcome_text(const PassResult& pass) {
  if (pass.timing) {
    return fmt::format("{}{}{}{}{}", is_disturbed(pass) ? "!" : "", is_uneven(pass) ? "~" : "",
                       is_unheld(pass) ? "+" : "", is_throttled(pass) ? "%" : "",
                       duration_text(pass.timing->median_ns));
  }
  return is_absent(pass.status) ? "-" : std::string(name_of(pass.status));
}

bool any_pass(const Run& run, bool (*holds)(const PassResult&)) {
  return std::any_of(run.results.begin(), run.results.end(), [&](const CaseResult& result) {
    return holds(result.forward) || holds(result.backward);
  });
}

std::vector<std::string> time_marks(const Run& run) {
  std::vector<std::string> lines;
  if (any_pass(run, is_disturbed))
    lines.emplace_back(
        "! marks a time taken while threads waited for a CPU; it may be far too high");
  if (any_pass(run, is_unheld)) {
    lines.emplace_back(
        "+ marks a call that waits for the GPU, or has too many kernels to queue, so that its time "
        "includes their launches");
  }
  if (any_pass(run, is_throttled))
    lines.emplace_back("% marks a time taken while the driver was lowering the GPU's clock");
  if (any_pass(run, is_uneven)) {
    lines.emplace_back(
        "~ marks a median that is far below the mean: some calls take much longer than the rest");
  }
  return lines;
}

std::string name_title(const Run& run) {
  const auto is_problem = [](const CaseResult& result) { return result.problem.has_value(); };
  if (std::none_of(run.results.begin(), run.results.end(), is_problem)) return "operator";
  return std::all_of(run.results.begin(), run.results.end(), is_problem) ? "problem" : "name";
}

void drop_columns_that_never_vary(const std::vector<std::string>& titles, Grid& grid) {
  for (size_t i = grid.columns.size(); i-- > 0;) {
    if (std::count(titles.begin(), titles.end(), grid.columns[i].title) == 0) continue;
    std::set<std::string> values;
    for (const Section& section : grid.sections) {
      for (const std::vector<std::string>& row : section.rows) values.insert(row[i]);
    }
    if (values.size() > 1) continue;
    const auto at = static_cast<ptrdiff_t>(i);
    grid.columns.erase(grid.columns.begin() + at);
    for (Section& section : grid.sections) {
      for (std::vector<std::string>& row : section.rows) row.erase(row.begin() + at);
    }
  }
}

Grid make_grid(const Run& run) {
  Grid grid;
  grid.heading = heading_for(run);
  const std::vector<Field> fields = fields_for(run);
  for (const Field& field : fields) grid.columns.push_back(field.column);
  std::map<std::string, size_t> positions;
  for (const CaseResult& result : run.results) {
    const auto [position, is_new] = positions.try_emplace(result.category, grid.sections.size());
    if (is_new) grid.sections.push_back({result.category});
    std::vector<std::string>& row = grid.sections[position->second].rows.emplace_back();
    for (const Field& field : fields) row.push_back(field.text(result));
  }
  grid.remarks = notes_of(run);
  for (std::string& line : reasons_of(run)) grid.remarks.push_back(std::move(line));
  if (!is_lined_up(run)) {
    for (std::string& line : time_marks(run)) grid.remarks.push_back(std::move(line));
  }
  if (any_pass(run, is_less_accurate))
    grid.remarks.emplace_back(
        "* marks an error within the tolerance, but larger than opperf allows its own kernels");
  if (any_pass(run, is_above_ceiling)) {
    grid.remarks.emplace_back(
        "^ marks a rate above the ceiling: by a little, it is noise or an inner cache; by much, "
        "the "
        "kernel does less than is counted, or the ceilings need opperf machine --refresh");
  }
  grid.summary = summarise(run.results) + (run.complete ? "" : " (the run is not complete)");
  return grid;
}

}  // namespace opperf::reports
