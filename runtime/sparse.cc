#include "runtime/sparse.h"

#include <algorithm>

#include "runtime/error.h"

namespace opperf {
namespace {

using Part = SparseData::Part;

constexpr int64_t kIndexBytes = sizeof(int64_t);

GpuStorage module_functions;

Buffer copy_of(const void* data, int64_t bytes, Device from, Device to) {
  Buffer copy(Pool::of(to), bytes);
  copy_bytes(copy.data(), to, data, from, bytes);
  return copy;
}

Shape values_shape(const TensorType& type, int64_t count) {
  if (type.storage == Storage::csr) return {count};
  Shape shape = type.shape;
  shape[0] = count;
  return shape;
}

}  // namespace

void require_storable(const TensorType& type) {
  if (type.storage == Storage::csr && type.shape.rank() != 2) {
    fail("a csr array has 2 axes, but the shape is ", type.shape);
  }
  if (type.storage == Storage::row_sparse && type.shape.rank() == 0) {
    fail("a row_sparse array has 1 or more axes, but the shape is ", type.shape);
  }
}

void require_part(const TensorType& whole, Part part, const TensorType& source) {
  const char* name = std::array{"data", "indices", "indptr"}.at(static_cast<size_t>(part));
  TensorType wanted{{source.shape.rank() > 0 ? source.shape[0] : 1}, DType::int64};
  if (part == Part::values) wanted = {values_shape(whole, wanted.shape[0]), whole.dtype};
  if (part == Part::indptr) wanted.shape[0] = whole.shape[0] + 1;
  if (source != wanted) {
    fail("the ", name, " of an array of ", whole, " must be ", wanted, ", not ", source);
  }
}

void set_gpu_storage(const GpuStorage& functions) { module_functions = functions; }

const GpuStorage& gpu_storage() {
  if (module_functions.copy == nullptr)
    fail<Unsupported>("this GPU has no kernels for sparse arrays");
  return module_functions;
}

SparseData::SparseData(const TensorType& type, Device device, Unwritten /*indptr*/)
    : type_(type), device_(device) {
  require_storable(type);
  Pool& pool = Pool::of(device);  // throws if there is no such device
  if (type.storage != Storage::csr) return;
  const int64_t starts = type.shape[0] + 1;
  Shape{starts}.validate();
  indptr_ = Buffer(pool, starts * kIndexBytes);
}

SparseData::SparseData(const TensorType& type, Device device)
    : SparseData(type, device, Unwritten()) {
  if (type.storage != Storage::csr) return;
  if (device.is_gpu()) {
    gpu_storage().clear(device, indptr(), indptr_.bytes());
  } else {
    std::fill_n(indptr(), type.shape[0] + 1, 0);
  }
}

int64_t SparseData::width() const {
  return type_.storage == Storage::csr ? 1 : type_.shape.size(1, type_.shape.rank());
}

void SparseData::allocate(int64_t count) {
  Pool& pool = Pool::of(device_);
  Buffer values(pool, count * entry_bytes());
  indices_ = Buffer(pool, count * kIndexBytes);
  values_ = std::move(values);
  count_ = count;
}

SparseData SparseData::clone(Device device) const {
  SparseData copy(type_, device, Unwritten());
  copy.count_ = count_;
  copy.values_ = copy_of(values_.data(), values_.bytes(), device_, device);
  copy.indices_ = copy_of(indices_.data(), indices_.bytes(), device_, device);
  copy_bytes(copy.indptr(), device, indptr(), device_, indptr_.bytes());
  copy.fault_ = fault_;
  return copy;
}

Tensor SparseData::part(Part part) const {
  if (part == Part::values) return {{values_shape(type_, count_), type_.dtype}, values_.data()};
  const Buffer& buffer = part == Part::indices ? indices_ : indptr_;
  return {{{buffer.bytes() / kIndexBytes}, DType::int64}, buffer.data()};
}

void SparseData::set_part(Part part, const Tensor& source, Device source_device) {
  Buffer copy = copy_of(source.data, source.bytes(), source_device, device_);
  if (part == Part::values) {
    values_ = std::move(copy);
    count_ = source.shape[0];
  } else {
    (part == Part::indices ? indices_ : indptr_) = std::move(copy);
  }
  fault_ = "its parts have not been checked";
  SparseData on_host(with_storage(type_, Storage::row_sparse));
  if (device_.is_gpu()) {
    on_host.type_ = type_;
    on_host.count_ = count_;
    on_host.indices_ = copy_of(indices(), indices_.bytes(), device_, Device::cpu());
    on_host.indptr_ = copy_of(indptr(), indptr_.bytes(), device_, Device::cpu());
  }
  try {
    check_sizes();
    (device_.is_gpu() ? on_host : *this).check_indices();
    fault_.clear();
  } catch (const Error& error) {
    fault_ = error.what();
  }
}

void SparseData::require_well_formed() const {
  if (!fault_.empty()) fail("an array of ", type_, " is malformed: ", fault_);
}

void SparseData::require_matching_sizes() const {
  if (part(Part::indices).size() != count_) require_well_formed();
}

void SparseData::check_sizes() const {
  const int64_t indices = part(Part::indices).size();
  if (indices != count_)
    fail("its data has ", count_, " entries, but it has ", indices, " indices");
}

void SparseData::check_indices() const {
  const bool is_csr = type_.storage == Storage::csr;
  const int64_t extent = type_.shape[is_csr ? 1 : 0];
  const auto check_run = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t index = indices()[i];
      if (index < 0 || index >= extent) {
        fail("indices[", i, "] is ", index, ", but it has ", extent, is_csr ? " columns" : " rows");
      }
      if (i > begin && index <= indices()[i - 1]) {
        fail("indices[", i, "] is ", index, " after ", indices()[i - 1], ", but they must ascend",
             is_csr ? " within a row" : "");
      }
    }
  };
  if (!is_csr) return check_run(0, count_);
  const int64_t rows = type_.shape[0];
  const int64_t* starts = indptr();
  if (starts[0] != 0 || starts[rows] != count_ || !std::is_sorted(starts, starts + rows + 1)) {
    fail("indptr must run from 0 to the number of entries, ", count_, ", and never fall");
  }
  for (int64_t row = 0; row < rows; ++row) check_run(starts[row], starts[row + 1]);
}

}  // namespace opperf
