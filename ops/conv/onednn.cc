#include "ops/common/onednn.h"

#include <algorithm>
#include <atomic>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/common/widen.h"
#include "ops/conv/convolution.h"

namespace opperf {
namespace {

using onednn::Dims;
using onednn::Format;
using onednn::Program;

/// The floats of input and output that a slice of the batch should have.
constexpr int64_t kSliceSize = int64_t{1} << 17;
/// oneDNN's generated kernels address a tensor with 32-bit byte offsets.
constexpr int64_t kLargeTensor = int64_t{1} << 29;

/// The operands of a program. A gradient has the format of its tensor.
enum Operand : uint8_t { kData, kWeight, kOutput, kBias, kDataGrad, kWeightGrad };

/// Describes the convolution of one slice of the batch.
class Builder {
 public:
  /// `result` is the dtype of the output, or of the data's gradient. That of the weight is float32.
  Builder(const Convolution& c, int64_t images, DType factors, DType result) : c_(c) {
    const Window& window = c.window;
    for (const WindowAxis& axis : std::span(window.axes).last(window.rank)) {
      stride_.push_back(axis.stride);
      gaps_.push_back(axis.dilate - 1);
      pad_.push_back(axis.pad);
    }
    const Dims filters = c.groups > 1 ? Dims{c.groups, c.group_filters()} : Dims{c.filters};
    data_ = tensor({images}, window.channels, &WindowAxis::in, factors);
    data_grad_ = tensor({images}, window.channels, &WindowAxis::in, result);
    output_ = tensor({images}, c.filters, &WindowAxis::out, result);
    output_grad_ = tensor({images}, c.filters, &WindowAxis::out, factors);
    weight_ = tensor(filters, c.group_channels(), &WindowAxis::kernel, factors);
    weight_grad_ = tensor(filters, c.group_channels(), &WindowAxis::kernel, DType::float32);
    if (c.has_bias) bias_ = onednn::strided({c.filters}, {1});
  }

  void add_forward(Program& program) const {
    std::vector<Program::Argument> arguments = {{DNNL_ARG_SRC, kData, data_.given},
                                                {DNNL_ARG_WEIGHTS, kWeight, weight_.given},
                                                {DNNL_ARG_DST, kOutput, output_.given, true}};
    if (c_.has_bias) arguments.push_back({DNNL_ARG_BIAS, kBias, bias_});
    const auto describe = [&](Choice choice) {
      return forward(dnnl::prop_kind::forward_inference, choice);
    };
    program.add(choose(is_matrix_product(), describe), arguments);
  }

  void add_data_gradient(Program& program) const {
    // A preferred format would pad a few channels, such as an image's colours, to a whole vector.
    const bool has_few_channels = is_dense() && c_.window.channels <= 4;
    const auto describe = [&](Choice choice) {
      return onednn::describe_backward<dnnl::convolution_backward_data>(
          forward(dnnl::prop_kind::forward_training, choice), kDirect, data_grad_.*choice,
          weight_.*choice, output_grad_.*choice, stride_, gaps_, pad_, pad_);
    };
    program.add(choose(is_matrix_product() || has_few_channels, describe),
                {{DNNL_ARG_DIFF_DST, kOutput, output_grad_.given},
                 {DNNL_ARG_WEIGHTS, kWeight, weight_.given},
                 {DNNL_ARG_DIFF_SRC, kDataGrad, data_grad_.given, true}});
  }

  void add_weight_gradient(Program& program, bool with_bias) const {
    std::vector<Program::Argument> arguments = {
        {DNNL_ARG_DIFF_DST, kOutput, output_grad_.given},
        {DNNL_ARG_SRC, kData, data_.given},
        {DNNL_ARG_DIFF_WEIGHTS, kWeightGrad, weight_grad_.given, true}};
    if (with_bias) arguments.push_back({DNNL_ARG_DIFF_BIAS, kBias, bias_, true});
    program.add(onednn::describe_backward<dnnl::convolution_backward_weights>(
                    forward(dnnl::prop_kind::forward_training, &Formats::any), kDirect, data_.any,
                    weight_grad_.any, with_bias ? bias_ : Format(), output_grad_.any, stride_,
                    gaps_, pad_, pad_),
                arguments);
  }

