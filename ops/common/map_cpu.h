// The CPU as a device class for the elementwise families; see map.h.
#pragma once

#include "ops/common/copy.h"
#include "ops/common/map_driver.h"
#include "ops/common/map_sum.h"
#include "ops/common/simd.h"
#include "ops/common/sum_to.h"
#include "runtime/registry.h"

// Defines `map_loop` for every SIMD target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/common/map_loop-inl.h"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/map_loop-inl.h"

namespace opperf {

class Cpu {
 public:
  using Job = CpuJob;

  explicit Cpu(Registry& registry) : registry_(registry) {}
  /// The CUDA module builds the same declaration, so the operator is on the GPU too.
  void add(Op op) const { registry_.add(std::move(op.on_gpu())); }

  template <class Expression>
  static Job job(const Tensor& out, const Operands& operands) {
    static constexpr MapLoops kLoops = {&simd_loop<Expression>, &plain_loop<Expression, double>,
                                        integer_loop<Expression>(), Expression::kEffort};
    return {{&kLoops, Expression::kUses, &out, operands}};
  }

  /// The jobs of the expressions `Pair::First` and `Pair::Second`. `Pair::apply` gives both
  /// results.
  template <class Pair>
  static std::array<Job, 2> jobs(const Tensor& first, const Tensor& second,
                                 const Operands& operands) {
    std::array both = {job<typename Pair::First>(first, operands),
                       job<typename Pair::Second>(second, operands)};
    both[0].with_next = &simd_loop<Pair>;
    return both;
  }

  static void run(Call& call, std::span<const Job> jobs) { run_jobs(call, jobs); }
  static void run_and_sum(Call& call, const Shape& shape, const std::array<Job, 2>& jobs) {
    opperf::run_and_sum(call, shape, jobs);
  }
  /// Converts between any two dtypes.
  static void copy(Call& call, const Tensor& from, const Tensor& to) {
    if (to) call.impl = copy_tensor(from, to);
  }
  static void zero(Call& call, const Tensor& tensor) {
    zero_tensor(tensor);
    call.impl = "memset";
  }
  static void sum_to(Call& call, const Tensor& from, const Tensor& to) {
    opperf::sum_to(call, from, to);
  }

 private:
  template <class Expression>
  static FloatLoop simd_loop(std::optional<DType> common) {
    return OPPERF_SIMD(find_map_loop<Expression>)(common);
  }

  template <class Expression, class T>
  static void plain_loop(const void* const* in, void* out, int64_t count) {
    const std::array<const void*, kMaxOperands> from = {in[0], in[1], in[2]};
    const auto at = [&](int operand, int64_t i) {
      return ((Expression::kUses >> operand) & 1U) != 0 ? static_cast<const T*>(from[operand])[i]
                                                        : T(0);
    };
    for (int64_t i = 0; i < count; ++i) {
      static_cast<T*>(out)[i] = Expression::apply(at(0, i), at(1, i), at(2, i));
    }
  }

  template <class Expression>
  static constexpr MapLoop integer_loop() {
    if constexpr (Expression::kOnIntegers) {
      return &plain_loop<Expression, int64_t>;
    } else {
      return nullptr;
    }
  }

  Registry& registry_;
};

}  // namespace opperf
