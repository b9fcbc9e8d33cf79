// ggml's products with Q8_0 and Q4_0 weights, as a plug-in that lays out its weights untimed:
//
//   c++ -O3 -shared -fPIC -Iinclude -I$GGML/include examples/ggml_plugin.cc -o ggml.so
//       -L$GGML/lib -Wl,-rpath,$GGML/lib -lggml-cpu -lggml-base
//   opperf run --suite llm-decode-int4 --cache model --provider native --provider ./ggml.so
//
// ggml rounds the input to 8 bits, so its results are close enough for bfloat16 alone.
#include <ggml-alloc.h>
#include <ggml-cpp.h>
#include <ggml-cpu.h>
#include <opperf/plugin.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

namespace {

constexpr int64_t kBlock = 32;

template <size_t kBytes>
struct Block {
  ggml_fp16_t scale;
  std::array<uint8_t, kBytes> codes;
};

/// A graph of one product. As in llama.cpp, the weight goes into the first kind of buffer whose
/// kernels take it, and those interleave its rows.
class Product {
 public:
  Product(ggml_type type, int64_t m, int64_t n, int64_t k, int threads)
      : weights_(ggml_init({ggml_tensor_overhead(), nullptr, true})),
        others_(ggml_init({2 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true})),
        weight_(ggml_new_tensor_2d(weights_.get(), type, k, n)),
        input_(ggml_new_tensor_2d(others_.get(), GGML_TYPE_F32, k, m)),
        output_(ggml_mul_mat(others_.get(), weight_, input_)),
        graph_(ggml_new_graph(others_.get())) {
    ggml_build_forward_expand(graph_, output_);
    weight_buffer_.reset(ggml_backend_alloc_ctx_tensors_from_buft(weights_.get(), buffer_type()));
    other_buffer_.reset(
        ggml_backend_alloc_ctx_tensors_from_buft(others_.get(), ggml_backend_cpu_buffer_type()));
    plan_ = ggml_graph_plan(graph_, threads, nullptr);
    work_.resize(plan_.work_size);
    plan_.work_data = work_.data();
  }

  void set_weight(const void* blocks) {
    ggml_backend_tensor_set(weight_, blocks, 0, ggml_nbytes(weight_));
  }
  const char* layout() const { return ggml_backend_buffer_name(weight_buffer_.get()); }

  bool run(const DLTensor* input, const DLTensor* output) {
    ggml_cpu_bf16_to_fp32(static_cast<const ggml_bf16_t*>(input->data),
                          static_cast<float*>(input_->data), ggml_nelements(input_));
    if (ggml_graph_compute(graph_, &plan_) != GGML_STATUS_SUCCESS) return false;
    ggml_cpu_fp32_to_bf16(static_cast<const float*>(output_->data),
                          static_cast<ggml_bf16_t*>(output->data), ggml_nelements(output_));
    return true;
  }

 private:
  ggml_backend_buffer_type_t buffer_type() {
    ggml_backend_reg_t cpu = ggml_backend_cpu_reg();
    ggml_backend_dev_t device = ggml_backend_reg_dev_get(cpu, 0);
    const auto extras = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
        ggml_backend_reg_get_proc_address(cpu, "ggml_backend_dev_get_extra_bufts"));
    for (ggml_backend_buffer_type_t* type = extras(device); *type != nullptr; ++type) {
      const ggml_backend_buffer_ptr empty(ggml_backend_buft_alloc_buffer(*type, 0));
      weight_->buffer = empty.get();
      const bool takes_it = ggml_backend_dev_supports_op(device, output_);
      weight_->buffer = nullptr;
      if (takes_it) return *type;
    }
    return ggml_backend_cpu_buffer_type();
  }

  ggml_context_ptr weights_;
  ggml_context_ptr others_;
  ggml_tensor* weight_;
  ggml_tensor* input_;
  ggml_tensor* output_;
  ggml_cgraph* graph_;
  ggml_backend_buffer_ptr weight_buffer_;
  ggml_backend_buffer_ptr other_buffer_;
  ggml_cplan plan_{};
  std::vector<uint8_t> work_;
};

