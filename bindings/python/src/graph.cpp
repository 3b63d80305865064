// The graph builder. Values cross as their numbers.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <string>
#include <vector>

#include "arrays.h"
#include "bindings.h"

namespace graphrun::python {
namespace {

using Ids = std::vector<graphrun_value>;

Vars vars_of(Graph& graph, const Ids& ids) {
  Vars values;
  for (const graphrun_value id : ids) values.push_back({&graph, id});
  return values;
}

Ids ids_of(const Vars& values) {
  Ids ids;
  for (const Var value : values) ids.push_back(value.id);
  return ids;
}

template <class T>
void bind_attribute_kind(nb::class_<Attribute>& type, const char* kind) {
  type.def_static(kind, [](const std::string& name, const T& value) { return Attribute(name, value); });
}

void bind_attribute(nb::module_& module) {
  nb::class_<Attribute> type(module, "Attribute");
  bind_attribute_kind<int64_t>(type, "integer");
  bind_attribute_kind<double>(type, "real");
  bind_attribute_kind<std::string>(type, "text");
  bind_attribute_kind<std::vector<int64_t>>(type, "integers");
  bind_attribute_kind<std::vector<double>>(type, "reals");
  bind_attribute_kind<Names>(type, "texts");
  type.def_static("tensor", [](const std::string& name, const Array& array, graphrun_dtype dtype) {
    Tensor tensor = view_of(array, dtype);
    tensor.owner = std::make_shared<Array>(array);
    return Attribute(name, tensor);
  });
}

Ids add_if(Graph& graph, graphrun_value condition, nb::callable then_branch, nb::callable else_branch) {
  return ids_of(graph.if_else(
      {&graph, condition}, [&] { return vars_of(graph, nb::cast<Ids>(then_branch())); },
      [&] { return vars_of(graph, nb::cast<Ids>(else_branch())); }));
}

Ids add_while(Graph& graph, const Ids& initial, nb::callable condition, nb::callable body) {
  return ids_of(graph.while_loop(
      vars_of(graph, initial),
      [&](const Vars& state) { return Var{&graph, nb::cast<graphrun_value>(condition(ids_of(state)))}; },
      [&](const Vars& state) { return vars_of(graph, nb::cast<Ids>(body(ids_of(state)))); }));
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_attribute(module);
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def(
          "placeholder",
          [](Graph& graph, const std::string& name, graphrun_dtype dtype, const std::optional<Shape>& shape) {
            return graph.placeholder(name, dtype, shape).id;
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def("variable", [](Graph& graph, const std::string& name, const Array& array,
                          graphrun_dtype dtype) { return graph.variable(name, view_of(array, dtype)).id; })
      .def("op",
           [](Graph& graph, const std::string& op, size_t count, const Ids& inputs,
              const Attributes& attributes) {
             return ids_of(graph.op_with_outputs(op, count, vars_of(graph, inputs), attributes));
           })
      .def("if_else", add_if)
      .def("while_loop", add_while)
      .def("name",
           [](Graph& graph, const std::string& name, graphrun_value value, bool is_output) {
             check(graphrun_graph_name(graph.get(), name.c_str(), value, is_output));
           })
      .def("save", [](Graph& graph, const nb::bytes& path) { graph.save(path.c_str()); });
}

}  // namespace graphrun::python
