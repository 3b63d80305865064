#include "arrays.h"

#include <algorithm>
#include <cstdint>
#include <iterator>

namespace graphrun::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr nb::dlpack::dtype dlpack_dtype(Code code, uint8_t bits) {
  return {static_cast<uint8_t>(code), bits, 1};
}

// In the order of graphrun_dtype.
constexpr nb::dlpack::dtype kDLPackDTypes[] = {
    dlpack_dtype(Code::Bool, 8),   dlpack_dtype(Code::Int, 8),     dlpack_dtype(Code::Int, 16),
    dlpack_dtype(Code::Int, 32),   dlpack_dtype(Code::Int, 64),    dlpack_dtype(Code::UInt, 8),
    dlpack_dtype(Code::UInt, 16),  dlpack_dtype(Code::UInt, 32),   dlpack_dtype(Code::UInt, 64),
    dlpack_dtype(Code::Float, 16), dlpack_dtype(Code::Bfloat, 16), dlpack_dtype(Code::Float, 32),
    dlpack_dtype(Code::Float, 64)};

template <class Framework>
nb::object export_result(const graphrun_tensor& result, nb::handle owner, int gpu) {
  static_assert(sizeof(size_t) == sizeof(int64_t));
  const int device = gpu < 0 ? nb::device::cpu::value : nb::device::cuda::value;
  return nb::cast(nb::ndarray<Framework>(const_cast<void*>(result.data), result.rank,
                                         reinterpret_cast<const size_t*>(result.shape), owner, nullptr,
                                         kDLPackDTypes[result.dtype], device, std::max(gpu, 0)));
}

}  // namespace

graphrun_dtype dtype_of(const Array& array) {
  const auto* found = std::find(std::begin(kDLPackDTypes), std::end(kDLPackDTypes), array.dtype());
  return found == std::end(kDLPackDTypes) ? kNoDType : static_cast<graphrun_dtype>(found - kDLPackDTypes);
}

bool is_aligned(const Array& array) {
  return reinterpret_cast<uintptr_t>(array.data()) % std::max<size_t>(array.itemsize(), 1) == 0;
}

Tensor view_of(const Array& array, graphrun_dtype dtype) {
  if (array.device_type() != nb::device::cpu::value || array.itemsize() != graphrun_dtype_size(dtype)) {
    throw Error(GRAPHRUN_INVALID_ARGUMENT,
                "expected an array in host memory, with elements of its dtype's size");
  }
  return {dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), array.data()};
}

nb::capsule owner_of(graphrun_buffer* buffer) {
  return {buffer, [](void* kept) noexcept { graphrun_buffer_release(static_cast<graphrun_buffer*>(kept)); }};
}

nb::capsule owner_of(const Tensor& tensor) {
  return {new Tensor(tensor), [](void* kept) noexcept { delete static_cast<Tensor*>(kept); }};
}

nb::object to_numpy(const graphrun_tensor& result, nb::handle owner) {
  return export_result<nb::numpy>(result, owner, -1);
}

nb::object to_dlpack_provider(const graphrun_tensor& result, nb::handle owner, int gpu) {
  return export_result<nb::array_api>(result, owner, gpu);
}

}  // namespace graphrun::python
