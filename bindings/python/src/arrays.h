// Between Python's arrays and graphrun's tensors, without copies.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <graphrun/graphrun.hpp>

namespace graphrun::python {

namespace nb = nanobind;

using Array = nb::ndarray<nb::ro, nb::c_contig>;

/// Stands for a dtype that graphrun does not have.
inline constexpr graphrun_dtype kNoDType = -1;

graphrun_dtype dtype_of(const Array& array);
bool is_aligned(const Array& array);

/// A view of a contiguous array in host memory, whose elements are taken to be of `dtype`.
Tensor view_of(const Array& array, graphrun_dtype dtype);

/// Objects that keep this memory for as long as Python holds them.
nb::capsule owner_of(graphrun_buffer* buffer);
nb::capsule owner_of(const Tensor& tensor);

/// `gpu` is the ordinal of the device that holds the result, or -1 for the host.
nb::object to_numpy(const graphrun_tensor& result, nb::handle owner);
nb::object to_dlpack_provider(const graphrun_tensor& result, nb::handle owner, int gpu);

}  // namespace graphrun::python
