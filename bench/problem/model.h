// A model as a list of calls, each with the cases that do its work.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/problem/case.h"

namespace opperf::bench {

/// Equal calls in one place of a model are one of these.
struct ModelCall {
  std::string node;
  std::string source;       ///< what the model calls the operator
  std::vector<Case> cases;  ///< none if the call could not be mapped
  std::string reason;       ///< for that
  int64_t count = 1;
  /// The times that a trace gives, for all `count` calls.
  std::optional<double> recorded_ns;
  std::optional<double> recorded_backward_ns;
  /// False where the model took no gradient through the call.
  bool has_backward = true;
  /// False where training would take none either, as in an optimizer.
  bool may_have_backward = true;
  /// In a graph: an input that could have a gradient gets none, so the backward pass does less than
  /// the case's.
  bool skips_gradients = false;
};

struct Model {
  std::string format;  ///< mxnet-symbol, onnx or torch-trace
  std::vector<ModelCall> calls;
  int64_t views = 0;  ///< calls that move no data, and are left out
  std::vector<std::string> notes;

  bool is_graph() const { return format == kSymbolFormat; }
  static constexpr const char* kSymbolFormat = "mxnet-symbol";
};

/// `inputs` holds a name and a shape for each `--set`. ONNX files and traces are read by the Python
/// package, under the interpreter `python`. Errors name the file.
Model load_model(const std::string& path, const ParamStrings& inputs, const std::string& python);

/// Gives the calls these passes, in place of those that the model ran.
void replace_passes(Model& model, Passes passes);

/// Each distinct case once, in the model's order, with its number of calls as its count.
std::vector<Case> distinct_cases(const Model& model);
/// A suite file of such cases.
std::string suite_text(const std::vector<Case>& cases, const std::string& description);

}  // namespace opperf::bench
