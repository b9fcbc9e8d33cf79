#pragma once

#include <string>

namespace opperf::bench {

/// How a tree becomes a side.
struct Recipe {
  std::string repository = ".";
  std::string build;     ///< a shell command, or empty
  std::string artifact;  ///< a side, whose path starts at the top of the tree
  bool rebuilds = false;
};

}  // namespace opperf::bench
