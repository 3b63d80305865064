// If, Loop and Scan.
#include <algorithm>
#include <span>
#include <utility>

#include "serialization/onnx/ops/common.h"
#include "serialization/onnx/tensors.h"

namespace graphrun::onnx {
namespace {

Vars part_of(const Vars& values, size_t begin, size_t end) {
  return {values.begin() + static_cast<ptrdiff_t>(begin), values.begin() + static_cast<ptrdiff_t>(end)};
}

/// For each output of the body after the first `carried`. If there is no turn, only its declaration tells the
/// type.
Vars empty_stacks(GraphBuilder& g, const Subgraph& body, size_t carried) {
  if (body.outputs.size() < carried) fail_argument("its body has too few outputs");
  Vars stacks;
  for (const ValueMessage& declared : std::span(body.outputs).subspan(carried)) {
    Shape shape{0};
    for (const int64_t dim : declared.shape.value_or(Shape{})) shape.push_back(std::max<int64_t>(dim, 0));
    const DType dtype =
        declared.element_type.value_or(0) == 0 ? DType::F32 : dtype_from_onnx(*declared.element_type);
    stacks.push_back(g.constant(Tensor::uninitialized({dtype, shape})));
  }
  return stacks;
}

Results translate_if(NodeContext& n) {
  const Subgraph& then_branch = n.subgraph("then_branch");
  const Subgraph& else_branch = n.subgraph("else_branch");
  return n.g.if_else(n.input(0), [&] { return then_branch.call({}); }, [&] { return else_branch.call({}); });
}

/// The state is the condition, the counter and the carried values. The body's condition counts even if the
/// node has none, and the body sees it and the counter in the rank that it declares. Both are as in ONNX
/// Runtime.
Results translate_loop(NodeContext& n) {
  GraphBuilder& g = n.g;
  const Subgraph& body = n.subgraph("body");
  const Var condition = as_scalar(n.optional_input(1));
  GraphBuilder::ForLoop loop{
      .count = as_scalar(n.optional_input(0)),
      .state = {condition ? condition : g.constant(Tensor::scalar(DType::Bool, true)), n.number(0)},
      .breaks = true};
  for (size_t i = 2; i < n.inputs().size(); ++i) loop.state.push_back(n.input(i));
  loop.empty_stacks = empty_stacks(g, body, loop.state.size() - 1);

  const Vars results = g.for_loop(loop, [&](const Vars& state) {
    Vars arguments = state;
    std::swap(arguments[0], arguments[1]);
    for (size_t i = 0; i < 2 && i < body.inputs.size(); ++i) {
      if (body.inputs[i].shape.value_or(Shape{}).size() == 1) arguments[i] = reshape(arguments[i], {1});
    }
    Vars next = body.call(arguments);
    next[0] = as_scalar(next[0]);
    next.insert(next.begin() + 1, state[1] + 1);
    return next;
  });
  return part_of(results, 2, results.size());
}

/// Runs the body along axis 0 of each series.
Vars scanned(GraphBuilder& g, const Vars& carried, const Vars& series, const Subgraph& body) {
  const GraphBuilder::ForLoop loop{size_of_axis(series[0], 0), series, carried,
                                   empty_stacks(g, body, carried.size())};
  return g.for_loop(loop, [&](Vars arguments) {
    std::ranges::rotate(arguments, arguments.begin() + std::ssize(series));
    return body.call(arguments);
  });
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
