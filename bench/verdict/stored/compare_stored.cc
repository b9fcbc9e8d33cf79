#include "bench/verdict/stored/compare_stored.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "bench/verdict/decision.h"
#include "bench/verdict/shell_command.h"
#include "bench/verdict/stored/allowance.h"
#include "reports/stored.h"
#include "reports/units.h"
#include "runtime/error.h"

namespace opperf::bench {
namespace {

using reports::CaseResult;
using reports::Comparison;
using reports::Verdict;
using Lines = std::vector<std::string>;

/// A healthy comparison sees a threefold time.
constexpr double kHealthyPercent = 200;
constexpr double kNotableDrift = 1.15;
/// A machine that is in working order does not drift this far, in the median of so many passes.
/// One process can, so fewer passes need more.
constexpr double kMostDrift = 1.5;
constexpr size_t kManyPasses = 8;
constexpr double kMostDriftOfFew = 1.9;

struct Couple {
  const CaseResult* before;
  const CaseResult* after;
};

/// What a file does not say, such as the threads in MXNet's, fits anything.
bool same_conditions(const CaseResult& a, const CaseResult& b) {
  return (a.ctx.empty() || b.ctx.empty() || a.ctx == b.ctx) &&
         (a.threads == 0 || b.threads == 0 || a.threads == b.threads) && a.cache == b.cache;
}

std::string conditions_text(const StoredSide& side) {
  std::set<std::string> conditions;
  for (const CaseResult& r : side.run.results) {
    conditions.insert(cat(r.ctx.empty() ? "" : cat("--ctx ", r.ctx, " "),
                          r.threads == 0 ? "" : cat("--threads ", r.threads, " "), "--cache ",
                          r.cache));
  }
  return cat(side.path, " has ", join(conditions, " and "));
}

/// In the new file's order, and then what only the old one has.
std::vector<Couple> couples_of(const StoredSide& before, const StoredSide& after) {
  const bool by_provider = after.providers().size() > 1;
  std::multimap<std::string, const CaseResult*> by_id;
  for (const CaseResult& result : before.run.results) by_id.emplace(result.id, &result);
  std::vector<Couple> couples;
  std::set<const CaseResult*> matched;
  bool shares_ids = false;
  for (const CaseResult& result : after.run.results) {
    const size_t count = couples.size();
    for (auto [entry, end] = by_id.equal_range(result.id); entry != end; ++entry) {
      shares_ids = true;
      const CaseResult& old = *entry->second;
      if (!same_conditions(old, result) || (by_provider && old.provider != result.provider))
        continue;
      couples.push_back({&old, &result});
      matched.insert(&old);
    }
    if (couples.size() == count) couples.push_back({nullptr, &result});
  }
  if (matched.empty() && shares_ids)
    fail("no case ran under the same conditions: ", conditions_text(before), "; ",
         conditions_text(after));
  if (matched.empty()) {
    fail("the files have no case in common: ", before.path, " starts with ",
         before.run.results[0].id, ", and ", after.path, " with ", after.run.results[0].id);
  }
  for (const CaseResult& result : before.run.results) {
    if (!matched.contains(&result)) couples.push_back({&result, nullptr});
  }
  return couples;
}

/// MXNet's cases differ from version to version, and from ours, so that none of them has vanished.
/// A fault still counts.
void drop_unshared(std::vector<Couple>& couples, Lines& warnings) {
  const size_t old_only =
      std::erase_if(couples, [](const Couple& c) { return c.after == nullptr; });
  const size_t new_only = std::erase_if(
      couples, [](const Couple& c) { return c.before == nullptr && !c.after->has_fault(); });
  if (old_only + new_only > 0) {
    warnings.push_back(cat("left out: ", old_only, " cases that only the old file has, and ",
                           new_only, " that only the new one has"));
  }
}

class Comparer {
 public:
  Comparer(const StoredSide& before, const StoredSide& after, const StoredOptions& options,
           Lines warnings)
      : before_(before), after_(after), options_(options), warnings_(std::move(warnings)) {}

  void fill(reports::Run& run) {
    pair_passes();
    const std::string old_machine = before_.machine();
    const std::string new_machine = after_.machine();
    std::string doubt;
    if (old_machine.empty() || new_machine.empty()) {
      doubt = cat((old_machine.empty() ? before_ : after_).path, " does not name its machine");
    } else if (old_machine != new_machine) {
      doubt = "the machines differ";
    }
    const bool judges = doubt.empty() || options_.across_machines;
    if (judges) judge();
    if (!doubt.empty()) {
      warnings_.push_back(doubt + (judges ? ", so a verdict may be about the machines"
                                          : "; give --across-machines for verdicts all the same"));
    }
    run.decision = decision(judges, doubt);
    run.comparisons = std::move(comparisons_);
  }

