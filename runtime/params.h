// Typed operator parameters. A struct describes its own fields, and strings are parsed into it
// once:
//
//   struct ClipParams {
//     double a_min = 0;
//     static void describe(Fields<ClipParams>& f) {
//       f.add("a_min", &ClipParams::a_min, "The lower bound.").required().timed({"0.1"});
//     }
//   };
//
// A field's default is its initial value in the struct.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include "runtime/dtype.h"

namespace opperf {

using ParamStrings = std::vector<std::pair<std::string, std::string>>;
using Tuple = std::vector<int64_t>;
/// A tuple whose members may be `None`, as the bounds of a slice.
using OpenTuple = std::vector<std::optional<int64_t>>;
using Reals = std::vector<double>;

/// One field of a parameter struct.
struct ParamSpec {
  std::string name;
  std::string help;
  std::string type;                  ///< such as `int` or `tuple or None`
  std::vector<std::string> choices;  ///< for an enumeration
  std::optional<double> minimum;     ///< of a number, or of each member of a tuple
  std::optional<double> maximum;
  bool is_required = false;
  /// Values worth timing. Suites cross them; the first serves where one case is wanted. Such a
  /// parameter is always part of a case's id, so adding a list to a released one changes ids.
  std::vector<std::string> timed_values;

  std::function<void(const ParamSpec&, void* object, std::string_view text)> assign;
  /// The canonical spelling of the field's value.
  std::function<std::string(const ParamSpec&, const void* object)> spell;

  ParamSpec& required();
  ParamSpec& at_least(double value);
  ParamSpec& at_most(double value);
  ParamSpec& timed(std::vector<std::string> values);
};

namespace detail {

// Each field type has a name, a reader and a canonical spelling.
template <class T>
struct FieldType {
  static std::string name();
  static T read(const ParamSpec& spec, std::string_view text);
  static std::string spell(const ParamSpec& spec, const T& value);
};

using Others = std::function<ParamStrings&(void* object)>;

int read_choice(const ParamSpec& spec, std::string_view text);
bool spells_none(std::string_view text);

template <class T>
requires(std::is_enum_v<T> && !std::is_same_v<T, DType>) struct FieldType<T> {
  static std::string name() { return "choice"; }
  static T read(const ParamSpec& spec, std::string_view text) {
    return static_cast<T>(read_choice(spec, text));
  }
  static std::string spell(const ParamSpec& spec, T value) {
    return spec.choices.at(static_cast<size_t>(value));
  }
};

template <class T>
struct FieldType<std::optional<T>> {
  static std::string name() { return FieldType<T>::name() + " or None"; }
  static std::optional<T> read(const ParamSpec& spec, std::string_view text) {
    if (spells_none(text)) return std::nullopt;
    return FieldType<T>::read(spec, text);
  }
  static std::string spell(const ParamSpec& spec, const std::optional<T>& value) {
    return value ? FieldType<T>::spell(spec, *value) : "None";
  }
};

}  // namespace detail

/// Collects the fields of `P`. A field is an int64_t, double, bool, DType, std::string, Tuple,
/// OpenTuple, Reals or enumeration, or a std::optional of one, which also reads `None`.
template <class P>
class Fields {
 public:
  Fields(std::vector<ParamSpec>& specs, detail::Others& others) : specs_(specs), others_(others) {}

  template <class T, class Owner>
  ParamSpec& add(const char* name, T Owner::*field, const char* help) {
    using Type = detail::FieldType<T>;
    ParamSpec& spec = specs_.emplace_back();
    spec.name = name;
    spec.help = help;
    spec.type = Type::name();
    spec.assign = [field](const ParamSpec& self, void* object, std::string_view text) {
      static_cast<P*>(object)->*field = Type::read(self, text);
    };
    spec.spell = [field](const ParamSpec& self, const void* object) {
      return Type::spell(self, static_cast<const P*>(object)->*field);
    };
    return spec;
  }

  /// An enumeration whose values count from 0 in the order of `names`.
  template <class T, class Owner>
  ParamSpec& choice(const char* name, T Owner::*field, const std::vector<std::string>& names,
                    const char* help) {
    ParamSpec& spec = add(name, field, help);
    spec.choices = names;
    return spec;
  }

  /// Keeps the parameters that no field takes, which are otherwise an error.
  void others(ParamStrings P::*field) {
    others_ = [field](void* object) -> ParamStrings& { return static_cast<P*>(object)->*field; };
  }

 private:
  std::vector<ParamSpec>& specs_;
  detail::Others& others_;
};

/// A parsed parameter struct. It is immutable and cheap to copy.
class Params {
 public:
  /// Throws unless `P` is the struct that the operator declared.
  template <class P>
  const P& as() const {
    require_type(typeid(P));
    return *static_cast<const P*>(object_.get());
  }

 private:
  friend class ParamSchema;
  void require_type(const std::type_info& type) const;

  std::shared_ptr<const void> object_;
  const std::type_info* type_ = nullptr;
};

class ParamSchema {
 public:
  template <class P>
  static ParamSchema of() {
    ParamSchema schema;
    schema.type_ = &typeid(P);
    schema.create_ = [] { return std::shared_ptr<void>(std::make_shared<P>()); };
    Fields<P> fields(schema.specs_, schema.others_);
    P::describe(fields);
    return schema;
  }

  const std::vector<ParamSpec>& specs() const { return specs_; }
  const ParamSpec* find(std::string_view name) const;
  /// Whether parameters other than `specs` are taken too.
  bool is_open() const { return static_cast<bool>(others_); }
  /// Throws `Error` if there is no such parameter.
  ParamSpec& at(std::string_view name);

  /// Throws `Error` for an unknown, repeated, missing or ill-formed parameter.
  Params parse(const ParamStrings& strings) const;
  static std::string spell(const ParamSpec& spec, const Params& params);
  std::string spell_default(const ParamSpec& spec) const;

 private:
  [[noreturn]] void fail_unknown(std::string_view name) const;

  std::vector<ParamSpec> specs_;
  detail::Others others_;
  const std::type_info* type_ = nullptr;
  std::shared_ptr<void> (*create_)() = nullptr;
};

}  // namespace opperf
