// Operators on a batch of sequences of different lengths. Each pass of each copies whole steps, and
// differs only in which step it copies where.
#include "ops/sequence/sequence.h"

#include <algorithm>

#include "ops/common/parallel.h"
#include "ops/shape/declare.h"
#include "runtime/convert.h"

namespace opperf {
namespace {

using namespace sequence;

class Sequences {
 public:
  /// Throws unless each length is valid.
  Sequences(Call& call, const char* op, const SequenceParams& p, Move move)
      : call_(call),
        all_(Layout::of(call.in[0].shape, p.axis)),
        lengths_(call.scratch<int64_t>(all_.batch)) {
    if (!p.use_sequence_length) {
      std::fill_n(lengths_, all_.batch, all_.steps);
      return;
    }
    auto* given = call.scratch<double>(all_.batch);
    convert(call.in[1].data, call.in[1].dtype, given, DType::float64, all_.batch);
    const auto steps = static_cast<double>(all_.steps);
    for (int64_t i = 0; i < all_.batch; ++i) {
      if (!is_valid_length(move, given[i], steps)) {
        fail(op, ": sequence_length[", i, "] is ", given[i], ", but must be from ",
             shortest_length(move), " to ", all_.steps);
      }
      lengths_[i] = static_cast<int64_t>(std::min(given[i], steps));
    }
  }

  const Layout& all() const { return all_; }
  Layout one() const { return {1, all_.batch, all_.is_time_major}; }

  template <Move kMove>
  void gather(const Tensor& from, const Layout& in, const Tensor& to, const Layout& out,
              double value) const {
    const Element constant(call_, value, to.dtype);
    const int64_t width = to.size() / (out.steps * out.batch);
    const int64_t minor = out.is_time_major ? out.batch : out.steps;
    const auto source_row = [&](int64_t outer, int64_t inner) {
      const int64_t sequence = out.is_time_major ? inner : outer;
      const int64_t step =
          source_step(kMove, out.is_time_major ? outer : inner, lengths_[sequence]);
      return step == kNoStep ? kNoStep : in.row(step, sequence);
    };
    call_.impl = call_.is_reference ? "plain" : width == 1 ? "gather" : "memcpy";
    visit_element_size(size_of(to.dtype), [&]<class T>(T) {
      const T* x = from.as<T>();
      T* y = to.as<T>();
      const T fill = constant.as<T>();
      if (call_.is_reference) {
        for (int64_t i = 0, size = to.size(); i < size; ++i) {
          const int64_t row = source_row(i / width / minor, i / width % minor);
          y[i] = row == kNoStep ? fill : x[row * width + i % width];
        }
        return;
      }
      parallel_for(out.steps * out.batch, grain_for(width), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end;) {
          const int64_t outer = i / minor;
          const int64_t last = std::min(end, (outer + 1) * minor);
          for (; width == 1 && i < last; ++i) {
            // Reading either way lets this be a selection, where a branch would be mispredicted.
            const int64_t row = source_row(outer, i - outer * minor);
            const T keep = row == kNoStep ? T(0) : T(~T(0));
            y[i] = (x[std::max<int64_t>(row, 0)] & keep) | (fill & T(~keep));
          }
          for (; i < last; ++i) {
            const int64_t row = source_row(outer, i - outer * minor);
            row == kNoStep ? std::fill_n(y + i * width, width, fill)
                           : std::copy_n(x + row * width, width, y + i * width);
          }
        }
      });
    });
  }

  /// Copies the steps of each sequence as one run, where the batch is the first axis.
  void copy_heads(const Tensor& from, const Tensor& to, double value) const {
    const Element constant(call_, value, to.dtype);
    const int64_t size = to.size() / all_.batch;
    call_.impl = "memcpy";
    parallel_for(all_.batch, grain_for(size), [&](int64_t begin, int64_t end) {
      visit_element_size(size_of(to.dtype), [&]<class T>(T) {
        for (int64_t sequence = begin; sequence < end; ++sequence) {
          const int64_t kept = size / all_.steps * lengths_[sequence];
          T* y = std::copy_n(from.as<T>() + sequence * size, kept, to.as<T>() + sequence * size);
          std::fill_n(y, size - kept, constant.as<T>());
        }
      });
    });
  }

 private:
  Call& call_;
  Layout all_;
  int64_t* lengths_;
};

