#include "ops/common/parallel.h"

#include <omp.h>

#include <algorithm>

namespace opperf {

int thread_count() { return omp_in_parallel() != 0 ? 1 : omp_get_max_threads(); }

int part_count(int64_t count, int64_t grain) {
  const int64_t most = count / std::max<int64_t>(grain, 1);
  return most < 2 ? 1 : static_cast<int>(std::min<int64_t>(most, thread_count()));
}

void detail::run_parts(int64_t count, int parts, void (*run)(const void*, int, int64_t, int64_t),
                       const void* body) {
  if (parts <= 1) return run(body, 0, 0, count);
  const auto start = [&](int64_t part) {
    return count / parts * part + std::min(part, count % parts);
  };
  // The whole team wakes even for fewer parts: libgomp ends and restarts threads when its size
  // changes.
#pragma omp parallel
  for (int part = omp_get_thread_num(); part < parts; part += omp_get_num_threads()) {
    run(body, part, start(part), start(part + 1));
  }
}

}  // namespace opperf
