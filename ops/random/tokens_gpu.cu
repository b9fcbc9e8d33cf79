// A block takes a row, and draws as the CPU does. The k-th highest logit is found bit by bit.
#include "ops/cuda/block.h"
#include "ops/cuda/elements.h"
#include "ops/random/bits.h"
#include "ops/random/tokens.h"

namespace opperf::rng {
namespace {

template <class T>
struct DrawToken {
  using Key = std::conditional_t<std::is_same_v<T, float>, uint32_t, uint64_t>;
  static constexpr Key kHighBit = Key{1} << (8 * sizeof(Key) - 1);

  TokenParams p;
  gpu::Elements logits;
  int64_t n;
  RandomStream stream;
  int64_t* tokens;
  gpu::Alarm alarm;

  /// In the order of the logits, and the same for both zeros.
  __device__ static Key key_of(T x) {
    const auto bits = same_bits<Key>(x == 0 ? T(0) : x);
    return (bits & kHighBit) != 0 ? ~bits : bits | kHighBit;
  }
  __device__ T logit(int64_t i) const { return logits.get<T>(blockIdx.x * n + i); }

  template <class Term>
  __device__ double own_sum(const Term& term) const {
    double sum = 0;
    for (int64_t i = threadIdx.x; i < n; i += blockDim.x) sum += term(logit(i));
    return sum;
  }
  __device__ static double total(double own) { return gpu::team_sum(own, blockDim.x); }

  __device__ T highest() const {
    const auto higher = [](T a, T b) { return a > b || isnan(a) ? a : b; };
    T top = -INFINITY;
    for (int64_t i = threadIdx.x; i < n; i += blockDim.x) top = higher(top, logit(i));
    return gpu::merge_threads(top, 1, blockDim.x, higher);
  }

  __device__ Key kth_key() const {
    Key least = 0;
    for (Key bit = kHighBit; bit != 0; bit >>= 1) {
      const double count = total(own_sum([&](T x) { return key_of(x) >= (least | bit) ? 1 : 0; }));
      if (count >= static_cast<double>(p.top_k)) least |= bit;
    }
    return least;
  }

  /// Each thread finds a token among its own. One of the threads then wins a race, in which its
  /// time is exponential with its weight as the rate.
  template <class Weight>
  __device__ int64_t draw(const Weight& weight, double own, Draws& draws) const {
    struct Entry {
      double time;
      int64_t token;
    };
    Entry entry{own > 0 ? -log(draws.unit()) / own : HUGE_VAL, 0};
    double target = draws.unit() * own;
    for (int64_t i = threadIdx.x; i < n && target > 0; i += blockDim.x) {
      const double share = weight(logit(i));
      if (share > 0) entry.token = i;
      target -= share;
    }
    return gpu::merge_threads(
               entry, 1, blockDim.x,
               [](Entry a, Entry b) {
                 return a.time < b.time || (a.time == b.time && a.token < b.token) ? a : b;
               })
        .token;
  }

  __device__ void operator()() const {
    const T top = highest();
    if (!isfinite(top)) return alarm.raise();
    Key least = p.cuts(n) ? kth_key() : 0;
    const auto scale = static_cast<T>(1 / p.temperature);
    const auto weight = [&](T x) { return key_of(x) >= least ? exp((x - top) * scale) : T(0); };
    Draws draws(stream, gpu::thread_index(), 0);
    double own = own_sum(weight);
    const double allowed = p.top_p * total(own);
    while (true) {
      const int64_t token = draw(weight, own, draws);
      if (threadIdx.x == 0) tokens[blockIdx.x] = token;
      if (p.top_p == 1 || logit(token) == top) return;
      least = key_of(logit(token)) + 1;
      own = own_sum(weight);
      if (total(own) < allowed) return;
    }
  }
};

void sample(Call& call) {
  const Shape& shape = call.in[0].shape;
  const int threads = std::max(gpu::kWarp, gpu::power_of_two(shape[1] / 8, gpu::kBlockThreads));
  gpu::with_computed(call.dtype(), [&]<class T>(T) {
    gpu::launch(
        call, {shape[0], threads},
        DrawToken<T>{call.params<TokenParams>(), call.in[0], shape[1], call.random,
                     call.out[0].as<int64_t>(),
                     gpu::make_alarm(cat("top_k_top_p_sampling: a row ", kNoDistribution))});
  });
  call.impl = "cuda:tokens";
}

}  // namespace

OPPERF_GPU_OPERATORS(registry) { gpu::attach(registry, "top_k_top_p_sampling", sample); }

}  // namespace opperf::rng
