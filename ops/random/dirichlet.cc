// log density = log Gamma(sum of alpha) + the sum of ((alpha - 1) log x - log Gamma(alpha))
#include <algorithm>
#include <numeric>

#include "ops/common/copy.h"
#include "ops/common/operations.h"
#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/common/widen.h"
#include "ops/random/declarations.h"
#include "ops/random/densities.h"
#include "ops/random/density_loops.h"
#include "runtime/registry.h"

namespace opperf::rng {
namespace {

struct Function {
  double (*scalar)(double);
  void (*each)(const double* from, int64_t count, double* to);
};

constexpr Function kLog = {[](double x) { return std::log(x); }, log_of_each};
constexpr Function kLogGamma = {log_gamma, log_gamma_of_each};
constexpr Function kDigamma = {digamma, digamma_of_each};

/// Either pass. The operands are float32 and the functions use SIMD if it is tuned; else float64.
class Dirichlet {
 public:
  Dirichlet(Call& call, bool is_tuned)
      : call_(call),
        is_tuned_(is_tuned),
        is_log_(call.params<DensityParams>().is_log),
        classes_(call.in[1].shape.back()),
        rows_(call.in[1].size() / classes_),
        run_(call.in[0].size() / call.in[1].size()),
        batch_(std::max<int64_t>(kBatchElements / classes_, 1)),
        pieces_(std::max<int64_t>(std::min(kLeastTasks / rows_, run_ / batch_), 1)) {}

  void run() {
    const int64_t size = call_.in[1].size();
    const Tensor alpha = call_.scratch({call_.in[1].shape, DType::float64});
    copy_tensor(call_.in[1], alpha);
    alpha_ = alpha.as<double>();
    log_norms_ = call_.scratch<double>(rows_);
    totals_ = call_.scratch<double>(rows_);
    per_class_ = call_.scratch<double>(size);
    parallel_for(rows_, grain_for(16 * classes_),
                 [&](int64_t begin, int64_t end) { prepare(begin, end); });

    sums_ = call_.scratch<double>(call_.is_backward ? size * pieces_ : 0);
    const int parts = part_count(rows_ * pieces_, grain_for(8 * run_ / pieces_ * classes_));
    const int64_t room = batch_ * (2 * classes_ + 1);
    auto* rooms = call_.scratch<double>(room * parts);
    parallel_parts(rows_ * pieces_, parts, [&](int part, int64_t begin, int64_t end) {
      run_tasks(begin, end, rooms + part * room);
    });
    if (!call_.is_backward || !call_.in_grad[1]) return;
    for (int64_t piece = 1; piece < pieces_; ++piece) {
      for (int64_t i = 0; i < size; ++i) sums_[i] += sums_[piece * size + i];
    }
    copy_tensor({alpha, sums_}, call_.in_grad[1]);
  }

 private:
  static constexpr int64_t kBatchElements = 1024;
  /// A few long rows are cut into pieces, so that there are about this many tasks for the threads.
  static constexpr int64_t kLeastTasks = 64;

  void apply(const Function& function, double* from, int64_t count, double* to) const {
    if (is_tuned_) return function.each(from, count, to);
    std::transform(from, from + count, to, function.scalar);
  }

  /// Leaves digamma of each alpha and each total for the backward pass.
  void prepare(int64_t begin, int64_t end) const {
    double* alpha = alpha_ + begin * classes_;
    double* per_class = per_class_ + begin * classes_;
    const int64_t rows = end - begin;
    for (int64_t row = begin; row < end; ++row) {
      totals_[row] = 0;
      for (int64_t i = row * classes_; i < (row + 1) * classes_; ++i)
        totals_[row] += alpha_[i] > 0 ? alpha_[i] : NAN;
    }
    apply(kLogGamma, totals_ + begin, rows, log_norms_ + begin);
    apply(kLogGamma, alpha, rows * classes_, per_class);
    for (int64_t row = begin; row < end; ++row) {
      log_norms_[row] -=
          std::accumulate(per_class_ + row * classes_, per_class_ + (row + 1) * classes_, 0.0);
    }
    if (!call_.is_backward) return;
    apply(kDigamma, totals_ + begin, rows, totals_ + begin);
    apply(kDigamma, alpha, rows * classes_, per_class);
  }

  int64_t first_sample(int64_t task) const {
    return task / pieces_ * run_ + task % pieces_ * run_ / pieces_;
  }
  double* sums_of(int64_t task) const {
    return sums_ + (task % pieces_ * rows_ + task / pieces_) * classes_;
  }

