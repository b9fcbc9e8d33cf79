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

#define OPPERF_NUMBERED_DECLARATIONS(registry, derived, number)                \
  static void declare_operators_##number(::opperf::Registry&);                 \
  static const bool kOperatorsAdded##number =                                  \
      ::opperf::detail::add_declarations(declare_operators_##number, derived); \
  static void declare_operators_##number(::opperf::Registry&(registry))
#define OPPERF_DECLARATIONS(registry, derived, number) \
  OPPERF_NUMBERED_DECLARATIONS(registry, derived, number)

/// Opens a block that adds operators when the global registry is first used.
#define OPPERF_OPERATORS(registry) OPPERF_DECLARATIONS(registry, false, __COUNTER__)
/// A block that runs after all of those, and so may build on their operators.
#define OPPERF_DERIVED_OPERATORS(registry) OPPERF_DECLARATIONS(registry, true, __COUNTER__)