 private:
  void pair_passes() {
    std::vector<Couple> couples = couples_of(before_, after_);
    const bool is_mixed = reports::is_from_mxnet(before_.run) != reports::is_from_mxnet(after_.run);
    if (is_mixed) drop_unshared(couples, warnings_);
    for (const Couple& couple : couples) {
      for (const bool backward : {false, true}) {
        std::optional<Comparison> comparison = pair_up(couple.before, couple.after, backward);
        if (!comparison) continue;
        const reports::Status status = comparison->candidate.status.value_or(reports::Status::ok);
        // MXNet's opperf leaves many passes untimed.
        if (is_mixed && comparison->verdict != Verdict::inconclusive && !is_fault(status)) continue;
        if (couple.after == nullptr && !after_.run.complete)
          comparison->reason = "the new run stopped without this case";
        comparisons_.push_back(std::move(*comparison));
        couples_.push_back(couple);
      }
    }
    const auto has_no_time = [](const Comparison& c) {
      return c.verdict == Verdict::uncompared && !c.baseline.is_faulty() && !c.candidate.median_ns;
    };
    if (std::ranges::all_of(comparisons_, has_no_time)) fail("no case has a time in either file");
    for (size_t i = 0; i < comparisons_.size(); ++i) add_times(couples_[i], comparisons_[i]);
  }

  void add_times(const Couple& couple, Comparison& comparison) {
    if (couple.before == nullptr || couple.after == nullptr) return;
    const auto pass = comparison.pass == "backward" ? &CaseResult::backward : &CaseResult::forward;
    const std::optional<reports::Timing>& old_time = (couple.before->*pass).timing;
    const std::optional<reports::Timing>& new_time = (couple.after->*pass).timing;
    if (comparison.ctx.empty()) comparison.ctx = couple.before->ctx;
    if (comparison.threads == 0) comparison.threads = couple.before->threads;
    if (!old_time || !new_time) return;
    comparison.ratio = new_time->median_ns / old_time->median_ns;
    if (old_time->disturbed || new_time->disturbed)
      comparison.disturbed = old_time->disturbed == true || new_time->disturbed == true;
    timed_.push_back({*old_time, *new_time, &comparison});
  }

  void judge() {
    for (const UnpairedTimes& pass : timed_)
      pass.comparison->threshold_percent = options_.policy.threshold_for(*pass.comparison);
    median_ = judge_unpaired(timed_, options_.policy.false_alarm_percent / 100);
    if (timed_.size() > 1 && (median_ > kNotableDrift || median_ < 1 / kNotableDrift)) {
      warnings_.push_back(cat("the median ratio is ", reports::three_digits(median_),
                              ": either most cases changed, or the state of the machine did"));
    }
    for (size_t i = 0; i < comparisons_.size(); ++i) {
      // A row of MXNet's that fits no case has no id to run.
      const bool can_run = !reports::is_from_mxnet(after_.run) ||
                           (couples_[i].after != nullptr && !couples_[i].after->dtype.empty());
      if (comparisons_[i].verdict == Verdict::regressed && can_run)
        comparisons_[i].reproduce = gate_command(comparisons_[i], couples_[i].after);
    }
  }

  std::string gate_command(const Comparison& comparison, const CaseResult* result) const {
    const std::array<reports::TextMap, 2> variables = {before_.variables(), after_.variables()};
    // A name such as `native` now stands for the new build, unless only variables have changed.
    const bool is_at_hand =
        comparison.baseline.provider != comparison.candidate.provider ||
        (variables[0] != variables[1] && before_.run.commit == after_.run.commit &&
         before_.libraries() == after_.libraries());
    ShellCommand line(options_.program);
    line.add("gate");
    if (is_at_hand) {
      line.add_option("--baseline", before_.typed(comparison.baseline.provider));
    } else {
      line.add_unquoted(R"(--baseline "${OLD:?set OLD to the build behind the old result}")");
    }
    line.add_option("--candidate", after_.typed(comparison.candidate.provider));
    for (const size_t side : {0, 1}) {
      for (const auto& [key, value] : variables.at(side)) {
        const reports::TextMap& other = variables.at(1 - side);
        if (!other.contains(key) || other.at(key) != value)
          line.add_option(side == 0 ? "--baseline-env" : "--candidate-env", cat(key, "=", value));
      }
    }
    if (result != nullptr && result->problem) {
      line.add_option("--problem", *result->problem);
      for (const auto& [name, size] : result->params)
        line.add_option("--set", cat(name, "=", size));
      line.add_option("--dtype", result->dtype, "float32");
    }
    const auto add_setting = [&](const std::string& name, const char* usual = "") {
      if (const auto found = after_.run.settings.find(name); found != after_.run.settings.end())
        line.add_option("--" + name, found->second, usual);
    };
    add_setting("pass");
    line.add_option("--threads", to_text(comparison.threads), "0");
    line.add_option("--ctx", comparison.ctx, "cpu");
    line.add_option("--cache", comparison.cache, "warm");
    // MXNet's Python profiler has a name of its own.
    if (const auto profiler = after_.run.settings.find("profiler");
        profiler != after_.run.settings.end() && profiler->second != "native")
      line.add_option("--profiler", "wall");
    add_setting("seed", "0");
    add_setting("check", "auto");
    add_setting("rtol");
    add_setting("atol");
    line.add_option("--threshold", to_text(options_.policy.threshold_for(comparison)), "5");
    line.add(comparison.id);
    return line.text();
  }

