// What the declarations of the quantised operators share.
#pragma once

#include "runtime/registry.h"

namespace opperf::quantized {

inline constexpr DTypeSet kByteCodes = kFloat8s | DTypeSet{DType::int8};

inline Op quantized_family(const char* name, const char* help) {
  Op op(name, "quantized", help);
  return op.holds_float8().on_gpu();
}

/// Generated integer codes cover their whole range.
inline InputSpec codes_input(const char* name, const char* help, size_t position = 0) {
  return {.name = name,
          .help = help,
          .domain_for =
              [position](const Plan& plan) {
                const DType dtype = plan.in[position].dtype;
                if (is_floating(dtype)) return Domain::normal();
                return dtype == DType::uint8 ? Domain::indices(0, 255) : Domain::indices(-128, 127);
              },
          .differentiable = false};
}

inline InputSpec scale_input(const char* name, const char* help) {
  return {
      .name = name, .help = help, .domain = Domain::uniform(0.005, 0.02), .differentiable = false};
}

/// The input may have any dtype that computes. Generated ones have `usual`.
inline void expect_float(Inference& x, size_t input, DType usual = DType::float32) {
  x.suggest(input, usual);
  if (!kFloats.contains(x.dtype(input)))
    fail(x.name(input), " is ", x.dtype(input), ", but must be one of ", kFloats);
}

}  // namespace opperf::quantized
