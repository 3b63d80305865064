#include "serialization/onnx/inlining.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "graph/limits.h"

namespace graphrun::onnx {
namespace {

class InliningCounter {
 public:
  explicit InliningCounter(const ModelMessage& model) {
    for (const FunctionMessage& function : model.functions)
      functions_[{function.domain, function.name, function.overload}] = {&function};
  }

  /// Recursion and deep nesting count as nothing, since the reader refuses them.
  int64_t count_within(const std::vector<NodeMessage>& nodes, int depth) {
    if (depth > limits::kNesting) return 0;
    int64_t count = 0;
    for (const NodeMessage& node : nodes) {
      if (const auto found = functions_.find({node.domain, node.op, node.overload});
          found != functions_.end())
        count += count_call(found->second, depth);
      for (const AttributeMessage& attribute : node.attributes) {
        if (!attribute.graph) continue;
        const std::vector<NodeMessage> inner = decode_graph(*attribute.graph).nodes;
        count += std::ssize(inner) + count_within(inner, depth + 1);
      }
      count = std::min(count, limits::kNodes + 1);
    }
    return count;
  }

 private:
  struct Function {
    const FunctionMessage* message;
    std::optional<int64_t> nodes;
  };

  int64_t count_call(Function& function, int depth) {
    if (!function.nodes) {
      function.nodes = 0;
      function.nodes = std::ssize(function.message->nodes) + count_within(function.message->nodes, depth + 1);
    }
    return *function.nodes;
  }

  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, Function> functions_;
};

}  // namespace

int64_t count_inlined_nodes(const ModelMessage& model) {
  return model.functions.empty() ? 0 : InliningCounter(model).count_within(model.graph.nodes, 0);
}

}  // namespace graphrun::onnx
