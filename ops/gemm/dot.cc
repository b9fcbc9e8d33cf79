#include "ops/gemm/dot.h"

#include "runtime/registry.h"

namespace opperf {
namespace {

std::string transposes(const DotParams& p) {
  if (p.transpose_a && p.transpose_b) return " with transpose_a and transpose_b";
  if (p.transpose_a) return " with transpose_a";
  return p.transpose_b ? " with transpose_b" : "";
}

/// The axes of `shape` that remain when its first or last one is contracted.
Shape free_axes(const Shape& shape, bool contracts_first) {
  return Shape(std::span(shape.begin() + (contracts_first ? 1 : 0), shape.rank() - 1));
}

void infer_dot(Inference& inference) {
  const auto& p = inference.params<DotParams>();
  inference.require_rank(0, 1);
  const Shape& lhs = inference.shape(0);
  const int64_t k = p.transpose_a ? lhs[0] : lhs.back();
  // A square rhs gives an output as large as lhs.
  inference.suggest(1, lhs.rank() == 1 ? lhs : Shape{k, k});
  inference.require_rank(1, 1);
  inference.expect_dtype(1, inference.dtype());
  const Shape& rhs = inference.shape(1);
  if ((p.transpose_b ? rhs.back() : rhs[0]) != k) {
    fail("rhs has shape ", rhs, ", but lhs ", lhs, transposes(p), " needs its ",
         p.transpose_b ? "last" : "first", " axis to be ", k);
  }
  Shape out = free_axes(lhs, p.transpose_a);
  for (const int64_t extent : free_axes(rhs, !p.transpose_b)) out.push_back(extent);
  inference.output(out.rank() == 0 ? Shape{1} : out);
}

void infer_batch_dot(Inference& inference) {
  const auto& p = inference.params<DotParams>();
  if (const Storage storage = p.forward_stype.value_or(Storage::dense); storage != Storage::dense) {
    fail<Unsupported>("forward_stype=", storage, " is not supported; the output is always dense");
  }
  inference.require_rank(0, 3);
  const Shape& lhs = inference.shape(0);
  const int rows = lhs.rank() - 2;
  const auto batch_of = [&](int64_t height, int64_t width) {
    Shape shape = lhs;
    shape[rows] = height;
    shape[rows + 1] = width;
    return shape;
  };
  const int64_t k = p.transpose_a ? lhs[rows] : lhs.back();
  inference.suggest(1, batch_of(k, k));
  inference.require_rank(1, lhs.rank(), lhs.rank());
  inference.expect_dtype(1, inference.dtype());
  const Shape& rhs = inference.shape(1);
  const Product product = batch_product(p, lhs, rhs);
  const Shape needed = p.transpose_b ? batch_of(product.n, k) : batch_of(k, product.n);
  if (rhs != needed)
    fail("rhs has shape ", rhs, ", but lhs ", lhs, transposes(p), " needs ", needed);
  inference.output(batch_of(product.m, product.n));
}

using ProductOf = Product (*)(const DotParams&, const Shape&, const Shape&);

template <ProductOf kProduct>
void forward(Call& call) {
  multiply(call, kProduct(call.params<DotParams>(), call.in[0].shape, call.in[1].shape), call.in[0],
           call.in[1], call.out[0]);
}

template <ProductOf kProduct>
void backward(Call& call) {
  multiply_backward(call, kProduct(call.params<DotParams>(), call.in[0].shape, call.in[1].shape));
}

template <ProductOf kProduct>
Op product_op(const char* name, const char* help) {
  const auto flops = [](const Plan& plan) {
    return kProduct(plan.params.as<DotParams>(), plan.in[0].shape, plan.in[1].shape).flops();
  };
  return Op(name, "gemm", help)
      .params<DotParams>()
      .input({.name = "lhs", .help = "The left factor."})
      .input({.name = "rhs", .help = "The right factor."})
      .kernel(product_kernel<forward<kProduct>>())
      .on_gpu()
      .gradient({.kernel = product_kernel<backward<kProduct>>(),
                 .reads = {.inputs = {0, 1}},
                 .flops = [flops](const Plan& plan) { return 2 * flops(plan); }})
      .flops(flops)
      .accuracy(Accuracy::linear(), Accuracy::linear());
}

Positions dot_rows(const Plan& plan) {
  const bool has_rows = !plan.params.as<DotParams>().transpose_a && plan.in[0].shape.rank() >= 2;
  return has_rows ? Positions{0} : Positions{};
}

}  // namespace

Product dot_product(const DotParams& p, const Shape& lhs, const Shape& rhs) {
  return {.m = free_axes(lhs, p.transpose_a).size(),
          .n = free_axes(rhs, !p.transpose_b).size(),
          .k = p.transpose_a ? lhs[0] : lhs.back(),
          .transpose_a = p.transpose_a,
          .transpose_b = p.transpose_b};
}

Product batch_product(const DotParams& p, const Shape& lhs, const Shape& rhs) {
  const int rows = lhs.rank() - 2;
  return {.batch = lhs.size(0, rows),
          .m = p.transpose_a ? lhs.back() : lhs[rows],
          .n = p.transpose_b ? rhs[rows] : rhs.back(),
          .k = p.transpose_a ? lhs[rows] : lhs.back(),
          .transpose_a = p.transpose_a,
          .transpose_b = p.transpose_b};
}

OPPERF_OPERATORS(registry) {
  registry.add(product_op<dot_product>("dot",
                                       "Contracts the last axis of lhs with the first of rhs. A "
                                       "transposed factor gives the axis at its other end.")
                   .familiar("matmul")
                   .infer(infer_dot)
                   .shape_class("matrix_product")
                   .batched_if(dot_rows));
  registry.add(product_op<batch_product>(
                   "batch_dot", "Matrix products over the last two axes; the others are a batch.")
                   .familiar("bmm")
                   .infer(infer_batch_dot)
                   .shape_class("batch_product")
                   .batched({0, 1}));
}

}  // namespace opperf
