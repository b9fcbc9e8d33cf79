#include "ops/experts/route.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ops/activation/softmax_row.h"
#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/common/widen.h"
#include "ops/indexing/indices.h"
#include "ops/sort/order.h"
#include "runtime/registry.h"

namespace opperf::route {
namespace {

void infer(Inference& x) {
  x.require_rank(0, 2, 2);
  const int64_t tokens = x.shape(0)[0];
  const int64_t experts = x.shape(0)[1];
  const int64_t k = x.params<Settings>().k;
  if (k > experts) fail("k is ", k, ", but logits ", x.shape(0), " has ", experts, " experts");
  if (tokens * k > INT32_MAX || experts > INT32_MAX)
    fail<Unsupported>("logits ", x.shape(0), " with k=", k, " is more than int32 can number");
  x.output({tokens, k});
  x.output({tokens, k}, DType::int32);
  x.output({tokens * k}, DType::int32);
  x.output({experts}, DType::int32);
}

/// Calls `body(token, shares, chosen, room)` for each token. `shares` has the softmax over all
/// experts, or over the chosen ones and zeros elsewhere. The body may change it, and k values of
/// room.
template <class T, class Index, class Body>
void for_each_softmax(Call& call, const Index* experts, const Body& body) {
  const auto& p = call.params<Settings>();
  const int64_t tokens = call.in[0].shape[0];
  const int64_t n = call.in[0].shape[1];
  const int parts = part_count(tokens, grain_for(n + 64));
  const int64_t pitch = ceil_div(n + p.k, 16) * 16;
  const T* all_logits = in_dtype(call, call.in[0], kDTypeOf<T>).template as<T>();
  T* rooms = call.scratch<T>(parts * pitch);
  parallel_parts(tokens, parts, [&](int part, int64_t begin, int64_t end) {
    T* shares = rooms + part * pitch;
    T* few = shares + n;
    for (int64_t token = begin; token < end; ++token) {
      const T* logits = all_logits + token * n;
      const std::span chosen(experts + token * p.k, p.k);
      if (p.renormalize) {
        // So few are not worth a vector, and the first is the highest.
        T sum = 0;
        for (int64_t j = 0; j < p.k; ++j) {
          const T below = logits[chosen[j]] - logits[chosen[0]];
          sum += few[j] = below == 0 ? 1 : std::exp(below);
        }
        std::fill_n(shares, n, T(0));
        for (int64_t j = 0; j < p.k; ++j) shares[chosen[j]] = few[j] / sum;
      } else {
        softmax_row(logits, n, shares, 1);
      }
      body(token, shares, chosen, few);
    }
  });
}

/// Rows are too short to be converted one by one.
template <class T>
Tensor staged(Call& call, const Tensor& result) {
  return result.dtype == kDTypeOf<T> ? result : call.scratch({result.shape, kDTypeOf<T>});
}

/// A counting sort.
void sort_by_expert(const Call& call) {
  const std::span<const int32_t> experts(call.out[kExperts].as<int32_t>(),
                                         call.out[kExperts].size());
  const std::span ends(call.out[kEnds].as<int32_t>(), call.out[kEnds].size());
  std::ranges::fill(ends, 0);
  for (const int32_t expert : experts) ++ends[expert];
  std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0);
  for (size_t i = 0; i < experts.size(); ++i)
    call.out[kOrder].as<int32_t>()[ends[experts[i]]++] = static_cast<int32_t>(i);
}

template <class T>
void forward(Call& call) {
  const int64_t k = call.params<Settings>().k;
  const Ordering top{around_axis(call.in[0].shape, 1), k, false, {}, call.out[kExperts]};
  if (call.in[0] && (call.is_reference || !order_tuned(call, top))) order_plain(call, top);
  const Tensor weights = staged<T>(call, call.out[kWeights]);
  for_each_softmax<T>(call, call.out[kExperts].as<int32_t>(),
                      [&](int64_t token, const T* shares, std::span<const int32_t> chosen, T* few) {
                        for (int64_t j = 0; j < k; ++j) few[j] = shares[chosen[j]];
                        std::copy_n(few, k, weights.as<T>() + token * k);
                      });
  if (weights.data != call.out[kWeights].data) copy_tensor(weights, call.out[kWeights]);
  sort_by_expert(call);
}

/// With `kTerms`, it gives the sizes of the terms in place of the gradients.
template <class T, bool kTerms = false>
void backward(Call& call) {
  const auto& p = call.params<Settings>();
  const int64_t n = call.in[0].shape[1];
  const int64_t* experts =
      read_indices(call, call.out[kExperts], "the experts of moe_route", n, OutOfRange::raise);
  const T* all_heads = in_dtype(call, call.out_grad[0], kDTypeOf<T>).template as<T>();
  const Tensor gradient = staged<T>(call, call.in_grad[0]);
  for_each_softmax<T>(
      call, experts, [&](int64_t token, T* shares, std::span<const int64_t> chosen, T* few) {
        const T* heads = all_heads + token * p.k;
        T mean = 0;
        for (int64_t j = 0; j < p.k; ++j) {
          few[j] = shares[chosen[j]] * (kTerms ? std::abs(heads[j]) : heads[j]);
          mean += few[j];
        }
        const T factor = kTerms ? mean : -mean;
        for (int64_t i = 0; !p.renormalize && i < n; ++i) shares[i] *= factor;
        for (int64_t j = 0; j < p.k; ++j)
          shares[chosen[j]] = few[j] + shares[chosen[j]] * (p.renormalize ? factor : 1);
        std::copy_n(shares, n, gradient.as<T>() + token * n);
      });
  if (gradient.data != call.in_grad[0].data) copy_tensor(gradient, call.in_grad[0]);
}

void run(Call& call) {
  if (call.dtype() == DType::float64) {
    call.is_backward ? backward<double>(call) : forward<double>(call);
    call.impl = "plain";
    return;
  }
  call.is_backward ? backward<float>(call) : forward<float>(call);
  call.impl = simd::active_name();
}

/// Libraries break ties in their own ways. So a row gets evenly spaced values in its drawn order,
/// of which bfloat16 tells 512 apart.
void part_ties(const Plan& plan, std::span<double> values) {
  const int64_t n = plan.in[0].shape[1];
  const double step = 4 / static_cast<double>(std::bit_ceil(static_cast<uint64_t>(n)));
  std::vector<int64_t> order(n);
  for (int64_t first = 0; first < std::ssize(values); first += n) {
    std::iota(order.begin(), order.end(), first);
    std::ranges::stable_sort(order, {}, [&](int64_t i) { return values[i]; });
    for (int64_t i = 0, rank = -n / 2; i < n; ++i, ++rank)
      values[order[i]] = static_cast<double>(rank) * step;
  }
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(
      Op("moe_route", "experts",
         "Sends each token to its k highest experts, the first among equals. It gives their "
         "softmax "
         "weights and their numbers; then the positions in those two, sorted by expert; and where "
         "each expert's positions end, as grouped_mm takes it.")
          .params<Settings>()
          .input({.name = "logits",
                  .help = "The router's scores: tokens x experts.",
                  .shaping = {"no ties within a row", part_ties}})
          .outputs({{"weights"}, {"experts", false}, {"order", false}, {"offs", false}})
          .infer(infer)
          .kernel(run)
          .on_gpu()
          .shape_class("routing")
          .flops(flops_per_input(2))
          .accuracy(Accuracy::summed(8))
          .gradient({.kernel = run,
                     .reads = {{0}, {kExperts}},
                     .flops = flops_per_input(2),
                     .accuracy = Accuracy::summed(16),
                     .terms = backward<double, true>}));
}

}  // namespace opperf::route
