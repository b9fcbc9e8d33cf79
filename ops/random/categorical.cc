#include "ops/random/categorical.h"

#include <cmath>
#include <cstring>
#include <utility>

#include "ops/common/copy.h"
#include "ops/indexing/indices.h"
#include "ops/random/bits.h"
#include "ops/random/declarations.h"
#include "ops/random/evidence.h"
#include "ops/random/probability.h"
#include "runtime/convert.h"
#include "runtime/registry.h"

namespace opperf::rng {
namespace {

using Sizes = CategoricalSizes;

struct CategoricalParams {
  std::optional<Tuple> shape = Tuple();
  bool get_prob = false;
  DType dtype = DType::int32;

  static void describe(Fields<CategoricalParams>& f) {
    f.add("shape", &CategoricalParams::shape, "The shape of the draws from each row.").at_least(0);
    f.add("get_prob", &CategoricalParams::get_prob,
          "Whether to give the log of each draw's entry in data too.");
    f.add("dtype", &CategoricalParams::dtype, "The dtype of the draws.");
  }
};

void infer_categorical(Inference& x) {
  const auto& params = x.params<CategoricalParams>();
  x.require_rank(0, 1);
  const Shape& data = x.shape(0);
  if (data.back() == 0) fail("data has shape ", data, ", so there is no class to draw");
  if (data.back() - 1 > largest_index(params.dtype)) {
    fail("dtype=", params.dtype, " cannot number the ", data.back(), " classes of data ", data);
  }
  Shape shape = with_draws(Shape(std::span(data.begin(), data.end() - 1)), params.shape);
  if (shape.rank() == 0 && !is_numpy_shape()) shape.push_back(1);
  x.output(shape, params.dtype);
  if (params.get_prob) x.output(shape);
}

void read(const Tensor& tensor, int64_t first, int64_t count, double* values) {
  convert_fast(tensor.as<char>() + first * size_of(tensor.dtype), tensor.dtype, values,
               DType::float64, count);
}

void write(const double* values, const Tensor& tensor, int64_t first, int64_t count) {
  convert_fast(values, DType::float64, tensor.as<char>() + first * size_of(tensor.dtype),
               tensor.dtype, count);
}

/// Returns false if the weights are not a distribution.
bool accumulate(const double* weights, int64_t count, double* sums) {
  double sum = 0;
  bool has_negative = false;
  for (int64_t i = 0; i < count; ++i) {
    has_negative |= weights[i] < 0;
    sums[i] = sum += weights[i];
  }
  return !has_negative && sum > 0 && std::isfinite(sum);
}

/// Draws the elements in [begin, end), with room for two rows. Returns a bad row, or -1.
int64_t draw_part(const Call& call, int64_t begin, int64_t end, double* weights) {
  const Sizes sizes(call);
  const Bits bits(call);
  double* sums = weights + sizes.classes;
  std::array<double, kChunk> indices;
  std::array<double, kChunk> logs;
  const bool gives_logs = call.out.size() > 1;
  int64_t row_end = begin;
  for (int64_t first = begin; first < end; first += kChunk) {
    const int64_t count = std::min(kChunk, end - first);
    const ReadyBlocks<1> blocks(bits, first, count);
    for (int64_t i = 0; i < count; ++i) {
      if (first + i == row_end) {
        const int64_t row = row_end / sizes.run;
        row_end = (row + 1) * sizes.run;
        read(call.in[0], row * sizes.classes, sizes.classes, weights);
        if (!accumulate(weights, sizes.classes, sums)) return row;
      }
      const double target = target_of(blocks.draws(i).unit(), sums[sizes.classes - 1]);
      const int64_t index = find_class(sums, sizes.classes, target);
      indices[i] = static_cast<double>(index);
      if (gives_logs) logs[i] = std::log(weights[index]);
    }
    write(indices.data(), call.out[0], first, count);
    if (gives_logs) write(logs.data(), call.out[1], first, count);
  }
  return -1;
}

void draw_categorical(Call& call) {
  const Sizes sizes(call);
  const int64_t size = call.out[0].size();
  const int parts = part_count(size, grain_for(16 + 4 * call.in[0].size() / size));
  auto* room = call.scratch<double>(2 * sizes.classes * parts);
  std::vector<int64_t> bad_rows(parts);
  parallel_parts(size, parts, [&](int part, int64_t begin, int64_t end) {
    bad_rows[part] = draw_part(call, begin, end, room + 2 * sizes.classes * part);
  });
  for (const int64_t row : bad_rows) {
    if (row < 0) continue;
    fail("sample_multinomial: row ", row,
         " of data needs finite weights, none negative and not all 0");
  }
  call.impl = Bits(call).impl();
}

/// Writes the gradient of one row. `sums` has a zero for each class, and is left so. Returns false
/// for a draw that is no class.
template <class T>
bool row_gradient(const Call& call, const Sizes& sizes, int64_t row, const int64_t* draws,
                  double* sums) {
  const int64_t classes = sizes.classes;
  const int64_t run = sizes.run;
  const T* weights = call.in[0].as<T>() + row * classes;
  const T* heads = call.out_grad[1].as<T>() + row * run;
  T* gradient = call.in_grad[0].as<T>() + row * classes;
  draws += row * run;
  for (int64_t i = 0; i < run; ++i) {
    if (draws[i] == kNoIndex) return false;
    sums[draws[i]] += convert_value<double>(heads[i]);
  }
  std::memset(gradient, 0, classes * sizeof(T));
  for (int64_t i = 0; i < std::min(run, classes); ++i) {
    const int64_t index = run < classes ? draws[i] : i;
    if (const double sum = std::exchange(sums[index], 0); sum != 0)
      gradient[index] = convert_value<T>(sum / convert_value<double>(weights[index]));
  }
  return true;
}

void backward(Call& call) {
  const Sizes sizes(call);
  if (call.out.size() == 1 || sizes.run == 0) {
    call.impl = "memset";
    return zero_tensor(call.in_grad[0]);
  }
  const int parts = part_count(sizes.rows, grain_for(sizes.classes + 4 * sizes.run));
  const int64_t* draws =
      read_indices(call, call.out[0], "the draws", sizes.classes, OutOfRange::skip);
  const int64_t pitch = ceil_div(sizes.classes, 8) * 8;  // no two threads share a cache line
  auto* room = call.scratch<double>(pitch * parts);
  std::vector<int64_t> bad_rows(parts, -1);
  parallel_parts(sizes.rows, parts, [&](int part, int64_t begin, int64_t end) {
    double* sums = room + pitch * part;
    std::fill_n(sums, sizes.classes, 0.0);
    visit_dtype(call.dtype(), [&]<class T>(T) {
      if constexpr (!std::is_integral_v<T>) {
        while (begin < end && row_gradient<T>(call, sizes, begin, draws, sums)) ++begin;
      }
    });
    if (begin < end) bad_rows[part] = begin;
  });
  for (const int64_t row : bad_rows) {
    if (row >= 0)
      fail("sample_multinomial: a draw from row ", row, " is not one of its ", sizes.classes,
           " classes");
  }
  call.impl = call.is_reference ? "plain" : "scatter";
}

void judge_categorical(Call& call) {
  const Sizes sizes(call);
  const double epsilon = std::max(float_limits(call.data_dtype).epsilon, 0x1p-23);
  const Closeness is_close(call.data_dtype);
  std::vector<double> sums(sizes.classes);
  std::vector<double> draws(sizes.run);
  Evidence evidence;
  for (int64_t row = 0; row < sizes.rows && sizes.run > 0; ++row) {
    const double* weights = call.in[0].as<double>() + row * sizes.classes;
    if (!accumulate(weights, sizes.classes, sums.data())) continue;
    read(call.out[0], row * sizes.run, sizes.run, draws.data());
    for (int64_t i = 0; i < sizes.run; ++i) {
      const double x = draws[i];
      const int64_t element = row * sizes.run + i;
      const bool is_class = x >= 0 && x < static_cast<double>(sizes.classes) && x == std::floor(x);
      const double weight = is_class ? weights[static_cast<int64_t>(x)] : 0;
      if (weight == 0)
        fail("element ", element, " of output0 is ", x, ", which its row never gives");
      if (call.out.size() > 1)
        is_close.require("output1", element, call.out[1].as<double>()[element], std::log(weight));
    }
    Cuts cuts;
    for (size_t i = 0; i < cuts.size(); ++i) {
      const int64_t index =
          find_class(sums.data(), sizes.classes, sums.back() * normal_cdf(kCutScores[i]));
      // Other libraries take the row, whose sum is 1 but for rounding, as it is.
      const double chance = sums[index] / sums.back();
      cuts[i] = {static_cast<double>(index), chance - epsilon, std::min(1.0, chance + epsilon)};
    }
    evidence.add(draws, cuts);
  }
  evidence.require_fit("output0", sizes.run);
}

void judge_gradient(Call& call) {
  if (!call.in_grad[0]) return;
  const Sizes sizes(call);
  const double epsilon = std::max(float_limits(call.data_dtype).epsilon, 0x1p-23);
  const Closeness is_close(call.data_dtype);
  std::vector<double> draws(sizes.run);
  for (int64_t row = 0; row < sizes.rows; ++row) {
    std::vector<double> sums(sizes.classes);
    std::vector<double> terms(sizes.classes);
    if (call.out.size() > 1) read(call.out[0], row * sizes.run, sizes.run, draws.data());
    for (int64_t i = 0; i < sizes.run && call.out.size() > 1; ++i) {
      const auto index = static_cast<int64_t>(draws[i]);
      const double term = call.out_grad[1].as<double>()[row * sizes.run + i] /
                          call.in[0].as<double>()[row * sizes.classes + index];
      sums.at(index) += term;
      terms.at(index) += std::abs(term);
    }
    for (int64_t i = 0; i < sizes.classes; ++i) {
      const double actual = call.in_grad[0].as<double>()[row * sizes.classes + i];
      if (std::abs(actual - sums[i]) <= 4 * epsilon * terms[i]) continue;
      is_close.require("the gradient of data", row * sizes.classes + i, actual, sums[i]);
    }
  }
}

Op categorical(const std::string& name, const char* help) {
  Op op(name, "random", help);
  op.alias("_" + name)
      .differs(
          "A row is divided by its sum, and one that is no distribution is an error, where MXNet "
          "may draw past the last class.")
      .params<CategoricalParams>()
      .input({.name = "data",
              .help = "The probabilities of the classes, along the last axis.",
              .domain = Domain::positive(),
              .shaping = rows_that_sum_to_one()})
      .outputs({{.name = "output0"}, {.name = "output1"}})
      .output_count([](const Params& params) -> size_t {
        return params.as<CategoricalParams>().get_prob ? 2 : 1;
      })
      .infer(infer_categorical)
      .kernel(draw_categorical)
      .random()
      .on_gpu()
      .flops([](const Plan& plan) {
        return static_cast<double>(plan.in[0].size()) +
               static_cast<double>(plan.out[0].size()) * std::log2(plan.in[0].shape.back());
      })
      .judge({.kind = "distribution", .check = judge_categorical})
      .gradient({.kernel = backward,
                 .reads_for =
                     [](const Params& params) {
                       return params.as<CategoricalParams>().get_prob
                                  ? Reads{.inputs = {0}, .outputs = {0}}
                                  : Reads{.out_grads = false};
                     },
                 .flops = flops_per_output(2),
                 .judge = {.kind = "invariant", .check = judge_gradient}});
  return op;
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(
      categorical("sample_multinomial", "Draws class numbers from each row of probabilities."));
  registry.add(categorical("sample_categorical", "MXNet 2.0's name for sample_multinomial."));
}

}  // namespace opperf::rng
