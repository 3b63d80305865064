// How often models are planned as their shapes change. Every run is also compared with the interpreter.
#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "graph/builder.h"
#include "graph/compare.h"
#include "graph/format.h"
#include "graph/random.h"
#include "runtime/compile_count.h"
#include "runtime/execution/batch_of_one.h"
#include "runtime/execution/executor.h"
#include "tests/support/devices.h"
#include "tests/support/dice.h"

namespace graphrun::test {
namespace {

class PlanCounts : public ::testing::Test {
 protected:
  static constexpr int64_t kWidth = 16;
  static constexpr int64_t kHeads = 2;

  Tensor noise(const Shape& shape) { return random_tensor({DType::F32, shape}, ++seed_, -0.5, 0.5); }
  Var weights(const Shape& shape) { return g.constant(noise(shape)); }
  Var dense(Var x) { return matmul(x, weights({kWidth, kWidth})) + weights({kWidth}); }

  /// The result, and the keys and values so far.
  Vars transformer_block(Var x, Var past_keys = {}, Var past_values = {}) {
    const Var normed = g.op("layer_norm", {x, weights({kWidth}), weights({kWidth})});
    Vars results = g.op_with_outputs(
        "attention", 3, {dense(normed), dense(normed), dense(normed), Var{}, past_keys, past_values},
        {{"heads", kHeads}, {"kv_heads", kHeads}, {"after", 0}});
    results[0] = x + dense(apply("gelu", dense(results[0])));
    return results;
  }

  void add_decoder() {
    const Shape cache{kUnknownDim, kHeads, kUnknownDim, kWidth / kHeads};
    const Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, kUnknownDim, kWidth});
    const Var keys = g.placeholder("past_keys", DType::F32, cache);
    const Vars results = transformer_block(x, keys, g.placeholder("past_values", DType::F32, cache));
    g.output("y", results[0]);
    g.output("present_keys", results[1]);
    g.output("present_values", results[2]);
  }

  void add_lstm() {
    const Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, kUnknownDim, 3});
    g.output("y", g.op("lstm", {x, weights({3, 16}), weights({4, 16})}));
  }

  void load() {
    graph_ = g.finish();
    executor.emplace(std::make_shared<Engine>(graph_, open_device("cpu", {.threads = 1})));
  }

  std::vector<NamedTensor> run(const std::vector<NamedTensor>& inputs, bool is_checked = true) {
    std::vector<NamedTensor> actual = executor->run(inputs);
    if (is_checked) expect_near(actual[0].tensor, run_graph(graph_, "reference", inputs)[0].tensor);
    return actual;
  }

  static void expect_near(const Tensor& actual, const Tensor& expected) {
    EXPECT_EQ(find_difference(actual, expected, Tolerance::usual_for(DType::F32)).value_or(""), "")
        << to_string(expected.type());
  }

  /// The interpreter is slow, so it checks every tenth.
  void run_random_shapes(const std::function<Shape(Dice&)>& draw) {
    load();
    Dice dice(1);
    for (int i = 0; i < 200; ++i) run({{"x", noise(draw(dice))}}, i % 10 == 0);
  }

  Planner::Statistics statistics() { return executor->engine().planner().statistics(); }

  GraphBuilder g;
  std::optional<Executor> executor;

 private:
  Graph graph_;
  uint64_t seed_ = 0;
};

TEST_F(PlanCounts, OfAnEncoderAreOneForEachAxisThatIsOne) {
  const Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, kUnknownDim, kWidth});
  g.output("y", reduce_mean(transformer_block(transformer_block(x)[0])[0], {1}));
  run_random_shapes([](Dice& dice) { return Shape{dice.between(1, 4), dice.between(1, 40), kWidth}; });
  EXPECT_LE(statistics().plans, 4);
  EXPECT_EQ(statistics().fixing_sizes, std::set<std::string>());
}

TEST_F(PlanCounts, OfABatchOfOneMayBeMadeAhead) {
  g.output("y",
           transformer_block(g.placeholder("x", DType::F32, Shape{kUnknownDim, kUnknownDim, kWidth}))[0]);
  load();
  const Input batch{executor->engine().find_input("x"), {DType::F32, {3, 7, kWidth}}};
  const Output result{executor->default_output(0)};
  BatchOfOnePlanning(executor->shared_engine(), {&batch, 1}, {&result, 1}).wait();
  EXPECT_EQ(statistics().plans, 1);
  run({{"x", noise({1, 12, kWidth})}});
  EXPECT_EQ(statistics().plans, 1);
}

