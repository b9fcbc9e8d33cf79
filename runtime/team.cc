#include "runtime/team.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>

namespace opperf {
namespace {

// A forked child would wait for the team's threads, which it does not have. Once they have ended,
// each process starts its own.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

int threads_granted(int asked) {
  if (asked == 1 || omp_in_parallel() != 0 || omp_get_max_active_levels() == 0) return 1;
  return std::min(asked, omp_get_thread_limit());
}

}  // namespace

ExactTeam::ExactTeam()
    : was_dynamic_(omp_get_dynamic() != 0),
      asked_(omp_get_max_threads()),
      granted_(threads_granted(asked_)) {
  if (was_dynamic_) omp_set_dynamic(0);
  if (granted_ != asked_) omp_set_num_threads(granted_);
}

ExactTeam::~ExactTeam() {
  if (was_dynamic_) omp_set_dynamic(1);
  if (granted_ != asked_) omp_set_num_threads(asked_);
}

}  // namespace opperf
