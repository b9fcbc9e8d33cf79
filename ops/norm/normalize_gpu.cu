// Totals are float64, in which squares do not overflow. They are taken around a center close to the
// members, so that a large mean costs no accuracy.
#include "ops/cuda/lines_held.h"
#include "ops/cuda/lines_streamed.h"
#include "ops/cuda/tensors.h"
#include "ops/norm/normalize.h"

namespace opperf::gpu {
namespace {

template <class T>
constexpr DType kDType = std::is_same_v<T, float> ? DType::float32 : DType::float64;

/// What both passes know of the layer.
struct Common : NormRules {
  Elements mean;
  Elements spread;
  Elements moving_mean;
  Elements moving_variance;
  double share;  ///< of each member in a mean
  Elements gamma;
  Elements beta;
  bool by_member;
  Divisor period;

  Common(const NormLayer& layer, const Grouping& groups)
      : NormRules(layer.rules),
        mean(layer.mean),
        spread(layer.spread),
        moving_mean(layer.moving_mean),
        moving_variance(layer.moving_variance),
        share(is_averaged ? 1 / static_cast<double>(groups.length) : 1),
        gamma(layer.gamma),
        beta(layer.beta),
        by_member(layer.by_member),
        period(layer.period()) {}

  struct Moments {
    double shift;  ///< of the mean from the center
    double variance;
  };

  __device__ Moments moments(double deviations, double squares) const {
    const double shift = is_centered ? deviations * share : 0;
    const double variance = squares * share - shift * shift;
    return {shift, variance < 0 ? 0 : variance};
  }

  template <class T>
  __device__ T center_near(T value) const {
    return is_centered && std::isfinite(value) ? value : 0;
  }

  template <class T>
  __device__ T of_line(Elements vector, int64_t line, T absent) const {
    return vector && !by_member ? vector.get<T>(period.split(line).remainder) : absent;
  }

  /// Sets one value of each element of a pack.
  template <class Access, class Element>
  __device__ void of_members(Elements vector, int64_t member, Pack<Element, Access>& pack,
                             int value, int absent) const {
    std::array<typename Element::value_type, Access::kWidth> values;
#pragma unroll
    for (auto& each : values) each = absent;
    if (vector && by_member) values = Access::load(vector, member);
#pragma unroll
    for (int i = 0; i < Access::kWidth; ++i) pack[i][value] = values[i];
  }

  /// As `stream_lines` needs it.
  void convert_vectors(Call& call, const NormLayer& layer, DType dtype) {
    if (!by_member) return;
    gamma = converted(call, layer.gamma, dtype);
    beta = converted(call, layer.beta, dtype);
  }
};

template <class Compute>
struct Forward : Common {
  using T = Compute;
  using Element = std::array<T, 3>;
  enum Value { kX, kGamma, kBeta };
  /// A member as the center loses digits that float64 data cannot spare, so its center is the mean.
  static constexpr bool kIsWide = std::is_same_v<T, double>;
  using Rounds = std::conditional_t<kIsWide, gpu::Rounds<Sums<1>, Sums<2>>, gpu::Rounds<Sums<2>>>;
  static constexpr size_t kInputs = 1;
  static constexpr size_t kColumnSums = 0;
  struct alignas(16) Line {
    Split<T> center;
    T slope;
    T offset;
  };

  Elements data;

  OPPERF_HD bool needs_start() const { return true; }
  __device__ Line start(int64_t line, int64_t offset) const {
    if (is_fixed) return use(moving_mean.get<T>(line), moving_variance.get<T>(line), line);
    return {{is_centered && !kIsWide ? center_near(data.get<T>(offset)) : 0}};
  }

  template <class Access>
  __device__ void complete(const Line&, int64_t member, Pack<Element, Access>& pack) const {
    of_members<Access>(gamma, member, pack, kGamma, 1);
    of_members<Access>(beta, member, pack, kBeta, 0);
  }

  __device__ void add(Sums<1>& sum, const Line&, const Element& element) const {
    sum.of[0] += element[kX];
  }
  __device__ Line finish(Sums<1> sum, Line, int64_t) const {
    return {{center_near(static_cast<T>(sum.of[0] * share))}};
  }

  __device__ void add(Sums<2>& sums, const Line& line, const Element& element) const {
    const double deviation = double{element[kX]} - line.center.high;
    sums.of[0] += deviation;
    sums.of[1] += deviation * deviation;
  }
  __device__ Line finish(Sums<2> sums, Line known, int64_t line) const {
    const auto [shift, variance] = moments(sums.of[0], sums.of[1]);
    const double center = known.center.high;
    // Subtracting a tiny float64 center rounds every member the same way, which spoils the shift.
    const bool is_exact_enough = kIsWide && center * center < variance;
    return use(is_exact_enough ? center : center + shift, variance, line);
  }

