#include "runtime/convert.h"

namespace opperf {

void convert(const void* from, DType from_dtype, void* to, DType to_dtype, int64_t count) {
  if (count == 0) return;
  if (from_dtype == to_dtype) {
    std::memmove(to, from, static_cast<size_t>(count * size_of(to_dtype)));
    return;
  }
  visit_dtype(from_dtype, [&]<class From>(From) {
    visit_dtype(to_dtype, [&]<class To>(To) {
      const auto* source = static_cast<const From*>(from);
      auto* target = static_cast<To*>(to);
      for (int64_t i = 0, n = count; i < n; ++i) target[i] = convert_value<To>(source[i]);
    });
  });
}

double round_to(DType dtype, double value) {
  return visit_dtype(
      dtype, [value]<class T>(T) { return convert_value<double>(convert_value<T>(value)); });
}

}  // namespace opperf
