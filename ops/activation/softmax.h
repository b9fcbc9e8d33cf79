// softmax, log_softmax and softmin.
#pragma once

#include <optional>

#include "runtime/operator.h"

namespace opperf {

struct SoftmaxParams {
  int64_t axis = -1;
  std::optional<double> temperature;
  std::optional<DType> dtype;
  bool use_length = false;

  static void describe(Fields<SoftmaxParams>& f) {
    f.add("axis", &SoftmaxParams::axis, "The axis to normalise along.").timed({"-1", "0"});
    f.add("temperature", &SoftmaxParams::temperature, "Divides the data first; None for 1.");
    f.add("dtype", &SoftmaxParams::dtype, "The floating dtype of the result; None for the data's.");
    f.add("use_length", &SoftmaxParams::use_length,
          "Takes the length input, and gives 0 beyond each length. Only softmax has it.");
  }
};

/// Throws unless the data can be divided by it.
void require_temperature(std::optional<double> temperature);

/// The kernels, cost and accuracy that every form declares alike. Each kernel serves both passes,
/// and the gradient reads the output and a second input, if there is one.
Op softmax_form(const char* name, const char* help, bool is_log, const Kernel& kernel,
                const Kernel& terms);

/// One call of any of the three: the softmax of `scale` times the data, or its logarithm.
struct Softmax {
  int axis;
  double scale;
  bool is_log;
  /// For each line along the axis, the number of elements that count; null for all.
  const int64_t* lengths;
};

struct MaskedSoftmaxParams {
  int64_t axis = -1;
  std::optional<double> temperature;
  bool normalize = true;

  static void describe(Fields<MaskedSoftmaxParams>& f) {
    using P = MaskedSoftmaxParams;
    f.add("axis", &P::axis, "The axis to normalise along.");
    f.add("temperature", &P::temperature, "Divides the data first; None for 1.");
    f.add("normalize", &P::normalize,
          "A hint that false allows to skip subtracting the maximum. It is always subtracted.");
  }

  Softmax softmax(const Call& call, bool is_log) const {
    return {call.in[0].shape.axis(axis), 1 / temperature.value_or(1), is_log, nullptr};
  }
};

/// Of SoftmaxActivation.
struct ActivationModeParams {
  enum class Mode : uint8_t { instance, channel };
  Mode mode = Mode::instance;

  static void describe(Fields<ActivationModeParams>& f) {
    f.choice("mode", &ActivationModeParams::mode, {"instance", "channel"},
             "Normalises along the last axis, or along axis 1.");
  }

  int axis(const Shape& shape) const { return shape.axis(mode == Mode::channel ? 1 : -1); }
};

// The versions of the kernel that `mapping_kernel` picks among. Each serves both passes.
void softmax_plain(Call& call, const Softmax& softmax);
bool softmax_tuned(Call& call, const Softmax& softmax);
/// See `OpDef::terms`.
void softmax_terms(Call& call, const Softmax& softmax);

}  // namespace opperf
