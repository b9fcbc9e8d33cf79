// Operators that a plug-in declares itself; docs/plugins.md describes the text.
#pragma once

#include <string>

#include "bench/problem/case.h"

namespace opperf::bench {

struct Declaration;

/// Adds them to the registry. The text may be empty. An operator may be declared again with the
/// same arguments; its sizes, FLOPs and tolerance then stay as they were.
void declare_operators(const std::string& declarations);
/// Null for an operator that is built in.
const Declaration* declaration_of(const OpDef& op);
/// Its `rtol` and `atol`, as far as it gives them.
std::pair<std::optional<double>, std::optional<double>> declared_tolerance(const OpDef& op);
/// A copy of the request, which has only parameters, for each size that the operator declares.
std::vector<CaseRequest> at_declared_sizes(const CaseRequest& request);

}  // namespace opperf::bench
