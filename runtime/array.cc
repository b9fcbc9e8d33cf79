#include "runtime/array.h"

#include <array>
#include <atomic>

#include "runtime/call.h"
#include "runtime/convert.h"
#include "runtime/engine.h"
#include "runtime/error.h"
#include "runtime/gpu.h"
#include "runtime/ordering.h"
#include "runtime/sparse.h"
#include "runtime/storage.h"

namespace opperf {
namespace {

/// One bit for each GPU that has held an array.
std::atomic<uint64_t> used_gpus{0};

void note_use(Device device) {
  if (device.is_gpu()) used_gpus |= uint64_t{1} << (device.index % 64);
}

void require_whole(const TensorType& type, int64_t bytes) {
  if (bytes != type.bytes()) {
    fail("an array of ", type, " holds ", type.bytes(), " bytes, but ", bytes, " were given");
  }
}

/// The tensors differ in storage at most.
void copy_between(const Tensor& from, Device from_device, const Tensor& to, Device to_device) {
  if (from.sparse == nullptr && to.sparse == nullptr) {
    return copy_bytes(to.data, to_device, from.data, from_device, to.bytes());
  }
  if (!from_device.is_gpu() && !to_device.is_gpu()) return copy_storage(from, to);
  if (from_device == to_device) {
    const Params none;
    Call call(none, Pool::of(to_device));
    call.stream = gpu_backend().activate(to_device.index);
    return gpu_storage().copy(call, from, to);
  }
  // The sparse form is the one that travels.
  if (from.sparse == nullptr) {
    SparseData compressed(to, from_device);
    copy_between(from, from_device, {TensorType(to), nullptr, &compressed}, from_device);
    *to.sparse = compressed.clone(to_device);
    return;
  }
  from.sparse->require_well_formed();
  SparseData moved = from.sparse->clone(to_device);
  if (to.sparse != nullptr && from.storage == to.storage) {
    *to.sparse = std::move(moved);
  } else {
    copy_between({TensorType(from), nullptr, &moved}, to_device, to, to_device);
  }
}

}  // namespace

struct Array::Memory {
  Buffer buffer;
  std::shared_ptr<const void> owner;  ///< of borrowed memory
  void* data = nullptr;
  std::unique_ptr<SparseData> sparse;
  Ordering ordering;
};

struct Array::State {
  State(const TensorType& type, Device device, std::shared_ptr<Memory> memory)
      : type(type), device(device), memory(std::move(memory)) {}

