#include "bench/problem/case_list.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "bench/problem/odd_sizes.h"
#include "bench/problem/sweep.h"

namespace opperf::bench {
namespace {

bool gives_first_input(const CaseRequest& request) {
  const std::string& first = request.op->inputs.at(0).name;
  return std::any_of(request.inputs.begin(), request.inputs.end(), [&](const GivenInput& given) {
    return given.name.empty() || given.name == first || given.name == first + "0";
  });
}

/// Fills the gaps in `given` from a suite's case: its shapes if the first is missing, and either
/// its required parameters or all of them.
CaseRequest filled_from(const CaseRequest& example, CaseRequest given, bool all_params) {
  const OpDef& op = *given.op;
  const bool counted = given.counts_inputs();
  if (given.inputs.empty()) {
    given.inputs = example.inputs;
  } else if (!gives_first_input(given) && !example.inputs.empty()) {
    given.inputs.push_back(example.inputs[0]);
  }
  for (const auto& [name, text] : example.params) {
    const ParamSpec* spec = op.params.find(name);
    if (given.has_param(name) || spec == nullptr || (name == op.count_param && counted)) continue;
    const bool gives_size = op.inputs.empty() && name == "shape";
    if (all_params || spec->is_required || gives_size) given.params.emplace_back(name, text);
  }
  return given;
}

std::optional<std::string> error_in(const CaseRequest& request) {
  try {
    make_case(request);
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

/// Completes what `--set` gives from the first of the examples that makes it valid, taking as
/// little from them as possible. If none does, the first one's error is the clearest.
CaseRequest completed(const CaseRequest& given, std::vector<CaseRequest> examples) {
  if (examples.empty()) return given;
  if (!given.inputs.empty() && !gives_first_input(given)) {
    // As a last resort, the first input is like the one that was given.
    examples.push_back({given.op, {{"", given.inputs[0].shape}}, examples[0].params});
  }
  for (const bool all_params : {false, true}) {
    for (const CaseRequest& example : examples) {
      if (CaseRequest filled = filled_from(example, given, all_params); !error_in(filled))
        return filled;
    }
  }
  const CaseRequest first = filled_from(examples[0], given, true);
  std::vector<std::string> borrowed;
  for (size_t i = given.inputs.size(); i < first.inputs.size(); ++i) {
    GivenInput input = first.inputs[i];
    if (input.name.empty()) input.name = given.op->inputs.at(0).name;
    borrowed.push_back(to_text(input));
  }
  for (size_t i = given.params.size(); i < first.params.size(); ++i) {
    borrowed.push_back(cat(first.params[i].first, "=", first.params[i].second));
  }
  fail(error_in(first).value_or(""),
       borrowed.empty() ? "" : cat(" (taken from the suite: ", join(borrowed, ", "), ")"));
}

CaseRequest at_random_sizes(const CaseRequest& request, uint64_t seed) {
  const std::optional<Case> odd = with_random_sizes(make_case(request), seed);
  return odd ? odd->request : request;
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

  /// Returns false if the suite has nothing for the operator. A timed value that does not fit a
  /// shape, such as a second axis for a vector, is left out, as long as another one fits. So is
  /// an operator that a shape does not fit, unless it is `required`.
  bool add_from_suite(const OpDef& op, bool required, const Notify& notify) {
    const std::vector<CaseRequest> requests = suite_.requests_for(op);
    require_room(requests.size() * std::max<size_t>(1, query_.dtypes.size()));
    std::unordered_set<std::string> fitting;
    std::vector<std::pair<std::string, std::string>> failures;
    for (const CaseRequest& request : requests) {
      try {
        add(suite_.odd_seed ? at_random_sizes(request, *suite_.odd_seed) : request);
        fitting.insert(request.place);
      } catch (const Error& error) {
        failures.emplace_back(request.place, cat(request.place, ": ", error.what()));
      }
    }
    for (auto& [place, message] : failures) {
      if (fitting.contains(place)) {
        notify("left out " + message);
      } else if (required) {
        fail(message);
      } else {
        misfits_.emplace_back(place, std::move(message));
      }
    }
    fitting_places_.merge(fitting);
    return !requests.empty();
  }

  /// An entry that fits no operator at all is a mistake in the suite.
  void report_misfits(const Notify& notify) const {
    for (const auto& [place, message] : misfits_) {
      if (!fitting_places_.contains(place)) fail(message);
    }
    if (misfits_.empty()) return;
    notify(cat("left out ", misfits_.size(), " cases whose shapes do not fit, such as ",
               misfits_[0].second));
  }

  /// Adds all of the operator's cases, or throws and adds none.
  void add_from_sweeps(const OpDef& op) {
    std::vector<CaseRequest> examples = suite_.requests_for(op);
    for (CaseRequest& request : standard_.requests_for(op)) examples.push_back(std::move(request));
    std::erase_if(examples, [](const CaseRequest& example) { return example.is_overhead; });
    std::vector<CaseRequest> requests;
    for (const ParamStrings& settings : sweeps_) {
      CaseRequest given{&op};
      for (const auto& [key, text] : settings) given.set(key, text);
      requests.push_back(completed(given, examples));
    }
    for (const CaseRequest& request : requests) add(request);
  }

  /// Throws if that many more cases would be too many.
  void require_room(size_t more) const {
    try {
      require_few_cases(cases_.size() + misfits_.size() + more);
    } catch (const Error& error) {
      fail(sweeps_.empty() ? suite_.name : "--set", ": ", error.what(), "; select fewer operators");
    }
  }

  std::vector<Case> take() { return std::move(cases_); }

 private:
  void add_once(Case added) {
    std::optional<Case> odd =
        query_.odd_sizes && !added.unsupported ? with_odd_sizes(added) : std::nullopt;
    // A model runs in one dtype, so there is no total over several.
    if (query_.dtypes.size() > 1 || query_.odd_sizes) added.request.count.reset();
    const auto [known, is_new] = positions_.try_emplace(added.id, cases_.size());
    if (is_new) {
      cases_.push_back(std::move(added));
    } else if (const std::optional<int64_t> more = added.request.count) {
      CaseRequest& request = cases_[known->second].request;
      request.count = request.count.value_or(0) + *more;
      request.forward_only += added.request.forward_only;
    }
    if (!odd || !positions_.try_emplace(odd->id, cases_.size()).second) return;
    odd->request.count.reset();
    cases_.push_back(std::move(*odd));
  }

  const CaseQuery& query_;
  const Suite& suite_;
  Suite standard_;
  std::vector<ParamStrings> sweeps_;
  std::vector<Case> cases_;
  std::unordered_map<std::string, size_t> positions_;  ///< by id
  std::unordered_set<std::string> fitting_places_;
  std::vector<std::pair<std::string, std::string>> misfits_;  ///< a place and its error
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
    selected = select(selection, notify,
                      [&](const OpDef& op) { return !suite.keeps_filter && suite.lists(op); });
  }
  std::vector<std::string> unfit;
  for (const auto& [named, by_name] : selected) {
    const OpDef& op = named->forward != nullptr ? *named->forward : *named;
    if (&op != named && by_name)
      notify(cat(named->name, " is timed as the backward pass of ", op.name));
    if (query.assignments.empty()) {
      if (!list.add_from_suite(op, by_name, notify) && by_name) {
        const std::string lack = cat(suite.name, " has no case for ", op.name,
                                     ", and no shapes of class ", in_quotes(op.shape_class));
        if (!query.is_exported) fail(lack);
        notify(lack);
      }
      continue;
    }
    try {
      list.add_from_sweeps(op);
    } catch (const Error& error) {
      if (by_name) throw;
      unfit.emplace_back(error.what());
    }
    list.require_room(0);
  }
  list.report_misfits(notify);
  if (!unfit.empty() && unfit.size() == selected.size()) fail(unfit[0]);
  if (!unfit.empty())
    notify(
        cat("left out ", unfit.size(), " operators that --set does not fit, such as ", unfit[0]));

  std::vector<Case> cases = list.take();
  if (cases.empty()) fail(suite.name, " has no case for the selected operators");
  return cases;
}

void choose_passes(std::vector<Case>& cases, std::optional<Passes> choice) {
  for (Case& chosen : cases) {
    const bool is_inference = chosen.request.count == chosen.request.forward_only;
    chosen.passes = choice.value_or(is_inference ? Passes::forward : Passes::both);
  }
}

}  // namespace opperf::bench
