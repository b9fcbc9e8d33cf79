#include "bench/side/plugin/guarded_tensor.h"

#include <algorithm>
#include <array>
#include <bit>

#include "runtime/dlpack.h"
#include "runtime/text.h"

namespace opperf::bench {
namespace {

/// Small, since the bands are read between timed batches and must leave the caches as they are.
constexpr int64_t kBandBytes = 512;
using Band = std::array<unsigned char, kBandBytes>;

Band band_of(uint64_t pattern) {
  std::array<uint64_t, kBandBytes / 8> words{};
  for (uint64_t& word : words) word = pattern = pattern * 6364136223846793005U + 1;
  return std::bit_cast<Band>(words);
}

/// No two tensors have the same bands, or a copy that runs too far would go unseen.
uint64_t next_pattern() {
  static uint64_t count = 0;
  return ++count * 0x9e3779b97f4a7c15U;
}

}  // namespace

GuardedTensor::GuardedTensor(std::string name, const TensorType& type, Device device)
    : name_(std::move(name)),
      device_(device),
      buffer_(Pool::of(device), type.bytes() + 2 * kBandBytes),
      tensor_{type, static_cast<char*>(buffer_.data()) + kBandBytes},
      pattern_(next_pattern()),
      shape_(type.shape.begin(), type.shape.end()),
      strides_(shape_.size(), 1) {
  for (size_t axis = shape_.size(); axis-- > 1;) strides_[axis - 1] = strides_[axis] * shape_[axis];
  description_ = {.data = tensor_.data,
                  .device = to_dlpack(device),
                  .ndim = type.shape.rank(),
                  .dtype = to_dlpack(type.dtype),
                  .shape = shape_.data(),
                  .strides = strides_.data()};
  const Band band = band_of(pattern_);
  for (const int64_t offset : {-kBandBytes, type.bytes()}) write(offset, band.data(), kBandBytes);
}

void GuardedTensor::write(int64_t offset, const void* from, int64_t bytes) const {
  copy_bytes(tensor_.as<char>() + offset, device_, from, Device::cpu(), bytes);
}

void GuardedTensor::read(int64_t offset, void* to, int64_t bytes) const {
  copy_bytes(to, Device::cpu(), tensor_.as<char>() + offset, device_, bytes);
}

std::optional<std::string> GuardedTensor::find_stray_write() const {
  const Band expected = band_of(pattern_);
  Band found{};
  read(tensor_.bytes(), found.data(), kBandBytes);
  if (found != expected) return cat("the kernel overran ", name_, ": it wrote past the end");
  read(-kBandBytes, found.data(), kBandBytes);
  if (found != expected) return cat("the kernel underran ", name_, ": it wrote before the start");
  return std::nullopt;
}

}  // namespace opperf::bench
