#include "ir/random_keys.h"

#include <algorithm>

namespace graphrun::ir {
namespace {

constexpr size_t kKeyInput = 2;

bool lacks_a_key(const Node& node) {
  return (node.op == "random_uniform" || node.op == "random_normal") &&
         (node.inputs.size() <= kKeyInput || node.inputs[kKeyInput] == kNoValue);
}

bool needs_a_key(const Region& region) {
  return std::ranges::any_of(region.nodes, [](const Node& node) {
    return lacks_a_key(node) || std::ranges::any_of(node.regions, needs_a_key);
  });
}

class KeyThreader {
 public:
  explicit KeyThreader(Graph& graph) : graph_(graph) {}

  KeyedBody run() {
    KeyedBody keyed{graph_.body, new_value()};
    keyed.next_key = thread_and_advance(keyed.body, keyed.key);
    return keyed;
  }

 private:
  ValueId new_value() {
    graph_.values.emplace_back();
    return static_cast<ValueId>(graph_.values.size() - 1);
  }

  /// Each loop advances in its own way, or the second turn of an inner loop would repeat the outer one's.
  ValueId thread_and_advance(Region& region, ValueId key) {
    const int64_t salt = ++sequences_;
    thread(region, key);
    region.nodes.push_back({"next_random_key", "", {key}, {new_value()}, {{"salt", salt}}, {}});
    return region.nodes.back().outputs[0];
  }

  void thread(Region& region, ValueId key) {
    for (Node& node : region.nodes) {
      if (lacks_a_key(node)) {
        node.inputs.resize(std::max(node.inputs.size(), kKeyInput + 1), kNoValue);
        node.inputs[kKeyInput] = key;
      } else if (node.op == "while" && std::ranges::any_of(node.regions, needs_a_key)) {
        carry_through_while_loop(node, key);
      } else if (node.op == "for" && needs_a_key(node.regions[0])) {
        carry_through_for_loop(node, key);
      } else {
        for (Region& inner : node.regions) thread(inner, key);
      }
    }
  }

  void carry_through_while_loop(Node& loop, ValueId key) {
    loop.inputs.push_back(key);
    loop.outputs.push_back(new_value());
    Region& condition = loop.regions[0];
    Region& body = loop.regions[1];
    thread(condition, condition.parameters.emplace_back(new_value()));
    body.results.push_back(thread_and_advance(body, body.parameters.emplace_back(new_value())));
  }

  void carry_through_for_loop(Node& loop, ValueId key) {
    const ForLayout layout(loop);
    const auto place = static_cast<ptrdiff_t>(layout.state_count);
    loop.inputs.insert(loop.inputs.begin() + static_cast<ptrdiff_t>(layout.first_state) + place, key);
    loop.outputs.insert(loop.outputs.begin() + place, new_value());
    Region& body = loop.regions[0];
    const ValueId next_key = thread_and_advance(body, body.parameters.emplace_back(new_value()));
    body.results.insert(body.results.begin() + place, next_key);
  }

  Graph& graph_;
  int64_t sequences_ = 0;
};

}  // namespace

std::optional<KeyedBody> with_random_keys(Graph& graph) {
  if (!needs_a_key(graph.body)) return std::nullopt;
  return KeyThreader(graph).run();
}

// Odd factors, so that seeds differ and streams differ. Keys are scrambled before they are used.
uint64_t first_random_key(uint64_t seed, uint64_t stream) {
  return seed * 0xd1342543de82ef95 + stream * 0xa0761d6478bd642f;
}

}  // namespace graphrun::ir
