// The launches of whole models. A change that adds some must say why; one that saves some lowers these
// figures.
#include <gtest/gtest.h>

#include <cmath>
#include <string>

#include "codegen/cpu/target.h"
#include "codegen/cuda/target.h"
#include "graph/builder.h"
#include "graph/format.h"
#include "graph/random.h"
#include "runtime/plan/plan.h"
#include "tests/support/recording.h"

namespace graphrun::test {
namespace {

class Launches : public ::testing::Test {
 protected:
  static constexpr int64_t kWidth = 128;
  static constexpr int64_t kHeads = 2;

  Var input(const Shape& shape) {
    inputs_.push_back({format("x{}", inputs_.size()), Tensor::full({DType::F32, shape}, 0)});
    return g.placeholder(inputs_.back().name, DType::F32, shape);
  }

  const std::vector<NamedTensor>& inputs() const { return inputs_; }

  Var weights(const Shape& shape) { return g.constant(random_tensor({DType::F32, shape}, ++seed_)); }
  Var dense(Var x, int64_t from, int64_t to) { return matmul(x, weights({from, to})) + weights({to}); }

  /// Self-attention and a feed-forward layer, each with a norm before it and a residual around it.
  Var transformer_block(Var x, Var past_keys = {}, Var past_values = {}) {
    const auto norm = [&](Var y) { return g.op("layer_norm", {y, weights({kWidth}), weights({kWidth})}); };
    const Var normed = norm(x);
    Vars operands;
    for (int i = 0; i < 3; ++i) operands.push_back(dense(normed, kWidth, kWidth));
    operands.insert(operands.end(), {Var{}, past_keys, past_values});
    const Vars attended =
        g.op_with_outputs("attention", 3, operands, {{"heads", kHeads}, {"kv_heads", kHeads}});
    if (past_keys) results_.insert(results_.end(), {attended[1], attended[2]});
    x = x + dense(attended[0], kWidth, kWidth);
    return x + dense(apply("gelu", dense(norm(x), kWidth, 4 * kWidth)), 4 * kWidth, kWidth);
  }

  Var normalized_conv(Var x, int64_t from, int64_t to) {
    const Var y = g.op("conv", {x, weights({to, from, 3, 3})}, {{"padding", "same_upper"}});
    return g.op("batch_norm", {y, weights({to}), exp(weights({to})), weights({to}), weights({to})});
  }

  void expect_launches(Var result, size_t on_cpu, size_t on_gpu) {
    results_.push_back(result);
    for (size_t i = 0; i < results_.size(); ++i) g.output(format("y{}", i), results_[i]);
    const std::vector<ir::Function> stages = stages_of(g.finish(), inputs_);
    ASSERT_EQ(stages.size(), 1);
    const Plan cpu = make_plan(stages[0], codegen::cpu::CpuTarget(), {});
    EXPECT_EQ(cpu.steps.size(), on_cpu) << to_text(cpu);
    const Plan gpu = make_plan(stages[0], codegen::cuda::CudaTarget(*codegen::cuda::typical_card(90)), {});
    EXPECT_EQ(gpu.steps.size(), on_gpu) << to_text(gpu);
  }

  GraphBuilder g;

