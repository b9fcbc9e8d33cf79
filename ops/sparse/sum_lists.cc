#include <algorithm>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/sparse/lists.h"
#include "runtime/text.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/sparse/sum_lists.cc"
#include <hwy/foreach_target.h>  // before highway.h

#include "ops/common/vec-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opperf::HWY_NAMESPACE {
namespace {

/// The terms of one list.
template <class T>
struct Terms {
  const int64_t* sources;
  const T* factors;
  int64_t count;
  const T* rows;
  int64_t width;
};

/// Sums `kVectors` vectors of columns in registers. Terms are added in blocks, and then the blocks,
/// which keeps the error of a long list small.
template <size_t kVectors, class Tag, class T>
HWY_INLINE void sum_columns(Tag tag, const Terms<T>& terms, int64_t column, T* sums) {
  constexpr int64_t kBlock = 128;
  constexpr size_t kStep = hn::MaxLanes(Tag());
  std::array<hn::Vec<Tag>, kVectors> totals;
  for (auto& total : totals) total = hn::Zero(tag);
  for (int64_t first = 0; first < terms.count; first += kBlock) {
    std::array<hn::Vec<Tag>, kVectors> parts;
    for (auto& part : parts) part = hn::Zero(tag);
    for (int64_t i = first, end = std::min(first + kBlock, terms.count); i < end; ++i) {
      const T* row = terms.rows + terms.sources[i] * terms.width + column;
      const auto factor = hn::Set(tag, terms.factors != nullptr ? terms.factors[i] : T(1));
      for (size_t v = 0; v < kVectors; ++v) {
        parts[v] = hn::MulAdd(factor, hn::LoadU(tag, row + v * kStep), parts[v]);
      }
    }
    for (size_t v = 0; v < kVectors; ++v) totals[v] = hn::Add(totals[v], parts[v]);
  }
  for (size_t v = 0; v < kVectors; ++v) hn::StoreU(totals[v], tag, sums + column + v * kStep);
}

/// The columns from `column` on. The last vector overlaps the one before it.
template <class Tag, class T>
HWY_INLINE void sum_remaining(Tag tag, const Terms<T>& terms, int64_t column, T* sums) {
  constexpr int64_t kStep = hn::MaxLanes(Tag());
  for (; column < terms.width; column += kStep) {
    sum_columns<1>(tag, terms, std::min(column, terms.width - kStep), sums);
  }
}

template <class T>
void sum_range(const sparse::Lists& lists, const T* factors, const T* rows, int64_t width, T* sums,
               int64_t begin, int64_t end) {
  using Full = hn::ScalableTag<T>;
  constexpr int64_t kStep = hn::MaxLanes(Full());
  for (int64_t list = begin; list < end; ++list) {
    const int64_t first = lists.starts[list];
    const Terms<T> terms{lists.sources + first, factors != nullptr ? factors + first : nullptr,
                         lists.starts[list + 1] - first, rows, width};
    T* line = sums + list * width;
    if (width >= kStep) {
      int64_t column = 0;
      for (; column + 4 * kStep <= width; column += 4 * kStep) {
        sum_columns<4>(Full(), terms, column, line);
      }
      sum_remaining(Full(), terms, column, line);
    } else if (width >= 4) {
      sum_remaining(hn::CappedTag<T, 4>(), terms, 0, line);
    } else {
      sum_remaining(hn::CappedTag<T, 1>(), terms, 0, line);
    }
  }
}

}  // namespace
}  // namespace opperf::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opperf::sparse {
namespace {

/// The first list of a share of the work, which counts one for each list and each term.
int64_t list_at(const Lists& lists, int64_t work) {
  return std::partition_point(
             lists.starts, lists.starts + lists.count,
             [&](const int64_t& start) { return start + (&start - lists.starts) < work; }) -
         lists.starts;
}

template <class T, class Loop>
void sum_in_parallel(Call& call, Loop loop, const Lists& lists, const T* factors, const T* rows,
                     int64_t width, T* sums) {
  if (factors != nullptr && lists.factors != nullptr) {
    T* in_order = call.scratch<T>(lists.terms());
    parallel_for(lists.terms(), kGrain, [&](int64_t begin, int64_t end) {
      for (int64_t term = begin; term < end; ++term) in_order[term] = factors[lists.factors[term]];
    });
    factors = in_order;
  }
  parallel_for(lists.count + lists.terms(), grain_for(width), [&](int64_t begin, int64_t end) {
    loop(lists, factors, rows, width, sums, list_at(lists, begin), list_at(lists, end));
  });
}

Tensor in_float32(Call& call, const Tensor& tensor) {
  if (!tensor) return {};
  const Tensor copy = call.scratch({tensor.shape, DType::float32});
  copy_tensor(tensor, copy);
  return copy;
}

}  // namespace

void sum_lists(Call& call, const Lists& lists, const Tensor& factors, const Tensor& rows,
               int64_t width, const Tensor& sums) {
  call.impl = cat("sparse:", simd::active_name());
  if (!sums) return;
  if (is_half(sums.dtype)) {
    const Tensor wide = call.scratch({sums.shape, DType::float32});
    sum_lists(call, lists, in_float32(call, factors), in_float32(call, rows), width, wide);
    copy_tensor(wide, sums);
    call.impl += " via float32";
  } else if (sums.dtype == DType::float32) {
    sum_in_parallel(call, OPPERF_SIMD(sum_range<float>), lists, factors.as<float>(),
                    rows.as<float>(), width, sums.as<float>());
  } else {
    sum_in_parallel(call, OPPERF_SIMD(sum_range<double>), lists, factors.as<double>(),
                    rows.as<double>(), width, sums.as<double>());
  }
}

}  // namespace opperf::sparse
#endif
