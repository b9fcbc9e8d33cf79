#include "runtime/profiler.h"

#include <atomic>
#include <chrono>
#include <mutex>
#include <utility>

#include "runtime/array.h"

namespace opperf {
namespace {

std::mutex profiler_mutex;
std::atomic<Profiler*> current{nullptr};

}  // namespace

Profiler::Profiler() {
  const std::lock_guard lock(profiler_mutex);
  if (current != nullptr) fail("a profiler is running already");
  current = this;
}

Profiler::~Profiler() {
  const std::lock_guard lock(profiler_mutex);
  current = nullptr;
}

std::vector<ProfileRecord> Profiler::take() {
  wait_all();
  const std::lock_guard lock(profiler_mutex);
  return std::exchange(records_, {});
}

bool Profiler::active() { return current.load(std::memory_order_relaxed) != nullptr; }

int64_t Profiler::now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Profiler::add(ProfileRecord record) {
  const std::lock_guard lock(profiler_mutex);
  if (Profiler* profiler = current) profiler->records_.push_back(std::move(record));
}

}  // namespace opperf