 private:
  std::vector<NamedTensor> inputs_;
  Vars results_;
  uint64_t seed_ = 0;
};

// The CPU gathers along the rows first, and then transposes in tiles.
TEST_F(Launches, OfASpectrumOfAPrimeLength) { expect_launches(g.op("dft", {input({64, 1021, 1})}), 1, 1); }

TEST_F(Launches, OfALongSpectrum) { expect_launches(g.op("dft", {input({2, 65536, 2})}), 2, 2); }

TEST_F(Launches, OfGatheringFromEachRowAndTransposing) {
  const Var places = g.constant(Tensor::full({DType::I64, {200, 200}}, 5));
  const Var gathered = g.op("gather_elements", {input({200, 300}), places}, {{"axis", 1}});
  expect_launches(transpose(gathered, {1, 0}) + input({200, 200}), 2, 1);
}

TEST_F(Launches, OfAssigningToSlices) {
  Var x = input({300, 64});
  for (const int64_t first : {10, 101}) {
    const Var rows = g.op("range", {g.integers({first}), g.integers({first + 80}), g.integers({2})});
    x = g.op("scatter", {x, rows, tanh(input({40, 64}))});
  }
  expect_launches(exp(x), 1, 1);
}

// What belongs to a pixel is computed again for each of its colours, rather than stored.
TEST_F(Launches, OfWarpingAnImage) {
  const Var image = input({2, 3, 16, 16});
  expect_launches(g.op("grid_sample", {image, input({2, 16, 16, 2})}), 1, 1);
}

TEST_F(Launches, OfATransformerEncoder) {
  expect_launches(transformer_block(transformer_block(input({1, 16, kWidth}))), 14, 14);
}

TEST_F(Launches, OfADecoderWithACache) {
  const Shape cache{1, kHeads, 9, kWidth / kHeads};
  Var x = input({1, 1, kWidth});
  for (int layer = 0; layer < 2; ++layer) {
    const Var keys = input(cache);
    x = transformer_block(x, keys, input(cache));
  }
  expect_launches(x, 18, 18);
}

// On the GPU the norms, the rotations and the gate are part of the four products. Two launches
// copy the cache, which is not state here.
TEST_F(Launches, OfATokenThroughALayerOfLlama) {
  constexpr int64_t kWide = 512;
  const auto norm = [&](Var y) { return g.op("rms_norm", {y, weights({kWide})}); };
  const auto linear = [&](Var y, int64_t columns) { return matmul(y, weights({kWide, columns})); };
  Var x = input({1, 1, kWide});
  const Var normed = norm(x);
  const Vars angles{input({1, 1, 32}), input({1, 1, 32})};
  const auto rotated = [&](int64_t heads) {
    return g.op("rotary_embedding", {linear(normed, 64 * heads), angles[0], angles[1]}, {{"heads", heads}});
  };
  const Vars operands{rotated(8), rotated(2),           linear(normed, 128),
                      {},         input({1, 2, 9, 64}), input({1, 2, 9, 64})};
  x = x + linear(g.op("attention", operands, {{"heads", 8}, {"kv_heads", 2}}), kWide);
  const Var hidden = norm(x);
  const Var gate = apply("silu", linear(hidden, kWide));
  expect_launches(x + linear(gate * linear(hidden, kWide), kWide), 11, 7);
}

TEST_F(Launches, OfAResidualNetwork) {
  Var x = relu(normalized_conv(input({1, 3, 16, 16}), 3, 16));
  x = apply("max_pool", x, {{"window", Integers{2, 2}}, {"strides", Integers{2, 2}}});
  for (int block = 0; block < 2; ++block)
    x = relu(x + normalized_conv(relu(normalized_conv(x, 16, 16)), 16, 16));
  expect_launches(softmax(dense(reduce_mean(x, {2, 3}), 16, 10)), 10, 10);
}

// On the GPU the weights' gradient is a matmul of windows, split along its depth and joined in the update.
TEST_F(Launches, OfAStepOfGradientDescentOnAConvolution) {
  const Var filters = input({8, 3, 3, 8});
  const Var y =
      g.op("conv", {input({16, 14, 14, 8}), filters}, {{"channels_last", true}, {"weight_layout", "o*i"}});
  expect_launches(filters - g.op("gradient", {tanh(y), filters}) * 0.125, 4, 4);
}

TEST_F(Launches, OfALargeTransposedProductOnTheCpuEndInAMap) {
  g.output("y", transpose(matmul(input({1024, kWidth}), weights({kWidth, kWidth})), {1, 0}));
  const Plan plan = make_plan(stages_of(g.finish(), inputs())[0], codegen::cpu::CpuTarget(), {});
  ASSERT_EQ(plan.steps.size(), 2) << to_text(plan);
  EXPECT_FALSE(plan.steps[1].kernel.head);
}

TEST_F(Launches, OfQuantizedLayersAreTheirProducts) {
  const auto dequantized = [&](const Shape& shape, const Shape& scales, const Attributes& grouping) {
    const Var codes = g.constant(random_tensor({DType::I8, shape}, 1, -100, 100));
    return g.op("dequantize", {codes, weights(scales)}, grouping);
  };
  const auto rounded = [&](Var x) {
    const Var scale = g.scalar_like(x, 0.1);
    return g.op("dequantize", {g.op("quantize", {x, scale}), scale});
  };
  Var x =
      matmul(input({2, kWidth}), dequantized({kWidth, kWidth}, {4, kWidth}, {{"axis", 0}, {"block", 32}}));
  x = matmul(rounded(x), dequantized({kWidth, kWidth}, {kWidth}, {}));
  g.output("y", matmul(rounded(x), dequantized({kWidth, kWidth}, {kWidth}, {})));
  const Plan plan = make_plan(stages_of(g.finish(), inputs())[0], codegen::cpu::CpuTarget(), {});
  ASSERT_EQ(plan.steps.size(), 3) << to_text(plan);
  for (const Step& step : plan.steps) {
    const codegen::Buffer& stored = step.kernel.buffers[step.kernel.head->operands[1].buffer];
    EXPECT_EQ(size_of(stored.dtype), 1) << to_text(plan);
  }
}

// Read for each example, the choice between sines and cosines would keep the sum from using vectors.
TEST_F(Launches, OfAddingInterleavedPositionsStoreThemFirst) {
  const Var table = g.op("stack", {input({30, 32}), input({30, 32})}, {{"axis", 2}});
  expect_launches(input({8, 30, 64}) + reshape(table, {30, 64}), 2, 2);
}

TEST_F(Launches, OfAnLstmThatRoundsItsFactorsMultiplyBytesBothWays) {
  const auto dequantized = [&](const Shape& shape) {
    return cast(g.constant(random_tensor({DType::I8, shape}, 1, -100, 100)), DType::F32) * 0.001;
  };
  g.output("y", g.op("lstm", {input({40, 2, 16}), dequantized({2, 16, 64}), dequantized({2, 16, 64})},
                     {{"direction", "both"}, {"round_factors", true}}));
  const codegen::cpu::CpuTarget target;
  std::vector<DType> products;
  for (const ir::Function& stage : stages_of(g.finish(), inputs())) {
    for (const Step& step : make_plan(stage, target, {}).steps) {
      if (step.kernel.head) products.push_back(step.kernel.head->operation.type.dtype);
    }
  }
  EXPECT_EQ(products, std::vector(4, DType::I32));
}

}  // namespace
}  // namespace graphrun::test
