#include "bench/guards.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace opperf::bench {
namespace {

/// Calls `body` with the poison of a floating dtype, as an unsigned integer of its size.
template <class Body>
auto with_poison(DType dtype, const Body& body) {
  if (dtype == DType::float64) return body(uint64_t{0x7ffda5a5a5a5a5a5});
  if (dtype == DType::float32) return body(uint32_t{0x7fe5a5a5});
  return body(static_cast<uint16_t>(dtype == DType::float16 ? 0x7f2d : 0x7fe5));
}

}  // namespace

void poison(const Tensor& tensor, int round) {
  if (tensor.size() == 0) return;
  if (is_floating(tensor.dtype)) {
    with_poison(tensor.dtype, [&]<class Word>(Word word) {
      std::fill_n(tensor.as<Word>(), tensor.size(), word);
    });
  } else {
    const int pattern = round % 2 == 0 ? 0x5a : 0xa5;
    std::memset(tensor.data, tensor.dtype == DType::boolean ? pattern & 1 : pattern,
                tensor.bytes());
  }
}

std::optional<int64_t> find_poison(const Tensor& tensor) {
  if (!is_floating(tensor.dtype)) return std::nullopt;
  const int64_t index = with_poison(tensor.dtype, [&]<class Word>(Word word) -> int64_t {
    const Word* words = tensor.as<Word>();
    return std::find(words, words + tensor.size(), word) - words;
  });
  return index < tensor.size() ? std::optional(index) : std::nullopt;
}

uint64_t fingerprint(const Tensor& tensor) {
  // Each step is a bijection of its lane, and four lanes keep the multiplier busy.
  const auto mix = [](uint64_t state, uint64_t word) {
    return std::rotl((state ^ word) * 0x9e3779b97f4a7c15U, 29);
  };
  std::array<uint64_t, 4> lanes = {1, 2, 3, 4};
  std::array<uint64_t, 4> words{};
  const auto absorb = [&] {
    for (size_t i = 0; i < lanes.size(); ++i) lanes[i] = mix(lanes[i], words[i]);
  };
  const auto size = static_cast<size_t>(tensor.bytes());
  size_t offset = 0;
  for (; offset + sizeof(words) <= size; offset += sizeof(words)) {
    std::memcpy(words.data(), tensor.as<char>() + offset, sizeof(words));
    absorb();
  }
  if (offset < size) std::memcpy(words.data(), tensor.as<char>() + offset, size - offset);
  absorb();
  return mix(mix(mix(lanes[0], lanes[1]), lanes[2]), lanes[3]);
}

}  // namespace opperf::bench
