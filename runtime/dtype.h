#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "runtime/half.h"

namespace opperf {

/// The values are MXNet's type codes.
enum class DType : uint8_t {
  float32 = 0,
  float64 = 1,
  float16 = 2,
  uint8 = 3,
  int32 = 4,
  int8 = 5,
  int64 = 6,
  boolean = 7,
  bfloat16 = 12,
};

inline constexpr std::array kAllDTypes = {DType::float32,  DType::float64, DType::float16,
                                          DType::bfloat16, DType::int8,    DType::uint8,
                                          DType::int32,    DType::int64,   DType::boolean};

/// Calls `visitor` with a value of the C++ type that stores `dtype`.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in their types
  switch (dtype) {
    case DType::float64:
      return visitor(double{});
    case DType::float16:
      return visitor(Float16{});
    case DType::bfloat16:
      return visitor(BFloat16{});
    case DType::uint8:
      return visitor(uint8_t{});
    case DType::int32:
      return visitor(int32_t{});
    case DType::int8:
      return visitor(int8_t{});
    case DType::int64:
      return visitor(int64_t{});
    case DType::boolean:
      return visitor(bool{});
    case DType::float32:
      break;
  }
  // NOLINTEND(bugprone-branch-clone)
  return visitor(float{});
}

OPPERF_HD constexpr bool is_half(DType dtype) {
  return dtype == DType::float16 || dtype == DType::bfloat16;
}
OPPERF_HD constexpr bool is_floating(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float64 || is_half(dtype);
}
inline int64_t size_of(DType dtype) {
  return visit_dtype(dtype, [](auto value) { return static_cast<int64_t>(sizeof(value)); });
}

/// The limits of a floating dtype.
struct FloatLimits {
  double epsilon;          ///< the gap between 1 and the next value
  double smallest_normal;  ///< the smallest positive value with full precision
  double largest;
};
FloatLimits float_limits(DType dtype);

std::string to_text(DType dtype);
/// Accepts any letter case; throws `Error` for an unknown name.
DType parse_dtype(std::string_view text);

class DTypeSet {
 public:
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= 1U << static_cast<unsigned>(dtype);
  }
  constexpr bool contains(DType dtype) const {
    return ((bits_ >> static_cast<unsigned>(dtype)) & 1U) != 0;
  }
  constexpr DTypeSet operator|(DTypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }

 private:
  uint32_t bits_ = 0;
};

inline constexpr DTypeSet kFloats = {DType::float32, DType::float64, DType::float16,
                                     DType::bfloat16};
inline constexpr DTypeSet kIntegers = {DType::int8, DType::uint8, DType::int32, DType::int64};
inline constexpr DTypeSet kNumbers = kFloats | kIntegers;
inline constexpr DTypeSet kAnyDType = kNumbers | DTypeSet{DType::boolean};

std::string to_text(DTypeSet dtypes);

}  // namespace opperf
