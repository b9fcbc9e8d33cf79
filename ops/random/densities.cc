#include "ops/random/densities.h"

#include <algorithm>
#include <numeric>

#include "ops/common/operations.h"
#include "ops/common/parallel.h"
#include "ops/common/plain_groups.h"
#include "ops/common/simd.h"
#include "ops/common/widen.h"
#include "ops/random/density_loops.h"
#include "runtime/registry.h"

namespace opperf::rng {
namespace {

constexpr double kFloat64Ulps = 256;

using density::Slopes;

struct Functions {
  double (*value)(const double& x, const double& a, const double& b, bool is_log);
  Slopes<double> (*gradients)(const double& x, const double& a, const double& b, const double& head,
                              bool is_log);
};

void run_plain(Call& call, const Functions& functions) {
  const bool is_log = call.params<DensityParams>().is_log;
  const int64_t rows = call.in[1].size();
  const int64_t run = call.in[0].size() / rows;
  const double* x = call.in[0].as<double>();
  const double* a = call.in[1].as<double>();
  const double* b = call.in.back().as<double>();
  if (!call.is_backward) {
    return parallel_for(rows * run, grain_for(32), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        call.out[0].as<double>()[i] = functions.value(x[i], a[i / run], b[i / run], is_log);
    });
  }
  parallel_for(rows, grain_for(32 * run), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      std::array<CompensatedSum, 2> sums;
      for (int64_t i = row * run; i < (row + 1) * run; ++i) {
        const Slopes<double> terms =
            functions.gradients(x[i], a[row], b[row], call.out_grad[0].as<double>()[i], is_log);
        if (call.in_grad[0]) call.in_grad[0].as<double>()[i] = terms[0];
        sums[0].add(terms[1]);
        sums[1].add(terms[2]);
      }
      for (size_t i = 1; i < call.in.size(); ++i) {
        if (call.in_grad[i]) call.in_grad[i].as<double>()[row] = sums[i - 1].value();
      }
    }
  });
}

constexpr int64_t kRoom = DensityBlock::kRoom;

/// Cuts the samples into blocks: pieces of one row, or several short rows.
struct Tiling {
  /// From this length on, what a row's parameters give is worth computing once.
  static constexpr int64_t kLongRow = 32;

  int64_t rows;
  int64_t run;
  int64_t rows_per_tile = run >= kLongRow ? 1 : kRoom / run;
  int64_t pieces = ceil_div(run, kRoom);  ///< of a row

  int64_t tiles() const { return ceil_div(rows, rows_per_tile) * pieces; }
};

using Staged = std::array<float, kRoom>;

/// Each of `count` values `repeats` times, and then the last up to a whole step.
const float* padded(const float* values, int64_t count, int64_t repeats, Staged& room) {
  if (repeats == 1 && count % DensityBlock::kStep == 0) return values;
  if (repeats == 1) std::copy_n(values, count, room.data());
  for (int64_t i = 0; i < count && repeats > 1; ++i)
    std::fill_n(&room[i * repeats], repeats, values[i]);
  for (int64_t i = count * repeats; i % DensityBlock::kStep != 0; ++i) room[i] = values[count - 1];
  return room.data();
}

/// `sums` gets the gradient of each parameter from each piece of each row.
void run_tile(const Call& call, DensityLoop loop, const Tiling& tiling, int64_t tile,
              double* sums) {
  const int64_t row = tile / tiling.pieces * tiling.rows_per_tile;
  const int64_t piece = tile % tiling.pieces;
  const int64_t rows = std::min(tiling.rows_per_tile, tiling.rows - row);
  const int64_t width = std::min(kRoom, tiling.run - piece * kRoom);
  const int64_t first = row * tiling.run + piece * kRoom;
  const int64_t count = rows * width;
  alignas(64) std::array<Staged, 5> staged;
  alignas(64) std::array<std::array<double, kRoom>, 2> terms;
  const auto parameter = [&](const Tensor& tensor, Staged& room) {
    const float* values = tensor.as<float>() + row;
    return rows == 1 ? values : padded(values, rows, width, room);
  };
  const Tensor& result = call.is_backward ? call.in_grad[0] : call.out[0];
  const bool is_direct = result && count % DensityBlock::kStep == 0;
  loop({.count = count,
        .is_one_row = rows == 1,
        .is_log = call.params<DensityParams>().is_log,
        .x = padded(call.in[0].as<float>() + first, count, 1, staged[0]),
        .a = parameter(call.in[1], staged[1]),
        .b = parameter(call.in.back(), staged[2]),
        .head = call.is_backward ? padded(call.out_grad[0].as<float>() + first, count, 1, staged[3])
                                 : nullptr,
        .result = is_direct ? result.as<float>() + first : staged[4].data(),
        .terms = {terms[0].data(), terms[1].data()}});
  if (result && !is_direct) std::copy_n(staged[4].data(), count, result.as<float>() + first);
  for (int64_t input = 1; input < std::ssize(call.in) && call.is_backward; ++input) {
    double* own = sums + ((input - 1) * tiling.rows + row) * tiling.pieces + piece;
    const double* from = terms[input - 1].data();
    const int64_t each = rows == 1 ? 1 : width;
    if (each == 1) std::copy_n(from, rows, own);
    for (int64_t i = 0; i < rows && each > 1; ++i)
      own[i] = std::accumulate(from + i * each, from + (i + 1) * each, 0.0);
  }
}

