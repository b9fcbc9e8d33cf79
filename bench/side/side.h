// A side is whoever supplies the kernels, as `--provider`, `--baseline` and `--candidate` name it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bench/side/worker_process.h"

namespace opperf::bench {

/// A process that has said what it is, and can go on to serve cases.
struct Started {
  std::shared_ptr<SharedMemory> memory = std::make_shared<SharedMemory>();
  std::unique_ptr<WorkerProcess> process;
  int threads = 0;
};

struct Side {
  enum class Kind : uint8_t {
    native,
    executable,
    plugin,
    tvm,
    framework,          ///< a table of calls in Python
    function,           ///< the user's Python code
    problem_reference,  ///< in the case's dtype, as any answer
    reference
  };

  std::string name;  ///< its label, or else as it was typed
  Kind kind = Kind::native;
  Launch launch;
  std::optional<std::string> source;   ///< as it was typed, if it has a label
  std::vector<std::string> variables;  ///< the user's, for this side alone
  std::optional<std::string> role;     ///< baseline or candidate
  bool takes_strides = false;
  /// It is given a problem as it is, and not as the call of an operator.
  bool takes_problems = false;
  bool is_problems_own = false;  ///< as in `SideRequest`
  /// Each problem's answer runs in a process of its own, which a parent forks.
  bool forks = false;
  worker::Description description;
  std::string content;       ///< a hash of the files that hold its kernels
  std::string stamp;         ///< their sizes and times when that was taken
  double start_seconds = 0;  ///< until a new process answers
  /// For the first worker that wants it.
  std::shared_ptr<Started> started;

  /// Whether it has only the few operators that it exports.
  bool is_library() const {
    return kind == Kind::plugin || kind == Kind::tvm || kind == Kind::function;
  }
  bool is_opperf() const { return kind == Kind::native || kind == Kind::executable; }
  bool is_this_program() const { return kind == Kind::native; }
  /// Whether it computes in float64, and knows terms and judges too.
  bool is_exact() const { return kind == Kind::reference; }
  /// Whether the two have libraries and passes in common.
  bool is_like(const Side& other) const {
    return kind == other.kind || (is_opperf() && other.is_opperf());
  }
  /// Whether a new process for each case would cost too much.
  bool starts_slowly() const { return kind >= Kind::framework; }
  /// As `--provider` takes it.
  std::string typed() const { return source ? name + "=" + *source : name; }
};

/// What the sides of a run on problem files need to know.
struct ProblemSetting {
  std::string python;
  std::string first;  ///< a problem's file, whose imports they make as they start
};

struct SideRequest {
  std::string text;  ///< `SIDE` or `LABEL=SIDE`
  std::vector<std::string> variables;
  /// It is the name of one of a problem's own sides, whatever else it could be.
  bool is_problems_own = false;
};

/// Starts the sides, all at once, to ask what they are, and adds the operators that they declare
/// to the registry. Throws an `Error` that names a side that cannot serve.
std::vector<Side> open_sides(const std::vector<SideRequest>& requests, int threads,
                             const std::optional<ProblemSetting>& problems = {});

/// Gives the side a process that is starting, and does not wait for it.
void start_ahead(Side& side, int threads);

/// A hash of the files.
std::string content_of(const std::vector<std::string>& files);

/// Gives the right results of the built-in operators.
const Side& reference_side();

/// A side's files have changed under a run. Like `Interrupted`, it is no fault of a case's.
struct SideChanged {
  std::string name;
};

/// How to start the side with that many threads, on those CPUs or else on all. Throws
/// `SideChanged`.
Launch launch_of(const Side& side, int threads, std::vector<int> cpus = {});

reports::Side record_of(const Side& side);
/// Adds a line for each key whose value differs, such as `onednn: 2.6.3 -> 3.13.4`.
void add_differences(const reports::TextMap& before, const reports::TextMap& after,
                     std::vector<std::string>& lines);

}  // namespace opperf::bench
