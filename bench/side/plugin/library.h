// A plug-in, or a library that TVM compiled. Only a worker may load one.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "bench/side/plugin/exports.h"
#include "bench/worker/protocol.h"
#include "runtime/packed/tvm_runtime.h"

namespace opperf::bench {

struct Entry {
  std::string symbol;
  OpperfCallback function = nullptr;
};

struct Entries {
  Entry forward;
  // The function of each is null if there is none.
  Entry backward;
  Entry prepare;
};

class KernelLibrary {
 public:
  /// Loads it for good, and registers the operators that it declares.
  KernelLibrary(const std::string& path, bool is_tvm, bool takes_problems);

  /// Null for a plug-in.
  const packed::tvm::Runtime* tvm() const { return tvm_; }
  worker::Description describe() const;
  /// Throws `Unsupported` if it lacks the operator.
  const Entries& entries_for(const std::string& op) const;

 private:
  void load_tvm(const std::string& path);
  void read_declarations(const std::vector<Export>& exports);
  void find_operators(const std::vector<Export>& exports, bool takes_problems);
  Entry entry(const std::string& name) const;

  std::string prefix_;
  void* handle_ = nullptr;
  const packed::tvm::Runtime* tvm_ = nullptr;
  std::vector<std::string> files_;  ///< the library, and those of its own that it brought
  std::string declarations_;
  std::map<std::string, Entries> operators_;
  std::optional<Entries> unnamed_;  ///< serves whichever operator is asked for
};

}  // namespace opperf::bench
