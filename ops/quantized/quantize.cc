#include "ops/quantized/quantize.h"

#include "ops/common/copy.h"
#include "ops/common/groups.h"
#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/common/widen.h"
#include "ops/indexing/indices.h"
#include "ops/quantized/declare.h"
#include "runtime/convert.h"

namespace opperf::quantized {
namespace {

struct QuantizeParams {
  enum class Format : uint8_t { int8, int4, float8_e4m3fn, float8_e5m2 };
  Format format = Format::int8;
  std::optional<int64_t> group_size;

  template <class P>
  static void describe_format(Fields<P>& f) {
    f.choice("format", &QuantizeParams::format, {"int8", "int4", "float8_e4m3fn", "float8_e5m2"},
             "The kind of code. Two of int4 share a uint8: each has 8 added, and the first is low.")
        .timed({"int8", "int4", "float8_e4m3fn"});
  }

  static void describe(Fields<QuantizeParams>& f) { describe_format(f); }

  DType code_dtype() const {
    constexpr std::array kDTypes = {DType::int8, DType::uint8, DType::float8_e4m3fn,
                                    DType::float8_e5m2};
    return kDTypes.at(static_cast<size_t>(format));
  }
};

struct DynamicParams : QuantizeParams {
  static void describe(Fields<DynamicParams>& f) {
    describe_format(f);
    f.add("group_size", &QuantizeParams::group_size,
          "The neighbours that share a scale; None for the whole last axis.")
        .at_least(1);
  }
};

struct DequantizeParams {
  DType out_dtype = DType::float32;

