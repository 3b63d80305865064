#include "tests/fuzz/graph_mutation.h"

#include <cmath>
#include <limits>

#include "graph/limits.h"
#include "ir/ops/op.h"
#include "ir/ops/registry.h"

namespace graphrun::test {
namespace {

int64_t unlikely_integer(Dice& dice) {
  if (dice.one_in(2)) return dice.between(-2, 4);
  constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
  const int64_t large = dice.pick<int64_t>({65, int64_t{1} << 31, int64_t{1} << 33, limits::kElements - 1,
                                            limits::kElements, kHighest / 2 + 1, kHighest});
  return dice.one_in(3) ? -large - 1 : large;
}

double unlikely_real(Dice& dice) {
  return dice.pick<double>({0, -1, 0.5, 1e-30, 1e10, 1e30, -1e30, INFINITY, NAN});
}

Integers mutated(Integers values, Dice& dice) {
  if (values.empty() || dice.one_in(6)) values.push_back(dice.between(0, 2));
  if (dice.one_in(6)) {
    values.pop_back();
  } else if (dice.one_in(6)) {
    values.assign(values.size(), unlikely_integer(dice));
  } else {
    const int64_t value = unlikely_integer(dice);
    values[dice.below(std::ssize(values))] = value;
  }
  return values;
}

void mutate_attribute(Node& node, Dice& dice) {
  const ir::RegisteredOp* op = ir::find_op(node.op);
  if (op == nullptr || op->signature.attribute_names().empty()) return;
  const std::string name(dice.pick(op->signature.attribute_names()));
  const Attribute* old = node.attributes.find(name);
  if (const Integers* list = old != nullptr ? std::get_if<Integers>(&old->data) : nullptr)
    return node.attributes.set({name, mutated(*list, dice)});
  if (old != nullptr && std::holds_alternative<double>(old->data))
    return node.attributes.set({name, unlikely_real(dice)});
  if (old != nullptr || dice.one_in(2)) return node.attributes.set({name, unlikely_integer(dice)});
  node.attributes.set({name, mutated(Integers(dice.pick({1, 2, 2, 4}), 1), dice)});
}

void mutate_value(ValueInfo& value, Dice& dice) {
  if (!value.data) {
    if (dice.one_in(4)) {
      value.dtype = dice.pick(kAllDTypes);
    } else {
      value.shape = mutated(value.shape.value_or(Shape{}), dice);
    }
  } else if (value.data->size() == 0 || dice.one_in(4)) {
    value.data = Tensor::integers(mutated(value.data->cast(DType::I64).to_integers(), dice));
  } else {
    Tensor changed = Tensor::copy_of(value.data->type(), value.data->data());
    const Scalar element =
        is_float(changed.dtype()) ? Scalar(unlikely_real(dice)) : Scalar(unlikely_integer(dice));
    changed.set(dice.below(changed.size()), element);
    value.data = changed;
  }
}

}  // namespace

void mutate_graph(Graph& graph, Dice& dice) {
  if (graph.body.nodes.empty()) return;
  Node& node = graph.body.nodes[dice.below(std::ssize(graph.body.nodes))];
  if (dice.one_in(12)) {
    node.op = dice.pick(dice.pick(ir::op_families()).ops).name;
    node.attributes = {};
  } else if (node.inputs.empty() || dice.one_in(3)) {
    mutate_attribute(node, dice);
  } else if (ValueId& input = node.inputs[dice.below(std::ssize(node.inputs))]; dice.one_in(12)) {
    input = dice.one_in(2) ? kNoValue : dice.pick(node.inputs);
  } else if (input != kNoValue && graph.values[input].kind != ValueKind::Computed) {
    mutate_value(graph.values[input], dice);
  } else if (!graph.body.parameters.empty()) {
    mutate_value(graph.values[dice.pick(graph.body.parameters)], dice);
  }
}

}  // namespace graphrun::test
