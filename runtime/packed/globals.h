// The process's table of packed functions by name.
#pragma once

#include "runtime/packed/value.h"

namespace opperf::packed {

/// Null if there is none.
Function find_global(std::string_view name);
/// A null function removes the name. Throws if the name is taken, unless `replace` is set.
void set_global(const std::string& name, Function function, bool replace = false);
std::vector<std::string> global_names();

/// For the library's own functions: `const bool kAdded = add_built_in("name", function);`.
bool add_built_in(const std::string& name, Value (*function)(Args));

}  // namespace opperf::packed
