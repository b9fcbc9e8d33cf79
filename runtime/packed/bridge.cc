#include "runtime/packed/bridge.h"

#include <algorithm>

#include "runtime/autograd.h"
#include "runtime/engine.h"
#include "runtime/gpu.h"
#include "runtime/packed/globals.h"
#include "runtime/packed/tvm_runtime.h"

namespace opperf::packed {
namespace {

struct Stream {
  Device device;
  void* handle = nullptr;
};
thread_local Stream stream;

/// Makes the engine's stream current while it exists, for our modules and for TVM.
class StreamScope {
 public:
  explicit StreamScope(Device device) : earlier_(stream) {
    if (!device.is_gpu()) return;
    const Stream wanted{device, gpu_backend().activate(device.index)};
    tvm_ = tvm::Runtime::if_loaded();
    if (tvm_ != nullptr) earlier_in_tvm_ = tvm_->exchange_stream(device, wanted.handle);
    stream = wanted;
  }
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope() {
    if (tvm_ != nullptr) tvm_->exchange_stream(stream.device, earlier_in_tvm_);
    stream = earlier_;
  }

 private:
  Stream earlier_;
  const tvm::Runtime* tvm_ = nullptr;
  void* earlier_in_tvm_ = nullptr;
};

/// A copy of `value` in which each array, also inside containers, is what `change` gives for it.
template <class Change>
Value with_arrays(const Value& value, const Change& change) {
  if (const auto* array = value.get_if<Array>()) return change(*array);
  if (const auto* list = value.get_if<List>()) {
    std::vector<Value> items;
    for (const Value& item : list->items()) items.push_back(with_arrays(item, change));
    return List(std::move(items));
  }
  if (const auto* map = value.get_if<Map>()) {
    std::vector<std::pair<Value, Value>> items;
    for (const auto& [key, item] : map->items()) items.emplace_back(key, with_arrays(item, change));
    return Map(std::move(items));
  }
  return value;
}

/// One call, with the arrays that it holds. The function gets stand-ins for them: arrays over the
/// same memory that the engine sees as free, so that it can use operators on them and wait for
/// them.
class HeldCall {
 public:
  /// `is_written` gets an argument's position and an array in it.
  template <class IsWritten>
  HeldCall(Function function, Args args, const IsWritten& is_written)
      : function_(std::move(function)) {
    for (size_t i = 0; i < args.size(); ++i) {
      with_arrays(args[i], [&](const Array& array) {
        hold(array, is_written(i, array), i);
        return array;
      });
    }
    for (Held& held : held_) {
      const Array& array = held.array;
      held.stand_in =
          Array::borrow(array.tensor(), array.device(), std::make_shared<Array>(array.detached()));
      if (!held.is_written) held.stand_in = held.stand_in.read_only();
    }
    for (const Value& arg : args) {
      args_.push_back(with_arrays(arg, [&](const Array& array) { return find(array)->stand_in; }));
    }
  }

  /// Notes the writes, and gives what the engine must order.
  std::vector<Access> submit() const {
    std::vector<Access> accesses;
    for (const Held& held : held_) {
      // Nothing says that the function overwrites an array without reading it.
      accesses.push_back({&held.array.var(), held.is_written ? Access::update : Access::read});
      if (!held.is_written) continue;
      held.array.note_write();
      autograd::note_overwritten(held.array);
    }
    return accesses;
  }

  Value run() const {
    const StreamScope scope(held_.empty() ? Device::cpu() : held_[0].array.device());
    std::exception_ptr failure;
    const auto attempt = [&](const auto& step) {
      try {
        step();
      } catch (...) {
        if (!failure) failure = std::current_exception();
      }
    };
    Value result;
    attempt([&] { result = function_.call(args_); });
    // Whatever it queued on the stand-ins is part of the call, even if it then failed.
    for (const Held& held : held_) {
      const Access access{&held.stand_in.var(), Access::update};
      attempt([&] { Engine::global().wait_and_run({&access, 1}, [] {}); });
    }
    if (failure) std::rethrow_exception(failure);
    return with_arrays(result, [&](const Array& array) { return original_of(array); });
  }

