// Chooses operators from the registry by name, glob and category.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/operator.h"

namespace opperf::bench {

/// Receives a remark for the user, such as which operator an alias stands for.
using Notify = std::function<void(const std::string&)>;

struct Selection {
  std::vector<std::string> names;  ///< names and globs; none means all
  std::vector<std::string> categories;
  std::vector<std::string> excluded;
  std::vector<std::string> skip_prefixes = {"_backward", "_contrib", "_"};
};

struct Selected {
  const OpDef* op;
  bool by_name;  ///< asked for exactly, not swept in by a glob
};

/// By name, alias or familiar name. Throws an `Error` that suggests a close name.
const OpDef& resolve_name(const std::string& name, const Notify& notify = {});

/// Whether the prefix filter hides this name.
bool is_skipped(const Selection& selection, const std::string& name);
/// Whether the categories and exclusions let the operator through.
bool admits(const Selection& selection, const OpDef& op);

/// Each operator once, however many of its names match: in the order named, and otherwise by
/// category and name. The prefixes do not filter a name given exactly, nor an operator that
/// `is_listed`.
std::vector<Selected> select(const Selection& selection, const Notify& notify,
                             const std::function<bool(const OpDef&)>& is_listed = {});

}  // namespace opperf::bench
