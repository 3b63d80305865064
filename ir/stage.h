// What a run of nodes is lowered to: functions, and what the runtime must do around them.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "ir/function.h"

namespace graphrun::ir {

/// Where a value lies while a stage runs: among the results of a leg, or else among the stage's inputs.
struct Place {
  std::optional<size_t> leg;
  size_t index = 0;

  auto operator<=>(const Place&) const = default;
};

/// A function that runs before a stage's own: the body of a loop, or what a loop needs done first.
struct Leg {
  /// The parameters of a body are a part of each series, the state, and what is the same for all turns. Its
  /// results are the next state and the turn's outputs, and the leg's are the last state and those stacked.
  struct Repetition {
    Dim turns;
    Dims part_bytes;  // for each series
    size_t state_count = 0;
    bool is_backward = false;
  };

  Function function;
  std::vector<Place> operands;
  std::optional<Repetition> repetition;
  std::vector<Place> expiring;  // results of legs that nothing reads after this one
};

struct Stage {
  enum class Ending {
    RegionEnd,
    HostOp,       // the host carries out the node at `end`
    NeedsInputs,  // the node at `end` needs the contents of a constant that is left to kernels
    NeedsValue,   // the node at `end` needs `needed` bound as a constant
    NeedsAnswer,  // the node at `end` takes the extra results as its next answers; the last is fetched
    BeforeLoop,   // the node at `end` has a loop, and no leg can make the `appends`
    NeedsRoom,    // nothing is computed: the `appends` do not fit
  };

  /// A graph value, or else an answer.
  struct Input {
    ValueId value = kNoValue;
    size_t answer = 0;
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

  std::vector<Leg> legs;

  /// Its parameters are the inputs, and then `from_legs`. Its results are the outputs, the extra ones, and
  /// then the memory of each append.
  Function function;
  std::vector<Input> inputs;
  std::vector<Place> from_legs;
  std::vector<ValueId> outputs;
  std::vector<Append> appends;

  // Values needed later that no kernel has to compute.
  std::vector<std::pair<ValueId, Constant>> constants;
  std::vector<SizeTensor> sizes;

  size_t end = 0;  // the first node that is not covered
  Ending ending = Ending::RegionEnd;
  ValueId needed = kNoValue;
  bool asks_for_sizes = false;  // so what is fetched may be bound as symbols
};

}  // namespace graphrun::ir
