#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "ops/random/bits.h"
#include "ops/random/evidence.h"
#include "runtime/registry.h"

namespace opperf::rng {
namespace {

constexpr int kBucketRound = 0;
constexpr int kSwapRound = 1;

/// Fisher and Yates's shuffle of order[begin, end).
void shuffle_range(const Bits& bits, int64_t* order, int64_t begin, int64_t end) {
  alignas(64) Words words;
  for (int64_t first = begin / 4 * 4; first < end; first += kChunk) {
    const int64_t last = std::min(first + kChunk, end);
    bits.words(kSwapRound, first, last - first, words.data());
    for (int64_t i = std::max(first, begin); i < last; ++i) {
      const auto choices = static_cast<uint32_t>(i - begin + 1);
      std::swap(order[i],
                order[begin + word_below(words[i - first], choices, bits.stream(), i, kSwapRound)]);
    }
  }
}

/// A uniform permutation, by Rao's and Sandelius's method: each row goes to a random bucket, and
/// the buckets are shuffled in parallel, each within the cache. Rows reach a bucket in their own
/// order, so the result does not depend on the threads.
void draw_order(const Bits& bits, int64_t* order, int64_t rows) {
  constexpr int64_t kBucketRows = 16384;
  constexpr int64_t kMostBuckets = 1024;
  const int64_t buckets =
      std::min(kMostBuckets,
               static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(rows / kBucketRows))));
  if (buckets < 2) {
    std::iota(order, order + rows, int64_t{0});
    return shuffle_range(bits, order, 0, rows);
  }
  const int64_t chunks = ceil_div(rows, kChunk);
  const int parts = part_count(chunks, grain_for(kChunk));
  // For each part and bucket: first the number of rows, and then where the next one goes.
  std::vector<int64_t> places(parts * buckets);
  const auto deal = [&](bool is_counting) {
    parallel_parts(chunks, parts, [&](int part, int64_t begin, int64_t end) {
      alignas(64) Words words;
      int64_t* own = &places[part * buckets];
      for (int64_t first = begin * kChunk; first < end * kChunk; first += kChunk) {
        const int64_t count = std::min(kChunk, rows - first);
        bits.words(kBucketRound, first, count, words.data());
        for (int64_t i = 0; i < count; ++i) {
          const int64_t place = own[words[i] & (buckets - 1)]++;
          if (!is_counting) order[place] = first + i;
        }
      }
    });
  };
  deal(true);
  std::vector<int64_t> starts(buckets + 1);
  for (int64_t bucket = 0, place = 0; bucket < buckets; starts[++bucket] = place) {
    for (int part = 0; part < parts; ++part)
      place += std::exchange(places[part * buckets + bucket], place);
  }
  deal(false);
  parallel_for(buckets, 1, [&](int64_t begin, int64_t end) {
    for (int64_t bucket = begin; bucket < end; ++bucket) {
      shuffle_range(bits, order, starts[bucket], starts[bucket + 1]);
    }
  });
}

/// `Bytes` is a constant for the sizes that move in one instruction.
template <class Bytes>
void gather_rows(const char* from, const int64_t* order, char* to, int64_t rows, Bytes bytes) {
  parallel_for(rows, grain_for(4 + bytes / 4), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      std::memcpy(to + i * bytes, from + order[i] * bytes, bytes);
  });
}

template <int64_t kValue>
using Constant = std::integral_constant<int64_t, kValue>;

void run_shuffle(Call& call) {
  const Bits bits(call);
  const int64_t rows = call.in[0].shape[0];
  auto* order = call.scratch<int64_t>(rows);
  draw_order(bits, order, rows);
  call.impl = bits.impl();
  const auto gather = [&](auto bytes) {
    gather_rows(call.in[0].as<char>(), order, call.out[0].as<char>(), rows, bytes);
  };
  const int64_t bytes = call.in[0].bytes() / rows;
  if (bytes == 2) return gather(Constant<2>());
  if (bytes == 4) return gather(Constant<4>());
  if (bytes == 8) return gather(Constant<8>());
  gather(bytes);
}

