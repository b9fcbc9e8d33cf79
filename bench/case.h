// A case is an operator with its shapes, parameters and dtype.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/plan.h"

namespace opperf::bench {

/// What a suite or a user says about a case. Inputs that are left out are inferred.
struct CaseRequest {
  const OpDef* op = nullptr;
  /// By input name. The empty name stands for the first input.
  std::vector<std::pair<std::string, Shape>> shapes;
  ParamStrings params;
  std::optional<DType> dtype;
  size_t entry = 0;  ///< its place among a suite's shapes of one class

  /// Sets the input or parameter `key` from text. Throws `Error` if the operator has neither.
  void set(const std::string& key, std::string_view text);
  bool has_param(std::string_view name) const;
};

struct Case {
  /// Such as `softmax(data=1024x1024,axis=-1)/float32`: every input's shape, then the parameters
  /// that are required, have timed values, or differ from their default.
  std::string id;
  CaseRequest request;
  Plan plan;
  ParamStrings params;  ///< those of the id, spelt canonically
  DType dtype = DType::float32;
  /// Why the operator cannot run in this dtype. The plan is then that of a dtype which it takes.
  std::optional<std::string> unsupported;
};

/// Throws `Error` for a request that no dtype could make valid.
Case make_case(const CaseRequest& request);

bool looks_like_id(std::string_view text);
CaseRequest parse_id(std::string_view id);

/// A smaller case of the same kind whose sizes are odd, if there is a valid one.
std::optional<Case> with_odd_sizes(const Case& original);

}  // namespace opperf::bench
