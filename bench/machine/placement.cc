#include <algorithm>
#include <cmath>

#include "bench/machine/ceilings.h"
#include "bench/side/providers.h"
#include "reports/units.h"
#include "runtime/tensor.h"
#include "runtime/text.h"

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

/// Between two measured sizes it follows the logarithm of the size.
double rate_for(const reports::Ceilings& ceilings, int64_t bytes) {
  const reports::SizedRate* below = nullptr;
  for (const reports::MemoryLevel& level : ceilings.memory) {
    for (const reports::SizedRate& above : level.by_size) {
      if (above.bytes >= bytes) {
        if (below == nullptr) return above.gb_per_s;
        const auto from = static_cast<double>(below->bytes);
        return std::lerp(below->gb_per_s, above.gb_per_s,
                         std::log(static_cast<double>(bytes) / from) /
                             std::log(static_cast<double>(above.bytes) / from));
      }
      below = &above;
    }
  }
  return level_for(ceilings, bytes).gb_per_s;
}

/// Up to this many FLOPs for each byte, they may be those of functions such as exp, which a kernel
/// may skip or look up.
constexpr double kFunctionsIntensity = 32;

/// A rate this many times the ceiling is not that of the work. Below that, the ceiling may have
/// been measured on a busy machine, or an algorithm may need fewer operations than are counted.
constexpr double kImpossibleShare = 4;

/// Takes the time away if it would mislead, and returns whether it has.
bool rules_out(const Limit& limit, double median_ns, reports::PassResult& pass) {
  if (limit.ns <= kImpossibleShare * median_ns) return false;
  pass.status = reports::Status::error;
  pass.reason = cat("its time of ", reports::duration_text(median_ns), " is ",
                    reports::three_digits(limit.ns / median_ns), " times as fast as the machine's ",
                    limit.ceiling,
                    " ceiling allows, so the calls cannot be doing their work; if they "
                    "are, they use more threads than they were given, or the ceilings need opperf "
                    "machine --refresh");
  pass.timing.reset();
  return true;
}

int64_t cold_bytes(const reports::CaseResult& result) {
  int64_t bytes = 0;
  for (const reports::TensorInfo& input : result.inputs) {
    if (input.cold == true) bytes += Shape(input.shape).size() * size_of(parse_dtype(input.dtype));
  }
  return bytes;
}

void place(const reports::Ceilings& ceilings, const reports::CaseResult& result,
           reports::PassResult& pass) {
  if (!pass.timing || !pass.bytes || !pass.flops || ceilings.memory.empty()) return;
  const double median_ns = pass.timing->median_ns;
  const int64_t bytes = working_set(pass, *pass.bytes);
  const reports::MemoryLevel& level =
      result.cache == "cold" ? ceilings.memory.back() : level_for(ceilings, bytes);
  const double gb_per_s = result.cache == "cold" ? level.gb_per_s : rate_for(ceilings, bytes);
  std::vector<Limit> limits = {{"memory", level.name, static_cast<double>(bytes) / gb_per_s}};
  if (const auto rate = ceilings.gflop_per_s.find(result.dtype); rate != ceilings.gflop_per_s.end())
    limits.push_back({"compute", result.dtype, *pass.flops / rate->second});
  // A cache still serves a good part of operands that are somewhat larger than it is.
  const reports::MemoryLevel& near =
      result.cache == "cold" ? level : level_for(ceilings, bytes / 4);
  // A problem's counts are those of its reference, and a better way may need far less.
  const bool is_least = !result.problem;
  if (is_least &&
      rules_out({"memory", near.name, static_cast<double>(bytes) / near.gb_per_s}, median_ns, pass))
    return;
  // Narrower dtypes may have matrix units that our probes do not reach.
  const bool is_wide = result.dtype == "float32" || result.dtype == "float64";
  const bool is_dense = *pass.flops > kFunctionsIntensity * static_cast<double>(bytes);
  if (is_least && is_wide && is_dense && limits.size() > 1 && rules_out(limits[1], median_ns, pass))
    return;
  const reports::MemoryLevel& main = ceilings.memory.back();
  limits.push_back({"memory", main.name,
                    static_cast<double>(std::min(bytes, cold_bytes(result))) / main.gb_per_s});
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
