// The declaration of an operator: all that the runtime, the harness and the docs know about it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/call.h"
#include "runtime/domain.h"
#include "runtime/params.h"

namespace opperf {

class Inference;
struct Plan;
struct SparseForm;

using ParamTest = std::function<bool(const Params&)>;
using FlopCount = std::function<double(const Plan&)>;

/// Gives generated values a structure that a domain cannot express, such as positive definite.
struct Shaping {
  std::string description;
  /// Changes the values that were drawn from the domain, in place. It must cope with any shape that
  /// the operator takes.
  std::function<void(const Plan&, std::span<double> values)> apply;
};

struct InputSpec {
  std::string name;
  std::string help;
  Domain domain;
  /// Replaces `domain` where it depends on shapes or parameters.
  std::function<Domain(const Plan&)> domain_for;
  /// An input that has one is never given hard values.
  Shaping shaping;
  /// For an optional input: whether these parameters call for it.
  ParamTest present;
  /// The dtype of generated values, if not that of the case.
  std::optional<DType> dtype;
  bool variadic = false;  ///< any number of tensors, named `<name>0`, `<name>1` ...
  bool differentiable = true;
  bool updated = false;           ///< the forward kernel writes it too
  bool only_in_training = false;  ///< of `updated`: in inference it is merely read
  bool shape_only = false;        ///< its values are never read
  bool holds_scores = false;      ///< it goes into a softmax, where models mask parts of it
  /// For an input of which only a part is read: how many elements count as moved.
  std::function<int64_t(const Plan&)> elements_read;

  bool is_written(bool training) const { return updated && (training || !only_in_training); }
};

struct OutputSpec {
  std::string name;
  bool differentiable = true;  ///< differentiable outputs come first
  /// For an output that mainly serves the backward pass: whether the caller gets it too.
  ParamTest visible;
};

/// How far a result may lie from the reference; docs/checking.md gives the formulas.
struct Accuracy {
  enum class Kind : uint8_t {
    exact,        ///< values are moved or selected
    elementwise,  ///< each result comes from a few operations on one element of each input
    summed,       ///< terms are added up, so the error follows the terms and not the result
  };
  Kind kind = Kind::summed;
  double ulps = 64;
  /// Results smaller than this are held to the error allowed at this size. For functions with zeros
  /// that no formula hits exactly.
  double floor = 0;
  /// The terms are products of the operands' elements, so small whole numbers add up without error.
  bool is_linear = false;
  /// In place of `ulps` for float64, where a formula needs more digits than its result has. The
  /// reference has no more either.
  double float64_ulps = 0;

  constexpr Accuracy in_float64(double allowed) const {
    Accuracy wider = *this;
    wider.float64_ulps = allowed;
    return wider;
  }

  static constexpr Accuracy exact() { return {Kind::exact, 0}; }
  static constexpr Accuracy elementwise(double ulps = 4, double floor = 0) {
    return {Kind::elementwise, ulps, floor};
  }
  static constexpr Accuracy summed(double ulps = 64) { return {Kind::summed, ulps}; }
  static constexpr Accuracy linear(double ulps = 64) { return {Kind::summed, ulps, 0, true}; }
};

/// A set of input or output positions. Positions from 63 on share the last bit.
class Positions {
 public:
  constexpr Positions(std::initializer_list<int> positions = {}) {
    for (const int position : positions) bits_ |= uint64_t{1} << position;
  }
  static constexpr Positions all() {
    Positions positions;
    positions.bits_ = ~uint64_t{0};
    return positions;
  }
  constexpr bool contains(size_t position) const {
    return ((bits_ >> (position < 63 ? position : 63)) & 1U) != 0;
  }

 private:
  uint64_t bits_ = 0;
};

/// The values that a backward kernel reads. Only these are kept by autograd, and counted as bytes
/// moved; the others arrive as shapes with null data.
struct Reads {
  Positions inputs;
  Positions outputs;
  bool out_grads = true;
};

/// Checks results that no reference can give: samples, or those whose ties or signs are free.
struct Judge {
  std::string kind;  ///< `distribution` or `invariant`
  /// Gets every operand and result of the pass, floating ones as float64, and throws an `Error`
  /// that says what is wrong. It writes nothing.
  Kernel check;
  /// If set, calls with other parameters are checked by their values.
  ParamTest applies;
};

struct Gradient {
  Kernel kernel;
  Reads reads;
  /// Replaces `reads` where it depends on parameters.
  std::function<Reads(const Params&)> reads_for;
  FlopCount flops;
  Accuracy accuracy;
  /// As `OpDef::terms`, for the input gradients. It may read every operand.
  Kernel terms;
  /// Needed where the reference cannot repeat the forward pass that the gradient builds on.
  Judge judge;
  Kernel gpu_kernel;
};

struct OpDef;
/// What an operator does in the place of two others.
struct Fusion {
  std::string producer;  ///< the first of the two, whose inputs and parameters it takes
  /// The further parameters with which it also does the work of `consumer`, if it can.
  std::function<std::optional<ParamStrings>(const OpDef& consumer, const Params& params)> absorbs;
};

struct OpDef {
  std::string name;
  std::string category;
  std::string help;
  std::vector<std::string> aliases;
  /// What other frameworks call it. The command line accepts these; the runtime does not.
  std::vector<std::string> familiar_names;
  /// Where it departs from MXNet 1.9.1, and why. The operator reference lists these.
  std::vector<std::string> differences;

