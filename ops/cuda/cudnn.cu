#include "ops/cuda/cudnn.h"

#include <array>
#include <map>

namespace opperf::gpu {
namespace {

struct CudnnHandle {
  cudnnHandle_t handle = nullptr;
  cudaStream_t stream = nullptr;
};

[[maybe_unused]] const bool kCudnnVersionAdded = add_library("cudnn", [] {
  const size_t version = cudnnGetVersion();
  return cat(version / 10000, ".", version / 100 % 100, ".", version % 100);
});

}  // namespace

void Cudnn::check(cudnnStatus_t status, const char* action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> cause{};
  cudnnGetLastErrorString(cause.data(), cause.size());
  fail("cuDNN could not ", action, ": ", cudnnGetErrorString(status), cause[0] != 0 ? ": " : "",
       std::string(cause.data()));
}

bool Cudnn::supports(cudnnStatus_t status, const char* action) {
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  check(status, action);
  return true;
}

Cudnn::Cudnn(cudaStream_t stream) {
  static std::map<int, CudnnHandle> handles;
  CudnnHandle& own = handles[current_device()];
  if (own.handle == nullptr) check(cudnnCreate(&own.handle), "start");
  if (own.stream != stream) {
    check(cudnnSetStream(own.handle, stream), "take the stream");
    own.stream = stream;
  }
  handle_ = own.handle;
}

cudnnDataType_t cudnn_type(DType dtype) {
  if (dtype == DType::float16) return CUDNN_DATA_HALF;
  if (dtype == DType::bfloat16) return CUDNN_DATA_BFLOAT16;
  return dtype == DType::float64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

bool fits_cudnn(const Shape& shape) { return shape.size() > 0 && shape.size() <= INT32_MAX; }

TensorDescriptor describe_tensor(DType dtype, const Shape& shape, bool channels_last) {
  if (!fits_cudnn(shape) || shape.rank() > CUDNN_DIM_MAX)
    fail<Unsupported>("cuDNN takes no tensor of shape ", shape);
  std::array<int, CUDNN_DIM_MAX> extents{};
  std::array<int, CUDNN_DIM_MAX> strides{};
  int stride = 1;
  const auto place = [&](int axis) {
    extents[axis] = static_cast<int>(shape[axis]);
    strides[axis] = stride;
    stride *= extents[axis];
  };
  if (channels_last) place(1);
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (axis != 1 || !channels_last) place(axis);
  }
  TensorDescriptor descriptor;
  Cudnn::check(cudnnSetTensorNdDescriptor(descriptor, cudnn_type(dtype), shape.rank(),
                                          extents.data(), strides.data()),
               "describe a tensor");
  return descriptor;
}

cudnnMathType_t cudnn_math(DType dtype) {
  if (is_half(dtype)) return CUDNN_TENSOR_OP_MATH;
  return dtype == DType::float32 && !allows_tf32() ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
}

}  // namespace opperf::gpu
