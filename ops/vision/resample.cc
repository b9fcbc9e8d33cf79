#include "ops/vision/resample.h"

#include <algorithm>

#include "ops/common/parallel.h"
#include "runtime/error.h"

namespace opperf::vision {

void resample_plain(const Call& call, const Resampling& job) {
  const int64_t width = job.input.shape[3];
  const int64_t in_pixels = job.input.shape.size(2, 4);
  const int64_t out_pixels = job.output.shape.size(2, 4);
  const int64_t grain = grain_for(in_pixels + out_pixels);
  parallel_for(job.input.shape.size(0, 2), grain, [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      double* const x = job.input.as<double>() + plane * in_pixels;
      double* y = job.output.as<double>() + job.output_plane(plane) * out_pixels;
      if (call.is_backward) std::fill_n(x, in_pixels, 0.0);
      if (!call.is_backward && !job.adds) std::fill_n(y, out_pixels, 0.0);
      for (int64_t i = 0; i < job.rows.outputs(); ++i, y += job.columns.outputs()) {
        for (const Taps::Tap& row : job.rows[i]) {
          for (int64_t j = 0; j < job.columns.outputs(); ++j) {
            for (const Taps::Tap& column : job.columns[j]) {
              double& source = x[row.index * width + column.index];
              const double weight = row.weight * column.weight;
              call.is_backward ? source += weight * y[j] : y[j] += weight * source;
            }
          }
        }
      }
    }
  });
}

void require_images(std::string_view name, const Shape& shape) {
  if (shape.rank() != 4) fail(name, " has shape ", shape, ", but needs 4 axes");
  if (shape.size(2, 4) == 0) fail(name, " has shape ", shape, ", so its images have no pixels");
}

}  // namespace opperf::vision
