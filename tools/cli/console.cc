#include "tools/cli/console.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "reports/files.h"
#include "reports/format.h"
#include "runtime/error.h"

namespace opperf::tools {

void say(const std::string& message) {
  reports::write_all(STDERR_FILENO, "opperf: " + message + "\n");
}

void print(const std::string& text) {
  if (!reports::write_all(STDOUT_FILENO, text))
    reports::fail_on_file("write", "to standard output", errno);
}

void require_writable(const OutputArguments& output) {
  reports::choose_format(output.format, output.path);
  const std::string& path = output.path;
  if (path.empty() || reports::is_stream(path)) return;
  reports::require_room_for(path);
  if (!output.force && std::filesystem::exists(path))
    fail(path, " exists; give --force to replace it");
}

void write_output(const OutputArguments& output, const reports::Run& run) {
  const std::string text =
      reports::render_for(reports::choose_format(output.format, output.path), run, output.path);
  output.path.empty() ? print(text) : reports::write_file(output.path, text);
}

bench::Selection selection_of(const SelectionArguments& arguments) {
  bench::Selection selection{arguments.names, arguments.categories, arguments.excluded};
  if (!arguments.skip_prefixes.empty()) selection.skip_prefixes = arguments.skip_prefixes;
  return selection;
}

}  // namespace opperf::tools
