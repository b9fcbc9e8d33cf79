#pragma once

#include <string>

namespace opperf::bench {

/// The body of a worker whose kernels are those of a plug-in, or of a library that TVM compiled.
int serve_library(const std::string& path, bool is_tvm, bool takes_problems);

}  // namespace opperf::bench
