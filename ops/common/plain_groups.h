// The groups of a reduction, one element at a time, for plain kernels. The tuned paths are checked
// against these, so they share no index arithmetic with them.
#pragma once

#include <cmath>
#include <functional>

#include "runtime/shape.h"

namespace opperf {

/// Some axes of a tensor, outermost first.
struct PlainAxes {
  Shape extents;
  Shape strides;

  int64_t offset(int64_t position) const;
};

/// The elements that reduce to one value. Iterating gives their offsets in row-major order.
class PlainGroup {
 public:
  class Iterator {
   public:
    explicit Iterator(const PlainGroup& group)
        : group_(group), offset_(group.first_), run_end_(group.axes_.extents.back()) {}

    int64_t operator*() const { return offset_; }
    bool operator!=(int64_t end) const { return position_ != end; }
    void operator++() {
      offset_ += group_.axes_.strides.back();
      if (++position_ != run_end_ || position_ == group_.size_) return;
      offset_ = group_.first_ + group_.axes_.offset(position_);
      run_end_ += group_.axes_.extents.back();
    }

   private:
    const PlainGroup& group_;
    int64_t offset_;
    int64_t run_end_;
    int64_t position_ = 0;
  };

  PlainGroup(const PlainAxes& axes, int64_t index, int64_t first, int64_t size)
      : axes_(axes), index_(index), first_(first), size_(size) {}

  /// The position of the group's result.
  int64_t index() const { return index_; }
  int64_t size() const { return size_; }
  /// The group of the first `size` elements.
  PlainGroup prefix(int64_t size) const { return {axes_, index_, first_, size}; }
  Iterator begin() const { return Iterator(*this); }
  int64_t end() const { return size_; }

 private:
  const PlainAxes& axes_;
  int64_t index_;
  int64_t first_;
  int64_t size_;
};

/// Visits the groups in parallel. `kept` is `shape` with 1 for each reduced axis, of which leading
/// ones may be left out.
void for_each_group(const Shape& shape, const Shape& kept,
                    const std::function<void(const PlainGroup&)>& body);

/// A sum whose error does not grow with the number of terms.
class CompensatedSum {
 public:
  void add(double term) {
    const double next = sum_ + term;
    const double taken = next - sum_;
    lost_ += (sum_ - (next - taken)) + (term - taken);
    sum_ = next;
  }
  double value() const { return std::isfinite(lost_) ? sum_ + lost_ : sum_; }

 private:
  double sum_ = 0;
  double lost_ = 0;
};

/// The sum of `term(offset)` over the group.
template <class Term>
double sum_over(const PlainGroup& group, const Term& term) {
  CompensatedSum sum;
  for (const int64_t i : group) sum.add(term(i));
  return sum.value();
}

template <class Term>
double mean_over(const PlainGroup& group, const Term& term) {
  return sum_over(group, term) / static_cast<double>(group.size());
}

double plain_sum(const PlainGroup& group, const double* x);
double plain_mean(const PlainGroup& group, const double* x);
/// The mean of the squared distances from `mean`.
double plain_variance(const PlainGroup& group, const double* x, double mean);

}  // namespace opperf
