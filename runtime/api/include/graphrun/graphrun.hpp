// graphrun for C++17 and later: ownership and exceptions over the C API, whose header gives the contracts.
//
//   graphrun::Model model("model.fb");
//   graphrun::Context context(model);
//   graphrun::Tensors results = context.run({{"x", graphrun::Tensor::view(values.data(), {1, 784})}});
#ifndef GRAPHRUN_GRAPHRUN_HPP
#define GRAPHRUN_GRAPHRUN_HPP

#include <graphrun/graphrun.h>

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace graphrun {
inline namespace v0 {

using Shape = std::vector<int64_t>;
using Names = std::vector<std::string>;

class Error : public std::runtime_error {
 public:
  Error(graphrun_error_kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  graphrun_error_kind kind() const { return kind_; }

 private:
  graphrun_error_kind kind_;
};

/// Releases a status of the C API, and throws it as an Error unless it is success.
inline void check(graphrun_status* status) {
  const std::unique_ptr<graphrun_status, void (*)(graphrun_status*)> owner(status, graphrun_status_release);
  if (status != nullptr) throw Error(graphrun_status_kind(status), graphrun_status_message(status));
}

template <class T>
constexpr graphrun_dtype dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "not an element type");
  if (std::is_same_v<T, bool>) return GRAPHRUN_BOOL;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? GRAPHRUN_F32 : GRAPHRUN_F64;
  return (std::is_signed_v<T> ? GRAPHRUN_I8 : GRAPHRUN_U8) + __builtin_ctz(sizeof(T));
}

/// A dense row-major array. Copies share their elements.
struct Tensor {
  graphrun_dtype dtype = GRAPHRUN_F32;
  Shape shape;
  const void* data = nullptr;
  graphrun_memory memory = GRAPHRUN_HOST;
  std::shared_ptr<const void> owner = nullptr;  // keeps `data` alive; null for a view

  template <class T>
  static Tensor view(const T* data, Shape shape, graphrun_memory memory = GRAPHRUN_HOST) {
    return {dtype_of<T>(), std::move(shape), data, memory};
  }

  template <class T>
  static Tensor of(Shape shape, std::vector<T> values) {
    const auto owner = std::make_shared<const std::vector<T>>(std::move(values));
    Tensor tensor{dtype_of<T>(), std::move(shape), owner->data(), GRAPHRUN_HOST, owner};
    if (tensor.size() != owner->size())
      throw Error(GRAPHRUN_INVALID_ARGUMENT, "values do not fill the shape");
    return tensor;
  }

  size_t size() const {
    size_t count = 1;
    for (const int64_t dim : shape) count *= static_cast<size_t>(dim);
    return count;
  }

  size_t byte_size() const { return size() * graphrun_dtype_size(dtype); }

  /// A copy of the elements, which must be of this type and in host memory.
  template <class T>
  std::vector<T> to_vector() const {
    if (dtype != dtype_of<T>() || memory != GRAPHRUN_HOST) {
      throw Error(GRAPHRUN_INVALID_ARGUMENT, "the tensor has another dtype, or is not in host memory");
    }
    return std::vector<T>(static_cast<const T*>(data), static_cast<const T*>(data) + size());
  }

  graphrun_tensor get(const char* name) const {
    return {name, dtype, memory, shape.size(), shape.data(), data};
  }
};

using Tensors = std::map<std::string, Tensor>;

/// graphrun_options with its defaults.
struct Options : graphrun_options {
  Options() : graphrun_options() { size = sizeof(graphrun_options); }
};

// ---- Building graphs
//
//   graphrun::Graph g;
//   graphrun::Var x = g.placeholder("x", GRAPHRUN_F32, {{GRAPHRUN_UNKNOWN_DIM, 784}});
//   g.output("y", g.op("softmax", {matmul(x, g.variable("w", weights)) * 0.5}, {{"axis", -1}}));
//   g.save("model.fb");

class Graph;

/// A value of a Graph, which must outlive it. Var{} stands for an optional input that is left out.
struct Var {
  Graph* graph = nullptr;
  graphrun_value id = GRAPHRUN_NO_VALUE;
};

using Vars = std::vector<Var>;

/// A named setting of an op.
class Attribute {
 public:
  template <class T, class = std::enable_if_t<std::is_integral_v<T>>>
  Attribute(std::string name, T value) : Attribute(std::move(name), Shape{static_cast<int64_t>(value)}) {
    kind_ = GRAPHRUN_ATTRIBUTE_INTEGER;
  }
  Attribute(std::string name, double value) : Attribute(std::move(name), std::vector<double>{value}) {
    kind_ = GRAPHRUN_ATTRIBUTE_REAL;
  }
  Attribute(std::string name, std::string value) : Attribute(std::move(name), Names{std::move(value)}) {
    kind_ = GRAPHRUN_ATTRIBUTE_TEXT;
  }
  Attribute(std::string name, std::vector<int64_t> values) : name_(std::move(name)) {
    hold(GRAPHRUN_ATTRIBUTE_INTEGERS, std::move(values));
  }
  Attribute(std::string name, std::vector<double> values) : name_(std::move(name)) {
    hold(GRAPHRUN_ATTRIBUTE_REALS, std::move(values));
  }
  Attribute(std::string name, Names values) : name_(std::move(name)) {
    std::vector<const char*> texts;
    for (const std::string& text : keep(std::move(values))) texts.push_back(text.c_str());
    hold(GRAPHRUN_ATTRIBUTE_TEXTS, std::move(texts));
  }
  Attribute(std::string name, Tensor value) : name_(std::move(name)) {
    hold(GRAPHRUN_ATTRIBUTE_TENSOR, std::vector<graphrun_tensor>{keep(std::move(value)).get(nullptr)});
  }

  graphrun_attribute get() const { return {name_.c_str(), kind_, items_, count_}; }

 private:
  template <class T>
  const T& keep(T value) {
    return *static_cast<const T*>(storage_.emplace_back(std::make_shared<const T>(std::move(value))).get());
  }

  template <class T>
  void hold(graphrun_attribute_kind kind, std::vector<T> items) {
    kind_ = kind;
    count_ = items.size();
    items_ = keep(std::move(items)).data();
  }

  std::string name_;
  graphrun_attribute_kind kind_ = GRAPHRUN_ATTRIBUTE_INTEGER;
  const void* items_ = nullptr;
  size_t count_ = 0;
  std::vector<std::shared_ptr<const void>> storage_;  // what `items_` points to, directly or not
};

using Attributes = std::vector<Attribute>;

class Graph {
 public:
  Graph() { check(graphrun_graph_create(&handle_)); }
  ~Graph() { graphrun_graph_release(handle_); }
  Graph(const Graph&) = delete;  // each Var points here
  Graph& operator=(const Graph&) = delete;

  /// Without a shape, the rank is unknown.
  Var placeholder(const std::string& name, graphrun_dtype dtype, const std::optional<Shape>& shape = {}) {
    Var value{this};
    const int32_t rank = shape ? static_cast<int32_t>(shape->size()) : GRAPHRUN_UNKNOWN_RANK;
    const int64_t* dims = shape ? shape->data() : nullptr;
    check(graphrun_graph_placeholder(handle_, name.c_str(), dtype, rank, dims, &value.id));
    return value;
  }

  Var variable(const std::string& name, const Tensor& data) {
    Var value{this};
    const graphrun_tensor tensor = data.get(name.c_str());
    check(graphrun_graph_constant(handle_, &tensor, &value.id));
    return value;
  }

  Var constant(const Tensor& data) { return variable("", data); }

  /// An i64 vector, as ops take axes and shapes.
  Var integers(const std::vector<int64_t>& values) {
    return constant(Tensor::view(values.data(), {static_cast<int64_t>(values.size())}));
  }

  /// A scalar with the dtype that `like` turns out to have.
  Var scalar_like(Var like, double value) { return op("scalar_like", {like}, {{"value", value}}); }

  Var op(const std::string& op, const Vars& inputs, const Attributes& attributes = {}) {
    return op_with_outputs(op, 1, inputs, attributes)[0];
  }

  Vars op_with_outputs(const std::string& op, size_t count, const Vars& inputs,
                       const Attributes& attributes = {}) {
    const std::vector<graphrun_value> ids = ids_of(inputs);
    std::vector<graphrun_attribute> settings;
    for (const Attribute& attribute : attributes) settings.push_back(attribute.get());
    std::vector<graphrun_value> outputs(count);
    check(graphrun_graph_op(handle_, op.c_str(), {ids.data(), ids.size()}, settings.data(), settings.size(),
                            outputs.data(), count));
    return vars_of({outputs.data(), count});
  }

  /// The callbacks add the nodes of a region, and may use any Var made before it.
  Vars if_else(Var condition, const std::function<Vars()>& then_branch,
               const std::function<Vars()>& else_branch) {
    return control_flow("if", {condition},
                        [&](int region, const Vars&) { return region == 0 ? then_branch() : else_branch(); });
  }

  Vars while_loop(const Vars& initial, const std::function<Var(const Vars&)>& condition,
                  const std::function<Vars(const Vars&)>& body) {
    return control_flow("while", initial, [&](int region, const Vars& state) {
      return region == 0 ? Vars{condition(state)} : body(state);
    });
  }

  /// Both let runs ask for the value; output() also makes it a default output.
  void name(const std::string& name, Var value) {
    check(graphrun_graph_name(handle_, name.c_str(), ids_of({value})[0], 0));
  }
  void output(const std::string& name, Var value) {
    check(graphrun_graph_name(handle_, name.c_str(), ids_of({value})[0], 1));
  }

  void save(const std::string& path) { check(graphrun_graph_save(handle_, path.c_str())); }

  graphrun_graph* get() { return handle_; }

 private:
  std::vector<graphrun_value> ids_of(const Vars& values) const {
    std::vector<graphrun_value> ids;
    for (const Var value : values) {
      if (value.graph && value.graph != this)
        throw Error(GRAPHRUN_INVALID_ARGUMENT, "a value of another graph");
      ids.push_back(value.id);
    }
    return ids;
  }

  Vars vars_of(graphrun_values ids) {
    Vars values;
    for (size_t i = 0; i < ids.count; ++i) values.push_back({this, ids.values[i]});
    return values;
  }

  // An exception from `build` is carried around the library, never through it.
  Vars control_flow(const char* op, const Vars& inputs, const std::function<Vars(int, const Vars&)>& build) {
    std::exception_ptr failure;
    std::vector<graphrun_value> region_results;
    auto add_region = [&](int region, graphrun_values parameters, graphrun_values* results) {
      try {
        region_results = ids_of(build(region, vars_of(parameters)));
        *results = {region_results.data(), region_results.size()};
      } catch (...) {
        failure = std::current_exception();
      }
      return failure ? 1 : 0;
    };
    const graphrun_region_callback callback = [](void* user, auto... arguments) {
      return (*static_cast<decltype(add_region)*>(user))(arguments...);
    };
    const std::vector<graphrun_value> ids = ids_of(inputs);
    graphrun_values outputs{};
    graphrun_status* status =
        graphrun_graph_control_flow(handle_, op, {ids.data(), ids.size()}, callback, &add_region, &outputs);
    if (failure) {
      graphrun_status_release(status);
      std::rethrow_exception(failure);
    }
    check(status);
    return vars_of(outputs);
  }

  graphrun_graph* handle_ = nullptr;
};

inline Graph& graph_of(Var value) {
  if (value.graph == nullptr) throw Error(GRAPHRUN_INVALID_ARGUMENT, "a required operand is missing");
  return *value.graph;
}

#define GRAPHRUN_OPERATOR(symbol, name)                                                          \
  inline Var operator symbol(Var a, Var b) { return graph_of(a).op(name, {a, b}); }              \
  inline Var operator symbol(Var a, double b) { return a symbol graph_of(a).scalar_like(a, b); } \
  inline Var operator symbol(double a, Var b) { return graph_of(b).scalar_like(b, a) symbol b; }
GRAPHRUN_OPERATOR(+, "add")
GRAPHRUN_OPERATOR(-, "sub")
GRAPHRUN_OPERATOR(*, "mul")
GRAPHRUN_OPERATOR(/, "div")
#undef GRAPHRUN_OPERATOR

inline Var operator-(Var x) { return graph_of(x).op("neg", {x}); }
inline Var matmul(Var a, Var b) { return graph_of(a).op("matmul", {a, b}); }

// ---- Running

/// Threads share a model, and so do its copies.
class Model {
 public:
  explicit Model(const std::string& path, const Options& options = {}) {
    adopt([&](graphrun_model** model) { return graphrun_load(path.c_str(), &options, model); });
  }
  Model(const void* bytes, size_t size, const Options& options = {}) {
    adopt([&](graphrun_model** model) { return graphrun_load_bytes(bytes, size, &options, model); });
  }
  explicit Model(Graph& graph, const Options& options = {}) {
    adopt([&](graphrun_model** model) { return graphrun_load_graph(graph.get(), &options, model); });
  }

  /// Their pointers are valid while the model lives.
  std::vector<graphrun_input_info> inputs() const {
    std::vector<graphrun_input_info> inputs;
    while (const auto* input = graphrun_model_input(get(), inputs.size())) inputs.push_back(*input);
    return inputs;
  }

  Names outputs() const {
    Names names;
    while (const char* name = graphrun_model_output(get(), names.size())) names.emplace_back(name);
    return names;
  }

  /// The class names that go with a default output, if it has any.
  Names labels(const std::string& output) const {
    Names names;
    while (const char* name = graphrun_model_label(get(), output.c_str(), names.size()))
      names.emplace_back(name);
    return names;
  }

  std::string metadata() const { return graphrun_model_metadata(get()); }
  std::string device() const { return graphrun_model_device(get()); }
  std::string device_description() const { return graphrun_model_device_description(get()); }
  const graphrun_model* get() const { return handle_.get(); }

 private:
  template <class Load>
  void adopt(Load load) {
    graphrun_model* model = nullptr;
    check(load(&model));
    handle_.reset(model, graphrun_model_release);
  }

  std::shared_ptr<graphrun_model> handle_;
};

/// One thread at a time uses a context.
class Context {
 public:
  explicit Context(const Model& model) {
    graphrun_context* context = nullptr;
    check(graphrun_context_create(model.get(), &context));
    handle_.reset(context);
  }

  /// No names means the default outputs. The results own their memory.
  Tensors run(const Tensors& inputs, const Names& outputs = {}, graphrun_memory memory = GRAPHRUN_HOST) {
    std::vector<graphrun_output> requests = requests_for(outputs, memory);
    call(graphrun_run, inputs, requests);
    Tensors results;
    for (size_t i = 0; i < requests.size(); ++i) {
      graphrun_buffer* buffer = nullptr;
      check(graphrun_keep_output(get(), i, &buffer));
      const std::shared_ptr<graphrun_buffer> owner(buffer, graphrun_buffer_release);
      const graphrun_tensor& result = requests[i].result;
      results[result.name] = {result.dtype, Shape(result.shape, result.shape + result.rank), result.data,
                              memory, owner};
    }
    return results;
  }

  /// Writes each result to its `buffer`, if it has one, and describes it in `result`.
  void run_into(const Tensors& inputs, std::vector<graphrun_output>& outputs) {
    call(graphrun_run, inputs, outputs);
  }

  /// Inputs need no data.
  void warm_up(const Tensors& inputs, const Names& outputs = {}, graphrun_memory memory = GRAPHRUN_HOST) {
    std::vector<graphrun_output> requests = requests_for(outputs, memory);
    call(graphrun_warm_up, inputs, requests);
  }

  /// For all shapes from `least` to `most`.
  void warm_up_range(const Tensors& least, const Tensors& most, const Names& outputs = {},
                     graphrun_memory memory = GRAPHRUN_HOST) {
    if (least.size() != most.size())
      throw Error(GRAPHRUN_INVALID_ARGUMENT, "the ends of the range have different inputs");
    std::vector<graphrun_output> requests = requests_for(outputs, memory);
    check(graphrun_warm_up_range(get(), tensors_of(least).data(), tensors_of(most).data(), least.size(),
                                 requests.data(), requests.size()));
  }

  /// Without names, the usual pairs.
  void bind_state() { check(graphrun_bind_state(get(), nullptr, nullptr)); }
  void bind_state(const std::string& input, const std::string& output) {
    check(graphrun_bind_state(get(), input.c_str(), output.c_str()));
  }

  /// The inputs that are state.
  Names state() const {
    Names names;
    while (const char* name = graphrun_context_state(handle_.get(), names.size())) names.emplace_back(name);
    return names;
  }

  void reset() { check(graphrun_reset_state(get())); }
  void truncate(int64_t length) { check(graphrun_truncate_state(get(), length)); }

  Tensor read_state(const std::string& input) {
    graphrun_tensor read{};
    check(graphrun_read_state(get(), input.c_str(), &read));
    Tensor tensor{read.dtype, Shape(read.shape, read.shape + read.rank)};
    const auto* bytes = static_cast<const char*>(read.data);
    const auto copy = std::make_shared<const std::vector<char>>(bytes, bytes + tensor.byte_size());
    tensor.data = copy->data();
    tensor.owner = copy;
    return tensor;
  }

  void write_state(const std::string& input, const Tensor& value) {
    const graphrun_tensor tensor = value.get(input.c_str());
    check(graphrun_write_state(get(), &tensor));
  }

  void set_stream(void* stream) { check(graphrun_set_stream(get(), stream)); }
  void synchronize() { check(graphrun_synchronize(get())); }
  void trim() { check(graphrun_trim(get())); }

  /// From any thread.
  void cancel() { graphrun_cancel(get()); }
  void set_cancel_callback(graphrun_cancel_callback callback, void* user) {
    graphrun_set_cancel_callback(get(), callback, user);
  }

  graphrun_context* get() { return handle_.get(); }

 private:
  std::vector<graphrun_output> requests_for(const Names& names, graphrun_memory memory) const {
    std::vector<graphrun_output> requests;
    for (const std::string& name : names) requests.push_back({name.c_str(), memory, nullptr, 0, {}});
    while (const char* name =
               names.empty() ? graphrun_context_output(handle_.get(), requests.size()) : nullptr)
      requests.push_back({name, memory, nullptr, 0, {}});
    return requests;
  }

  static std::vector<graphrun_tensor> tensors_of(const Tensors& inputs) {
    std::vector<graphrun_tensor> tensors;
    for (const auto& [name, tensor] : inputs) tensors.push_back(tensor.get(name.c_str()));
    return tensors;
  }

  void call(decltype(graphrun_run)* function, const Tensors& inputs, std::vector<graphrun_output>& outputs) {
    const std::vector<graphrun_tensor> tensors = tensors_of(inputs);
    check(function(get(), tensors.data(), tensors.size(), outputs.data(), outputs.size()));
  }

  std::unique_ptr<graphrun_context, void (*)(graphrun_context*)> handle_{nullptr, graphrun_context_release};
};

}  // namespace v0
}  // namespace graphrun

#endif
