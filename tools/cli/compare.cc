// `opperf compare`.
#include <cerrno>

#include "bench/verdict/stored/compare_stored.h"
#include "reports/stored.h"
#include "tools/cli/console.h"
#include "tools/cli/run_settings.h"

namespace opperf::tools {

int compare_command(const CompareArguments& arguments) {
  const bench::Policy policy = policy_of(arguments.policy);
  require_writable(arguments.output);
  const bench::StoredOptions options{
      .policy = policy,
      .across_machines = arguments.across_machines,
      .is_strict = arguments.policy.on_inconclusive && policy.fails_if_noisy,
      .program = program_invocation_name};
  bench::StoredSide before{arguments.old_path, reports::read_stored(arguments.old_path)};
  bench::StoredSide after{arguments.new_path, reports::read_stored(arguments.new_path)};
  const reports::Run run = bench::compare_stored(std::move(before), std::move(after), options);
  const reports::Decision decision = run.decision.value_or(reports::Decision());
  write_output(arguments.output, run);
  if (!arguments.output.path.empty())
    say(cat("wrote ", arguments.output.path, ", ", decision.summary));
  return decision.exit_code;
}

}  // namespace opperf::tools
