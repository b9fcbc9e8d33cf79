#include "ops/binary/forms.h"

#include "ops/common/broadcast.h"
#include "runtime/convert.h"
#include "runtime/scalar.h"

namespace opperf::detail {
namespace {

struct ScalarParams {
  Scalar scalar{1};
  bool is_int = true;

  static void describe(Fields<ScalarParams>& f) {
    f.add("scalar", &ScalarParams::scalar, "The other operand.").timed({"1.5"});
    f.add("is_int", &ScalarParams::is_int,
          "With integer data, or bool data read as int64: truncate the scalar. If false, the "
          "output is float64.");
  }
};

void infer_scalar(Inference& x) {
  const bool promoted = !is_floating(x.dtype()) && !x.params<ScalarParams>().is_int;
  const DType kept = x.dtype() == DType::boolean ? DType::int64 : x.dtype();
  if (!promoted) x.params<ScalarParams>().scalar.require_unrounded("scalar", kept);
  x.output(x.shape(0), promoted ? DType::float64 : kept);
}

void infer_broadcast(Inference& x) {
  x.suggest(1, x.shape(0));
  x.expect_dtype(1, x.dtype());
  Shape shape;
  if (!broadcast_shapes(x.shape(0), x.shape(1), shape)) {
    fail("lhs ", x.shape(0), " and rhs ", x.shape(1),
         " do not broadcast; counted from the right, sizes must be equal or 1");
  }
  x.output(shape);
}

}  // namespace

Op same_shape_op(const std::string& name, const std::string& help) {
  Op op = elementwise_op(name, "binary", help);
  op.def().inputs = {{.name = "lhs", .help = "The left operand."},
                     {.name = "rhs", .help = "The right operand."}};
  return op;
}

Op broadcast_op(const std::string& name, const std::string& help) {
  return same_shape_op(name, help).infer(infer_broadcast).shape_class("broadcast");
}

Op scalar_op(const std::string& name, const std::string& help) {
  return elementwise_op(name, "binary", help)
      .params<ScalarParams>()
      .dtypes(kAnyDType)
      .infer(infer_scalar);
}

Reads binary_reads(unsigned uses) {
  if (uses == fn::kLhs) return {.inputs = {0}};
  if (uses == fn::kRhs) return {.inputs = {1}};
  return {.inputs = uses == fn::kNothing ? Positions{} : Positions{0, 1}};
}

double scalar_operand(const Call& call) {
  const double scalar = call.params<ScalarParams>().scalar.real;
  if (is_floating(call.data_dtype)) return round_to(call.data_dtype, scalar);
  return is_floating(call.out[0].dtype) ? scalar : std::trunc(scalar);
}

}  // namespace opperf::detail
