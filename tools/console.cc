#include "tools/console.h"

#include <unistd.h>

#include <cerrno>

#include "reports/files.h"

namespace opperf::tools {

void say(const std::string& message) {
  reports::write_all(STDERR_FILENO, "opperf: " + message + "\n");
}

void print(const std::string& text) {
  if (!reports::write_all(STDOUT_FILENO, text))
    reports::fail_on_file("write", "to standard output", errno);
}

bench::Selection selection_of(const SelectionArguments& arguments) {
  bench::Selection selection{arguments.names, arguments.categories, arguments.excluded};
  if (!arguments.skip_prefixes.empty()) selection.skip_prefixes = arguments.skip_prefixes;
  return selection;
}

}  // namespace opperf::tools
