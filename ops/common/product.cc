#include "ops/common/product.h"

#include <algorithm>
#include <atomic>

#include "ops/common/blas.h"
#include "ops/common/blocked_product.h"
#include "ops/common/copy.h"
#include "ops/common/half_product.h"
#include "ops/common/onednn.h"
#include "ops/common/parallel.h"
#include "ops/common/shallow_product.h"
#include "runtime/error.h"

namespace opperf {
namespace {

/// With fewer multiply-adds than this, running a primitive costs more than the product.
constexpr double kSmallProduct = 32768;
/// oneDNN's generated kernels address a matrix with 32-bit byte offsets.
constexpr int64_t kLargeMatrix = int64_t{1} << 29;

bool has_isa(int wanted) { return (dnnl_get_effective_cpu_isa() & wanted) == wanted; }

int64_t largest_matrix(const Product& p) { return std::max({p.m * p.k, p.k * p.n, p.m * p.n}); }

template <class T>
struct Operands {
  const T* a;
  const T* b;
  T* c;
  const T* bias;
};

template <class T>
void fill_rows(T* c, int64_t rows, int64_t n, const T* bias) {
  parallel_for(rows, grain_for(n), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      bias != nullptr ? std::copy_n(bias, n, c + row * n) : std::fill_n(c + row * n, n, T(0));
    }
  });
}

/// Calls `one(a, b, c)` for each product, with the bias already in c. The threads share out the
/// batch if it has enough for all of them, and else are left to the library.
template <class T, class One>
void for_each_product(const Product& p, const Operands<T>& x, const One& one) {
  if (x.bias != nullptr) fill_rows(x.c, p.batch * p.m, p.n, x.bias);
  const int64_t grain = grain_for(p.m * p.k + p.k * p.n + p.m * p.n);
  const int parts = p.batch >= thread_count() ? part_count(p.batch, grain) : 1;
  parallel_parts(p.batch, parts, [&](int /*part*/, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      one(x.a + i * p.m * p.k, x.b + i * p.k * p.n, x.c + i * p.m * p.n);
    }
  });
}

template <class T>
void by_blas(const Product& p, const Operands<T>& x) {
  using Factor = blas::Matrix<const T>;
  for_each_product(p, x, [&](const T* a, const T* b, T* c) {
    blas::gemm<T>(p.m, p.n, p.k, p.transpose_a ? Factor{a, 1, p.m} : Factor{a, p.k, 1},
                  p.transpose_b ? Factor{b, 1, p.k} : Factor{b, p.n, 1}, {c, p.n, 1},
                  x.bias != nullptr);
  });
}

void by_dot(Call& call, const Product& p, const Operands<float>& x) {
  for_each_product(p, x, [&](const float* a, const float* b, float* c) {
    // Adding up blocks in float64 keeps the error of a long sum from growing.
    constexpr int64_t kBlock = 8192;
    double sum = x.bias != nullptr ? *c : 0;
    for (int64_t i = 0; i < p.k; i += kBlock) {
      sum += blas::dot(a + i, b + i, static_cast<int>(std::min(kBlock, p.k - i)));
    }
    *c = static_cast<float>(sum);
  });
  call.impl = "openblas:sdot";
}

void by_sgemm(Call& call, const Product& p, const Operands<float>& x) {
  std::atomic<dnnl_status_t> failure = dnnl_success;
  for_each_product(p, x, [&](const float* a, const float* b, float* c) {
    const dnnl_status_t status = dnnl_sgemm(
        p.transpose_a ? 'T' : 'N', p.transpose_b ? 'T' : 'N', p.m, p.n, p.k, 1, a,
        p.transpose_a ? p.m : p.k, b, p.transpose_b ? p.k : p.n, x.bias != nullptr ? 1 : 0, c, p.n);
    if (status != dnnl_success) failure = status;
  });
  if (failure == dnnl_out_of_memory) fail<OutOfMemory>("oneDNN is out of memory");
  if (failure != dnnl_success) fail("oneDNN's sgemm failed");
  call.impl = "onednn:sgemm";
}

/// Of the factors, and of the result.
struct MatmulTypes {
  DType factors = DType::float32;
  DType result = factors;
};

void add_matmul(onednn::Program& program, const Product& p, MatmulTypes types, bool has_bias) {
  const auto format = [&](DType dtype, int64_t rows, int64_t columns, bool transposed) {
    return onednn::strided({p.batch, rows, columns},
                           {rows * columns, transposed ? 1 : columns, transposed ? rows : 1},
                           dtype);
  };
  const onednn::Format a = format(types.factors, p.m, p.k, p.transpose_a);
  const onednn::Format b = format(types.factors, p.k, p.n, p.transpose_b);
  const onednn::Format c = format(types.result, p.m, p.n, false);
  const onednn::Format bias =
      has_bias ? onednn::strided({1, 1, p.n}, {p.n, p.n, 1}) : onednn::Format();
  std::vector<onednn::Program::Argument> arguments = {
      {DNNL_ARG_SRC, 0, a}, {DNNL_ARG_WEIGHTS, 1, b}, {DNNL_ARG_DST, 2, c, true}};
  if (has_bias) arguments.push_back({DNNL_ARG_BIAS, 3, bias});
  program.add(onednn::describe<dnnl::matmul>(a, b, bias, c), arguments);
}

