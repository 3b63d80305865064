#include "ir/for_loop.h"

#include <algorithm>
#include <cstdint>

namespace graphrun::ir {
namespace {

/// About those of a recurrent cell, for which the limit on unrolling was chosen.
constexpr int64_t kNodesOfSmallBody = 32;

/// Of nested loops only the innermost is unrolled, since their counts multiply.
int64_t weight_of(const Region& body) {
  const bool has_regions =
      std::ranges::any_of(body.nodes, [](const Node& node) { return !node.regions.empty(); });
  return has_regions ? INT64_MAX : 1 + std::ssize(body.nodes) / kNodesOfSmallBody;
}

bool is_always_true(Value condition) {
  Builder& builder = *condition.builder;
  return builder.is_cheap_to_fold(condition) && condition.size() == 1 &&
         builder.fold(condition).value().at(0).as<bool>();
}

}  // namespace

Values lower_for_loop(const Node& node, const OpContext& c, bool must_unroll,
                      const std::function<Values(const Values&)>& lower_body) {
  const ForLayout layout(node);
  const Values without_a_turn = c.inputs(layout.first_state);
  const Value condition = layout.breaks ? without_a_turn[0] : Value{};
  if (!c.has_input(0) || (condition && !is_always_true(condition))) throw HostLoop{&node, "it may end early"};
  const Dim turns = c.known_size(c.input(0));
  if (guard_at_most(turns, 0)) return without_a_turn;

  // A condition that stays true is no state.
  Loop loop{.count = turns, .weight = weight_of(node.regions[0]), .must_unroll = must_unroll};
  for (size_t i = 1; i < layout.first_state; ++i) loop.series.push_back(c.input(i));
  for (size_t i = condition ? 1 : 0; i < layout.state_count; ++i) loop.state.push_back(without_a_turn[i]);
  Values results = c.repeat(loop, [&](const Values& parts, const Values& state) {
    Values arguments = parts;
    if (condition) arguments.push_back(condition);
    arguments.insert(arguments.end(), state.begin(), state.end());
    Values next = lower_body(arguments);
    if (condition && !is_always_true(next[0])) throw HostLoop{&node, "it may end early"};
    if (condition) next.erase(next.begin());
    for (size_t i = 0; i < state.size() && !must_unroll; ++i) {
      if (next[i].dtype() != state[i].dtype() || !unify(next[i].dims(), state[i].dims()))
        throw HostLoop{&node, "its state changes type"};
    }
    return next;
  });
  if (condition) results.insert(results.begin(), condition);
  return results;
}

}  // namespace graphrun::ir
