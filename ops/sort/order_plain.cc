#include <algorithm>
#include <cmath>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/sort/order.h"
#include "runtime/convert.h"

namespace opperf {
namespace {

template <class T>
bool is_below(T a, T b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

/// Writes the positions of the first k elements of each line, in the layout of the results.
template <class T>
void find_positions(Call& call, const Ordering& job, const T* data, int64_t* positions) {
  struct Element {
    T value;
    int64_t position;
  };
  const auto precedes = [ascending = job.ascending](const Element& a, const Element& b) {
    if (is_below(a.value, b.value)) return ascending;
    return is_below(b.value, a.value) ? !ascending : a.position < b.position;
  };
  const int64_t n = job.lines.extent;
  const int64_t inner = job.lines.inner;
  const int parts = part_count(job.lines.outer * inner, grain_for(16 * n));
  auto* elements = call.scratch<Element>(parts * n);
  parallel_parts(job.lines.outer * inner, parts, [&](int part, int64_t begin, int64_t end) {
    Element* line = elements + part * n;
    for (int64_t l = begin; l < end; ++l) {
      const int64_t o = l / inner;
      const int64_t i = l % inner;
      for (int64_t j = 0; j < n; ++j) line[j] = {data[(o * n + j) * inner + i], j};
      std::nth_element(line, line + job.k, line + n, precedes);
      std::sort(line, line + job.k, precedes);
      for (int64_t j = 0; j < job.k; ++j) positions[(o * job.k + j) * inner + i] = line[j].position;
    }
  });
}

}  // namespace

void order_plain(Call& call, const Ordering& job) {
  call.impl = "plain";
  const Tensor& data = call.in[0];
  const DType wide = is_floating(data.dtype) ? DType::float64 : DType::int64;
  const Tensor keys = data.dtype == wide ? data : call.scratch({data.shape, wide});
  if (data.dtype != wide) copy_tensor(data, keys);
  const int64_t inner = job.lines.inner;
  const Tensor chosen = call.scratch({{job.lines.outer * job.k * inner}, DType::int64});
  if (wide == DType::float64) {
    find_positions(call, job, keys.as<double>(), chosen.as<int64_t>());
  } else {
    find_positions(call, job, keys.as<int64_t>(), chosen.as<int64_t>());
  }
  if (job.indices) copy_tensor(chosen, job.indices);
  if (!job.values && !job.mask) return;
  parallel_for(chosen.size(), kGrain / 4, [&](int64_t begin, int64_t end) {
    visit_dtype(data.dtype, [&]<class T>(T) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t row = i / (job.k * inner) * job.lines.extent + chosen.as<int64_t>()[i];
        const int64_t source = row * inner + i % inner;
        if (job.values) job.values.as<T>()[i] = data.as<T>()[source];
        if (job.mask) job.mask.as<T>()[source] = convert_value<T>(1);
      }
    });
  });
}

}  // namespace opperf
