#include <gtest/gtest.h>

#include <string>

#include "tests/ops/op_case.h"
#include "tests/samediff/saved_graph.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace graphrun::test {
namespace {

SavedNode scalar_op(const char* op, const std::string& input, double scalar, const std::string& output) {
  const bool compares = std::string_view(op).find("than") != std::string_view::npos;
  return {.op = op,
          .inputs = {input},
          .outputs = {output},
          .dtype = compares ? DType::Bool : DType::F32,
          .scalar = scalar};
}

/// A graph with the scalar input "x".
class SameDiffControlFlow : public DeviceTest {
 protected:
  SameDiffControlFlow() { saved.placeholder("x"); }

  Tensor run(float x, const std::string& output) const {
    return run_graph(saved.read(), GetParam(), {{"x", f32({}, {x})}}, {output})[0].tensor;
  }

  /// "x:1" exists if x is positive, else "x:0".
  void branch_on_sign() {
    saved.add(scalar_op("greaterthan_scalar", "x", 0, "positive"));
    saved.add({"switch", {"x", "positive"}, {"x:0", "x:1"}});
  }

  /// A loop in which `name` runs from `start` down to 1, for as long as "<name>/more".
  void count_down(int64_t frame, const std::string& name, const std::string& start) {
    saved.loop_variable(frame, name, start, name + "/more", name + "/less");
    saved.add(scalar_op("greaterthan_scalar", name, 0, name + "/more"));
    saved.add(scalar_op("sub_scalar", name + ":1", 1, name + "/less"));
  }

  SavedGraph saved;
};

TEST_P(SameDiffControlFlow, ControlDependenciesPutAConstantInItsBranch) {
  branch_on_sign();
  saved.add({"identity", {"x:0"}, {"pivot"}});
  saved.constant("seven", f32({}, {7}), {"pivot"});
  saved.add({"merge", {"seven", "x:1"}, {"y"}});
  EXPECT_EQ(run(2, "y"), f32({}, {2}));
  EXPECT_EQ(run(-2, "y"), f32({}, {7}));
}

TEST_P(SameDiffControlFlow, WithoutThemTheMergeIsRefusedAndTheRestRuns) {
  branch_on_sign();
  saved.constant("seven", f32({}, {7}));
  saved.add({"merge", {"seven", "x:1"}, {"y"}});
  EXPECT_TRUE(fails_with(ErrorKind::Unsupported, "both inputs live", [&] { run(2, "y"); }));
  EXPECT_EQ(run(2, "positive"), bools({}, {1}));
}

TEST_P(SameDiffControlFlow, LoopStateIsUpdatedAllAtOnce) {
  saved.constant("zero", f32({}, {0}));
  saved.constant("one", f32({}, {1}));
  count_down(1, "i", "x");
  saved.loop_variable(1, "a", "zero", "i/more", "b:1");
  saved.loop_variable(1, "b", "one", "i/more", "sum");
  saved.add({"add", {"a:1", "b:1"}, {"sum"}});
  // The counter that M2.1 adds.
  saved.add({"merge", {"zero", "counter"}, {"counter"}});
  saved.add(scalar_op("add_scalar", "counter", 1, "counted"));
  EXPECT_EQ(run(10, "a/exit"), f32({}, {55}));
  EXPECT_EQ(run(10, "b/exit"), f32({}, {89}));
  EXPECT_EQ(saved.read().body.results.size(), 3);
}

TEST_P(SameDiffControlFlow, LoopsNestInsideABranchAndReadOutside) {
  branch_on_sign();
  saved.constant("zero", f32({}, {0}));
  count_down(1, "i", "x:1");
  saved.loop_variable(1, "outer", "zero", "i/more", "inner/exit");
  count_down(2, "j", "i:1");
  saved.loop_variable(2, "inner", "outer:1", "j/more", "sum");
  saved.add({"enter", {"x"}, {"x/outer"}, {1}});
  saved.add({"enter", {"x/outer"}, {"x/inner"}, {2}});
  saved.add({"add", {"inner:1", "x/inner"}, {"sum"}});
  saved.add({"merge", {"x:0", "outer/exit"}, {"y"}});
  EXPECT_EQ(run(4, "y"), f32({}, {(4 + 3 + 2 + 1) * 4}));
  EXPECT_EQ(run(-4, "y"), f32({}, {-4}));
}

TEST_P(SameDiffControlFlow, AnAssertRunsBeforeWhatWaitsForIt) {
  branch_on_sign();
  saved.add({"Assert", {"positive"}, {"checked"}, {3}, {}, DType::Bool});
  saved.add({.op = "neg", .inputs = {"x"}, .outputs = {"y"}, .waits_for = {"checked"}, .legacy = true});
  EXPECT_EQ(run(2, "y"), f32({}, {-2}));
  EXPECT_TRUE(fails_with(ErrorKind::RunFailed, "an assertion failed", [&] { run(-2, "y"); }));
}

TEST_P(SameDiffControlFlow, ATensorArrayFollowsItsFlowThroughALoop) {
  saved.constant("all", ints({-1}));
  saved.add({"create_list", {}, {"handle", "flow"}});
  count_down(1, "i", "x");
  saved.loop_variable(1, "flow/state", "x", "i/more", "written");  // any value will do as the first flow
  saved.add({"write_list", {"handle", "i/less", "i:1", "flow/state:1"}, {"written"}});
  saved.add({"gather_list", {"handle", "all", "flow/state/exit"}, {"y"}});
  EXPECT_EQ(run(3, "y"), f32({3}, {1, 2, 3}));
}

TEST_P(SameDiffControlFlow, WritesThatNoFlowChainsAreRefused) {
  saved.constant("zero", ints({0}));
  saved.constant("one", ints({1}));
  saved.add({"create_list", {}, {"handle", "flow"}});
  saved.add({"write_list", {"handle", "zero", "x", "flow"}, {"first"}});
  saved.add({"write_list", {"handle", "one", "x", "first"}, {"second"}});
  saved.add({.op = "read_list",
             .inputs = {"handle", "one"},
             .outputs = {"y"},
             .dtype = DType::Bool,
             .waits_for = {"second", "first"}});
  EXPECT_EQ(run(3, "y"), f32({}, {3}));
  saved.nodes[2].inputs[3] = "flow";
  EXPECT_TRUE(fails_with(ErrorKind::Unsupported, "not chained", [&] { run(3, "y"); }));
}

GRAPHRUN_ON_EACH_DEVICE(SameDiffControlFlow);

TEST(SameDiffDataflow, RefusesACycleThatIsNoLoop) {
  SavedGraph saved;
  saved.add({"add", {"b", "b"}, {"a"}});
  saved.add({"add", {"a", "a"}, {"b"}});
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "a cycle that is not a loop", [&] { saved.read(); }));
}

TEST(SameDiffDataflow, RefusesNestingPastTheLimit) {
  SavedGraph saved;
  saved.placeholder("0:1", DType::Bool);
  for (int depth = 0; depth < 200; ++depth) {
    const std::string before = format("{}:1", depth);
    saved.add({"switch", {before, before}, {format("{}:0", depth + 1), format("{}:1", depth + 1)}});
  }
  EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "nests deeper", [&] { saved.read(); }));
}

}  // namespace
}  // namespace graphrun::test
