#include "runtime/cuda/cuda_executable.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "codegen/cuda/device_code.h"
#include "codegen/run_time_sizes.h"
#include "graph/format.h"
#include "runtime/compile_count.h"
#include "runtime/parallel.h"
#include "runtime/plan/arena.h"

namespace graphrun::cuda {

LaunchPointer CompiledPlan::bind_step(size_t step, const ir::Measure& measure) const {
  const codegen::Kernel& planned = plan.steps[step].kernel;
  const codegen::cuda::AnySizeStep& any_size = *steps[step].any_size;
  if (std::optional<codegen::cuda::CudaKernel> loops = any_size.loops_for(planned, measure))
    return generated_launch(gpu, std::move(*loops));
  codegen::Kernel kernel = codegen::cuda::with_transposed_weights(bound(planned, measure));
  for (codegen::Buffer& buffer : kernel.buffers) {
    const ir::Instruction& value = plan.function[buffer.value];
    if (!value.run_time.shape.empty() && value.primitive != ir::Primitive::Check)
      buffer.size = measure(value.dims().count()) - buffer.offset;
  }
  if (std::optional<codegen::cuda::CudaProgram> attention = any_size.attention_for(planned, kernel))
    return generated_launch(gpu, std::move(*attention));
  // The first shape may be the only one, and gets the tiles that suit it best. The bits are the same.
  if (auto persistent = bindings > 1 ? any_size.persistent_product_for(kernel) : std::nullopt)
    return generated_launch(gpu, std::move(*persistent));
  return find_launch(kernel, any_size.library_row_unit(planned, kernel));
}

void CompiledPlan::prepare_products() const {
  std::vector<std::function<void()>> tasks;
  const auto add_task = [&](const auto& task) {
    tasks.emplace_back([this, task] {
      const ContextGuard guard(gpu);
      task();
    });
  };
  for (size_t step = 0; step < steps.size(); ++step) {
    if (!steps[step].any_size) continue;
    const codegen::Kernel& planned = plan.steps[step].kernel;
    for (const codegen::cuda::CudaKernel& kernel : steps[step].any_size->large_products())
      add_task([this, kernel] { generated_launch(gpu, kernel); });
    if (const int64_t unit = steps[step].any_size->row_unit_beside_persistence(planned)) {
      add_task([this, &planned, unit] {
        find_launch(codegen::cuda::with_transposed_weights(typical(planned)), unit)->load_for_other_sizes();
      });
    }
  }
  run_in_parallel(tasks);
}

CudaExecutable::CudaExecutable(std::shared_ptr<const CompiledPlan> compiled) : compiled(std::move(compiled)) {
  for (const CompiledPlan::CompiledStep& step : this->compiled->steps) launches.push_back(step.launch);
  if (!plan()->sizes_vary) lay_out_arena();
}

CudaExecutable::CudaExecutable(std::shared_ptr<const CompiledPlan> compiled, ir::Sizes sizes)
    : compiled(std::move(compiled)), sizes(sizes.begin(), sizes.end()) {
  const ContextGuard guard(this->compiled->gpu);
  // A model that has had two shapes will have more. One that keeps to its first starts sooner without them.
  const bool prepares_for_others = ++this->compiled->bindings == 2;
  if (prepares_for_others) this->compiled->prepare_products();
  bind_steps();
  // The batch chooses its kernel, which warming up must compile without a run.
  if (this->compiled->loop) this->compiled->loop->bind(this->compiled->gpu, 1, measure());
  lay_out_arena();
  if (!prepares_for_others) return;
  for (size_t step = 0; step < launches.size(); ++step) {
    if (plan()->steps[step].sizes_vary && plan()->steps[step].first_alike == step)
      launches[step]->load_for_other_sizes();
  }
}

/// Sizes that need one new kernel mostly need several, which then compile side by side.
void CudaExecutable::bind_steps() {
  const std::vector<Step>& steps = plan()->steps;
  const int64_t kernels_before = compiled_kernel_count;
  std::vector<std::function<void()>> tasks;
  launches.resize(steps.size());
  for (size_t step = 0; step < steps.size(); ++step) {
    if (!steps[step].sizes_vary) launches[step] = compiled->steps[step].launch;
    if (!steps[step].sizes_vary || steps[step].first_alike < step) continue;
    const auto bind = [&, step] {
      const ContextGuard guard(compiled->gpu);
      launches[step] = compiled->bind_step(step, measure());
    };
    compiled_kernel_count == kernels_before ? bind() : tasks.push_back(bind);
  }
  if (!tasks.empty()) run_in_parallel(tasks);
  for (size_t step = 0; step < steps.size(); ++step) {
    if (!launches[step]) launches[step] = launches[steps[step].first_alike];
  }
}

void CudaExecutable::lay_out_arena() {
  Integers needs;  // all that the layout depends on
  for (const Plan::Temporary& temporary : plan()->temporaries)
    needs.push_back(ceil_div(temporary.bytes.evaluate(sizes), ArenaLayout::kAlignment));
  std::vector<Plan::Temporary> workspaces;
  for (size_t step = 0; step < launches.size(); ++step) {
    const int64_t bytes = launches[step]->workspace_bytes();
    needs.push_back(bytes);
    if (bytes > 0) workspaces.push_back({bytes, {step, compiled->lives.end(step, bytes)}});
  }
  arena = *compiled->arenas.get(hash_of(needs), [&] {
    return std::make_shared<const ArenaPlaces>(plan()->lay_out_arena(sizes, {}, workspaces));
  });
  workspace_starts.resize(launches.size());
  for (size_t i = 0; i < workspaces.size(); ++i)
    workspace_starts[workspaces[i].life.begin] = arena.starts[plan()->temporaries.size() + i];
}

std::shared_ptr<const Executable> CudaExecutable::bind(ir::Sizes sizes) const {
  return std::make_shared<CudaExecutable>(compiled, sizes);
}

int64_t CudaExecutable::argument_bytes(size_t index) const {
  const ir::Function& function = plan()->function;
  const auto is_parameter = [&](const ir::Instruction& value) {
    return value.primitive == ir::Primitive::Parameter && std::cmp_equal(value.settings.index, index);
  };
  const auto value =
      index < function.parameters.size()
          ? std::ranges::find_if(function.instructions, is_parameter)
          : function.instructions.begin() + function.results[index - function.parameters.size()];
  return value == function.instructions.end()
             ? 0
             : value_bytes(static_cast<ir::Id>(value - function.instructions.begin()));
}

int64_t CudaExecutable::value_bytes(ir::Id value) const {
  const ir::Instruction& instruction = plan()->function[value];
  return instruction.dims().count().evaluate(sizes) * size_of(instruction.type.dtype);
}

std::string CudaExecutable::source() const {
  std::string text = codegen::cuda::prelude();
  std::unordered_map<const Launch*, size_t> first_uses;
  for (size_t i = 0; i < launches.size(); ++i) {
    const auto [first, is_new] = first_uses.try_emplace(launches[i].get(), i);
    text += format("// Step {}: {}\n", i, quote(join(plan()->steps[i].origins, ", ")));
    text += is_new ? launches[i]->source() + "\n" : format("// As step {}.\n\n", first->second);
  }
  if (const LaunchPointer loop =
          compiled->loop ? compiled->loop->bind(compiled->gpu, 1, &ir::Dim::example) : nullptr)
    text += "// All turns of the loop, in place of those steps.\n" + loop->source() + "\n";
  return text;
}

}  // namespace graphrun::cuda
