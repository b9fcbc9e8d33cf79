#include "bench/operands/blocks.h"

#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "bench/machine/interrupt.h"
#include "bench/machine/machine.h"

namespace opperf::bench {

// Not OpenMP, whose idle threads spin on the CPUs that the worker is about to need.
void for_chunks(int64_t size, const std::function<void(int64_t, int64_t)>& body) {
  std::atomic<int64_t> next = 0;
  std::exception_ptr error;
  std::once_flag failed;
  const auto work = [&] {
    try {
      for (int64_t start = next.fetch_add(kChunkSize); start < size;
           start = next.fetch_add(kChunkSize)) {
        throw_if_interrupted();
        body(start, std::min(kChunkSize, size - start));
      }
    } catch (...) {
      next = size;
      std::call_once(failed, [&] { error = std::current_exception(); });
    }
  };
  static const int64_t most_threads = default_threads();
  std::vector<std::jthread> others;
  try {
    while (std::ssize(others) + 1 < std::min(most_threads, size / (2 * kChunkSize))) {
      others.emplace_back([&] {
        // OMP_PROC_BIND pins the first thread, and new ones inherit that.
        sched_setaffinity(0, sizeof(cpu_set_t), &initial_cpus());
        work();
      });
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do
  }
  work();
  others.clear();
  if (error) std::rethrow_exception(error);
}

std::optional<int64_t> find_first(int64_t size,
                                  const std::function<int64_t(int64_t, int64_t)>& search) {
  std::mutex mutex;
  int64_t first = size;
  for_chunks(size, [&](int64_t start, int64_t count) {
    const int64_t found = search(start, count);
    const std::lock_guard lock(mutex);
    if (found < start + count) first = std::min(first, found);
  });
  return first < size ? std::optional(first) : std::nullopt;
}

}  // namespace opperf::bench
