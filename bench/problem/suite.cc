#include "bench/problem/suite.h"

#include <algorithm>

#include "bench/problem/declarations.h"

namespace opperf::bench {
namespace {

/// Each request that leaves the parameter open, with all of its timed values or the first.
std::vector<CaseRequest> crossed(const std::vector<CaseRequest>& requests, const ParamSpec& spec,
                                 bool with_all) {
  std::vector<CaseRequest> results;
  for (const CaseRequest& request : requests) {
    const bool implied = (spec.name == request.op->count_param && request.counts_inputs()) ||
                         (spec.name == request.op->dtype_param && request.dtype);
    if (spec.timed_values.empty() || request.has_param(spec.name) || implied) {
      results.push_back(request);
      continue;
    }
    for (const std::string& value : spec.timed_values) {
      results.emplace_back(request).params.emplace_back(spec.name, value);
      if (!with_all) break;
    }
  }
  return results;
}

}  // namespace

void require_few_cases(size_t count) {
  constexpr size_t kMostCases = 200'000;
  if (count > kMostCases) fail("there are more than ", kMostCases, " cases, which is the limit");
}

CaseRequest for_operator(CaseRequest entry, const OpDef& op) {
  entry.op = &op;
  if (op.inputs.empty() && entry.inputs.size() == 1 && entry.inputs[0].name.empty()) {
    entry.params.emplace_back("shape", to_text(entry.inputs[0].shape));
    entry.inputs.clear();
  }
  return entry;
}

bool Suite::lists(const OpDef& op) const {
  return std::any_of(cases.begin(), cases.end(),
                     [&](const CaseRequest& listed) { return listed.op == &op; });
}

std::vector<CaseRequest> Suite::requests_for(const OpDef& op) const {
  const bool replaced = std::any_of(cases.begin(), cases.end(), [&](const CaseRequest& listed) {
    return listed.op == &op && !listed.is_overhead && !listed.has_sparsity();
  });
  std::vector<CaseRequest> requests;
  if (declaration_of(op) != nullptr && !replaced) {
    std::vector<CaseRequest> settings = {{&op}};
    for (const ParamSpec& spec : op.params.specs())
      settings = crossed(settings, spec, sweep_params);
    for (const CaseRequest& setting : settings) {
      for (CaseRequest& request : at_declared_sizes(setting))
        requests.push_back(std::move(request));
    }
  } else if (const auto sizes = shapes.find(op.shape_class); !replaced && sizes != shapes.end()) {
    for (const CaseRequest& entry : sizes->second) requests.push_back(for_operator(entry, op));
    for (const ParamSpec& spec : op.params.specs())
      requests = crossed(requests, spec, sweep_params);
  }
  std::copy_if(cases.begin(), cases.end(), std::back_inserter(requests),
               [&](const CaseRequest& listed) { return listed.op == &op; });
  // So that --dtype can override it.
  for (CaseRequest& request : requests) request.lift_dtype_param();
  return requests;
}

}  // namespace opperf::bench
