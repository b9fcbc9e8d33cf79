// Places results against the best rates that this machine reaches. docs/machine.md has the method.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "reports/result.h"
#include "runtime/device.h"

namespace opperf::bench {

/// The device's ceilings: the cached ones, or else measured now, which takes a second or two. There
/// are none if the machine is too busy to measure them, and `tell` is then given the reason.
/// Throws only `Interrupted`.
std::optional<reports::Ceilings> ceilings_for(
    Device device, int threads, const std::function<void(const std::string&)>& tell = {});

/// Sets `bound`, `ceiling`, `of_ceiling` and `above_ceiling` of each timed pass, unless the
/// ceilings are those of another context or thread count. A time that they rule out by far becomes
/// an `error`.
void place_against(const reports::Ceilings& ceilings, reports::CaseResult& result);

}  // namespace opperf::bench
