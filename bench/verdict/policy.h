// What a gate or a comparison lets through; docs/gate.md describes the file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reports/result.h"

namespace opperf::bench {

inline constexpr double kLeastThresholdPercent = 0.1;
inline constexpr double kMostThresholdPercent = 10000;

/// The comparisons that a rule or a waiver is about. What is empty fits anything.
struct Match {
  std::string op;  ///< a name or a glob
  std::string category;
  std::string id;  ///< in which `*` stands for any text
  std::string pass;

  bool fits(const reports::Comparison& comparison) const;
};

struct Policy {
  struct Rule {
    Match match;
    double threshold_percent;
  };
  struct Waiver {
    Match match;
    std::string reason;
    std::string place;  ///< in the file
    bool covers_faults = false;
  };

  std::string name = "default";
  double threshold_percent = 5;
  std::vector<Rule> rules;  ///< the last that fits counts
  std::vector<Waiver> waivers;
  std::optional<double> time_budget_seconds;
  double inconclusive_percent = 5;
  bool fails_if_noisy = true;
  /// The chance, over the whole suite, of blaming a case that did not change.
  double false_alarm_percent = 5;
  int most_pairs = 48;
  /// What the places of its functions alone can add to a call of another build of opperf.
  double placement_ns = 80;
  /// A candidate fails if its error is this many times the baseline's, and beyond our own bounds.
  double accuracy_factor = 16;

  double threshold_for(const reports::Comparison& comparison) const;
  /// `placement_ns` as a log ratio, for a call of that time.
  double doubt_for(double call_ns) const;
};

/// Loads a built-in policy by name, or a file. Errors name the file and the place in it.
Policy load_policy(const std::string& name_or_path);
Policy parse_policy(std::string_view text, const std::string& name);

/// What `parse_policy` reads back as the same policy.
std::string text_of_policy(const Policy& policy);

}  // namespace opperf::bench
