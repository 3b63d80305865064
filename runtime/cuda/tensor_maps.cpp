#include "runtime/cuda/tensor_maps.h"

#include <algorithm>
#include <array>

namespace graphrun::cuda {
namespace {

constexpr size_t kMostAxes = 5;
constexpr cuuint32_t kPanelColumns = 64;

template <class T>
std::array<T, kMostAxes> array_of(const Integers& numbers, size_t first = 0) {
  std::array<T, kMostAxes> array;
  array.fill(1);
  std::ranges::transform(numbers, array.begin() + first, [](int64_t n) { return static_cast<T>(n); });
  return array;
}

}  // namespace

CUtensorMap encode(const Driver& driver, const codegen::cuda::TensorMap& map, CUdeviceptr address,
                   int64_t batch) {
  const auto rank = static_cast<cuuint32_t>(map.extents.size());
  auto extents = array_of<cuuint64_t>(map.extents);
  if (map.is_batched) extents[rank - 1] = batch;
  const auto strides = array_of<cuuint64_t>(map.strides);
  void* const start = reinterpret_cast<void*>(address);
  CUtensorMap encoded{};
  if (map.windows) {
    driver.cuTensorMapEncodeIm2col(
        &encoded, CU_TENSOR_MAP_DATA_TYPE_UINT16, rank, start, extents.data(), strides.data(),
        array_of<int>(map.windows->lower).data(), array_of<int>(map.windows->upper).data(), kPanelColumns,
        map.rows, array_of<cuuint32_t>(map.windows->strides, 1).data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
        CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  } else {
    driver.cuTensorMapEncodeTiled(&encoded, CU_TENSOR_MAP_DATA_TYPE_UINT16, rank, start, extents.data(),
                                  strides.data(), array_of<cuuint32_t>({kPanelColumns, map.rows}).data(),
                                  array_of<cuuint32_t>({}).data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                  CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                  CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  return encoded;
}

}  // namespace graphrun::cuda
