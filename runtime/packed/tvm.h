// TVM's modules and functions as ours. Values and errors are converted in both directions.
#pragma once

#include "runtime/packed/value.h"

namespace opperf::packed::tvm {

Module load_module(const std::string& path);

}  // namespace opperf::packed::tvm
