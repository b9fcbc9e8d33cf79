#include "ops/pooling/pooling.h"

#include "ops/common/widen.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

struct PoolingParams {
  Tuple kernel;
  PoolType pool_type = PoolType::max;
  bool global_pool = false;
  bool cudnn_off = false;
  Convention pooling_convention = Convention::valid;
  Tuple stride;
  Tuple pad;
  std::optional<int64_t> p_value;
  std::optional<bool> count_include_pad;
  std::optional<Layout> layout;

  static void describe(Fields<PoolingParams>& f) {
    using P = PoolingParams;
    add_window_sizes(f, "kernel", &P::kernel, 0, "The size of the window along each spatial axis.");
    f.choice("pool_type", &P::pool_type, {"max", "avg", "sum", "lp"},
             "What a window gives. max skips NaN; lp is (sum of x^p)^(1/p).")
        .timed({"max", "avg", "sum"});
    f.add("global_pool", &P::global_pool,
          "Uses one window over all spatial axes, in place of kernel, stride and pad.");
    f.add("cudnn_off", &P::cudnn_off, "A tuning hint, with no effect.");
    f.choice("pooling_convention", &P::pooling_convention, {"valid", "full", "same"},
             "valid rounds the number of windows down and full rounds it up; same gives "
             "ceil(size / stride), and cuts the last windows short.");
    add_window_sizes(f, "stride", &P::stride, 1,
                     "The step between windows; 1 along each axis if empty.");
    add_window_sizes(f, "pad", &P::pad, 0,
                     "The padding on both sides of each axis; none if empty.");
    f.add("p_value", &P::p_value, "The power for lp: 1, 2 or 3.");
    f.add("count_include_pad", &P::count_include_pad,
          "Whether avg counts the padding in its divisor. None means true.");
    f.choice("layout", &P::layout, layout_names(),
             "The order of the axes. None puts the channels second.");
  }
};

Window window_of(const PoolingParams& p, const Shape& data) {
  if (p.global_pool) {
    const Window window = Window::whole(data, p.layout);
    if (window.in_pixels() == 0) fail("data ", data, " has no elements for global_pool to cover");
    return window;
  }
  if (p.kernel.empty()) fail("needs a kernel, or global_pool=true");
  if (std::ranges::min(p.kernel) == 0) fail("parameter kernel: 0 is below 1");
  const bool same = p.pooling_convention == Convention::same;
  if (same && !p.pad.empty() && std::ranges::max(p.pad) > 0) {
    fail("pooling_convention=same needs pad to be 0");
  }
  // MXNet takes `same` only with pad=(0,0,0), whatever the rank.
  return Window::sliding(data, p.layout, p.kernel, p.stride, {}, same ? Tuple() : p.pad,
                         p.pooling_convention);
}

PoolType type_of(const PoolingParams& p) {
  return p.pool_type == PoolType::lp && p.p_value == 1 ? PoolType::sum : p.pool_type;
}

void infer(Inference& inference) {
  const Window window = pooling_of(inference.params(), inference.shape(0)).window;
  inference.output(window.shape(window.batch, window.channels, &WindowAxis::out));
}

bool has_tuned_planes(const Pooling& pooling) {
  return (!pooling.window.channels_last || pooling.window.channels == 1) &&
         pooling.type != PoolType::lp;
}

void plain(Call& call) { pool_plain(call, pooling_of(call.params(), call.in[0].shape)); }

bool tuned(Call& call) {
  pool_tuned(call, pooling_of(call.params(), call.in[0].shape));
  return true;
}

/// Whole planes are read as they are stored.
bool on_halves(Call& call) {
  const Pooling pooling = pooling_of(call.params(), call.in[0].shape);
  return has_tuned_planes(pooling) && pooling.is_global() &&
         run_in_float32(call, tuned, {.inputs = {0}});
}

/// The gradient works each window out again from the data, which is cheaper than reading the
/// output.
Reads backward_reads(const Params& params) {
  const PoolType type = type_of(params.as<PoolingParams>());
  return type == PoolType::max || type == PoolType::lp ? Reads{.inputs = {0}} : Reads{};
}

/// One operation for each tap of each window, or `lp_count` of them for lp.
FlopCount flops(double lp_count) {
  return [lp_count](const Plan& plan) {
    const Pooling pooling = pooling_of(plan.params, plan.in[0].shape);
    auto count = static_cast<double>(plan.out[0].size());
    for (const WindowAxis& axis : pooling.window.axes) count *= static_cast<double>(axis.kernel);
    return pooling.type == PoolType::lp ? lp_count * count : count;
  };
}

}  // namespace

Pooling pooling_of(const Params& params, const Shape& data) {
  const auto& p = params.as<PoolingParams>();
  const int64_t power = p.pool_type == PoolType::lp ? p.p_value.value_or(0) : 1;
  if (power < 1 || power > 3) fail("pool_type=lp needs p_value to be 1, 2 or 3");
  return {window_of(p, data), type_of(p), static_cast<int>(power),
          p.count_include_pad.value_or(true)};
}

void pool_tuned(Call& call, const Pooling& pooling) {
  if (has_tuned_planes(pooling)) {
    if (pooling.is_global()) return pool_global(call, pooling);
    if (pool_halving(call, pooling) || pool_sliding(call, pooling)) return;
  }
  pool_plain(call, pooling);
}

OPPERF_OPERATORS(registry) {
  registry.add(
      Op("Pooling", "pooling", "Reduces each window of each channel to one value.")
          .familiar("max_pool2d")
          .familiar("avg_pool2d")
          .familiar("pool")
          .differs("The max of a window that is empty, all NaN or all -inf is -inf, and has no "
                   "gradient; MXNet gives the lowest finite value.")
          .differs("The average of an empty window is 0; MXNet gives 0 or NaN, by rank.")
          .differs("The convention same works at any rank; MXNet has it for 1-D only.")
          .params<PoolingParams>()
          .input({.name = "data", .help = "A batch with channels and 1 to 3 spatial axes."})
          .infer(infer)
          .kernel(cpu_kernel({.plain = plain, .tuned = tuned, .halves = on_halves}))
          .on_gpu()
          .gradient({.kernel = cpu_kernel({.plain = plain, .tuned = tuned, .halves = on_halves}),
                     .reads_for = backward_reads,
                     .flops = flops(3)})
          .shape_class("pooling")
          .flops(flops(2))
          .accuracy(Accuracy::summed(16), Accuracy::summed(16))
          .batched({0}));
}

}  // namespace opperf
