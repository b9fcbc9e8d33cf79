#include <algorithm>

#include "ops/rnn/rnn.h"
#include "runtime/error.h"

namespace opperf::rnn {
namespace {

int64_t gate_count(Mode mode) {
  if (mode == Mode::lstm) return 4;
  return mode == Mode::gru ? 3 : 1;
}

}  // namespace

Layout::Layout(const Settings& settings, const Shape& data)
    : mode(settings.mode),
      steps(data[0]),
      batch(data[1]),
      data_width(data[2]),
      layers(settings.num_layers),
      directions(settings.bidirectional ? 2 : 1),
      units(settings.state_size),
      state_width(settings.projection_size.value_or(units)),
      gate_width(gate_count(mode) * units),
      projects(settings.projection_size.has_value()),
      has_dropout(settings.has_dropout()) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double widest = real(std::max(gate_width, state_width));
  const double across = std::max(real(data_width) + widest, (real(steps) + 1) * real(batch));
  if (real(layers) * widest * across > 0x1p52) {
    fail("state_size=", units, " and num_layers=", layers, " are too large for data ", data);
  }
}

int64_t Layout::direction_weights(int64_t layer) const {
  return gate_width * (input_width(layer) + state_width) + (projects ? state_width * units : 0);
}

int64_t Layout::weights_before(int64_t layer) const {
  return layer == 0 ? 0 : directions * (direction_weights(0) + (layer - 1) * direction_weights(1));
}

int64_t Layout::memory_size() const {
  return is_vanilla() ? 0 : (mode == Mode::lstm ? rows() + batch : rows()) * units;
}

int64_t Layout::direction_reserve() const {
  return states_size() + memory_size() + (is_vanilla() ? 0 : rows() * gate_width);
}

Offsets Layout::offsets(int64_t layer, int64_t direction) const {
  const int64_t index = layer * directions + direction;
  Offsets at{};
  at.input_weights = weights_before(layer) + direction * direction_weights(layer);
  at.recurrent_weights = at.input_weights + gate_width * input_width(layer);
  at.projection_weights = at.recurrent_weights + gate_width * state_width;
  at.input_bias = weight_count() + index * 2 * gate_width;
  at.recurrent_bias = at.input_bias + gate_width;
  at.states = index * direction_reserve();
  at.memory = at.states + states_size();
  at.gates = is_vanilla() ? at.states + (direction == 0 ? batch * state_width : 0)
                          : at.memory + memory_size();
  return at;
}

int64_t Layout::dropout_offset(int64_t layer) const {
  return layers * directions * direction_reserve() + layer * rows() * output_width();
}

}  // namespace opperf::rnn
