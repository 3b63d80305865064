#include "ir/loop.h"

#include <algorithm>
#include <utility>

#include "graph/error.h"
#include "graph/limits.h"
#include "ir/movement.h"

namespace graphrun::ir {

Values unroll(const Loop& loop, const LoopBody& body) {
  const int64_t turns = loop.turns().fixed();
  if (turns > limits::kTimeSteps)
    fail_unsupported("{} time steps are over the limit of {} for an unrolled loop", turns,
                     limits::kTimeSteps);
  Values state = loop.state;
  std::vector<Values> outputs;
  // Without a turn, one on zeros tells the outputs' types.
  for (int64_t turn = 0; turn < std::max<int64_t>(turns, 1); ++turn) {
    Values parts;
    for (const Value series : loop.series) {
      const int64_t position = loop.is_backward ? turns - 1 - turn : turn;
      parts.push_back(turns == 0 ? series.builder->full(series.dtype(), series.dims().from(1), 0)
                                 : squeeze(slice_axis(series, 0, position, 1), {0}));
    }
    const Values results = body(parts, state);
    outputs.resize(results.size() - state.size());
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(results[state.size() + i]);
    if (turns > 0) state.assign(results.begin(), results.begin() + std::ssize(state));
  }
  for (Values& pieces : outputs) {
    if (loop.is_backward) std::ranges::reverse(pieces);
    state.push_back(slice_axis(stack(pieces, 0), 0, 0, turns));
  }
  return state;
}

TracedLoop::TracedLoop(Builder& builder, Dim turns, bool is_backward)
    : builder_(&builder),
      turns_(std::move(turns)),
      is_backward_(is_backward),
      begin_(builder.instruction_count()) {}

Value TracedLoop::read(Value whole) {
  return series_.emplace_back(Series{whole, builder_->parameter(whole.dtype(), whole.dims().from(1))}).part;
}

Value TracedLoop::carry(Value initial) {
  return state_.emplace_back(State{initial, builder_->parameter(initial.dtype(), initial.dims())}).current;
}

void TracedLoop::close(const Values& next) {
  varies_.resize(builder_->instruction_count() - begin_);
  const auto mark = [&](Value given) {
    if (given.is(Primitive::Parameter)) varies_[given.id - begin_] = true;  // an empty one is a constant
  };
  for (const Series& each : series_) mark(each.part);
  for (const State& each : state_) mark(each.current);
  for (Id id = begin_; id < end(); ++id) {
    if (std::ranges::any_of((*builder_)[id].operands, [&](Id operand) { return varies(operand); }))
      varies_[id - begin_] = true;
  }
  for (size_t i = 0; i < state_.size(); ++i) {
    const Value current = state_[i].current;
    if (next.at(i).dtype() != current.dtype() || !unify(next[i].dims(), current.dims()))
      fail_argument("a loop's state changes from {} to {}", current.type(), next[i].type());
    state_[i].next = next[i];
    state_[i].last = builder_->parameter(current.dtype(), current.dims());
  }
}

Value TracedLoop::stacked(Value part) {
  if (const auto known = std::ranges::find(outputs_, part, &Output::part); known != outputs_.end())
    return known->stacked;
  const Dims dims = Dims{turns_}.followed_by(part.dims());
  return outputs_.emplace_back(Output{part, builder_->parameter(part.dtype(), dims)}).stacked;
}

Values trace(Builder& builder, const Loop& loop, const LoopBody& body, TracedLoops& loops) {
  TracedLoop traced(builder, loop.turns(), loop.is_backward);
  Values parts;
  Values state;
  for (const Value whole : loop.series) parts.push_back(traced.read(whole));
  for (const Value initial : loop.state) state.push_back(traced.carry(initial));
  Values results = body(parts, state);
  traced.close(results);
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = i < state.size() ? traced.state()[i].last : traced.stacked(results[i]);
  loops.push_back(std::move(traced));
  return results;
}

Dataflow::Dataflow(const Builder& builder, const TracedLoops& loops) : builder_(builder) {
  const auto link = [&](Value given, Value source) {
    if (given.is(Primitive::Parameter)) through_loops_[given.id].push_back(source.id);
  };
  for (const TracedLoop& loop : loops) {
    for (const auto& [whole, part] : loop.series()) link(part, whole);
    for (const auto& [initial, current, next, last] : loop.state()) {
      link(current, initial);
      link(current, next);
      link(last, current);
    }
    for (const auto& [part, stacked] : loop.outputs()) link(stacked, part);
  }
}

const std::vector<Id>& Dataflow::sources_of(Id id) const {
  const auto found = through_loops_.find(id);
  return found != through_loops_.end() ? found->second : builder_[id].operands;
}

}  // namespace graphrun::ir
