#include "runtime/cuda/kernel_call.h"

namespace graphrun::cuda {
namespace {

/// Valid until this thread's next call.
void** pointers_to_arguments(const KernelCall& call) {
  thread_local std::vector<void*> pointers;
  pointers.clear();
  for (const uint64_t& argument : call.arguments) pointers.push_back(const_cast<uint64_t*>(&argument));
  for (const CUtensorMap& map : call.tensor_maps) pointers.push_back(const_cast<CUtensorMap*>(&map));
  return pointers.data();
}

}  // namespace

void KernelCall::enqueue(const Driver& driver, CUstream stream) const {
  if (is_cooperative) {
    return driver.cuLaunchCooperativeKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream,
                                            pointers_to_arguments(*this));
  }
  if (!starts_early) {
    return driver.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream,
                                 pointers_to_arguments(*this), nullptr);
  }
  CUlaunchAttribute early{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
  const CUlaunchConfig config{blocks, 1, 1, threads, 1, 1, shared_bytes, stream, &early, 1};
  driver.cuLaunchKernelEx(&config, function, pointers_to_arguments(*this), nullptr);
}

bool KernelCall::replace(const Driver& driver, CUgraphExec graph, CUgraphNode node) const {
  const CUDA_KERNEL_NODE_PARAMS settings{
      function, blocks, 1, 1, threads, 1, 1, shared_bytes, pointers_to_arguments(*this)};
  return driver.cuGraphExecKernelNodeSetParams.unchecked(graph, node, &settings) == CUDA_SUCCESS;
}

}  // namespace graphrun::cuda
