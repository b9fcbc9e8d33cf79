#include "runtime/device.h"

#include <charconv>

#include "runtime/error.h"

namespace opperf {

std::string to_text(Device device) {
  return device.is_gpu() ? cat("gpu(", device.index, ")") : "cpu";
}

Device parse_device(std::string_view text) {
  const std::string name = lower(trim(text));
  if (name == "cpu" || name == "cpu()" || name == "cpu(0)") return Device::cpu();
  if (name == "gpu" || name == "gpu()") return Device::gpu();
  if (name.starts_with("gpu(") && name.ends_with(')')) {
    int index = -1;
    const char* end = &name.back();
    if (std::from_chars(name.data() + 4, end, index).ptr == end && index >= 0) {
      return Device::gpu(index);
    }
  }
  fail("no context named ", in_quotes(text), "; use cpu, gpu or gpu(N)");
}

}  // namespace opperf
