// A short column of doubles that behaves like a number, so that a density's formula runs on it with
// SIMD. Densities subtract large logarithms, which in float32 would leave few digits.
#pragma once

#include <cstdint>

#include "runtime/tensor.h"

namespace opperf::rng {

/// Holds up to `kRoom` values, or one that stands for any number. Operations on the latter kind
/// cost little, so what depends on a distribution's parameters alone is computed once.
class Column {
 public:
  static constexpr int64_t kRoom = 128;
  /// Loops cover a multiple of this, the widest vector.
  static constexpr int64_t kStep = 8;

  // NOLINTNEXTLINE(google-explicit-constructor): formulas mix columns and constants
  Column(double value) : size_(kStep), is_single_(true) {
    for (int64_t i = 0; i < kStep; ++i) values_[i] = value;
  }
  /// Reads `count` elements of any dtype, and gives each `repeats` times.
  Column(const Tensor& tensor, int64_t first, int64_t count, int64_t repeats = 1);
  /// For the result of an operation on these columns, which is still to be written.
  static Column for_result(const Column& a, const Column& b, const Column& c);

  double operator[](int64_t i) const { return values_[is_single_ ? 0 : i]; }
  double sum(int64_t begin, int64_t end) const;
  void write(const Tensor& tensor, int64_t first, int64_t count) const;

  const double* data() const { return values_; }
  double* data() { return values_; }
  int64_t padded_size() const { return size_; }
  int64_t stride() const { return is_single_ ? 0 : 1; }

 private:
  Column(int64_t size, bool is_single) : size_(size), is_single_(is_single) {}

  alignas(64) double values_[kRoom];
  int64_t size_;
  bool is_single_;
};

Column operator+(const Column& a, const Column& b);
Column operator-(const Column& a, const Column& b);
Column operator*(const Column& a, const Column& b);
Column operator/(const Column& a, const Column& b);

// Conditions are 1 or 0.
Column operator<(const Column& a, const Column& b);
Column operator<=(const Column& a, const Column& b);
Column operator==(const Column& a, const Column& b);
inline Column both(const Column& a, const Column& b) { return a * b; }
inline Column either(const Column& a, const Column& b) { return a + b - a * b; }
Column select(const Column& condition, const Column& yes, const Column& no);

Column exp(const Column& x);
Column log(const Column& x);
Column log1p(const Column& x);
Column log_gamma(const Column& x);
Column digamma(const Column& x);

}  // namespace opperf::rng
