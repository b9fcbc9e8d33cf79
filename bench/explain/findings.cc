#include "bench/explain/findings.h"

#include <algorithm>
#include <cmath>

#include "bench/explain/breakdown.h"
#include "bench/explain/machine_code.h"
#include "reports/comparison_view.h"
#include "reports/units.h"

namespace opperf::bench {
namespace {

using reports::Amount;
using reports::bytes_text;
using reports::duration_text;
using reports::three_digits;

constexpr size_t kMostRows = 1000;
constexpr size_t kMostNamedFunctions = 2;
/// A change that can hardly cost this share of a call is no finding.
constexpr double kNotableShare = 0.02;
// About the most that each costs.
constexpr double kAllocationNs = 200;
constexpr double kPageFaultNs = 2000;
constexpr double kCopiedByteNs = 0.25;

/// The largest change first.
std::vector<Amount> side_by_side(const std::map<std::string, double>& baseline,
                                 const std::map<std::string, double>& candidate) {
  std::map<std::string, Amount> named;
  for (const auto& [name, value] : baseline) named[name] = {name, value, 0};
  for (const auto& [name, value] : candidate)
    named.try_emplace(name, Amount{name, 0}).first->second.candidate = value;
  std::vector<Amount> amounts;
  amounts.reserve(named.size());
  for (const auto& [name, amount] : named) amounts.push_back(amount);
  std::ranges::stable_sort(amounts, std::greater(),
                           [](const Amount& a) { return std::abs(a.change()); });
  amounts.resize(std::min(amounts.size(), kMostRows));
  return amounts;
}

std::string count_text(double count) {
  return count < 1e15 && std::abs(count - std::round(count)) < 0.005 ? cat(std::llround(count))
                                                                     : three_digits(count);
}

std::string width_text(int bits) {
  return bits == 0 ? "no vector instructions" : cat(bits, "-bit vectors");
}

std::string brief_name(const std::string& name) { return reports::clipped(name, 100); }

class Findings {
 public:
  Findings(const Both<Sighting>& sightings, reports::Explanation& explanation)
      : seen_(sightings),
        parts_{break_down(sightings[0].samples), break_down(sightings[1].samples)},
        is_sampled_(!sightings[0].samples.empty() && !sightings[1].samples.empty()),
        notable_ns_(kNotableShare * std::min(sightings[0].call_ns, sightings[1].call_ns)),
        out_(explanation) {}

  void on_threads() {
    if (!is_sampled_) return;
    out_.counts.push_back({"threads used", parts_[0].threads, parts_[1].threads});
    const auto mean = [&](const char* name, double Breakdown::*ns) {
      out_.counts.push_back(
          {name, parts_[0].*ns / seen_[0].call_ns, parts_[1].*ns / seen_[1].call_ns});
    };
    mean("threads at work, on average", &Breakdown::working_ns);
    mean("threads waiting in OpenMP, on average", &Breakdown::waiting_ns);
    if (parts_[0].threads != parts_[1].threads) {
      say("The candidate works on ", parts_[1].threads,
          parts_[1].threads == 1 ? " thread" : " threads", ", and the baseline on ",
          parts_[0].threads);
    }
  }

  void on_code(const reports::Comparison& comparison) {
    const std::optional<std::string>& before = comparison.baseline.impl;
    const std::optional<std::string>& after = comparison.candidate.impl;
    if (before && after && before != after)
      say("The candidate's implementation is ", *after, ", and the baseline's ", *before);
    const std::optional<Frame>& old_code = parts_[0].hottest;
    const std::optional<Frame>& new_code = parts_[1].hottest;
    if (!old_code || !new_code) return;
    const bool has_options =
        on_options({compiler_options_of(old_code->file), compiler_options_of(new_code->file)});
    const std::optional<int> old_bits = vector_bits_of(*old_code);
    const std::optional<int> new_bits = vector_bits_of(*new_code);
    if (!old_bits || !new_bits || old_bits == new_bits) return;
    const bool is_same = name_of(*old_code) == name_of(*new_code);
    const char* hint = *old_bits * *new_bits == 0
                           ? "; compare their levels of optimisation, since -O1 does not vectorise"
                           : "; compare their instruction sets, as -march sets them";
    say("The candidate's ", brief_name(name_of(*new_code)), " uses ", width_text(*new_bits),
        ", and the baseline's ", is_same ? "" : brief_name(name_of(*old_code)) + " ",
        width_text(*old_bits), is_same && !has_options ? hint : "");
  }

