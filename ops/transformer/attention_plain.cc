// The textbook softmax, on a few rows of scores at a time. It also gives the sizes of the terms, by
// taking absolute values once the weights are known.
#include <algorithm>
#include <cmath>

#include "ops/common/blas.h"
#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/transformer/attention.h"

namespace opperf::attention {
namespace {

constexpr int64_t kRows = 32;
constexpr double kHidden = -std::numeric_limits<double>::infinity();
using Factor = blas::Matrix<const double>;

/// Adds a times b to the compact matrix c.
void add_product(int64_t m, int64_t n, int64_t k, Factor a, Factor b, double* c) {
  if (m > 0 && n > 0 && k > 0) blas::gemm<double>(m, n, k, a, b, {c, n, 1}, true);
}

double length_of(const double* x, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += x[i] * x[i];
  return std::sqrt(sum);
}

Tensor absolute(Call& call, const Tensor& tensor) {
  const Tensor copy = call.scratch(tensor);
  for (int64_t i = 0; i < copy.size(); ++i) copy.as<double>()[i] = std::abs(tensor.as<double>()[i]);
  return copy;
}

class Plain {
 public:
  Plain(Call& call, const Problem& p, bool gives_terms)
      : call_(call), p_(p), gives_terms_(gives_terms) {
    const auto factor = [&](const Tensor& x) { return gives_terms ? absolute(call, x) : x; };
    value_ = factor(call.in[kValue]);
    if (!call.is_backward) return;
    query_ = factor(call.in[kQuery]);
    key_ = factor(call.in[kKey]);
    out_grad_ = factor(call.out_grad[kOutput]);
  }

  void run() {
    for (const Tensor& result : call_.is_backward ? call_.in_grad : call_.out) zero_tensor(result);
    if (p_.rows == 0) return;
    const int parts = p_.shares_mask_gradient() ? 1 : part_count(p_.heads, 1);
    const int64_t rows = std::min(kRows, p_.rows);
    const int64_t pitch = rows * (call_.is_backward ? 2 * p_.keys + p_.depth : p_.keys);
    auto* space = call_.scratch<double>(parts * pitch);
    parallel_parts(p_.heads, parts, [&](int part, int64_t begin, int64_t end) {
      for (int64_t head = begin; head < end; ++head) run_head(head, space + part * pitch);
    });
  }

 private:
  void run_head(int64_t head, double* space) const {
    double longest_key = 0;
    for (int64_t j = 0; gives_terms_ && j < p_.keys; ++j) {
      longest_key =
          std::max(longest_key, length_of(p_.key_row<double>(call_.in[kKey], head, j), p_.depth));
    }
    for (int64_t row = 0; row < p_.rows; row += kRows) {
      const Range rows = {row, std::min(row + kRows, p_.rows)};
      const Block<double> block = {head, rows, {0, p_.keys}, space, p_.keys, 1};
      const int64_t size = block.row_count() * p_.keys;
      std::fill_n(space, size, 0.0);
      add_product(block.row_count(), p_.keys, p_.depth,
                  {p_.query_row<double>(call_.in[kQuery], head, row), p_.depth, 1},
                  {p_.key_row<double>(call_.in[kKey], head, 0), 1, p_.depth}, space);
      for (int64_t i = 0; i < size; ++i) space[i] *= p_.scale;
      p_.mask(block);
      call_.is_backward ? backward(block, longest_key) : forward(block, longest_key);
    }
  }

  /// Turns a line of scores into weights, and returns the log of their denominator.
  double softmax(double* line) const {
    double top = kHidden;
    for (int64_t j = 0; j < p_.keys; ++j) top = std::max(top, line[j]);
    if (top == kHidden) top = 0;
    double sum = 0;
    // -0 marks a hidden key, whose weight stays 0 even in a line of NaN.
    for (int64_t j = 0; j < p_.keys; ++j) {
      sum += line[j] = line[j] == kHidden ? -0.0 : std::exp(line[j] - top);
    }
    for (int64_t j = 0; j < p_.keys; ++j) line[j] = is_hidden(line[j]) ? line[j] : line[j] / sum;
    return top + std::log(sum);
  }
  static bool is_hidden(double weight) { return weight == 0 && std::signbit(weight); }

  /// The exponential turns the rounding of a score, whose terms add up to at most this, into a
  /// relative error of its weight.
  double magnification(int64_t head, int64_t row, double longest_key, double log_sum) const {
    const double query = length_of(p_.query_row<double>(call_.in[kQuery], head, row), p_.depth);
    const double scores = std::abs(p_.scale) * query * longest_key;
    // Under a mask that is larger still, the scores vanish in every dtype, which leaves no doubt.
    return 1 + std::max(scores, std::abs(log_sum) > 0x1p56 * (1 + scores) ? 0 : std::abs(log_sum));
  }
  void magnify(double* line, double factor) const {
    // Weights below the smallest normal float may be taken as 0.
    constexpr double kNegligible = 1e-30;
    for (int64_t j = 0; j < p_.keys; ++j) {
      if (!is_hidden(line[j])) line[j] = (line[j] + kNegligible) * factor;
    }
  }

