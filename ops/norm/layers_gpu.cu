#include "ops/binary/arithmetic.h"
#include "ops/cuda/map_gpu.h"
#include "ops/cuda/module.h"
#include "ops/cuda/tensors.h"
#include "ops/norm/batch_norm.h"
#include "ops/norm/group_norm.h"
#include "ops/norm/l2_normalization.h"
#include "ops/norm/layer_norm.h"
#include "ops/transformer/rms_norm.h"

namespace opperf::gpu {
namespace {

template <class P>
void run_batch_norm(Call& call) {
  const batch_norm::Settings& p = call.params<P>();
  if (batch_norm::run_with_cudnn(call, p)) return;
  if (call.is_backward && p.fix_gamma) zero(call, call.in_grad[batch_norm::kGamma]);
  normalize(call, batch_norm::layer_of(call, p));
}

using Sum = opperf::detail::BinaryValue<fn::Add>;

void run_rms_norm(Call& call) {
  const rms_norm::Rows rows(call);
  if (rows.is_fused && !call.is_backward)
    map<Gpu, Sum>(call, rows.values, {call.in[0], call.in[1]});
  normalize(call, rows.layer());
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
  add("LayerNorm", on_layer<normalize, layer_norm::layer_of>);
  add("GroupNorm", on_layer<normalize, group_norm::layer_of<group_norm::GroupNormParams>>);
  add("InstanceNorm", on_layer<normalize, group_norm::layer_of<group_norm::InstanceNormParams>>);
  add("BatchNorm", run_batch_norm<batch_norm::Settings>);
  add("CuDNNBatchNorm", run_batch_norm<batch_norm::Settings>);
  add("BatchNorm_v1", run_batch_norm<batch_norm::FirstSettings>);
  add("L2Normalization", on_layer<normalize, l2_layer>);
  add("rms_norm", run_rms_norm);
  add("fused_add_rms_norm", run_rms_norm);
}

}  // namespace opperf::gpu
