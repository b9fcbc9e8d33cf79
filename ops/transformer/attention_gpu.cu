// Attention of any shape and dtype: matrix products around a softmax, on a bounded block of scores
// at a time. 16-bit operands are widened first, since weights in 16 bits are too coarse.
#include "ops/transformer/attention_gpu.h"

#include "ops/common/map.h"
#include "ops/cuda/blas.h"
#include "ops/cuda/tensors.h"

namespace opperf::gpu {
namespace {

using namespace attention;

/// Some rows of some heads, with the keys that they see. Its scores are compact.
struct Part {
  int64_t first_head;
  int64_t heads;
  int64_t first_row;
  int64_t rows;
  int64_t keys;
};

/// A team turns a row of products into weights and, in a backward pass, the gradients of the
/// weights into those of the products.
template <class T>
struct Softmax {
  Sight sight;
  Part part;
  Divisor part_rows;
  int64_t head_rows;
  T scale;
  T* scores;
  T* gradients;
  Elements log_sums;
  T* mask_grad;
  bool shares_mask_grad;
  int team;

  __device__ void operator()() const {
    const int lane = threadIdx.x % team;
    const int64_t line = int64_t{blockIdx.x} * (kBlockThreads / team) + threadIdx.x / team;
    const bool exists = line < part.heads * part.rows;
    const int64_t keys = exists ? part.keys : 0;
    const auto [head, offset] = part_rows.split(line);
    const int64_t row = (part.first_head + head) * head_rows + part.first_row + offset;
    const int64_t seen = sight.keys_seen(row);
    const int64_t mask_row = sight.mask_row(row);
    T* const weights = scores + line * keys;

    T top = kHiddenScore;
    for (int64_t j = lane; j < keys; j += team) {
      T score = j < seen ? weights[j] * scale : kHiddenScore;
      if (sight.has_mask()) score = sight.masked<T>(score, mask_row, j);
      weights[j] = score;
      top = fmax(top, score);
    }
    top = softmax_base(merge_threads(top, 1, team, [](T a, T b) { return fmax(a, b); }));

    // -1 marks a hidden key, whose weight stays 0 even in a row of NaN.
    T sum = 0;
    T mean = 0;
    for (int64_t j = lane; j < keys; j += team) {
      const T power = weights[j] == kHiddenScore ? -1 : exp(weights[j] - top);
      weights[j] = power;
      if (power < 0) continue;
      sum += power;
      if (gradients != nullptr) mean += power * gradients[line * keys + j];
    }
    sum = team_sum(sum, team);
    if (gradients != nullptr) mean = team_sum(mean, team) / sum;
    if (log_sums && exists && lane == 0) log_sums.set(row, top + log(sum));

    const T inverse = 1 / sum;
    for (int64_t j = lane; j < keys; j += team) {
      const bool is_hidden = weights[j] < 0;
      const T weight = is_hidden ? 0 : weights[j] * inverse;
      weights[j] = weight;
      if (gradients == nullptr) continue;
      T& gradient = gradients[line * keys + j];
      const T slope = is_hidden ? 0 : weight * (gradient - mean);
      gradient = slope * scale;
      if (mask_grad == nullptr) continue;
      T* const to = mask_grad + sight.mask_offset(mask_row, j);
      if (shares_mask_grad) {
        atomicAdd(to, slope);
      } else {
        *to = slope;
      }
    }
  }
};

/// A query that is not finite spoils the keys that it sees through its scores, and no others.
template <class T>
struct KeepFinite {
  const T* from;
  T* to;

  __device__ void operator()(int64_t i) const { to[i] = isfinite(from[i]) ? from[i] : 0; }
};

class ByProducts {
 public:
  ByProducts(Call& call, const Problem& p, DType dtype)
      : call_(call),
        p_(p),
        dtype_(dtype),
        query_(converted(call, call.in[kQuery], dtype)),
        key_(converted(call, call.in[kKey], dtype)),
        value_(converted(call, call.in[kValue], dtype)),
        sight_(call, p, wide_mask()) {
    // In float32 that is 33 MiB on an H100: enough to fill it, and less than its cache.
    const int64_t most_scores = 32 * resident_threads();
    rows_ = std::clamp<int64_t>(most_scores / p.keys, 1, p.rows);
    heads_ = std::clamp<int64_t>(most_scores / (p.rows * p.keys), 1, p.heads);
    scores_ = call.scratch({{heads_ * rows_ * p.keys}, dtype});
  }

  void forward() {
    const Tensor out = staged(call_, call_.out[kOutput], dtype_);
    for_parts([&](const Part& part) {
      find_scores(part, query_, key_, scores_);
      softmax(part);
      weigh_keys(part, scores_, value_, out);
    });
    deliver(call_, out, call_.out[kOutput]);
  }

  void backward() {
    const Tensor out_grad = converted(call_, call_.out_grad[kOutput], dtype_);
    std::array<Tensor, 4> grads;
    for (size_t i = 0; i < call_.in_grad.size(); ++i)
      grads[i] = staged(call_, call_.in_grad[i], dtype_);
    const bool adds = rows_ < p_.rows || p_.keys_seen_by({0, p_.rows}).end < p_.keys;
    if (adds) zero(call_, grads[kKey]);
    if (adds) zero(call_, grads[kValue]);
    if (p_.shares_mask_gradient()) zero(call_, grads[kMask]);
    const Tensor finite_query = grads[kKey] ? finite(query_) : Tensor{};
    const Tensor gradients = call_.scratch(scores_);
    for_parts([&](const Part& part) {
      find_scores(part, query_, key_, scores_);
      find_scores(part, out_grad, value_, gradients);
      softmax(part, gradients, grads[kMask]);
      weigh_keys(part, gradients, key_, grads[kQuery]);
      weigh_rows(part, gradients, finite_query, grads[kKey], adds);
      weigh_rows(part, scores_, out_grad, grads[kValue], adds);
    });
    for (size_t i = 0; i < call_.in_grad.size(); ++i) deliver(call_, grads[i], call_.in_grad[i]);
  }

