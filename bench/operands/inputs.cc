#include "bench/operands/inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "bench/operands/blocks.h"

namespace opperf::bench {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// SplitMix64. The standard library's distributions differ between versions, and stored results
/// must mean the same inputs everywhere.
class Random {
 public:
  /// The numbers for the elements from `start` on, which may take four each.
  explicit Random(uint64_t seed, int64_t start = 0) : state_(seed + 4 * kStep * start) {}

  uint64_t bits() {
    uint64_t z = state_ += kStep;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
  }
  /// In [0, 1).
  double unit() { return static_cast<double>(static_cast<int64_t>(bits() >> 11)) * 0x1p-53; }
  double between(double low, double high) { return low + (high - low) * unit(); }
  double sign() { return 1 - 2 * static_cast<double>(static_cast<int>(bits() & 1U)); }

 private:
  static constexpr uint64_t kStep = 0x9e3779b97f4a7c15U;
  uint64_t state_;
};

constexpr int kQuantiles = 4096;

/// Evenly spaced quantiles of the standard normal distribution. Interpolating between them is
/// several times faster than an exact method, and cuts the tails at 3.7.
const std::array<double, kQuantiles + 1>& normal_quantiles() {
  static const auto table = [] {
    std::array<double, kQuantiles + 1> quantiles{};
    double x = 0;
    for (int i = kQuantiles / 2; i <= kQuantiles; ++i) {
      const double share = (i + 0.5) / (kQuantiles + 1);
      for (int step = 0; step < 8; ++step) {
        const double density =
            std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
        x -= (std::erfc(-x / std::numbers::sqrt2) / 2 - share) / density;
      }
      // Rounded, so that the last bits of the C library do not matter.
      quantiles[i] = static_cast<float>(x);
      quantiles[kQuantiles - i] = -quantiles[i];
    }
    return quantiles;
  }();
  return table;
}

void draw(std::span<double> values, const Domain& domain, Random& random) {
  const auto& quantiles = normal_quantiles();
  const auto each = [&](const auto& next) { std::generate(values.begin(), values.end(), next); };
  switch (domain.kind) {
    case Domain::Kind::normal:
      return each([&] {
        const double position = random.unit() * kQuantiles;
        const auto below = static_cast<int>(position);
        return quantiles[below] + (quantiles[below + 1] - quantiles[below]) * (position - below);
      });
    case Domain::Kind::uniform:
      return each([&] { return random.between(domain.low, domain.high); });
    case Domain::Kind::nonzero:
      return each([&] {
        const double sign = random.sign();
        return sign * random.between(domain.low, domain.high);
      });
    case Domain::Kind::integers:
      return each([&] {
        return std::min(domain.high, std::floor(random.between(domain.low, domain.high + 1)));
      });
  }
}

/// The whole number that stands for a draw in an integer tensor: spread out, yet inside the domain.
double whole(double value, const Domain& domain, DType dtype) {
  if (domain.kind == Domain::Kind::normal) value *= dtype == DType::boolean ? 0.75 : 4;
  double rounded = std::round(value);
  const bool excludes_zero = domain.kind == Domain::Kind::nonzero ||
                             (domain.kind == Domain::Kind::uniform && domain.low > 0);
  if (rounded == 0 && excludes_zero) rounded = std::copysign(1, value);
  if (domain.kind == Domain::Kind::uniform && std::ceil(domain.low) <= domain.high) {
    rounded = std::clamp(rounded, std::ceil(domain.low), std::floor(domain.high));
  }
  return dtype == DType::uint8 ? std::abs(rounded) : rounded;
}

/// The whole number nearest to `bound`, and no further from zero, that the dtype holds.
double storable(double bound, DType dtype) {
  if (is_floating(dtype)) {
    const FloatLimits limits = float_limits(dtype);
    bound = std::clamp(bound, -limits.largest, limits.largest);
    if (bound == 0) return 0;
    const double gap = std::ldexp(limits.epsilon, std::ilogb(bound));
    return std::trunc(bound / gap) * gap;
  }
  if (dtype == DType::boolean) return std::clamp(bound, 0.0, 1.0);
  if (dtype == DType::uint8) return std::clamp(bound, 0.0, 255.0);
  const double count = std::ldexp(1.0, static_cast<int>(8 * size_of(dtype) - 1));
  return std::clamp(bound, -count, count - 1);
}

Domain storable(Domain domain, DType dtype) {
  if (domain.kind != Domain::Kind::integers) return domain;
  domain.high = storable(domain.high, dtype);
  domain.low = std::min(domain.high, storable(domain.low, dtype));
  return domain;
}

}  // namespace

std::string_view describe(Flavour flavour) {
  static constexpr std::array<std::string_view, 12> kPhrases = {
      "",
      "with whole numbers as inputs",
      "with large inputs",
      "with infinite inputs",
      "with NaN inputs",
      "with large finite masks",
      "with inputs of other signs",
      "with negated inputs",
      "with larger inputs",
      "with smaller inputs",
      "with much larger inputs",
      "with another seed and other weights"};
  return kPhrases.at(static_cast<size_t>(flavour));
}

uint64_t derive_seed(uint64_t seed, std::string_view name) {
  for (const char c : name) seed = Random(seed ^ static_cast<unsigned char>(c)).bits();
  return seed;
}

bool holds_every_value(DType dtype, const Domain& domain) {
  if (domain.kind != Domain::Kind::integers) return true;
  if (is_floating(dtype))
    return std::max(-domain.low, domain.high) <= 2 / float_limits(dtype).epsilon;
  return storable(domain.low, dtype) == domain.low && storable(domain.high, dtype) == domain.high;
}

