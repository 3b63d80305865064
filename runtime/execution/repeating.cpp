#include "runtime/execution/repeating.h"

#include "graph/run_control.h"

namespace graphrun {

std::vector<Slot> repeat_body(Stream& stream, const BoundStage& bound, const std::vector<Slot>& operands) {
  const auto& [function, turns, series_count, state_count, is_backward] = *bound.stage().loop;
  std::vector<Slot> results;
  for (const Slot& result : bound.loop_body.results) results.push_back(result.allocated(stream));
  // The state goes back and forth between its results and these, so that the last turn writes the results.
  std::vector<Slot> spares;
  for (size_t i = 0; i < state_count; ++i) spares.push_back(results[i].allocated(stream));

  std::vector<void*> arguments;
  for (const Slot& operand : operands) arguments.push_back(operand.data);
  arguments.resize(operands.size() + results.size());
  const std::span<void*> state = std::span(arguments).subspan(series_count, state_count);
  const std::span<void*> written = std::span(arguments).subspan(operands.size());

  struct Series {
    void** argument;
    std::byte* start;
    int64_t stride;
  };
  std::vector<Series> series;
  const auto step_through = [&](void*& argument, const Slot& slot) {
    series.push_back({&argument, slot.data, slot.type.byte_size() / bound.turns});
  };
  for (size_t i = 0; i < series_count; ++i) step_through(arguments[i], operands[i]);
  for (size_t i = state_count; i < results.size(); ++i) step_through(written[i], results[i]);

  // A GPU replays these as one graph.
  constexpr size_t kTurnsAtOnce = 128;
  std::vector<void*> queued;
  for (int64_t left = bound.turns; left-- > 0;) {
    const int64_t position = is_backward ? left : bound.turns - 1 - left;
    for (const auto& [argument, start, stride] : series) *argument = start + position * stride;
    for (size_t i = 0; i < state_count; ++i) written[i] = (left % 2 == 0 ? results : spares)[i].data;
    queued.insert(queued.end(), arguments.begin(), arguments.end());
    for (size_t i = 0; i < state_count; ++i) state[i] = written[i];
    if (left > 0 && queued.size() < kTurnsAtOnce * arguments.size()) continue;
    check_cancelled();
    if (bound.loop_body.executable)
      stream.launch_turns(bound.loop_body.executable, queued, queued.size() / arguments.size());
    queued.clear();
  }
  return results;
}

}  // namespace graphrun
