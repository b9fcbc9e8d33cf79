#include "bench/problem/model.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>

#include "bench/machine/program.h"
#include "bench/problem/json_reading.h"
#include "bench/problem/planned_graph.h"
#include "bench/side/python_side.h"
#include "reports/files.h"

namespace opperf::bench {
namespace {

/// Tells by the keys near the start, so that a trace of gigabytes is not parsed for nothing.
bool is_symbol_file(const std::string& path) {
  if (reports::is_stream(path)) fail("a model is read more than once, so save it in a file first");
  std::ifstream file(path, std::ios::binary);
  std::string start(size_t{1} << 16, '\0');
  file.read(start.data(), std::ssize(start));
  if (file.gcount() == 0)
    fail(file.is_open() && !file.bad() ? "it is empty" : std::strerror(errno));
  std::erase(start, '\0');  // as in UTF-16
  const size_t first = start.find_first_not_of("\xEF\xBB\xBF\xFE\xFF \t\r\n");
  if (first == std::string::npos || (start[first] != '{' && start[first] != '/')) return false;
  const auto earliest = [&](std::initializer_list<const char*> keys) {
    size_t position = std::string::npos;
    for (const char* key : keys) position = std::min(position, start.find(in_quotes(key)));
    return position;
  };
  return earliest({"nodes", "arg_nodes", "node_row_ptr", "heads"}) <
         earliest({"traceEvents", "schemaVersion", "deviceProperties"});
}

ModelCall call_of(const Json& entry, std::map<std::string, Case>& planned) {
  ModelCall call{.node = entry.at("node"), .source = entry.at("source")};
  if (entry.value("reason", Json()).is_string()) call.reason = entry["reason"];
  for (const auto& [key, time] : {std::pair("recorded_ns", &call.recorded_ns),
                                  {"recorded_backward_ns", &call.recorded_backward_ns}}) {
    if (entry.value(key, Json()).is_number()) *time = entry[key].get<double>();
  }
  call.count = entry.at("count");
  call.has_backward = entry.at("backward");
  call.may_have_backward = entry.at("trains");
  try {
    for (const std::string& id : entry.at("cases").get<std::vector<std::string>>()) {
      if (!planned.contains(id)) planned.emplace(id, make_case(parse_id(id)));
      if (const std::optional<std::string>& reason = planned.at(id).unsupported) fail(*reason);
      call.cases.push_back(planned.at(id));
    }
  } catch (const Error& error) {
    call.cases.clear();
    call.reason = error.what();
  }
  return call;
}

Model import_model(const std::string& path, const ParamStrings& inputs, const std::string& python) {
  std::vector<std::string> words = {python, python_entry("opperf_import"), path};
  for (const auto& [name, shape] : inputs) words.push_back(cat(name, "=", parse_shape(shape)));
  try {
    const Json json = Json::parse(output_of(words));
    Model model{.format = json.at("format"),
                .views = json.at("views"),
                .notes = json.at("notes").get<std::vector<std::string>>()};
    std::map<std::string, Case> planned;
    for (const Json& entry : json.at("calls")) model.calls.push_back(call_of(entry, planned));
    return model;
  } catch (const Json::exception& error) {
    fail("the importer's answer is malformed: ", error.what());
  } catch (const Unsupported& error) {
    fail("it is no symbol file, and other models need Python, but ", error.what());
  }
}

}  // namespace

Model load_model(const std::string& path, const ParamStrings& inputs, const std::string& python) {
  try {
    Model model = is_symbol_file(path) ? PlannedGraph(path, inputs).model()
                                       : import_model(path, inputs, python);
    if (model.calls.empty()) fail("it calls no operator");
    return model;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    fail(message.starts_with(path) ? "" : path + ": ", message);
  }
}

void replace_passes(Model& model, Passes passes) {
  const auto ran_backward = [](const ModelCall& call) { return call.has_backward; };
  if (passes != Passes::forward && std::ranges::any_of(model.calls, ran_backward)) return;
  for (ModelCall& call : model.calls)
    call.has_backward = passes != Passes::forward && call.may_have_backward;
}

std::vector<Case> distinct_cases(const Model& model) {
  std::vector<Case> cases;
  std::map<std::string, size_t> positions;
  for (const ModelCall& call : model.calls) {
    for (const Case& chosen : call.cases) {
      const auto [position, is_new] = positions.try_emplace(chosen.id, cases.size());
      if (is_new) cases.push_back(chosen);
      CaseRequest& request = cases[position->second].request;
      request.count = request.count.value_or(0) + call.count;
      if (!call.has_backward) request.forward_only += call.count;
    }
  }
  return cases;
}

std::string suite_text(const std::vector<Case>& cases, const std::string& description) {
  const auto quoted = [](const std::string& text) {
    return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  std::vector<std::string> lines;
  lines.reserve(cases.size());
  for (const Case& chosen : cases) {
    const int64_t count = chosen.request.count.value_or(1);
    const int64_t forward_only = chosen.request.forward_only;
    const std::string backward =
        forward_only > 0 ? cat(R"(, "backward_count": )", count - forward_only) : "";
    lines.push_back(
        cat(R"(    {"count": )", count, backward, R"(, "id": )", quoted(chosen.id), "}"));
  }
  return cat("{\n  \"schema\": \"opperf-suite/1\",\n  \"description\": ", quoted(description),
             ",\n  \"cases\": [\n", join(lines, ",\n"), "\n  ]\n}\n");
}

}  // namespace opperf::bench
