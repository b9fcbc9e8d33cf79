#include "reports/json.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "reports/json_document.h"
#include "reports/scores.h"
#include "reports/spelling.h"
#include "reports/totals.h"

namespace opperf::reports {
namespace {

constexpr const char* kSchema = "opperf/1";

// Each struct lists its fields once, for an archive that either writes or reads them.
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

template <class T, class Plain>
concept Is = std::is_same_v<std::remove_const_t<T>, Plain>;

void fields(auto& io, Is<Memory> auto& memory) {
  const bool has_only_sum = memory.peak_bytes > 0 && (memory.input_bytes | memory.output_bytes |
                                                      memory.workspace_bytes) == 0;
  io.if_known("input_bytes", memory.input_bytes, has_only_sum);
  io.if_known("output_bytes", memory.output_bytes, has_only_sum);
  io.if_known("workspace_bytes", memory.workspace_bytes, has_only_sum);
  io("peak_bytes", memory.peak_bytes);
}

void fields(auto& io, Is<GpuTimes> auto& gpu) {
  io("timer", gpu.timer);
  io("launch_ns", gpu.launch_ns);
  io("tuning_ns", gpu.tuning_ns);
  io("discarded_samples", gpu.discarded_samples);
  io("clock_mhz", gpu.clock_mhz);
  io("memory_mhz", gpu.memory_mhz);
  io("throttled_by", gpu.throttled_by);
}

void fields(auto& io, Is<Timing> auto& timing) {
  io.if_known("samples", timing.samples);
  io.if_known("calls_per_sample", timing.calls_per_sample);
  io.if_known("median_ns", timing.median_ns);
  io("ci_ns", timing.ci_ns);
  io.if_known("mean_ns", timing.mean_ns);
  io.if_known("min_ns", timing.min_ns);
  io.if_known("p90_ns", timing.p90_ns);
  io.if_known("p99_ns", timing.p99_ns);
  io.if_known("first_call_ns", timing.first_call_ns);
  io("compile_ns", timing.compile_ns);
  io("disturbed", timing.disturbed);
  io("gpu", timing.gpu);
  io("operand_sets", timing.operand_sets);
  io("renewed_by", timing.renewed_by);
  io("warming", timing.warming);
}

void fields(auto& io, Is<PassResult> auto& pass) {
  io.essential("status", pass.status);
  io("reason", pass.reason);
  io("check", pass.check);
  io("check_kind", pass.check_kind);
  io("error_eps", pass.error_eps);
  io("less_accurate", pass.less_accurate);
  io("conventions", pass.conventions);
  io("impl", pass.impl);
  io(nullptr, pass.timing);
  io("bytes", pass.bytes);
  io("flops", pass.flops);
  io("memory", pass.memory);
  io("bound", pass.bound);
  io("ceiling", pass.ceiling);
  io("of_ceiling", pass.of_ceiling);
  io("above_ceiling", pass.above_ceiling);
}

void fields(auto& io, Is<CaseResult> auto& result) {
  io.essential("id", result.id);
  io("op", result.op);
  io("category", result.category);
  io("provider", result.provider);
  io("side", result.side);
  io.if_known("ctx", result.ctx);
  io.if_known("dtype", result.dtype);
  io.if_known("threads", result.threads);
  io("cache", result.cache);
  io("inputs", result.inputs);
  io("outputs", result.outputs);
  io("params", result.params);
  io("overhead", result.overhead);
  io("count", result.count);
  io("backward_count", result.backward_count);
  io("problem", result.problem);
  io("shrunk_from", result.shrunk_from);
  io("degenerate", result.degenerate);
  io("notes", result.notes);
  io("memory", result.forward.memory);
  io.essential("forward", result.forward);
  io("backward", result.backward);
}

void fields(auto& io, Is<Environment> auto& environment) {
  io.if_known("opperf", environment.opperf);
  io.if_known("cpu", environment.cpu);
  io.if_known("cpus", environment.cpus);
  io.if_known("threads", environment.threads);
  io.if_known("memory_bytes", environment.memory_bytes);
  io("gpu", environment.gpu);
  io.if_known("os", environment.os);
  io.if_known("compiler", environment.compiler);
  io("libraries", environment.libraries);
  io("variables", environment.variables);
}

void fields(auto& io, Is<SizedRate> auto& rate) {
  io("bytes", rate.bytes);
  io("gb_per_s", rate.gb_per_s);
}

void fields(auto& io, Is<MemoryLevel> auto& level) {
  io("name", level.name);
  io("capacity_bytes", level.capacity_bytes);
  io("gb_per_s", level.gb_per_s);
  io("by_size", level.by_size);
}

void fields(auto& io, Is<Ceilings> auto& ceilings) {
  io("ctx", ceilings.ctx);
  io("threads", ceilings.threads);
  io("measured", ceilings.measured);
  io("memory", ceilings.memory);
  io("gflop_per_s", ceilings.gflop_per_s);
  io("call_ns", ceilings.call_ns);
}

void fields(auto& io, Is<Side> auto& side) {
  io("provider", side.provider);
  io("source", side.source);
  io("role", side.role);
  io("libraries", side.libraries);
  io("variables", side.variables);
  io("call_overhead_ns", side.call_overhead_ns);
  io("content", side.content);
  io("environment", side.environment);
}

void fields(auto& io, Is<Contestant> auto& contestant) {
  io("provider", contestant.provider);
  io("status", contestant.status);
  io("median_ns", contestant.median_ns);
  io("impl", contestant.impl);
  io("check", contestant.check);
  io("error_eps", contestant.error_eps);
}

void fields(auto& io, Is<Comparison> auto& comparison) {
  io.essential("id", comparison.id);
  io.essential("pass", comparison.pass);
  io("ratio", comparison.ratio);
  io("ci", comparison.ci);
  io.essential("verdict", comparison.verdict);
  io("op", comparison.op);
  io("category", comparison.category);
  io.if_known("ctx", comparison.ctx);
  io.if_known("threads", comparison.threads);
  io("cache", comparison.cache);
  io("baseline", comparison.baseline);
  io("candidate", comparison.candidate);
  io("threshold_percent", comparison.threshold_percent);
  io("detectable_percent", comparison.detectable_percent);
  io("pairs", comparison.pairs);
  io("disturbed", comparison.disturbed);
  io("reason", comparison.reason);
  io("waiver", comparison.waiver);
  io("reproduce", comparison.reproduce);
  io("objection", comparison.objection);
  io("explain", comparison.explain);
  io("pair_ratios", comparison.pair_ratios);
}

void fields(auto& io, Is<Bout> auto& bout) {
  io.essential("bout", bout.key);
  io("backward", bout.backward);
  io.essential("log_ratio", bout.log_ratio);
  io("waiting_share", bout.waiting_share);
}

void fields(auto& io, Is<Decision> auto& decision) {
  io.essential("exit_code", decision.exit_code);
  io("summary", decision.summary);
  io("warnings", decision.warnings);
}

void fields(auto& io, Is<ProfileRow> auto& row) {
  io("name", row.name);
  io("op", row.op);
  io("id", row.id);
  io("calls", row.calls);
  io("forward_ns", row.forward_ns);
  io("backward_ns", row.backward_ns);
  io("share", row.share);
  io("of_ceiling", row.of_ceiling);
  io("bound", row.bound);
  io("peak_bytes", row.peak_bytes);
  io("recorded_ns", row.recorded_ns);
  io("reason", row.reason);
  io("ceiling_gain", row.ceiling_gain);
  io("fastest_gain", row.fastest_gain);
  io("fastest", row.fastest);
}

void fields(auto& io, Is<Profile> auto& profile) {
  io("model", profile.model);
  io("format", profile.format);
  io("calls", profile.calls);
  io("mapped_calls", profile.mapped_calls);
  io("views", profile.views);
  io("forward_ns", profile.forward_ns);
  io("backward_ns", profile.backward_ns);
  io("recorded_ns", profile.recorded_ns);
  io("whole_forward_ns", profile.whole_forward_ns);
  io("whole_backward_ns", profile.whole_backward_ns);
  io("between_ns", profile.between_ns);
  io("peak_bytes", profile.peak_bytes);
  io("provider", profile.provider);
  io("findings", profile.findings);
  io("notes", profile.notes);
  io("operators", profile.operators);
  io("unmapped", profile.unmapped);
  io("nodes", profile.nodes);
}

void fields(auto& io, Is<Amount> auto& amount) {
  io("name", amount.name);
  io("baseline", amount.baseline);
  io("candidate", amount.candidate);
}

void fields(auto& io, Is<Explanation> auto& explanation) {
  io("id", explanation.id);
  io("pass", explanation.pass);
  io("findings", explanation.findings);
  io("notes", explanation.notes);
  io("counts", explanation.counts);
  io("functions", explanation.functions);
  io("stacks", explanation.stacks);
}

void fields(auto& io, Is<BisectionStep> auto& step) {
  io("commit", step.commit);
  io("subject", step.subject);
  io("position", step.position);
  io("against", step.against);
  io("ratio", step.ratio);
  io("ci", step.ci);
  io("skipped", step.skipped);
}

void fields(auto& io, Is<Bisection> auto& bisection) {
  io("outcome", bisection.outcome);
  io("suspects", bisection.suspects);
  io("steps", bisection.steps);
}

void fields(auto& io, Is<Total> auto& total) {
  io("provider", total.provider);
  io("side", total.side);
  io("threads", total.threads);
  io("cache", total.cache);
  io("calls", total.calls);
  io("calls_without_time", total.calls_without_time);
  io("forward_ns", total.forward_ns);
  io("backward_ns", total.backward_ns);
  io("ratio", total.ratio);
  io("ci", total.ci);
  io("summary", total.summary);
}

void fields(auto& io, Is<Score> auto& score) {
  io("provider", score.provider);
  io("cache", score.cache);
  io("threads", score.threads);
  io("cases", score.cases);
  io("fast_0", score.fast_0);
  io("fast_1", score.fast_1);
  io("fast_2", score.fast_2);
}

void fields(auto& io, Is<ShardCase> auto& member) {
  io.essential("id", member.id);
  io.essential("position", member.position);
}

void fields(auto& io, Is<Shard> auto& shard) {
  io.essential("index", shard.index);
  io.essential("count", shard.count);
  io.essential("plan", shard.plan);
  io.essential("suite_cases", shard.suite_cases);
  io("host", shard.host);
  io("resumed_on", shard.resumed_on);
  io("policy", shard.policy);
  io("false_alarm_percent", shard.false_alarm_percent);
  io("warnings", shard.warnings);
  io.essential("cases", shard.cases);
}

void fields(auto& io, Is<MergedShard> auto& merged) {
  io("file", merged.file);
  io("complete", merged.complete);
  io("started", merged.started);
  io("environment", merged.environment);
  io("ceilings", merged.ceilings);
  io("sides", merged.sides);
  fields(io, merged.shard);
}

void fields(auto& io, Is<Run> auto& run) {
  io("command", run.command);
  io("complete", run.complete);
  io.if_known("started", run.started);
  io("label", run.label);
  io("commit", run.commit);
  io("environment", run.environment);
  io("settings", run.settings);
  io("pending", run.pending);
  io("ceilings", run.ceilings);
  io("sides", run.sides);
  io("differences", run.differences);
  io("decision", run.decision);
}

template <class T>
concept Record = Is<T, GpuTimes> || Is<T, Memory> || Is<T, PassResult> || Is<T, CaseResult> ||
    Is<T, Environment> || Is<T, SizedRate> || Is<T, MemoryLevel> || Is<T, Ceilings> ||
    Is<T, Side> || Is<T, Contestant> || Is<T, Comparison> || Is<T, Decision> || Is<T, ProfileRow> ||
    Is<T, Profile> || Is<T, Total> || Is<T, Score> || Is<T, ShardCase> || Is<T, Shard> ||
    Is<T, MergedShard> || Is<T, Run> || Is<T, Bout> || Is<T, Amount> || Is<T, Explanation> ||
    Is<T, BisectionStep> || Is<T, Bisection>;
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
