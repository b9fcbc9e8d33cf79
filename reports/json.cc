#include "reports/json.h"

#include <nlohmann/json.hpp>
#include <stdexcept>

namespace opperf::reports {
namespace {

using Json = nlohmann::ordered_json;
constexpr const char* kSchema = "opperf/1";

// Each struct lists its fields once, for an archive that either writes or reads them.
class Writer {
 public:
  explicit Writer(Json& json) : json_(json) {}
  template <class T>
  void operator()(const char* key, const T& value);

 private:
  Json& json_;
};

class Reader {
 public:
  explicit Reader(const Json& json) : json_(json) {}
  template <class T>
  void operator()(const char* key, T& value);

 private:
  const Json& json_;
};

template <class T, class Plain>
concept Is = std::is_same_v<std::remove_const_t<T>, Plain>;

void fields(auto& io, Is<Memory> auto& memory) {
  io("input_bytes", memory.input_bytes);
  io("output_bytes", memory.output_bytes);
  io("workspace_bytes", memory.workspace_bytes);
  io("peak_bytes", memory.peak_bytes);
}

void fields(auto& io, Is<Timing> auto& timing) {
  io("samples", timing.samples);
  io("calls_per_sample", timing.calls_per_sample);
  io("median_ns", timing.median_ns);
  io("ci_ns", timing.ci_ns);
  io("mean_ns", timing.mean_ns);
  io("min_ns", timing.min_ns);
  io("p90_ns", timing.p90_ns);
  io("p99_ns", timing.p99_ns);
  io("first_call_ns", timing.first_call_ns);
  io("disturbed", timing.disturbed);
}

void fields(auto& io, Is<PassResult> auto& pass) {
  io("status", pass.status);
  io("reason", pass.reason);
  io("check", pass.check);
  io("check_kind", pass.check_kind);
  io("impl", pass.impl);
  io(nullptr, pass.timing);
  io("bytes", pass.bytes);
  io("flops", pass.flops);
  io("memory", pass.memory);
}

void fields(auto& io, Is<CaseResult> auto& result) {
  io("id", result.id);
  io("op", result.op);
  io("category", result.category);
  io("provider", result.provider);
  io("ctx", result.ctx);
  io("dtype", result.dtype);
  io("threads", result.threads);
  io("cache", result.cache);
  io("inputs", result.inputs);
  io("outputs", result.outputs);
  io("params", result.params);
  io("overhead", result.overhead);
  io("memory", result.forward.memory);
  io("forward", result.forward);
  io("backward", result.backward);
}

void fields(auto& io, Is<Environment> auto& environment) {
  io("opperf", environment.opperf);
  io("cpu", environment.cpu);
  io("cpus", environment.cpus);
  io("threads", environment.threads);
  io("memory_bytes", environment.memory_bytes);
  io("gpu", environment.gpu);
  io("os", environment.os);
  io("compiler", environment.compiler);
  io("libraries", environment.libraries);
  io("variables", environment.variables);
}

void fields(auto& io, Is<Run> auto& run) {
  io("command", run.command);
  io("complete", run.complete);
  io("started", run.started);
  io("label", run.label);
  io("commit", run.commit);
  io("environment", run.environment);
  io("settings", run.settings);
  io("pending", run.pending);
}

template <class T>
concept Record =
    Is<T, Memory> || Is<T, PassResult> || Is<T, CaseResult> || Is<T, Environment> || Is<T, Run>;
using Pairs = std::vector<std::pair<std::string, std::string>>;
template <class T>
constexpr bool kIsOptional = false;
template <class T>
constexpr bool kIsOptional<std::optional<T>> = true;

template <class T>
Json encode(const T& value) {
  Json json = Json::object();
  if constexpr (kIsOptional<T>) {
    json = value ? encode(*value) : Json();
  } else if constexpr (Record<T>) {
    Writer writer(json);
    fields(writer, value);
    if constexpr (Is<T, PassResult>) json["of_ceiling"] = nullptr;
  } else if constexpr (Is<T, Status>) {
    json = name_of(value);
  } else if constexpr (Is<T, std::vector<TensorInfo>>) {
    for (const TensorInfo& tensor : value) {
      Json& entry = json[tensor.name] = {{"shape", tensor.shape}, {"dtype", tensor.dtype}};
      if (tensor.storage) entry["storage"] = *tensor.storage;
      if (tensor.density) entry["density"] = *tensor.density;
    }
  } else if constexpr (Is<T, Pairs>) {
    for (const auto& [name, text] : value) json[name] = text;
  } else if constexpr (Is<T, double>) {
    // Counts of operations are whole, and read better without ".0".
    const bool whole = value == std::floor(value) && std::abs(value) < 0x1p53;
    json = whole ? Json(static_cast<int64_t>(value)) : Json(value);
  } else {
    json = value;
  }
  return json;
}

template <class T>
void decode(const Json& json, T& value) {
  if constexpr (kIsOptional<T>) {
    if (!json.is_null()) decode(json, value.emplace());
  } else if constexpr (Record<T>) {
    Reader reader(json);
    fields(reader, value);
  } else if constexpr (Is<T, Status>) {
    const std::optional<Status> status = status_named(json.get<std::string>());
    if (!status) throw std::runtime_error("unknown status " + json.dump());
    value = *status;
  } else if constexpr (Is<T, std::vector<TensorInfo>>) {
    for (const auto& item : json.items()) {
      const Json& entry = item.value();
      value.push_back({item.key(), entry.at("shape"), entry.at("dtype")});
      decode(entry.value("storage", Json()), value.back().storage);
      decode(entry.value("density", Json()), value.back().density);
    }
  } else if constexpr (Is<T, Pairs>) {
    for (const auto& item : json.items()) value.emplace_back(item.key(), item.value());
  } else {
    json.get_to(value);
  }
}

/// A pass's times lie directly in its object, and are null where there are none.
template <class T>
void Writer::operator()(const char* key, const T& value) {
  if constexpr (Is<T, std::optional<Timing>>) {
    const auto null = [&](const char* name, const auto&) { json_[name] = nullptr; };
    const Timing none;
    value ? fields(*this, *value) : fields(null, none);
  } else {
    json_[key] = encode(value);
  }
}

template <class T>
void Reader::operator()(const char* key, T& value) {
  if constexpr (Is<T, std::optional<Timing>>) {
    if (!json_.value("median_ns", Json()).is_null()) fields(*this, value.emplace());
  } else if (!kIsOptional<T> || json_.contains(key)) {
    decode(json_.at(key), value);
  }
}

/// Text from users and from crashed workers need not be valid UTF-8.
std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <class Read>
auto parsed(std::string_view text, const Read& read) {
  try {
    return read(Json::parse(text));
  } catch (const Json::exception& error) {
    const std::string message = error.what();
    throw std::runtime_error(message.substr(message.find("] ") + 2));
  }
}

}  // namespace

std::string header_to_json(const Run& run) {
  Json json = {{"schema", kSchema}};
  json.update(encode(run));
  return dump(json);
}

std::string to_json(const CaseResult& result) { return dump(encode(result)); }

std::string to_json(const Run& run) {
  std::string text = header_to_json(run);
  text.back() = ',';
  text += "\n\"results\":[";
  const char* separator = "\n";
  for (const CaseResult& result : run.results) {
    text += separator + to_json(result);
    separator = ",\n";
  }
  return text + "\n]}\n";
}

Run run_from_json(std::string_view text) {
  return parsed(text, [](const Json& json) {
    if (!json.is_object() || json.value("schema", Json()) != kSchema) {
      throw std::runtime_error(std::string("its schema is not ") + kSchema);
    }
    Run run;
    decode(json, run);
    if (json.contains("results")) {
      for (const Json& result : json.at("results")) decode(result, run.results.emplace_back());
    }
    return run;
  });
}

CaseResult result_from_json(std::string_view text) {
  return parsed(text, [](const Json& json) {
    CaseResult result;
    decode(json, result);
    return result;
  });
}

}  // namespace opperf::reports
