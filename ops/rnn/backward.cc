// Only the gradient of the states goes from step to step. Those of the weights and of a layer's
// input are each one product over all steps.
#include "ops/rnn/network.h"
#include "ops/rnn/step_product.h"

namespace opperf::rnn {
namespace {

template <class T>
void sum_rows(const T* matrix, int64_t rows, int64_t columns, T* sums) {
  constexpr int64_t kColumns = 256;
  parallel_for(columns, std::max(grain_for(rows), kPanelWidth), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kColumns) {
      const int64_t width = std::min(kColumns, end - first);
      std::array<double, kColumns> totals{};
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t i = 0; i < width; ++i) totals[i] += matrix[row * columns + first + i];
      }
      for (int64_t i = 0; i < width; ++i) sums[first + i] = static_cast<T>(totals[i]);
    }
  });
}

template <class T>
class Backward {
 public:
  explicit Backward(Call& call)
      : call_(call),
        net_(call),
        recurrence_(call, net_.gate_width, net_.state_width),
        projection_(call, net_.projects ? net_.state_width : 0, net_.units),
        d_gates_(call.scratch<T>(net_.rows() * net_.gate_width)),
        d_recurrent_(net_.mode == Mode::gru ? call.scratch<T>(net_.rows() * net_.gate_width)
                                            : d_gates_),
        d_state_(call.scratch<T>(net_.batch * net_.state_width)),
        d_cell_(call.scratch<T>(net_.batch * net_.units)),
        d_outputs_(call.scratch<T>((net_.projects ? net_.rows() : net_.batch) * net_.state_width)),
        d_hidden_(net_.projects ? call.scratch<T>(net_.batch * net_.units) : d_outputs_),
        unprojected_(net_.projects ? call.scratch<T>(net_.rows() * net_.units) : nullptr) {}

  void run() {
    const int64_t between = net_.rows() * net_.output_width();
    T* spare = call_.scratch<T>(std::min<int64_t>(net_.layers - 1, 2) * between);
    const int64_t widest = net_.rows() * std::max(net_.data_width, net_.output_width());
    T* reversed = net_.directions == 2 ? call_.scratch<T>(widest) : nullptr;
    const T* d_output = call_.out_grad[kOutput].as<T>();
    for (int64_t layer = net_.layers - 1; layer >= 0; --layer) {
      const T* input = call_.in_grad[kParameters] ? net_.input_of(layer) : nullptr;
      T* d_input = layer == 0 ? call_.in_grad[kData].as<T>() : spare + (layer - 1) % 2 * between;
      for (int64_t d = 0; d < net_.directions; ++d) {
        const Sweep s = net_.sweep(layer, d);
        run_sweep(s, d_output);
        if (call_.in_grad[kParameters]) parameter_gradients(s, input);
        if (d_input == nullptr) continue;
        net_.multiply_all({1, net_.rows(), net_.input_width(layer), net_.gate_width}, d_gates_,
                          net_.parameters + s.at.input_weights, d == 0 ? d_input : reversed);
      }
      if (d_input != nullptr) finish_input_gradient(layer, d_input, reversed);
      d_output = d_input;
    }
  }

 private:
  void run_sweep(const Sweep& s, const T* d_output) {
    recurrence_.set({net_.parameters + s.at.recurrent_weights, net_.state_width, 1});
    if (net_.projects) projection_.set({net_.parameters + s.at.projection_weights, net_.units, 1});
    const int64_t states = net_.batch * net_.state_width;
    const int64_t cells = net_.batch * net_.units;
    const auto start = [&](const Tensor& from, T* to, int64_t count) {
      from.size() > 0 ? std::copy_n(net_.part_of(from, s), count, to)
                      : std::fill_n(to, count, T(0));
    };
    start(call_.out_grad[kStateOutput], d_state_, states);
    start(call_.out_grad[kCellOutput], d_cell_, cells);
    for (int64_t place = net_.steps - 1; place >= 0; --place) {
      run_step(s, net_.step_at(s, place), d_output);
    }
    if (const Tensor& to = call_.in_grad[kState])
      std::copy_n(d_state_, states, net_.part_of(to, s));
    if (net_.mode == Mode::lstm && call_.in_grad[kStateCell]) {
      std::copy_n(d_cell_, cells, net_.part_of(call_.in_grad[kStateCell], s));
    }
  }

