#include "runtime/packed/tvm_runtime.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "runtime/error.h"

namespace opperf::packed::tvm {
namespace {

constexpr const char* kFfi = "libtvm_ffi.so";

std::mutex mutex;
std::vector<std::string> added_folders;

Runtime bind(void* library) {
  const auto get = [&]<class Pointer>(Pointer& function, const char* name) {
    function = reinterpret_cast<Pointer>(dlsym(library, name));
    if (function == nullptr) fail(kFfi, " has no ", name, ", so it is not of version 0.1");
  };
  Runtime runtime{};
  get(runtime.retain, "TVMFFIObjectIncRef");
  get(runtime.release, "TVMFFIObjectDecRef");
  get(runtime.get_global, "TVMFFIFunctionGetGlobal");
  get(runtime.call, "TVMFFIFunctionCall");
  get(runtime.create_function, "TVMFFIFunctionCreate");
  get(runtime.create_string, "TVMFFIStringFromByteArray");
  get(runtime.create_bytes, "TVMFFIBytesFromByteArray");
  get(runtime.create_error, "TVMFFIErrorCreate");
  get(runtime.set_error, "TVMFFIErrorSetRaised");
  get(runtime.take_error, "TVMFFIErrorMoveFromRaised");
  get(runtime.from_dlpack, "TVMFFITensorFromDLPack");
  get(runtime.to_dlpack, "TVMFFITensorToDLPack");
  get(runtime.set_stream, "TVMFFIEnvSetStream");
  return runtime;
}

/// Compiled kernels find TVM's functions among the global symbols.
bool open_globally(const std::string& name, const std::vector<std::string>& folders) {
  constexpr int kFlags = RTLD_NOW | RTLD_GLOBAL;
  if (dlopen(name.c_str(), kFlags | RTLD_NOLOAD) != nullptr) return true;
  for (const std::string& folder : folders) {
    if (dlopen(cat(folder, "/", name).c_str(), kFlags) != nullptr) return true;
  }
  return dlopen(name.c_str(), kFlags) != nullptr;
}

}  // namespace

const Runtime* Runtime::if_loaded() {
  void* library = dlopen(kFfi, RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  static const Runtime runtime = bind(library);
  return &runtime;
}

void Runtime::add_folders(const std::vector<std::string>& folders) {
  const std::lock_guard lock(mutex);
  for (const std::string& folder : folders) {
    if (std::count(added_folders.begin(), added_folders.end(), folder) == 0)
      added_folders.push_back(folder);
  }
}

const Runtime& Runtime::load() {
  const std::lock_guard lock(mutex);
  std::vector<std::string> folders;
  if (const char* path = std::getenv("OPPERF_TVM_PATH")) {
    for (const std::string_view folder : split(path, ':')) {
      if (!folder.empty()) folders.emplace_back(folder);
    }
  }
  folders.insert(folders.end(), added_folders.begin(), added_folders.end());
  const Runtime* runtime = open_globally(kFfi, folders) ? if_loaded() : nullptr;
  if (runtime == nullptr) {
    fail("TVM's ", kFfi,
         " was not found. Install apache-tvm, and list its folders tvm_ffi/lib and ",
         "tvm/lib in OPPERF_TVM_PATH");
  }
  // Parallel loops and workspaces are in the runtime. A library that uses only the FFI needs none.
  open_globally("libtvm_runtime.so", folders);
  return *runtime;
}

void* Runtime::exchange_stream(Device device, void* stream) const noexcept {
  void* earlier = nullptr;
  set_stream(kDLCUDA, device.index, stream, &earlier);
  return earlier;
}

}  // namespace opperf::packed::tvm
