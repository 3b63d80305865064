// What is scheduled for cards with clusters, warpgroups, and kernels that start early.
#include <gtest/gtest.h>

#include <algorithm>

#include "codegen/cuda/generate.h"
#include "codegen/cuda/product_limits.h"
#include "codegen/cuda/target.h"
#include "runtime/plan/plan.h"
#include "tests/ops/op_case.h"
#include "tests/support/recording.h"

namespace graphrun::test {
namespace {

using codegen::cuda::CudaKernel;
using codegen::cuda::Hardware;

Hardware card_of(int capability) { return codegen::cuda::typical_card(capability).value(); }

Plan plan_for(const OpCase& op, const Hardware& card) {
  return make_plan(first_stage_of(op.graph(), op.named_inputs()), codegen::cuda::CudaTarget(card), {});
}

std::vector<CudaKernel> launches_of(const OpCase& op, int capability) {
  const Hardware card = card_of(capability);
  std::vector<CudaKernel> kernels;
  for (const Step& step : plan_for(op, card).steps) {
    for (const CudaKernel& kernel : generate(step.kernel, card).kernels) kernels.push_back(kernel);
  }
  return kernels;
}

OpCase dense(int64_t rows, int64_t depth, int64_t columns, DType dtype = DType::F16) {
  return unary_case("", noise({rows, depth}, dtype),
                    [=](Var x) { return matmul(x, x.builder->constant(noise({depth, columns}, dtype, 2))); });
}

bool goes_to_library(const OpCase& op, int capability) {
  const Hardware card = card_of(capability);
  return std::ranges::any_of(plan_for(op, card).steps, [&](const Step& step) {
    return codegen::cuda::wants_library(codegen::cuda::with_transposed_weights(step.kernel), card);
  });
}

TEST(Hopper, TakesTheSoftmaxOfAVocabularyInOneLaunch) {
  for (const Shape& shape : {Shape{1, 128256}, {37, 92031}, {3, 262144}}) {
    for (const char* op : {"softmax", "log_softmax"})
      EXPECT_EQ(launches_of(op_case("", op, {noise(shape, DType::F16)}, {}, {}, {}), 90).size(), 1)
          << op << shape[1];
  }
}

TEST(Hopper, LeavesWholeTheOddRowsThatFitRegisters) {
  EXPECT_EQ(launches_of(op_case("", "softmax", {noise({434, 2137}, DType::F16)}, {}, {}, {}), 90).size(), 1);
}

TEST(Hopper, ReadsLongerRowsTwice) {
  for (const char* op : {"softmax", "log_softmax"}) {
    for (const int capability : {86, 90})
      EXPECT_EQ(
          launches_of(op_case("", op, {noise({17, 300001}, DType::F16)}, {}, {}, {}), capability).size(), 3)
          << op;
  }
}

TEST(Hopper, JoinsAFewSplitsOfAttentionInTheirCluster) {
  const auto launches = [](int64_t keys, int capability) {
    const Tensor cache = noise({1, 4, keys, 64}, DType::F16);
    return launches_of(op_case("", "attention", {noise({1, 4, 1, 64}, DType::F16), cache, cache}, {}, {}, {}),
                       capability)
        .size();
  };
  EXPECT_EQ(launches(1500, 90), 1);
  EXPECT_EQ(launches(1500, 86), 2);
  EXPECT_EQ(launches(100, 86), 1);
  EXPECT_EQ(launches(8192, 90), 2);
}

TEST(Hopper, LeavesNoRoomForBlocksToPileUp) {
  const Hardware card = card_of(90);
  for (const int64_t rows : {128, 512, 2048}) {
    const CudaKernel kernel = launches_of(dense(rows, 252, 768), 90).at(0);
    EXPECT_EQ(card.resident_blocks(kernel.threads, 1, kernel.shared_bytes),
              ceil_div(kernel.blocks, card.multiprocessors))
        << kernel.blocks << " blocks";
  }
}

TEST(Hopper, KeepsDeepConvolutionsAndSmallMatmulsFromTheLibraries) {
  const auto conv = [](int64_t taps) {
    return op_case("", "conv", {noise({1, 1024, 14, 14}, DType::F16)},
                   {noise({512, 1024, taps, taps}, DType::F16)}, {}, {});
  };
  EXPECT_FALSE(goes_to_library(conv(3), 90));
  EXPECT_FALSE(goes_to_library(conv(7), 90));
  EXPECT_TRUE(goes_to_library(conv(7), 86));
  EXPECT_FALSE(goes_to_library(dense(128, 768, 3072), 90));
  EXPECT_TRUE(goes_to_library(dense(128, 768, 3072), 86));
  EXPECT_TRUE(goes_to_library(dense(512, 3072, 768), 90));
}

TEST(Hopper, DividesTheDepthOfAFewTilesAmongACluster) {
  const auto cluster_of = [](const OpCase& op, int capability) {
    return launches_of(op, capability).back().cluster_blocks;
  };
  EXPECT_GT(cluster_of(dense(8, 8192, 256), 90), 1);
  EXPECT_EQ(cluster_of(dense(8, 8192, 256), 86), 1);
  EXPECT_EQ(cluster_of(dense(128, 768, 768), 90), 1);
  EXPECT_TRUE(goes_to_library(dense(24, 200000, 40), 90));
}

TEST(Hopper, KeepsBlocksForProductsThatFillTheirTiles) {
  const auto persists = [](const OpCase& op) {
    return launches_of(op, 90).back().summary.starts_with("persistent");
  };
  for (const OpCase& op : all_op_cases()) {
    if (!op.name.starts_with("persistent_")) continue;
    EXPECT_TRUE(persists(op)) << op.name;
  }
  EXPECT_FALSE(goes_to_library(dense(4096, 768, 3072), 90));
  EXPECT_FALSE(goes_to_library(dense(4096, 3072, 768), 90));
  EXPECT_TRUE(goes_to_library(dense(1024, 3072, 768), 90));
  EXPECT_FALSE(persists(dense(128, 768, 768)));
  EXPECT_FALSE(persists(dense(100000, 24, 144)));
}

TEST(Hopper, MultipliesFloatsOnTensorCoresUnlessLibrariesArePreferred) {
  const OpCase op = dense(4096, 768, 768, DType::F32);
  EXPECT_FALSE(goes_to_library(op, 90));
  EXPECT_TRUE(launches_of(op, 90).at(0).summary.ends_with("with wgmma"));
  EXPECT_TRUE(goes_to_library(op, 86));
  Hardware card = card_of(90);
  card.prefers_libraries = true;
  EXPECT_FALSE(
      generate(plan_for(op, card).steps.at(0).kernel, card).kernels.at(0).summary.ends_with("with wgmma"));
}

TEST(Hopper, TakesRowsOfPairsWithoutPadding) {
  EXPECT_EQ(launches_of(dense(16384, 180, 540), 90).size(), 1);
  EXPECT_FALSE(goes_to_library(dense(16384, 180, 540), 90));
  EXPECT_EQ(launches_of(dense(16384, 180, 540), 75).size(), 3);
}

}  // namespace
}  // namespace graphrun::test
