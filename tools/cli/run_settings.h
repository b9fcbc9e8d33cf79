// Turns the typed options into checked values. Errors name the option.
#pragma once

#include <vector>

#include "bench/measure/trial.h"
#include "bench/problem/case_list.h"
#include "bench/verdict/policy.h"
#include "tools/cli/commands.h"

namespace opperf::tools {

bench::Suite suite_of(const RunArguments& arguments);
/// Without names, it takes the operators that any libraries among the sides export.
bench::CaseQuery query_of(const RunArguments& arguments, const std::vector<bench::Side>& sides);
bench::RunOptions options_of(const RunArguments& arguments, const bench::Suite& suite);
std::optional<bench::Passes> passes_of(const RunArguments& arguments);
std::vector<bench::CacheState> caches_of(const RunArguments& arguments);
/// The bytes of `--shrink`, or 0.
double shrink_of(const RunArguments& arguments);
/// Each side of `--provider` once.
std::vector<bench::SideRequest> providers_of(const RunArguments& arguments);
/// Without any, it opens the runtime.
std::vector<bench::Side> open_providers(const RunArguments& arguments,
                                        std::vector<bench::SideRequest> requests,
                                        const std::optional<bench::ProblemSetting>& problems = {});
std::vector<int> thread_counts_of(const std::vector<std::string>& texts);
bench::Policy policy_of(const PolicyArguments& arguments);

/// The options that decide what a figure means, as they are stored with the results.
reports::TextMap settings_of(const bench::RunOptions& options);

}  // namespace opperf::tools
