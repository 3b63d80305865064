// The part of the CUDA driver API that graphrun uses, under NVIDIA's names and bound at run time.
//
// NVIDIA's own header is of no use here: each release renames calls to symbols that older drivers lack.
// tools/cuda/check_declarations.py holds these declarations against it.
#pragma once

#include <cstddef>
#include <cstring>

namespace graphrun::cuda {

using CUdevice = int;
using CUdeviceptr = unsigned long long;
using cuuint32_t = unsigned;
using cuuint64_t = unsigned long;
using CUcontext = struct CUctx_st*;
using CUstream = struct CUstream_st*;
using CUevent = struct CUevent_st*;
using CUmodule = struct CUmod_st*;
using CUfunction = struct CUfunc_st*;
using CUkernel = struct CUkern_st*;
using CUgraph = struct CUgraph_st*;
using CUgraphNode = struct CUgraphNode_st*;
using CUgraphExec = struct CUgraphExec_st*;

enum CUresult : int {
  CUDA_SUCCESS = 0,
  CUDA_ERROR_INVALID_VALUE = 1,
  CUDA_ERROR_OUT_OF_MEMORY = 2,
  CUDA_ERROR_NOT_INITIALIZED = 3,
  CUDA_ERROR_DEINITIALIZED = 4,
  CUDA_ERROR_STUB_LIBRARY = 34,
  CUDA_ERROR_DEVICE_UNAVAILABLE = 46,
  CUDA_ERROR_NO_DEVICE = 100,
  CUDA_ERROR_INVALID_DEVICE = 101,
  CUDA_ERROR_INVALID_IMAGE = 200,
  CUDA_ERROR_INVALID_CONTEXT = 201,
  CUDA_ERROR_NO_BINARY_FOR_GPU = 209,
  CUDA_ERROR_JIT_COMPILER_NOT_FOUND = 221,
  CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
  CUDA_ERROR_JIT_COMPILATION_DISABLED = 223,
  CUDA_ERROR_NOT_FOUND = 500,
  CUDA_ERROR_LAUNCH_FAILED = 719,
  CUDA_ERROR_NOT_SUPPORTED = 801,
  CUDA_ERROR_SYSTEM_NOT_READY = 802,
  CUDA_ERROR_SYSTEM_DRIVER_MISMATCH = 803,
  CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE = 804,
  CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED = 900,
  CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901,
  CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD = 908,
  CUDA_ERROR_UNKNOWN = 999,
};

enum CUdevice_attribute : int {
  CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK = 8,
  CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
  CU_DEVICE_ATTRIBUTE_COMPUTE_MODE = 20,
  CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE = 38,
  CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR = 39,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
  CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = 81,
  CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR = 82,
  CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
};

enum CUcomputemode : int {
  CU_COMPUTEMODE_DEFAULT = 0,
  CU_COMPUTEMODE_PROHIBITED = 2,
  CU_COMPUTEMODE_EXCLUSIVE_PROCESS = 3,
};

enum CUfunction_attribute : int {
  CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
  CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
  CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = 3,
  CU_FUNC_ATTRIBUTE_NUM_REGS = 4,
  CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
};

enum CUstreamCaptureMode : int {
  CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1,
  CU_STREAM_CAPTURE_MODE_RELAXED = 2,
};

enum CUstreamCaptureStatus : int {
  CU_STREAM_CAPTURE_STATUS_NONE = 0,
  CU_STREAM_CAPTURE_STATUS_ACTIVE = 1,
  CU_STREAM_CAPTURE_STATUS_INVALIDATED = 2,
};

enum CUlaunchAttributeID : int { CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6 };

enum CUtensorMapDataType : int { CU_TENSOR_MAP_DATA_TYPE_UINT16 = 1 };
enum CUtensorMapInterleave : int { CU_TENSOR_MAP_INTERLEAVE_NONE = 0 };
enum CUtensorMapSwizzle : int { CU_TENSOR_MAP_SWIZZLE_128B = 3 };
enum CUtensorMapL2promotion : int { CU_TENSOR_MAP_L2_PROMOTION_L2_128B = 2 };
enum CUtensorMapFloatOOBfill : int { CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE = 0 };

inline constexpr unsigned CU_STREAM_NON_BLOCKING = 1;
inline constexpr unsigned CU_EVENT_DEFAULT = 0;
inline constexpr unsigned CU_EVENT_DISABLE_TIMING = 2;
inline constexpr unsigned CU_MEMHOSTALLOC_PORTABLE = 1;
inline constexpr unsigned CU_MEMHOSTALLOC_DEVICEMAP = 2;

struct CUlaunchAttribute {
  CUlaunchAttributeID id;
  alignas(8) int value[16];  // a union in NVIDIA's header; a flag goes in value[0]
};

struct CUlaunchConfig {
  unsigned gridDimX, gridDimY, gridDimZ;
  unsigned blockDimX, blockDimY, blockDimZ;
  unsigned sharedMemBytes;
  CUstream hStream;
  CUlaunchAttribute* attrs;
  unsigned numAttrs;
};

struct CUtensorMap {
  alignas(128) cuuint64_t opaque[16];
};

inline bool operator==(const CUtensorMap& a, const CUtensorMap& b) {
  return std::memcmp(&a, &b, sizeof a) == 0;
}

struct CUDA_KERNEL_NODE_PARAMS {
  CUfunction func;
  unsigned gridDimX, gridDimY, gridDimZ;
  unsigned blockDimX, blockDimY, blockDimZ;
  unsigned sharedMemBytes;
  void** kernelParams;
  void** extra;
  CUkernel kern;
  CUcontext ctx;
};

// X(name, suffix of its symbol, parameters...). Every driver since CUDA 11.0 has these.
#define GRAPHRUN_DRIVER_CALLS(X)                                                                         \
  X(cuInit, , unsigned)                                                                                  \
  X(cuDriverGetVersion, , int*)                                                                          \
  X(cuGetErrorString, , CUresult, const char**)                                                          \
  X(cuDeviceGetCount, , int*)                                                                            \
  X(cuDeviceGet, , CUdevice*, int)                                                                       \
  X(cuDeviceGetName, , char*, int, CUdevice)                                                             \
  X(cuDeviceGetAttribute, , int*, CUdevice_attribute, CUdevice)                                          \
  X(cuDeviceTotalMem, _v2, size_t*, CUdevice)                                                            \
  X(cuDevicePrimaryCtxRetain, , CUcontext*, CUdevice)                                                    \
  X(cuCtxPushCurrent, _v2, CUcontext)                                                                    \
  X(cuCtxPopCurrent, _v2, CUcontext*)                                                                    \
  X(cuCtxGetCurrent, , CUcontext*)                                                                       \
  X(cuCtxSetCurrent, , CUcontext)                                                                        \
  X(cuMemAlloc, _v2, CUdeviceptr*, size_t)                                                               \
  X(cuMemFree, _v2, CUdeviceptr)                                                                         \
  X(cuMemGetInfo, _v2, size_t* /*free*/, size_t* /*total*/)                                              \
  X(cuMemHostAlloc, , void**, size_t, unsigned)                                                          \
  X(cuMemHostGetDevicePointer, _v2, CUdeviceptr*, void*, unsigned)                                       \
  X(cuMemFreeHost, , void*)                                                                              \
  X(cuMemcpyHtoDAsync, _v2, CUdeviceptr, const void*, size_t, CUstream)                                  \
  X(cuMemcpyDtoHAsync, _v2, void*, CUdeviceptr, size_t, CUstream)                                        \
  X(cuMemcpyDtoDAsync, _v2, CUdeviceptr, CUdeviceptr, size_t, CUstream)                                  \
  X(cuMemsetD8Async, , CUdeviceptr, unsigned char, size_t, CUstream)                                     \
  X(cuStreamCreate, , CUstream*, unsigned)                                                               \
  X(cuStreamDestroy, _v2, CUstream)                                                                      \
  X(cuStreamSynchronize, , CUstream)                                                                     \
  X(cuStreamWaitEvent, , CUstream, CUevent, unsigned)                                                    \
  X(cuEventCreate, , CUevent*, unsigned)                                                                 \
  X(cuEventRecord, , CUevent, CUstream)                                                                  \
  X(cuEventSynchronize, , CUevent)                                                                       \
  X(cuEventElapsedTime, , float* /*milliseconds*/, CUevent, CUevent)                                     \
  X(cuEventDestroy, _v2, CUevent)                                                                        \
  X(cuModuleLoadData, , CUmodule*, const void*)                                                          \
  X(cuModuleUnload, , CUmodule)                                                                          \
  X(cuModuleGetFunction, , CUfunction*, CUmodule, const char*)                                           \
  X(cuFuncGetAttribute, , int*, CUfunction_attribute, CUfunction)                                        \
  X(cuFuncSetAttribute, , CUfunction, CUfunction_attribute, int)                                         \
  X(cuLaunchKernel, , CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,            \
    unsigned /*shared bytes*/, CUstream, void** /*parameters*/, void** /*extra*/)                        \
  X(cuLaunchCooperativeKernel, , CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, CUstream, void**)                                                                          \
  X(cuStreamBeginCapture, _v2, CUstream, CUstreamCaptureMode)                                            \
  X(cuStreamEndCapture, , CUstream, CUgraph*)                                                            \
  X(cuStreamIsCapturing, , CUstream, CUstreamCaptureStatus*)                                             \
  X(cuGraphInstantiate, _v2, CUgraphExec*, CUgraph, CUgraphNode*, char* /*log*/, size_t)                 \
  X(cuGraphLaunch, , CUgraphExec, CUstream)                                                              \
  X(cuGraphExecDestroy, , CUgraphExec)                                                                   \
  X(cuGraphDestroy, , CUgraph)

// From CUDA 11.3 to 12.0. Test before calling.
#define GRAPHRUN_OPTIONAL_DRIVER_CALLS(X)                                                               \
  X(cuStreamGetCaptureInfo, _v2, CUstream, CUstreamCaptureStatus*, cuuint64_t* /*id*/, CUgraph*,        \
    const CUgraphNode** /*last*/, size_t*)                                                              \
  X(cuGraphExecKernelNodeSetParams, _v2, CUgraphExec, CUgraphNode, const CUDA_KERNEL_NODE_PARAMS*)      \
  X(cuGraphInstantiateWithFlags, , CUgraphExec*, CUgraph, unsigned long long)                           \
  X(cuTensorMapEncodeTiled, , CUtensorMap*, CUtensorMapDataType, cuuint32_t /*rank*/, void*,            \
    const cuuint64_t* /*extents*/, const cuuint64_t* /*strides*/, const cuuint32_t* /*box*/,            \
    const cuuint32_t* /*steps*/, CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion,     \
    CUtensorMapFloatOOBfill)                                                                            \
  X(cuTensorMapEncodeIm2col, , CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*, const cuuint64_t*, \
    const cuuint64_t*, const int* /*lower*/, const int* /*upper*/, cuuint32_t /*channels*/,             \
    cuuint32_t /*pixels*/, const cuuint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle,                \
    CUtensorMapL2promotion, CUtensorMapFloatOOBfill)                                                    \
  X(cuLaunchKernelEx, , const CUlaunchConfig*, CUfunction, void** /*parameters*/, void** /*extra*/)

/// Fails with OutOfMemory or RunFailed, naming `call` and giving the status in words.
[[noreturn]] void fail_call(CUresult status, const char* call);

inline void check(CUresult status, const char* call) {
  if (status != CUDA_SUCCESS) fail_call(status, call);
}

/// `driver.cuMemFree(p)` throws on failure; `driver.cuMemFree.unchecked(p)` returns the status instead.
template <class... Args>
struct DriverCall {
  const char* name;
  CUresult (*unchecked)(Args...) = nullptr;

  void operator()(Args... args) const { check(unchecked(args...), name); }
  explicit operator bool() const { return unchecked != nullptr; }
};

struct Driver {
#define GRAPHRUN_DECLARE(name, suffix, ...) DriverCall<__VA_ARGS__> name{#name};
  GRAPHRUN_DRIVER_CALLS(GRAPHRUN_DECLARE)
  GRAPHRUN_OPTIONAL_DRIVER_CALLS(GRAPHRUN_DECLARE)
#undef GRAPHRUN_DECLARE

  /// Makes `graph` launchable with the newest call that this driver has.
  CUgraphExec instantiate(CUgraph graph) const;
};

}  // namespace graphrun::cuda
