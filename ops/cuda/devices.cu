// Devices, their streams and memory, alarms and CUDA graphs.
#include <algorithm>
#include <map>
#include <utility>

#include "ops/cuda/backend.h"

namespace opperf::gpu {
namespace {

/// Takes the place of the GPU's stream while this thread records, so that other threads' work stays
/// out of the graph.
thread_local cudaStream_t recording_stream = nullptr;

struct Messages {
  std::mutex mutex;
  std::vector<std::string> texts;
} messages;

GpuFacts read_facts(int index) {
  const auto attribute = [index](cudaDeviceAttr which) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, index), "read the GPU's properties");
    return value;
  };
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "read the GPU's properties");
  return {.name = properties.name,
          .multiprocessors = attribute(cudaDevAttrMultiProcessorCount),
          .memory_bytes = static_cast<int64_t>(properties.totalGlobalMem),
          .cache_bytes = attribute(cudaDevAttrL2CacheSize),
          .shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
          .generation = 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                        attribute(cudaDevAttrComputeCapabilityMinor),
          .rated_mhz = attribute(cudaDevAttrClockRate) / 1000.0};
}

cudaStream_t make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return stream;
}

/// The GPU must be current.
DeviceState& state_of(int index) {
  static auto* const mutex = new std::mutex();
  static auto* const states = new std::map<int, DeviceState>();
  const std::lock_guard lock(*mutex);
  if (const auto found = states->find(index); found != states->end()) return found->second;
  void* signals = nullptr;
  check(cudaHostAlloc(&signals, sizeof(Signals), cudaHostAllocMapped), "share memory with the GPU");
  return (*states)[index] = {read_facts(index), make_stream(), new (signals) Signals()};
}

/// What is being recorded has not run, so a wait would return before its results exist.
void refuse_while_recording() {
  if (recording_stream != nullptr) fail("a call that waits for the GPU cannot be recorded");
}

void wait_for(cudaStream_t stream) {
  refuse_while_recording();
  check(cudaStreamSynchronize(stream), "finish the GPU's work");
  throw_alarm();
}

class CudaGraph : public GpuGraph {
 public:
  CudaGraph(int index, cudaGraphExec_t graph) : index_(index), graph_(graph) {}
  ~CudaGraph() override { cudaGraphExecDestroy(graph_); }

  void launch() override {
    const auto lock = lock_libraries();
    check(cudaGraphLaunch(graph_, select_device(index_).stream), "launch a graph");
  }

 private:
  int index_;
  cudaGraphExec_t graph_;
};

}  // namespace

int current_device() {
  int index = 0;
  check(cudaGetDevice(&index), "name the current GPU");
  return index;
}

DeviceState& select_device(int index) {
  check(cudaSetDevice(index), "select the GPU");
  return state_of(index);
}

const GpuFacts& facts() { return state_of(current_device()).facts; }

Alarm make_alarm(const std::string& message) {
  int* flag = &state_of(current_device()).signals->alarm;
  const std::lock_guard lock(messages.mutex);
  std::vector<std::string>& texts = messages.texts;
  const auto position = std::find(texts.begin(), texts.end(), message) - texts.begin();
  if (position == std::ssize(texts)) texts.push_back(message);
  return {flag, static_cast<int>(position) + 1};
}

void throw_alarm() {
  volatile int& flag = state_of(current_device()).signals->alarm;
  const std::lock_guard lock(messages.mutex);
  const int code = flag;
  if (code == 0) return;
  flag = 0;
  fail(messages.texts.at(code - 1));
}

void read_back(Call& call, void* to, const void* from, int64_t bytes) {
  refuse_while_recording();
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_of(call)), "copy memory");
  wait_for(stream_of(call));
}

int CudaBackend::device_count() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  int driver = 0;
  // CUDA calls a missing driver an old one.
  if (status != cudaSuccess && (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0))
    fail("no NVIDIA driver is installed");
  check(status, "find a GPU");
  return count;
}

// It starts no context, so the harness takes none of the GPU's memory.
GpuFacts CudaBackend::facts(int index) { return read_facts(index); }

void* CudaBackend::allocate(int index, int64_t bytes) {
  select_device(index);
  void* data = nullptr;
  const cudaError_t status = cudaMalloc(&data, static_cast<size_t>(bytes));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "allocate memory");
  return data;
}

// Destructors come here, so a failure cannot be thrown. It means that the context is lost, which
// the next checked call reports.
void CudaBackend::release(int index, void* data) {
  if (cudaSetDevice(index) == cudaSuccess) cudaFree(data);
}

void CudaBackend::copy(int index, void* to, const void* from, int64_t bytes) {
  refuse_while_recording();
  const cudaStream_t stream = select_device(index).stream;
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copy memory");
  wait_for(stream);
}

void* CudaBackend::activate(int index) {
  const cudaStream_t stream = select_device(index).stream;
  return recording_stream != nullptr ? recording_stream : stream;
}

void CudaBackend::synchronize(int index) { wait_for(select_device(index).stream); }

void CudaBackend::synchronize_all(int index) {
  synchronize(index);
  check(cudaDeviceSynchronize(), "wait for the GPU");
}

std::unique_ptr<GpuGraph> CudaBackend::record(int index, const std::function<void()>& enqueue) {
  select_device(index);
  const auto lock = lock_libraries();
  // They are kept, since a library's handle still names its last stream.
  static std::map<int, cudaStream_t> streams;
  cudaStream_t& stream = streams[index];
  if (stream == nullptr) stream = make_stream();
  // Relaxed, because the pool may have to allocate.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "begin a graph");
  recording_stream = stream;
  bool is_whole = true;
  try {
    enqueue();
  } catch (const std::exception&) {
    is_whole = false;  // a real fault shows again when the caller runs the work itself
  }
  recording_stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t ready = nullptr;
  is_whole = cudaStreamEndCapture(stream, &graph) == cudaSuccess && is_whole &&
             cudaGraphInstantiate(&ready, graph, 0) == cudaSuccess;
  if (graph != nullptr) cudaGraphDestroy(graph);
  cudaGetLastError();
  return is_whole ? std::make_unique<CudaGraph>(index, ready) : nullptr;
}

}  // namespace opperf::gpu
