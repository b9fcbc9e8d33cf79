#include "reports/mxnet_layout.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "reports/escape.h"
#include "reports/markdown.h"

namespace opperf::reports {
namespace {

/// Their JSON holds the inputs as JSON, and their Markdown as Python prints a dictionary.
enum class Syntax : uint8_t { json, python };

using Cases = std::vector<const CaseResult*>;

std::map<std::string, std::vector<std::string>>& known_aliases() {
  static std::map<std::string, std::vector<std::string>> aliases;
  return aliases;
}

std::string string_literal(std::string_view text, Syntax syntax) {
  std::string quoted = json_quoted(text);
  if (syntax == Syntax::python && quoted.find('\'') == std::string::npos)
    quoted.front() = quoted.back() = '\'';
  return quoted;
}

template <class T>
std::string tuple_literal(const std::vector<T>& members, Syntax syntax) {
  if (syntax == Syntax::json) return fmt::format("[{}]", fmt::join(members, ", "));
  return fmt::format("({}{})", fmt::join(members, ", "), members.size() == 1 ? "," : "");
}

template <class T>
std::optional<T> number_in(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// A parameter is stored as text, such as `(3,3)`, `true` or `avg`.
std::string literal(std::string_view text, Syntax syntax) {
  const bool json = syntax == Syntax::json;
  if (text == "true" || text == "True") return json ? "true" : "True";
  if (text == "false" || text == "False") return json ? "false" : "False";
  if (text == "None") return json ? "null" : "None";
  if (const auto whole = number_in<int64_t>(text)) return std::to_string(*whole);
  if (const auto real = number_in<double>(text); real && std::isfinite(*real))
    return fmt::format("{}", *real);
  // The limit bounds the recursion.
  constexpr int kMostTuples = 1000;
  if (!text.starts_with('(') || !text.ends_with(')') ||
      std::count(text.begin(), text.end(), '(') > kMostTuples)
    return string_literal(text, syntax);
  std::vector<std::string> members;
  int depth = 0;
  for (size_t start = 1, end = 1; end < text.size(); ++end) {
    if (end + 1 == text.size() || (depth == 0 && text[end] == ',')) {
      if (start < end) members.push_back(literal(text.substr(start, end - start), syntax));
      start = text.find_first_not_of(' ', end + 1);
    }
    depth += static_cast<int>(text[end] == '(') - static_cast<int>(text[end] == ')');
  }
  return tuple_literal(members, syntax);
}

/// What a case ran under, apart from its shapes and parameters.
struct Condition {
  std::string_view key;
  std::string (*text_of)(const CaseResult&);
};

std::vector<Condition> conditions_that_vary(const Cases& cases) {
  std::vector<Condition> conditions = {
      {"dtype", [](const CaseResult& r) { return r.dtype; }},
      {"provider", [](const CaseResult& r) { return r.side.value_or(r.provider); }},
      {"threads", [](const CaseResult& r) { return std::to_string(r.threads); }}};
  std::erase_if(conditions, [&](const Condition& condition) {
    return std::all_of(cases.begin(), cases.end(), [&](const CaseResult* result) {
      return condition.text_of(*result) == condition.text_of(*cases.front());
    });
  });
  return conditions;
}

/// The shapes and parameters, and whatever else tells the case from the operator's others.
std::string inputs_of(const CaseResult& result, const std::vector<Condition>& varying,
                      Syntax syntax) {
  std::vector<std::string> entries;
  const auto add = [&](std::string_view key, const std::string& value) {
    entries.push_back(string_literal(key, syntax) + ": " + value);
  };
  for (const TensorInfo& input : result.inputs) add(input.name, tuple_literal(input.shape, syntax));
  for (const auto& [name, value] : result.params) add(name, literal(value, syntax));
  for (const Condition& condition : varying) {
    const auto is_key = [&](const auto& param) { return param.first == condition.key; };
    if (std::none_of(result.params.begin(), result.params.end(), is_key))
      add(condition.key, literal(condition.text_of(result), syntax));
  }
  return fmt::format("{{{}}}", fmt::join(entries, ", "));
}

bool times_whole_calls(const Run& run) {
  const auto profiler = run.settings.find("profiler");
  return profiler != run.settings.end() && profiler->second != "native";
}

/// By name, which sorts as Python's strings do.
std::map<std::string, Cases> cases_by_name(const Run& run) {
  std::map<std::string, Cases> names;
  for (const CaseResult& result : run.results) {
    // A total without its backward pass would look like a fast one.
    const bool whole =
        result.backward.timing || result.backward.status == Status::not_differentiable;
    if (!result.forward.timing || (times_whole_calls(run) && !whole)) continue;
    names[result.op].push_back(&result);
    for (const std::string& alias : known_aliases()[result.op]) names[alias].push_back(&result);
  }
  return names;
}

struct MxnetEntry {
  std::string key;
  std::optional<std::string> value;
};

std::optional<std::string> milliseconds(double nanoseconds) {
  if (nanoseconds <= 0) return std::nullopt;
  return fmt::format("{:.7g}", nanoseconds / 1e6);
}

/// `gpu/1` for `gpu(1)`.
std::string device_of(const std::string& ctx) {
  if (ctx.empty()) return "unknown/0";
  const size_t open = ctx.find('(');
  if (open == std::string::npos) return ctx + "/0";
  return ctx.substr(0, open) + "/" + ctx.substr(open + 1, ctx.size() - open - 2);
}

/// In the order of their Markdown's columns.
std::vector<MxnetEntry> entries_of(const CaseResult& result, const std::string& name,
                                   bool whole_calls) {
  const Timing forward = result.forward.timing.value_or(Timing{});
  const Timing backward = result.backward.timing.value_or(Timing{});
  if (whole_calls) {
    return {{"avg_time_" + name, milliseconds(forward.mean_ns + backward.mean_ns)},
            {"p50_time_" + name, milliseconds(forward.median_ns + backward.median_ns)},
            {"p90_time_" + name, milliseconds(forward.p90_ns + backward.p90_ns)},
            {"p99_time_" + name, milliseconds(forward.p99_ns + backward.p99_ns)}};
  }
  std::optional<std::string> kilobytes;
  if (const std::optional<Memory>& memory = result.forward.memory) {
    const int64_t peak =
        std::max(memory->peak_bytes, result.backward.memory.value_or(Memory{}).peak_bytes);
    kilobytes = fmt::format("{}", static_cast<double>(peak) / 1000);
  }
  return {{"max_storage_mem_alloc_" + device_of(result.ctx), kilobytes},
          {"avg_time_forward_" + name, milliseconds(forward.mean_ns)},
          {"avg_time_backward_" + name, milliseconds(backward.mean_ns)}};
}

/// Where MXNet lists how it was built.
std::string features_of(const Run& run) {
  std::string text = "# Runtime Features\n";
  const auto add = [&](const std::string& key, const std::string& value) {
    if (!value.empty()) text += "0. " + markdown_escaped(valid_utf8(key + " : " + value)) + "\n";
  };
  add("opperf", run.environment.opperf);
  for (const Side& side : run.sides) {
    add("provider", side.provider);
    for (const auto& [library, version] : side.libraries) add(library, version);
  }
  const auto is_disturbed = [](const CaseResult& result) {
    return result.forward.timing.value_or(Timing{}).disturbed == true ||
           result.backward.timing.value_or(Timing{}).disturbed == true;
  };
  if (const auto count = std::count_if(run.results.begin(), run.results.end(), is_disturbed))
    add("cases disturbed by other processes", std::to_string(count));
  if (!run.complete) add("complete", "False");
  return text;
}

}  // namespace

void set_mxnet_aliases(std::map<std::string, std::vector<std::string>> aliases) {
  known_aliases() = std::move(aliases);
}

std::string to_mxnet_json(const Run& run) {
  std::vector<std::string> operators;
  for (const auto& [name, cases] : cases_by_name(run)) {
    const std::vector<Condition> varying = conditions_that_vary(cases);
    std::vector<std::string> rows;
    for (const CaseResult* result : cases) {
      std::string row =
          "        {\n            \"inputs\": " + inputs_of(*result, varying, Syntax::json);
      for (const auto& [key, value] : entries_of(*result, name, times_whole_calls(run))) {
        // Their rows always have the memory's key, but a time's only if it was taken.
        if (value || key.starts_with("max_storage"))
          row += fmt::format(",\n            {}: {}", json_quoted(key), value.value_or("null"));
      }
      rows.push_back(row + "\n        }");
    }
    operators.push_back(
        fmt::format("    {}: [\n{}\n    ]", json_quoted(name), fmt::join(rows, ",\n")));
  }
  return fmt::format("{{\n{}\n}}\n", fmt::join(operators, ",\n"));
}

std::string to_mxnet_markdown(const Run& run) {
  const bool whole_calls = times_whole_calls(run);
  std::string text = features_of(run) + "# Benchmark Results\n";
  // Their "Bytes" are kB too.
  text += whole_calls
              ? "| Operator | Avg Time (ms) | P50 Time (ms) | P90 Time (ms) | P99 Time (ms) "
                "| Inputs |\n| :---: | :---: | :---: | :---: | :---: | :---: |\n"
              : "| Operator | Inputs | Max Mem Usage (Storage) (Bytes) | Avg Forward Time (ms) "
                "| Avg. Backward Time (ms) |\n| :---: | :---: | :---: | :---: | :---: |\n";
  for (const auto& [name, cases] : cases_by_name(run)) {
    const std::vector<Condition> varying = conditions_that_vary(cases);
    for (const CaseResult* result : cases) {
      std::vector<std::string> cells = {markdown_escaped(valid_utf8(name))};
      for (const MxnetEntry& entry : entries_of(*result, name, whole_calls))
        cells.push_back(entry.value.value_or("---"));
      cells.insert(whole_calls ? cells.end() : cells.begin() + 1,
                   markdown_escaped(inputs_of(*result, varying, Syntax::python)));
      text += fmt::format("| {} |\n", fmt::join(cells, " | "));
    }
  }
  return text;
}

}  // namespace opperf::reports
