#include "runtime/cuda/launch.h"

#include <algorithm>
#include <limits>
#include <mutex>

#include "codegen/cuda/device_code.h"
#include "graph/error.h"
#include "runtime/compile_count.h"
#include "runtime/cuda/tensor_maps.h"
#include "runtime/disk_cache.h"
#include "runtime/parallel.h"
#include "runtime/shared_cache.h"

namespace graphrun::cuda {
namespace {

constexpr size_t kCachedModules = 1024;
constexpr int64_t kWorkspaceAlignment = 256;

struct LoadedKernel {
  Owned<CUmodule> module;
  CUfunction function = nullptr;

  mutable std::mutex mutex;
  mutable int allowed_shared_bytes = 0;

  /// One source may be launched with more for longer inputs. The limit never falls, as other launches rely on
  /// it.
  void allow_shared_memory(const Driver& driver, int bytes) const {
    const std::lock_guard lock(mutex);
    if (bytes <= allowed_shared_bytes) return;
    driver.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
    allowed_shared_bytes = bytes;
  }
};

std::shared_ptr<const LoadedKernel> load_kernel(const Gpu& gpu, const codegen::cuda::CudaKernel& kernel) {
  static auto* const loaded = new SharedCache<const LoadedKernel>(kCachedModules);  // outlives the driver
  const Hash compiler = hash_text(gpu.compiler().identity());
  const Hash place = combine(compiler, {0, static_cast<uint64_t>(gpu.facts().ordinal)});
  return loaded->get(combine(place, hash_text(kernel.source)), [&] {
    count_compiled_kernel();
    const std::string source = codegen::cuda::prelude() + codegen::cuda::expand_includes(kernel.source);
    const std::string image =
        cached_on_disk(combine(compiler, hash_text(source)), [&] { return gpu.compiler().compile(source); });
    auto result = std::make_shared<LoadedKernel>();
    result->module = load_module(gpu, image);
    gpu.driver().cuModuleGetFunction(&result->function, result->module.get(), kernel.name.c_str());
    return result;
  });
}

/// The temporaries lie in the workspace.
class GeneratedLaunch : public Launch {
 public:
  GeneratedLaunch(const Gpu& gpu, codegen::cuda::CudaProgram program)
      : driver_(gpu.driver()),
        kernels_(std::move(program.kernels)),
        loaded_(kernels_.size()),
        // Programmatic dependent launch needs wait_for_previous_kernel(), and in a graph CUDA 12.3.
        starts_early_(gpu.compiler().target().capability >= 90 && driver_.cuLaunchKernelEx &&
                      gpu.driver_version() >= Version{12, 3}) {
    for (const int64_t bytes : program.temporary_bytes) {
      offsets_.push_back(bytes_);
      bytes_ += round_up(bytes, kWorkspaceAlignment);
    }
    std::vector<std::function<void()>> compilations;
    for (size_t i = 0; i < kernels_.size(); ++i) {
      if (kernels_[i].blocks > std::numeric_limits<int32_t>::max())
        fail_unsupported("a kernel needs {} blocks, which is more than CUDA allows", kernels_[i].blocks);
      compilations.emplace_back([&, i] {
        const ContextGuard guard(gpu);
        loaded_[i] = load_kernel(gpu, kernels_[i]);
        loaded_[i]->allow_shared_memory(driver_, kernels_[i].shared_bytes);
      });
    }
    // Split attention is bound again at each token, when nothing compiles and a thread would cost the most.
    if (compilations.size() > 2) {
      run_in_parallel(compilations);
    } else {
      for (const std::function<void()>& compile : compilations) compile();
    }
  }

  void enqueue(std::span<const CUdeviceptr> buffers, CUdeviceptr workspace, CUstream stream) const override {
    for (size_t i = 0; i < kernels_.size(); ++i) call_of(i, buffers, workspace).enqueue(driver_, stream);
  }

  std::vector<KernelCall> kernel_calls(std::span<const CUdeviceptr> buffers,
                                       CUdeviceptr workspace) const override {
    std::vector<KernelCall> calls;
    for (size_t i = 0; i < kernels_.size(); ++i) calls.push_back(call_of(i, buffers, workspace));
    return calls;
  }

