#include <map>

#include "tests/tools/program.h"

namespace opperf::test {
namespace {

namespace fs = std::filesystem;

std::map<std::string, std::string> pages_in(const fs::path& docs) {
  std::map<std::string, std::string> pages = {
      {"operators.md", reports::read_file(docs / "operators.md")}};
  for (const auto& entry : fs::directory_iterator(docs / "operators"))
    pages[fs::relative(entry.path(), docs)] = reports::read_file(entry.path());
  return pages;
}

using OperatorReference = Program;

TEST_F(OperatorReference, IsWhatTheDeclarationsSay) {
  ASSERT_EQ(run("opperf document docs").code, 0);
  const auto fresh = pages_in(folder / "docs");
  auto stored = pages_in(OPPERF_DOCS_FOLDER);
  for (const auto& [name, text] : stored)
    EXPECT_TRUE(fresh.contains(name)) << "docs/" << name << " has no category; remove it";
  for (const auto& [name, text] : fresh)
    EXPECT_TRUE(stored[name] == text)
        << "docs/" << name << " is stale; run tools/opperf document docs";
}

}  // namespace
}  // namespace opperf::test
