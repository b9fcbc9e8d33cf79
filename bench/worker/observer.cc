#include "bench/worker/observer.h"

#include <dlfcn.h>

#include <chrono>
#include <utility>

namespace opperf::worker {
namespace {

int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

Observer::Observer(const std::string& control)
    : perf_(control),
      counts_(static_cast<counter::Counts*>(dlsym(RTLD_DEFAULT, counter::kSymbol))) {
  if (counts_ != nullptr)
    counts_->allocations = counts_->allocated_bytes = counts_->copied_bytes = 0;
  if (void* driver = control.empty() ? nullptr : dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
    start_cuda_ = reinterpret_cast<CudaSwitch>(dlsym(driver, "cuProfilerStart"));
    stop_cuda_ = reinterpret_cast<CudaSwitch>(dlsym(driver, "cuProfilerStop"));
  }
}

void Observer::begin() {
  if (start_cuda_ != nullptr) start_cuda_();
  perf_.turn(true);
  getrusage(RUSAGE_SELF, &before_);
  if (counts_ != nullptr) counts_->is_on = true;
  start_ns_ = now_ns();
}

void Observer::end() {
  const int64_t end_ns = now_ns();
  if (start_ns_ == 0) return;
  if (counts_ != nullptr) counts_->is_on = false;
  rusage after{};
  getrusage(RUSAGE_SELF, &after);
  perf_.turn(false);
  if (stop_cuda_ != nullptr) stop_cuda_();
  seen_.regions.push_back({std::exchange(start_ns_, 0), end_ns});
  seen_.page_faults += after.ru_minflt + after.ru_majflt - before_.ru_minflt - before_.ru_majflt;
  seen_.sleeps += after.ru_nvcsw - before_.ru_nvcsw;
}

Observation Observer::result() const {
  Observation seen = seen_;
  if (counts_ == nullptr) return seen;
  seen.allocations = counts_->allocations;
  seen.allocated_bytes = counts_->allocated_bytes;
  seen.copied_bytes = counts_->copied_bytes;
  return seen;
}

}  // namespace opperf::worker
