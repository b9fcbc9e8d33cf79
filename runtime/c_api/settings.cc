#include "runtime/array.h"
#include "runtime/c_api/boundary.h"
#include "runtime/engine.h"
#include "runtime/foreign_error.h"
#include "runtime/gpu.h"
#include "runtime/plan.h"

using namespace opperf;
using namespace opperf::c_api;

const char* MXGetLastError() { return last_error().message.c_str(); }
const char* NNGetLastError() { return MXGetLastError(); }
const char* OpperfGetLastErrorKind() { return last_error().kind.c_str(); }
const char* OpperfGetLastErrorTraceback() { return last_error().traceback.c_str(); }

int OpperfSetLastError(const char* kind, const char* message, const char* traceback) {
  return guarded([&] {
    last_error() = {kind != nullptr ? kind : "Error", text_at(message, "message"),
                    traceback != nullptr ? traceback : ""};
  });
}

int MXGetVersion(int* out) {
  return guarded([&] { deref(out, "out") = 10901; });
}

int MXGetGPUCount(int* out) {
  return guarded([&] {
    int& count = deref(out, "out");
    try {
      count = gpu_backend().device_count();
    } catch (const Error&) {
      count = 0;
    }
  });
}

int MXRandomSeed(int seed) {
  return guarded([&] { seed_random(static_cast<uint32_t>(seed)); });
}

int MXNotifyShutdown() {
  Engine::abandon_at_exit();
  MXNDArrayWaitAll();
  return 0;
}

int MXStorageEmptyCache(int dev_type, int dev_id) {
  return guarded([&] { Pool::of(device_of(dev_type, dev_id)).trim(); });
}

int OpperfGetMemoryUse(int dev_type, int dev_id, int64_t* live_bytes, int64_t* peak_bytes) {
  return guarded([&] {
    const MemoryStats stats = Pool::of(device_of(dev_type, dev_id)).stats();
    deref(live_bytes, "live_bytes") = stats.live_bytes;
    deref(peak_bytes, "peak_bytes") = stats.peak_bytes;
  });
}

int MXSetIsNumpyShape(int is_np_shape, int* prev) {
  return guarded([&] {
    if (is_np_shape < 0 || is_np_shape > 2) fail<BadArgument>(is_np_shape, " is not 0, 1 or 2");
    const NumpyShape earlier = set_numpy_shape(static_cast<NumpyShape>(is_np_shape));
    if (prev != nullptr) *prev = static_cast<int>(earlier);
  });
}

int MXIsNumpyShape(int* curr) {
  return guarded([&] { deref(curr, "curr") = static_cast<int>(numpy_shape()); });
}
