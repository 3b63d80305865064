#include <cmath>

#include "graph/compare.h"
#include "graph/random.h"
#include "serialization/tensor_io.h"
#include "tests/command/fixture.h"

namespace graphrun::test {
namespace {

using ::testing::HasSubstr;

class Converting : public Command {
 protected:
  static Var weights(GraphBuilder& g, const Shape& shape) {
    return g.variable("", random_tensor({DType::F32, shape}, shape[0]));
  }

  static Tensor result_of(const std::string& model) {
    EXPECT_EQ(graphrun({model, "--device", "cpu", "--save", "out.npz"}).code, 0);
    return read_npz("out.npz").at(0).tensor.copy();
  }
};

TEST_F(Converting, QuantizesTablesFiltersAndMatricesInEitherLayout) {
  GraphBuilder g;
  const Var rows = g.op("gather", {weights(g, {100, 160}), g.placeholder("ids", DType::I64, Shape{1, 6})});
  const Var filtered =
      g.op("conv", {rows, weights(g, {3, 160, 70})}, {{"channels_last", true}, {"weight_layout", "*io"}});
  g.output("y", matmul(matmul(filtered, weights(g, {70, 901})), transpose(weights(g, {200, 901}), {1, 0})));
  save(g, "m.fb");
  const Tensor original = result_of("m.fb");

  struct Form {
    const char* name;
    double size;  // over the original's
    double error;
  };
  for (const auto& [name, size, error] : {Form{"int8", 0.27, 0.02}, Form{"int4", 0.19, 0.2}}) {
    const Finished done = graphrun({"convert", "m.fb", "small.fb", "--weights", name, "--device", "cpu"});
    EXPECT_THAT(done.out, HasSubstr("4 weights went from 1.17 MB to 0.")) << done.err;
    EXPECT_THAT(done.out, HasSubstr("y: moved by "));
    EXPECT_LT(std::filesystem::file_size("small.fb"), size * std::filesystem::file_size("m.fb"));
    EXPECT_EQ(find_difference(result_of("small.fb"), original, {.of_largest = error}).value_or(""), "")
        << name;
  }
}

TEST_F(Converting, LeavesSmallAndInfiniteWeights) {
  GraphBuilder g;
  const Var infinite = g.variable("", Tensor::full({DType::F32, {8, 2048}}, INFINITY));
  g.output("y", matmul(matmul(g.placeholder("x", DType::F32, Shape{1, 4}), weights(g, {4, 8})), infinite));
  save(g, "m.fb");
  const Finished done = graphrun({"convert", "m.fb", "m.fb", "--weights", "int4", "--device", "cpu"});
  EXPECT_THAT(done.out, HasSubstr("0 weights")) << done.err;
  EXPECT_THAT(done.out, HasSubstr("y: did not move"));
  expect_refusal({"convert", "m.fb", "out.fb", "--weights", "int3"}, 2, "expected int8|int4");
}

}  // namespace
}  // namespace graphrun::test
