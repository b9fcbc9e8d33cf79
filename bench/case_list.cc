#include "bench/case_list.h"

#include <algorithm>
#include <unordered_set>

#include "bench/sweep.h"

namespace opperf::bench {
namespace {

bool gives_first_input(const CaseRequest& request) {
  const std::string& first = request.op->inputs[0].name;
  return std::any_of(request.shapes.begin(), request.shapes.end(), [&](const auto& given) {
    return given.first.empty() || given.first == first || given.first == first + "0";
  });
}

/// Fills the gaps in `given` from a suite's case: its shapes if the first is missing, and either
/// its required parameters or all of them.
CaseRequest filled_from(const CaseRequest& example, CaseRequest given, bool all_params) {
  const OpDef& op = *given.op;
  const bool counted = given.shapes.size() > 1;
  if (given.shapes.empty()) {
    given.shapes = example.shapes;
  } else if (!gives_first_input(given)) {
    given.shapes.push_back(example.shapes.at(0));
  }
  for (const auto& [name, text] : example.params) {
    const ParamSpec* spec = op.params.find(name);
    if (given.has_param(name) || spec == nullptr || (name == op.count_param && counted)) continue;
    if (all_params || spec->is_required) given.params.emplace_back(name, text);
  }
  return given;
}

/// Completes what `--set` gives from the first of the examples that makes it valid, taking as
/// little from them as possible. If none does, the first one's error is the clearest.
CaseRequest completed(const CaseRequest& given, const std::vector<CaseRequest>& examples) {
  for (const bool all_params : {false, true}) {
    for (const CaseRequest& example : examples) {
      try {
        return make_case(filled_from(example, given, all_params)).request;
      } catch (const Error&) {
        continue;
      }
    }
  }
  return examples.empty() ? given : filled_from(examples[0], given, true);
}

class CaseList {
 public:
  CaseList(const CaseQuery& query, const Suite& suite) : query_(query), suite_(suite) {
    if (query.assignments.empty()) return;
    sweeps_ = expand_sweeps(query.assignments);
    standard_ = load_suite("standard");
  }

  void add(CaseRequest request) {
    if (query_.dtypes.empty()) return add_once(make_case(request));
    for (const DType dtype : query_.dtypes) {
      request.dtype = dtype;
      add_once(make_case(request));
    }
  }

  /// Returns false if the suite has nothing for the operator.
  bool add_from_suite(const OpDef& op) {
    const std::vector<CaseRequest> requests = suite_.requests_for(op);
    try {
      for (const CaseRequest& request : requests) add(request);
    } catch (const Error& error) {
      fail(suite_.name, ": shapes.", op.shape_class, ": ", error.what());
    }
    return !requests.empty();
  }

  bool takes_every_key(const OpDef& op) const {
    return std::all_of(sweeps_[0].begin(), sweeps_[0].end(), [&](const auto& setting) {
      return names_input(op, setting.first) || op.params.find(setting.first) != nullptr;
    });
  }

  void add_from_sweeps(const OpDef& op) {
    std::vector<CaseRequest> examples = suite_.requests_for(op);
    for (CaseRequest& request : standard_.requests_for(op)) examples.push_back(std::move(request));
    for (const ParamStrings& settings : sweeps_) {
      CaseRequest given{&op};
      for (const auto& [key, text] : settings) given.set(key, text);
      add(completed(given, examples));
    }
  }

  std::vector<Case> take() { return std::move(cases_); }

 private:
  void add_once(Case added) {
    std::optional<Case> odd =
        query_.odd_sizes && !added.unsupported ? with_odd_sizes(added) : std::nullopt;
    if (ids_.insert(added.id).second) cases_.push_back(std::move(added));
    if (odd && ids_.insert(odd->id).second) cases_.push_back(std::move(*odd));
  }

  const CaseQuery& query_;
  const Suite& suite_;
  Suite standard_;
  std::vector<ParamStrings> sweeps_;
  std::vector<Case> cases_;
  std::unordered_set<std::string> ids_;
};

}  // namespace

std::vector<Case> list_cases(const CaseQuery& query, const Suite& suite, const Notify& notify) {
  CaseList list(query, suite);
  Selection selection = query.selection;
  std::erase_if(selection.names, looks_like_id);
  for (const std::string& name : query.selection.names) {
    if (!looks_like_id(name)) continue;
    if (!query.assignments.empty()) fail("--set cannot change a case that is named by its id");
    if (const CaseRequest request = parse_id(name); admits(selection, *request.op))
      list.add(request);
  }

  std::vector<Selected> selected;
  if (!selection.names.empty() || query.selection.names.empty()) {
    selected = select(selection, notify, [&](const OpDef& op) { return suite.lists(op); });
  }
  std::vector<const OpDef*> unfit;
  for (const auto& [named, by_name] : selected) {
    const OpDef& op = named->forward != nullptr ? *named->forward : *named;
    if (&op != named && by_name)
      notify(cat(named->name, " is timed as the backward pass of ", op.name));
    if (query.assignments.empty()) {
      if (!list.add_from_suite(op) && by_name) {
        fail(suite.name, " has no case for ", op.name, ", and no shapes of class ",
             in_quotes(op.shape_class));
      }
    } else if (by_name || list.takes_every_key(op)) {
      list.add_from_sweeps(op);
    } else {
      unfit.push_back(&op);
    }
  }
  if (!unfit.empty() && unfit.size() == selected.size())
    list.add_from_sweeps(*unfit[0]);  // says why
  if (!unfit.empty()) notify(cat("left out ", unfit.size(), " operators that lack a key of --set"));

  std::vector<Case> cases = list.take();
  if (cases.empty()) fail(suite.name, " has no case for the selected operators");
  return cases;
}

}  // namespace opperf::bench
