// Convolutions through the calls that cuDNN 9 has deprecated, for where the graph API offers no engine.
#include "graph/format.h"
#include "runtime/cuda/platform/call_arguments.h"
#include "runtime/cuda/platform/cudnn_convolution.h"

namespace graphrun::cuda {
namespace {

// Both are deterministic.
constexpr cudnnConvolutionFwdAlgo_t kLegacyAlgorithms[] = {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                                                           CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM};

// These calls take no alignment, and assume that of a vector load.
constexpr int kLegacyAlignment = 16;

template <class Opaque>
using CudnnOwned = std::unique_ptr<Opaque, cudnnStatus_t (*)(Opaque*)>;

std::vector<int> narrowed(const Integers& values) { return {values.begin(), values.end()}; }

class LegacyProblem {
 public:
  LegacyProblem(CudnnSession& session, const ConvolutionProblem& problem)
      : session_(session),
        api_(session.api),
        dtype_(problem.dtype),
        epilogue_(problem.epilogue),
        input_(tensor(problem.input)),
        output_(tensor(problem.output_shape())),
        bias_(tensor(bias_shape(problem))),
        weights_(create(api_.cudnnCreateFilterDescriptor, api_.cudnnDestroyFilterDescriptor)),
        geometry_(create(api_.cudnnCreateConvolutionDescriptor, api_.cudnnDestroyConvolutionDescriptor)),
        activation_(create(api_.cudnnCreateActivationDescriptor, api_.cudnnDestroyActivationDescriptor)) {
    const int rank = static_cast<int>(problem.weights.size());
    api_.check(api_.cudnnSetFilterNdDescriptor(weights_.get(), cudnn_data_type(dtype_), CUDNN_TENSOR_NHWC,
                                               rank, narrowed(CudnnTensor(problem.weights).extents).data()),
               "cudnnSetFilterNdDescriptor");
    api_.check(api_.cudnnSetConvolutionNdDescriptor(
                   geometry_.get(), rank - 2, narrowed(problem.pad_before).data(),
                   narrowed(problem.strides).data(), narrowed(problem.dilations).data(),
                   CUDNN_CROSS_CORRELATION, cudnn_data_type(compute_dtype(dtype_))),
               "cudnnSetConvolutionNdDescriptor");
    api_.check(api_.cudnnSetConvolutionGroupCount(geometry_.get(), static_cast<int>(problem.groups)),
               "cudnnSetConvolutionGroupCount");
    const bool tensor_cores = is_half(dtype_) || (dtype_ == DType::F32 && problem.allow_tf32);
    api_.check(api_.cudnnSetConvolutionMathType(geometry_.get(),
                                                tensor_cores ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH),
               "cudnnSetConvolutionMathType");
    api_.check(
        api_.cudnnSetActivationDescriptor(
            activation_.get(),
            epilogue_.activation == Activation::Relu ? CUDNN_ACTIVATION_RELU : CUDNN_ACTIVATION_IDENTITY,
            CUDNN_PROPAGATE_NAN, 0),
        "cudnnSetActivationDescriptor");
  }

  /// Nothing if the algorithm does not support the problem.
  std::optional<size_t> workspace_size(cudnnConvolutionFwdAlgo_t algorithm) const {
    const bool needs_identity = epilogue_.bias && epilogue_.activation == Activation::None;
    if (needs_identity && algorithm != CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM) return std::nullopt;
    size_t size = 0;
    const cudnnStatus_t status = api_.cudnnGetConvolutionForwardWorkspaceSize(
        session_.handle, input_.get(), weights_.get(), geometry_.get(), output_.get(), algorithm, &size);
    return status == CUDNN_STATUS_SUCCESS ? std::optional(size) : std::nullopt;
  }

