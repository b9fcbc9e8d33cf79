#include "ops/cuda/blas.h"

#include <cublas_v2.h>

#include <map>

#include "ops/cuda/tensors.h"

namespace opperf::gpu {
namespace {

/// What NVIDIA recommends for Hopper. With a workspace of its own, cuBLAS allocates nothing later.
constexpr size_t kWorkspaceBytes = 32 << 20;

struct BlasHandle {
  cublasHandle_t handle = nullptr;
  void* workspace = nullptr;
  cudaStream_t stream = nullptr;
};

cudaDataType type_of(DType dtype) {
  if (dtype == DType::float16) return CUDA_R_16F;
  if (dtype == DType::bfloat16) return CUDA_R_16BF;
  if (dtype == DType::float64) return CUDA_R_64F;
  if (dtype != DType::float32) fail_on_dtype(dtype);
  return CUDA_R_32F;
}

[[maybe_unused]] const bool kBlasVersionAdded = add_library("cublas", [] {
  std::vector<int> parts;
  for (const libraryPropertyType part : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL})
    Cublas::check(cublasGetProperty(part, &parts.emplace_back()), "tell its version");
  return join(parts, ".");
});

}  // namespace

void Cublas::check(int status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail("cuBLAS could not ", action, ": ",
       cublasGetStatusString(static_cast<cublasStatus_t>(status)));
}

Cublas::Cublas(cudaStream_t stream) {
  static std::map<int, BlasHandle> handles;
  BlasHandle& own = handles[current_device()];
  if (own.workspace == nullptr)
    gpu::check(cudaMalloc(&own.workspace, kWorkspaceBytes), "allocate cuBLAS's workspace");
  if (own.handle == nullptr) {
    check(cublasCreate(&own.handle), "start");
    // Otherwise partial sums of 16-bit products may be rounded to 16 bits.
    check(cublasSetMathMode(own.handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
          "set its precision");
  }
  if (own.stream != stream) {
    // Setting the stream resets the workspace.
    check(cublasSetStream(own.handle, stream), "take the stream");
    check(cublasSetWorkspace(own.handle, own.workspace, kWorkspaceBytes), "take its workspace");
    own.stream = stream;
  }
  handle_ = own.handle;
}

int library_size(int64_t size) {
  if (size > INT32_MAX)
    fail<Unsupported>("a size of ", size, " is more than NVIDIA's libraries take");
  return static_cast<int>(size);
}

const char* gemm(cudaStream_t stream, const Product& p, const Matrices& a, const Matrices& b,
                 const Matrices& c, double alpha, double beta) {
  const bool is_wide = a.dtype == DType::float64;
  const bool is_tf32 = a.dtype == DType::float32 && allows_tf32();
  const char* name = is_tf32 ? "cublas:tf32" : "cublas";
  if (p.batch == 0 || p.m == 0 || p.n == 0) return name;
  const std::array narrow = {static_cast<float>(alpha), static_cast<float>(beta)};
  const auto pitch = [](const Matrices& m) { return library_size(std::max<int64_t>(m.pitch, 1)); };
  // cuBLAS reads each matrix as its transpose, and the transpose of a b is b' a'.
  Cublas::check(cublasGemmStridedBatchedEx(
                    Cublas(stream), p.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N,
                    p.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N, library_size(p.n), library_size(p.m),
                    library_size(p.k), is_wide ? static_cast<const void*>(&alpha) : &narrow[0],
                    b.data, type_of(b.dtype), pitch(b), b.stride, a.data, type_of(a.dtype),
                    pitch(a), a.stride, is_wide ? static_cast<const void*>(&beta) : &narrow[1],
                    c.data, type_of(c.dtype), pitch(c), c.stride, library_size(p.batch),
                    is_wide   ? CUBLAS_COMPUTE_64F
                    : is_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                              : CUBLAS_COMPUTE_32F,
                    CUBLAS_GEMM_DEFAULT),
                "multiply matrices");
  return name;
}

void multiply(Call& call, const Product& p, const Tensor& a, const Tensor& b, const Tensor& c,
              const Tensor& bias) {
  if (!c) return;
  const Tensor rows{{{p.batch * p.m, p.n}, c.dtype}, c.data};
  if (bias) copy(call, {{{p.n}, bias.dtype}, bias.data}, rows);
  if (p.k == 0) return bias ? void() : zero(call, rows);
  call.impl = gemm(stream_of(call), p, {a.data, a.dtype, p.transpose_a ? p.m : p.k, p.m * p.k},
                   {b.data, b.dtype, p.transpose_b ? p.k : p.n, p.k * p.n},
                   {c.data, c.dtype, p.n, p.m * p.n}, 1, bias ? 1 : 0);
}

void multiply_backward(Call& call, const Product& p) {
  const Tensor& a = call.in[0];
  const Tensor& b = call.in[1];
  const Tensor& g = call.out_grad[0];
  // A transposed factor's gradient is the transpose of the plain one's.
  if (p.transpose_a) {
    gpu::multiply(call, {p.batch, p.k, p.m, p.n, p.transpose_b, true}, b, g, call.in_grad[0]);
  } else {
    gpu::multiply(call, {p.batch, p.m, p.k, p.n, false, !p.transpose_b}, g, b, call.in_grad[0]);
  }
  if (p.transpose_b) {
    gpu::multiply(call, {p.batch, p.n, p.k, p.m, true, p.transpose_a}, g, a, call.in_grad[1]);
  } else {
    gpu::multiply(call, {p.batch, p.k, p.n, p.m, !p.transpose_a, false}, a, g, call.in_grad[1]);
  }
}

}  // namespace opperf::gpu
