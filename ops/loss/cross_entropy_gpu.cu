#include "ops/cuda/reduce.h"
#include "ops/cuda/tensors.h"
#include "ops/loss/classes_gpu.h"
#include "ops/loss/cross_entropy.h"

namespace opperf::gpu::classes {
namespace {

using Reduction = CrossEntropy::Reduction;

struct Rows {
  CrossEntropy p;
  Elements scores;
  int64_t classes;
  WholeNumbers labels;
  const LogSum* norms;
  const double* score_sums;  ///< only with smoothing

  __device__ bool counts(int64_t label) const {
    if (p.ignore_index && label == *p.ignore_index) return false;
    const bool is_class = label >= 0 && label < classes;
    if (!is_class) labels.alarm.raise();
    return is_class;
  }

  __device__ double loss(int64_t row) const {
    const int64_t label = labels[row];
    if (!counts(label)) return 0;
    return p.loss(norms[row], scores.get<double>(row * classes + label),
                  score_sums != nullptr ? score_sums[row] / static_cast<double>(classes) : 0);
  }
};

/// Writes the total loss or, if `divisor` is given, what that is divided by.
struct Total {
  using State = std::array<double, 2>;
  Rows rows;
  Elements out;
  double* divisor;

  __device__ State identity() const { return {}; }
  __device__ State add(State sums, const std::array<double, 1>&, Place place) const {
    return merge(sums, {divisor != nullptr ? 0 : rows.loss(place.member),
                        rows.counts(rows.labels[place.member]) ? 1.0 : 0.0});
  }
  __device__ State merge(State a, State b) const { return {a[0] + b[0], a[1] + b[1]}; }
  __device__ void finish(int64_t, State sums) const {
    const double count = rows.p.reduction == Reduction::mean ? sums[1] : 1;
    divisor != nullptr ? void(*divisor = count) : out.set(0, sums[0] / count);
  }
};

struct EachLoss {
  Rows rows;
  Elements out;

  __device__ void operator()(int64_t row) const { out.set(row, rows.loss(row)); }
};

struct Gradient {
  Rows rows;
  Elements head;
  const double* divisor;  ///< only for a mean

  template <class T, size_t kWidth>
  __device__ void operator()(int64_t row, int64_t column,
                             std::array<std::array<T, kWidth>, 1>& x) const {
    const int64_t label = rows.labels[row];
    if (!rows.counts(label)) return void(x[0] = {});
    const LogSum norm = rows.norms[row];
    auto weight = head.get<T>(rows.p.reduction == Reduction::none ? row : 0);
    if (divisor != nullptr) weight /= static_cast<T>(*divisor);
    const auto smoothing = static_cast<T>(rows.p.label_smoothing);
    const T spread = smoothing / static_cast<T>(rows.classes);
#pragma unroll
    for (size_t i = 0; i < kWidth; ++i) {
      const T target = spread + (label == column + static_cast<int64_t>(i) ? 1 - smoothing : 0);
      x[0][i] = (probability(x[0][i], norm) - target) * weight;
    }
  }
};

void run(Call& call, const CrossEntropy& p) {
  const Tensor& scores = call.in[0];
  const int64_t count = scores.shape[0];
  Tensor sums;
  if (p.label_smoothing > 0 && !call.is_backward)
    sum_to(call, scores, sums = call.scratch({{count, 1}, DType::float64}));
  const Rows rows{p,
                  scores,
                  scores.shape[1],
                  {call.in[1], make_alarm("a label of the cross-entropy is no class")},
                  log_sums(call, scores),
                  sums.as<double>()};
  const bool is_mean = p.reduction == Reduction::mean;
  double* divisor = call.is_backward && is_mean ? call.scratch<double>(1) : nullptr;
  if (call.is_backward ? is_mean : p.reduction != Reduction::none) {
    reduce_with<Single<double>, 1>(call, {{count}, {1}}, {rows.labels.elements},
                                   Total{rows, call.out[0], divisor});
  } else if (!call.is_backward) {
    for_each(call, count, EachLoss{rows, call.out[0]});
    call.impl = "cuda:rows";
  }
  if (call.is_backward) {
    map_rows<1>(call, {scores}, call.in_grad[0], rows.classes,
                Gradient{rows, call.out_grad[0], divisor});
  }
}

}  // namespace

OPPERF_GPU_OPERATORS(registry) {
  const Kernel summed = [](Call& call) { run(call, CrossEntropy::summed()); };
  const Kernel general = [](Call& call) { run(call, call.params<CrossEntropy>()); };
  attach(registry, "softmax_cross_entropy", summed, summed);
  attach(registry, "cross_entropy", general, general);
}

}  // namespace opperf::gpu::classes
