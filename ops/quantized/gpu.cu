// The quantised operators. The products widen their factors, and leave the rest to cuBLAS.
#include "ops/cuda/blas.h"
#include "ops/cuda/reduce.h"
#include "ops/cuda/tensors.h"
#include "ops/quantized/product.h"
#include "ops/quantized/quantize.h"

namespace opperf::quantized {
namespace {

using gpu::Divisor;
using gpu::Elements;

template <class T>
struct Decode {
  Elements codes;
  Elements scales;
  Elements zeros;
  Divisor run;
  Elements values;

  __device__ void operator()(int64_t i) const {
    T value = codes.dtype == DType::uint8 ? nibble_at(static_cast<const uint8_t*>(codes.data), i)
                                          : codes.get<T>(i);
    const int64_t group = run.split(i).quotient;
    if (scales) value *= scales.get<T>(group);
    if (zeros) value += zeros.get<T>(group);
    values.set(i, value);
  }
};

void decode_all(Call& call, const Codes& q, const Tensor& values) {
  gpu::with_computed(values.dtype, [&]<class T>(T) {
    gpu::for_each(call, values.size(), Decode<T>{q.codes, q.scales, q.zeros, q.run, values});
  });
  call.impl = "cuda:decode";
}

struct FindScale {
  using State = double;
  CodeRange range;
  Elements scales;

  __device__ State identity() const { return 0; }
  template <class T>
  __device__ State add(State top, const std::array<T, 1>& x, gpu::Place) const {
    return merge(top, fabs(static_cast<double>(x[0])));
  }
  __device__ State merge(State a, State b) const { return a > b || isnan(a) ? a : b; }
  __device__ void finish(int64_t group, State top) const {
    scales.set(group, range.scale_for(top));
  }
};

template <class T>
struct Encode {
  CodeRange range;
  Elements values;
  Elements scales;
  Divisor run;
  Elements codes;

  __device__ T code(int64_t i) const {
    return range.encode(values.get<T>(i), scales.get<T>(run.split(i).quotient));
  }
  __device__ void operator()(int64_t i) const {
    const bool pairs = codes.dtype == DType::uint8;
    codes.set(i, pairs ? code(2 * i) + 16 * code(2 * i + 1) + 17 * kNibbleBias : code(i));
  }
};

void quantize(Call& call) {
  const Encoding e(call);
  if (e.finds_scales) {
    const int64_t runs = e.scales.size();
    gpu::reduce<1>(call, {{runs, e.run}, {runs, 1}}, {e.values}, FindScale{e.range, e.scales});
  }
  gpu::with_computed(call.dtype(), [&]<class T>(T) {
    gpu::for_each(call, e.codes.size(), Encode<T>{e.range, e.values, e.scales, e.run, e.codes});
  });
  call.impl = "cuda:encode";
}

template <class T>
struct Finish {
  const T* sums;
  Divisor n;
  Elements row_scales;
  Elements column_scales;
  bool has_each_row;
  bool has_each_column;
  Elements bias;
  Elements out;

  __device__ void operator()(int64_t i) const {
    const auto [row, column] = n.split(i);
    T value = sums[i];
    if (row_scales) value *= row_scales.get<T>(has_each_row ? row : 0);
    if (column_scales) value *= column_scales.get<T>(has_each_column ? column : 0);
    out.set(i, bias ? value + bias.get<T>(column) : value);
  }
};

/// A dtype that holds both factors, and that cuBLAS multiplies.
DType common_dtype(const ScaledProduct& p) {
  if (p.out.dtype == DType::float64) return DType::float64;
  if (p.weight.scales) return DType::float32;
  return size_of(p.a.dtype) == 1 ? DType::bfloat16 : p.a.dtype;
}

template <ScaledProduct (*kProductOf)(const Call&)>
void product(Call& call) {
  const ScaledProduct p = kProductOf(call);
  const DType dtype = common_dtype(p);
  const Tensor weight = call.scratch({{p.n(), p.k()}, dtype});
  const Tensor sums = call.scratch({p.out.shape, is_half(dtype) ? DType::float32 : dtype});
  decode_all(call, p.weight, weight);
  gpu::multiply(call, {.m = p.m(), .n = p.n(), .k = p.k(), .transpose_b = true},
                gpu::converted(call, p.a, dtype), weight, sums);
  gpu::with_computed(sums.dtype, [&]<class T>(T) {
    gpu::for_each(call, sums.size(),
                  Finish<T>{sums.as<T>(), p.n(), p.row_scales, p.column_scales,
                            p.row_scales.size() > 1, p.column_scales.size() > 1, p.bias, p.out});
  });
  call.impl += cat(" via ", dtype);
}

}  // namespace

OPPERF_GPU_OPERATORS(registry) {
  gpu::attach(registry, "quantize", quantize);
  gpu::attach(registry, "dynamic_quantize", quantize);
  gpu::attach(registry, "dequantize",
              [](Call& call) { decode_all(call, codes_of(call), call.out[0]); });
  gpu::attach(registry, "scaled_mm", product<scaled_mm_of>);
  gpu::attach(registry, "weight_int8pack_mm", product<int8_weight_of>);
  gpu::attach(registry, "weight_int4pack_mm", product<int4_weight_of>);
}

}  // namespace opperf::quantized
