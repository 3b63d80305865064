// Sequences inside a model are lists. An optional is the value that it holds: an empty one is refused.
#include "serialization/onnx/ops/common.h"

namespace graphrun::onnx {
namespace {

Var length_of(Var list) { return apply("list_size", list); }
Var list_element(Var list, Var index) { return list.builder->op("list_read", {list, index}); }

Var generated_list(Var length, const std::function<Var(Var)>& element_at) {
  GraphBuilder& g = *length.builder;
  return counted_loop(length, {g.op("list_create", {})}, [&](Var index, const Vars& list) {
    return Vars{g.op("list_append", {list[0], element_at(index)})};
  })[0];
}

Var with_axes_moved(Var list, int64_t from, int64_t to) {
  if (from == to) return list;
  return generated_list(length_of(list),
                        [&](Var index) { return move_axis(list_element(list, index), from, to); });
}

Results translate_sequence_empty(NodeContext& n) {
  n.accept("dtype");  // a list has the dtype of what is put in it
  return n.g.op("list_create", {});
}

Results translate_sequence_construct(NodeContext& n) {
  Var list = n.g.op("list_create", {});
  for (const Var x : n.inputs()) list = n.g.op("list_append", {list, x});
  return list;
}

Var checked_position(Var position, Var length, const char* comparison) {
  GraphBuilder& g = *length.builder;
  position = wrapped(position, length);
  const Var inside = g.op("and", {g.op("greater_equal", {position, g.scalar_like(position, 0)}),
                                  g.op(comparison, {position, length})});
  return g.op("assert", {inside, position}, {{"message", "a position is outside its sequence"}});
}

Results translate_sequence_insert(NodeContext& n) {
  const Var list = n.input(0);
  if (!n.optional_input(2)) return n.g.op("list_append", {list, n.input(1)});
  const Var length = length_of(list);
  const Var position = checked_position(n.input(2), length, "less_equal");
  return generated_list(length + 1, [&](Var index) {
    const Var source = index - cast(n.g.op("greater", {index, position}), DType::I64);
    return n.g.if_else(
        n.g.op("equal", {index, position}), [&] { return Vars{n.input(1)}; },
        [&] { return Vars{list_element(list, source)}; })[0];
  });
}

Results translate_sequence_erase(NodeContext& n) {
  const Var list = n.input(0);
  const Var length = length_of(list);
  const Var position = checked_position(n.optional_input(1) ? n.input(1) : n.number(-1), length, "less");
  return generated_list(length - 1, [&](Var index) {
    return list_element(list, index + cast(n.g.op("greater_equal", {index, position}), DType::I64));
  });
}

Results translate_concat_from_sequence(NodeContext& n) {
  const int64_t axis = n.integer("axis");
  const Var joined = n.flag("new_axis") ? apply("list_stack", n.input(0))
                                        : apply("list_concat", with_axes_moved(n.input(0), axis, 0));
  return move_axis(joined, 0, axis);
}

Results translate_split_to_sequence(NodeContext& n) {
  GraphBuilder& g = n.g;
  const int64_t axis = n.integer("axis", 0);
  const Var x = move_axis(n.input(0), axis, 0);
  if (!n.flag("keepdims", true) && !n.optional_input(1))
    return g.op("list_scatter", {g.op("list_create", {}), x});
  const Var split = n.optional_input(1) ? cast(n.input(1), DType::I64) : n.number(1);
  const auto equal_sizes = [&] {
    const Var extent = size_of_axis(x, 0);
    return Vars{g.op("minimum", {split, extent - g.op("range", {n.number(0), extent, split})})};
  };
  const Var sizes =
      g.if_else(cast(apply("rank_of", split), DType::Bool), [&] { return Vars{split}; }, equal_sizes)[0];
  return with_axes_moved(g.op("list_split", {x, sizes}), 0, axis);
}

Results translate_optional(NodeContext& n) {
  if (!n.optional_input(0)) fail_unsupported("no value");
  return n.input(0);
}

Results translate_optional_has_element(NodeContext& n) {
  if (!n.optional_input(0)) return n.g.constant(Tensor::scalar(DType::Bool, false));
  // It reads the value, so that it is refused along with one that might be absent.
  return n.g.op("greater_equal", {apply("size_of", n.input(0)), n.number(0)});
}

constexpr Translation kSequenceTranslations[] = {
    {"SequenceEmpty", translate_sequence_empty},
    {"SequenceConstruct", translate_sequence_construct},
    {"SequenceLength", "list_size"},
    {"SequenceAt",
     [](NodeContext& n) -> Results {
       return list_element(n.input(0), wrapped(n.input(1), length_of(n.input(0))));
     }},
    {"SequenceInsert", translate_sequence_insert},
    {"SequenceErase", translate_sequence_erase},
    {"ConcatFromSequence", translate_concat_from_sequence},
    {"SplitToSequence", translate_split_to_sequence},
    {"Optional", translate_optional},
    {"OptionalGetElement", translate_optional},
    {"OptionalHasElement", translate_optional_has_element},
};

}  // namespace

Translations sequence_translations() { return kSequenceTranslations; }

}  // namespace graphrun::onnx
