#include "runtime/gpu.h"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "runtime/error.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

std::atomic<GpuBackend*> replacement = nullptr;

/// The module lies beside this library. The tests name one that runs on a simulated GPU.
std::string module_path() {
  if (const char* other = std::getenv("OPPERF_CUDA_MODULE"); other != nullptr && *other != '\0') {
    if (access(other, F_OK) != 0)
      fail("OPPERF_CUDA_MODULE names ", other, ", which does not exist");
    return other;
  }
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&module_path), &self);
  const std::string library = self.dli_fname != nullptr ? self.dli_fname : "";
  return library.substr(0, library.rfind('/') + 1) + "libopperf_cuda.so";
}

GpuBackend* load_module() {
  const std::string path = module_path();
  if (access(path.c_str(), F_OK) != 0) {
    // The second file is how Windows shows a GPU to Linux.
    const bool has_driver = access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0;
    fail("this build has no CUDA module",
         has_driver ? "; build with OPPERF_CUDA=on, or install a wheel from tools/wheel --cuda"
                    : ", and this machine has no NVIDIA GPU or driver");
  }
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, "opperf_cuda_module") : nullptr;
  if (entry == nullptr) {
    fail("the CUDA module does not load: ", dlerror(),
         " (for a wheel, the extra opperf[cuda] installs NVIDIA's libraries)");
  }
  return reinterpret_cast<GpuModuleEntry>(entry)(&Registry::global());
}

}  // namespace

void replace_gpu_backend(GpuBackend& backend) { replacement = &backend; }

GpuBackend& gpu_backend() {
  if (GpuBackend* other = replacement) return *other;
  static GpuBackend* const backend = load_module();
  return *backend;
}

bool allows_tf32() {
  static const bool allowed = [] {
    const char* given = std::getenv("OPPERF_TF32");
    const std::string value = given != nullptr && *given != '\0' ? given : "0";
    if (value != "0" && value != "1") fail("OPPERF_TF32 is ", in_quotes(value), ", not 0 or 1");
    return value == "1";
  }();
  return allowed;
}

void require_device(Device device) {
  if (!device.is_gpu()) return;
  int count = 0;
  try {
    count = gpu_backend().device_count();
  } catch (const Error& error) {
    fail(device, " is not available: ", error.what());
  }
  if (device.index < 0 || device.index >= count) {
    fail(device, " is not available: this machine has ", count, count == 1 ? " GPU" : " GPUs");
  }
}

}  // namespace opperf
