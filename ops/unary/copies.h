// Operators that copy, convert or fill, without arithmetic.
#pragma once

#include "ops/common/unary.h"
#include "ops/shape/view.h"

namespace opperf {

struct CastParams {
  DType dtype = DType::float32;

  static void describe(Fields<CastParams>& f) {
    f.add("dtype", &CastParams::dtype, "The dtype of the output.")
        .required()
        .timed({"float16", "int32"});
  }
};

struct MulticastParams {
  int64_t num_outputs = 0;
  bool cast_narrow = false;

  static void describe(Fields<MulticastParams>& f) {
    f.add("num_outputs", &MulticastParams::num_outputs, "The number of inputs, and of outputs.")
        .required()
        .at_least(1)
        .at_most(1 << 16)
        .timed({"3"});
    f.add("cast_narrow", &MulticastParams::cast_narrow,
          "Cast to the narrowest dtype, not the widest.");
  }
};

/// Mixed precision moves between float32 and the 16-bit types, and leaves other dtypes alone.
inline bool takes_amp_cast(DType dtype) { return dtype == DType::float32 || is_half(dtype); }

inline void infer_cast(Inference& x) { x.output(x.shape(0), x.params<CastParams>().dtype); }

inline void infer_amp_cast(Inference& x) {
  x.output(x.shape(0), takes_amp_cast(x.dtype()) ? x.params<CastParams>().dtype : x.dtype());
}

inline void infer_multicast(Inference& x) {
  const bool narrow = x.params<MulticastParams>().cast_narrow;
  std::optional<DType> common;
  for (size_t i = 0; i < x.input_count(); ++i) {
    x.suggest(i, x.shape(0));
    // Generated cases mix precisions, or there would be nothing to cast.
    if (i > 0 && x.dtype() == DType::float32) x.suggest(i, DType::float16);
    const DType dtype = x.dtype(i);
    if (!takes_amp_cast(dtype) || dtype == common) continue;
    if (common && is_half(*common) && is_half(dtype)) {
      if (narrow) fail("neither of float16 and bfloat16 is narrower than the other");
      common = DType::float32;
    } else if (!common || is_half(dtype) == narrow) {
      common = dtype;
    }
  }
  for (size_t i = 0; i < x.input_count(); ++i) {
    x.output(x.shape(i), takes_amp_cast(x.dtype(i)) ? common.value_or(x.dtype(i)) : x.dtype(i));
  }
}

template <class On>
void copy_forward(Call& call) {
  for (size_t i = 0; i < call.in.size(); ++i) On::copy(call, call.in[i], call.out[i]);
}

template <class On>
void copy_backward(Call& call) {
  for (size_t i = 0; i < call.in.size(); ++i) On::copy(call, call.out_grad[i], call.in_grad[i]);
}

template <class On>
Op copying(const char* name, const char* help,
           InputSpec input = {.name = "data", .help = "The input."}) {
  Op op(name, "unary", help);
  op.input(std::move(input))
      .stores_any_dtype()
      .infer(infer_same)
      .kernel(copy_forward<On>)
      .gradient({.kernel = copy_backward<On>})
      .accuracy(Accuracy::exact(), Accuracy::exact());
  return op;
}

template <class On>
Op filling(const char* name, const char* help, void (*kernel)(Call&)) {
  return copying<On>(name, help,
                     {.name = "data", .help = "Gives the shape and dtype.", .shape_only = true})
      .in_place()
      .kernel(kernel)
      .gradient(zero_gradient<On>());
}

template <class On>
void declare_copies(const On& on) {
  on.add(
      copying<On>("identity", "A copy of the input.").alias("_copy").familiar("copy").in_place());
  on.add(copying<On>("BlockGrad", "A copy of the input that stops its gradient.")
             .alias("stop_gradient")
             .in_place()
             .gradient(zero_gradient<On>()));
  on.add(copying<On>("cast", "Converts to another dtype.")
             .alias("Cast")
             .template params<CastParams>()
             .infer(infer_cast));
  on.add(copying<On>("amp_cast", "Converts float32, float16 or bfloat16; copies other dtypes.")
             .template params<CastParams>()
             .timed("dtype", {"float16", "bfloat16"})
             .infer(infer_amp_cast));
  on.add(copying<On>("amp_multicast", "Converts its inputs to the widest precision among them.",
                     {.name = "data", .help = "The inputs.", .variadic = true})
             .template params<MulticastParams>()
             .counted_by("num_outputs")
             .output_per_input()
             .infer(infer_multicast));
  on.add(filling<On>("zeros_like", "Zeros, with the shape and dtype of the input.",
                     [](Call& call) { On::zero(call, call.out[0]); }));
  on.add(filling<On>("ones_like", "Ones, with the shape and dtype of the input.",
                     [](Call& call) { fill_view(call, 1, View(call.out[0])); }));
}

}  // namespace opperf
