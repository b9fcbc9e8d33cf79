#include "bench/side/array_workload.h"

#include <cstring>

#include "bench/machine/machine.h"
#include "bench/problem/sparsity.h"
#include "ops/common/parallel.h"
#include "runtime/invoke.h"
#include "runtime/sparse_form.h"

namespace opperf::bench {
namespace {

Storage storage_of(const worker::Slot& slot) {
  for (const Storage storage : {Storage::row_sparse, Storage::csr}) {
    if (slot.storage == to_text(storage)) return storage;
  }
  return Storage::dense;
}

void copy_in_parallel(void* to, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  parallel_for(bytes, int64_t{256} << 10, [&](int64_t begin, int64_t end) {
    std::memcpy(static_cast<char*>(to) + begin, static_cast<const char*>(from) + begin,
                end - begin);
  });
}

void* host_data(const Array& array, const worker::Slot& slot) {
  if (array.type() != type_of(slot))
    fail(slot.name, " is ", array.type(), ", but its slot is ", type_of(slot));
  array.wait();
  return array.tensor().data;
}

}  // namespace

ArrayWorkload::ArrayWorkload(const worker::CaseSpec& spec, Device device, int64_t kept_bytes)
    : device_(device), kept_bytes_(kept_bytes) {
  require_compact(spec);
  // The harness cannot foresee a kernel's workspace.
  Pool::of(Device::cpu()).set_limit(available_memory());
  std::vector<Array> planned;
  for (const Slot& slot : spec[Group::inputs]) {
    planned.push_back(allocate(Group::inputs, slot));
    if (spec.case_dtypes.empty()) continue;
    TensorType type = planned.back().type();
    type.dtype = parse_dtype(spec.case_dtypes.at(slot.position));
    planned.back() = Array(type, device);
  }
  plan_ = plan_call(Registry::global().at(spec.op), planned, spec.params);
  arrays(Group::in_grads).resize(plan_->in.size());
}

ArrayWorkload::~ArrayWorkload() {
  groups_ = {};
  if (Pool& pool = Pool::of(device_); pool.stats().cached_bytes > kept_bytes_) pool.trim();
}

void ArrayWorkload::load(Group group, const Slot& slot, const void* bytes) {
  translating([&] {
    const Array& array = allocate(group, slot);
    const bool is_sparse = array.type().storage != Storage::dense;
    if (is_sparse && group != Group::inputs) {
      // A sparse result starts without entries, and not full of poison.
      return Array(array.type()).copy_into(array);
    }
    if (device_.is_gpu() || is_sparse) return array.copy_from_host(bytes, slot.bytes);
    copy_in_parallel(host_data(array, slot), bytes, slot.bytes);
  });
}

void ArrayWorkload::store(Group group, const Slot& slot, void* bytes) {
  translating([&] {
    const Array* array = find(group, slot);
    if (array == nullptr) return;
    if (device_.is_gpu() || array->type().storage != Storage::dense)
      return array->copy_to_host(bytes, slot.bytes);
    copy_in_parallel(bytes, host_data(*array, slot), slot.bytes);
  });
}

std::span<std::byte> ArrayWorkload::memory(Group group, const Slot& slot) {
  const Array* array = find(group, slot);
  if (array == nullptr || device_.is_gpu()) return {};
  const bool is_dense = array->type().storage == Storage::dense;
  const Tensor values = is_dense ? array->tensor() : array->tensor().sparse->values();
  return {values.as<std::byte>(), static_cast<size_t>(values.bytes())};
}

int64_t ArrayWorkload::stored_elements(Group group, const Slot& slot) {
  const Array* array = find(group, slot);
  return array == nullptr ? 0 : array->tensor().sparse->values().size();
}

void ArrayWorkload::reseed(uint64_t seed) { seed_random(seed); }

const Array* ArrayWorkload::find(Group group, const Slot& slot) {
  const std::vector<Array>& members = arrays(group);
  return slot.position < members.size() && members[slot.position] ? &members[slot.position]
                                                                  : nullptr;
}

const Array& ArrayWorkload::allocate(Group group, const Slot& slot) {
  std::vector<Array>& members = arrays(group);
  members.resize(std::max(members.size(), slot.position + 1));
  Array& array = members[slot.position];
  if (!array) array = Array(with_storage(type_of(slot), storage_of(slot)), device_);
  return array;
}

}  // namespace opperf::bench
