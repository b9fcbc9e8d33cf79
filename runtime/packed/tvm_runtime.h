// The C interface of TVM's libtvm_ffi.so, opened at run time. Nothing of TVM is needed to build.
#pragma once

#include <dlpack/dlpack.h>

#include <string>
#include <vector>

#include "include/opperf/c_api.h"
#include "runtime/device.h"

namespace opperf::packed::tvm {

/// TVMFFIAny, TVMFFIByteArray and TVMFFISafeCallType have the layouts of ours.
using Any = OpperfValue;
using ByteArray = OpperfBytes;
using SafeCall = OpperfCallback;

/// The type indices that we have no tag for, or whose objects differ from ours.
enum TypeIndex : int32_t {
  kSmallString = 11,
  kSmallBytes = 12,
  kFirstObject = 64,
  kString = 65,
  kBytes = 66,
  kFunction = 68,
  kShape = 69,
  kTensor = 70,
  kArray = 71,
  kMap = 72,
  kModule = 73,
};

/// TVMFFIObject. The content of a string, a shape or an error follows it.
struct ObjectHeader {
  uint64_t references;
  int32_t type_index;
  uint32_t padding;
  void (*deleter)(void*, int);
};

struct Runtime {
  /// Null unless libtvm_ffi.so is in the process.
  static const Runtime* if_loaded();
  /// Loads it, and TVM's runtime if that is there, from OPPERF_TVM_PATH, then the added folders,
  /// then where the loader looks. Throws if that fails.
  static const Runtime& load();
  static void add_folders(const std::vector<std::string>& folders);

  /// Sets this thread's stream for a GPU, and returns the earlier one.
  void* exchange_stream(Device device, void* stream) const noexcept;

  int (*retain)(void* object);
  int (*release)(void* object);
  int (*get_global)(const ByteArray* name, void** out);
  int (*call)(void* function, const Any* args, int32_t count, Any* result);
  int (*create_function)(void* self, SafeCall call, void (*deleter)(void*), void** out);
  int (*create_string)(const ByteArray* text, Any* out);
  int (*create_bytes)(const ByteArray* bytes, Any* out);
  int (*create_error)(const ByteArray* kind, const ByteArray* message, const ByteArray* backtrace,
                      void** out);
  void (*set_error)(void* error);
  void (*take_error)(void** out);
  int (*from_dlpack)(DLManagedTensor* tensor, int32_t alignment, int32_t compact, void** out);
  int (*to_dlpack)(void* tensor, DLManagedTensor** out);
  int (*set_stream)(int32_t device_type, int32_t device_id, void* stream, void** earlier);
};

}  // namespace opperf::packed::tvm
