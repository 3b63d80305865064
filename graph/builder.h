// Builds a Graph:
//
//   GraphBuilder g;
//   Var x = g.placeholder("x", DType::F32, Shape{kUnknownDim, 784});
//   Var w = g.variable("w", weights);
//   g.output("y", softmax(matmul(x, w) * 0.5));
//   Graph graph = g.finish();
//
// Any op of docs/ops.md is reached by name through op(); the most common ones also have functions below.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace graphrun {

class GraphBuilder;

/// A value of the graph being built. Var{} stands for an optional input that is left out.
struct Var {
  GraphBuilder* builder = nullptr;
  ValueId id = kNoValue;

  explicit operator bool() const { return id != kNoValue; }
};

using Vars = std::vector<Var>;

class GraphBuilder {
 public:
  GraphBuilder() = default;

  /// Goes on building a graph. Its values keep their ids.
  explicit GraphBuilder(Graph graph);

  GraphBuilder(const GraphBuilder&) = delete;  // each Var points here
  GraphBuilder& operator=(const GraphBuilder&) = delete;

  Var placeholder(std::string name, DType dtype, std::optional<Shape> shape = std::nullopt);
  Var variable(std::string name, Tensor data);
  Var constant(Tensor data);
  Var integers(const Integers& values) { return constant(Tensor::integers(values)); }

  /// A scalar with the dtype that `like` turns out to have.
  Var scalar_like(Var like, double value);

  Var op(std::string op, const Vars& inputs, Attributes attributes = {});
  Vars op_with_outputs(std::string op, size_t output_count, const Vars& inputs, Attributes attributes = {});

  /// See kUnsupportedOp. `what` completes "unsupported: ...", as in "ONNX op 'Det'".
  Vars unsupported(std::string what, size_t output_count, const Vars& inputs);

  /// The callbacks add the nodes of a region, and may use any Var made before it.
  Vars if_else(Var condition, const std::function<Vars()>& then_branch,
               const std::function<Vars()>& else_branch);
  Vars while_loop(const Vars& initial, const std::function<Var(const Vars&)>& condition,
                  const std::function<Vars(const Vars&)>& body);

  /// The operands of a "for" node; see Node.
  struct ForLoop {
    Var count;
    Vars series;
    Vars state;
    Vars empty_stacks;
    bool breaks = false;
  };

  /// `body` takes a row of each series and then the state.
  Vars for_loop(const ForLoop& loop, const std::function<Vars(const Vars&)>& body);

  /// Names a value, so that callers can ask for it. One that has another name already is copied first.
  Var name(std::string name, Var value);
  std::optional<Var> find(const std::string& name);

  /// Adds a default output. Without any, finish() takes the named values that nothing reads.
  void output(std::string name, Var value);

  /// The nodes added from now on carry this name in messages and profiles.
  void set_node_name(std::string name) { node_name_ = std::move(name); }
  void add_note(std::string note) { graph_.notes.push_back(std::move(note)); }

  /// Valid until the next value is added.
  ValueInfo& info(Var value);

  /// Validates the graph and hands it over, leaving the builder empty.
  Graph finish();

 private:
  Var add_value(ValueInfo info);
  Vars add_node(Node node, size_t output_count);
  Region build_region(size_t parameter_count, const std::function<Vars(const Vars&)>& body);
  std::vector<ValueId> ids_of(const Vars& values) const;

  Graph graph_;
  std::vector<Region> open_regions_;
  std::unordered_map<std::string, ValueId> names_;
  std::string node_name_;
};

/// value.builder->op(op, {value}, attributes)
Var apply(std::string op, Var value, Attributes attributes = {});

Var operator-(Var x);
Var operator+(Var a, Var b);
Var operator-(Var a, Var b);
Var operator*(Var a, Var b);
Var operator/(Var a, Var b);
Var operator+(Var a, double b);
Var operator-(Var a, double b);
Var operator*(Var a, double b);
Var operator/(Var a, double b);
Var operator+(double a, Var b);
Var operator-(double a, Var b);
Var operator*(double a, Var b);
Var operator/(double a, Var b);

Var exp(Var x);
Var sqrt(Var x);
Var tanh(Var x);
Var relu(Var x);
Var sigmoid(Var x);
Var softmax(Var x, int64_t axis = -1);
Var matmul(Var a, Var b);
Var cast(Var x, DType dtype);
Var reshape(Var x, const Shape& shape);
Var transpose(Var x, const Integers& order);
Var reduce_sum(Var x, const Integers& axes, bool keep_dims = false);
Var reduce_mean(Var x, const Integers& axes, bool keep_dims = false);
Var reduce_max(Var x, const Integers& axes, bool keep_dims = false);

}  // namespace graphrun