  void launch(cudnnConvolutionFwdAlgo_t algorithm, const CallOperands& operands, CUdeviceptr workspace,
              size_t workspace_size, CUstream stream) const {
    const auto lock = session_.use(stream);
    if (!epilogue_.bias) {
      api_.check(
          api_.cudnnConvolutionForward(
              session_.handle, scale_factor(dtype_, true), input_.get(), as_pointer(operands.input),
              weights_.get(), as_pointer(operands.weights), geometry_.get(), algorithm, as_pointer(workspace),
              workspace_size, scale_factor(dtype_, false), output_.get(), as_pointer(operands.output)),
          "cudnnConvolutionForward");
      return;
    }
    api_.check(
        api_.cudnnConvolutionBiasActivationForward(
            session_.handle, scale_factor(dtype_, true), input_.get(), as_pointer(operands.input),
            weights_.get(), as_pointer(operands.weights), geometry_.get(), algorithm, as_pointer(workspace),
            workspace_size, scale_factor(dtype_, epilogue_.residual), output_.get(),
            as_pointer(epilogue_.residual ? operands.residual : operands.output), bias_.get(),
            as_pointer(operands.bias), activation_.get(), output_.get(), as_pointer(operands.output)),
        "cudnnConvolutionBiasActivationForward");
  }

 private:
  template <class Opaque>
  CudnnOwned<Opaque> create(cudnnStatus_t (*make)(Opaque**), cudnnStatus_t (*destroy)(Opaque*)) const {
    Opaque* created = nullptr;
    api_.check(make(&created), "creating a cuDNN descriptor");
    return {created, destroy};
  }

  CudnnOwned<cudnnTensorStruct> tensor(const Shape& shape) const {
    const CudnnTensor layout(shape);
    auto descriptor = create(api_.cudnnCreateTensorDescriptor, api_.cudnnDestroyTensorDescriptor);
    api_.check(api_.cudnnSetTensorNdDescriptor(
                   descriptor.get(), cudnn_data_type(dtype_), static_cast<int>(shape.size()),
                   narrowed(layout.extents).data(), narrowed(layout.strides).data()),
               "cudnnSetTensorNdDescriptor");
    return descriptor;
  }

  CudnnSession& session_;
  const Cudnn& api_;
  DType dtype_;
  LibraryEpilogue epilogue_;
  CudnnOwned<cudnnTensorStruct> input_;
  CudnnOwned<cudnnTensorStruct> output_;
  CudnnOwned<cudnnTensorStruct> bias_;
  CudnnOwned<cudnnFilterStruct> weights_;
  CudnnOwned<cudnnConvolutionStruct> geometry_;
  CudnnOwned<cudnnActivationStruct> activation_;
};

class LegacyCall final : public LibraryCall {
 public:
  LegacyCall(std::shared_ptr<const LegacyProblem> problem, cudnnConvolutionFwdAlgo_t algorithm, int index,
             size_t workspace_size)
      : LibraryCall(index, workspace_size, format("cuDNN legacy algorithm {}", static_cast<int>(algorithm))),
        problem_(std::move(problem)),
        algorithm_(algorithm) {}

  void launch(const CallOperands& operands, CUdeviceptr workspace, CUstream stream) const override {
    problem_->launch(algorithm_, operands, workspace, workspace_size(), stream);
  }

 private:
  std::shared_ptr<const LegacyProblem> problem_;
  cudnnConvolutionFwdAlgo_t algorithm_;
};

}  // namespace

void add_legacy_candidates(CudnnSession& session, const ConvolutionProblem& problem, int base_index,
                           CandidateRequest& request) {
  if (problem.pad_before != problem.pad_after || problem.alignment < kLegacyAlignment) return;
  const auto described = std::make_shared<const LegacyProblem>(session, problem);
  int next_index = base_index;
  for (const cudnnConvolutionFwdAlgo_t algorithm : kLegacyAlgorithms) {
    const int index = next_index++;
    if (request.is_met() || index < request.first_index) continue;
    if (const std::optional<size_t> size = described->workspace_size(algorithm)) {
      request.calls.push_back(std::make_shared<LegacyCall>(described, algorithm, index, *size));
    }
  }
}

}  // namespace graphrun::cuda
