#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "ops/common/simd.h"
#include "ops/random/bits.h"
#include "ops/random/probability.h"
#include "runtime/judge.h"
#include "runtime/reference.h"
#include "runtime/registry.h"
#include "tests/support/kernels.h"
#include "tests/support/threads.h"

namespace opperf::test {
namespace {

/// A call of a sampler, by the shapes of its inputs and its parameters.
struct Sampler {
  const char* op;
  std::vector<Shape> shapes;
  std::string params;

  std::vector<Array> inputs() const {
    return shapes.empty() ? std::vector<Array>() : inputs_for(op, shapes, params_of(params));
  }
  PlanPtr plan(const std::vector<Array>& in) const {
    return plan_call(Registry::global().at(op), in, params_of(params));
  }
};

Values draws(const char* op, const std::string& params, const std::vector<Array>& inputs = {}) {
  return run(op, inputs, params_of(params)).values();
}

/// All outputs, hidden ones too, from the device under test.
std::vector<Array> outputs_of(const PlanPtr& plan, const std::vector<Array>& inputs,
                              RunMode mode = {}) {
  const Device device = device_for(*plan->op);
  std::vector<Array> outputs;
  for (const TensorType& type : plan->out) outputs.emplace_back(type, device);
  execute(plan, placed(inputs, device), outputs, mode);
  return placed(outputs, Device::cpu());
}

/// What the judge says about a result, after `spoil` has changed it.
std::string objection(const Sampler& sampler, const std::function<void(Values&)>& spoil = {}) {
  const std::vector<Array> inputs = sampler.inputs();
  const PlanPtr plan = sampler.plan(inputs);
  std::vector<Array> outputs = outputs_of(plan, inputs, {.training = true});
  if (spoil) {
    Values values = outputs[0].values();
    spoil(values);
    outputs[0] = Array::from_values(plan->out[0], values);
  }
  Operands operands;
  for (const Array& input : inputs) operands.in.push_back(input.tensor());
  for (const Array& output : outputs) {
    output.wait();
    operands.out.push_back(output.tensor());
  }
  return find_objection(*plan, Pass::forward, operands, {}).value_or("");
}

class Random : public testing::Test {
  void SetUp() override { seed_random(1); }
};

// From the file kat_vectors of the authors' library, Random123.
TEST_F(Random, PhiloxGivesItsPublishedAnswers) {
  using Block = std::array<uint32_t, 4>;
  EXPECT_EQ(RandomStream().block(0), (Block{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ((RandomStream{UINT64_MAX, UINT64_MAX}.block(UINT64_MAX)),
            (Block{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  const RandomStream digits{0x299f31d0a4093822, 0x0370734413198a2e};
  EXPECT_EQ(digits.block(0x85a308d3243f6a88),
            (Block{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));

  for_each_simd_target([&] {
    constexpr int64_t kFirst = (int64_t{1} << 32) - 37;  // so that the counter carries
    std::array<uint32_t, 400> words{};
    rng::Bits(digits, false).blocks(3, kFirst, 100, words.data());
    for (int64_t i = 0; i < std::ssize(words); ++i) {
      ASSERT_EQ(words[i], digits.block(rng::position_of(3, kFirst + i / 4))[i % 4]) << i;
    }
  });
}

TEST_F(Random, DrawsDependOnNeitherThreadsNorTargetNorPath) {
  // The tolerance covers float32 arithmetic, with or without fused operations.
  const std::vector<std::pair<Sampler, double>> rows = {
      {{"random_uniform", {}, "shape=50021 low=-1 high=3"}, 1e-6},
      {{"random_normal", {}, "shape=50021"}, 5e-5},
      {{"random_exponential", {}, "shape=50021"}, 5e-5},
      {{"random_gamma", {}, "shape=5003 alpha=0.7"}, 0},
      {{"random_poisson", {}, "shape=5003 lam=30"}, 0},
      {{"random_randint", {}, "shape=50021 low=-5 high=60000000"}, 0},
      {{"random_randint", {}, "shape=50021 low=0 high=3000000000 dtype=int64"}, 0},
      {{"sample_normal", {{9001}}, "shape=3"}, 2e-4},
      {{"sample_binomial", {{7}}, "shape=701"}, 0},
      {{"sample_negative_binomial", {{5003}}, ""}, 0},
      {{"sample_multinomial", {{7, 50}}, "shape=1003"}, 0},
      {{"shuffle", {{70001}}, ""}, 0},
      {{"Dropout", {{50021}}, "mode=always"}, 0}};
  for (const auto& row : rows) {
    const Sampler& sampler = row.first;
    SCOPED_TRACE(sampler.op);
    // A GPU shuffles by sorting, which gives another order.
    if (tests_gpu() && std::string_view(sampler.op) == "shuffle") continue;
    const std::vector<Array> inputs = sampler.inputs();
    const PlanPtr plan = sampler.plan(inputs);
    const auto with_threads = [&](int count) {
      const Threads threads(count);
      seed_random(5);
      return outputs_of(plan, inputs)[0].values();
    };
    seed_random(5);
    const Values plain =
        Array::from_values(plan->out[0], Reference(*plan, false).forward(inputs)[0].values())
            .values();
    for_each_simd_target([&] {
      const Values alone = with_threads(1);
      EXPECT_TRUE(near(alone, plain, row.second));
      EXPECT_TRUE(near(with_threads(3), alone, 0));
    });
    EXPECT_FALSE(near(outputs_of(plan, inputs)[0].values(), plain)) << "the next call draws anew";
  }
}

// The expected values are SciPy's.
TEST_F(Random, DistributionFunctionsHoldForTinyAndHugeParameters) {
  const auto beta = [](double a, double b, double x) { return rng::beta_cdf(a, b, x, 1 - x); };
  EXPECT_TRUE(near({rng::gamma_cdf(0.001, 1e-30), rng::gamma_cdf(2.5, 1), rng::gamma_cdf(2.5, 6),
                    rng::gamma_cdf(9000, 9100), rng::gamma_cdf(10001, 10001),
                    rng::gamma_cdf(20000, 19850), rng::gamma_cdf(1e+12, 1.000001e+12)},
                   {0.9337923777, 0.1508549639, 0.9652122195, 0.8539953572, 0.5013297419,
                    0.1443529078, 0.8413447461},
                   rng::kCdfError));
  EXPECT_TRUE(
      near({beta(0.1, 3, 1e-05), beta(30, 4, 0.9), beta(5000, 9000, 0.36),
            beta(11000, 1000000, 0.011), beta(3, 50000000, 1e-07), beta(4000, 1e+12, 4e-09)},
           {0.3652424057, 0.5769436641, 0.7600216619, 0.8767639457, 0.8753480097, 0.5021027143},
           rng::kCdfError));
}

TEST_F(Random, SamplersFollowTheirLawsOverTheWholeRange) {
  const std::vector<std::pair<const char*, std::vector<const char*>>> rows = {
      {"random_uniform", {"", "low=-3e38 high=3e38", "low=1 high=1.001", "low=2 high=2"}},
      {"random_normal", {"", "loc=1e4 scale=0.1", "scale=1e-30", "scale=0"}},
      {"random_exponential", {"", "lam=1e-20", "lam=1e20"}},
      {"random_gamma",
       {"alpha=0", "alpha=1e-8", "alpha=0.01", "alpha=0.99", "alpha=1", "alpha=7 beta=3",
        "alpha=1e5", "alpha=1e20"}},
      {"random_poisson",
       {"lam=0", "lam=1e-4", "lam=1", "lam=9.99", "lam=10", "lam=300", "lam=1e7", "lam=1e18",
        "lam=1e300"}},
      {"random_binomial",
       {"", "n=0 p=0.5", "n=1 p=0.3", "n=19 p=0.5", "n=20 p=0.5", "n=500 p=0.97", "n=1e6 p=0.3",
        "n=1e15 p=0.6", "n=1e18 p=5e-17", "n=1e18 p=1e-18"}},
      {"random_negative_binomial",
       {"", "k=0 p=0.5", "k=1 p=0.5", "k=0.1 p=1e-10", "k=5 p=0.999", "k=1e9 p=0.4"}},
      {"random_generalized_negative_binomial",
       {"", "mu=0", "mu=5 alpha=0", "mu=5 alpha=1e-10", "mu=1e6 alpha=50"}}};
  const int fewer = tests_gpu() && is_gpu_simulated() ? 25 : 1;
  for (const auto& [op, variants] : rows) {
    for (const char* params : variants) {
      for (const char* dtype : {"float64", "float32", "float16", "bfloat16"}) {
        const int size = (std::string_view(dtype) == "float64" ? 100000 : 10000) / fewer;
        const std::string all(trim(cat(params, " shape=", size, " dtype=", dtype)));
        EXPECT_EQ(objection({op, {}, all}), "") << op << " " << all;
      }
    }
  }
  for (const char* params :
       {"low=7 high=8", "low=-2 high=1", "low=0 high=50331648", "low=-2147483648 high=2147483648",
        "low=-9223372036854775807 high=4611686018427387904 dtype=int64"}) {
    EXPECT_EQ(objection({"random_randint", {}, cat("shape=50000 ", params)}), "") << params;
  }
}

TEST_F(Random, JudgesPassRightDrawsAndCatchTwoPercentOfScale) {
  OPPERF_SKIP_ON_GPU("it tests the judges, with too many draws for a simulated GPU");
  const std::vector<Sampler> samplers = {
      {"random_uniform", {}, "shape=1048576"},     {"random_normal", {}, "shape=1048576"},
      {"random_exponential", {}, "shape=1048576"}, {"random_gamma", {}, "shape=1048576 alpha=0.5"},
      {"sample_normal", {{512}}, "shape=2048"},    {"sample_gamma", {{512}}, "shape=2048"}};
  for (const Sampler& sampler : samplers) {
    EXPECT_EQ(objection(sampler), "") << sampler.op;
    for (const double factor : {0.98, 1.02}) {
      EXPECT_NE(objection(sampler,
                          [&](Values& values) {
                            for (double& value : values) value *= factor;
                          }),
                "")
          << sampler.op;
    }
  }
  const std::vector<std::array<const char*, 3>> counts = {
      {"random_poisson", "lam=4", "lam=4.08"},
      {"random_binomial", "n=10 p=0.3", "n=10 p=0.306"},
      {"random_negative_binomial", "k=3 p=0.5", "k=3.06 p=0.5"},
      {"random_generalized_negative_binomial", "mu=20 alpha=0.25", "mu=20.4 alpha=0.25"},
      {"random_randint", "low=0 high=1000", "low=0 high=980"}};
  for (const auto& row : counts) {
    const auto replace = [&](Values& values) {
      values = draws(row[0], cat("shape=524288 ", row[2]));
    };
    EXPECT_NE(objection({row[0], {}, cat("shape=524288 ", row[1])}, replace), "") << row[0];
  }
}

// A judgement's chance of a false alarm is proven, not measured. This guards the proof's premises.
TEST_F(Random, JudgesRaiseNoFalseAlarmOnSmallSamples) {
  const std::vector<Sampler> samplers = {{"random_uniform", {}, "shape=300 dtype=bfloat16"},
                                         {"random_poisson", {}, "shape=3"},
                                         {"sample_gamma", {{5}}, ""},
                                         {"sample_multinomial", {{3, 4}}, "shape=9 get_prob=true"},
                                         {"shuffle", {{20}}, ""},
                                         {"Dropout", {{40}}, "p=0.01"}};
  for (const Sampler& sampler : samplers) {
    for (int i = 0; i < 300; ++i) ASSERT_EQ(objection(sampler), "") << sampler.op;
  }
}

TEST_F(Random, JudgesCatchDependenceAndStrayValues) {
  const Sampler normal{"random_normal", {}, "shape=65536"};
  const Sampler shuffle{"shuffle", {{5000}}, ""};
  const auto from_before = [](size_t lag, double (*combine)(double, double)) {
    return [=](Values& values) {
      for (size_t i = lag; i < values.size(); ++i) {
        if (i / lag % 2 == 1) values[i] = combine(values[i - lag], values[i]);
      }
    };
  };
  const Values data = shuffle.inputs()[0].values();
  const std::vector<std::tuple<Sampler, std::function<void(Values&)>, const char*>> rows = {
      {normal, from_before(1, [](double a, double b) { return 0.28 * a + 0.96 * b; }),
       "those 1 before"},
      {normal, from_before(16, [](double a, double b) { return std::copysign(a, b); }),
       "those 16 before"},
      {normal, from_before(32768, [](double a, double) { return a; }), "those 32768 before"},
      {normal, [](Values& v) { v[7] = kInf; }, "element 7"},
      {normal,
       [](Values& v) {
         for (double& x : v) x = std::clamp(x, -3.0, 3.0);
       },
       "does not follow"},
      {{"random_poisson", {}, "shape=100"}, [](Values& v) { v[3] = 0.5; }, "element 3"},
      {{"sample_multinomial", {{4, 9}}, "shape=999"},
       [](Values& v) { std::reverse(v.begin(), v.end()); },
       "does not follow"},
      {shuffle, [](Values& v) { v[0] = v[1]; }, "each once"},
      {shuffle, [&](Values& v) { v = data; }, "in their places"},
      {shuffle, [&](Values& v) { v.assign(data.rbegin(), data.rend()); }, "evenly"}};
  for (const auto& [sampler, spoil, part] : rows) {
    const std::string said = objection(sampler, spoil);
    EXPECT_NE(said.find(part), std::string::npos) << part << ": " << said;
  }
}

TEST_F(Random, UniformStaysInsideItsBoundsAfterRounding) {
  const std::vector<std::pair<double, double>> bounds = {{0, 1},      {-1, 0},   {0.1, 0.11},
                                                         {-2.02, -2}, {0, 1e-7}, {1000, 1004}};
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    for (const auto& [low, high] : bounds) {
      const Values values =
          draws("random_uniform", cat("shape=60000 low=", low, " high=", high, " dtype=", dtype));
      const auto [least, most] = std::minmax_element(values.begin(), values.end());
      EXPECT_TRUE(*least >= low && *most < high) << cat(dtype, " from ", *least, " to ", *most);
    }
  }
  const Values narrow =
      draws("sample_uniform", "shape=9", {vector({1, 1}), vector({1 + 0x1p-23, 1})});
  EXPECT_TRUE(near(narrow, Values(18, 1), 0));
  const Values each_its_own =
      draws("sample_uniform", "", {vector(Values(99, 1)), vector(Values(99, 1 + 0x1p-23))});
  EXPECT_TRUE(near(each_its_own, Values(99, 1), 0));
}

TEST_F(Random, WordsThatWouldBiasAnIntegerAreRejected) {
  // Of the 2^32 words, a range of 3 must leave out one. It is the first, which would give 0.
  const RandomStream stream;
  std::array<int, 3> counts{};
  for (int64_t element = 0; element < 300; ++element)
    ++counts.at(rng::word_below(0, 3, stream, element, 0));
  EXPECT_GT(*std::min_element(counts.begin(), counts.end()), 60);
  EXPECT_EQ(rng::word_below(1, 3, stream, 0, 0), 0U);
  EXPECT_EQ(rng::word_below(UINT32_MAX, 3, stream, 0, 0), 2U);
}

TEST_F(Random, ShuffleGivesEveryOrderEquallyOften) {
  const Array data = array({3, 2}, {0, 1, 2, 3, 4, 5}, DType::int8);
  std::map<Values, int> counts;
  for (int i = 0; i < 6000; ++i) ++counts[run("shuffle", {data}).values()];
  EXPECT_EQ(counts.size(), 6U);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 1000, 100);
  for (const DType dtype : {DType::float16, DType::int64, DType::boolean}) {
    EXPECT_TRUE(matches_reference("shuffle", {random_array({{40001}, dtype}, Domain::ties())}));
  }
}

TEST_F(Random, MultinomialSkipsEmptyClassesAndDifferentiatesItsLogs) {
  const Array data = array({2, 4}, {0, 0, 0.5, 0, 0.25, 0, 0.75, 0});
  const std::vector<Array> results =
      run_all("sample_multinomial", {data}, params_of("shape=500 get_prob=true"));
  const Values classes = results[0].values();
  EXPECT_EQ(std::count(classes.begin(), classes.begin() + 500, 2), 500);
  EXPECT_TRUE(
      std::all_of(classes.begin(), classes.end(), [](double x) { return x == 0 || x == 2; }));
  EXPECT_NEAR(results[1].values()[0], std::log(0.5), 1e-7);
  for (const char* params : {"", "get_prob=true", "shape=(3,400) get_prob=true dtype=float16"}) {
    EXPECT_TRUE(tuned_matches_plain("sample_multinomial", {{{5, 3, 7}}, params}));
  }
  EXPECT_TRUE(gradient_matches_differences("sample_categorical", {{2, 5}},
                                           params_of("shape=4 get_prob=true")));
}

TEST_F(Random, ShapesAndDTypesAreMxnets) {
  const auto type = [](const char* op, const std::vector<Array>& in, const char* params) {
    return to_text(run(op, in, params_of(params)).type());
  };
  const Array pair = vector({0.25, 0.75}, DType::float64);
  EXPECT_EQ(type("sample_uniform", {pair, pair}, "shape=(1,3)"), "2x1x3 float32");
  EXPECT_EQ(type("sample_poisson", {vector({1, 2}, DType::int32)}, "dtype=float16"), "2 float16");
  EXPECT_EQ(type("sample_poisson", {array({0, 2}, {})}, "shape=3"), "0x2x3 float32");
  EXPECT_EQ(type("sample_multinomial", {pair}, ""), "1 int32");
  EXPECT_EQ(type("sample_multinomial", {pair}, "shape=(2,3)"), "2x3 int32");
  EXPECT_EQ(type("_random_gamma_like", {pair}, "alpha=2"), "2 float64");
  EXPECT_EQ(type("random_randint", {}, "low=0 high=3 shape=4"), "4 int32");
}

TEST_F(Random, BadParametersAreErrorsAndBadElementsGiveNan) {
  const std::vector<std::tuple<const char*, std::vector<Array>, const char*, const char*>> rows = {
      {"random_uniform", {}, "low=3", "low <= high, but got low=3 and high=1"},
      {"random_normal", {}, "scale=-1", "scale >= 0"},
      {"random_exponential", {}, "lam=0", "lam > 0"},
      {"random_poisson", {}, "lam=inf", "finite"},
      {"random_binomial", {}, "n=2.5", "a whole n"},
      {"random_negative_binomial", {}, "p=0", "0 < p"},
      {"random_gamma", {}, "dtype=int32", "does not take int32"},
      {"random_randint", {}, "low=3 high=3", "low < high"},
      {"random_randint", {}, "low=0 high=3000000000", "use dtype=int64"},
      {"sample_gamma", {vector({1}), vector({1, 2})}, "", "beta has shape 2"},
      {"sample_poisson", {vector({1})}, "dtype=int32", "dtype is int32"},
      {"sample_multinomial", {ramp({300})}, "dtype=uint8", "cannot number the 300 classes"},
      {"sample_multinomial",
       {array({2, 2}, {1, 0, kNan, 1})},
       "",
       tests_gpu() ? "finite weights" : "row 1"},
      {"sample_multinomial", {array({2, 0}, {})}, "", "no class"},
      {"shuffle", {array({}, {1})}, "", "1 or more axes"}};
  for (const auto& row : rows) {
    EXPECT_TRUE(fails_with([&] { draws(std::get<0>(row), std::get<2>(row), std::get<1>(row)); },
                           std::get<3>(row)));
  }
  const Array bad = vector({-1, kNan, kInf});
  for (const char* op : {"sample_gamma", "sample_binomial", "sample_negative_binomial",
                         "sample_generalized_negative_binomial"}) {
    EXPECT_TRUE(near(draws(op, "", {bad, vector({0.5, 0.5, 0.5})}), Values(3, kNan))) << op;
  }
  for (const char* op : {"sample_poisson", "sample_exponential"}) {
    EXPECT_TRUE(near(draws(op, "shape=20", {bad}), Values(60, kNan))) << op;
  }
}

TEST(Dropout, DropsInTrainingOrAlways) {
  const Array ones = vector(Values(1000, 1));
  EXPECT_TRUE(near(draws("Dropout", "", {ones}), ones.values(), 0));
  EXPECT_TRUE(near(draws("Dropout", "mode=always p=0", {ones}), ones.values(), 0));
  EXPECT_TRUE(near(draws("Dropout", "mode=always p=1", {ones}), Values(1000, 0), 0));
  const Values dropped = draws("Dropout", "mode=always p=0.75", {ones});
  EXPECT_EQ(
      std::count(dropped.begin(), dropped.end(), 0) + std::count(dropped.begin(), dropped.end(), 4),
      1000);
  EXPECT_TRUE(fails_with([&] { draws("Dropout", "p=1.5", {ones}); }, "above 1"));
  EXPECT_TRUE(fails_with([&] { draws("Dropout", "axes=1", {ones}); }, "axis"));
}

TEST(Dropout, GradientFollowsTheForwardPass) {
  for (const char* params : {"", "p=0.1", "p=0", "p=1", "axes=(0,2)", "axes=-1 p=0.3"}) {
    EXPECT_TRUE(gradient_matches_differences("Dropout", {{3, 4, 5}}, params_of(params))) << params;
    for (const DType dtype : {DType::float32, DType::float16, DType::float64}) {
      const Array data = with_special_values(random_array({{3, 301, 7}, dtype}));
      EXPECT_TRUE(matches_reference("Dropout", {data}, params_of(params))) << params;
    }
  }
  const Device device = device_for(Registry::global().at("Dropout"));
  const std::vector<Array> in = {ramp({9}).copy_to(device)};
  const PlanPtr plan = plan_call(Registry::global().at("Dropout"), in);
  const std::vector<Array> gradient = allocate_gradients(*plan, device);
  execute_backward(plan, in, in, execute(plan, in), gradient, {.training = true});
  EXPECT_TRUE(near(gradient[0].values(), in[0].values(), 0)) << "nothing was dropped";
}

TEST(Dropout, JudgeCatchesAWrongRateScaleOrSharing) {
  const Sampler dropout{"Dropout", {{512, 512}}, "p=0.5"};
  const Sampler shared{"Dropout", {{512, 512}}, "axes=1"};
  const auto scaled = [](double factor, const Sampler& like, const char* params) {
    return [=](Values& values) {
      values = draws("Dropout", params, like.inputs());
      for (double& value : values) value *= factor;
    };
  };
  EXPECT_EQ(objection(dropout, scaled(1, dropout, "mode=always")), "") << "another mask is as good";
  EXPECT_NE(objection(dropout, scaled(1.02, dropout, "mode=always")), "");
  EXPECT_NE(objection(dropout, scaled(0.98, dropout, "mode=always p=0.51")).find("does not follow"),
            std::string::npos);
  EXPECT_NE(objection(dropout, scaled(1, dropout, "mode=always axes=0")), "");
  EXPECT_NE(objection(shared, scaled(1, dropout, "mode=always")), "");
}

}  // namespace
}  // namespace opperf::test
