#include "runtime/execution/legs.h"

#include <algorithm>
#include <utility>

#include "graph/run_control.h"

namespace graphrun {
namespace {

/// `arguments` are the addresses of the operands, and then of the results. False if the stream cannot.
bool launch_whole_loop(Stream& stream, const ir::Leg::Repetition& repetition, const BoundFunction& body,
                       const std::vector<void*>& arguments) {
  const int64_t most_turns = stream.most_turns_at_once(*body.executable);
  if (most_turns == 0) return false;
  const size_t first_state = body.part_bytes.size();
  const size_t first_result = arguments.size() - body.results.size();
  for (int64_t done = 0; done < body.turns; done += most_turns) {
    const int64_t turns = std::min(most_turns, body.turns - done);
    const int64_t position = repetition.is_backward ? body.turns - done - turns : done;
    std::vector<void*> stretch = arguments;
    const auto advance = [&](size_t i, int64_t stride) {
      stretch[i] = static_cast<std::byte*>(stretch[i]) + position * stride;
    };
    for (size_t i = 0; i < first_state; ++i) advance(i, body.part_bytes[i]);
    for (size_t i = repetition.state_count; i < body.results.size(); ++i)
      advance(first_result + i, body.results[i].type.byte_size() / body.turns);
    for (size_t i = 0; i < repetition.state_count && done > 0; ++i)
      stretch[first_state + i] = arguments[first_result + i];
    check_cancelled();
    if (!stream.launch_loop(*body.executable, stretch, turns)) return false;
  }
  return true;
}

/// The same, by a launch for each turn.
void repeat_body(Stream& stream, const ir::Leg::Repetition& repetition, const BoundFunction& body,
                 std::vector<void*> arguments) {
  const size_t state_count = repetition.state_count;
  const std::span<void*> state = std::span(arguments).subspan(body.part_bytes.size(), state_count);
  const std::span<void*> written = std::span(arguments).last(body.results.size());

  // The state goes back and forth between its results and these, so that the last turn writes the results.
  const std::vector<void*> results(written.begin(), written.end());
  std::vector<Slot> spares;
  for (size_t i = 0; i < state_count; ++i) spares.push_back(body.results[i].allocated(stream));

  struct Series {
    void** argument;
    std::byte* start;
    int64_t stride;
  };
  std::vector<Series> series;
  const auto step_through = [&](void*& argument, int64_t stride) {
    series.push_back({&argument, static_cast<std::byte*>(argument), stride});
  };
  for (size_t i = 0; i < body.part_bytes.size(); ++i) step_through(arguments[i], body.part_bytes[i]);
  for (size_t i = state_count; i < written.size(); ++i)
    step_through(written[i], body.results[i].type.byte_size() / body.turns);

  // A GPU replays these as one graph.
  constexpr size_t kTurnsAtOnce = 128;
  std::vector<void*> queued;
  for (int64_t left = body.turns; left-- > 0;) {
    const int64_t position = repetition.is_backward ? left : body.turns - 1 - left;
    for (const auto& [argument, start, stride] : series) *argument = start + position * stride;
    for (size_t i = 0; i < state_count; ++i) written[i] = left % 2 == 0 ? results[i] : spares[i].data;
    queued.insert(queued.end(), arguments.begin(), arguments.end());
    for (size_t i = 0; i < state_count; ++i) state[i] = written[i];
    if (left > 0 && queued.size() < kTurnsAtOnce * arguments.size()) continue;
    check_cancelled();
    stream.launch_turns(body.executable, queued, queued.size() / arguments.size());
    queued.clear();
  }
}

}  // namespace

std::vector<Slot> run_legs(Stream& stream, const BoundStage& bound, std::span<void* const> inputs) {
  std::vector<std::vector<Slot>> results;
  const auto result_at = [&](const ir::Place& place) -> Slot& { return results[*place.leg][place.index]; };
  for (const ir::Leg& leg : bound.stage().legs) {
    const BoundFunction& function = bound.legs[results.size()];
    std::vector<void*> arguments;
    for (const ir::Place& place : leg.operands)
      arguments.push_back(place.leg ? result_at(place).data : inputs[place.index]);
    std::vector<Slot>& own = results.emplace_back();
    for (const Slot& result : function.results)
      arguments.push_back(own.emplace_back(result.allocated(stream)).data);
    if (!leg.repetition) {
      stream.launch(function.executable, arguments);
    } else if (!launch_whole_loop(stream, *leg.repetition, function, arguments)) {
      repeat_body(stream, *leg.repetition, function, std::move(arguments));
    }
    for (const ir::Place& place : leg.expiring) result_at(place).clear();
  }
  std::vector<Slot> handed_on;
  for (const ir::Place& place : bound.stage().from_legs) handed_on.push_back(result_at(place));
  return handed_on;
}

}  // namespace graphrun
