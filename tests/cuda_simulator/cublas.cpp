// A libcublasLt of plain loops over column-major matrices. It also serves as a libcublas that tells its
// version.
#include "runtime/cuda/platform/cublas.h"

#include <cmath>
#include <cstdio>
#include <cstring>

#include "library_mock.h"

using namespace graphrun;
using namespace graphrun::cuda;
using namespace graphrun::simulator;

struct graphrun::cuda::cublasLtMatmulPreferenceOpaque_t {};

struct graphrun::cuda::cublasLtMatmulDescOpaque_t {
  DType scale_type;
  int32_t transpose_a = CUBLAS_OP_N;
  int32_t transpose_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct graphrun::cuda::cublasLtMatrixLayoutOpaque_t {
  DType dtype;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t batch_stride = 0;

  int64_t index(int64_t matrix, int64_t row, int64_t column, bool transposed = false) const {
    return matrix * batch_stride + (transposed ? column + row * leading : row + column * leading);
  }
};

namespace {

constexpr int kAlgorithms = 3;
constexpr size_t kWorkspacePerAlgorithm = 1000;

DType to_dtype(cudaDataType type) {
  return type == CUDA_R_16F    ? DType::F16
         : type == CUDA_R_16BF ? DType::BF16
         : type == CUDA_R_32F  ? DType::F32
                               : DType::F64;
}

template <class T>
cublasStatus_t assign(T& field, const void* value, size_t size) {
  if (size != sizeof field) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&field, value, size);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t create(T** result, T value) {
  *result = new T(value);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t destroy(T* object) {
  delete object;
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

MOCK_API cublasStatus_t cublasLtGetProperty(libraryPropertyType which, int* value) {
  int version[3] = {};
  std::sscanf(text_setting("version", "99.0.0").c_str(), "%d.%d.%d", &version[0], &version[1], &version[2]);
  *value = version[which];
  return CUBLAS_STATUS_SUCCESS;
}

MOCK_API cublasStatus_t cublasGetProperty(libraryPropertyType which, int* value) {
  return cublasLtGetProperty(which, value);
}
MOCK_API cublasStatus_t cublasLtCreate(cublasLtHandle_t*) {
  return static_cast<cublasStatus_t>(setting("create_status", 0));
}

MOCK_API cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t,
                                                 cudaDataType scale) {
  return create(operation, {to_dtype(scale)});
}

MOCK_API cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                                       cublasLtMatmulDescAttributes_t attribute,
                                                       const void* value, size_t size) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return assign(operation->transpose_a, value, size);
    case CUBLASLT_MATMUL_DESC_TRANSB: return assign(operation->transpose_b, value, size);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(operation->epilogue, value, size);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(operation->bias, value, size);
  }
  return CUBLAS_STATUS_INVALID_VALUE;
}

MOCK_API cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                                   uint64_t rows, uint64_t columns, int64_t leading) {
  if (leading < int64_t(rows)) return CUBLAS_STATUS_INVALID_VALUE;
  return create(layout, {to_dtype(type), int64_t(rows), int64_t(columns), leading});
}

MOCK_API cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                         cublasLtMatrixLayoutAttribute_t attribute,
                                                         const void* value, size_t size) {
  return attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT ? assign(layout->batch, value, size)
                                                         : assign(layout->batch_stride, value, size);
}

MOCK_API cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, {});
}

MOCK_API cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t,
                                                             cublasLtMatmulPreferenceAttributes_t attribute,
                                                             const void*, size_t size) {
  return size == (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? 8 : 4)
             ? CUBLAS_STATUS_SUCCESS
             : CUBLAS_STATUS_INVALID_VALUE;
}

MOCK_API cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy(operation);
}
MOCK_API cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy(layout); }
MOCK_API cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy(preference);
}

MOCK_API cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation,
                                                       cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                                       cublasLtMatrixLayout_t, cublasLtMatrixLayout_t d,
                                                       cublasLtMatmulPreference_t, int room,
                                                       cublasLtMatmulHeuristicResult_t* results, int* count) {
  const auto [m, k] =
      operation->transpose_a ? std::pair(a->columns, a->rows) : std::pair(a->rows, a->columns);
  const auto expected_b = operation->transpose_b ? std::pair(d->columns, k) : std::pair(k, d->columns);
  if (m != d->rows || std::pair(b->rows, b->columns) != expected_b || a->batch != d->batch ||
      b->batch != d->batch) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  *count = std::min(room, kAlgorithms);
  for (int rank = 0; rank < *count; ++rank) results[rank] = {.workspaceSize = rank * kWorkspacePerAlgorithm};
  return CUBLAS_STATUS_SUCCESS;
}

MOCK_API cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                                cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                                cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                                const cublasLtMatmulAlgo_t*,
                                                cublasLtMatmulHeuristicResult_t* result) {
  result->state = CUBLAS_STATUS_SUCCESS;
  return CUBLAS_STATUS_SUCCESS;
}

MOCK_API cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t described,
                                       const void* alpha_address, const void* a_data,
                                       cublasLtMatrixLayout_t a_layout, const void* b_data,
                                       cublasLtMatrixLayout_t b_layout, const void* beta_address,
                                       const void* c_data, cublasLtMatrixLayout_t c_layout, void* d_data,
                                       cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t*,
                                       void* workspace, size_t workspace_size, CUstream stream) {
  const double alpha = load(described->scale_type, alpha_address, 0);
  const double beta = load(described->scale_type, beta_address, 0);
  const auto multiply = [=, operation = *described, a = *a_layout, b = *b_layout, c = *c_layout,
                         d = *d_layout] {
    if (workspace_size != 0) std::memset(workspace, 0xff, workspace_size);
    for (int64_t matrix = 0; matrix < d.batch; ++matrix) {
      for (int64_t column = 0; column < d.columns; ++column) {
        for (int64_t row = 0; row < d.rows; ++row) {
          double sum = 0;
          for (int64_t k = 0; k < (operation.transpose_a ? a.rows : a.columns); ++k) {
            sum += load(a.dtype, a_data, a.index(matrix, row, k, operation.transpose_a)) *
                   load(b.dtype, b_data, b.index(matrix, k, column, operation.transpose_b));
          }
          sum *= alpha;
          if (beta != 0) sum += beta * load(c.dtype, c_data, c.index(matrix, row, column));
          if (operation.epilogue & CUBLASLT_EPILOGUE_BIAS) sum += load(d.dtype, operation.bias, row);
          if (operation.epilogue & CUBLASLT_EPILOGUE_RELU) sum = relu(sum);
          if (operation.epilogue & CUBLASLT_EPILOGUE_GELU)
            sum *= (1 + std::tanh(0.7978845608 * (sum + 0.044715 * sum * sum * sum))) / 2;
          store(d.dtype, d_data, d.index(matrix, row, column), sum);
        }
      }
    }
  };
  return enqueue(stream, multiply) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
