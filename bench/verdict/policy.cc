#include "bench/verdict/policy.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>

#include "runtime/registry.h"

namespace opperf::bench {
namespace {

using reports::Comparison;

/// Whether `pattern` is, or matches, any name of the operator.
bool names_operator(const std::string& pattern, const std::string& name) {
  if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) return true;
  const OpDef* op = Registry::global().find(name);
  return op != nullptr &&
         (Registry::global().find(pattern) == op ||
          std::count(op->familiar_names.begin(), op->familiar_names.end(), pattern) > 0);
}

}  // namespace

bool Match::fits(const Comparison& comparison) const {
  return (op.empty() || names_operator(op, comparison.op)) &&
         (category.empty() || lower(category) == lower(comparison.category)) &&
         (id.empty() || id == comparison.id ||
          fnmatch(id.c_str(), comparison.id.c_str(), 0) == 0) &&
         (pass.empty() || pass == comparison.pass);
}

double Policy::doubt_for(double call_ns) const {
  return std::log1p(placement_ns / std::max(call_ns, 1.0));
}

double Policy::threshold_for(const Comparison& comparison) const {
  const auto rule = std::find_if(rules.rbegin(), rules.rend(),
                                 [&](const Rule& r) { return r.match.fits(comparison); });
  return rule == rules.rend() ? threshold_percent : rule->threshold_percent;
}

}  // namespace opperf::bench
