// Reads the JSON in which a plug-in declares operators.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/operator.h"

namespace opperf::bench {

/// As a shape's first member, it stands for any number of leading axes.
inline constexpr const char* kLeadingAxes = "...";

struct DeclaredTensor {
  std::string name;
  std::vector<std::string> shape;  ///< formulas, of dimensions and parameters
  std::optional<DType> dtype;      ///< if not that of the case
  Domain domain;
  std::string index_below;  ///< a formula, for an input of indices
  bool differentiable = true;
  bool updated = false;
};

struct DeclaredParam {
  std::string name;
  std::string type;                 ///< int, float, bool or string
  std::vector<std::string> values;  ///< the timed ones, spelt canonically
  std::string default_value;
};

/// The values of the named dimensions.
struct Sizes {
  std::map<std::string, int64_t> named;
  std::optional<Shape> leading;
};

struct Declaration {
  std::string name;
  std::string category = "declared";
  std::vector<DType> dtypes = {DType::float32};
  std::vector<DeclaredTensor> inputs;
  std::vector<DeclaredTensor> outputs;
  std::vector<DeclaredParam> params;
  std::vector<Sizes> sizes;
  std::string flops;
  std::string backward_flops;
  std::optional<double> rtol;
  std::optional<double> atol;
  bool has_backward = false;

  const DeclaredParam* find_param(const std::string& param) const;
};

/// Errors give the place in the text.
std::vector<Declaration> parse_declarations(std::string_view text);
/// Throws `Error` if the text is not of the parameter's type.
std::string canonical_value(const DeclaredParam& param, std::string_view text);

}  // namespace opperf::bench
