#include "runtime/dtype.h"

#include <limits>

#include "runtime/error.h"

namespace opperf {

FloatLimits float_limits(DType dtype) {
  switch (dtype) {
    case DType::float16:
      return {0x1p-10, 0x1p-14, 65504.0};
    case DType::bfloat16:
      return {0x1p-7, 0x1p-126, 0x1.fep127};
    case DType::float32:
      return {0x1p-23, 0x1p-126, std::numeric_limits<float>::max()};
    case DType::float64:
      return {0x1p-52, 0x1p-1022, std::numeric_limits<double>::max()};
    default:
      fail(dtype, " is not a floating dtype");
  }
}

std::string to_text(DType dtype) {
  static constexpr std::array<const char*, kAllDTypes.size()> kNames = {
      "float32", "float64", "float16", "bfloat16", "int8", "uint8", "int32", "int64", "bool"};
  for (size_t i = 0; i < kAllDTypes.size(); ++i) {
    if (kAllDTypes[i] == dtype) return kNames[i];
  }
  return cat("dtype code ", static_cast<int>(dtype));
}

DType parse_dtype(std::string_view text) {
  const std::string name = lower(trim(text));
  for (const DType dtype : kAllDTypes) {
    if (name == to_text(dtype)) return dtype;
  }
  fail("no dtype named ", in_quotes(text), "; the dtypes are ", kAnyDType);
}

std::string to_text(DTypeSet dtypes) {
  std::vector<DType> members;
  for (const DType dtype : kAllDTypes) {
    if (dtypes.contains(dtype)) members.push_back(dtype);
  }
  return join(members, ", ");
}

}  // namespace opperf
