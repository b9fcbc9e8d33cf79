#include "bench/worker/operand_set.h"

#include <algorithm>
#include <cstring>

#include "bench/worker/sampler.h"

namespace opperf::worker {
namespace {

/// A few bytes from all over a result, and its last ones.
using Glimpse = std::array<std::byte, 256>;

Glimpse glimpse_of(std::span<const std::byte> values) {
  constexpr size_t kWidth = 4;
  constexpr size_t kPlaces = sizeof(Glimpse) / kWidth;
  Glimpse glimpse{};
  if (values.size() < kWidth) return glimpse;
  for (size_t i = 0; i < kPlaces; ++i) {
    const size_t at = (values.size() - kWidth) * (kPlaces - i) / kPlaces;
    std::memcpy(&glimpse[i * kWidth], &values[at], kWidth);
  }
  return glimpse;
}

}  // namespace

std::vector<Crew> Workload::teams() { return {has_openmp_team() ? Crew::openmp : Crew::helpers}; }

OperandSet::OperandSet(std::unique_ptr<Workload> workload, const CaseSpec& spec, std::byte* shared)
    : workload_(std::move(workload)), spec_(spec), shared_(shared) {}

std::vector<OperandSet::Place> OperandSet::operands(bool backward) const {
  std::vector<Place> places;
  for (const Group group : {Group::inputs, Group::out_grads}) {
    for (const Slot& slot : spec_[group]) places.emplace_back(group, &slot);
    if (!backward) break;
  }
  return places;
}

/// Those of the backward pass include what its forward pass left.
std::vector<OperandSet::Place> OperandSet::results(bool backward) const {
  std::vector<Place> places;
  for (const Group group : {Group::in_grads, Group::outputs, Group::inputs}) {
    for (const Slot& slot : spec_[group]) {
      if (is_recorded(group, slot) &&
          (group == Group::in_grads ? backward : involves_forward(backward)))
        places.emplace_back(group, &slot);
    }
  }
  return places;
}

std::byte* OperandSet::in_record(const Slot& slot, int record) const {
  return shared_ + slot.record_offset + record * spec_.record_bytes;
}

std::span<std::byte> OperandSet::dense_memory(const Place& place) {
  const auto [group, slot] = place;
  return slot->storage == "default" ? workload_->memory(group, *slot) : std::span<std::byte>();
}

std::span<std::byte> OperandSet::scratch(int64_t bytes) {
  // One byte more, so that even an empty tensor has an address.
  scratch_.resize(std::max<size_t>(scratch_.size(), bytes + 1));
  return std::span(scratch_).first(bytes);
}

Reply OperandSet::evaluate(bool backward, uint64_t seed) {
  if (!backward) workload_->reseed(seed);
  (backward ? out_grad_key_ : key_) = 0;
  const Group read = backward ? Group::out_grads : Group::inputs;
  const Group written = backward ? Group::in_grads : Group::outputs;
  for (const Slot& slot : spec_[read]) workload_->load(read, slot, shared_ + slot.offset);
  for (const Slot& slot : spec_[written]) {
    const std::span<std::byte> bytes(in_record(slot, 0), slot.bytes);
    if (spec_.guards) poison(slot.dtype, seed, bytes);
    workload_->load(written, slot, bytes.data());
  }
  Evaluation evaluation;
  const double call_ns = wall_ns([&] { evaluation = workload_->evaluate(backward); });
  return {.impl = evaluation.impl,
          .call_ns = call_ns,
          .workspace_bytes = evaluation.workspace_bytes,
          .tuning_ns = evaluation.tuning_ns,
          .amount = evaluation.amount,
          .compile_ns = evaluation.compile_ns,
          .note = evaluation.note};
}

void OperandSet::renew(bool backward, uint64_t key, std::vector<Chore>& chores) {
  for (const Place& place : operands(backward)) {
    const Slot& slot = *place.second;
    const uint64_t old_key = place.first == Group::inputs ? key_ : out_grad_key_;
    if (changes_in_place(slot) && slot.variation.bits == 0) continue;
    if (place.first == Group::inputs && !involves_forward(backward)) continue;
    const std::span<std::byte> values =
        changes_in_place(slot) ? workload_->memory(place.first, slot) : dense_memory(place);
    if (values.empty()) {
      write_values(slot, key, shared_, scratch(slot.bytes).data());
      workload_->load(place.first, slot, scratch_.data());
    } else if (changes_in_place(slot)) {
      chores.emplace_back(
          [=, &slot](Part part) { change_values(slot, old_key, key, values, part); });
    } else {
      chores.emplace_back(
          [=, this, &slot](Part part) { write_values(slot, key, shared_, values.data(), part); });
    }
  }
  if (involves_forward(backward)) key_ = key;
  if (backward) out_grad_key_ = key;
  const Group written = backward ? Group::in_grads : Group::outputs;
  for (const Slot& slot : spec_[written]) {
    if (const std::span<std::byte> values = dense_memory({written, &slot}); !values.empty()) {
      poison_some(slot.dtype, key, values);
    } else if (spec_.is_on_gpu()) {
      poison(slot.dtype, key, scratch(slot.bytes));
      workload_->load(written, slot, scratch_.data());
    }
  }
}

void OperandSet::begin_timing(bool backward) {
  has_run_forward_ = false;
  workload_->begin_timing(backward);
}

void OperandSet::arm(bool backward) {
  if (spec_.is_random) workload_->reseed(key(backward));
  workload_->arm(backward, backward && (spec_.gradient_needs_forward || !has_run_forward_));
  has_run_forward_ = backward;
}

void OperandSet::warm(bool backward, bool reads_all, std::vector<Chore>& chores) {
  for (const Group group : {Group::in_grads, Group::outputs, Group::inputs, Group::out_grads}) {
    const bool is_gradient = group == Group::in_grads || group == Group::out_grads;
    if (is_gradient ? !backward : !involves_forward(backward)) continue;
    for (const Slot& slot : spec_[group]) {
      if (slot.is_weight && spec_.as_in_a_model) continue;
      // Lines that a thread is about to write must not be shared with the others.
      const bool is_written =
          group == (backward ? Group::in_grads : Group::outputs) || slot.updated;
      const std::span<std::byte> values = workload_->memory(group, slot);
      if (!values.empty())
        chores.emplace_back([=](Part part) { touch(values, part, reads_all && !is_written); });
    }
  }
}

void OperandSet::store(bool backward, int record, bool is_prompt) {
  const std::vector<Place> places = results(backward);
  std::vector<std::span<std::byte>> memories;
  std::vector<Glimpse> glimpses;
  for (const Place& place : places) {
    memories.push_back(is_prompt ? dense_memory(place) : std::span<std::byte>());
    glimpses.push_back(glimpse_of(memories.back()));
  }
  for (size_t i = 0; i < places.size(); ++i) {
    const auto [group, slot] = places[i];
    const std::span<std::byte> kept(in_record(*slot, record), slot->bytes);
    if (memories[i].empty()) {
      if (is_prompt)
        poison(slot->dtype, key(backward), kept);  // in case the provider has no such result
      workload_->store(group, *slot, kept.data());
      continue;
    }
    std::memcpy(kept.data(), memories[i].data(), kept.size());
    if (glimpse_of(kept) != glimpses[i] || glimpse_of(memories[i]) != glimpses[i]) {
      throw Refusal(Reply::Status::wrong,
                    slot->name + " was still being written after the call had returned");
    }
  }
}

bool OperandSet::holds(const Place& place, const std::byte* bytes) {
  const auto [group, slot] = place;
  std::span<std::byte> values = dense_memory(place);
  if (values.empty()) {
    values = scratch(slot->bytes);
    std::copy_n(bytes, slot->bytes, values.data());
    workload_->store(group, *slot, values.data());
  }
  return std::memcmp(values.data(), bytes, values.size()) == 0;
}

bool OperandSet::matches(bool backward, int record) {
  return std::ranges::all_of(results(backward), [&](const Place& place) {
    return place.second->is_optional || holds(place, in_record(*place.second, record));
  });
}

void OperandSet::require_unchanged(const Place& place, const std::byte* bytes) {
  if (!spec_.guards || place.second->is_optional || holds(place, bytes)) return;
  throw Refusal(Reply::Status::wrong,
                "the kernel changed " + place.second->name + ", which it should only read");
}

void OperandSet::require_intact_operands(bool backward) {
  for (const Place& place : operands(backward)) {
    const Slot& slot = *place.second;
    if (!spec_.guards || slot.updated) continue;
    const uint64_t key = place.first == Group::inputs ? key_ : out_grad_key_;
    // Flipping bits in place carries any damage along, so one look covers all calls so far.
    const auto expected = std::make_unique_for_overwrite<std::byte[]>(  // NOLINT(*-c-arrays)
        key == 0 ? 0 : slot.bytes);
    if (key != 0) write_values(slot, key, shared_, expected.get());
    require_unchanged(place, key == 0 ? shared_ + slot.offset : expected.get());
  }
}

void OperandSet::require_outputs_as_recorded() {
  for (const Place& place : results(false)) require_unchanged(place, in_record(*place.second, 0));
}

}  // namespace opperf::worker
