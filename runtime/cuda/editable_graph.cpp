#include "runtime/cuda/editable_graph.h"

#include <algorithm>

#include "graph/error.h"
#include "graph/log.h"

namespace graphrun::cuda {
namespace {

CUgraphNode last_captured_node(const Driver& driver, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUgraphNode* last = nullptr;
  size_t count = 0;
  driver.cuStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &last, &count);
  if (count != 1) fail_internal("a captured kernel has left {} nodes to wait for", count);
  return *last;
}

}  // namespace

EditableGraph::EditableGraph(const Gpu& gpu, CUstream stream, std::vector<PlacedLaunch> steps)
    : driver_(gpu.driver()), steps_(std::move(steps)) {
  if (!driver_.cuStreamGetCaptureInfo || !driver_.cuGraphExecKernelNodeSetParams) return;
  graph_ = capture_graph(gpu, stream, [&] {
    for (const auto& [launch, buffers, workspace] : steps_) {
      std::vector<CUgraphNode>& nodes = nodes_.emplace_back();
      for (const KernelCall& call : launch->kernel_calls(buffers, workspace)) {
        call.enqueue(driver_, stream);
        nodes.push_back(last_captured_node(driver_, stream));
      }
      if (nodes.empty()) launch->enqueue(buffers, workspace, stream);
    }
  });
}

void EditableGraph::edit(size_t step, const LaunchPointer& launch, std::span<const CUdeviceptr> buffers,
                         CUdeviceptr workspace) {
  PlacedLaunch& held = steps_[step];
  if (!graph_ ||
      (held.launch == launch && held.workspace == workspace && std::ranges::equal(held.buffers, buffers)))
    return;
  const std::vector<KernelCall> calls = launch->kernel_calls(buffers, workspace);
  const std::vector<KernelCall> before = held.launch->kernel_calls(held.buffers, held.workspace);
  bool is_edited = !calls.empty() && calls.size() == before.size();
  for (size_t i = 0; is_edited && i < calls.size(); ++i)
    is_edited = calls[i] == before[i] || calls[i].replace(driver_, graph_.get(), nodes_[step][i]);
  held = {launch, {buffers.begin(), buffers.end()}, workspace};
  if (is_edited) return;
  log_debug("step {} changes in a way that a CUDA graph cannot, so kernels are launched one by one", step);
  graph_.reset();
}

}  // namespace graphrun::cuda
