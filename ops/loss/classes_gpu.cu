// SoftmaxOutput, SVMOutput and IdentityAttachKLSparseReg on a GPU.
#include "ops/loss/classes_gpu.h"

#include "ops/activation/softmax_gpu.h"
#include "ops/common/rebound.h"
#include "ops/cuda/reduce.h"
#include "ops/cuda/tensors.h"
#include "ops/loss/penalties.h"
#include "ops/loss/softmax_output.h"

namespace opperf::gpu::classes {
namespace {

/// Keeps the sum relative to the largest score so far, so that the scores are read once.
template <class T>
struct SumPowers {
  struct State {
    T top;
    double sum;
  };

  LogSum* norms;

  __device__ State identity() const { return {std::numeric_limits<T>::lowest(), 0}; }
  __device__ State add(State state, const std::array<T, 1>& x, Place) const {
    return merge(state, {x[0], 1});
  }
  __device__ State merge(State a, State b) const {
    const T factor = exp(-abs(a.top - b.top));
    return b.top > a.top ? State{b.top, a.sum * factor + b.sum}
                         : State{a.top, b.sum * factor + a.sum};
  }
  __device__ void finish(int64_t row, State state) const {
    norms[row] = {state.top, state.sum == 0 || isinf(state.top) ? NAN : log(state.sum)};
  }
};

/// Reduces the labels to one number: `term(label, position)` of each, and `finish` of their sum.
template <class Total>
struct SumOverLabels {
  using State = double;
  Total total;
  WholeNumbers labels;

  __device__ State identity() const { return 0; }
  __device__ State add(State sum, const std::array<double, 1>&, Place place) const {
    return sum + total.term(labels[place.member], place.member);
  }
  __device__ State merge(State a, State b) const { return a + b; }
  __device__ void finish(int64_t, State sum) const { total.finish(sum); }
};

template <class Total>
void sum_over_labels(Call& call, const WholeNumbers& labels, const Total& total) {
  reduce_with<Single<double>, 1>(call, {{call.in[1].size()}, {1}}, {labels.elements},
                                 SumOverLabels<Total>{total, labels});
}

struct ScaleForValid {
  SoftmaxTargets targets;
  double* scale;

  __device__ double term(int64_t label, int64_t) const { return label != targets.invalid; }
  __device__ void finish(double count) const {
    *scale = targets.scale_for(static_cast<int64_t>(count));
  }
};

/// Of the probabilities, the output's gradient and soft labels. A row runs along the classes if
/// they are the last axis, and otherwise across the samples for one class.
struct OutputGradient {
  SoftmaxTargets targets;
  WholeNumbers labels;
  Divisor classes;
  bool is_weighted;
  const double* counted_scale;

  template <class T, size_t kWidth>
  __device__ void operator()(int64_t row, int64_t column,
                             std::array<std::array<T, kWidth>, 3>& x) const {
    const auto scale = static_cast<T>(targets.counts_valid ? *counted_scale : targets.scale);
    const bool is_along = targets.view.inner == 1;
    const auto [sample, own_class] = classes.split(row);
    int64_t label = is_along && !targets.is_soft ? labels[row] : 0;
#pragma unroll
    for (size_t i = 0; i < kWidth; ++i) {
      const int64_t position = column + static_cast<int64_t>(i);
      T target = x[2][i];
      if (!targets.is_soft) {
        if (!is_along) label = labels[sample * targets.view.inner + position];
        const bool is_right = label == (is_along ? position : own_class);
        target = is_right ? static_cast<T>(targets.on) : static_cast<T>(targets.off);
      }
      const T factor = is_weighted ? scale * x[1][i] : scale;
      x[0][i] = targets.ignored && label == *targets.ignored ? 0 : (x[0][i] - target) * factor;
    }
  }
};

void output_forward(Call& call) {
  const AroundAxis view = output_classes(call.params(), call.in[0].shape);
  const Tensor data = {{{view.outer, view.extent, view.inner}, call.dtype()}, call.in[0].data};
  const Rebound rebound(call);
  call.in = std::span(&data, 1);
  run_softmax(call, {.axis = 1, .scale = 1, .is_log = false, .lengths = nullptr});
}

void output_backward(Call& call) {
  const SoftmaxTargets targets(call);
  const WholeNumbers labels{call.in[1], make_alarm("the label of SoftmaxOutput holds a NaN")};
  double* scale = nullptr;
  if (targets.counts_valid) {
    scale = call.scratch<double>(1);
    sum_over_labels(call, labels, ScaleForValid{targets, scale});
  }
  const bool is_weighted = call.params<SoftmaxOutputParams>().out_grad;
  const Tensor none;
  const AroundAxis& view = targets.view;
  map_rows<3>(
      call,
      {call.out[0], is_weighted ? call.out_grad[0] : none, targets.is_soft ? call.in[1] : none},
      call.in_grad[0], view.inner == 1 ? view.extent : view.inner,
      OutputGradient{targets, labels, view.extent, is_weighted, scale});
}

struct SvmGradient {
  std::pair<HingeSlope<float>, HingeSlope<double>> slopes;
  WholeNumbers labels;

