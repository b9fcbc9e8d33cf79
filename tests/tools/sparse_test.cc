#include "tests/tools/program.h"

namespace opperf::test {
namespace {

using SparseCases = Program;

TEST_F(SparseCases, CountWhatIsStored) {
  const Outcome outcome =
      run("opperf run --suite smoke -f json dot --set lhs=50x20:csr@D --set D=0.1 --set rhs=20x8");
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  const reports::CaseResult result = outcome.json().results.at(0);
  EXPECT_EQ(result.id, "dot(lhs=50x20:csr@0.1,rhs=20x8)/float32");
  EXPECT_EQ(result.inputs.at(0).storage, "csr");
  EXPECT_EQ(result.inputs.at(0).density, 0.1);
  EXPECT_EQ(result.inputs.at(1).storage, std::nullopt);
  const int64_t bytes = 100 * (4 + 8) + 51 * 8 + (20 + 50) * 8 * 4;
  EXPECT_EQ(result.forward.bytes, bytes);
  EXPECT_EQ(result.forward.memory.value_or(reports::Memory()).peak_bytes, bytes);
  for (const reports::PassResult* pass : {&result.forward, &result.backward}) {
    EXPECT_EQ(pass->flops, 2 * 100 * 8);
    EXPECT_EQ(pass->check, "passed");
    EXPECT_TRUE(pass->timing);
  }
}

TEST_F(SparseCases, PassOnHardInputsAndAsWholeCalls) {
  std::string ids;
  for (const char* id :
       {"dot(lhs=40x90:csr@0.1,rhs=40x33:row_sparse@0.5,transpose_a=true)",
        "dot(lhs=9x40,rhs=40x33:csr@0.1)", "dot(lhs=9x40:csr@0,rhs=40x3)",
        "elemwise_add(lhs=30x20:csr@0.2,rhs=30x20:csr@0.5)", "tanh(data=30x20:row_sparse@0.5)",
        "cast_storage(data=30x20:dense_rows@0.5,stype=row_sparse)",
        "Embedding(data=9,weight=99x8:row_sparse@0.5,input_dim=99,output_dim=8,sparse_grad=true)",
        "adam_update(weight=99x8,grad=99x8:row_sparse@0.1,lr=0.01,wd=0.1)",
        "ftrl_update(weight=9:row_sparse@1,grad=9:row_sparse@0.5,z=9:row_sparse@0.5,lr=1)",
        "sgd_mom_update(weight=9:row_sparse@1,grad=9:row_sparse@0.5,mom=9:row_sparse@0.5,lr=1)"}) {
    ids += std::string(" '") + id + "'";
  }
  for (const char* command :
       {"verify --dtype float32,float16", "run --suite smoke --profiler wall"}) {
    const Outcome outcome = run(std::string("opperf ") + command + " -f json" + ids);
    ASSERT_EQ(outcome.code, 0) << outcome.err;
    for (const reports::CaseResult& result : outcome.json().results) {
      EXPECT_EQ(result.forward.check, "passed") << result.id;
      EXPECT_EQ(result.forward.impl.value_or("").ends_with("via dense"), result.op == "tanh");
    }
  }
}

TEST_F(SparseCases, SayWhatIsWrongWithAnInput) {
  for (const auto& [input, message] : {std::pair{"4x4:csr", "csr needs a density"},
                                       {"4x4:csr@2", "not between 0 and 1"},
                                       {"4x4:coo@0.1", "is not one of csr, row_sparse"},
                                       {"4x4:csr@1:dense@1", "more than one density"},
                                       {"4x4x4:csr@0.1", "a csr array has 2 axes"}}) {
    const Outcome outcome = run(std::string("opperf relu --set data=") + input);
    EXPECT_EQ(outcome.code, 2);
    EXPECT_TRUE(has(outcome.err, message));
  }
}

}  // namespace
}  // namespace opperf::test
