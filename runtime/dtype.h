#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "runtime/float8.h"
#include "runtime/half.h"

namespace opperf {

/// The values up to 12 are MXNet's type codes.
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
  float8_e4m3fn = 13,
  float8_e5m2 = 14,
};

/// The limits of a floating dtype.
struct FloatLimits {
  double epsilon;          ///< the gap between 1 and the next value
  double smallest_normal;  ///< the smallest positive value with full precision
  double largest;
};

struct DTypeTraits {
  DType dtype;
  std::string_view name;
  int64_t bytes;
  uint8_t dlpack_code;
  std::string_view safetensors_code;
  std::string_view numpy_code;  ///< empty if NumPy lacks the dtype
  FloatLimits limits;           ///< zeros unless it is floating
};

inline constexpr std::array<DTypeTraits, 11> kDTypeTraits = {{
    {DType::float32, "float32", 4, 2, "F32", "f4", {0x1p-23, 0x1p-126, 0x1.fffffep127}},
    {DType::float64, "float64", 8, 2, "F64", "f8", {0x1p-52, 0x1p-1022, 0x1.fffffffffffffp1023}},
    {DType::float16, "float16", 2, 2, "F16", "f2", {0x1p-10, 0x1p-14, 65504}},
    {DType::bfloat16, "bfloat16", 2, 4, "BF16", "", {0x1p-7, 0x1p-126, 0x1.fep127}},
    {DType::float8_e4m3fn, "float8_e4m3fn", 1, 10, "F8_E4M3", "", {0x1p-3, 0x1p-6, 448}},
    {DType::float8_e5m2, "float8_e5m2", 1, 12, "F8_E5M2", "", {0x1p-2, 0x1p-14, 57344}},
    {DType::int8, "int8", 1, 0, "I8", "i1"},
    {DType::uint8, "uint8", 1, 1, "U8", "u1"},
    {DType::int32, "int32", 4, 0, "I32", "i4"},
    {DType::int64, "int64", 8, 0, "I64", "i8"},
    {DType::boolean, "bool", 1, 6, "BOOL", "b1"},
}};

inline constexpr auto kAllDTypes = [] {
  std::array<DType, kDTypeTraits.size()> dtypes{};
  for (size_t i = 0; i < dtypes.size(); ++i) dtypes[i] = kDTypeTraits[i].dtype;
  return dtypes;
}();

inline const DTypeTraits& traits_of(DType dtype) {
  static constexpr auto kByCode = [] {
    std::array<const DTypeTraits*, 16> rows{};
    for (const DTypeTraits& row : kDTypeTraits) rows[static_cast<size_t>(row.dtype)] = &row;
    return rows;
  }();
  return *kByCode[static_cast<size_t>(dtype)];
}

/// Throws an `Error`, for a dtype that has reached code which does not serve it.
[[noreturn]] void fail_on_dtype(DType dtype);

/// Calls `visitor` with a value of the C++ type that stores `dtype`.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in their types
  switch (dtype) {
    case DType::float32:
      return visitor(float{});
    case DType::float64:
      return visitor(double{});
    case DType::float16:
      return visitor(Float16{});
    case DType::bfloat16:
      return visitor(BFloat16{});
    case DType::float8_e4m3fn:
      return visitor(Float8E4M3{});
    case DType::float8_e5m2:
      return visitor(Float8E5M2{});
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
  }
  // NOLINTEND(bugprone-branch-clone)
  fail_on_dtype(dtype);
}

// Device code cannot read the table.
OPPERF_HD constexpr bool is_half(DType dtype) {
  return dtype == DType::float16 || dtype == DType::bfloat16;
}
OPPERF_HD constexpr bool is_float8(DType dtype) {
  return dtype == DType::float8_e4m3fn || dtype == DType::float8_e5m2;
}
OPPERF_HD constexpr bool is_floating(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float64 || is_half(dtype) || is_float8(dtype);
}

inline int64_t size_of(DType dtype) { return traits_of(dtype).bytes; }
/// Throws for a dtype that is not floating.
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

/// These four have no float8, in which nothing computes. See `OpDef::holds_float8`.
inline constexpr DTypeSet kFloats = {DType::float32, DType::float64, DType::float16,
                                     DType::bfloat16};
inline constexpr DTypeSet kIntegers = {DType::int8, DType::uint8, DType::int32, DType::int64};
inline constexpr DTypeSet kNumbers = kFloats | kIntegers;
inline constexpr DTypeSet kAnyDType = kNumbers | DTypeSet{DType::boolean};

inline constexpr DTypeSet kFloat8s = {DType::float8_e4m3fn, DType::float8_e5m2};
inline constexpr DTypeSet kStorable = kAnyDType | kFloat8s;

std::string to_text(DTypeSet dtypes);

}  // namespace opperf
