#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace opperf {

struct Device {
  /// The values are MXNet's and DLPack's codes.
  enum class Kind : uint8_t { cpu = 1, gpu = 2 };

  Kind kind = Kind::cpu;
  int index = 0;

  static Device cpu() { return {}; }
  static Device gpu(int index = 0) { return {Kind::gpu, index}; }
  bool is_gpu() const { return kind == Kind::gpu; }
  bool operator==(const Device&) const = default;
};

/// `cpu` or `gpu(1)`.
std::string to_text(Device device);
/// Reads `cpu`, `cpu(0)`, `gpu` or `gpu(1)` in any letter case.
Device parse_device(std::string_view text);

}  // namespace opperf