 private:
  struct Held {
    Array array;
    bool is_written;
    Array stand_in;
  };

  Held* find(const Array& array) {
    for (Held& held : held_) {
      if (held.array.shares_memory_with(array)) return &held;
    }
    return nullptr;
  }

  const Array& original_of(const Array& array) const {
    for (const Held& held : held_) {
      if (held.stand_in.shares_memory_with(array)) return held.array;
    }
    return array;
  }

  void hold(const Array& array, bool is_written, size_t position) {
    if (array.type().storage != Storage::dense) {
      fail<Unsupported>("argument ", position, " is ", array.type(),
                        ", but outside functions take dense arrays");
    }
    if (!held_.empty() && array.device() != held_[0].array.device()) {
      fail("the arrays are on different devices, ", held_[0].array.device(), " and ",
           array.device());
    }
    if (is_written && !array.is_writable()) {
      fail("argument ", position, " is a read-only array, but is not in const_loc");
    }
    Held* same = find(array);
    if (same == nullptr) {
      held_.push_back({array, is_written});
    } else if (is_written) {
      *same = {array, true};
    }
  }

  Function function_;
  std::vector<Held> held_;
  std::vector<Value> args_;
};

Value wrap_async_call(Args args) {
  require_count(args, 1, 2, "WrapAsyncCall(function_or_module, const_loc=None)");
  const auto* module = args[0].get_if<Module>();
  Function function = module != nullptr ? (*module)->find("main")
                                        : args[0].as<Function>("WrapAsyncCall: what is wrapped");
  if (!function) fail("WrapAsyncCall: the module has no entry function, which is named main");
  if (args.size() < 2 || args[1].is_none()) return wrap_async(std::move(function), {});
  return wrap_async(std::move(function), members_of<int64_t>(args[1], "WrapAsyncCall's const_loc"));
}

const bool kAdded = add_built_in("WrapAsyncCall", wrap_async_call);

}  // namespace

Function wrap_async(Function function, std::vector<int64_t> const_loc) {
  std::sort(const_loc.begin(), const_loc.end());
  if (!const_loc.empty() && const_loc[0] < 0)
    fail("WrapAsyncCall: const_loc has ", const_loc[0], ", which is negative");
  if (const auto twice = std::adjacent_find(const_loc.begin(), const_loc.end());
      twice != const_loc.end()) {
    fail("WrapAsyncCall: const_loc has ", *twice, " twice");
  }
  return Function([function = std::move(function), const_loc = std::move(const_loc)](Args args) {
    for (const int64_t position : const_loc) {
      if (position >= std::ssize(args)) {
        fail("const_loc has ", position, ", but the call has ", args.size(), " arguments");
      }
      args[position].as<Array>(cat("argument ", position, " is in const_loc, so it"));
    }
    const auto call =
        std::make_shared<HeldCall>(function, args, [&](size_t position, const Array&) {
          return !std::binary_search(const_loc.begin(), const_loc.end(),
                                     static_cast<int64_t>(position));
        });
    Engine::global().push(call->submit(), [call] { call->run(); });
    return Value();
  });
}

Function wrap_held(Function function) {
  return Function([function = std::move(function)](Args args) {
    const HeldCall call(function, args,
                        [](size_t, const Array& array) { return array.is_writable(); });
    Value result;
    std::exception_ptr failure;
    // The caller gets the error, so the arrays need not keep it.
    Engine::global().wait_and_run(call.submit(), [&] {
      try {
        result = call.run();
      } catch (...) {
        failure = std::current_exception();
      }
    });
    if (failure) std::rethrow_exception(failure);
    return result;
  });
}

void* current_stream(Device device) { return stream.device == device ? stream.handle : nullptr; }

}  // namespace opperf::packed