/// A case has several sets of tensors, so each weight's address has its own product.
std::map<const void*, Product>& products(const void* self) {
  static std::map<const void*, Product> known;
  static uint64_t case_number = 0;
  if (case_number != opperf_context(self)->case_number) known.clear();
  case_number = opperf_context(self)->case_number;
  return known;
}

/// `fill(codes, block)` reorders the codes of one block.
template <size_t kBytes, class Fill>
int prepare(void* self, const OpperfValue* args, ggml_type type, const Fill& fill) {
  const DLTensor* input = opperf_named(self, args, "input");
  const DLTensor* weight = opperf_named(self, args, "weight");
  const DLTensor* scales = opperf_named(self, args, "scales");
  if (opperf_on_gpu(input) || input->dtype.code != kDLBfloat || scales->dtype.code != kDLBfloat ||
      weight->dtype.code > kDLUInt || opperf_named(self, args, "zeros") != nullptr)
    return opperf_unsupported(self, "it takes bfloat16 and integer codes without zeros on the CPU");
  const int64_t n = weight->shape[0];
  const int64_t k = input->shape[input->ndim - 1];
  if (n == 0 || opperf_size(input) == 0 || n * k / opperf_size(scales) % kBlock != 0)
    return opperf_unsupported(self, "a scale must serve a multiple of 32 weights");

  static std::vector<Block<kBytes>> blocks;
  blocks.resize(n * k / kBlock);
  const int64_t per_scale = n * k / kBlock / opperf_size(scales);
  const auto* codes = static_cast<const uint8_t*>(weight->data);
  Block<kBytes>* block = blocks.data();
  for (int64_t i = 0; i < opperf_size(scales); ++i) {
    const ggml_fp16_t scale =
        ggml_fp32_to_fp16(ggml_bf16_to_fp32(static_cast<const ggml_bf16_t*>(scales->data)[i]));
    for (int64_t j = 0; j < per_scale; ++j, ++block, codes += kBytes) {
      block->scale = scale;
      fill(codes, block->codes);
    }
  }
  ggml_cpu_init();
  const auto [place, is_new] = products(self).try_emplace(
      weight->data, type, opperf_size(input) / k, n, k, opperf_context(self)->threads);
  place->second.set_weight(blocks.data());
  return 0;
}

int multiply(void* self, const OpperfValue* args, int32_t count) {
  Product& product = products(self).at(opperf_tensor(args, 1)->data);
  opperf_impl(self, product.layout());
  const bool has_run = product.run(opperf_tensor(args, 0), opperf_tensor(args, count - 1));
  return has_run ? 0 : opperf_error(self, "ggml could not compute its graph");
}

}  // namespace

OPPERF_EXPORT int opperf_weight_int8pack_mm_prepare(void* self, const OpperfValue* args,
                                                    int32_t /*count*/, OpperfValue* /*result*/) {
  return prepare<kBlock>(self, args, GGML_TYPE_Q8_0, [](const uint8_t* codes, auto& to) {
    std::copy_n(codes, kBlock, to.begin());
  });
}

// In a block of Q4_0, byte i holds the codes i and i + 16.
OPPERF_EXPORT int opperf_weight_int4pack_mm_prepare(void* self, const OpperfValue* args,
                                                    int32_t /*count*/, OpperfValue* /*result*/) {
  return prepare<kBlock / 2>(self, args, GGML_TYPE_Q4_0, [](const uint8_t* pairs, auto& to) {
    for (size_t i = 0; i < kBlock / 4; ++i) {
      const unsigned early = pairs[i];
      const unsigned late = pairs[i + kBlock / 4];
      to[2 * i] = static_cast<uint8_t>((early & 15U) | late << 4U);
      to[2 * i + 1] = static_cast<uint8_t>(early >> 4U | (late & 0xf0U));
    }
  });
}

OPPERF_EXPORT int opperf_weight_int8pack_mm(void* self, const OpperfValue* args, int32_t count,
                                            OpperfValue* /*result*/) {
  return multiply(self, args, count);
}

OPPERF_EXPORT int opperf_weight_int4pack_mm(void* self, const OpperfValue* args, int32_t count,
                                            OpperfValue* /*result*/) {
  return multiply(self, args, count);
}
