#include <algorithm>
#include <utility>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/sort/loops.h"
#include "ops/sort/order.h"
#include "runtime/text.h"

namespace opperf {
namespace {

/// Sorts by the keys, least significant digit first, and returns the buffer that holds the result.
/// Outside a parallel region, threads share each pass.
template <int kBits>
SortItem* radix_sort(SortItem* items, SortItem* spare, int64_t n) {
  constexpr int kPasses = (32 + kBits - 1) / kBits;
  using Counts = std::array<uint32_t, size_t{1} << kBits>;
  const auto digit = [](SortItem item, int pass) {
    return (item >> (32 + pass * kBits)) & ((1U << kBits) - 1);
  };
  const int parts = part_count(n, 2 * kGrain);
  std::vector<Counts> shared(parts > 1 ? parts : 0);
  std::array<Counts, kPasses> own{};
  // One thread can count the digits of all passes at once, since it sees every item in each.
  for (int64_t i = 0; i < n && parts == 1; ++i) {
    for (int pass = 0; pass < kPasses; ++pass) ++own[pass][digit(items[i], pass)];
  }
  for (int pass = 0; pass < kPasses; ++pass) {
    const auto move = [=](uint32_t* places, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) spare[places[digit(items[i], pass)]++] = items[i];
    };
    uint32_t next = 0;
    if (parts == 1) {
      if (own[pass][digit(items[0], pass)] == n) continue;
      for (uint32_t& count : own[pass]) next += std::exchange(count, next);
      move(own[pass].data(), 0, n);
    } else {
      parallel_parts(n, parts, [&](int part, int64_t begin, int64_t end) {
        shared[part].fill(0);
        for (int64_t i = begin; i < end; ++i) ++shared[part][digit(items[i], pass)];
      });
      for (size_t value = 0; value < own[0].size(); ++value) {
        for (Counts& counts : shared) next += std::exchange(counts[value], next);
      }
      parallel_parts(n, parts, [&](int part, int64_t begin, int64_t end) {
        move(shared[part].data(), begin, end);
      });
    }
    std::swap(items, spare);
  }
  return items;
}

/// Orders a few adjacent lines at a time, in the memory of one thread.
class TileSorter {
 public:
  TileSorter(Call& call, const Ordering& job, int64_t width)
      : job_(job),
        data_(call.in[0]),
        loops_(sort_loops()),
        n_(job.lines.extent),
        // With twice as many groups as k, about 1.4 k random keys lie within the bound.
        groups_(std::max<int64_t>(ceil_div(2 * job.k, 16) * 16, 32)),
        lines_(job.lines.inner > 1 ? call.scratch_bytes(width * n_ * size_of(data_.dtype))
                                   : nullptr),
        keys_(call.scratch<int32_t>(width * n_)),
        minima_(selects() ? call.scratch<int32_t>(groups_) : nullptr),
        items_(call.scratch<SortItem>(2 * n_)),
        chosen_(call.scratch<int32_t>(width * job.k)) {}

  /// The `width` lines from `first` on, which share their outer position unless `inner` is 1.
  void run(int64_t first, int64_t width) const {
    const int64_t inner = job_.lines.inner;
    const int64_t k = job_.k;
    const int64_t source = first / inner * n_ * inner + first % inner;
    const int64_t target = first / inner * k * inner + first % inner;
    const char* lines = read_lines(source, width);
    make_keys(lines, width * n_);
    // `chosen_` is laid out like the results, without their gaps.
    const int64_t step = inner > 1 ? width : 1;
    for (int64_t c = 0; c < width; ++c) {
      const SortItem* sorted = sort_line(keys_ + c * n_);
      int32_t* to = chosen_ + (inner > 1 ? c : c * k);
      for (int64_t j = 0; j < k; ++j) to[j * step] = static_cast<int32_t>(sorted[j]);
    }
    if (job_.indices) write_indices(target, width);
    visit_size(data_.dtype, [&]<class T>(T) {
      if (job_.values) write_values(reinterpret_cast<const T*>(lines), target, width);
      if (job_.mask) write_mask(job_.mask.as<T>() + source, width);
    });
  }

 private:
  bool selects() const { return 2 * groups_ <= n_; }

  /// The lines, one after the other.
  const char* read_lines(int64_t source, int64_t width) const {
    const int64_t inner = job_.lines.inner;
    if (inner == 1) return data_.as<char>() + source * size_of(data_.dtype);
    visit_size(data_.dtype, [&, n = n_]<class T>(T) {
      constexpr int64_t kRows = 8;  // few enough to stay cached, however their addresses collide
      const T* from = data_.as<T>() + source;
      T* to = static_cast<T*>(lines_);
      for (int64_t start = 0; start < n; start += kRows) {
        const int64_t stop = std::min(start + kRows, n);
        for (int64_t c = 0; c < width; ++c) {
          for (int64_t j = start; j < stop; ++j) to[c * n + j] = from[j * inner + c];
        }
      }
    });
    return static_cast<const char*>(lines_);
  }

