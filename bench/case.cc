#include "bench/case.h"

#include <algorithm>

#include "bench/selection.h"
#include "runtime/parse.h"

namespace opperf::bench {
namespace {

/// The number in a name such as `args2`; `args` alone is 0.
std::optional<size_t> variadic_index(const InputSpec& input, std::string_view key) {
  if (!input.variadic || !key.starts_with(input.name)) return std::nullopt;
  const std::string_view digits = key.substr(input.name.size());
  if (digits.size() > 6 || digits.find_first_not_of("0123456789") != std::string_view::npos)
    return std::nullopt;
  return digits.empty() ? 0 : parse_integer(digits);
}

/// Whether `key` names an input: `data`, or `args` or `args2` for a variadic one.
bool names_input(const OpDef& op, std::string_view key) {
  return std::any_of(op.inputs.begin(), op.inputs.end(), [&](const InputSpec& input) {
    return key == input.name || variadic_index(input, key).has_value();
  });
}

/// How many variadic inputs the request's shapes speak of.
size_t inputs_named(const CaseRequest& request) {
  size_t count = 1;
  for (const auto& [key, shape] : request.shapes) {
    for (const InputSpec& input : request.op->inputs) {
      count = std::max(count, variadic_index(input, key).value_or(0) + 1);
    }
  }
  return count;
}

size_t position_of(const OpDef& op, const std::vector<const InputSpec*>& specs,
                   const std::string& key) {
  std::vector<std::string> names;
  for (size_t i = 0; i < specs.size(); ++i) {
    names.push_back(input_name(specs, i));
    if (key.empty() || key == names.back() || key == specs[i]->name) return i;
  }
  fail(op.name, ": has no input ", in_quotes(key), " with these parameters; it has ",
       join(names, ", "));
}

Plan plan_in(DType dtype, const CaseRequest& request, const Params& params) {
  const OpDef& op = *request.op;
  const std::vector<const InputSpec*> specs = inputs_of(op, params, inputs_named(request));
  std::vector<PartialType> inputs;
  inputs.reserve(specs.size());
  for (const InputSpec* spec : specs) inputs.push_back({std::nullopt, spec->dtype});
  inputs.at(0).dtype = specs[0]->dtype.value_or(dtype);
  for (const auto& [key, shape] : request.shapes) {
    const size_t position = position_of(op, specs, key);
    if (inputs[position].shape)
      fail(op.name, ": the shape of ", input_name(specs, position), " is given twice");
    inputs[position].shape = shape;
  }
  return make_plan(op, params, inputs);
}

ParamStrings identifying_params(const OpDef& op, const Params& params) {
  ParamStrings strings;
  for (const ParamSpec& spec : op.params.specs()) {
    std::string text = ParamSchema::spell(spec, params);
    if (spec.is_required || !spec.timed_values.empty() || text != op.params.spell_default(spec)) {
      strings.emplace_back(spec.name, std::move(text));
    }
  }
  return strings;
}

int64_t odd_extent(int64_t extent) { return extent <= 8 ? extent | 1 : (extent * 3 / 8 + 2) | 1; }

}  // namespace

void CaseRequest::set(const std::string& key, std::string_view text) {
  if (op->params.find(key) != nullptr) {
    params.emplace_back(key, text);
  } else if (names_input(*op, key)) {
    try {
      shapes.emplace_back(key, parse_shape(text));
    } catch (const Error& error) {
      fail(op->name, ": ", key, ": ", error.what());
    }
  } else {
    std::vector<std::string> names;
    for (const InputSpec& input : op->inputs) names.push_back(input.name);
    for (const ParamSpec& spec : op->params.specs()) names.push_back(spec.name);
    const std::string hint = did_you_mean(key, names);
    fail(op->name, ": no input or parameter named ", in_quotes(key),
         hint.empty() ? "; it has " + join(names, ", ") : hint);
  }
}

bool CaseRequest::has_param(std::string_view name) const {
  return std::any_of(params.begin(), params.end(),
                     [&](const auto& given) { return given.first == name; });
}

Case make_case(const CaseRequest& request) {
  const OpDef& op = *request.op;
  const Params params = parse_params(op, request.params, inputs_named(request));
  Case result{.request = request,
              .params = identifying_params(op, params),
              .dtype = request.dtype.value_or(DType::float32)};
  try {
    result.plan = plan_in(result.dtype, request, params);
  } catch (const Unsupported& error) {
    result.unsupported = error.what();
    const auto* taken = std::find_if(kAllDTypes.begin(), kAllDTypes.end(),
                                     [&](DType dtype) { return op.dtypes.contains(dtype); });
    result.plan = plan_in(*taken, request, params);
  }
  std::vector<std::string> arguments;
  for (size_t i = 0; i < result.plan.in.size(); ++i) {
    arguments.push_back(cat(result.plan.input_name(i), "=", result.plan.in[i].shape));
  }
  for (const auto& [name, text] : result.params) arguments.push_back(cat(name, "=", text));
  result.id = cat(op.name, "(", join(arguments, ","), ")/", result.dtype);
  return result;
}

bool looks_like_id(std::string_view text) { return text.find('(') != std::string_view::npos; }

CaseRequest parse_id(std::string_view id) {
  const auto malformed = [&] {
    fail(in_quotes(id), " is not a case id such as \"softmax(data=1024x1024,axis=-1)/float32\"");
  };
  const size_t open = id.find('(');
  const size_t close = id.rfind(')');
  if (open == std::string_view::npos || close == std::string_view::npos || close < open)
    malformed();
  CaseRequest request{&resolve_name(std::string(trim(id.substr(0, open))))};
  if (request.op->forward != nullptr) request.op = request.op->forward;
  if (const std::string_view rest = trim(id.substr(close + 1)); !rest.empty()) {
    if (rest[0] != '/') malformed();
    request.dtype = parse_dtype(rest.substr(1));
  }
  for (const std::string_view argument : split(id.substr(open + 1, close - open - 1), ',')) {
    const size_t equals = argument.find('=');
    if (equals == std::string_view::npos) malformed();
    request.set(std::string(trim(argument.substr(0, equals))), argument.substr(equals + 1));
  }
  return request;
}

std::optional<Case> with_odd_sizes(const Case& original) {
  // Equal sizes stay equal, which keeps most cases valid. The second axis often counts channels,
  // which parameters constrain, so it is left alone if need be.
  for (const int kept_axis : {-1, 1}) {
    CaseRequest request = original.request;
    for (auto& [key, shape] : request.shapes) {
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (axis != kept_axis) shape[axis] = odd_extent(shape[axis]);
      }
    }
    try {
      return make_case(request);
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

}  // namespace opperf::bench
