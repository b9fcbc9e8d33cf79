// Each row of scores comes from memory once, in its own dtype, and is read again from the cache.
#include "ops/loss/cross_entropy.h"

#include <algorithm>

#include "ops/common/copy.h"
#include "ops/common/operations.h"
#include "ops/common/parallel.h"
#include "ops/common/plain_groups.h"
#include "ops/indexing/indices.h"
#include "ops/loss/declare.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

using Reduction = CrossEntropy::Reduction;

/// With doubles it is the reference, and can give the sizes of the terms in place of the results.
template <class T>
class Rows {
 public:
  Rows(Call& call, const CrossEntropy& p, bool gives_terms = false)
      : call_(call),
        p_(p),
        gives_terms_(gives_terms),
        rows_(call.in[0].shape[0]),
        classes_(call.in[0].shape[1]),
        labels_(read_indices(call, call.in[1], "the labels of the cross-entropy", classes_,
                             OutOfRange::keep)) {
    for (int64_t row = 0; row < rows_; ++row) {
      if (labels_[row] == p.ignore_index) continue;
      if (labels_[row] < 0 || labels_[row] >= classes_) {
        fail("the label of row ", row, " is ", labels_[row], ", which is not one of the ", classes_,
             " classes");
      }
      ++counted_;
    }
  }

  void run() {
    const int parts = part_count(rows_, grain_for(2 * classes_));
    const int64_t pitch = ceil_div(classes_, 16) * 16;
    T* rooms = call_.scratch<T>(call_.dtype() == kDTypeOf<T> ? 0 : parts * pitch);
    auto* losses = call_.scratch<double>(call_.is_backward ? 0 : rows_);
    parallel_parts(rows_, parts, [&](int part, int64_t begin, int64_t end) {
      T* room = rooms != nullptr ? rooms + part * pitch : nullptr;
      for (int64_t row = begin; row < end; ++row) {
        if (call_.is_backward) {
          differentiate(row, room);
        } else {
          losses[row] = labels_[row] == p_.ignore_index ? 0 : loss(row, room);
        }
      }
    });
    if (call_.is_backward) return;
    if (p_.reduction == Reduction::none) return write_as(losses, call_.out[0], 0, rows_);
    CompensatedSum sum;
    for (const double each : std::span(losses, rows_)) sum.add(each);
    const double total = sum.value() / divisor();
    write_as(&total, call_.out[0], 0, 1);
  }

 private:
  double divisor() const { return p_.reduction == Reduction::mean ? counted_ : 1; }

  double loss(int64_t row, T* room) const {
    // A loss near 0 is the log of a sum near 1.
    if (gives_terms_) return 1;
    const T* x = read_as(call_.in[0], row * classes_, classes_, room);
    const int64_t summed = p_.label_smoothing > 0 ? classes_ : 0;
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < summed; ++i) sum += x[i];
    return p_.loss(softmax_row(x, classes_, nullptr, 1), x[labels_[row]],
                   sum / static_cast<double>(classes_));
  }

  void differentiate(int64_t row, T* room) const {
    T* dx = place_for(call_.in_grad[0], row * classes_, room);
    if (labels_[row] == p_.ignore_index) {
      std::fill_n(dx, classes_, T(0));
      return write_as(dx, call_.in_grad[0], row * classes_, classes_);
    }
    double weight = 0;
    weight = *read_as(call_.out_grad[0], p_.reduction == Reduction::none ? row : 0, 1, &weight) /
             divisor();
    if (gives_terms_) weight = std::abs(weight);
    softmax_row(read_as(call_.in[0], row * classes_, classes_, room), classes_, dx,
                gives_terms_ ? 1 : weight);
    for (int64_t i = 0; gives_terms_ && i < classes_; ++i)
      dx[i] = static_cast<T>(weight * probability_terms(dx[i]));
    const double target = gives_terms_ ? weight : -weight;
    const auto spread = static_cast<T>(target * p_.label_smoothing / static_cast<double>(classes_));
    for (int64_t i = 0; spread != 0 && i < classes_; ++i) dx[i] += spread;
    dx[labels_[row]] += static_cast<T>(target * (1 - p_.label_smoothing));
    write_as(dx, call_.in_grad[0], row * classes_, classes_);
  }

  Call& call_;
  CrossEntropy p_;
  bool gives_terms_;
  int64_t rows_;
  int64_t classes_;
  const int64_t* labels_;
  double counted_ = 0;
};

Op declaration(const char* name, const char* help, const char* scores, InputSpec labels,
               CrossEntropy (*settings)(const Params&)) {
  const Kernel kernel = [settings](Call& call) {
    const bool is_plain = call.dtype() == DType::float64;
    is_plain ? Rows<double>(call, settings(call.params())).run()
             : Rows<float>(call, settings(call.params())).run();
    call.impl = is_plain ? "plain" : simd::active_name();
  };
  const Kernel terms = [settings](Call& call) {
    Rows<double>(call, settings(call.params()), true).run();
  };
  Op op(name, "loss", help);
  return op.input({.name = scores, .help = "Scores: batch x classes.", .holds_scores = true})
      .input(std::move(labels))
      .infer([settings](Inference& x) {
        x.require_rank(0, 2, 2);
        const int64_t rows = x.shape(0)[0];
        x.expect_shape(1, {rows});
        x.output({settings(x.params()).reduction == Reduction::none ? rows : 1});
      })
      .on_gpu()
      .kernel(kernel)
      .flops(flops_per_input(3 + kFunctionFlops))
      .accuracy(Accuracy::summed(4))
      .terms(terms)
      .gradient({.kernel = kernel,
                 .reads = {.inputs = {0, 1}},
                 .flops = flops_per_input(4 + kFunctionFlops),
                 .accuracy = Accuracy::summed(16),
                 .terms = terms});
}

InputSpec labels_named(const char* name) {
  return whole_number_input(name, "The class of each row.", [](const Plan& plan) {
    return index_domain(plan.in[0].shape[1], plan.in[1].dtype);
  });
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(
      declaration("softmax_cross_entropy", "The sum over the rows of -log softmax(data)[label].",
                  "data", labels_named("label"),
                  [](const Params& /*params*/) { return CrossEntropy::summed(); })
          .differs("Probabilities below 1e-8 are not raised to it, so large losses are right.")
          .differs("A label that is no class is an error."));
  InputSpec target = labels_named("target");
  target.dtype = DType::int64;
  registry.add(declaration("cross_entropy",
                           "-log softmax(input)[target] for each row, or the sum or mean of that, "
                           "as in PyTorch.",
                           "input", target,
                           [](const Params& params) { return params.as<CrossEntropy>(); })
                   .params<CrossEntropy>());
}

}  // namespace opperf