  __device__ __noinline__ Line use(double center, double variance, int64_t line) const {
    const double std = sqrt(variance + eps);
    const double inverse_std = 1 / std;
    if (mean) mean.set(line, center);
    if (spread) spread.set(line, spread_of(variance, std));
    if (moving_mean && !is_fixed) {
      moving_mean.set(line, moved(moving_mean.get<T>(line), center, momentum));
      moving_variance.set(line, moved(moving_variance.get<T>(line), variance, momentum));
    }
    return {Split<T>::of(center), static_cast<T>(inverse_std * of_line<T>(gamma, line, 1)),
            of_line<T>(beta, line, 0)};
  }

  __device__ T map(const Line& line, const Element& element) const {
    const T z = line.center.taken_from(element[kX]) * line.slope + line.offset;
    return z * element[kGamma] + element[kBeta];
  }
};

/// (dz - mean(dz) - z mean(dz z)) / std, where dz = g gamma. With `kMeasures`, the same round also
/// gives the statistics, if those are `stale`.
template <class Compute, bool kMeasures>
struct Backward : Common {
  using T = Compute;
  using Element = std::array<T, 3>;
  enum Value { kX, kGradient, kGamma };
  enum Total { kDz, kProducts, kDeviations, kSquares };
  using Totals = Sums<kMeasures ? 4 : 2>;
  using Rounds = gpu::Rounds<Totals>;
  static constexpr size_t kInputs = 2;
  [[maybe_unused]] static constexpr size_t kColumnSums = 2;
  struct alignas(8) Line {
    Split<T> center;
    T inverse_std;
    T mean_dz;
    T mean_product;
    T scale;
  };

  bool stale;
  /// Unless `by_member`: where the lines of each period leave their terms of the vectors'
  /// gradients, `pitch` elements after those of the one before.
  Elements gamma_terms;
  Elements beta_terms;
  int64_t pitch;

  OPPERF_HD bool needs_start() const { return true; }
  __device__ Line start(int64_t line, int64_t) const {
    const T stored = mean ? mean.get<T>(line) : 0;
    return {{stale ? center_near(stored) : stored}, stale ? 0 : spread.get<T>(line)};
  }

  template <class Access>
  __device__ void complete(const Line&, int64_t member, Pack<Element, Access>& pack) const {
    of_members<Access>(gamma, member, pack, kGamma, 1);
  }

  __device__ void add(Totals& sums, const Line& line, const Element& element) const {
    const double deviation = double{element[kX]} - line.center.high;
    const double dz = rounded_product(element[kGradient], element[kGamma]);
    sums.of[kDz] += dz;
    sums.of[kProducts] += dz * deviation;
    if constexpr (kMeasures) {
      sums.of[kDeviations] += deviation;
      sums.of[kSquares] += deviation * deviation;
    }
  }

  /// Until here, the line's `inverse_std` is the spread as it is stored.
  __device__ __noinline__ Line finish(Totals sums, Line known, int64_t line) const {
    double center = known.center.high;
    double value = known.inverse_std;
    if constexpr (kMeasures) {
      if (stale) {
        const auto [shift, variance] = moments(sums.of[kDeviations], sums.of[kSquares]);
        center += shift;
        value = variance;
        if (is_centered) sums.of[kProducts] -= shift * sums.of[kDz];
      }
    }
    const double inverse_std = stale ? rsqrt(value + eps) : inverse_std_of(value);
    const double products = sums.of[kProducts] * inverse_std;
    const auto [turn, position] = period.split(line);
    if (gamma_terms) gamma_terms.set(turn * pitch + position, products);
    if (beta_terms) beta_terms.set(turn * pitch + position, sums.of[kDz]);
    return {Split<T>::of(center), static_cast<T>(inverse_std),
            static_cast<T>(is_centered ? sums.of[kDz] * share : 0),
            static_cast<T>(products * share),
            static_cast<T>(inverse_std * of_line<T>(gamma, line, 1))};
  }

  __device__ static T normalized(const Line& line, T x) {
    return line.center.taken_from(x) * line.inverse_std;
  }

  __device__ T map(const Line& line, const Element& element) const {
    // The product is rounded as in `add`, so that a line of one member cancels exactly.
    const T dz = rounded_product(element[kGradient], element[kGamma]);
    const T z = normalized(line, element[kX]);
    return (is_fixed ? dz : dz - line.mean_dz - z * line.mean_product) * line.scale;
  }

  __device__ static T rounded_product(T a, T b) {
    if constexpr (std::is_same_v<T, float>) {
      return __fmul_rn(a, b);
    } else {
      return __dmul_rn(a, b);
    }
  }

  __device__ std::array<T, kColumnSums> column_terms(const Line& line,
                                                     const Element& element) const {
    return {element[kGradient] * normalized(line, element[kX]), element[kGradient]};
  }
};

/// Adds up rows that each hold terms of gamma's gradient and then of beta's.
struct AddRows {
  using State = double;
  Elements gamma_gradient;
  Elements beta_gradient;
  int64_t length;

