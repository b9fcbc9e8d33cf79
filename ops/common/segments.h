// Shares out the elements of many tensors among threads, whatever their sizes.
#pragma once

#include <algorithm>
#include <vector>

#include "ops/common/parallel.h"

namespace opperf {

/// Ranges laid end to end.
class Segments {
 public:
  void add(int64_t size) { starts_.push_back(starts_.back() + size); }
  int parts() const { return part_count(starts_.back(), kGrain); }

  /// Calls `body(part, segment, begin, end)` in parallel, at most once for each part and segment.
  /// The bounds count from the start of the segment, and are never equal.
  template <class Body>
  void for_each(const Body& body) const {
    parallel_parts(starts_.back(), parts(), [&](int part, int64_t begin, int64_t end) {
      while (begin < end) {
        const auto next = std::upper_bound(starts_.begin(), starts_.end(), begin);
        const int64_t stop = std::min(end, *next);
        body(part, next - starts_.begin() - 1, begin - next[-1], stop - next[-1]);
        begin = stop;
      }
    });
  }

 private:
  std::vector<int64_t> starts_ = {0};
};

}  // namespace opperf
