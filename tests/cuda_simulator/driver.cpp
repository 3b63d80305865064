// A libcuda whose work is done on the CPU by the time a call returns, unless its stream is being captured.
#include "runtime/cuda/platform/driver.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <set>
#include <utility>

#include "executor.h"
#include "launch_counts.h"
#include "mock.h"

using namespace graphrun::cuda;
using namespace graphrun::simulator;

using Work = std::function<CUresult()>;

/// Places in a graph's nodes. The handle of a node is its place, counted from 1.
using Places = std::set<size_t>;

struct Node {
  Work work;
  Places awaited;
};

struct Capture {
  CUgraphNode last = nullptr;
  std::vector<Node> nodes;
  CUstream origin = nullptr;
  bool is_active = true;
  bool is_spoilt = false;
};

struct graphrun::cuda::CUctx_st {};
struct graphrun::cuda::CUgraph_st : std::vector<Node> {};
struct graphrun::cuda::CUgraphExec_st : std::vector<Node> {};

struct graphrun::cuda::CUstream_st {
  std::shared_ptr<Capture> capture;
  Places awaited;
};

struct graphrun::cuda::CUevent_st {
  std::shared_ptr<Capture> capture;
  Places awaited;
  std::chrono::steady_clock::time_point time;
};

struct graphrun::cuda::CUfunc_st {
  std::string name;
  const KernelEntry* entry = nullptr;
  RunningThread* state = nullptr;
  unsigned dynamic_shared_limit = 48 << 10;
};

struct graphrun::cuda::CUmod_st {
  void* library = nullptr;
  std::map<std::string, CUfunc_st> functions;
};

namespace {

// The least that a card of this capability has.
unsigned shared_memory_opt_in() {
  const long long capability = setting("capability", 75);
  return (capability == 90 ? 227 : capability >= 80 ? 99 : capability >= 70 ? 64 : 48) << 10;
}

struct Device {
  std::recursive_mutex mutex;
  CUctx_st context;
  std::map<CUdeviceptr, GuardedMemory*> allocations;
  size_t allocated = 0;
  int modules_loaded = 0;
  pid_t initialized_in = 0;
};

Device& device = *new Device;
thread_local std::vector<CUcontext> context_stack;
thread_local Capture* strict_capture = nullptr;  // one that forbids this thread to allocate
thread_local std::string last_fault;
thread_local LaunchCounts counts;

CUresult status_setting(const char* key) { return static_cast<CUresult>(setting(key, CUDA_SUCCESS)); }
size_t total_memory() { return setting("memory", 4ll << 30); }
bool has_context() { return !context_stack.empty() && context_stack.back(); }
void* host_address(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

template <class T, class Value>
CUresult give(T* result, Value value) {
  *result = static_cast<T>(value);
  return CUDA_SUCCESS;
}

template <class T>
CUresult destroy(T* object) {
  delete object;
  return CUDA_SUCCESS;
}

/// CUDA's default, legacy and per-thread streams are the numbers 0, 1 and 2.
bool is_created(CUstream stream) { return reinterpret_cast<uintptr_t>(stream) > 2; }

Capture* capture_of(CUstream stream) {
  return is_created(stream) && stream->capture && stream->capture->is_active ? stream->capture.get()
                                                                             : nullptr;
}

CUresult forbid_during(Capture* capture) {
  if (!capture) return CUDA_SUCCESS;
  capture->is_spoilt = true;
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult enqueue(CUstream stream, Work work) {
  if (!has_context()) return CUDA_ERROR_INVALID_CONTEXT;
  const std::lock_guard lock(device.mutex);
  Capture* capture = capture_of(stream);
  if (!capture) return work();
  capture->nodes.push_back({std::move(work), std::exchange(stream->awaited, {capture->nodes.size()})});
  return capture->is_spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

/// The order that is likeliest to show a missing edge.
CUresult run_latest_first(const std::vector<Node>& nodes) {
  std::vector<bool> has_run(nodes.size());
  std::vector<size_t> wanted(nodes.size());
  std::iota(wanted.begin(), wanted.end(), 0);
  while (!wanted.empty()) {
    const size_t place = wanted.back();
    for (const size_t awaited : nodes[place].awaited) {
      if (!has_run[awaited]) wanted.push_back(awaited);
    }
    if (wanted.back() != place) continue;
    wanted.pop_back();
    if (const CUresult status = has_run[place] ? CUDA_SUCCESS : nodes[place].work()) return status;
    has_run[place] = true;
  }
  return CUDA_SUCCESS;
}

bool is_allocated(CUdeviceptr address, size_t size) {
  auto after = device.allocations.upper_bound(address);
  if (after == device.allocations.begin()) return false;
  const auto& [base, memory] = *--after;
  return address + size <= base + memory->size();
}

CUresult copy(CUdeviceptr to, bool to_device, CUdeviceptr from, bool from_device, size_t size,
              CUstream stream) {
  return enqueue(stream, [=] {
    if (size == 0) return CUDA_SUCCESS;
    if ((to_device && !is_allocated(to, size)) || (from_device && !is_allocated(from, size))) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    std::memmove(host_address(to), host_address(from), size);
    return CUDA_SUCCESS;
  });
}

bool within_limits(const Launch& launch, const CUfunc_st& function) {
  const Index3 grid = launch.grid_size, block = launch.block_size;
  const unsigned long long threads = 1ull * block.x * block.y * block.z;
  return threads > 0 && threads <= function.entry->thread_limit && block.z <= 64 && grid.x > 0 &&
         grid.y > 0 && grid.z > 0 && grid.x < 1u << 31 && grid.y < 1u << 16 && grid.z < 1u << 16 &&
         launch.dynamic_shared_bytes <= function.dynamic_shared_limit;
}

}  // namespace

/// For the other mock libraries.
MOCK_API CUresult simulator_enqueue(CUstream stream, const std::function<void()>& work) {
  return enqueue(stream, [work, runs = setting("runs_kernels", 1) != 0] {
    if (runs) work();
    return CUDA_SUCCESS;
  });
}

// Devices and contexts

MOCK_API CUresult cuInit(unsigned) {
  if (device.initialized_in == 0) device.initialized_in = getpid();
  return device.initialized_in == getpid() ? status_setting("init_status") : CUDA_ERROR_NOT_INITIALIZED;
}

MOCK_API CUresult cuGetErrorString(CUresult status, const char** words) {
  if (status == CUDA_ERROR_LAUNCH_FAILED) return give(words, last_fault.c_str());
  return give(words, status == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "refused by the simulator");
}

MOCK_API CUresult cuDriverGetVersion(int* version) { return give(version, setting("cuda", 99000)); }
MOCK_API CUresult cuDeviceGetCount(int* count) { return give(count, setting("gpus", 1)); }
MOCK_API CUresult cuDeviceGet(CUdevice* result, int ordinal) { return give(result, ordinal); }
MOCK_API CUresult cuDeviceTotalMem_v2(size_t* size, CUdevice) { return give(size, total_memory()); }

MOCK_API CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::snprintf(name, size, "Simulated GPU");
  return CUDA_SUCCESS;
}

MOCK_API CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return give(value, 48 << 10);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return give(value, shared_memory_opt_in());
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return give(value, setting("capability", 75) >= 80 ? shared_memory_opt_in() + 1024 : 64 << 10);
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return give(value, 64 << 10);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, setting("multiprocessors", 4));
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
      return give(value, setting("compute_mode", CU_COMPUTEMODE_DEFAULT));
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return give(value, setting("cache", 4 << 20));
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return give(value, 1024);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, setting("capability", 75) / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, setting("capability", 75) % 10);
  }
  return CUDA_ERROR_INVALID_VALUE;
}