std::array<double, 2> whole_range(const Domain& asked, DType dtype) {
  const Domain domain = storable(asked, dtype);
  const bool is_normal = domain.kind == Domain::Kind::normal;
  const double high = is_normal ? 3 : domain.high;
  const double low = is_normal || domain.kind == Domain::Kind::nonzero ? -high : domain.low;
  const bool is_signed = dtype != DType::uint8 && dtype != DType::boolean;
  return {storable(whole(is_signed ? low : std::max(low, 0.0), domain, dtype), dtype),
          storable(whole(high, domain, dtype), dtype)};
}

void fill(const Tensor& tensor, const Domain& asked, uint64_t seed) {
  const Domain domain = storable(asked, tensor.dtype);
  const bool floating = is_floating(tensor.dtype);
  write_blocks(tensor, [&](int64_t start, std::span<double> values) {
    Random random(seed, start);
    draw(values, domain, random);
    if (floating && domain.zero_share == 0 && domain.nan_share == 0) return;
    for (double& value : values) {
      if (!floating) value = whole(value, domain, tensor.dtype);
      const double chance = random.unit();
      if (chance < domain.zero_share) value = 0;
      if (floating && 1 - chance <= domain.nan_share) value = kNan;
    }
  });
}

void thin_out(const Tensor& tensor, const Sparsity& sparsity, uint64_t seed) {
  if (tensor.size() == 0) return;
  const bool by_rows = sparsity.counts_rows() && tensor.shape.rank() > 0;
  const int64_t count = by_rows ? tensor.shape[0] : tensor.size();
  const int64_t bytes = tensor.bytes() / count;
  int64_t wanted = std::llround(sparsity.density * static_cast<double>(count));
  if (sparsity.density > 0) wanted = std::max<int64_t>(wanted, 1);
  Random random(seed, 0);
  // Selection sampling, which gives every choice the same chance.
  for (int64_t i = 0, gap = 0; i <= count; ++i) {
    if (i < count && random.unit() * static_cast<double>(count - i) >= static_cast<double>(wanted))
      continue;
    std::fill(tensor.as<char>() + gap * bytes, tensor.as<char>() + i * bytes, 0);
    gap = i + 1;
    --wanted;
  }
}

void clear_negative_zeros(const Tensor& tensor) {
  if (!is_floating(tensor.dtype)) return;
  update_blocks(tensor, [](int64_t /*start*/, std::span<double> values) {
    for (double& value : values) value += 0.0;
  });
}

void make_whole(const Tensor& tensor, double scale) {
  if (!is_floating(tensor.dtype)) return;
  update_blocks(tensor, [&](int64_t /*start*/, std::span<double> values) {
    for (double& value : values) value = std::rint(value * scale);
  });
}

void mix_signs(const Tensor& tensor, uint64_t seed) {
  update_blocks(tensor, [&](int64_t start, std::span<double> values) {
    Random random(seed, start);
    for (double& value : values)
      value = value == 0 || std::isinf(value) ? value : value * random.sign();
  });
}

void scale_finite(const Tensor& tensor, double factor) {
  update_blocks(tensor, [&](int64_t /*start*/, std::span<double> values) {
    for (double& value : values) value = value == 0 || std::isinf(value) ? value : value * factor;
  });
}

void harden_throughout(const Tensor& tensor, Flavour flavour, uint64_t seed) {
  if (flavour == Flavour::ordinary || !is_floating(tensor.dtype)) return;
  const double largest_exponent = tensor.dtype == DType::float16 ? 11 : 21;
  update_blocks(tensor, [&](int64_t start, std::span<double> values) {
    Random random(seed, start);
    for (double& value : values) {
      if (random.unit() >= 0.25) continue;
      if (flavour == Flavour::large) {
        value = std::ldexp(value, static_cast<int>(random.between(1, largest_exponent)));
      } else if (flavour == Flavour::infinite) {
        const double sign = random.sign();
        value = sign * (random.unit() < 0.5 ? kInfinity : 0.0);  // zeros are where poles lie
      } else {
        value = kNan;
      }
    }
  });
}

void mask_out(const Tensor& tensor, uint64_t seed) {
  const double low = tensor.dtype == DType::float16 ? -6e4 : -1e30;
  const int64_t width = tensor.shape.rank() == 0 ? 1 : tensor.shape.back();
  update_blocks(tensor, [&](int64_t start, std::span<double> values) {
    Random random(seed, start);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (random.unit() < 0.25 || (start + i) / width % 4 == 0) values[i] = low;
    }
  });
}

void harden_sparingly(const Tensor& tensor, const Domain& domain, Flavour flavour, int64_t span,
                      uint64_t seed) {
  if (flavour == Flavour::ordinary || !is_floating(tensor.dtype) || span == 0) return;
  if (flavour == Flavour::large) {
    // Other domains are narrow for a reason, such as keeping a product finite.
    if (domain.kind != Domain::Kind::normal) return;
    const double scale = tensor.dtype == DType::float16 ? 8 : 8192;
    return update_blocks(tensor, [&](int64_t /*start*/, std::span<double> values) {
      for (double& value : values) value *= scale;
    });
  }
  Random random(seed);
  for (const double infinity : {kInfinity, kInfinity, -kInfinity}) {
    const double value = flavour == Flavour::nan ? kNan : infinity;
    const auto index = static_cast<int64_t>(random.bits() % static_cast<uint64_t>(span));
    convert(&value, DType::float64, tensor.as<char>() + index * size_of(tensor.dtype), tensor.dtype,
            1);
  }
}

}  // namespace opperf::bench
