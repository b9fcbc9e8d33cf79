#include "ops/linalg/gemm.h"
#include "ops/common/parallel.h"
#include "ops/common/product.h"
#include "ops/linalg/small.h"

namespace opperf::linalg {
namespace {

/// to = scale from + keep to, where a factor of 0 also drops NaN, as in BLAS.
template <class T>
void blend(const Tensor& from, double scale, const Tensor& to, double keep) {
  if (scale == 0 && keep == 1) return;
  parallel_for(to.size(), kGrain, [&](int64_t begin, int64_t end) {
    const auto part = [&](const Tensor& x) { return Matrix<T>{x.as<T>() + begin, 1, end - begin}; };
    if (keep == 0) return Dense<T>::copy(part(from), part(to), scale);
    if (scale == 0) return Dense<T>::copy(part(to), part(to), keep);
    const T* x = from.as<T>();
    T* y = to.as<T>();
    for (int64_t i = begin; i < end; ++i) {
      y[i] = static_cast<T>(scale) * x[i] + static_cast<T>(keep) * y[i];
    }
  });
}

template <class T>
void multiply_all(Call& call, const Matrices& a, const Matrices& b, const Matrices& c) {
  if (c.transposed) return multiply_all<T>(call, b.t(), a.t(), c.t());
  if (c.interleaved() == 1 || a.columns() == 0) {
    const Product product{c.count(),   c.rows(),     c.columns(),
                          a.columns(), a.transposed, b.transposed};
    return multiply(call, product, a.tensor, b.tensor, c.tensor);
  }
  const bool is_own = std::is_same_v<T, float> && is_small(a.rows(), a.columns()) &&
                      is_small(b.rows(), b.columns());
  call.impl = is_own ? simd::active_name() : "openblas:gemm";
  parallel_parts(c.count(), batch_parts(c.count(), c.rows(), std::max(a.columns(), c.columns())),
                 [&](int /*part*/, int64_t begin, int64_t end) {
                   for (int64_t i = begin; i < end; ++i) {
                     Dense<T>::multiply(a.at<T>(i), b.at<T>(i), c.at<T>(i));
                   }
                 });
}

template <class T>
struct OnCpu {
  static void product(Call& call, const Matrices& a, const Matrices& b, const Matrices& c,
                      double alpha, const Tensor& added, double beta) {
    multiply_all<T>(call, a, b, c);
    blend<T>(added, beta, c.tensor, alpha);
  }
  static void scale(Call& /*call*/, const Tensor& from, double factor, const Tensor& to) {
    blend<T>(from, factor, to, 0);
  }
};

void infer_gemm(Inference& x, const Gemm& p) {
  x.require_rank(0, 2);
  const Shape& a = x.shape(0);
  const int axis = p.row_axis(a);
  const auto like_a = [&](int64_t rows, int64_t columns) {
    Shape shape = a;
    shape[axis] = rows;
    shape[a.rank() - 1] = columns;
    return shape;
  };
  const int64_t m = p.transpose_a ? a.back() : a[axis];
  const int64_t k = p.transpose_a ? a[axis] : a.back();
  x.suggest(1, like_a(k, k));
  x.require_rank(1, a.rank(), a.rank());
  const int64_t n = p.transpose_b ? x.shape(1)[axis] : x.shape(1).back();
  x.expect(1, p.transpose_b ? like_a(n, k) : like_a(k, n),
           cat("transpose_a=", int{p.transpose_a}, " and transpose_b=", int{p.transpose_b}));
  if (x.input_count() > 2) x.expect(2, like_a(m, n), cat("B ", x.shape(1)));
  x.output(like_a(m, n));
}

template <bool kAdds>
Op gemm_op(const char* name, const char* help) {
  using P = GemmParams<kAdds>;
  const auto kernel = [](Call& call) {
    (call.dtype() == DType::float32 ? run_gemm<OnCpu<float>>
                                    : run_gemm<OnCpu<double>>)(call, call.params<P>());
  };
  const auto flops = [](double products) {
    return [products](const Plan& plan) {
      const Gemm& p = plan.params.as<P>();
      const Matrices a{{plan.in[0]}, p.row_axis(plan.in[0].shape), p.transpose_a};
      return static_cast<double>(plan.out[0].size()) *
             (2 * products * static_cast<double>(a.columns()) + (kAdds ? 1 : 0));
    };
  };
  Op op = linalg_op(name, help);
  op.params<P>()
      .input({.name = "A", .help = "The left factors."})
      .input({.name = "B", .help = "The right factors."});
  if (kAdds) op.input({.name = "C", .help = "Added to the products."});
  return op.infer([](Inference& x) { infer_gemm(x, x.params<P>()); })
      .kernel(kernel)
      .gradient({.kernel = kernel, .reads = {.inputs = {0, 1}}, .flops = flops(2)})
      .flops(flops(1))
      .accuracy(Accuracy::linear(), Accuracy::linear())
      .batched_if([](const Plan& plan) {
        return plan.params.as<P>().row_axis(plan.in[0].shape) > 0 ? Positions::all() : Positions{};
      });
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(gemm_op<true>("linalg_gemm", "alpha A B + beta C, for each matrix of a batch."));
  registry.add(gemm_op<false>("linalg_gemm2", "alpha A B, for each matrix of a batch."));
}

}  // namespace opperf::linalg
