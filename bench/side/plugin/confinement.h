// The CPUs and the memory that outside code gets in a worker.
#pragma once

#include <cstdint>

namespace opperf::bench {

/// OpenMP pins the main thread as it loads, and threads that a library starts would inherit that
/// one CPU. This gives the calling thread all of the worker's CPUs again.
void unpin_main_thread();
/// Moves it to the CPU that OpenMP chose, without pinning it, so that it does not start a batch on
/// the CPU of one of OpenMP's other threads.
void return_to_first_cpu();
/// Sets how much memory the worker may hold from now on, for a case with that many bytes of
/// tensors. Linux ignores the limit, which is RLIMIT_RSS; the harness enforces it.
void bound_memory(int64_t tensor_bytes);

}  // namespace opperf::bench