  void forward(const Block<double>& block, double longest_key) const {
    const int64_t head = block.head;
    for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
      double* line = block.data + (row - block.rows.begin) * p_.keys;
      double& log_sum = call_.out[kLogSumExp].as<double>()[head * p_.rows + row];
      log_sum = softmax(line);
      if (!gives_terms_) continue;
      const double factor = magnification(head, row, longest_key, log_sum);
      magnify(line, factor);
      log_sum = log_sum == kHidden ? factor : std::max(factor, std::abs(log_sum));
    }
    add_product(block.row_count(), p_.value_depth, p_.keys, {block.data, p_.keys, 1},
                {p_.key_row<double>(value_, head, 0), p_.value_depth, 1},
                p_.output_row<double>(call_.out[kOutput], head, block.rows.begin));
  }

  /// Kernels take a row's mean gradient from its stored output, whose rounding to 16 bits does not
  /// cancel where one weight is near 1. This is the size of a float32 term that errs as much.
  double stored_mean_terms(int64_t head, int64_t row) const {
    if (!gives_terms_ || !is_half(call_.data_dtype)) return 0;
    const double* output = p_.output_row<double>(call_.out[kOutput], head, row);
    const double* head_sizes = p_.output_row<double>(out_grad_, head, row);
    double sum = 0;
    for (int64_t i = 0; i < p_.value_depth; ++i) sum += std::abs(output[i]) * head_sizes[i];
    return sum * float_limits(call_.data_dtype).epsilon /
           (8 * float_limits(DType::float32).epsilon);
  }

  /// From the gradient of a line's weights to that of its scores.
  void through_softmax(const double* weights, double* gradients, double factor,
                       double stored) const {
    double mean = 0;
    for (int64_t j = 0; j < p_.keys; ++j)
      mean += is_hidden(weights[j]) ? 0 : weights[j] * gradients[j];
    const double offset = gives_terms_ ? (mean + stored) / factor : -mean;
    for (int64_t j = 0; j < p_.keys; ++j) {
      gradients[j] = is_hidden(weights[j]) ? 0 : weights[j] * (gradients[j] + offset);
    }
  }

  void backward(const Block<double>& weights, double longest_key) const {
    const int64_t head = weights.head;
    const int64_t first = weights.rows.begin;
    const int64_t rows = weights.row_count();
    const int64_t size = rows * p_.keys;
    Block<double> gradients = weights;
    gradients.data += size;
    const Factor out_grad = {p_.output_row<double>(out_grad_, head, first), p_.value_depth, 1};
    std::fill_n(gradients.data, size, 0.0);
    add_product(rows, p_.keys, p_.value_depth, out_grad,
                {p_.key_row<double>(value_, head, 0), 1, p_.value_depth}, gradients.data);
    for (int64_t row = 0; row < rows; ++row) {
      double* line = weights.data + row * p_.keys;
      const double log_sum = softmax(line);
      const double factor =
          gives_terms_ ? magnification(head, first + row, longest_key, log_sum) : 1;
      if (gives_terms_) magnify(line, factor);
      through_softmax(line, gradients.data + row * p_.keys, factor,
                      stored_mean_terms(head, first + row));
    }
    if (p_.mask_gradient()) p_.add_to_mask_gradient(gradients);
    for (int64_t i = 0; i < size; ++i) gradients.data[i] *= p_.scale;

    if (const Tensor& to = call_.in_grad[kValue]) {
      add_product(p_.keys, p_.value_depth, rows, {weights.data, 1, p_.keys}, out_grad,
                  p_.key_row<double>(to, head, 0));
    }
    if (const Tensor& to = call_.in_grad[kQuery]) {
      add_product(rows, p_.depth, p_.keys, {gradients.data, p_.keys, 1},
                  {p_.key_row<double>(key_, head, 0), p_.depth, 1},
                  p_.query_row<double>(to, head, first));
    }
    if (const Tensor& to = call_.in_grad[kKey]) {
      // A query that is not finite spoils the keys that it sees through its scores, and no others.
      double* finite = gradients.data + size;
      const double* query = p_.query_row<double>(query_, head, first);
      for (int64_t i = 0; i < rows * p_.depth; ++i)
        finite[i] = std::isfinite(query[i]) ? query[i] : 0;
      add_product(p_.keys, p_.depth, rows, {gradients.data, 1, p_.keys}, {finite, p_.depth, 1},
                  p_.key_row<double>(to, head, 0));
    }
  }

  Call& call_;
  Problem p_;
  bool gives_terms_;
  // The factors of the products that follow the softmax.
  Tensor query_;
  Tensor key_;
  Tensor value_;
  Tensor out_grad_;
};

}  // namespace

void plain(Call& call, const Problem& problem) { Plain(call, problem, false).run(); }
void terms(Call& call, const Problem& problem) { Plain(call, problem, true).run(); }

}  // namespace opperf::attention
