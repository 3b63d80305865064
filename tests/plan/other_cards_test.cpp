// What is planned for cards that are not an H100.
#include <gtest/gtest.h>

#include "codegen/cuda/product_limits.h"
#include "codegen/cuda/target.h"
#include "graph/format.h"
#include "runtime/plan/plan.h"
#include "tests/ops/op_case.h"
#include "tests/support/recording.h"

namespace graphrun::test {
namespace {

using codegen::cuda::typical_card;

Plan plan_on_card(const OpCase& op, int capability) {
  const codegen::cuda::CudaTarget target(*typical_card(capability));
  return make_plan(first_stage_of(op.graph(), op.named_inputs()), target, {});
}

TEST(OtherCards, NeverStoreTheScoresOfAttention) {
  for (const DType dtype : {DType::F32, DType::F16}) {
    const Tensor heads = noise({2, 3, 300, 64}, dtype);
    const OpCase op{
        "", {heads, heads, heads}, [](GraphBuilder& g, const Vars& x) { return Vars{g.op("attention", x)}; }};
    for (const int capability : {50, 61, 70, 75, 86}) {
      const Plan plan = plan_on_card(op, capability);
      EXPECT_EQ(plan.steps.size(), 1) << format("{} on {}:\n{}", dtype, capability, to_text(plan));
    }
  }
}

TEST(OtherCards, GiveSmallerProductsToTheLibraries) {
  const OpCase op{"", {noise({256, 256}), noise({512, 256})}, [](GraphBuilder&, const Vars& x) {
                    return Vars{matmul(x[0], apply("transpose", x[1]))};
                  }};
  const auto wants_library = [&](int capability) {
    return codegen::cuda::wants_library(plan_on_card(op, capability).steps.at(0).kernel,
                                        *typical_card(capability));
  };
  EXPECT_FALSE(wants_library(90));
  EXPECT_TRUE(wants_library(86));
}

}  // namespace
}  // namespace graphrun::test
