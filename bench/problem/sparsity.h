// Cases with sparse operands. In shared memory these lie as if they were dense, so drawing,
// guarding and comparing them needs nothing new; the worker converts them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "runtime/plan.h"

namespace opperf::bench {

/// How an input is stored, and how much of it is not zero. It is written as `csr@0.01`.
struct Sparsity {
  enum class Pattern : uint8_t {
    csr,
    row_sparse,
    dense,       ///< dense storage, with scattered elements
    dense_rows,  ///< dense storage, with whole rows
  };
  Pattern pattern = Pattern::csr;
  double density = 1;

  Storage storage() const;
  bool counts_rows() const;
};

/// Empty if the text is about something else. Throws `Error` for a bad pattern or density.
std::optional<Sparsity> parse_sparsity(std::string_view text);
using opperf::to_text;
std::string to_text(const Sparsity& sparsity);

/// Whether an operand or a gradient is sparse.
bool has_sparse_operand(const Plan& plan);
/// Whether the backward pass of a case includes this input's gradient.
bool wants_gradient(const Plan& plan, size_t input);
/// Whether the case overwrites its first input, since a new output would cost more than the call.
bool runs_in_place(const Plan& plan);

}  // namespace opperf::bench
