// It includes no header that declares these functions, since glibc's may define them inline.
#include "bench/counter/counter.h"

#include <dlfcn.h>

#include <cstddef>

extern "C" {
opperf::counter::Counts opperf_counts;
}

namespace {

void add(std::atomic<int64_t>& count, size_t amount) {
  if (opperf_counts.is_on.load(std::memory_order_relaxed))
    count.fetch_add(static_cast<int64_t>(amount), std::memory_order_relaxed);
}

void note_allocation(size_t bytes) {
  add(opperf_counts.allocations, 1);
  add(opperf_counts.allocated_bytes, bytes);
}

/// Calls the function that `kOurs` stands in for, which may be another allocator's.
template <auto kOurs, class... Arguments>
auto pass_on(const char* name, Arguments... arguments) {
  static std::atomic<void*> theirs;
  if (theirs.load(std::memory_order_relaxed) == nullptr) theirs = dlsym(RTLD_NEXT, name);
  return reinterpret_cast<decltype(kOurs)>(theirs.load(std::memory_order_relaxed))(arguments...);
}

}  // namespace

extern "C" {

void* malloc(size_t bytes) noexcept {
  note_allocation(bytes);
  return pass_on<malloc>("malloc", bytes);
}

void* calloc(size_t count, size_t bytes) noexcept {
  // Before glibc 2.34, dlsym calls this, and makes do with a null.
  [[gnu::tls_model("initial-exec")]] static thread_local volatile bool is_inside = false;
  if (is_inside) return nullptr;
  note_allocation(count * bytes);
  is_inside = true;
  void* block = pass_on<calloc>("calloc", count, bytes);
  is_inside = false;
  return block;
}

void* realloc(void* block, size_t bytes) noexcept {
  note_allocation(bytes);
  return pass_on<realloc>("realloc", block, bytes);
}

void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  note_allocation(bytes);
  return pass_on<aligned_alloc>("aligned_alloc", alignment, bytes);
}

void* memalign(size_t alignment, size_t bytes) noexcept {
  note_allocation(bytes);
  return pass_on<memalign>("memalign", alignment, bytes);
}

int posix_memalign(void** block, size_t alignment, size_t bytes) noexcept {
  note_allocation(bytes);
  return pass_on<posix_memalign>("posix_memalign", block, alignment, bytes);
}

void* memmove(void* to, const void* from, size_t bytes) noexcept {
  add(opperf_counts.copied_bytes, bytes);
  return pass_on<memmove>("memmove", to, from, bytes);
}

void* memcpy(void* to, const void* from, size_t bytes) noexcept { return memmove(to, from, bytes); }

}  // extern "C"
