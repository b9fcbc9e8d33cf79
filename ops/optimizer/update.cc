#include "ops/optimizer/update.h"

#include "ops/common/copy.h"
#include "ops/common/segments.h"
#include "ops/common/simd.h"
#include "ops/optimizer/rules.h"

namespace opperf::optimizer {
namespace {

struct ScalarAccess {
  static double read(const double* from) { return *from; }
  static void write(double value, double* to) { *to = value; }
};

template <class Formula>
void update_scalars(const fn::Rates& rates, const fn::UpdateSpan<double>& span) {
  for (int64_t i = 0; i < span.count; ++i) {
    fn::update_at<Formula>(rates, span, i, ScalarAccess(),
                           std::make_index_sequence<Formula::kStates>());
  }
}

struct Traits {
  int states;
  int written_states;
  fn::UpdateLoop<double> plain_loop;
};

Traits traits_of(Rule rule) {
  return fn::visit_rule(rule, []<class Formula>(Formula /*formula*/) {
    return Traits{Formula::kStates, Formula::kWrittenStates, update_scalars<Formula>};
  });
}

/// Operands of another dtype are converted this many elements at a time, which stay in the cache.
constexpr int64_t kBlock = 512;

/// A block of a tensor as values of T: the tensor's own memory if that will do, else a copy.
template <class T>
class Staged {
 public:
  static constexpr DType kDType = kDTypeOf<T>;

  /// The loop will touch `padded` elements.
  T* place(const Tensor& tensor, int64_t first, int64_t count, int64_t padded) {
    return tensor.dtype == kDType && count == padded ? tensor.as<T>() + first : copy_;
  }
  T* read(const Tensor& tensor, int64_t first, int64_t count, int64_t padded) {
    T* values = place(tensor, first, count, padded);
    if (values != copy_) return values;
    convert_fast(tensor.address(first), tensor.dtype, copy_, kDType, count);
    std::fill(copy_ + count, copy_ + padded, T(1));
    return values;
  }

 private:
  alignas(64) T copy_[kBlock];
};

template <class T>
void run_blocks(const Update& u, fn::UpdateLoop<T> loop, int64_t lanes, int64_t first,
                int64_t grad_first, int64_t total) {
  const fn::Rates rates(u.step);
  const Traits traits = traits_of(u.step.rule);
  const auto is_native = [](const Tensor& t) { return !t || t.dtype == Staged<T>::kDType; };
  const bool is_direct = !u.updates_weight && is_native(u.weight) && is_native(u.grad) &&
                         is_native(u.out) && std::ranges::all_of(u.states, is_native);
  Staged<T> weight;
  Staged<T> grad;
  Staged<T> out;
  std::array<Staged<T>, kMaxStates> states;
  for (int64_t done = 0; done < total;) {
    int64_t count = is_direct ? total - done : std::min(kBlock, total - done);
    if (count > lanes) count -= count % lanes;
    const int64_t padded = std::max(count, lanes);
    const int64_t at = first + done;
    fn::UpdateSpan<T> span{.weight = weight.read(u.weight, at, count, padded),
                           .grad = grad.read(u.grad, grad_first + done, count, padded),
                           .out = out.place(u.updates_weight ? u.weight : u.out, at, count, padded),
                           .count = padded};
    for (int k = 0; k < traits.states; ++k) {
      span.states[k] = states[k].read(u.states[k], at, count, padded);
    }
    loop(rates, span);
    for (int k = 0; k < traits.written_states; ++k) {
      write_as(span.states[k], u.states[k], at, count);
    }
    if (u.updates_weight) write_as(span.out, u.weight, at, count);
    write_as(span.out, u.out, at, count);
    done += count;
  }
}

}  // namespace

void Update::run(int64_t first, int64_t grad_first, int64_t count) const {
  if (is_plain) {
    return run_blocks(*this, traits_of(step.rule).plain_loop, 1, first, grad_first, count);
  }
  run_blocks(*this, fn::simd_update_loop(step.rule), fn::kUpdateLanes, first, grad_first, count);
}

const char* Update::impl() const { return is_plain ? "plain" : simd::active_name(); }

Update make_update(const Call& call, const Step& step, std::span<const Tensor> inputs,
                   const Tensor& out) {
  const int states = traits_of(step.rule).states;
  const bool has_master = std::ssize(inputs) > 2 + states;
  Update update{.step = step,
                .weight = has_master ? inputs.back() : inputs[0],
                .grad = inputs[1],
                .out = out,
                .updates_weight = has_master && step.rule != Rule::lamb_direction,
                .is_plain = call.is_reference || inputs[0].dtype == DType::float64};
  std::copy_n(inputs.begin() + 2, states, update.states.begin());
  return update;
}

void run_updates(Call& call, std::span<const Update> updates) {
  Segments segments;
  for (const Update& update : updates) segments.add(update.out.size());
  segments.for_each([&](int /*part*/, int64_t which, int64_t begin, int64_t end) {
    updates[which].run(begin, begin, end - begin);
  });
  call.impl = updates[0].impl();
}

}  // namespace opperf::optimizer
