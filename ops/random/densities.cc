#include "ops/random/densities.h"

#include <numeric>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/common/plain_groups.h"
#include "ops/common/simd.h"
#include "ops/common/widen.h"
#include "runtime/registry.h"

namespace opperf::rng {
namespace {

using density::Slopes;

template <template <class> class Formula, class T>
Formula<T> bind_formula(const T& x, const T& a, const T& b) {
  if constexpr (std::is_base_of_v<density::HalfLine<T>, Formula<T>>) {
    return {{x, a, b}};
  } else {
    return {x, a, b};
  }
}

template <template <class> class Formula, class T>
T value_of(const T& x, const T& a, const T& b, bool is_log) {
  const Formula<T> f = bind_formula<Formula>(x, a, b);
  const T inside = is_log ? f.log_density() : exp(f.log_density());
  return select(f.is_valid(), select(f.is_outside(), is_log ? -HUGE_VAL : 0.0, inside), NAN);
}

/// The density is computed again, since a rounded output would cost the sums their precision.
template <template <class> class Formula, class T>
Slopes<T> gradients_of(const T& x, const T& a, const T& b, const T& head, bool is_log) {
  const Formula<T> f = bind_formula<Formula>(x, a, b);
  const T inside = is_log ? head * 1.0 : head * exp(f.log_density());
  const T weight = select(f.is_valid(), select(f.is_outside(), 0.0, inside), NAN);
  const Slopes<T> slopes = f.slopes();
  return {vanishing_product(weight, slopes[0]), vanishing_product(weight, slopes[1]),
          vanishing_product(weight, slopes[2])};
}

template <class T>
struct Functions {
  T (*value)(const T& x, const T& a, const T& b, bool is_log);
  Slopes<T> (*gradients)(const T& x, const T& a, const T& b, const T& head, bool is_log);
};

void run_plain(Call& call, const Functions<double>& functions) {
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

/// Cuts the samples into columns: pieces of one row, or several short rows.
struct Tiling {
  int64_t rows;
  int64_t run;
  int64_t rows_per_tile = std::max<int64_t>(Column::kRoom / run, 1);
  int64_t pieces = ceil_div(run, Column::kRoom);  ///< of a row

  int64_t tiles() const { return ceil_div(rows, rows_per_tile) * pieces; }
};

/// `sums` gets the gradient of each parameter from each piece of each row.
void run_tile(const Call& call, const Functions<Column>& functions, const Tiling& tiling,
              int64_t tile, double* sums) {
  const bool is_log = call.params<DensityParams>().is_log;
  const int64_t row = tile / tiling.pieces * tiling.rows_per_tile;
  const int64_t piece = tile % tiling.pieces;
  const int64_t rows = std::min(tiling.rows_per_tile, tiling.rows - row);
  const int64_t width = std::min(Column::kRoom, tiling.run - piece * Column::kRoom);
  const int64_t first = row * tiling.run + piece * Column::kRoom;
  const int64_t count = rows * width;
  const Column x(call.in[0], first, count);
  const Column a(call.in[1], row, rows, width);
  const Column b(call.in.back(), row, rows, width);
  if (!call.is_backward) return functions.value(x, a, b, is_log).write(call.out[0], first, count);
  const Slopes<Column> terms =
      functions.gradients(x, a, b, Column(call.out_grad[0], first, count), is_log);
  if (call.in_grad[0]) terms[0].write(call.in_grad[0], first, count);
  for (int64_t input = 1; input < std::ssize(call.in); ++input) {
    double* own = sums + ((input - 1) * tiling.rows + row) * tiling.pieces + piece;
    for (int64_t i = 0; i < rows; ++i)
      own[i] = width == 1 ? terms[input][i] : terms[input].sum(i * width, (i + 1) * width);
  }
}

bool run_tuned(Call& call, const Functions<Column>& functions) {
  if (call.in[0].size() == 0) return false;
  const Tiling tiling{call.in[1].size(), call.in[0].size() / call.in[1].size()};
  const int64_t parameters = call.is_backward ? std::ssize(call.in) - 1 : 0;
  auto* sums = call.scratch<double>(parameters * tiling.rows * tiling.pieces);
  parallel_for(tiling.tiles(), grain_for(8 * Column::kRoom), [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) run_tile(call, functions, tiling, tile, sums);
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
      run_plain(call, {value_of<Formula, double>, gradients_of<Formula, double>});
    },
    [](Call& call) {
      return run_tuned(call, {value_of<Formula, Column>, gradients_of<Formula, Column>});
    }};

void infer(Inference& x) {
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
  op.infer(infer).kernel(cpu_kernel(kernels)).flops(flops_per_output(flops));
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
      // A logarithm that is nearly 0 is the difference of larger terms.
      .accuracy(Accuracy::elementwise(8, 1e-5))
      .gradient({.reads = {.inputs = Positions::all()}, .accuracy = Accuracy::summed(8)});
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
      "normal", "a normal distribution", kKernels<density::Normal>, 6, Domain::normal(),
      {{"mu", "The mean.", Domain::unit()}, {"sigma", "The standard deviation.", kModerate}}));
  registry.add(scalar_density("exponential", "an exponential distribution",
                              kKernels<density::Exponential>, 3, Domain::uniform(0.05, 3),
                              {{"lam", "The rate.", kModerate}}));
  registry.add(scalar_density(
      "gamma", "a gamma distribution", kKernels<density::Gamma>, 6, Domain::uniform(0.1, 5),
      {{"alpha", "The shape.", kModerate},
       {"beta", "The rate; the samplers' beta is its inverse.", Domain::uniform(0.5, 2)}}));
  registry.add(scalar_density("poisson", "a Poisson distribution", kKernels<density::Poisson>, 6,
                              kCounts, {{"lam", "The mean.", Domain::uniform(2, 15)}}));
  registry.add(scalar_density("negative_binomial", "a negative binomial distribution",
                              kKernels<density::NegativeBinomial>, 9, kCounts,
                              {{"k", "The number of successes.", Domain::uniform(1, 10)},
                               {"p", "The probability of a success.", Domain::uniform(0.2, 0.8)}}));
  registry.add(
      scalar_density("generalized_negative_binomial",
                     "the negative binomial distribution with mean mu and variance mu + alpha mu^2",
                     kKernels<density::GeneralizedNegativeBinomial>, 9, kCounts,
                     {{"mu", "The mean.", Domain::uniform(2, 15)},
                      {"alpha", "The dispersion.", Domain::uniform(0.1, 2)}}));
}

}  // namespace opperf::rng
