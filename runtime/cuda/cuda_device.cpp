#include "runtime/cuda/cuda_device.h"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "codegen/cuda/target.h"
#include "graph/format.h"
#include "runtime/cuda/cuda_executable.h"
#include "runtime/cuda/cuda_stream.h"
#include "runtime/cuda/product_choice.h"
#include "runtime/cuda/weights.h"
#include "runtime/parallel.h"
#include "runtime/shared_cache.h"

namespace graphrun {
namespace cuda {
namespace {

constexpr size_t kCachedLaunches = 1024;

ir::Constant transposed_matrices(const ir::Constant& constant, Shape shape) {
  const DType dtype = constant.type().dtype;
  const ir::Constant matrices = ir::Constant::computed({ir::Primitive::Reshape, {dtype, shape}}, {constant});
  Integers axes = axis_range(0, std::ssize(shape));
  std::swap(axes.end()[-2], axes.back());
  std::swap(shape.end()[-2], shape.back());
  return ir::Constant::computed({ir::Primitive::Transpose, {dtype, shape}, {.axes = axes}}, {matrices});
}

codegen::cuda::Hardware hardware_of(const Gpu& gpu, const DeviceOptions& options) {
  const GpuFacts& facts = gpu.facts();
  const int per_block = std::max(facts.shared_memory, facts.shared_memory_opt_in);
  codegen::cuda::Hardware hardware = gpu.imitated_card().value_or(
      codegen::cuda::Hardware{.multiprocessors = facts.multiprocessors,
                              .threads_per_multiprocessor = facts.threads_per_multiprocessor,
                              .registers_per_multiprocessor = facts.registers_per_multiprocessor,
                              .shared_per_multiprocessor = facts.shared_memory_per_multiprocessor,
                              .shared_per_block = per_block,
                              .cache_bytes = facts.l2_cache});
  hardware.capability = gpu.compiler().target().capability;
  hardware.shared_per_block = std::min(hardware.shared_per_block, per_block);
  hardware.compiler_has_warpgroups = gpu.compiler().has_warpgroups();
  hardware.prefers_libraries = gpu.prefers_libraries();
  hardware.allows_tf32 = options.precision == Precision::TF32;
  return hardware;
}

class CudaDevice : public Device {
 public:
  CudaDevice(const Gpu& gpu, const DeviceOptions& options)
      : Device(options), gpu_(gpu), hardware_(hardware_of(gpu, options)), launches_(kCachedLaunches) {}

  std::string name() const override { return format("cuda:{}", gpu_.facts().ordinal); }
  std::string description() const override { return gpu_.description(); }
  bool is_host() const override { return false; }
  ir::DeviceTraits traits() const override { return codegen::cuda::traits_of(hardware_); }
  std::unique_ptr<Stream> create_stream() override { return create_cuda_stream(shared_from_this(), gpu_); }

  /// Kernels compile, libraries open and weights upload at the same time.
  std::shared_ptr<const Executable> compile(ir::Function function) override {
    const std::optional<ir::BodySignature> body = function.body_of_loop;
    const auto compiled = std::make_shared<CompiledPlan>(
        gpu_, std::bind_front(&CudaDevice::launch_for, this),
        make_plan(std::move(function), codegen::cuda::CudaTarget(hardware_), options()));
    if (options().memory_limit == 0) compiled->lives = BranchLives(compiled->plan);
    compiled->lives.lengthen(compiled->plan);
    const Plan& plan = compiled->plan;
    compiled->steps.resize(plan.steps.size());

    std::vector<std::function<void()>> tasks{[&] { upload_constants(*compiled); }};
    if (body && options().fuse) compiled->loop = LoopLaunch::of(plan, *body, hardware_);
    if (compiled->loop) tasks.emplace_back([&] { compiled->loop->bind(gpu_, 1, &ir::Dim::example); });
    std::unordered_map<Hash, size_t> distinct;
    std::vector<size_t> firsts;  // for each step, the first with the same launch
    for (const Step& step : plan.steps) {
      const size_t number = firsts.size();
      firsts.push_back(
          step.sizes_vary
              ? step.first_alike
              : distinct.try_emplace(key_of(codegen::cuda::with_transposed_weights(step.kernel)), number)
                    .first->second);
      if (firsts.back() != number) continue;
      if (step.sizes_vary &&
          compiled->steps[number].any_size.emplace(step.kernel, hardware_).small_product()) {
        tasks.emplace_back(
            [&, number] { generated_launch(gpu_, *compiled->steps[number].any_size->small_product()); });
      }
      tasks.emplace_back([&, number] {
        const ContextGuard guard(gpu_);
        compiled->steps[number].launch =
            step.sizes_vary ? compiled->bind_step(number, &ir::Dim::example)
                            : launch_for(codegen::cuda::with_transposed_weights(step.kernel), 0);
      });
    }
    run_in_parallel(tasks);
    for (size_t i = 0; i < firsts.size(); ++i) compiled->steps[i].launch = compiled->steps[firsts[i]].launch;
    return std::make_shared<CudaExecutable>(compiled);
  }

 protected:
  std::shared_ptr<std::byte> allocate_memory(int64_t bytes) override {
    const ContextGuard guard(gpu_);
    return allocate_on(gpu_, bytes);
  }

 private:
  static Hash key_of(const codegen::Kernel& kernel) { return hash_text(to_text(kernel)); }

  LaunchPointer launch_for(const codegen::Kernel& kernel, int64_t library_row_unit) {
    const uint64_t was_measured = kernel.head && kernel.head->was_measured ? 1 : 0;
    return launches_.get(
        combine(key_of(kernel), {was_measured, static_cast<uint64_t>(library_row_unit)}), [&] {
          if (!codegen::cuda::is_product(kernel)) return generated_launch(gpu_, generate(kernel, hardware_));
          return choose_product(gpu_, hardware_, kernel, options(), {library_row_unit, may_be_tuned_});
        });
  }

  void upload_constants(CompiledPlan& compiled) {
    const Plan& plan = compiled.plan;
    std::vector<ir::Constant> constants;
    std::vector<std::shared_ptr<std::byte>*> destinations;
    for (size_t i = 0; i < plan.steps.size(); ++i) {
      const codegen::Kernel& kernel = plan.steps[i].kernel;
      compiled.steps[i].constants.resize(kernel.buffers.size());
      for (int buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
        const std::optional<ir::Constant>& constant = plan.function[kernel.buffers[buffer].value].constant;
        if (!constant) continue;
        const bool is_transposed = codegen::cuda::transposed_weights(kernel) == buffer;
        constants.push_back(is_transposed ? transposed_matrices(*constant, kernel.head->operands[1].shape)
                                          : *constant);
        destinations.push_back(&compiled.steps[i].constants[buffer]);
      }
    }
    const ContextGuard guard(gpu_);
    const std::vector<std::shared_ptr<std::byte>> addresses = weights_.upload(constants, gpu_, *this);
    for (size_t i = 0; i < addresses.size(); ++i) *destinations[i] = addresses[i];
  }

  const Gpu& gpu_;
  const codegen::cuda::Hardware hardware_;
  const bool may_be_tuned_ = may_have_tuned_products(options());
  SharedCache<const Launch> launches_;
  Weights weights_;
};

}  // namespace

}  // namespace cuda

std::shared_ptr<Device> open_cuda_device(int ordinal, const DeviceOptions& options) {
  return std::make_shared<cuda::CudaDevice>(cuda::Gpu::open(ordinal), options);
}

}  // namespace graphrun
