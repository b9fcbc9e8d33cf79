#include "runtime/c_api/array_handle.h"

#include "runtime/graph/infer.h"

namespace opperf::c_api {
namespace {

void require_fit(const Placeholder& wanted, const Array& result, size_t position) {
  const Shape& shape = result.shape();
  if (wanted.sizes && !graph::fits(Shape(*wanted.sizes), shape)) {
    fail("output ", position, " was created with shape (", join(*wanted.sizes, ","),
         "), but the result has shape ", shape);
  }
  if (wanted.dtype.value_or(result.dtype()) != result.dtype() ||
      wanted.device.value_or(result.device()) != result.device()) {
    fail("output ", position,
         " was created with another dtype or device than the result, which is ", result.dtype(),
         " on ", result.device());
  }
}

}  // namespace

const Array& array_at(NDArrayHandle handle, const char* name) {
  const ArraySlot& slot = ArrayBox::open(handle, name);
  if (!slot.array) {
    fail<BadArgument>(name, ": the array's shape is unknown. For a size of 0 or no axes, turn ",
                      "NumPy's shapes on (MXSetIsNumpyShape) before creating it");
  }
  return slot.array;
}

void HandleList::assign(std::vector<Array> arrays) {
  handles.clear();
  storages.clear();
  for (Array& array : arrays) {
    storages.push_back(static_cast<int>(array.type().storage));
    handles.push_back(new_handle(std::move(array)));
  }
}

Outputs::Outputs(int* count, NDArrayHandle** handles, const int** storages,
                 std::pmr::memory_resource* memory)
    : count_(deref(count, "num_outputs")),
      handles_(deref(handles, "outputs")),
      storages_(deref(storages, "out_stypes")),
      given_(memory) {
  if (handles_ == nullptr) return;
  if (count_ == 0) fail<BadArgument>("*outputs is not null, but *num_outputs is 0");
  for (NDArrayHandle handle : list_at(handles_, count_, "outputs")) {
    given_.push_back(ArrayBox::open(handle, "an output").array);
  }
}

void Outputs::deliver(std::vector<Array> results, HandleList& list) const {
  if (given_.empty()) {
    list.assign(std::move(results));
    count_ = static_cast<int>(list.handles.size());
    handles_ = list.handles.data();
  } else {
    list.storages.clear();
    for (size_t i = 0; i < results.size(); ++i) {
      list.storages.push_back(static_cast<int>(results[i].type().storage));
      if (given_[i]) continue;
      ArraySlot& slot = ArrayBox::open(handles_[i], "an output");
      if (!slot.placeholder) fail<BadArgument>("two outputs are the same array");
      require_fit(*slot.placeholder, results[i], i);
      slot = {std::move(results[i])};
    }
  }
  storages_ = list.storages.data();
}

}  // namespace opperf::c_api
