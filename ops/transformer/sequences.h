// Attention on sequences of different lengths, for varlen_attn and paged_attention. Their operands
// lie token by token. Each sequence is gathered into the form of scaled_dot_product_attention,
// whose kernels then run on it.
#pragma once

#include <algorithm>
#include <vector>

#include "ops/transformer/attention.h"

namespace opperf::attention {

/// After query, key and value. Without pages, `kKeyLengths` holds cu_seq_k.
enum SequenceInput : uint8_t { kQueryStarts = 3, kKeyLengths, kBlockTable };

struct WindowSettings {
  std::optional<double> scale;
  Tuple window_size = {-1, -1};
  bool enable_gqa = false;

  static void describe(Fields<WindowSettings>& f);

  /// The last query stands at the last key.
  Band band(int64_t queries, int64_t keys) const;
};

/// Some tokens of a tensor: `count` of them, in pages of `page_size`.
struct Tokens {
  int64_t count;
  int64_t page_size;
  std::vector<int64_t> starts;  ///< the first token of each page
};

struct Sequence {
  Tokens queries;
  Tokens keys;
};

/// From the call's index inputs, given as int32 in host memory. Throws if they make no sense.
std::vector<Sequence> sequences_of(const Call& call, std::span<const Tensor> indices);

/// What a device does for `attend_sequence`.
struct SequenceSteps {
  /// That of the gathered operands, but for the logs of the sums.
  DType dtype;
  /// Between `tokens` of `packed`, and `gathered`, which is heads by tokens by depth.
  void (*move)(Call& call, const Tensor& packed, const Tokens& tokens, const Tensor& gathered,
               bool gathers);
  void (*zero)(Call& call, const Tensor& tensor);
  void (*attend)(Call& call, const Problem& problem);
  /// Whether `attend` reads keys and values where they lie, in a decoding step.
  bool reads_pages = false;
};

/// Clears the results of the tokens that belong to no sequence.
void clear_loose_tokens(Call& call, std::span<const Sequence> sequences,
                        const SequenceSteps& steps);

/// What a sequence took.
struct Effort {
  std::string impl;
  int64_t workspace_bytes = 0;

  /// For sequences that run one after another.
  void add(const Effort& other) {
    if (!other.impl.empty()) impl = other.impl;
    workspace_bytes = std::max(workspace_bytes, other.workspace_bytes);
  }
};

/// Runs either pass, on any thread.
Effort attend_sequence(const Call& call, const Sequence& sequence, const SequenceSteps& steps);

/// The CPU's kernel for both operators and passes.
void attend_sequences(Call& call);
void sequence_terms(Call& call);

}  // namespace opperf::attention
