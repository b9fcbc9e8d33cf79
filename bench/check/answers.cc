#include "bench/check/answers.h"

#include <algorithm>
#include <cstring>

#include "bench/machine/machine.h"
#include "bench/operands/blocks.h"
#include "bench/operands/guards.h"
#include "bench/worker/values.h"

namespace opperf::bench {
namespace {

using Kind = worker::Request::Kind;
using reports::Status;
using worker::kLine;

constexpr std::array kOperands = {Group::inputs, Group::out_grads};

Plan narrowed(const Plan& plan, const std::vector<Rows>& rows) {
  if (rows.empty()) return plan;
  int64_t count = 0;
  for (const Rows& run : rows) count += run.count;
  const Positions batched = plan.op->batched(plan);
  std::vector<TensorType> inputs = plan.in;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (batched.contains(i)) inputs[i].shape[0] = count;
  }
  return make_plan(*plan.op, plan.params, inputs);
}

/// Writes what the call was given in that slot: those rows, or without any all of it.
void copy_operand(const Layout& tested, const Slot& slot, uint64_t key,
                  const std::vector<Rows>& rows, const Tensor& target) {
  const int64_t row_bytes = slot.bytes / (rows.empty() ? 1 : slot.shape[0]);
  auto* to = target.as<std::byte>();
  for (const Rows& run : rows.empty() ? std::vector<Rows>{{0, 1}} : rows) {
    const int64_t begin = run.first * row_bytes;
    const int64_t bytes = run.count * row_bytes;
    // Values are made by whole cache lines, and rows may start within one.
    const int64_t head = std::min(bytes, (kLine - begin % kLine) % kLine);
    std::array<std::byte, kLine> line{};
    if (head > 0) {
      worker::write_range(slot, key, tested.memory(), begin - begin % kLine,
                          std::span(line).first(begin % kLine + head));
      std::copy_n(line.begin() + begin % kLine, head, to);
    }
    for_chunks(bytes - head, [&](int64_t start, int64_t count) {
      worker::write_range(slot, key, tested.memory(), begin + head + start,
                          {to + head + start, static_cast<size_t>(count)});
    });
    to += bytes;
  }
}

void consult(const Inquiry& inquiry, worker::CaseSpec spec, bool with_backward, uint64_t seed) {
  SideWorker& reference = inquiry.reference;
  const bool is_exact = reference.side().is_exact();
  if (inquiry.checked.problem) {
    spec.ctx = inquiry.tested.spec().ctx;
    spec.weights_seed = inquiry.tested.spec().weights_seed;
  }
  if (!is_exact) {
    spec.ctx = inquiry.tested.spec().ctx;
    spec.threads = inquiry.tested.spec().threads;
    spec.guards = true;
  }
  TimeLimit limit{inquiry.seconds};
  try {
    reference.start(is_exact ? default_threads() : spec.threads);
    reference.ask({.kind = Kind::prepare, .spec = spec}, limit);
    reference.ask({.kind = Kind::evaluate, .seed = seed}, limit);
    if (with_backward)
      reference.ask({.kind = Kind::evaluate, .backward = true, .seed = seed}, limit);
    reference.ask({.kind = Kind::release}, limit);
    // A fresh process remembers no answer.
    reference.side().starts_slowly() ? reference.suspend() : reference.stop();
  } catch (const Fault& fault) {
    if (is_exact && fault.status() == Status::wrong) throw;
    // An exception in Python spoils nothing, and some inputs are only tried.
    const bool is_harmless = inquiry.checked.problem && !spec.is_on_gpu() && reference.alive();
    is_harmless ? reference.suspend() : reference.stop();
    throw Fault(fault.status(), cat("in the reference: ", fault.what()));
  }
}

}  // namespace

Answers::Answers(const Inquiry& inquiry, const TestedCall& call, std::vector<Rows> rows,
                 bool with_backward)
    : inquiry_(inquiry),
      call_(call),
      rows_(std::move(rows)),
      plan_(narrowed(inquiry.checked.plan, rows_)),
      layout_(inquiry.checked, plan_, inquiry.reference.memory(),
              {.wide_results = inquiry.reference.side().is_exact()}),
      has_backward_(with_backward) {
  if (!inquiry.reference.side().is_exact()) layout_.waive_hidden_outputs();
  inquiry.reference.memory().resize(layout_.end());
  for (const Group group : kOperands) {
    for (size_t i = 0; i < layout_.slots(group).size(); ++i) {
      const Slot& slot = inquiry.tested.slots(group)[i];
      copy_operand(inquiry.tested, slot, call.key, rows_of(group, slot),
                   layout_.operand(layout_.slots(group)[i]));
    }
    if (!with_backward) break;
  }
  consult(inquiry_, layout_.spec(), with_backward, call.seed);
  if (!inquiry.reference.side().is_exact()) require_written();
}

