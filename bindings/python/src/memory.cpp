// Arrays by their addresses, for graphrun.onnxruntime, whose callers bind inputs and outputs that way.
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <mutex>
#include <string>

#include "arrays.h"
#include "bindings.h"

namespace graphrun::python {
namespace {

// NOLINTNEXTLINE(performance-no-int-to-ptr)
void* pointer_to(uintptr_t address) { return reinterpret_cast<void*>(address); }

graphrun_memory memory_kind(bool on_gpu) { return on_gpu ? GRAPHRUN_DEVICE : GRAPHRUN_HOST; }

/// What keeps the array alive, its address, dtype and shape, and the ordinal of its GPU or -1.
nb::tuple locate(const Array& array) {
  const graphrun_dtype dtype = dtype_of(array);
  if (dtype == kNoDType) throw Error(GRAPHRUN_INVALID_ARGUMENT, "graphrun does not have the array's dtype");
  const nb::capsule owner(new Array(array), [](void* kept) noexcept { delete static_cast<Array*>(kept); });
  const int kind = array.device_type();
  const bool on_gpu = kind == nb::device::cuda::value || kind == nb::device::cuda_managed::value;
  return nb::make_tuple(owner, reinterpret_cast<uintptr_t>(array.data()), dtype,
                        Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                        on_gpu ? array.device_id() : -1);
}

nb::object view(uintptr_t address, graphrun_dtype dtype, const Shape& shape, int gpu, nb::handle owner) {
  const graphrun_tensor tensor{nullptr,      dtype,        memory_kind(gpu >= 0),
                               shape.size(), shape.data(), pointer_to(address)};
  return gpu < 0 && dtype != GRAPHRUN_BF16 ? to_numpy(tensor, owner) : to_dlpack_provider(tensor, owner, gpu);
}

/// Runs a model whose one input is a vector of bytes, and is its output too.
class Copier {
 public:
  explicit Copier(const Model& model) : context_(model), input_name_(model.inputs().at(0).name) {
    context_.set_stream(nullptr);
  }

  void copy(uintptr_t source, bool from_gpu, uintptr_t destination, bool to_gpu, int64_t size) {
    const graphrun_tensor input{input_name_.c_str(), GRAPHRUN_U8, memory_kind(from_gpu), 1, &size,
                                pointer_to(source)};
    graphrun_output output{nullptr, memory_kind(to_gpu), pointer_to(destination), static_cast<size_t>(size)};
    const std::lock_guard lock(mutex_);
    check(graphrun_run(context_.get(), &input, 1, &output, 1));
    context_.synchronize();
  }

 private:
  std::mutex mutex_;
  Context context_;
  const std::string input_name_;
};

}  // namespace

void bind_memory(nb::module_& module) {
  using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
  module.def("dtype_size", graphrun_dtype_size).def("locate", locate).def("view", view);
  nb::class_<Copier>(module, "Copier")
      .def(nb::init<const Model&>(), WithoutGil())
      .def("copy", &Copier::copy, WithoutGil());
}

}  // namespace graphrun::python
