// Products with a csr factor.
#include "ops/gemm/dot.h"

#include <algorithm>

#include "ops/common/parallel.h"
#include "ops/shape/tiles.h"
#include "ops/sparse/forms.h"
#include "ops/sparse/lists.h"

namespace opperf::sparse {
namespace {

const DotParams& params_of(const Plan& plan) { return plan.params.as<DotParams>(); }

/// result = csr times rhs, which is dense or row_sparse.
void multiply_left(Call& call, const SparseData& csr, bool transposed, const Tensor& rhs,
                   const Tensor& result) {
  Lists lists = transposed ? columns_of(call, csr) : rows_of(csr);
  if (rhs.sparse != nullptr) lists = restricted_to(call, lists, *rhs.sparse);
  sum_lists_into(call, lists, csr.values(), rhs.sparse != nullptr ? rhs.sparse->values() : rhs,
                 result);
}

void transpose(const Tensor& from, const Tensor& to) {
  if (to.size() > 0) copy_tiles(View(from).permuted(std::array<int64_t, 2>{1, 0}), View(to));
}

/// A dense matrix, or its transpose.
struct Matrix {
  Tensor tensor;
  bool is_transposed = false;
};

/// result = lhs times csr, as the transpose of a product with the csr factor on the left. `lists`
/// are that factor's columns, and the result has one column for each.
void multiply_right(Call& call, const Matrix& lhs, const Lists& lists, const Tensor& factors,
                    const Matrix& result) {
  const auto flipped = [&](const Matrix& matrix) {
    const Tensor& tensor = matrix.tensor;
    if (matrix.is_transposed) return tensor;
    return call.scratch({{tensor.shape[1], tensor.shape[0]}, tensor.dtype});
  };
  const Tensor rows = flipped(lhs);
  const Tensor sums = flipped(result);
  if (!lhs.is_transposed) transpose(lhs.tensor, rows);
  sum_lists(call, lists, factors, rows, rows.shape[1], sums);
  if (!result.is_transposed) transpose(sums, result.tensor);
}

Lists every_column(Call& call, const SparseData& csr, bool transposed) {
  if (transposed) return rows_of(csr);
  return with_every_row(call, columns_of(call, csr), csr.type().shape[1]);
}

/// Each row of the result stores the columns in which the factor stores anything.
void multiply_to_csr(Call& call, const Matrix& lhs, const SparseData& csr, const Tensor& result) {
  const Lists lists = columns_of(call, csr);
  const int64_t rows = result.shape[0];
  SparseData product(result);
  product.allocate(rows * lists.count);
  parallel_for(rows, grain_for(lists.count), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      std::copy_n(lists.targets, lists.count, product.indices() + row * lists.count);
      product.indptr()[row + 1] = (row + 1) * lists.count;
    }
  });
  multiply_right(call, lhs, lists, csr.values(),
                 {{{{rows, lists.count}, result.dtype}, product.entry(0)}});
  *result.sparse = std::move(product);
}

void dense_times_csr(Call& call) {
  const auto& p = call.params<DotParams>();
  const Matrix lhs{call.in[0], p.transpose_a};
  const SparseData& csr = *call.in[1].sparse;
  if (call.out[0].sparse != nullptr) return multiply_to_csr(call, lhs, csr, call.out[0]);
  multiply_right(call, lhs, every_column(call, csr, p.transpose_b), csr.values(), {call.out[0]});
}

void dense_times_csr_backward(Call& call) {
  const auto& p = call.params<DotParams>();
  const SparseData& csr = *call.in[1].sparse;
  multiply_right(call, {call.out_grad[0]}, every_column(call, csr, !p.transpose_b), csr.values(),
                 {call.in_grad[0], p.transpose_a});
}

