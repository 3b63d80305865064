#include "runtime/cuda/platform/nvrtc.h"

#include <algorithm>

#include "graph/error.h"
#include "runtime/cuda/platform/compatibility.h"
#include "runtime/cuda/platform/shared_library.h"

namespace graphrun::cuda {
namespace {

// NVRTC asks the loader for its builtins by bare name at the first compile, which only works if their folder
// is on a search path or they are already loaded.
void preload_builtins(const Nvrtc& nvrtc) {
  const std::string name = format("libnvrtc-builtins.so.{}", nvrtc.version);
  for (const std::string& folder : {folder_of(nvrtc.path), folder_of(real_path(nvrtc.path))}) {
    if (!path_exists(folder + "/" + name)) continue;
    with_context(name, [&] { return SharedLibrary(folder + "/" + name); });
    return;
  }
  with_context(name + " is not beside it", [&] { return SharedLibrary(name); });
}

}  // namespace

std::shared_ptr<const Nvrtc> load_nvrtc(const std::string& path) {
  const SharedLibrary library(path);
  auto nvrtc = std::make_shared<Nvrtc>();
  nvrtc->path = path;
  library.bind(nvrtc->nvrtcVersion, "nvrtcVersion");
  if (nvrtc->nvrtcVersion(&nvrtc->version.major, &nvrtc->version.minor) != NVRTC_SUCCESS) {
    fail(ErrorKind::DeviceUnavailable, "it does not tell its version, and is likely a stub");
  }
  if (nvrtc->version < kOldestNvrtc) {
    fail(ErrorKind::DeviceUnavailable, "it is too old: graphrun needs CUDA {} or later", kOldestNvrtc);
  }
#define GRAPHRUN_BIND(result, name, ...) library.bind(nvrtc->name, #name);
  GRAPHRUN_NVRTC_CALLS(GRAPHRUN_BIND)
#undef GRAPHRUN_BIND
  preload_builtins(*nvrtc);

  int count = 0;
  nvrtc->nvrtcGetNumSupportedArchs(&count);
  nvrtc->capabilities.resize(count);
  nvrtc->nvrtcGetSupportedArchs(nvrtc->capabilities.data());
  std::sort(nvrtc->capabilities.begin(), nvrtc->capabilities.end());
  return nvrtc;
}

}  // namespace graphrun::cuda
