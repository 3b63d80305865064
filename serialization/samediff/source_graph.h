// A SameDiff graph as its file describes it, with references resolved and arrays decoded.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace graphrun::samediff {

using VariableId = int32_t;  // a position in SourceGraph::variables
using VariableIds = std::vector<VariableId>;

inline constexpr int32_t kNone = -1;

struct SourceVariable {
  std::string name;
  ValueKind kind = ValueKind::Computed;
  DType dtype = DType::F32;  // as declared
  std::optional<Shape> shape;
  std::optional<Tensor> data;
  std::string text;     // the contents of a string
  std::string problem;  // if not empty, why it cannot be used; completes "unsupported: ..."
};

/// Control flow is TensorFlow 1's dataflow. LoopState and Loop are not in files: see dataflow.h.
enum class Role : uint8_t {
  Legacy,  // one of ND4J's numbered ops
  Custom,
  Forward,  // passes its input on: identity and loop_cond
  Enter,
  NextIteration,
  Exit,
  Switch,  // passes input 0 to output 1 if input 1 is true, else to output 0
  Merge,   // passes on whichever input exists
  LoopState,
  Loop,
};

struct SourceNode {
  std::string name;
  std::string op;
  Role role = Role::Custom;
  VariableIds inputs;
  VariableIds outputs;
  VariableIds waits_for;  // control dependencies

  // The arguments of a custom op, which ND4J calls I, T and B. A legacy op has its parameters in `reals`.
  Integers integers;
  Reals reals;
  std::vector<uint8_t> flags;

  Integers axes;                       // of a legacy reduction
  std::optional<Tensor> scalar;        // of a legacy scalar op
  std::optional<bool> keep_dims;       // of distances and statistics, which have no flags
  std::optional<bool> bias_corrected;  // of statistics
  std::optional<Shape> shape;          // of a legacy random op
  std::string frame;                   // of an Enter: the loop that it enters

  std::string problem;       // as for a variable
  bool is_training = false;  // otherwise dropout drops nothing
};

struct SourceGraph {
  std::vector<SourceVariable> variables;
  std::vector<SourceNode> nodes;
  VariableIds outputs;  // declared by the user, which only newer files record
  VariableIds losses;

  VariableId add(SourceVariable variable) {
    variables.push_back(std::move(variable));
    return static_cast<VariableId>(variables.size() - 1);
  }
};

}  // namespace graphrun::samediff
