// The optimizers on a GPU: one pass over the operands, with a pack of elements for each thread.
#include "ops/optimizer/update_gpu.h"

#include "ops/cuda/elements.h"
#include "ops/cuda/indexer.h"
#include "ops/cuda/segments.h"
#include "ops/optimizer/params.h"
#include "ops/optimizer/rules.h"

namespace opperf::gpu {
namespace {

using namespace optimizer;

/// Eight elements of a 16-bit dtype, or of the float32 states that go with it.
struct Mixed {
  using T = float;
  static constexpr int kWidth = 8;
  using Values = std::array<float, kWidth>;
  using Raw = std::array<uint4, 2>;

  __device__ static Raw fetch(Elements from, int64_t offset) {
    if (from.dtype != DType::float32) return {Packed<Float16>::fetch(from, offset)};
    return {Packed<float>::fetch(from, offset), Packed<float>::fetch(from, offset + 4)};
  }

  __device__ static Values unpack(const Raw& raw, DType dtype) {
    if (dtype == DType::float32) return same_bits<Values>(raw);
    return dtype == DType::float16 ? Packed<Float16>::unpack(raw[0])
                                   : Packed<BFloat16>::unpack(raw[0]);
  }

  __device__ static void store(Elements to, int64_t offset, const Values& x) {
    if (to.dtype == DType::float16) return Packed<Float16>::store(to, offset, x);
    if (to.dtype == DType::bfloat16) return Packed<BFloat16>::store(to, offset, x);
    Packed<float>::store(to, offset, {x[0], x[1], x[2], x[3]});
    Packed<float>::store(to, offset + 4, {x[4], x[5], x[6], x[7]});
  }
};

template <class Stored>
struct Uniform : Packed<Stored> {
  __device__ static typename Packed<Stored>::Values unpack(uint4 raw, DType /*dtype*/) {
    return Packed<Stored>::unpack(raw);
  }
};

struct Operands {
  Elements weight;
  Elements grad;
  std::array<Elements, kMaxStates> states;
  Elements out;
  bool updates_weight = false;

  Operands() = default;
  explicit Operands(const Update& u)
      : weight(u.weight),
        grad(u.grad),
        states{u.states[0], u.states[1], u.states[2]},
        out(u.out),
        updates_weight(u.updates_weight) {}

  /// Whether the access can take whole packs of them all.
  template <class Access>
  bool suit() const {
    const std::array all = {weight, grad, states[0], states[1], states[2], out};
    return std::all_of(all.begin(), all.end(), [](const Elements& x) {
      return !x ||
             (can_pack(x.dtype, 0, {x}) && (x.dtype == DType::float64) == (Access::kWidth == 2));
    });
  }
};

template <class Formula, class T, size_t... kState>
__device__ T apply(const fn::Rates& rates, T weight, T grad, T* states,
                   std::index_sequence<kState...>) {
  return Formula::apply(rates, weight, grad, states[kState]...);
}

/// Updates `count` elements from `at` on. A negative `grad_at` stands for a gradient of zeros.
template <class Formula, class Access>
__device__ void update_pack(const fn::Rates& rates, const Operands& x, int64_t at, int64_t grad_at,
                            int count) {
  using T = typename Access::T;
  using Values = typename Access::Values;
  constexpr int kStates = Formula::kStates;
  constexpr std::make_index_sequence<kStates> kEach;
  T state[kMaxStates];
  if (count < Access::kWidth) {
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
#pragma unroll
      for (int k = 0; k < kStates; ++k) state[k] = x.states[k].get<T>(at + i);
      const T grad = grad_at < 0 ? T(0) : x.grad.get<T>(grad_at + i);
      const T result = apply<Formula>(rates, x.weight.get<T>(at + i), grad, state, kEach);
#pragma unroll
      for (int k = 0; k < Formula::kWrittenStates; ++k) x.states[k].set(at + i, state[k]);
      if (x.updates_weight) x.weight.set(at + i, result);
      x.out.set(at + i, result);
    }
    return;
  }
  // All loads start before the first value is needed.
  typename Access::Raw raw[2 + kMaxStates] = {Access::fetch(x.weight, at)};
  if (grad_at >= 0) raw[1] = Access::fetch(x.grad, grad_at);
#pragma unroll
  for (int k = 0; k < kStates; ++k) raw[2 + k] = Access::fetch(x.states[k], at);
  Values values = Access::unpack(raw[0], x.weight.dtype);
  const Values grads = Access::unpack(raw[1], x.grad.dtype);
  Values states[kMaxStates];
#pragma unroll
  for (int k = 0; k < kStates; ++k) states[k] = Access::unpack(raw[2 + k], x.states[k].dtype);
#pragma unroll
  for (int i = 0; i < Access::kWidth; ++i) {
#pragma unroll
    for (int k = 0; k < kStates; ++k) state[k] = states[k][i];
    values[i] = apply<Formula>(rates, values[i], grads[i], state, kEach);
#pragma unroll
    for (int k = 0; k < kStates; ++k) states[k][i] = state[k];
  }
#pragma unroll
  for (int k = 0; k < Formula::kWrittenStates; ++k) Access::store(x.states[k], at, states[k]);
  if (x.updates_weight) Access::store(x.weight, at, values);
  Access::store(x.out, at, values);
}

/// What scales the learning rate of a LAMB step.
struct Norms {
  LambStepParams params;
  Elements weight;
  Elements direction;
};

template <class Formula, class Access>
struct UpdateOne {
  fn::Rates rates;
  Operands operands;
  UpdatedRows rows;
  int lanes;  ///< the elements of a thread
  Divisor threads_per_row;
  Norms norms;

