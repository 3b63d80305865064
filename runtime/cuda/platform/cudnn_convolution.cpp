#include "runtime/cuda/platform/cudnn_convolution.h"

#include <algorithm>
#include <climits>
#include <functional>

#include "graph/error.h"
#include "graph/log.h"

namespace graphrun::cuda {
namespace {

// Each source of candidates numbers them in a range of its own, so that one can be skipped unasked.
constexpr int kIndicesPerSource = 1000;

bool fits_cudnn(const ConvolutionProblem& problem) {
  const size_t spatial_rank = problem.strides.size();
  if (!is_float(problem.dtype) || spatial_rank < 1 || spatial_rank > 3) return false;
  if (!suits_convolution(problem.epilogue)) return false;
  for (const Integers* values :
       {&problem.strides, &problem.dilations, &problem.pad_before, &problem.pad_after}) {
    if (std::any_of(values->begin(), values->end(), [](int64_t v) { return v < 0 || v > INT_MAX; }))
      return false;
  }
  for (const Shape& shape : {problem.input, problem.weights, problem.output_shape()}) {
    if (*std::min_element(shape.begin(), shape.end()) <= 0 || element_count(shape) > INT_MAX) return false;
  }
  return true;
}

// cuDNN has no convolution over one axis: it becomes one over an image of a single row.
ConvolutionProblem with_two_axes_or_more(ConvolutionProblem problem) {
  if (problem.strides.size() > 1) return problem;
  for (Shape* shape : {&problem.input, &problem.weights}) shape->insert(shape->begin() + 1, 1);
  for (Integers* steps : {&problem.strides, &problem.dilations}) steps->insert(steps->begin(), 1);
  for (Integers* padding : {&problem.pad_before, &problem.pad_after}) padding->insert(padding->begin(), 0);
  return problem;
}

// Most engines pad both ends alike. Where no window reaches the difference, as is usual with a stride of 2,
// that gives the same result.
ConvolutionProblem with_even_padding(const ConvolutionProblem& problem) {
  ConvolutionProblem even = problem;
  even.pad_after = even.pad_before;
  return even.output_shape() == problem.output_shape() ? even : problem;
}

class CudnnLibrary final : public ConvolutionLibrary {
 public:
  explicit CudnnLibrary(const Cudnn& cudnn) : session_{.api = cudnn} {
    cudnn.check(cudnn.cudnnCreate(&session_.handle), "cudnnCreate");
  }

  std::string identity() const override { return "cuDNN " + session_.api.full_version; }

  LibraryCalls candidates(const ConvolutionProblem& given, int count, int first_index) const override {
    if (!fits_cudnn(given)) return {};
    const ConvolutionProblem problem = with_even_padding(with_two_axes_or_more(given));
    CandidateRequest request{.count = count, .first_index = first_index};
    const std::function<void(int)> sources[] = {
        [&](int base) { add_graph_candidates(session_, problem, CUDNN_HEUR_MODE_INSTANT, base, request); },
        [&](int base) { add_legacy_candidates(session_, problem, base, request); },
        [&](int base) { add_graph_candidates(session_, problem, CUDNN_HEUR_MODE_FALLBACK, base, request); }};

    const auto lock = session_.use(nullptr);  // the last launch's stream may be gone
    for (int source = first_index / kIndicesPerSource; source < std::size(sources) && !request.is_met();
         ++source) {
      try {
        sources[source](source * kIndicesPerSource);
      } catch (const Error& error) {
        log_debug("cuDNN declines {}{} by {}: {}", problem.dtype, problem.input, problem.weights,
                  error.what());
      }
    }
    return std::move(request.calls);
  }

 private:
  mutable CudnnSession session_;
};

}  // namespace

std::unique_lock<std::mutex> CudnnSession::use(CUstream stream) {
  std::unique_lock lock(mutex);
  api.check(api.cudnnSetStream(handle, stream), "cudnnSetStream");
  return lock;
}

CudnnTensor::CudnnTensor(const Shape& channels_last)
    : extents(channels_last), strides(row_major_strides(channels_last)) {
  for (Integers* values : {&extents, &strides})
    std::rotate(values->begin() + 1, values->end() - 1, values->end());
}

cudnnDataType_t cudnn_data_type(DType dtype) {
  switch (as_float(dtype)) {
    case FloatType::F16: return CUDNN_DATA_HALF;
    case FloatType::BF16: return CUDNN_DATA_BFLOAT16;
    case FloatType::F64: return CUDNN_DATA_DOUBLE;
    case FloatType::F32: break;
  }
  return CUDNN_DATA_FLOAT;
}

Shape bias_shape(const ConvolutionProblem& problem) {
  Shape shape(problem.input.size(), 1);
  shape.back() = problem.weights.front();
  return shape;
}

std::unique_ptr<ConvolutionLibrary> make_convolution_library(const Cudnn& cudnn) {
  return std::make_unique<CudnnLibrary>(cudnn);
}

}  // namespace graphrun::cuda
