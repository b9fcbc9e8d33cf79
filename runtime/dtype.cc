#include "runtime/dtype.h"

#include "runtime/error.h"

namespace opperf {

void fail_on_dtype(DType dtype) { fail<Unsupported>("this kernel does not take ", dtype); }

FloatLimits float_limits(DType dtype) {
  if (!is_floating(dtype)) fail(dtype, " is not a floating dtype");
  return traits_of(dtype).limits;
}

std::string to_text(DType dtype) { return std::string(traits_of(dtype).name); }

DType parse_dtype(std::string_view text) {
  const std::string name = lower(trim(text));
  for (const DType dtype : kAllDTypes) {
    if (name == to_text(dtype)) return dtype;
  }
  fail("no dtype named ", in_quotes(text), "; the dtypes are ", kStorable);
}

std::string to_text(DTypeSet dtypes) {
  std::vector<DType> members;
  for (const DType dtype : kAllDTypes) {
    if (dtypes.contains(dtype)) members.push_back(dtype);
  }
  return join(members, ", ");
}

}  // namespace opperf
