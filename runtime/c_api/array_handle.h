// Arrays behind NDArrayHandle.
#pragma once

#include <memory_resource>

#include "runtime/array.h"
#include "runtime/c_api/boundary.h"

namespace opperf::c_api {

/// What is said of an array whose shape is unknown.
struct Placeholder {
  std::optional<std::vector<int64_t>> sizes;  ///< with -1 for those that are unknown
  std::optional<DType> dtype;
  std::optional<Device> device;
};

/// Holds one or the other.
struct ArraySlot {
  Array array;
  std::optional<Placeholder> placeholder;
};

using ArrayBox = Box<ArraySlot, 0x5941524e>;

inline NDArrayHandle new_handle(Array array) { return ArrayBox::make({std::move(array)}); }

/// Gives out a handle to the array that `make` returns, once there is somewhere to put it.
template <class Make>
void give_array(NDArrayHandle* out, const Make& make, const char* name = "out") {
  NDArrayHandle& result = deref(out, name);
  result = new_handle(make());
}

/// Throws for an array of unknown shape.
const Array& array_at(NDArrayHandle handle, const char* name = "handle");

template <class Arrays = std::vector<Array>>
Arrays arrays_at(NDArrayHandle* handles, int64_t count, const char* name, Arrays arrays = {}) {
  const std::span<NDArrayHandle> list = list_at(handles, count, name);
  arrays.reserve(list.size());
  for (NDArrayHandle handle : list) arrays.push_back(array_at(handle, name));
  return arrays;
}

/// A list of new handles, with their storage types.
struct HandleList {
  std::vector<NDArrayHandle> handles;
  std::vector<int> storages;

  void assign(std::vector<Array> arrays);
};

/// The last three arguments of a call that allocates its outputs, or writes to the caller's.
class Outputs {
 public:
  Outputs(int* count, NDArrayHandle** handles, const int** storages,
          std::pmr::memory_resource* memory);

  /// Empty if they are to be allocated. One of unknown shape is null.
  std::span<const Array> given() const { return given_; }
  void deliver(std::vector<Array> results, HandleList& list) const;

 private:
  int& count_;
  NDArrayHandle*& handles_;
  const int*& storages_;
  std::pmr::vector<Array> given_;
};

}  // namespace opperf::c_api
