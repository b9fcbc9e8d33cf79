// The SIMD loops of attention. A block of scores is stored key by query, `kPanelWidth` floats to a
// key, so that each lane follows one query and no softmax has to add across lanes.
#pragma once

#include <cstdint>

namespace opperf::attention {

/// Blocks are padded to a multiple of this many queries, which every vector's width divides.
inline constexpr int64_t kQueryStep = 16;

/// The running softmax of each query.
struct Running {
  float* top;    ///< the largest score so far
  float* sum;    ///< of exp(score - top)
  float* decay;  ///< the factor that the last block gave earlier weights
};

struct Loops {
  /// Takes in a block, whose scores become exp(score - top).
  void (*weigh_block)(float* scores, int64_t keys, int64_t queries, const Running& running);
  /// The same for the adjacent scores of one query.
  void (*weigh_line)(float* scores, int64_t keys, const Running& running);
  /// Scores become weights, and the gradients of the weights become those of the scores. A weight
  /// is exp((score - base) - rest).
  void (*through_softmax)(float* scores, float* gradients, int64_t keys, int64_t queries,
                          const float* bases, const float* rests, const float* means);
  /// Multiplies each row by its factor.
  void (*scale_rows)(float* matrix, int64_t rows, int64_t width, const float* factors);
};

/// Those of the active SIMD target.
Loops active_loops();

}  // namespace opperf::attention