void last_forward(Call& call) {
  const Sequences s(call, "SequenceLast", call.params<SequenceParams>(), Move::last);
  s.gather<Move::last>(call.in[0], s.all(), call.out[0], s.one(), 0);
}

void last_backward(Call& call) {
  const Sequences s(call, "SequenceLast", call.params<SequenceParams>(), Move::last);
  s.gather<Move::last_gradient>(call.out_grad[0], s.one(), call.in_grad[0], s.all(), 0);
}

void mask(Call& call) {
  const auto& p = call.params<MaskParams>();
  if (!p.use_sequence_length) return copy_view(call, View(source_of(call)), View(target_of(call)));
  const Sequences s(call, "SequenceMask", p, Move::mask);
  const double value = call.is_backward ? 0 : p.value.real;
  if (!s.all().is_time_major && !call.is_reference && s.all().batch >= thread_count())
    return s.copy_heads(source_of(call), target_of(call), value);
  s.gather<Move::mask>(source_of(call), s.all(), target_of(call), s.all(), value);
}

void reverse(Call& call) {
  const auto& p = call.params<SequenceParams>();
  if (!p.use_sequence_length) {
    const int axis = static_cast<int>(p.axis);
    const int64_t steps = call.in[0].shape[axis];
    return copy_view(call, View(source_of(call)).narrowed(axis, steps - 1, steps, -1),
                     View(target_of(call)));
  }
  const Sequences s(call, "SequenceReverse", p, Move::reverse);
  s.gather<Move::reverse>(source_of(call), s.all(), target_of(call), s.all(), 0);
}

template <class P>
void infer_lengths(Inference& x) {
  const P& p = x.params<P>();
  x.require_rank(0, 2);
  p.value.require_held("value", x.dtype());
  p.value.require_unrounded("value", x.dtype());
  if (p.use_sequence_length)
    x.expect_shape(1, {x.shape(0)[p.axis == 0 ? 1 : 0]}, cat("axis=", p.axis));
}

template <class P>
void infer_same_shape(Inference& x) {
  infer_lengths<P>(x);
  x.output(x.shape(0));
}

void infer_last(Inference& x) {
  infer_lengths<SequenceParams>(x);
  const int axis = static_cast<int>(x.params<SequenceParams>().axis);
  if (x.shape(0)[axis] == 0) fail("data ", x.shape(0), " has no steps, and so no last one");
  x.output(without_axis(x.shape(0), axis));
}

template <class P>
Op sequence_op(const char* name, const char* help, void (*forward)(Call&),
               void (*backward)(Call&)) {
  const auto has_lengths = [](const Params& params) { return params.as<P>().use_sequence_length; };
  const auto lengths = [](const Plan& plan) {
    const int64_t steps = plan.in[0].shape[static_cast<int>(plan.params.as<P>().axis)];
    return Domain::indices(std::min<int64_t>(steps, 1), steps);
  };
  const auto reads = [has_lengths](const Params& params) {
    return has_lengths(params) ? Reads{.inputs = {1}} : Reads{};
  };
  return moving_op(
             name, help, "rnn",
             {.name = "data", .help = "Sequences, with time and batch as the first two axes."})
      .params<P>()
      .input({.name = "sequence_length",
              .help = "The number of steps in each sequence.",
              .domain_for = lengths,
              .present = has_lengths,
              .dtype = DType::float32,
              .differentiable = false})
      .shape_class("sequence")
      .infer(infer_same_shape<P>)
      .kernel(forward)
      .gradient({.kernel = backward, .reads_for = reads, .accuracy = Accuracy::exact()});
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(sequence_op<SequenceParams>("SequenceLast", "The last step of each sequence.",
                                           last_forward, last_backward)
                   .infer(infer_last)
                   .picks_from(0)
                   .differs("A length below 1 or beyond the time axis is an error; MXNet reads "
                            "outside the array."));
  registry.add(sequence_op<MaskParams>(
      "SequenceMask", "Sets the steps beyond each sequence's length to a constant.", mask, mask));
  registry.add(sequence_op<SequenceParams>(
                   "SequenceReverse",
                   "Reverses each sequence, and leaves the steps beyond it in place.", reverse,
                   reverse)
                   .differs("axis may be 1, and a length beyond the time axis is an error."));
}

}  // namespace opperf
