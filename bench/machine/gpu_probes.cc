#include "bench/machine/gpu_probes.h"

#include <algorithm>

#include "bench/side/gpu_clock.h"
#include "bench/worker/statistics.h"
#include "reports/units.h"
#include "runtime/storage.h"
#include "runtime/text.h"

namespace opperf::bench {
namespace {

using Kind = GpuProbe::Kind;

constexpr double kSpinTolerance = 0.02;

int64_t bytes_for(const GpuProbe& work) {
  if (work.kind == Kind::product) return 3 * work.size * work.size * size_of(work.dtype);
  return work.kind == Kind::read || work.kind == Kind::copy ? work.size : 64;
}

/// These bytes make a normal number in each dtype. Zeros take less power, and so can run faster.
void fill(const Buffer& buffer, Device device) {
  auto* data = static_cast<char*>(buffer.data());
  const std::vector<char> pattern(std::min<int64_t>(buffer.bytes(), 1 << 20), 0x3c);
  copy_bytes(data, device, pattern.data(), Device::cpu(), std::ssize(pattern));
  for (int64_t done = std::ssize(pattern); done < buffer.bytes(); done *= 2)
    copy_bytes(data + done, device, data, device, std::min(done, buffer.bytes() - done));
}

class GpuProbeWorkload : public worker::Workload {
 public:
  explicit GpuProbeWorkload(const worker::CaseSpec& spec)
      : device_(parse_device(spec.ctx)),
        work_{static_cast<Kind>(std::stoi(spec.params.at(0).second)),
              std::stoll(spec.params.at(1).second), parse_dtype(spec.params.at(2).second)},
        memory_(Pool::of(device_), bytes_for(work_)),
        clock_(gpu_backend(), spec) {
    fill(memory_, device_);
    work_.memory = memory_.data();
  }

  void load(worker::Group /*group*/, const worker::Slot& /*slot*/, const void* /*bytes*/) override {
  }
  void store(worker::Group /*group*/, const worker::Slot& /*slot*/, void* /*bytes*/) override {}

  worker::Evaluation evaluate(bool /*backward*/) override {
    const double amount = gpu_backend().enqueue(device_.index, work_);
    gpu_backend().synchronize(device_.index);
    return {.amount = work_.kind == Kind::empty ? 1 : amount};
  }
  std::function<void()> timed_call(bool /*backward*/) override {
    return [this] { gpu_backend().enqueue(device_.index, work_); };
  }
  double elapsed_ns(const std::function<void()>& calls) override {
    return clock_.elapsed_ns(calls);
  }

 private:
  Device device_;
  GpuProbe work_;
  Buffer memory_;
  GpuClock clock_;
};

TimerCheck check_spin(Device device, const char* name, int64_t ns) {
  GpuProbeWorkload workload(gpu_probe(device, {Kind::spin, ns}).spec);
  const std::function<void(int64_t)> repeat = workload.timed_calls(false);
  const worker::Batch batch = [&](int64_t calls) {
    return workload.elapsed_ns([&] { repeat(calls); });
  };
  std::vector<double> times = worker::sample({.warmup_calls = 2, .samples = 15}, batch).per_call_ns;
  std::sort(times.begin(), times.end());
  const auto known = static_cast<double>(ns);
  return {name, "a kernel that spins for " + reports::duration_text(known) + " by the GPU's timer",
          worker::quantile(times, 0.5), known * (1 - kSpinTolerance), known * (1 + kSpinTolerance)};
}

}  // namespace

Probe gpu_probe(Device device, const GpuProbe& work) {
  return {{.op = "gpu",
           .params = {{"kind", to_text(static_cast<int>(work.kind))},
                      {"size", to_text(work.size)},
                      {"dtype", to_text(work.dtype)}},
           .ctx = to_text(device)},
          0};
}

std::unique_ptr<worker::Workload> gpu_probe_workload(const worker::CaseSpec& spec) {
  return std::make_unique<GpuProbeWorkload>(spec);
}

// A kernel takes a few microseconds to start and to end, which these are long enough to hide.
TimerReport check_gpu_timers(Device device) {
  return {{check_spin(device, "short_spin", 500'000), check_spin(device, "long_spin", 5'000'000)}};
}

}  // namespace opperf::bench
