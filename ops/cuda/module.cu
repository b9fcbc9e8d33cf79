// The module's entry point, and its devices, streams, memory and events.
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "ops/cuda/module.h"
#include "runtime/gpu.h"

namespace opperf::gpu {
namespace {

std::vector<void (*)(Registry&)>& attachments() {
  static std::vector<void (*)(Registry&)> functions;
  return functions;
}

using Event = std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)>;

Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "create an event");
  return {event, cudaEventDestroy};
}

class CudaBackend : public GpuBackend {
 public:
  int device_count() override {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    int driver = 0;
    // CUDA calls a missing driver an old one.
    if (status != cudaSuccess && (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)) {
      fail("no NVIDIA driver is installed");
    }
    check(status, "find a GPU");
    return count;
  }

  std::string device_name(int index) override {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "read the GPU's properties");
    return properties.name;
  }

  std::string runtime_version() override {
    return cat(CUDART_VERSION / 1000, ".", CUDART_VERSION % 1000 / 10);
  }

  void* allocate(int index, int64_t bytes) override {
    activate(index);
    void* data = nullptr;
    const cudaError_t status = cudaMalloc(&data, static_cast<size_t>(bytes));
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();  // or the next launch would be blamed
      return nullptr;
    }
    check(status, "allocate memory");
    return data;
  }

  // Destructors come here, so a failure cannot be thrown. It means that the context is lost, which
  // the next checked call reports.
  void release(int index, void* data) override {
    if (cudaSetDevice(index) == cudaSuccess) cudaFree(data);
  }

  void copy(int index, void* to, const void* from, int64_t bytes) override {
    check(cudaMemcpyAsync(to, from, static_cast<size_t>(bytes), cudaMemcpyDefault, stream(index)),
          "copy memory");
    synchronize(index);
  }

  void* activate(int index) override { return stream(index); }

  void synchronize(int index) override {
    check(cudaStreamSynchronize(stream(index)), "finish the GPU's work");
  }

  double elapsed_ns(int index, const std::function<void()>& enqueue) override {
    const cudaStream_t queue = stream(index);
    const Event start = make_event();
    const Event end = make_event();
    check(cudaEventRecord(start.get(), queue), "record an event");
    enqueue();
    check(cudaEventRecord(end.get(), queue), "record an event");
    check(cudaEventSynchronize(end.get()), "finish the GPU's work");
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "read the events");
    return milliseconds * 1e6;
  }

 private:
  /// Also makes the GPU current.
  cudaStream_t stream(int index) {
    check(cudaSetDevice(index), "select the GPU");
    const std::lock_guard lock(mutex_);
    cudaStream_t& stream = streams_[index];
    if (stream == nullptr)
      check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    return stream;
  }

  std::mutex mutex_;
  std::map<int, cudaStream_t> streams_;
};

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status != cudaSuccess) fail("CUDA could not ", action, ": ", cudaGetErrorString(status));
}

bool add_attachments(void (*attach)(Registry&)) {
  attachments().push_back(attach);
  return true;
}

}  // namespace opperf::gpu

extern "C" opperf::GpuBackend* opperf_cuda_module(opperf::Registry* registry) {
  for (const auto attach : opperf::gpu::attachments()) attach(*registry);
  return new opperf::gpu::CudaBackend();  // lasts as long as the pools that use it
}
