#pragma once

#include <memory>

#include "bench/problem/model.h"
#include "runtime/graph/program.h"

namespace opperf::bench {

/// From the bytes of a file, in any of the forms that docs/files.md lists.
graph::Symbol parse_symbol(std::string_view bytes);

/// A symbol file as it was written, planned for the shapes that the user gave.
struct PlannedGraph {
  /// `inputs` holds a name and text such as `1x384:int32` for each `--set`.
  PlannedGraph(const std::string& path, ParamStrings inputs);

  /// Its calls are the program's steps that have a node, in order, and then those left out.
  Model model() const;

  std::shared_ptr<const graph::Program> program;
  /// For each of the program's values, whether training needs its gradient. The inputs that the
  /// user named are data, and need none.
  std::vector<bool> needs_gradient;
  std::vector<ModelCall> left_out;
};

}  // namespace opperf::bench