TEST_F(PlanCounts, OfAConvolutionalNetworkServeAnyImage) {
  Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, 3, kUnknownDim, kUnknownDim});
  const auto convolve = [&](const Shape& filters, int64_t stride, int64_t groups) {
    return relu(g.op("conv", {x, weights(filters)},
                     {{"pads", Integers(4, 1)}, {"strides", Integers(2, stride)}, {"groups", groups}}));
  };
  x = convolve({8, 3, 3, 3}, 2, 1);
  x = convolve({8, 1, 3, 3}, 1, 8);
  x = apply("max_pool", x, {{"window", Integers{2, 2}}, {"strides", Integers{2, 2}}});
  x = g.op("resize", {x, Var{}, g.constant(Tensor::of<float>({4}, {1, 1, 2, 1.75}))}, {{"filter", "linear"}});
  x = convolve({kWidth, 8, 3, 3}, 1, 1);
  g.output("y", softmax(dense(reduce_mean(x, {2, 3}))));
  run_random_shapes(
      [](Dice& dice) { return Shape{dice.between(1, 3), 3, dice.between(8, 30), dice.between(8, 30)}; });
  EXPECT_LE(statistics().plans, 2);
  EXPECT_EQ(statistics().fixing_sizes, std::set<std::string>());
}

TEST_F(PlanCounts, OfSoundsAreApartFromThoseOfShortSeries) {
  Var x = g.placeholder("x", DType::F32, Shape{1, 1, kUnknownDim});
  x = relu(g.op("conv", {x, weights({4, 1, 8})}, {{"strides", Integers{4}}}));
  g.output("y", g.op("conv_transpose", {x, weights({4, 1, 7})}, {{"strides", Integers{4}}}));
  load();
  for (const int64_t length : {100, 333, 2047}) run({{"x", noise({1, 1, length})}});
  EXPECT_EQ(statistics().plans, 1);
  for (const int64_t length : {2048, 5001, 16000}) run({{"x", noise({1, 1, length})}});
  EXPECT_EQ(statistics().plans, 2);
}

TEST_F(PlanCounts, OfOverlappingFramesServeAnyCount) {
  const Var frames = g.placeholder("x", DType::F32, Shape{2, 8, kUnknownDim});
  const Var length = apply("size_of", frames, {{"axis", 2}}) * 3 + 5;
  g.output("y", g.op("col2im", {frames, reshape(length, {1}), g.integers({8})}, {{"strides", Integers{3}}}));
  run_random_shapes([](Dice& dice) { return Shape{2, 8, dice.between(2, 50)}; });
  EXPECT_EQ(statistics().plans, 1);
}

TEST_F(PlanCounts, OfSpectraServeAnyNumberOfFrames) {
  const Var frames = g.placeholder("x", DType::F32, Shape{kUnknownDim, kUnknownDim, 40, 1});
  const Var spectra = g.op("dft", {frames}, {{"onesided", true}});
  g.output("y", g.op("dft", {spectra * spectra}, {{"onesided", true}, {"inverse", true}}));
  run_random_shapes([](Dice& dice) { return Shape{dice.between(2, 4), dice.between(2, 40), 40, 1}; });
  EXPECT_EQ(statistics().plans, 1);
}

TEST_F(PlanCounts, OfSegmentsAndContractionsServeAnyNumberOfRows) {
  const Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, 3, kWidth});
  const Var rows = g.op("tensordot", {x, weights({kWidth, 5}), g.integers({2}), g.integers({0})});
  const Var ids = g.op("arg_max", {rows, g.integers({1, 2})});
  const Var count = apply("size_of", x, {{"axis", 0}}) + 15;
  g.output("y", g.op("segment_reduce", {rows, ids, count}, {{"combine", "mean"}}));
  run_random_shapes([](Dice& dice) { return Shape{dice.between(2, 60), 3, kWidth}; });
  EXPECT_EQ(statistics().plans, 1);
}

