#include "ops/cuda/elements.h"
#include "ops/sequence/sequence.h"
#include "ops/shape/moves_gpu.h"

namespace opperf::gpu {
namespace {

using namespace sequence;

/// The source of a gather whose rows are steps.
struct Steps {
  struct Cursor {
    const char* step;  ///< null for the constant
    int64_t row;
    int64_t column;
  };

  Move move;
  const char* data;
  Layout layout;    ///< of `data`
  int64_t longest;  ///< the extent of the time axis
  Elements lengths;
  Alarm alarm;
  int64_t unit;
  Divisor width;
  Divisor minor;  ///< the target's second axis

  __device__ const char* step_of(int64_t row) const {
    const auto [outer, inner] = minor.split(row);
    const int64_t sequence = layout.is_time_major ? inner : outer;
    int64_t length = longest;
    if (lengths) {
      const double given = lengths.get<double>(sequence);
      if (!is_valid_length(move, given, static_cast<double>(longest))) {
        alarm.raise();
        return nullptr;
      }
      if (given < static_cast<double>(longest)) length = static_cast<int64_t>(given);
    }
    const int64_t step = source_step(move, layout.is_time_major ? outer : inner, length);
    return step == kNoStep ? nullptr : data + layout.row(step, sequence) * width.value() * unit;
  }

  __device__ Cursor at(int64_t position) const {
    const auto [row, column] = width.split(position);
    return {step_of(row), row, column};
  }

  __device__ void advance(Cursor& cursor) const {
    if (++cursor.column == width.value()) cursor = {step_of(cursor.row + 1), cursor.row + 1, 0};
  }

  __device__ const char* address(const Cursor& cursor) const {
    return cursor.step == nullptr ? nullptr : cursor.step + cursor.column * unit;
  }
};

void gather_steps(Call& call, const char* op, const SequenceParams& p, Move move) {
  const Tensor& from = source_of(call);
  const Tensor& to = target_of(call);
  const Layout all = Layout::of(call.in[0].shape, p.axis);
  const Layout one = {1, all.batch, all.is_time_major};
  const Layout out = move == Move::last ? one : all;
  const int64_t width = to.bytes() / (out.steps * out.batch);
  const int64_t unit =
      moves::widest_unit(moves::address_of(from.data) | moves::address_of(to.data) | width);
  const Steps source{
      move,
      from.as<char>(),
      move == Move::last_gradient ? one : all,
      all.steps,
      p.use_sequence_length ? Elements(call.in[1]) : Elements(),
      make_alarm(cat(op, ": each sequence_length must be ", shortest_length(move), " or more",
                     move == Move::mask ? "" : ", and within the time axis")),
      unit,
      width / unit,
      out.is_time_major ? out.batch : out.steps};
  const Element constant(call, call.is_backward ? 0 : p.value.real, to.dtype);
  moves::gather(call, unit, source, constant.repeated(), {to.as<char>(), to.bytes()});
}

/// Without lengths the operator's own kernel is a copy between views.
template <class P>
void attach_move(Registry& registry, const char* op, Move move) {
  const Kernel kernel = [op, move, own = registry.at(op).kernel](Call& call) {
    const P& p = call.params<P>();
    p.use_sequence_length ? gather_steps(call, op, p, move) : own(call);
  };
  attach(registry, op, kernel, kernel);
}

void last(Call& call) {
  gather_steps(call, "SequenceLast", call.params<SequenceParams>(),
               call.is_backward ? Move::last_gradient : Move::last);
}

}  // namespace

OPPERF_GPU_OPERATORS(registry) {
  attach(registry, "SequenceLast", last, last);
  attach_move<MaskParams>(registry, "SequenceMask", Move::mask);
  attach_move<SequenceParams>(registry, "SequenceReverse", Move::reverse);
}

}  // namespace opperf::gpu
