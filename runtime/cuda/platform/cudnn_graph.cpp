// Convolutions through cuDNN's graph API, on its precompiled engines only: the others compile for about a
// second per shape.
#include <algorithm>
#include <deque>

#include "graph/error.h"
#include "runtime/cuda/platform/call_arguments.h"
#include "runtime/cuda/platform/cudnn_convolution.h"

namespace graphrun::cuda {
namespace {

// Engines that want more unfold the whole input, and are never the fastest.
constexpr int64_t kConvolutionWorkspaceLimit = int64_t{1} << 30;

enum TensorId : int64_t { kInputId = 1, kWeightsId, kOutputId, kResidualId, kBiasId, kFirstVirtualId };

class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  Descriptor(const Cudnn& api, cudnnBackendDescriptorType_t type) : api_(api) {
    api.check(api.cudnnBackendCreateDescriptor(type, &handle_), "cudnnBackendCreateDescriptor");
  }
  ~Descriptor() { api_.cudnnBackendDestroyDescriptor(handle_); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  cudnnBackendDescriptor_t handle() const { return handle_; }

  Descriptor& set(Name name, Type type, int64_t count, const void* values) {
    api_.check(api_.cudnnBackendSetAttribute(handle_, name, type, count, values), "cudnnBackendSetAttribute");
    return *this;
  }

  template <class Value>
  Descriptor& set(Name name, Type type, Value value) {
    return set(name, type, 1, &value);
  }

  Descriptor& set(Name name, const Integers& values) {
    return set(name, CUDNN_TYPE_INT64, values.size(), values.data());
  }
  Descriptor& set(Name name, const Descriptor& other) {
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other.handle_);
  }

  Descriptor& set_factor(Name name, DType dtype, bool one) {
    return set(name, dtype == DType::F64 ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT, 1, scale_factor(dtype, one));
  }

  const Descriptor& finalize() {
    api_.check(api_.cudnnBackendFinalize(handle_), "cudnnBackendFinalize");
    return *this;
  }

  /// Writes up to `room` values and returns how many the attribute has.
  int64_t get(Name name, Type type, int64_t room, void* values) const {
    int64_t count = 0;
    api_.check(api_.cudnnBackendGetAttribute(handle_, name, type, room, &count, values),
               "cudnnBackendGetAttribute");
    return count;
  }

  int64_t integer(Name name) const {
    int64_t value = 0;
    get(name, CUDNN_TYPE_INT64, 1, &value);
    return value;
  }

 private:
  const Cudnn& api_;
  cudnnBackendDescriptor_t handle_ = nullptr;
};

// The precompiled fused engines match one pattern only: convolution, scaled residual, bias, optional
// activation. Without a residual its factor is 0, and what stands in for it is never read.
class OperationGraph {
 public:
  OperationGraph(const CudnnSession& session, const ConvolutionProblem& problem)
      : api_(session.api), problem_(problem) {
    const LibraryEpilogue epilogue = problem.epilogue;
    const Descriptor* value = &convolution(result(/*is_last=*/!epilogue.bias));
    if (epilogue.bias) {
      const Descriptor& residual = tensor(kResidualId, problem.output_shape());
      const Descriptor& bias = tensor(kBiasId, bias_shape(problem));
      value =
          &pointwise(CUDNN_POINTWISE_ADD, *value, &residual, epilogue.residual, result(/*is_last=*/false));
      const bool has_relu = epilogue.activation == Activation::Relu;
      value = &pointwise(CUDNN_POINTWISE_ADD, *value, &bias, true, result(/*is_last=*/!has_relu));
      if (has_relu) pointwise(CUDNN_POINTWISE_RELU_FWD, *value, nullptr, true, result(/*is_last=*/true));
    }
    graph_ = &make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                  .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, operations_.size(),
                       operations_.data())
                  .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, session.handle)
                  .finalize();
  }

  LibraryEpilogue epilogue() const { return problem_.epilogue; }

  /// Engine configurations, the likely fastest first. They live as long as the graph.
  std::vector<const Descriptor*> ranked_configurations(cudnnBackendHeurMode_t mode) {
    const Descriptor& heuristic = make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                      .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, *graph_)
                                      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                                      .finalize();
    const int64_t count =
        heuristic.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
    if (count == 0) return {};
    std::vector<const Descriptor*> configurations;
    std::vector<cudnnBackendDescriptor_t> handles;
    for (int64_t k = 0; k < count; ++k) {
      configurations.push_back(&make(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR));
      handles.push_back(configurations.back()->handle());
    }
    const int64_t filled =
        heuristic.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, handles.data());
    configurations.resize(std::min(count, filled));
    return configurations;
  }

  const Descriptor& engine_of(const Descriptor& configuration) {
    const Descriptor& engine = make(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    cudnnBackendDescriptor_t handle = engine.handle();
    configuration.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &handle);
    return engine;
  }

 private:
  Descriptor& make(cudnnBackendDescriptorType_t type) { return descriptors_.emplace_back(api_, type); }

  cudnnDataType_t accumulator() const { return cudnn_data_type(compute_dtype(problem_.dtype)); }

  const Descriptor& tensor(int64_t id, const Shape& shape) {
    const CudnnTensor layout(shape);
    const bool is_virtual = id >= kFirstVirtualId;
    return make(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
             is_virtual ? accumulator() : cudnn_data_type(problem_.dtype))
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, layout.extents)
        .set(CUDNN_ATTR_TENSOR_STRIDES, layout.strides)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{std::min(problem_.alignment, 32)})
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .finalize();
  }

  const Descriptor& result(bool is_last) {
    return tensor(is_last ? int64_t{kOutputId} : next_virtual_id_++, problem_.output_shape());
  }

  // The number of groups follows from the weights' shape.
  const Descriptor& convolution(const Descriptor& output) {
    const Descriptor& geometry =
        make(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, accumulator())
            .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
            .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64,
                 static_cast<int64_t>(problem_.strides.size()))
            .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, problem_.pad_before)
            .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, problem_.pad_after)
            .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, problem_.dilations)
            .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, problem_.strides)
            .finalize();
    const Descriptor& input = tensor(kInputId, problem_.input);
    const Descriptor& weights = tensor(kWeightsId, problem_.weights);
    operations_.push_back(
        make(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, input)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, weights)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, output)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, geometry)
            .set_factor(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, problem_.dtype, true)
            .set_factor(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, problem_.dtype, false)
            .finalize()
            .handle());
    return output;
  }

  const Descriptor& pointwise(cudnnPointwiseMode_t mode, const Descriptor& first, const Descriptor* second,
                              bool second_counts, const Descriptor& output) {
    Descriptor& function = make(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                               .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
                               .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, accumulator());
    if (mode == CUDNN_POINTWISE_RELU_FWD)  // by default it may turn a NaN into 0
      function.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN);
    function.finalize();
    Descriptor& operation =
        make(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
            .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function)
            .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, first)
            .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, output)
            .set_factor(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, problem_.dtype, true)
            .set_factor(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, problem_.dtype, second_counts);
    if (second) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *second);
    operations_.push_back(operation.finalize().handle());
    return output;
  }

  const Cudnn& api_;
  ConvolutionProblem problem_;
  std::deque<Descriptor>
      descriptors_;  // cuDNN may point from one into another, so they all live equally long
  std::vector<cudnnBackendDescriptor_t> operations_;
  const Descriptor* graph_ = nullptr;
  int64_t next_virtual_id_ = kFirstVirtualId;
};

