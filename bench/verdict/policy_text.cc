// Writes a policy as the text of a policy file.
#include "bench/verdict/policy.h"
#include "reports/escape.h"
#include "runtime/text.h"

namespace opperf::bench {
namespace {

std::string entry_text(const Match& match, const char* key, const std::string& value) {
  std::string text = "{";
  for (const auto& [name, pattern] : {std::pair{"op", match.op},
                                      {"category", match.category},
                                      {"id", match.id},
                                      {"pass", match.pass}}) {
    if (!pattern.empty()) text += cat("\"", name, "\":", reports::json_quoted(pattern), ",");
  }
  return cat(text, "\"", key, "\":", value, "}");
}

}  // namespace

std::string text_of_policy(const Policy& policy) {
  std::vector<std::string> rules;
  rules.reserve(policy.rules.size());
  for (const Policy::Rule& rule : policy.rules)
    rules.push_back(entry_text(rule.match, "threshold_percent", to_text(rule.threshold_percent)));
  std::vector<std::string> waivers;
  waivers.reserve(policy.waivers.size());
  for (const Policy::Waiver& waiver : policy.waivers) {
    const char* covers = waiver.covers_faults ? R"(,"covers":"faults")" : "";
    waivers.push_back(
        entry_text(waiver.match, "reason", reports::json_quoted(waiver.reason) + covers));
  }
  const std::optional<double>& budget = policy.time_budget_seconds;
  return cat(R"({"threshold_percent":)", policy.threshold_percent,                         //
             R"(,"inconclusive_percent":)", policy.inconclusive_percent,                   //
             R"(,"on_inconclusive":)", policy.fails_if_noisy ? R"("fail")" : R"("warn")",  //
             R"(,"false_alarm_percent":)", policy.false_alarm_percent,                     //
             R"(,"most_pairs":)", policy.most_pairs,                                       //
             R"(,"placement_ns":)", policy.placement_ns,                                   //
             R"(,"accuracy_factor":)", policy.accuracy_factor,                             //
             budget ? cat(R"(,"time_budget_s":)", *budget) : "",                           //
             R"(,"thresholds":[)", join(rules, ","),                                       //
             R"(],"waivers":[)", join(waivers, ","), "]}");
}

}  // namespace opperf::bench