  static void describe(Fields<DequantizeParams>& f) {
    f.add("out_dtype", &DequantizeParams::out_dtype, "The floating dtype of the result.")
        .timed({"bfloat16", "float32"});
  }
};

/// Input 1 has one scale for all of `values`, or for each group along their last axis.
void expect_scales(Inference& x, const Shape& values) {
  x.suggest(1, with_last(values, 1));
  expect_float(x, 1);
  const Shape& scales = x.shape(1);
  if (scales.size() == 1) return;
  if (scales.rank() != values.rank() || with_last(scales, values.back()) != values ||
      scales.back() == 0 || values.back() % scales.back() != 0) {
    fail("scale has shape ", scales, ", but needs one value, or the shape of the values, ", values,
         ", with a divisor of its last size");
  }
}

void output_codes(Inference& x, const QuantizeParams& p) {
  const Shape& shape = x.shape(0);
  const bool pairs = p.code_dtype() == DType::uint8;
  if (pairs && shape.back() % 2 != 0)
    fail("input has shape ", shape, ", but int4 needs an even last size");
  x.output(pairs ? with_last(shape, shape.back() / 2) : shape, p.code_dtype());
}

void infer_quantize(Inference& x) {
  x.require_rank(0, 1);
  expect_scales(x, x.shape(0));
  output_codes(x, x.params<QuantizeParams>());
}

void infer_dynamic(Inference& x) {
  const auto& p = x.params<DynamicParams>();
  x.require_rank(0, 1);
  const Shape& shape = x.shape(0);
  const int64_t group = p.group_size.value_or(shape.back());
  if (group == 0) fail("input has shape ", shape, ", so its rows have no largest value");
  if (shape.back() % group != 0)
    fail("group_size is ", group, ", which does not divide the last size of input ", shape);
  output_codes(x, p);
  x.output(with_last(shape, shape.back() / group), DType::float32);
}

void infer_dequantize(Inference& x) {
  x.require_rank(0, 1);
  const Shape& codes = x.shape(0);
  const Shape shape = x.dtype() == DType::uint8 ? with_last(codes, 2 * codes.back()) : codes;
  expect_scales(x, shape);
  const DType dtype = x.params<DequantizeParams>().out_dtype;
  if (!kFloats.contains(dtype)) fail("out_dtype is ", dtype, ", but must be one of ", kFloats);
  x.output(shape, dtype);
}

const QuantizeParams& params_of(const Call& call) {
  return call.in.size() == 1 ? call.params<DynamicParams>() : call.params<QuantizeParams>();
}

double largest_size(const double* x, int64_t count) {
  double top = 0;
  for (int64_t i = 0; i < count && !std::isnan(top); ++i)
    top = std::abs(x[i]) <= top ? top : std::abs(x[i]);
  return top;
}

void plain(const Encoding& e) {
  const auto* values = e.values.as<double>();
  for (int64_t run = 0; e.finds_scales && run < e.scales.size(); ++run) {
    const float scale = e.range.scale_for(largest_size(values + run * e.run, e.run));
    write_as(&scale, e.scales, run, 1);
  }
  for (int64_t i = 0; i < e.values.size(); ++i) {
    double room = 0;
    const double code = e.range.encode(values[i], *read_as(e.scales, i / e.run, 1, &room));
    if (e.code_dtype != DType::uint8) {
      const double rounded = round_to(e.code_dtype, code);
      write_as(&rounded, e.codes, i, 1);
      continue;
    }
    uint8_t& pair = e.codes.as<uint8_t>()[i / 2];
    const int nibble = static_cast<int>(code) + kNibbleBias;
    pair = static_cast<uint8_t>(i % 2 == 0 ? nibble : pair | nibble << 4);
  }
}

/// Each thread takes stretches of whole runs where it must find their scales, and of whole pairs.
void tuned(Call& call, const Encoding& e) {
  const Loops loops = active_loops();
  const int64_t unit = e.finds_scales ? e.run * (1 + e.run % 2) : 2;
  const int64_t size = e.values.size();
  const int64_t stretch = std::min(ceil_div(kBlock, unit) * unit, size);
  const int64_t stretches = ceil_div(size, stretch);
  const int parts = part_count(stretches, grain_for(2 * stretch));
  const int64_t pitch = ceil_div(stretch, 16) * 16;
  auto* rooms = call.scratch<float>(parts * pitch);
  const auto* given =
      e.finds_scales ? nullptr : in_dtype(call, e.scales, DType::float32).as<float>();
  parallel_parts(stretches, parts, [&](int part, int64_t begin, int64_t end) {
    float* codes = rooms + part * pitch;
    for (int64_t first = begin * stretch; first < end * stretch; first += stretch) {
      const int64_t count = std::min(stretch, size - first);
      const float* values = read_as(e.values, first, count, codes);
      for_each_line(first, first + count, e.run, [&](int64_t run, int64_t from, int64_t to) {
        const float* x = values + (from - first);
        const float scale =
            given != nullptr ? given[run] : e.range.scale_for(loops.largest_size(x, to - from));
        if (given == nullptr) e.scales.as<float>()[run] = scale;
        loops.encode(x, to - from, scale, e.range, codes + (from - first));
      });
      e.code_dtype == DType::uint8
          ? loops.pack_nibbles(codes, count / 2, e.codes.as<uint8_t>() + first / 2)
          : write_as(codes, e.codes, first, count);
    }
  });
}

void quantize(Call& call) {
  const Encoding encoding(call);
  const bool is_plain = call.dtype() == DType::float64;
  is_plain ? plain(encoding) : tuned(call, encoding);
  call.impl = is_plain ? "plain" : simd::active_name();
}

void dequantize(Call& call) {
  decode(codes_of(call), 0, call.out[0]);
  call.impl = call.out[0].dtype == DType::float64 ? "plain" : simd::active_name();
}

/// A ratio that lies next to the middle between two codes may get either, since kernels round it.
void judge(Call& call) {
  constexpr double kSlack = 4 * 0x1p-23;
  const Encoding e(call);
  const auto* values = e.values.as<double>();
  const auto* scales = e.scales.as<double>();
  for (int64_t run = 0; e.finds_scales && run < e.scales.size(); ++run) {
    const double exact = e.range.scale_for(largest_size(values + run * e.run, e.run));
    const bool is_close = scales[run] == exact || std::abs(scales[run] / exact - 1) <= kSlack;
    if (!is_close && !(std::isnan(exact) && std::isnan(scales[run])))
      fail("element ", run, " of scale is ", scales[run], ", but should be ", exact);
  }
  for (int64_t i = 0; i < e.values.size(); ++i) {
    double code = 0;
    if (e.code_dtype == DType::uint8) {
      code = nibble_at(e.codes.as<uint8_t>(), i);
    } else {
      convert(e.codes.address(i), e.codes.dtype, &code, DType::float64, 1);
    }
    const auto code_for = [&](double factor) {
      const double exact = e.range.encode(values[i] * factor, scales[i / e.run]);
      return e.range.is_whole ? exact : round_to(e.code_dtype, exact);
    };
    if (code == code_for(1 - kSlack) || code == code_for(1 + kSlack)) continue;
    // Libraries differ in the integer that they give NaN.
    if (std::isnan(values[i] / scales[i / e.run]) && (e.range.is_whole || std::isnan(code)))
      continue;
    fail("element ", i, " of input is ", values[i], " and its scale ", scales[i / e.run],
         ", so its code should be ", code_for(1), " and not ", code);
  }
}

Op quantizing(const char* name, const char* help) {
  Op op = quantized_family(name, help);
  return op.input({.name = "input", .help = "The values.", .differentiable = false})
      .kernel(quantize)
      .flops(flops_per_input(2))
      .accuracy(Accuracy::exact())
      .judge({.kind = "invariant", .check = judge});
}

}  // namespace

Encoding::Encoding(const Call& call)
    : values(call.in[0]),
      scales(call.in.size() == 1 ? call.out[1] : call.in[1]),
      codes(call.out[0]),
      finds_scales(call.in.size() == 1),
      code_dtype(params_of(call).code_dtype()),
      range(CodeRange::of(code_dtype)),
      run(values.size() / scales.size()) {}

Codes codes_of(const Call& call) {
  return {.codes = call.in[0], .scales = call.in[1], .run = call.out[0].size() / call.in[1].size()};
}

OPPERF_OPERATORS(registry) {
  const InputSpec scale =
      scale_input("scale", "One for all, or one for each row or each group along the last axis.");
  registry.add(quantizing("quantize", "The code nearest to input / scale, within its range.")
                   .params<QuantizeParams>()
                   .input(scale)
                   .domain(1, Domain::uniform(0.03, 0.5))
                   .infer(infer_quantize));
  registry.add(quantizing("dynamic_quantize",
                          "As quantize, with the scales that give the largest size in each group "
                          "the highest code.")
                   .params<DynamicParams>()
                   .outputs({{"output"}, {"scale"}})
                   .infer(infer_dynamic));
  registry.add(quantized_family("dequantize", "Each code times its scale.")
                   .params<DequantizeParams>()
                   .input(codes_input("input", "Codes: int8, float8, or uint8 for pairs of int4."))
                   .input(scale)
                   .dtypes(kByteCodes | DTypeSet{DType::uint8})
                   .infer(infer_dequantize)
                   .kernel(dequantize)
                   .flops(flops_per_output(1))
                   .accuracy(Accuracy::elementwise(1)));
}

}  // namespace opperf::quantized
