// Keeps a worker that runs wild from filling the machine's memory.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

namespace opperf::bench {

/// 0 if the system does not tell.
int64_t resident_bytes(pid_t process);
/// A complaint, if the process holds more than its RLIMIT_RSS. Unlike the limits that Linux
/// enforces, that one leaves address space alone, of which CUDA and thread pools reserve much.
std::optional<std::string> find_excess_memory(pid_t process);
/// Frees all but the end of a long log, which lies in memory.
void forget_old_output(int log);

}  // namespace opperf::bench
