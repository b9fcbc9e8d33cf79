// The loops behind `Stencil`, which says what each does.
#pragma once

#include "ops/common/stencil.h"

namespace opperf {

struct StencilLoops {
  using Geometry = Stencil::Geometry;

  void (*load_input)(const Geometry&, const float* plane, float* in);
  void (*store_input)(const Geometry&, const float* in, float* plane);
  void (*load_output)(const Geometry&, const float* plane, float* out);
  void (*store_output)(const Geometry&, const float* out, float* plane);
  void (*correlate)(const Geometry&, const float* in, const float* weights, const float* start,
                    float* out);
  void (*spread)(const Geometry&, const float* out_grad, const float* weights, bool accumulate,
                 float* in_grad);
  void (*add_weight_gradient)(const Geometry&, const float* in, const float* out_grad,
                              double* sums);
  void (*scale)(const Geometry&, const float* factors, float* out);
  void (*maximum)(const Geometry&, const float* in, float* out);
  void (*spread_to_maximum)(const Geometry&, const float* in, const float* out_grad, float* winners,
                            float* in_grad);
};

/// Those of the active SIMD target.
const StencilLoops& stencil_loops();

}  // namespace opperf
