#include "runtime/dlpack.h"

#include "runtime/error.h"
#include "runtime/gpu.h"

namespace opperf {
namespace {

struct Exported {
  DLManagedTensor tensor;
  Array array;
  /// Optional before DLPack 1.2, and required since.
  std::array<int64_t, Shape::kMaxRank> strides;
};

void delete_exported(DLManagedTensor* tensor) {
  delete static_cast<Exported*>(tensor->manager_ctx);
}

/// Calls the producer's deleter once the import has succeeded and the last array is gone.
struct Imported {
  DLManagedTensor copy;
  DLManagedTensor* tensor = nullptr;

  explicit Imported(const DLManagedTensor& source) : copy(source) {}
  Imported(const Imported&) = delete;
  Imported& operator=(const Imported&) = delete;
  ~Imported() {
    if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
  }
};

void delete_versioned(VersionedTensor* tensor) {
  delete_exported(static_cast<DLManagedTensor*>(tensor->context));
  delete tensor;
}

void require_compact(const Shape& shape, const int64_t* strides) {
  if (strides == nullptr || shape.size() == 0) return;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != shape.size(axis + 1, shape.rank())) {
      fail<Unsupported>("a DLPack tensor of shape ", shape, " has strides (",
                        join(std::span(strides, shape.rank()), ","),
                        "); make a compact, row-major copy of it");
    }
  }
}

}  // namespace

DLDataType to_dlpack(DType dtype) {
  return {traits_of(dtype).dlpack_code, static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DLDevice to_dlpack(Device device) { return {device.is_gpu() ? kDLCUDA : kDLCPU, device.index}; }

DType from_dlpack(DLDataType dtype) {
  // MXNet 1.9.1 describes booleans as one bit, though they take a byte.
  if (dtype.code == kDLUInt && dtype.bits == 1 && dtype.lanes == 1) return DType::boolean;
  for (const DType known : kAllDTypes) {
    const DLDataType spelt = to_dlpack(known);
    if (spelt.code == dtype.code && spelt.bits == dtype.bits && dtype.lanes == 1) return known;
  }
  fail<Unsupported>("DLPack's dtype with code ", dtype.code, ", ", dtype.bits, " bits and ",
                    dtype.lanes, " lanes is not one of ", kStorable);
}

Device from_dlpack(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return Device::cpu();
  if (device.device_type == kDLCUDA && device.device_id >= 0) return Device::gpu(device.device_id);
  fail<Unsupported>("DLPack's device of type ", static_cast<int>(device.device_type), " and id ",
                    device.device_id, " is neither the CPU nor a CUDA GPU");
}

DLTensor describe_tensor(const Array& array) {
  if (array.type().storage != Storage::dense) {
    fail<Unsupported>("an array of ", array.type(), " is not dense, as a DLPack tensor must be");
  }
  return {.data = array.tensor().data,
          .device = to_dlpack(array.device()),
          .ndim = array.shape().rank(),
          .dtype = to_dlpack(array.dtype()),
          .shape = const_cast<int64_t*>(array.shape().begin())};
}

DLManagedTensor* export_tensor(const Array& array) {
  array.is_writable() ? array.wait_to_write() : array.wait();
  return share_tensor(array);
}

DLManagedTensor* share_tensor(const Array& array) {
  auto exported = std::make_unique<Exported>();
  exported->array = array.detached();
  exported->tensor = {describe_tensor(exported->array), exported.get(), delete_exported};
  array.publish();
  const Shape& shape = array.shape();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    exported->strides.at(axis) = shape.size(axis + 1, shape.rank());
  }
  exported->tensor.dl_tensor.strides = exported->strides.data();
  return &exported.release()->tensor;
}

Array borrow_tensor(const DLTensor& tensor, std::shared_ptr<const void> owner) {
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) {
    fail("a DLPack tensor with ", tensor.ndim, " axes has no shape");
  }
  Tensor view{{Shape(std::span(tensor.shape, tensor.ndim)), from_dlpack(tensor.dtype)}};
  view.shape.validate();
  require_compact(view.shape, tensor.strides);
  if (view.size() > 0) {
    if (tensor.data == nullptr) fail("a DLPack tensor of ", to_text(view), " has no data");
    view.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
    // GPU kernels move 16 bytes at a time.
    const int64_t alignment = from_dlpack(tensor.device).is_gpu() ? 16 : size_of(view.dtype);
    if (reinterpret_cast<uintptr_t>(view.data) % alignment != 0) {
      fail<Unsupported>("a DLPack tensor of ", to_text(view), " is not aligned to ", alignment,
                        " bytes");
    }
  }
  // An array counts as borrowed by having an owner.
  if (!owner) owner = std::make_shared<bool>();
  return Array::borrow(view, from_dlpack(tensor.device), std::move(owner));
}

Array import_tensor(DLManagedTensor* tensor, bool is_transient) {
  if (tensor->deleter == delete_exported) {
    Array array = static_cast<Exported*>(tensor->manager_ctx)->array;
    delete_exported(tensor);
    return array;
  }
  const auto imported = std::make_shared<Imported>(*tensor);
  Array array = borrow_tensor(tensor->dl_tensor, imported);
  // A producer that is told of no stream finishes its work on the default one, and a bare capsule
  // may have any.
  if (array.device().is_gpu()) gpu_backend().synchronize_all(array.device().index);
  array.publish();
  imported->tensor = is_transient ? &imported->copy : tensor;
  return array;
}

VersionedTensor* export_versioned(const Array& array) {
  DLManagedTensor* plain = export_tensor(array);
  return new VersionedTensor{.context = plain,
                             .deleter = delete_versioned,
                             .flags = array.is_writable() ? 0 : VersionedTensor::kReadOnly,
                             .tensor = plain->dl_tensor};
}

Array import_versioned(VersionedTensor* tensor) {
  if (tensor->major != 1)
    fail<Unsupported>("a DLPack tensor has version ", tensor->major, ", and not 1");
  if (tensor->deleter == delete_versioned) {
    const std::unique_ptr<VersionedTensor> own(tensor);
    return import_tensor(static_cast<DLManagedTensor*>(own->context));
  }
  const bool is_read_only = (tensor->flags & VersionedTensor::kReadOnly) != 0;
  DLManagedTensor plain{tensor->tensor, tensor, [](DLManagedTensor* self) {
                          auto* versioned = static_cast<VersionedTensor*>(self->manager_ctx);
                          if (versioned->deleter != nullptr) versioned->deleter(versioned);
                        }};
  const Array array = import_tensor(&plain, true);
  return is_read_only ? array.read_only() : array;
}

}  // namespace opperf
