// If, Loop and Scan. What a loop gives at every step is collected in a list, and stacked at the end.
#include <algorithm>

#include "serialization/onnx/ops/common.h"
#include "serialization/onnx/tensors.h"

namespace graphrun::onnx {
namespace {

Vars part_of(const Vars& values, size_t begin, size_t end) {
  return {values.begin() + static_cast<ptrdiff_t>(begin), values.begin() + static_cast<ptrdiff_t>(end)};
}

/// `carried`, and an empty list for each further output of the body.
Vars with_empty_lists(GraphBuilder& g, Vars carried, const Subgraph& body) {
  if (body.outputs.size() < carried.size()) fail_argument("its body has too few outputs");
  while (carried.size() < body.outputs.size()) carried.push_back(g.op("list_create", {}));
  return carried;
}

/// The results of a body, with those from `first` on appended to the lists at their place in the state.
Vars appended_to_lists(GraphBuilder& g, Vars results, const Vars& state, size_t first) {
  for (size_t i = first; i < results.size(); ++i) results[i] = g.op("list_append", {state[i], results[i]});
  return results;
}

/// If there was no step, only the declaration tells the type.
Vars with_lists_stacked(GraphBuilder& g, Vars state, size_t first, const Subgraph& body) {
  for (size_t i = first; i < body.outputs.size(); ++i) {
    const ValueMessage& declared = body.outputs[i];
    Shape shape{0};
    for (const int64_t dim : declared.shape.value_or(Shape{})) shape.push_back(std::max<int64_t>(dim, 0));
    const DType dtype =
        declared.element_type.value_or(0) == 0 ? DType::F32 : dtype_from_onnx(*declared.element_type);
    state[i] = g.op("list_stack", {state[i], {}, g.constant(Tensor::uninitialized({dtype, shape}))});
  }
  return state;
}

Results translate_if(NodeContext& n) {
  const Subgraph& then_branch = n.subgraph("then_branch");
  const Subgraph& else_branch = n.subgraph("else_branch");
  return n.g.if_else(n.input(0), [&] { return then_branch.call({}); }, [&] { return else_branch.call({}); });
}

/// The state is the body's outputs (the condition, carried values, lists), and then the counter. The body's
/// condition counts even if the node has none, and the body sees it and the counter in the rank that it
/// declares. Both are as in ONNX Runtime.
Results translate_loop(NodeContext& n) {
  GraphBuilder& g = n.g;
  const Subgraph& body = n.subgraph("body");
  const Var most = as_scalar(n.optional_input(0));
  const Var condition = as_scalar(n.optional_input(1));
  Vars carried{condition ? condition : g.constant(Tensor::scalar(DType::Bool, true))};
  for (size_t i = 2; i < n.inputs().size(); ++i) carried.push_back(n.input(i));
  Vars initial = with_empty_lists(g, carried, body);
  initial.push_back(n.number(0));

  const auto continues = [&](const Vars& state) {
    return most ? g.op("and", {state[0], g.op("less", {state.back(), most})}) : state[0];
  };
  const auto step = [&](const Vars& state) {
    Vars arguments = part_of(state, 0, carried.size());
    arguments.insert(arguments.begin(), state.back());
    for (size_t i = 0; i < 2 && i < body.inputs.size(); ++i) {
      if (body.inputs[i].shape.value_or(Shape{}).size() == 1) arguments[i] = reshape(arguments[i], {1});
    }
    Vars next = appended_to_lists(g, body.call(arguments), state, carried.size());
    next[0] = as_scalar(next[0]);
    next.push_back(state.back() + 1);
    return next;
  };
  return part_of(with_lists_stacked(g, g.while_loop(initial, continues, step), carried.size(), body), 1,
                 body.outputs.size());
}

/// Runs the body along axis 0 of each series.
Vars scanned(GraphBuilder& g, const Vars& carried, const Vars& series, const Subgraph& body) {
  const auto step = [&](Var index, const Vars& state) {
    Vars arguments = part_of(state, 0, carried.size());
    for (const Var x : series) arguments.push_back(g.op("gather", {x, index}));
    return appended_to_lists(g, body.call(arguments), state, carried.size());
  };
  return with_lists_stacked(
      g, counted_loop(size_of_axis(series[0], 0), with_empty_lists(g, carried, body), step), carried.size(),
      body);
}

Integers scan_setting(NodeContext& n, const char* name, size_t count) {
  Integers values = n.integers(name, Integers(count, 0));
  if (values.size() != count) fail_argument("{} needs {} values", name, count);
  return values;
}

Var reversed_if(Var x, int64_t backward) {
  return backward != 0 ? x.builder->op("reverse", {x, x.builder->integers({0})}) : x;
}

Results translate_scan(NodeContext& n) {
  if (n.opset < 9) fail_unsupported("the batch axis of opset {}", n.opset);
  const Subgraph& body = n.subgraph("body");
  const int64_t series_count = n.integer("num_scan_inputs");
  if (series_count < 1 || series_count > std::ssize(n.inputs()))
    fail_argument("it cannot scan {} inputs", series_count);
  const size_t carried = n.inputs().size() - series_count;
  const Integers input_axes = scan_setting(n, "scan_input_axes", series_count);
  const Integers input_directions = scan_setting(n, "scan_input_directions", series_count);
  Vars series;
  for (int64_t i = 0; i < series_count; ++i)
    series.push_back(reversed_if(move_axis(n.input(carried + i), input_axes[i], 0), input_directions[i]));

  Vars results = scanned(n.g, part_of(n.inputs(), 0, carried), series, body);
  const Integers output_axes = scan_setting(n, "scan_output_axes", results.size() - carried);
  const Integers output_directions = scan_setting(n, "scan_output_directions", results.size() - carried);
  for (size_t i = 0; i < output_axes.size(); ++i)
    results[carried + i] =
        move_axis(reversed_if(results[carried + i], output_directions[i]), 0, output_axes[i]);
  return results;
}

constexpr Translation kControlTranslations[] = {
    {"If", translate_if},
    {"Loop", translate_loop},
    {"Scan", translate_scan},
};

}  // namespace

Translations control_translations() { return kControlTranslations; }

}  // namespace graphrun::onnx
