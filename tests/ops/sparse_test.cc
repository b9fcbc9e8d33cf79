#include <random>

#include "runtime/autograd.h"
#include "runtime/profiler.h"
#include "runtime/registry.h"
#include "runtime/sparse_array.h"
#include "runtime/sparse_form.h"
#include "tests/support/in_place.h"
#include "tests/support/kernels.h"
#include "tests/support/threads.h"

namespace opperf::test {
namespace {

using Part = SparseData::Part;
using enum Storage;

constexpr std::array kStorages = {dense, row_sparse, csr};

Device tested_device() { return tests_gpu() ? Device::gpu() : Device::cpu(); }

/// About `density` of the elements, or of the rows, are not zero.
Array sample(const Shape& shape, Storage storage, double density = 0.3,
             DType dtype = DType::float32, uint64_t seed = 1) {
  Values values = random_array({shape, dtype}, Domain::nonzero(), seed).values();
  std::mt19937_64 random(seed);
  const int64_t width = storage == row_sparse ? shape.size(1, shape.rank()) : 1;
  for (int64_t i = 0; i < shape.size() && storage != dense; i += width) {
    if (!std::bernoulli_distribution(density)(random)) std::fill_n(&values[i], width, 0);
  }
  return Array::from_values({shape, dtype, storage}, values);
}

Array from_parts(const Shape& shape, const Array& data, const Values& indices,
                 const Values& indptr = {}) {
  Array result({shape, data.dtype(), indptr.empty() ? row_sparse : csr}, tested_device());
  set_part(result, Part::values, data);
  set_part(result, Part::indices, vector(indices, DType::int64));
  if (!indptr.empty()) set_part(result, Part::indptr, vector(indptr, DType::int64));
  return result;
}

/// For the calls that autograd records, which run where their arrays are.
Array on_device(const Array& source) { return source.copy_to(tested_device()); }

Values indices_of(const Array& array) { return get_part(array, Part::indices).values(); }

TEST(Sparse, CastsKeepWhatIsNotZero) {
  const Array source = array({3, 3}, {1, 0, kNan, 0, -0.0, 0, 0, 3, 0});
  const Array matrix = run("cast_storage", {source}, {{"stype", "csr"}});
  EXPECT_EQ(get_part(matrix, Part::indptr).values(), (Values{0, 2, 2, 3}));
  EXPECT_EQ(indices_of(matrix), (Values{0, 2, 1}));
  EXPECT_TRUE(near(get_part(matrix, Part::values).values(), {1, kNan, 3}));
  const Array rows = run("cast_storage", {matrix}, {{"stype", "row_sparse"}});
  EXPECT_EQ(indices_of(rows), (Values{0, 2}));
  EXPECT_TRUE(near(rows.values(), source.values()));
}

TEST(Sparse, CastsAndSumsAreRightInEveryDtypeAndStorage) {
  for (const DType dtype : {DType::float32, DType::float64, DType::bfloat16, DType::int8}) {
    for (const Shape& shape : {Shape{1, 1}, Shape{0, 3}, Shape{4, 0}, Shape{333, 131}}) {
      for (const Storage first : kStorages) {
        const Array a = sample(shape, first, 0.3, dtype);
        for (const Storage second : kStorages) {
          SCOPED_TRACE(cat(a.type(), " and ", second));
          const Array cast = run("cast_storage", {a}, {{"stype", to_text(second)}});
          check_format(second == dense ? Array({shape, dtype, csr}) : cast);
          EXPECT_EQ(cast.values(), a.values());
          const Array b = sample(shape, second, 0.5, dtype, 2);
          const Values sum = run("elemwise_add",
                                 {array(shape, a.values(), dtype), array(shape, b.values(), dtype)})
                                 .values();
          const Array result = run("elemwise_add", {a, b});
          EXPECT_EQ(result.type().storage, first == second ? first : dense);
          EXPECT_EQ(result.values(), sum);
          run_in_place("elemwise_add", {a, b}, {}, {1});
          EXPECT_EQ(b.values(), sum);
        }
      }
    }
  }
}

TEST(Sparse, ProductsMatchDenseOnes) {
  for (const auto& [m, k, n] : std::vector<std::array<int64_t, 3>>{
           {1, 1, 1}, {5, 400, 3}, {7, 9, 6}, {37, 20, 83}, {4, 0, 5}, {0, 4, 5}}) {
    for (const auto& [lhs, rhs] : {std::pair{csr, dense}, {csr, row_sparse}, {dense, csr}}) {
      for (int flags = 0; flags < 4; ++flags) {
        const bool flips_a = (flags & 1) != 0;
        const bool flips_b = (flags & 2) != 0;
        const std::vector inputs = {sample(flips_a ? Shape{k, m} : Shape{m, k}, lhs, 0.5),
                                    sample(flips_b ? Shape{n, k} : Shape{k, n}, rhs, 0.5)};
        for (const char* stype : {"None", "default", "row_sparse", "csr"}) {
          const std::string params =
              cat("transpose_a=", flips_a, " transpose_b=", flips_b, " forward_stype=", stype);
          EXPECT_TRUE(matches_reference("dot", inputs, params_of(params))) << params;
        }
      }
    }
  }
  for (const DType dtype : {DType::float64, DType::float16}) {
    const std::vector inputs = {sample({300, 200}, csr, 0.1, dtype),
                                sample({200, 3, 7}, dense, 1, dtype)};
    EXPECT_TRUE(matches_reference("dot", inputs, {}, is_half(dtype) ? 2e-3 : 1e-12));
  }
}

TEST(Sparse, ThreadsShareTheSortingOfTerms) {
  OPPERF_SKIP_ON_GPU("the threads are the CPU's");
  const Threads threads(3);
  // The second has empty columns, and the third short rows.
  for (const auto& [m, k, density] :
       {std::tuple{301, 499, 0.4}, {5, 40001, 0.3}, {2000, 30, 0.9}}) {
    const Array lhs = sample({m, k}, csr, density);
    for (const Storage storage : {dense, row_sparse}) {
      EXPECT_TRUE(matches_reference("dot", {lhs, sample({k, 3}, storage)}));
      EXPECT_TRUE(
          matches_reference("dot", {lhs, sample({m, 3}, storage)}, params_of("transpose_a=true")));
    }
    EXPECT_TRUE(matches_reference("dot", {sample({3, m}, dense), lhs}));
  }
}

TEST(Sparse, ProductsMayBeWiderThanCusparseTakesAtOnce) {
  constexpr int64_t kWidth = (1 << 18) + 5;
  for (const bool flips : {false, true}) {
    const Array wide = sample(flips ? Shape{kWidth, 2} : Shape{2, kWidth}, dense, 1);
    EXPECT_TRUE(matches_reference("dot", {sample({1, 2}, csr, 1), wide},
                                  params_of(cat("transpose_b=", flips))));
    EXPECT_TRUE(matches_reference("dot", {wide, sample({2, 1}, csr, 1)},
                                  params_of(cat("transpose_a=", !flips))));
  }
}

TEST(Sparse, ProductsGiveWeightsTheirGradientWithoutDenseCopies) {
  for (const bool csr_first : {true, false}) {
    for (int flags = 0; flags < (csr_first ? 2 : 4); ++flags) {
      const ParamStrings params =
          params_of(cat("transpose_a=", flags & 1, " transpose_b=", flags >> 1));
      const Array data = on_device(sample({19, 19}, csr, 0.05));
      const Array weight = on_device(sample({19, 19}, dense));
      const auto gradient = [&](const Array& other) {
        const Array variable = weight.detached();
        autograd::attach_gradient(variable);
        const autograd::Record record;
        const Array product =
            run("dot", {csr_first ? other : variable, csr_first ? variable : other}, params);
        return autograd::gradients({product}, {variable},
                                   {on_device(sample({19, 19}, dense, 1, DType::float32, 3))})[0];
      };
      Profiler profiler;
      const Array result = gradient(data);
      for (const ProfileRecord& record : profiler.take()) {
        if (record.name == "_backward_dot") {
          EXPECT_EQ(record.impl.find("via"), std::string::npos);
        }
      }
      EXPECT_EQ(result.type().storage, csr_first && flags == 0 ? row_sparse : dense);
      EXPECT_TRUE(near(result.values(),
                       gradient(on_device(array({19, 19}, data.values()))).values(), 1e-5));
    }
  }
}

TEST(Sparse, WorkFollowsTheStoredElementsOfHugeArrays) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  const Array data = from_parts({2, kHuge}, vector({2, 3, 4}), {5, kHuge - 1, 5}, {0, 2, 3});
  const int64_t before = Pool::of(Device::cpu()).stats().live_bytes;
  const Array rows = run("dot", {data, array({2, 1}, {10, 100})}, {{"transpose_a", "1"}});
  EXPECT_EQ(Pool::of(Device::cpu()).stats().live_bytes - before, 2 * (4 + 8));
  EXPECT_EQ(indices_of(rows), (Values{5, kHuge - 1}));
  const Array twice = run("elemwise_add", {rows, run("identity", {rows})});
  EXPECT_EQ(get_part(twice, Part::values).values(), (Values{840, 60}));
  EXPECT_EQ(run("dot", {data, rows}).values(), (Values{930, 1680}));
  EXPECT_EQ(run("shape_array", {rows}).values(), (Values{kHuge, 1}));
}

TEST(Sparse, OtherOperatorsWorkThroughDenseCopies) {
  const Array matrix = on_device(sample({6, 5}, csr));
  const Array plain = on_device(array({6, 5}, matrix.values()));
  EXPECT_EQ(run("exp", {matrix}).values(), run("exp", {plain}).values());
  EXPECT_EQ(impl_of("exp", {matrix}), impl_of("exp", {plain}) + " via dense");
  const Array gradient = autograd::attach_gradient(matrix);
  {
    const autograd::Record record;
    autograd::backward({run("square", {matrix})});
  }
  EXPECT_EQ(gradient.type(), matrix.type());
  EXPECT_EQ(gradient.values(), run("elemwise_add", {plain, plain}).values());
  invoke("relu", {matrix}, {}, {matrix});
  EXPECT_EQ(matrix.values(), run("relu", {plain}).values());
  EXPECT_TRUE(fails_with([&] { invoke("relu", {plain}, {}, {matrix.read_only()}); }, "read-only"));
  EXPECT_TRUE(
      fails_with([&] { set_part(matrix.read_only(), Part::values, vector({})); }, "read-only"));
}

TEST(Sparse, MalformedPartsAreAnErrorWhereverTheyAreRead) {
  const Array two = vector({1, 2});
  const std::vector<std::pair<Array, const char*>> arrays = {
      {from_parts({2, 2}, two, {0, 2}, {0, 1, 2}), "indices[1] is 2, but it has 2 columns"},
      {from_parts({2, 2}, two, {1, 1}, {0, 2, 2}), "must ascend within a row"},
      {from_parts({2, 2}, two, {0, 1}, {0, 9, 2}), "indptr must run from 0"},
      {from_parts({2, 2}, two, {0}, {0, 1, 2}), "2 entries, but it has 1 indices"},
      {from_parts({2, 2}, array({1, 2}, {1, 2}), {-1}), "indices[0] is -1, but it has 2 rows"}};
  for (const auto& row : arrays) {
    const Array& bad = row.first;
    EXPECT_TRUE(fails_with([&] { check_format(bad); }, row.second));
    EXPECT_TRUE(fails_with([&] { bad.values(); }, row.second));
    for (const char* op : {"dot", "elemwise_add", "elemwise_mul"}) {
      EXPECT_TRUE(fails_with([&] { run(op, {bad, bad}).wait(); }, row.second)) << op;
    }
  }
  check_format(arrays[0].first, false);
  EXPECT_TRUE(fails_with([&] { check_format(arrays[3].first, false); }, "malformed"));
  EXPECT_TRUE(fails_with([&] { from_parts({2, 2}, two, {0, 1}, {0, 2}); }, "must be 3 int64"));
  EXPECT_TRUE(fails_with([&] { from_parts({2, 3}, two, {0, 1}); }, "must be 2x3 float32"));
  EXPECT_TRUE(fails_with([&] { run("cast_storage", {two}, {{"stype", "csr"}}); }, "has 2 axes"));
}

TEST(Sparse, UpdatesMatchTheMaskedReference) {
  for (const std::string op : {"sgd_update", "sgd_mom_update", "adam_update", "ftrl_update"}) {
    for (const bool lazy : {true, false}) {
      if (op == "ftrl_update" && !lazy) continue;
      const ParamStrings params =
          params_of(cat("lr=0.1 wd=0.1", op == "ftrl_update" ? "" : cat(" lazy_update=", lazy)));
      for (const Storage storage : {dense, row_sparse}) {
        std::vector<Array> inputs = inputs_for(op, {{700, 19}}, params);
        for (Array& input : inputs)
          input = run("cast_storage", {input}, {{"stype", to_text(storage)}});
        if (storage == row_sparse)
          inputs[0] = sample({700, 19}, row_sparse, 0.7, DType::float32, 2);
        inputs[1] = sample({700, 19}, row_sparse, 0.6);
        EXPECT_TRUE(matches_reference(op, inputs, params)) << lazy << to_text(storage);
      }
    }
  }
}

TEST(Sparse, ALazyUpdateLeavesAbsentRowsAlone) {
  const Array grad = from_parts({3, 1}, array({2, 1}, {4, 0}), {0, 2});
  for (const Storage storage : {dense, row_sparse}) {
    const Array weight = Array::from_values({{3, 1}, DType::float32, storage}, Values{1, 1, 1});
    run_in_place("sgd_update", {weight, grad}, params_of("lr=0.5 wd=0.5"));
    EXPECT_EQ(weight.values(), (Values{-1.25, 1, 0.75}));
    run_in_place("sgd_update", {weight, grad}, params_of("lr=0.5 wd=1 lazy_update=0"));
    EXPECT_EQ(weight.values(), (Values{-2.625, 0.5, 0.375}));
  }
}

TEST(Sparse, CostsCountStoredElements) {
  const Array data = from_parts({2, 100}, vector({2, 3, 4}), {5, 7, 5}, {0, 2, 3});
  const Array weight = on_device(sample({100, 8}, dense));
  const Array grad = from_parts({100, 8}, sample({2, 8}, dense), {3, 9});
  Profiler profiler;
  run("dot", {data, weight});
  invoke("sgd_update", {weight, grad}, params_of("lr=0.5"), {weight});
  const std::vector<ProfileRecord> records = profiler.take();
  EXPECT_EQ(records.at(0).cost.flops, 2 * 3 * 8);
  EXPECT_EQ(records.at(0).cost.bytes, 3 * (4 + 8) + 3 * 8 + 3 * 32 + 2 * 32);
  EXPECT_EQ(records.at(1).cost.bytes, 2 * (32 + 8) + 2 * 2 * 32);
}

TEST(Sparse, RetainStoresTheChosenRows) {
  const Array data = from_parts({4, 2}, array({2, 2}, {1, 2, 3, 4}), {1, 3});
  const Array kept = run("_sparse_retain", {data, vector({3, 0, 3})});
  EXPECT_EQ(indices_of(kept), (Values{0, 3}));
  EXPECT_EQ(kept.values(), (Values{0, 0, 0, 0, 0, 0, 3, 4}));
  EXPECT_TRUE(fails_with(
      [&] {
        run("_sparse_retain", {data, vector({4})}).wait();
      },
      tests_gpu() ? "outside its axis" : "4"));
  for (const Storage storage : kStorages) {
    EXPECT_TRUE(
        matches_reference("_sparse_retain", {sample({99, 5}, storage), vector({7, 98, 0, 7})}));
  }
}

TEST(Sparse, EmbeddingWritesAndAddsOnlyTheRowsThatItUsed) {
  using autograd::GradReq;
  const ParamStrings params = params_of("input_dim=5 output_dim=1 sparse_grad=1");
  for (const Storage storage : {dense, row_sparse}) {
    for (const GradReq request : {GradReq::write, GradReq::add}) {
      const Array weight = on_device(sample({5, 1}, storage, 0.5));
      const Array gradient({{5, 1}, DType::float32, row_sparse}, weight.device());
      autograd::mark_variable(weight, gradient, request);
      const autograd::Record record;
      autograd::backward({run("Embedding", {on_device(vector({2})), weight}, params)});
      const Array first = run("Embedding", {on_device(vector({9, 0, 4})), weight}, params);
      const Array second = run("Embedding", {on_device(vector({0, 1})), weight}, params);
      autograd::backward({first, second},
                         {on_device(array({3, 1}, {1, 2, 3})), on_device(array({2, 1}, {5, 0}))});
      const bool adds = request == GradReq::add;
      EXPECT_EQ(indices_of(gradient), (adds ? Values{0, 1, 2, 4} : Values{0, 1, 4}));
      EXPECT_EQ(gradient.values(), (Values{7, 0, adds ? 1.0 : 0, 0, 4}));
    }
    for (const int64_t rows : {7, 90000}) {
      const Array data = random_array({{40, 50}}, Domain::indices(0, rows - 1));
      EXPECT_TRUE(matches_reference("Embedding", {data, sample({rows, 3}, storage)},
                                    params_of(cat("output_dim=3 sparse_grad=1 input_dim=", rows))));
    }
  }
}

}  // namespace
}  // namespace opperf::test
