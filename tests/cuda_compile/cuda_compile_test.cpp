// Compiles the CUDA of every op case with the real NVRTC, which needs no GPU. The targets are the oldest and
// the newest that it offers, or those of GRAPHRUN_TEST_TARGETS ("50 86 90") that it offers.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <sstream>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/generate.h"
#include "codegen/cuda/target.h"
#include "graph/format.h"
#include "runtime/cuda/loop_launch.h"
#include "runtime/cuda/platform/compiler.h"
#include "runtime/disk_cache.h"
#include "runtime/parallel.h"
#include "runtime/plan/plan.h"
#include "tests/ops/op_case.h"
#include "tests/support/recording.h"

namespace graphrun::test {
namespace {

std::vector<int> chosen_capabilities(const std::vector<int>& offered) {
  const char* listed = std::getenv("GRAPHRUN_TEST_TARGETS");
  if (listed == nullptr) return {offered.front(), offered.back()};
  std::vector<int> chosen;
  std::istringstream words(listed);
  for (int capability = 0; words >> capability;) {
    if (std::ranges::count(offered, capability) > 0) chosen.push_back(capability);
  }
  return chosen;
}

/// The capability's own typical card, or else an RTX 3060's figures.
codegen::cuda::Hardware card_for(int capability) {
  codegen::cuda::Hardware card =
      codegen::cuda::typical_card(capability).value_or(*codegen::cuda::typical_card(86));
  card.capability = capability;
  return card;
}

/// One program for the whole case, which is much quicker than one for each kernel.
std::string program_of(const std::vector<ir::Function>& stages, int capability) {
  const codegen::cuda::Hardware hardware = card_for(capability);
  std::set<std::string> seen;
  std::string program = codegen::cuda::prelude();
  const auto add = [&](const codegen::cuda::CudaKernel& kernel) {
    if (!seen.insert(kernel.source).second) return;
    program += format("#define {0} {0}{1}\nnamespace unit{1} {{\n{2}}}\n#undef {0}\n", kernel.name,
                      seen.size(), codegen::cuda::expand_includes(kernel.source));
  };
  for (const ir::Function& stage : stages) {
    const Plan plan = make_plan(stage, codegen::cuda::CudaTarget(hardware), {});
    for (const Step& step : plan.steps)
      std::ranges::for_each(generate(codegen::cuda::with_transposed_weights(step.kernel), hardware).kernels,
                            add);
    if (const auto loop =
            stage.body_of_loop ? cuda::LoopLaunch::of(plan, *stage.body_of_loop, hardware) : std::nullopt) {
      for (const codegen::cuda::ResidentLoop& each : loop->loops().all()) add(each.kernel);
    }
  }
  return program;
}

class GeneratedCuda : public ::testing::TestWithParam<size_t> {};

TEST_P(GeneratedCuda, Compiles) {
  static const std::vector<int> offered = cuda::Compiler::offered_capabilities();
  if (offered.empty()) GTEST_SKIP() << "no NVRTC was found";
  const OpCase& op = all_op_cases()[GetParam()];
  const std::vector<ir::Function> stages = stages_of(op.graph(), op.named_inputs());
  std::vector<std::function<void()>> compilations;
  for (const int capability : chosen_capabilities(offered)) {
    compilations.emplace_back([&, capability] {
      const cuda::Compiler compiler = cuda::Compiler::find({capability}).value();
      const std::string program = program_of(stages, capability);
      const Hash key = combine(hash_text(compiler.identity()), hash_text(program));
      if (load_from_disk_cache(key)) return;
      const std::string image = compiler.compile(program);
      EXPECT_TRUE(image.starts_with("\177ELF")) << "sm_" << capability;
      store_in_disk_cache(key, image);
    });
  }
  ASSERT_FALSE(compilations.empty());
  run_in_parallel(compilations);
}

// Such loads may pass the wait for the kernel that writes what they read.
TEST(EarlyStart, InputsAreNotReadThroughTheReadOnlyCache) {
  const std::optional<cuda::Compiler> compiler = cuda::Compiler::find({90, /*ptx=*/true});
  if (!compiler) GTEST_SKIP() << "no NVRTC for compute capability 9.0 was found";
  const OpCase op{"",
                  {noise({2, 5}, DType::F64), noise({5, 2}, DType::F64), noise({2, 2}, DType::F64)},
                  [](GraphBuilder&, const Vars& x) { return Vars{matmul(x[0], x[1]) * x[2]}; }};
  const std::string ptx = compiler->compile(program_of(stages_of(op.graph(), op.named_inputs()), 90));
  EXPECT_NE(ptx.find("griddepcontrol.wait"), ptx.npos);
  EXPECT_NE(ptx.find("ld.global"), ptx.npos);
  EXPECT_EQ(ptx.find("ld.global.nc"), ptx.npos);
}

INSTANTIATE_TEST_SUITE_P(, GeneratedCuda, ::testing::Range<size_t>(0, all_op_cases().size()),
                         [](const auto& info) { return all_op_cases()[info.param].name; });

}  // namespace
}  // namespace graphrun::test
