// `opperf report`.
#include <filesystem>

#include "reports/files.h"
#include "reports/format.h"
#include "reports/stored.h"
#include "runtime/error.h"
#include "tools/cli/console.h"

namespace opperf::tools {

int report_command(const ReportArguments& arguments) {
  const OutputArguments& output = arguments.output;
  const auto same_file = [](const std::string& a, const std::string& b) {
    std::error_code missing;
    return std::filesystem::equivalent(a, b, missing);
  };
  const std::vector<std::string>& paths = arguments.paths;
  for (size_t i = 0; i < paths.size(); ++i) {
    if (same_file(paths[i], output.path))
      fail(output.path, " is one of the results to render; write the report to another file");
    // It would count as a second measurement.
    for (size_t j = 0; j < i; ++j) {
      if (same_file(paths[i], paths[j])) fail(paths[i], " is given twice");
    }
  }
  require_writable(output);

  std::vector<reports::Run> runs;
  runs.reserve(paths.size());
  for (const std::string& path : paths) {
    runs.push_back(reports::read_stored(path));
    if (reports::is_from_mxnet(runs.back())) {
      say(path +
          " is from MXNet's opperf: the times of its native profiler are means, and those of its "
          "Python profiler include the backward pass");
    }
    if (!runs.back().complete) say(path + " holds a run that is not complete");
  }
  const std::string text =
      reports::render_for(reports::choose_format(output.format, output.path), runs, output.path);
  output.path.empty() ? print(text) : reports::write_file(output.path, text);
  return kExitDone;
}

}  // namespace opperf::tools
