// Values that stay on the device from one run to the next: each of some outputs feeds an input.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"
#include "runtime/execution/slot.h"

namespace graphrun {

class State {
 public:
  struct Pair {
    ValueId input = kNoValue;
    ValueId output = kNoValue;
    std::optional<int64_t> growing_axis;  // of a cache, to which each run appends
    std::optional<Slot> held;             // nothing before the first run
  };

  /// Fails if the input is state already.
  void add(const Graph& graph, ValueId input, ValueId output);

  /// Pairs `past…` and `past_key_values…` with `present…`. Fails if there are none.
  void add_usual_pairs(const Graph& graph);

  const std::vector<Pair>& pairs() const { return pairs_; }
  const Pair* find_input(ValueId input) const;
  bool is_output(ValueId value) const;

  /// What a run starts from: zeros at first, with this batch size and no length. Nothing if the model has its
  /// own.
  std::optional<Slot> start(const Graph& graph, ValueId input, int64_t batch, Stream& stream);

  /// Takes the outputs of a run that succeeded, in the order of the pairs.
  void advance(std::vector<Slot> outputs);

  void reset();

  /// Shortens every cache. Fails if there is none, or if one is shorter.
  void truncate(int64_t length);

  void write(ValueId input, Slot value);

 private:
  Pair& pair_of(ValueId input);

  std::vector<Pair> pairs_;
};

}  // namespace graphrun
