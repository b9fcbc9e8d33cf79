#include "bench/check/portions.h"

#include <algorithm>
#include <set>

#include "bench/operands/inputs.h"
#include "runtime/judge.h"

namespace opperf::bench {
namespace {

constexpr int64_t kPortionBytes = int64_t{128} << 20;

/// The number of rows, or 0 if they are not independent.
int64_t batch_of(const Plan& plan) {
  if (!plan.op->batched || !plan.op->batched(plan).contains(0)) return 0;
  // A row's random numbers depend on its place in the whole batch.
  const bool is_judged =
      judge_of(plan, Pass::forward) != nullptr || judge_of(plan, Pass::backward) != nullptr;
  return plan.in[0].shape.rank() == 0 || plan.op->is_random || is_judged ? 0 : plan.in[0].shape[0];
}

}  // namespace

std::vector<Rows> sample_rows(const Plan& plan, uint64_t seed) {
  const int64_t batch = batch_of(plan);
  const int64_t count = std::clamp<int64_t>(batch / 8, 4, 128);
  if (batch <= count) return {};
  std::set<int64_t> chosen = {0, batch - 1};
  while (std::ssize(chosen) < count) {
    seed = derive_seed(seed, "row");
    chosen.insert(static_cast<int64_t>(seed % static_cast<uint64_t>(batch)));
  }
  std::vector<Rows> rows;
  rows.reserve(chosen.size());
  for (const int64_t row : chosen) rows.push_back({row, 1});
  return rows;
}

std::vector<Rows> split_rows(const Plan& plan) {
  const int64_t batch = batch_of(plan);
  if (batch == 0) return {};
  int64_t row_bytes = 1;
  for (size_t i = 0; i < plan.in.size(); ++i)
    row_bytes += plan.op->batched(plan).contains(i) ? plan.in[i].bytes() / batch : 0;
  for (const TensorType& output : plan.out) row_bytes += output.bytes() / batch;
  const int64_t each = std::max<int64_t>(kPortionBytes / row_bytes, 1);
  std::vector<Rows> parts;
  for (int64_t first = 0; batch > 2 * each && first < batch; first += each)
    parts.push_back({first, std::min(each, batch - first)});
  return parts;
}

}  // namespace opperf::bench
