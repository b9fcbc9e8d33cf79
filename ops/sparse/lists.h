// Sums of selected rows of a dense matrix, which the sparse products and Embedding come down to.
#pragma once

#include "runtime/call.h"
#include "runtime/sparse.h"

namespace opperf::sparse {

/// List `i` has the terms from `starts[i]` up to `starts[i + 1]`. The pointers lead into an operand
/// or into scratch memory.
struct Lists {
  int64_t count = 0;
  const int64_t* starts = nullptr;
  /// For each list, the row of the result. Null if there is a list for every row.
  const int64_t* targets = nullptr;
  /// For each term, the row that it adds.
  const int64_t* sources = nullptr;
  /// For each term, the position of its factor. Null if that is its own.
  const int64_t* factors = nullptr;

  int64_t terms() const { return starts[count]; }
};

/// One list for each distinct key, in ascending order, whose sources are the positions of the key.
/// Keys lie in [0, extent).
Lists group_by_key(Call& call, std::span<const int64_t> keys, int64_t extent);

Lists rows_of(const SparseData& csr);
/// Leaves out the empty columns.
Lists columns_of(Call& call, const SparseData& csr);

/// Adds empty lists, so that there is one for each of `rows`.
Lists with_every_row(Call& call, const Lists& lists, int64_t rows);

/// For each of `rows`, the entry of a row_sparse tensor that holds it, or -1.
int64_t* find_entries(Call& call, const SparseData& data, std::span<const int64_t> rows);
/// Turns the sources into entries of a row_sparse tensor, and drops the terms that it lacks. Lists
/// that have targets are dropped with their last term.
Lists restricted_to(Call& call, const Lists& lists, const SparseData& data);

/// Writes a row of `width` sums for each list. The tensors have one floating dtype; without
/// `factors`, each is 1. Names itself in `call.impl`. The threads do not affect the result.
void sum_lists(Call& call, const Lists& lists, const Tensor& factors, const Tensor& rows,
               int64_t width, const Tensor& sums);
/// The same, into a dense tensor or into the target rows of a row_sparse one.
void sum_lists_into(Call& call, const Lists& lists, const Tensor& factors, const Tensor& rows,
                    const Tensor& result);

}  // namespace opperf::sparse
