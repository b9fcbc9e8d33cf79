// Arrays as DLPack tensors, and back, without a copy.
#pragma once

#include <dlpack/dlpack.h>

#include <memory>

#include "runtime/array.h"

namespace opperf {

DLDataType to_dlpack(DType dtype);
DLDevice to_dlpack(Device device);
/// These throw `Unsupported` for what the runtime lacks.
DType from_dlpack(DLDataType dtype);
Device from_dlpack(DLDevice device);

/// A description that is valid while `array` is. It waits for nothing.
DLTensor describe_tensor(const Array& array);
/// The array lives until the deleter is called. It does not wait for a GPU.
DLManagedTensor* share_tensor(const Array& array);
/// As `share_tensor`, after waiting for all earlier work on the array.
DLManagedTensor* export_tensor(const Array& array);

/// Throws unless the tensor is compact, row-major and aligned: to its elements, or on a GPU to 16
/// bytes.
Array borrow_tensor(const DLTensor& tensor, std::shared_ptr<const void> owner);
/// Takes the tensor over, unless it throws. With `is_transient`, only what the struct points to
/// outlives this call. One of our own comes back as the array it was made from.
Array import_tensor(DLManagedTensor* tensor, bool is_transient = false);

/// DLPack 1's DLManagedTensorVersioned, which the header of 0.6 lacks.
struct VersionedTensor {
  static constexpr uint64_t kReadOnly = 1;

  uint32_t major = 1;
  uint32_t minor = 0;
  void* context = nullptr;
  void (*deleter)(VersionedTensor*) = nullptr;
  uint64_t flags = 0;
  DLTensor tensor{};
};

VersionedTensor* export_versioned(const Array& array);
Array import_versioned(VersionedTensor* tensor);

}  // namespace opperf
