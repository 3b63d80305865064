#include "runtime/execution/state.h"

#include <algorithm>
#include <string_view>

#include "graph/error.h"

namespace graphrun {
namespace {

/// Whether some node joins more to the end of the value, as to a cache of keys.
bool is_extended(const Region& region, ValueId value) {
  constexpr size_t kFirstPastOfAttention = 4;
  return std::ranges::any_of(region.nodes, [&](const Node& node) {
    const auto position = static_cast<size_t>(std::ranges::find(node.inputs, value) - node.inputs.begin());
    if (position == node.inputs.size())
      return std::ranges::any_of(node.regions,
                                 [&](const Region& inner) { return is_extended(inner, value); });
    if (node.op == "identity") return is_extended(region, node.outputs[0]);
    return node.op == "concat" || (node.op.ends_with("attention") && position >= kFirstPastOfAttention);
  });
}

Integers open_axes(const ValueInfo& input) {
  Integers axes;
  for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
    if ((*input.shape)[axis] == kUnknownDim) axes.push_back(static_cast<int64_t>(axis));
  }
  return axes;
}

/// Of the axes that the model leaves open, the first is the batch, unless it is the only one of a cache.
std::optional<int64_t> find_growing_axis(const Graph& graph, ValueId input) {
  const Integers axes = open_axes(graph.values[input]);
  if (axes.empty() || !is_extended(graph.body, input)) return std::nullopt;
  if (axes.size() > 1) return axes[1];
  // A model that joins its state to its input, as a plain recurrent cell does, has only the batch open.
  return graph.values[input].shape->size() > 2 && axes[0] > 0 ? std::optional(axes[0]) : std::nullopt;
}

Slot zeros_for(const ValueInfo& input, std::optional<int64_t> growing_axis, int64_t batch, Stream& stream) {
  if (!input.shape)
    fail_argument("state {} has no declared shape, so write its first value", quote(input.name));
  Shape shape = *input.shape;
  for (bool has_batch = false; const int64_t axis : open_axes(input)) {
    shape[axis] = has_batch || axis == growing_axis ? 0 : batch;
    has_batch = true;
  }
  return Slot::upload(stream, Tensor::full({input.dtype, shape}, 0));
}

std::optional<ValueId> usual_output_for(const Graph& graph, std::string_view name) {
  for (const std::string_view past : {"past_key_values", "past"}) {
    if (!name.starts_with(past)) continue;
    if (const std::optional<ValueId> output = graph.find(format("present{}", name.substr(past.size()))))
      return output;
  }
  return std::nullopt;
}

}  // namespace

void State::add(const Graph& graph, ValueId input, ValueId output) {
  if (find_input(input) != nullptr) fail_argument("{} is state already", quote(graph.values[input].name));
  pairs_.push_back({input, output, find_growing_axis(graph, input)});
}

void State::add_usual_pairs(const Graph& graph) {
  const size_t before = pairs_.size();
  for (ValueId input = 0; input < std::ssize(graph.values); ++input) {
    const std::optional<ValueId> output = usual_output_for(graph, graph.values[input].name);
    if (output && find_input(input) == nullptr) add(graph, input, *output);
  }
  if (pairs_.size() == before)
    fail_argument("the model has no input past… with an output present…, so name the pairs of its state");
}

const State::Pair* State::find_input(ValueId input) const {
  const auto found = std::ranges::find(pairs_, input, &Pair::input);
  return found == pairs_.end() ? nullptr : &*found;
}

bool State::is_output(ValueId value) const { return std::ranges::count(pairs_, value, &Pair::output) > 0; }
State::Pair& State::pair_of(ValueId input) { return *std::ranges::find(pairs_, input, &Pair::input); }

std::optional<Slot> State::start(const Graph& graph, ValueId input, int64_t batch, Stream& stream) {
  Pair& pair = pair_of(input);
  const ValueInfo& declared = graph.values[input];
  if (!pair.held) {
    if (declared.kind != ValueKind::Placeholder || declared.data) return std::nullopt;
    return zeros_for(declared, pair.growing_axis, batch, stream);
  }
  Slot& held = *pair.held;
  if (!pair.growing_axis || held.type.size() == 0) return held;
  const int64_t length = held.type.shape[*pair.growing_axis];
  if (!held.room || held.room->capacity == length)
    held = held.with_room(stream, *pair.growing_axis, length + 1);
  held.room->filled = length;  // whatever a failed run or a truncation left beyond
  return held;
}

void State::advance(std::vector<Slot> outputs) {
  for (size_t i = 0; i < pairs_.size(); ++i) {
    // A decoder gives the keys of its cross-attention once, and afterwards nothing in their place.
    const bool is_kept = pairs_[i].held && !pairs_[i].growing_axis && outputs[i].type.size() == 0;
    if (!is_kept) pairs_[i].held = std::move(outputs[i]);
  }
}

void State::reset() {
  for (Pair& pair : pairs_) pair.held.reset();
}

void State::truncate(int64_t length) {
  if (std::ranges::none_of(pairs_, [](const Pair& pair) { return pair.growing_axis.has_value(); }))
    fail_argument("no state of this context grows, so there is nothing to truncate");
  for (const Pair& pair : pairs_) {
    if (!pair.growing_axis) continue;
    const int64_t held = pair.held ? pair.held->type.shape[*pair.growing_axis] : 0;
    if (length < 0 || length > held)
      fail_argument("state of length {} cannot be truncated to {}", held, length);
  }
  for (Pair& pair : pairs_) {
    if (!pair.growing_axis || !pair.held) continue;
    int64_t& held = pair.held->type.shape[*pair.growing_axis];
    if (!pair.held->room) pair.held->room = std::make_shared<Room>(Room{*pair.growing_axis, held});
    held = length;
    if (length == 0) pair.held->room.reset();
  }
}

void State::write(ValueId input, Slot value) { pair_of(input).held = std::move(value); }

}  // namespace graphrun
