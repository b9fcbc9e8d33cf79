#include "ops/loss/ctc.h"

#include <algorithm>
#include <cmath>

#include "ops/activation/softmax_row.h"
#include "ops/common/operations.h"
#include "ops/common/parallel.h"
#include "ops/indexing/indices.h"
#include "ops/loss/declare.h"
#include "ops/loss/log_space.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

using namespace ctc;

void infer(Inference& x) {
  x.require_rank(0, 3, 3);
  const Shape& shape = x.shape(0);
  if (shape[2] == 0) fail("data has shape ", shape, ", so not even a class for the blank");
  x.suggest(1, {shape[1], std::max<int64_t>(shape[0] / 4, 1)});
  x.require_rank(1, 2, 2);
  x.expect_shape(1, {shape[1], x.shape(1)[1]});
  for (size_t i = 2; i < x.input_count(); ++i) x.expect_shape(i, {shape[1]});
  x.output({shape[1]});
}

struct Sequence {
  int64_t frames;
  std::span<const int64_t> label;
};

std::vector<Sequence> read_sequences(Call& call) {
  const auto& p = call.params<CtcParams>();
  const Shape& shape = call.in[0].shape;
  const int64_t width = call.in[1].shape[1];
  const auto lengths = [&](const Tensor& tensor, const char* name, int64_t most) {
    return read_indices(call, tensor, name, most + 1, OutOfRange::raise);
  };
  const int64_t* labels =
      read_indices(call, call.in[1], "the label of CTCLoss", shape[2], OutOfRange::keep);
  const int64_t* frames =
      p.use_data_lengths ? lengths(call.in[2], "the data_lengths of CTCLoss", shape[0]) : nullptr;
  const int64_t* sizes = p.use_label_lengths
                             ? lengths(call.in.back(), "the label_lengths of CTCLoss", width)
                             : nullptr;
  const int64_t padding = p.padding();
  std::vector<Sequence> sequences(shape[1]);
  for (int64_t n = 0; n < shape[1]; ++n, labels += width) {
    const int64_t* end =
        sizes != nullptr ? labels + sizes[n] : std::find(labels, labels + width, padding);
    sequences[n] = {frames != nullptr ? frames[n] : shape[0], {labels, end}};
    for (const int64_t symbol : sequences[n].label) {
      if (symbol >= 0 && symbol < shape[2]) continue;
      fail("CTCLoss: label ", n, " holds ", symbol, ", but the classes are 0 to ", shape[2] - 1);
    }
  }
  return sequences;
}

/// Solves one sequence at a time, in the memory of one thread. Paths are summed as logarithms.
template <class T>
class Lattice {
  /// Wider than `T`, since a posterior comes from the difference of two large logarithms.
  using Log = std::conditional_t<std::is_same_v<T, double>, long double, double>;

 public:
  Lattice(Call& call, int64_t most_states)
      : classes_(call.in[0].shape[2]),
        pitch_(call.in[0].shape[1] * classes_),
        blank_(call.params<CtcParams>().blank(classes_)),
        symbols_(call.scratch<int64_t>(most_states)),
        skips_(call.scratch<double>(most_states)),
        front_(call.scratch<Log>(most_states + 2) + 2),
        entering_(call.scratch<Log>(most_states)),
        shares_(call.scratch<T>(most_states)),
        norms_(call.scratch<LogSum>(call.in[0].shape[0])) {
    if (!call.is_backward) return;
    alphas_ = call.scratch({{call.in[0].shape[0], most_states, sizeof(Log) / 8}, DType::float64})
                  .template as<Log>();
  }

  /// Returns the loss. Unless `dx` is null, it gets `weight` times the gradient.
  double solve(const Sequence& sequence, const T* x, T* dx, double weight) {
    double check = 0;
    for (int64_t t = 0; t < sequence.frames; ++t) {
      norms_[t] = softmax_row(x + t * pitch_, classes_, dx ? dx + t * pitch_ : nullptr, weight);
      check += norms_[t].rest;
    }
    build_chain(sequence.label);
    const double log_p =
        std::isnan(check) ? check : static_cast<double>(sum_forward(sequence.frames, x));
    if (dx == nullptr) return -log_p;
    if (std::isfinite(log_p)) {
      subtract_posteriors(sequence.frames, x, dx, weight, log_p);
    } else {
      for (int64_t t = 0; t < sequence.frames; ++t) std::fill_n(dx + t * pitch_, classes_, NAN);
    }
    return -log_p;
  }

