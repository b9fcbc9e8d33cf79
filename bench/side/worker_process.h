#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "bench/operands/shared_memory.h"
#include "bench/worker/protocol.h"
#include "reports/result.h"
#include "runtime/error.h"

namespace opperf::bench {

/// Ends a pass, or a whole case, with a status other than `ok`.
class Fault : public Error {
 public:
  Fault(reports::Status status, const std::string& reason) : Error(reason), status_(status) {}
  reports::Status status() const { return status_; }

 private:
  reports::Status status_;
};

/// The time that a case may spend waiting for a worker, over all its requests.
struct TimeLimit {
  double seconds;
  double spent = 0;
};

/// How to start a worker.
struct Launch {
  std::string program = "/proc/self/exe";
  std::vector<std::string> arguments;  ///< from the program's own name on
  /// `KEY=VALUE`. They replace inherited ones, and a later one replaces an earlier.
  std::vector<std::string> variables;
  std::vector<int> cpus;  ///< none means all that the harness was given

  /// This program, serving one of its providers.
  static Launch of(const std::string& provider, std::vector<std::string> variables = {}) {
    return {.arguments = {"opperf", "worker", provider}, .variables = std::move(variables)};
  }
};

/// A child process that serves a provider. It dies with this object, and with this process however
/// that ends. Its standard output and error are kept apart, and quoted if it dies.
class WorkerProcess {
 public:
  /// Create it on a thread that outlives it.
  WorkerProcess(const Launch& launch, const SharedMemory& memory);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  /// Returns the reply if it is `ok`; else throws `Fault`, or `Interrupted`.
  worker::Reply ask(const worker::Request& request, TimeLimit& limit);
  /// Stops the worker and whatever it started, until the next `ask`, so that its idle threads
  /// cannot spin.
  void suspend();
  /// Lets it end by itself, as a profiler around it must. Returns what it has printed.
  std::string dismiss();
  /// The time that its threads have spent waiting for a CPU, if the system tells.
  std::optional<int64_t> waited_ns() const;
  /// False after a crash or a time-out.
  bool alive() const { return pid_ > 0; }

 private:
  std::string await_message(TimeLimit& limit);
  /// Kills the worker and whatever it started, and returns its wait status.
  int stop();
  [[noreturn]] void fail_crashed();

  pid_t pid_ = -1;
  pid_t server_ = 0;  ///< its child, if that is who answers
  int socket_ = -1;
  int log_ = -1;
  bool suspended_ = false;
  worker::Inbox inbox_;
};

}  // namespace opperf::bench
