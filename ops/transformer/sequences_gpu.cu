// The host waits for the lengths, and then launches the kernels of each sequence.
#include "ops/common/rebound.h"
#include "ops/cuda/tensors.h"
#include "ops/transformer/attention_gpu.h"
#include "ops/transformer/sequences.h"

namespace opperf::gpu {
namespace {

using namespace attention;

struct MoveTokens {
  Elements packed;
  Elements gathered;
  const int64_t* starts;
  Divisor page_size;
  Divisor count;
  Divisor depth;
  int64_t heads;
  bool gathers;

  __device__ void operator()(int64_t i) const {
    const auto [row, column] = depth.split(i);
    const auto [head, token] = count.split(row);
    const auto [page, place] = page_size.split(token);
    const int64_t there = ((starts[page] + place) * heads + head) * depth.value() + column;
    gathers ? gathered.set(i, packed.get<double>(there))
            : packed.set(there, gathered.get<double>(i));
  }
};

void move_tokens(Call& call, const Tensor& packed, const Tokens& tokens, const Tensor& gathered,
                 bool gathers) {
  for_each(call, gathered.size(),
           MoveTokens{packed, gathered, upload(call, tokens.starts), tokens.page_size, tokens.count,
                      gathered.shape[2], gathered.shape[0], gathers});
}

struct BandMask {
  Band band;
  Divisor keys;
  bool* sees;

  __device__ void operator()(int64_t i) const {
    const auto [query, key] = keys.split(i);
    sees[i] = key >= query + band.lowest && key <= query + band.highest;
  }
};

/// The kernels know a causal band, and get any other as a mask.
void attend_band(Call& call, const Problem& p) {
  const bool is_open = p.band.highest == Band::kFar;
  if (p.band.lowest == -Band::kFar && (is_open || p.is_causal())) return attend(call, p);
  const Tensor mask = call.scratch({{p.queries, p.keys}, DType::boolean});
  for_each(call, mask.size(), BandMask{p.band, p.keys, mask.as<bool>()});
  const std::array in = {call.in[kQuery], call.in[kKey], call.in[kValue], mask};
  const std::array in_grad = {call.in_grad[kQuery], call.in_grad[kKey], call.in_grad[kValue],
                              Tensor()};
  const Rebound rebound(call);
  call.in = in;
  call.in_grad = in_grad;
  attend(call, Problem(call, p.scale, {}));
}

void attend_all(Call& call) {
  std::vector<std::vector<int32_t>> values;
  std::vector<Tensor> indices;
  for (const Tensor& input : call.in.subspan(kQueryStarts)) {
    indices.push_back({input, values.emplace_back(input.size()).data()});
    if (input) read_back(call, indices.back().data, input.data, input.bytes());
  }
  const std::vector<Sequence> sequences = sequences_of(call, indices);
  const SequenceSteps steps{call.dtype(), move_tokens, zero, attend_band};
  clear_loose_tokens(call, sequences, steps);
  Effort effort{"cuda:memset"};
  for (const Sequence& sequence : sequences) effort.add(attend_sequence(call, sequence, steps));
  call.impl = effort.impl;
  call.parts_workspace_bytes = effort.workspace_bytes;
}

}  // namespace

OPPERF_GPU_OPERATORS(registry) {
  attach(registry, "varlen_attn", attend_all, attend_all);
  attach(registry, "paged_attention", attend_all);
}

}  // namespace opperf::gpu
