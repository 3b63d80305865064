// Plans for both targets, which take no device to make.
#include "runtime/plan/plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "codegen/cpu/target.h"
#include "codegen/cuda/target.h"
#include "graph/format.h"
#include "runtime/plan/arena.h"
#include "tests/ops/op_case.h"
#include "tests/support/recording.h"

namespace graphrun::test {
namespace {

class Plans : public ::testing::TestWithParam<std::string> {
 protected:
  static Plan plan_of(ir::Function function, const DeviceOptions& options = {}) {
    if (GetParam() == "cpu") return make_plan(std::move(function), codegen::cpu::CpuTarget(), options);
    return make_plan(std::move(function), codegen::cuda::CudaTarget(*codegen::cuda::typical_card(90)),
                     options);
  }

  Var input(Shape shape) { return g_.placeholder(format("x{}", inputs_++), DType::F32, std::move(shape)); }

  Plan plan_for(Var result, const DeviceOptions& options = {}) {
    g_.output("y", result);
    return plan_of(first_stage_of(g_.finish(), {}), options);
  }

  /// One launch that touches each input and the result once, and nothing else.
  static void expect_one_pass(const Plan& plan) {
    ASSERT_EQ(plan.steps.size(), 1) << to_text(plan);
    EXPECT_EQ(plan.lay_out_arena().bytes, 0);
    int64_t bytes = plan.function[plan.function.results[0]].type.byte_size();
    for (const TensorType& parameter : plan.function.parameters) bytes += parameter.byte_size();
    EXPECT_EQ(codegen::bytes_moved(plan.steps[0].kernel), bytes);
  }

  GraphBuilder g_;

 private:
  int inputs_ = 0;
};

TEST_P(Plans, AGeluChainIsOneKernel) {
  const Var x = input({16384, 4096}) + input({4096});
  expect_one_pass(
      plan_for(0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * x * x * x))) + input({16384, 4096})));
}

TEST_P(Plans, ALayerNormWithItsResidualIsOneKernel) {
  const Var x = input({65536, 1024}) + input({65536, 1024});
  const Var centred = x - reduce_mean(x, {-1}, true);
  const Var deviation = sqrt(reduce_mean(centred * centred, {-1}, true) + 1e-5);
  expect_one_pass(plan_for(centred / deviation * input({1024}) + input({1024})));
}

TEST_P(Plans, AMaskedSoftmaxIsOneKernel) {
  const Var scores = input({16, 16, 512, 512}) * 0.125 + input({16, 1, 1, 512});
  const Var weights = exp(scores - reduce_max(scores, {-1}, true));
  expect_one_pass(plan_for(weights / reduce_sum(weights, {-1}, true)));
}

TEST_P(Plans, APaddingOfGroupsDividesNoPosition) {
  const Var scaled = reshape(input({4, 6 * 20 * 30}) * input({4, 1}), {24, 20, 30});
  const Plan plan = plan_for(g_.op("pad", {scaled, g_.integers({0, 1, 1, 0, 1, 1})}));
  ASSERT_EQ(plan.steps.size(), 1);
  for (const codegen::Expr& expr : plan.steps[0].kernel.exprs) EXPECT_TRUE(expr.index.is_affine());
}

TEST_P(Plans, OverlappingWindowsReadAGatheredImageFromMemory) {
  const Var edged =
      g_.op("pad", {input({1, 8, 80, 80}), g_.integers({0, 0, 1, 1, 0, 0, 1, 1})}, {{"mode", "edge"}});
  const Plan plan =
      plan_for(g_.op("max_pool", {edged}, {{"window", Integers{3, 3}}, {"strides", Integers{1, 1}}}));
  ASSERT_EQ(plan.steps.size(), 2);
  EXPECT_EQ(plan.steps[1].kernel.buffers.size(), 2);
}