bool run_tuned(Call& call, DensityLoop loop) {
  if (call.in[0].size() == 0) return false;
  const Tiling tiling{call.in[1].size(), call.in[0].size() / call.in[1].size()};
  const int64_t parameters = call.is_backward ? std::ssize(call.in) - 1 : 0;
  auto* sums = call.scratch<double>(parameters * tiling.rows * tiling.pieces);
  parallel_for(tiling.tiles(), grain_for(8 * std::min(kRoom, tiling.rows_per_tile * tiling.run)),
               [&](int64_t begin, int64_t end) {
                 for (int64_t tile = begin; tile < end; ++tile)
                   run_tile(call, loop, tiling, tile, sums);
               });
  for (int64_t i = 0; i < parameters; ++i) {
    if (!call.in_grad[i + 1]) continue;
    parallel_for(tiling.rows, grain_for(tiling.pieces), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const double* own = sums + (i * tiling.rows + row) * tiling.pieces;
        call.in_grad[i + 1].as<float>()[row] =
            static_cast<float>(std::accumulate(own, own + tiling.pieces, 0.0));
      }
    });
  }
  call.impl = simd::active_name();
  return true;
}

template <template <class> class Formula>
constexpr CpuKernels kKernels = {
    [](Call& call) {
      run_plain(call, {density::value_of<Formula, double>, density::gradients_of<Formula, double>});
    },
    [](Call& call) { return run_tuned(call, density_loop<Formula>()); }};

void infer_density(Inference& x) {
  const Shape& sample = x.shape(0);
  const size_t known = x.knows_shape(1) ? 1 : x.input_count() - 1;
  const int rank = x.knows_shape(known) ? x.shape(known).rank() : std::max(sample.rank() - 1, 1);
  const Shape leading(
      std::span(sample.begin(), static_cast<size_t>(std::min(rank, sample.rank()))));
  for (size_t i = 1; i < x.input_count(); ++i) x.expect(i, leading);
  x.output(sample);
}

struct Argument {
  const char* name;
  const char* help;
  Domain domain;
};

Op scalar_density(const char* law, const char* description, CpuKernels kernels, double flops,
                  Domain samples, std::initializer_list<Argument> parameters) {
  Op op = density_op(law, cat("The density of ", description, " at each sample."));
  op.input({.name = "sample",
            .help = "Its leading axes are those of the parameters.",
            .domain = samples});
  for (const Argument& parameter : parameters) {
    op.input({.name = parameter.name, .help = parameter.help, .domain = parameter.domain});
  }
  op.infer(infer_density).kernel(cpu_kernel(kernels)).flops(flops_per_output(flops));
  op.def().gradient.kernel = cpu_kernel(kernels);
  op.def().gradient.flops = flops_per_output(2 * flops);
  return op;
}

}  // namespace

Op density_op(const std::string& law, const std::string& help) {
  Op op("random_pdf_" + law, "random", help);
  op.alias("_random_pdf_" + law)
      .differs(
          "Outside the support the density is 0, and for parameters outside their range NaN, where "
          "MXNet applies the formula regardless.")
      .params<DensityParams>()
      .on_gpu()
      // A logarithm that is nearly 0 is the difference of larger terms.
      // In float64 the reference shares that loss, which reaches tens of ulps.
      .accuracy(Accuracy::elementwise(8, 1e-5).in_float64(kFloat64Ulps))
      .gradient({.reads = {.inputs = Positions::all()},
                 .accuracy = Accuracy::summed(8).in_float64(kFloat64Ulps)});
  return op;
}

OPPERF_OPERATORS(registry) {
  constexpr Domain kCounts = Domain::indices(0, 20);
  constexpr Domain kModerate = Domain::uniform(0.5, 4);
  registry.add(scalar_density("uniform", "a uniform distribution", kKernels<density::Uniform>, 2,
                              Domain::unit(),
                              {{"low", "The lower bound.", Domain::uniform(-3, -1)},
                               {"high", "The upper bound.", Domain::uniform(1, 3)}}));
  registry.add(scalar_density(
      "normal", "a normal distribution", kKernels<density::Normal>, 5 + kFunctionFlops,
      Domain::normal(),
      {{"mu", "The mean.", Domain::unit()}, {"sigma", "The standard deviation.", kModerate}}));
  registry.add(scalar_density("exponential", "an exponential distribution",
                              kKernels<density::Exponential>, 2 + kFunctionFlops,
                              Domain::uniform(0.05, 3), {{"lam", "The rate.", kModerate}}));
  registry.add(scalar_density(
      "gamma", "a gamma distribution", kKernels<density::Gamma>, 4 + 2 * kFunctionFlops,
      Domain::uniform(0.1, 5),
      {{"alpha", "The shape.", kModerate},
       {"beta", "The rate; the samplers' beta is its inverse.", Domain::uniform(0.5, 2)}}));
  registry.add(scalar_density("poisson", "a Poisson distribution", kKernels<density::Poisson>,
                              4 + 3 * kFunctionFlops, kCounts,
                              {{"lam", "The mean.", Domain::uniform(2, 15)}}));
  registry.add(scalar_density("negative_binomial", "a negative binomial distribution",
                              kKernels<density::NegativeBinomial>, 6 + 5 * kFunctionFlops, kCounts,
                              {{"k", "The number of successes.", Domain::uniform(1, 10)},
                               {"p", "The probability of a success.", Domain::uniform(0.2, 0.8)}}));
  registry.add(scalar_density(
      "generalized_negative_binomial",
      "the negative binomial distribution with mean mu and variance mu + alpha mu^2",
      kKernels<density::GeneralizedNegativeBinomial>, 6 + 5 * kFunctionFlops, kCounts,
      {{"mu", "The mean.", Domain::uniform(2, 15)},
       {"alpha", "The dispersion.", Domain::uniform(0.1, 2)}}));
}

}  // namespace opperf::rng
