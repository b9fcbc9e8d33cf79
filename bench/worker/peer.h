// The C interface of libopperf_worker.so, for a provider that is written in Python.
// python/opperf_peer/channel.py is its user, and docs/providers.md describes the sides.
#pragma once

#include <cstdint>

extern "C" {

/// The methods of `worker::Provider`, `worker::Workload` and `worker::GpuTimer`.
///
/// Each returns a `worker::Reply::Status`. Unless that is `ok`, it gives the reason to
/// `opperf_peer_say`. `set` numbers the workloads of the case, and a tensor is named by its
/// `worker::Group` and its slot's position. `void*` is a Python object, unless it is named `bytes`.
struct OpperfPeer {
  /// Says a reply of the protocol that holds the description.
  int (*describe)();
  /// Says the answer.
  int (*survey)(const char* question);
  /// Gets a request of the protocol that holds the case. Says `remembers` for
  /// `Workload::may_remember_forward`.
  int (*prepare)(int set, const char* request);
  int (*release)(int set);
  int (*load)(int set, int group, int64_t position, const void* bytes);
  int (*store)(int set, int group, int64_t position, void* bytes);
  /// Gives the address and the number of bytes, or leaves them 0.
  int (*memory)(int set, int group, int64_t position, int64_t* span);
  int (*stored_elements)(int set, int group, int64_t position, int64_t* count);
  int (*reseed)(int set, uint64_t seed);
  /// Says the name of the implementation, and on a second line any note. Gives the time that
  /// compiling took.
  int (*evaluate)(int set, int backward, double* compile_ns);
  int (*begin_timing)(int set, int backward);
  /// Gives the object to call, and keeps it alive. The library calls it and reads the clock, so
  /// that no Python code stands between the two.
  int (*arm)(int set, int backward, int runs_forward, void** call);
  /// Hands over what that call returned, or else the exception that it raised.
  int (*collect)(int set, void* results);
  int (*raised)(void* exception);

  /// Holds the stream for that long, if at all, and records the first event.
  int (*gpu_start)(double hold_ns);
  /// Records the second and waits for it. Gives the time between, and 1 if the hold had ended.
  int (*gpu_stop)(double* span);
  int (*gpu_synchronize)();
  int (*gpu_empty_cache)();
};

/// As `worker::serve`. The caller holds the interpreter's lock. `size` is that of the struct, which
/// tells a caller of another version.
int opperf_peer_serve(const OpperfPeer* peer, int64_t size);

/// Gives the text of the callback that is running. It is copied.
void opperf_peer_say(const char* text);
}
