// No route rounds a factor: each widens the codes to a dtype that holds them, and sums in 32 bits.
#include "ops/quantized/product.h"

#include <algorithm>

#include "ops/common/copy.h"
#include "ops/common/dot_rows.h"
#include "ops/common/parallel.h"
#include "ops/common/product.h"
#include "ops/common/simd.h"
#include "runtime/text.h"

namespace opperf::quantized {
namespace {

/// With more rows, the arithmetic takes longer than the reading, and packing pays.
constexpr int64_t kMostThinRows = 8;
/// Of the weight's rows that are widened at a time, which then stay in the last-level cache.
constexpr int64_t kBlockBytes = 4 << 20;

void take_sizes(const Tensor& tensor) {
  for (double& value : std::span(tensor.as<double>(), tensor.size())) value = std::abs(value);
}

/// Scales sums of type T, adds the bias, and rounds them into the result.
template <class T>
class Epilogue {
 public:
  Epilogue(Call& call, const ScaledProduct& p, bool of_sizes = false)
      : out_(p.out),
        n_(p.n()),
        rows_(spread(call, p.row_scales, p.m(), 1, of_sizes)),
        columns_(spread(call, p.column_scales, n_, 1, of_sizes)),
        bias_(spread(call, p.bias, n_, 0, of_sizes)) {}

  /// For the columns from `left` on, as many as `sums` has.
  void finish(const Tensor& sums, int64_t left) const {
    const int64_t width = sums.shape[1];
    parallel_for(sums.shape[0], grain_for(width), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        T* line = sums.as<T>() + row * width;
        const T scale = rows_[row];
        for (int64_t j = 0; j < width; ++j)
          line[j] = line[j] * scale * columns_[left + j] + bias_[left + j];
        write_as(line, out_, row * n_ + left, width);
      }
    });
  }

 private:
  static const T* spread(Call& call, const Tensor& given, int64_t count, T usual, bool of_sizes) {
    const Tensor values = call.scratch({{count}, kDTypeOf<T>});
    if (given && given.size() == count) {
      copy_tensor(given, values);
    } else {
      std::fill_n(values.as<T>(), count, given ? *read_as(given, 0, 1, &usual) : usual);
    }
    if (of_sizes) take_sizes(values);
    return values.as<T>();
  }

  Tensor out_;
  int64_t n_;
  const T* rows_;
  const T* columns_;
  const T* bias_;
};

/// Widens the weight to the dtype of `a` a block at a time. Returns false if the CPU's instructions
/// for a narrow dtype do not suit the product.
template <class T>
bool by_blocks(Call& call, const ScaledProduct& p, const Tensor& a, bool of_sizes = false) {
  const Epilogue<T> epilogue(call, p, of_sizes);
  const int64_t k = p.k();
  const int64_t most = std::max<int64_t>(kBlockBytes / (size_of(a.dtype) * (k + 1)), 64);
  const int64_t blocks = ceil_div(p.n(), most);
  const int64_t step = std::min(ceil_div(p.n(), 64 * blocks) * 64, p.n());
  const bool is_direct = a.dtype == DType::int8;
  const Tensor room = is_direct ? Tensor() : call.scratch({{step, k}, a.dtype});
  const Tensor all_sums = call.scratch({{p.m(), step}, kDTypeOf<T>});
  for (int64_t left = 0; left < p.n(); left += step) {
    const int64_t width = std::min(step, p.n() - left);
    const Tensor weight =
        is_direct ? p.weight.codes.part(left * k, {width, k}) : room.part(0, {width, k});
    if (!is_direct) decode(p.weight, left * k, weight);
    if (of_sizes) take_sizes(weight);
    const Tensor sums = all_sums.part(0, {p.m(), width});
    const Product product{.m = p.m(), .n = width, .k = k, .transpose_b = true};
    Call part = call.part(call.in, call.out, {}, {});
    if (a.dtype == kDTypeOf<T>) {
      opperf::multiply(part, product, a, weight, sums);
    } else if (!multiply_narrow(part, product, a, weight, sums)) {
      return false;
    }
    call.impl = part.impl;
    call.parts_workspace_bytes = std::max(call.parts_workspace_bytes, part.workspace_bytes());
    epilogue.finish(sums, left);
  }
  return true;
}

bool thin(Call& call, const ScaledProduct& p) {
  const int64_t k = p.k();
  if (p.m() > kMostThinRows || k == 0) return false;
  const auto* a = in_dtype(call, p.a, DType::float32).as<float>();
  const Tensor sums = call.scratch({{p.m(), p.n()}, DType::float32});
  if (p.weight.has_nibbles()) {
    if (!multiply_nibbles(call, p, a, sums.as<float>())) return false;
  } else {
    const NarrowRows weight{p.weight.codes.data, p.weight.codes.dtype, k};
    parallel_for(p.n(), grain_for(k / 4), [&](int64_t begin, int64_t end) {
      dot_rows(a, p.m(), weight.from(begin, 0), end - begin, k, sums.as<float>() + begin, p.n());
    });
  }
  Epilogue<float>(call, p).finish(sums, 0);
  call.impl = cat(simd::active_name(), ":thin");
  return true;
}

/// The narrowest dtype that holds both factors, and that the CPU multiplies.
DType common_dtype(const ScaledProduct& p) {
  const DType a = p.a.dtype;
  if (a == DType::int8 && p.weight.codes.dtype == a && has_dot_products(a)) return a;
  const bool fits = (a == DType::bfloat16 || size_of(a) == 1) && !p.weight.scales;
  return fits && has_dot_products(DType::bfloat16) ? DType::bfloat16 : DType::float32;
}

}  // namespace

void multiply(Call& call, const ScaledProduct& p) {
  if (p.out.dtype == DType::float64) {
    by_blocks<double>(call, p, in_dtype(call, p.a, DType::float64));
    return;
  }
  if (thin(call, p) || by_blocks<float>(call, p, in_dtype(call, p.a, common_dtype(p)))) return;
  by_blocks<float>(call, p, in_dtype(call, p.a, DType::float32));
}

void multiply_sizes(Call& call, const ScaledProduct& p) {
  const Tensor a = call.scratch({p.a.shape, DType::float64});
  copy_tensor(p.a, a);
  take_sizes(a);
  by_blocks<double>(call, p, a, true);
}

}  // namespace opperf::quantized
