// Which activations are handed to cuBLASLt with their matmul.
#include "codegen/cuda/library_product.h"

#include <gtest/gtest.h>

#include "codegen/cuda/target.h"
#include "runtime/plan/plan.h"
#include "tests/ops/op_case.h"
#include "tests/support/recording.h"

namespace graphrun::test {
namespace {

using codegen::cuda::Activation;

Activation activation_in_library(DType dtype, const std::function<Var(Var)>& activation) {
  const OpCase op{"",
                  {noise({130, 264}, dtype), noise({264, 120}, dtype), noise({120}, dtype)},
                  [&](GraphBuilder&, const Vars& x) { return Vars{activation(matmul(x[0], x[1]) + x[2])}; }};
  codegen::cuda::Hardware hardware = *codegen::cuda::typical_card(90);
  hardware.prefers_libraries = true;
  const codegen::cuda::CudaTarget target(hardware);
  const Plan plan = make_plan(first_stage_of(op.graph(), op.named_inputs()), target, {});
  const codegen::cuda::LibraryProduct product =
      codegen::cuda::match_library_product(plan.steps.at(0).kernel, false).value();
  const Activation found = std::get<codegen::cuda::MatmulProblem>(product.problem).epilogue.activation;
  EXPECT_EQ(plan.steps.size(), found == Activation::None ? 2 : 1) << to_text(plan);
  return found;
}

Var erf_of(Var x) { return apply("erf", x); }

const std::vector<std::function<Var(Var)>> kSpellingsOfGelu = {
    [](Var x) { return apply("gelu", x); },
    [](Var x) { return apply("gelu", x, {{"form", "tanh"}}); },
    [](Var x) { return x * (erf_of(x / 1.4142135) + 1) * 0.5; },
    [](Var x) { return x * (0.5 + 0.5 * erf_of(0.7071068 * x)); },
    [](Var x) { return x / 2 + x / 2 * erf_of(x * 0.7071068); },
    [](Var x) { return 0.5 * x * (1 + tanh(x * 0.7978846 * (1 + 0.044715 * x * x))); },
};

TEST(LibraryEpilogue, TakesEverySpellingOfGeluInHalfPrecision) {
  for (const DType dtype : {DType::F16, DType::BF16}) {
    for (size_t i = 0; i < kSpellingsOfGelu.size(); ++i)
      EXPECT_EQ(activation_in_library(dtype, kSpellingsOfGelu[i]), Activation::Gelu) << "spelling " << i;
  }
}

TEST(LibraryEpilogue, LeavesAGeluThatTheModelTakesInF32) {
  for (const auto& gelu : kSpellingsOfGelu) {
    EXPECT_EQ(activation_in_library(DType::F32, gelu), Activation::None);
    EXPECT_EQ(
        activation_in_library(DType::F16, [&](Var x) { return cast(gelu(cast(x, DType::F32)), DType::F16); }),
        Activation::None);
  }
}

TEST(LibraryEpilogue, LeavesWhatOnlyLooksLikeGelu) {
  const std::vector<std::function<Var(Var)>> others = {
      [](Var x) { return 0.5 * x * (1 + erf_of(x * 0.71)); },
      [](Var x) { return 0.501 * x * (1 + erf_of(x * 0.7071068)); },
      [](Var x) { return 0.5 * x * (1 - erf_of(x * 0.7071068)); },
      [](Var x) { return 0.5 * (1 + erf_of(x * 0.7071068)); },
      [](Var x) { return 0.5 * x * (1 + tanh(x * 0.7071068)); },
      [](Var x) { return 0.5 * x * (1 + tanh(x * 0.7978846)); },
      [](Var x) { return apply("gelu", x) + x; },
      [](Var x) { return apply("gelu", apply("gelu", x)); },
  };
  for (size_t i = 0; i < others.size(); ++i)
    EXPECT_EQ(activation_in_library(DType::F16, others[i]), Activation::None) << "function " << i;
}

}  // namespace
}  // namespace graphrun::test
