#include "ops/common/onednn.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "ops/common/parallel.h"
#include "runtime/error.h"
#include "runtime/libraries.h"

namespace opperf::onednn {
namespace {

const bool kLibraryAdded = add_library("onednn", [] {
  const dnnl_version_t& version = *dnnl_version();
  return cat(version.major, ".", version.minor, ".", version.patch);
});

void check(dnnl_status_t status) {
  if (status == dnnl_out_of_memory) fail<OutOfMemory>("oneDNN is out of memory");
  if (status != dnnl_success) fail("oneDNN failed with status ", static_cast<int>(status));
}

/// A stream serves one thread.
const dnnl::stream& stream() {
  thread_local const dnnl::stream own(engine());
  return own;
}

class Cache {
 public:
  using Key = std::pair<std::string, std::vector<int64_t>>;
  using Value = std::shared_ptr<const Program>;

  std::optional<Value> find(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    if (found == entries_.end()) return std::nullopt;
    found->second.last_use = ++clock_;
    return found->second.value;
  }

  void insert(Key key, Value value) {
    const std::lock_guard lock(mutex_);
    entries_.insert_or_assign(std::move(key), Entry{std::move(value), ++clock_});
    if (entries_.size() <= kCapacity) return;
    entries_.erase(std::min_element(
        entries_.begin(), entries_.end(),
        [](const auto& a, const auto& b) { return a.second.last_use < b.second.last_use; }));
  }

 private:
  static constexpr size_t kCapacity = 256;
  struct Entry {
    Value value;
    uint64_t last_use;
  };

  std::mutex mutex_;
  std::map<Key, Entry> entries_;
  uint64_t clock_ = 0;
};

}  // namespace

const dnnl::engine& engine() {
  // Never destroyed, since kernels may still be running on other threads at exit.
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

dnnl::primitive_attr attributes() {
  dnnl::primitive_attr result;
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  // ONEDNN_DEFAULT_FPMATH_MODE could otherwise turn float32 into something narrower.
  result.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return result;
}

Format strided(const Dims& dims, const Dims& strides) {
  return {dims, dnnl::memory::data_type::f32, strides};
}

Format preferred(const Dims& dims) {
  return {dims, dnnl::memory::data_type::f32, dnnl::memory::format_tag::any};
}

size_t Program::slot_for(const Argument& argument, const Format& format) {
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i].argument.operand == argument.operand && slots_[i].format == format) return i;
  }
  Step reorder;
  if (format != argument.format) {
    const dnnl::reorder::primitive_desc description(
        engine(), argument.written ? format : argument.format, engine(),
        argument.written ? argument.format : format, attributes());
    reorder = {dnnl::reorder(description), description.scratchpad_desc()};
    scratchpad_bytes_ = std::max(scratchpad_bytes_, reorder.scratchpad.get_size());
  }
  slots_.push_back({argument, format, reorder});
  return slots_.size() - 1;
}

void Program::add(const dnnl::primitive_desc& description, const std::vector<Argument>& arguments) {
  Step step{dnnl::primitive(description), description.scratchpad_desc()};
  for (const Argument& argument : arguments) {
    const Format format = description.query_md(dnnl::query::exec_arg_md, argument.id);
    step.slots.emplace_back(argument.id, slot_for(argument, format));
  }
  scratchpad_bytes_ = std::max(scratchpad_bytes_, step.scratchpad.get_size());
  steps_.push_back(std::move(step));
  const std::string name = description.impl_info_str();
  if (!impl_.ends_with(name)) impl_ += cat(impl_.empty() ? "onednn:" : "+", name);
}

/// The memory of one run of a program.
class Program::Run {
 public:
  Run(const Program& program, Call& call, const Operand* operands, int64_t slices)
      : program_(program),
        slices_(slices),
        scratchpad_(call.scratch_bytes(static_cast<int64_t>(program.scratchpad_bytes_))) {
    places_.reserve(program.slots_.size());
    for (const Slot& slot : program.slots_) {
      const Operand& operand = operands[slot.argument.operand];
      Place place{static_cast<float*>(const_cast<void*>(operand.data)), operand.step};
      const auto scratch = [&] { return call.scratch<float>(floats(slot)); };
      const bool reordered = static_cast<bool>(slot.reorder.primitive);
      if (slot.argument.written && operand.step == 0 && slices > 1) {
        place.sum = reordered ? scratch() : place.data;
      }
      if (reordered || place.sum != nullptr) place.staged = scratch();
      places_.push_back(std::move(place));
    }
  }

