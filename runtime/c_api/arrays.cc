#include <algorithm>
#include <climits>

#include "runtime/autograd.h"
#include "runtime/c_api/array_handle.h"

using namespace opperf;
using namespace opperf::c_api;

namespace {

template <class Size>
NDArrayHandle create(std::span<const Size> given, Device device, DType dtype) {
  std::vector<int64_t> sizes(given.begin(), given.end());
  if (!is_numpy_shape()) std::replace(sizes.begin(), sizes.end(), int64_t{0}, int64_t{-1});
  if (sizes.empty() && !is_numpy_shape()) {
    return ArrayBox::make({{}, Placeholder{{}, dtype, device}});
  }
  const Shape shape(sizes);
  if (!sizes.empty() && *std::min_element(sizes.begin(), sizes.end()) == -1) {
    return ArrayBox::make({{}, Placeholder{sizes, dtype, device}});
  }
  return new_handle(Array({shape, dtype}, device));
}

template <class Size>
void get_shape(NDArrayHandle handle, int* out_dim, const Size** out_pdata) {
  const ArraySlot& slot = ArrayBox::open(handle, "handle");
  int& rank = deref(out_dim, "out_dim");
  const Size*& data = deref(out_pdata, "out_pdata");
  if (!slot.array && !slot.placeholder->sizes) {
    rank = is_numpy_shape() ? -1 : 0;
    data = nullptr;
    return;
  }
  const Shape shape = slot.array ? slot.array.shape() : Shape(*slot.placeholder->sizes);
  thread_local std::array<Size, Shape::kMaxRank> sizes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (sizeof(Size) == sizeof(int) && shape[axis] > INT_MAX) {
      fail<BadArgument>("shape ", shape, " has a size above 2^31; use MXNDArrayGetShapeEx64");
    }
    sizes.at(axis) = static_cast<Size>(shape[axis] < 0 && !is_numpy_shape() ? 0 : shape[axis]);
  }
  rank = shape.rank();
  data = sizes.data();
}

int64_t bytes_to_copy(const Array& array, const void* data, size_t size) {
  if (size != static_cast<size_t>(array.type().size())) {
    fail<BadArgument>("an array of shape ", array.shape(), " has ", array.type().size(),
                      " elements, but size is ", size);
  }
  if (size > 0 && data == nullptr) fail_null("data");
  return array.type().bytes();
}

}  // namespace

int MXNDArrayCreateEx(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id,
                      int /*delay_alloc*/, int dtype, NDArrayHandle* out) {
  return guarded([&] {
    NDArrayHandle& result = deref(out, "out");
    result = create(list_at(shape, ndim, "shape"), device_of(dev_type, dev_id), dtype_of(dtype));
  });
}

int MXNDArrayCreateEx64(const int64_t* shape, int ndim, int dev_type, int dev_id,
                        int /*delay_alloc*/, int dtype, NDArrayHandle* out) {
  return guarded([&] {
    NDArrayHandle& result = deref(out, "out");
    result = create(list_at(shape, ndim, "shape"), device_of(dev_type, dev_id), dtype_of(dtype));
  });
}

int MXNDArrayCreate(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id, int delay_alloc,
                    NDArrayHandle* out) {
  return MXNDArrayCreateEx(shape, ndim, dev_type, dev_id, delay_alloc, 0, out);
}

int MXNDArrayCreateNone(NDArrayHandle* out) {
  return guarded([&] {
    NDArrayHandle& result = deref(out, "out");
    result = ArrayBox::make({{}, Placeholder()});
  });
}

int MXNDArrayFree(NDArrayHandle handle) {
  return guarded([&] { ArrayBox::free(handle, "handle"); });
}

int MXShallowCopyNDArray(NDArrayHandle src, NDArrayHandle* out) {
  return guarded([&] { give_array(out, [&] { return array_at(src, "src"); }); });
}

int MXNDArrayDetach(NDArrayHandle handle, NDArrayHandle* out) {
  return guarded([&] { give_array(out, [&] { return array_at(handle).detached(); }); });
}