  __device__ void operator()(int64_t i) const {
    const auto [row, pack] = threads_per_row.split(i);
    const int64_t column = pack * lanes;
    const int64_t target = rows.targets != nullptr ? rows.targets[row] : row;
    const int64_t entry = rows.entries != nullptr ? rows.entries[row] : row;
    fn::Rates own = rates;
    if constexpr (std::is_same_v<Formula, fn::Descent>)
      own.lr = norms.params.rate(norms.weight.get<double>(0), norms.direction.get<double>(0));
    update_pack<Formula, Access>(own, operands, target * rows.width + column,
                                 entry < 0 ? -1 : entry * rows.width + column,
                                 static_cast<int>(min(int64_t{lanes}, rows.width - column)));
  }
};

template <class Visitor>
void with_pack(DType dtype, const Visitor& visitor) {
  if (is_half(dtype)) return visitor(Mixed{});
  dtype == DType::float64 ? visitor(Uniform<double>{}) : visitor(Uniform<float>{});
}

void update_one(Call& call, const Update& update, const UpdatedRows& rows,
                const Norms& norms = {}) {
  const Operands operands(update);
  with_pack(call.dtype(), [&]<class Access>(Access) {
    const bool is_dense = rows.targets == nullptr && rows.entries == nullptr;
    const bool packs = operands.suit<Access>() && (is_dense || rows.width % Access::kWidth == 0);
    const int lanes = packs ? Access::kWidth : 1;
    const int64_t threads = ceil_div(rows.width, lanes);
    fn::visit_rule(update.step.rule, [&]<class Formula>(Formula) {
      for_each(call, rows.count * threads,
               UpdateOne<Formula, Access>{fn::Rates(update.step), operands, rows, lanes, threads,
                                          norms});
    });
  });
  call.impl = "cuda:fused";
}

void run_step(Call& call, const Step& step, std::span<const Tensor> inputs,
              const Norms& norms = {}) {
  update_one(call, make_update(call, step, inputs, call.out[0]), {1, call.out[0].size()}, norms);
}

template <class P>
void step(Call& call) {
  run_step(call, call.params<P>(), call.in);
}

void lamb_direction(Call& call) {
  run_step(call, call.params<LambDirectionParams>().step(), call.in);
}

void lamb_step(Call& call) {
  const auto& p = call.params<LambStepParams>();
  const std::array<Tensor, 3> inputs = {call.in[0], call.in[1], call.in.back()};
  run_step(call, p, std::span(inputs).first(call.in.size() - 2), {p, call.in[2], call.in[3]});
}

/// One of many weights, which share their dtypes.
struct Member {
  void* weight;
  void* grad;
  void* momentum;
  void* out;
  int64_t size;
  double lr;
  double wd;
};

template <class Formula, class Access>
struct UpdateMany {
  fn::Rates rates;
  Operands like;
  int lanes;
  Elements lrs;  ///< null unless the rates are inputs
  Elements wds;
  Segments<Member> members;

