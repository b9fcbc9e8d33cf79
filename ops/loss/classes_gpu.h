// What the GPU kernels of the losses over classes share.
#pragma once

#include "ops/activation/softmax_row.h"
#include "ops/cuda/elements.h"
#include "ops/cuda/indexer.h"
#include "ops/cuda/kernel.h"

namespace opperf::gpu::classes {

/// Of each line along the last axis, in scratch memory. `rest` is NaN where the softmax is.
const LogSum* log_sums(Call& call, const Tensor& scores);

template <class T>
__device__ T probability(T score, const LogSum& norm) {
  return exp((score - static_cast<T>(norm.top)) - static_cast<T>(norm.rest));
}

/// Class numbers or lengths in any dtype, with fractions cut off. NaN sets off the alarm.
struct WholeNumbers {
  Elements elements;
  Alarm alarm;

  __device__ int64_t operator[](int64_t i) const {
    if (elements.dtype == DType::int64) return static_cast<const int64_t*>(elements.data)[i];
    const auto value = elements.get<double>(i);
    if (isnan(value)) alarm.raise();
    return convert_value<int64_t>(value);
  }
};

template <class Access, size_t kInputs, class Formula>
struct MapRows {
  std::array<Elements, kInputs> in;
  Elements out;
  Divisor width;
  Formula formula;

  __device__ void operator()(int64_t pack) const {
    const int64_t first = pack * Access::kWidth;
    typename Access::Raw raw[kInputs] = {};
#pragma unroll
    for (size_t k = 0; k < kInputs; ++k) {
      if (in[k]) raw[k] = Access::fetch(in[k], first);
    }
    std::array<typename Access::Values, kInputs> x;
#pragma unroll
    for (size_t k = 0; k < kInputs; ++k) x[k] = Access::unpack(raw[k]);
    const auto [row, column] = width.split(first);
    formula(row, column, x);
    Access::store(out, first, x[0]);
  }
};

/// For an elementwise result that also depends on its row and column. `formula(row, column, x)`
/// gets an array of neighbours in one row from each input, zeros from a null one, and turns the
/// first into the results.
template <size_t kInputs, class Formula>
void map_rows(Call& call, const std::array<Elements, kInputs>& in, const Tensor& out, int64_t width,
              const Formula& formula) {
  bool packs = true;
  for (const Elements& input : in) packs = packs && can_pack(out.dtype, width, {input, out});
  with_access(out.dtype, packs, [&]<class Access>(Access) {
    for_each(call, out.size() / Access::kWidth,
             MapRows<Access, kInputs, Formula>{in, out, width, formula});
  });
  call.impl = "cuda:rows";
}

}  // namespace opperf::gpu::classes