  const char* name() const { return name_; }

 private:
  Tensor wide_mask() const {
    const Tensor mask = mask_of(call_);
    return is_half(mask.dtype) ? converted(call_, mask, DType::float32) : mask;
  }

  Tensor finite(const Tensor& tensor) const {
    const Tensor copy = call_.scratch(tensor);
    with_computed(dtype_, [&]<class T>(T) {
      for_each(call_, copy.size(), KeepFinite<T>{tensor.as<T>(), copy.as<T>()});
    });
    return copy;
  }

  template <class Visit>
  void for_parts(const Visit& visit) const {
    for (int64_t head = 0; head < p_.heads; head += heads_) {
      for (int64_t row = 0; row < p_.rows; row += rows_) {
        const int64_t end = std::min(row + rows_, p_.rows);
        visit({head, std::min(heads_, p_.heads - head), row, end - row,
               p_.keys_seen_by({row, end}).end});
      }
    }
  }

  Matrices lines_of(const Tensor& tensor, int64_t head, int64_t lines, int64_t first) const {
    const int64_t width = tensor.shape.back();
    return {tensor.as<char>() + (head * lines + first) * width * size_of(dtype_), dtype_, width,
            lines * width};
  }
  Matrices rows_of(const Tensor& tensor, const Part& part) const {
    return lines_of(tensor, part.first_head, p_.rows, part.first_row);
  }
  Matrices keys_of(const Tensor& tensor, const Part& part) const {
    return lines_of(tensor, part.first_head, p_.keys, 0);
  }
  Matrices block_of(const Tensor& block, const Part& part) const {
    return {block.data, dtype_, part.keys, part.rows * part.keys};
  }

  /// block = rows keys'
  void find_scores(const Part& part, const Tensor& rows, const Tensor& keys, const Tensor& block) {
    if (!rows) return zero(call_, block);
    name_ =
        gemm(stream_of(call_), {part.heads, part.rows, part.keys, rows.shape.back(), false, true},
             rows_of(rows, part), keys_of(keys, part), block_of(block, part));
  }

  /// to = block keys
  void weigh_keys(const Part& part, const Tensor& block, const Tensor& keys, const Tensor& to) {
    if (!to) return;
    name_ = gemm(stream_of(call_), {part.heads, part.rows, to.shape.back(), part.keys},
                 block_of(block, part), keys_of(keys, part), rows_of(to, part));
  }

  /// to = block' rows
  void weigh_rows(const Part& part, const Tensor& block, const Tensor& rows, const Tensor& to,
                  bool adds) {
    if (!to) return;
    name_ = gemm(stream_of(call_), {part.heads, part.keys, to.shape.back(), part.rows, true},
                 block_of(block, part), rows_of(rows, part), keys_of(to, part), 1, adds ? 1 : 0);
  }

  void softmax(const Part& part, const Tensor& gradients = {}, const Tensor& mask_grad = {}) const {
    const int team = power_of_two(ceil_div(part.keys, 4), part.keys > 1024 ? kBlockThreads : kWarp);
    const Elements log_sums = call_.is_backward ? Tensor{} : call_.out[kLogSumExp];
    with_computed(dtype_, [&]<class T>(T) {
      launch(call_, {ceil_div(part.heads * part.rows, kBlockThreads / team)},
             Softmax<T>{sight_, part, part.rows, p_.rows, static_cast<T>(p_.scale), scores_.as<T>(),
                        gradients.as<T>(), log_sums, mask_grad.as<T>(), p_.shares_mask_gradient(),
                        team});
    });
  }

  Call& call_;
  const Problem& p_;
  DType dtype_;
  Tensor query_;
  Tensor key_;
  Tensor value_;
  Sight sight_;
  int64_t heads_;  ///< of a part, as is `rows_`
  int64_t rows_;
  Tensor scores_;
  const char* name_ = "cuda:softmax";
};

}  // namespace

void attend(Call& call, const Problem& p) {
  if (p.rows == 0 || p.keys == 0) {
    for (const Tensor& result : call.is_backward ? call.in_grad : call.out.first(1))
      zero(call, result);
    if (!call.is_backward) fill(call, call.out[kLogSumExp], kHiddenScore);
    return;
  }
  const bool scale_fits = p.scale == 0 || std::isnormal(static_cast<float>(p.scale));
  if (scale_fits && attend_fused(call, p)) return;
  ByProducts products(call, p, scale_fits ? accumulator_dtype(call.dtype()) : DType::float64);
  call.is_backward ? products.backward() : products.forward();
  call.impl = products.name();
}

OPPERF_GPU_OPERATORS(registry) {
  const Kernel both = [](Call& call) { attend(call, Problem(call)); };
  attach(registry, "scaled_dot_product_attention", both, both);
}

}  // namespace opperf::gpu
