#pragma once

#include <string>
#include <vector>

namespace opperf::bench {

struct Export {
  std::string name;
  bool is_function = false;
};

/// The symbols that a shared library defines, read from its file: the loader cannot list them.
std::vector<Export> exports_of(const std::string& path);

}  // namespace opperf::bench
