// Pooled memory with exact accounting.
#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "runtime/device.h"

namespace opperf {

/// `live` and `peak` count the bytes asked for, not the rounded blocks that serve them.
struct MemoryStats {
  int64_t live_bytes = 0;
  int64_t peak_bytes = 0;
  int64_t cached_bytes = 0;  ///< in free blocks that are kept for reuse
};

/// The memory of one device. Blocks are 64-byte aligned, and the last one freed is the first
/// reused.
class Pool {
 public:
  static Pool& of(Device device);

  explicit Pool(Device device) : device_(device) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { trim(); }

  Device device() const { return device_; }
  MemoryStats stats() const;
  /// Restarts the peak from what is live now.
  void reset_peak();
  /// Refuses to hold more than this many live bytes. Linux promises memory that it does not have,
  /// and kills the process that uses it.
  void set_limit(int64_t bytes);
  /// Returns the cached blocks to the system.
  void trim();

 private:
  friend class Buffer;
  struct Block {
    void* base = nullptr;  ///< what the system allocator returned
    void* data = nullptr;
  };

  Block acquire(int64_t bytes);
  void release(Block block, int64_t bytes);
  Block allocate(int64_t capacity);
  void free_cached();

  Device device_;
  mutable std::mutex mutex_;
  std::unordered_map<int64_t, std::vector<Block>> free_;
  MemoryStats stats_;
  int64_t limit_ = INT64_MAX;
  int64_t large_blocks_ = 0;
};

/// Owns bytes from a pool. An empty buffer has a null pointer.
class Buffer {
 public:
  Buffer() = default;
  /// Throws `OutOfMemory`.
  Buffer(Pool& pool, int64_t bytes);
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer();

  void* data() const { return block_.data; }
  int64_t bytes() const { return bytes_; }

 private:
  void swap(Buffer& other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(block_, other.block_);
    std::swap(bytes_, other.bytes_);
  }

  Pool* pool_ = nullptr;
  Pool::Block block_;
  int64_t bytes_ = 0;
};

/// Copies between any two devices and waits for the copy.
void copy_bytes(void* to, Device to_device, const void* from, Device from_device, int64_t bytes);

}  // namespace opperf
