// What every function of the C API does at its edge: checks pointers, and turns errors into codes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "include/opperf/c_api.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/params.h"

namespace opperf::c_api {

/// A misuse of the C API, whose message gets the function's name in front.
class BadArgument : public Error {
 public:
  using Error::Error;
};

/// Keeps the exception that is being handled as the last error, and returns -1.
int report_failure(const char* function) noexcept;

template <class Body>
int guarded(const Body& body, const char* function = __builtin_FUNCTION()) noexcept {
  try {
    body();
    return 0;
  } catch (...) {
    return report_failure(function);
  }
}

[[noreturn]] void fail_null(const char* name);
[[noreturn]] void fail_negative(const char* name, int64_t count);

/// What an argument points to.
template <class T>
T& deref(T* pointer, const char* name) {
  if (pointer == nullptr) fail_null(name);
  return *pointer;
}

inline const char* text_at(const char* text, const char* name) { return &deref(text, name); }

template <class T>
std::span<T> list_at(T* items, int64_t count, const char* name) {
  if (count < 0) fail_negative(name, count);
  if (count > 0 && items == nullptr) fail_null(name);
  return {items, static_cast<size_t>(count)};
}

/// What a handle points to. Its first word tells its type, since C sees every handle as void*.
template <class T, uint32_t kMark>
struct Box {
  uint32_t mark = kMark;
  T content;

  static void* make(T content) { return new Box{kMark, std::move(content)}; }
  static T& open(void* handle, const char* name) {
    if (deref(static_cast<uint32_t*>(handle), name) != kMark) {
      fail<BadArgument>(name, " is a handle of another kind");
    }
    return static_cast<Box*>(handle)->content;
  }
  static void free(void* handle, const char* name) {
    if (handle == nullptr) return;
    open(handle, name);
    delete static_cast<Box*>(handle);
  }
};

ParamStrings pairs_at(const char** keys, const char** values, int64_t count);
Device device_of(int type, int id);
DType dtype_of(int code);

/// Strings that are given out as a list of pointers.
class StringList {
 public:
  const char** assign(std::vector<std::string> strings);
  /// Checks both arguments before it writes either.
  void give(std::vector<std::string> strings, uint32_t* out_size, const char*** out_array);

 private:
  std::vector<std::string> strings_;
  std::vector<const char*> pointers_;
};

}  // namespace opperf::c_api
