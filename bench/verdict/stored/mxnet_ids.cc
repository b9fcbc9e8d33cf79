#include "bench/verdict/stored/mxnet_ids.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "bench/problem/case_plan.h"
#include "runtime/registry.h"

namespace opperf::bench {
namespace {

using reports::CaseResult;

bool is_sequence(std::string_view text) { return text.starts_with('(') || text.starts_with('['); }

std::vector<std::string_view> members_of(std::string_view sequence) {
  return split(sequence.substr(1, sequence.size() - 2), ',');
}

/// MXNet takes a tuple as a shape and a list as the values themselves, but JSON has only lists.
bool holds_values(std::string_view text) {
  return text.starts_with('[') ||
         (is_sequence(text) && text.find_first_of("(.e", 1) != std::string_view::npos);
}

/// `as_values` settles a sequence of whole numbers.
std::string shape_of(std::string_view text, bool as_values) {
  if (constexpr std::string_view kArray = "<NDArray"; text.starts_with(kArray))
    return std::string(trim(text.substr(kArray.size(), text.find('@') - kArray.size())));
  if (!as_values && !holds_values(text)) return std::string(text);
  std::vector<size_t> extents;
  while (is_sequence(text) && text.size() > 2) {
    const std::vector<std::string_view> members = members_of(text);
    extents.push_back(members.size());
    text = members.at(0);
  }
  return join(extents, "x");
}

/// Its opperf calls the members of any variadic input `args`, `args0` and so on.
std::string our_name(const OpDef& op, const std::string& key) {
  constexpr std::string_view kArgs = "args";
  for (const InputSpec& input : op.inputs) {
    if (input.variadic && key.starts_with(kArgs)) return input.name + key.substr(kArgs.size());
  }
  return key;
}

std::optional<Case> case_of(const CaseResult& row, const OpDef& op) {
  const bool as_values = std::any_of(row.params.begin(), row.params.end(), [&](const auto& given) {
    return names_input(op, given.first) && holds_values(given.second);
  });
  // Samplers alone have several inputs given as values, such as k: [20, 49] beside p: [0.4, 0.77].
  const bool all_values = as_values && op.is_random;
  try {
    CaseRequest request{&op};
    for (const auto& [key, text] : row.params) {
      const std::string name = our_name(op, key);
      const bool is_input = op.params.find(name) == nullptr && names_input(op, name);
      request.set(name, is_input ? shape_of(text, all_values) : text == "null" ? "None" : text);
    }
    return make_case(request);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

size_t map_mxnet_rows(reports::Run& run) {
  std::vector<std::pair<CaseResult*, const OpDef*>> rows;
  for (CaseResult& row : run.results) {
    if (const OpDef* op = Registry::global().find(row.op)) rows.emplace_back(&row, op);
  }
  // Of several rows for one case, the id goes to one with a time, and then to the proper name.
  const auto rank = [](const auto& row) {
    return std::tuple(!row.first->forward.timing, row.first->op != row.second->name, row.first->id);
  };
  std::sort(rows.begin(), rows.end(),
            [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  std::set<std::string> taken;
  for (const auto& [row, op] : rows) {
    row->category = op->category;
    const std::optional<Case> found = case_of(*row, *op);
    if (!found || !taken.insert(found->id).second) continue;
    row->id = found->id;
    row->op = op->name;
    row->dtype = to_text(found->dtype);
  }
  return run.results.size() - taken.size();
}

}  // namespace opperf::bench
