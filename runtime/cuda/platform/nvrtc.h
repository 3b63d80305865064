// The part of NVRTC that graphrun uses, under NVIDIA's names and bound at run time.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "runtime/cuda/platform/version.h"

namespace graphrun::cuda {

using nvrtcProgram = struct _nvrtcProgram*;

enum nvrtcResult : int {
  NVRTC_SUCCESS = 0,
  NVRTC_ERROR_OUT_OF_MEMORY = 1,
  NVRTC_ERROR_INVALID_OPTION = 5,
  NVRTC_ERROR_COMPILATION = 6,
  NVRTC_ERROR_BUILTIN_OPERATION_FAILURE = 7,
};

// X(result, name, parameters...). Every NVRTC since 11.2 has these.
#define GRAPHRUN_NVRTC_CALLS(X)                                                                        \
  X(nvrtcResult, nvrtcVersion, int*, int*)                                                             \
  X(const char*, nvrtcGetErrorString, nvrtcResult)                                                     \
  X(nvrtcResult, nvrtcGetNumSupportedArchs, int*)                                                      \
  X(nvrtcResult, nvrtcGetSupportedArchs, int*)                                                         \
  X(nvrtcResult, nvrtcCreateProgram, nvrtcProgram*, const char*, const char*, int, const char* const*, \
    const char* const*)                                                                                \
  X(nvrtcResult, nvrtcDestroyProgram, nvrtcProgram*)                                                   \
  X(nvrtcResult, nvrtcCompileProgram, nvrtcProgram, int, const char* const*)                           \
  X(nvrtcResult, nvrtcGetProgramLogSize, nvrtcProgram, size_t*)                                        \
  X(nvrtcResult, nvrtcGetProgramLog, nvrtcProgram, char*)                                              \
  X(nvrtcResult, nvrtcGetPTXSize, nvrtcProgram, size_t*)                                               \
  X(nvrtcResult, nvrtcGetPTX, nvrtcProgram, char*)                                                     \
  X(nvrtcResult, nvrtcGetCUBINSize, nvrtcProgram, size_t*)                                             \
  X(nvrtcResult, nvrtcGetCUBIN, nvrtcProgram, char*)

struct Nvrtc {
#define GRAPHRUN_DECLARE(result, name, ...) result (*name)(__VA_ARGS__) = nullptr;
  GRAPHRUN_NVRTC_CALLS(GRAPHRUN_DECLARE)
#undef GRAPHRUN_DECLARE

  std::string path;
  Version version;
  std::vector<int> capabilities;  // ascending
};

/// Loads NVRTC and its builtins. Fails with DeviceUnavailable, saying what is wrong with the file.
std::shared_ptr<const Nvrtc> load_nvrtc(const std::string& path);

}  // namespace graphrun::cuda
