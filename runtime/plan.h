// An operator bound to its parameters and to the types of its operands.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/error.h"
#include "runtime/operator.h"

namespace opperf {

enum class Pass : uint8_t { forward, backward };

/// The least work that a pass must do: each operand moved once, and the arithmetic of the textbook
/// algorithm, with a function such as exp counted as one operation.
struct Cost {
  int64_t bytes = 0;
  double flops = 0;
};

struct Plan {
  const OpDef* op = nullptr;
  Params params;
  std::vector<TensorType> in;
  std::vector<TensorType> out;  ///< hidden outputs included
  std::vector<const InputSpec*> input_specs;
  /// Where an operator without inputs was asked to put its result.
  std::optional<Device> device;
  /// Null if every operand is dense, or is made so for the call.
  const SparseForm* sparse_form = nullptr;

  /// That of the leading input or, without inputs, of the first output.
  DType dtype() const { return in.empty() ? out[0].dtype : in[op->leading_input].dtype; }
  std::string input_name(size_t input) const;
  std::string output_name(size_t output) const;
  Domain domain(size_t input) const;
  size_t visible_outputs() const;
  /// The number of outputs that take a gradient.
  size_t differentiable_outputs() const;
  /// Whether the backward pass gives this input a gradient.
  bool has_gradient(size_t input) const;
  Reads backward_reads() const;
  Cost cost(Pass pass) const;
};

/// An input as far as it is known. Inference fills in the rest.
struct PartialType {
  std::optional<Shape> shape;
  std::optional<DType> dtype;
  Storage storage = Storage::dense;
  /// Whether `Inference::suggest` may choose the shape, as it may for a generated case.
  bool may_guess = true;
};

/// Parses parameters, filling in the count of a variadic input if it is left out.
Params parse_params(const OpDef& op, const ParamStrings& strings, size_t input_count);
/// The inputs that these parameters call for; a variadic one appears as often as it is counted.
std::vector<const InputSpec*> inputs_of(const OpDef& op, const Params& params, size_t given = 0);
/// The name of `specs[input]`, which is numbered if it is variadic.
std::string input_name(const std::vector<const InputSpec*>& specs, size_t input);

/// The outputs of a call with that many inputs: all of them, and those that the caller gets.
size_t count_outputs(const OpDef& op, const Params& params, size_t input_count);
size_t count_visible_outputs(const OpDef& op, const Params& params, size_t output_count);
/// The name of an output, which is numbered if the last one declared is repeated.
std::string output_name(const OpDef& op, size_t output, size_t output_count);

/// Checks the inputs and infers the outputs. Errors start with the operator's name; a dtype that
/// the operator lacks is `Unsupported`, and a shape that is needed but unknown is `Incomplete`.
/// `result` is what the caller knows of the output of an operator without inputs.
Plan make_plan(const OpDef& op, const Params& params, std::span<const PartialType> inputs,
               const PartialType& result = {});
Plan make_plan(const OpDef& op, const Params& params, std::span<const TensorType> inputs);

/// What an operator's inference function works on. One function both checks the inputs that are
/// known and completes the others, so a benchmark case needs only the leading shape.
class Inference {
 public:
  Inference(Plan& plan, std::span<const PartialType> inputs, const PartialType& result)
      : plan_(plan), inputs_(inputs.begin(), inputs.end()), result_(result) {}

  template <class P>
  const P& params() const {
    return plan_.params.as<P>();
  }
  const Params& params() const { return plan_.params; }
  size_t input_count() const { return inputs_.size(); }
  std::string name(size_t input) const { return plan_.input_name(input); }

  bool knows_shape(size_t input) const { return inputs_.at(input).shape.has_value(); }
  /// Throws if the shape is neither given nor inferred.
  const Shape& shape(size_t input) const;
  /// An input of unknown dtype takes the leading input's.
  DType dtype(size_t input) const;
  DType dtype() const { return dtype(plan_.op->leading_input); }

  /// The input must have this shape, and the leading input's dtype. `given` names the parameters
  /// that the shape follows from, as in `num_filter=64`.
  void expect(size_t input, const Shape& shape, std::string_view given = {});
  /// As `expect`, for the shape alone.
  void expect_shape(size_t input, const Shape& shape, std::string_view given = {});
  void expect_dtype(size_t input, DType dtype);
  /// The shape to use if the input is unknown, where others would be valid too.
  void suggest(size_t input, const Shape& shape);
  void suggest(size_t input, DType dtype);
  void require_rank(size_t input, int least, int most = Shape::kMaxRank) const;

  /// Adds the next output, by default with the leading input's dtype.
  void output(const Shape& shape) { output(shape, dtype()); }
  void output(const Shape& shape, DType dtype);
  /// Adds the output of an operator without inputs, from its `shape`, `dtype` and `ctx` parameters.
  /// What they leave open (None, a size of -1, and without NumPy's shapes also 0 or `()`) is taken
  /// from the array that the caller gave, or that the rest of a graph needs.
  void generate(const std::optional<Tuple>& shape, std::optional<DType> dtype, std::string_view ctx,
                DType fallback = DType::float32);

 private:
  Plan& plan_;
  std::vector<PartialType> inputs_;
  const PartialType& result_;
};

/// Whether this thread reads shapes as NumPy does, where 0 is a size and `()` has one element. As
/// in MXNet, both otherwise mean "unknown" in the C API and in the parameters of `generate`.
bool is_numpy_shape();
enum class NumpyShape : uint8_t { off = 0, on_this_thread = 1, everywhere = 2 };
NumpyShape numpy_shape();
/// Returns the earlier setting.
NumpyShape set_numpy_shape(NumpyShape setting);

/// Inference for operators whose inputs and output all have one shape and dtype.
void infer_same(Inference& inference);

}  // namespace opperf
