// Layers that would still be right, but many times slower, if they fell back on a more general kernel.
#include <gtest/gtest.h>

#include <algorithm>

#include "codegen/cuda/any_size.h"
#include "codegen/cuda/generate.h"
#include "codegen/cuda/product_limits.h"
#include "codegen/cuda/target.h"
#include "runtime/plan/plan.h"
#include "tests/ops/op_case.h"
#include "tests/support/recording.h"

namespace graphrun::test {
namespace {

using Names = std::vector<std::string>;

Names kernel_names(const OpCase& op) {
  const codegen::cuda::Hardware card = codegen::cuda::typical_card(90).value();
  Names names;
  for (const Step& step :
       make_plan(first_stage_of(op.graph(), op.named_inputs()), codegen::cuda::CudaTarget(card), {}).steps) {
    const codegen::Kernel kernel = codegen::cuda::with_transposed_weights(step.kernel);
    names.push_back(codegen::cuda::wants_library(kernel, card) ? "library"
                                                               : generate(kernel, card).kernels.at(0).name);
  }
  return names;
}

Tensor halves(Shape shape) { return noise(std::move(shape), DType::F16); }

Names convolution_kernels(const Shape& image, const Shape& weights, Attributes attributes = {}) {
  attributes.set({"channels_last", true});
  attributes.set({"weight_layout", "o*i"});
  return kernel_names(op_case("", "conv", {halves(image)}, {halves(weights)}, attributes, {}));
}

TEST(GpuKernelChoice, KeepsPatchesOfFewChannelsInSharedMemory) {
  EXPECT_EQ(convolution_kernels({8, 112, 112, 16}, {32, 3, 3, 16}), Names{"patch_conv_kernel"});
  EXPECT_EQ(convolution_kernels({8, 181, 181, 64}, {3, 3, 3, 64}), Names{"patch_conv_kernel"});
  EXPECT_EQ(convolution_kernels({1, 56, 56, 16}, {32, 3, 3, 16}), Names{"conv_kernel"});
}

TEST(GpuKernelChoice, TilesDepthwiseWindowsHoweverLong) {
  EXPECT_EQ(convolution_kernels({4, 1000, 64}, {64, 87, 1}, {{"groups", 64}}), Names{"depthwise_kernel"});
  EXPECT_EQ(convolution_kernels({4, 1000, 64}, {64, 3, 1}, {{"groups", 64}, {"dilations", Integers{128}}}),
            Names{"depthwise_kernel"});
}

TEST(GpuKernelChoice, TilesDepthwiseWindowsWithSeveralFilters) {
  EXPECT_EQ(convolution_kernels({4, 32, 32, 48}, {96, 7, 7, 1}, {{"groups", 48}}), Names{"depthwise_kernel"});
}

TEST(GpuKernelChoice, WritesOutAProductOverColours) {
  EXPECT_EQ(convolution_kernels({4, 256, 256, 3}, {48, 1, 1, 3}), Names{"reduce_kernel"});
}

TEST(GpuKernelChoice, ChecksIndicesAsItGathersUnlessSomeAreNotRead) {
  const auto kernels = [](int64_t kept) {
    return kernel_names(unary_case("", Tensor::full({DType::I64, {4, 32}}, 3),
                                   [=](Var ids) {
                                     GraphBuilder& g = *ids.builder;
                                     const Var rows = g.op("gather", {g.constant(halves({500, 96})), ids});
                                     return g.op("slice", {rows, g.integers({0}), g.integers({kept}),
                                                           g.integers({1})});
                                   }))
        .size();
  };
  EXPECT_EQ(kernels(32), 1);
  EXPECT_EQ(kernels(31), 2);
}

TEST(GpuKernelChoice, NarrowsManyScoresDownBeforeItSortsThem) {
  const auto first_of = [](const Shape& scores, int64_t k) {
    return kernel_names(op_case("", "top_k", {Tensor::full({DType::F16, scores}, 1)}, {ints({k})}, {}, {}))
        .at(0);
  };
  EXPECT_EQ(first_of({1000, 4096}, 20), "least_keys_kernel");
  EXPECT_EQ(first_of({100, 50257}, 20), "least_keys_kernel");
  EXPECT_EQ(first_of({100, 50257}, 4096), "select_kernel");
  EXPECT_EQ(first_of({100, 4096}, 20), "select_kernel");
  EXPECT_EQ(first_of({1, 4096}, 20), "rank_kernel");
}

TEST(GpuKernelChoice, SortsNoUpdatesThatReplaceMuchOfATensor) {
  const auto kernels = [](int64_t rows) {
    const Tensor indices = Tensor::full({DType::I64, {1'000'000}}, 0);
    return kernel_names(op_case(
        "", "scatter", {Tensor::full({DType::U8, {rows}}, 0), indices, indices.cast(DType::U8)}, {}, {}, {}));
  };
  EXPECT_EQ(std::ranges::count(kernels(4'000'000), "clear_elections_kernel"), 1);
  EXPECT_EQ(std::ranges::count(kernels(9'000'000), "scatter_kernel"), 1);
}

TEST(GpuKernelChoice, InterpolatesInOnePassUnlessTheImageGrowsMuch) {
  const auto resize_to = [](int64_t side) {
    return kernel_names(
        op_case("", "resize", {halves({8, 64, 64})}, {ints({8, side, side})}, {{"filter", "linear"}}, {}));
  };
  EXPECT_EQ(resize_to(32).size(), 1);
  EXPECT_EQ(resize_to(96).size(), 1);
  EXPECT_EQ(resize_to(512).size(), 2);
  EXPECT_EQ(
      kernel_names(op_case("", "grid_sample", {halves({2, 32, 48, 48}), halves({2, 48, 48, 2})}, {}, {}, {}))
          .size(),
      1);
}

TEST(GpuKernelChoice, FusesAnyActivationIntoAShallowLayer) {
  const auto expand = [](Var x) { return apply("silu", matmul(x, x.builder->constant(halves({16, 96})))); };
  EXPECT_EQ(kernel_names(unary_case("", halves({100000, 16}), expand)), Names{"matmul_kernel"});
}

TEST(GpuKernelChoice, TransposesAPooledImageInTiles) {
  const auto to_planes = [](Var x) {
    const Attributes window{{"window", Integers{3, 3}}, {"channels_last", true}};
    return transpose(x.builder->op("max_pool", {x}, window), {0, 3, 1, 2});
  };
  EXPECT_EQ(kernel_names(unary_case("", halves({2, 128, 128, 80}), to_planes)),
            (Names{"reduce_kernel", "transpose_kernel"}));
}

TEST(GpuKernelChoice, TransposesComplexNumbersInTiles) {
  const auto swap = [](Var x) { return transpose(x, {1, 0, 2}); };
  EXPECT_EQ(kernel_names(unary_case("", noise({256, 300, 2}), swap)), Names{"transpose_kernel"});
}

TEST(GpuKernelChoice, PadsRaggedGroupsForItsOwnKernel) {
  EXPECT_EQ(
      convolution_kernels({12, 66, 84, 100}, {96, 4, 4, 25}, {{"groups", 4}, {"strides", Integers{3, 3}}}),
      (Names{"map_kernel", "conv_kernel"}));
  EXPECT_EQ(convolution_kernels({32, 56, 56, 128}, {128, 3, 3, 4}, {{"groups", 32}}), Names{"library"});
}

TEST(GpuKernelChoice, WritesManyPiecesOfAConcatInOneLaunch) {
  const auto kernels = [](size_t pieces, int64_t rows) {
    return kernel_names(op_case("", "concat", std::vector(pieces, Tensor::full({DType::F16, {rows, 24}}, 1)),
                                {}, {{"axis", 1}}, {}));
  };
  EXPECT_EQ(kernels(32, 65536), Names{"maps_kernel"});
  EXPECT_EQ(kernels(60, 512), Names(2, "maps_kernel"));
}

TEST(GpuKernelChoice, TakesTheTapsOfAFewFiltersAsFilters) {
  const auto kernels = [](int64_t filters, DType dtype) {
    return kernel_names(op_case("", "conv", {noise({2, 64, 64, 32}, dtype)},
                                {noise({filters, 7, 7, 32}, dtype)},
                                {{"channels_last", true}, {"weight_layout", "o*i"}}, {}));
  };
  EXPECT_EQ(kernels(3, DType::F32), (Names{"conv_kernel", "map_kernel"}));
  EXPECT_EQ(kernels(32, DType::F32).size(), 1);
  EXPECT_EQ(kernels(3, DType::F16).size(), 1);
}

TEST(GpuKernelChoice, ReducesTheLinesOfManyLargeWindowsFirst) {
  const auto kernels = [](int64_t planes, int64_t taps) {
    const Integers window{taps, taps};
    return kernel_names(op_case("", "max_pool", {halves({1, planes, 112, 112})}, {},
                                {{"window", window}, {"strides", window}}, {}))
        .size();
  };
  EXPECT_EQ(kernels(256, 7), 2);
  EXPECT_EQ(kernels(256, 8), 1);
  EXPECT_EQ(kernels(16, 7), 1);
}

TEST(GpuKernelChoice, TilesASmallMatmulOfManyResults) {
  EXPECT_EQ(kernel_names(op_case("", "matmul", {halves({32, 48})}, {halves({48, 1152})}, {}, {})),
            Names{"matmul_kernel"});
  EXPECT_EQ(kernel_names(op_case("", "matmul", {halves({32, 1152})}, {halves({1152, 48})}, {}, {})),
            Names{"reduce_kernel"});
}

TEST(GpuKernelChoice, TilesMatmulsWithoutRunsAlongTheirDepth) {
  const auto kernels = [](const Shape& left, const Shape& right) {
    return kernel_names(op_case("", "matmul", {halves(left), halves(right)}, {}, {}, {}));
  };
  EXPECT_EQ(kernels({12, 49, 512}, {12, 512, 8}), Names{"matmul_kernel"});
  EXPECT_EQ(kernels({3, 512, 9}, {3, 9, 1025}), Names{"matmul_kernel"});
  EXPECT_EQ(kernels({768, 3}, {3, 4096}), Names{"reduce_kernel"});
  EXPECT_EQ(kernels({768, 1}, {1, 50257}), Names{"map_kernel"});
}

TEST(GpuKernelChoice, ReducesFewFiltersOfFloats) {
  const auto kernels = [](const Shape& image, const Shape& weights) {
    return kernel_names(op_case("", "conv", {noise(image)}, {noise(weights)},
                                {{"channels_last", true}, {"weight_layout", "o*i"}}, {}));
  };
  EXPECT_EQ(kernels({1, 1000, 1000, 1}, {2, 5, 5, 1}), Names{"reduce_kernel"});
  EXPECT_EQ(kernels({1, 40000, 32}, {1, 7, 32}), Names{"reduce_kernel"});
  EXPECT_EQ(kernels({1, 200, 200, 32}, {4, 2, 2, 32}), Names{"conv_kernel"});
}

TEST(GpuKernelChoice, TilesTheDepthwiseWindowsOfAVolume) {
  EXPECT_EQ(convolution_kernels({2, 16, 28, 28, 48}, {48, 3, 3, 3, 1}, {{"groups", 48}}),
            Names{"depthwise_kernel"});
}

TEST(GpuKernelChoice, TilesConvolutionsOverImagesOfAnySize) {
  const codegen::cuda::Hardware card = codegen::cuda::typical_card(90).value();
  const auto kernels = [&](const Shape& image, const Shape& weights, int64_t groups) {
    const OpCase op = unary_case("", halves(image), [=](Var x) {
      return apply("elu",
                   x.builder->op("conv", {x, x.builder->constant(halves(weights))},
                                 {{"channels_last", true}, {"weight_layout", "o*i"}, {"groups", groups}}));
    });
    Names names;
    for (const Step& step : make_plan(first_stage_of_any_size(op.graph(), op.named_inputs()[0]),
                                      codegen::cuda::CudaTarget(card), {})
                                .steps) {
      const auto kernel =
          codegen::cuda::AnySizeStep(step.kernel, card).loops_for(step.kernel, &ir::Dim::example);
      names.push_back(!kernel ? "library" : kernel->tensor_maps.empty() ? kernel->name : "persistent");
    }
    return names;
  };
  EXPECT_EQ(kernels({2, 30, 20, 96}, {96, 7, 7, 1}, 96), Names{"depthwise_kernel"});
  EXPECT_EQ(kernels({2, 9000, 32}, {32, 3, 32}, 1), Names{"conv_kernel"});
  EXPECT_EQ(kernels({2, 9, 7, 128}, {128, 3, 3, 128}, 1), Names{"conv_kernel"});
  EXPECT_EQ(kernels({2, 90, 70, 128}, {128, 3, 3, 128}, 1), Names{"persistent"});
}

TEST(GpuKernelChoice, CutsTheColumnsOfAnImageOfAnySize) {
  const OpCase op = unary_case("", halves({2, 50, 40, 96}), [](Var x) { return reduce_mean(x, {1, 2}); });
  const codegen::cuda::CudaTarget target(codegen::cuda::typical_card(90).value());
  EXPECT_EQ(make_plan(first_stage_of_any_size(op.graph(), op.named_inputs()[0]), target, {}).steps.size(), 2);
}

TEST(GpuKernelChoice, SumsFlattenedChannelsOfAnyLengthWithoutDividingByIt) {
  const OpCase op = unary_case("", halves({2, 2100, 256}), [](Var x) {
    GraphBuilder& g = *x.builder;
    const Var frames =
        g.op("max_pool", {x}, {{"window", Integers{8}}, {"strides", Integers{8}}, {"channels_last", true}});
    return reduce_mean(g.op("flatten", {transpose(frames, {0, 2, 1})}, {{"axis", 1}}), {1});
  });
  const codegen::cuda::CudaTarget target(codegen::cuda::typical_card(90).value());
  const Plan plan = make_plan(first_stage_of_any_size(op.graph(), op.named_inputs()[0]), target, {});
  EXPECT_GT(plan.steps.size(), 1);
  for (const Step& step : plan.steps)
    EXPECT_EQ(to_text(step.kernel).find('%'), std::string::npos) << to_text(step.kernel);
}

TEST(GpuKernelChoice, LeavesAProductToALibraryInRunsFarAboveTheTypicalSize) {
  const codegen::cuda::Hardware card = codegen::cuda::typical_card(90).value();
  const auto is_generated = [&](int64_t length) {
    const OpCase op = unary_case("", halves({2, length, 32}), [](Var x) {
      const Var frames = x.builder->op(
          "max_pool", {x}, {{"window", Integers{16}}, {"strides", Integers{16}}, {"channels_last", true}});
      return matmul(frames, transpose(frames, {0, 2, 1}));
    });
    const Plan plan = make_plan(first_stage_of_any_size(op.graph(), op.named_inputs()[0]),
                                codegen::cuda::CudaTarget(card), {});
    const codegen::Kernel& product = plan.steps.back().kernel;
    return codegen::cuda::AnySizeStep(product, card).loops_for(product, &ir::Dim::example).has_value();
  };
  EXPECT_TRUE(is_generated(800));
  EXPECT_FALSE(is_generated(16000));
}

TEST(GpuKernelChoice, GivesAThreadWholeShortScans) {
  EXPECT_EQ(kernel_names(op_case("", "cumsum", {noise({3, 50000})}, {ints({0})}, {}, {})),
            Names{"short_scan_kernel"});
}

TEST(GpuKernelChoice, WritesOutABatchOfSmallMatrices) {
  EXPECT_EQ(kernel_names(op_case("", "matmul", {halves({9000, 9, 9}), halves({9000, 9, 32})}, {}, {}, {})),
            Names{"reduce_kernel"});
}

TEST(GpuKernelChoice, SharesTheLoadsOfOddColumnsAmongRows) {
  EXPECT_EQ(kernel_names(op_case("", "matmul", {halves({100, 13, 4}), halves({100, 4, 2031})}, {}, {}, {})),
            Names{"reduce_kernel"});
}

TEST(GpuKernelChoice, TakesTheChannelsOfNarrowGroupsApart) {
  const Attributes layout{{"channels_last", true}, {"weight_layout", "o*i"}, {"groups", 8}};
  EXPECT_EQ(kernel_names(op_case("", "conv", {noise({2, 56, 56, 64})}, {noise({16, 7, 7, 8})}, layout, {})),
            (Names{"depthwise_kernel", "reduce_kernel"}));
  // As for the gradient of a depthwise convolution's weights.
  EXPECT_EQ(
      kernel_names(op_case("", "conv", {noise({1, 58, 58, 512}), noise({8, 56, 56, 64})}, {}, layout, {})),
      Names{"reduce_kernel"});
}

TEST(GpuKernelChoice, TransposesALargeSoftmaxInTiles) {
  const auto over_channels = [](Var x) { return transpose(softmax(x), {1, 0}); };
  EXPECT_EQ(kernel_names(unary_case("", halves({16000, 256}), over_channels)),
            (Names{"reduce_kernel", "transpose_kernel"}));
}

}  // namespace
}  // namespace graphrun::test
