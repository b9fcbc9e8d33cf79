// Counts the false alarms of gates that are resampled from the pairs of real ones, which must have
// compared equal sides. gate_calibration.py runs it.
//
//     gate_resampling GATES RESULT.json ...
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "bench/verdict/policy.h"
#include "bench/verdict/verdicts.h"
#include "reports/stored.h"
#include "runtime/error.h"
#include "runtime/parse.h"

namespace opperf::bench {
namespace {

/// The passes of one gate.
struct Recording {
  std::vector<const std::vector<double>*> ratios;
  std::vector<double> thresholds;
  VerdictRules rules;

  void add(const reports::Comparison& comparison, const std::vector<double>& pairs) {
    const Policy policy;
    ratios.push_back(&pairs);
    thresholds.push_back(std::log1p(policy.threshold_percent / 100));
    rules.doubts.push_back(policy.doubt_for(comparison.baseline.median_ns.value_or(0)));
  }
};

class Resampler : public PairSource {
 public:
  Resampler(const Recording& recording, uint64_t seed) : recording_(recording), random_(seed) {}

  std::vector<std::optional<double>> measure_pair(const std::vector<size_t>& items) override {
    std::vector<std::optional<double>> figures;
    figures.reserve(items.size());
    for (const size_t item : items) {
      const std::vector<double>& ratios = *recording_.ratios[item];
      figures.emplace_back(std::log(ratios[random_() % ratios.size()]));
    }
    return figures;
  }
  bool has_time(double /*share*/) override { return true; }

 private:
  const Recording& recording_;
  std::mt19937_64 random_;
};

/// Returns whether at most one gate in a thousand blamed a pass.
bool count_alarms(const char* source, const std::vector<Recording>& recordings, int64_t gates) {
  int64_t alarms = 0;
  for (int64_t gate = 0; gate < gates; ++gate) {
    const Recording& recording = recordings[gate % recordings.size()];
    Resampler resampler(recording, gate);
    const std::vector<Finding> findings =
        find_verdicts(recording.thresholds, recording.rules, resampler);
    if (std::ranges::count(findings, reports::Verdict::regressed, &Finding::verdict) > 0) ++alarms;
  }
  fmt::print("false alarms in {} gates resampled from {}: {}\n", gates, source, alarms);
  return 1000 * alarms <= gates;
}

bool resample(int64_t gates, const std::vector<std::string>& paths) {
  std::vector<reports::Run> runs;
  runs.reserve(paths.size());
  for (const std::string& path : paths) runs.push_back(reports::read_stored(path));
  // One gate's pairs share what its two builds differ by. All gates' pairs have the longer tails.
  std::vector<Recording> apart;
  std::vector<Recording> pooled(1);
  std::map<std::string, std::vector<double>> pools;
  for (const reports::Run& run : runs) {
    Recording& recording = apart.emplace_back();
    for (const reports::Comparison& comparison : run.comparisons) {
      if (!comparison.pair_ratios) continue;
      const std::vector<double>& ratios = *comparison.pair_ratios;
      recording.add(comparison, ratios);
      std::vector<double>& pool = pools[comparison.id + comparison.pass];
      if (pool.empty()) pooled[0].add(comparison, pool);
      pool.insert(pool.end(), ratios.begin(), ratios.end());
    }
  }
  if (pools.empty()) fail("these results hold no pairs");
  count_alarms("one gate's pairs each", apart, gates);
  // That count takes the chance errors of a few pairs for real. It shows alone on gates whose pairs
  // were dealt out at random, between which no difference of builds is left.
  std::mt19937_64 random(0);
  std::map<std::string, std::vector<double>> decks = pools;
  for (auto& [pass, deck] : decks) std::ranges::shuffle(deck, random);
  for (reports::Run& run : runs) {
    for (reports::Comparison& comparison : run.comparisons) {
      if (!comparison.pair_ratios) continue;
      std::vector<double>& deck = decks[comparison.id + comparison.pass];
      for (double& ratio : *comparison.pair_ratios) {
        ratio = deck.back();
        deck.pop_back();
      }
    }
  }
  count_alarms("one gate's pairs each, after dealing them out anew", apart, gates);
  return count_alarms("all gates' pairs", pooled, gates);
}

}  // namespace
}  // namespace opperf::bench

int main(int count, char** arguments) {
  try {
    if (count < 3) opperf::fail("usage: gate_resampling GATES RESULT.json ...");
    const int64_t gates = opperf::parse_integer(arguments[1]);
    return opperf::bench::resample(gates, {arguments + 2, arguments + count}) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
