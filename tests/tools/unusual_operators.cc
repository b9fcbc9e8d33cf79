// Operators with every unusual kind of declaration, for the tests of the harness.
#include <cmath>

#include "runtime/convert.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

double get(const Tensor& tensor, int64_t index) {
  double value = 0;
  convert(tensor.as<char>() + index * size_of(tensor.dtype), tensor.dtype, &value, DType::float64,
          1);
  return value;
}

template <class Value>
void write(const Tensor& tensor, const Value& value_at) {
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double value = value_at(i);
    convert(&value, DType::float64, tensor.as<char>() + i * size_of(tensor.dtype), tensor.dtype, 1);
  }
}

struct CoinParams {
  std::optional<Tuple> shape;
  std::optional<DType> dtype;
  bool judged = false;
  bool bent = false;
  std::string label;
  OpenTuple bounds;
  Reals rates;

  static void describe(Fields<CoinParams>& f) {
    f.add("shape", &CoinParams::shape, "Of the result.");
    f.add("dtype", &CoinParams::dtype, "Of the result.");
    f.add("judged", &CoinParams::judged, "Check the distribution, not the values.");
    f.add("bent", &CoinParams::bent, "The tuned kernel always gives 1.");
    f.add("label", &CoinParams::label, "Unused.");
    f.add("bounds", &CoinParams::bounds, "Unused.");
    f.add("rates", &CoinParams::rates, "Unused.");
  }
};

Op coins() {
  return Op("coins", "test", "Zeros and ones.")
      .params<CoinParams>()
      .dtype_param("dtype")
      .dtypes({DType::int32, DType::int64})
      .infer([](Inference& x) {
        x.generate(x.params<CoinParams>().shape, x.params<CoinParams>().dtype, "", DType::int32);
      })
      .random()
      .kernel([](Call& call) {
        const bool bent = call.params<CoinParams>().bent && !call.is_reference;
        write(call.out[0], [&](int64_t i) { return bent ? 1 : call.random.block(i)[0] % 2; });
      })
      .accuracy(Accuracy::exact())
      .judge({"distribution",
              [](Call& call) {
                double share = 0;
                for (int64_t i = 0; i < call.out[0].size(); ++i)
                  share += get(call.out[0], i) / static_cast<double>(call.out[0].size());
                if (std::abs(share - 0.5) > 0.25) fail("the coin is bent");
              },
              [](const Params& params) { return params.as<CoinParams>().judged; }});
}

struct WipeParams {
  int64_t pairs = 1;

  static void describe(Fields<WipeParams>& f) {
    f.add("pairs", &WipeParams::pairs, "How many.").at_least(1).at_most(100);
  }
};

Op overwrite() {
  return Op("overwrite", "test", "Copies each source to its target.")
      .params<WipeParams>()
      .input({.name = "target", .variadic = true, .updated = true})
      .input({.name = "source", .variadic = true})
      .counted_by("pairs")
      .input_layout([](const Params& params) {
        std::vector<size_t> layout(2 * params.as<WipeParams>().pairs);
        for (size_t i = 0; i < layout.size(); ++i) layout[i] = i % 2;
        return layout;
      })
      .outputs({})
      .infer([](Inference& x) {
        for (size_t i = 0; i < x.input_count(); i += 2) {
          x.suggest(i, x.shape(0));
          x.expect(i + 1, x.shape(i));
        }
      })
      .kernel([](Call& call) {
        for (size_t i = 0; i < call.in.size(); i += 2)
          write(call.in[i], [&](int64_t j) { return get(call.in[i + 1], j); });
      })
      .accuracy(Accuracy::exact());
}

struct LookupParams {
  bool same_dtype = false;
  bool flipped = false;

  static void describe(Fields<LookupParams>& f) {
    f.add("same_dtype", &LookupParams::same_dtype, "The indices must have the table's dtype.");
    f.add("flipped", &LookupParams::flipped, "The gradient has the wrong sign.");
  }
};

Op lookup() {
  const Shaping negative{"negative", [](const Plan& /*plan*/, std::span<double> values) {
                           for (double& value : values) value = -std::abs(value) - 1;
                         }};
  return Op("lookup", "test", "Picks from a table of negative values; the gradient is all ones.")
      .params<LookupParams>()
      .input({.name = "index",
              .domain_for = [](const Plan& p) { return Domain::indices(0, p.in[1].size() - 1); },
              .differentiable = false})
      .input({.name = "table", .shaping = negative})
      .led_by(1)
      .infer([](Inference& x) {
        if (x.params<LookupParams>().same_dtype) x.expect_dtype(0, x.dtype());
        x.output(x.shape(0));
      })
      .kernel([](Call& call) {
        write(call.out[0], [&](int64_t i) {
          const double index = get(call.in[0], i);
          if (!(index < static_cast<double>(call.in[1].size()))) fail(index, " is out of range");
          const double value = get(call.in[1], static_cast<int64_t>(index));
          if (!(value < 0)) fail(value, " is not negative");
          return value;
        });
      })
      .gradient({.kernel =
                     [](Call& call) {
                       const double value = call.params<LookupParams>().flipped ? -1 : 1;
                       write(call.in_grad[1], [&](int64_t) { return value; });
                     },
                 .judge = {"invariant",
                           [](Call& call) {
                             if (call.in[1].as<double>()[0] * call.in_grad[1].as<double>()[0] > 0)
                               fail("the gradient is flipped");
                           }}})
      .accuracy(Accuracy::exact());
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(coins());
  registry.add(overwrite());
  registry.add(lookup());
  registry.add(Op("careless_root", "test", "A square root without a domain.")
                   .input({.name = "data"})
                   .infer(infer_same)
                   .kernel([](Call& call) {
                     write(call.out[0], [&](int64_t i) { return std::sqrt(get(call.in[0], i)); });
                   })
                   .accuracy(Accuracy::elementwise()));
}

}  // namespace opperf