MOCK_API CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  *context = &device.context;
  return status_setting("context_status");
}

MOCK_API CUresult cuCtxGetCurrent(CUcontext* context) {
  return give(context, context_stack.empty() ? nullptr : context_stack.back());
}

MOCK_API CUresult cuCtxPushCurrent_v2(CUcontext context) {
  context_stack.push_back(context);
  return CUDA_SUCCESS;
}

MOCK_API CUresult cuCtxPopCurrent_v2(CUcontext* context) {
  if (context_stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  if (context) *context = context_stack.back();
  context_stack.pop_back();
  return CUDA_SUCCESS;
}

MOCK_API CUresult cuCtxSetCurrent(CUcontext context) {
  cuCtxPopCurrent_v2(nullptr);
  return context ? cuCtxPushCurrent_v2(context) : CUDA_SUCCESS;
}

// Memory

MOCK_API CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t size) {
  if (!has_context()) return CUDA_ERROR_INVALID_CONTEXT;
  if (strict_capture) return forbid_during(strict_capture);
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  const std::lock_guard lock(device.mutex);
  if (size > total_memory() - device.allocated) return CUDA_ERROR_OUT_OF_MEMORY;
  auto* memory = new GuardedMemory(size, 256);
  *address = reinterpret_cast<CUdeviceptr>(memory->data());
  device.allocations[*address] = memory;
  device.allocated += size;
  return CUDA_SUCCESS;
}

MOCK_API CUresult cuMemFree_v2(CUdeviceptr address) {
  if (strict_capture) return forbid_during(strict_capture);
  const std::lock_guard lock(device.mutex);
  const auto allocation = device.allocations.extract(address);
  if (!allocation) return address == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  device.allocated -= allocation.mapped()->size();
  return destroy(allocation.mapped());
}

