#include <gmock/gmock.h>

#include <cmath>
#include <thread>

#include "graph/log.h"
#include "graph/random.h"
#include "runtime/cpu/cpu_device.h"
#include "runtime/execution/executor.h"
#include "runtime/plan/plan.h"
#include "tests/ops/op_case.h"
#include "tests/support/devices.h"
#include "tests/support/environment.h"
#include "tests/support/recording.h"

namespace graphrun::test {
namespace {

using codegen::cpu::host_isa;

OpCase convolution_case(std::string name, Tensor input, int64_t filters, const Integers& pads,
                        int64_t stride = 1) {
  const Tensor weights = noise({filters, input.shape().back(), 3, 3}, DType::F32, 2);
  return op_case(std::move(name), "conv", {std::move(input)}, {weights, noise({filters})},
                 {{"channels_last", true}, {"pads", pads}, {"strides", Integers{stride, stride}}}, {});
}

OpCase windowed_case(std::string name, const Shape& input, const Shape& weights, const Integers& strides,
                     const Integers& dilations) {
  return op_case(
      std::move(name), "conv", {noise(input)}, {noise(weights, DType::F32, 2), noise({weights[0]})},
      {{"channels_last", true}, {"padding", "same_upper"}, {"strides", strides}, {"dilations", dilations}},
      {});
}

/// Large enough to be shared among threads, and cut into blocks.
OpCases large_cases() {
  const auto attend = [](GraphBuilder&, const Vars& x) {
    return Vars{matmul(softmax(matmul(x[0], transpose(x[1], {0, 2, 1}))), x[1])};
  };
  const auto reduce = [](GraphBuilder&, const Vars& x) {
    return Vars{softmax(x[0]), reduce_sum(x[0], {0}), reduce_sum(x[0] * x[0], {0, 1})};
  };
  const auto walk = [](GraphBuilder& g, const Vars& x) {
    Integers links;
    for (int64_t place = 0; place < 256; ++place) links.push_back((5 * place + 3) % 256);
    const Var table = g.constant(Tensor::integers(links).cast(DType::I32));
    Var places = g.op("and", {x[0], g.scalar_like(x[0], 255)});
    for (int step = 0; step < 6; ++step) places = g.op("gather", {table, places});
    return Vars{places};
  };
  return {
      {"walk_through_a_table", {noise({20'011}, DType::I32)}, walk},
      op_case("matmul", "matmul", {noise({2, 29, 150}), noise({2, 150, 131}, DType::F32, 2)}, {}, {}, {}),
      op_case("matmul_constant", "matmul", {noise({61, 150})}, {noise({150, 131}, DType::F32, 2)}, {}, {}),
      convolution_case("conv", noise({2, 15, 13, 24}), 70, {1, 1, 1, 1}, 2),
      convolution_case("few_padded_windows", noise({3, 47, 58, 7}), 40, {1, 1, 1, 1}, 2),
      convolution_case("windows_of_padding_alone", noise({2, 131, 150, 6}), 19, {4, 0, 0, 5}, 3),
      op_case("padding_fills_a_vector", "conv", {noise({1, 9, 5, 4})}, {noise({16, 4, 2, 5})},
              {{"channels_last", true}, {"pads", Integers{1, 2, 0, 0}}}, {}),
      convolution_case("winograd_2", noise({2, 14, 13, 64}), 90, {1, 1, 1, 1}),
      convolution_case("winograd_4", noise({1, 19, 22, 32}), 33, {2, 0, 0, 1}),
      convolution_case("winograd_of_odd_channels", noise({1, 21, 20, 27}), 18, {1, 1, 1, 1}),
      op_case("winograd_dilated", "conv", {noise({1, 23, 26, 32})}, {noise({40, 32, 3, 3}, DType::F32, 2)},
              {{"channels_last", true}, {"pads", Integers{3, 2, 3, 2}}, {"dilations", Integers{3, 2}}}, {}),
      op_case("winograd_volume", "conv", {noise({2, 5, 12, 13, 17})},
              {noise({19, 17, 3, 3, 3}, DType::F32, 2)},
              {{"channels_last", true}, {"pads", Integers{1, 1, 0, 2, 1, 1}}, {"strides", Integers{2, 1, 1}}},
              {}),
      windowed_case("winograd_along_a_sound", {2, 301, 33}, {40, 33, 11}, {1}, {3}),
      windowed_case("winograd_in_stretches_of_channels", {1, 260, 290}, {20, 290, 11}, {1}, {1}),
      windowed_case("winograd_by_phases", {1, 1100, 40}, {70, 40, 8}, {4}, {1}),
      windowed_case("winograd_down_columns", {1, 23, 17, 48}, {50, 48, 7, 1}, {1, 1}, {1, 1}),
      windowed_case("winograd_5_by_5", {1, 19, 20, 24}, {36, 24, 5, 5}, {1, 1}, {1, 2}),
      windowed_case("winograd_strided", {1, 37, 35, 32}, {64, 32, 4, 4}, {2, 2}, {1, 1}),
      op_case("clipped", "conv", {noise({1, 13, 24, 270})}, {noise({70, 270, 3, 3}, DType::F32, 2)},
              {{"channels_last", true}, {"pads", Integers{12, 12, 12, 12}}, {"dilations", Integers{12, 12}}},
              {}),
      op_case("clipped_line", "conv", {noise({2, 200, 32})}, {noise({300, 32, 2}, DType::F32, 2)},
              {{"channels_last", true},
               {"pads", Integers{400, 0}},
               {"dilations", Integers{150}},
               {"strides", Integers{2}}},
              {}),
      op_case("clipped_groups_of_a_volume", "conv", {noise({2, 7, 6, 8, 66})},
              {noise({42, 33, 2, 3, 2}, DType::F32, 2)},
              {{"channels_last", true},
               {"groups", 2},
               {"pads", Integers{4, 4, 5, 4, 4, 3}},
               {"dilations", Integers{4, 4, 5}}},
              {}),
      op_case("depthwise_in_strips", "conv", {noise({1, 6, 110, 520})},
              {noise({520, 1, 5, 3}, DType::F32, 2)},
              {{"channels_last", true}, {"groups", 520}, {"pads", Integers{2, 1, 2, 1}}}, {}),
      op_case("bytes", "integer_conv", {noise({2, 21, 37, 41}, DType::U8)},
              {noise({150, 21, 3, 3}, DType::I8, 2)},
              {{"pads", Integers{1, 1, 1, 1}}, {"strides", Integers{2, 2}}}, {}),
      op_case("depthwise", "conv", {noise({2, 9, 70, 45})}, {noise({45, 1, 3, 5}, DType::F32, 2)},
              {{"channels_last", true}, {"groups", 45}, {"pads", Integers{1, 2, 0, 3}}}, {}),
      op_case("depthwise_dilated", "conv", {noise({1, 12, 130, 19})}, {noise({19, 1, 2, 3}, DType::F32, 2)},
              {{"channels_last", true},
               {"groups", 19},
               {"pads", Integers{5, 21, 5, 20}},
               {"strides", Integers{3, 2}},
               {"dilations", Integers{2, 11}}},
              {}),
      op_case("depthwise_1d", "conv", {noise({2, 300, 33})}, {noise({33, 1, 31}, DType::F32, 2)},
              {{"channels_last", true}, {"groups", 33}, {"pads", Integers{30, 0}}}, {}),
      op_case("depthwise_of_many_taps", "conv", {noise({2, 150, 21})}, {noise({21, 1, 83}, DType::F32, 2)},
              {{"channels_last", true}, {"groups", 21}, {"pads", Integers{41, 50}}, {"strides", Integers{2}}},
              {}),
      windowed_case("many_taps_of_one_channel", {1, 5, 90, 1}, {8, 1, 2, 64}, {1, 1}, {1, 1}),
      windowed_case("one_filter_of_two_channels", {2, 21, 37, 2}, {1, 2, 7, 7}, {1, 1}, {1, 1}),
      windowed_case("few_filters_in_a_volume", {2, 5, 6, 19, 20}, {3, 20, 3, 2, 3}, {2, 1, 1}, {1, 2, 1}),
      op_case("depthwise_in_a_volume", "conv", {noise({2, 4, 5, 18, 21})},
              {noise({21, 1, 3, 3, 3}, DType::F32, 2)},
              {{"channels_last", true}, {"groups", 21}, {"pads", Integers{2, 0, 1, 1, 0, 1}}}, {}),
      windowed_case("few_filters_of_a_wide_window", {1, 3, 50, 16}, {4, 16, 1, 21}, {1, 1}, {1, 1}),
      op_case("groups_of_4", "conv", {noise({2, 9, 37, 44})}, {noise({44, 4, 3, 3}, DType::F32, 2)},
              {{"channels_last", true}, {"groups", 11}, {"pads", Integers{1, 1, 1, 1}}}, {}),
      op_case("groups_of_8", "conv", {noise({1, 9, 20, 24})}, {noise({24, 8, 3, 3}, DType::F32, 2)},
              {{"channels_last", true}, {"groups", 3}, {"strides", Integers{2, 2}}}, {}),
      op_case("groups_of_3_to_16", "conv", {noise({1, 7, 20, 9})}, {noise({48, 3, 2, 3}, DType::F32, 2)},
              {{"channels_last", true}, {"groups", 3}}, {}),
      convolution_case("few_filters", noise({1, 8, 50, 21}), 3, {1, 1, 1, 1}),
      convolution_case("one_filter", noise({2, 7, 37, 9}), 1, {1, 2, 0, 1}, 2),
      convolution_case("half_a_vector_of_filters", noise({1, 6, 9, 32}), 8, {1, 1, 1, 1}),
      convolution_case("few_filters_of_few_channels", noise({1, 8, 50, 5}), 3, {1, 1, 1, 1}),
      op_case("two_filters_for_each_channel", "conv", {noise({1, 9, 20, 21})},
              {noise({42, 1, 3, 3}, DType::F32, 2)},
              {{"channels_last", true}, {"groups", 21}, {"pads", Integers{1, 1, 1, 1}}}, {}),
      op_case("a_filter_for_each_two_channels", "conv", {noise({1, 9, 20, 34})},
              {noise({17, 2, 3, 3}, DType::F32, 2)},
              {{"channels_last", true}, {"groups", 17}, {"strides", Integers{2, 2}}}, {}),
      op_case("groups_of_3_to_4", "conv", {noise({1, 7, 20, 15})}, {noise({20, 3, 2, 3}, DType::F32, 2)},
              {{"channels_last", true}, {"groups", 5}}, {}),
      convolution_case("few_channels", noise({1, 30, 71, 3}), 37, {1, 1, 1, 1}, 2),
      op_case("colours_last", "transpose", {noise({2, 3, 4133})}, {ints({0, 2, 1})}, {}, {}),
      op_case("pairs_last", "transpose", {noise({2, 77}, DType::I8)}, {ints({1, 0})}, {}, {}),
      {"attention", {noise({2, 101, 8}), noise({2, 150, 8}, DType::F32, 2)}, attend},
      {"reductions", {noise({257, 301})}, reduce},
      op_case("scan", "cumsum", {noise({3, 20, 300})}, {ints({1})}, {}, {}),
  };
}

std::vector<NamedTensor> run_on(const OpCase& op, const std::shared_ptr<Device>& device) {
  return Executor(std::make_shared<Engine>(op.graph(), device)).run(op.named_inputs());
}

void expect_like_reference(const OpCase& op, const std::vector<NamedTensor>& actual) {
  const std::vector<NamedTensor> expected = run_graph(op.graph(), "reference", op.named_inputs());
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(find_difference(actual[i].tensor, expected[i].tensor, {.of_largest = 1e-5}), std::nullopt)
        << op.name;
  }
}

TEST(CpuDevice, GivesTheSameBitsWhateverTheThreadsAndCaches) {
  for (const OpCase& op : large_cases()) {
    const std::vector<NamedTensor> alone = run_on(op, open_cpu_device({.threads = 1}));
    expect_like_reference(op, alone);
    for (const auto& [cache_bytes, threads] : {std::pair{1 << 15, 1}, {1 << 16, 3}, {1 << 20, 7}}) {
      const std::vector<NamedTensor> shared =
          run_on(op, open_cpu_device({}, {host_isa(), cache_bytes, threads}));
      for (size_t i = 0; i < alone.size(); ++i)
        EXPECT_TRUE(shared[i].tensor == alone[i].tensor) << op.name << " on " << threads;
    }
  }
}

TEST(CpuDevice, GivesTheSameBitsWhicheverWayItGoesThroughTheWeights) {
  const OpCase op = op_case("matmul", "matmul", {noise({1, 70})}, {noise({70, 777}, DType::F32, 2)}, {}, {});
  for (const int threads : {1, 3}) {
    Executor executor(
        std::make_shared<Engine>(op.graph(), open_cpu_device({}, {host_isa(), 1 << 16, threads})));
    const std::vector<NamedTensor> forwards = executor.run(op.named_inputs());
    expect_like_reference(op, forwards);
    EXPECT_TRUE(executor.run(op.named_inputs())[0].tensor == forwards[0].tensor);
  }
}

TEST(CpuDevice, PrefetchesTheRowsOfBagsOnlyFromATableThatOutgrowsTheCache) {
  if (!host_isa().has(codegen::cpu::Feature::Avx2)) GTEST_SKIP() << "rows are taken whole from AVX2 on";
  const auto device = open_cpu_device({}, {host_isa(), 1 << 15, 1});
  const auto source_for = [&](int64_t rows, int64_t bag) {
    const OpCase op = unary_case("bags", random_tensor({DType::I64, {3, bag}}, 1, 0, rows), [=](Var ids) {
      GraphBuilder& g = *ids.builder;
      return reduce_sum(g.op("gather", {g.constant(noise({rows, 16})), ids}), {1});
    });
    expect_like_reference(op, run_on(op, device));
    return device->compile(first_stage_of(op.graph(), op.named_inputs()))->source();
  };
  EXPECT_EQ(source_for(100, 40).find("prefetched"), std::string::npos);
  EXPECT_NE(source_for(5000, 40).find("prefetched a bag ahead"), std::string::npos);
  EXPECT_EQ(source_for(5000, 2000).find("a bag ahead"), std::string::npos);
}

TEST(CpuDevice, SweepsShallowMatmulsAndThoseOfFewRowsWithoutTiles) {
  const auto device = open_cpu_device({}, {host_isa(), 1 << 15, 1});
  const auto has_tiles = [&](int64_t rows, int64_t depth, int64_t columns) {
    const OpCase op = op_case(
        "matmul", "matmul", {noise({2, rows, depth}), noise({2, depth, columns}, DType::F32, 2)}, {}, {}, {});
    expect_like_reference(op, run_on(op, device));
    return device->compile(first_stage_of(op.graph(), op.named_inputs()))->source().find("tile of") !=
           std::string::npos;
  };
  EXPECT_FALSE(has_tiles(13, 2, 301));
  EXPECT_FALSE(has_tiles(100, 9, 65));
  EXPECT_FALSE(has_tiles(3, 700, 131));
  EXPECT_FALSE(has_tiles(8, 700, 9));
  EXPECT_TRUE(has_tiles(8, 700, 131));
  EXPECT_TRUE(has_tiles(127, 9, 301));
}

TEST(CpuDevice, PrefetchesTheLongRowsOfASoftmaxAndGivesTheSameBits) {
  const auto device = [](bool prefetches) {
    return open_cpu_device({}, {host_isa(), 1 << 15, 1, prefetches});
  };
  const auto is_prefetched = [&](const OpCase& op, bool prefetches) {
    const std::string source =
        device(prefetches)->compile(first_stage_of(op.graph(), op.named_inputs()))->source();
    return source.find("rows prefetched") != std::string::npos;
  };
  const auto softmax_of = [](const Shape& shape) {
    return op_case("softmax", "softmax", {noise(shape)}, {}, {}, {});
  };
  const OpCase large = softmax_of({67, 304});
  EXPECT_TRUE(is_prefetched(large, true));
  EXPECT_FALSE(is_prefetched(large, false));
  EXPECT_FALSE(is_prefetched(softmax_of({3, 301}), true));
  const std::vector<NamedTensor> actual = run_on(large, device(true));
  expect_like_reference(large, actual);
  EXPECT_TRUE(actual[0].tensor == run_on(large, device(false))[0].tensor);

  const OpCase ragged = softmax_of({67, 301});
  EXPECT_TRUE(is_prefetched(ragged, false));
  expect_like_reference(ragged, run_on(ragged, device(false)));
}

TEST(CpuDevice, StreamsLargeResultsThatFillCacheLinesAndGivesTheSameBits) {
  const auto device = [](int64_t fewest_bytes) {
    return open_cpu_device({}, {host_isa(), 1 << 20, 3, false, fewest_bytes});
  };
  const auto is_streamed = [&](const OpCase& op, int64_t fewest_bytes) {
    const std::string source =
        device(fewest_bytes)->compile(first_stage_of(op.graph(), op.named_inputs()))->source();
    return source.find("nontemporal") != std::string::npos;
  };
  const auto concat_of = [](int64_t columns) {
    return op_case("concat", "concat", {noise({33, columns}), noise({33, 2048}, DType::F32, 2)}, {},
                   {{"axis", 1}}, {});
  };
  EXPECT_EQ(is_streamed(concat_of(1024), 1 << 16), host_isa().vector_bytes >= 32);
  EXPECT_FALSE(is_streamed(concat_of(1024), 1 << 20));
  EXPECT_FALSE(is_streamed(concat_of(1021), 1 << 16));
  for (const OpCase& op :
       {concat_of(1024), op_case("negate", "neg", {noise({100'003})}, {}, {}, {}),
        op_case("softmax", "softmax", {noise({70, 528})}, {}, {}, {}),
        op_case("transpose", "transpose", {noise({176, 203})}, {ints({1, 0})}, {}, {}),
        op_case("shuffle", "depth_to_space", {noise({2, 8, 33, 48})}, {}, {{"block", 2}}, {})})
    EXPECT_TRUE(run_on(op, device(1))[0].tensor == run_on(op, device(INT64_MAX))[0].tensor) << op.name;
}

TEST(CpuDevice, FetchesAheadOfLargeOperandsThatAreHardToFollow) {
  const auto device = [](int64_t fewest_bytes) {
    return open_cpu_device({}, {host_isa(), 1 << 14, 3, false, fewest_bytes});
  };
  const auto is_prefetched = [&](const OpCase& op, int64_t fewest_bytes) {
    const std::string source =
        device(fewest_bytes)->compile(first_stage_of(op.graph(), op.named_inputs()))->source();
    return source.find("b0 prefetched") != std::string::npos;
  };
  const auto sums = [](const Shape& shape, int64_t axis) {
    return unary_case("sums", noise(shape), [=](Var x) { return reduce_sum(x, {axis}); });
  };
  for (const OpCase& op : {sums({21, 5000}, 0), sums({300, 217}, 1)}) {
    EXPECT_TRUE(is_prefetched(op, 1 << 16));
    EXPECT_FALSE(is_prefetched(op, 1 << 20));
    expect_like_reference(op, run_on(op, device(1)));
  }
  EXPECT_FALSE(is_prefetched(sums({4, 50000}, 0), 1));
  EXPECT_FALSE(is_prefetched(sums({300, 256}, 1), 1));
}

TEST(CpuDevice, WritesThePiecesOfAConcatInFewStepsWhateverTheBands) {
  const OpCase op = op_case("", "concat", std::vector(70, noise({1500, 3})), {}, {{"axis", 1}}, {});
  for (const int64_t cache_bytes : {1 << 12, 1 << 24}) {
    const auto device = open_cpu_device({}, {host_isa(), cache_bytes, 3});
    EXPECT_EQ(device->compile(first_stage_of(op.graph(), op.named_inputs()))->plan()->steps.size(), 2);
    expect_like_reference(op, run_on(op, device));
  }
}

Var convolve(GraphBuilder& g, Var x, const Shape& weights, int64_t stride, int64_t padding,
             int64_t groups = 1) {
  return g.op("conv", {x, g.constant(noise(weights, DType::F32, 3)), g.constant(noise({weights[0]}))},
              {{"channels_last", true},
               {"strides", Integers(2, stride)},
               {"pads", Integers(4, padding)},
               {"groups", groups}});
}

TEST(CpuDevice, GivesTheSameBitsWhenStepsRunTogetherInBands) {
  const auto mobile_blocks = [](GraphBuilder& g, const Vars& x) {
    const Var stem = relu(convolve(g, x[0], {20, 3, 3, 3}, 1, 1));
    const Var narrow = convolve(g, relu(convolve(g, stem, {20, 1, 3, 3}, 2, 1, 20)), {8, 20, 1, 1}, 1, 0);
    const Var wide = relu(convolve(g, narrow, {70, 8, 1, 1}, 1, 0));
    return Vars{narrow + convolve(g, relu(convolve(g, wide, {70, 1, 5, 5}, 1, 2, 70)), {8, 70, 1, 1}, 1, 0)};
  };
  const auto unpadded = [](GraphBuilder& g, const Vars& x) {
    const Var first = relu(convolve(g, x[0] * 2, {24, 3, 1, 1}, 1, 0));
    return Vars{convolve(g, relu(convolve(g, first, {24, 24, 2, 2}, 1, 0)), {5, 24, 3, 3}, 2, 0)};
  };
  // The result would fit where the first layer's input is, which later bands still need.
  const auto dense = [](GraphBuilder& g, const Vars& x) {
    const Var hidden = tanh(matmul(softmax(x[0]), g.constant(noise({8, 70}))));
    return Vars{
        softmax(matmul(tanh(matmul(hidden, g.constant(noise({70, 70})))), g.constant(noise({70, 40}))))};
  };
  // The second layer's epilogue needs the size of the image, which varies.
  const auto gated = [](GraphBuilder& g, const Vars& x) {
    const Var wide = convolve(g, x[0] * 2, {40, 3, 1, 1}, 1, 0) * x[1];
    return Vars{convolve(g, wide, {40, 40, 1, 1}, 1, 0) * x[1]};
  };
  for (const OpCase& op : OpCases{{"gated", {noise({2, 61, 21, 3}), noise({2, 1, 1, 40})}, gated},
                                  {"mobile", {noise({3, 83, 21, 3})}, mobile_blocks},
                                  {"unpadded", {noise({2, 101, 17, 3})}, unpadded},
                                  {"dense", {noise({1501, 8})}, dense}}) {
    const std::vector<NamedTensor> apart = run_on(op, open_cpu_device({}, {host_isa(), 1 << 30, 1}));
    expect_like_reference(op, apart);
    for (const int threads : {1, 3}) {
      std::string log;
      set_log_handler([&](LogLevel, const std::string& line) { log += line; }, LogLevel::Debug);
      const std::vector<NamedTensor> together =
          run_on(op, open_cpu_device({}, {host_isa(), 96 << 10, threads}));
      set_log_handler({}, LogLevel::Warning);
      EXPECT_THAT(log, ::testing::HasSubstr("run together")) << op.name << " on " << threads;
      EXPECT_TRUE(together[0].tensor == apart[0].tensor) << op.name << " on " << threads;
    }
  }
}

TEST(CpuDevice, KeepsTheLargestValueWithinABand) {
  // The weights of the first three layers fit the cache together, and so do those of the last two.
  const auto layers = [](GraphBuilder& g, const Vars& x) {
    Var y = x[0];
    for (const Shape& weights : {Shape{8, 64}, {64, 64}, {64, 112}, {112, 80}})
      y = relu(matmul(y, g.constant(noise(weights))));
    return Vars{y};
  };
  std::string log;
  set_log_handler([&](LogLevel, const std::string& line) { log += line; }, LogLevel::Debug);
  run_on({"", {noise({1501, 8})}, layers}, open_cpu_device({}, {host_isa(), 128 << 10, 1}));
  set_log_handler({}, LogLevel::Warning);
  EXPECT_THAT(log, ::testing::HasSubstr("steps 2 to 3 run together"));
}

TEST(CpuDevice, FinishesATileInRegistersWithTheBitsOfAPassOverItsSums) {
  // All rows are equal. The last is in no full tile, whatever their height.
  static constexpr int64_t kRows = 61;
  const auto equal_rows = [](int64_t length) { return noise({length}).strided({kRows, length}, {0, 1}); };
  for (const auto& size : {Shape{3, 5}, {70, 16}, {601, 24}, {70, 75}, {601, 128}}) {
    const int64_t columns = size[1];
    const auto layers = [&](GraphBuilder& g, const Vars& x) {
      const auto product = [&](int seed) { return matmul(x[0], g.constant(noise(size, DType::F32, seed))); };
      return Vars{relu(product(1) + x[1] + x[2]), apply("gelu", product(2) * x[3] + x[1]),
                  cast(product(3) + x[1], DType::F16), g.op("less", {product(4), x[2]})};
    };
    const OpCase op{"", {equal_rows(size[0]), noise({columns}), equal_rows(columns), equal_rows(1)}, layers};
    for (const auto& [name, result] : run_on(op, open_cpu_device({}, {host_isa(), 1 << 18, 2}))) {
      EXPECT_TRUE(result == result.strided({kRows, columns}, {0, 1}, (kRows - 1) * columns))
          << name << " with " << columns << " columns";
    }
  }
}

TEST(CpuDevice, KeepsInfinitiesWhereTheyBelongInAWinogradConvolution) {
  Tensor input = noise({1, 20, 20, 32});
  input.set(63 * 32 + 5, INFINITY);
  input.set(399 * 32, NAN);
  const OpCase op = convolution_case("conv", input, 32, {1, 1, 1, 1});
  expect_like_reference(op, run_on(op, open_cpu_device({})));
}

TEST(CpuDevice, TakesWinogradsMethodWhereACaseIsNamedForIt) {
  for (const OpCase& op : large_cases()) {
    if (!op.name.starts_with("winograd")) continue;
    const std::string source =
        open_cpu_device({})->compile(first_stage_of(op.graph(), op.named_inputs()))->source();
    EXPECT_THAT(source, ::testing::HasSubstr("Winograd")) << op.name;
  }
}

// The last piece of the window has a tap of zero, which an infinity would turn into NaN.
TEST(CpuDevice, KeepsInfinitiesWhereTheyBelongInALongWindow) {
  OpCase op = windowed_case("conv", {1, 300, 32}, {32, 32, 7}, {1}, {1});
  op.inputs[0].set(150 * 32 + 5, INFINITY);
  expect_like_reference(op, run_on(op, open_cpu_device({})));
}

TEST(CpuDevice, KeepsInfinitiesWhereTheyBelongInAVolume) {
  Tensor input = noise({1, 7, 8, 8, 16});
  input.set(219 * 16 + 5, INFINITY);
  const OpCase op = op_case("conv", "conv", {input}, {noise({16, 16, 3, 3, 3}, DType::F32, 2)},
                            {{"channels_last", true}, {"pads", Integers(6, 1)}}, {});
  expect_like_reference(op, run_on(op, open_cpu_device({})));
}

TEST(CpuDevice, WithoutWinogradAHugePixelLeavesItsNeighboursAlone) {
  const ScopedVariable no_winograd("GRAPHRUN_CPU_WINOGRAD", "0");
  const auto pixels_beside = [](double value) {
    Tensor input = noise({1, 20, 20, 32});
    input.set(0, value);
    const Tensor y = run_on(convolution_case("conv", input, 32, {1, 1, 1, 1}), open_cpu_device({}))[0].tensor;
    return Tensor::copy_of({DType::F32, {18, 32}}, y.values<float>().data() + 2 * 32);
  };
  EXPECT_EQ(pixels_beside(1e6), pixels_beside(0));
}

TEST(CpuDevice, KeepsAnInfinityWithinItsGroup) {
  Tensor input = noise({1, 4, 8, 16});
  input.set(10 * 16 + 6, INFINITY);
  const OpCase op =
      op_case("conv", "conv", {input}, {noise({16, 4, 3, 3})}, {{"channels_last", true}, {"groups", 4}}, {});
  expect_like_reference(op, run_on(op, open_cpu_device({})));
}

TEST(CpuDevice, KeepsSoftmaxOfHugeProductsFinite) {
  const OpCase op{
      "softmax", {noise({9, 40})}, [](GraphBuilder&, const Vars& x) { return Vars{softmax(x[0] * 3e30)}; }};
  expect_like_reference(op, run_on(op, open_cpu_device({})));
}

TEST(CpuDevice, PacksWeightsOnceForAllPlans) {
  const Tensor weights = noise({256, 256});
  const std::shared_ptr<Device> device = open_cpu_device({.threads = 1});
  Executor executor(
      std::make_shared<Engine>(op_case("", "matmul", {weights}, {weights}, {}, {}).graph(), device));
  for (const int64_t rows : {1, 2, 6, 12}) executor.run({{"x0", noise({rows, 256})}});
  EXPECT_THAT(device->allocated_bytes(),
              ::testing::AllOf(::testing::Ge(weights.byte_size()), ::testing::Lt(2 * weights.byte_size())));
}

TEST(CpuDevice, ServesManyCallersOfOneModel) {
  const OpCase op = large_cases()[1];
  const auto engine = std::make_shared<Engine>(op.graph(), open_cpu_device({.threads = 3}));
  const Tensor expected = run_on(op, open_cpu_device({.threads = 1}))[0].tensor;
  std::vector<std::jthread> callers(16);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      Executor executor(engine);
      for (int round = 0; round < 5; ++round)
        EXPECT_TRUE(executor.run(op.named_inputs())[0].tensor == expected);
    });
  }
}

TEST(CpuDevice, ALongProductDoesNotAddUpInOneChain) {
  constexpr int64_t kDepth = 16384;  // one chain of this many tenths is off by 1.5e-4 of its sum
  GraphBuilder g;
  const Tensor x = Tensor::full({DType::F32, {9, kDepth}}, 1);
  g.output("y", matmul(g.placeholder("x", DType::F32),
                       g.variable("w", Tensor::full({DType::F32, {kDepth, 32}}, 0.1))));
  EXPECT_EQ(find_difference(run_graph(g.finish(), "cpu", {{"x", x}})[0].tensor,
                            Tensor::full({DType::F32, {9, 32}}, 0.1 * kDepth), {.relative = 1e-5}),
            std::nullopt);
}

TEST(CpuSoftmax, KeepsItsDigitsOverAMillionEqualScores) {
  constexpr int64_t kLength = 1'000'000;
  Tensor scores = Tensor::full({DType::F32, {8, kLength}}, -0.37);
  scores.set(0, 0);
  const OpCase op = unary_case("", scores, [](Var x) { return softmax(x); });
  const double expected = 1 / (1 + (kLength - 1) * std::exp(-0.37));
  EXPECT_NEAR(run_graph(op.graph(), "cpu", op.named_inputs())[0].tensor.at(0).as<double>() / expected, 1,
              2e-5);
}

TEST(CpuMaps, LeaveOnlyLongPiecesToMemcpy) {
  const auto calls_memcpy = [](int64_t length) {
    const OpCase op = op_case("", "concat", {noise({3, length}), noise({3, 70})}, {}, {{"axis", 1}}, {});
    return open_cpu_device({})
               ->compile(first_stage_of(op.graph(), op.named_inputs()))
               ->source()
               .find("llvm.memcpy") != std::string::npos;
  };
  EXPECT_TRUE(calls_memcpy(1024));
  EXPECT_FALSE(calls_memcpy(500));
}

}  // namespace
}  // namespace graphrun::test
