#include "ir/ops/registry.h"

#include <map>
#include <unordered_map>

namespace graphrun::ir {

// Each is defined in the file of its name.
OpFamily activation_ops();
OpFamily arithmetic_ops();
OpFamily attention_ops();
OpFamily block_ops();
OpFamily cached_attention_ops();
OpFamily control_ops();
OpFamily convolution_ops();
OpFamily creation_ops();
OpFamily fourier_ops();
OpFamily gradient_ops();
OpFamily grouping_ops();
OpFamily einsum_ops();
OpFamily indexing_ops();
OpFamily normalization_ops();
OpFamily quantization_ops();
OpFamily random_ops();
OpFamily rearranging_ops();
OpFamily recurrent_ops();
OpFamily reduction_ops();
OpFamily resize_ops();
OpFamily compaction_ops();
OpFamily selection_ops();
OpFamily shape_ops();
OpFamily tree_ops();
OpFamily warping_ops();

const std::vector<OpFamily>& op_families() {
  // clang-format off
  static const std::vector<OpFamily> families = {
      arithmetic_ops(),
      activation_ops(),
      reduction_ops(),
      grouping_ops(),
      creation_ops(),
      shape_ops(),
      block_ops(),
      indexing_ops(), compaction_ops(),
      convolution_ops(),
      normalization_ops(),
      rearranging_ops(),
      einsum_ops(),
      resize_ops(),
      recurrent_ops(),
      selection_ops(),
      random_ops(),
      attention_ops(),
      cached_attention_ops(),
      quantization_ops(),
      warping_ops(),
      fourier_ops(),
      tree_ops(),
      gradient_ops(),
      control_ops(),
  };
  // clang-format on
  return families;
}

namespace {

void for_each_node(const Region& region, const std::function<void(const Node&)>& visit) {
  for (const Node& node : region.nodes) {
    visit(node);
    for (const Region& inner : node.regions) for_each_node(inner, visit);
  }
}

/// Empty if the node is supported.
std::string unsupported_part(const Node& node) {
  if (node.op == kUnsupportedOp) return escape(node.attributes.text("what", "an op"));
  const RegisteredOp* op = find_op(node.op);
  if (op == nullptr) return "op " + quote(node.op);
  for (const Attribute& attribute : node.attributes) {
    if (!op->signature.has_attribute(attribute.name))
      return format("attribute {} of op {}", quote(attribute.name), quote(node.op));
  }
  return "";
}

}  // namespace

const RegisteredOp* find_op(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, RegisteredOp> map;
    for (const OpFamily& family : op_families()) {
      for (const OpDefinition& op : family.ops) {
        if (!map.emplace(op.name, RegisteredOp{op, {op.inputs, op.attributes}}).second)
          fail_internal("op {} is defined twice", quote(op.name));
      }
    }
    return map;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : &found->second;
}

std::vector<std::string> find_unsupported(const Region& region) {
  std::map<std::string, std::vector<const Node*>> users;
  for_each_node(region, [&](const Node& node) {
    if (const std::string part = unsupported_part(node); !part.empty()) users[part].push_back(&node);
  });
  std::vector<std::string> lines;
  for (const auto& [part, nodes] : users) {
    const std::string others = nodes.size() > 1 ? format(" and {} more", nodes.size() - 1) : "";
    lines.push_back(nodes[0]->name.empty() ? part
                                           : format("{} (node {}{})", part, quote(nodes[0]->name), others));
  }
  return lines;
}

void check_ops(const Region& region) {
  const std::vector<std::string> unsupported = find_unsupported(region);
  if (!unsupported.empty()) fail_unsupported("not supported: {}", join(unsupported, "; "));
  for_each_node(region, [](const Node& node) { find_op(node.op)->signature.check_inputs(node); });
}

std::string op_reference() {
  std::string text;
  for (const OpFamily& family : op_families()) {
    text += format("\n## {}\n\n| Op | Inputs | Attributes | Result |\n|---|---|---|---|\n", family.title);
    for (const OpDefinition& op : family.ops) {
      text += format("| `{}` | {} | {} | {} |\n", op.name, op.inputs, op.attributes, op.summary);
    }
  }
  return text;
}

}  // namespace graphrun::ir