 private:
  /// Winograd's algorithm would lose accuracy, and spread NaN to windows that do not hold it.
  static constexpr auto kDirect = dnnl::algorithm::convolution_direct;

  struct Formats {
    Format given;
    Format any;
  };
  using Choice = Format Formats::*;

  /// Keeps the given formats if that is wanted, and this version of oneDNN is fast on them.
  template <class Describe>
  static dnnl::primitive_desc choose(bool wants_given, const Describe& describe) {
    if (wants_given) {
      auto description = describe(&Formats::given);
      if (!onednn::is_reference(description)) return description;
    }
    return describe(&Formats::any);
  }

  bool is_dense() const { return c_.groups == 1 && !c_.window.channels_last; }

  /// Whether each image, as it lies in memory, is one factor of a large matrix product.
  bool is_matrix_product() const {
    const Window& window = c_.window;
    return is_dense() && window.taps() == 1 && window.out_pixels() == window.in_pixels() &&
           window.out_pixels() >= 128;
  }

  /// oneDNN lists the channels before the spatial axes, whatever their order in memory.
  Formats tensor(Dims dims, int64_t channels, int64_t WindowAxis::*extent, DType dtype) const {
    const Window& window = c_.window;
    const size_t channel_axis = dims.size();
    dims.push_back(channels);
    for (const WindowAxis& axis : std::span(window.axes).last(window.rank)) {
      dims.push_back(axis.*extent);
    }
    Dims strides(dims.size(), 1);
    int64_t stride = window.channels_last ? channels : 1;
    for (size_t i = dims.size(); i-- > 0;) {
      if (window.channels_last && i == channel_axis) continue;
      strides[i] = stride;
      stride *= dims[i];
    }
    return {onednn::strided(dims, strides, dtype), onednn::preferred(dims, dtype)};
  }

  dnnl::convolution_forward::primitive_desc forward(dnnl::prop_kind kind, Choice choice) const {
    return onednn::describe<dnnl::convolution_forward>(kind, kDirect, data_.*choice,
                                                       weight_.*choice, bias_, output_.*choice,
                                                       stride_, gaps_, pad_, pad_);
  }

