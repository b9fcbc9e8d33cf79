// A case is an operator with its shapes, parameters and dtype.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bench/problem/sparsity.h"
#include "runtime/plan.h"

namespace opperf::bench {

/// What is said about one input, written as `1024x1024`, `5000:int32`, `512x4096:csr@0.01`,
/// `64x32:strides(1,64)`, or as a file of real values: `x.npy` or `model.safetensors:KEY`.
struct GivenInput {
  std::string name;  ///< the empty name stands for the first input
  Shape shape;
  std::optional<DType> dtype;
  std::optional<Sparsity> sparsity;
  Tuple strides;  ///< in elements; none for a compact tensor
  std::string file;
};

GivenInput parse_input(std::string name, std::string_view text);
using opperf::to_text;
std::string to_text(const GivenInput& input);

/// What the caches hold when a timed call starts; docs/timing.md describes each.
enum class CacheState : uint8_t { warm, cold, model };
inline const std::vector<std::string> kCacheNames = {"warm", "cold", "model"};

enum class Passes : uint8_t { forward, backward, both };

/// What a suite or a user says about a case. Inputs that are left out are inferred.
struct CaseRequest {
  const OpDef* op = nullptr;
  std::vector<GivenInput> inputs;
  ParamStrings params;
  /// Without one, the case is in float32 or else in a dtype that the operator takes.
  std::optional<DType> dtype;
  /// The case is tiny on purpose, to show what a call costs.
  bool is_overhead = false;
  std::optional<int64_t> count;  ///< how often a model makes this call
  int64_t forward_only = 0;      ///< how many of those calls have no backward pass
  std::string place;             ///< of its entry in a suite, for messages

  /// Sets the input or parameter `key` from text. Throws `Error` if the operator has neither.
  void set(const std::string& key, std::string_view text);
  bool has_sparsity() const;
  bool has_param(std::string_view name) const;
  /// Whether the inputs that are given decide the operator's count parameter.
  bool counts_inputs() const;
  /// Turns the operator's `dtype_param`, if it is given, into `dtype`.
  void lift_dtype_param();
};

struct Problem;

struct Case {
  /// Such as `softmax(data=1024x1024,axis=-1)/float32`: every input's shape, then the parameters
  /// that are required, have timed values, or differ from their default.
  std::string id;
  CaseRequest request;
  Plan plan;
  ParamStrings params;  ///< those of the id and the `dtype_param`, spelt canonically
  DType dtype = DType::float32;
  /// Why the operator cannot run in this dtype. The plan is then that of a dtype which it takes.
  std::optional<std::string> unsupported;
  /// Those that are wanted. The forward pass runs and is checked in any case.
  Passes passes = Passes::both;
  CacheState cache = CacheState::warm;
  /// Of a case from a problem file. It owns the plan's operator, which no registry knows.
  std::shared_ptr<const Problem> problem;
};

/// Throws `Error` for a request that no dtype could make valid.
Case make_case(const CaseRequest& request);

bool looks_like_id(std::string_view text);
CaseRequest parse_id(std::string_view id);

}  // namespace opperf::bench
