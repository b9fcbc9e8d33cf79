#include "bench/problem/sparsity.h"

#include <algorithm>

#include "runtime/parse.h"
#include "runtime/sparse_form.h"

namespace opperf::bench {
namespace {

constexpr std::array<std::string_view, 4> kPatterns = {"csr", "row_sparse", "dense", "dense_rows"};

}  // namespace

Storage Sparsity::storage() const {
  if (pattern == Pattern::csr) return Storage::csr;
  return pattern == Pattern::row_sparse ? Storage::row_sparse : Storage::dense;
}

bool Sparsity::counts_rows() const {
  return pattern == Pattern::row_sparse || pattern == Pattern::dense_rows;
}

std::optional<Sparsity> parse_sparsity(std::string_view text) {
  const size_t at = text.find('@');
  const std::string name = lower(trim(text.substr(0, at)));
  const auto* found = std::find(kPatterns.begin(), kPatterns.end(), name);
  if (at == std::string_view::npos) {
    if (found == kPatterns.end()) return std::nullopt;
    fail(name, " needs a density, as in ", name, "@0.01");
  }
  if (found == kPatterns.end()) fail(in_quotes(name), " is not one of ", join(kPatterns, ", "));
  const double density = parse_real(trim(text.substr(at + 1)));
  if (!(density >= 0 && density <= 1)) fail("the density ", density, " is not between 0 and 1");
  return Sparsity{static_cast<Sparsity::Pattern>(found - kPatterns.begin()), density};
}

std::string to_text(const Sparsity& sparsity) {
  return cat(kPatterns.at(static_cast<size_t>(sparsity.pattern)), "@", sparsity.density);
}

bool has_sparse_operand(const Plan& plan) {
  return plan.sparse_form != nullptr ||
         std::any_of(plan.in.begin(), plan.in.end(),
                     [](const TensorType& type) { return type.storage != Storage::dense; });
}

bool wants_gradient(const Plan& plan, size_t input) {
  return plan.has_gradient(input) &&
         (plan.sparse_form == nullptr || !plan.sparse_form->data_inputs.contains(input));
}

bool runs_in_place(const Plan& plan) {
  return plan.sparse_form != nullptr && plan.sparse_form->lazy_input.has_value();
}

}  // namespace opperf::bench
