// What the subcommands share.
#pragma once

#include <string>

#include "bench/selection.h"
#include "tools/commands.h"

namespace opperf::tools {

/// Prints `opperf: <message>` on standard error.
void say(const std::string& message);
/// Writes to standard output, and throws if that fails.
void print(const std::string& text);

bench::Selection selection_of(const SelectionArguments& arguments);

}  // namespace opperf::tools
