#include "runtime/cuda/handles.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "graph/error.h"
#include "graph/log.h"

namespace graphrun::cuda {
namespace {

/// Failures are ignored: the driver may already be shut down when the process exits.
template <class T, class Release>
std::shared_ptr<T> own(const Gpu& gpu, T* handle, Release release) {
  return {handle, [&gpu, release](T* released) {
            CUcontext popped = nullptr;
            if (gpu.driver().cuCtxPushCurrent.unchecked(gpu.context()) != CUDA_SUCCESS) return;
            release(released);
            gpu.driver().cuCtxPopCurrent.unchecked(&popped);
          }};
}

}  // namespace

std::shared_ptr<std::byte> allocate_on(const Gpu& gpu, int64_t bytes) {
  CUdeviceptr address = 0;
  with_context(format("allocating {} bytes on the GPU", bytes),
               [&] { gpu.driver().cuMemAlloc(&address, std::max<int64_t>(bytes, 1)); });
  return own(gpu, reinterpret_cast<std::byte*>(address),
             [&gpu](std::byte* memory) { gpu.driver().cuMemFree.unchecked(device_pointer(memory)); });
}

std::shared_ptr<std::byte> allocate_mapped(const Gpu& gpu, int64_t bytes) {
  void* address = nullptr;
  gpu.driver().cuMemHostAlloc(&address, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
  std::memset(address, 0, bytes);
  return own(gpu, static_cast<std::byte*>(address), gpu.driver().cuMemFreeHost.unchecked);
}

Owned<CUstream> create_stream_on(const Gpu& gpu) {
  CUstream stream = nullptr;
  gpu.driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  return own(gpu, stream, gpu.driver().cuStreamDestroy.unchecked);
}

Owned<CUevent> create_event(const Gpu& gpu, bool timing) {
  CUevent event = nullptr;
  gpu.driver().cuEventCreate(&event, timing ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING);
  return own(gpu, event, gpu.driver().cuEventDestroy.unchecked);
}

Owned<CUmodule> load_module(const Gpu& gpu, const std::string& image) {
  return own(gpu, gpu.load_module(image), gpu.driver().cuModuleUnload.unchecked);
}

Owned<CUgraphExec> capture_graph(const Gpu& gpu, CUstream stream, const std::function<void()>& enqueue) {
  const Driver& driver = gpu.driver();
  CUgraph graph = nullptr;
  try {
    driver.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    try {
      enqueue();
    } catch (...) {
      if (driver.cuStreamEndCapture.unchecked(stream, &graph) == CUDA_SUCCESS)
        driver.cuGraphDestroy.unchecked(graph);
      throw;
    }
    driver.cuStreamEndCapture(stream, &graph);
    const Owned<CUgraph> owned = own(gpu, graph, driver.cuGraphDestroy.unchecked);
    // An edit names a node of the original.
    return own(gpu, driver.instantiate(graph),
               [&driver, owned](CUgraphExec launchable) { driver.cuGraphExecDestroy.unchecked(launchable); });
  } catch (const Error& error) {
    log_debug("no CUDA graph, so kernels are launched one by one: {}", error.what());
    return nullptr;
  }
}

double time_on_gpu(const Gpu& gpu, CUstream stream, const std::function<void()>& enqueue) {
  constexpr int kRepeats = 10;
  constexpr int kRounds = 3;  // other work on the GPU seldom disturbs them all
  const Driver& driver = gpu.driver();
  const auto repeat = [&] {
    for (int i = 0; i < kRepeats; ++i) enqueue();
  };
  enqueue();
  const Owned<CUgraphExec> graph = capture_graph(gpu, stream, repeat);
  const auto launch = [&] { graph ? driver.cuGraphLaunch(graph.get(), stream) : repeat(); };
  const Owned<CUevent> start = create_event(gpu, true);
  const Owned<CUevent> stop = create_event(gpu, true);
  float least_milliseconds = std::numeric_limits<float>::infinity();
  for (int round = 0; round < kRounds; ++round) {
    launch();  // keeps the GPU busy while the timed round is queued
    driver.cuEventRecord(start.get(), stream);
    launch();
    driver.cuEventRecord(stop.get(), stream);
    driver.cuEventSynchronize(stop.get());
    float milliseconds = 0;
    driver.cuEventElapsedTime(&milliseconds, start.get(), stop.get());
    least_milliseconds = std::min(least_milliseconds, milliseconds);
  }
  return 1000.0 * least_milliseconds / kRepeats;
}

}  // namespace graphrun::cuda
