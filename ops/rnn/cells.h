// What happens to one sequence in one step, apart from the matrix products.
#pragma once

#include "ops/rnn/rnn.h"

namespace opperf::rnn {

template <class T>
struct Cell {
  Mode mode;
  int64_t units;
  /// The bounds of LSTM's cell state, if `clips`.
  bool clips = false;
  bool clips_nan = false;
  double low = 0;
  double high = 0;

  /// Gate after gate: i, f, g, o or r, z, n. Forward, the input's terms give way to the values.
  T* gates = nullptr;
  const T* previous = nullptr;  ///< LSTM's cell state or GRU's state, before the step
  T* memory = nullptr;          ///< see `Offsets::memory`
  T* hidden = nullptr;          ///< the new state, before any projection

  // Forward only.
  const T* recurrent = nullptr;  ///< the previous state times the recurrent weights
  const T* bias = nullptr;       ///< the recurrent one

  // Backward only, where `hidden` is written again for LSTM unless it is null.
  const T* d_hidden = nullptr;
  T* d_gates = nullptr;      ///< by the input's terms
  T* d_recurrent = nullptr;  ///< by the recurrent terms, where those differ: for GRU
  /// For LSTM it holds the gradient of `memory`. It gets what reaches `previous` without a product.
  T* d_previous = nullptr;
};

void step_forward(const Cell<float>& cell);
void step_forward(const Cell<double>& cell);
void step_backward(const Cell<float>& cell);
void step_backward(const Cell<double>& cell);

}  // namespace opperf::rnn