TEST_F(PlanCounts, OfBlocksAndDeformedWindowsServeAnyImage) {
  Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, 2, kUnknownDim, kUnknownDim});
  const Attributes padded{{"pads", Integers(4, 1)}};
  x = g.op("deform_conv", {x, weights({2, 2, 3, 3}), g.op("conv", {x, weights({18, 2, 3, 3})}, padded)},
           padded);
  const Vars blocks{g.integers({2, 2}), g.integers({0, 2, 2, 0})};
  x = g.op("space_to_batch", {transpose(x, {0, 2, 3, 1}), blocks[0], blocks[1]});
  g.output("y", g.op("batch_to_space", {x - reduce_mean(x, {0}), blocks[0], blocks[1]}));
  run_random_shapes([](Dice& dice) {
    return Shape{dice.between(2, 3), 2, 2 * dice.between(2, 6), 2 * dice.between(2, 6)};
  });
  EXPECT_EQ(statistics().plans, 1);
}

TEST_F(PlanCounts, OfTreesServeAnyBatchButTheSmallest) {
  const Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, 2});
  const Var walked = g.op("decision_trees",
                          {x, g.integers({0}), g.integers({2, 0, 0}),
                           g.constant(Tensor::of<float>({3}, {0.1F, -INFINITY, -INFINITY})),
                           g.integers({1, 1, 2}), weights({3, 1})},
                          {{"depth", 2}});
  const Var one_test = reshape(g.integers({1}), {1, 1});
  g.output("y", walked + g.op("small_decision_trees",
                              {x, one_test, weights({1, 1}), one_test - 1, weights({1, 2, 1})}));
  run_random_shapes([](Dice& dice) { return Shape{dice.between(9, 90), 2}; });
  EXPECT_EQ(statistics().plans, 1);
}

TEST_F(PlanCounts, OfAffineGridsServeAnyImage) {
  const Var x = g.placeholder("x", DType::F32, Shape{1, 2, kUnknownDim, kUnknownDim});
  g.output("y", g.op("affine_grid", {weights({1, 2, 3}), apply("shape_of", x)}));
  run_random_shapes([](Dice& dice) { return Shape{1, 2, dice.between(2, 20), dice.between(2, 20)}; });
  EXPECT_EQ(statistics().plans, 1);
}

TEST_F(PlanCounts, OfACountedLoopServeAnyBatch) {
  const Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, kUnknownDim, kWidth});
  const GraphBuilder::ForLoop loop{
      .count = apply("size_of", x, {{"axis", 0}}), .series = {x}, .state = {reduce_mean(x, {0})}};
  g.output("y", g.for_loop(loop, [&](const Vars& row_and_state) {
    return Vars{tanh(dense(row_and_state[1]) + row_and_state[0])};
  })[0]);
  run_random_shapes([](Dice& dice) { return Shape{dice.between(2, 40), dice.between(2, 9), kWidth}; });
  EXPECT_EQ(statistics().plans, 1);
}

TEST_F(PlanCounts, OfRowsThatAreReadAskewServeAnyLength) {
  const Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, kUnknownDim});
  const Var padded = g.op("pad", {x, g.integers({0, 1, 0, 0})});
  const Var turned = g.op("reshape", {padded, g.op("reverse", {apply("shape_of", padded), g.integers({0})})});
  g.output("y", softmax(turned));
  run_random_shapes([](Dice& dice) { return Shape{dice.between(2, 90), dice.between(2, 90)}; });
  EXPECT_LE(statistics().plans, 2);
}

TEST_F(PlanCounts, OfWindowsServeEveryWidthThatATileCanMeet) {
  Var x = g.placeholder("x", DType::F32, Shape{1, 3, 3, kUnknownDim});
  const auto convolve = [&](const Shape& filters, int64_t groups, int64_t stride, int64_t dilation) {
    return g.op("conv", {x, weights(filters)},
                {{"padding", "same_upper"},
                 {"strides", Integers{1, stride}},
                 {"dilations", Integers{1, dilation}},
                 {"groups", groups}});
  };
  x = relu(convolve({32, 3, 3, 3}, 1, 2, 1));
  x = x + convolve({32, 1, 3, 5}, 32, 1, 3);
  x = x + convolve({32, 1, 1, 19}, 32, 1, 1);
  g.output("y", convolve({2, 32, 1, 3}, 1, 1, 1));
  load();
  for (int64_t width = 3; width < 70; width += 3) run({{"x", noise({1, 3, 3, width})}});
  EXPECT_EQ(statistics().plans, 1);
}

