// Every form of softmax. A masked element becomes a score that weighs nothing as it is read.
#include "ops/activation/softmax_gpu.h"

#include <numbers>

#include "ops/common/groups.h"
#include "ops/cuda/lines_held.h"
#include "ops/cuda/lines_streamed.h"
#include "ops/cuda/tensors.h"

namespace opperf::gpu {
namespace {

/// Flags, lengths or neither. A line's `key` is its length, or the offset of its first flag.
struct Mask {
  const uint8_t* flags = nullptr;
  Indexer flag_at;
  int64_t step = 0;  ///< between the flags of a line
  Elements lengths;

  OPPERF_HD bool exists() const { return flags != nullptr || lengths.data != nullptr; }
  __device__ int64_t key(int64_t line, int64_t offset) const {
    return lengths ? lengths.get<int64_t>(line) : flag_at(offset);
  }
  __device__ bool keeps(int64_t key, int64_t member) const {
    return flags != nullptr ? flags[key + member * step] != 0 : member < key;
  }
};

template <class T>
struct Largest {
  T value = -INFINITY;

  /// A NaN is missed, but then shows in the sum.
  __device__ static Largest merge(Largest a, Largest b) { return {fmax(a.value, b.value)}; }
};

template <class Compute>
struct Forward {
  using T = Compute;
  using Element = std::array<T, 2>;
  enum Value { kScore, kKept };
  using Rounds = gpu::Rounds<Largest<T>, Sums<1>>;
  static constexpr size_t kInputs = 1;
  static constexpr size_t kColumnSums = 0;
  struct alignas(16) Line {
    int64_t key;
    T top;
    T factor;  ///< 1 over the sum, or its logarithm
  };

  Mask mask;
  bool is_log;
  T scale;
  T binary_scale;  ///< for powers of 2
  T sign;

  Forward(const Softmax& softmax, const Mask& hidden)
      : mask(hidden),
        is_log(softmax.is_log),
        scale(softmax.scale),
        binary_scale(softmax.scale * std::numbers::log2e),
        sign(softmax.scale > 0 ? 1 : -1) {}

  OPPERF_HD bool needs_start() const { return mask.exists(); }
  __device__ Line start(int64_t line, int64_t offset) const { return {mask.key(line, offset)}; }

  template <class Access>
  __device__ void complete(const Line& line, int64_t member, Pack<Element, Access>& pack) const {
#pragma unroll
    for (Element& element : pack) element[kKept] = 1;
    if (!mask.exists()) return;
#pragma unroll
    for (int i = 0; i < Access::kWidth; ++i) {
      if (!mask.keeps(line.key, member + i)) pack[i] = {sign * -INFINITY, 0};
    }
  }

  __device__ void add(Largest<T>& largest, const Line&, const Element& element) const {
    largest = Largest<T>::merge(largest, {sign * element[kScore]});
  }
  __device__ Line finish(Largest<T> largest, Line line, int64_t) const {
    return {line.key, sign * largest.value};
  }

  __device__ T power(const Line& line, const Element& element) const {
    return exp2((element[kScore] - line.top) * binary_scale);
  }
  __device__ void add(Sums<1>& sum, const Line& line, const Element& element) const {
    sum.of[0] += power(line, element);
  }
  __device__ Line finish(Sums<1> sum, Line line, int64_t) const {
    const auto total = static_cast<T>(sum.of[0]);
    return {line.key, line.top, is_log ? -log(total) : 1 / total};
  }

  __device__ T map(const Line& line, const Element& element) const {
    const T value = is_log ? (element[kScore] - line.top) * scale + line.factor
                           : power(line, element) * line.factor;
    return element[kKept] != 0 ? value : is_log ? -INFINITY : 0;
  }
};

/// softmax_formulas-inl.h says why the mean is divided by the sum of y, and is split.
template <class Compute>
struct Backward {
  using T = Compute;
  using Element = std::array<T, 3>;
  enum Value { kOutput, kGradient, kKept };
  using Rounds = gpu::Rounds<Sums<2>>;
  static constexpr size_t kInputs = 2;
  static constexpr size_t kColumnSums = 0;
  struct alignas(16) Line {
    int64_t key;
    Split<T> total;  ///< the mean of g weighted by y, or the sum of g for a logarithm
  };

  Mask mask;
  bool is_log;
  T scale;

