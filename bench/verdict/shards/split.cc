#include "bench/verdict/shards/split.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

#include "bench/operands/inputs.h"

namespace opperf::bench {
namespace {

/// Whole ticks, so that an estimate's last bits, which fused multiply-adds change, break no tie.
int64_t ticks_of(double seconds) { return 1 + std::llround(4096 * std::min(seconds, 1e6)); }

/// The costliest case first, each to the shard that has the least so far.
std::vector<int> owners_of(const std::vector<WeighedCase>& cases, int count) {
  std::vector<int64_t> ticks(cases.size());
  for (size_t i = 0; i < cases.size(); ++i) ticks[i] = ticks_of(cases[i].seconds);
  std::vector<size_t> order(cases.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return ticks[a] > ticks[b]; });
  using Load = std::pair<int64_t, int>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (int index = 0; index < count; ++index) loads.emplace(0, index);
  std::vector<int> owners(cases.size());
  for (const size_t i : order) {
    const auto [load, index] = loads.top();
    loads.pop();
    loads.emplace(load + ticks[i], index);
    owners[i] = index;
  }
  return owners;
}

std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

}  // namespace

reports::Shard make_shard(const std::vector<WeighedCase>& cases, ShardPlace place,
                          std::string_view options) {
  reports::Shard shard{.index = place.index,
                       .count = place.count,
                       .suite_cases = std::ssize(cases),
                       .host = host_name()};
  const std::vector<int> owners = owners_of(cases, place.count);
  uint64_t plan = derive_seed(place.count, options);
  for (size_t i = 0; i < cases.size(); ++i) {
    plan = derive_seed(plan, fmt::format("\n{} {}", owners[i], cases[i].id));
    if (owners[i] == place.index)
      shard.cases.push_back({std::string(cases[i].id), static_cast<int64_t>(i)});
  }
  shard.plan = fmt::format("{:016x}", plan);
  return shard;
}

}  // namespace opperf::bench
