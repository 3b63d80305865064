#include "serialization/onnx/spectrum_phase.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <unordered_map>

#include "serialization/onnx/node.h"

namespace graphrun::onnx {
namespace {

bool is_one_of(const NodeMessage& node, std::initializer_list<std::string_view> ops) {
  return node.domain.empty() && !node.inputs.empty() && std::ranges::count(ops, node.op) > 0;
}

bool is_transform(const NodeMessage& node) { return is_one_of(node, {"DFT", "STFT"}); }

/// Adding 0 makes −0 positive, as the test of x for its half-plane takes it.
Results translate_slope(NodeContext& n) {
  const Var y = n.input(0);
  const Var is_origin = apply("not", n.g.op("or", {cast(y, DType::Bool), cast(n.input(1), DType::Bool)}));
  return n.g.op("select", {is_origin, y, y / (n.input(1) + 0.0)});
}

constexpr Translation kSlope{"Div", translate_slope};

class PhaseFinder {
 public:
  explicit PhaseFinder(GraphMessage& graph) {
    for (NodeMessage& node : graph.nodes) {
      for (const std::string_view name : node.outputs) producers_[name] = &node;
      for (const std::string_view name : node.inputs) ++readers_[name];
    }
    for (const ValueMessage& output : graph.outputs) ++readers_[output.name];
  }

  /// Null unless `choice` is the Where of a spectrum's phase.
  NodeMessage* comparison_in(const NodeMessage& choice) const {
    if (!is_one_of(choice, {"Where"}) || choice.inputs.size() != 3) return nullptr;
    NodeMessage* comparison = producer(choice.inputs[0], {"Greater"});
    const NodeMessage* above = producer(choice.inputs[1], {"Add"});
    const NodeMessage* below = producer(choice.inputs[2], {"Sub"});
    if (comparison == nullptr || above == nullptr || below == nullptr) return nullptr;
    const NodeMessage* angle = producer(above->inputs[0], {"Atan"});
    const bool matches = angle != nullptr && above->inputs[0] == below->inputs[0] &&
                         readers_.at(choice.inputs[0]) == 1 && is_from_a_spectrum(comparison->inputs[0]);
    return matches ? comparison : nullptr;
  }

  /// Of such a choice. Null if anything else reads it.
  NodeMessage* slope_in(const NodeMessage& choice) const {
    const std::string_view slope =
        producer(producer(choice.inputs[1], {"Add"})->inputs[0], {"Atan"})->inputs[0];
    return readers_.at(slope) == 1 ? producer(slope, {"Div"}) : nullptr;
  }

 private:
  NodeMessage* producer(std::string_view name, std::initializer_list<std::string_view> ops) const {
    const auto found = producers_.find(name);
    return found != producers_.end() && is_one_of(*found->second, ops) ? found->second : nullptr;
  }

  bool is_from_a_spectrum(std::string_view name) const {
    constexpr int kMostMoves = 8;
    for (int move = 0; move < kMostMoves; ++move) {
      const NodeMessage* node = producer(
          name, {"Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"});
      if (node == nullptr) break;
      name = node->inputs[0];
    }
    return producers_.contains(name) && is_transform(*producers_.at(name));
  }

  std::unordered_map<std::string_view, NodeMessage*> producers_;
  std::unordered_map<std::string_view, int> readers_;
};

}  // namespace

void mend_phases_of_spectra(GraphMessage& graph) {
  if (std::ranges::none_of(graph.nodes, is_transform)) return;
  const PhaseFinder finder(graph);
  for (const NodeMessage& node : graph.nodes) {
    NodeMessage* comparison = finder.comparison_in(node);
    if (comparison == nullptr) continue;
    comparison->op = "GreaterOrEqual";
    if (NodeMessage* slope = finder.slope_in(node)) slope->translation = &kSlope;
  }
}

}  // namespace graphrun::onnx