class GraphCall final : public LibraryCall {
 public:
  GraphCall(CudnnSession& session, std::shared_ptr<const OperationGraph> graph,
            std::unique_ptr<Descriptor> plan, int index, int64_t engine)
      : LibraryCall(index, plan->integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE),
                    format("cuDNN choice {} (engine {})", index, engine)),
        session_(session),
        graph_(std::move(graph)),
        plan_(std::move(plan)) {}

  void launch(const CallOperands& operands, CUdeviceptr workspace, CUstream stream) const override {
    const LibraryEpilogue epilogue = graph_->epilogue();
    const int64_t ids[] = {kInputId, kWeightsId, kOutputId, kResidualId, kBiasId};
    void* const addresses[] = {
        as_pointer(operands.input), as_pointer(operands.weights), as_pointer(operands.output),
        as_pointer(epilogue.residual ? operands.residual : operands.output), as_pointer(operands.bias)};
    const int64_t count = epilogue.bias ? 5 : 3;
    Descriptor pack(session_.api, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, addresses)
        .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, as_pointer(workspace))
        .finalize();
    const auto lock = session_.use(stream);
    session_.api.check(session_.api.cudnnBackendExecute(session_.handle, plan_->handle(), pack.handle()),
                       "cudnnBackendExecute");
  }

 private:
  CudnnSession& session_;
  std::shared_ptr<const OperationGraph> graph_;
  std::unique_ptr<Descriptor> plan_;
};

// Bit n is set if the engine has note n. `kinds` is how many notes of that type cuDNN 9.19 knows.
unsigned engine_notes(const Descriptor& engine, Descriptor::Name name, Descriptor::Type type, int64_t kinds) {
  std::vector<int> notes(kinds);
  notes.resize(std::min(kinds, engine.get(name, type, kinds, notes.data())));
  unsigned bits = 0;
  for (const int note : notes) bits |= 1u << (note % 32);
  return bits;
}

bool engine_suits(const Descriptor& engine, const ConvolutionProblem& problem) {
  // An FFT would spread one NaN or infinity over the whole image.
  unsigned unwanted = 1u << CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC |
                      1u << CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS |
                      1u << CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION | 1u << CUDNN_NUMERICAL_NOTE_FFT;
  if (problem.dtype == DType::F32 && !problem.allow_tf32) unwanted |= 1u << CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
  const unsigned numerical =
      engine_notes(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, 10);
  const unsigned behavior =
      engine_notes(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, 5);
  return (numerical & unwanted) == 0 && (behavior & 1u << CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

}  // namespace

void add_graph_candidates(CudnnSession& session, const ConvolutionProblem& problem,
                          cudnnBackendHeurMode_t mode, int base_index, CandidateRequest& request) {
  const auto graph = std::make_shared<OperationGraph>(session, problem);
  int next_index = base_index;
  for (const Descriptor* configuration : graph->ranked_configurations(mode)) {
    const int index = next_index++;
    if (request.is_met()) return;
    if (index < request.first_index) continue;
    const Descriptor& engine = graph->engine_of(*configuration);
    if (!engine_suits(engine, problem)) continue;

    auto plan = std::make_unique<Descriptor>(session.api, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan->set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, *configuration)
        .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, session.handle);
    // The heuristic also lists configurations that turn out not to support the problem.
    if (session.api.cudnnBackendFinalize(plan->handle()) != CUDNN_STATUS_SUCCESS) continue;
    auto call = std::make_shared<GraphCall>(session, graph, std::move(plan), index,
                                            engine.integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
    if (call->workspace_size() <= kConvolutionWorkspaceLimit) request.calls.push_back(std::move(call));
  }
}

}  // namespace graphrun::cuda
