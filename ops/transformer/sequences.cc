#include "ops/transformer/sequences.h"

#include <algorithm>

#include "ops/common/map.h"
#include "ops/common/parallel.h"

namespace opperf::attention {
namespace {

std::vector<Tokens> consecutive(const Tensor& starts, const char* name, int64_t tokens) {
  const std::span<const int32_t> at(starts.as<int32_t>(), starts.size());
  for (size_t i = 0; i < at.size(); ++i) {
    if (at[i] < (i > 0 ? at[i - 1] : 0) || at[i] > tokens)
      fail(name, "[", i, "] is ", at[i], ", but its values must ascend within 0 to ", tokens);
  }
  std::vector<Tokens> runs;
  for (size_t i = 1; i < at.size(); ++i) {
    const int64_t count = at[i] - at[i - 1];
    runs.push_back({count, std::max<int64_t>(count, 1), {at[i - 1]}});
  }
  return runs;
}

std::vector<Tokens> paged(const Tensor& lengths, const Tensor& table, const Shape& pool) {
  const int64_t width = table.shape[1];
  const int64_t page_size = pool[1];
  std::vector<Tokens> runs;
  for (int64_t i = 0; i < lengths.size(); ++i) {
    Tokens& run = runs.emplace_back(Tokens{lengths.as<int32_t>()[i], page_size});
    if (run.count < 0 || ceil_div(run.count, page_size) > width) {
      fail("seqused_k[", i, "] is ", run.count, ", but a row of block_table holds ", width,
           " pages of ", page_size);
    }
    for (int64_t j = 0; j * page_size < run.count; ++j) {
      const int64_t page = table.as<int32_t>()[i * width + j];
      if (page < 0 || page >= pool[0])
        fail("block_table[", i, ",", j, "] is ", page, ", but key has ", pool[0], " pages");
      run.starts.push_back(page * page_size);
    }
  }
  return runs;
}

int64_t heads_of(const Tensor& packed) { return packed.shape[packed.shape.rank() - 2]; }

}  // namespace

void WindowSettings::describe(Fields<WindowSettings>& f) {
  f.add("scale", &WindowSettings::scale, "Multiplies the scores; None for 1 / sqrt(depth).");
  f.add("window_size", &WindowSettings::window_size,
        "How many keys a query sees before and after its own, or -1 for all. The last query stands "
        "at the last key, and (-1,0) is causal.")
      .at_least(-1)
      .timed({"(-1,0)"});
  f.add("enable_gqa", &WindowSettings::enable_gqa,
        "Lets each key head serve several neighbouring query heads.");
}

Band WindowSettings::band(int64_t queries, int64_t keys) const {
  Band band;
  const int64_t shift = keys - queries;
  if (window_size[0] >= 0 && window_size[0] < keys - 1) band.lowest = shift - window_size[0];
  if (window_size[1] >= 0 && window_size[1] < queries - 1) band.highest = shift + window_size[1];
  return band;
}

std::vector<Sequence> sequences_of(const Call& call, std::span<const Tensor> indices) {
  const Shape& key = call.in[kKey].shape;
  std::vector<Tokens> queries = consecutive(indices[0], "cu_seq_q", call.in[kQuery].shape[0]);
  std::vector<Tokens> keys = indices.size() > 2 ? paged(indices[1], indices[2], key)
                                                : consecutive(indices[1], "cu_seq_k", key[0]);
  std::vector<Sequence> sequences;
  for (size_t i = 0; i < queries.size(); ++i)
    sequences.push_back({std::move(queries[i]), std::move(keys[i])});
  return sequences;
}

void clear_loose_tokens(Call& call, std::span<const Sequence> sequences,
                        const SequenceSteps& steps) {
  const std::span<const Tensor> results = call.is_backward ? call.in_grad.first(3) : call.out;
  for (size_t i = 0; i < results.size(); ++i) {
    int64_t covered = 0;
    for (const Sequence& each : sequences) {
      if (each.queries.count > 0 && call.in[kQuery].shape[1] > 0)
        covered += (call.is_backward && i != kQuery ? each.keys : each.queries).count;
    }
    if (results[i] && covered < results[i].shape[0]) steps.zero(call, results[i]);
  }
}

Effort attend_sequence(const Call& call, const Sequence& sequence, const SequenceSteps& steps) {
  std::array<Tensor, 3> in;
  std::array<Tensor, 2> out;
  std::array<Tensor, 1> out_grad;
  std::array<Tensor, 3> in_grad;
  Call part = call.part(in, out, out_grad, in_grad);
  const int64_t query_heads = heads_of(call.in[kQuery]);
  if (sequence.queries.count == 0 || query_heads == 0) return {};
  const auto tokens_of = [&](size_t input) -> const Tokens& {
    return input == kQuery ? sequence.queries : sequence.keys;
  };
  const auto stage = [&](const Tensor& packed, const Tokens& tokens, DType dtype, bool gathers) {
    const TensorType type{{heads_of(packed), tokens.count, packed.shape.back()}, dtype};
    const Tensor gathered = packed ? part.scratch(type) : Tensor{type};
    if (gathered && gathers) steps.move(part, packed, tokens, gathered, true);
    return gathered;
  };
  const auto deliver = [&](const Tensor& gathered, const Tokens& tokens, const Tensor& packed) {
    if (gathered) steps.move(part, packed, tokens, gathered, false);
  };
  const int64_t rows = sequence.queries.count * (query_heads / heads_of(call.in[kKey]));
  const bool is_direct = steps.reads_pages && !call.is_backward && rows <= kMostDecodingRows &&
                         sequence.keys.count > 0;
  for (size_t i = 0; i < in.size(); ++i) {
    const Tensor& packed = call.in[i];
    in[i] = is_direct && i != kQuery
                ? packed.part(0, {heads_of(packed), sequence.keys.count, packed.shape.back()})
                : stage(packed, tokens_of(i), steps.dtype, true);
    if (call.is_backward) in_grad[i] = stage(call.in_grad[i], tokens_of(i), steps.dtype, false);
  }
  out[kOutput] = stage(call.out[kOutput], sequence.queries, steps.dtype, call.is_backward);
  out[kLogSumExp] = stage(call.out[kLogSumExp], sequence.queries, accumulator_dtype(steps.dtype),
                          call.is_backward);
  if (call.is_backward) out_grad[0] = stage(call.out_grad[0], sequence.queries, steps.dtype, true);

  const auto& settings = call.params<WindowSettings>();
  Problem problem(part, settings.scale, settings.band(sequence.queries.count, sequence.keys.count));
  if (is_direct) problem.pages = {sequence.keys.starts.data(), sequence.keys.page_size};
  steps.attend(part, problem);
  const std::string impl = part.impl;
  for (size_t i = 0; call.is_backward && i < in_grad.size(); ++i)
    deliver(in_grad[i], tokens_of(i), call.in_grad[i]);
  for (size_t i = 0; !call.is_backward && i < out.size(); ++i)
    deliver(out[i], sequence.queries, call.out[i]);
  return {impl, part.workspace_bytes()};
}

}  // namespace opperf::attention
