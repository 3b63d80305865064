// A counted loop over series, as in JAX's scan.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/builder.h"

namespace graphrun::ir {

struct Loop {
  Values series;  // each turn reads one position of axis 0
  Values state;   // keeps its types from turn to turn
  bool is_backward = false;
  std::optional<Dim> count;  // of turns; needed only without a series
  int64_t weight = 1;        // of a turn, against the limit on unrolling
  bool must_unroll = false;

  Dim turns() const { return count ? *count : series[0].extent(0); }
};

/// Given one turn's part of each series and the state, gives the next state and then the turn's outputs.
using LoopBody = std::function<Values(const Values& parts, const Values& state)>;

/// Writes out each turn. Gives the last state, and then each output stacked along axis 0.
Values unroll(const Loop& loop, const LoopBody& body);

/// A loop whose body is built once, among the instructions around it. Parameters stand for what a turn is
/// given and for what the loop gives. Whatever follows from none of the first kind is the same in all turns,
/// and is computed before them.
class TracedLoop {
 public:
  struct Series {
    Value whole;
    Value part;
  };

  struct State {
    Value initial;
    Value current;
    Value next;
    Value last;
  };

  struct Output {
    Value part;
    Value stacked;
  };

  /// The body is what is built from now until close().
  TracedLoop(Builder& builder, Dim turns, bool is_backward);

  /// Each gives the value that a turn sees.
  Value read(Value whole);
  Value carry(Value initial);

  /// `next` has a value for each state.
  void close(const Values& next);

  /// What a value of the body was in each turn, along a new axis 0. The loop must be closed.
  Value stacked(Value part);

  Builder& builder() const { return *builder_; }
  const Dim& turns() const { return turns_; }
  bool is_backward() const { return is_backward_; }
  const std::vector<Series>& series() const { return series_; }
  const std::vector<State>& state() const { return state_; }
  const std::vector<Output>& outputs() const { return outputs_; }

  /// The body lies in [begin, end). All that the loop reads comes before `end`, and all that it gives after.
  Id begin() const { return begin_; }
  Id end() const { return begin_ + static_cast<Id>(varies_.size()); }

  /// Whether it belongs to the body, and changes from turn to turn.
  bool varies(Id id) const { return id >= begin_ && id < end() && varies_[id - begin_]; }

 private:
  Builder* builder_;
  Dim turns_;
  bool is_backward_;
  Id begin_;
  std::vector<bool> varies_;
  std::vector<Series> series_;
  std::vector<State> state_;
  std::vector<Output> outputs_;
};

/// Those of one builder, in order. None lies within another.
using TracedLoops = std::deque<TracedLoop>;

/// Adds the loop to `loops`, and gives what unroll() would.
Values trace(Builder& builder, const Loop& loop, const LoopBody& body, TracedLoops& loops);

/// What each value follows from directly: its operands, or for a parameter of a loop, what it stands for. A
/// state follows from its own next value, so there are cycles.
class Dataflow {
 public:
  Dataflow(const Builder& builder, const TracedLoops& loops);

  const std::vector<Id>& sources_of(Id id) const;

 private:
  const Builder& builder_;
  std::unordered_map<Id, std::vector<Id>> through_loops_;
};

}  // namespace graphrun::ir
