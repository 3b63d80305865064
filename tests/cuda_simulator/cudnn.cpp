// A libcudnn of plain loops, behind both the graph API and the legacy calls.
#include "runtime/cuda/platform/cudnn.h"

#include <cstdio>
#include <cstring>
#include <map>

#include "library_mock.h"

using namespace graphrun;
using namespace graphrun::cuda;
using namespace graphrun::simulator;

namespace {

constexpr auto kRefused = static_cast<cudnnStatus_t>(3000);

// Extents and strides in cuDNN's order, [N, C, spatial...].
struct Array {
  DType dtype = DType::F32;
  Integers extents;
  Integers strides;
  void* data = nullptr;
};

struct Geometry {
  Integers padding;
  Integers strides;
  Integers dilations;
};

// y = activation(convolution + residual_factor * residual + bias)
struct FusedConvolution {
  Array x, w, y, residual, bias;
  Geometry geometry;
  double residual_factor = 0;
  bool has_relu = false;
  bool drops_nan = false;

  void operator()() const {
    Integers at(y.extents.size());
    do {
      double sum = convolve(at);
      if (residual_factor != 0)
        sum += residual_factor * load(residual.dtype, residual.data, offset(residual, at));
      if (bias.data) sum += load(bias.dtype, bias.data, at[1] * bias.strides[1]);
      if (drops_nan && sum != sum) sum = 0;
      store(y.dtype, y.data, offset(y, at), has_relu ? relu(sum) : sum);
    } while (advance(at, y.extents, 0));
  }

  static int64_t offset(const Array& array, const Integers& at) {
    int64_t sum = 0;
    for (size_t axis = 0; axis < at.size(); ++axis) sum += at[axis] * array.strides[axis];
    return sum;
  }

  static bool advance(Integers& at, const Integers& extents, size_t first_axis) {
    for (size_t axis = first_axis; axis < at.size(); at[axis++] = 0) {
      if (++at[axis] < extents[axis]) return true;
    }
    return false;
  }

  double convolve(const Integers& at) const {
    const int64_t groups = x.extents[1] / w.extents[1];
    Integers tap(at.size()), source = at;
    tap[0] = at[1];
    source[1] = at[1] / (w.extents[0] / groups) * w.extents[1];
    double sum = 0;
    do {
      bool inside = true;
      for (size_t axis = 2; axis < at.size(); ++axis) {
        source[axis] = at[axis] * geometry.strides[axis - 2] + tap[axis] * geometry.dilations[axis - 2] -
                       geometry.padding[axis - 2];
        inside &= source[axis] >= 0 && source[axis] < x.extents[axis];
      }
      const int64_t input = offset(x, source), weight = offset(w, tap);
      for (int64_t channel = 0; inside && channel < w.extents[1]; ++channel) {
        sum += load(x.dtype, x.data, input + channel * x.strides[1]) *
               load(w.dtype, w.data, weight + channel * w.strides[1]);
      }
    } while (advance(tap, w.extents, 2));
    return sum;
  }
};

DType to_dtype(int64_t type) {
  return type == CUDNN_DATA_HALF       ? DType::F16
         : type == CUDNN_DATA_BFLOAT16 ? DType::BF16
         : type == CUDNN_DATA_FLOAT    ? DType::F32
                                       : DType::F64;
}

// A backend descriptor. Numbers and pointers of every type are held as integers; factors are only ever 0
// or 1.
struct Node : std::map<int, Integers> {
  int64_t number(int name) const { return at(name).at(0); }
  const Node& link(int name) const { return *reinterpret_cast<const Node*>(number(name)); }
};

// In the heuristic's order. graphrun must pass over all but the last two, and those with tensor cores in f32.
struct Engine {
  std::vector<int> numerical_notes;
  std::vector<int> behavior_notes;
};
const Engine kEngines[] = {{{CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}, {}},
                           {{}, {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION}},
                           {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}, {}},
                           {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, {}},
                           {{}, {}}};

template <class T>
cudnnStatus_t create(T** result) {
  *result = new T;
  return CUDNN_STATUS_SUCCESS;
}

template <class T>
cudnnStatus_t destroy(T* object) {
  delete object;
  return CUDNN_STATUS_SUCCESS;
}

