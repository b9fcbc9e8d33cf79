// argmax, argmin and argmax_channel. The first of equal values wins, and NaN beats every number.
#include <algorithm>
#include <cmath>

#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/indexing/declare.h"
#include "ops/indexing/indices.h"
#include "ops/sort/loops.h"
#include "ops/sort/params.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

void infer(Inference& x, const ArgParams& p) {
  Shape shape = x.shape(0);
  const int64_t extent = lines_of(shape, p).extent;
  if (extent == 0) fail("data has shape ", shape, ", so there is nothing to search");
  const DType dtype = dtype_for_indices(x.dtype(), extent - 1);
  if (!p.keepdims)
    return x.output(p.axis ? lines_along(shape, shape.axis(*p.axis)) : Shape{1}, dtype);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!p.axis || axis == shape.axis(*p.axis)) shape[axis] = 1;
  }
  x.output(shape, dtype);
}

template <class T>
void search_plain(const AroundAxis& lines, bool largest, const T* x, int64_t* found) {
  parallel_for(lines.outer * lines.inner, grain_for(lines.extent), [&](int64_t begin, int64_t end) {
    for (int64_t l = begin; l < end; ++l) {
      const T* line = x + l / lines.inner * lines.extent * lines.inner + l % lines.inner;
      T best = line[0];
      found[l] = 0;
      for (int64_t j = 1; j < lines.extent && !std::isnan(best); ++j) {
        const T value = line[j * lines.inner];
        if (largest ? value <= best : value >= best) continue;
        best = value;
        found[l] = j;
      }
    }
  });
}

/// Lines are cut into segments where they are too few for the threads, or too long for int32.
void search_tuned(Call& call, const AroundAxis& lines, float sign, const float* x, int64_t* found) {
  constexpr int64_t kWidest = 1024;
  const SortLoops& loops = sort_loops();
  const int64_t count = lines.outer * lines.inner;
  const int64_t adjacent = lines.inner > 1 ? lines.inner : lines.outer;
  const int64_t width =
      lines.inner > 1 ? kWidest : std::clamp<int64_t>(kGrain / lines.extent, 1, kWidest);
  const int64_t across = ceil_div(adjacent, width);
  const int64_t tiles = count / adjacent * across;
  const int threads = part_count(count * lines.extent, 2 * kGrain);
  const int64_t length = std::min<int64_t>(
      ceil_div(lines.extent, tiles < 4 * int64_t{threads} ? threads : 1), 1 << 30);
  const int64_t segments = ceil_div(lines.extent, length);
  int64_t* places = segments > 1 ? call.scratch<int64_t>(segments * count) : found;
  float* tops = segments > 1 ? call.scratch<float>(segments * count) : nullptr;
  parallel_parts(segments * tiles, threads, [&](int /*part*/, int64_t begin, int64_t end) {
    float best[kWidest];
    int32_t where[kWidest];
    for (int64_t task = begin; task < end; ++task) {
      const int64_t segment = task / tiles;
      const int64_t start = task % tiles % across * width;
      const int64_t first = task % tiles / across * adjacent + start;
      const int64_t n = std::min(width, adjacent - start);
      const int64_t skipped = segment * length;
      const auto members = static_cast<int32_t>(std::min(length, lines.extent - skipped));
      const float* from =
          x + (first / lines.inner * lines.extent + skipped) * lines.inner + first % lines.inner;
      if (lines.inner > 1) {
        loops.best_rows(from, members, n, lines.inner, sign, best, where);
      } else {
        loops.best_columns(from, n, members, lines.extent, sign, best, where);
      }
      for (int64_t i = 0; i < n; ++i) places[segment * count + first + i] = skipped + where[i];
      if (tops != nullptr) std::copy_n(best, n, tops + segment * count + first);
    }
  });
  for (int64_t l = 0; l < count && tops != nullptr; ++l) {
    int64_t winner = l;
    for (int64_t i = l + count; i < segments * count; i += count) {
      if (!(tops[i] <= tops[winner]) && !std::isnan(tops[winner])) winner = i;
    }
    found[l] = places[winner];
  }
}

void search(Call& call, const ArgParams& p, bool largest) {
  const Tensor& data = call.in[0];
  const AroundAxis lines = lines_of(data.shape, p);
  const bool fits_float = data.dtype == DType::float32 || size_of(data.dtype) < 4;
  DType dtype = is_floating(data.dtype) ? DType::float64 : DType::int64;
  if (fits_float && !call.is_reference) dtype = DType::float32;
  const Tensor x = dtype == data.dtype ? data : call.scratch({data.shape, dtype});
  if (dtype != data.dtype) copy_tensor(data, x);
  const Tensor found = call.scratch({call.out[0].shape, DType::int64});
  if (dtype == DType::float32) {
    search_tuned(call, lines, largest ? 1 : -1, x.as<float>(), found.as<int64_t>());
  } else if (dtype == DType::float64) {
    search_plain(lines, largest, x.as<double>(), found.as<int64_t>());
  } else {
    search_plain(lines, largest, x.as<int64_t>(), found.as<int64_t>());
  }
  copy_tensor(found, call.out[0]);
  call.impl = dtype == DType::float32 ? simd::active_name() : "plain";
  if (dtype != data.dtype) call.impl += cat(" via ", dtype);
}

Op searching_op(const char* name, const char* help) {
  return exact_op(name, "sort", help)
      .input({.name = "data",
              .help = "The values. Indices come in their dtype, if it holds them all."})
      .differs(kWiderIndices)
      .dtypes(kNumbers)
      .shape_class("reduction")
      .flops(flops_per_input(1));
}

Op axis_searching_op(const char* name, const char* help, bool largest) {
  return searching_op(name, help)
      .params<ArgParams>()
      .infer([](Inference& x) { infer(x, x.params<ArgParams>()); })
      .kernel([=](Call& call) { search(call, call.params<ArgParams>(), largest); })
      .gradient(cpu_zero_gradient());
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(axis_searching_op(
      "argmax", "The index of the first NaN or else the first maximum along an axis.", true));
  registry.add(axis_searching_op(
      "argmin", "The index of the first NaN or else the first minimum along an axis.", false));
  registry.add(searching_op("argmax_channel", "argmax along axis 1.")
                   .infer([](Inference& x) { infer(x, kChannels); })
                   .kernel([](Call& call) { search(call, kChannels, true); }));
}

}  // namespace opperf
