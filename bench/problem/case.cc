#include "bench/problem/case.h"

#include <algorithm>

#include "bench/operands/stored_values.h"
#include "bench/problem/case_plan.h"
#include "bench/problem/selection.h"
#include "runtime/parse.h"

namespace opperf::bench {
namespace {

constexpr std::string_view kStrides = "strides";

/// Gives none for those of a compact tensor. An axis of size 1 gets the stride that it has there.
Tuple parse_strides(const Shape& shape, std::string_view text) {
  Tuple strides = parse_tuple(text);
  if (std::ssize(strides) != shape.rank()) fail(shape, " needs ", shape.rank(), " strides");
  bool is_compact = true;
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (int axis = 0; axis < shape.rank() && shape.size() > 0; ++axis) {
    const int64_t compact = shape.size(axis + 1, shape.rank());
    if (shape[axis] == 1) strides[axis] = compact;
    if (shape[axis] > 1) axes.emplace_back(strides[axis], shape[axis]);
    is_compact &= strides[axis] == compact;
  }
  std::ranges::sort(axes);
  double span = 1;
  for (const auto& [stride, size] : axes) {
    if (static_cast<double>(stride) < span)
      fail("the strides ", text, " must be positive, and keep the elements of ", shape, " apart");
    span += static_cast<double>(stride) * static_cast<double>(size - 1);
  }
  if (span > 0x1p48) fail("the strides ", text, " span too much memory");
  return is_compact ? Tuple() : strides;
}

ParamStrings identifying_params(const CaseRequest& request, const Params& params) {
  const OpDef& op = *request.op;
  ParamStrings strings;
  for (const ParamSpec& spec : op.params.specs()) {
    std::string text = ParamSchema::spell(spec, params);
    if (spec.is_required || !spec.timed_values.empty() || text != op.params.spell_default(spec)) {
      strings.emplace_back(spec.name, std::move(text));
    }
  }
  const auto declared = std::ssize(strings);
  std::copy_if(request.params.begin(), request.params.end(), std::back_inserter(strings),
               [&](const auto& given) { return op.params.find(given.first) == nullptr; });
  std::sort(strings.begin() + declared, strings.end());
  return strings;
}

/// Plans the case in the first dtype that the operator takes, and returns that dtype.
DType plan_in_any_dtype(Case& planned) {
  std::optional<std::string> first_refusal;
  for (const DType dtype : dtypes_to_try(*planned.request.op)) {
    try {
      planned.plan = plan_in(dtype, planned.request);
      return dtype;
    } catch (const Unsupported& error) {
      if (!first_refusal) first_refusal = error.what();
    }
  }
  fail(first_refusal.value_or(""));
}

}  // namespace

GivenInput parse_input(std::string name, std::string_view text) {
  if (names_stored_values(text)) {
    if (text.find_first_of(",()") != std::string_view::npos)
      fail("a case's id cannot hold the commas or parentheses in ", in_quotes(text));
    const std::string file(trim(text));
    return {.name = std::move(name), .shape = StoredValues(file).type().shape, .file = file};
  }
  const size_t colon = text.find(':');
  GivenInput input{std::move(name), parse_shape(text.substr(0, colon))};
  if (colon == std::string_view::npos) return input;
  for (const std::string_view part : split(text.substr(colon + 1), ':')) {
    if (trim(part).starts_with(kStrides)) {
      input.strides = parse_strides(input.shape, trim(part).substr(kStrides.size()));
      continue;
    }
    const std::optional<Sparsity> sparsity = parse_sparsity(part);
    if (sparsity ? input.sparsity.has_value() : input.dtype.has_value())
      fail(in_quotes(text), " has more than one ", sparsity ? "density" : "dtype");
    if (sparsity) {
      input.sparsity = sparsity;
    } else {
      input.dtype = parse_dtype(trim(part));
    }
  }
  if (input.sparsity && !input.strides.empty()) fail("a sparse tensor has no strides");
  return input;
}

std::string to_text(const GivenInput& input) {
  if (!input.file.empty()) return cat(input.name, "=", input.file);
  return cat(input.name, "=", input.shape, input.dtype ? cat(":", *input.dtype) : "",
             input.sparsity ? cat(":", *input.sparsity) : "",
             input.strides.empty() ? "" : cat(":", kStrides, "(", join(input.strides, ","), ")"));
}

void CaseRequest::set(const std::string& key, std::string_view text) {
  if (op->params.find(key) != nullptr || (op->params.is_open() && !names_input(*op, key))) {
    params.emplace_back(key, text);
  } else if (names_input(*op, key)) {
    try {
      inputs.push_back(parse_input(key, text));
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

bool CaseRequest::has_sparsity() const {
  return std::any_of(inputs.begin(), inputs.end(),
                     [](const GivenInput& given) { return given.sparsity.has_value(); });
}

bool CaseRequest::has_param(std::string_view name) const {
  return std::any_of(params.begin(), params.end(),
                     [&](const auto& given) { return given.first == name; });
}

bool CaseRequest::counts_inputs() const { return inputs.size() > 1 && !op->input_layout; }

void CaseRequest::lift_dtype_param() {
  std::erase_if(params, [&](const auto& given) {
    if (given.first != op->dtype_param) return false;
    if (is_none(given.second)) return true;
    const DType named = parse_dtype(trim(given.second));
    if (dtype && dtype != named)
      fail(op->name, ": ", given.first, "=", named, " contradicts the case's dtype, ", *dtype);
    dtype = named;
    return true;
  });
}

Case make_case(const CaseRequest& request) {
  const OpDef& op = *request.op;
  Case result{.request = request};
  result.request.lift_dtype_param();
  const std::optional<DType> wanted = result.request.dtype;
  try {
    if (wanted) result.plan = plan_in(*wanted, result.request);
  } catch (const Unsupported& error) {
    result.unsupported = error.what();
  }
  const DType planned = wanted && !result.unsupported ? *wanted : plan_in_any_dtype(result);
  result.dtype = wanted.value_or(planned);
  for (size_t i = 0; i < result.plan.in.size() && !result.unsupported; ++i) {
    if (const std::string file = file_of(result.plan, result.request, i); !file.empty())
      StoredValues(file).require_fit(result.plan, i);
  }
  result.params = identifying_params(result.request, result.plan.params);

  std::vector<std::string> arguments;
  for (const GivenInput& input : identifying_inputs(result.plan, planned, result.request))
    arguments.push_back(to_text(input));
  for (auto& [name, text] : result.params) {
    if (name == op.dtype_param) {
      text = to_text(result.dtype);
    } else {
      arguments.push_back(cat(name, "=", text));
    }
  }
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
  const std::string_view arguments = trim(id.substr(open + 1, close - open - 1));
  if (arguments.empty()) return request;
  bool in_string = false;
  for (const std::string_view argument : split(arguments, ',')) {
    const size_t equals = argument.find('=');
    if (equals == std::string_view::npos) {
      if (!in_string) malformed();
      request.params.back().second += cat(",", argument);
      continue;
    }
    const std::string key(trim(argument.substr(0, equals)));
    request.set(key, argument.substr(equals + 1));
    const ParamSpec* spec = request.op->params.find(key);
    in_string = spec != nullptr && spec->type.starts_with("string");
  }
  return request;
}

}  // namespace opperf::bench
