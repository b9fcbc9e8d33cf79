// The work of a run: each case with each thread count, on each side.
#pragma once

#include <vector>

#include "bench/measure/case_result.h"
#include "tools/cli/commands.h"

namespace opperf::tools {

struct Job {
  const bench::Case* chosen;
  int threads;
  const bench::Side* side;
  std::string key;
  double seconds;  ///< a rough figure from typical rates
};

/// Keeps the cases of the shard that the arguments or a Slurm job array name, if they name one.
std::optional<reports::Shard> keep_shard(const RunArguments& arguments,
                                         const bench::RunOptions& options, bool is_paired,
                                         std::vector<bench::Case>& cases);

/// The sides vary fastest.
std::vector<Job> jobs_of(const std::vector<bench::Case>& cases,
                         const std::vector<int>& thread_counts,
                         const std::vector<bench::Side>& sides, const bench::RunOptions& options);
double total_seconds(const std::vector<Job>& jobs);
/// What the paired turns add to the jobs.
double estimated_pairing_seconds(const std::vector<Job>& jobs,
                                 const std::vector<bench::Side>& sides, bool decides);

int exit_code_of(const std::vector<reports::CaseResult>& results);

/// The whole of `--dry-run`. Returns the exit code.
int print_ids(const std::vector<bench::Case>& cases, const OutputArguments& output);

}  // namespace opperf::tools
