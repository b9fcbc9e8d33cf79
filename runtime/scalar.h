#pragma once

#include "runtime/params.h"

namespace opperf {

/// A parameter that stands for an element of a tensor, which may be an int64.
struct Scalar {
  double real = 0;
  /// Set for an integer beyond 2^53, of which `real` may have lost the last digits.
  std::optional<int64_t> whole;

  /// For a value that is stored: throws `Unsupported` unless an integer dtype holds its whole part.
  void require_held(std::string_view name, DType dtype) const;
  /// For a kernel that reads only `real`: throws if that is another integer than was given.
  void require_unrounded(std::string_view name, DType dtype) const;
};

template <>
struct detail::FieldType<Scalar> {
  static std::string name() { return FieldType<double>::name(); }
  static Scalar read(const ParamSpec& spec, std::string_view text);
  static std::string spell(const ParamSpec& spec, const Scalar& value);
};

}  // namespace opperf
