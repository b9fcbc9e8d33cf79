// Optimizer steps with a row_sparse gradient.
#include <algorithm>
#include <numeric>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/optimizer/params.h"
#include "ops/sparse/forms.h"

namespace opperf::sparse {
namespace {

using optimizer::Step;
using optimizer::Update;

constexpr size_t kGrad = 1;
constexpr int64_t kZeros = 4096;

/// Makes `to` store every row of `from`, and returns them as a dense tensor. Both are row_sparse,
/// and may be the same.
Tensor with_all_rows(const Tensor& from, SparseData& to) {
  const int64_t rows = from.shape[0];
  if (from.sparse != &to || to.count() != rows) {
    SparseData full(from);
    full.allocate(rows);
    std::iota(full.indices(), full.indices() + rows, 0);
    copy_storage(from, full.values());
    to = std::move(full);
  }
  return to.values();
}

/// Updates the rows that the gradient stores. Neighbouring ones go together.
void update_stored_rows(const Update& update, const SparseData& grad) {
  const int64_t width = grad.width();
  const int64_t* rows = grad.indices();
  parallel_for(grad.count(), grain_for(4 * width), [&](int64_t begin, int64_t end) {
    for (int64_t first = begin, next = begin; first < end; first = next) {
      while (next < end && rows[next] - rows[first] == next - first) ++next;
      update.run(rows[first] * width, first * width, (next - first) * width);
    }
  });
}

/// Updates every row, with a gradient of zeros between the stored ones.
void update_all_rows(Call& call, const Update& update, const SparseData& grad) {
  Update idle = update;
  idle.grad = call.scratch({{kZeros}, update.grad.dtype});
  zero_tensor(idle.grad);
  const int64_t width = grad.width();
  const int64_t* rows = grad.indices();
  parallel_for(grad.type().shape[0], grain_for(width), [&](int64_t begin, int64_t end) {
    int64_t entry = std::lower_bound(rows, rows + grad.count(), begin) - rows;
    for (int64_t row = begin; row < end; ++row, ++entry) {
      const int64_t stored = entry < grad.count() ? std::min(rows[entry], end) : end;
      for (int64_t at = row * width; at < stored * width; at += kZeros) {
        idle.run(at, 0, std::min(kZeros, stored * width - at));
      }
      row = stored;
      if (row < end) update.run(row * width, entry * width, width);
    }
  });
}

/// A row_sparse weight or state comes to store all its rows, and is then as good as dense.
void run_step(Call& call, const Step& step, bool is_lazy) {
  std::vector<Tensor> inputs(call.in.begin(), call.in.end());
  for (size_t i = kGrad + 1; i < inputs.size(); ++i) {
    if (inputs[i].sparse != nullptr) inputs[i] = with_all_rows(inputs[i], *inputs[i].sparse);
  }
  Tensor out = call.out[0];
  std::optional<SparseData> result;
  if (out.sparse != nullptr) {
    const bool in_place = out.sparse == inputs[0].sparse;
    out = inputs[0] = with_all_rows(inputs[0], in_place ? *out.sparse : result.emplace(out));
  } else if (is_lazy && out.data != inputs[0].data) {
    copy_tensor(inputs[0], out);
  }
  const SparseData& grad = *call.in[kGrad].sparse;
  inputs[kGrad] = grad.values();
  const Update update = make_update(call, step, inputs, out);
  is_lazy ? update_stored_rows(update, grad) : update_all_rows(call, update, grad);
  if (result) *call.out[0].sparse = std::move(*result);
  call.impl = cat(is_lazy ? "lazy:" : "sparse:", update.impl());
}

/// MXNet's rule, which is lazy only if the states are stored as the weight is.
bool is_lazy(const Plan& plan, const Step& step) {
  const Storage weight = plan.in[0].storage;
  if (step.rule == optimizer::Rule::ftrl && weight == Storage::dense) return false;
  return step.lazy_update &&
         std::all_of(plan.in.begin() + kGrad + 1, plan.in.end(),
                     [&](const TensorType& state) { return state.storage == weight; });
}

/// The gradient's rows of the weight and of each state are read and written.
void count_stored_rows(const Plan& plan, const Holdings& holdings, Cost& cost) {
  const Holding& grad = holdings.in[kGrad];
  const int64_t tensors = std::ssize(plan.in) - 1;
  cost.bytes = grad.bytes() + 2 * tensors * grad.elements * size_of(plan.dtype());
  cost.flops *= static_cast<double>(grad.elements) /
                static_cast<double>(std::max<int64_t>(grad.type.size(), 1));
}

template <class P>
void add_forms(Registry& registry, std::string_view op) {
  for (const bool lazy : {true, false}) {
    SparseForm form;
    form.match = [lazy](const Plan& plan) {
      const auto is_csr = [](const TensorType& type) { return type.storage == Storage::csr; };
      return if_matches(plan.in[kGrad].storage == Storage::row_sparse &&
                            std::none_of(plan.in.begin(), plan.in.end(), is_csr) &&
                            is_lazy(plan, plan.params.as<P>()) == lazy,
                        plan.in[0].storage);
    };
    form.forward.kernel = [lazy](Call& call) { run_step(call, call.params<P>(), lazy); };
    if (lazy) {
      form.forward.cost = count_stored_rows;
      form.lazy_input = kGrad;
    }
    add_form(registry, op, std::move(form));
  }
}

}  // namespace

OPPERF_DERIVED_OPERATORS(registry) {
  add_forms<optimizer::SgdParams>(registry, "sgd_update");
  add_forms<optimizer::SgdMomentumParams>(registry, "sgd_mom_update");
  add_forms<optimizer::AdamParams>(registry, "adam_update");
  add_forms<optimizer::FtrlParams>(registry, "ftrl_update");
}

}  // namespace opperf::sparse
