// The declarations of the products with a quantised weight.
#include "ops/quantized/declare.h"
#include "ops/quantized/product.h"

namespace opperf::quantized {
namespace {

struct ScaledParams {
  DType out_dtype = DType::bfloat16;
  bool use_bias = false;

  static void describe(Fields<ScaledParams>& f) {
    f.add("out_dtype", &ScaledParams::out_dtype, "The floating dtype of the result.");
    f.add("use_bias", &ScaledParams::use_bias, "Takes the bias input.");
  }
};

struct Int4Params {
  int64_t group_size = 128;
  bool use_zeros = false;

  static void describe(Fields<Int4Params>& f) {
    f.add("group_size", &Int4Params::group_size, "The neighbouring weights that share a scale.")
        .at_least(1);
    f.add("use_zeros", &Int4Params::use_zeros, "Takes the zeros input.");
  }
};

/// Input 1 is a matrix with `columns` columns. Returns the shape of the result.
Shape expect_weight(Inference& x, int64_t columns) {
  x.suggest(1, {x.shape(0).back(), columns});
  x.require_rank(1, 2, 2);
  x.expect_shape(1, {x.shape(1)[0], columns});
  Shape out = x.shape(0);
  out[out.rank() - 1] = x.shape(1)[0];
  return out;
}

void expect_byte_codes(Inference& x, DType usual) {
  x.suggest(1, usual);
  if (!kByteCodes.contains(x.dtype(1)))
    fail(x.name(1), " is ", x.dtype(1), ", but must be one of ", kByteCodes);
}

void expect_one_or(Inference& x, size_t input, const Shape& each) {
  x.suggest(input, each);
  expect_float(x, input);
  if (x.shape(input).size() != 1 && x.shape(input) != each)
    fail(x.name(input), " has shape ", x.shape(input), ", but needs ", each, " or a single value");
}

void infer_scaled(Inference& x) {
  const auto& p = x.params<ScaledParams>();
  x.require_rank(0, 2, 2);
  const Shape out = expect_weight(x, x.shape(0)[1]);
  expect_byte_codes(x, x.dtype());
  expect_one_or(x, 2, {out[0], 1});
  expect_one_or(x, 3, {out[1], 1});
  if (!kFloats.contains(p.out_dtype))
    fail("out_dtype is ", p.out_dtype, ", but must be one of ", kFloats);
  if (p.use_bias) {
    x.expect_shape(4, {out[1]});
    expect_float(x, 4, p.out_dtype);
  }
  x.output(out, p.out_dtype);
}

void infer_int8(Inference& x) {
  x.require_rank(0, 1);
  const Shape out = expect_weight(x, x.shape(0).back());
  expect_byte_codes(x, DType::int8);
  x.expect_shape(2, {out.back()});
  expect_float(x, 2, x.dtype());
  x.output(out);
}

void infer_int4(Inference& x) {
  const int64_t group = x.params<Int4Params>().group_size;
  x.require_rank(0, 1);
  const int64_t k = x.shape(0).back();
  if (k % 2 != 0 || k % group != 0) {
    fail("input has shape ", x.shape(0), ", but its last size must be even, and a multiple of ",
         "group_size=", group);
  }
  const Shape out = expect_weight(x, k / 2);
  x.expect_dtype(1, DType::uint8);
  for (size_t i = 2; i < x.input_count(); ++i) {
    x.expect_shape(i, {out.back(), k / group}, cat("group_size=", group));
    expect_float(x, i, x.dtype());
  }
  x.output(out);
}

template <ScaledProduct (*kProductOf)(const Call&)>
Op product(const char* name, const char* help, InputSpec first) {
  Op op = quantized_family(name, help);
  first.differentiable = false;
  return op.input(std::move(first))
      .kernel([](Call& call) { multiply(call, kProductOf(call)); })
      .terms([](Call& call) { multiply_sizes(call, kProductOf(call)); })
      .shape_class("quantized_product")
      .flops([](const Plan& plan) {
        return 2 * static_cast<double>(plan.out[0].size()) *
               static_cast<double>(plan.in[0].shape.back());
      });
}

Op scaled_mm() {
  InputSpec bias{.name = "bias",
                 .help = "One value for each column of the result.",
                 .present = [](const Params& params) { return params.as<ScaledParams>().use_bias; },
                 .differentiable = false};
  return product<scaled_mm_of>("scaled_mm",
                               "(mat_a scale_a) times the transposed (mat_b scale_b), plus the "
                               "bias, as torch._scaled_mm.",
                               codes_input("mat_a", "Rows of int8 or float8 codes."))
      .params<ScaledParams>()
      .input(codes_input("mat_b",
                         "A row of such codes for each column of the result. PyTorch takes the "
                         "same memory as a transposed view.",
                         1))
      .input(scale_input("scale_a", "One for each row of mat_a, or a single one."))
      .input(scale_input("scale_b", "The same for mat_b."))
      .input(std::move(bias))
      .dtypes(kByteCodes)
      .infer(infer_scaled)
      .batched_if([](const Plan& plan) {
        return plan.in[2].size() > 1 ? Positions{0, 2} : Positions{0};
      });
}

template <ScaledProduct (*kProductOf)(const Call&)>
Op weight_only(const char* name, const char* help, const char* weight_help) {
  return product<kProductOf>(name, help, {.name = "input", .help = "Features, on the last axis."})
      .input(codes_input("weight", weight_help, 1))
      .batched_if([](const Plan& plan) {
        return plan.in[0].shape.rank() > 1 ? Positions{0} : Positions{};
      });
}

}  // namespace

ScaledProduct scaled_mm_of(const Call& call) {
  return {.a = call.in[0],
          .weight = {.codes = call.in[1]},
          .row_scales = call.in[2],
          .column_scales = call.in[3],
          .bias = call.in.size() > 4 ? call.in[4] : Tensor(),
          .out = call.out[0]};
}

ScaledProduct int8_weight_of(const Call& call) {
  return {.a = call.in[0],
          .weight = {.codes = call.in[1]},
          .column_scales = call.in[2],
          .out = call.out[0]};
}

ScaledProduct int4_weight_of(const Call& call) {
  return {.a = call.in[0],
          .weight = {.codes = call.in[1],
                     .scales = call.in[2],
                     .zeros = call.in.size() > 3 ? call.in[3] : Tensor(),
                     .run = call.params<Int4Params>().group_size},
          .out = call.out[0]};
}

OPPERF_OPERATORS(registry) {
  registry.add(scaled_mm());
  registry.add(
      weight_only<int8_weight_of>("weight_int8pack_mm",
                                  "A linear layer whose weight is an 8-bit code times a scale.",
                                  "A row of int8 or float8 codes for each output feature.")
          .input(scale_input("scales", "One for each row of the weight."))
          .infer(infer_int8));
  registry.add(
      weight_only<int4_weight_of>(
          "weight_int4pack_mm",
          "A linear layer whose weight is (code - 8) scale + zero, for codes from 0 to 15.",
          "A row of uint8 for each output feature. Each holds two codes, the first in its low "
          "half.")
          .params<Int4Params>()
          .input(scale_input("scales", "One for each group of each row of the weight."))
          .input({.name = "zeros",
                  .help = "With use_zeros: what the code 8 stands for in each group.",
                  .domain = Domain::uniform(-0.02, 0.02),
                  .present = [](const Params& params) { return params.as<Int4Params>().use_zeros; },
                  .differentiable = false})
          .infer(infer_int4));
}

}  // namespace opperf::quantized