/// Returns false for a product that does not suit the primitive.
bool by_matmul(Call& call, const Product& p, MatmulTypes types, const void* a, const void* b,
               void* c, const float* bias) {
  // sgemm has kernels for vectors that the primitive lacks.
  if (std::min({p.m, p.n, p.k}) == 1 || p.flops() <= 2 * kSmallProduct ||
      p.batch * largest_matrix(p) >= kLargeMatrix)
    return false;
  const bool has_bias = bias != nullptr;
  const auto program =
      onednn::cached("matmul",
                     {p.batch, p.m, p.n, p.k, p.transpose_a, p.transpose_b, has_bias,
                      static_cast<int>(types.factors), static_cast<int>(types.result)},
                     [&](onednn::Program& built) { add_matmul(built, p, types, has_bias); });
  if (!program) return false;
  program->run(call, {{a}, {b}, {c}, {bias}});
  return true;
}

void multiply_nonempty(Call& call, const Product& p, const Operands<float>& x) {
  if (p.m == 1 && p.n == 1) return by_dot(call, p, x);
  if (multiply_shallow(call, p, x.a, x.b, x.c, x.bias)) return;
  if (multiply_blocked(call, p, x.a, x.b, x.c, x.bias)) return;
  if (largest_matrix(p) >= kLargeMatrix) {
    call.impl = "openblas:sgemm";
    return by_blas(p, x);
  }
  if (!by_matmul(call, p, {}, x.a, x.b, x.c, x.bias)) by_sgemm(call, p, x);
}

void multiply_nonempty(Call& call, const Product& p, const Operands<double>& x) {
  call.impl = "openblas:dgemm";
  by_blas(p, x);
}

template <class T>
void multiply_as(Call& call, const Product& p, const Tensor& a, const Tensor& b, const Tensor& c,
                 const Tensor& bias) {
  if (p.k > 0) {
    return multiply_nonempty(call, p, Operands<T>{a.as<T>(), b.as<T>(), c.as<T>(), bias.as<T>()});
  }
  call.impl = "plain";
  fill_rows(c.as<T>(), p.batch * p.m, p.n, bias.as<T>());
}

void multiply_halves(Call& call, const Product& p, const Tensor& a, const Tensor& b,
                     const Tensor& c, const Tensor& bias) {
  const auto floats_of = [&](const Tensor& tensor) {
    return tensor ? in_dtype(call, tensor, DType::float32).as<float>() : nullptr;
  };
  const HalfOperands x{a, b, c, floats_of(bias)};
  // With AMX, oneDNN's arithmetic is quick enough to pay for its packing.
  const bool suits_pairs = has_dot_products(c.dtype) && !has_isa(dnnl_cpu_isa_avx512_core_amx);
  if ((suits_pairs && multiply_by_pairs(call, p, x)) || multiply_thin(call, p, x)) return;
  if (has_dot_products(c.dtype) && by_matmul(call, p, {c.dtype}, a.data, b.data, c.data, x.bias))
    return;
  if (multiply_flat(call, p, x)) return;
  const Tensor sums = call.scratch({c.shape, DType::float32});
  multiply_nonempty(call, p, Operands<float>{floats_of(a), floats_of(b), sums.as<float>(), x.bias});
  copy_tensor(sums, c);
  call.impl += " via float32";
}

}  // namespace

// Without them oneDNN emulates bfloat16, more slowly than float32, and its int8 sums saturate.
bool has_dot_products(DType dtype) {
  if (dtype == DType::int8) return has_isa(dnnl_cpu_isa_avx512_core_vnni);
  return dtype == DType::bfloat16 && has_isa(dnnl_cpu_isa_avx512_core_bf16);
}

bool multiply_narrow(Call& call, const Product& product, const Tensor& a, const Tensor& b,
                     const Tensor& sums) {
  // oneDNN makes one factor unsigned, so a term is below 2^15, and the sum is an int32.
  constexpr int64_t kMostWholeTerms = 1 << 16;
  if (a.dtype == DType::int8 && product.k > kMostWholeTerms) return false;
  return by_matmul(call, product, {a.dtype, DType::float32}, a.data, b.data, sums.data, nullptr);
}

bool has_uniform_inputs(const Call& call) {
  return std::ranges::all_of(call.in, [&](const Tensor& input) {
    return input.dtype == call.dtype() && input.size() > 0;
  });
}

void multiply(Call& call, const Product& product, const Tensor& a, const Tensor& b, const Tensor& c,
              const Tensor& bias) {
  if (!c) return;
  if (is_half(c.dtype)) return multiply_halves(call, product, a, b, c, bias);
  (c.dtype == DType::float32 ? multiply_as<float> : multiply_as<double>)(call, product, a, b, c,
                                                                         bias);
}

void multiply_backward(Call& call, const Product& product) {
  const auto [batch, m, n, k, transpose_a, transpose_b] = product;
  const Tensor& a = call.in[0];
  const Tensor& b = call.in[1];
  const Tensor& dc = call.out_grad[0];
  // dA = dC B' and dB = A' dC; a transposed factor takes the transpose of that.
  call.impl.clear();
  if (transpose_a) {
    multiply(call, {batch, k, m, n, transpose_b, true}, b, dc, call.in_grad[0]);
  } else {
    multiply(call, {batch, m, k, n, false, !transpose_b}, dc, b, call.in_grad[0]);
  }
  const std::string first = call.impl;
  if (transpose_b) {
    multiply(call, {batch, n, k, m, true, transpose_a}, dc, a, call.in_grad[1]);
  } else {
    multiply(call, {batch, k, n, m, !transpose_a, false}, a, dc, call.in_grad[1]);
  }
  if (!first.empty() && first != call.impl) call.impl = cat(first, "+", call.impl);
}

}  // namespace opperf
