// Models and contexts. A call with contiguous NumPy arrays never leaves this file; any other input, and any
// result that NumPy cannot hold, goes through a Python function.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "arrays.h"
#include "bindings.h"
#include "loading.h"

namespace graphrun::python {
namespace {

/// Past this many, a run waits for the GPU so that they can be freed.
constexpr size_t kMostCopiesInUse = 16;

/// The identity of the thread on which Python runs signal handlers.
unsigned long main_thread = 0;

[[noreturn]] void refuse(const std::string& message) { throw Error(GRAPHRUN_INVALID_ARGUMENT, message); }

[[noreturn]] void refuse_input(const char* name, const std::string& reason) {
  refuse("input '" + std::string(name) + "': " + reason);
}

/// The ordinal of the model's GPU, or -1.
int gpu_of(const Model& model) {
  const std::string device = model.device();
  return device.rfind("cuda:", 0) == 0 ? std::stoi(device.substr(5)) : -1;
}

class Caller {
 public:
  Caller(const Model& model, nb::callable prepare_input, nb::callable wrap_result)
      : context_(create_context(model)),
        gpu_(gpu_of(model)),
        prepare_input_(std::move(prepare_input)),
        wrap_result_(std::move(wrap_result)) {
    context_.set_cancel_callback(
        [](void* caller) { return int{static_cast<Caller*>(caller)->is_interrupted()}; }, this);
  }
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  nb::dict run(const nb::dict& inputs, nb::handle outputs, std::optional<uintptr_t> stream,
               std::optional<bool> on_device) {
    const Turn turn(*this);
    bool has_device_input = false;
    for (const auto [name, value] : inputs) {
      add_input(text_of(name), value, stream);
      has_device_input |= inputs_.back().memory == GRAPHRUN_DEVICE;
    }
    const bool stays_on_gpu = gpu_ >= 0 && on_device.value_or(has_device_input);
    request_outputs(outputs, stays_on_gpu);
    // Other libraries work on CUDA's default stream unless told otherwise, and so are ordered with this.
    const bool shares_memory = has_device_input || stays_on_gpu;
    const bool waits = !stays_on_gpu || !stream || copies_in_use_.size() > kMostCopiesInUse;
    call_interruptibly([&] {
      use_stream(stream || shares_memory ? reinterpret_cast<void*>(stream.value_or(0)) : GRAPHRUN_OWN_STREAM);
      check(graphrun_run(context_.get(), inputs_.data(), inputs_.size(), outputs_.data(), outputs_.size()));
      if (stays_on_gpu && waits) context_.synchronize();
    });
    if (waits) copies_in_use_.clear();
    return collect_results(stays_on_gpu, stream);
  }

  /// `types` gives each input's dtype, its least shape and its largest.
  void warm_up(const nb::dict& types, nb::handle outputs) {
    const Turn turn(*this);
    std::vector<Shape> shapes;
    shapes.reserve(2 * types.size());
    std::vector<graphrun_tensor> largest;
    bool is_range = false;
    for (const auto [name, type] : types) {
      const auto dtype = nb::cast<graphrun_dtype>(type[0]);
      const Shape& least = shapes.emplace_back(nb::cast<Shape>(type[1]));
      const Shape& most = shapes.emplace_back(nb::cast<Shape>(type[2]));
      inputs_.push_back({text_of(name), dtype, GRAPHRUN_HOST, least.size(), least.data()});
      largest.push_back({text_of(name), dtype, GRAPHRUN_HOST, most.size(), most.data()});
      is_range |= least != most;
    }
    request_outputs(outputs, false);
    call_interruptibly([&] {
      use_stream(GRAPHRUN_OWN_STREAM);
      check(is_range ? graphrun_warm_up_range(context_.get(), inputs_.data(), largest.data(), inputs_.size(),
                                              outputs_.data(), outputs_.size())
                     : graphrun_warm_up(context_.get(), inputs_.data(), inputs_.size(), outputs_.data(),
                                        outputs_.size()));
    });
  }

  void bind_usual_state() {
    in_turn([&] { context_.bind_state(); });
  }

  void bind_state(const std::string& input, const std::string& output) {
    in_turn([&] { context_.bind_state(input, output); });
  }

  Names state() const { return context_.state(); }

  void reset() {
    in_turn([&] { context_.reset(); });
  }

  void truncate(int64_t length) {
    in_turn([&] { context_.truncate(length); });
  }

