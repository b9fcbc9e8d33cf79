// Nothing is sorted. After the k highest are found, a token is drawn from them all. If too much
// lies above it, it and all below it are out, and the draw is repeated among the rest.
#include "ops/random/tokens.h"

#include <algorithm>
#include <numeric>

#include "ops/common/copy.h"
#include "ops/common/simd.h"
#include "ops/random/bits.h"
#include "ops/random/categorical.h"
#include "ops/random/evidence.h"
#include "ops/random/probability.h"
#include "ops/random/token_loops.h"
#include "runtime/registry.h"

namespace opperf::rng {
namespace {

void infer_tokens(Inference& x) {
  const double temperature = x.params<TokenParams>().temperature;
  if (!(temperature >= 1e-10 && temperature <= 1e10))
    fail("temperature is ", temperature, ", but must lie from 1e-10 to 1e10; top_k=1 is greedy");
  x.require_rank(0, 2, 2);
  if (x.shape(0)[1] == 0) fail("logits has shape ", x.shape(0), ", so there is no token to draw");
  x.output({x.shape(0)[0]}, DType::int64);
}

/// One thread's memory, and the draw from a row.
template <class T>
class Sampler {
 public:
  Sampler(Call& call, int64_t n)
      : p_(call.params<TokenParams>()),
        loops_(token_loops<T>()),
        n_(n),
        row_(call.scratch<T>(n)),
        weights_(call.scratch<T>(n)),
        tops_(call.scratch<T>(n)),
        tokens_(call.scratch<int64_t>(p_.cuts(n) ? n : 0)),
        sums_(call.scratch<double>(ceil_div(n, kTokenBlock))) {}

  /// Returns -1 if the row is no distribution.
  int64_t draw(const Tensor& logits, int64_t row, Draws draws) {
    const T* x = read_as(logits, row * n_, n_, row_);
    // Smaller blocks where k is large, since the k-th highest of their tops bounds the k-th of all.
    const int64_t size =
        p_.cuts(n_) ? std::clamp<int64_t>(n_ / (4 * p_.top_k), 1, kTokenBlock) : kTokenBlock;
    if (!loops_.find_tops(x, n_, size, tops_)) return -1;
    const T top = *std::max_element(tops_, tops_ + ceil_div(n_, size));
    if (!std::isfinite(top)) return -1;
    if (!p_.cuts(n_)) return draw_among(x, n_, top, draws);
    return tokens_[draw_among(row_, keep_highest(x, size), top, draws)];
  }

 private:
  T kth_highest(const T* values, int64_t count) {
    std::copy_n(values, count, weights_);
    std::nth_element(weights_, weights_ + p_.top_k - 1, weights_ + count, std::greater());
    return weights_[p_.top_k - 1];
  }

  /// Moves the k highest and their equals to the front of `row_`, and returns their number.
  int64_t keep_highest(const T* x, int64_t size) {
    const int64_t blocks = ceil_div(n_, size);
    const T bound = kth_highest(tops_, blocks);
    int64_t count = 0;
    for (int64_t block = 0; block < blocks; ++block) {
      if (tops_[block] < bound) continue;
      for (int64_t i = block * size; i < std::min((block + 1) * size, n_); ++i) {
        if (x[i] < bound) continue;
        tokens_[count] = i;
        row_[count++] = x[i];
      }
    }
    const T least = kth_highest(row_, count);
    int64_t kept = 0;
    for (int64_t i = 0; i < count; ++i) {
      if (row_[i] < least) continue;
      tokens_[kept] = tokens_[i];
      row_[kept++] = row_[i];
    }
    return kept;
  }

  int64_t draw_among(const T* x, int64_t count, T top, Draws& draws) {
    const int64_t blocks = ceil_div(count, kTokenBlock);
    loops_.weigh(x, count, top, static_cast<T>(1 / p_.temperature), weights_);
    const auto sum_above = [&](T floor) {
      loops_.sum_above(x, weights_, count, floor, sums_);
      std::partial_sum(sums_, sums_ + blocks, sums_);
      return sums_[blocks - 1];
    };
    T floor = -std::numeric_limits<T>::infinity();
    const double total = sum_above(floor);
    while (true) {
      double target = target_of(draws.unit(), sums_[blocks - 1]);
      const int64_t block = find_class(sums_, blocks, target);
      if (block > 0) target -= sums_[block - 1];
      int64_t token = 0;
      for (int64_t i = block * kTokenBlock, end = std::min(i + kTokenBlock, count); i < end; ++i) {
        if (!(x[i] > floor && weights_[i] > 0)) continue;
        token = i;
        if ((target -= weights_[i]) <= 0) break;
      }
      if (p_.top_p == 1 || x[token] == top) return token;
      floor = x[token];
      if (sum_above(floor) < p_.top_p * total) return token;
    }
  }