  void run_tasks(int64_t begin, int64_t end, double* room) const {
    for (int64_t task = begin; task < end && call_.is_backward; ++task)
      std::fill_n(sums_of(task), classes_, 0.0);
    double* x = room;
    double* logs = x + batch_ * classes_;
    double* results = logs + batch_ * classes_;
    const auto at = [](const Tensor& tensor, int64_t i) {
      return tensor.as<char>() + i * size_of(tensor.dtype);
    };
    const DType dtype = call_.dtype();
    int64_t task = begin - 1;
    int64_t task_end = first_sample(begin);
    int64_t row = 0;
    for (int64_t first = task_end, last = first_sample(end); first < last; first += batch_) {
      const int64_t count = std::min(batch_, last - first);
      convert_fast(at(call_.in[0], first * classes_), dtype, x, DType::float64, count * classes_);
      if (call_.is_backward)
        convert_fast(at(call_.out_grad[0], first), dtype, results, DType::float64, count);
      apply(kLog, x, count * classes_, logs);
      for (int64_t i = 0; i < count; ++i) {
        if (first + i == task_end) {
          row = ++task / pieces_;
          task_end = first_sample(task + 1);
        }
        const Sample sample{row, x + i * classes_, logs + i * classes_};
        if (call_.is_backward) {
          differentiate(sample, results[i], sums_of(task));
        } else {
          results[i] = value(sample);
        }
      }
      if (!call_.is_backward)
        convert_fast(results, DType::float64, at(call_.out[0], first), dtype, count);
      if (call_.is_backward && call_.in_grad[0]) {
        convert_fast(x, DType::float64, at(call_.in_grad[0], first * classes_), dtype,
                     count * classes_);
      }
    }
  }

  struct Sample {
    int64_t row;
    double* x;
    const double* logs;
  };

  double value(const Sample& sample) const {
    const double* alpha = alpha_ + sample.row * classes_;
    double sum = log_norms_[sample.row];
    if (std::isnan(sum)) return sum;
    for (int64_t i = 0; i < classes_; ++i) {
      if (sample.x[i] < 0) return is_log_ ? -HUGE_VAL : 0.0;
      sum += vanishing_product(alpha[i] - 1, sample.logs[i]);
    }
    return is_log_ ? sum : std::exp(sum);
  }

  /// Replaces the sample by its gradient.
  void differentiate(const Sample& sample, double head, double* sums) const {
    const double weight = density::dirichlet_weight(value(sample), head, is_log_);
    for (int64_t i = 0, j = sample.row * classes_; i < classes_; ++i, ++j) {
      sums[i] += vanishing_product(weight, sample.logs[i] + totals_[sample.row] - per_class_[j]);
      sample.x[i] = vanishing_product(weight, vanishing_quotient(alpha_[j] - 1, sample.x[i]));
    }
  }

  Call& call_;
  bool is_tuned_;
  bool is_log_;
  int64_t classes_;
  int64_t rows_;
  int64_t run_;
  int64_t batch_;
  int64_t pieces_;
  double* alpha_ = nullptr;
  double* log_norms_ = nullptr;
  double* totals_ = nullptr;
  double* per_class_ = nullptr;
  double* sums_ = nullptr;
};

void plain(Call& call) { Dirichlet(call, false).run(); }

bool tuned(Call& call) {
  Dirichlet(call, true).run();
  call.impl = simd::active_name();
  return true;
}

void infer_dirichlet(Inference& x) {
  x.require_rank(0, 1);
  const Shape& sample = x.shape(0);
  if (sample.back() == 0) fail("sample has shape ", sample, ", but needs at least one class");
  const int rank = x.knows_shape(1) ? x.shape(1).rank() : sample.rank() - 1;
  Shape alpha(
      std::span(sample.begin(), static_cast<size_t>(std::clamp(rank, 1, sample.rank()) - 1)));
  alpha.push_back(sample.back());
  x.expect(1, alpha);
  x.output(sample.rank() == 1 ? Shape{1} : Shape(std::span(sample.begin(), sample.end() - 1)));
}

}  // namespace

OPPERF_OPERATORS(registry) {
  Op op = density_op(
      "dirichlet",
      "The density of a Dirichlet distribution at each sample, a vector along the last axis.");
  op.input({.name = "sample",
            .help =
                "Vectors that sum to 1, which is not checked. The leading axes are those of alpha.",
            .domain = Domain::uniform(0.5, 4),
            .shaping = rows_that_sum_to_one()})
      .input({.name = "alpha",
              .help = "The concentrations, along the last axis.",
              .domain = Domain::uniform(0.5, 2)})
      .infer(infer_dirichlet)
      .kernel(cpu_kernel({plain, tuned}))
      .flops(flops_per_input(2 + kFunctionFlops));
  op.def().gradient.kernel = cpu_kernel({plain, tuned});
  op.def().gradient.flops = flops_per_input(8 + kFunctionFlops);
  registry.add(std::move(op));
}

}  // namespace opperf::rng
