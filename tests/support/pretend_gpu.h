#pragma once

#include <array>
#include <cstdlib>
#include <cstring>

#include "runtime/gpu.h"

namespace opperf::test {

/// Two GPUs whose memory is the host's, and which have no kernels.
class PretendGpus : public GpuBackend {
 public:
  int device_count() override { return 2; }
  GpuFacts facts(int /*index*/) override { return {"pretend"}; }
  GpuCondition condition(int /*index*/) override { return {}; }
  std::map<std::string, std::string> library_versions() override { return {}; }
  void* allocate(int /*index*/, int64_t bytes) override {
    ++blocks;
    return std::aligned_alloc(64, bytes);
  }
  void release(int /*index*/, void* data) override { std::free(data); }
  void copy(int /*index*/, void* to, const void* from, int64_t bytes) override {
    std::memmove(to, from, bytes);
  }
  void* activate(int index) override { return streams_.at(index).data(); }
  void synchronize(int /*index*/) override {}
  void synchronize_all(int /*index*/) override { ++waits_for_all_streams; }
  std::unique_ptr<GpuGraph> record(int /*index*/,
                                   const std::function<void()>& /*enqueue*/) override {
    return nullptr;
  }
  GpuSpan time(int /*index*/, const std::function<void()>& enqueue, GpuTiming /*timing*/) override {
    enqueue();
    return {.device_ns = 1234};
  }
  void empty_cache(int /*index*/) override {}
  double enqueue(int /*index*/, const GpuProbe& /*probe*/) override { return 0; }
  double take_tuning_ns() override { return 0; }
  void begin_range(const char* /*name*/) override {}
  void end_range() override {}

  int blocks = 0;
  int waits_for_all_streams = 0;

 private:
  std::array<std::string, 2> streams_ = {"the-stream", "another-stream"};
};

}  // namespace opperf::test