/// Each term is multiplied with a row of the other factor. If that is row_sparse, the terms are
/// taken to meet its rows at random.
void left_cost(const Plan& plan, const Holdings& holdings, bool reads_rhs, Cost& cost) {
  const Shape& rhs = plan.in[1].shape;
  const int64_t width = rhs.size(1, rhs.rank());
  const int64_t terms = holdings.in[0].elements;
  cost.flops = 2.0 * static_cast<double>(terms) * static_cast<double>(width);
  if (reads_rhs && rhs.size() > 0) {
    cost.flops *= static_cast<double>(holdings.in[1].elements) / static_cast<double>(rhs.size());
  }
  if (!reads_rhs) cost.bytes -= holdings.in[1].bytes();
  // Few terms cannot reach every row.
  const int64_t offered = reads_rhs ? holdings.in[1].elements : plan.out[0].size();
  if (width > 0 && terms < offered / width) {
    cost.bytes -= (offered - terms * width) * size_of(plan.dtype());
  }
}

SparseForm csr_on_the_left(bool transposed) {
  const auto natural = transposed ? Storage::row_sparse : Storage::dense;
  SparseForm form;
  form.match = [=](const Plan& plan) {
    const DotParams& p = params_of(plan);
    return if_matches(plan.in[0].storage == Storage::csr && plan.in[1].storage != Storage::csr &&
                          p.transpose_a == transposed && !p.transpose_b,
                      p.forward_stype.value_or(natural));
  };
  form.writes = [=](const Plan& plan) {
    return plan.out[0].storage == natural ? natural : Storage::dense;
  };
  form.forward = {[=](Call& call) {
                    multiply_left(call, *call.in[0].sparse, transposed, call.in[1], call.out[0]);
                  },
                  [](const Plan& plan, const Holdings& holdings, Cost& cost) {
                    left_cost(plan, holdings, true, cost);
                  }};
  form.backward = {[=](Call& call) {
                     multiply_left(call, *call.in[0].sparse, !transposed, call.out_grad[0],
                                   call.in_grad[1]);
                   },
                   [](const Plan& plan, const Holdings& holdings, Cost& cost) {
                     left_cost(plan, holdings, false, cost);
                   }};
  if (!transposed) form.row_sparse_gradients = {1};
  form.data_inputs = {0};
  return form;
}

void right_cost(const Plan& plan, const Holdings& holdings, Cost& cost) {
  cost.flops = 2.0 * static_cast<double>(holdings.in[1].elements) *
               static_cast<double>(plan.out[0].shape[0]);
}

SparseForm csr_on_the_right() {
  SparseForm form;
  form.match = [](const Plan& plan) {
    const DotParams& p = params_of(plan);
    return if_matches(plan.in[0].storage == Storage::dense && plan.in[0].shape.rank() == 2 &&
                          plan.in[1].storage == Storage::csr,
                      p.forward_stype.value_or(p.transpose_a ? Storage::dense : Storage::csr));
  };
  form.writes = [](const Plan& plan) {
    const bool is_direct = plan.out[0].storage == Storage::csr && !params_of(plan).transpose_b;
    return is_direct ? Storage::csr : Storage::dense;
  };
  form.forward = {dense_times_csr, right_cost};
  form.backward = {dense_times_csr_backward,
                   [](const Plan& plan, const Holdings& holdings, Cost& cost) {
                     right_cost(plan, holdings, cost);
                     cost.bytes -= holdings.in[0].bytes();
                   }};
  form.data_inputs = {1};
  return form;
}

}  // namespace

OPPERF_DERIVED_OPERATORS(registry) {
  add_form(registry, "dot", csr_on_the_left(false));
  add_form(registry, "dot", csr_on_the_left(true));
  add_form(registry, "dot", csr_on_the_right());
  add_form(registry, "dot", {.match = [](const Plan& plan) {
             const Storage wanted = params_of(plan).forward_stype.value_or(Storage::dense);
             return if_matches(wanted != Storage::dense, wanted);
           }});
  registry.amend("dot").differences.emplace_back(
      "A csr lhs gets its gradient in any storage; in a dense gradient array MXNet gives zeros.");
}

}  // namespace opperf::sparse
