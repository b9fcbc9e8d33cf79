#pragma once

#include <cstdint>

namespace opperf {

/// Cheap float32 work on fewer elements than this is faster on one thread than shared with another.
inline constexpr int64_t kGrain = 16384;

/// A gap between the threads' scratch memory, across which no prefetcher steals cache lines.
inline constexpr int64_t kPageFloats = 1024;

/// The number of threads that a kernel may use.
int thread_count();
/// The number of parts that `parallel_parts` should cut `count` items into, so that each has at
/// least `grain`. It is 1 inside a parallel region.
int part_count(int64_t count, int64_t grain);

namespace detail {
void run_parts(int64_t count, int parts, void (*run)(const void*, int, int64_t, int64_t),
               const void* body);
}

/// Calls `body(part, begin, end)` for each of `parts` even shares of [0, count), in parallel.
/// The body must not throw or ask for scratch memory.
template <class Body>
void parallel_parts(int64_t count, int parts, const Body& body) {
  detail::run_parts(
      count, parts,
      [](const void* self, int part, int64_t begin, int64_t end) {
        (*static_cast<const Body*>(self))(part, begin, end);
      },
      &body);
}

/// Calls `body(begin, end)` for shares of [0, count) that each have at least `grain` items.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  parallel_parts(count, part_count(count, grain),
                 [&](int /*part*/, int64_t begin, int64_t end) { body(begin, end); });
}

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// The grain for items that each cover `elements` cheap elements.
constexpr int64_t grain_for(int64_t elements) {
  return ceil_div(kGrain, elements > 0 ? elements : 1);
}

}  // namespace opperf