  nb::object read_state(const std::string& input) {
    Tensor value;
    in_turn([&] { value = context_.read_state(input); });
    return to_python(value.get(nullptr), owner_of(value), false, std::nullopt);
  }

  void write_state(nb::handle input, nb::handle value) {
    const Turn turn(*this);
    add_input(text_of(input), value, std::nullopt);
    call_interruptibly([&] {
      if (inputs_[0].memory == GRAPHRUN_DEVICE) use_stream(nullptr);  // as a run would
      check(graphrun_write_state(context_.get(), inputs_.data()));
    });
  }

  void synchronize(uintptr_t stream) {
    const Turn turn(*this);
    const nb::gil_scoped_release no_gil;
    use_stream(reinterpret_cast<void*>(stream));
    context_.synchronize();
  }

  void trim() {
    in_turn([&] { context_.trim(); });
    copies_in_use_.clear();
  }

  void cancel() { context_.cancel(); }

 private:
  /// One call's exclusive use of the context, which the GIL makes race-free to take.
  struct Turn {
    explicit Turn(Caller& caller) : caller(caller) {
      if (caller.busy_) refuse("the context is in use by another call; each thread needs its own");
      caller.busy_ = true;
    }
    ~Turn() {
      caller.inputs_.clear();
      caller.outputs_.clear();
      caller.arrays_.clear();
      caller.names_.clear();
      caller.busy_ = false;
    }
    Caller& caller;
  };

  /// Calls `body` without the GIL. If a signal's handler raises meanwhile, as Ctrl-C's does, so does this.
  template <class Body>
  void call_interruptibly(const Body& body) {
    on_main_thread_ = PyThread_get_thread_ident() == main_thread;
    try {
      const nb::gil_scoped_release no_gil;
      body();
    } catch (const Error&) {
      if (!interruption_) throw;
    }
    if (interruption_) std::rethrow_exception(std::exchange(interruption_, nullptr));
  }

  template <class Body>
  void in_turn(const Body& body) {
    const Turn turn(*this);
    call_interruptibly(body);
  }

  bool is_interrupted() {
    if (!on_main_thread_) return false;  // no other thread runs handlers
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() == 0) return false;
    interruption_ = std::make_exception_ptr(nb::python_error());
    return true;
  }

  static Context create_context(const Model& model) {
    const nb::gil_scoped_release no_gil;
    return Context(model);
  }

  /// Valid for the whole turn, whatever other threads do to the collection that the name came from.
  const char* text_of(nb::handle name) {
    if (!nb::isinstance<nb::str>(name)) throw nb::type_error("the names of inputs and outputs must be str");
    const char* text = names_.emplace_back(nb::borrow<nb::str>(name)).c_str();
    if (text == nullptr) throw nb::python_error();
    return text;
  }

  void add_input(const char* name, nb::handle value, std::optional<uintptr_t> stream) {
    Array& array = arrays_.emplace_back();
    const bool is_plain =
        value.type().is(numpy_array_) && nb::try_cast(value, array, false) && is_aligned(array);
    graphrun_dtype dtype = is_plain ? dtype_of(array) : kNoDType;
    if (dtype == kNoDType) {
      const nb::object prepared = prepare_input_(name, value, stream);
      if (!nb::try_cast(prepared[0], array, false))
        refuse_input(name, "it is not contiguous in row-major order");
      dtype = prepared[1].is_none() ? dtype_of(array) : nb::cast<graphrun_dtype>(prepared[1]);
      if (dtype == kNoDType) refuse_input(name, "graphrun does not have its dtype");
      if (nb::cast<bool>(prepared[2])) copies_in_use_.push_back(array);
    }
    inputs_.push_back({name, dtype, memory_of(name, array), array.ndim(), array.shape_ptr(), array.data()});
  }

  graphrun_memory memory_of(const char* name, const Array& array) const {
    const int kind = array.device_type();
    if (kind == nb::device::cpu::value || kind == nb::device::cuda_host::value) return GRAPHRUN_HOST;
    if (kind != nb::device::cuda::value && kind != nb::device::cuda_managed::value) {
      refuse_input(name, "it is neither in host memory nor on a CUDA device");
    }
    if (array.device_id() != gpu_) {
      refuse_input(name, "it is on cuda:" + std::to_string(array.device_id()) + ", but the model is on " +
                             (gpu_ < 0 ? "the CPU" : "cuda:" + std::to_string(gpu_)));
    }
    return GRAPHRUN_DEVICE;
  }