  __device__ void operator()() const {
    const int which = members.find();
    const Member& member = members.items[which];
    const int64_t at = ((blockIdx.x - members.starts[which]) * kBlockThreads + threadIdx.x) * lanes;
    if (at >= member.size) return;
    fn::Rates own = rates;
    own.lr = lrs ? lrs.get<double>(members.first + which) : member.lr;
    own.wd = wds ? wds.get<double>(members.first + which) : member.wd;
    Operands x = like;
    x.weight.data = member.weight;
    x.grad.data = member.grad;
    x.states[0].data = member.momentum;
    x.out.data = member.out;
    update_pack<Formula, Access>(own, x, at, at,
                                 static_cast<int>(min(int64_t{lanes}, member.size - at)));
  }
};

template <class Formula>
void update_many(Call& call, const MultiStep& step, bool is_preloaded) {
  const size_t group = (call.in.size() - (is_preloaded ? 2 : 0)) / call.out.size();
  const Elements lrs = is_preloaded ? call.in[call.in.size() - 2] : Tensor();
  const Elements wds = is_preloaded ? call.in.back() : Tensor();
  with_pack(call.dtype(), [&]<class Access>(Access) {
    std::vector<Member> members;
    Operands x;
    int lanes = Access::kWidth;
    for (size_t i = 0; i < call.out.size(); ++i) {
      x = Operands(make_update(call, step, call.in.subspan(i * group, group), call.out[i]));
      if (!x.suit<Access>()) lanes = 1;
      members.push_back({x.weight.data, x.grad.data, x.states[0].data, x.out.data,
                         call.out[i].size(), is_preloaded ? 0 : step.lrs[i],
                         is_preloaded ? 0 : step.wds[i]});
    }
    for_segments(
        members, [&](const Member& member) { return ceil_div(member.size, lanes * kBlockThreads); },
        [&](const Segments<Member>& table) {
          launch(call, {table.blocks()},
                 UpdateMany<Formula, Access>{fn::Rates(step), x, lanes, lrs, wds, table});
        });
  });
  call.impl = "cuda:fused";
}

template <bool kPreloaded>
void attach_many(Registry& registry, const std::string& prefix) {
  attach(registry, prefix + "sgd_update", [](Call& call) {
    update_many<fn::Sgd>(call, call.params<MultiParams<Rule::sgd, kPreloaded>>(), kPreloaded);
  });
  attach(registry, prefix + "sgd_mom_update", [](Call& call) {
    update_many<fn::SgdMomentum>(call, call.params<MultiParams<Rule::sgd_momentum, kPreloaded>>(),
                                 kPreloaded);
  });
}

}  // namespace

void update_rows(Call& call, const Update& update, const UpdatedRows& rows) {
  update_one(call, update, rows);
}

OPPERF_GPU_OPERATORS(registry) {
  for (const std::string prefix : {"", "mp_"}) {
    attach(registry, prefix + "sgd_update", step<SgdParams>);
    attach(registry, prefix + "sgd_mom_update", step<SgdMomentumParams>);
    attach(registry, prefix + "adamw_update", step<AdamWParams>);
    attach(registry, prefix + "nag_mom_update", step<DescentParams<Rule::nesterov>>);
    attach(registry, prefix + "lamb_update_phase1", lamb_direction);
    attach(registry, prefix + "lamb_update_phase2", lamb_step);
    attach_many<false>(registry, "multi_" + prefix);
    attach_many<true>(registry, "preloaded_multi_" + prefix);
  }
  attach(registry, "adam_update", step<AdamParams>);
  attach(registry, "rmsprop_update", step<RmsPropParams<Rule::rmsprop>>);
  attach(registry, "rmspropalex_update", step<RmsPropParams<Rule::centered_rmsprop>>);
  attach(registry, "ftrl_update", step<FtrlParams>);
  attach(registry, "ftml_update", step<FtmlParams>);
  attach(registry, "signsgd_update", step<DescentParams<Rule::sign_sgd>>);
  attach(registry, "signum_update", step<DescentParams<Rule::signum>>);
  attach(registry, "multi_lars", step<LarsParams>);
}

}  // namespace opperf::gpu
