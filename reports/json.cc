#include "reports/json.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "reports/json_document.h"
#include "reports/json_fields.h"
#include "reports/scores.h"
#include "reports/spelling.h"
#include "reports/totals.h"

namespace opperf::reports {
namespace {

constexpr const char* kSchema = "opperf/1";

class Writer {
 public:
  explicit Writer(Json& json) : json_(json) {}
  template <class T>
  void operator()(const char* key, const T& value);
  void essential(const char* key, const auto& value) { (*this)(key, value); }
  /// For a field in which 0 or the empty text stands for unknown.
  template <class T>
  void if_known(const char* key, const T& value, bool may_be_unknown = true) {
    may_be_unknown&& value == T() ? (*this)(key, std::optional<T>()) : (*this)(key, value);
  }

 private:
  Json& json_;
};

/// A field that is absent or null keeps its default, unless it is essential.
class Reader {
 public:
  explicit Reader(const Json& json) : json_(json) {
    if (!json.is_object()) throw Misread(json, "an object");
  }
  template <class T>
  void operator()(const char* key, T& value);
  void essential(const char* key, auto& value) {
    if (!has(key)) throw Misread(std::string("it has no \"") + key + "\"");
    (*this)(key, value);
  }
  void if_known(const char* key, auto& value, bool /*may_be_unknown*/ = true) {
    (*this)(key, value);
  }
  bool has(const char* key) const { return json_.contains(key) && !json_[key].is_null(); }

