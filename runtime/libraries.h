// Facts about the libraries behind the kernels, for a result's environment.
#pragma once

#include <functional>
#include <map>
#include <string>

namespace opperf {

/// Returns true, so that a static initialiser beside the code that uses a library can call it.
bool add_library(const std::string& name, std::function<std::string()> version);
std::map<std::string, std::string> library_versions();

}  // namespace opperf
