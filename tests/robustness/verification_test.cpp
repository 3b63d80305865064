#include "runtime/verification/verification.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "ir/raising.h"
#include "runtime/plan/plan.h"
#include "tests/ops/op_case.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"

namespace graphrun::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

void replace_primitive(ir::Function& function, ir::Primitive from, ir::Primitive to) {
  for (ir::Instruction& instruction : function.instructions) {
    if (instruction.primitive == from) instruction.primitive = to;
  }
}

/// A real device, whose kernels compute `wrong` where their plan says `right`.
class MiscompilingDevice : public Device {
 public:
  MiscompilingDevice(const std::string& name, ir::Primitive right, ir::Primitive wrong)
      : Device({}), inner_(open_device(name)), right_(right), wrong_(wrong) {}

  std::string name() const override { return inner_->name(); }
  std::string description() const override { return inner_->description(); }
  bool is_host() const override { return inner_->is_host(); }
  std::unique_ptr<Stream> create_stream() override { return inner_->create_stream(); }

  std::shared_ptr<const Executable> compile(ir::Function function) override {
    replace_primitive(function, right_, wrong_);
    std::shared_ptr<const Executable> executable = inner_->compile(std::move(function));
    replace_primitive(const_cast<Plan*>(executable->plan())->function, wrong_, right_);
    return executable;
  }

 private:
  std::shared_ptr<Device> inner_;
  ir::Primitive right_;
  ir::Primitive wrong_;
};

class Verifying : public DeviceTest {
 protected:
  static Verification verify(const Graph& graph, const std::vector<NamedTensor>& inputs,
                             std::shared_ptr<Device> device = open_device(GetParam())) {
    return verify_kernels(std::make_shared<Engine>(graph, std::move(device)), inputs);
  }

  static std::shared_ptr<Device> miscompiling(ir::Primitive right, ir::Primitive wrong) {
    return std::make_shared<MiscompilingDevice>(GetParam(), right, wrong);
  }

  /// Three kernels, since no two of the reductions have the same rows.
  static Graph three_kernels() {
    GraphBuilder g;
    const Var x = g.placeholder("x", DType::F32);
    g.set_node_name("first");
    const Var columns = reduce_sum(x, {0});
    g.set_node_name("squash");
    const Var squashed = tanh(columns * g.variable("gain", noise({7})));
    g.set_node_name("second");
    const Var rows = reduce_sum(squashed, {1});
    g.set_node_name("third");
    g.output("y", reduce_max(rows, {0}));
    return g.finish();
  }

  static Graph lookup() {
    GraphBuilder g;
    g.output("y", g.op("gather", {g.variable("table", noise({5, 3})), g.placeholder("i", DType::I64)}));
    return g.finish();
  }

  const std::vector<NamedTensor> cube_{{"x", noise({3, 5, 7})}};
};

TEST_P(Verifying, SoundKernelsAgree) {
  const Verification found = verify(three_kernels(), cube_);
  EXPECT_FALSE(found.departure || found.first_nan || found.first_infinity);
  EXPECT_EQ(found.launches, 3);
  EXPECT_EQ(found.elements, 5 * 7 + 5 + 1);
  EXPECT_EQ(found.undecided, 0);
}

TEST_P(Verifying, NamesABrokenKernelAndReproducesIt) {
  const auto broken = [] { return miscompiling(ir::Primitive::Tanh, ir::Primitive::Erf); };
  const std::optional<Departure> departure = verify(three_kernels(), cube_, broken()).departure;
  ASSERT_TRUE(departure);
  EXPECT_EQ(departure->launch, 1);
  EXPECT_THAT(departure->nodes, ::testing::IsSupersetOf({"squash", "second"}));
  EXPECT_THAT(departure->difference, HasSubstr("5 of 5 elements differ"));

  const Graph reproducer = ir::raise_to_graph(departure->function);
  const std::vector<NamedTensor> inputs{{"x0", departure->arguments.at(0)}};
  const std::optional<Departure> again = verify(reproducer, inputs, broken()).departure;
  ASSERT_TRUE(again);
  EXPECT_EQ(again->launch, 0);
  EXPECT_EQ(again->difference, departure->difference);
  EXPECT_FALSE(verify(reproducer, inputs).departure);
}

