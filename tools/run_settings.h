// Turns the typed options of `run` and `verify` into checked values. Errors name the option.
#pragma once

#include <vector>

#include "bench/case_list.h"
#include "bench/runner.h"
#include "tools/commands.h"

namespace opperf::tools {

bench::Suite suite_of(const RunArguments& arguments);
bench::CaseQuery query_of(const RunArguments& arguments);
bench::RunOptions options_of(const RunArguments& arguments, const bench::Suite& suite);
std::vector<int> thread_counts_of(const RunArguments& arguments);

/// The options that decide what a figure means, as they are stored with the results.
reports::TextMap settings_of(const bench::RunOptions& options);

}  // namespace opperf::tools
