#include "runtime/cuda/launch.h"

#include <algorithm>
#include <limits>

#include "codegen/cuda/device_code.h"
#include "graph/error.h"
#include "runtime/compile_count.h"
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
};

std::shared_ptr<const LoadedKernel> load_kernel(const Gpu& gpu, const codegen::cuda::CudaKernel& kernel) {
  static auto* const loaded = new SharedCache<const LoadedKernel>(kCachedModules);  // outlives the driver
  const std::string source = codegen::cuda::prelude() + kernel.source;
  const Hash key = combine(hash_text(gpu.compiler().identity()), hash_text(source));
  return loaded->get(combine(key, {0, static_cast<uint64_t>(gpu.facts().ordinal)}), [&] {
    count_compiled_kernel();
    std::optional<std::string> image = load_from_disk_cache(key);
    if (!image) store_in_disk_cache(key, *(image = gpu.compiler().compile(source)));
    auto result = std::make_shared<LoadedKernel>(LoadedKernel{load_module(gpu, *image)});
    gpu.driver().cuModuleGetFunction(&result->function, result->module.get(), kernel.name.c_str());
    if (kernel.shared_bytes > gpu.facts().shared_memory) {
      gpu.driver().cuFuncSetAttribute(result->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      kernel.shared_bytes);
    }
    return result;
  });
}

class GeneratedLaunch : public Launch {
 public:
  GeneratedLaunch(const Gpu& gpu, codegen::cuda::CudaKernel kernel)
      : driver_(gpu.driver()),
        kernel_(std::move(kernel)),
        loaded_(load_kernel(gpu, kernel_)),
        // Programmatic dependent launch needs wait_for_previous_kernel(), and in a graph CUDA 12.3.
        starts_early_(gpu.compiler().target().capability >= 90 && driver_.cuLaunchKernelEx &&
                      gpu.driver_version() >= Version{12, 3}) {
    if (kernel_.blocks > std::numeric_limits<int32_t>::max())
      fail_unsupported("a kernel needs {} blocks, which is more than CUDA allows", kernel_.blocks);
  }

  void enqueue(std::span<const CUdeviceptr> buffers, CUdeviceptr /*workspace*/,
               CUstream stream) const override {
    thread_local std::vector<void*> parameters;
    parameters.clear();
    const size_t count = kernel_.buffers.empty() ? buffers.size() : kernel_.buffers.size();
    for (size_t i = 0; i < count; ++i)
      parameters.push_back(
          const_cast<CUdeviceptr*>(&buffers[kernel_.buffers.empty() ? i : kernel_.buffers[i]]));
    for (const int64_t& scalar : kernel_.scalars) parameters.push_back(const_cast<int64_t*>(&scalar));
    const auto blocks = static_cast<unsigned>(kernel_.blocks);
    const auto threads = static_cast<unsigned>(kernel_.threads);
    const auto shared_bytes = static_cast<unsigned>(kernel_.shared_bytes);
    if (starts_early_) {
      CUlaunchAttribute early{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
      const CUlaunchConfig config{blocks, 1, 1, threads, 1, 1, shared_bytes, stream, &early, 1};
      driver_.cuLaunchKernelEx(&config, loaded_->function, parameters.data(), nullptr);
    } else {
      driver_.cuLaunchKernel(loaded_->function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream,
                             parameters.data(), nullptr);
    }
  }

  std::string source() const override { return kernel_.source; }

 private:
  const Driver& driver_;
  const codegen::cuda::CudaKernel kernel_;
  const std::shared_ptr<const LoadedKernel> loaded_;
  const bool starts_early_;
};

/// The temporaries lie in the workspace.
class ProgramLaunch : public Launch {
 public:
  ProgramLaunch(const Gpu& gpu, codegen::cuda::CudaProgram program) : launches_(program.kernels.size()) {
    for (const int64_t bytes : program.temporary_bytes) {
      offsets_.push_back(bytes_);
      bytes_ += round_up(bytes, kWorkspaceAlignment);
    }
    std::vector<std::function<void()>> compilations;
    for (size_t i = 0; i < launches_.size(); ++i) {
      compilations.emplace_back([&, i] {
        const ContextGuard guard(gpu);
        launches_[i] = std::make_shared<GeneratedLaunch>(gpu, std::move(program.kernels[i]));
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
    std::vector<CUdeviceptr> extended(buffers.begin(), buffers.end());
    for (const int64_t offset : offsets_) extended.push_back(workspace + offset);
    for (const LaunchPointer& launch : launches_) launch->enqueue(extended, 0, stream);
  }

  int64_t workspace_bytes() const override { return bytes_; }

  std::string source() const override {
    std::string text;
    for (const LaunchPointer& launch : launches_) text += launch->source();
    return text;
  }

 private:
  std::vector<LaunchPointer> launches_;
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
  if (program.kernels.size() == 1 && program.temporary_bytes.empty())
    return std::make_shared<GeneratedLaunch>(gpu, std::move(program.kernels[0]));
  return std::make_shared<ProgramLaunch>(gpu, std::move(program));
}

LaunchPointer library_launch(const LibraryProduct& product, std::shared_ptr<const LibraryCall> call) {
  return std::make_shared<LibraryLaunch>(product, std::move(call));
}

LaunchPointer chained_launch(LaunchPointer first, int64_t bytes, LaunchPointer second) {
  return std::make_shared<ChainedLaunch>(std::move(first), bytes, std::move(second));
}

}  // namespace graphrun::cuda
