// A side is whoever supplies the kernels, as `--provider`, `--baseline` and `--candidate` name it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/side/worker_process.h"

namespace opperf::bench {

struct Side {
  enum class Kind : uint8_t { native, executable, plugin, tvm, python, reference };

  std::string name;  ///< as it was typed
  Kind kind = Kind::native;
  Launch launch;
  std::vector<std::string> variables;  ///< the user's, for this side alone
  std::optional<std::string> role;     ///< baseline or candidate
  worker::Description description;
  std::string content;  ///< a hash of the files that hold its kernels
  std::string stamp;    ///< their sizes and times when that was taken

  /// Whether it has only the few operators that it exports.
  bool is_library() const {
    return kind == Kind::plugin || kind == Kind::tvm ||
           (kind == Kind::python && name.find(".py:") != std::string::npos);
  }
  bool is_opperf() const { return kind == Kind::native || kind == Kind::executable; }
  bool takes_strides() const {
    return kind == Kind::python && name != "mxnet" && !name.starts_with("mxnet:");
  }
  bool is_this_program() const { return kind == Kind::native; }
  /// Whether it computes in float64, and knows terms and judges too.
  bool is_exact() const { return kind == Kind::reference; }
  /// Whether the two have libraries and passes in common.
  bool is_like(const Side& other) const {
    return kind == other.kind || (is_opperf() && other.is_opperf());
  }
  /// Whether a new process for each case would cost too much.
  bool starts_slowly() const { return kind == Kind::python || kind == Kind::reference; }
};

/// Starts the side once to ask what it is, and adds the operators that it declares to the registry.
/// Throws an `Error` that names the side if it cannot serve.
Side open_side(const std::string& name, const std::vector<std::string>& variables = {});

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
