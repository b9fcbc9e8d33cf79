#include "bench/problem/json_reading.h"

#include "reports/encoding.h"

namespace opperf::bench {

Json parse_json(std::string_view bytes) {
  try {
    return reports::parse_document(reports::decode_text(bytes));
  } catch (const std::runtime_error& error) {
    fail(error.what());
  }
}

void fail_kind(const Json& json, const char* wanted) {
  fail("expected ", wanted, ", but found ",
       json.is_array()    ? "a list"
       : json.is_object() ? "an object"
                          : json.dump());
}

void require_schema(const Json& json, const char* schema, const char* what) {
  if (json.is_object() && json.value("schema", Json(schema)) != schema)
    fail("its schema is ", json["schema"].dump(), ", but ", what, "'s is ", in_quotes(schema));
}

void require_keys(const Json& json, const std::vector<std::string>& known) {
  for_members(json, [&](const std::string& key, const Json& /*value*/) {
    if (std::find(known.begin(), known.end(), key) != known.end()) return;
    const std::string hint = did_you_mean(key, known);
    fail("unknown key ", in_quotes(key),
         hint.empty() ? "; the keys are " + join(known, ", ") : hint);
  });
}

std::string text_of(const Json& json) {
  if (json.is_string()) return json.get<std::string>();
  if (json.is_null()) return "None";
  if (json.is_object()) fail_kind(json, "a number, text or list");
  if (!json.is_array()) return json.dump();
  std::vector<std::string> parts;
  for (const Json& element : json) {
    if (element.is_structured()) fail("a list of lists stands where one shape or tuple belongs");
    parts.push_back(text_of(element));
    if (element.is_string() && parts.back().find_first_of("xX*,(") != std::string::npos) {
      fail("a list of shapes stands where one shape or tuple belongs");
    }
  }
  return cat("(", join(parts, ","), ")");
}

}  // namespace opperf::bench
