// Phrases about a declaration, which `describe` and the operator reference share.
#pragma once

#include <string>
#include <vector>

#include "runtime/operator.h"

namespace opperf::tools {

/// Such as `optional` and `updated in place`.
std::vector<std::string> traits_of(const InputSpec& input);
/// The type, the range and the default.
std::vector<std::string> traits_of(const ParamSpec& spec, const ParamSchema& schema);
std::string outputs_text(const OpDef& op);

}  // namespace opperf::tools
