#include "bench/problem/declarations.h"

#include <algorithm>
#include <cmath>

#include "bench/problem/declaration_file.h"
#include "bench/problem/formula.h"
#include "runtime/parse.h"
#include "runtime/registry.h"

namespace opperf::bench {
namespace {

/// Both sides round, and no size of the terms widens the tolerance, so it is wider than usual.
constexpr double kUlps = 256;

/// Never destroyed, like the registry that refers to them.
std::map<std::string, Declaration>& declared() {
  static auto* const all = new std::map<std::string, Declaration>();
  return *all;
}

/// The parameter struct of every declared operator.
struct Settings {
  std::map<std::string, std::string> given;
  std::string unused;

  /// The operator whose schema is being built: `describe` can take no argument for it.
  static inline const Declaration* subject = nullptr;

  const std::string& text(const DeclaredParam& param) const {
    const auto found = given.find(param.name);
    return found == given.end() ? param.default_value : found->second;
  }

  static void describe(Fields<Settings>& fields) {
    for (const DeclaredParam& param : subject->params) {
      ParamSpec& spec = fields.add(param.name.c_str(), &Settings::unused, "").timed(param.values);
      spec.type = param.type;
      spec.assign = [&param](const ParamSpec&, void* object, std::string_view text) {
        static_cast<Settings*>(object)->given[param.name] = canonical_value(param, text);
      };
      spec.spell = [&param](const ParamSpec&, const void* object) {
        return static_cast<const Settings*>(object)->text(param);
      };
    }
  }
};

/// Gives formulas their values in one case.
class Scope {
 public:
  Scope(const Declaration& op, const Params& params, Sizes sizes = {})
      : op_(op), settings_(params.as<Settings>()), sizes_(std::move(sizes)) {}
  Scope(const Declaration& op, const Plan& plan) : Scope(op, plan.params) {
    for (size_t i = 0; i < plan.in.size(); ++i) learn(op.inputs[i], plan.in[i].shape);
    for (size_t i = 0; i < plan.in.size(); ++i) sizes_.named[op.inputs[i].name] = plan.in[i].size();
    for (size_t i = 0; i < plan.out.size(); ++i)
      sizes_.named[op.outputs[i].name] = plan.out[i].size();
  }

  /// Takes the dimensions that are not known yet from an input's shape.
  void learn(const DeclaredTensor& input, const Shape& shape) {
    const bool is_open = !input.shape.empty() && input.shape[0] == kLeadingAxes;
    const int fixed = static_cast<int>(input.shape.size()) - (is_open ? 1 : 0);
    if (is_open ? shape.rank() < fixed : shape.rank() != fixed)
      fail(input.name, " has shape ", shape, ", but is declared as [", join(input.shape, ", "),
           "]");
    const int leading = shape.rank() - fixed;
    if (is_open && !sizes_.leading)
      sizes_.leading = Shape(std::vector<int64_t>(shape.begin(), shape.begin() + leading));
    for (int axis = 0; axis < fixed; ++axis) {
      const std::string& size = input.shape[input.shape.size() - fixed + axis];
      if (is_name(size)) sizes_.named.emplace(size, shape[leading + axis]);
    }
  }

  /// A dimension that no input gives is that of the first declared size.
  double value(const std::string& formula) const {
    return evaluate_formula(formula, [&](const std::string& name) {
      if (const DeclaredParam* param = op_.find_param(name)) {
        const std::string& text = settings_.text(*param);
        return param->type == "bool" ? static_cast<double>(parse_bool(text)) : parse_real(text);
      }
      return static_cast<double>(
          (sizes_.named.contains(name) ? sizes_ : op_.sizes[0]).named.at(name));
    });
  }

  int64_t size(const std::string& formula) const {
    const double size = value(formula);
    if (!(size >= 0 && size < 0x1p53) || size != std::floor(size))
      fail(formula, " is ", size, ", which is not a size");
    return static_cast<int64_t>(size);
  }

  Shape shape(const DeclaredTensor& tensor) const {
    std::vector<int64_t> extents;
    for (const std::string& formula : tensor.shape) {
      if (formula != kLeadingAxes) {
        extents.push_back(size(formula));
      } else {
        const Shape leading = sizes_.leading.value_or(op_.sizes[0].leading.value_or(Shape()));
        extents.assign(leading.begin(), leading.end());
      }
    }
    return Shape(extents);
  }

 private:
  const Declaration& op_;
  const Settings& settings_;
  Sizes sizes_;
};

void infer(const Declaration& op, Inference& x) {
  Scope scope(op, x.params());
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (x.knows_shape(i)) scope.learn(op.inputs[i], x.shape(i));
  }
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    x.expect_shape(i, scope.shape(op.inputs[i]));
    x.expect_dtype(i, op.inputs[i].dtype.value_or(x.dtype()));
  }
  for (const DeclaredTensor& output : op.outputs)
    x.output(scope.shape(output), output.dtype.value_or(x.dtype()));
}

FlopCount counting(const Declaration& op, const std::string& formula) {
  if (formula.empty()) return {};
  return [&](const Plan& plan) {
    const double count = Scope(op, plan).value(formula);
    return std::isfinite(count) ? std::max(0.0, count) : 0;
  };
}

