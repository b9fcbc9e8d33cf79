#include <algorithm>
#include <cmath>

#include "bench/machine/ceilings.h"
#include "bench/side/providers.h"

namespace opperf::bench {
namespace {

/// The time that one resource alone would need.
struct Limit {
  std::string bound;
  std::string ceiling;
  double ns;
};

/// The distinct bytes that a call touches, which are also those that it must move. `bytes` counts
/// an updated input twice, but it costs what an output does, whose lines are fetched before they
/// are written. The operands include what a gather leaves out.
int64_t working_set(const reports::PassResult& pass, int64_t bytes) {
  return pass.memory ? std::min(bytes, pass.memory->input_bytes + pass.memory->output_bytes)
                     : bytes;
}

const reports::MemoryLevel& level_for(const reports::Ceilings& ceilings, int64_t bytes) {
  for (const reports::MemoryLevel& level : ceilings.memory) {
    if (bytes <= level.capacity_bytes.value_or(0)) return level;
  }
  return ceilings.memory.back();
}

void place(const reports::Ceilings& ceilings, const reports::CaseResult& result,
           reports::PassResult& pass) {
  if (!pass.timing || !pass.bytes || !pass.flops || ceilings.memory.empty()) return;
  const double median_ns = pass.timing->median_ns;
  const int64_t bytes = working_set(pass, *pass.bytes);
  const reports::MemoryLevel& level =
      result.cache == "cold" ? ceilings.memory.back() : level_for(ceilings, bytes);
  std::vector<Limit> limits = {{"memory", level.name, static_cast<double>(bytes) / level.gb_per_s}};
  if (const auto rate = ceilings.gflop_per_s.find(result.dtype); rate != ceilings.gflop_per_s.end())
    limits.push_back({"compute", result.dtype, *pass.flops / rate->second});
  // The empty call is our runtime's. A provider that is quicker does not pay for it.
  if (result.provider == kNativeProvider || median_ns >= ceilings.call_ns)
    limits.push_back({"overhead", "call", ceilings.call_ns});
  const Limit& slowest = *std::max_element(
      limits.begin(), limits.end(), [](const Limit& a, const Limit& b) { return a.ns < b.ns; });
  const double share = std::round(slowest.ns / median_ns * 1e6) / 1e6;
  if (!std::isfinite(share) || slowest.ns <= 0) return;
  pass.bound = slowest.bound;
  pass.ceiling = slowest.ceiling;
  pass.of_ceiling = share > 0 ? share : slowest.ns / median_ns;
  pass.above_ceiling = share > 1;
}

}  // namespace

void place_against(const reports::Ceilings& ceilings, reports::CaseResult& result) {
  if (ceilings.ctx != result.ctx || ceilings.threads != result.threads) return;
  place(ceilings, result, result.forward);
  place(ceilings, result, result.backward);
}

}  // namespace opperf::bench
