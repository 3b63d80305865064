// What cuDNN's two ways to a convolution, the graph API and the legacy calls, have in common.
#pragma once

#include <mutex>

#include "runtime/cuda/platform/cudnn.h"

namespace graphrun::cuda {

/// A handle serves one thread and one stream at a time.
struct CudnnSession {
  Cudnn api;
  cudnnHandle_t handle = nullptr;
  std::mutex mutex;

  /// The handle is the caller's, and works on `stream`, while the lock is held.
  [[nodiscard]] std::unique_lock<std::mutex> use(CUstream stream);
};

/// A packed channels-last tensor with its axes in cuDNN's order, [N, C, spatial...].
struct CudnnTensor {
  explicit CudnnTensor(const Shape& channels_last);

  Integers extents;
  Integers strides;
};

cudnnDataType_t cudnn_data_type(DType dtype);

/// [1, 1..., O]
Shape bias_shape(const ConvolutionProblem& problem);

/// Which candidates are wanted, and those found so far.
struct CandidateRequest {
  int count = 0;
  int first_index = 0;
  LibraryCalls calls;

  bool is_met() const { return calls.size() >= static_cast<size_t>(count); }
};

// Each adds candidates, numbered from `base_index`, for a problem with two or three spatial axes. The caller
// holds the session.
void add_graph_candidates(CudnnSession& session, const ConvolutionProblem& problem,
                          cudnnBackendHeurMode_t mode, int base_index, CandidateRequest& request);
void add_legacy_candidates(CudnnSession& session, const ConvolutionProblem& problem, int base_index,
                           CandidateRequest& request);

}  // namespace graphrun::cuda
