// Reads policy files.
#include <unistd.h>

#include "bench/problem/json_reading.h"
#include "bench/problem/suite.h"
#include "bench/verdict/policy.h"
#include "reports/files.h"
#include "reports/spelling.h"
#include "runtime/parse.h"

namespace opperf::bench {
namespace {

constexpr const char* kSchema = "opperf-policy/1";
constexpr std::string_view kFolder = "policies/";
/// Each is tried on every case.
constexpr size_t kMostEntries = 10'000;

std::optional<double> number_at(const Json& json, const char* key, double least, double most) {
  if (json.value(key, Json()).is_null()) return std::nullopt;
  double number = 0;
  at(key, [&] {
    std::string text(trim(text_of(json[key])));
    if (text.ends_with('%') && std::string_view(key).ends_with("percent")) text.pop_back();
    number = parse_real(text);
    if (!(number >= least && number <= most))
      fail(number, " is not between ", least, " and ", most);
  });
  return number;
}

std::optional<double> threshold_at(const Json& json) {
  return number_at(json, "threshold_percent", kLeastThresholdPercent, kMostThresholdPercent);
}

std::string string_at(const Json& json, const char* key) {
  if (!json.contains(key)) return "";
  if (!json[key].is_string()) at(key, [&] { fail_kind(json[key], "text"); });
  return std::string(trim(json[key].get<std::string>()));
}

std::string choice_at(const Json& json, const char* key, const char* one, const char* other) {
  std::string text = lower(string_at(json, key));
  if (json.contains(key) && text != one && text != other)
    fail(key, ": ", in_quotes(text), " is neither ", one, " nor ", other);
  return text;
}

Match match_of(const Json& json) {
  Match match{string_at(json, "op"), string_at(json, "category"),
              reports::usual_id(string_at(json, "id")),
              choice_at(json, "pass", "forward", "backward")};
  if ((match.op + match.category + match.id + match.pass).empty())
    fail(R"(it needs "op", "category", "id" or "pass")");
  return match;
}

void read_limits(const Json& json, Policy& policy) {
  policy.threshold_percent = threshold_at(json).value_or(policy.threshold_percent);
  policy.time_budget_seconds = number_at(json, "time_budget_s", 0, 1e7);
  policy.inconclusive_percent =
      number_at(json, "inconclusive_percent", 0, 100).value_or(policy.inconclusive_percent);
  policy.false_alarm_percent =
      number_at(json, "false_alarm_percent", 0.001, 20).value_or(policy.false_alarm_percent);
  policy.placement_ns = number_at(json, "placement_ns", 0, 1e6).value_or(policy.placement_ns);
  policy.accuracy_factor =
      number_at(json, "accuracy_factor", 1, 1e9).value_or(policy.accuracy_factor);
  const double pairs = number_at(json, "most_pairs", 8, 1000).value_or(policy.most_pairs);
  policy.most_pairs = static_cast<int>(pairs);
  if (policy.most_pairs != pairs) fail("most_pairs: ", pairs, " is not a whole number");
  policy.fails_if_noisy = choice_at(json, "on_inconclusive", "fail", "warn") != "warn";
}

}  // namespace

Policy parse_policy(std::string_view text, const std::string& name) {
  Policy policy{.name = name};
  at(name, [&] {
    const Json json = parse_json(text);
    require_schema(json, kSchema, "a policy");
    require_keys(json, {"$schema", "schema", "description", "threshold_percent", "thresholds",
                        "waivers", "time_budget_s", "inconclusive_percent", "on_inconclusive",
                        "false_alarm_percent", "most_pairs", "placement_ns", "accuracy_factor"});
    read_limits(json, policy);
    for (const char* key : {"thresholds", "waivers"}) {
      if (json.contains(key) && json[key].size() > kMostEntries)
        fail(key, ": it has more than ", kMostEntries, " entries; a glob can stand for many");
    }
    for_elements(json.value("thresholds", Json::array()), "thresholds",
                 [&](const Json& entry, size_t /*i*/) {
                   require_keys(entry, {"op", "category", "id", "pass", "threshold_percent"});
                   const Match match = match_of(entry);
                   const std::optional<double> threshold = threshold_at(entry);
                   if (!threshold) fail("the key \"threshold_percent\" is missing");
                   policy.rules.push_back({match, threshold.value_or(0)});
                 });
    for_elements(json.value("waivers", Json::array()), "waivers", [&](const Json& entry, size_t i) {
      require_keys(entry, {"op", "category", "id", "pass", "reason", "covers"});
      policy.waivers.push_back({match_of(entry), string_at(entry, "reason"),
                                cat(name, ": waivers[", i, "]"),
                                choice_at(entry, "covers", "speed", "faults") == "faults"});
      if (policy.waivers.back().reason.empty()) fail("a waiver needs a \"reason\"");
    });
  });
  return policy;
}

Policy load_policy(const std::string& name_or_path) {
  std::vector<std::string> names;
  for (const auto& [path, text] : built_in_configs()) {
    if (!path.starts_with(kFolder)) continue;
    if (names.emplace_back(path.substr(kFolder.size())) == name_or_path)
      return parse_policy(text, name_or_path);
  }
  if (name_or_path.find_first_of("./") == std::string::npos &&
      access(name_or_path.c_str(), F_OK) != 0) {
    fail("no policy or file named ", in_quotes(name_or_path), "; the built-in policies are ",
         join(names, ", "));
  }
  return parse_policy(reports::read_file(name_or_path, kMostInputMebibytes), name_or_path);
}

}  // namespace opperf::bench
