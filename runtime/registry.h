#pragma once

#include <array>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "runtime/operator.h"
#include "runtime/plan.h"

namespace opperf {

/// Jobs that autograd and graphs need an operator for. The operators volunteer, so the runtime
/// names none. `constant` takes the parameters `shape`, `dtype` and `hex`.
enum class Role : uint8_t { add, zeros_like, ones_like, copy, constant };

class Registry {
 public:
  /// The operators of every `OPPERF_OPERATORS` block in the process.
  static Registry& global();

  /// Registers the operator under its name and aliases, and its gradient as `_backward_<name>`.
  const OpDef& add(Op op);
  /// Takes the kernels of `op` as the GPU kernels of the registered operator of that name.
  void attach_gpu(Op op);
  /// A registered operator, for an `OPPERF_DERIVED_OPERATORS` block to add to.
  OpDef& amend(std::string_view name);
  void assign(Role role, std::string_view name);

  /// By name or alias; null if there is none.
  const OpDef* find(std::string_view name) const;
  /// As `find`, but throws an `Error` that suggests a close name.
  const OpDef& at(std::string_view name) const;
  const OpDef& at(Role role) const;
  /// Each operator once, ordered by name without regard to case.
  std::vector<const OpDef*> operators() const;
  /// Names and aliases.
  std::vector<std::string> names() const;

 private:
  OpDef& insert(OpDef def);

  std::deque<OpDef> defs_;
  std::map<std::string, OpDef*, std::less<>> by_name_;
  std::array<const OpDef*, static_cast<size_t>(Role::constant) + 1> roles_{};
};

namespace detail {
bool add_declarations(void (*declare)(Registry&), bool derived);
}

}  // namespace opperf

/// Opens a function of the registry, which goes to `enlist` with any further arguments as the
/// library loads.
#define OPPERF_REGISTRY_BLOCK(registry, enlist, ...) \
  OPPERF_COUNTED_BLOCK(__COUNTER__, registry, enlist __VA_OPT__(, ) __VA_ARGS__)
#define OPPERF_COUNTED_BLOCK(...) OPPERF_NUMBERED_BLOCK(__VA_ARGS__)
#define OPPERF_NUMBERED_BLOCK(number, registry, enlist, ...)      \
  static void registry_block_##number(::opperf::Registry&);       \
  [[maybe_unused]] static const bool kBlockEnlisted##number =     \
      enlist(registry_block_##number __VA_OPT__(, ) __VA_ARGS__); \
  static void registry_block_##number(::opperf::Registry&(registry))

/// Opens a block that adds operators when the global registry is first used.
#define OPPERF_OPERATORS(registry) \
  OPPERF_REGISTRY_BLOCK(registry, ::opperf::detail::add_declarations, false)
/// A block that runs after all of those, and so may build on their operators.
#define OPPERF_DERIVED_OPERATORS(registry) \
  OPPERF_REGISTRY_BLOCK(registry, ::opperf::detail::add_declarations, true)
