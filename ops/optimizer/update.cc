#include "ops/optimizer/update.h"

#include "ops/common/copy.h"
#include "ops/common/segments.h"
#include "ops/common/simd.h"
#include "ops/optimizer/rules.h"

namespace opperf::optimizer {
namespace {

struct Scalars {
  static double read(const double* from, int64_t i) { return from[i]; }
  static void write(double value, double* to, int64_t i) { to[i] = value; }
};

template <class Formula>
void update_scalars(const fn::Rates& rates, const fn::UpdateSpan<double*>& span) {
  for (int64_t i = 0; i < span.count; ++i)
    fn::update_at<Formula>(rates, span, i, Scalars(), Scalars(),
                           std::make_index_sequence<Formula::kStates>());
}

struct Traits {
  int states;
  int written_states;
  fn::UpdateLoop<double*> plain_loop;
};

Traits traits_of(Rule rule) {
  return fn::visit_rule(rule, []<class Formula>(Formula /*formula*/) {
    return Traits{Formula::kStates, Formula::kWrittenStates, update_scalars<Formula>};
  });
}

void run_plain(const Update& u, int64_t first, int64_t grad_first, int64_t total) {
  // Operands of another dtype are converted this many elements at a time.
  constexpr int64_t kBlock = 512;
  std::array<std::array<double, kBlock>, 3 + kMaxStates> rooms;
  const fn::Rates rates(u.step);
  const Traits traits = traits_of(u.step.rule);
  for (int64_t done = 0; done < total; done += kBlock) {
    const int64_t count = std::min(kBlock, total - done);
    const int64_t at = first + done;
    const auto read = [&](const Tensor& tensor, int64_t position, int room) {
      return const_cast<double*>(read_as(tensor, position, count, rooms[room].data()));
    };
    fn::UpdateSpan<double*> span{.weight = read(u.weight, at, 0),
                                 .grad = read(u.grad, grad_first + done, 1),
                                 .out = rooms[2].data(),
                                 .count = count};
    for (int k = 0; k < traits.states; ++k) span.states[k] = read(u.states[k], at, 3 + k);
    traits.plain_loop(rates, span);
    for (int k = 0; k < traits.written_states; ++k)
      write_as(span.states[k], u.states[k], at, count);
    if (u.updates_weight) write_as(span.out, u.weight, at, count);
    write_as(span.out, u.out, at, count);
  }
}

}  // namespace

bool Update::is_plain() const {
  const auto is_wide = [](const Tensor& tensor) { return !fits_floats(tensor.dtype); };
  return is_reference || is_wide(weight) || is_wide(grad) || is_wide(out) ||
         std::ranges::any_of(states, is_wide);
}

void Update::run(int64_t first, int64_t grad_first, int64_t count) const {
  if (is_plain()) return run_plain(*this, first, grad_first, count);
  const auto from = [first](Floats whole) { return advanced(whole, first); };
  const fn::UpdateSpan<Floats> span{.weight = from(weight),
                                    .grad = Floats(grad) + grad_first,
                                    .states = {from(states[0]), from(states[1]), from(states[2])},
                                    .out = from(out),
                                    .master = updates_weight ? from(weight) : Floats(),
                                    .count = count};
  fn::simd_update_loop(step.rule, span)(fn::Rates(step), span);
}

const char* Update::impl() const { return is_plain() ? "plain" : simd::active_name(); }

Update make_update(const Call& call, const Step& step, std::span<const Tensor> inputs,
                   const Tensor& out) {
  const int states = traits_of(step.rule).states;
  const bool has_master = std::ssize(inputs) > 2 + states;
  Update update{.step = step,
                .weight = has_master ? inputs.back() : inputs[0],
                .grad = inputs[1],
                .out = out,
                .updates_weight = has_master && step.rule != Rule::lamb_direction,
                .is_reference = call.is_reference};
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
