// What the kernels of the sequence operators share between devices.
#pragma once

#include "runtime/call.h"
#include "runtime/portable.h"
#include "runtime/scalar.h"

namespace opperf::sequence {

struct SequenceParams {
  bool use_sequence_length = false;
  Scalar value;
  int64_t axis = 0;

  template <class P>
  static void describe(Fields<P>& f) {
    f.add("use_sequence_length", &SequenceParams::use_sequence_length,
          "Take the lengths as a second input. Without it every sequence fills the time axis.")
        .timed({"true"});
    if constexpr (!std::is_same_v<P, SequenceParams>) {
      f.add("value", &SequenceParams::value, "What the steps beyond a sequence's length become.");
    }
    f.add("axis", &SequenceParams::axis,
          "The time axis. The other of the first two axes is the batch.")
        .at_least(0)
        .at_most(1);
  }
};

/// The same, with `value`.
struct MaskParams : SequenceParams {};

/// In place of a step to copy: the target gets a constant.
inline constexpr int64_t kNoStep = -1;

/// The first two axes of a tensor, which may lack the time axis and then has one step.
struct Layout {
  int64_t steps;
  int64_t batch;
  bool is_time_major;

  static Layout of(const Shape& data, int64_t axis) {
    return {data[axis == 0 ? 0 : 1], data[axis == 0 ? 1 : 0], axis == 0};
  }

  OPPERF_HD int64_t row(int64_t step, int64_t sequence) const {
    return is_time_major ? step * batch + sequence : sequence * steps + step;
  }
};

enum class Move : uint8_t { last, last_gradient, mask, reverse };

/// The step of the source that a step of the target is a copy of.
OPPERF_HD int64_t source_step(Move move, int64_t step, int64_t length) {
  if (move == Move::last) return length - 1;
  if (move == Move::last_gradient) return step == length - 1 ? 0 : kNoStep;
  if (move == Move::mask) return step < length ? step : kNoStep;
  return step < length ? length - 1 - step : step;
}

OPPERF_HD int64_t shortest_length(Move move) {
  return move == Move::last || move == Move::last_gradient ? 1 : 0;
}

/// Fractions are cut off. Only a mask may be longer than the time axis.
OPPERF_HD bool is_valid_length(Move move, double length, double steps) {
  return length >= static_cast<double>(shortest_length(move)) &&
         (move == Move::mask || length < steps + 1);
}

inline const Tensor& source_of(const Call& call) {
  return call.is_backward ? call.out_grad[0] : call.in[0];
}
inline const Tensor& target_of(const Call& call) {
  return call.is_backward ? call.in_grad[0] : call.out[0];
}

}  // namespace opperf::sequence
