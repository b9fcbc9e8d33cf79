// A GPU as a device class for the elementwise families; see ops/common/map.h.
#pragma once

#include <algorithm>
#include <span>

#include "ops/cuda/threads.h"
#include "runtime/registry.h"

namespace opperf::gpu {

/// `Launcher::launch<Body>(call, arguments, items)` runs a body on enough threads for `items`
/// items.
template <class Launcher>
class Maps {
 public:
  struct Code {
    void (*launch)(Call&, const MapJob<Code>&);
  };
  using Job = MapJob<Code>;

  explicit Maps(Registry& registry) : registry_(registry) {}
  void add(Op op) const { Launcher::add(registry_, std::move(op)); }

  template <class Expression>
  static Job job(const Tensor& out, const Operands& operands) {
    static constexpr Code kCode = {&launch<Expression>};
    return {&kCode, Expression::kUses, &out, operands};
  }

  static void run(Call& call, std::span<const Job> jobs) {
    for (const Job& job : jobs) {
      if (*job.out) job.code->launch(call, job);
    }
  }
  static void copy(Call& call, const Tensor& from, const Tensor& to) {
    map<Maps, FirstOperand>(call, to, {from});
  }
  static void zero(Call& call, const Tensor& tensor) {
    map<Maps, FirstOperand>(call, tensor, {0.0});
  }

  static void sum_to(Call& call, const Tensor& from, const Tensor& to) {
    if (from.size() == 0) return zero(call, to);
    // Few outputs would leave most of the GPU idle, so their terms are shared out, and summed
    // again.
    constexpr int64_t kEnoughThreads = int64_t{1} << 18;
    constexpr int64_t kLeastTerms = 32;
    const int64_t outputs = to.size();
    const int64_t terms = from.size() / outputs;
    const int64_t shares =
        std::max<int64_t>(1, std::min(kEnoughThreads / outputs, terms / kLeastTerms));
    const Tensor sums = shares == 1 ? to : call.scratch({{shares, outputs}, DType::float64});
    Launcher::template launch<PartialSums>(call,
                                           {{from.data, from.dtype},
                                            {sums.data, sums.dtype},
                                            Strides::kept(to.shape, from.shape),
                                            Strides::stretched(to.shape, from.shape),
                                            outputs,
                                            terms,
                                            shares,
                                            from.size() <= Launcher::kNarrowLimit},
                                           outputs * shares);
    call.impl = "cuda:sum";
    if (shares > 1) sum_to(call, sums, {{{outputs}, to.dtype}, to.data});
  }

 private:
  static MapArguments arguments_for(const Job& job) {
    const int64_t count = job.out->size();
    MapArguments arguments{.out = {job.out->data, job.out->dtype},
                           .count = count,
                           .narrow = count <= Launcher::kNarrowLimit};
    for (int k = 0; k < kMaxOperands; ++k) {
      const Tensor* tensor = job.operands[k].tensor;
      arguments.in[k].constant = job.operands[k].constant;
      if (!job.reads(k) || tensor == nullptr) continue;
      arguments.in[k].elements = {tensor->data, tensor->dtype};
      arguments.in[k].strides = Strides::broadcast(tensor->shape, job.out->shape);
    }
    return arguments;
  }

  static bool can_pack(const Job& job) {
    const auto fits = [&](const Tensor& tensor) {
      return tensor.dtype == job.out->dtype && tensor.size() == job.out->size() &&
             reinterpret_cast<uintptr_t>(tensor.data) % 16 == 0;
    };
    bool packs = is_floating(job.out->dtype) && fits(*job.out);
    for (int k = 0; k < kMaxOperands; ++k) {
      const Tensor* tensor = job.operands[k].tensor;
      packs = packs && (!job.reads(k) || tensor == nullptr || fits(*tensor));
    }
    return packs;
  }

  template <class Expression>
  static void launch(Call& call, const Job& job) {
    const MapArguments arguments = arguments_for(job);
    const DType dtype = job.out->dtype;
    if (can_pack(job)) {
      call.impl = "cuda:map";
      const int64_t packs = (job.out->bytes() + 15) / 16;
      if (dtype == DType::float32) start<PackedMap<Expression, float>>(call, arguments, packs);
      if (dtype == DType::float64) start<PackedMap<Expression, double>>(call, arguments, packs);
      if (dtype == DType::float16) start<PackedMap<Expression, Float16>>(call, arguments, packs);
      if (dtype == DType::bfloat16) start<PackedMap<Expression, BFloat16>>(call, arguments, packs);
      return;
    }
    call.impl = "cuda:broadcast";
    const DType compute = compute_dtype(job, Expression::kOnIntegers);
    if (compute == DType::float32)
      start<StridedMap<Expression, float>>(call, arguments, arguments.count);
    if (compute == DType::float64)
      start<StridedMap<Expression, double>>(call, arguments, arguments.count);
    if constexpr (Expression::kOnIntegers) {
      if (compute == DType::int64)
        start<StridedMap<Expression, int64_t>>(call, arguments, arguments.count);
    }
  }

  template <class Body>
  static void start(Call& call, const MapArguments& arguments, int64_t items) {
    Launcher::template launch<Body>(call, arguments, items);
  }

  Registry& registry_;
};

}  // namespace opperf::gpu
