// What the subcommands share.
#pragma once

#include <string>

#include "bench/problem/selection.h"
#include "reports/result.h"
#include "tools/cli/commands.h"

namespace opperf::tools {

/// Prints `opperf: <message>` on standard error.
void say(const std::string& message);
/// Writes to standard output, and throws if that fails.
void print(const std::string& text);

/// Throws if `write_output` could not work, or would replace a file without `--force`.
void require_writable(const OutputArguments& output);
/// Renders the run, to the file or else to standard output.
void write_output(const OutputArguments& output, const reports::Run& run);

bench::Selection selection_of(const SelectionArguments& arguments);

}  // namespace opperf::tools
