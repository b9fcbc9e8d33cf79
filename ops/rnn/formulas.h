// The cells' formulas. `at` reads and writes some units of an array, as a number or a vector.
#pragma once

#include "ops/activation/functions.h"
#include "ops/rnn/cells.h"

namespace opperf::rnn {

template <class T, class At>
void forward_units(const Cell<T>& cell, const At& at) {
  using fn::select, fn::Sigmoid, fn::tanh;
  using V = decltype(at.read(cell.gates));
  const int64_t n = cell.units;
  const auto input = [&](int64_t gate) { return at.read(cell.gates + gate * n); };
  const auto recurrent = [&](int64_t gate) {
    return at.read(cell.recurrent + gate * n) + at.read(cell.bias + gate * n);
  };
  const auto kept = [&](int64_t gate, V value) {
    at.write(value, cell.gates + gate * n);
    return value;
  };
  const auto opening = [&](int64_t gate) {
    return kept(gate, Sigmoid::value(input(gate) + recurrent(gate)));
  };
  if (cell.mode == Mode::lstm) {
    const V candidate = kept(2, tanh(input(2) + recurrent(2)));
    V c = opening(1) * at.read(cell.previous) + opening(0) * candidate;
    if (cell.clips)
      c = select(c > V(cell.high), V(cell.high), select(c < V(cell.low), V(cell.low), c));
    if (cell.clips_nan) c = select(fn::is_nan(c), V(cell.low), c);
    at.write(c, cell.memory);
    at.write(opening(3) * tanh(c), cell.hidden);
  } else if (cell.mode == Mode::gru) {
    const V z = opening(1);
    const V term = recurrent(2);
    const V candidate = kept(2, tanh(input(2) + opening(0) * term));
    at.write(term, cell.memory);
    at.write((V(1) - z) * candidate + z * at.read(cell.previous), cell.hidden);
  } else {
    const V sum = input(0) + recurrent(0);
    at.write(cell.mode == Mode::rnn_relu ? fn::Relu::value(sum) : tanh(sum), cell.hidden);
  }
}

template <class T, class At>
void backward_units(const Cell<T>& cell, const At& at) {
  using fn::select, fn::tanh;
  using V = decltype(at.read(cell.gates));
  const int64_t n = cell.units;
  const auto gate = [&](int64_t index) { return at.read(cell.gates + index * n); };
  const auto sigmoid_slope = [](V y) { return y * (V(1) - y); };
  const auto tanh_slope = [](V y) { return V(1) - y * y; };
  const V dh = at.read(cell.d_hidden);
  if (cell.mode == Mode::lstm) {
    const V i = gate(0), f = gate(1), g = gate(2), o = gate(3);
    const V c = at.read(cell.memory);
    const V squashed = tanh(c);
    V dc = at.read(cell.d_previous) + dh * o * tanh_slope(squashed);
    if (cell.clips) dc = select(c <= V(cell.low) || c >= V(cell.high), V(0), dc);
    at.write(dc * g * sigmoid_slope(i), cell.d_gates);
    at.write(dc * at.read(cell.previous) * sigmoid_slope(f), cell.d_gates + n);
    at.write(dc * i * tanh_slope(g), cell.d_gates + 2 * n);
    at.write(dh * squashed * sigmoid_slope(o), cell.d_gates + 3 * n);
    at.write(dc * f, cell.d_previous);
    if (cell.hidden != nullptr) at.write(o * squashed, cell.hidden);
  } else if (cell.mode == Mode::gru) {
    const V r = gate(0), z = gate(1), candidate = gate(2);
    const V dn = dh * (V(1) - z) * tanh_slope(candidate);
    const V dr = dn * at.read(cell.memory) * sigmoid_slope(r);
    const V dz = dh * (at.read(cell.previous) - candidate) * sigmoid_slope(z);
    for (T* to : {cell.d_gates, cell.d_recurrent}) {
      at.write(dr, to);
      at.write(dz, to + n);
    }
    at.write(dn, cell.d_gates + 2 * n);
    at.write(dn * r, cell.d_recurrent + 2 * n);
    at.write(dh * z, cell.d_previous);
  } else {
    const V y = gate(0);
    at.write(dh * (cell.mode == Mode::rnn_relu ? fn::Relu::slope(y, y) : tanh_slope(y)),
             cell.d_gates);
  }
}

}  // namespace opperf::rnn
