// CachedOp as the global functions cached_op.*.
#include "runtime/graph/cached_op.h"
#include "runtime/graph/symbol_file.h"
#include "runtime/packed/globals.h"
#include "runtime/packed/symbol_object.h"

namespace opperf::packed {
namespace {

constexpr const char* kType = "opperf.CachedOp";

/// `cached_op.free` empties it, while calls that are under way finish.
struct Slot {
  std::mutex mutex;
  std::shared_ptr<graph::CachedOp> op;
};

Slot& slot_in(const Value& value) {
  return *static_cast<Slot*>(object_in(value, kType, "the first argument").get());
}

std::shared_ptr<graph::CachedOp> op_in(const Value& value) {
  Slot& slot = slot_in(value);
  const std::lock_guard lock(slot.mutex);
  if (!slot.op) fail("the CachedOp has been freed");
  return slot.op;
}

std::string flag_text(const Value& value) {
  if (const auto* flag = value.get_if<bool>()) return *flag ? "true" : "false";
  if (const auto* number = value.get_if<int64_t>()) return to_text(*number);
  if (value.get_if<List>() != nullptr)
    return cat("(", join(members_of<int64_t>(value, "a flag"), ","), ")");
  return value.as<std::string>("a flag that is no bool, integer or list");
}

bool is_given(Args args, size_t position) {
  return position < args.size() && !args[position].is_none();
}

Value create(Args args) {
  require_count(args, 1, 3, "cached_op.create(symbol, flags=None, thread_safe=False)");
  ParamStrings flags;
  if (is_given(args, 1)) {
    for (const auto& [key, value] : args[1].as<Map>("flags").items()) {
      flags.emplace_back(key.as<std::string>("the name of a flag"), flag_text(value));
    }
  }
  if (is_given(args, 2)) args[2].as<bool>("thread_safe");
  const auto* json = args[0].get_if<std::string>();
  const auto slot = std::make_shared<Slot>();
  slot->op = std::make_shared<graph::CachedOp>(
      json != nullptr ? graph::symbol_from_json(*json) : symbol_in(args[0]), flags);
  return Object{kType, slot};
}

Value invoke(Args args) {
  require_count(args, 2, 3, "cached_op.invoke(op, inputs, outputs=None)");
  const std::vector<Array> outputs =
      is_given(args, 2) ? members_of<Array>(args[2], "outputs") : std::vector<Array>();
  return list_of(op_in(args[0])->invoke(members_of<Array>(args[1], "inputs"), outputs));
}

Value free(Args args) {
  require_count(args, 1, 1, "cached_op.free(op)");
  Slot& slot = slot_in(args[0]);
  std::shared_ptr<graph::CachedOp> freed;
  const std::lock_guard lock(slot.mutex);
  slot.op.swap(freed);
  return {};
}

Value get_optimized_symbol(Args args) {
  require_count(args, 1, 1, "cached_op.get_optimized_symbol(op)");
  return symbol_object(op_in(args[0])->running_symbol());
}

Value register_op_hook(Args args) {
  require_count(args, 2, 3, "cached_op.register_op_hook(op, hook, monitor_all=False)");
  graph::Hook hook;
  if (is_given(args, 1)) hook = args[1].as<Function>("the hook");
  op_in(args[0])->set_hook(std::move(hook), is_given(args, 2) && args[2].as<bool>("monitor_all"));
  return {};
}

const bool kCachedOpAdded = add_built_in("cached_op.create", create) &&
                            add_built_in("cached_op.invoke", invoke) &&
                            add_built_in("cached_op.free", free) &&
                            add_built_in("cached_op.get_optimized_symbol", get_optimized_symbol) &&
                            add_built_in("cached_op.register_op_hook", register_op_hook);

}  // namespace
}  // namespace opperf::packed