  void run_slice(int64_t slice) {
    for (size_t i = 0; i < places_.size(); ++i) prepare(program_.slots_[i], places_[i], slice);
    for (const Step& step : program_.steps_) {
      arguments_.clear();
      for (const auto& [id, slot] : step.slots) {
        arguments_.push_back({id, places_[slot].memory.get()});
      }
      execute(step);
    }
    for (size_t i = 0; i < places_.size(); ++i) finish(program_.slots_[i], places_[i], slice);
  }

 private:
  struct Place {
    float* data;
    int64_t step;
    float* staged = nullptr;
    float* sum = nullptr;
    dnnl::memory memory;
  };

  static int64_t floats(const Slot& slot) {
    return ceil_div(static_cast<int64_t>(slot.format.get_size()), sizeof(float));
  }

  void prepare(const Slot& slot, Place& place, int64_t slice) {
    if (slice > 0 && place.step == 0) return;
    float* const given = place.data + slice * place.step;
    place.memory = {slot.format, engine(), place.staged != nullptr ? place.staged : given};
    if (slot.reorder.primitive && !slot.argument.written) {
      reorder(slot, {slot.argument.format, engine(), given}, place.memory);
    }
  }

  void finish(const Slot& slot, Place& place, int64_t slice) {
    if (!slot.argument.written) return;
    if (place.sum != nullptr) {
      parallel_for(floats(slot), kGrain, [&](int64_t begin, int64_t end) {
        if (slice == 0) std::fill(place.sum + begin, place.sum + end, 0.0F);
        for (int64_t i = begin; i < end; ++i) place.sum[i] += place.staged[i];
      });
      if (slice + 1 < slices_) return;
      place.memory = {slot.format, engine(), place.sum};
    }
    if (slot.reorder.primitive) {
      reorder(slot, place.memory,
              {slot.argument.format, engine(), place.data + slice * place.step});
    }
  }

  void reorder(const Slot& slot, const dnnl::memory& from, const dnnl::memory& to) {
    arguments_ = {{DNNL_ARG_FROM, from.get()}, {DNNL_ARG_TO, to.get()}};
    execute(slot.reorder);
  }

  /// A CPU stream on OpenMP has finished the work when this returns.
  void execute(const Step& step) {
    dnnl::memory scratchpad;
    if (step.scratchpad.get_size() > 0) {
      scratchpad = {step.scratchpad, engine(), scratchpad_};
      arguments_.push_back({DNNL_ARG_SCRATCHPAD, scratchpad.get()});
    }
    check(dnnl_primitive_execute(step.primitive.get(), stream().get(),
                                 static_cast<int>(arguments_.size()), arguments_.data()));
  }

  const Program& program_;
  int64_t slices_;
  void* scratchpad_;
  std::vector<Place> places_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

void Program::run(Call& call, std::initializer_list<Operand> operands, int64_t slices) const {
  try {
    Run run(*this, call, operands.begin(), slices);
    for (int64_t slice = 0; slice < slices; ++slice) run.run_slice(slice);
  } catch (const dnnl::error& error) {
    check(error.status);
  }
  call.impl = impl_;
}

std::shared_ptr<const Program> cached(std::string_view kind, std::vector<int64_t> signature,
                                      const std::function<void(Program&)>& build) {
  static auto* const cache = new Cache;
  // A primitive divides its work, and sizes its scratchpad, for the threads that it is created
  // with.
  signature.push_back(thread_count());
  Cache::Key key(kind, std::move(signature));
  if (const auto found = cache->find(key)) return *found;
  auto program = std::make_shared<Program>();
  try {
    build(*program);
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_out_of_memory) check(error.status);
    program = nullptr;
  }
  cache->insert(std::move(key), program);
  return program;
}

}  // namespace opperf::onednn
