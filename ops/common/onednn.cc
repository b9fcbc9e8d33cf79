#include "ops/common/onednn.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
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

dnnl::memory::data_type type_of(DType dtype) {
  if (dtype == DType::bfloat16) return dnnl::memory::data_type::bf16;
  if (dtype == DType::int8) return dnnl::memory::data_type::s8;
  if (dtype != DType::float32) fail_on_dtype(dtype);
  return dnnl::memory::data_type::f32;
}

/// A stream serves one thread.
const dnnl::stream& stream() {
  thread_local const dnnl::stream own(engine());
  return own;
}

/// Keeps the primitives that this thread creates or runs from using other threads.
class ThreadLimit {
 public:
  explicit ThreadLimit(Threads threads) : active_(threads == Threads::by_slice) {
    if (active_) omp_set_num_threads(1);
  }
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit() {
    if (active_) omp_set_num_threads(before_);
  }

 private:
  bool active_;
  int before_ = omp_get_max_threads();
};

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

Format strided(const Dims& dims, const Dims& strides, DType dtype) {
  return {dims, type_of(dtype), strides};
}

Format preferred(const Dims& dims, DType dtype) {
  return {dims, type_of(dtype), dnnl::memory::format_tag::any};
}

bool is_reference(const dnnl::primitive_desc& description) {
  return std::string_view(description.impl_info_str()).find("ref") != std::string_view::npos;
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
  if (is_reference(description)) throw dnnl::error(dnnl_unimplemented, "only a reference kernel");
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

/// One thread's memory for a run of a program. The first of them holds what all slices share.
class Program::Run {
 public:
  Run(const Program& program, Call& call, const Operand* operands, bool sliced, const Run* first)
      : program_(program),
        scratchpad_(call.scratch_bytes(static_cast<int64_t>(program.scratchpad_bytes_))) {
    places_.reserve(program.slots_.size());
    for (const Slot& slot : program.slots_) {
      const Operand& operand = operands[slot.argument.operand];
      Place place{&slot, static_cast<float*>(const_cast<void*>(operand.data)), operand.step};
      const auto scratch = [&] { return call.scratch<float>(place.floats()); };
      if (place.is_written() && place.step == 0 && sliced) {
        place.sum = place.is_reordered() || first != nullptr ? scratch() : place.data;
        place.staged = scratch();
      } else if (place.is_reordered()) {
        const bool shared = place.step == 0 && first != nullptr;
        place.staged = shared ? first->places_[places_.size()].staged : scratch();
      }
      places_.push_back(std::move(place));
    }
  }

  void load_shared() {
    for (const Place& place : places_) {
      if (!place.is_written() && place.step == 0) reorder(place, place.staged, 0);
    }
  }

  void run_slice(int64_t slice, bool is_first) {
    for (Place& place : places_) {
      place.memory = {place.slot->format, engine(),
                      place.staged != nullptr ? place.staged : place.slice(slice)};
      if (!place.is_written() && place.step != 0) reorder(place, place.staged, slice);
    }
    for (const Step& step : program_.steps_) {
      arguments_.clear();
      for (const auto& [id, slot] : step.slots) {
        arguments_.push_back({id, places_[slot].memory.get()});
      }
      execute(step);
    }
    for (const Place& place : places_) {
      if (place.sum == nullptr) {
        if (place.is_written()) reorder(place, place.staged, slice);
      } else if (is_first) {
        std::copy_n(place.staged, place.floats(), place.sum);
      } else {
        place.add(place.staged);
      }
    }
  }

  void store_sums(std::span<const Run> others) {
    for (size_t i = 0; i < places_.size(); ++i) {
      if (places_[i].sum == nullptr) continue;
      for (const Run& other : others) places_[i].add(other.places_[i].sum);
      reorder(places_[i], places_[i].sum, 0);
    }
  }

 private:
  struct Place {
    const Slot* slot;
    float* data;
    int64_t step;
    float* staged = nullptr;  ///< what the primitives see, if not `data`
    float* sum = nullptr;     ///< of `staged` over this thread's slices
    dnnl::memory memory;

    void* slice(int64_t index) const { return reinterpret_cast<char*>(data) + index * step; }
    bool is_written() const { return slot->argument.written; }
    bool is_reordered() const { return static_cast<bool>(slot->reorder.primitive); }
    int64_t floats() const {
      return ceil_div(static_cast<int64_t>(slot->format.get_size()), sizeof(float));
    }
    void add(const float* terms) const {
      std::transform(sum, sum + floats(), terms, sum, std::plus());
    }
  };

  /// Between `staged` and a slice of the operand, if their formats differ.
  void reorder(const Place& place, float* staged, int64_t slice) {
    if (!place.is_reordered()) return;
    const dnnl::memory given(place.slot->argument.format, engine(), place.slice(slice));
    const dnnl::memory own(place.slot->format, engine(), staged);
    arguments_ = {{place.is_written() ? DNNL_ARG_TO : DNNL_ARG_FROM, given.get()},
                  {place.is_written() ? DNNL_ARG_FROM : DNNL_ARG_TO, own.get()}};
    execute(place.slot->reorder);
  }

  /// A CPU stream on OpenMP has finished the work when this returns.
  void execute(const Step& step) {
    dnnl::memory scratchpad;
    if (step.scratchpad.get_size() > 0) {
      scratchpad = {step.scratchpad, engine(), scratchpad_};
      arguments_.push_back({DNNL_ARG_SCRATCHPAD, scratchpad.get()});
    }
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(step.primitive.get(), stream().get(),
                               static_cast<int>(arguments_.size()), arguments_.data()),
        "could not run a primitive");
  }

  const Program& program_;
  void* scratchpad_;
  std::vector<Place> places_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

void Program::run(Call& call, std::initializer_list<Operand> operands, int64_t slices,
                  const std::function<void(int64_t)>& after) const {
  const int parts = threads_ == Threads::by_slice ? part_count(slices, 1) : 1;
  std::vector<Run> runs;
  runs.reserve(parts);
  for (int part = 0; part < parts; ++part) {
    runs.emplace_back(*this, call, operands.begin(), slices > 1, part > 0 ? runs.data() : nullptr);
  }
  // Nothing may be thrown out of a parallel region.
  std::atomic<dnnl_status_t> failure = dnnl_success;
  const auto attempt = [&](const auto& action) {
    if (failure != dnnl_success) return;
    const ThreadLimit limit(threads_);
    try {
      action();
    } catch (const dnnl::error& error) {
      failure = error.status;
    } catch (const std::bad_alloc&) {
      failure = dnnl_out_of_memory;
    }
  };
  attempt([&] { runs[0].load_shared(); });
  parallel_parts(slices, parts, [&](int part, int64_t begin, int64_t end) {
    attempt([&] {
      for (int64_t slice = begin; slice < end; ++slice) {
        runs[part].run_slice(slice, slice == begin);
        if (after) after(slice);
      }
    });
  });
  attempt([&] { runs[0].store_sums(std::span(runs).subspan(1)); });
  check(failure);
  call.impl = impl_;
}

std::shared_ptr<const Program> cached(std::string_view kind, std::vector<int64_t> signature,
                                      const std::function<void(Program&)>& build, Threads threads) {
  static auto* const cache = new Cache;
  // A primitive divides its work, and sizes its scratchpad, for the threads that it is created
  // with.
  signature.push_back(threads == Threads::by_slice ? 0 : thread_count());
  Cache::Key key(kind, std::move(signature));
  if (const auto found = cache->find(key)) return *found;
  auto program = std::make_shared<Program>(threads);
  try {
    const ThreadLimit limit(threads);
    build(*program);
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_out_of_memory) check(error.status);
    program = nullptr;
  }
  cache->insert(std::move(key), program);
  return program;
}

}  // namespace opperf::onednn
