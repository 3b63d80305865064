#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <graphrun/graphrun.hpp>
#include <vector>

#include "bindings.h"

extern "C" int graphrun_private_main(int argc, const char* const* argv);

namespace graphrun::python {
namespace {

namespace nb = nanobind;

void translate_error(const std::exception_ptr& exception, void*) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("graphrun._errors").attr("Error");
    PyErr_SetObject(type.ptr(), type(error.what(), error.kind()).ptr());
  }
}

// The library calls this with a lock held, so every call into the library that may log must let go of the
// GIL.
void forward_log(void*, graphrun_log_level level, const char* message) {
  const nb::gil_scoped_acquire gil;
  try {
    nb::module_::import_("graphrun._log").attr("emit")(level, nb::bytes(message));
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("graphrun's log");
  }
}

int run_command(const std::vector<nb::bytes>& words) {
  std::vector<const char*> argv;
  for (const nb::bytes& word : words) argv.push_back(word.c_str());
  const nb::gil_scoped_release no_gil;
  return graphrun_private_main(static_cast<int>(argv.size()), argv.data());
}

}  // namespace
}  // namespace graphrun::python

NB_MODULE(_native, module) {
  using namespace graphrun::python;
  using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
  nb::set_leak_warnings(false);  // a model that is still alive at exit is no reason to print
  nb::register_exception_translator(translate_error);
  module.def("version", graphrun_version);
  module.def("run_command", run_command);
  module.def(
      "start_log", [](graphrun_log_level least) { graphrun_set_log_callback(forward_log, nullptr, least); },
      WithoutGil());
  module.def("stop_log", [] { graphrun_set_log_callback(nullptr, nullptr, 0); }, WithoutGil());
  bind_graph(module);
  bind_running(module);
  bind_memory(module);
  bind_training(module);
}