  const Convolution& c_;
  Dims stride_;
  Dims gaps_;
  Dims pad_;
  Formats data_;
  Formats weight_;
  Formats output_;
  Formats data_grad_;
  Formats weight_grad_;
  Formats output_grad_;
  Format bias_;
};

/// A divisor of the batch: few images, so that their reordered copies stay in the cache, but enough
/// to outweigh a pass over the weights. The whole batch if the threads would get uneven shares.
int64_t images_per_slice(int64_t batch, int64_t image_size, int64_t weight_size) {
  const int64_t threads = thread_count();
  const int64_t least = ceil_div(std::max(kSliceSize, 4 * weight_size), image_size);
  for (int64_t images = least; images <= std::min(batch / threads, 16 * least); ++images) {
    const int64_t slices = batch / images;
    if (batch % images == 0 && (slices % threads == 0 || slices >= 8 * threads)) return images;
  }
  return batch;
}

/// For the bits of floats, or of bfloat16.
template <class Bits>
bool are_finite(const void* values, int64_t count) {
  constexpr auto kExponent = static_cast<Bits>(Bits{0xff} << (8 * sizeof(Bits) - 9));
  std::atomic<bool> holds = true;
  parallel_for(count, 4 * kGrain, [&](int64_t begin, int64_t end) {
    Bits top = 0;
    for (const Bits bits : std::span(static_cast<const Bits*>(values) + begin, end - begin))
      top = std::max(top, static_cast<Bits>(bits & kExponent));
    if (top == kExponent) holds = false;
  });
  return holds;
}

}  // namespace

bool convolve_onednn(Call& call, const Convolution& c, const Epilogue& epilogue) {
  const Window& window = c.window;
  const int64_t in_size = window.channels * window.in_pixels();
  const int64_t out_size = c.filters * window.out_pixels();
  const int64_t weight_size = call.in[1].size();
  const int64_t images = images_per_slice(window.batch, in_size + out_size, weight_size);
  if (std::max({images * in_size, images * out_size, weight_size}) >= kLargeTensor) return false;

  const bool backward = call.is_backward;
  const bool wants_data = backward && call.in_grad[0];
  const bool wants_bias = backward && c.has_bias && call.in_grad[2];
  const bool wants_weight = wants_bias || (backward && call.in_grad[1]);
  const DType factors = call.in[1].dtype;
  const DType result = !backward ? call.out[0].dtype : wants_data ? call.in_grad[0].dtype : factors;
  std::vector<int64_t> signature = {images,
                                    window.rank,
                                    window.channels_last,
                                    window.channels,
                                    c.filters,
                                    c.groups,
                                    c.has_bias,
                                    wants_data,
                                    wants_weight,
                                    wants_bias,
                                    static_cast<int>(factors),
                                    static_cast<int>(result)};
  for (const WindowAxis& axis : window.axes) {
    // oneDNN's kernels assume that a window reaches the image, and that positions fit an int.
    if (axis.pad >= axis.span() || std::max(axis.span(), axis.stride) > 1 << 16) return false;
    signature.insert(signature.end(), {axis.in, axis.kernel, axis.stride, axis.dilate, axis.pad});
  }
  const auto build = [&](Program& built) {
    const Builder builder(c, images, factors, result);
    if (!backward) builder.add_forward(built);
    if (wants_data) builder.add_data_gradient(built);
    if (wants_weight) builder.add_weight_gradient(built, wants_bias);
  };
  const auto program =
      onednn::cached("convolution", std::move(signature), build,
                     images < window.batch ? onednn::Threads::by_slice : onednn::Threads::together);
  if (!program) return false;

  const int64_t slices = window.batch / images;
  const Program::Operand data{call.in[0].data, images * in_size * size_of(factors)};
  const Program::Operand weight{call.in[1].data};
  // The bfloat16 kernels multiply a window's neighbours by 0, which spreads NaN beyond it.
  std::atomic<bool> is_sound = true;
  const auto inspect = [&](const Tensor& results, int64_t first, int64_t count) {
    if (factors == DType::float32 || !results) return;
    const auto check = is_half(results.dtype) ? are_finite<int16_t> : are_finite<int32_t>;
    if (!check(results.address(first), count)) is_sound = false;
  };
  if (!backward) {
    const void* bias = c.has_bias ? in_dtype(call, call.in[2], DType::float32).data : nullptr;
    const int64_t step = images * out_size;
    program->run(call, {data, weight, {call.out[0].data, step * size_of(result)}, {bias}}, slices,
                 [&](int64_t slice) {
                   if (epilogue) epilogue(slice * step, step);
                   inspect(call.out[0], slice * step, step);
                 });
    return is_sound;
  }
  const auto as_floats = [&](const Tensor& gradient) {
    const bool serves = gradient && gradient.dtype == DType::float32;
    return serves ? gradient : call.scratch({gradient.shape, DType::float32});
  };
  // The gradient of the bias comes only with that of the weight.
  const std::array sums = {wants_weight ? as_floats({call.in[1], call.in_grad[1].data}) : Tensor(),
                           wants_bias ? as_floats(call.in_grad[2]) : Tensor()};
  program->run(call,
               {data,
                weight,
                {call.out_grad[0].data, images * out_size * size_of(factors)},
                {sums[1].data},
                {call.in_grad[0].data, images * in_size * size_of(result)},
                {sums[0].data}},
               slices, [&](int64_t slice) {
                 inspect(call.in_grad[0], slice * images * in_size, images * in_size);
               });
  inspect(sums[0], 0, weight_size);
  for (size_t i = 1; i < call.in_grad.size(); ++i) {
    if (call.in_grad[i] && sums.at(i - 1).data != call.in_grad[i].data)
      copy_tensor(sums.at(i - 1), call.in_grad[i]);
  }
  return is_sound;
}

}  // namespace opperf
