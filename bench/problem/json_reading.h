// Reads JSON that people write. Errors are `Error`s that give the place and the cause.
#pragma once

#include "reports/json_document.h"
#include "runtime/error.h"

namespace opperf::bench {

using reports::Json;

/// Of a suite, a policy or a symbol file.
inline constexpr size_t kMostInputMebibytes = 256;

/// From the bytes of a file, in any of the forms that docs/files.md lists.
Json parse_json(std::string_view bytes);

[[noreturn]] void fail_kind(const Json& json, const char* wanted);
/// Throws if the document names another schema. `what` is such as `a suite`.
void require_schema(const Json& json, const char* schema, const char* what);
/// Throws unless `json` is an object with no other keys.
void require_keys(const Json& json, const std::vector<std::string>& known);
/// A value as the text that the runtime parses.
std::string text_of(const Json& json);

/// Runs `body`, and puts `place` before the message of an error.
template <class Body>
void at(const std::string& place, const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    fail(place, ": ", error.what());
  }
}

template <class Body>
void for_members(const Json& json, const Body& body) {
  if (!json.is_object()) fail_kind(json, "an object");
  for (const auto& member : json.items()) body(member.key(), member.value());
}

template <class Body>
void for_elements(const Json& json, const std::string& place, const Body& body) {
  if (!json.is_array()) at(place, [&] { fail_kind(json, "a list"); });
  for (size_t i = 0; i < json.size(); ++i) at(cat(place, "[", i, "]"), [&] { body(json[i], i); });
}

}  // namespace opperf::bench
