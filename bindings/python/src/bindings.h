// graphrun._native holds only what must be quick or must touch the C API. graphrun/_native.pyi describes it.
#pragma once

#include <nanobind/nanobind.h>

namespace graphrun::python {

void bind_graph(nanobind::module_& module);
void bind_memory(nanobind::module_& module);
void bind_running(nanobind::module_& module);
void bind_training(nanobind::module_& module);

}  // namespace graphrun::python
