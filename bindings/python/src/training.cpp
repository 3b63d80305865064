#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <graphrun/training.hpp>
#include <string>
#include <tuple>
#include <vector>

#include "bindings.h"
#include "loading.h"

namespace graphrun::python {
namespace {

using Batch = std::vector<std::tuple<std::string, Array, graphrun_dtype>>;

template <double (Trainer::*kLossOf)(const Tensors&)>
double loss_of(Trainer& trainer, const Batch& batch) {
  Tensors tensors;
  for (const auto& [name, array, dtype] : batch) tensors.emplace(name, view_of(array, dtype));
  const nb::gil_scoped_release no_gil;
  return (trainer.*kLossOf)(tensors);
}

Trainer trainer_from_file(const nb::bytes& path, const Settings& settings) {
  const std::string name = path_from(path);
  const nb::gil_scoped_release no_gil;
  return Trainer(name, settings.options());
}

Trainer trainer_from_bytes(const FileContents& bytes, const Settings& settings) {
  const nb::gil_scoped_release no_gil;
  return Trainer(bytes.data(), bytes.size(), settings.options());
}

void save_trainer(Trainer& trainer, const nb::bytes& path) {
  const std::string name = path_from(path);
  const nb::gil_scoped_release no_gil;
  trainer.save(name);
}

}  // namespace

void bind_training(nb::module_& module) {
  nb::class_<Trainer>(module, "Trainer")
      .def_static("from_file", trainer_from_file)
      .def_static("from_bytes", trainer_from_bytes)
      .def("inputs", describe_inputs<Trainer>)
      .def("device", &Trainer::device)
      .def("device_description", &Trainer::device_description)
      .def("iterations", &Trainer::iterations)
      .def("epochs", &Trainer::epochs)
      .def("fit", loss_of<&Trainer::fit>)
      .def("score", loss_of<&Trainer::score>)
      .def("end_epoch", &Trainer::end_epoch)
      .def("save", save_trainer);
}

}  // namespace graphrun::python
