#include "bench/suite.h"

#include <algorithm>

namespace opperf::bench {

bool Suite::lists(const OpDef& op) const {
  return std::any_of(cases.begin(), cases.end(),
                     [&](const CaseRequest& listed) { return listed.op == &op; });
}

std::vector<CaseRequest> Suite::requests_for(const OpDef& op) const {
  std::vector<CaseRequest> requests;
  std::copy_if(cases.begin(), cases.end(), std::back_inserter(requests),
               [&](const CaseRequest& listed) { return listed.op == &op; });
  const auto sizes = shapes.find(op.shape_class);
  if (!requests.empty() || sizes == shapes.end()) return requests;

  requests = sizes->second;
  for (size_t i = 0; i < requests.size(); ++i) {
    requests[i].op = &op;
    requests[i].entry = i;
  }
  for (const ParamSpec& spec : op.params.specs()) {
    std::vector<CaseRequest> crossed;
    for (const CaseRequest& request : requests) {
      const bool counted = spec.name == op.count_param && request.shapes.size() > 1;
      if (spec.timed_values.empty() || request.has_param(spec.name) || counted) {
        crossed.push_back(request);
        continue;
      }
      for (const std::string& value : spec.timed_values) {
        crossed.emplace_back(request).params.emplace_back(spec.name, value);
        if (!sweep_params) break;
      }
    }
    requests = std::move(crossed);
  }
  return requests;
}

}  // namespace opperf::bench