 private:
  const Json& json_;
};

template <class T>
concept Records = Record<typename T::value_type> && Is<T, std::vector<typename T::value_type>>;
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
  } else if constexpr (Records<T>) {
    json = Json::array();
    for (const auto& member : value) json.push_back(encode(member));
  } else if constexpr (Is<T, Status> || Is<T, Verdict>) {
    json = name_of(value);
  } else if constexpr (Is<T, std::vector<TensorInfo>>) {
    for (const TensorInfo& tensor : value) {
      Json& entry = json[tensor.name] = {{"shape", tensor.shape}, {"dtype", tensor.dtype}};
      if (tensor.storage) entry["storage"] = *tensor.storage;
      if (tensor.density) entry["density"] = *tensor.density;
      if (tensor.strides) entry["strides"] = *tensor.strides;
      if (tensor.cold) entry["cold"] = *tensor.cold;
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
void decode(const Json& json, T& value);

template <class T>
T decoded(const Json& json) {
  T value{};
  decode(json, value);
  return value;
}

void require_time(const char* key, double ns) {
  if (!is_possible_time(ns))
    throw Misread(key, Misread(Json(ns), "a positive time in nanoseconds"));
}

/// Takes a known word in any letter case. A misspelt one would change a verdict unseen.
void settle_word(const char* key, std::string& word, const std::vector<std::string>& choices) {
  const std::string usual = lower_case(word);
  if (std::ranges::count(choices, usual) == 0) {
    const std::string wanted = fmt::format("one of {}", fmt::join(choices, ", "));
    throw Misread(key, Misread(Json(word), wanted.c_str()));
  }
  word = usual;
}

void settle_role(const char* key, std::optional<std::string>& role) {
  if (role) settle_word(key, *role, {"baseline", "candidate"});
}

void settle_cache(std::string& cache) { settle_word("cache", cache, {"warm", "cold", "model"}); }

/// Checks a record that was read, and fills in what follows from the rest of it.
void complete(const Json& /*json*/, auto& /*record*/) {}

void complete(const Json& /*json*/, PassResult& pass) {
  if (pass.check) settle_word("check", *pass.check, {"passed", "failed", "off"});
  if (pass.bound) settle_word("bound", *pass.bound, {"memory", "compute", "overhead"});
  if (pass.check == "failed" && !is_fault(pass.status))
    throw Misread("its check failed, yet its status is " + std::string(name_of(pass.status)));
  if (!pass.timing) return;
  if (pass.status != Status::ok)
    throw Misread("it has a time, yet its status is " + std::string(name_of(pass.status)));
  require_time("median_ns", pass.timing->median_ns);
  if (const auto& ci = pass.timing->ci_ns) {
    for (const double end : *ci) require_time("ci_ns", end);
  }
}

void complete(const Json& json, CaseResult& result) {
  result.id = usual_id(result.id);
  result.ctx = usual_ctx(result.ctx);
  result.dtype = lower_case(result.dtype);
  settle_role("side", result.side);
  settle_cache(result.cache);
  if (result.op.empty()) result.op = result.id.substr(0, result.id.find('('));
  if (result.category.empty()) result.category = kNoCategory;
  if (result.provider.empty()) result.provider = "native";
  if (!Reader(json).has("backward")) result.backward.status = Status::not_differentiable;
}

void complete(const Json& /*json*/, Ceilings& ceilings) {
  ceilings.ctx = usual_ctx(ceilings.ctx);
  for (const auto& [dtype, rate] : std::exchange(ceilings.gflop_per_s, {}))
    ceilings.gflop_per_s[lower_case(dtype)] = rate;
}

void complete(const Json& /*json*/, Comparison& comparison) {
  comparison.id = usual_id(comparison.id);
  comparison.ctx = usual_ctx(comparison.ctx);
  settle_word("pass", comparison.pass, {"forward", "backward"});
  settle_cache(comparison.cache);
}

void complete(const Json& /*json*/, Side& side) { settle_role("role", side.role); }

template <class T>
void decode_scalar(const Json& json, T& value) {
  if constexpr (Is<T, std::string>) {
    if (!json.is_string()) throw Misread(json, "text");
  } else if constexpr (Is<T, bool>) {
    if (!json.is_boolean()) throw Misread(json, "true or false");
  } else {
    if (!json.is_number()) throw Misread(json, "a number");
    const auto number = json.get<double>();
    const auto limit = static_cast<double>(std::numeric_limits<T>::max());
    if (std::integral<T> && (number != std::floor(number) || std::abs(number) >= limit))
      throw Misread(json, "a whole number of a usual size");
  }
  json.get_to(value);
}

template <class T>
void decode(const Json& json, T& value) {
  if constexpr (kIsOptional<T>) {
    decode(json, value.emplace());
  } else if constexpr (Record<T>) {
    Reader reader(json);
    fields(reader, value);
    complete(json, value);
  } else if constexpr (Is<T, Verdict>) {
    const std::optional<Verdict> verdict = verdict_named(decoded<std::string>(json));
    if (!verdict) throw Misread(json, "a verdict");
    value = *verdict;
  } else if constexpr (Is<T, Status>) {
    const std::optional<Status> status = status_named(decoded<std::string>(json));
    if (!status) throw Misread(json, "a status");
    value = *status;
  } else if constexpr (Is<T, std::vector<TensorInfo>>) {
    for_each_member(json, [&](const std::string& name, const Json& entry) {
      TensorInfo& tensor = value.emplace_back(TensorInfo{name});
      Reader reader(entry);
      reader.essential("shape", tensor.shape);
      reader("dtype", tensor.dtype);
      tensor.dtype = lower_case(tensor.dtype);
      reader("storage", tensor.storage);
      reader("density", tensor.density);
      reader("strides", tensor.strides);
      reader("cold", tensor.cold);
    });
  } else if constexpr (Is<T, Pairs> || Is<T, TextMap>) {
    for_each_member(json, [&](const std::string& name, const Json& text) {
      if (text.is_null()) return;
      value.insert(value.end(),
                   {name, text.is_string() ? text.get<std::string>() : one_line(text)});
    });
  } else if constexpr (Is<T, std::map<std::string, double>>) {
    for_each_member(json,
                    [&](const std::string& name, const Json& rate) { decode(rate, value[name]); });
  } else if constexpr (Is<T, std::array<double, 2>>) {
    const auto ends = decoded<std::vector<double>>(json);
    if (ends.size() != 2 || ends[0] > ends[1]) throw Misread("expected [low, high]");
    value = {ends[0], ends[1]};
  } else if constexpr (std::is_arithmetic_v<T>) {
    decode_scalar(json.is_string() ? unquoted(json) : json, value);
  } else if constexpr (Is<T, std::string>) {
    decode_scalar(json, value);
  } else {
    for_each_element(json, [&](const Json& member) { decode(member, value.emplace_back()); });
  }
}

/// A pass's times lie directly in its object, and are null where there are none.
template <class T>
void Writer::operator()(const char* key, const T& value) {
  if constexpr (Is<T, std::optional<Timing>>) {
    const Timing timing = value.value_or(Timing());
    fields(*this, timing);
  } else {
    json_[key] = encode(value);
  }
}

template <class T>
void Reader::operator()(const char* key, T& value) {
  if constexpr (Is<T, std::optional<Timing>>) {
    if (has("median_ns")) fields(*this, value.emplace());
  } else if (has(key)) {
    within(key, [&] { decode(json_[key], value); });
  }
}

}  // namespace

std::string header_to_json(const Run& run) {
  Json json = {{"schema", kSchema}};
  json.update(encode(run));
  if (run.shard) json["shard"] = encode(run.shard);
  if (!run.shards.empty()) json["shards"] = encode(run.shards);
  return one_line(json);
}

std::string to_json(const CaseResult& result) { return one_line(encode(result)); }

std::string to_json(const Run& run) {
  std::string text = header_to_json(run);
  text.pop_back();
  const auto add_lines = [&](const char* key, const auto& members) {
    text += std::string(",\n\"") + key + "\":[";
    const char* separator = "\n";
    for (const auto& member : members) {
      text += separator + one_line(encode(member));
      separator = ",\n";
    }
    text += "\n]";
  };
  if (run.profile) text += ",\n\"profile\":" + one_line(encode(run.profile));
  if (run.explanation) text += ",\n\"explanation\":" + one_line(encode(run.explanation));
  if (run.bisection) text += ",\n\"bisection\":" + one_line(encode(run.bisection));
  // These follow from the rest, so they are not read back.
  if (const std::vector<Total> totals = totals_of(run); !totals.empty())
    add_lines("totals", totals);
  if (const std::vector<Score> scores = scores_of(run); !scores.empty())
    add_lines("scores", scores);
  add_lines("results", run.results);
  if (run.decision || !run.comparisons.empty()) add_lines("comparisons", run.comparisons);
  return text + "}\n";
}

Run run_from_json(std::string_view text) { return run_from_document(parse_document(text)); }

Run run_from_document(const Json& json) {
  Reader reader(json);
  std::string schema;
  reader.essential("schema", schema);
  if (schema != kSchema) throw Misread("schema", Misread(Json(schema), kSchema));
  Run run{.command = "run", .complete = true};
  fields(reader, run);
  // The first line of a journal has only cases that are still to run.
  reader.has("pending") ? reader("results", run.results) : reader.essential("results", run.results);
  reader("comparisons", run.comparisons);
  reader("profile", run.profile);
  reader("explanation", run.explanation);
  reader("bisection", run.bisection);
  reader("shard", run.shard);
  reader("shards", run.shards);
  for (CaseResult& result : run.results) {
    if (result.threads == 0) result.threads = run.environment.threads;
  }
  return run;
}

std::string to_json(const Bout& bout) { return one_line(encode(bout)); }
Bout bout_from_json(std::string_view text) { return decoded<Bout>(parse_document(text)); }

CaseResult result_from_json(std::string_view text) {
  return decoded<CaseResult>(parse_document(text));
}

}  // namespace opperf::reports
