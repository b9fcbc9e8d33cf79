#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "runtime/arena.h"
#include "runtime/c_api/array_handle.h"
#include "runtime/c_api/operator_handle.h"
#include "runtime/invoke.h"
#include "runtime/registry.h"

using namespace opperf;
using namespace opperf::c_api;

namespace {

OpHandle handle_of(const OpDef& op) {
  static std::mutex mutex;
  static auto* const boxes = new std::unordered_map<const OpDef*, OperatorBox>();
  const std::lock_guard lock(mutex);
  OperatorBox& box = (*boxes)[&op];
  if (box.content == nullptr) box.content = &op;
  return &box;
}

std::string in_single_quotes(const std::string& text) { return cat("'", text, "'"); }

/// In the words that MXNet's front ends look for.
std::string type_name(const ParamSpec& spec) {
  const bool takes_none = spec.type.ends_with(" or None") && spec.type != "tuple of int or None";
  std::vector<std::string> choices = spec.choices;
  if (spec.type.starts_with("dtype")) {
    for (const DType dtype : kAllDTypes) choices.push_back(to_text(dtype));
  }
  if (!choices.empty()) {
    std::sort(choices.begin(), choices.end());
    std::transform(choices.begin(), choices.end(), choices.begin(), in_single_quotes);
    return cat("{", takes_none ? "None, " : "", join(choices, ", "), "}");
  }
  if (spec.type == "tuple") return "Shape(tuple)";
  if (spec.type == "tuple or None") return "Shape or None";
  if (spec.type.starts_with("bool")) return takes_none ? "boolean or None" : "boolean";
  return spec.type;
}

std::string type_info(const OpDef& op, const ParamSpec& spec) {
  if (spec.is_required) return type_name(spec) + ", required";
  std::string value = op.params.spell_default(spec);
  if (spec.type.starts_with("bool") && value != "None") value = value == "true" ? "1" : "0";
  const bool is_text = type_name(spec).starts_with('{') || spec.type == "string";
  return cat(type_name(spec),
             ", optional, default=", is_text && value != "None" ? in_single_quotes(value) : value);
}

struct Arguments {
  std::vector<std::string> names;
  std::vector<std::string> types;
  std::vector<std::string> helps;

  void add(std::string name, std::string type, std::string help) {
    names.push_back(std::move(name));
    types.push_back(std::move(type));
    helps.push_back(std::move(help));
  }
};

Arguments arguments_of(const OpDef& op) {
  Arguments arguments;
  const auto is_variadic = [](const InputSpec& input) { return input.variadic; };
  if (op.inputs.size() > 1 && std::any_of(op.inputs.begin(), op.inputs.end(), is_variadic)) {
    // A caller can only give such inputs as one list.
    std::vector<std::string> parts;
    parts.reserve(op.inputs.size());
    for (const InputSpec& input : op.inputs) parts.push_back(cat(input.name, ": ", input.help));
    arguments.add("data", "NDArray-or-Symbol[]", join(parts, " "));
  } else {
    for (const InputSpec& input : op.inputs) {
      arguments.add(input.name, cat("NDArray-or-Symbol", input.variadic ? "[]" : ""), input.help);
    }
  }
  for (const ParamSpec& spec : op.params.specs()) {
    arguments.add(spec.name, type_info(op, spec), spec.help);
  }
  return arguments;
}

}  // namespace

int MXListAllOpNames(uint32_t* out_size, const char*** out_array) {
  thread_local StringList names;
  return guarded([&] { names.give(Registry::global().names(), out_size, out_array); });
}

int NNGetOpHandle(const char* op_name, OpHandle* op_out) {
  return guarded([&] {
    deref(op_out, "op_out") = handle_of(Registry::global().at(text_at(op_name, "op_name")));
  });
}

int MXSymbolListAtomicSymbolCreators(uint32_t* out_size, AtomicSymbolCreator** out_array) {
  thread_local std::vector<AtomicSymbolCreator> handles;
  return guarded([&] {
    handles.clear();
    for (const OpDef* op : Registry::global().operators()) handles.push_back(handle_of(*op));
    deref(out_size, "out_size") = static_cast<uint32_t>(handles.size());
    deref(out_array, "out_array") = handles.data();
  });
}

int MXSymbolGetAtomicSymbolName(AtomicSymbolCreator creator, const char** name) {
  return guarded([&] { deref(name, "name") = operator_at(creator).name.c_str(); });
}

int MXSymbolGetAtomicSymbolInfo(AtomicSymbolCreator creator, const char** name,
                                const char** description, uint32_t* num_args,
                                const char*** arg_names, const char*** arg_type_infos,
                                const char*** arg_descriptions, const char** key_var_num_args,
                                const char** return_type) {
  thread_local std::array<StringList, 3> lists;
  return guarded([&] {
    const OpDef& op = operator_at(creator);
    Arguments arguments = arguments_of(op);
    deref(name, "name") = op.name.c_str();
    deref(description, "description") = op.help.c_str();
    deref(num_args, "num_args") = static_cast<uint32_t>(arguments.names.size());
    deref(arg_names, "arg_names") = lists[0].assign(std::move(arguments.names));
    deref(arg_type_infos, "arg_type_infos") = lists[1].assign(std::move(arguments.types));
    deref(arg_descriptions, "arg_descriptions") = lists[2].assign(std::move(arguments.helps));
    deref(key_var_num_args, "key_var_num_args") = op.input_layout ? "" : op.count_param.c_str();
    if (return_type != nullptr) *return_type = nullptr;
  });
}

int MXImperativeInvokeEx(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle* inputs,
                         int* num_outputs, NDArrayHandle** outputs, int num_params,
                         const char** param_keys, const char** param_vals, const int** out_stypes) {
  thread_local HandleList list;
  return guarded([&] {
    const OpDef& op = operator_at(creator);
    Arena<256> arena;
    const auto arrays = arrays_at(inputs, num_inputs, "inputs", std::pmr::vector<Array>(&arena));
    const Outputs results(num_outputs, outputs, out_stypes, &arena);
    const ParamStrings params = pairs_at(param_keys, param_vals, num_params);
    results.deliver(invoke_on(op, arrays, params, results.given()), list);
  });
}

int MXImperativeInvoke(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle* inputs,
                       int* num_outputs, NDArrayHandle** outputs, int num_params,
                       const char** param_keys, const char** param_vals) {
  const int* storages = nullptr;
  return MXImperativeInvokeEx(creator, num_inputs, inputs, num_outputs, outputs, num_params,
                              param_keys, param_vals, &storages);
}