  int64_t workspace_bytes() const override { return bytes_; }

  std::string source() const override {
    std::string text;
    for (const codegen::cuda::CudaKernel& kernel : kernels_)
      text += codegen::cuda::expand_includes(kernel.source);
    return text;
  }

 private:
  KernelCall call_of(size_t number, std::span<const CUdeviceptr> buffers, CUdeviceptr workspace) const {
    const codegen::cuda::CudaKernel& kernel = kernels_[number];
    KernelCall call{loaded_[number]->function,
                    static_cast<unsigned>(kernel.blocks),
                    static_cast<unsigned>(kernel.threads),
                    static_cast<unsigned>(kernel.shared_bytes),
                    starts_early_,
                    kernel.is_cooperative};
    const size_t count = kernel.buffers.empty() ? buffers.size() + offsets_.size() : kernel.buffers.size();
    call.arguments.reserve(count + kernel.scalars.size());
    for (size_t i = 0; i < count; ++i) {
      const size_t buffer = kernel.buffers.empty() ? i : kernel.buffers[i];
      call.arguments.push_back(buffer < buffers.size() ? buffers[buffer]
                                                       : workspace + offsets_[buffer - buffers.size()]);
    }
    call.arguments.insert(call.arguments.end(), kernel.scalars.begin(), kernel.scalars.end());
    for (const codegen::cuda::TensorMap& map : kernel.tensor_maps)
      call.tensor_maps.push_back(encode(driver_, map, buffers[map.buffer], kernel.scalars[0]));
    return call;
  }

  const Driver& driver_;
  const std::vector<codegen::cuda::CudaKernel> kernels_;
  std::vector<std::shared_ptr<const LoadedKernel>> loaded_;
  const bool starts_early_;
  Integers offsets_;
  int64_t bytes_ = 0;
};

class LibraryLaunch : public Launch {
 public:
  LibraryLaunch(LibraryProduct product, std::shared_ptr<const LibraryCall> call)
      : product_(std::move(product)), call_(std::move(call)) {}

  void enqueue(std::span<const CUdeviceptr> buffers, CUdeviceptr workspace, CUstream stream) const override {
    const auto buffer = [&](int index) { return index == LibraryProduct::kNoBuffer ? 0 : buffers[index]; };
    call_->launch(
        {buffers[0], buffers[1], buffer(product_.bias), buffer(product_.residual), buffer(product_.output)},
        workspace, stream);
  }

  int64_t workspace_bytes() const override { return call_->workspace_size(); }
  std::string source() const override { return "// " + call_->name() + "\n"; }

 private:
  const LibraryProduct product_;
  const std::shared_ptr<const LibraryCall> call_;
};

class ChainedLaunch : public Launch {
 public:
  ChainedLaunch(LaunchPointer first, int64_t bytes, LaunchPointer second)
      : first_(std::move(first)), second_(std::move(second)), bytes_(round_up(bytes, kWorkspaceAlignment)) {}

  void enqueue(std::span<const CUdeviceptr> buffers, CUdeviceptr workspace, CUstream stream) const override {
    std::vector<CUdeviceptr> extended(buffers.begin(), buffers.end());
    extended.push_back(workspace);
    first_->enqueue(extended, workspace + bytes_, stream);
    second_->enqueue(extended, workspace + bytes_, stream);
  }

  int64_t workspace_bytes() const override {
    return bytes_ + std::max(first_->workspace_bytes(), second_->workspace_bytes());
  }
  std::string source() const override { return first_->source() + second_->source(); }

 private:
  const LaunchPointer first_;
  const LaunchPointer second_;
  const int64_t bytes_;
};

}  // namespace

LaunchPointer generated_launch(const Gpu& gpu, codegen::cuda::CudaProgram program) {
  return std::make_shared<GeneratedLaunch>(gpu, std::move(program));
}

LaunchPointer library_launch(const LibraryProduct& product, std::shared_ptr<const LibraryCall> call) {
  return std::make_shared<LibraryLaunch>(product, std::move(call));
}

LaunchPointer chained_launch(LaunchPointer first, int64_t bytes, LaunchPointer second) {
  return std::make_shared<ChainedLaunch>(std::move(first), bytes, std::move(second));
}

}  // namespace graphrun::cuda
