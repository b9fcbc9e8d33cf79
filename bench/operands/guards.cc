#include "bench/operands/guards.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <vector>

#include "bench/operands/blocks.h"
#include "bench/worker/values.h"

namespace opperf::bench {
namespace {

/// Calls `body` with the poison of a floating dtype, as an unsigned integer of its size.
template <class Body>
auto with_poison(DType dtype, const Body& body) {
  const uint64_t bits = worker::poison_bits(to_text(dtype));
  if (dtype == DType::float64) return body(bits);
  if (dtype == DType::float32) return body(static_cast<uint32_t>(bits));
  return body(static_cast<uint16_t>(bits));
}

/// A bijection of either argument, so that no single change is lost.
uint64_t mix(uint64_t state, uint64_t word) {
  return std::rotl((state ^ word) * 0x9e3779b97f4a7c15U, 29);
}

uint64_t hash_bytes(const char* bytes, size_t size) {
  // Four lanes keep the multiplier busy.
  std::array<uint64_t, 4> lanes = {1, 2, 3, 4};
  const auto absorb = [&](size_t offset, size_t count) {
    std::array<uint64_t, 4> words{};
    std::memcpy(words.data(), bytes + offset, count);
    for (size_t i = 0; i < lanes.size(); ++i) lanes[i] = mix(lanes[i], words[i]);
  };
  size_t offset = 0;
  for (; offset + sizeof(lanes) <= size; offset += sizeof(lanes)) absorb(offset, sizeof(lanes));
  absorb(offset, size - offset);
  return std::accumulate(lanes.begin(), lanes.end(), uint64_t{0}, mix);
}

}  // namespace

std::optional<int64_t> find_poison(const Tensor& tensor) {
  if (worker::poison_bits(to_text(tensor.dtype)) == 0) return std::nullopt;
  return with_poison(tensor.dtype, [&]<class Word>(Word word) {
    const Word* words = tensor.as<Word>();
    return find_first(tensor.size(), [&](int64_t start, int64_t count) {
      return std::find(words + start, words + start + count, word) - words;
    });
  });
}

uint64_t fingerprint(const Tensor& tensor) {
  std::vector<uint64_t> hashes((tensor.bytes() + kChunkSize - 1) / kChunkSize);
  for_chunks(tensor.bytes(), [&](int64_t start, int64_t count) {
    hashes[start / kChunkSize] = hash_bytes(tensor.as<char>() + start, count);
  });
  return std::accumulate(hashes.begin(), hashes.end(), uint64_t{0}, mix);
}

}  // namespace opperf::bench
