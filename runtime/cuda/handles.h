// Owners of the driver's objects. Each is made with the GPU's context current, and may be released on any
// thread.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "runtime/cuda/platform/platform.h"

namespace graphrun::cuda {

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

inline CUdeviceptr device_pointer(const void* address) { return reinterpret_cast<uintptr_t>(address); }

std::shared_ptr<std::byte> allocate_on(const Gpu& gpu, int64_t bytes);

/// Zeroed host memory that kernels can write to at the same address.
std::shared_ptr<std::byte> allocate_mapped(const Gpu& gpu, int64_t bytes);

Owned<CUstream> create_stream_on(const Gpu& gpu);
Owned<CUevent> create_event(const Gpu& gpu, bool timing);
Owned<CUmodule> load_module(const Gpu& gpu, const std::string& image);

/// What `enqueue` puts on `stream`, as a graph. Null if the driver could not capture it.
Owned<CUgraphExec> capture_graph(const Gpu& gpu, CUstream stream, const std::function<void()>& enqueue);

/// The microseconds that `enqueue` takes on the GPU when repeated back to back, as it would run within a
/// graph.
double time_on_gpu(const Gpu& gpu, CUstream stream, const std::function<void()>& enqueue);

}  // namespace graphrun::cuda
