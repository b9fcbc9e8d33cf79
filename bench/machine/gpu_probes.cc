#include "bench/machine/gpu_probes.h"

#include <algorithm>

#include "bench/side/worker_support.h"
#include "bench/worker/session.h"
#include "bench/worker/statistics.h"
#include "reports/units.h"
#include "runtime/storage.h"
#include "runtime/text.h"

namespace opperf::bench {
namespace {

using ProbeKind = GpuProbe::Kind;

constexpr double kGpuSpinTolerance = 0.02;

int64_t bytes_for(const GpuProbe& work) {
  if (work.kind == ProbeKind::product) return 3 * work.size * work.size * size_of(work.dtype);
  return work.kind == ProbeKind::read || work.kind == ProbeKind::copy ? work.size : 64;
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
        work_{static_cast<ProbeKind>(std::stoi(spec.params.at(0).second)),
              std::stoll(spec.params.at(1).second), parse_dtype(spec.params.at(2).second)},
        memory_(Pool::of(device_), bytes_for(work_)),
        timer_(device_) {
    fill(memory_, device_);
    work_.memory = memory_.data();
  }

  worker::Evaluation evaluate(bool /*backward*/) override {
    const double amount = gpu_backend().enqueue(device_.index, work_);
    gpu_backend().synchronize(device_.index);
    return {.amount = repeats() * (work_.kind == ProbeKind::empty ? 1 : amount)};
  }
  void call(bool /*backward*/) override {
    for (int i = 0; i < repeats(); ++i) gpu_backend().enqueue(device_.index, work_);
  }
  worker::GpuTimer* gpu_timer() override { return &timer_; }

 private:
  /// Short kernels run back to back, to spread the cost of the events.
  int repeats() const {
    const bool streams_little = work_.kind == ProbeKind::read && work_.size < (int64_t{64} << 20);
    return work_.kind == ProbeKind::empty || streams_little ? 32 : 1;
  }

  Device device_;
  GpuProbe work_;
  Buffer memory_;
  RuntimeGpuTimer timer_;
};

TimerCheck check_spin(Device device, const char* name, int64_t ns) {
  const worker::Provider provider{.prepare = gpu_probe_workload};
  worker::Session session(provider, gpu_probe(device, {ProbeKind::spin, ns}).spec, nullptr);
  const std::vector<double> times =
      session.measure({.sampling = {.warmup_calls = 2, .samples = 15}}).samples_ns;
  const auto known = static_cast<double>(ns);
  return {name, "a kernel that spins for " + reports::duration_text(known) + " by the GPU's timer",
          worker::quantile_of(times, 0.5), known * (1 - kGpuSpinTolerance),
          known * (1 + kGpuSpinTolerance)};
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
