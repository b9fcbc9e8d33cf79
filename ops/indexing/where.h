#pragma once

#include "ops/common/unary.h"

namespace opperf {

struct Choose : fn::Formula {
  static constexpr unsigned kUses = fn::kFirst | fn::kSecond | fn::kThird;
  static constexpr bool kOnIntegers = true;
  template <class T>
  OPPERF_HD static T apply(T condition, T yes, T no) {
    using fn::select;
    return select(condition != T(0), yes, no);
  }
};

struct ChooseOther : Choose {
  template <class T>
  OPPERF_HD static T apply(T condition, T no, T yes) {
    return Choose::apply(condition, yes, no);
  }
};

struct ChooseBoth : Choose {
  using First = Choose;
  using Second = ChooseOther;
  template <class T>
  static std::array<T, 2> apply(T condition, T a, T b) {
    return {First::apply(condition, a, b), Second::apply(condition, a, b)};
  }
};

inline void infer_where(Inference& x) {
  if (!x.knows_shape(1) && x.knows_shape(2)) x.expect_shape(1, x.shape(2));
  if (x.knows_shape(0)) x.suggest(1, x.shape(0));
  const Shape& shape = x.shape(1);
  for (const size_t input : {0, 2}) {
    if (!x.knows_shape(input)) x.expect_shape(input, shape);
  }
  if (x.shape(2) != shape) fail("y has shape ", x.shape(2), ", but x has ", shape);
  x.expect_dtype(2, x.dtype());
  if (x.shape(0) != shape && (shape.rank() == 0 || x.shape(0) != Shape{shape[0]})) {
    fail("condition has shape ", x.shape(0), ", but needs that of x, ", shape,
         ", or one value for each of its rows");
  }
  x.output(shape);
}

/// The condition, in a shape that broadcasts to x. Integers beside floating values would be
/// computed in float64, which is slow and cannot hold every int64, so it also takes x's kind.
template <class On>
Tensor condition_of(Call& call) {
  Tensor condition = call.in[0];
  while (condition.shape.rank() < call.in[1].shape.rank()) condition.shape.push_back(1);
  if (is_floating(condition.dtype) == is_floating(call.dtype())) return condition;
  const Tensor converted =
      call.scratch({condition.shape, is_floating(call.dtype()) ? DType::float32 : DType::boolean});
  On::copy(call, condition, converted);
  return converted;
}

template <class On>
void where_forward(Call& call) {
  const Tensor condition = condition_of<On>(call);
  map<On, Choose>(call, call.out[0], {condition, call.in[1], call.in[2]});
}

template <class On>
void where_backward(Call& call) {
  const Tensor condition = condition_of<On>(call);
  const Tensor& gradient = call.out_grad[0];
  if constexpr (requires { On::kRunsTogether; }) {
    On::template run_together<Choose, ChooseOther>(call, {&call.in_grad[1], &call.in_grad[2]},
                                                   {condition, gradient, 0.0});
  } else {
    On::run(call, On::template jobs<ChooseBoth>(call.in_grad[1], call.in_grad[2],
                                                {condition, gradient, 0.0}));
  }
}

template <class On>
void declare_where(const On& on) {
  on.add(Op("where", "indexing", "x where the condition is not 0, and y elsewhere.")
             .input({.name = "condition",
                     .help = "In the shape of x, or one value for each of its rows.",
                     .domain = Domain::ties(),
                     .differentiable = false})
             .input({.name = "x", .help = "The values where it holds."})
             .input({.name = "y", .help = "The values where it does not."})
             .led_by(1)
             .dtypes(kAnyDType)
             .infer(infer_where)
             .kernel(where_forward<On>)
             .gradient({.kernel = where_backward<On>, .reads = {.inputs = {0}}})
             .accuracy(Accuracy::exact(), Accuracy::exact()));
}

}  // namespace opperf
