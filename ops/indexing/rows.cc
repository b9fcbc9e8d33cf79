#include "ops/indexing/rows.h"

#include <algorithm>
#include <bitset>
#include <cstring>
#include <utility>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "runtime/convert.h"

namespace opperf {
namespace {

/// The elements of the table that are summed at a time, in the first-level cache.
constexpr int64_t kTile = 2048;

/// Calls `body(in_table, in_list)` with the offsets of each linked pair of elements, in order.
template <class Body>
void for_each_link(Call& call, const Rows& rows, const Body& body) {
  call.impl = "plain";
  const auto [outer, extent, inner] = rows.table;
  int64_t in_list = 0;
  for (int64_t o = 0; o < outer; ++o) {
    for (const int64_t position : rows.positions) {
      for (int64_t i = 0; i < inner; ++i, ++in_list) {
        if (position != kNoIndex) body((o * extent + position) * inner + i, in_list);
      }
    }
  }
}

void copy_element(const Tensor& from, int64_t source, const Tensor& to, int64_t target) {
  visit_size(to.dtype, [&]<class T>(T) { to.as<T>()[target] = from.as<T>()[source]; });
}

/// A row of the list, and its row within a run of the table. One word spares a look-up.
class Member {
 public:
  Member(int64_t in_list, int64_t in_run) : word_(in_list * kTile + in_run) {}
  int64_t in_list() const { return static_cast<int64_t>(word_ / kTile); }
  int64_t in_run() const { return static_cast<int64_t>(word_ % kTile); }

 private:
  uint64_t word_;
};

/// Sorts the rows of the list, stably, by the run of table rows that they belong to. One thread
/// then writes a whole run, so sums need no atomics and keep their order.
class Buckets {
 public:
  Buckets(Call& call, const Rows& rows) : extent_(rows.table.extent) {
    constexpr int64_t kWideRow = 32;
    const int64_t inner = std::max<int64_t>(rows.table.inner, 1);
    while (inner < kWideRow && (inner << (shift_ + 1)) <= kTile) ++shift_;
    count_ = ((extent_ - 1) >> shift_) + 1;
    const int64_t size = std::ssize(rows.positions);
    const int parts = part_count(size, std::max(kGrain, count_));
    starts_ = call.scratch<int64_t>(count_ + 1);
    members_ = call.scratch<Member>(size);
    auto* cursors = call.scratch<int64_t>(parts * count_);
    const int64_t* positions = rows.positions.data();
    const int shift = shift_;
    parallel_parts(size, parts, [&](int part, int64_t begin, int64_t end) {
      int64_t* __restrict counts = cursors + part * count_;
      std::fill_n(counts, count_, 0);
      for (int64_t j = begin; j < end; ++j) ++counts[positions[j] >> shift];
    });
    int64_t next = 0;
    for (int64_t bucket = 0; bucket < count_; ++bucket) {
      starts_[bucket] = next;
      for (int part = 0; part < parts; ++part) {
        next += std::exchange(cursors[part * count_ + bucket], next);
      }
    }
    starts_[count_] = next;
    parallel_parts(size, parts, [&](int part, int64_t begin, int64_t end) {
      int64_t* __restrict places = cursors + part * count_;
      Member* const members = members_;
      const int64_t mask = (int64_t{1} << shift) - 1;
      for (int64_t j = begin; j < end; ++j) {
        const int64_t position = positions[j];
        const int64_t place = places[position >> shift]++;
        // There are more streams than the prefetcher follows.
        __builtin_prefetch(members + place + 8, 1);
        members[place] = {j, position & mask};
      }
    });
  }

  int64_t count() const { return count_; }
  int64_t first_row(int64_t bucket) const { return bucket << shift_; }
  int64_t row_count(int64_t bucket) const {
    return std::min(int64_t{1} << shift_, extent_ - first_row(bucket));
  }
  std::span<const Member> members(int64_t bucket) const {
    return {members_ + starts_[bucket], members_ + starts_[bucket + 1]};
  }

