#include <cstring>

#include "tools/cli/commands.h"

namespace {

// As it loads, Google Benchmark reads the variable V, which Makefiles use too, and complains of a
// word there. So V has another name until the libraries have loaded.
char* hidden = nullptr;

void hide_verbosity(int /*count*/, char** /*words*/, char** variables) {
  for (; *variables != nullptr && hidden == nullptr; ++variables) {
    if (std::strncmp(*variables, "V=", 2) == 0) *(hidden = *variables) = '_';
  }
}

[[gnu::section(".preinit_array"), gnu::used]] const auto kBeforeLibraries = &hide_verbosity;

}  // namespace

int main(int argc, char** argv) {
  if (hidden != nullptr) *hidden = 'V';
  return opperf::tools::run_command_line(argc, argv);
}
