// The operators of a mixture of experts on a GPU.
#include "ops/cuda/blas.h"
#include "ops/cuda/elements.h"
#include "ops/cuda/indexer.h"
#include "ops/cuda/kernel.h"
#include "ops/cuda/tensors.h"
#include "ops/experts/grouped_mm.h"
#include "ops/experts/route.h"

namespace opperf::gpu {
namespace {

using namespace route;

struct OnGpu {
  static void multiply(Call& call, const Product& p, const Tensor& a, const Tensor& b,
                       const Tensor& c) {
    gpu::multiply(call, p, a, b, c);
  }
  static void multiply_backward(Call& call, const Product& p) { gpu::multiply_backward(call, p); }
  static void zero(Call& call, const Tensor& tensor) { gpu::zero(call, tensor); }
};

/// The host waits for the ends, and then gives cuBLAS each group.
void grouped_mm(Call& call) {
  std::vector<int32_t> ends(call.in[2].size());
  if (call.in[2]) read_back(call, ends.data(), call.in[2].data, call.in[2].bytes());
  multiply_groups<OnGpu>(call, ends);
}

/// A thread takes a token.
template <class T>
struct Route {
  Settings p;
  int64_t n;
  Elements logits;
  int32_t* experts;
  Elements weights;  ///< or their gradient
  Elements gradient;
  Alarm alarm;

  /// NaN is above every number.
  __device__ static bool precedes(T a, int64_t i, T b, int64_t j) {
    if (isnan(a) || isnan(b)) return isnan(a) && (!isnan(b) || i < j);
    return a > b || (a == b && i < j);
  }

  __device__ void choose(int64_t token) const {
    int64_t last = -1;
    T last_value = 0;
    for (int64_t j = 0; j < p.k; ++j) {
      int64_t best = -1;
      T best_value = 0;
      for (int64_t i = 0; i < n; ++i) {
        const T value = logits.get<T>(token * n + i);
        if (last >= 0 && !precedes(last_value, last, value, i)) continue;
        if (best >= 0 && !precedes(value, i, best_value, best)) continue;
        best = i;
        best_value = value;
      }
      experts[token * p.k + j] = static_cast<int32_t>(last = best);
      last_value = best_value;
    }
  }

  __device__ void operator()(int64_t token) const {
    if (!gradient) choose(token);
    const int32_t* chosen = experts + token * p.k;
    for (int64_t j = 0; j < p.k; ++j) {
      if (chosen[j] < 0 || chosen[j] >= n) return alarm.raise();
    }
    const auto logit = [&](int64_t i) { return logits.get<T>(token * n + i); };
    const T top = logit(chosen[0]);
    double sum = 0;
    for (int64_t i = 0; i < (p.renormalize ? p.k : n); ++i)
      sum += exp(logit(p.renormalize ? chosen[i] : i) - top);
    const auto share = [&](int64_t i) { return exp(logit(i) - top) / static_cast<T>(sum); };
    T mean = 0;
    for (int64_t j = 0; j < p.k; ++j) {
      if (gradient) {
        mean += share(chosen[j]) * weights.get<T>(token * p.k + j);
      } else {
        weights.set(token * p.k + j, share(chosen[j]));
      }
    }
    if (!gradient) return;
    for (int64_t i = 0; i < n; ++i)
      gradient.set(token * n + i, p.renormalize ? 0 : -mean * share(i));
    for (int64_t j = 0; j < p.k; ++j) {
      gradient.set(token * n + chosen[j],
                   share(chosen[j]) * (weights.get<T>(token * p.k + j) - mean));
    }
  }
};

/// A counting sort, in which a thread takes one expert in one chunk of the positions.
struct SortByExpert {
  static constexpr int64_t kChunk = 256;
  enum class Step : uint8_t { count, sum_chunks, sum_experts, place };

  Step step;
  const int32_t* experts;
  int64_t positions;
  int64_t n;
  Divisor chunks;
  int32_t* counts;  ///< for each expert and chunk; later those of the expert's earlier chunks
  int32_t* ends;
  int32_t* order;

  __device__ void operator()(int64_t task) const {
    if (step == Step::sum_experts) {
      for (int64_t i = 1; i < n; ++i) ends[i] += ends[i - 1];
    } else if (step == Step::sum_chunks) {
      int32_t sum = 0;
      for (int64_t i = task * chunks.value(); i < (task + 1) * chunks.value(); ++i)
        sum += std::exchange(counts[i], sum);
      ends[task] = sum;
    } else {
      const auto [expert, chunk] = chunks.split(task);
      int32_t at = step == Step::count ? 0 : counts[task] + (expert > 0 ? ends[expert - 1] : 0);
      for (int64_t i = chunk * kChunk; i < min((chunk + 1) * kChunk, positions); ++i) {
        if (experts[i] != expert) continue;
        if (step == Step::place) order[at] = static_cast<int32_t>(i);
        ++at;
      }
      if (step == Step::count) counts[task] = at;
    }
  }
};

void sort_by_expert(Call& call) {
  using enum SortByExpert::Step;
  const int64_t n = call.out[kEnds].size();
  const int64_t positions = call.out[kOrder].size();
  const Divisor chunks = ceil_div(positions, SortByExpert::kChunk);
  const int64_t tasks = n * chunks.value();
  auto* counts = call.scratch<int32_t>(tasks);
  for (const auto& [step, threads] :
       {std::pair(count, tasks), {sum_chunks, n}, {sum_experts, 1}, {place, tasks}}) {
    for_each(call, threads,
             SortByExpert{step, call.out[kExperts].as<int32_t>(), positions, n, chunks, counts,
                          call.out[kEnds].as<int32_t>(), call.out[kOrder].as<int32_t>()});
  }
}

void moe_route(Call& call) {
  const Shape& shape = call.in[0].shape;
  with_computed(call.dtype(), [&]<class T>(T) {
    for_each(
        call, shape[0],
        Route<T>{call.params<Settings>(), shape[1], call.in[0], call.out[kExperts].as<int32_t>(),
                 call.is_backward ? call.out_grad[0] : call.out[kWeights],
                 call.is_backward ? call.in_grad[0] : Tensor(),
                 make_alarm("the experts of moe_route hold a number that is no expert")});
  });
  if (!call.is_backward) sort_by_expert(call);
  call.impl = "cuda:route";
}

}  // namespace

OPPERF_GPU_OPERATORS(registry) {
  attach(registry, "grouped_mm", grouped_mm, grouped_mm);
  attach(registry, "moe_route", moe_route, moe_route);
}

}  // namespace opperf::gpu