MOCK_API CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  const std::lock_guard lock(device.mutex);
  *free = total_memory() - device.allocated;
  return give(total, total_memory());
}

MOCK_API CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned) {
  CUdeviceptr address = 0;
  const CUresult status = cuMemAlloc_v2(&address, size);
  *pointer = host_address(address);
  return status;
}

MOCK_API CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* address, void* pointer, unsigned) {
  return give(address, reinterpret_cast<CUdeviceptr>(pointer));
}

MOCK_API CUresult cuMemFreeHost(void* pointer) {
  return cuMemFree_v2(reinterpret_cast<CUdeviceptr>(pointer));
}

MOCK_API CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  return copy(to, true, reinterpret_cast<CUdeviceptr>(from), false, size, stream);
}

MOCK_API CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(reinterpret_cast<CUdeviceptr>(to), false, from, true, size, stream);
}

MOCK_API CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(to, true, from, true, size, stream);
}

MOCK_API CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t size, CUstream stream) {
  return enqueue(stream, [=] {
    if (size != 0 && !is_allocated(address, size)) return CUDA_ERROR_INVALID_VALUE;
    std::memset(host_address(address), value, size);
    return CUDA_SUCCESS;
  });
}

// Streams and events

MOCK_API CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return has_context() ? give(stream, new CUstream_st) : CUDA_ERROR_INVALID_CONTEXT;
}

MOCK_API CUresult cuStreamDestroy_v2(CUstream stream) { return destroy(stream); }
MOCK_API CUresult cuStreamSynchronize(CUstream stream) { return forbid_during(capture_of(stream)); }

MOCK_API CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  if (!is_created(stream) || !event->capture || !event->capture->is_active) return CUDA_SUCCESS;
  if (std::exchange(stream->capture, event->capture) != event->capture) stream->awaited.clear();
  stream->awaited.insert(event->awaited.begin(), event->awaited.end());
  return CUDA_SUCCESS;
}

MOCK_API CUresult cuEventCreate(CUevent* event, unsigned) {
  return has_context() ? give(event, new CUevent_st) : CUDA_ERROR_INVALID_CONTEXT;
}

MOCK_API CUresult cuEventRecord(CUevent event, CUstream stream) {
  const std::lock_guard lock(device.mutex);
  *event = {.capture = capture_of(stream) ? stream->capture : nullptr,
            .awaited = capture_of(stream) ? stream->awaited : Places(),
            .time = std::chrono::steady_clock::now()};
  return CUDA_SUCCESS;
}

MOCK_API CUresult cuEventSynchronize(CUevent event) { return forbid_during(event->capture.get()); }
MOCK_API CUresult cuEventDestroy_v2(CUevent event) { return destroy(event); }

MOCK_API CUresult cuEventElapsedTime(float* milliseconds, CUevent begin, CUevent end) {
  return give(milliseconds, std::chrono::duration<float, std::milli>(end->time - begin->time).count());
}

// Modules and launches

MOCK_API CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (!has_context()) return CUDA_ERROR_INVALID_CONTEXT;
  if (const CUresult status = status_setting("module_status")) return status;
  ImageHeader header{};
  std::memcpy(&header, image, strnlen(static_cast<const char*>(image), 8) == 8 ? sizeof header : 0);
  if (header.magic != ImageHeader::kMagic) return CUDA_ERROR_INVALID_IMAGE;

  // The loader goes by the path, so one is never used twice.
  const std::lock_guard lock(device.mutex);
  const char* temporary = std::getenv("TMPDIR");
  std::string path = std::string(temporary ? temporary : "/tmp") + "/graphrun-module-" +
                     std::to_string(device.modules_loaded++) + "-XXXXXX";
  close(mkstemp(path.data()));
  std::ofstream(path, std::ios::binary).write(static_cast<const char*>(image) + sizeof header, header.size);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  unlink(path.c_str());
  return library ? give(module, new CUmod_st{library}) : CUDA_ERROR_INVALID_IMAGE;
}

MOCK_API CUresult cuModuleUnload(CUmodule module) {
  dlclose(module->library);
  return destroy(module);
}

MOCK_API CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  const std::lock_guard lock(device.mutex);
  const void* entry = dlsym(module->library, (std::string("simulated_") + name).c_str());
  if (!entry) return CUDA_ERROR_NOT_FOUND;
  const CUfunc_st found{name, static_cast<const KernelEntry*>(entry),
                        static_cast<RunningThread*>(dlsym(module->library, "simulated_thread"))};
  return give(function, &module->functions.try_emplace(name, found).first->second);
}

MOCK_API CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return give(value, function->entry->thread_limit);
  return give(value, attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                         ? function->dynamic_shared_limit
                         : 0);
}

MOCK_API CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
      unsigned(value) > shared_memory_opt_in()) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return give(&function->dynamic_shared_limit, value);
}

