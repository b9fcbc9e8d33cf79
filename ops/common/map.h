// Elementwise work, described in a way that either device can run.
//
// An expression is a `fn::Formula` with `kUses` and `apply(a, b, c)`. A device class (`Cpu` or
// `Gpu`) turns an expression and its operands into a job, and runs lists of jobs. The elementwise
// families are templates over that class, so one declaration serves both devices.
#pragma once

#include <array>

#include "ops/common/formula.h"
#include "runtime/call.h"

namespace opperf {

/// A tensor that broadcasts to the job's output, or a constant.
struct Operand {
  const Tensor* tensor = nullptr;
  double constant = 0;

  Operand() = default;
  Operand(const Tensor& source) : tensor(&source) {}
  Operand(double value) : constant(value) {}
};

inline constexpr int kMaxOperands = 3;
using Operands = std::array<Operand, kMaxOperands>;

/// A job whose output is null is skipped. The output may be one of the operands.
template <class Code>
struct MapJob {
  const Code* code;
  unsigned uses;
  const Tensor* out;
  Operands operands;

  bool reads(int operand) const { return ((uses >> operand) & 1U) != 0; }
};

/// The type that a job computes in: float32, float64 or int64.
template <class Code>
DType compute_dtype(const MapJob<Code>& job, bool on_integers) {
  bool all_narrow = true;
  bool all_integers = true;
  const auto note = [&](DType dtype) {
    all_narrow = all_narrow && (dtype == DType::float32 || is_half(dtype));
    all_integers = all_integers && !is_floating(dtype);
  };
  note(job.out->dtype);
  for (int i = 0; i < kMaxOperands; ++i) {
    if (job.reads(i) && job.operands[i].tensor != nullptr) note(job.operands[i].tensor->dtype);
  }
  if (all_narrow) return DType::float32;
  return all_integers && on_integers ? DType::int64 : DType::float64;
}

/// The expression that gives its first operand.
struct FirstOperand : fn::Formula {
  static constexpr unsigned kUses = fn::kFirst;
  static constexpr bool kOnIntegers = true;
  template <class T>
  OPPERF_HD static T apply(T a, T /*b*/, T /*c*/) {
    return a;
  }
};

/// Runs a single job on the device class `On`.
template <class On, class Expression>
void map(Call& call, const Tensor& out, const Operands& operands) {
  const auto job = On::template job<Expression>(out, operands);
  On::run(call, {&job, 1});
}

/// The dtype for partial results on the way to a result of `dtype`.
inline DType accumulator_dtype(DType dtype) { return is_half(dtype) ? DType::float32 : dtype; }

}  // namespace opperf