  reports::Decision decision(bool judges, const std::string& doubt) {
    Policy policy = options_.policy;
    if (!options_.is_strict) policy.inconclusive_percent = 100;
    reports::Decision decision = decide(policy, comparisons_, Demand::something);
    const std::string counts = decision.summary.substr(decision.summary.find(": ") + 2);
    if (judges && decision.exit_code == 0 && is_slower_throughout()) {
      decision.exit_code = timed_.size() >= kManyPasses ? kExitRegressed : kExitUndecided;
      decision.summary = cat("slower throughout, by a factor of ", reports::three_digits(median_),
                             " at the median: ", counts);
    } else if (!judges && decision.exit_code == 0) {
      decision.summary = cat("no verdict on ", timed_.size(),
                             timed_.size() == 1 ? " ratio" : " ratios", ", since ", doubt);
    } else if (judges && !options_.is_strict) {
      const bool is_blind = warn_of_blindness();
      if (decision.exit_code == 0 && is_blind && policy.fails_if_noisy) {
        decision = {kExitUndecided, "too noisy to judge: " + counts, decision.warnings};
      } else if (decision.exit_code == 0) {
        decision.summary = "passed, with no large slowdown seen: " + counts;
      }
    }
    decision.warnings.insert(decision.warnings.begin(), warnings_.begin(), warnings_.end());
    return decision;
  }

  /// Each pass may lie within its own noise, and yet not all of them.
  bool is_slower_throughout() const {
    const double limit = timed_.size() >= kManyPasses ? kMostDrift : kMostDriftOfFew;
    const auto counts = [&](const UnpairedTimes& pass) {
      const Comparison& c = *pass.comparison;
      return !c.waiver && c.ratio > 1 + c.threshold_percent.value_or(0) / 100;
    };
    return median_ > limit && 2 * std::ranges::count_if(timed_, counts) >= std::ssize(timed_);
  }

  /// Says what could have gone unseen, and returns whether that is more than the policy allows.
  bool warn_of_blindness() {
    std::vector<double> limits;
    double judged = 0;
    int64_t blind = 0;
    for (const UnpairedTimes& pass : timed_) {
      const Comparison& comparison = *pass.comparison;
      if (comparison.waiver) continue;
      ++judged;
      if (comparison.verdict != Verdict::inconclusive) continue;
      const double limit = comparison.detectable_percent.value_or(HUGE_VAL);
      if (comparison.detectable_percent) limits.push_back(limit);
      if (limit > std::max(kHealthyPercent, 1.01 * comparison.threshold_percent.value_or(0)))
        ++blind;
    }
    if (!limits.empty()) {
      std::sort(limits.begin(), limits.end());
      warnings_.push_back(cat("separate runs show only large changes, here a slowdown of about ",
                              std::llround(limits[limits.size() / 2]),
                              "%; opperf gate sees small ones"));
    }
    if (blind > 0) {
      warnings_.push_back(
          cat(blind, " of ", std::llround(judged),
              " cases are too noisy to show even a threefold time; the policy allows ",
              options_.policy.inconclusive_percent, "%"));
    }
    return 100 * static_cast<double>(blind) > options_.policy.inconclusive_percent * judged;
  }

  const StoredSide& before_;
  const StoredSide& after_;
  const StoredOptions& options_;
  Lines warnings_;
  double median_ = 1;  // of the ratios
  std::vector<Comparison> comparisons_;
  std::vector<Couple> couples_;       // one for each comparison
  std::vector<UnpairedTimes> timed_;  // which point into comparisons_
};

void add_side(StoredSide side, const std::string& role, reports::Run& run) {
  run.settings[role + "_file"] = side.path;
  run.sides.push_back({.provider = join(side.providers(), ", "),
                       .role = role,
                       .libraries = side.libraries(),
                       .variables = side.variables(),
                       .environment = side.run.environment});
  for (CaseResult& result : side.run.results) {
    result.side = role;
    run.results.push_back(std::move(result));
  }
}

}  // namespace

reports::Run compare_stored(StoredSide before, StoredSide after, const StoredOptions& options) {
  Lines warnings = prepare_sides(before, after);
  reports::Run run{.command = "compare",
                   .complete = true,
                   .started = after.run.started,
                   .label = after.run.label,
                   .commit = after.run.commit,
                   .environment = after.run.environment,
                   .settings = {{"policy", options.policy.name}},
                   .differences = differences_between(before, after)};
  if (const auto profiler = after.run.settings.find("profiler");
      profiler != after.run.settings.end())
    run.settings.insert(*profiler);
  Comparer(before, after, options, std::move(warnings)).fill(run);
  add_side(std::move(before), "baseline", run);
  add_side(std::move(after), "candidate", run);
  return run;
}

}  // namespace opperf::bench
