// Turns graph nodes into IR, for given input types.
//
// A region is lowered in stages. A stage is the longest run of nodes whose shapes all follow from what is
// known when it starts. It ends at an op that the host carries out, or at one that needs the contents of a
// value.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "graph/graph.h"
#include "ir/device_traits.h"
#include "ir/liveness.h"
#include "ir/stage.h"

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

/// Up to this many turns, a loop is written out: the fusion across turns is then worth the planning.
inline constexpr int64_t kMostUnrolledTurns = 32;

struct LoweringOptions {
  bool takes_gradients = false;  // what the host would drive is then written out if it can be
  DeviceTraits device;
};

/// Lowers the stage that starts at node `begin` of a region that passed check_ops. `answers` are the values
/// that the host has fetched for this node so far. It may throw Replan.
Stage lower_stage(const Graph& graph, const Region& region, const Liveness& liveness, size_t begin,
                  const std::function<Binding(ValueId)>& binding_of, std::span<const Binding> answers,
                  LoweringOptions options = {});

}  // namespace graphrun::ir