  ParamSchema params;
  std::vector<InputSpec> inputs;
  std::vector<OutputSpec> outputs = {{"output"}};
  /// The parameter that counts the variadic input. Callers may leave it out.
  std::string count_param;
  /// For inputs that come in repeated groups: which of `inputs` stands at each position.
  std::function<std::vector<size_t>(const Params&)> input_layout;
  bool output_per_input = false;
  /// The number of outputs, hidden ones included, where parameters decide it. They are the first of
  /// `outputs`, whose last is repeated as needed.
  std::function<size_t(const Params&)> output_count;
  /// What symbols call the operand at a position, where parameters decide it.
  std::function<std::string(const Params&, size_t)> name_input;
  std::function<std::string(const Params&, size_t)> name_output;
  /// The input whose dtype is the call's, and which inputs of unknown dtype follow.
  size_t leading_input = 0;
  /// A parameter that also names the call's dtype. Generated cases set it.
  std::string dtype_param;
  DTypeSet dtypes = kFloats;  ///< of the call
  /// Otherwise a call with a float8 operand or result is refused.
  bool holds_float8 = false;
  std::function<void(Inference&)> infer;

  Kernel kernel;
  Kernel gpu_kernel;  ///< attached when the CUDA module loads
  bool on_gpu = false;
  /// An output may be the same array as an input. Other operators then go through a temporary.
  bool in_place = false;
  bool is_random = false;  ///< its calls get `Call::random`, and are never merged or folded
  /// It calls outside code: it runs on an engine thread, and is never merged or folded.
  bool is_foreign = false;
  Fusion fusion;
  /// Kernels for particular storage types.
  std::vector<std::shared_ptr<const SparseForm>> sparse_forms;
  Gradient gradient;
  /// For `_backward_<op>`: that operator.
  const OpDef* forward = nullptr;

  std::string shape_class = "matrix";
  FlopCount flops;
  Accuracy accuracy;
  /// For a `summed` accuracy: a float64 kernel that writes, in place of each result, the total size
  /// of the terms behind it. Without one the operator itself is run on absolute values, which
  /// serves only if it subtracts nothing of its own.
  Kernel terms;
  Judge judge;  ///< replaces the comparison with the reference
  /// The inputs whose first axis is a batch of independent rows, which is then the first axis of
  /// every output too. It lets a costly reference be computed for a sample of the rows.
  std::function<Positions(const Plan&)> batched;

  bool has_gradient() const { return static_cast<bool>(gradient.kernel); }
};

/// Builds an `OpDef`; docs/adding-an-operator.md walks through one.
class Op {
 public:
  Op(std::string name, std::string category, std::string help);
  /// Starts from another operator's declaration, without its names.
  Op(std::string name, std::string category, std::string help, OpDef like);

  Op& alias(std::string name);
  Op& familiar(std::string name);
  Op& differs(std::string sentence);

  template <class P>
  Op& params() {
    def_.params = ParamSchema::of<P>();
    return *this;
  }
  /// Overrides the timed values of a parameter that several operators share.
  Op& timed(std::string_view param, std::vector<std::string> values);
  Op& input(InputSpec input);
  /// Sets the domain of every input declared so far, or of one.
  Op& domain(Domain domain);
  Op& domain(size_t input, Domain domain);
  Op& outputs(std::vector<OutputSpec> outputs);
  Op& counted_by(std::string param);
  Op& input_layout(std::function<std::vector<size_t>(const Params&)> layout);
  Op& output_per_input();
  Op& output_count(std::function<size_t(const Params&)> count);
  Op& led_by(size_t input);
  Op& dtype_param(std::string param);
  Op& dtypes(DTypeSet dtypes);
  Op& holds_float8();
  /// For an operator that only moves or converts values: the call's dtype may be any, float8 too.
  Op& stores_any_dtype() { return dtypes(kStorable).holds_float8(); }
  Op& infer(std::function<void(Inference&)> infer);

  Op& kernel(Kernel kernel);
  Op& on_gpu();
  Op& in_place();
  Op& random();
  Op& gradient(Gradient gradient);

  Op& shape_class(std::string name);
  Op& flops(FlopCount count);
  /// Of this input, only the elements that end up in the first output are read.
  Op& picks_from(size_t input);
  Op& accuracy(Accuracy forward);
  Op& accuracy(Accuracy forward, Accuracy backward);
  Op& terms(Kernel kernel);
  Op& judge(Judge judge);
  Op& batched(Positions inputs);
  Op& batched_if(std::function<Positions(const Plan&)> inputs);

  OpDef& def() { return def_; }

 private:
  OpDef def_;
};

/// `count` operations for each element of the first output, or of the first input.
FlopCount flops_per_output(double count);
FlopCount flops_per_input(double count);

}  // namespace opperf
