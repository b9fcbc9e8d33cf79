#include "runtime/storage.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <map>

#include "runtime/error.h"
#include "runtime/gpu.h"
#include "runtime/kept_buffers.h"

namespace opperf {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kPage = 4096;
/// From this size the C library maps each block apart, so all would start alike within a page.
constexpr int64_t kMapped = int64_t{128} << 10;
constexpr int64_t kHugePage = int64_t{2} << 20;

int64_t round_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

/// Eight sizes per power of two, so that a block wastes an eighth at most.
int64_t capacity_for(int64_t bytes) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return round_up(bytes, std::max(step, kAlignment));
}

/// With `OPPERF_GPU_POOL=off` each buffer is an allocation of its exact size, so that a memory
/// checker sees every overrun and every stale read.
bool is_pooled(Device device) {
  if (!device.is_gpu()) return true;
  static const char* const setting = std::getenv("OPPERF_GPU_POOL");
  return setting == nullptr || std::strcmp(setting, "off") != 0;
}

thread_local std::vector<Buffer>* kept_buffers = nullptr;

}  // namespace

KeepBuffers::KeepBuffers(std::vector<Buffer>& kept) { kept_buffers = &kept; }
KeepBuffers::~KeepBuffers() { kept_buffers = nullptr; }

Pool& Pool::of(Device device) {
  // Pools are never destroyed, because arrays with static lifetime may outlive them.
  static Pool* const host = [] {
    // A forked child must not inherit a lock that another thread holds.
    const auto unlock = [] { of(Device::cpu()).mutex_.unlock(); };
    pthread_atfork([] { of(Device::cpu()).mutex_.lock(); }, unlock, unlock);
    return new Pool(Device::cpu());
  }();
  if (!device.is_gpu()) return *host;
  static std::mutex mutex;
  static auto* const gpus = new std::map<int, Pool>();
  const std::lock_guard lock(mutex);
  if (!gpus->contains(device.index)) require_device(device);
  return gpus->try_emplace(device.index, device).first->second;
}

MemoryStats Pool::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void Pool::reset_peak() {
  const std::lock_guard lock(mutex_);
  stats_.peak_bytes = stats_.live_bytes;
}

void Pool::set_limit(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  limit_ = bytes;
}

void Pool::trim() {
  const std::lock_guard lock(mutex_);
  free_cached();
  large_blocks_ = 0;
}

void Pool::free_cached() {
  for (const auto& [capacity, blocks] : free_) {
    for (const Block& block : blocks) {
      if (device_.is_gpu()) {
        gpu_backend().release(device_.index, block.base);
      } else {
        std::free(block.base);
      }
    }
  }
  free_.clear();
  stats_.cached_bytes = 0;
}

Pool::Block Pool::allocate(int64_t capacity) {
  if (device_.is_gpu()) {
    void* data = gpu_backend().allocate(device_.index, capacity);
    return {data, data};
  }
  if (capacity < kMapped) {
    void* data = std::aligned_alloc(kAlignment, capacity);
    return {data, data};
  }
  // Staggering the starts keeps the operands of one loop out of each other's cache sets. Two that
  // share them take 2.5 times as long on AMD's Zen at some addresses, likely those that hash alike.
  // Huge pages make a tensor's place in the outer caches the same in every process.
  const bool is_huge = capacity >= kHugePage / 2;
  const int64_t page = is_huge ? kHugePage : kPage;
  const int64_t offset = large_blocks_++ % 8 * (kPage / 8 + (is_huge ? kPage : 0));
  const int64_t bytes = round_up(capacity + offset, page);
  void* base = std::aligned_alloc(page, bytes);
  if (base == nullptr) return {};
  if (is_huge) madvise(base, bytes, MADV_HUGEPAGE);  // only advice: small pages work too
  return {base, static_cast<char*>(base) + offset};
}

Pool::Block Pool::acquire(int64_t bytes) {
  const int64_t capacity = is_pooled(device_) ? capacity_for(bytes) : bytes;
  const std::lock_guard lock(mutex_);
  if (bytes > limit_ - stats_.live_bytes) {
    fail<OutOfMemory>("out of memory on ", device_, ": ", bytes, " bytes wanted with ",
                      stats_.live_bytes, " of ", limit_, " in use");
  }
  Block block;
  if (std::vector<Block>& blocks = free_[capacity]; !blocks.empty()) {
    block = blocks.back();
    blocks.pop_back();
    stats_.cached_bytes -= capacity;
  } else {
    // A program whose sizes keep changing would otherwise fill the machine with free blocks.
    constexpr int64_t kAlwaysKept = int64_t{1} << 30;
    const int64_t room = limit_ - stats_.live_bytes - bytes;
    if (stats_.cached_bytes > std::min(room, std::max(kAlwaysKept, 2 * stats_.peak_bytes)))
      free_cached();
    block = allocate(capacity);
    if (block.data == nullptr) {
      free_cached();
      block = allocate(capacity);
    }
    if (block.data == nullptr) {
      fail<OutOfMemory>("out of memory on ", device_, ": ", bytes, " bytes wanted with ",
                        stats_.live_bytes, " in use");
    }
  }
  stats_.live_bytes += bytes;
  stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.live_bytes);
  return block;
}

void Pool::release(Block block, int64_t bytes) {
  const int64_t capacity = capacity_for(bytes);
  const std::lock_guard lock(mutex_);
  stats_.live_bytes -= bytes;
  if (!is_pooled(device_)) return gpu_backend().release(device_.index, block.base);
  free_[capacity].push_back(block);
  stats_.cached_bytes += capacity;
}

Buffer::Buffer(Pool& pool, int64_t bytes) : pool_(&pool), bytes_(bytes) {
  if (bytes <= 0) return;
  if (kept_buffers != nullptr) {
    for (Buffer& kept : *kept_buffers) {
      if (kept.pool_ == &pool && kept.bytes_ == bytes && kept.data() != nullptr) {
        swap(kept);
        return;
      }
    }
  }
  block_ = pool.acquire(bytes);
}

Buffer::~Buffer() {
  if (block_.data == nullptr) return;
  if (kept_buffers != nullptr) {
    kept_buffers->push_back(std::move(*this));
  } else {
    pool_->release(block_, bytes_);
  }
}

void copy_bytes(void* to, Device to_device, const void* from, Device from_device, int64_t bytes) {
  if (bytes == 0) return;
  if (!to_device.is_gpu() && !from_device.is_gpu()) {
    std::memmove(to, from, bytes);
    return;
  }
  if (from_device.is_gpu() && to_device.is_gpu() && from_device != to_device) {
    gpu_backend().synchronize(from_device.index);
  }
  gpu_backend().copy(to_device.is_gpu() ? to_device.index : from_device.index, to, from, bytes);
}

}  // namespace opperf
