#include "bench/worker/values.h"

#include <algorithm>
#include <cstring>

namespace opperf::worker {
namespace {

/// SplitMix64's finaliser.
uint64_t mixed(uint64_t z) {
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
  return z ^ (z >> 31);
}

uint64_t key_of(const Slot& slot, uint64_t key) {
  for (const char c : slot.name) key = mixed(key + static_cast<unsigned char>(c));
  return key;
}

/// Calls `body` with an unsigned integer of the dtype's size.
template <class Body>
[[gnu::always_inline]] inline void with_word(std::string_view dtype, const Body& body) {
  if (dtype.ends_with("64")) return body(uint64_t{});
  if (dtype.ends_with("32")) return body(uint32_t{});
  if (dtype.ends_with("16")) return body(uint16_t{});
  return body(uint8_t{});
}

/// The first byte and the length of a part, in whole cache lines.
std::pair<int64_t, int64_t> share_of(int64_t bytes, Part part) {
  const int64_t lines = (bytes + kLine - 1) / kLine;
  const int64_t begin = lines * part.index / part.count * kLine;
  return {begin, std::min(bytes, lines * (part.index + 1) / part.count * kLine) - begin};
}

/// The bits that flip in each element of a cache line.
template <class Word>
using Flips = std::array<Word, kLine / sizeof(Word)>;

template <class Word>
Flips<Word> flips_for(const Slot& slot, uint64_t key) {
  const Variation& variation = slot.variation;
  Flips<Word> flips{};
  if (key == 0) return flips;
  uint64_t state = key_of(slot, key);
  for (Word& flip : flips) {
    if (!variation.is_alike) state += 0x9e3779b97f4a7c15U;
    const uint64_t random = mixed(state);
    flip = static_cast<Word>((variation.is_all_or_none ? -(random & 1) : random) & variation.bits);
  }
  return flips;
}

template <class Word>
[[gnu::always_inline]] inline void flip(const Variation& variation, const Flips<Word> flips,
                                        const std::byte* from, std::byte* to, int64_t bytes) {
  // NOLINTNEXTLINE(modernize-use-using): an alias cannot take the attribute in a template
  typedef Word Vector __attribute__((vector_size(32)));
  const auto first = static_cast<Word>(variation.first[0]);
  const auto second = static_cast<Word>(variation.first[1]);
  const auto first_span = static_cast<Word>(variation.last[0] - first);
  const auto second_span = static_cast<Word>(variation.last[1] - second);
  const auto flip_line = [=](const std::byte* source, std::byte* target)
      __attribute__((always_inline)) {
    for (size_t at = 0; at < kLine; at += sizeof(Vector)) {
      Vector values;
      Vector bits;
      std::memcpy(&values, source + at, sizeof(Vector));
      std::memcpy(&bits, &flips[at / sizeof(Word)], sizeof(Vector));
      const auto is_outside = (values - first > first_span) & (values - second > second_span);
      values ^= bits & ~reinterpret_cast<Vector>(is_outside);
      std::memcpy(target + at, &values, sizeof(Vector));
    }
  };
  int64_t done = 0;
  for (; done + kLine <= bytes; done += kLine) flip_line(from + done, to + done);
  if (done >= bytes) return;
  std::array<std::byte, kLine> tail{};
  std::memcpy(tail.data(), from + done, bytes - done);
  flip_line(tail.data(), tail.data());
  std::memcpy(to + done, tail.data(), bytes - done);
}

/// Takes values for `old_key` to those for `key`. The quicker it is, the less the caches cool.
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
void flip_between(const Slot& slot, uint64_t old_key, uint64_t key, const std::byte* from, std::byte* to, int64_t bytes) {
  with_word(
      slot.dtype, [&]<class Word>(Word /*word*/) __attribute__((always_inline)) {
        Flips<Word> flips = flips_for<Word>(slot, key);
        const Flips<Word> earlier = flips_for<Word>(slot, old_key);
        for (size_t i = 0; i < flips.size(); ++i) flips[i] ^= earlier[i];
        flip<Word>(slot.variation, flips, from, to, bytes);
      });
}

}  // namespace

void write_values(const Slot& slot, uint64_t key, const std::byte* shared, std::byte* to,
                  Part part) {
  const auto [begin, bytes] = share_of(slot.bytes, part);
  if (bytes > 0) write_range(slot, key, shared, begin, {to + begin, static_cast<size_t>(bytes)});
}

void write_range(const Slot& slot, uint64_t key, const std::byte* shared, int64_t begin,
                 std::span<std::byte> to) {
  const int64_t bytes = std::ssize(to);
  const uint64_t choice = key == 0 ? 0 : key_of(slot, key) >> 1;
  const std::byte* from =
      shared + slot.offset + static_cast<int64_t>(choice % slot.variation.draws) * slot.pitch();
  if (key != 0 && slot.variation.bits != 0)
    return flip_between(slot, 0, key, from + begin, to.data(), bytes);
  with_word(slot.dtype, [&]<class Word>(Word /*word*/) {
    const uint64_t row_bytes = slot.variation.row_size * sizeof(Word);
    const uint64_t shift = slot.variation.rotates ? choice % (slot.bytes / row_bytes) : 0;
    const int64_t start = (begin + static_cast<int64_t>(shift * row_bytes)) % slot.bytes;
    const int64_t before_end = std::min(bytes, slot.bytes - start);
    std::memcpy(to.data(), from + start, before_end);
    std::memcpy(to.data() + before_end, from, bytes - before_end);
  });
}

bool changes_in_place(const Slot& slot) {
  return !slot.updated && !slot.variation.rotates && slot.variation.draws == 1;
}

void change_values(const Slot& slot, uint64_t old_key, uint64_t key, std::span<std::byte> values,
                   Part part) {
  const auto [begin, bytes] = share_of(std::ssize(values), part);
  if (slot.variation.bits != 0 && bytes > 0)
    flip_between(slot, old_key, key, &values[begin], &values[begin], bytes);
}

uint64_t poison_bits(std::string_view dtype) {
  if (dtype == "float64") return 0x7ffda5a5a5a5a5a5;
  if (dtype == "float32") return 0x7fe5a5a5;
  if (dtype == "float16") return 0x7f2d;
  return dtype == "bfloat16" ? 0x7fe5 : 0;
}

void poison(std::string_view dtype, uint64_t key, std::span<std::byte> values) {
  uint64_t bits = poison_bits(dtype);
  if (bits == 0) bits = key % 2 == 0 ? 0x5a5a5a5a5a5a5a5a : 0xa5a5a5a5a5a5a5a5;
  if (dtype == "bool") bits &= 1;
  with_word(dtype, [&]<class Word>(Word /*word*/) {
    std::fill_n(reinterpret_cast<Word*>(values.data()), values.size() / sizeof(Word),
                static_cast<Word>(bits));
  });
}

void poison_some(std::string_view dtype, uint64_t key, std::span<std::byte> values) {
  constexpr size_t kSmallBytes = 16 << 10;
  constexpr size_t kStep = 32;
  if (values.size() <= kSmallBytes) return poison(dtype, key, values);
  alignas(kLine) std::array<std::byte, kLine> line{};
  poison(dtype, key, line);
  for (size_t at = mixed(key) % kStep * kLine; at + kLine <= values.size(); at += kStep * kLine)
    std::memcpy(&values[at], line.data(), kLine);
}

void touch(std::span<const std::byte> values, Part part, bool reads_all) {
  for (int step = reads_all ? 1 : part.count; step <= part.count; ++step) {
    const auto [begin, bytes] =
        share_of(std::ssize(values), {(part.index + step) % part.count, part.count});
    const volatile std::byte* const start = values.data() + begin;
    for (int64_t at = 0; at < bytes; at += kLine)
      [[maybe_unused]] const std::byte unused = start[at];
  }
}

}  // namespace opperf::worker
