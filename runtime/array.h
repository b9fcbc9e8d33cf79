#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/device.h"
#include "runtime/tensor.h"

namespace opperf {

class Var;
namespace autograd {
struct Node;

/// Where an array's value came from: an output of a recorded call, or a marked variable.
struct Source {
  std::shared_ptr<Node> node;
  int output = 0;
};
}  // namespace autograd

/// A handle to a tensor whose value may still be on its way. Copies name the same array.
class Array {
 public:
  /// No array: a gradient that is not wanted, or an output that is to be allocated.
  Array() = default;
  /// Allocates, and leaves the values undefined.
  explicit Array(const TensorType& type, Device device = Device::cpu());
  static Array from_values(const TensorType& type, std::span<const double> values,
                           Device device = Device::cpu());

  /// An array over memory that is not ours, which `owner` keeps alive. Until it is published,
  /// the engine does not order its use with that of other arrays over the same memory.
  static Array borrow(const Tensor& tensor, Device device, std::shared_ptr<const void> owner);

  explicit operator bool() const { return state_ != nullptr; }
  const TensorType& type() const;
  const Shape& shape() const { return type().shape; }
  DType dtype() const { return type().dtype; }
  Device device() const;

  /// These wait for earlier work on the array, and raise its error. `bytes` must be the whole size.
  void copy_from_host(const void* data, int64_t bytes) const;
  void copy_to_host(void* data, int64_t bytes) const;
  std::vector<double> values() const;
  void wait() const;
  /// Also waits for earlier work that reads the array.
  void wait_to_write() const;

  /// A new array with the same values.
  Array copy_to(Device device) const;
  /// Queues a copy into an array of the same type.
  void copy_into(const Array& target) const;
  /// The same memory, without the history that autograd has recorded.
  Array detached() const;
  /// The same memory and history, through a handle that refuses to write.
  Array read_only() const;
  bool is_writable() const;
  bool shares_memory_with(const Array& other) const;
  /// Whether any byte belongs to both, as borrowed memory may.
  bool overlaps(const Array& other) const;
  /// Says that other code can reach the memory. The engine treats published arrays that overlap as
  /// one.
  void publish() const;
  /// Whether any other handle, or any queued work, refers to the memory.
  bool is_shared() const;

  // For the engine's clients. The memory may be touched only by work that holds `var`.
  Tensor tensor() const;
  Var& var() const;
  /// Counts the writes submitted, so that autograd notices when a value it needs is overwritten.
  uint64_t version() const;
  /// Throws if the array is read-only.
  void note_write() const;
  autograd::Source& source() const;

 private:
  struct Memory;
  struct State;
  std::shared_ptr<State> state_;
};

/// Waits for all submitted work, and raises the first error that no wait has raised.
void wait_all();

}  // namespace opperf
