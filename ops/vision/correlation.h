// Output (i, j) of a displacement compares the patch of data1 whose top left corner lies at
// (i, j) * stride1 + max_displacement in the padded image with the displaced patch of data2.
#pragma once

#include "ops/common/parallel.h"
#include "runtime/call.h"

namespace opperf::vision {

struct CorrelationParams {
  int64_t kernel_size = 1;
  int64_t max_displacement = 1;
  int64_t stride1 = 1;
  int64_t stride2 = 1;
  int64_t pad_size = 0;
  bool is_multiply = true;

  static void describe(Fields<CorrelationParams>& f) {
    using P = CorrelationParams;
    const auto size = [&](const char* name, int64_t P::*field, double least, const char* help) {
      return &f.add(name, field, help).at_least(least).at_most(32767);
    };
    size("kernel_size", &P::kernel_size, 1, "The odd size of a patch.")->at_most(255);
    size("max_displacement", &P::max_displacement, 0, "How far data2's patch moves either way.");
    size("stride1", &P::stride1, 1, "The step between the patches of data1.");
    size("stride2", &P::stride2, 1, "The step between displacements.");
    size("pad_size", &P::pad_size, 0, "The zeros around both inputs.");
    f.add("is_multiply", &P::is_multiply, "Averages products, and not absolute differences.");
  }

  /// The displacements along one axis.
  int64_t steps() const { return max_displacement / stride2 * 2 + 1; }
  int64_t displacement(int64_t step) const { return (step - steps() / 2) * stride2; }
  /// 1 over the number of terms in an output.
  double share(const Shape& data) const {
    return 1 / (static_cast<double>(kernel_size * kernel_size) * static_cast<double>(data[1]));
  }
};

/// Serves both passes.
bool correlate_tuned(Call& call);

}  // namespace opperf::vision
