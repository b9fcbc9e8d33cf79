// Reads suite files.
#include <unistd.h>

#include <algorithm>
#include <set>

#include "bench/problem/json_reading.h"
#include "bench/problem/selection.h"
#include "bench/problem/suite.h"
#include "reports/files.h"
#include "runtime/parse.h"
#include "runtime/registry.h"

namespace opperf::bench {
namespace {

constexpr const char* kSchema = "opperf-suite/1";

/// Adds what an object says to a request.
CaseRequest extended(CaseRequest request, const Json& json) {
  at("dtype", [&] {
    if (!json.contains("dtype")) return;
    const DType dtype = parse_dtype(text_of(json["dtype"]));
    if (request.dtype && request.dtype != dtype)
      fail(dtype, " contradicts the dtype of one of its shapes, ", *request.dtype);
    request.dtype = dtype;
  });
  if (json.contains("overhead"))
    at("overhead", [&] { request.is_overhead = parse_bool(text_of(json["overhead"])); });
  at("count", [&] {
    if (!json.contains("count")) return;
    const int64_t count = parse_integer(text_of(json["count"]));
    if (count < 1 || count > 1'000'000'000) fail(count, " is not between 1 and 1e9");
    request.count = count;
    request.forward_only = 0;
  });
  at("backward_count", [&] {
    if (!json.contains("backward_count")) return;
    if (!request.count) fail("it needs a count beside it");
    const int64_t count = parse_integer(text_of(json["backward_count"]));
    if (count < 0 || count > *request.count)
      fail(count, " is not between 0 and the count, ", *request.count);
    request.forward_only = *request.count - count;
  });
  at("inputs", [&] {
    for_members(json.value("inputs", Json::object()),
                [&](const std::string& key, const Json& value) {
                  at(key, [&] { request.inputs.push_back(parse_input(key, text_of(value))); });
                });
  });
  at("params", [&] {
    for_members(json.value("params", Json::object()),
                [&](const std::string& key, const Json& value) {
                  at(key, [&] { request.params.emplace_back(key, text_of(value)); });
                });
  });
  return request;
}

/// An entry of a list of `shapes`.
CaseRequest entry_of(const Json& json) {
  if (!json.is_object()) return {.inputs = {parse_input("", text_of(json))}};
  require_keys(json, {"inputs", "params", "dtype", "overhead"});
  if (!json.contains("inputs") && !json.contains("params"))
    fail(R"(it has neither "inputs" nor "params")");
  return extended({}, json);
}

std::vector<CaseRequest> entries_of(const Json& list, const std::string& place) {
  const auto is_size = [](const Json& entry) {
    return entry.is_primitive() && reports::unquoted(entry).is_number();
  };
  const bool may_be_one_shape = list.size() > 1 && std::all_of(list.begin(), list.end(), is_size);
  std::vector<CaseRequest> entries;
  for_elements(list, place, [&](const Json& entry, size_t i) {
    if (i == 0) require_few_cases(list.size());
    // `"matrix": [1024, 1024]` would otherwise read as two vectors.
    if (entry.is_number() || may_be_one_shape)
      fail_kind(entry, "a shape such as [1024, 1024] or \"1024x1024\" in a list of shapes");
    entries.push_back(entry_of(entry));
  });
  return entries;
}

/// An entry of `cases`: each of its operators with each of its shapes.
std::vector<CaseRequest> cases_of(const Json& json) {
  if (json.is_string()) return {parse_id(json.get<std::string>())};
  if (!json.is_object()) fail_kind(json, "an object or a case id");
  if (json.contains("id")) {
    require_keys(json, {"id", "count", "backward_count"});
    return {extended(parse_id(text_of(json["id"])), json)};
  }
  require_keys(
      json, {"op", "shapes", "inputs", "params", "dtype", "overhead", "count", "backward_count"});
  if (!json.contains("op")) fail("the key \"op\" is missing");
  std::vector<CaseRequest> entries = entries_of(json.value("shapes", Json::array()), "shapes");
  if (entries.empty()) entries.emplace_back();
  const Json names = json["op"].is_array() ? json["op"] : Json::array({json["op"]});
  if (names.empty()) fail("op: the list is empty");
  require_few_cases(names.size() * entries.size());
  std::vector<CaseRequest> requests;
  for (const Json& name : names) {
    const OpDef* op = &resolve_name(text_of(name));
    if (op->forward != nullptr) fail("list ", op->forward->name, ", whose backward pass this is");
    for (const CaseRequest& entry : entries)
      requests.push_back(extended(for_operator(entry, *op), json));
  }
  return requests;
}

void read_timing(const Json& json, Suite& suite) {
  worker::Sampling& sampling = suite.sampling;
  require_keys(json, {"warmup_ms", "least_ms", "most_ms", "precision_percent", "timeout_s"});
  const auto read = [&](const char* key, double scale, double& value) {
    if (!json.contains(key)) return;
    at(key, [&] {
      const double number = parse_real(text_of(json[key]));
      if (!(number >= 0 && number <= 1e7)) fail(number, " is not between 0 and 1e7");
      value = number * scale;
    });
  };
  read("warmup_ms", 1e-3, sampling.warmup_seconds);
  read("least_ms", 1e-3, sampling.least_seconds);
  read("most_ms", 1e-3, sampling.most_seconds);
  read("precision_percent", 1e-2, sampling.precision);
  read("timeout_s", 1, suite.timeout_seconds);
  if (!json.contains("most_ms"))
    sampling.most_seconds = std::max(sampling.most_seconds, sampling.least_seconds);
  if (!json.contains("least_ms"))
    sampling.least_seconds = std::min(sampling.most_seconds, sampling.least_seconds);
  if (sampling.least_seconds > sampling.most_seconds) fail("least_ms is above most_ms");
}

const std::vector<std::string>& shape_classes() {
  static const std::vector<std::string> names = [] {
    std::set<std::string> classes;
    for (const OpDef* op : Registry::global().operators()) classes.insert(op->shape_class);
    return std::vector<std::string>(classes.begin(), classes.end());
  }();
  return names;
}

/// Adds the `shapes` and `cases` of a suite or of one of its parts.
void read_entries(const Json& json, const std::string& file, Suite& suite) {
  const Json shapes = json.value("shapes", Json::object());
  at("shapes", [&] { require_keys(shapes, shape_classes()); });
  for_members(shapes, [&](const std::string& key, const Json& entries) {
    std::vector<CaseRequest>& requests = suite.shapes[key];
    if (!requests.empty())
      fail("the shape class ", in_quotes(key), " is defined already, at ", requests[0].place);
    requests = entries_of(entries, "shapes." + key);
    for (size_t i = 0; i < requests.size(); ++i)
      requests[i].place = cat(file, ": shapes.", key, "[", i, "]");
  });
  for_elements(json.value("cases", Json::array()), "cases", [&](const Json& entry, size_t i) {
    for (CaseRequest& request : cases_of(entry))
      suite.cases.emplace_back(std::move(request)).place = cat(file, ": cases[", i, "]");
    require_few_cases(suite.cases.size());
  });
}

Suite read_suite(std::string_view text, const std::string& name) {
  Suite suite{.name = name};
  at(name, [&] {
    const Json json = parse_json(text);
    require_schema(json, kSchema, "a suite");
    require_keys(json,
                 {"$schema", "schema", "description", "sweep_params", "timing", "shapes", "cases"});
    at("sweep_params",
       [&] { suite.sweep_params = parse_bool(text_of(json.value("sweep_params", Json(true)))); });
    at("timing", [&] { read_timing(json.value("timing", Json::object()), suite); });
    read_entries(json, name, suite);
  });
  return suite;
}

}  // namespace

Suite parse_suite(std::string_view text, const std::string& name) {
  Suite suite = read_suite(text, name);
  if (suite.shapes.empty() && suite.cases.empty()) fail(name, ": it has neither shapes nor cases");
  for (const CaseRequest& listed : suite.cases) at(listed.place, [&] { make_case(listed); });
  return suite;
}

Suite assemble_suite(const std::string& name,
                     const std::map<std::string, std::string_view>& configs) {
  Suite suite = read_suite(configs.at(name), name);
  // A model's suite needs its internal operators too.
  suite.keeps_filter = suite.cases.empty() || !suite.cases[0].count;
  for (const auto& config : configs) {
    if (!config.first.starts_with(name + "/")) continue;
    const std::string file = cat("configs/", config.first, ".json");
    at(file, [&] {
      const Json json = parse_json(config.second);
      require_keys(json, {"description", "shapes", "cases"});
      read_entries(json, file, suite);
    });
  }
  return suite;
}

std::vector<std::string> built_in_suites() {
  std::vector<std::string> names;
  for (const auto& [name, text] : built_in_configs()) {
    if (name.find('/') == std::string::npos) names.push_back(name);
  }
  return names;
}

Suite load_suite(const std::string& name_or_path) {
  const std::vector<std::string> names = built_in_suites();
  if (std::find(names.begin(), names.end(), name_or_path) != names.end())
    return assemble_suite(name_or_path, built_in_configs());
  if (name_or_path.find_first_of("./") == std::string::npos &&
      access(name_or_path.c_str(), F_OK) != 0) {
    fail("no suite or file named ", in_quotes(name_or_path), "; the built-in suites are ",
         join(names, ", "));
  }
  return parse_suite(reports::read_file(name_or_path, kMostInputMebibytes), name_or_path);
}

}  // namespace opperf::bench
