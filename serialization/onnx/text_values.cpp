#include "serialization/onnx/text_values.h"

#include <algorithm>
#include <numeric>
#include <string_view>

#include "graph/error.h"

namespace graphrun::onnx {

std::string some_of(const Texts& names) {
  constexpr size_t kMostNamed = 32;
  Texts quoted;
  for (size_t i = 0; i < std::min(names.size(), kMostNamed); ++i) quoted.push_back(quote(names[i]));
  const size_t rest = names.size() - quoted.size();
  return join(quoted, ", ") + (rest > 0 ? format(" and {} more", rest) : "");
}

Var TextValues::constant(GraphBuilder& g, Texts names, const Shape& shape) {
  if (element_count(shape) != std::ssize(names)) fail_file("{} strings do not fit {}", names.size(), shape);
  Integers indices(names.size());
  std::iota(indices.begin(), indices.end(), 0);
  const Var value = g.constant(Tensor::of(shape, indices));
  names_[value.id] = std::make_shared<const Texts>(std::move(names));
  return value;
}

Var TextValues::inherit(Var indices, Var source) {
  if (const auto found = names_.find(source.id); found != names_.end())
    names_.emplace(indices.id, found->second);
  return indices;
}

const Texts* TextValues::names_of(Var value) const {
  const auto found = names_.find(value.id);
  return found == names_.end() ? nullptr : found->second.get();
}

bool TextValues::is_moved_by(const NodeMessage& node, const Vars& inputs) const {
  const auto count = std::ranges::count_if(inputs, [&](Var input) { return names_of(input) != nullptr; });
  if (count == 0) return false;
  constexpr std::string_view kMoves[] = {"ArrayFeatureExtractor",
                                         "Cast",  // whose translation sees to it that the result is text too
                                         "Expand",
                                         "Flatten",
                                         "Gather",
                                         "Identity",
                                         "Reshape",
                                         "Slice",
                                         "Squeeze",
                                         "Tile",
                                         "Transpose",
                                         "Unsqueeze"};
  const Texts* first = names_of(inputs[0]);
  const auto has_the_same_names = [&](Var input) {
    return names_of(input) != nullptr && *names_of(input) == *first;
  };
  const bool moves = std::ranges::find(kMoves, node.op) != std::end(kMoves);
  if (first != nullptr &&
      (node.op == "Concat" ? std::ranges::all_of(inputs, has_the_same_names) : moves && count == 1)) {
    return true;
  }
  fail_unsupported("element type string");
}

}  // namespace graphrun::onnx