  /// Moves the state's gradient to `to` and adds the output's. A sequence at rest keeps its own.
  void collect(const Sweep& s, int64_t step, int64_t sequence, const T* d_output, T* to) const {
    const int64_t width = net_.state_width;
    if (!net_.is_active(step, sequence)) return void(std::fill_n(to, width, T(0)));
    const T* from =
        d_output + (step * net_.batch + sequence) * net_.output_width() + s.direction * width;
    T* carried = d_state_ + sequence * width;
    for (int64_t i = 0; i < width; ++i) to[i] = carried[i] + from[i];
    std::fill_n(carried, width, T(0));
  }

  void run_step(const Sweep& s, int64_t step, const T* d_output) {
    const int64_t first = step * net_.batch;
    const int64_t width = net_.state_width;
    if (net_.projects) {
      for (int64_t sequence = 0; sequence < net_.batch; ++sequence) {
        collect(s, step, sequence, d_output, d_outputs_ + (first + sequence) * width);
      }
      projection_.run(net_.batch, d_outputs_ + first * width, d_hidden_, false);
    }
    net_.for_each_sequence([&](int64_t sequence) {
      if (!net_.projects) collect(s, step, sequence, d_output, d_hidden_ + sequence * width);
      Cell<T> cell = net_.cell_at(s, step, sequence);
      const int64_t row = first + sequence;
      if (net_.projects) cell.hidden = unprojected_ + row * net_.units;
      cell.d_hidden = d_hidden_ + sequence * net_.units;
      cell.d_gates = d_gates_ + row * net_.gate_width;
      cell.d_recurrent = d_recurrent_ + row * net_.gate_width;
      cell.d_previous = (net_.mode == Mode::gru ? d_state_ : d_cell_) + sequence * net_.units;
      if (net_.is_active(step, sequence)) return step_backward(cell);
      std::fill_n(cell.d_gates, net_.gate_width, T(0));
      std::fill_n(cell.d_recurrent, net_.gate_width, T(0));
      if (net_.projects) std::fill_n(cell.hidden, net_.units, T(0));
    });
    recurrence_.run(net_.batch, d_recurrent_ + first * net_.gate_width, d_state_, true);
  }

  void parameter_gradients(const Sweep& s, const T* input) {
    T* dw = call_.in_grad[kParameters].as<T>();
    const int64_t rows = net_.rows();
    const int64_t gates = net_.gate_width;
    net_.multiply_all({1, gates, net_.input_width(s.layer), rows, true}, d_gates_, input,
                      dw + s.at.input_weights);
    net_.multiply_all({1, gates, net_.state_width, rows, true}, d_recurrent_,
                      net_.state(s, net_.row_before(s, 0)), dw + s.at.recurrent_weights);
    if (net_.projects) {
      net_.multiply_all({1, net_.state_width, net_.units, rows, true}, d_outputs_, unprojected_,
                        dw + s.at.projection_weights);
    }
    sum_rows(d_gates_, rows, gates, dw + s.at.input_bias);
    if (net_.mode == Mode::gru) {
      sum_rows(d_recurrent_, rows, gates, dw + s.at.recurrent_bias);
    } else {
      std::copy_n(dw + s.at.input_bias, gates, dw + s.at.recurrent_bias);
    }
  }

  /// Adds the reverse direction's share, and goes back through dropout.
  void finish_input_gradient(int64_t layer, T* d_input, const T* reversed) const {
    const T* factors = layer > 0 ? net_.dropout_of(layer - 1) : nullptr;
    if (reversed == nullptr && factors == nullptr) return;
    parallel_for(net_.rows() * net_.input_width(layer), kGrain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; reversed != nullptr && i < end; ++i) d_input[i] += reversed[i];
      for (int64_t i = begin; factors != nullptr && i < end; ++i) d_input[i] *= factors[i];
    });
  }

  Call& call_;
  Network<T> net_;
  StepProduct<T> recurrence_;
  StepProduct<T> projection_;
  T* d_gates_;
  T* d_recurrent_;
  T* d_state_;
  T* d_cell_;
  T* d_outputs_;  ///< of one step, or of all if they are projected
  T* d_hidden_;
  T* unprojected_;
};

}  // namespace

template <class T>
void backward(Call& call) {
  if (call.in[kData].shape[1] == 0) return zero_tensor(call.in_grad[kParameters]);
  Backward<T>(call).run();
}

template void backward<float>(Call&);
template void backward<double>(Call&);

}  // namespace opperf::rnn