  Backward(const Softmax& softmax, const Mask& hidden)
      : mask(hidden), is_log(softmax.is_log), scale(softmax.scale) {}

  OPPERF_HD bool needs_start() const { return mask.exists(); }
  __device__ Line start(int64_t line, int64_t offset) const { return {mask.key(line, offset)}; }

  template <class Access>
  __device__ void complete(const Line& line, int64_t member, Pack<Element, Access>& pack) const {
#pragma unroll
    for (Element& element : pack) element[kKept] = 1;
    if (!mask.exists()) return;
#pragma unroll
    for (int i = 0; i < Access::kWidth; ++i) {
      if (!mask.keeps(line.key, member + i)) pack[i] = {mask.lengths ? 0 : pack[i][kOutput], 0, 0};
    }
  }

  __device__ void add(Sums<2>& sums, const Line&, const Element& element) const {
    const double weight = is_log ? 1 : element[kOutput];
    sums.of[0] += weight;
    sums.of[1] += weight * element[kGradient];
  }
  __device__ Line finish(Sums<2> sums, Line line, int64_t) const {
    return {line.key, Split<T>::of(is_log ? sums.of[1] : sums.of[1] / sums.of[0])};
  }

  __device__ T map(const Line& line, const Element& element) const {
    const T y = element[kOutput];
    const T g = element[kGradient];
    T value = y * line.total.taken_from(g);
    if (is_log) {
      const T p = exp2(y * std::numbers::log2e_v<T>);
      value = fma(-p, line.total.high, g) - (line.total.low != 0 ? p * line.total.low : 0);
    }
    return element[kKept] != 0 ? value * scale : 0;
  }
};

template <class Op>
void run_lines(Call& call, const Lines<Op::kInputs>& lines, const Op& op) {
  const bool is_held = hold_lines(call, lines, op);
  if (!is_held) stream_lines(call, lines, op);
  call.impl = is_held ? "cuda:rows" : "cuda:lines";
}

void run_masked(Call& call, const Softmax& softmax, const Mask& mask) {
  const Shape& shape = call.in[0].shape;
  const Grouping groups(shape, collapse_axis(shape, softmax.axis));
  const auto run = [&]<class T>(T) {
    if (call.is_backward) {
      run_lines(call, {groups, {call.out[0], call.out_grad[0]}, call.in_grad[0]},
                Backward<T>(softmax, mask));
    } else {
      run_lines(call, {groups, {call.in[0]}, call.out[0]}, Forward<T>(softmax, mask));
    }
  };
  const bool is_narrow = call.in[0].dtype != DType::float64 &&
                         call.out[0].dtype != DType::float64 &&
                         std::isnormal(static_cast<float>(softmax.scale)) &&
                         std::isnormal(static_cast<float>(2 * softmax.scale));
  is_narrow ? run(float{}) : run(double{});
}

Kernel with_lengths(double sign, bool is_log) {
  return [=](Call& call) {
    const auto& p = call.params<SoftmaxParams>();
    run_masked(call, {call.in[0].shape.axis(p.axis), sign / p.temperature.value_or(1), is_log},
               {.lengths = p.use_length ? call.in[1] : Elements()});
  };
}

Kernel with_flags(bool is_log) {
  return [=](Call& call) {
    const Softmax softmax = call.params<MaskedSoftmaxParams>().softmax(call, is_log);
    const Shape& shape = call.in[0].shape;
    const Strides strides = Strides::broadcast(call.in[1].shape, shape);
    run_masked(call, softmax,
               {.flags = converted(call, call.in[1], DType::boolean).as<uint8_t>(),
                .flag_at = strides,
                .step = strides.offset(shape.size(softmax.axis + 1, shape.rank()))});
  };
}

void activation(Call& call) {
  run_softmax(call, {call.params<ActivationModeParams>().axis(call.in[0].shape), 1, false});
}

}  // namespace

void run_softmax(Call& call, const Softmax& softmax) { run_masked(call, softmax, {}); }

OPPERF_GPU_OPERATORS(registry) {
  const auto add = [&](const char* name, const Kernel& both) {
    attach(registry, name, both, both);
  };
  add("softmax", with_lengths(1, false));
  add("log_softmax", with_lengths(1, true));
  add("softmin", with_lengths(-1, false));
  add("masked_softmax", with_flags(false));
  add("masked_log_softmax", with_flags(true));
  add("SoftmaxActivation", activation);
}

}  // namespace opperf::gpu
