// A suite gives the sizes that operators are timed at; docs/suites.md describes the file.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "bench/problem/case.h"
#include "bench/worker/protocol.h"

namespace opperf::bench {

struct Suite {
  std::string name;
  /// Listing an internal operator does not lift the prefix filter, as in a suite of all of them.
  bool keeps_filter = false;
  /// Whether to cross all the timed values of the parameters, or take the first of each.
  bool sweep_params = true;
  /// If set, each case is moved to odd sizes that are drawn with it.
  std::optional<uint64_t> odd_seed;
  worker::Sampling sampling;
  double timeout_seconds = 60;
  /// By shape class. The requests have no operator yet.
  std::map<std::string, std::vector<CaseRequest>> shapes;
  /// An operator that has cases here gets no others, unless they are sparse or only measure
  /// overhead.
  std::vector<CaseRequest> cases;

  bool lists(const OpDef& op) const;
  std::vector<CaseRequest> requests_for(const OpDef& op) const;
};

/// Throws if a suite or a run would have more cases than docs/files.md allows.
void require_few_cases(size_t count);

/// An operator without inputs takes an entry's plain shape as its `shape` parameter.
CaseRequest for_operator(CaseRequest entry, const OpDef& op);

/// Loads a built-in suite by name, or a file. Errors name the file and the place in it.
Suite load_suite(const std::string& name_or_path);
Suite parse_suite(std::string_view text, const std::string& name);
/// Joins the file `name` of `configs` with its parts, `name/...`. Its cases are not planned yet.
Suite assemble_suite(const std::string& name,
                     const std::map<std::string, std::string_view>& configs);

std::vector<std::string> built_in_suites();
/// The files under configs/, by path without the extension. The build generates this function.
const std::map<std::string, std::string_view>& built_in_configs();

}  // namespace opperf::bench
