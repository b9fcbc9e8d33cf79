#include "runtime/profiler.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <mutex>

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

std::vector<OperatorTotal> total_by_operator(const std::vector<ProfileRecord>& records) {
  std::map<std::string, size_t> positions;
  std::vector<OperatorTotal> totals;
  for (const ProfileRecord& record : records) {
    const auto [position, is_new] = positions.try_emplace(record.name, totals.size());
    if (is_new) totals.push_back({.name = record.name, .min_ns = record.duration_ns});
    OperatorTotal& total = totals[position->second];
    ++total.calls;
    total.total_ns += record.duration_ns;
    total.min_ns = std::min(total.min_ns, record.duration_ns);
    total.max_ns = std::max(total.max_ns, record.duration_ns);
  }
  std::sort(totals.begin(), totals.end(),
            [](const auto& a, const auto& b) { return a.total_ns > b.total_ns; });
  return totals;
}

}  // namespace opperf