  template <class T, size_t kWidth>
  __device__ void operator()(int64_t row, int64_t column,
                             std::array<std::array<T, kWidth>, 1>& x) const {
    const auto& slope = std::get<HingeSlope<T>>(slopes);
    const int64_t label = labels[row];
#pragma unroll
    for (size_t i = 0; i < kWidth; ++i) {
      const T sign = label == column + static_cast<int64_t>(i) ? -1 : 1;
      x[0][i] = sign * slope(sign * x[0][i]);
    }
  }
};

void copy_data(Call& call) { copy(call, call.in[0], call.out[0]); }

void svm_backward(Call& call) {
  map_rows<1>(call, {call.in[0]}, call.in_grad[0], call.in[0].shape.back(),
              SvmGradient{{HingeSlope<float>(call), HingeSlope<double>(call)},
                          {call.in[1], make_alarm("the label of SVMOutput holds a NaN")}});
}

struct TrackAverage {
  SparsenessParams params;
  const double* sums;
  double rows;
  Elements moving;
  Elements average;
  bool is_training;

  __device__ void operator()(int64_t unit) const {
    const double next = params.next_average(moving.get<double>(unit), sums[unit], rows);
    average.set(unit, next);
    if (is_training) moving.set(unit, next);
  }
};

void sparseness_forward(Call& call) {
  const Tensor sums = call.scratch({call.out[1].shape, DType::float64});
  sum_to(call, call.in[0], sums);
  for_each(call, sums.size(),
           TrackAverage{call.params<SparsenessParams>(), sums.as<double>(),
                        static_cast<double>(call.in[0].shape[0]), call.in[1], call.out[1],
                        call.is_training});
  copy_data(call);
  call.impl = "cuda:reduce";
}

/// First finds each unit's slope, and then serves `map_rows` to add it.
struct SparsenessGradient {
  SparsenessParams params;
  Elements average;
  Elements slopes;  ///< in the type that is computed in

  __device__ void operator()(int64_t unit) const {
    slopes.set(unit, params.slope(average.get<double>(unit)));
  }

  template <class T, size_t kWidth>
  __device__ void operator()(int64_t /*row*/, int64_t column,
                             std::array<std::array<T, kWidth>, 1>& x) const {
#pragma unroll
    for (size_t i = 0; i < kWidth; ++i) x[0][i] += static_cast<const T*>(slopes.data)[column + i];
  }
};

void sparseness_backward(Call& call) {
  const Tensor& average = call.out[1];
  const DType computed = is_half(call.dtype()) ? DType::float32 : call.dtype();
  const SparsenessGradient formula{call.params<SparsenessParams>(), average,
                                   call.scratch({average.shape, computed})};
  for_each(call, average.size(), formula);
  map_rows<1>(call, {call.out_grad[0]}, call.in_grad[0], average.size(), formula);
}

}  // namespace

const LogSum* log_sums(Call& call, const Tensor& scores) {
  if (!scores) return nullptr;
  const int64_t width = scores.shape.back();
  const int64_t rows = scores.size() / width;
  auto* norms = call.scratch<LogSum>(rows);
  with_access(scores.dtype, can_pack(scores.dtype, width, {scores}), [&]<class Access>(Access) {
    reduce_with<Access, 1>(call, {{rows, width}, {rows, 1}}, {scores},
                           SumPowers<typename Access::T>{norms});
  });
  return norms;
}

OPPERF_GPU_OPERATORS(registry) {
  attach(registry, "SoftmaxOutput", output_forward, output_backward);
  attach(registry, "SVMOutput", copy_data, svm_backward);
  attach(registry, "IdentityAttachKLSparseReg", sparseness_forward, sparseness_backward);
}

}  // namespace opperf::gpu::classes