TEST_P(Verifying, TheLowestMaskLeavesNothingUndecided) {
  GraphBuilder g;
  const Var mask = g.constant(f32({3}, {0, 0, std::numeric_limits<float>::lowest()}));
  g.output("y", softmax(g.placeholder("x", DType::F32) * 0.3 + mask));
  const Verification found = verify(g.finish(), {{"x", noise({4, 3})}});
  EXPECT_FALSE(found.departure);
  EXPECT_EQ(found.undecided, 0);
}

// cuBLASLt gives the tanh form for both. The sums have one term each, so that they add little slack.
TEST_P(Verifying, AHalfPrecisionGeluOfAProductIsWithinTheRoundingOfEitherForm) {
  for (const DType dtype : {DType::F16, DType::BF16}) {
    Tensor left = Tensor::full({dtype, {256, 64}}, 0);
    Tensor right = Tensor::full({dtype, {64, 256}}, 0);
    for (int64_t i = 0; i < 256; ++i) {
      left.set(i * 64, static_cast<double>(i - 128) / 24);
      right.set(i, 1 + static_cast<double>(i) / 256);
    }
    for (const char* form : {"erf", "tanh"}) {
      GraphBuilder g;
      g.output("y", apply("gelu", matmul(g.placeholder("x", dtype), g.constant(right)), {{"form", form}}));
      const Verification found = verify(g.finish(), {{"x", left}});
      EXPECT_EQ(found.departure ? found.departure->difference : "", "") << form;
      EXPECT_EQ(found.launches, 1);
      EXPECT_EQ(found.undecided, 0);
    }
  }
}

TEST_P(Verifying, NoticesACheckThatLetsAStrayIndexPass) {
  const std::vector<NamedTensor> stray{{"i", ints({1, 5})}};
  const Verification found = verify(lookup(), stray, miscompiling(ir::Primitive::And, ir::Primitive::Or));
  ASSERT_TRUE(found.departure);
  EXPECT_EQ(found.departure->difference, "a check passes that should fail");
  EXPECT_TRUE(fails_with(ErrorKind::RunFailed, "out of range", [&] { verify(lookup(), stray); }));
}

TEST_P(Verifying, NamesWhereAnInfinityAndANanAreBorn) {
  GraphBuilder g;
  const Var x = g.placeholder("x", DType::F32);
  g.set_node_name("grow");
  const Var columns = reduce_sum(exp(x), {0});
  g.set_node_name("scale");
  const Var shares = columns / reduce_sum(columns, {0});
  g.set_node_name("last");
  g.output("y", tanh(shares));
  const Graph graph = g.finish();

  const Verification found = verify(graph, {{"x", f32({2, 3}, {1, 2, 3, 4, 500, 6})}});
  ASSERT_TRUE(!found.departure && found.first_infinity && found.first_nan);
  EXPECT_THAT((Texts{found.first_infinity->node, found.first_infinity->cause}), ElementsAre("grow", "exp"));
  EXPECT_THAT((Texts{found.first_nan->node, found.first_nan->cause}), ElementsAre("scale", "div"));

  const std::optional<Sighting> given = verify(graph, {{"x", f32({2, 3}, {1, 2, 3, 4, NAN, 6})}}).first_nan;
  ASSERT_TRUE(given);
  EXPECT_THAT((Texts{given->node, given->cause}), ElementsAre("x", "input"));
}

INSTANTIATE_TEST_SUITE_P(, Verifying, ::testing::Values("cpu", "cuda"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace graphrun::test
