// The harness on the operators of unusual_operators.cc.
#include <fstream>

#include "tests/tools/program.h"

namespace opperf::test {
namespace {

using reports::Status;

class Declarations : public Program {
 protected:
  reports::CaseResult only_result(const std::string& arguments) const {
    const Outcome outcome = run("opperf_faulty run -r 1 -f json " + arguments);
    EXPECT_NE(outcome.out, "") << outcome.err;
    return outcome.json().results.at(0);
  }
  std::string ids(const std::string& arguments) const {
    const Outcome outcome = run("opperf_faulty run --dry-run " + arguments);
    return outcome.code == 0 ? outcome.out : outcome.err;
  }
};

TEST_F(Declarations, WithoutInputsTheShapeAndTheDTypeAreParameters) {
  EXPECT_EQ(ids("coins --suite smoke"), "coins(shape=(256,256))/int32\n");
  EXPECT_EQ(ids("coins --suite smoke --set bent=1 --dtype int64"),
            "coins(shape=(256,256),bent=true)/int64\n");
  EXPECT_EQ(ids("coins --set shape=3x4 --set dtype=int64"), "coins(shape=(3,4))/int64\n");
  EXPECT_EQ(ids("'coins()'"), "coins()/int32\n");
  EXPECT_TRUE(has(ids("'coins(dtype=int64)/int32'"), "contradicts"));
  EXPECT_EQ(only_result("'coins(shape=9)/int64'").outputs.at(0).dtype, "int64");
  EXPECT_EQ(only_result("'coins(shape=9)/float32'").forward.status, Status::unsupported);
  EXPECT_TRUE(has(run("opperf_faulty verify 'coins(shape=64)'").out, "shape=27"));
}

TEST_F(Declarations, EveryKindOfParameterSurvivesSuiteAndId) {
  std::ofstream(folder / "s.json") << R"({"cases": [{"op": "coins", "params":
      {"label": "a,b", "bounds": [null, -3], "rates": [0.5, 1e-3], "dtype": "int64"}}]})";
  const std::string id = "coins(label=a,b,bounds=(None,-3),rates=(0.5,0.001))/int64";
  EXPECT_EQ(ids("--suite s.json"), id + "\n");
  EXPECT_EQ(ids("'" + id + "'"), id + "\n");
}

TEST_F(Declarations, BothSidesDrawTheSameRandomNumbers) {
  EXPECT_EQ(only_result("'coins(shape=99)'").forward.check_kind, "values");
  EXPECT_EQ(only_result("'coins(shape=99,bent=1)'").forward.status, Status::wrong);
}

TEST_F(Declarations, AJudgeReplacesTheReferenceOfItsPass) {
  EXPECT_EQ(only_result("'coins(shape=999,judged=1)'").forward.check_kind, "distribution");
  const reports::PassResult bent = only_result("'coins(shape=999,judged=1,bent=1)'").forward;
  EXPECT_EQ(bent.status, Status::wrong);
  EXPECT_EQ(bent.reason, "the coin is bent");
  const reports::CaseResult sound = only_result("'lookup(index=9,table=5)'");
  EXPECT_EQ(sound.forward.check_kind, "values");
  EXPECT_EQ(sound.backward.check_kind, "invariant");
  const reports::CaseResult flipped = only_result("'lookup(index=9,table=5,flipped=1)'");
  EXPECT_EQ(flipped.forward.check, "passed");
  EXPECT_EQ(flipped.backward.reason, "the gradient is flipped");
}

TEST_F(Declarations, IndicesAndShapedValuesStayValidInEveryDType) {
  const Outcome outcome =
      run("opperf_faulty verify 'lookup(index=9999,table=4096)' "
          "'lookup(index=9999,table=4096,same_dtype=1)' --dtype float16,bfloat16");
  EXPECT_EQ(outcome.code, 0) << outcome.out;
  EXPECT_EQ(only_result("'lookup(index=9,table=4096)/float16'").inputs.at(0).dtype, "float32");
  const reports::CaseResult own = only_result("'lookup(index=9:int8,table=4096)'");
  EXPECT_EQ(own.id, "lookup(index=9:int8,table=4096)/float32");
  EXPECT_EQ(own.forward.check, "passed");
  EXPECT_EQ(ids("'lookup(index=9:float32,table=5)'"), "lookup(index=9,table=5)/float32\n");
  EXPECT_TRUE(has(ids("'lookup(index=9,table=5:float16)'"), "has the dtype of the case"));
}

TEST_F(Declarations, GroupsOfInputsNeedNoOutputAndKeepTheIdShort) {
  EXPECT_EQ(ids("'overwrite(target0=4,target1=6,pairs=2)'"),
            "overwrite(target0=4,source0=4,target1=6,source1=6,pairs=2)/float32\n");
  const std::string id = "overwrite(target0=4,target7=6,pairs=50)/float32";
  const std::string option = "'" + id + "' -p ";
  for (const std::string profiler : {"native", "wall"}) {
    const reports::CaseResult result = only_result(option + profiler);
    EXPECT_EQ(result.id, id);
    EXPECT_EQ(result.forward.check, "passed");
  }
  EXPECT_EQ(run("opperf_faulty verify '" + id + "'").code, 0);
  EXPECT_TRUE(has(run("opperf_faulty describe '" + id + "'").out, "outputs              none"));
}

TEST_F(Declarations, NaNInTheReferenceIsAFaultOfTheCase) {
  const reports::PassResult pass = only_result("'careless_root(data=64)'").forward;
  EXPECT_EQ(pass.status, Status::error);
  EXPECT_TRUE(has(pass.reason.value_or(""), "NaN in the reference"));
}

}  // namespace
}  // namespace opperf::test
