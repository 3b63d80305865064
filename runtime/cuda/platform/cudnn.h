// The part of cuDNN 8 and 9 that graphrun uses, under NVIDIA's names and bound at run time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "runtime/cuda/platform/compatibility.h"
#include "runtime/cuda/platform/convolution.h"

namespace graphrun::cuda {

using cudnnHandle_t = struct cudnnContext*;
using cudnnBackendDescriptor_t = void*;
using cudnnTensorDescriptor_t = struct cudnnTensorStruct*;
using cudnnFilterDescriptor_t = struct cudnnFilterStruct*;
using cudnnConvolutionDescriptor_t = struct cudnnConvolutionStruct*;
using cudnnActivationDescriptor_t = struct cudnnActivationStruct*;

// The failures are numbered differently in 8 and in 9.
enum cudnnStatus_t : int { CUDNN_STATUS_SUCCESS = 0 };

enum cudnnDataType_t : int {
  CUDNN_DATA_FLOAT = 0,
  CUDNN_DATA_DOUBLE = 1,
  CUDNN_DATA_HALF = 2,
  CUDNN_DATA_BFLOAT16 = 9
};
enum cudnnConvolutionMode_t : int { CUDNN_CROSS_CORRELATION = 1 };
enum cudnnTensorFormat_t : int { CUDNN_TENSOR_NHWC = 1 };
enum cudnnMathType_t : int { CUDNN_TENSOR_OP_MATH = 1, CUDNN_FMA_MATH = 3 };
enum cudnnActivationMode_t : int { CUDNN_ACTIVATION_RELU = 1, CUDNN_ACTIVATION_IDENTITY = 5 };
enum cudnnNanPropagation_t : int { CUDNN_PROPAGATE_NAN = 1 };
enum cudnnPointwiseMode_t : int { CUDNN_POINTWISE_ADD = 0, CUDNN_POINTWISE_RELU_FWD = 100 };
enum cudnnBackendHeurMode_t : int { CUDNN_HEUR_MODE_INSTANT = 0, CUDNN_HEUR_MODE_FALLBACK = 2 };

enum cudnnConvolutionFwdAlgo_t : int {
  CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM = 0,
  CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM = 1,
};

enum cudnnBackendNumericalNote_t : int {
  CUDNN_NUMERICAL_NOTE_TENSOR_CORE = 0,
  CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS = 1,
  CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION = 2,
  CUDNN_NUMERICAL_NOTE_FFT = 3,
  CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC = 4,
};

enum cudnnBackendBehaviorNote_t : int { CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION = 0 };

enum cudnnBackendDescriptorType_t : int {
  CUDNN_BACKEND_POINTWISE_DESCRIPTOR = 0,
  CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR = 1,
  CUDNN_BACKEND_ENGINE_DESCRIPTOR = 2,
  CUDNN_BACKEND_ENGINECFG_DESCRIPTOR = 3,
  CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR = 4,
  CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR = 5,
  CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR = 10,
  CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR = 13,
  CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR = 15,
  CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR = 16,
  CUDNN_BACKEND_TENSOR_DESCRIPTOR = 17,
};

enum cudnnBackendAttributeType_t : int {
  CUDNN_TYPE_HANDLE = 0,
  CUDNN_TYPE_DATA_TYPE = 1,
  CUDNN_TYPE_BOOLEAN = 2,
  CUDNN_TYPE_INT64 = 3,
  CUDNN_TYPE_FLOAT = 4,
  CUDNN_TYPE_DOUBLE = 5,
  CUDNN_TYPE_VOID_PTR = 6,
  CUDNN_TYPE_CONVOLUTION_MODE = 7,
  CUDNN_TYPE_HEUR_MODE = 8,
  CUDNN_TYPE_NAN_PROPOGATION = 10,  // so spelled
  CUDNN_TYPE_NUMERICAL_NOTE = 11,
  CUDNN_TYPE_POINTWISE_MODE = 14,
  CUDNN_TYPE_BACKEND_DESCRIPTOR = 15,
  CUDNN_TYPE_BEHAVIOR_NOTE = 19,
};

enum cudnnBackendAttributeName_t : int {
  CUDNN_ATTR_POINTWISE_MODE = 0,
  CUDNN_ATTR_POINTWISE_MATH_PREC = 1,
  CUDNN_ATTR_POINTWISE_NAN_PROPAGATION = 2,
  CUDNN_ATTR_CONVOLUTION_COMP_TYPE = 100,
  CUDNN_ATTR_CONVOLUTION_CONV_MODE = 101,
  CUDNN_ATTR_CONVOLUTION_DILATIONS = 102,
  CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES = 103,
  CUDNN_ATTR_CONVOLUTION_POST_PADDINGS = 104,
  CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS = 105,
  CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS = 106,
  CUDNN_ATTR_ENGINEHEUR_MODE = 200,
  CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH = 201,
  CUDNN_ATTR_ENGINEHEUR_RESULTS = 202,
  CUDNN_ATTR_ENGINECFG_ENGINE = 300,
  CUDNN_ATTR_EXECUTION_PLAN_HANDLE = 400,
  CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG = 401,
  CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE = 402,
  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA = 700,
  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA = 701,
  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC = 702,
  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W = 703,
  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X = 704,
  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y = 705,
  CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR = 750,
  CUDNN_ATTR_OPERATION_POINTWISE_XDESC = 751,
  CUDNN_ATTR_OPERATION_POINTWISE_BDESC = 752,
  CUDNN_ATTR_OPERATION_POINTWISE_YDESC = 753,
  CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1 = 754,
  CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2 = 755,
  CUDNN_ATTR_OPERATIONGRAPH_HANDLE = 800,
  CUDNN_ATTR_OPERATIONGRAPH_OPS = 801,
  CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT = 900,
  CUDNN_ATTR_TENSOR_DATA_TYPE = 901,
  CUDNN_ATTR_TENSOR_DIMENSIONS = 902,
  CUDNN_ATTR_TENSOR_STRIDES = 903,
  CUDNN_ATTR_TENSOR_UNIQUE_ID = 906,
  CUDNN_ATTR_TENSOR_IS_VIRTUAL = 907,
  CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS = 1000,
  CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS = 1001,
  CUDNN_ATTR_VARIANT_PACK_WORKSPACE = 1003,
  CUDNN_ATTR_ENGINE_GLOBAL_INDEX = 1301,
  CUDNN_ATTR_ENGINE_NUMERICAL_NOTE = 1303,
  CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE = 1305,
};

// X(result, name, parameters...): the basics, the graph API, and then the legacy convolution calls.
#define GRAPHRUN_CUDNN_CALLS(X)                                                                            \
  X(size_t, cudnnGetVersion, void)                                                                         \
  X(size_t, cudnnGetCudartVersion, void)                                                                   \
  X(const char*, cudnnGetErrorString, cudnnStatus_t)                                                       \
  X(cudnnStatus_t, cudnnCreate, cudnnHandle_t*)                                                            \
  X(cudnnStatus_t, cudnnSetStream, cudnnHandle_t, CUstream)                                                \
  X(cudnnStatus_t, cudnnBackendCreateDescriptor, cudnnBackendDescriptorType_t, cudnnBackendDescriptor_t*)  \
  X(cudnnStatus_t, cudnnBackendDestroyDescriptor, cudnnBackendDescriptor_t)                                \
  X(cudnnStatus_t, cudnnBackendFinalize, cudnnBackendDescriptor_t)                                         \
  X(cudnnStatus_t, cudnnBackendSetAttribute, cudnnBackendDescriptor_t, cudnnBackendAttributeName_t,        \
    cudnnBackendAttributeType_t, int64_t, const void*)                                                     \
  X(cudnnStatus_t, cudnnBackendGetAttribute, cudnnBackendDescriptor_t, cudnnBackendAttributeName_t,        \
    cudnnBackendAttributeType_t, int64_t, int64_t*, void*)                                                 \
  X(cudnnStatus_t, cudnnBackendExecute, cudnnHandle_t, cudnnBackendDescriptor_t, cudnnBackendDescriptor_t) \
  X(cudnnStatus_t, cudnnCreateTensorDescriptor, cudnnTensorDescriptor_t*)                                  \
  X(cudnnStatus_t, cudnnDestroyTensorDescriptor, cudnnTensorDescriptor_t)                                  \
  X(cudnnStatus_t, cudnnSetTensorNdDescriptor, cudnnTensorDescriptor_t, cudnnDataType_t, int, const int*,  \
    const int*)                                                                                            \
  X(cudnnStatus_t, cudnnCreateFilterDescriptor, cudnnFilterDescriptor_t*)                                  \
  X(cudnnStatus_t, cudnnDestroyFilterDescriptor, cudnnFilterDescriptor_t)                                  \
  X(cudnnStatus_t, cudnnSetFilterNdDescriptor, cudnnFilterDescriptor_t, cudnnDataType_t,                   \
    cudnnTensorFormat_t, int, const int*)                                                                  \
  X(cudnnStatus_t, cudnnCreateConvolutionDescriptor, cudnnConvolutionDescriptor_t*)                        \
  X(cudnnStatus_t, cudnnDestroyConvolutionDescriptor, cudnnConvolutionDescriptor_t)                        \
  X(cudnnStatus_t, cudnnSetConvolutionNdDescriptor, cudnnConvolutionDescriptor_t, int,                     \
    const int* /*padding*/, const int* /*strides*/, const int* /*dilations*/, cudnnConvolutionMode_t,      \
    cudnnDataType_t)                                                                                       \
  X(cudnnStatus_t, cudnnSetConvolutionGroupCount, cudnnConvolutionDescriptor_t, int)                       \
  X(cudnnStatus_t, cudnnSetConvolutionMathType, cudnnConvolutionDescriptor_t, cudnnMathType_t)             \
  X(cudnnStatus_t, cudnnCreateActivationDescriptor, cudnnActivationDescriptor_t*)                          \
  X(cudnnStatus_t, cudnnDestroyActivationDescriptor, cudnnActivationDescriptor_t)                          \
  X(cudnnStatus_t, cudnnSetActivationDescriptor, cudnnActivationDescriptor_t, cudnnActivationMode_t,       \
    cudnnNanPropagation_t, double)                                                                         \
  X(cudnnStatus_t, cudnnGetConvolutionForwardWorkspaceSize, cudnnHandle_t, cudnnTensorDescriptor_t,        \
    cudnnFilterDescriptor_t, cudnnConvolutionDescriptor_t, cudnnTensorDescriptor_t,                        \
    cudnnConvolutionFwdAlgo_t, size_t*)                                                                    \
  X(cudnnStatus_t, cudnnConvolutionForward, cudnnHandle_t, const void* /*alpha*/, cudnnTensorDescriptor_t, \
    const void*, cudnnFilterDescriptor_t, const void*, cudnnConvolutionDescriptor_t,                       \
    cudnnConvolutionFwdAlgo_t, void* /*workspace*/, size_t, const void* /*beta*/, cudnnTensorDescriptor_t, \
    void*)                                                                                                 \
  X(cudnnStatus_t, cudnnConvolutionBiasActivationForward, cudnnHandle_t, const void* /*alpha*/,            \
    cudnnTensorDescriptor_t, const void*, cudnnFilterDescriptor_t, const void*,                            \
    cudnnConvolutionDescriptor_t, cudnnConvolutionFwdAlgo_t, void* /*workspace*/, size_t,                  \
    const void* /*residual's factor*/, cudnnTensorDescriptor_t, const void* /*residual*/,                  \
    cudnnTensorDescriptor_t, const void* /*bias*/, cudnnActivationDescriptor_t, cudnnTensorDescriptor_t,   \
    void*)

// From cuDNN 8.6.
#define GRAPHRUN_OPTIONAL_CUDNN_CALLS(X) X(size_t, cudnnGetMaxDeviceVersion, void)

struct Cudnn {
#define GRAPHRUN_DECLARE(result, name, ...) result (*name)(__VA_ARGS__) = nullptr;
  GRAPHRUN_CUDNN_CALLS(GRAPHRUN_DECLARE)
  GRAPHRUN_OPTIONAL_CUDNN_CALLS(GRAPHRUN_DECLARE)
#undef GRAPHRUN_DECLARE

  CudnnFacts facts;
  std::string full_version;

  /// Fails with RunFailed.
  void check(cudnnStatus_t status, const char* call) const;
};

/// Loads the file and its parts in a child process, since an incomplete cuDNN aborts whoever calls it. Needs
/// no GPU. Fails with DeviceUnavailable, saying what is wrong.
CudnnFacts probe_cudnn(const LibraryFile& file);

/// Loads into this process what probe_cudnn has found sound.
Cudnn load_cudnn(const LibraryFile& file);

/// For the GPU whose context is current.
std::unique_ptr<ConvolutionLibrary> make_convolution_library(const Cudnn& cudnn);

}  // namespace graphrun::cuda