TEST_P(Plans, GatheredWindowsNeedNoIndices) {
  const Var starts = g_.constant(Tensor::integers(axis_range(0, 1000))) * 160;
  const Var indices = reshape(starts, {-1, 1}) + g_.integers(axis_range(0, 400));
  const Plan plan = plan_for(g_.op("gather", {input({4, 801'000}), indices}, {{"axis", 1}}));
  ASSERT_EQ(plan.steps.size(), 1);
  EXPECT_EQ(plan.steps[0].kernel.buffers.size(), 2);
}

TEST_P(Plans, AStackOfImagesKeepsTheirChannelsLast) {
  const Var image = transpose(input({1, 20, 30, 16}), {0, 3, 1, 2});
  Vars frames;
  for (int i = 2; i < 8; ++i) frames.push_back(reshape(image * i, {1, 16, 1, 20, 30}));
  const Plan plan = plan_for(transpose(g_.op("concat", frames, {{"axis", 2}}), {0, 2, 3, 4, 1}));
  for (const Step& step : plan.steps) {
    for (const codegen::Store& store : step.kernel.stores)
      EXPECT_EQ(store.index.coefficient(step.kernel.rank() - 1), 1);
  }
}

TEST_P(Plans, AChainOfAnyLengthNeedsRoomForTwoValues) {
  Var x = input({1024});
  for (int i = 0; i < 20; ++i) x = tanh(x);
  const Plan plan = plan_for(x, {.fuse = false});
  EXPECT_EQ(plan.steps.size(), 20);
  EXPECT_EQ(plan.lay_out_arena().bytes, 2 * 1024 * sizeof(float));
}

/// A value's bytes in the arena, and the steps between which they must stay.
struct Lease {
  int64_t begin = 0;
  int64_t end = 0;
  size_t first_step = 0;
  size_t last_step = 0;
};

std::map<ir::Id, Lease> leases_of(const Plan& plan) {
  std::map<ir::Id, Lease> leases;
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    for (size_t i = 0; i < step.locations.size(); ++i) {
      if (step.locations[i].space != Location::Space::Arena) continue;
      const codegen::Buffer& buffer = step.kernel.buffers[i];
      const int64_t begin = plan.lay_out_arena().starts[step.locations[i].index];
      const auto [lease, is_new] = leases.try_emplace(
          buffer.value, begin, begin + plan.function[buffer.value].type.byte_size(), index);
      EXPECT_TRUE(buffer.is_written || !is_new) << "%" << buffer.value << " is read before it is written";
      EXPECT_EQ(lease->second.begin, begin);
      lease->second.last_step = index;
    }
  }
  return leases;
}

TEST_P(Plans, TheCpuSamplesManyChannelsWhereTheyLieSideBySide) {
  const Plan plan = plan_for(g_.op("grid_sample", {input({8, 32, 40, 40}), input({8, 300, 4, 2})}));
  // Two find the positions; the others transpose the images, sample them, and transpose the result.
  EXPECT_EQ(plan.steps.size(), GetParam() == "cpu" ? 5 : 1) << to_text(plan);
}

TEST_P(Plans, OnlyTheCpuTransposesAnImageForItsRegions) {
  const Var images = g_.integers(Integers(100, 0));
  const Plan plan = plan_for(g_.op("roi_align", {input({1, 64, 40, 40}), input({100, 4}), images},
                                   {{"size", Integers{7, 7}}, {"samples", 2}}));
  const auto moves_image = [](const Step& step) { return step.kernel.rows() == 64 * 40 * 40; };
  EXPECT_EQ(std::ranges::count_if(plan.steps, moves_image), GetParam() == "cpu" ? 1 : 0) << to_text(plan);
}

TEST_P(Plans, ValuesThatLiveAtOnceNeverShareMemory) {
  int reuses = 0;
  for (const OpCase& op : all_op_cases()) {
    if (op.expected.empty()) continue;  // those are the large ones, which take long to interpret
    for (const ir::Function& stage : stages_of(op.graph(), op.named_inputs())) {
      const Plan plan = plan_of(stage, {.fuse = false});
      const std::map<ir::Id, Lease> leases = leases_of(plan);
      for (auto a = leases.begin(); a != leases.end(); ++a) {
        const Lease& one = a->second;
        EXPECT_TRUE(one.begin % ArenaLayout::kAlignment == 0 && one.end <= plan.lay_out_arena().bytes)
            << op.name;
        for (auto b = std::next(a); b != leases.end(); ++b) {
          const Lease& other = b->second;
          if (one.end <= other.begin || other.end <= one.begin) continue;
          ++reuses;
          ASSERT_TRUE(one.last_step < other.first_step || other.last_step < one.first_step) << to_text(plan);
        }
      }
    }
  }
  EXPECT_GT(reuses, 0);
}

TEST_P(Plans, PutTheKeysOfAnAttentionBiasNextToEachOther) {
  const Var bias = transpose(input({1, 40, 40, 2}), {0, 3, 1, 2});
  const Var x = input({1, 2, 40, 32});
  const Plan plan = plan_for(g_.op("attention", {x, x, x, bias}));
  const auto attention =
      std::ranges::find_if(plan.steps, [](const Step& step) { return step.kernel.head.has_value(); });
  ASSERT_NE(attention, plan.steps.end());
  EXPECT_EQ(attention->kernel.head.value().operands.at(3).strides.back(), 1);
}

INSTANTIATE_TEST_SUITE_P(, Plans, ::testing::Values("cpu", "cuda"),
                         [](const auto& info) { return info.param; });

TEST(ArenaLayout, FillsTheSmallestGapAndJoinsNeighbours) {
  constexpr int64_t kUnit = ArenaLayout::kAlignment;
  ArenaLayout arena;
  const Integers places{arena.place(2 * kUnit), arena.place(1), arena.place(kUnit), arena.place(1)};
  EXPECT_EQ(places, (Integers{0, 2 * kUnit, 3 * kUnit, 4 * kUnit}));
  arena.release(places[0], 2 * kUnit);
  arena.release(places[2], kUnit);
  EXPECT_EQ(arena.place(kUnit), places[2]);
  arena.release(places[2], kUnit);
  arena.release(places[1], 1);
  EXPECT_EQ(arena.place(4 * kUnit), 0);
  arena.release(places[3], 1);
  EXPECT_EQ(arena.place(3 * kUnit), places[3]);  // the gap at the end grows
  EXPECT_EQ(arena.size(), 7 * kUnit);
}

}  // namespace
}  // namespace graphrun::test
