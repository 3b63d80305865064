#include "runtime/cuda/platform/compiler.h"

#include <sys/stat.h>

#include <algorithm>
#include <functional>

#include "graph/error.h"
#include "graph/log.h"
#include "runtime/cuda/platform/nvrtc.h"
#include "runtime/cuda/platform/search.h"

namespace graphrun::cuda {
namespace {

class NvrtcProgram {
 public:
  NvrtcProgram(const Nvrtc& nvrtc, const std::string& source) : nvrtc_(nvrtc) {
    require(nvrtc.nvrtcCreateProgram(&program_, source.c_str(), "kernels.cu", 0, nullptr, nullptr));
  }
  ~NvrtcProgram() { nvrtc_.nvrtcDestroyProgram(&program_); }
  NvrtcProgram(const NvrtcProgram&) = delete;
  NvrtcProgram& operator=(const NvrtcProgram&) = delete;

  void compile(const std::vector<std::string>& options) {
    std::vector<const char*> pointers;
    for (const std::string& option : options) pointers.push_back(option.c_str());
    const nvrtcResult status =
        nvrtc_.nvrtcCompileProgram(program_, static_cast<int>(pointers.size()), pointers.data());
    if (status == NVRTC_SUCCESS || status == NVRTC_ERROR_OUT_OF_MEMORY) return require(status);
    const std::string log = read(nvrtc_.nvrtcGetProgramLogSize, nvrtc_.nvrtcGetProgramLog).c_str();
    if (status == NVRTC_ERROR_BUILTIN_OPERATION_FAILURE) {
      fail(ErrorKind::DeviceUnavailable, "{} cannot use its builtins library ({}). Install it again",
           escape(nvrtc_.path), escape(log));
    }
    fail_internal("NVRTC {} refused a generated kernel: {}\n{}", nvrtc_.version,
                  nvrtc_.nvrtcGetErrorString(status), log);
  }

  std::string ptx() const { return read(nvrtc_.nvrtcGetPTXSize, nvrtc_.nvrtcGetPTX); }
  std::string cubin() const { return read(nvrtc_.nvrtcGetCUBINSize, nvrtc_.nvrtcGetCUBIN); }

 private:
  void require(nvrtcResult status) const {
    if (status == NVRTC_SUCCESS) return;
    fail(status == NVRTC_ERROR_OUT_OF_MEMORY ? ErrorKind::OutOfMemory : ErrorKind::RunFailed,
         "NVRTC failed: {}", nvrtc_.nvrtcGetErrorString(status));
  }

  std::string read(nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                   nvrtcResult (*get)(nvrtcProgram, char*)) const {
    size_t size = 0;
    require(get_size(program_, &size));
    std::string bytes(size, '\0');
    require(get(program_, bytes.data()));
    return bytes;
  }

  const Nvrtc& nvrtc_;
  nvrtcProgram program_ = nullptr;
};

std::shared_ptr<const Nvrtc> first_nvrtc(const std::function<bool(const Nvrtc&)>& suits) {
  const Host host = Host::current();
  const bool only_path = host.options().only_path;
  for (const LibraryFile& file : find_libraries(search_folders(host))) {
    if (file.kind != LibraryKind::Nvrtc || (only_path && file.origin > Origin::CudaPath)) continue;
    try {
      if (auto nvrtc = load_nvrtc(file.path); suits(*nvrtc)) return nvrtc;
    } catch (const Error& error) {
      log_debug("NVRTC {}: {}", escape(file.path), error.what());
    }
  }
  return nullptr;
}

}  // namespace

Compiler::Compiler(std::shared_ptr<const Nvrtc> nvrtc, Architecture target)
    : nvrtc_(std::move(nvrtc)),
      target_(target),
      options_{"--gpu-architecture=" + to_string(target) + (has_warpgroups() ? "a" : ""),
               "--std=c++17",
               "--device-as-default-execution-space",
               "--ftz=false",
               "--prec-div=true",
               "--prec-sqrt=true"} {
  // From 12.9 on NVRTC keeps a cache of its own, for which it starts the driver. Older ones refuse the
  // option.
  if (nvrtc_->version >= Version{12, 9}) options_.emplace_back("--no-cache");

  // Without its declarations for textures and the runtime, a cold start compiles a seventh sooner.
  if (nvrtc_->version >= Version{12, 4}) options_.emplace_back("--minimal");

  // NVRTC does not tell its patch level, so the file's size stands for it.
  struct stat file{};
  stat(nvrtc_->path.c_str(), &file);
  identity_ = format("NVRTC {} ({} bytes) {}", nvrtc_->version, file.st_size, join(options_, " "));
}

std::optional<Compiler> Compiler::find(Architecture target) {
  auto nvrtc = first_nvrtc([&](const Nvrtc& found) {
    return std::binary_search(found.capabilities.begin(), found.capabilities.end(), target.capability);
  });
  if (!nvrtc) return std::nullopt;
  return Compiler(std::move(nvrtc), target);
}

std::vector<int> Compiler::offered_capabilities() {
  const auto nvrtc = first_nvrtc([](const Nvrtc&) { return true; });
  return nvrtc ? nvrtc->capabilities : std::vector<int>();
}

Version Compiler::version() const { return nvrtc_->version; }

bool Compiler::has_warpgroups() const { return target_ == Architecture{90} && version() >= Version{12, 3}; }

std::string Compiler::compile(const std::string& source) const {
  NvrtcProgram program(*nvrtc_, source);
  program.compile(options_);
  return target_.ptx ? program.ptx() : program.cubin();
}

}  // namespace graphrun::cuda
