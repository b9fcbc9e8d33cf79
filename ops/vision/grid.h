// A grid holds, for each pixel of an output, the x and then the y of the point that it shows. The
// centres of an image's outer pixels are at -1 and 1.
#pragma once

#include <vector>

#include "runtime/plan.h"

namespace opperf::vision {

/// The grids of 2 by 3 matrices that map (x, y, 1) of the output to the input.
class AffineGrid {
 public:
  AffineGrid(int64_t height, int64_t width);

  /// `T` and `G` are float or double. The arithmetic is in float64.
  template <class T, class G>
  void fill(const T* matrix, G* grid) const {
    for (int axis = 0; axis < 2; ++axis, matrix += 3) {
      const double slope = matrix[0];
      for (const double y : ys_) {
        const double start = matrix[1] * y + matrix[2];
        for (const double x : xs_) *grid++ = static_cast<G>(slope * x + start);
      }
    }
  }

  /// Writes the matrix's gradient, given the grid's.
  template <class T, class G>
  void gradient(const G* grid, T* matrix) const {
    for (int axis = 0; axis < 2; ++axis) {
      std::array<double, 3> totals{};
      for (const double y : ys_) {
        const std::array<double, 2> sums = row_sums(grid);
        totals = {totals[0] + sums[0], totals[1] + sums[1] * y, totals[2] + sums[1]};
        grid += xs_.size();
      }
      for (const double total : totals) *matrix++ = static_cast<T>(total);
    }
  }

  /// Takes every position as positive, so that `gradient` gives the size of its terms.
  void drop_signs();

 private:
  /// The sums of row * x and of row.
  template <class G>
  std::array<double, 2> row_sums(const G* row) const {
    double moment = 0;
    double sum = 0;
    const double* xs = xs_.data();
    const size_t width = xs_.size();
#pragma omp simd reduction(+ : moment, sum)
    for (size_t i = 0; i < width; ++i) {
      moment += row[i] * xs[i];
      sum += row[i];
    }
    return {moment, sum};
  }

  std::vector<double> xs_;
  std::vector<double> ys_;
};

/// Turns values from -1 to 1 into matrices near the identity.
Shaping near_identity();
/// Throws unless `target_shape` is a height and a width.
void require_target_shape(const Tuple& target_shape);

}  // namespace opperf::vision
