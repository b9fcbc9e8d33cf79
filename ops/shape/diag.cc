#include <algorithm>

#include "ops/shape/declare.h"

namespace opperf {
namespace {

struct DiagParams {
  int64_t k = 0;
  int64_t axis1 = 0;
  int64_t axis2 = 1;

  static void describe(Fields<DiagParams>& f) {
    f.add("k", &DiagParams::k, "The diagonal: 0 is the main one, and positive ones lie above it.")
        .at_least(-0x1p54)
        .at_most(0x1p54);
    f.add("axis1", &DiagParams::axis1, "The axis of the rows, unless the input is a vector.");
    f.add("axis2", &DiagParams::axis2, "The axis of the columns, unless the input is a vector.");
  }
};

/// The other axes of `matrices`, and then one along the diagonal.
View diagonal(const Tensor& matrices, const DiagParams& p) {
  const Tuple axes = distinct_axes(matrices.shape, {p.axis1, p.axis2});
  const View whole(matrices);
  const View::Axis rows = whole.axes[axes[0]];
  const View::Axis columns = whole.axes[axes[1]];
  const int64_t row = std::max<int64_t>(-p.k, 0);
  const int64_t column = std::max<int64_t>(p.k, 0);
  const int64_t length = std::min(rows.extent - row, columns.extent - column);
  if (length < 0 || (length == 0 && matrices.size() > 0)) {
    fail("a matrix of ", rows.extent, "x", columns.extent, " has no diagonal k=", p.k);
  }
  View view = whole;
  view.offset = row * rows.stride + column * columns.stride;
  view.rank = 0;
  for (int axis = 0; axis < whole.rank; ++axis) {
    if (axis != axes[0] && axis != axes[1]) view.insert(view.rank, whole.axes[axis]);
  }
  view.insert(view.rank, {length, rows.stride + columns.stride});
  return view;
}

void infer_diag(Inference& x) {
  const auto& p = x.params<DiagParams>();
  x.require_rank(0, 1);
  if (x.shape(0).rank() == 1) {
    const int64_t side = x.shape(0)[0] + std::abs(p.k);
    return x.output({side, side});
  }
  const View view = diagonal({{x.shape(0)}}, p);
  Shape result;
  for (int axis = 0; axis < view.rank; ++axis) result.push_back(view.axes[axis].extent);
  x.output(result);
}

/// Both passes move elements between matrices and their diagonals, in one direction or the other.
void move(Call& call, const Tensor& from, const Tensor& to) {
  DiagParams p = call.params<DiagParams>();
  if (call.in[0].shape.rank() == 1) p = {.k = p.k};
  if (from.shape.rank() > to.shape.rank()) {
    const View view = diagonal(from, p);
    return copy_view(call, view, View(to, view));
  }
  fill_view(call, 0, View(to));
  if (from.size() == 0) return;
  const View view = diagonal(to, p);
  copy_view(call, View(from, view), view);
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(
      moving_op("diag",
                "The diagonals of matrices, or the matrix that has a vector as its diagonal.")
          .params<DiagParams>()
          .infer(infer_diag)
          .picks_from(0)
          .kernel([](Call& call) { move(call, call.in[0], call.out[0]); })
          .gradient({.kernel = [](Call& call) { move(call, call.out_grad[0], call.in_grad[0]); },
                     .accuracy = Accuracy::exact()}));
}

}  // namespace opperf
