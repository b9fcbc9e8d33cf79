// Visits a tensor of any dtype as doubles, a cache-sized block at a time.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "bench/interrupt.h"
#include "runtime/convert.h"
#include "runtime/tensor.h"

namespace opperf::bench {

inline constexpr int64_t kBlockSize = 1024;
using Block = std::array<double, kBlockSize>;

/// Calls `body(start, count)` for the blocks of [0, size).
template <class Body>
void for_blocks(int64_t size, const Body& body) {
  for (int64_t start = 0; start < size; start += kBlockSize) {
    throw_if_interrupted();
    body(start, std::min(kBlockSize, size - start));
  }
}

inline std::span<double> read_block(const Tensor& tensor, int64_t start, int64_t count,
                                    Block& block) {
  convert(tensor.as<char>() + start * size_of(tensor.dtype), tensor.dtype, block.data(),
          DType::float64, count);
  return {block.data(), static_cast<size_t>(count)};
}

inline void write_block(const Tensor& tensor, int64_t start, std::span<const double> values) {
  convert(values.data(), DType::float64, tensor.as<char>() + start * size_of(tensor.dtype),
          tensor.dtype, std::ssize(values));
}

/// Stores what `produce` writes into each block.
template <class Produce>
void write_blocks(const Tensor& tensor, const Produce& produce) {
  Block block;
  for_blocks(tensor.size(), [&](int64_t start, int64_t count) {
    const std::span<double> values(block.data(), count);
    produce(values);
    write_block(tensor, start, values);
  });
}

/// Stores each block as `change` leaves it.
template <class Change>
void update_blocks(const Tensor& tensor, const Change& change) {
  Block block;
  for_blocks(tensor.size(), [&](int64_t start, int64_t count) {
    const std::span<double> values = read_block(tensor, start, count, block);
    change(values);
    write_block(tensor, start, values);
  });
}

}  // namespace opperf::bench
