#include "ir/ops/op.h"

#include "ir/ops/registry.h"

namespace graphrun::ir {

Attributes attributes_with_defaults(const Node& node) {
  return find_op(node.op)->signature.with_defaults(node.attributes);
}

OpContext::OpContext(const Node& node, Builder& builder, Values inputs, Oracle& oracle)
    : attributes(attributes_with_defaults(node)),
      builder(builder),
      node_(node),
      inputs_(std::move(inputs)),
      oracle_(oracle) {}

Value OpContext::input(size_t index) const {
  if (!has_input(index)) fail_argument("input {} is missing", index);
  return inputs_[index];
}

Values OpContext::inputs(size_t first) const {
  Values values;
  for (size_t index = first; index < inputs_.size(); ++index) values.push_back(input(index));
  return values;
}

Integers OpContext::known_integers(size_t index) const { return known(input(index)).to_integers(); }

int64_t OpContext::known_integer(size_t index) const {
  if (input(index).size() != 1)
    fail_argument("input {} must be one number, not {}", index, input(index).type());
  return known_integers(index)[0];
}

Dims OpContext::known_sizes(Value value) const {
  return is_integer(value.dtype()) ? oracle_.sizes_of(value) : Dims(known(value).to_integers());
}

Dim OpContext::known_size(Value value) const {
  if (value.size() != 1) fail_argument("a size must be one number, not {}", value.type());
  return known_sizes(value)[0];
}

}  // namespace graphrun::ir