  void make_keys(const char* lines, int64_t count) const {
    constexpr int64_t kBlock = 1024;
    const DType dtype = data_.dtype;
    const int32_t flip = job_.ascending ? 0 : -1;
    parallel_for(count, 2 * kGrain, [&](int64_t begin, int64_t end) {
      float widened[kBlock];
      for (int64_t start = begin; start < end; start += kBlock) {
        const int64_t n = std::min(kBlock, end - start);
        const void* from = lines + start * size_of(dtype);
        if (!is_floating(dtype)) {
          convert_fast(from, dtype, keys_ + start, DType::int32, n);
          for (int32_t& key : std::span(keys_ + start, n)) key ^= flip;
          continue;
        }
        if (is_half(dtype)) convert_fast(from, dtype, widened, DType::float32, n);
        loops_.float_keys(is_half(dtype) ? widened : static_cast<const float*>(from), keys_ + start,
                          n, flip);
      }
    });
  }

  /// Returns at least the first k items.
  const SortItem* sort_line(const int32_t* keys) const {
    constexpr int64_t kLongLine = 4096;
    int64_t count = n_;
    if (selects()) {
      // At least k keys are as small as the k-th of the groups' minima.
      loops_.minima(keys, n_, minima_, groups_);
      std::nth_element(minima_, minima_ + job_.k - 1, minima_ + groups_);
      count = loops_.collect(keys, n_, minima_[job_.k - 1], items_);
    } else {
      for (int64_t i = 0; i < count; ++i) items_[i] = sort_item(keys[i], i);
    }
    SortItem* spare = items_ + n_;
    if (count >= kLongLine) return radix_sort<11>(items_, spare, count);
    if (count > kMostRanked) return radix_sort<8>(items_, spare, count);
    loops_.rank(items_, count, spare);
    return spare;
  }

  void write_indices(int64_t target, int64_t width) const {
    const Tensor& out = job_.indices;
    const int64_t inner = job_.lines.inner;
    const int64_t size = size_of(out.dtype);
    const int64_t run = inner == 1 || inner == width ? width * job_.k : width;
    for (int64_t j = 0; j * run < width * job_.k; ++j) {
      convert_fast(chosen_ + j * run, DType::int32, out.as<char>() + (target + j * inner) * size,
                   out.dtype, run);
    }
  }

  template <class T>
  void write_values(const T* lines, int64_t target, int64_t width) const {
    T* out = job_.values.as<T>() + target;
    parallel_for(job_.k, grain_for(width), [&](int64_t begin, int64_t end) {
      const int64_t inner = job_.lines.inner;
      const int64_t k = job_.k;
      const int64_t n = n_;
      const int32_t* chosen = chosen_;
      for (int64_t c = 0; c < width && inner == 1; ++c) {
        for (int64_t j = c * k + begin; j < c * k + end; ++j) out[j] = lines[c * n + chosen[j]];
      }
      for (int64_t j = begin; j < end && inner > 1; ++j) {
        for (int64_t c = 0; c < width; ++c)
          out[j * inner + c] = lines[c * n + chosen[j * width + c]];
      }
    });
  }

  template <class T>
  void write_mask(T* mask, int64_t width) const {
    const int64_t inner = job_.lines.inner;
    const float unit = 1;
    T one;
    convert_fast(&unit, DType::float32, &one, data_.dtype, 1);
    for (int64_t c = 0; c < width; ++c) {
      for (int64_t j = 0; j < job_.k; ++j) {
        mask[inner > 1 ? chosen_[j * width + c] * inner + c : c * n_ + chosen_[c * job_.k + j]] =
            one;
      }
    }
  }

  const Ordering& job_;
  const Tensor& data_;
  const SortLoops& loops_;
  int64_t n_;
  int64_t groups_;
  void* lines_;
  int32_t* keys_;
  int32_t* minima_;
  SortItem* items_;
  int32_t* chosen_;
};

}  // namespace

bool order_tuned(Call& call, const Ordering& job) {
  const AroundAxis& lines = job.lines;
  if (size_of(call.dtype()) > 4 || lines.extent > INT32_MAX) return false;
  // Strided lines are read a cache line at a time, and short ones share the overhead of a tile.
  const int64_t adjacent = lines.inner > 1 ? lines.inner : lines.outer;
  const int64_t least = lines.inner > 1 ? std::min<int64_t>(16, (1 << 20) / lines.extent) : 1;
  const int64_t width = std::clamp<int64_t>(std::max(2048 / lines.extent, least), 1, adjacent);
  const int64_t across = ceil_div(adjacent, width);
  const int64_t tiles = lines.outer * lines.inner / adjacent * across;
  // Threads share the passes over each line, if lines are long and too few to go round.
  const bool shares_lines = tiles < thread_count() && lines.extent >= 4 * kGrain;
  const int parts = shares_lines ? 1 : part_count(tiles, grain_for(4 * width * lines.extent));
  std::vector<TileSorter> sorters;
  sorters.reserve(parts);
  for (int part = 0; part < parts; ++part) sorters.emplace_back(call, job, width);
  parallel_parts(tiles, parts, [&](int part, int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t start = tile % across * width;
      sorters[part].run(tile / across * adjacent + start, std::min(width, adjacent - start));
    }
  });
  call.impl = cat("radix:", simd::active_name());
  return true;
}

}  // namespace opperf
