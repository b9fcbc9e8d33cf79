#include "bench/problem/declaration_file.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "bench/problem/formula.h"
#include "bench/problem/json_reading.h"
#include "runtime/parse.h"

namespace opperf::bench {
namespace {

/// Calls `body` with the member, if it is there.
template <class Body>
void with(const Json& json, const char* key, const Body& body) {
  if (json.contains(key)) at(key, [&] { body(json.at(key)); });
}

const Json& required(const Json& json, const char* key) {
  if (!json.contains(key)) fail(in_quotes(key), " is missing");
  return json.at(key);
}

std::string name_in(const Json& json) {
  const Json& name = required(json, "name");
  if (!name.is_string() || !is_name(name.get<std::string>()))
    fail("name: ", name.dump(), " is not a C identifier");
  return name;
}

bool flag(const Json& json) {
  if (!json.is_boolean()) fail_kind(json, "true or false");
  return json;
}

double number(const Json& json) {
  if (!json.is_number()) fail_kind(json, "a number");
  return json;
}

Domain domain_of(const Json& json) {
  if (json == "normal") return Domain::normal();
  if (json == "positive") return Domain::positive();
  if (json == "unit") return Domain::unit();
  if (json == "nonzero") return Domain::nonzero();
  if (!json.is_object() || json.size() != 1)
    fail_kind(json, R"(normal, positive, unit, nonzero, or such as {"uniform": [0, 1]})");
  require_keys(json, {"uniform", "integers", "indices"});
  const Json& bounds = json.front();
  if (!bounds.is_array() || bounds.size() != 2) fail_kind(bounds, "a list of two bounds");
  const double low = number(bounds[0]);
  const double high = number(bounds[1]);
  if (low > high) fail("the lower bound is above the upper one");
  if (json.contains("uniform")) return Domain::uniform(low, high);
  return Domain::indices(parse_integer(text_of(bounds[0])), parse_integer(text_of(bounds[1])));
}

DeclaredTensor tensor_of(const Json& json, bool is_input) {
  std::vector<std::string> keys = {"name", "shape", "dtype"};
  if (is_input) keys.insert(keys.end(), {"domain", "differentiable", "updated"});
  require_keys(json, keys);
  DeclaredTensor tensor{name_in(json)};
  for_elements(required(json, "shape"), "shape", [&](const Json& size, size_t axis) {
    if (!size.is_string() && !size.is_number_unsigned()) fail_kind(size, "a size or a formula");
    if (size == kLeadingAxes && axis > 0) fail(kLeadingAxes, " may only come first");
    std::erase(tensor.shape.emplace_back(text_of(size)), ' ');
  });
  with(json, "dtype", [&](const Json& dtype) { tensor.dtype = parse_dtype(text_of(dtype)); });
  if (tensor.dtype && !is_floating(*tensor.dtype)) {
    tensor.domain = Domain::indices(0, 1);
    tensor.differentiable = false;
  }
  with(json, "domain", [&](const Json& domain) {
    if (domain.is_object() && domain.size() == 1 && domain.contains("indices")) {
      tensor.index_below = text_of(domain.front());
      tensor.differentiable = false;
    } else {
      tensor.domain = domain_of(domain);
    }
  });
  with(json, "updated", [&](const Json& value) { tensor.updated = flag(value); });
  if (tensor.updated) tensor.differentiable = false;
  with(json, "differentiable", [&](const Json& value) { tensor.differentiable = flag(value); });
  return tensor;
}

DeclaredParam param_of(const Json& json) {
  require_keys(json, {"name", "default", "timed"});
  DeclaredParam param{name_in(json)};
  const Json& value = required(json, "default");
  if (value.is_number()) {
    param.type = value.is_number_float() ? "float" : "int";
  } else if (value.is_boolean() || value.is_string()) {
    param.type = value.is_string() ? "string" : "bool";
  } else {
    at("default", [&] { fail_kind(value, "a number, a string, true or false"); });
  }
  at("default", [&] { param.default_value = canonical_value(param, text_of(value)); });
  for_elements(json.value("timed", Json::array()), "timed", [&](const Json& timed, size_t) {
    param.values.push_back(canonical_value(param, text_of(timed)));
  });
  // With a timed value it is part of every id, so every side is told of it.
  if (param.values.empty()) param.values = {param.default_value};
  return param;
}

/// The names that stand alone in an input's shape, where a case can give them their values.
std::set<std::string> dimensions_of(const Declaration& op) {
  std::set<std::string> names;
  for (const DeclaredTensor& input : op.inputs) {
    for (const std::string& size : input.shape) {
      if (size == kLeadingAxes || (is_name(size) && op.find_param(size) == nullptr))
        names.insert(size);
    }
  }
  return names;
}

Sizes sizes_of(const Json& json, const std::set<std::string>& dimensions) {
  require_keys(json, {dimensions.begin(), dimensions.end()});
  Sizes sizes;
  for (const std::string& name : dimensions) {
    const Json& value = required(json, name.c_str());
    at(name, [&] {
      if (name == kLeadingAxes) {
        sizes.leading = parse_shape(text_of(value));
      } else if ((sizes.named[name] = parse_integer(text_of(value))) < 0) {
        fail("a size cannot be negative");
      }
    });
  }
  return sizes;
}

void require_sound_names(const Declaration& op, const std::set<std::string>& dimensions) {
  std::set<std::string> names = dimensions;
  const auto add = [&](const std::string& name) {
    if (!names.insert(name).second) fail(in_quotes(name), " names two things");
  };
  const auto check = [&](const std::string& formula, bool may_count_elements) {
    evaluate_formula(formula, [&](const std::string& name) {
      const DeclaredParam* param = op.find_param(name);
      const bool is_known = param != nullptr
                                ? param->type != "string"
                                : (may_count_elements ? names : dimensions).contains(name);
      if (!is_known) {
        fail(in_quotes(name), " is neither a dimension of an input nor a parameter with a number");
      }
      return 1.0;
    });
  };
  for (const DeclaredParam& param : op.params) add(param.name);
  for (const auto* tensors : {&op.inputs, &op.outputs}) {
    for (const DeclaredTensor& tensor : *tensors) {
      add(tensor.name);
      at(tensor.name, [&] {
        for (const std::string& size : tensor.shape) {
          if (size != kLeadingAxes) check(size, false);
          if (size == kLeadingAxes && !dimensions.contains(size)) fail("no input has ", size);
        }
        if (!tensor.index_below.empty()) check(tensor.index_below, false);
      });
    }
  }
  for (const std::string* formula : {&op.flops, &op.backward_flops}) {
    if (!formula->empty()) at("flops", [&] { check(*formula, true); });
  }
}

Declaration operator_of(const Json& json) {
  require_keys(json, {"name", "category", "dtypes", "inputs", "outputs", "params", "sizes", "flops",
                      "backward", "backward_flops", "rtol", "atol"});
  Declaration op{name_in(json)};
  if (op.name.ends_with("_backward") || op.name == "declarations")
    fail("name: opperf_", op.name, " has another meaning");
  with(json, "category", [&](const Json& value) { op.category = text_of(value); });
  if (json.contains("dtypes")) op.dtypes.clear();
  for_elements(json.value("dtypes", Json::array()), "dtypes",
               [&](const Json& name, size_t) { op.dtypes.push_back(parse_dtype(text_of(name))); });
  for_elements(required(json, "inputs"), "inputs",
               [&](const Json& item, size_t) { op.inputs.push_back(tensor_of(item, true)); });
  for_elements(required(json, "outputs"), "outputs",
               [&](const Json& item, size_t) { op.outputs.push_back(tensor_of(item, false)); });
  for_elements(json.value("params", Json::array()), "params",
               [&](const Json& item, size_t) { op.params.push_back(param_of(item)); });
  const std::set<std::string> dimensions = dimensions_of(op);
  for_elements(required(json, "sizes"), "sizes",
               [&](const Json& item, size_t) { op.sizes.push_back(sizes_of(item, dimensions)); });
  if (op.dtypes.empty() || op.inputs.empty() || op.outputs.empty() || op.sizes.empty())
    fail("none of dtypes, inputs, outputs and sizes may be empty");
  with(json, "flops", [&](const Json& value) { op.flops = text_of(value); });
  with(json, "backward_flops", [&](const Json& value) { op.backward_flops = text_of(value); });
  with(json, "backward", [&](const Json& value) { op.has_backward = flag(value); });
  for (const auto& [key, bound] : {std::pair("rtol", &op.rtol), std::pair("atol", &op.atol)}) {
    with(json, key, [target = bound](const Json& value) {
      if (number(value) < 0) fail("a tolerance cannot be negative");
      *target = number(value);
    });
  }
  require_sound_names(op, dimensions);
  return op;
}

}  // namespace

const DeclaredParam* Declaration::find_param(const std::string& param) const {
  const auto found = std::find_if(params.begin(), params.end(),
                                  [&](const DeclaredParam& each) { return each.name == param; });
  return found == params.end() ? nullptr : &*found;
}

std::vector<Declaration> parse_declarations(std::string_view text) {
  const Json json = parse_json(text);
  if (json.is_object()) return {operator_of(json)};
  std::vector<Declaration> all;
  for_elements(json, "operators",
               [&](const Json& item, size_t) { all.push_back(operator_of(item)); });
  return all;
}

std::string canonical_value(const DeclaredParam& param, std::string_view text) {
  if (param.type == "int") return to_text(parse_integer(text));
  if (param.type == "float") return to_text(parse_real(text));
  if (param.type == "bool") return parse_bool(text) ? "true" : "false";
  if (text.find_first_of(",=()[]") != std::string_view::npos)
    fail(in_quotes(text), " has a comma, an equals sign or a bracket, which an id cannot hold");
  return std::string(trim(text));
}

}  // namespace opperf::bench
