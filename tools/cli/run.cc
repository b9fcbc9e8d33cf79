// `opperf run` and `opperf verify`.
#include <algorithm>

#include "bench/machine/ceilings.h"
#include "bench/machine/interrupt.h"
#include "bench/measure/run_store.h"
#include "reports/units.h"
#include "tools/cli/console.h"
#include "tools/cli/jobs.h"
#include "tools/cli/paired.h"
#include "tools/cli/run_settings.h"

namespace opperf::tools {
namespace {

void run_all(const std::vector<Job>& jobs, const std::vector<bench::Side>& sides,
             const bench::RunOptions& options, bench::RunStore& store) {
  if (const double seconds = total_seconds(jobs); seconds >= 10)
    say(cat(jobs.size(), " cases, which will take about ", reports::wait_text(seconds)));
  run_jobs(jobs, sides, options, true, [&](reports::CaseResult result) {
    for (const reports::Ceilings& ceilings : store.run().ceilings)
      bench::place_against(ceilings, result);
    store.add(std::move(result));
  });
}

std::vector<bench::Side> open_sides(const std::vector<std::string>& names) {
  std::vector<bench::Side> sides;
  for (const std::string& name : names.empty() ? std::vector<std::string>{"native"} : names) {
    const auto is_same = [&](const bench::Side& side) { return side.name == name; };
    if (std::none_of(sides.begin(), sides.end(), is_same)) sides.push_back(bench::open_side(name));
  }
  return sides;
}

}  // namespace

int run_command(const RunArguments& arguments) {
  const std::vector<bench::Side> sides = open_sides(arguments.providers);
  if (sides.size() > 1 && !arguments.verify) {
    // Nothing hangs on the verdicts here, so they get fewer pairs than a gate's.
    return run_paired(arguments, sides, {.most_pairs = 16},
                      [](const reports::Run& run) { return exit_code_of(run.results); });
  }
  const bench::Suite suite = suite_of(arguments);
  const bench::RunOptions options = options_of(arguments, suite);
  const std::vector<int> thread_counts = thread_counts_of(arguments.threads);
  std::vector<bench::Case> cases = bench::list_cases(query_of(arguments, sides), suite, say);
  const std::optional<reports::Shard> shard = keep_shard(arguments, options, false, cases);
  if (arguments.dry_run) return print_ids(cases, arguments.output);

  reports::Run header = header_of(arguments, options, sides);
  header.shard = shard;
  std::vector<Job> jobs = jobs_of(cases, thread_counts, sides, options);
  for (const Job& job : jobs) header.pending.push_back(job.key);
  bench::RunStore store(
      {arguments.output.format, arguments.output.path, arguments.output.force, arguments.resume},
      std::move(header), [&](reports::Run& run) { add_ceilings(run, arguments, options); });
  const size_t planned = jobs.size();
  std::erase_if(jobs, [&](const Job& job) { return store.has(job.key); });
  if (arguments.resume)
    say(cat("resuming: ", planned - jobs.size(), " of ", planned, " cases are done"));

  bench::catch_interrupts();
  try {
    run_all(jobs, sides, options, store);
  } catch (const bench::Interrupted& interrupted) {
    store.finish();
    say(cat("interrupted after ", reports::summarise(store.run().results),
            store.can_resume() ? "; the same command with --resume goes on" : ""));
    return 128 + interrupted.signal;
  }
  store.finish();
  if (!store.run().complete)
    say(cat(store.run().pending.size(), " cases of the earlier run are still to do"));
  const std::vector<reports::CaseResult>& results = store.run().results;
  if (!arguments.output.path.empty())
    say(cat("wrote ", arguments.output.path, ", ", reports::summarise(results)));
  return exit_code_of(results);
}

}  // namespace opperf::tools
