#include <algorithm>

#include "runtime/autograd.h"
#include "runtime/c_api/array_handle.h"
#include "runtime/sparse_array.h"

using namespace opperf;
using namespace opperf::c_api;

namespace {

using Part = SparseData::Part;

int64_t aux_count(Storage storage) { return static_cast<int64_t>(storage); }

/// MXNet counts indptr before indices.
Part aux_part(const Array& array, int64_t i) {
  const int64_t count = aux_count(array.type().storage);
  if (i < 0 || i >= count) {
    fail<BadArgument>("i is ", i, ", but an array of ", array.type(), " has ", count,
                      " arrays of indices");
  }
  return i == count - 1 ? Part::indices : Part::indptr;
}

template <class Size>
NDArrayHandle create(int storage_type, std::span<const Size> given, Device device, DType dtype,
                     std::span<int> aux_types) {
  if (storage_type != 1 && storage_type != 2) {
    fail<BadArgument>("storage_type is ", storage_type, ", not 1 (row_sparse) or 2 (csr)");
  }
  const auto storage = static_cast<Storage>(storage_type);
  if (std::ssize(aux_types) != aux_count(storage)) {
    fail<BadArgument>("num_aux is ", aux_types.size(), ", but ", storage, " needs ",
                      aux_count(storage));
  }
  for (const int code : aux_types) {
    if (dtype_of(code) != DType::int64) {
      fail<Unsupported>("the indices of a sparse array are int64, not ", dtype_of(code));
    }
  }
  const std::vector<int64_t> sizes(given.begin(), given.end());
  return new_handle(Array({Shape(sizes), dtype, storage}, device));
}

}  // namespace

int MXNDArrayCreateSparseEx(int storage_type, const uint32_t* shape, uint32_t ndim, int dev_type,
                            int dev_id, int /*delay_alloc*/, int dtype, uint32_t num_aux,
                            int* aux_type, uint32_t* /*aux_ndims*/, const uint32_t* /*aux_shape*/,
                            NDArrayHandle* out) {
  return guarded([&] {
    NDArrayHandle& result = deref(out, "out");
    result = create(storage_type, list_at(shape, ndim, "shape"), device_of(dev_type, dev_id),
                    dtype_of(dtype), list_at(aux_type, num_aux, "aux_type"));
  });
}

int MXNDArrayCreateSparseEx64(int storage_type, const int64_t* shape, int ndim, int dev_type,
                              int dev_id, int /*delay_alloc*/, int dtype, uint32_t num_aux,
                              int* aux_type, int* /*aux_ndims*/, const int64_t* /*aux_shape*/,
                              NDArrayHandle* out) {
  return guarded([&] {
    NDArrayHandle& result = deref(out, "out");
    result = create(storage_type, list_at(shape, ndim, "shape"), device_of(dev_type, dev_id),
                    dtype_of(dtype), list_at(aux_type, num_aux, "aux_type"));
  });
}

int MXNDArrayGetAuxType(NDArrayHandle handle, uint32_t i, int* out_type) {
  return guarded([&] {
    aux_part(array_at(handle), i);
    deref(out_type, "out_type") = static_cast<int>(DType::int64);
  });
}

int MXNDArrayGetAuxNDArray(NDArrayHandle handle, uint32_t i, NDArrayHandle* out) {
  return guarded([&] {
    give_array(out, [&] {
      const Array& array = array_at(handle);
      return get_part(array, aux_part(array, i));
    });
  });
}

int MXNDArrayGetDataNDArray(NDArrayHandle handle, NDArrayHandle* out) {
  return guarded([&] {
    give_array(out, [&] {
      const Array& array = array_at(handle);
      const bool is_dense = array.type().storage == Storage::dense;
      return is_dense ? array.copy_to(array.device()) : get_part(array, Part::values);
    });
  });
}

int MXNDArraySyncCopyFromNDArray(NDArrayHandle handle_dst, NDArrayHandle handle_src, int i) {
  return guarded([&] {
    const Array& target = array_at(handle_dst, "handle_dst");
    const Array& source = array_at(handle_src, "handle_src");
    if (i == -1 && target.type().storage == Storage::dense) {
      source.copy_into(target);
      target.wait();
    } else {
      set_part(target, i == -1 ? Part::values : aux_part(target, i), source);
    }
    autograd::note_overwritten(target);
  });
}

int MXNDArraySyncCheckFormat(NDArrayHandle handle, bool full_check) {
  return guarded([&] {
    const Array& array = array_at(handle);
    if (array.type().storage != Storage::dense) check_format(array, full_check);
  });
}
