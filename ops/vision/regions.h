// What the kernels of ROIPooling and ROIAlign share. Each region is cut into bins, and a bin reads
// the pixels where the taps of its row and of its column cross.
#pragma once

#include "ops/vision/taps.h"
#include "runtime/call.h"

namespace opperf::vision {

struct Regions {
  int64_t height;  ///< in bins
  int64_t width;
  /// A bin is the first maximum of its pixels, and not their weighted sum. Without pixels it is 0.
  bool takes_maximum;
  /// Each bin of an output channel has an input channel of its own.
  bool position_sensitive = false;
  /// Of each region. One that names no image of the batch has image 0 and no taps.
  std::vector<int64_t> images;
  Taps rows;
  Taps columns;

  int64_t bins() const { return height * width; }
  std::span<const Taps::Tap> rows_of(int64_t region, int64_t bin) const {
    return rows[region * height + bin / width];
  }
  std::span<const Taps::Tap> columns_of(int64_t region, int64_t bin) const {
    return columns[region * width + bin % width];
  }
};

/// Both passes in float32, for tensors that are not empty. Returns false for a few huge planes.
bool pool_regions_tuned(Call& call, const Regions& regions);

}  // namespace opperf::vision