/// Empty if the launch is not valid.
static Work work_of(const CUDA_KERNEL_NODE_PARAMS& call, bool is_cooperative = false) {
  Launch launch{call.func->entry,
                call.func->state,
                {call.gridDimX, call.gridDimY, call.gridDimZ},
                {call.blockDimX, call.blockDimY, call.blockDimZ},
                call.sharedMemBytes,
                is_cooperative};
  if (call.extra || !within_limits(launch, *call.func)) return {};
  if (setting("runs_kernels", 1) == 0) return [] { return CUDA_SUCCESS; };
  for (size_t k = 0; const unsigned bytes = call.func->entry->parameter_bytes[k]; ++k) {
    launch.parameters.resize(launch.parameters.size() + bytes / 8);
    std::memcpy(&launch.parameters.end()[-static_cast<int>(bytes / 8)], call.kernelParams[k], bytes);
  }
  return [launch, name = call.func->name] {
    const std::string fault = execute(launch);
    if (fault.empty()) return CUDA_SUCCESS;
    last_fault = name + ": " + fault;
    return CUDA_ERROR_LAUNCH_FAILED;
  };
}

MOCK_API CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                 CUstream stream, void** parameters, void** extra) {
  const Work work =
      work_of({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, parameters, extra});
  if (!capture_of(stream)) ++counts.kernels;
  return work ? enqueue(stream, work) : CUDA_ERROR_INVALID_VALUE;
}

MOCK_API CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                            unsigned grid_z, unsigned block_x, unsigned block_y,
                                            unsigned block_z, unsigned shared_bytes, CUstream stream,
                                            void** parameters) {
  const Work work =
      work_of({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, parameters}, true);
  if (!capture_of(stream)) ++counts.kernels;
  const bool fits = grid_x * grid_y * grid_z <= setting("blocks_at_once", setting("multiprocessors", 4));
  return work && fits ? enqueue(stream, work) : CUDA_ERROR_INVALID_VALUE;
}

MOCK_API CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                                   void** extra) {
  return cuLaunchKernel(function, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX,
                        config->blockDimY, config->blockDimZ, config->sharedMemBytes, config->hStream,
                        parameters, extra);
}

// Graphs

MOCK_API CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  if (!is_created(stream) || capture_of(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  *stream = {std::make_shared<Capture>(Capture{.origin = stream})};
  if (mode != CU_STREAM_CAPTURE_MODE_RELAXED) strict_capture = stream->capture.get();
  return CUDA_SUCCESS;
}

MOCK_API CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  *graph = nullptr;
  Capture* capture = capture_of(stream);
  if (!capture || capture->origin != stream) return CUDA_ERROR_INVALID_VALUE;
  capture->is_active = false;
  strict_capture = nullptr;
  if (capture->is_spoilt) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  return give(graph, new CUgraph_st{std::move(capture->nodes)});
}

MOCK_API CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const Capture* capture = capture_of(stream);
  if (!capture) return give(status, CU_STREAM_CAPTURE_STATUS_NONE);
  return give(status,
              capture->is_spoilt ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE);
}

MOCK_API CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t*,
                                            CUgraph*, const CUgraphNode** last, size_t* count) {
  Capture* capture = capture_of(stream);
  if (capture) {
    capture->last = reinterpret_cast<CUgraphNode>(capture->nodes.size());
    *last = &capture->last;
    *count = capture->nodes.empty() ? 0 : 1;
  }
  return cuStreamIsCapturing(stream, status);
}

MOCK_API CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec launchable, CUgraphNode node,
                                                    const CUDA_KERNEL_NODE_PARAMS* call) {
  const Work work = work_of(*call);
  ++counts.edits;
  return work ? give(&launchable->at(reinterpret_cast<size_t>(node) - 1).work, work)
              : CUDA_ERROR_INVALID_VALUE;
}

MOCK_API const LaunchCounts* simulated_launch_counts() { return &counts; }

MOCK_API CUresult cuGraphInstantiate_v2(CUgraphExec* launchable, CUgraph graph, void*, char*, size_t) {
  return give(launchable, new CUgraphExec_st{*graph});
}

MOCK_API CUresult cuGraphLaunch(CUgraphExec launchable, CUstream stream) {
  if (Capture* capture = capture_of(stream)) return forbid_during(capture);
  ++counts.graphs;
  counts.branches += std::ranges::count_if(*launchable, [&](const Node& node) {
    return &node != launchable->data() && !node.awaited.contains(&node - launchable->data() - 1);
  });
  return enqueue(stream, [launchable] { return run_latest_first(*launchable); });
}

MOCK_API CUresult cuGraphExecDestroy(CUgraphExec launchable) { return destroy(launchable); }
MOCK_API CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
