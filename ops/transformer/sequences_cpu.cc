#include <atomic>
#include <cmath>
#include <exception>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/transformer/sequences.h"

namespace opperf::attention {
namespace {

void move_tokens(Call& /*call*/, const Tensor& packed, const Tokens& tokens, const Tensor& gathered,
                 bool gathers) {
  const int64_t heads = gathered.shape[0];
  const int64_t depth = gathered.shape[2];
  parallel_for(tokens.count, grain_for(heads * depth), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t token = tokens.starts[i / tokens.page_size] + i % tokens.page_size;
      for (int64_t head = 0; head < heads; ++head) {
        void* there = packed.address((token * heads + head) * depth);
        void* here = gathered.address((head * tokens.count + i) * depth);
        gathers ? convert_fast(there, packed.dtype, here, gathered.dtype, depth)
                : convert_fast(here, gathered.dtype, there, packed.dtype, depth);
      }
    }
  });
}

void zero(Call& /*call*/, const Tensor& tensor) { zero_tensor(tensor); }

void tuned(Call& call, const Problem& problem) {
  if (problem.keys > 0)
    return call.is_backward ? tuned_backward(call, problem) : tuned_forward(call, problem);
  zero_tensor(call.is_backward ? call.in_grad[kQuery] : call.out[kOutput]);
  const Tensor& logs = call.out[kLogSumExp];
  std::fill_n(logs.as<float>(), logs.size(), -std::numeric_limits<float>::infinity());
}

/// Threads take whole sequences where that can keep them all busy, and else share each.
void run(Call& call, const SequenceSteps& steps) {
  const std::vector<Sequence> sequences = sequences_of(call, call.in.subspan(kQueryStarts));
  clear_loose_tokens(call, sequences, steps);
  double total = 0;
  double largest = 0;
  for (const Sequence& each : sequences) {
    const double work =
        static_cast<double>(each.queries.count) * static_cast<double>(each.keys.count);
    total += work;
    largest = std::max(largest, work);
  }
  const int parts = total > 3 * largest * thread_count() ? thread_count() : 1;
  std::vector<Effort> efforts(parts);
  std::vector<std::exception_ptr> errors(parts);
  std::atomic<size_t> next = 0;
  parallel_parts(parts, parts, [&](int part, int64_t /*begin*/, int64_t /*end*/) {
    try {
      for (size_t i = next++; i < sequences.size(); i = next++)
        efforts[part].add(attend_sequence(call, sequences[i], steps));
    } catch (...) {
      errors[part] = std::current_exception();
    }
  });
  for (int part = 0; part < parts; ++part) {
    if (errors[part]) std::rethrow_exception(errors[part]);
    call.parts_workspace_bytes += efforts[part].workspace_bytes;
  }
}

}  // namespace

void attend_sequences(Call& call) {
  const int64_t depth = call.in[kQuery].shape.back();
  const auto scale = static_cast<float>(scale_for(call.params<WindowSettings>().scale, depth));
  const bool is_tuned = call.dtype() != DType::float64 && std::isnormal(scale) && depth > 0 &&
                        call.in[kValue].shape.back() > 0;
  run(call, is_tuned ? SequenceSteps{DType::float32, move_tokens, zero, tuned, true}
                     : SequenceSteps{DType::float64, move_tokens, zero, plain});
  call.impl = is_tuned ? simd::active_name() : "plain";
}

void sequence_terms(Call& call) { run(call, {DType::float64, move_tokens, zero, terms}); }

}  // namespace opperf::attention
