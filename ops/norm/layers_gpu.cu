// Each normalisation layer in the terms of normalize_gpu.h.
#include "ops/common/groups.h"
#include "ops/common/rebound.h"
#include "ops/cuda/map_gpu.h"
#include "ops/cuda/module.h"
#include "ops/cuda/tensors.h"
#include "ops/norm/batch_norm.h"
#include "ops/norm/group_norm.h"
#include "ops/norm/l2_normalization.h"
#include "ops/norm/layer_norm.h"
#include "ops/norm/normalize_gpu.h"
#include "ops/transformer/rms_norm.h"

namespace opperf::gpu {
namespace {

void run(Call& call, const NormLayer& layer) {
  call.is_backward ? normalize_backward(call, layer) : normalize(call, layer);
}

/// For the inputs data, gamma and beta, and the outputs result, mean and spread.
NormLayer affine_layer(const Call& call, const Shape& shape, const Shape& kept, double eps) {
  return {.shape = shape,
          .kept = kept,
          .statistics = {.eps = eps, .mean = call.out[1], .spread = call.out[2]},
          .gamma = call.in[1],
          .beta = call.is_backward ? Tensor() : call.in[2],
          .gamma_gradient = call.is_backward ? call.in_grad[1] : Tensor(),
          .beta_gradient = call.is_backward ? call.in_grad[2] : Tensor()};
}

void run_layer_norm(Call& call) {
  run(call, affine_layer(call, call.in[0].shape, call.out[layer_norm::kMean].shape,
                         call.params<layer_norm::Settings>().eps));
}

template <class P>
void run_group_norm(Call& call) {
  const group_norm::Grouping grouping(call);
  NormLayer layer = affine_layer(call, grouping.shape, grouping.kept, call.params<P>().eps);
  layer.period = grouping.groups;
  run(call, layer);
}

template <class P>
void run_batch_norm(Call& call) {
  using namespace batch_norm;
  const Settings& p = call.params<P>();
  if (run_with_cudnn(call, p)) return;
  const Shape& shape = call.in[kData].shape;
  const int axis = shape.axis(p.axis);
  NormLayer layer = affine_layer(call, shape, collapse_other_axes(shape, axis), p.eps);
  layer.period = shape[axis];
  Statistics& statistics = layer.statistics;
  statistics.kind =
      p.returns_variance ? Statistics::Spread::variance : Statistics::Spread::inverse_std;
  statistics.moving_mean = call.in[kMovingMean];
  statistics.moving_variance = call.in[kMovingVar];
  statistics.momentum = p.momentum;
  statistics.is_fixed = !p.uses_batch_statistics(call);
  if (p.fix_gamma) {
    zero(call, layer.gamma_gradient);
    layer.gamma = layer.gamma_gradient = {};
  }
  run(call, layer);
}

void run_l2_normalization(Call& call) {
  const Tensor& norm = call.out[1];
  run(call, {.shape = call.in[0].shape,
             .kept = norm.shape,
             .statistics = {.eps = call.params<L2Params>().eps,
                            .is_centered = false,
                            .is_averaged = false,
                            .spread = norm}});
}

struct Sum : fn::Formula {
  static constexpr unsigned kUses = fn::kFirst | fn::kSecond;
  template <class T>
  OPPERF_HD static T apply(T a, T b, T /*unused*/) {
    return a + b;
  }
};

void run_rms_norm(Call& call) {
  const rms_norm::Rows rows(call);
  if (rows.is_fused && !call.is_backward)
    map<Gpu, Sum>(call, rows.values, {call.in[0], call.in[1]});
  const Rebound rebound(call);
  call.in = {&rows.values, 1};
  call.in_grad = {&rows.gradient, 1};
  run(call, {.shape = {rows.count, rows.width},
             .kept = {rows.count, 1},
             .statistics = {.eps = rows.eps, .is_centered = false},
             .gamma = rows.weight,
             .gamma_gradient = rows.weight_gradient});
  if (!rows.is_fused || !rows.gradient) return;
  const std::string impl = call.impl;
  map<Gpu, Sum>(call, rows.gradient, {rows.gradient, call.out_grad[1]});
  copy(call, rows.gradient, rows.twin);
  call.impl = impl;
}

}  // namespace

OPPERF_GPU_OPERATORS(registry) {
  const auto add = [&](const char* name, const Kernel& both) {
    attach(registry, name, both, both);
  };
  add("LayerNorm", run_layer_norm);
  add("GroupNorm", run_group_norm<group_norm::GroupNormParams>);
  add("InstanceNorm", run_group_norm<group_norm::InstanceNormParams>);
  add("BatchNorm", run_batch_norm<batch_norm::Settings>);
  add("CuDNNBatchNorm", run_batch_norm<batch_norm::Settings>);
  add("BatchNorm_v1", run_batch_norm<batch_norm::FirstSettings>);
  add("L2Normalization", run_l2_normalization);
  add("rms_norm", run_rms_norm);
  add("fused_add_rms_norm", run_rms_norm);
}

}  // namespace opperf::gpu