 private:
  void build_chain(std::span<const int64_t> label) {
    states_ = 2 * std::ssize(label) + 1;
    for (int64_t s = 0; s < states_; ++s) {
      symbols_[s] = s % 2 == 0 ? blank_ : label[s / 2];
      const bool skips = s >= 2 && symbols_[s] != blank_ && symbols_[s] != symbols_[s - 2];
      skips_[s] = skips ? 0 : kNever;
    }
  }

  /// Before the first frame, the only path stands in state 0.
  void start() {
    std::fill(front_ - 2, front_ + states_, kNever);
    front_[0] = 0;
  }

  /// Takes every path through frame t.
  void advance(int64_t t, const T* x) {
    add_paths(front_, skips_, states_, entering_, T{});
    const LogSum norm = norms_[t];
    for (int64_t s = 0; s < states_; ++s) {
      front_[s] = entering_[s] + ((Log{x[t * pitch_ + symbols_[s]]} - norm.top) - norm.rest);
    }
  }

  /// The logarithm of the label's probability.
  Log sum_forward(int64_t frames, const T* x) {
    start();
    for (int64_t t = 0; t < frames; ++t) {
      advance(t, x);
      if (alphas_ != nullptr) std::copy_n(front_, states_, alphas_ + t * states_);
    }
    // Paths end in either of the last two states, and the last is a blank, which none skips to.
    const long double ends[] = {kNever, front_[states_ - 2], front_[states_ - 1]};
    long double log_p = 0;
    add_paths(ends + 2, skips_ + states_ - 1, 1, &log_p, double{});
    return static_cast<Log>(log_p);
  }

  /// Walks the mirrored chain from the last frame, and joins the two halves of each path.
  void subtract_posteriors(int64_t frames, const T* x, T* dx, double weight, double log_p) {
    std::reverse(symbols_, symbols_ + states_);
    if (states_ > 2) std::reverse(skips_ + 2, skips_ + states_);
    start();
    for (int64_t t = frames - 1; t >= 0; --t) {
      advance(t, x);
      const Log* alpha = alphas_ + (t + 1) * states_ - 1;
      for (int64_t s = 0; s < states_; ++s) {
        shares_[s] = static_cast<T>(alpha[-s] + entering_[s] - log_p);
      }
      // Normalising each frame again cancels the rounding that its paths share.
      softmax_row(shares_, states_, shares_, weight);
      T* row = dx + t * pitch_;
      double blanks = 0;
      for (int64_t s = 0; s < states_; s += 2) blanks += shares_[s];
      for (int64_t s = 1; s < states_; s += 2) row[symbols_[s]] -= shares_[s];
      row[blank_] -= static_cast<T>(blanks);
    }
  }

  int64_t classes_;
  int64_t pitch_;
  int64_t blank_;
  int64_t states_ = 0;
  int64_t* symbols_;
  double* skips_;  ///< 0 where a path may come from two states back, and else `kNever`
  Log* front_;     ///< the paths so far that end in each state; two unreachable ones precede it
  Log* entering_;  ///< the same without the last frame's probability
  T* shares_;
  LogSum* norms_;
  Log* alphas_ = nullptr;  ///< `front_` after each frame
};

/// Equal neighbours need a frame for the blank between them.
bool fits(const Sequence& sequence) {
  int64_t needed = std::ssize(sequence.label);
  for (size_t i = 1; i < sequence.label.size(); ++i) {
    needed += sequence.label[i] == sequence.label[i - 1] ? 1 : 0;
  }
  return needed <= sequence.frames;
}

