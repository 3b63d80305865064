#include "runtime/cuda/platform/cudnn.h"

#include <cstdio>

#include "graph/error.h"
#include "runtime/cuda/platform/child_process.h"
#include "runtime/cuda/platform/shared_library.h"

namespace graphrun::cuda {
namespace {

// A cold read of half a gigabyte from a network disk can take this long.
constexpr std::chrono::seconds kCudnnProbeLimit{30};

struct CudnnPart {
  std::string name;
  const char* version_check = nullptr;
};

// libcudnn itself only passes calls on to these. Each depends on those before it.
std::vector<CudnnPart> cudnn_parts(const LibraryFile& file) {
  if (file.major == 8)
    return {{"ops_infer", "cudnnOpsInferVersionCheck"}, {"cnn_infer", "cudnnCnnInferVersionCheck"}};
  std::vector<CudnnPart> parts = {{"graph", "cudnnGraphVersionCheck"}, {"ops", "cudnnOpsVersionCheck"},
                                  {"cnn", "cudnnCnnVersionCheck"},     {"engines_precompiled"},
                                  {"engines_runtime_compiled"},        {"heuristic"}};
  // Later releases add kinds of engines. Loading one twice does no harm.
  for (const std::string& path : matching_paths(folder_of(file.path), "/libcudnn_engines_*.so.9")) {
    const std::string name = file_name_of(path).substr(std::string_view("libcudnn_").size());
    parts.push_back({name.substr(0, name.find('.'))});
  }
  return parts;
}

void preload_parts(const LibraryFile& file) {
  for (const CudnnPart& part : cudnn_parts(file)) {
    const std::string name = format("libcudnn_{}.so.{}", part.name, file.major);
    const std::string path = folder_of(file.path) + "/" + name;
    if (!path_exists(path)) fail(ErrorKind::DeviceUnavailable, "its part {} is missing", name);
    const SharedLibrary library = with_context("its part " + name, [&] { return SharedLibrary(path); });
    cudnnStatus_t (*version_check)() = nullptr;
    if (part.version_check) library.bind_if_present(version_check, part.version_check);
    if (version_check && version_check() != CUDNN_STATUS_SUCCESS) {
      fail(ErrorKind::DeviceUnavailable, "its part {} is from another release than the rest", name);
    }
  }
}

// The parts find each other by name, so a copy that the host loaded, or one with a fuller name on the
// loader's path, gets mixed in.
void refuse_foreign_parts(const LibraryFile& file) {
  const std::string folder = folder_of(real_path(file.path));
  for (const std::string& path : loaded_library_paths()) {
    const std::string name = file_name_of(path);
    if (!name.starts_with("libcudnn") || !mentions(name, format(".so.{}", file.major))) continue;
    const std::string beside = folder_of(file.path) + "/" + name;
    if (folder_of(real_path(path)) == folder || real_path(path) == real_path(beside)) continue;
    fail(ErrorKind::DeviceUnavailable, "it would be mixed with {}, from another copy of cuDNN", escape(path));
  }
}

}  // namespace

void Cudnn::check(cudnnStatus_t status, const char* call) const {
  if (status != CUDNN_STATUS_SUCCESS)
    fail(ErrorKind::RunFailed, "{} failed: {}", call, cudnnGetErrorString(status));
}

Cudnn load_cudnn(const LibraryFile& file) {
  refuse_foreign_parts(file);
  preload_parts(file);
  const SharedLibrary library(file.path);
  Cudnn cudnn;
#define GRAPHRUN_BIND(result, name, ...) library.bind(cudnn.name, #name);
  GRAPHRUN_CUDNN_CALLS(GRAPHRUN_BIND)
#undef GRAPHRUN_BIND
#define GRAPHRUN_BIND(result, name, ...) library.bind_if_present(cudnn.name, #name);
  GRAPHRUN_OPTIONAL_CUDNN_CALLS(GRAPHRUN_BIND)
#undef GRAPHRUN_BIND

  const int version = static_cast<int>(cudnn.cudnnGetVersion());  // 8907 is 8.9.7, and 91900 is 9.19.0
  const int major_unit = version < 90000 ? 1000 : 10000;
  cudnn.facts = {.version = {version / major_unit, version % major_unit / 100},
                 .cuda_major = static_cast<int>(cudnn.cudnnGetCudartVersion() / 1000)};
  if (cudnn.cudnnGetMaxDeviceVersion) {
    cudnn.facts.newest_capability = static_cast<int>(cudnn.cudnnGetMaxDeviceVersion() / 10);
  }
  cudnn.full_version = format("{}.{}", cudnn.facts.version, version % 100);
  refuse_foreign_parts(file);
  return cudnn;
}

CudnnFacts probe_cudnn(const LibraryFile& file) {
  const auto trial = [&](const SendMessage& send) {
    try {
      const CudnnFacts facts = load_cudnn(file).facts;
      send(format("{} {} {}", facts.version, facts.cuda_major, facts.newest_capability));
    } catch (const Error& error) {
      send(error.what());
    }
  };
  ChildResult result = run_in_child(trial, kCudnnProbeLimit);
  // The fork may have caught another thread inside the loader, which is no fault of cuDNN's.
  if (!result.failure.empty()) result = run_in_child(trial, kCudnnProbeLimit);
  if (!result.failure.empty()) fail(ErrorKind::DeviceUnavailable, "a trial load failed ({})", result.failure);
  CudnnFacts facts;
  const std::string& answer = result.messages.front();
  if (std::sscanf(answer.c_str(), "%d.%d %d %d", &facts.version.major, &facts.version.minor,
                  &facts.cuda_major, &facts.newest_capability) != 4) {
    throw Error(ErrorKind::DeviceUnavailable, answer);
  }
  return facts;
}

}  // namespace graphrun::cuda
