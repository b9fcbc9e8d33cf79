#include "bench/measure/schedule.h"

#include <algorithm>

#include "bench/worker/sampler.h"

namespace opperf::bench {
namespace {

/// After the other side's turn, operands of some megabytes are back in the last-level cache only
/// with the fourth call. The second takes up to twice as long.
constexpr int64_t kSettling = 3;
/// In a longer call, refilling that cache is a small part.
constexpr double kShortCallNs = 2e6;

/// The machine's speed changes from one millisecond to the next, so short turns pair best.
std::pair<int, worker::Turn> turns_for(double call_ns, bool is_cold) {
  if (call_ns > 1e8) return {2, {0, 1, false}};
  if (is_cold) return {4, {0, 1, false}};
  if (call_ns > 1e7) return {4, {0, 1, true}};
  if (call_ns > 1e6) return {6, {0, 1, true}};
  return {8, {250e-6, 3, true}};
}

}  // namespace

Schedule schedule_for(const Both<double>& call_ns, bool is_cold, bool is_on_gpu) {
  const auto [fastest, slowest] = std::ranges::minmax(call_ns);
  const auto [turns, turn] = turns_for(slowest, is_cold);
  Schedule schedule = {turns, {{{turn}, {turn}}}};
  if (is_cold || is_on_gpu || fastest > kShortCallNs) return schedule;
  for (size_t side = 0; side < call_ns.size(); ++side) {
    // Sides of similar speed must be treated alike.
    if (call_ns.at(side) > 2 * kShortCallNs) continue;
    const double settling_seconds = 1e-9 * kSettling * worker::kCpuBatch.turn_ns;
    schedule.sides.at(side) = {
        {turn.seconds + settling_seconds, turn.least_samples + kSettling, true}, kSettling};
  }
  return schedule;
}

}  // namespace opperf::bench
