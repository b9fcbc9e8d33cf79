#include "reports/remarks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <tuple>

namespace opperf::reports {
namespace {

/// So many cases with equal words each get a line of their own.
constexpr size_t kFew = 2;

/// Reads `KIND: ID PLACE: TEXT`.
struct Remark {
  std::string kind;
  std::string place;
  std::string text;

  std::string about(const std::string& cases) const {
    return fmt::format("{}: {}{}: {}", kind, cases, place, text);
  }
  bool operator<(const Remark& other) const {
    return std::tie(kind, place, text) < std::tie(other.kind, other.place, other.text);
  }
};

std::vector<Remark> remarks_on(const CaseResult& result) {
  const auto remark = [](const PassResult& pass, const char* place) {
    return Remark{std::string(name_of(pass.status)), place, pass.reason.value_or("")};
  };
  const PassResult& forward = result.forward;
  const PassResult& backward = result.backward;
  if (forward.reason && forward.reason == backward.reason) return {remark(forward, "")};
  std::vector<Remark> list;
  if (forward.reason) list.push_back(remark(forward, " forward"));
  // A backward pass that was skipped for the forward pass's fault has nothing to add.
  const bool follows = is_fault(forward.status) && backward.status == Status::skipped;
  if (backward.reason && !follows) list.push_back(remark(backward, " backward"));
  for (const auto& [pass, place] : {std::pair(&forward, " forward"), {&backward, " backward"}}) {
    for (const auto& [subject, example] : pass->conventions)
      list.push_back({"another convention", fmt::format("{}, on {}", place, subject), example});
  }
  return list;
}

/// Distinct names under each key, with both in the order of their arrival.
template <class Key>
class Groups {
 public:
  void add(const Key& key, const std::string& name) {
    const size_t place = places_.try_emplace(key, groups_.size()).first->second;
    if (place == groups_.size()) groups_.emplace_back(key, std::vector<std::string>());
    if (seen_.emplace(place, name).second) groups_[place].second.push_back(name);
  }
  auto begin() const { return groups_.begin(); }
  auto end() const { return groups_.end(); }

 private:
  std::map<Key, size_t> places_;
  std::set<std::pair<size_t, std::string>> seen_;
  std::vector<std::pair<Key, std::vector<std::string>>> groups_;
};

/// Shortens lists of ids: an operator's or a problem's name stands for all of its cases.
class Names {
 public:
  explicit Names(const Run& run) {
    for (const CaseResult& result : run.results) {
      if (ops_.emplace(result.id, result.op).second) ++cases_[result.op];
    }
  }
  size_t case_count() const { return ops_.size(); }
  std::vector<std::string> of(const std::vector<std::string>& ids) const {
    Groups<std::string> by_op;
    for (const std::string& id : ids) by_op.add(ops_.at(id), id);
    std::vector<std::string> names;
    for (const auto& [op, own] : by_op) {
      if (own.size() == cases_.at(op)) {
        names.push_back(op);
      } else {
        names.insert(names.end(), own.begin(), own.end());
      }
    }
    return names;
  }

 private:
  std::map<std::string, std::string> ops_;
  std::map<std::string, size_t> cases_;
};

}  // namespace

std::string first_few(std::vector<std::string> names) {
  const size_t more = names.size() - std::min(names.size(), kMostNamed);
  names.resize(names.size() - more);
  return fmt::format("{}{}", fmt::join(names, ", "),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

std::vector<std::string> remarks(const CaseResult& result) {
  std::vector<std::string> lines;
  for (const Remark& remark : remarks_on(result)) lines.push_back(remark.about(result.id));
  return lines;
}

std::vector<std::string> caveats_of(const Run& run) {
  std::set<std::string> shrunk;
  Groups<bool> degenerate;
  for (const CaseResult& result : run.results) {
    if (result.shrunk_from) shrunk.insert(result.id);
    if (result.degenerate == true) degenerate.add(true, result.op);
  }
  std::vector<std::string> lines;
  if (!shrunk.empty()) {
    const size_t all = Names(run).case_count();
    lines.push_back(
        fmt::format("{} of {} case{} {} shrunk, and did not run at the problem's own sizes",
                    shrunk.size(), all, all == 1 ? "" : "s", shrunk.size() == 1 ? "was" : "were"));
  }
  for (const auto& group : degenerate) {
    lines.push_back(
        fmt::format("degenerate (the output hardly depends on the inputs, so passing the check "
                    "says little): {}",
                    fmt::join(group.second, ", ")));
  }
  return lines;
}

std::string caveat_words(const CaseResult& result) {
  if (result.degenerate == true) return result.shrunk_from ? "shrunk, degenerate" : "degenerate";
  return result.shrunk_from ? "shrunk" : "";
}

std::vector<std::string> notes_of(const Run& run) {
  Groups<std::string> by_note;
  for (const CaseResult& result : run.results) {
    for (const std::string& note : result.notes) by_note.add(note, result.id);
  }
  const Names names(run);
  std::vector<std::string> lines;
  for (const auto& [note, ids] : by_note) {
    if (ids.size() <= kFew) {
      for (const std::string& id : ids) lines.push_back(Remark{"note", "", note}.about(id));
    } else if (ids.size() == names.case_count()) {
      lines.push_back(Remark{"note", "", note}.about("every case"));
    } else {
      lines.push_back(
          fmt::format("note: {} cases: {} ({})", ids.size(), note, fmt::join(names.of(ids), ", ")));
    }
  }
  return lines;
}

std::vector<std::string> reasons_of(const Run& run) {
  using Subject = std::pair<std::string, Remark>;
  Groups<Subject> sides_by_case;
  std::set<std::string> sides;
  for (const CaseResult& result : run.results) {
    const std::string side = result.side.value_or(result.provider);
    sides.insert(side);
    for (const Remark& remark : remarks_on(result)) sides_by_case.add({result.id, remark}, side);
  }
  Groups<Subject> cases_by_sides;
  for (const auto& [subject, whose] : sides_by_case) {
    const std::string prefix = sides.size() > 1 ? fmt::format("{}: ", fmt::join(whose, ", ")) : "";
    cases_by_sides.add({prefix, subject.second}, subject.first);
  }
  const Names names(run);
  std::vector<std::string> lines;
  for (const auto& [subject, ids] : cases_by_sides) {
    const auto& [prefix, remark] = subject;
    if (ids.size() <= kFew) {
      for (const std::string& id : ids) lines.push_back(prefix + remark.about(id));
    } else {
      lines.push_back(fmt::format("{}{} ({})", prefix,
                                  remark.about(fmt::format("{} cases", ids.size())),
                                  first_few(names.of(ids))));
    }
  }
  if (const auto remark = remark_on_strides(run.results)) lines.push_back(*remark);
  return lines;
}

}  // namespace opperf::reports
