// A counted loop over series, as in JAX's scan. Its body is a function of its own, which the runtime repeats.
#pragma once

#include <functional>
#include <optional>

#include "ir/builder.h"

namespace graphrun::ir {

struct Loop {
  Values series;  // each turn reads one position of axis 0
  Values state;   // keeps its types from turn to turn
  bool is_backward = false;
  std::optional<Dim> count;  // of turns; needed only without a series
  int64_t weight = 1;        // of a turn, against the limit on unrolling

  Dim turns() const { return count ? *count : series[0].extent(0); }
};

/// Given one turn's part of each series and the state, gives the next state and then the turn's outputs.
using LoopBody = std::function<Values(const Values& parts, const Values& state)>;

/// Writes out each turn. Gives the last state, and then each output stacked along axis 0.
Values unroll(const Loop& loop, const LoopBody& body);

/// The values of `function` split by whether they change from turn to turn.
struct OutlinedLoop {
  Function before;  // its results are those that were asked to stay, and then what the body reads of it
  Function body;    // its parameters are those of a turn, and then those last results
};

/// The first `staying` results stay outside, and the rest are the body's. The parameters from `first` on,
/// `count` of them, are those of a turn.
OutlinedLoop outline_loop(const Function& function, size_t staying, int64_t first, int64_t count);

}  // namespace graphrun::ir