  void on_memory() {
    const Amount allocations = count("allocations", &Sighting::allocations);
    const Amount bytes = count("bytes allocated", &Sighting::allocated_bytes);
    const Amount copied = count("bytes copied by memcpy and memmove", &Sighting::copied_bytes);
    const Amount faults = count("page faults", &Sighting::page_faults);
    count("times that a thread went to sleep", &Sighting::sleeps);
    const bool faults_matter = matters(faults, kPageFaultNs);
    const bool may_cost =
        !is_sampled_ || matters({"", parts_[0].system_ns, parts_[1].system_ns}, 1);
    if (matters(allocations, kAllocationNs) ||
        ((faults_matter || may_cost) && matters(bytes, kCopiedByteNs))) {
      const auto text = [](const std::optional<double>& total,
                           const std::optional<double>& blocks) {
        const std::string number = count_text(blocks.value_or(0));
        return number == "0" ? "nothing"
                             : cat(bytes_text(total.value_or(0)), " in ", number,
                                   number == "1" ? " block" : " blocks");
      };
      say("In each call the candidate allocates ", text(bytes.candidate, allocations.candidate),
          ", and the baseline ", text(bytes.baseline, allocations.baseline));
    }
    if (faults_matter) contrast("has", faults, count_text, " page faults");
    if (matters(copied, kCopiedByteNs)) contrast("copies", copied, bytes_text, "");
    for (Amount& event : side_by_side(seen_[0].events, seen_[1].events))
      out_.counts.push_back(std::move(event));
  }

  void on_functions() {
    if (!is_sampled_) return;
    out_.functions = side_by_side(parts_[0].functions, parts_[1].functions);
    out_.stacks = side_by_side(parts_[0].stacks, parts_[1].stacks);
    size_t named = 0;
    for (const Amount& function : out_.functions) {
      if (function.name == kWaiting || !matters(function, 1) || named++ >= kMostNamedFunctions)
        continue;
      const auto text = [](const std::optional<double>& ns) {
        return ns > 0 ? duration_text(ns.value_or(0)) : "no time";
      };
      say(brief_name(function.name), " takes ", text(function.candidate), " in the candidate, and ",
          text(function.baseline), " in the baseline");
    }
  }

 private:
  void say(const auto&... parts) { out_.findings.push_back(cat(parts...)); }

  void contrast(const char* verb, const Amount& amount, std::string (*spell)(double),
                const char* unit) {
    say("In each call the candidate ", verb, " ", spell(amount.candidate.value_or(0)), unit,
        ", and the baseline ", spell(amount.baseline.value_or(0)));
  }

  Amount count(const char* name, auto Sighting::*figure) {
    Amount amount{name, seen_[0].*figure, seen_[1].*figure};
    if (amount.baseline || amount.candidate) out_.counts.push_back(amount);
    return amount;
  }

  bool matters(const Amount& amount, double ns_each) const {
    return amount.baseline && amount.candidate && std::abs(amount.change()) * ns_each > notable_ns_;
  }

  /// Returns whether both sides' options are known.
  bool on_options(const Both<std::set<std::string>>& options) {
    if (options[0].empty() || options[1].empty()) return false;
    const auto own = [&](size_t side) {
      std::vector<std::string> words;
      std::ranges::set_difference(options.at(side), options.at(1 - side),
                                  std::back_inserter(words));
      return words.empty() ? "without" : "with " + reports::clipped(join(words, " "), 200);
    };
    if (options[0] != options[1])
      say("The compiler's options differ: the candidate was built ", own(1), ", and the baseline ",
          own(0));
    return true;
  }

  const Both<Sighting>& seen_;
  Both<Breakdown> parts_;
  bool is_sampled_;
  double notable_ns_;
  reports::Explanation& out_;
};

}  // namespace

void explain_sightings(const Both<Sighting>& sightings, const reports::Comparison& comparison,
                       reports::Explanation& explanation) {
  Findings findings(sightings, explanation);
  findings.on_threads();
  findings.on_code(comparison);
  findings.on_memory();
  findings.on_functions();
}

}  // namespace opperf::bench
