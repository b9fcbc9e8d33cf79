// The program's exit codes, which a stored decision also holds. docs/usage.md lists them.
#pragma once

namespace opperf {

inline constexpr int kExitDone = 0;
inline constexpr int kExitRegressed = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitFault = 3;
inline constexpr int kExitUndecided = 4;

}  // namespace opperf