/// Another side's results are trusted only as far as they are all there.
void Answers::require_written() const {
  const auto hash_of_integers = [&] {
    std::vector<uint64_t> hashes;
    const Group group = has_backward_ ? Group::in_grads : Group::outputs;
    for (size_t i = 0; i < layout_.slots(group).size(); ++i) {
      if (layout_.slots(group)[i].is_optional) continue;
      const Tensor result = values(group, i);
      // A NaN would match any other.
      if (call_.flavour == Flavour::ordinary ? find_nan(result) : find_poison(result))
        throw Fault(Status::error, "in the reference: a result is not a number");
      if (!is_floating(result.dtype)) hashes.push_back(fingerprint(result));
    }
    return hashes;
  };
  // Any bits are a valid integer, so an unwritten one shows only by differing under other poison.
  const std::vector<uint64_t> first = hash_of_integers();
  if (first.empty() || plan_.op->is_random) return;
  consult(inquiry_, layout_.spec(), has_backward_, call_.seed ^ 1);
  if (hash_of_integers() != first)
    throw Fault(Status::error, "in the reference: a result was never written");
}

std::vector<Rows> Answers::rows_of(Group group, const Slot& slot) const {
  const Plan& whole = inquiry_.checked.plan;
  const bool is_batched = !rows_.empty() && (group == Group::outputs || group == Group::out_grads ||
                                             whole.op->batched(whole).contains(slot.position));
  return is_batched ? rows_ : std::vector<Rows>();
}

Tensor Answers::values(Group group, size_t index) const {
  return layout_.result(layout_.slots(group)[index]);
}

Tensor Answers::terms(Group group, size_t index) {
  if (!has_terms_) {
    worker::CaseSpec spec = layout_.spec();
    spec.quantity = is_of_problem() ? "rounded" : "terms";
    for (std::vector<Slot>& slots : spec.slots) {
      for (Slot& slot : slots) slot.record_offset += spec.record_bytes;
    }
    inquiry_.reference.memory().resize(layout_.end() + spec.record_bytes);
    consult(inquiry_, spec, has_backward_, call_.seed);
    has_terms_ = true;
  }
  return layout_.result(layout_.slots(group)[index], 1);
}

Tensor Answers::nudged(Group group, size_t index, const std::function<void(const Layout&)>& nudge) {
  SharedMemory& memory = inquiry_.reference.memory();
  const Layout wide(inquiry_.checked, plan_, memory,
                    {layout_.end() + layout_.spec().record_bytes, true, true});
  memory.resize(wide.end());
  for (const Group operands : kOperands) {
    for (size_t i = 0; i < wide.slots(operands).size(); ++i) {
      const Tensor from = layout_.operand(layout_.slots(operands)[i]);
      const Tensor to = wide.operand(wide.slots(operands)[i]);
      convert(from.data, from.dtype, to.data, to.dtype, to.size());
    }
  }
  nudge(wide);
  consult(inquiry_, wide.spec(), group == Group::in_grads, call_.seed);
  return wide.result(wide.slots(group)[index]);
}

std::optional<std::string> ask_judge(const Inquiry& inquiry, const TestedCall& call, Pass pass) {
  const Layout& tested = inquiry.tested;
  Layout layout(inquiry.checked, inquiry.checked.plan, inquiry.reference.memory());
  layout.spec().quantity = "judgement";
  inquiry.reference.memory().resize(layout.end());
  for (const Group group : worker::kGroups) {
    for (size_t i = 0; i < layout.slots(group).size(); ++i) {
      const Slot& from = tested.slots(group)[i];
      const Slot& to = layout.slots(group)[i];
      const Tensor target = worker::is_result(group) ? layout.result(to) : layout.operand(to);
      if (worker::is_recorded(group, from)) {
        std::memcpy(target.data, tested.result(from, call.record).data, from.bytes);
      } else {
        copy_operand(tested, from, call.key, {}, target);
      }
    }
  }
  try {
    consult(inquiry, layout.spec(), pass == Pass::backward, call.seed);
  } catch (const Fault& fault) {
    if (fault.status() != Status::wrong) throw;
    return fault.what();
  }
  return std::nullopt;
}

}  // namespace opperf::bench
