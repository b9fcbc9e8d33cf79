#include "bench/measure/schedule.h"

#include <algorithm>

namespace opperf::bench {
namespace {

/// After the other side's turn, operands of some megabytes are back in the last-level cache only
/// when they have been gone over four times. Renewing them and calling the kernel are one each.
constexpr int64_t kSettling = 2;
/// In a longer call, refilling that cache is a small part.
constexpr double kCacheBoundCallNs = 2e6;
/// A shorter call goes on getting faster for some dozens of calls, and its turns cost little.
constexpr double kTinyCallNs = 30'000;

/// The turns, and the samples in each. The machine's speed changes from one millisecond to the
/// next, so short turns pair best. Extra work on every tenth call needs ten calls to show.
std::pair<int, int64_t> turns_for(double call_ns, bool is_cold, int effort) {
  if (effort == 0) {
    if (call_ns > kCacheBoundCallNs || is_cold) return {2, 1};
    return call_ns > 1e5 ? std::pair(2, 3) : std::pair(call_ns > kTinyCallNs ? 2 : 4, 10);
  }
  if (call_ns > 1e8 || is_cold) return {effort > 1 ? 10 : 4, 1};
  if (call_ns > kCacheBoundCallNs) return {effort > 2 ? 20 : 10, 1};
  if (call_ns > 1e5) return effort > 1 ? std::pair(2 * effort, 10) : std::pair(4, 5);
  return {effort * (call_ns > kTinyCallNs ? 6 : 12), 10};
}

}  // namespace

Schedule schedule_for(const Both<double>& call_ns, bool is_cold, bool is_on_gpu, int effort) {
  const auto [fastest, slowest] = std::ranges::minmax(call_ns);
  const auto [turns, samples] = turns_for(slowest, is_cold, effort);
  Schedule schedule{turns, {}, slowest > 1e8 ? 0 : (slowest > kTinyCallNs || is_cold ? 1 : 40)};
  if (effort == 0) schedule.offsets = 2;
  for (size_t side = 0; side < call_ns.size(); ++side) {
    // Sides of similar speed must be treated alike.
    const bool settles =
        !is_cold && fastest <= kCacheBoundCallNs && call_ns.at(side) <= 2 * kCacheBoundCallNs;
    schedule.sides.at(side) = {settles ? (is_on_gpu ? 1 : kSettling) : 0, samples};
  }
  return schedule;
}

}  // namespace opperf::bench
