#include "bench/problem/selection.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "runtime/registry.h"

namespace opperf::bench {
namespace {

bool contains(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool is_glob(const std::string& text) { return text.find_first_of("*?[") != std::string::npos; }

/// A hidden alias does not match, so that `_*` does not stand for half of the public operators.
bool matches(const Selection& selection, const std::string& glob, const OpDef& op) {
  const auto fits = [&](const std::string& name) {
    return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  };
  return fits(op.name) ||
         std::any_of(op.aliases.begin(), op.aliases.end(), [&](const std::string& alias) {
           return !is_skipped(selection, alias) && fits(alias);
         });
}

void require_categories(const Selection& selection, const std::vector<const OpDef*>& ops) {
  std::set<std::string> known;
  for (const OpDef* op : ops) known.insert(op->category);
  for (const std::string& category : selection.categories) {
    if (!known.contains(category)) {
      fail("no category named ", in_quotes(category), "; the categories are ", join(known, ", "));
    }
  }
}

}  // namespace

bool is_skipped(const Selection& selection, const std::string& name) {
  return std::any_of(
      selection.skip_prefixes.begin(), selection.skip_prefixes.end(),
      [&](const std::string& prefix) { return !prefix.empty() && name.starts_with(prefix); });
}

const OpDef& resolve_name(const std::string& name, const Notify& notify) {
  const Registry& registry = Registry::global();
  const OpDef* found = registry.find(name);
  if (found != nullptr && found->name == name) return *found;
  std::vector<std::string> known = registry.names();
  for (const OpDef* op : registry.operators()) {
    if (found == nullptr && contains(op->familiar_names, name)) found = op;
    known.insert(known.end(), op->familiar_names.begin(), op->familiar_names.end());
  }
  if (found == nullptr) {
    // Public names first, so that they win a tie.
    std::stable_partition(known.begin(), known.end(),
                          [](const std::string& text) { return text[0] != '_'; });
    fail("no operator named ", in_quotes(name), did_you_mean(name, known));
  }
  if (notify && found->name != name)
    notify(cat(name, " is ", found->name, " (", found->category, ")"));
  return *found;
}

bool admits(const Selection& selection, const OpDef& op) {
  if (!selection.categories.empty() && !contains(selection.categories, op.category)) return false;
  return std::none_of(selection.excluded.begin(), selection.excluded.end(),
                      [&](const std::string& glob) {
                        return matches(selection, glob, op) || contains(op.aliases, glob) ||
                               contains(op.familiar_names, glob);
                      });
}

std::vector<Selected> select(const Selection& selection, const Notify& notify,
                             const std::function<bool(const OpDef&)>& is_listed) {
  std::vector<const OpDef*> ops = Registry::global().operators();
  std::stable_sort(ops.begin(), ops.end(),
                   [](const OpDef* a, const OpDef* b) { return a->category < b->category; });
  require_categories(selection, ops);
  for (const std::string& glob : selection.excluded) {
    if (!is_glob(glob)) resolve_name(glob, notify);
  }

  std::vector<Selected> selected;
  const auto add = [&](const OpDef& op, bool by_name) {
    if (!admits(selection, op)) return;
    const auto same = std::find_if(selected.begin(), selected.end(),
                                   [&](const Selected& s) { return s.op == &op; });
    if (same == selected.end()) {
      selected.push_back({&op, by_name});
    } else {
      same->by_name |= by_name;
    }
  };
  for (const std::string& name :
       selection.names.empty() ? std::vector<std::string>{"*"} : selection.names) {
    if (!is_glob(name)) {
      add(resolve_name(name, notify), true);
      continue;
    }
    int64_t hidden = 0;
    int64_t shown = 0;
    for (const OpDef* op : ops) {
      if (!matches(selection, name, *op)) continue;
      const bool skipped = is_skipped(selection, op->name) && !(is_listed && is_listed(*op));
      ++(skipped ? hidden : shown);
      if (!skipped) add(*op, false);
    }
    if (shown == 0) {
      fail("no operator matches ", in_quotes(name),
           hidden > 0 ? cat(" but ", hidden,
                            " that the prefix filter hides; lift it with --skip-prefix ''")
                      : "");
    }
  }
  if (selected.empty()) fail("no operator is left after --category and --exclude");
  return selected;
}

}  // namespace opperf::bench
