#include "runtime/packed/value.h"

namespace opperf::packed {

Value Function::call(Args args) const {
  if (!body_) fail("a null function was called");
  return (*body_)(args);
}

const char* Value::type_name() const {
  static constexpr std::array<const char*, std::variant_size_v<Variant>> kNames = {
      "None",   "a bool",  "an integer", "a float",    "a string",
      "bytes",  "a dtype", "a device",   "a handle",   "an array",
      "a list", "a map",   "an object",  "a function", "a module"};
  return kNames.at(content_.index());
}

const Value& member_of(const Map& map, std::string_view key, std::string_view what) {
  for (const auto& [name, value] : map.items()) {
    if (const auto* text = name.get_if<std::string>(); text != nullptr && *text == key)
      return value;
  }
  fail(what, " has no key ", in_quotes(key));
}

const std::shared_ptr<void>& object_in(const Value& value, std::string_view type,
                                       std::string_view what) {
  const auto* object = value.get_if<Object>();
  if (object == nullptr || object->type != type) {
    fail(what, " must be an object of type ", type, ", but is ",
         object != nullptr ? "one of type " + object->type : value.type_name());
  }
  return object->data;
}

void require_count(Args args, size_t least, size_t most, std::string_view usage) {
  if (args.size() < least || args.size() > most) {
    fail(usage, " was called with ", args.size(), args.size() == 1 ? " argument" : " arguments");
  }
}

}  // namespace opperf::packed
