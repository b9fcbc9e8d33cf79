#include "bench/machine/probes.h"

#include <algorithm>
#include <cstring>

#include "bench/machine/gpu_probes.h"
#include "ops/common/onednn.h"
#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "runtime/execute.h"
#include "runtime/invoke.h"
#include "runtime/team.h"

namespace opperf::bench {
namespace {

using worker::CaseSpec;
using TimedCall = std::function<void()>;

/// A thread moves at least this much in a call, so that starting the threads costs next to nothing.
constexpr int64_t kLeastStreamed = int64_t{8} << 20;
/// The matrices are this wide, and each thread gets this many rows.
constexpr int64_t kProductSize = 512;

int64_t number(const CaseSpec& spec, size_t position) {
  return std::stoll(spec.params.at(position).second);
}

template <class Body>
void on_every_thread(const Body& body) {
  parallel_parts(thread_count(), thread_count(),
                 [&](int part, int64_t /*begin*/, int64_t /*end*/) { body(part); });
}

TimedCall stream_call(const CaseSpec& spec) {
  const auto pattern = static_cast<Pattern>(number(spec, 0));
  const int64_t share = number(spec, 1);
  const Array memory(TensorType{{share * thread_count()}, DType::uint8});
  const auto block = [memory, share](int thread) {
    return memory.tensor().as<char>() + thread * share;
  };
  // A page lies near the thread that touches it first. Some CPUs skip stores of zeros.
  on_every_thread([&](int thread) { std::memset(block(thread), 1, share); });
  return [=, passes = number(spec, 2)] {
    on_every_thread([&](int thread) { stream(pattern, block(thread), share, passes); });
  };
}

TimedCall multiply_add_call(DType dtype) {
  return [dtype] { on_every_thread([&](int) { multiply_add(dtype == DType::float64); }); };
}

TimedCall product_call(DType dtype) {
  using Type = dnnl::memory::data_type;
  const bool integer = dtype == DType::int8;
  const Type narrow = dtype == DType::float16 ? Type::f16 : Type::bf16;
  const auto matrix = [](int64_t rows, Type type, dnnl::memory::format_tag layout) {
    return onednn::Format({rows, kProductSize}, type, layout);
  };
  const int64_t rows = kProductSize * thread_count();
  const auto plain = dnnl::memory::format_tag::ab;
  try {
    const auto product = onednn::describe<dnnl::matmul>(
        matrix(rows, integer ? Type::u8 : narrow, plain),
        matrix(kProductSize, integer ? Type::s8 : narrow, dnnl::memory::format_tag::any),
        matrix(rows, integer ? Type::s32 : Type::f32, plain));
    if (onednn::is_reference(product)) throw dnnl::error(dnnl_unimplemented, "no tuned kernel");
    std::unordered_map<int, dnnl::memory> operands;
    for (const int id : {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD}) {
      const onednn::Format format = product.query_md(dnnl::query::exec_arg_md, id);
      if (format.get_size() == 0) continue;
      operands[id] = dnnl::memory(format, onednn::engine());
      // These bytes make a normal number in each of the types.
      std::memset(operands[id].get_data_handle(), 0x3c, format.get_size());
    }
    return [operands, primitive = dnnl::matmul(product),
            queue = dnnl::stream(onednn::engine())]() mutable {
      primitive.execute(queue, operands);
      queue.wait();
    };
  } catch (const dnnl::error& error) {
    throw worker::Refusal(worker::Reply::Status::unsupported, error.what());
  }
}

TimedCall empty_call() {
  static Op nothing =
      Op("nothing", "", "").input({"data"}).infer(infer_same).kernel([](Call& /*call*/) {});
  const std::vector<Array> inputs = {Array(TensorType{{1}, DType::float32})};
  return [inputs, plan = plan_call(nothing.def(), inputs)] { execute(plan, inputs); };
}

TimedCall call_for(const CaseSpec& spec) {
  if (spec.op == "stream") return stream_call(spec);
  if (spec.op == "call") return empty_call();
  const DType dtype = parse_dtype(spec.params.at(0).second);
  return spec.op == "product" ? product_call(dtype) : multiply_add_call(dtype);
}

/// It has no tensors that the harness sees.
class ProbeWorkload : public worker::Workload {
 public:
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): std::function frees its target
  explicit ProbeWorkload(const CaseSpec& spec) : call_(call_for(spec)) {}

  worker::Evaluation evaluate(bool /*backward*/) override { return {}; }
  void call(bool /*backward*/) override { call_(); }

 private:
  TimedCall call_;
};

}  // namespace

Probe stream_probe(Pattern pattern, int64_t bytes, int threads) {
  const int64_t share = std::max<int64_t>(bytes / threads / kStreamUnit, 1) * kStreamUnit;
  const int64_t passes = ceil_div(kLeastStreamed, share);
  return {{.op = "stream",
           .params = {{"pattern", to_text(static_cast<int>(pattern))},
                      {"share", to_text(share)},
                      {"passes", to_text(passes)}}},
          static_cast<double>(share * passes * threads)};
}

Probe multiply_add_probe(DType dtype, int threads) {
  return {{.op = "multiply_add", .params = {{"dtype", to_text(dtype)}}},
          static_cast<double>(kMultiplyAddFlops * threads)};
}

Probe product_probe(DType dtype, int threads) {
  return {{.op = "product", .params = {{"dtype", to_text(dtype)}}},
          static_cast<double>(2 * kProductSize * kProductSize * kProductSize * threads)};
}

Probe empty_call_probe() { return {{.op = "call"}, 1, worker::kMostSets}; }

int serve_probes() {
  // OPPERF_SIMD narrows our kernels, but neither the machine nor other libraries.
  simd::set_active(simd::available().back());
  const ExactTeam team;
  return worker::serve({[] { return worker::Description(); },
                        [](const CaseSpec& spec) -> std::unique_ptr<worker::Workload> {
                          if (spec.op == "gpu") return gpu_probe_workload(spec);
                          return std::make_unique<ProbeWorkload>(spec);
                        }});
}

}  // namespace opperf::bench
