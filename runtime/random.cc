#include "runtime/random.h"

#include <mutex>

namespace opperf {
namespace {

std::mutex mutex;
RandomStream next;

}  // namespace

void seed_random(uint64_t seed) {
  const std::lock_guard lock(mutex);
  next = {seed, 0};
}

RandomStream next_random_stream() {
  const std::lock_guard lock(mutex);
  return {next.seed, next.call++};
}

}  // namespace opperf