InputSpec spec_of(const Declaration& op, const DeclaredTensor& input) {
  InputSpec spec{.name = input.name,
                 .domain = input.domain,
                 .dtype = input.dtype,
                 .differentiable = input.differentiable,
                 .updated = input.updated};
  if (input.index_below.empty()) return spec;
  spec.domain_for = [&](const Plan& plan) {
    return Domain::indices(0, std::max<int64_t>(1, Scope(op, plan).size(input.index_below)) - 1);
  };
  return spec;
}

Op registration_of(const Declaration& op) {
  const Kernel missing = [](Call&) { fail<Unsupported>("only a plug-in has a kernel for it"); };
  Settings::subject = &op;
  Op built(op.name, op.category, "Declared by a plug-in.");
  built.params<Settings>();
  for (const DeclaredTensor& input : op.inputs) built.input(spec_of(op, input));
  std::vector<OutputSpec> outputs;
  outputs.reserve(op.outputs.size());
  for (const DeclaredTensor& output : op.outputs)
    outputs.push_back({output.name, output.differentiable});
  const auto leader = std::find_if(op.inputs.begin(), op.inputs.end(),
                                   [](const DeclaredTensor& input) { return !input.dtype; });
  DTypeSet dtypes{};
  for (const DType dtype : op.dtypes) dtypes = dtypes | DTypeSet{dtype};
  built.outputs(outputs)
      .led_by(leader == op.inputs.end() ? 0 : leader - op.inputs.begin())
      .dtypes(leader == op.inputs.end() ? DTypeSet{op.inputs[0].dtype.value_or(op.dtypes[0])}
                                        : dtypes)
      .holds_float8()
      .infer([&op](Inference& x) { infer(op, x); })
      .kernel(missing)
      .shape_class("declared")
      .flops(counting(op, op.flops))
      .accuracy(Accuracy::summed(kUlps));
  if (op.has_backward) {
    built.gradient({.kernel = missing,
                    .reads = {.inputs = Positions::all()},
                    .flops = counting(op, op.backward_flops),
                    .accuracy = Accuracy::summed(kUlps)});
  }
  return built;
}

/// What two sides must agree on to be given the same operands.
std::vector<std::string> arguments_of(const Declaration& op) {
  std::vector<std::string> lines;
  for (const auto* tensors : {&op.inputs, &op.outputs}) {
    for (const DeclaredTensor& tensor : *tensors) {
      lines.push_back(cat(
          tensors == &op.inputs ? "input " : "output ", tensor.name, " [", join(tensor.shape, ", "),
          "]", tensor.dtype ? cat(" ", *tensor.dtype) : "", tensor.updated ? " updated" : ""));
    }
  }
  for (const DeclaredParam& param : op.params)
    lines.push_back(cat(param.type, " parameter ", param.name));
  lines.emplace_back("nothing more");
  return lines;
}

void declare(const Declaration& op) {
  if (const auto earlier = declared().find(op.name); earlier != declared().end()) {
    const std::vector<std::string> before = arguments_of(earlier->second);
    const std::vector<std::string> now = arguments_of(op);
    const auto [was, is] = std::mismatch(before.begin(), before.end(), now.begin(), now.end());
    if (was == before.end()) return;
    fail(op.name, " is declared with ", *is, ", but earlier with ", *was);
  }
  for (const OpDef* other : Registry::global().operators()) {
    const std::vector<std::string>& familiar = other->familiar_names;
    if (Registry::global().find(op.name) == other ||
        std::find(familiar.begin(), familiar.end(), op.name) != familiar.end()) {
      fail(op.name, " names the built-in operator ", other->name,
           "; implement that without declaring it, or choose another name");
    }
  }
  const auto takes_gradient = [](const DeclaredTensor& output) { return output.differentiable; };
  if (op.has_backward &&
      (!op.outputs[0].differentiable ||
       !std::is_partitioned(op.outputs.begin(), op.outputs.end(), takes_gradient)))
    fail(op.name, " has a backward pass, so its floating outputs must come first");
  const OpDef& added =
      Registry::global().add(registration_of(declared().emplace(op.name, op).first->second));
  for (const CaseRequest& request : at_declared_sizes({&added})) make_case(request);
}

}  // namespace

void declare_operators(const std::string& declarations) {
  if (declarations.empty()) return;
  try {
    for (const Declaration& op : parse_declarations(declarations)) declare(op);
  } catch (const Error& error) {
    fail("opperf_declarations: ", error.what());
  }
}

const Declaration* declaration_of(const OpDef& op) {
  const auto found = declared().find(op.name);
  // A problem may have the same name.
  return found == declared().end() || Registry::global().find(op.name) != &op ? nullptr
                                                                              : &found->second;
}

std::pair<std::optional<double>, std::optional<double>> declared_tolerance(const OpDef& op) {
  const Declaration& declaration = declared().at(op.name);
  return {declaration.rtol, declaration.atol};
}

std::vector<CaseRequest> at_declared_sizes(const CaseRequest& request) {
  const Declaration& op = declared().at(request.op->name);
  const Params params = request.op->params.parse(request.params);
  std::vector<CaseRequest> requests(op.sizes.size(), request);
  for (size_t i = 0; i < requests.size(); ++i) {
    requests[i].place = cat("the declaration of ", op.name, ", sizes[", i, "]");
    const Scope scope(op, params, op.sizes[i]);
    for (const DeclaredTensor& input : op.inputs)
      requests[i].inputs.push_back({input.name, scope.shape(input)});
  }
  return requests;
}

}  // namespace opperf::bench
