// What the kernels of quantize, dynamic_quantize and dequantize share between devices.
#pragma once

#include "ops/quantized/codes.h"

namespace opperf::quantized {

/// A call of `quantize` or `dynamic_quantize`.
struct Encoding {
  explicit Encoding(const Call& call);

  Tensor values;
  Tensor scales;
  Tensor codes;
  bool finds_scales;
  DType code_dtype;  ///< that of `codes`, unless the reference has widened it
  CodeRange range;
  int64_t run;
};

/// The operands of a call of `dequantize`.
Codes codes_of(const Call& call);

}  // namespace opperf::quantized