/// The finalizer of SplitMix64.
uint64_t mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31);
}

struct Row {
  uint64_t hash;
  uint64_t tie_break;
  int64_t position;
};

/// Equal rows come in a random order, so matching them up adds no pattern of its own.
std::vector<Row> sorted_rows(const Tensor& tensor, uint64_t salt) {
  std::vector<Row> rows(tensor.shape[0]);
  const int64_t width = tensor.size() / std::ssize(rows);
  const int64_t size = size_of(tensor.dtype);
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    uint64_t hash = 0;
    for (int64_t i = row * width; i < (row + 1) * width; ++i) {
      uint64_t bits = 0;
      std::memcpy(&bits, tensor.as<char>() + i * size, size);
      if (tensor.dtype == DType::float64 && std::isnan(tensor.as<double>()[i])) bits = 1;
      hash = mix(hash + bits + 1);
    }
    rows[row] = {hash, mix(mix(salt) + row), row};
  }
  std::sort(rows.begin(), rows.end(), [](const Row& a, const Row& b) {
    return a.hash != b.hash ? a.hash < b.hash : a.tie_break < b.tie_break;
  });
  return rows;
}

void judge_shuffle(Call& call) {
  if (call.in[0].size() == 0) return;
  const std::vector<Row> before = sorted_rows(call.in[0], 1);
  const std::vector<Row> after = sorted_rows(call.out[0], 2);
  const int64_t rows = std::ssize(before);
  std::vector<int64_t> source(rows);
  for (int64_t i = 0; i < rows; ++i) {
    if (before[i].hash != after[i].hash) fail("output does not have the rows of data, each once");
    source[after[i].position] = before[i].position;
  }
  const int64_t half = rows / 2;
  int64_t unmoved = 0;
  int64_t unparted = 0;
  int64_t rises = 0;
  int64_t stayed_in_front = 0;
  for (int64_t i = 0; i < rows; ++i) {
    unmoved += source[i] == i ? 1 : 0;
    stayed_in_front += i < half && source[i] < half ? 1 : 0;
    if (i == 0) continue;
    unparted += source[i] == source[i - 1] + 1 ? 1 : 0;
    rises += source[i] > source[i - 1] ? 1 : 0;
  }
  // Either count reaches k with a probability of at most 1 / k!.
  constexpr int64_t kTooMany = 15;
  if (unmoved >= kTooMany) fail("output leaves ", unmoved, " rows in their places");
  if (unparted >= kTooMany) fail("output leaves ", unparted, " rows behind their neighbours");
  const auto require = [](int64_t count, int64_t trials, double chance, const char* what) {
    const auto n = static_cast<double>(trials);
    if (!is_believable(static_cast<double>(count), n, n * chance, n * chance)) {
      fail("output is not shuffled evenly: ", count, " of ", trials, " rows ", what);
    }
  };
  // The rises of a uniform permutation are distributed as a sum of independent trials.
  require(rises, rows - 1, 0.5, "follow an earlier row");
  require(stayed_in_front, half, static_cast<double>(half) / static_cast<double>(rows),
          "stay in the first half");
}

void infer_shuffle(Inference& x) {
  x.require_rank(0, 1);
  x.output(x.shape(0));
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(Op("shuffle", "random", "Puts the slices along the first axis in a random order.")
                   .alias("_shuffle")
                   .input({.name = "data", .help = "The input."})
                   .dtypes(kAnyDType)
                   .infer(infer_shuffle)
                   .kernel(run_shuffle)
                   .random()
                   .on_gpu()
                   .accuracy(Accuracy::exact())
                   .judge({.kind = "distribution", .check = judge_shuffle}));
}

}  // namespace opperf::rng
