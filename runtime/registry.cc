#include "runtime/registry.h"

#include <algorithm>

#include "runtime/backward_operator.h"

namespace opperf {
namespace {

std::deque<void (*)(Registry&)>& declarations() {
  static std::deque<void (*)(Registry&)> functions;
  return functions;
}

}  // namespace

bool detail::add_declarations(void (*declare)(Registry&), bool derived) {
  derived ? declarations().push_back(declare) : declarations().push_front(declare);
  return true;
}

Registry& Registry::global() {
  // Never destroyed: queued work may still refer to an operator when the process ends.
  static Registry* const registry = [] {
    auto* filled = new Registry();
    for (const auto declare : declarations()) declare(*filled);
    return filled;
  }();
  return *registry;
}

OpDef& Registry::insert(OpDef def) {
  std::vector<std::string> names = def.aliases;
  names.push_back(def.name);
  for (const std::string& name : names) {
    if (by_name_.contains(name)) fail("two operators are named ", in_quotes(name));
  }
  OpDef& stored = defs_.emplace_back(std::move(def));
  for (const std::string& name : names) by_name_.emplace(name, &stored);
  return stored;
}

const OpDef& Registry::add(Op op) {
  OpDef& def = op.def();
  if (!def.infer || !def.kernel) fail(def.name, ": a declaration needs inference and a kernel");
  const OpDef& stored = insert(std::move(def));
  if (stored.has_gradient()) insert(backward_operator(stored));
  return stored;
}

OpDef& Registry::amend(std::string_view name) { return *by_name_.find(at(name).name)->second; }

void Registry::attach_gpu(Op op) {
  OpDef& def = amend(op.def().name);
  def.gpu_kernel = std::move(op.def().kernel);
  def.gradient.gpu_kernel = std::move(op.def().gradient.kernel);
}

void Registry::assign(Role role, std::string_view name) {
  roles_.at(static_cast<size_t>(role)) = &at(name);
}

const OpDef* Registry::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

const OpDef& Registry::at(std::string_view name) const {
  const OpDef* op = find(name);
  if (op == nullptr) fail("no operator named ", in_quotes(name), did_you_mean(name, names()));
  return *op;
}

const OpDef& Registry::at(Role role) const {
  const OpDef* op = roles_.at(static_cast<size_t>(role));
  if (op == nullptr) fail("no operator has taken role ", static_cast<int>(role));
  return *op;
}

std::vector<const OpDef*> Registry::operators() const {
  std::vector<const OpDef*> ops;
  for (const OpDef& def : defs_) ops.push_back(&def);
  std::sort(ops.begin(), ops.end(), [](const OpDef* a, const OpDef* b) {
    return std::pair(lower(a->name), a->name) < std::pair(lower(b->name), b->name);
  });
  return ops;
}

std::vector<std::string> Registry::names() const {
  std::vector<std::string> names;
  names.reserve(by_name_.size());
  for (const auto& entry : by_name_) names.push_back(entry.first);
  return names;
}

}  // namespace opperf
