// Gathering and scattering, which every indexing operator comes down to.
#pragma once

#include "ops/indexing/indices.h"

namespace opperf {

/// Links two tensors of one dtype: the table is `outer x extent x inner`, the list is
/// `outer x count x inner`, and row j of the list belongs to row `positions[j]` of the table.
struct Rows {
  AroundAxis table;
  std::span<int64_t> positions;
};

// These run plain loops in a reference call, and name themselves in `call.impl`. Their results do
// not depend on the number of threads.

/// Fills the list from the table, and with zeros for `kNoIndex`.
void gather_rows(Call& call, const Rows& rows, const Tensor& table, const Tensor& list);
/// Makes each row of a floating table the sum of its rows in the list.
void sum_rows(Call& call, const Rows& rows, const Tensor& list, const Tensor& table);
/// Makes each row of the table the last of its rows in the list, or zeros.
void scatter_rows(Call& call, const Rows& rows, const Tensor& list, const Tensor& table);
/// Replaces by `kNoIndex` each position that occurs again later.
void forget_overwritten(Call& call, const Rows& rows);

}  // namespace opperf
