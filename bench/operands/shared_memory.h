#pragma once

#include <cstddef>
#include <cstdint>

namespace opperf::bench {

/// An unnamed memory file that workers inherit. It goes away with the last process that holds it.
class SharedMemory {
 public:
  SharedMemory();
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  /// What lies within both sizes stays, though perhaps at another address. Throws `OutOfMemory`.
  void resize(int64_t bytes);
  std::byte* at(int64_t offset) const { return data_ + offset; }
  int64_t size() const { return size_; }
  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
  std::byte* data_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace opperf::bench
