// Turns graph nodes into IR, for given input types.
//
// A region is lowered in stages. A stage is the longest run of nodes whose shapes all follow from what is
// known when it starts. It ends at an op that the host carries out, or at one that needs the contents of a
// value.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "ir/function.h"
#include "ir/liveness.h"

namespace graphrun::ir {

/// What is known of a value that exists when a stage starts.
struct Binding {
  TensorType type;
  std::optional<Constant> constant;
  bool is_list = false;
};

struct Stage {
  enum class Ending {
    RegionEnd,
    HostOp,       // the host carries out the node at `end`
    NeedsInputs,  // the node at `end` needs the contents of a constant that is left to kernels
    NeedsValue,   // the node at `end` needs `needed` bound as a constant
    NeedsAnswer,  // the node at `end` needs the function's extra last result as its next answer
  };

  Function function;
  std::vector<ValueId> inputs;                          // the graph value of each parameter
  std::vector<ValueId> outputs;                         // and of each result
  std::vector<std::pair<ValueId, Constant>> constants;  // values needed later that turned out to be constant
  size_t end = 0;                                       // the first node that is not covered
  Ending ending = Ending::RegionEnd;
  ValueId needed = kNoValue;
};

/// Lowers the stage that starts at node `begin` of a region that passed check_ops. `answers` are those that
/// this node has been given so far.
Stage lower_stage(const Graph& graph, const Region& region, const Liveness& liveness, size_t begin,
                  const std::function<Binding(ValueId)>& binding_of, std::span<const Tensor> answers);

}  // namespace graphrun::ir
