#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>

namespace opperf {

/// Stack memory for the short lists of one call, which would otherwise cost more than a small
/// kernel. What does not fit comes from the heap.
template <size_t kBytes>
class Arena : public std::pmr::monotonic_buffer_resource {
 public:
  Arena() : monotonic_buffer_resource(&bytes_, kBytes, std::pmr::new_delete_resource()) {}

 private:
  alignas(std::max_align_t) std::array<std::byte, kBytes> bytes_;
};

}  // namespace opperf
