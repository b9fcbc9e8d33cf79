// The values that packed functions take and return. Copies are cheap, and share what they hold.
#pragma once

#include <dlpack/dlpack.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "runtime/array.h"
#include "runtime/error.h"

namespace opperf::packed {

class Value;
using Args = std::span<const Value>;

/// A function whose arguments carry their types.
class Function {
 public:
  Function() = default;
  /// From anything that takes `Args` and returns a `Value`.
  template <class Body>
  requires(!std::is_same_v<Body, Function>) explicit Function(Body body)
      : body_(std::make_shared<const std::function<Value(Args)>>(std::move(body))) {}

  explicit operator bool() const { return body_ != nullptr; }
  Value call(Args args) const;
  template <class... Values>
  Value operator()(Values&&... values) const;

 private:
  std::shared_ptr<const std::function<Value(Args)>> body_;
};

class Library {
 public:
  virtual ~Library() = default;
  /// Null if there is none. The function keeps the library loaded.
  virtual Function find(const std::string& name) const = 0;
};
using Module = std::shared_ptr<const Library>;

struct Bytes {
  std::string data;
};
struct Handle {
  void* pointer = nullptr;
};
/// Counted, and opaque to all but those who know its type.
struct Object {
  std::string type;
  std::shared_ptr<void> data;
};

template <class Item>
class Sequence {
 public:
  Sequence() = default;
  explicit Sequence(std::vector<Item> items)
      : items_(std::make_shared<const std::vector<Item>>(std::move(items))) {}

  std::span<const Item> items() const { return items_ ? *items_ : std::span<const Item>(); }

 private:
  std::shared_ptr<const std::vector<Item>> items_;
};
using List = Sequence<Value>;
/// In the order that it was made in.
using Map = Sequence<std::pair<Value, Value>>;

class Value {
 public:
  using Variant =
      std::variant<std::monostate, bool, int64_t, double, std::string, Bytes, DLDataType, DLDevice,
                   Handle, Array, List, Map, Object, Function, Module>;

  Value() = default;
  template <class T>
  requires(!std::is_same_v<T, Value> && std::is_constructible_v<Variant, T>) Value(T content)
      : content_(std::move(content)) {}

  bool is_none() const { return content_.index() == 0; }
  template <class T>
  const T* get_if() const {
    return std::get_if<T>(&content_);
  }
  /// Throws an error that starts with `what`, and gives the type wanted and the type found.
  template <class T>
  const T& as(std::string_view what) const {
    if (const T* content = get_if<T>()) return *content;
    fail(what, " must be ", Value(T()).type_name(), ", but is ", type_name());
  }
  /// With its article: `an integer`.
  const char* type_name() const;
  const Variant& content() const { return content_; }

 private:
  Variant content_;
};

template <class... Values>
Value Function::operator()(Values&&... values) const {
  const std::vector<Value> args = {Value(std::forward<Values>(values))...};
  return call(args);
}

template <class Range>
List list_of(const Range& range) {
  return List(std::vector<Value>(range.begin(), range.end()));
}

/// The members of a list that are all of one type.
template <class T>
std::vector<T> members_of(const Value& list, std::string_view what) {
  std::vector<T> members;
  for (const Value& item : list.as<List>(what).items()) {
    members.push_back(item.as<T>(cat("member ", members.size(), " of ", what)));
  }
  return members;
}

/// Throws if the map lacks the key.
const Value& member_of(const Map& map, std::string_view key, std::string_view what);

/// What `value` holds, if it is an object of that type.
const std::shared_ptr<void>& object_in(const Value& value, std::string_view type,
                                       std::string_view what);

/// Throws unless there are from `least` to `most`. `usage` is such as `f(a, b=None)`.
void require_count(Args args, size_t least, size_t most, std::string_view usage);

/// For `std::visit`.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace opperf::packed