  TensorType type;
  Device device;
  bool writable = true;
  std::shared_ptr<Memory> memory;
  autograd::Source source;
};

Array::Array(const TensorType& type, Device device) {
  type.shape.validate();
  state_ = std::make_shared<State>(type, device, std::make_shared<Memory>());
  if (type.storage != Storage::dense) {
    state_->memory->sparse = std::make_unique<SparseData>(type, device);
  } else {
    state_->memory->buffer = Buffer(Pool::of(device), type.bytes());
    state_->memory->data = state_->memory->buffer.data();
  }
  note_use(device);
}

Array Array::borrow(const Tensor& tensor, Device device, std::shared_ptr<const void> owner) {
  tensor.shape.validate();
  if (tensor.storage != Storage::dense) fail("only dense memory can be borrowed");
  require_device(device);
  Array array;
  array.state_ = std::make_shared<State>(tensor, device, std::make_shared<Memory>());
  array.state_->memory->owner = std::move(owner);
  array.state_->memory->data = tensor.size() > 0 ? tensor.data : nullptr;
  note_use(device);
  return array;
}

Array Array::from_values(const TensorType& type, std::span<const double> values, Device device) {
  Array array(type, device);
  if (std::ssize(values) != type.size()) {
    fail("an array of shape ", type.shape, " needs ", type.size(), " values, not ", values.size());
  }
  std::vector<std::byte> bytes(type.bytes());
  convert(values.data(), DType::float64, bytes.data(), type.dtype, type.size());
  array.copy_from_host(bytes.data(), type.bytes());
  return array;
}

const TensorType& Array::type() const { return state_->type; }
Device Array::device() const { return state_->device; }
Tensor Array::tensor() const {
  return {state_->type, state_->memory->data, state_->memory->sparse.get()};
}
Var& Array::var() const { return state_->memory->ordering.var(); }
uint64_t Array::version() const { return state_->memory->ordering.version(); }
bool Array::is_writable() const { return state_->writable; }
autograd::Source& Array::source() const { return state_->source; }

void Array::note_write() const {
  if (!is_writable()) fail("an array of ", type(), " is read-only, and cannot be written to");
  state_->memory->ordering.note_write();
}

void Array::publish() const {
  state_->memory->ordering.publish(device(), state_->memory->data, type().bytes());
}

bool Array::is_shared() const { return state_.use_count() > 1 || state_->memory.use_count() > 1; }

bool Array::overlaps(const Array& other) const {
  if (!state_ || !other.state_) return false;
  if (state_->memory == other.state_->memory) return true;
  if (!state_->memory->owner && !other.state_->memory->owner) return false;
  if (state_->memory->sparse || other.state_->memory->sparse) return false;
  const auto start = reinterpret_cast<uintptr_t>(state_->memory->data);
  const auto other_start = reinterpret_cast<uintptr_t>(other.state_->memory->data);
  return device() == other.device() && start < other_start + other.type().bytes() &&
         other_start < start + type().bytes();
}

bool Array::shares_memory_with(const Array& other) const {
  return state_ && other.state_ && state_->memory == other.state_->memory;
}

Array Array::detached() const {
  Array array;
  array.state_ = std::make_shared<State>(type(), device(), state_->memory);
  array.state_->writable = is_writable();
  return array;
}

Array Array::read_only() const {
  Array array = detached();
  array.state_->writable = false;
  array.source() = source();
  return array;
}

void Array::copy_from_host(const void* data, int64_t bytes) const {
  require_whole(type(), bytes);
  note_write();
  const Access access{&var(), Access::write};
  Engine::global().wait_and_run({&access, 1}, [&] {
    copy_between({with_storage(type(), Storage::dense), const_cast<void*>(data)}, Device::cpu(),
                 tensor(), device());
  });
}

void Array::copy_to_host(void* data, int64_t bytes) const {
  require_whole(type(), bytes);
  const Access access{&var(), Access::read};
  Engine::global().wait_and_run({&access, 1}, [&] {
    copy_between(tensor(), device(), {with_storage(type(), Storage::dense), data}, Device::cpu());
  });
}

std::vector<double> Array::values() const {
  std::vector<std::byte> bytes(type().bytes());
  copy_to_host(bytes.data(), type().bytes());
  std::vector<double> result(type().size());
  convert(bytes.data(), dtype(), result.data(), DType::float64, type().size());
  return result;
}

void Array::wait() const {
  Engine::global().wait(var());
  if (device().is_gpu()) gpu_backend().synchronize(device().index);
}

void Array::wait_to_write() const {
  const Access access{&var(), Access::update};
  Engine::global().wait_and_run({&access, 1}, [] {});
  if (device().is_gpu()) gpu_backend().synchronize(device().index);
}

Array Array::copy_to(Device device) const {
  Array target(type(), device);
  copy_into(target);
  return target;
}

void Array::copy_into(const Array& target) const {
  if (!same_elements(target.type(), type())) fail("cannot copy ", type(), " into ", target.type());
  target.note_write();
  const std::array<Access, 2> accesses = {{{&var(), Access::read}, {&target.var(), Access::write}}};
  Engine::Work work = [from = *this, to = target] {
    copy_between(from.tensor(), from.device(), to.tensor(), to.device());
  };
  if (!Engine::global().try_run(accesses, work)) Engine::global().push(accesses, std::move(work));
}

void wait_all() {
  Engine::global().wait_all();
  for (int index = 0; index < 64; ++index) {
    if (((used_gpus >> index) & 1U) != 0) gpu_backend().synchronize(index);
  }
}

}  // namespace opperf