  __device__ State identity() const { return 0; }
  template <class T>
  __device__ State add(State sum, const std::array<T, 1>& term, Place) const {
    return sum + term[0];
  }
  __device__ State merge(State a, State b) const { return a + b; }
  __device__ void finish(int64_t column, State sum) const {
    const Elements to = column < length ? gamma_gradient : beta_gradient;
    if (to) to.set(column < length ? column : column - length, sum);
  }
};

/// The vectors' gradients from the data. Its groups are positions, and their members lines.
template <class T>
struct AddPositions {
  using State = Sums<2>;
  using Op = Backward<T, false>;
  const typename Op::Line* lines;
  Elements gamma_gradient;
  Elements beta_gradient;

  __device__ State identity() const { return {}; }
  __device__ State add(State sums, const std::array<T, 2>& element, Place place) const {
    const T g = element[Op::kGradient];
    return merge(sums, {{g * Op::normalized(lines[place.member], element[Op::kX]), g}});
  }
  __device__ State merge(State a, State b) const { return State::merge(a, b); }
  __device__ void finish(int64_t position, State sums) const {
    if (gamma_gradient) gamma_gradient.set(position, sums.of[0]);
    if (beta_gradient) beta_gradient.set(position, sums.of[1]);
  }
};

/// Null for vectors that are not loaded in packs.
Elements if_by_member(const NormLayer& layer, const Tensor& vector) {
  return layer.by_member ? vector : Elements();
}

template <class T>
void forward(Call& call, const NormLayer& layer, Elements result) {
  const Lines<1> lines({layer.shape, layer.kept}, {layer.data}, result,
                       {if_by_member(layer, layer.gamma), if_by_member(layer, layer.beta)});
  Forward<T> op{{layer, lines.groups}, layer.data};
  const bool is_held = !op.is_fixed && hold_lines(call, lines, op);
  if (!is_held) {
    op.convert_vectors(call, layer, kDType<T>);
    stream_lines(call, lines, op, !op.is_fixed);
  }
  call.impl = is_held ? "cuda:rows" : "cuda:lines";
}

/// Works out the statistics, into scratch memory.
template <class T>
void measure(Call& call, const NormLayer& layer, Common& common) {
  const NormLayer fresh{.shape = layer.shape,
                        .kept = layer.kept,
                        .rules = layer.rules,
                        .data = layer.data,
                        .mean = call.scratch({layer.kept, kDType<T>}),
                        .spread = call.scratch({layer.kept, kDType<T>})};
  forward<T>(call, fresh, {});
  common.mean = fresh.mean;
  common.spread = fresh.spread;
}

template <class T>
void backward(Call& call, const NormLayer& layer) {
  const Lines<2> lines({layer.shape, layer.kept}, {layer.data, call.out_grad[0]}, layer.gradient,
                       {if_by_member(layer, layer.gamma)});
  Common common(layer, lines.groups);
  const bool stale = !common.spread || is_half(common.spread.dtype);
  const bool wants_vectors = layer.gamma_gradient || layer.beta_gradient;
  const bool sums_columns = wants_vectors && common.by_member;
  Tensor rows;
  Elements gamma_terms;
  Elements beta_terms;
  if (wants_vectors && layer.period() == lines.groups.count) {
    gamma_terms = layer.gamma_gradient;
    beta_terms = layer.beta_gradient;
  } else if (wants_vectors && !common.by_member) {
    rows = call.scratch({{lines.groups.count / layer.period(), 2 * layer.period()}, kDType<T>});
    gamma_terms = rows;
    beta_terms = {rows.as<T>() + layer.period(), rows.dtype};
  }
  const int64_t pitch = 2 * layer.period();
  const bool is_held =
      hold_lines(call, lines, Backward<T, true>{common, stale, gamma_terms, beta_terms, pitch},
                 sums_columns ? &rows : nullptr);
  if (!is_held) {
    if (stale) measure<T>(call, layer, common);
    common.convert_vectors(call, layer, kDType<T>);
    const auto* known = stream_lines(
        call, lines, Backward<T, false>{common, false, gamma_terms, beta_terms, pitch});
    if (sums_columns) {
      Shape positions = layer.shape;
      for (int axis = 0; axis < positions.rank(); ++axis) positions[axis] /= layer.kept[axis];
      reduce_with<Single<T>>(call, {layer.shape, positions}, lines.inputs,
                             AddPositions<T>{known, layer.gamma_gradient, layer.beta_gradient});
    }
  }
  if (rows) {
    reduce_with<Single<T>, 1>(
        call, {rows.shape, {1, rows.shape[1]}}, {rows},
        AddRows{layer.gamma_gradient, layer.beta_gradient, rows.shape[1] / 2});
  }
  call.impl = is_held ? "cuda:rows" : "cuda:lines";
}

}  // namespace

void normalize(Call& call, const NormLayer& layer) {
  if (call.is_backward && layer.shape.size() == 0) {
    zero(call, layer.gamma_gradient);
    return zero(call, layer.beta_gradient);
  }
  with_computed(call.dtype(), [&]<class T>(T) {
    call.is_backward ? backward<T>(call, layer) : forward<T>(call, layer, call.out[0]);
  });
}

}  // namespace opperf::gpu
