// Changing the size of images by one linear map along the height and another along the width.
#pragma once

#include "ops/vision/taps.h"
#include "runtime/call.h"

namespace opperf::vision {

struct Resampling {
  Taps rows;
  Taps columns;
  Tensor input;               ///< or its gradient, which a backward call overwrites
  Tensor output;              ///< or its gradient
  int64_t first_channel = 0;  ///< where the input's channels lie among the output's
  bool adds = false;          ///< to the output

  /// The output's plane that belongs to one of the input's.
  int64_t output_plane(int64_t plane) const {
    return plane / input.shape[1] * output.shape[1] + first_channel + plane % input.shape[1];
  }
};

void resample_plain(const Call& call, const Resampling& job);
/// Returns false for rows of more than 2^31 elements, and sums too long for float32.
bool resample_tuned(Call& call, const Resampling& job);

/// Throws unless `shape` is a batch of images that have pixels.
void require_images(std::string_view name, const Shape& shape);

}  // namespace opperf::vision
