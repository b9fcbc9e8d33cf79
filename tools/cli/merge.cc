// `opperf merge`.
#include "bench/verdict/shards/merge.h"

#include <filesystem>

#include "reports/shard_text.h"
#include "reports/stored.h"
#include "tools/cli/console.h"
#include "tools/cli/jobs.h"

namespace opperf::tools {

int merge_command(const ReportArguments& arguments) {
  const OutputArguments& output = arguments.output;
  for (const std::string& path : arguments.paths) {
    if (std::error_code missing; std::filesystem::equivalent(path, output.path, missing))
      fail(output.path, " is one of the files to merge; write the result to another");
  }
  require_writable(output);
  std::vector<bench::ShardFile> files;
  files.reserve(arguments.paths.size());
  for (const std::string& path : arguments.paths)
    files.push_back({path, reports::read_stored(path)});

  const reports::Run run = bench::merge_shards(std::move(files), say);
  write_output(output, run);
  if (!run.complete) say(reports::absent_shards_text(run));
  if (!output.path.empty()) {
    say(cat("wrote ", output.path, ", ",
            run.decision ? run.decision->summary : reports::summarise(run.results)));
  }
  if (run.decision) return run.decision->exit_code;
  return run.complete ? exit_code_of(run.results) : kExitFault;
}

}  // namespace opperf::tools
