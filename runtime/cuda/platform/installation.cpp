#include "runtime/cuda/platform/installation.h"

#include <unistd.h>

#include <utility>

#include "graph/error.h"
#include "graph/log.h"

namespace graphrun::cuda {

InstalledGpu::InstalledGpu(const LoadedDriver& driver, int ordinal, const std::vector<LibraryFile>& files,
                           PlatformOptions options)
    : driver_(driver.calls),
      driver_path_(driver.facts.path),
      facts_(driver.facts.gpus[ordinal]),
      needs_{.driver = driver.facts.cuda, .capability = facts_.capability},
      libraries_(files, needs_, options) {}

std::optional<Diagnosis> InstalledGpu::start() {
  if (context_) return std::nullopt;
  // NVRTC loads in a twentieth of the time that the context takes, so putting it off would gain little, and a
  // broken one would be found too late to choose another.
  if (!compiler_) compiler_ = libraries_.open_compiler();
  if (!compiler_) return libraries_.why_missing(LibraryKind::Nvrtc);
  if (compiler_->target().ptx) preload_ptx_compiler(driver_path_);

  CUdevice device = 0;
  CUcontext context = nullptr;
  CUresult status = driver_.cuDeviceGet.unchecked(&device, facts_.ordinal);
  if (status == CUDA_SUCCESS) status = driver_.cuDevicePrimaryCtxRetain.unchecked(&context, device);
  if (status != CUDA_SUCCESS) return diagnose_context(facts_, status);
  context_ = context;
  return std::nullopt;
}

CUmodule InstalledGpu::load_module(const std::string& image) const {
  CUmodule module = nullptr;
  const CUresult status = driver_.cuModuleLoadData.unchecked(&module, image.c_str());
  if (const auto diagnosis = diagnose_module(status, compiler_->target(), needs_))
    throw DiagnosedError(*diagnosis);
  check(status, driver_.cuModuleLoadData.name);
  return module;
}

void InstalledGpu::open_libraries(LibraryKind wanted) const {
  const ContextGuard current(*this);
  const std::lock_guard lock(mutex_);
  if (!std::exchange(cublas_.tried, true)) cublas_.library = libraries_.open_cublas();
  if (wanted == LibraryKind::Cudnn && !std::exchange(cudnn_.tried, true))
    cudnn_.library = libraries_.open_cudnn();
}

const MatmulLibrary* InstalledGpu::cublas() const {
  open_libraries(LibraryKind::CublasLt);
  if (!cublas_.library) warn_once(LibraryKind::CublasLt, "matrix products", cublas_.warned);
  return cublas_.library.get();
}

const ConvolutionLibrary* InstalledGpu::cudnn() const {
  open_libraries(LibraryKind::Cudnn);
  if (!cudnn_.library) warn_once(LibraryKind::Cudnn, "convolutions", cudnn_.warned);
  return cudnn_.library.get();
}

void InstalledGpu::warn_once(LibraryKind kind, const char* work, std::atomic<bool>& warned) const {
  if (!warned.exchange(true)) log_warning("{} run on slower generated kernels: {}", work, why_missing(kind));
}

std::vector<Candidate> InstalledGpu::candidates() const {
  const std::lock_guard lock(mutex_);
  return libraries_.candidates();
}

Diagnosis InstalledGpu::why_missing(LibraryKind kind) const {
  const std::lock_guard lock(mutex_);
  return libraries_.why_missing(kind);
}

std::string InstalledGpu::description() const {
  std::string line =
      format("{} (compute capability {}), driver for CUDA {}, NVRTC {} for {}", facts_.name,
             capability_text(facts_.capability), needs_.driver, compiler_->version(), compiler_->target());
  const std::lock_guard lock(mutex_);
  for (const LibraryKind kind : {LibraryKind::CublasLt, LibraryKind::Cudnn}) {
    const Candidate* library = libraries_.first_choice(kind);
    if (library == nullptr) break;  // cuDNN needs cuBLASLt
    line += library->chosen ? format(", {} {}", kind, library->version)
                            : format(", {} {} on demand", kind, library->file.major);
  }
  return line;
}

Installation::Installation(Host host)
    : host_(std::move(host)),
      options_(host_.options()),
      folders_(search_folders(host_)),
      files_(find_libraries(folders_)),
      driver_(load_driver(host_, files_)),
      process_(getpid()) {}

Installation& Installation::current() {
  // Never destroyed: the driver may already have shut down when static destructors run.
  static auto* installation = new Installation(Host::current());
  return *installation;
}

Installation::Attempt Installation::open(int ordinal) {
  if (!driver_.facts.works()) return {.failure = diagnose_driver(read_machine_facts(host_), driver_.facts)};
  if (getpid() != process_) return {.failure = diagnose_fork(/*certain=*/true)};
  if (auto failure = diagnose_gpu(driver_.facts, ordinal)) return {.failure = std::move(failure)};
  const std::lock_guard lock(mutex_);
  InstalledGpu& gpu = gpus_.try_emplace(ordinal, driver_, ordinal, files_, options_).first->second;
  return {.gpu = &gpu, .failure = gpu.start()};
}

}  // namespace graphrun::cuda
