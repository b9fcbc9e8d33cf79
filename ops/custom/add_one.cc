// The custom operator that suites time, as MXNet's opperf did. It shows what the mechanism costs.
#include "runtime/dlpack.h"
#include "runtime/invoke.h"
#include "runtime/packed/globals.h"

namespace opperf {
namespace {

using namespace packed;

Array only(const Value& list) { return members_of<Array>(list, "the operands").at(0); }

Value infer_add_one(Args args) {
  const List type(
      {args[0].as<List>("the shapes").items()[0], args[1].as<List>("the dtypes").items()[0]});
  if (from_dlpack(type.items()[1].as<DLDataType>("a dtype")) == DType::boolean)
    fail<Unsupported>("add_one takes numbers, not bool");
  return List({type, type});
}

Value forward(Args args) {
  invoke("_plus_scalar", {only(args[1])}, {{"scalar", "1"}}, {only(args[2])});
  return {};
}

Value backward(Args args) {
  only(args[0]).copy_into(only(args[3]));
  return {};
}

Value create(Args /*args*/) {
  return Map(
      {{std::string("forward"), Function(forward)}, {std::string("backward"), Function(backward)}});
}

Value describe(Args args) {
  require_count(args, 1, 1, "custom_op.add_one(parameters)");
  for (const auto& [key, value] : args[0].as<Map>("the parameters").items()) {
    fail("add_one has no parameter named ", in_quotes(key.as<std::string>("a key")));
  }
  return Map({{std::string("arguments"), list_of(std::array{std::string("data")})},
              {std::string("outputs"), list_of(std::array{std::string("output")})},
              {std::string("auxiliary_states"), List()},
              {std::string("infer"), Function(infer_add_one)},
              {std::string("create"), Function(create)}});
}

const bool kAdded = add_built_in("custom_op.add_one", describe);

}  // namespace
}  // namespace opperf