 private:
  int64_t extent_;
  int shift_ = 0;
  int64_t count_;
  int64_t* starts_;
  Member* members_;
};

/// At most `kTile` adjacent elements of the table: whole rows, or a part of one.
struct TableTile {
  int64_t table_offset;
  int64_t list_offset;  ///< of the same columns in the first row of the list
  int64_t size;
  int64_t width;
  std::span<const Member> members;
};

/// Clears the tiles that no row of the list belongs to, and gives the others to `body`.
void for_each_tile(Call& call, const Rows& rows, const Tensor& table,
                   const std::function<void(const TableTile&)>& body) {
  call.impl = "bucketed";
  const Buckets buckets(call, rows);
  const AroundAxis& view = rows.table;
  const int64_t count = std::ssize(rows.positions);
  const int64_t size = size_of(table.dtype);
  const int64_t strips = ceil_div(view.inner, kTile);
  const int64_t tiles = view.outer * buckets.count() * strips;
  const int64_t work = view.outer * (view.extent + count) * view.inner;
  parallel_for(tiles, grain_for(work / tiles), [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t column = tile % strips * kTile;
      const int64_t bucket = tile / strips % buckets.count();
      const int64_t o = tile / strips / buckets.count();
      const int64_t first = buckets.first_row(bucket);
      const int64_t width = std::min(kTile, view.inner - column);
      const TableTile part = {(o * view.extent + first) * view.inner + column,
                              o * count * view.inner + column, buckets.row_count(bucket) * width,
                              width, buckets.members(bucket)};
      if (part.members.empty()) {
        std::memset(table.as<char>() + part.table_offset * size, 0, part.size * size);
      } else {
        body(part);
      }
    }
  });
}

template <class Sum, class T>
void sum_tile(const Rows& rows, const TableTile& tile, const T* list, T* table, DType dtype) {
  const int64_t inner = rows.table.inner;
  const int64_t width = tile.width;
  list += tile.list_offset;
  table += tile.table_offset;
  if (tile.members.size() == 1 && tile.size == width) {
    std::memcpy(table, list + tile.members[0].in_list() * inner, width * sizeof(T));
    return;
  }
  alignas(64) Sum sums[kTile];
  if (tile.members.size() == 2 && tile.size == width && std::is_same_v<T, float>) {
    const T* first = list + tile.members[0].in_list() * inner;
    const T* second = list + tile.members[1].in_list() * inner;
    // One addition rounds as well in float32.
    for (int64_t i = 0; i < width; ++i)
      table[i] = convert_value<T>(convert_value<float>(first[i]) + convert_value<float>(second[i]));
    return;
  }
  std::fill_n(sums, tile.size, 0);
  if (inner == 1) {
#pragma GCC unroll 4
    for (const Member member : tile.members)
      sums[member.in_run()] += convert_value<Sum>(list[member.in_list()]);
  } else {
    for (const Member member : tile.members) {
      const T* from = list + member.in_list() * inner;
      Sum* to = sums + member.in_run() * width;
      for (int64_t i = 0; i < width; ++i) to[i] += convert_value<Sum>(from[i]);
    }
  }
  convert_fast(sums, kDTypeOf<Sum>, table, dtype, tile.size);
}

template <class T>
void gather_elements(const Rows& rows, const T* table, T* list) {
  const int64_t count = std::ssize(rows.positions);
  parallel_for(rows.table.outer * count, grain_for(std::max<int64_t>(2, sizeof(T) / 4)),
               [&](int64_t begin, int64_t end) {
                 const int64_t* positions = rows.positions.data();
                 for_each_line(begin, end, count,
                               [=, &rows](int64_t o, int64_t first, int64_t stop) {
                                 const T* from = table + o * rows.table.extent;
                                 T* to = list + o * count;
                                 const int64_t last = stop - o * count;
#pragma GCC unroll 4
                                 for (int64_t j = first - o * count; j < last; ++j) {
                                   if (positions[j] == kNoIndex) {
                                     to[j] = T{};
                                   } else {
                                     to[j] = from[positions[j]];
                                   }
                                 }
                               });
               });
}

/// Rows of one of these sizes move as single elements. Returns false for others.
template <int64_t... kBytes>
bool gather_short(const Rows& rows, const Tensor& table, const Tensor& list) {
  const int64_t bytes = rows.table.inner * size_of(list.dtype);
  const auto gather = [&]<class Row>(Row) {
    if (bytes == sizeof(Row)) gather_elements(rows, table.as<Row>(), list.as<Row>());
    return bytes == sizeof(Row);
  };
  return (gather(std::array<char, kBytes>()) || ...);
}

/// Threads share bytes and not rows, of which there may be only one.
void gather_runs(const Rows& rows, const Tensor& table, const Tensor& list) {
  constexpr int64_t kRowsAhead = 4;
  const int64_t count = std::ssize(rows.positions);
  const int64_t pitch = rows.table.inner * size_of(list.dtype);
  parallel_for(list.bytes(), 4 * kGrain, [&](int64_t begin, int64_t end) {
    const char* from = table.as<char>() + begin / pitch / count * rows.table.extent * pitch;
    int64_t j = begin / pitch % count;
    for (int64_t skipped = begin % pitch; begin < end; skipped = 0) {
      const int64_t bytes = std::min(pitch - skipped, end - begin);
      if (j + kRowsAhead < count) {
        __builtin_prefetch(from + std::max<int64_t>(rows.positions[j + kRowsAhead], 0) * pitch);
      }
      if (rows.positions[j] == kNoIndex) {
        std::memset(list.as<char>() + begin, 0, bytes);
      } else {
        std::memcpy(list.as<char>() + begin, from + rows.positions[j] * pitch + skipped, bytes);
      }
      begin += bytes;
      if (++j < count) continue;
      j = 0;
      from += rows.table.extent * pitch;
    }
  });
}

}  // namespace