int OpperfNDArrayReadOnly(NDArrayHandle handle, NDArrayHandle* out) {
  return guarded([&] { give_array(out, [&] { return array_at(handle).read_only(); }); });
}

int OpperfNDArrayIsWritable(NDArrayHandle handle, int* out) {
  return guarded([&] {
    const Array& array = ArrayBox::open(handle, "handle").array;
    deref(out, "out") = !array || array.is_writable() ? 1 : 0;
  });
}

int MXNDArraySyncCopyFromCPU(NDArrayHandle handle, const void* data, size_t size) {
  return guarded([&] {
    const Array& array = array_at(handle);
    array.copy_from_host(data, bytes_to_copy(array, data, size));
    autograd::note_overwritten(array);
  });
}

int MXNDArraySyncCopyToCPU(NDArrayHandle handle, void* data, size_t size) {
  return guarded([&] {
    const Array& array = array_at(handle);
    array.copy_to_host(data, bytes_to_copy(array, data, size));
  });
}

int OpperfNDArrayCopy(NDArrayHandle from, NDArrayHandle to) {
  return guarded([&] {
    array_at(from, "from").copy_into(array_at(to, "to"));
    autograd::note_overwritten(array_at(to));
  });
}

int MXNDArrayGetShapeEx(NDArrayHandle handle, int* out_dim, const int** out_pdata) {
  return guarded([&] { get_shape(handle, out_dim, out_pdata); });
}

int MXNDArrayGetShapeEx64(NDArrayHandle handle, int* out_dim, const int64_t** out_pdata) {
  return guarded([&] { get_shape(handle, out_dim, out_pdata); });
}

int MXNDArrayGetDType(NDArrayHandle handle, int* out_dtype) {
  return guarded([&] {
    const ArraySlot& slot = ArrayBox::open(handle, "handle");
    const std::optional<DType> dtype = slot.array ? slot.array.dtype() : slot.placeholder->dtype;
    deref(out_dtype, "out_dtype") = dtype ? static_cast<int>(*dtype) : -1;
  });
}

int MXNDArrayGetContext(NDArrayHandle handle, int* out_dev_type, int* out_dev_id) {
  return guarded([&] {
    const ArraySlot& slot = ArrayBox::open(handle, "handle");
    const std::optional<Device> device =
        slot.array ? slot.array.device() : slot.placeholder->device;
    deref(out_dev_type, "out_dev_type") = device ? static_cast<int>(device->kind) : 0;
    deref(out_dev_id, "out_dev_id") = device ? device->index : 0;
  });
}

int MXNDArrayGetStorageType(NDArrayHandle handle, int* out_storage_type) {
  return guarded([&] {
    const ArraySlot& slot = ArrayBox::open(handle, "handle");
    int& storage = deref(out_storage_type, "out_storage_type");
    if (slot.array) {
      storage = static_cast<int>(slot.array.type().storage);
    } else {
      storage = slot.placeholder->dtype ? 0 : -1;
    }
  });
}

int MXNDArrayGetData(NDArrayHandle handle, void** out_pdata) {
  return guarded([&] {
    const Array& array = array_at(handle);
    if (array.type().storage != Storage::dense) {
      fail<BadArgument>("an array of ", array.type(),
                        " has no address; use MXNDArrayGetDataNDArray");
    }
    deref(out_pdata, "out_pdata") = array.tensor().data;
  });
}

int MXNDArrayWaitToRead(NDArrayHandle handle) {
  return guarded([&] {
    if (const Array& array = ArrayBox::open(handle, "handle").array) array.wait();
  });
}

int MXNDArrayWaitToWrite(NDArrayHandle handle) {
  return guarded([&] {
    if (const Array& array = ArrayBox::open(handle, "handle").array) array.wait_to_write();
  });
}

int MXNDArrayWaitAll() {
  return guarded([] { wait_all(); });
}