template <class T>
cudnnStatus_t give(const std::vector<T>& values, int64_t* count, void* buffer) {
  *count = values.size();
  std::copy(values.begin(), values.end(), static_cast<T*>(buffer));
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace

struct graphrun::cuda::cudnnContext {
  CUstream stream = nullptr;
};
struct graphrun::cuda::cudnnTensorStruct : Array {};
struct graphrun::cuda::cudnnFilterStruct : Array {};
struct graphrun::cuda::cudnnConvolutionStruct : Geometry {};
struct graphrun::cuda::cudnnActivationStruct {
  bool is_relu = false;
};

MOCK_API size_t cudnnGetVersion() {
  if (text_setting("abort_in", "") == "load") {
    std::fputs("Cannot load symbol cudnnGetVersion\n", stderr);
    std::abort();
  }
  return setting("version", 91900);
}

MOCK_API size_t cudnnGetCudartVersion() { return setting("cudart", 99000); }
MOCK_API size_t cudnnGetMaxDeviceVersion() { return setting("max_device", 1210); }
MOCK_API const char* cudnnGetErrorString(cudnnStatus_t) { return "refused by the simulator"; }

MOCK_API cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  static cudnnContext only;
  *handle = &only;
  return CUDNN_STATUS_SUCCESS;
}

MOCK_API cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, CUstream stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

// The graph API

MOCK_API cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t, Node** node) {
  return create(node);
}
MOCK_API cudnnStatus_t cudnnBackendDestroyDescriptor(Node* node) { return destroy(node); }
MOCK_API cudnnStatus_t cudnnBackendFinalize(Node*) { return CUDNN_STATUS_SUCCESS; }

MOCK_API cudnnStatus_t cudnnBackendSetAttribute(Node* node, cudnnBackendAttributeName_t name,
                                                cudnnBackendAttributeType_t type, int64_t count,
                                                const void* values) {
  Integers& stored = (*node)[name] = Integers(count);
  for (int64_t k = 0; k < count; ++k) {
    switch (type) {
      case CUDNN_TYPE_HANDLE:
      case CUDNN_TYPE_INT64:
      case CUDNN_TYPE_VOID_PTR:
      case CUDNN_TYPE_BACKEND_DESCRIPTOR:
        std::memcpy(&stored[k], static_cast<const char*>(values) + 8 * k, 8);
        break;
      case CUDNN_TYPE_BOOLEAN: stored[k] = static_cast<const bool*>(values)[k]; break;
      case CUDNN_TYPE_FLOAT: stored[k] = load(DType::F32, values, k); break;
      case CUDNN_TYPE_DOUBLE: stored[k] = load(DType::F64, values, k); break;
      default: stored[k] = static_cast<const int*>(values)[k];
    }
  }
  return CUDNN_STATUS_SUCCESS;
}

MOCK_API cudnnStatus_t cudnnBackendGetAttribute(Node* node, cudnnBackendAttributeName_t name,
                                                cudnnBackendAttributeType_t, int64_t room, int64_t* count,
                                                void* values) {
  const auto nodes = static_cast<Node**>(values);
  switch (name) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS:
      *count = setting("engines", 1) ? std::size(kEngines) : 0;
      for (int64_t k = 0; k < std::min(room, *count); ++k)
        (*nodes[k] = *node)[CUDNN_ATTR_ENGINE_GLOBAL_INDEX] = {k};
      return CUDNN_STATUS_SUCCESS;
    case CUDNN_ATTR_ENGINECFG_ENGINE: *nodes[0] = *node; return CUDNN_STATUS_SUCCESS;
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX: return give(node->at(name), count, values);
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
      return give(Integers{setting("workspace", 131)}, count, values);
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
      return give(kEngines[node->number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)].numerical_notes, count, values);
    case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE:
      return give(kEngines[node->number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)].behavior_notes, count, values);
    default: return kRefused;
  }
}

MOCK_API cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, const Node* plan, const Node* pack) {
  const auto array = [&](const Node& tensor) {
    Array result{to_dtype(tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE)),
                 tensor.at(CUDNN_ATTR_TENSOR_DIMENSIONS), tensor.at(CUDNN_ATTR_TENSOR_STRIDES)};
    const Integers& ids = pack->at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    for (size_t k = 0; k < ids.size(); ++k) {
      if (ids[k] != tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID)) continue;
      result.data = reinterpret_cast<void*>(pack->at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)[k]);
    }
    return result;
  };
  const Integers& operations = plan->link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                                   .link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)
                                   .at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const auto operation = [&](size_t k) -> const Node& {
    return *reinterpret_cast<const Node*>(operations.at(k));
  };
  const Node& geometry = operation(0).link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
  FusedConvolution work{.x = array(operation(0).link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X)),
                        .w = array(operation(0).link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W)),
                        .y = array(operation(0).link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y)),
                        .geometry = {geometry.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
                                     geometry.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                                     geometry.at(CUDNN_ATTR_CONVOLUTION_DILATIONS)}};
  if (operations.size() > 1) {
    work.residual = array(operation(1).link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
    work.residual_factor = operation(1).number(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2);
    work.bias = array(operation(2).link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
    work.has_relu = operations.size() == 4;
    work.drops_nan = work.has_relu && !operation(3)
                                           .link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                                           .contains(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION);
    work.y = array(operation(operations.size() - 1).link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC));
  }
  return work.y.data && enqueue(handle->stream, work) ? CUDNN_STATUS_SUCCESS : kRefused;
}

