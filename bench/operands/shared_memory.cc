#include "bench/operands/shared_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "runtime/error.h"

namespace opperf::bench {

SharedMemory::SharedMemory() : descriptor_(memfd_create("opperf-tensors", MFD_CLOEXEC)) {
  if (descriptor_ < 0) fail("cannot create shared memory: ", std::strerror(errno));
}

SharedMemory::~SharedMemory() {
  if (data_ != nullptr) munmap(data_, size_);
  close(descriptor_);
}

void SharedMemory::resize(int64_t bytes) {
  bytes = std::max<int64_t>(bytes, 4096);
  // New pages are slow to get, so a size that is near enough is kept.
  if (bytes <= size_ && size_ <= std::max(2 * bytes, int64_t{256} << 20)) return;
  if (data_ != nullptr) munmap(data_, size_);
  data_ = nullptr;
  size_ = 0;
  void* data = ftruncate(descriptor_, bytes) != 0 ? MAP_FAILED
                                                  : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                                         MAP_SHARED | MAP_POPULATE, descriptor_, 0);
  if (data == MAP_FAILED)
    fail<OutOfMemory>("cannot get ", bytes, " bytes of shared memory: ", std::strerror(errno));
  data_ = static_cast<std::byte*>(data);
  size_ = bytes;
}

}  // namespace opperf::bench
