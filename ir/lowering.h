// Turns graph nodes into IR, for given input types.
//
// A region is lowered in stages. A stage is the longest run of nodes whose shapes all follow from what is
// known when it starts. It ends at an op that the host carries out, at one that needs the contents of a
// value, or at a loop.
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
  /// Its memory is as long as `capacity` on this axis.
  struct Room {
    int64_t axis = 0;
    Dim capacity;
    bool is_free = false;  // nothing is kept past its end, so a concat may write there
  };

  TensorType type;
  std::optional<Constant> constant;
  bool is_list = false;

  Dims run_time_shape;           // in place of the type's, unless empty
  std::optional<Dims> elements;  // in place of a constant, of which some elements are sizes that vary
  std::optional<Room> room;

  Dims dims() const { return run_time_shape.empty() ? Dims(type.shape) : run_time_shape; }
};

/// What the runtime has done for the node at which a stage starts: it has fetched one value, or run a loop.
using Answer = std::vector<Binding>;

struct Stage {
  enum class Ending {
    RegionEnd,
    HostOp,       // the host carries out the node at `end`
    NeedsInputs,  // the node at `end` needs the contents of a constant that is left to kernels
    NeedsValue,   // the node at `end` needs `needed` bound as a constant
    NeedsAnswer,  // the node at `end` needs the function's extra result as its next answer
    Loop,         // its next answer comes from `loop`, which reads the extra results
    NeedsRoom,    // nothing is computed: the `appends` do not fit
  };

  /// A graph value, or else part of an answer.
  struct Input {
    ValueId value = kNoValue;
    size_t answer = 0;
    size_t part = 0;
  };

  /// A small tensor that the host works out from the sizes.
  struct SizeTensor {
    ValueId value = kNoValue;
    TensorType type;
    Dims elements;
  };

  /// A concat that is written into the room after its first piece.
  struct Append {
    ValueId start = kNoValue;
    std::vector<ValueId> wholes;  // the values that are the concat
    Dim length;
  };

  /// The body's parameters are a part of each series, the state, and what is the same for all turns. Its
  /// results are the next state and the turn's outputs.
  struct RepeatedBody {
    Function function;
    Dim turns;
    size_t series_count = 0;
    size_t state_count = 0;
    bool is_backward = false;
  };

  /// Its results are the outputs, the extra ones, and then the memory of each append.
  Function function;
  std::vector<Input> inputs;
  std::vector<ValueId> outputs;
  std::vector<Append> appends;

  // Values needed later that no kernel has to compute.
  std::vector<std::pair<ValueId, Constant>> constants;
  std::vector<SizeTensor> sizes;

  size_t end = 0;  // the first node that is not covered
  Ending ending = Ending::RegionEnd;
  ValueId needed = kNoValue;
  bool asks_for_sizes = false;  // so what is fetched may be bound as symbols
  std::optional<RepeatedBody> loop;
};

/// Up to this many turns, a loop is written out: the fusion across turns is then worth the planning.
inline constexpr int64_t kMostUnrolledTurns = 32;

/// Lowers the stage that starts at node `begin` of a region that passed check_ops. `answers` are those that
/// this node has been given so far. With `takes_gradients`, every counted loop is written out. It may
/// throw Replan.
Stage lower_stage(const Graph& graph, const Region& region, const Liveness& liveness, size_t begin,
                  const std::function<Binding(ValueId)>& binding_of, std::span<const Answer> answers,
                  bool takes_gradients = false);

}  // namespace graphrun::ir
