#include "runtime/params.h"

#include "tests/support/arrays.h"

namespace opperf::test {
namespace {

struct Sample {
  enum class Mode : uint8_t { fast, slow };
  int64_t count = 0;
  double rate = 0.5;
  bool flag = false;
  Tuple kernel;
  std::optional<int64_t> axis = 1;
  std::optional<DType> dtype;
  Mode mode = Mode::fast;

  static void describe(Fields<Sample>& f) {
    f.add("count", &Sample::count, "").required().at_least(1).at_most(9);
    f.add("rate", &Sample::rate, "").at_least(0);
    f.add("flag", &Sample::flag, "");
    f.add("kernel", &Sample::kernel, "").at_least(1);
    f.add("axis", &Sample::axis, "");
    f.add("dtype", &Sample::dtype, "");
    f.choice("mode", &Sample::mode, {"fast", "slow"}, "");
  }
};

TEST(Params, PythonsSpellingsHaveOneCanonicalForm) {
  const ParamSchema schema = ParamSchema::of<Sample>();
  const std::vector<std::array<std::string, 3>> rows = {
      {"rate", "1e-05", "1e-05"},        {"rate", " 2.50 ", "2.5"},
      {"flag", "True", "true"},          {"flag", "0", "false"},
      {"kernel", "(3, 3)", "(3,3)"},     {"kernel", "[3,3]", "(3,3)"},
      {"kernel", "(3,)", "3"},           {"kernel", "()", "()"},
      {"axis", "None", "None"},          {"axis", "-1", "-1"},
      {"dtype", "'Float16'", "float16"}, {"mode", "slow", "slow"}};
  for (const auto& [name, text, canonical] : rows) {
    EXPECT_EQ(ParamSchema::spell(*schema.find(name), schema.parse({{"count", "3"}, {name, text}})),
              canonical)
        << text;
  }
  const Params defaults = schema.parse({{"count", "3.0"}});
  EXPECT_EQ(defaults.as<Sample>().count, 3);
  EXPECT_EQ(defaults.as<Sample>().axis, 1);
  EXPECT_EQ(schema.spell_default(*schema.find("rate")), "0.5");
}

TEST(Params, ErrorsNameTheParameterAndTheCause) {
  const ParamSchema schema = ParamSchema::of<Sample>();
  const std::vector<std::pair<ParamStrings, std::string>> rows = {
      {{}, "parameter count is required"},
      {{{"count", "10"}}, "parameter count: 10 is above 9"},
      {{{"count", "1.5"}}, "\"1.5\" is not a 64-bit integer"},
      {{{"count", "99999999999999999999"}}, "is not a 64-bit integer"},
      {{{"count", "1"}, {"count", "2"}}, "given twice"},
      {{{"rate", "nan"}}, "parameter rate: nan is below 0"},
      {{{"rate", "0,5"}}, "is not a number"},
      {{{"kernel", "(3,0)"}}, "parameter kernel: 0 is below 1"},
      {{{"flag", "maybe"}}, "neither true nor false"},
      {{{"mode", "Fast"}}, "is not one of fast, slow"},
      {{{"dtype", "float"}}, "no dtype named \"float\""},
      {{{"axes", "1"}}, R"(no parameter named "axes"; did you mean "axis"?)"}};
  for (const auto& row : rows)
    EXPECT_TRUE(fails_with([&] { schema.parse(row.first); }, row.second)) << row.second;
}

}  // namespace
}  // namespace opperf::test
