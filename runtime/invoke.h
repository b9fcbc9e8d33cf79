// Imperative calls: by name, with string parameters.
#pragma once

#include <string_view>
#include <vector>

#include "runtime/array.h"
#include "runtime/execute.h"

namespace opperf {

/// Runs an operator, and records the call if autograd is recording. Results go to `outputs` if
/// there are any, which may be inputs too, and else to new arrays. Returns the visible outputs.
///
/// Bad parameters, shapes and dtypes throw at once. An error in a kernel is raised by the next wait
/// on its outputs.
std::vector<Array> invoke(std::string_view name, const std::vector<Array>& inputs,
                          const ParamStrings& params = {}, const std::vector<Array>& outputs = {});
std::vector<Array> invoke(const OpDef& op, const std::vector<Array>& inputs,
                          const ParamStrings& params = {}, const std::vector<Array>& outputs = {});

/// As `invoke`, for callers that count nanoseconds. A null member of `outputs` is allocated.
std::vector<Array> invoke_on(const OpDef& op, std::span<const Array> inputs,
                             const ParamStrings& params, std::span<const Array> outputs);

/// Parses and infers once, for a call that `execute` will repeat. `result` is as for `make_plan`.
PlanPtr plan_call(const OpDef& op, std::span<const Array> inputs, const ParamStrings& params = {},
                  const PartialType& result = {});

}  // namespace opperf