  void request_outputs(nb::handle names, bool on_gpu) {
    const graphrun_memory memory = on_gpu ? GRAPHRUN_DEVICE : GRAPHRUN_HOST;
    if (names.is_none()) {
      while (const char* name = graphrun_context_output(context_.get(), outputs_.size()))
        outputs_.push_back({name, memory});
    } else if (nb::isinstance<nb::str>(names)) {
      outputs_.push_back({text_of(names), memory});
    } else {
      for (const nb::handle name : names) outputs_.push_back({text_of(name), memory});
    }
  }

  void use_stream(void* stream) {
    if (stream == stream_) return;
    context_.set_stream(stream);
    stream_ = stream;
  }

  nb::dict collect_results(bool on_gpu, std::optional<uintptr_t> stream) {
    nb::dict results;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const graphrun_tensor& result = outputs_[i].result;
      graphrun_buffer* buffer = nullptr;
      check(graphrun_keep_output(context_.get(), i, &buffer));
      results[result.name] = to_python(result, owner_of(buffer), on_gpu, stream);
    }
    return results;
  }

  nb::object to_python(const graphrun_tensor& result, nb::handle owner, bool on_gpu,
                       std::optional<uintptr_t> stream) const {
    if (!on_gpu && result.dtype != GRAPHRUN_BF16) return to_numpy(result, owner);
    return wrap_result_(to_dlpack_provider(result, owner, on_gpu ? gpu_ : -1), result.dtype,
                        Shape(result.shape, result.shape + result.rank), on_gpu ? stream : std::nullopt);
  }

  // Contiguous copies of inputs, which a run that is queued on the caller's stream may yet read. Before the
  // context, which waits for that run when it is destroyed.
  std::vector<Array> copies_in_use_;

  Context context_;
  const int gpu_;
  const nb::callable prepare_input_;
  const nb::callable wrap_result_;
  const nb::object numpy_array_ = nb::module_::import_("numpy").attr("ndarray");
  void* stream_ = GRAPHRUN_OWN_STREAM;
  bool busy_ = false;
  bool on_main_thread_ = false;
  std::exception_ptr interruption_;

  // The call in progress. They are members so that their storage is used again.
  std::vector<graphrun_tensor> inputs_;
  std::vector<graphrun_output> outputs_;
  std::vector<Array> arrays_;
  std::vector<nb::str> names_;
};

Model load_file(const nb::bytes& path, const Settings& settings) {
  const std::string name = path_from(path);
  const nb::gil_scoped_release no_gil;
  return Model(name, settings.options());
}

Model load_bytes(const FileContents& bytes, const Settings& settings) {
  const nb::gil_scoped_release no_gil;
  return Model(bytes.data(), bytes.size(), settings.options());
}

Model load_graph(Graph& graph, const Settings& settings) {
  const nb::gil_scoped_release no_gil;
  return Model(graph, settings.options());
}

}  // namespace

void bind_running(nb::module_& module) {
  main_thread =
      nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("after_in_child") = nb::cpp_function([] { main_thread = PyThread_get_thread_ident(); }));
  nb::class_<Settings>(module, "Settings")
      .def(nb::init<std::string, graphrun_precision, int32_t, int64_t, bool, bool, bool, uint64_t, bool,
                    bool>());
  nb::class_<Model>(module, "Model")
      .def("inputs", describe_inputs<Model>)
      .def("outputs", &Model::outputs)
      .def("labels", &Model::labels)
      .def("metadata", &Model::metadata)
      .def("device", &Model::device)
      .def("device_description", &Model::device_description);
  module.def("load_file", load_file).def("load_bytes", load_bytes).def("load_graph", load_graph);
  nb::class_<Caller>(module, "Caller")
      .def(nb::init<const Model&, nb::callable, nb::callable>())
      .def("run", &Caller::run, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("warm_up", &Caller::warm_up, nb::arg(), nb::arg().none())
      .def("bind_usual_state", &Caller::bind_usual_state)
      .def("bind_state", &Caller::bind_state)
      .def("state", &Caller::state)
      .def("reset", &Caller::reset)
      .def("truncate", &Caller::truncate)
      .def("read_state", &Caller::read_state)
      .def("write_state", &Caller::write_state)
      .def("synchronize", &Caller::synchronize)
      .def("trim", &Caller::trim)
      .def("cancel", &Caller::cancel);
}

}  // namespace graphrun::python
