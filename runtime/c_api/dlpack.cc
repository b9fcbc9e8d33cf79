#include "runtime/dlpack.h"

#include <dlfcn.h>

#include "runtime/c_api/array_handle.h"

using namespace opperf;
using namespace opperf::c_api;

namespace {

template <class Managed>
void delete_if_unused(void* capsule, const char* name) {
  // The library does not link Python, but only Python calls this.
  static const auto is_valid =
      reinterpret_cast<int (*)(void*, const char*)>(dlsym(RTLD_DEFAULT, "PyCapsule_IsValid"));
  static const auto pointer =
      reinterpret_cast<void* (*)(void*, const char*)>(dlsym(RTLD_DEFAULT, "PyCapsule_GetPointer"));
  if (is_valid == nullptr || pointer == nullptr || is_valid(capsule, name) == 0) return;
  auto* tensor = static_cast<Managed*>(pointer(capsule, name));
  if (tensor->deleter != nullptr) tensor->deleter(tensor);
}

}  // namespace

int MXNDArrayToDLPack(NDArrayHandle handle, DLManagedTensorHandle* out_dlpack) {
  return guarded([&] {
    DLManagedTensorHandle& result = deref(out_dlpack, "out_dlpack");
    result = export_tensor(array_at(handle));
  });
}

int MXNDArrayFromDLPackEx(DLManagedTensorHandle dlpack, bool transient_handle,
                          NDArrayHandle* out_handle) {
  return guarded([&] {
    DLManagedTensor& tensor = deref(static_cast<DLManagedTensor*>(dlpack), "dlpack");
    give_array(
        out_handle, [&] { return import_tensor(&tensor, transient_handle); }, "out_handle");
  });
}

int MXNDArrayFromDLPack(DLManagedTensorHandle dlpack, NDArrayHandle* out_handle) {
  return MXNDArrayFromDLPackEx(dlpack, false, out_handle);
}

int MXNDArrayCallDLPackDeleter(DLManagedTensorHandle dlpack) {
  return guarded([&] {
    auto* tensor = static_cast<DLManagedTensor*>(dlpack);
    if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
  });
}

int OpperfNDArrayToDLPackVersioned(NDArrayHandle handle, void** out_dlpack) {
  return guarded([&] {
    void*& result = deref(out_dlpack, "out_dlpack");
    result = export_versioned(array_at(handle));
  });
}

int OpperfNDArrayFromDLPackVersioned(void* dlpack, NDArrayHandle* out_handle) {
  return guarded([&] {
    give_array(
        out_handle,
        [&] { return import_versioned(&deref(static_cast<VersionedTensor*>(dlpack), "dlpack")); },
        "out_handle");
  });
}

void OpperfDLPackCapsuleDestructor(void* capsule) {
  delete_if_unused<DLManagedTensor>(capsule, "dltensor");
  delete_if_unused<VersionedTensor>(capsule, "dltensor_versioned");
}
