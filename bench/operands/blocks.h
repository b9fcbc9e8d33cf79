// Visits a tensor of any dtype as doubles, a cache-sized block at a time, on all CPUs.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <span>

#include "runtime/convert.h"
#include "runtime/tensor.h"

namespace opperf::bench {

inline constexpr int64_t kBlockSize = 1024;
inline constexpr int64_t kChunkSize = 128 * kBlockSize;
using Block = std::array<double, kBlockSize>;

/// Calls `body(start, count)` for the chunks of [0, size), in any order and on several threads.
/// The chunks are the same for any number of threads, and no thread outlives the call, so none can
/// disturb a timing. Throws `Interrupted`, or what `body` throws.
void for_chunks(int64_t size, const std::function<void(int64_t, int64_t)>& body);

/// As `for_chunks`, for blocks.
template <class Body>
void for_blocks(int64_t size, const Body& body) {
  for_chunks(size, [&](int64_t first, int64_t count) {
    for (int64_t start = first; start < first + count; start += kBlockSize)
      body(start, std::min(kBlockSize, first + count - start));
  });
}

/// The least index that `search(start, count)` returns for any chunk. A chunk's end means none.
std::optional<int64_t> find_first(int64_t size,
                                  const std::function<int64_t(int64_t, int64_t)>& search);

/// `block` holds the values unless the tensor is float64 itself.
inline std::span<const double> read_block(const Tensor& tensor, int64_t start, int64_t count,
                                          Block& block) {
  if (tensor.dtype == DType::float64)
    return {tensor.as<double>() + start, static_cast<size_t>(count)};
  convert(tensor.as<char>() + start * size_of(tensor.dtype), tensor.dtype, block.data(),
          DType::float64, count);
  return {block.data(), static_cast<size_t>(count)};
}

/// Stores what `produce(start, values)` writes into each block.
template <class Produce>
void write_blocks(const Tensor& tensor, const Produce& produce) {
  for_blocks(tensor.size(), [&](int64_t start, int64_t count) {
    Block block;
    produce(start, std::span(block.data(), count));
    convert(block.data(), DType::float64, tensor.as<char>() + start * size_of(tensor.dtype),
            tensor.dtype, count);
  });
}

/// Stores each block as `change(start, values)` leaves it.
template <class Change>
void update_blocks(const Tensor& tensor, const Change& change) {
  write_blocks(tensor, [&](int64_t start, std::span<double> values) {
    convert(tensor.as<char>() + start * size_of(tensor.dtype), tensor.dtype, values.data(),
            DType::float64, std::ssize(values));
    change(start, values);
  });
}

}  // namespace opperf::bench
