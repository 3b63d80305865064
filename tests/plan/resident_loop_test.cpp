// Which kernel takes all the turns of a recurrent layer.
#include <gtest/gtest.h>

#include "codegen/cuda/target.h"
#include "runtime/cuda/loop_launch.h"
#include "runtime/plan/plan.h"
#include "tests/ops/op_case.h"
#include "tests/support/recording.h"

namespace graphrun::test {
namespace {

constexpr std::string_view kByRows = "row_loop_kernel";
constexpr std::string_view kByTiles = "tiled_loop_kernel";
constexpr std::string_view kByLaunches;

codegen::cuda::Hardware loop_card(int capability, int multiprocessors = 0) {
  codegen::cuda::Hardware card = codegen::cuda::typical_card(capability).value();
  if (multiprocessors > 0) card.multiprocessors = multiprocessors;
  return card;
}

std::string loop_kernel(const OpCase& op, const codegen::cuda::Hardware& card) {
  for (const ir::Function& body : stages_of(op.graph(), op.named_inputs())) {
    if (!body.body_of_loop) continue;
    const auto launch =
        cuda::LoopLaunch::of(make_plan(body, codegen::cuda::CudaTarget(card), {}), *body.body_of_loop, card);
    const codegen::cuda::ResidentLoop* best = launch ? launch->loops().best_for(&ir::Dim::example) : nullptr;
    return best == nullptr ? "" : best->kernel.name;
  }
  return "no loop";
}

OpCase lstm_of(int64_t batch, int64_t width, DType dtype) {
  return op_case("", "lstm", {noise({width > 256 ? 33 : 5, batch, 3}, dtype)},
                 {noise({3, 4 * width}, dtype), Tensor::full({dtype, {width, 4 * width}}, 1)}, {}, {});
}

// The simulator has this many multiprocessors when it runs them.
TEST(ResidentLoop, TheOpCasesReachTheirKernels) {
  for (const OpCase& op : all_op_cases()) {
    if (!op.name.starts_with("resident_")) continue;
    EXPECT_EQ(loop_kernel(op, loop_card(90, 16)), op.name.starts_with("resident_tiles") ? kByTiles : kByRows)
        << op.name;
  }
}

TEST(ResidentLoop, TakesRowsOfASmallLayerAndTilesOfAWideOne) {
  EXPECT_EQ(loop_kernel(lstm_of(5, 128, DType::F32), loop_card(90)), kByRows);
  EXPECT_EQ(loop_kernel(lstm_of(1, 256, DType::F32), loop_card(90)), kByRows);
  EXPECT_EQ(loop_kernel(lstm_of(256, 128, DType::F16), loop_card(90)), kByTiles);
  EXPECT_EQ(loop_kernel(lstm_of(2, 512, DType::F32), loop_card(90)), kByTiles);
  EXPECT_EQ(loop_kernel(lstm_of(1, 1024, DType::F16), loop_card(90)), kByTiles);
}

TEST(ResidentLoop, TakesRowsOfATinyCell) {
  const Tensor weights = noise({64, 64}, DType::F16);
  EXPECT_EQ(loop_kernel(op_case("", "rnn", {noise({5, 1, 64}, DType::F16)}, {weights, weights}, {}, {}),
                        loop_card(90)),
            kByRows);
}

TEST(ResidentLoop, LeavesWhatTheCardCannotHoldToLaunches) {
  EXPECT_EQ(loop_kernel(lstm_of(5, 128, DType::F32), loop_card(75)), kByLaunches);
  EXPECT_EQ(loop_kernel(lstm_of(5, 256, DType::F32), loop_card(86)), kByLaunches);
  EXPECT_EQ(loop_kernel(lstm_of(2, 512, DType::F16), loop_card(86)), kByTiles);
  EXPECT_EQ(loop_kernel(lstm_of(1, 1024, DType::F16), loop_card(86)), kByLaunches);
  EXPECT_EQ(loop_kernel(lstm_of(130, 256, DType::F16), loop_card(90, 4)), kByLaunches);
}

}  // namespace
}  // namespace graphrun::test
