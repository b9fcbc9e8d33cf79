#include "runtime/params.h"

#include <algorithm>

#include "runtime/error.h"
#include "runtime/parse.h"

namespace opperf {
namespace {

template <class T>
T in_range(const ParamSpec& spec, T value) {
  const auto real = static_cast<double>(value);
  if (spec.minimum && !(real >= *spec.minimum)) fail(value, " is below ", *spec.minimum);
  if (spec.maximum && !(real <= *spec.maximum)) fail(value, " is above ", *spec.maximum);
  return value;
}

/// Python's repr puts quotes around a string.
std::string_view unquoted(std::string_view text) {
  text = trim(text);
  const bool quoted =
      text.size() >= 2 && text.front() == text.back() && (text[0] == '\'' || text[0] == '"');
  return quoted ? text.substr(1, text.size() - 2) : text;
}

}  // namespace

namespace detail {

template <class T>
std::string FieldType<T>::name() {
  if constexpr (std::is_same_v<T, int64_t>) return "int";
  if constexpr (std::is_same_v<T, double>) return "float";
  if constexpr (std::is_same_v<T, bool>) return "bool";
  if constexpr (std::is_same_v<T, DType>) return "dtype";
  if constexpr (std::is_same_v<T, std::string>) return "string";
  if constexpr (std::is_same_v<T, Tuple>) return "tuple";
  if constexpr (std::is_same_v<T, OpenTuple>) return "tuple of int or None";
  if constexpr (std::is_same_v<T, Reals>) return "tuple of float";
}

template <class T>
T FieldType<T>::read([[maybe_unused]] const ParamSpec& spec, std::string_view text) {
  if constexpr (std::is_same_v<T, int64_t>) return in_range(spec, parse_integer(text));
  if constexpr (std::is_same_v<T, double>) return in_range(spec, parse_real(text));
  if constexpr (std::is_same_v<T, bool>) return parse_bool(text);
  if constexpr (std::is_same_v<T, DType>) return parse_dtype(unquoted(text));
  if constexpr (std::is_same_v<T, Tuple>) {
    Tuple values = parse_tuple(text);
    for (const int64_t value : values) in_range(spec, value);
    return values;
  }
  if constexpr (std::is_same_v<T, std::string>) return std::string(unquoted(text));
  if constexpr (std::is_same_v<T, OpenTuple> || std::is_same_v<T, Reals>) {
    T values;
    for (const std::string_view member : tuple_members(text)) {
      values.push_back(FieldType<typename T::value_type>::read(spec, member));
    }
    return values;
  }
}

template <class T>
std::string FieldType<T>::spell([[maybe_unused]] const ParamSpec& spec, const T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_same_v<T, Tuple> || std::is_same_v<T, OpenTuple> ||
                       std::is_same_v<T, Reals>) {
    std::vector<std::string> members;
    members.reserve(value.size());
    for (const auto& member : value) {
      members.push_back(FieldType<typename T::value_type>::spell(spec, member));
    }
    return members.size() == 1 && members[0] != "None" ? members[0]
                                                       : cat("(", join(members, ","), ")");
  } else {
    return to_text(value);
  }
}

template struct FieldType<int64_t>;
template struct FieldType<double>;
template struct FieldType<bool>;
template struct FieldType<DType>;
template struct FieldType<std::string>;
template struct FieldType<Tuple>;
template struct FieldType<OpenTuple>;
template struct FieldType<Reals>;

int read_choice(const ParamSpec& spec, std::string_view text) {
  const auto found = std::find(spec.choices.begin(), spec.choices.end(), unquoted(text));
  if (found == spec.choices.end())
    fail(in_quotes(text), " is not one of ", join(spec.choices, ", "));
  return static_cast<int>(found - spec.choices.begin());
}

bool spells_none(std::string_view text) { return is_none(unquoted(text)); }

}  // namespace detail

ParamSpec& ParamSpec::required() {
  is_required = true;
  return *this;
}

ParamSpec& ParamSpec::at_least(double value) {
  minimum = value;
  return *this;
}

ParamSpec& ParamSpec::at_most(double value) {
  maximum = value;
  return *this;
}

ParamSpec& ParamSpec::timed(std::vector<std::string> values) {
  timed_values = std::move(values);
  return *this;
}

void Params::require_type(const std::type_info& type) const {
  if (type_ == nullptr || *type_ != type)
    fail("the operator has no parameters of type ", type.name());
}

const ParamSpec* ParamSchema::find(std::string_view name) const {
  for (const ParamSpec& spec : specs_) {
    if (spec.name == name) return &spec;
  }
  return nullptr;
}

ParamSpec& ParamSchema::at(std::string_view name) {
  const ParamSpec* spec = find(name);
  if (spec == nullptr) fail_unknown(name);
  return specs_[spec - specs_.data()];
}

void ParamSchema::fail_unknown(std::string_view name) const {
  std::vector<std::string> names;
  names.reserve(specs_.size());
  for (const ParamSpec& spec : specs_) names.push_back(spec.name);
  std::string hint = did_you_mean(name, names);
  if (hint.empty()) hint = cat("; it takes ", names.empty() ? "none" : join(names, ", "));
  fail("no parameter named ", in_quotes(name), hint);
}

Params ParamSchema::parse(const ParamStrings& strings) const {
  const std::shared_ptr<void> object = create_ != nullptr ? create_() : nullptr;
  const auto times_given = [&](const std::string& name) {
    return std::count_if(strings.begin(), strings.end(),
                         [&](const auto& given) { return given.first == name; });
  };
  for (const auto& [name, text] : strings) {
    const ParamSpec* spec = find(name);
    if (spec == nullptr && !others_) fail_unknown(name);
    if (times_given(name) > 1) fail("parameter ", name, " is given twice");
    if (spec == nullptr) {
      others_(object.get()).emplace_back(name, text);
      continue;
    }
    try {
      spec->assign(*spec, object.get(), text);
    } catch (const Error& error) {
      fail("parameter ", name, ": ", error.what());
    }
  }
  for (const ParamSpec& spec : specs_) {
    if (spec.is_required && times_given(spec.name) == 0)
      fail("parameter ", spec.name, " is required");
  }
  Params params;
  params.object_ = object;
  params.type_ = type_;
  return params;
}

std::string ParamSchema::spell(const ParamSpec& spec, const Params& params) {
  return spec.spell(spec, params.object_.get());
}

std::string ParamSchema::spell_default(const ParamSpec& spec) const {
  return spec.spell(spec, create_().get());
}

}  // namespace opperf
