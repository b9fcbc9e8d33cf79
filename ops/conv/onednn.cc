#include "ops/common/onednn.h"

#include <algorithm>

#include "ops/common/parallel.h"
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
  Builder(const Convolution& c, int64_t images) : c_(c) {
    const Window& window = c.window;
    for (const WindowAxis& axis : std::span(window.axes).last(window.rank)) {
      stride_.push_back(axis.stride);
      gaps_.push_back(axis.dilate - 1);
      pad_.push_back(axis.pad);
    }
    data_ = tensor({images}, window.channels, &WindowAxis::in);
    output_ = tensor({images}, c.filters, &WindowAxis::out);
    weight_ = tensor(c.groups > 1 ? Dims{c.groups, c.group_filters()} : Dims{c.filters},
                     c.group_channels(), &WindowAxis::kernel);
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
          forward(dnnl::prop_kind::forward_training, choice), kDirect, data_.*choice,
          weight_.*choice, output_.*choice, stride_, gaps_, pad_, pad_);
    };
    program.add(choose(is_matrix_product() || has_few_channels, describe),
                {{DNNL_ARG_DIFF_DST, kOutput, output_.given},
                 {DNNL_ARG_WEIGHTS, kWeight, weight_.given},
                 {DNNL_ARG_DIFF_SRC, kDataGrad, data_.given, true}});
  }

  void add_weight_gradient(Program& program, bool with_bias) const {
    std::vector<Program::Argument> arguments = {
        {DNNL_ARG_DIFF_DST, kOutput, output_.given},
        {DNNL_ARG_SRC, kData, data_.given},
        {DNNL_ARG_DIFF_WEIGHTS, kWeightGrad, weight_.given, true}};
    if (with_bias) arguments.push_back({DNNL_ARG_DIFF_BIAS, kBias, bias_, true});
    program.add(
        onednn::describe_backward<dnnl::convolution_backward_weights>(
            forward(dnnl::prop_kind::forward_training, &Formats::any), kDirect, data_.any,
            weight_.any, with_bias ? bias_ : Format(), output_.any, stride_, gaps_, pad_, pad_),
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
  Formats tensor(Dims dims, int64_t channels, int64_t WindowAxis::*extent) const {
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
    return {onednn::strided(dims, strides), onednn::preferred(dims)};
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
  std::vector<int64_t> signature = {
      images,   window.rank, window.channels_last, window.channels, c.filters,
      c.groups, c.has_bias,  wants_data,           wants_weight,    wants_bias};
  for (const WindowAxis& axis : window.axes) {
    // oneDNN's kernels assume that a window reaches the image, and that positions fit an int.
    if (axis.pad >= axis.span() || std::max(axis.span(), axis.stride) > 1 << 16) return false;
    signature.insert(signature.end(), {axis.in, axis.kernel, axis.stride, axis.dilate, axis.pad});
  }
  const auto build = [&](Program& built) {
    const Builder builder(c, images);
    if (!backward) builder.add_forward(built);
    if (wants_data) builder.add_data_gradient(built);
    if (wants_weight) builder.add_weight_gradient(built, wants_bias);
  };
  const auto program =
      onednn::cached("convolution", std::move(signature), build,
                     images < window.batch ? onednn::Threads::by_slice : onednn::Threads::together);
  if (!program) return false;

  const int64_t slices = window.batch / images;
  const Program::Operand data{call.in[0].data, images * in_size};
  const Program::Operand weight{call.in[1].data};
  if (!backward) {
    const void* bias = c.has_bias ? call.in[2].data : nullptr;
    const int64_t step = images * out_size;
    program->run(call, {data, weight, {call.out[0].data, step}, {bias}}, slices,
                 [&](int64_t slice) {
                   if (epilogue) epilogue(slice * step, step);
                 });
    return true;
  }
  // The gradient of the bias comes only with that of the weight.
  const void* weight_grad = call.in_grad[1].data;
  if (wants_bias && weight_grad == nullptr) weight_grad = call.scratch<float>(weight_size);
  program->run(call,
               {data,
                weight,
                {call.out_grad[0].data, images * out_size},
                {wants_bias ? call.in_grad[2].data : nullptr},
                {call.in_grad[0].data, images * in_size},
                {weight_grad}},
               slices);
  return true;
}

}  // namespace opperf
