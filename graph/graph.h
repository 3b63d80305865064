// The computation graph: named values, and nodes that are an op's name plus attributes.
//
// A graph knows nothing of what its ops mean, and shapes are not inferred here. Both happen in ir/, once
// the shapes of the inputs are known.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attributes.h"
#include "graph/tensor.h"

namespace graphrun {

/// A position in Graph::values.
using ValueId = int32_t;

/// Stands for an optional input that was left out.
inline constexpr ValueId kNoValue = -1;

enum class ValueKind : uint8_t {
  Placeholder,  // an input
  Constant,
  Variable,  // a trained weight; as fixed as a constant at inference
  Computed,  // the output of a node, or the parameter of a region
};

struct ValueInfo {
  std::string name;  // unique among the graph's named values; may be empty
  ValueKind kind = ValueKind::Computed;
  DType dtype = DType::F32;    // of a placeholder
  std::optional<Shape> shape;  // of a placeholder: may hold kUnknownDim; absent if the rank is unknown
  std::optional<Tensor> data;  // of a constant or variable; for a placeholder, its value when not fed
  bool shape_is_hint = false;  // the shape serves to generate inputs, and other shapes are accepted
};

struct Node;

/// Nodes in an order in which they can run. They may read any value defined before the region.
struct Region {
  std::vector<ValueId> parameters;
  std::vector<Node> nodes;
  std::vector<ValueId> results;
};

/// Control flow uses three ops with regions:
///   "if"     inputs: condition. Regions: then, else, without parameters. Outputs: the results of one.
///   "while"  inputs: the initial state. Regions: condition (state to one bool) and body (state to state).
///            Outputs: the final state. The state may change shape from one iteration to the next.
///   "for"    inputs: a count, series, and what each output is if there is no turn. Region: from a row of
///   each
///            series and the state, to the next state and further values. Outputs: the final state, and each
///            further value stacked. With the attribute "breaks", the loop also ends when the first value
///            of the state is false, and the count may be left out.
struct Node {
  std::string op;
  std::string name;  // for messages: as the user's model calls it
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Attributes attributes;
  std::vector<Region> regions;
};

/// How a "for" node divides its inputs. Those from `first_state` on match its outputs, one to one.
struct ForLayout {
  explicit ForLayout(const Node& node)
      : first_state(node.inputs.size() - node.outputs.size()),
        state_count(node.regions[0].parameters.size() + 1 - first_state),
        breaks(node.attributes.integer("breaks", 0) != 0) {}

  size_t first_state;
  size_t state_count;
  bool breaks;
};

/// What a reader emits for something that it cannot translate, with the attribute "what". The model still
/// loads, so that all such nodes are reported at once, and only if the requested outputs need them.
inline constexpr std::string_view kUnsupportedOp = "unsupported";

struct Graph {
  std::vector<ValueInfo> values;
  Region body;  // its parameters are the placeholders, and its results the default outputs
  Texts notes;  // facts about the source that `inspect` shows, such as its format

  /// What the file declares of itself, as JSON text; see docs/onnx.md. No run depends on it.
  std::string metadata;

  std::optional<ValueId> find(std::string_view name) const;
};

/// Fails unless every id is in range and is defined once, before its uses; names are unique; and the limits
/// hold. Everything after a reader relies on this.
void validate(const Graph& graph);

/// The values that a node reads: its inputs, and what its regions take from outside. Sorted, no repeats.
std::vector<ValueId> values_read(const Node& node);

/// `region` with these results, and only the nodes and region contents that they need. Values in
/// `fed` become parameters. A node that is kept for another of its outputs has kNoValue in their place.
Region prune(const Region& region, std::vector<ValueId> results, const std::vector<ValueId>& fed = {});

/// "node 'fc1' (matmul)"
std::string describe(const Node& node);

}  // namespace graphrun
