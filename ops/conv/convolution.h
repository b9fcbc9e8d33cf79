// What the kernels of Convolution share.
#pragma once

#include "ops/common/window.h"
#include "ops/conv/epilogue.h"
#include "runtime/call.h"

namespace opperf {

struct FilterParams;

struct Convolution {
  Window window;
  int64_t filters = 1;
  int64_t groups = 1;
  bool has_bias = true;
  const FilterParams* hints = nullptr;  ///< which the GPU kernels need

  int64_t group_channels() const { return window.channels / groups; }
  int64_t group_filters() const { return filters / groups; }
  /// The weights of one filter.
  int64_t filter_size() const { return group_channels() * window.taps(); }
};

Convolution convolution_of(const Params& params, const Shape& data);

// Each kernel serves both passes. The float32 ones take no empty tensors, and return false for a
// case that they do not cover.

/// In float64, as matrix products with the unfolded windows.
void convolve_plain(Call& call, const Convolution& convolution);
/// Plane by plane, for groups with too few filters to fill oneDNN's vectors.
bool convolve_planes(Call& call, const Convolution& convolution);
/// Whether the call is in bfloat16, and oneDNN is faster on that than any kernel is on floats.
bool suits_bfloat16(const Call& call, const Convolution& convolution);
/// Its factors may also be bfloat16, with results in that or in float32. It then also returns false
/// if a result is not finite.
bool convolve_onednn(Call& call, const Convolution& convolution, const Epilogue& epilogue = {});

}  // namespace opperf
