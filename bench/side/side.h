// A side is whoever supplies the kernels, as `--provider`, `--baseline` and `--candidate` name it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/side/worker_process.h"

namespace opperf::bench {

struct Side {
  enum class Kind : uint8_t { native, executable, plugin, tvm, python };

  std::string name;  ///< as it was typed
  Kind kind = Kind::native;
  Launch launch;
  std::vector<std::string> variables;  ///< the user's, for this side alone
  std::optional<std::string> role;     ///< baseline or candidate
  worker::Description description;

  /// Whether it has only the few operators that it exports.
  bool is_library() const {
    return kind == Kind::plugin || kind == Kind::tvm ||
           (kind == Kind::python && name.find(".py:") != std::string::npos);
  }
  bool is_opperf() const { return kind == Kind::native || kind == Kind::executable; }
};

/// Starts the side once to ask what it is, and adds the operators that it declares to the registry.
/// Throws an `Error` that names the side if it cannot serve.
Side open_side(const std::string& name, const std::vector<std::string>& variables = {});

/// How to start the side with that many threads, on those CPUs or else on all.
Launch launch_of(const Side& side, int threads, std::vector<int> cpus = {});

reports::Side record_of(const Side& side);
/// Adds a line for each key whose value differs, such as `onednn: 2.6.3 -> 3.13.4`.
void add_differences(const reports::TextMap& before, const reports::TextMap& after,
                     std::vector<std::string>& lines);

}  // namespace opperf::bench