TEST_F(PlanCounts, OfQuantizedLayersServeAnyBatchAndLength) {
  const auto bytes = [&](DType dtype, const Shape& shape) {
    return g.constant(random_tensor({dtype, shape}, 1, 0, 100));
  };
  const Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, kWidth, kUnknownDim});
  const Var scale = g.scalar_like(x, 1 / 256.0);
  const Var zero = bytes(DType::U8, {});
  const Var filtered = g.op(
      "integer_conv",
      {g.op("quantize", {x, scale, zero}), bytes(DType::I8, {32, kWidth, 3}), {}, zero, bytes(DType::I8, {})},
      {{"pads", Integers{1, 1}}});
  const Var rows = transpose(cast(filtered, DType::F32) * scale, {0, 2, 1});
  const Var codes = g.op("quantize", {rows, g.scalar_like(x, 16), zero});
  const Var exact = cast(g.op("integer_matmul", {codes, bytes(DType::U8, {32, 32}), zero, zero}), DType::F32);
  g.output("y", g.op("packed_matmul", {exact, bytes(DType::U8, {8, 16}), weights({8})}));
  g.output("first", g.op("gather", {rows, g.integers({0, 0})}));
  run_random_shapes([](Dice& dice) { return Shape{dice.between(1, 3), kWidth, dice.between(2, 40)}; });
  EXPECT_LE(statistics().plans, 2);
  EXPECT_EQ(statistics().fixing_sizes, std::set<std::string>());
}

// A token takes two stages, since the first finds where the sequence ends.
TEST_F(PlanCounts, OfADecoderThatIsToldItsLengthsDoNotGrowWithItsState) {
  const Shape cache{kUnknownDim, kHeads, kUnknownDim, kUnknownDim};  // as onnxruntime-genai declares it
  const Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, kHeads, kUnknownDim, kWidth});
  const Var mask = g.placeholder("mask", DType::I64, Shape{kUnknownDim, kUnknownDim});
  const Vars y = g.op_with_outputs("cached_attention", 3,
                                   {x,
                                    x,
                                    dense(x),
                                    reduce_sum(mask, {1}) - 1,
                                    apply("size_of", mask, {{"axis", 1}}),
                                    {},
                                    g.placeholder("past_keys", DType::F32, cache),
                                    g.placeholder("past_values", DType::F32, cache)});
  g.output("y", y[0]);
  g.output("present_keys", y[1]);
  g.output("present_values", y[2]);
  load();
  executor->state().add_usual_pairs(executor->engine().graph());
  for (int64_t length = 5; length < 300; ++length) {
    run({{"x", noise({1, kHeads, length == 5 ? 5 : 1, kWidth})},
         {"mask", Tensor::full({DType::I64, {1, length}}, 1)}},
        false);
  }
  EXPECT_LE(statistics().plans, 3);
}

// The stages before and after the loop are each a plan.
TEST_F(PlanCounts, OfAnLstmServeAnyNumberOfSteps) {
  add_lstm();
  run_random_shapes([](Dice& dice) { return Shape{dice.between(2, 60), dice.between(1, 4), 3}; });
  EXPECT_LE(statistics().plans, 4);
}

TEST_F(PlanCounts, OfALongLstmAreThoseOfAShortOne) {
  add_lstm();
  load();
  run({{"x", noise({100, 1, 3})}});
  const int64_t plans = statistics().plans;
  const Tensor series = noise({100'000, 1, 3});
  const Tensor outputs = run({{"x", series}}, false)[0].tensor;
  EXPECT_EQ(statistics().plans, plans);
  const Tensor first = run({{"x", series.strided({50, 1, 3}, {3, 3, 1}, 0)}})[0].tensor;
  expect_near(Tensor::copy_of(first.type(), outputs.data()), first);
}

TEST_F(PlanCounts, OfADecoderThatIsFedItsPastAreOneForThePromptAndOneForTokens) {
  add_decoder();
  load();
  const Tensor empty = noise({1, kHeads, 0, kWidth / kHeads});
  std::vector<NamedTensor> last =
      run({{"x", noise({1, 5, kWidth})}, {"past_keys", empty}, {"past_values", empty}});
  for (int token = 0; token < 300; ++token)
    last = run({{"x", noise({1, 1, kWidth})}, {"past_keys", last[1].tensor}, {"past_values", last[2].tensor}},
               token % 30 == 0);
  EXPECT_EQ(statistics().plans, 2);
}

TEST_F(PlanCounts, OfADecoderWithStateOutlastItsFirstMemory) {
  add_decoder();
  load();
  executor->state().add_usual_pairs(executor->engine().graph());
  run({{"x", noise({1, 5, kWidth})}}, false);
  for (int token = 0; token < 300; ++token) run({{"x", noise({1, 1, kWidth})}}, false);
  EXPECT_EQ(statistics().plans, 2);
}

TEST_F(PlanCounts, ServeAnyNumberThatTheDataGive) {
  const Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim});
  g.output("y", exp(g.op("gather", {x, g.op("nonzero", {relu(x)})})));
  run_random_shapes([](Dice& dice) { return Shape{dice.between(30, 90)}; });
  EXPECT_LE(statistics().plans, 2);
}