void gather_rows(Call& call, const Rows& rows, const Tensor& table, const Tensor& list) {
  if (call.is_reference) {
    zero_tensor(list);
    for_each_link(call, rows, [&](int64_t t, int64_t l) { copy_element(table, t, list, l); });
  } else if (gather_short<1, 2, 4, 8, 16, 32, 64>(rows, table, list)) {
    call.impl = "gather";
  } else {
    call.impl = "memcpy";
    gather_runs(rows, table, list);
  }
}

void sum_rows(Call& call, const Rows& rows, const Tensor& list, const Tensor& table) {
  if (call.is_reference) {
    zero_tensor(table);
    return for_each_link(
        call, rows, [&](int64_t t, int64_t l) { table.as<double>()[t] += list.as<double>()[l]; });
  }
  for_each_tile(call, rows, table, [&](const TableTile& tile) {
    visit_dtype(table.dtype, [&]<class T>(T) {
      // So few terms lose nothing in float32 that 16 bits would show.
      if constexpr (kIsHalf<T>) {
        if (std::ssize(tile.members) <= kTile)
          return sum_tile<float>(rows, tile, list.as<T>(), table.as<T>(), table.dtype);
      }
      if constexpr (!std::is_integral_v<T>)
        sum_tile<double>(rows, tile, list.as<T>(), table.as<T>(), table.dtype);
    });
  });
}

void scatter_rows(Call& call, const Rows& rows, const Tensor& list, const Tensor& table) {
  if (call.is_reference) {
    zero_tensor(table);
    return for_each_link(call, rows,
                         [&](int64_t t, int64_t l) { copy_element(list, l, table, t); });
  }
  for_each_tile(call, rows, table, [&](const TableTile& tile) {
    visit_size(table.dtype, [&]<class T>(T) {
      const T* from = list.as<T>() + tile.list_offset;
      T* to = table.as<T>() + tile.table_offset;
      const int64_t inner = rows.table.inner;
      if (tile.size == tile.width) {
        std::memcpy(to, from + tile.members.back().in_list() * inner, tile.width * sizeof(T));
        return;
      }
      std::memset(to, 0, tile.size * sizeof(T));
      for (const Member member : tile.members) {
        const int64_t j = member.in_list();
        const int64_t row = member.in_run();
        if (inner == 1) {
          to[row] = from[j];
        } else {
          std::memcpy(to + row * inner, from + j * inner, inner * sizeof(T));
        }
      }
    });
  });
}

void forget_overwritten(Call& call, const Rows& rows) {
  if (call.is_reference) {
    std::vector<bool> taken(rows.table.extent);
    for (int64_t j = std::ssize(rows.positions) - 1; j >= 0; --j) {
      const int64_t row = rows.positions[j];
      if (taken[row]) rows.positions[j] = kNoIndex;
      taken[row] = true;
    }
    return;
  }
  const Buckets buckets(call, rows);
  const int64_t grain = grain_for(std::ssize(rows.positions) / buckets.count());
  parallel_for(buckets.count(), grain, [&](int64_t begin, int64_t end) {
    for (int64_t bucket = begin; bucket < end; ++bucket) {
      const std::span<const Member> members = buckets.members(bucket);
      std::bitset<kTile> taken;
      for (int64_t m = std::ssize(members) - 1; m >= 0; --m) {
        const int64_t row = members[m].in_run();
        if (taken[row]) rows.positions[members[m].in_list()] = kNoIndex;
        taken[row] = true;
      }
    }
  });
}

}  // namespace opperf
