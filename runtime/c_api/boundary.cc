#include "runtime/c_api/boundary.h"

#include "runtime/foreign_error.h"

namespace opperf::c_api {

int report_failure(const char* function) noexcept {
  try {
    try {
      throw;
    } catch (const BadArgument& error) {
      last_error() = {"Error", cat(function, ": ", error.what())};
    } catch (...) {
      last_error() = ErrorReport::of_current_exception();
    }
  } catch (...) {
    // Both strings are short enough to need no memory.
    last_error() = {"OutOfMemory", "out of memory"};
  }
  return -1;
}

void fail_null(const char* name) { fail<BadArgument>(name, " is null"); }

void fail_negative(const char* name, int64_t count) {
  fail<BadArgument>("the count of ", name, " is ", count);
}

ParamStrings pairs_at(const char** keys, const char** values, int64_t count) {
  const std::span<const char*> texts = list_at(values, count, "the values");
  ParamStrings pairs;
  pairs.reserve(texts.size());
  for (const char* key : list_at(keys, count, "the keys")) {
    pairs.emplace_back(text_at(key, "a key"), text_at(texts[pairs.size()], "a value"));
  }
  return pairs;
}

Device device_of(int type, int id) {
  if (id < 0) fail<BadArgument>("device id ", id, " is negative");
  if (type == 1 || type == 3 || type == 5) return Device::cpu();
  if (type != 2) fail<BadArgument>("device type ", type, " is neither 1 (cpu) nor 2 (gpu)");
  return Device::gpu(id);
}

DType dtype_of(int code) {
  for (const DType dtype : kAllDTypes) {
    if (static_cast<int>(dtype) == code) return dtype;
  }
  fail<BadArgument>("dtype code ", code, " is not one of 0 to 7 and 12 to 14");
}

const char** StringList::assign(std::vector<std::string> strings) {
  strings_ = std::move(strings);
  pointers_.clear();
  for (const std::string& text : strings_) pointers_.push_back(text.c_str());
  return pointers_.data();
}

void StringList::give(std::vector<std::string> strings, uint32_t* out_size,
                      const char*** out_array) {
  uint32_t& size = deref(out_size, "out_size");
  const char**& array = deref(out_array, "the pointer for the list");
  size = static_cast<uint32_t>(strings.size());
  array = assign(std::move(strings));
}

}  // namespace opperf::c_api