TEST_F(PlanCounts, ShareTheCodeOfLayersThatDifferInAScale) {
  const auto kernels_for = [&](int layers) {
    GraphBuilder model;
    Var x = model.placeholder("x", DType::F32, Shape{kUnknownDim, 37});
    for (int layer = 0; layer < layers; ++layer) x = softmax(tanh(x * (1.5 + layer)), layer % 2);
    model.output("y", x);
    const Graph graph = model.finish();
    const std::vector<NamedTensor> inputs{{"x", noise({5, 37})}};
    const int64_t before = compiled_kernel_count;
    expect_near(run_graph(graph, "cpu", inputs)[0].tensor, run_graph(graph, "reference", inputs)[0].tensor);
    return compiled_kernel_count - before;
  };
  kernels_for(6);
  EXPECT_EQ(kernels_for(12), 0);
}

// As exporters spell x[:, 1:-1] = 2 * x[:, 2:].
TEST_F(PlanCounts, OfAssigningToASliceOfAnyLengthAreOne) {
  const Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, kUnknownDim, 3});
  const auto one = [&](int64_t number) { return g.integers({number}); };
  const auto positions = [&](int64_t axis) {
    return g.op("range", {one(0), g.op("size_of", {x}, {{"axis", axis}}), one(1)});
  };
  const Var rows = g.op("expand_dims", {positions(0), one(1)});
  const Var columns = g.op("slice", {positions(1), one(1), one(-1)});
  const Var grid = g.op("shape_of", {rows + columns});
  const Var tuples =
      g.op("stack", {g.op("broadcast", {rows, grid}), g.op("broadcast", {columns, grid})}, {{"axis", 2}});
  g.output("y", g.op("scatter_nd", {x, tuples, g.op("slice", {x, one(2), one(INT64_MAX), one(1)}) * 2}));
  load();
  for (const Shape& shape : {Shape{2, 9, 3}, Shape{5, 40, 3}, Shape{3, 4, 3}}) {
    const Tensor input = noise(shape);
    Tensor expected = Tensor::full(input.type(), 0);
    for (int64_t i = 0; i < input.size(); ++i) {
      const bool is_kept = (i / 3 + 1) % shape[1] < 2;
      expected.set(i, is_kept ? input.at(i).as<float>() : 2 * input.at(i + 3).as<float>());
    }
    expect_near(run({{"x", input}})[0].tensor, expected);
  }
  EXPECT_EQ(statistics().plans, 1);
}

TEST_F(PlanCounts, FixSizesWhoseTypicalValuesWouldPassALimit) {
  const Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim});
  Var power = x;
  for (int i = 0; i < 5; ++i) power = g.op("expand_dims", {power, g.integers({-1})}) * x;
  g.output("y", power);
  load();
  for (const int64_t length : {2, 3}) run({{"x", noise({length})}});
  EXPECT_EQ(statistics().plans, 2);
}

TEST_F(PlanCounts, NameTheNodeThatFixesASize) {
  const Var x = g.placeholder("x", DType::F32, Shape{1, kUnknownDim, 1});
  g.output("spectrum", g.op("dft", {x}));
  load();
  for (const int64_t length : {6, 9, 6}) run({{"x", noise({1, length, 1})}});
  EXPECT_EQ(statistics().plans, 2);
  ASSERT_EQ(statistics().fixing_sizes.size(), 1);
  EXPECT_NE(statistics().fixing_sizes.begin()->find("dft"), std::string::npos);
}

TEST_F(PlanCounts, GiveBitsThatDoNotDependOnEarlierRuns) {
  const Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, kUnknownDim, kWidth});
  g.output("y", reduce_mean(transformer_block(x)[0], {1}));
  load();
  const Tensor input = noise({3, 21, kWidth});
  Executor other(std::make_shared<Engine>(executor->engine().graph(), open_device("cpu", {.threads = 1})));
  other.run({{"x", noise({16, 64, kWidth})}});
  EXPECT_TRUE(other.run({{"x", input}})[0].tensor == run({{"x", input}})[0].tensor);
}

}  // namespace
}  // namespace graphrun::test
