#include <nlohmann/json.hpp>

#include "tests/command/fixture.h"

namespace graphrun::test {
namespace {

TEST_F(Command, VerifyCountsWhatItComparedAndNamesANan) {
  GraphBuilder g;
  g.set_node_name("root\x1b");
  g.output("y", sqrt(g.placeholder("x", DType::F32)));
  save(g, "m.fb");
  const Finished done = graphrun({"verify", "m.fb", "--input", "x=[4,-1]", "--reproducer", "small"});
  EXPECT_EQ(done.code, 0) << done.err;
  EXPECT_EQ(done.out,
            "every kernel agrees with the interpreter: 1 launched, 2 elements compared\n"
            "first NaN: in kernel 0, from sqrt in node 'root\\x1b'\n");
  EXPECT_FALSE(std::filesystem::exists("small.fb"));

  const auto report =
      nlohmann::json::parse(graphrun({"verify", "m.fb", "--input", "x=Infinity", "--json"}).out);
  EXPECT_TRUE(report["departure"].is_null() && report["first_nan"].is_null());
  EXPECT_EQ(report["first_infinity"].dump(), R"({"cause":"input","kernel":0,"node":"x"})");
}

}  // namespace
}  // namespace graphrun::test
