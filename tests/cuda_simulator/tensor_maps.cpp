// The simulated driver's tensor maps, with the limits that NVIDIA documents.
#include <algorithm>
#include <cstring>

#include "mock.h"
#include "runtime/cuda/platform/driver.h"
#include "tensor_map.h"

using namespace graphrun::cuda;

namespace {

CUresult encode(CUtensorMap* encoded, graphrun::simulator::TensorMap map, cuuint32_t rank,
                const cuuint64_t* extents, const cuuint64_t* strides) {
  const auto is_stride = [](cuuint64_t bytes) { return bytes % 16 == 0 && bytes < 1ul << 40; };
  if (rank < 2 || rank > 5 || reinterpret_cast<size_t>(map.address) % 16 != 0 || map.rows > 256 ||
      std::count(extents, extents + rank, 0) > 0 || !std::all_of(strides, strides + rank - 1, is_stride))
    return CUDA_ERROR_INVALID_VALUE;
  std::copy_n(extents, rank, map.extents);
  std::copy_n(strides, rank - 1, map.strides);
  std::memcpy(encoded->opaque, &map, sizeof map);
  return CUDA_SUCCESS;
}

}  // namespace

MOCK_API CUresult cuTensorMapEncodeTiled(CUtensorMap* encoded, CUtensorMapDataType, cuuint32_t rank,
                                         void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                                         const cuuint32_t* box, const cuuint32_t*, CUtensorMapInterleave,
                                         CUtensorMapSwizzle, CUtensorMapL2promotion,
                                         CUtensorMapFloatOOBfill) {
  return encode(encoded, {.address = static_cast<const char*>(address), .rows = box[1]}, rank, extents,
                strides);
}

MOCK_API CUresult cuTensorMapEncodeIm2col(CUtensorMap* encoded, CUtensorMapDataType, cuuint32_t rank,
                                          void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                                          const int* lower, const int* upper, cuuint32_t, cuuint32_t pixels,
                                          const cuuint32_t* steps, CUtensorMapInterleave, CUtensorMapSwizzle,
                                          CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  if (rank < 3 || rank > 5) return CUDA_ERROR_INVALID_VALUE;
  graphrun::simulator::TensorMap map{.address = static_cast<const char*>(address), .rows = pixels};
  const int limit = rank == 3 ? 32768 : rank == 4 ? 128 : 16;
  for (cuuint32_t i = 0; i + 2 < rank; ++i) {
    if (std::min(lower[i], upper[i]) < -limit || std::max(lower[i], upper[i]) >= limit || steps[i + 1] > 8)
      return CUDA_ERROR_INVALID_VALUE;
    map.lower[i] = lower[i];
    map.upper[i] = upper[i];
    map.steps[i] = steps[i + 1];
  }
  return encode(encoded, map, rank, extents, strides);
}
