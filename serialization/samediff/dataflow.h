// Recovers structure from TensorFlow 1's dataflow, in which a node runs whenever its inputs exist.
//
// A loop is a cycle for each of its variables:
//
//   state = merge(enter(initial), next_iteration(next));   exit(switch(state, predicate):0)
//
// Each such merge becomes a LoopState node without inputs, and the exits of a frame become the outputs of one
// Loop node, which leaves a graph without cycles. Each value then gets a guard: the conditions under which it
// exists. A switch or a LoopState adds a condition, and a merge or a Loop takes one away.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "serialization/samediff/source_graph.h"

namespace graphrun::samediff {

struct Condition {
  enum class Kind : uint8_t { IsFalse, IsTrue, InLoop };

  VariableId subject;  // a predicate, or the first state of a loop
  Kind kind;

  auto operator<=>(const Condition&) const = default;
};

/// Sorted. Empty for a value that always exists.
using Guard = std::vector<Condition>;

Guard united(const Guard& a, const Guard& b);
bool implies(const Guard& assumed, const Guard& guard);

/// The inputs of a Loop node are its predicate, then these three for each variable. Its outputs are their
/// final values.
struct LoopVariable {
  VariableId initial;
  VariableId state;
  VariableId next;
};

std::vector<LoopVariable> loop_variables(const SourceNode& loop);
void set_loop_initial(SourceNode& loop, size_t variable, VariableId initial);

struct Dataflow {
  std::vector<int32_t> producers;  // by variable: a position in SourceGraph::nodes, or kNone
  std::vector<Guard> guards;       // by variable
  std::vector<Guard> node_guards;

  /// The predicate behind a switch's input: the same for each identity of it.
  std::vector<VariableId> originals;
};

/// Rewrites the loops of `graph` and sorts its nodes. A merge that decides a condition is left with the
/// inputs (if true, if false, predicate); any other merge has a problem.
Dataflow analyze_dataflow(SourceGraph& graph);

/// Whether the node only moves input 0 to its outputs.
bool is_plumbing(const SourceNode& node);

}  // namespace graphrun::samediff