  TokenParams p_;
  TokenLoops<T> loops_;
  int64_t n_;
  T* row_;
  T* weights_;
  T* tops_;
  int64_t* tokens_;
  double* sums_;
};

template <class T>
void sample(Call& call) {
  const int64_t rows = call.in[0].shape[0];
  const int64_t n = call.in[0].shape[1];
  auto* tokens = call.out[0].as<int64_t>();
  const int parts = part_count(rows, grain_for(n + 256));
  std::vector<Sampler<T>> samplers;
  samplers.reserve(parts);
  for (int part = 0; part < parts; ++part) samplers.emplace_back(call, n);
  parallel_parts(rows, parts, [&](int part, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      tokens[row] = samplers[part].draw(call.in[0], row, Draws(call.random, row, 0));
  });
  if (const int64_t* bad = std::find(tokens, tokens + rows, -1); bad != tokens + rows)
    fail("top_k_top_p_sampling: row ", bad - tokens, " ", kNoDistribution);
}

void draw_tokens(Call& call) {
  const bool is_plain = call.dtype() == DType::float64;
  is_plain ? sample<double>(call) : sample<float>(call);
  call.impl = is_plain ? "plain" : simd::active_name();
}

/// A row from its highest logit down. Libraries differ in the equals that they keep at either edge,
/// and round the probabilities, so there is a least and a most that may be kept.
struct SortedRow {
  SortedRow(std::span<const double> logits, const TokenParams& p, double epsilon)
      : values(logits.begin(), logits.end()), sums(values.size()) {
    std::ranges::sort(values, std::greater());
    double sum = 0;
    for (size_t i = 0; i < values.size(); ++i)
      sums[i] = sum += std::exp((values[i] - values[0]) / p.temperature);
    const int64_t n = std::ssize(values);
    const int64_t fewest = p.cuts(n) ? p.top_k : n;
    const int64_t most = with_equals(fewest);
    const auto reaching = [&](double mass) {
      return std::ranges::lower_bound(sums, mass) - sums.begin() + 1;
    };
    least_kept = std::min(fewest, reaching((p.top_p - epsilon) * sums[fewest - 1]));
    most_kept = with_equals(std::min(most, reaching((p.top_p + epsilon) * sums[most - 1])));
  }

  int64_t with_equals(int64_t count) const {
    return std::ranges::upper_bound(values, values[count - 1], std::greater()) - values.begin();
  }

  std::vector<double> values;
  std::vector<double> sums;
  int64_t least_kept;
  int64_t most_kept;
};

/// The draws are judged by their logits, negated so that the likely ones come first.
void judge_tokens(Call& call) {
  const int64_t n = call.in[0].shape[1];
  const double epsilon = std::max(float_limits(call.data_dtype).epsilon, 1e-5);
  Evidence evidence;
  for (int64_t row = 0; row < call.out[0].size(); ++row) {
    const std::span<const double> logits(call.in[0].as<double>() + row * n, n);
    const auto is_bad = [](double x) { return !(x < HUGE_VAL); };
    if (std::ranges::any_of(logits, is_bad) || std::isinf(std::ranges::max(logits))) continue;
    const SortedRow sorted(logits, call.params<TokenParams>(), epsilon);
    const int64_t token = call.out[0].as<int64_t>()[row];
    if (token < 0 || token >= n || logits[token] < sorted.values[sorted.most_kept - 1] ||
        std::isinf(logits[token])) {
      fail("element ", row, " of output is ", token, ", which its row never gives");
    }
    const double least = sorted.sums[sorted.least_kept - 1];
    const double most = sorted.sums[sorted.most_kept - 1];
    Cuts cuts;
    for (size_t i = 0; i < cuts.size(); ++i) {
      const int64_t last = find_class(sorted.sums.data(), n, least * normal_cdf(kCutScores[i]));
      const double mass = sorted.sums[sorted.with_equals(last + 1) - 1];
      cuts[i] = {-sorted.values[last], mass / most - epsilon,
                 std::min(1.0, mass / least + epsilon)};
    }
    const double draw = -logits[token];
    evidence.add({&draw, 1}, cuts);
  }
  evidence.require_fit("output", 1);
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(Op("top_k_top_p_sampling", "random",
                  "Draws a token from the softmax of each row's most likely logits. Equal logits "
                  "are kept or dropped together.")
                   .params<TokenParams>()
                   .input({.name = "logits",
                           .help = "Batch x vocabulary.",
                           .domain = Domain::uniform(-8, 8),
                           .differentiable = false})
                   .infer(infer_tokens)
                   .kernel(draw_tokens)
                   .random()
                   .on_gpu()
                   .shape_class("logits")
                   .flops(flops_per_input(2))
                   .judge({.kind = "distribution", .check = judge_tokens}));
}

}  // namespace opperf::rng
