#pragma once

#include <dlpack/dlpack.h>

#include <optional>
#include <string>
#include <vector>

#include "runtime/storage.h"
#include "runtime/tensor.h"

namespace opperf::bench {

/// A tensor from the runtime's pool, between two bands of known bytes that show a stray write.
class GuardedTensor {
 public:
  GuardedTensor(std::string name, const TensorType& type, Device device);
  GuardedTensor(const GuardedTensor&) = delete;
  GuardedTensor& operator=(const GuardedTensor&) = delete;

  const std::string& name() const { return name_; }
  const Tensor& tensor() const { return tensor_; }
  DLTensor* description() { return &description_; }

  /// The offsets count bytes from the first element.
  void write(int64_t offset, const void* from, int64_t bytes) const;
  void read(int64_t offset, void* to, int64_t bytes) const;
  /// Says where a band was written, if one was.
  std::optional<std::string> find_stray_write() const;

 private:
  std::string name_;
  Device device_;
  Buffer buffer_;
  Tensor tensor_;
  uint64_t pattern_;
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
  DLTensor description_{};
};

using Tensors = std::vector<GuardedTensor*>;

}  // namespace opperf::bench
