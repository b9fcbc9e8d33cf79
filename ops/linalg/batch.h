// What the linear algebra operators share: a kernel is written for one matrix of a batch.
#pragma once

#include <algorithm>

#include "ops/common/simd.h"
#include "ops/linalg/small.h"
#include "runtime/registry.h"

namespace opperf::linalg {

/// One of an operand's `count` matrices, whose leading axes are those of the first input. An
/// operand with fewer axes appears as a single row, and one that is null as a null matrix.
template <class T>
Matrix<T> matrix_of(const Call& call, const Tensor& tensor, int64_t index, int64_t count);

/// The operands of one problem.
template <class T>
struct Problem : Dense<T> {
  const Call& call;
  int64_t index;
  int64_t count;  ///< of problems in the batch
  Workspace<T> work;

  Matrix<T> in(size_t k) const { return of(call.in[k]); }
  Matrix<T> out(size_t k = 0) const { return of(call.out[k]); }
  Matrix<T> out_grad(size_t k = 0) const { return of(call.out_grad[k]); }
  Matrix<T> in_grad(size_t k = 0) const { return of(call.in_grad[k]); }
  /// The `k`th matrix of this size in the workspace.
  Matrix<T> temporary(int64_t rows, int64_t columns, int64_t k = 0) const {
    return {work.values.data() + k * rows * columns, rows, columns};
  }

 private:
  Matrix<T> of(const Tensor& tensor) const { return matrix_of<T>(call, tensor, index, count); }
};

struct WorkspaceSize {
  int64_t values = 0;
  int64_t integers = 0;
};

/// The defaults of what a `Step` of `batched_kernel` says about itself.
struct MatrixStep {
  /// What is wrong with a matrix for which `run` returns false.
  static constexpr const char* kFailure = "";
  /// Whether all its work on small float32 matrices is done by `small_loops`.
  static constexpr bool kHasSmallLoop = true;
  /// For a first input whose matrices have `n` rows.
  static WorkspaceSize workspace(const Call& /*call*/, int64_t /*n*/) { return {}; }
};

/// The number of threads that should share out a batch. With 1, the library may use them all on
/// each matrix.
int batch_parts(int64_t count, int64_t rows, int64_t columns);

/// Solves every problem, and returns the index of the first for which `solve` is false, or -1.
template <class T>
int64_t solve_each(Call& call, WorkspaceSize size, bool (*solve)(const Problem<T>&));

inline int64_t rows_of(const Shape& shape) { return shape[shape.rank() - 2]; }
inline int64_t count_of(const Shape& shape) { return shape.size(0, shape.rank() - 2); }

/// Runs `Step::run` on each problem, and names `Step::kImpl` as the implementation.
template <class Step>
Kernel batched_kernel(const char* name) {
  return [name](Call& call) {
    const Shape& shape = call.in[0].shape;
    const WorkspaceSize size = Step::workspace(call, rows_of(shape));
    const int64_t failed = call.dtype() == DType::float32
                               ? solve_each<float>(call, size, Step::template run<float>)
                               : solve_each<double>(call, size, Step::template run<double>);
    const bool is_own = Step::kHasSmallLoop && call.dtype() == DType::float32 &&
                        std::ranges::all_of(call.in, [](const Tensor& each) {
                          return is_small(rows_of(each.shape), each.shape.back());
                        });
    call.impl = is_own ? simd::active_name() : Step::kImpl;
    if (failed >= 0) fail(name, ": matrix ", failed, " of A ", Step::kFailure);
  };
}

/// An operator on float32 and float64, with MXNet's internal name as an alias.
Op linalg_op(const char* name, const char* help);

/// As `linalg_op`, for one on a batch of matrices that `Forward` takes one at a time.
template <class Forward>
Op matrix_op(const char* name, const char* help, Gradient gradient) {
  return linalg_op(name, help)
      .kernel(batched_kernel<Forward>(name))
      .gradient(std::move(gradient))
      .batched_if([](const Plan& plan) {
        return plan.in[0].shape.rank() > 2 ? Positions::all() : Positions{};
      });
}

template <class Forward, class Backward>
Op matrix_op(const char* name, const char* help, Reads reads) {
  return matrix_op<Forward>(name, help, {.kernel = batched_kernel<Backward>(name), .reads = reads});
}

/// Sets the cost of both passes, from the rows and columns of a matrix of the first input.
using MatrixFlops = double (*)(double rows, double columns);
Op with_flops(Op op, MatrixFlops forward, MatrixFlops backward);

/// For operators that divide. The terms behind their results say nothing about the error, which on
/// well-conditioned matrices follows the size of the results.
Op well_conditioned(Op op);

/// Checks that an input is a batch of matrices whose sides BLAS can count, and returns its shape.
const Shape& require_matrices(const Inference& x, size_t input);
const Shape& require_squares(const Inference& x, size_t input);
/// The batch's shape with other matrices.
Shape with_matrices(Shape shape, int64_t rows, int64_t columns);
/// The shape without its last `axes` axes, or (1) if none would be left.
Shape without_last(const Shape& shape, int axes);

/// Well-conditioned kinds of input, which take no more work to make than to read.
enum class Structure : uint8_t {
  positive_definite,
  dominant_diagonal,  ///< either triangle is well conditioned too
  unit_determinant,   ///< general, needing row swaps, with a determinant of size near 1
  large_determinant,  ///< the same, doubled
};
InputSpec structured(const char* help, Structure structure);

}  // namespace opperf::linalg