template <class T>
void solve_all(Call& call) {
  const Shape& shape = call.in[0].shape;
  const std::vector<Sequence> sequences = read_sequences(call);
  const int64_t most_states = most_states_of(call);
  const int parts = part_count(shape[1], grain_for(shape[0] * (shape[2] + 8 * most_states)));
  std::vector<Lattice<T>> lattices;
  lattices.reserve(parts);
  for (int part = 0; part < parts; ++part) lattices.emplace_back(call, most_states);
  parallel_parts(shape[1], parts, [&](int part, int64_t begin, int64_t end) {
    for (int64_t n = begin; n < end; ++n) {
      const bool counts = sequences[n].frames > 0 && fits(sequences[n]);
      const T* x = counts ? call.in[0].as<T>() + n * shape[2] : nullptr;
      if (!call.is_backward) {
        const double loss = counts ? lattices[part].solve(sequences[n], x, nullptr, 1) : 0;
        call.out[0].as<T>()[n] = static_cast<T>(loss);
        continue;
      }
      T* dx = call.in_grad[0].as<T>() + n * shape[2];
      if (counts) lattices[part].solve(sequences[n], x, dx, call.out_grad[0].as<T>()[n]);
      for (int64_t t = counts ? sequences[n].frames : 0; t < shape[0]; ++t) {
        std::fill_n(dx + t * shape[1] * shape[2], shape[2], 0);
      }
    }
  });
}

/// Each frame adds a rounding error to a logarithm. The loss sums them all, and a gradient is a
/// difference of probabilities, of which one has gathered them at random.
void terms(Call& call) {
  const Shape& shape = call.in[0].shape;
  const auto frames = static_cast<double>(shape[0]);
  if (!call.is_backward) {
    std::fill_n(call.out[0].as<double>(), shape[1], frames);
    return;
  }
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    const double weight = std::abs(call.out_grad[0].as<double>()[row % shape[1]]);
    std::fill_n(call.in_grad[0].as<double>() + row * shape[2], shape[2],
                weight * (1 + std::sqrt(frames) / 4));
  }
}

FlopCount ctc_flops(double per_class, double per_state) {
  return [=](const Plan& plan) {
    const Shape& shape = plan.in[0].shape;
    return static_cast<double>(shape.size(0, 2)) *
           (per_class * static_cast<double>(shape[2]) +
            per_state * static_cast<double>(2 * plan.in[1].shape[1] + 1));
  };
}

Domain symbols(const Plan& plan) {
  const int64_t first = plan.params.as<CtcParams>().blank_label == CtcParams::Blank::first ? 1 : 0;
  const int64_t last = plan.in[0].shape[2] - 2 + first;
  return Domain::indices(std::min(first, last), last);
}

Domain upper_half(int64_t most) { return Domain::indices(most - most / 2, most); }

}  // namespace

OPPERF_OPERATORS(registry) {
  const Kernel kernel = paired_kernel<solve_all<double>, solve_all<float>>();
  registry.add(
      Op("CTCLoss", "loss",
         "The negative log-likelihood of each label over all alignments; 0 if it has too few "
         "frames.")
          .alias("ctc_loss")
          .alias("_contrib_CTCLoss")
          .alias("_contrib_ctc_loss")
          .differs("A symbol that is no class, or a length beyond its array, is an error.")
          .differs("A sequence with too few frames has a gradient of 0; MXNet leaves it unwritten.")
          .params<CtcParams>()
          .input({.name = "data", .help = "Scores before the softmax: frames x batch x classes."})
          .input(whole_number_input("label", "Classes: batch x the longest length.", symbols))
          .input(whole_number_input(
              "data_lengths", "With use_data_lengths: the frames of each sequence.",
              [](const Plan& plan) { return upper_half(plan.in[0].shape[0]); },
              [](const Params& params) { return params.as<CtcParams>().use_data_lengths; }))
          .input(whole_number_input(
              "label_lengths", "With use_label_lengths: the length of each label.",
              [](const Plan& plan) { return upper_half(plan.in[1].shape[1]); },
              [](const Params& params) { return params.as<CtcParams>().use_label_lengths; }))
          .shape_class("sequence")
          .infer(infer)
          .on_gpu()
          .kernel(kernel)
          .flops(ctc_flops(3 + kFunctionFlops, 7 + 3 * kFunctionFlops))
          .accuracy(Accuracy::summed(4))
          .terms(terms)
          .gradient({.kernel = kernel,
                     .reads = {.inputs = Positions::all()},
                     .flops = ctc_flops(4 + kFunctionFlops, 17 + 7 * kFunctionFlops),
                     .accuracy = Accuracy::summed(16),
                     .terms = terms}));
}

}  // namespace opperf