// The legacy calls

MOCK_API cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) { return create(tensor); }
MOCK_API cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filter) { return create(filter); }
MOCK_API cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* it) {
  return create(it);
}
MOCK_API cudnnStatus_t cudnnCreateActivationDescriptor(cudnnActivationDescriptor_t* it) { return create(it); }
MOCK_API cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) {
  return destroy(tensor);
}
MOCK_API cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) {
  return destroy(filter);
}
MOCK_API cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t it) {
  return destroy(it);
}
MOCK_API cudnnStatus_t cudnnDestroyActivationDescriptor(cudnnActivationDescriptor_t it) {
  return destroy(it);
}
MOCK_API cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t, int) { return {}; }
MOCK_API cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t, cudnnMathType_t) {
  return {};
}

MOCK_API cudnnStatus_t cudnnSetTensorNdDescriptor(Array* tensor, cudnnDataType_t type, int rank,
                                                  const int* extents, const int* strides) {
  *tensor = {to_dtype(type), {extents, extents + rank}, {strides, strides + rank}};
  return rank >= 4 ? CUDNN_STATUS_SUCCESS : kRefused;
}

MOCK_API cudnnStatus_t cudnnSetFilterNdDescriptor(Array* filter, cudnnDataType_t type, cudnnTensorFormat_t,
                                                  int rank, const int* extents) {
  *filter = {to_dtype(type), {extents, extents + rank}, Integers(rank, 1)};
  int64_t stride = extents[1];
  for (int axis = rank - 1; axis > 1; stride *= extents[axis--]) filter->strides[axis] = stride;
  filter->strides[0] = stride;
  return CUDNN_STATUS_SUCCESS;
}

MOCK_API cudnnStatus_t cudnnSetConvolutionNdDescriptor(Geometry* geometry, int rank, const int* padding,
                                                       const int* strides, const int* dilations,
                                                       cudnnConvolutionMode_t, cudnnDataType_t) {
  *geometry = {{padding, padding + rank}, {strides, strides + rank}, {dilations, dilations + rank}};
  return CUDNN_STATUS_SUCCESS;
}

MOCK_API cudnnStatus_t cudnnSetActivationDescriptor(cudnnActivationDescriptor_t activation,
                                                    cudnnActivationMode_t mode, cudnnNanPropagation_t,
                                                    double) {
  activation->is_relu = mode == CUDNN_ACTIVATION_RELU;
  return CUDNN_STATUS_SUCCESS;
}

MOCK_API cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, Array*, Array*, Geometry*,
                                                               Array*, cudnnConvolutionFwdAlgo_t,
                                                               size_t* size) {
  *size = 0;
  return CUDNN_STATUS_SUCCESS;
}

MOCK_API cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void*, Array* x, void* x_data, Array* w, void* w_data, Geometry* geometry,
    cudnnConvolutionFwdAlgo_t, void*, size_t, const void* residual_factor, Array* residual,
    void* residual_data, Array* bias, void* bias_data, cudnnActivationDescriptor_t activation, Array* y,
    void* y_data) {
  const auto with = [](const Array* array, void* data) {
    return Array{array->dtype, array->extents, array->strides, data};
  };
  const FusedConvolution work{with(x, x_data),
                              with(w, w_data),
                              with(y, y_data),
                              with(residual, residual_data),
                              with(bias, bias_data),
                              *geometry,
                              load(compute_dtype(x->dtype), residual_factor, 0),
                              activation->is_relu};
  return enqueue(handle->stream, work) ? CUDNN_STATUS_SUCCESS : kRefused;
}

MOCK_API cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, Array* x,
                                               void* x_data, Array* w, void* w_data, Geometry* geometry,
                                               cudnnConvolutionFwdAlgo_t algorithm, void*, size_t,
                                               const void* beta, Array* y, void* y_data) {
  cudnnActivationStruct identity;
  return cudnnConvolutionBiasActivationForward(handle, alpha, x, x_data, w, w_data, geometry, algorithm,
                                               nullptr, 0, beta, y, y_data, y, nullptr, &identity, y, y_data);
}
