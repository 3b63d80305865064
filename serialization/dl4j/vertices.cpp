// The vertices of a ComputationGraph.
#include <algorithm>

#include "serialization/dl4j/translation.h"

namespace graphrun::dl4j {
namespace {

struct Vertex {
  Translation& network;
  const Config& config;
  std::vector<Signal> inputs;

  GraphBuilder& g() const { return network.g; }
  const Signal& x() const { return inputs[0]; }

  /// The mask of the network input that the member names, if it names one.
  Mask named_mask(const char* key) const {
    return config.has(key) ? network.input(config.text(key)).mask : Mask{};
  }

  /// `op` of all values, and `mask_op` of all masks.
  Signal combined(const char* op, Attributes attributes, const char* mask_op) const {
    Vars values;
    std::vector<Mask> masks;
    ShapeTrace trace;
    for (const Signal& input : inputs) {
      values.push_back(input.value);
      masks.push_back(input.mask);
      trace.join(input.trace);
    }
    return {g().op(op, values, std::move(attributes)), combine_masks(masks, mask_op), trace};
  }
};

Signal layer_vertex(Vertex& v) {
  const Config* preprocessor = v.config.find("preProcessor");
  return translate_layer(
      v.network, v.config["layerConf"]["layer"],
      preprocessor != nullptr ? translate_preprocessor(v.network, *preprocessor, v.x()) : v.x());
}

Signal merge_vertex(Vertex& v) {
  Signal y = v.combined("concat", {{"axis", v.config.integer("mergeAxis", 1)}}, "maximum");
  // If all parts but one state their channels, the next layer tells the rest.
  if (std::ranges::count(v.inputs, kUnknownDim, &Signal::channels) != 1) return y.with_channels(y.value);
  y.trace = std::ranges::find(v.inputs, kUnknownDim, &Signal::channels)->trace;
  for (const Signal& part : v.inputs) y.trace.add_channels(std::max<int64_t>(part.channels, 0));
  return y;
}

Signal elementwise_vertex(Vertex& v) {
  constexpr const char* kOps[] = {"add", "sub", "mul", "maximum", "add"};
  const Signal y = v.combined(kOps[v.config.choice("op", {"Add", "Subtract", "Product", "Max", "Average"})],
                              {}, "maximum");
  return v.config.text("op") == "Average" ? y.with(y.value / static_cast<double>(v.inputs.size())) : y;
}

Signal subset_vertex(Vertex& v) {
  return v.x().with_channels(
      slice_axis(v.x().value, 1, v.config.integer("from"), v.config.integer("to") + 1));
}

Signal reshape_vertex(Vertex& v) {
  const Shape shape = v.config.integers("newShape");
  const bool is_column_major = v.config.choice("reshapeOrder", {"c", "f"}) == 1;
  const Var y =
      is_column_major
          ? apply("transpose", reshape(apply("transpose", v.x().value), {shape.rbegin(), shape.rend()}))
          : reshape(v.x().value, shape);
  if (!v.config.has("maskShape")) return {y, v.x().mask};
  const Shape mask_shape = v.config.integers("maskShape");
  const Mask::Form form = shape.size() == 2 ? Mask::Form::Rows : Mask::Form::Series;
  if (mask_shape.size() != 2 && v.x().mask.form != Mask::Form::None)
    fail_unsupported("maskShape {} is not supported: it must have two axes", mask_shape);
  return {y, v.x().mask.transformed(form, [&](Var mask) { return reshape(mask, mask_shape); })};
}

Signal unstack_vertex(Vertex& v) {
  const int64_t count = v.config.integer("stackSize");
  const int64_t part = v.config.integer("from");
  if (part < 0 || part >= count) fail_file("a stack of {} has no part {}", count, part);
  const auto part_of = [&](Var stack) {
    const Var rows = reshape(extent(stack, 0), {1}) / static_cast<double>(count);
    return v.g().op("slice", {stack, rows * static_cast<double>(part), rows * static_cast<double>(part + 1)});
  };
  return {part_of(v.x().value), v.x().mask.transformed(v.x().mask.form, part_of), v.x().trace};
}

Var euclidean_norm(Var x, Var axes, DType dtype) {
  const Var wide = cast(x, compute_dtype(dtype));
  return sqrt(x.builder->op("reduce_sum", {wide * wide, axes}, {{"keep_dims", true}}));
}

Signal distance_vertex(Vertex& v) {
  const Var difference = apply("flatten", v.inputs[0].value - v.inputs[1].value);
  return {cast(euclidean_norm(difference, v.g().integers({1}), v.network.dtype()), v.network.dtype())};
}

Signal normalize_vertex(Vertex& v) {
  const DType dtype = v.network.dtype();
  const Var x = v.x().value;
  const Integers given = v.config.has("dimension") ? v.config.integers("dimension") : Integers{};
  const Var norm = euclidean_norm(x, given.empty() ? axes_from(x, 1) : v.g().integers(given), dtype);
  return v.x().with(
      cast(cast(x, compute_dtype(dtype)) / apply_number("maximum", norm, v.config.real("eps", 1e-8)), dtype));
}

Signal pool_helper_vertex(Vertex& v) {
  Signal y = v.x().with(slice_axis(slice_axis(v.x().value, 2, 1), 3, 1));
  y.trace.expect({.space = 2});
  for (const int64_t axis : {0, 1}) y.trace.change_extent(axis, 1, 1);
  return y;
}

Signal last_step_vertex(Vertex& v) {
  v.x().trace.expect({.space = 1});
  return {.value = last_step(swap_time_and_channels(v.x().value), v.named_mask("maskArrayInputName")),
          .channels = v.x().channels};
}

Signal duplicate_vertex(Vertex& v) {
  const Signal& series = v.network.input(v.config.text("inputName"));
  series.trace.expect({.space = 1});
  v.x().trace.expect({});
  const Var shape = reshape(extent(series.value, -1), {1});
  return {.value = v.g().op("broadcast", {expand_dims(v.x().value, {2}), shape}),
          .mask = series.mask,
          .channels = v.x().channels};
}

Signal reverse_vertex(Vertex& v) {
  v.x().trace.expect({.space = 1});
  return v.x().with(swap_time_and_channels(
      reverse_steps(swap_time_and_channels(v.x().value), v.named_mask("maskArrayInputName"))));
}

struct VertexDefinition {
  std::string_view name;
  size_t input_count;  // 0 for any
  Signal (*translate)(Vertex&);
};

constexpr VertexDefinition kVertices[] = {
    {"LayerVertex", 1, layer_vertex},
    {"MergeVertex", 0, merge_vertex},
    {"ElementWiseVertex", 0, elementwise_vertex},
    {"SubsetVertex", 1, subset_vertex},
    {"ScaleVertex", 1, [](Vertex& v) { return v.x().with(v.x().value * v.config.real("scaleFactor")); }},
    {"ShiftVertex", 1, [](Vertex& v) { return v.x().with(v.x().value + v.config.real("shiftFactor")); }},
    {"ReshapeVertex", 1, reshape_vertex},
    {"StackVertex", 0, [](Vertex& v) { return v.combined("concat", {}, "concat"); }},
    {"UnstackVertex", 1, unstack_vertex},
    {"L2Vertex", 2, distance_vertex},
    {"L2NormalizeVertex", 1, normalize_vertex},
    {"PoolHelperVertex", 1, pool_helper_vertex},
    {"LastTimeStepVertex", 1, last_step_vertex},
    {"DuplicateToTimeSeriesVertex", 1, duplicate_vertex},
    {"ReverseTimeSeriesVertex", 1, reverse_vertex},
    {"AttentionVertex", 3,
     [](Vertex& v) { return translate_attention_vertex(v.network, v.config, v.inputs); }},
    {"PreprocessorVertex", 1,
     [](Vertex& v) { return translate_preprocessor(v.network, v.config["preProcessor"], v.x()); }},
    {"FrozenVertex", 0,
     [](Vertex& v) { return translate_vertex(v.network, v.config["underlying"], v.inputs); }},
};

}  // namespace

Texts vertex_names() {
  Texts names;
  for (const VertexDefinition& definition : kVertices) names.emplace_back(definition.name);
  return names;
}

Signal translate_vertex(Translation& network, const Config& config, std::vector<Signal> inputs) {
  const std::string name = config.class_name();
  for (const VertexDefinition& definition : kVertices) {
    if (definition.name != name) continue;
    if (inputs.empty() || (definition.input_count != 0 && inputs.size() != definition.input_count))
      fail_file("it cannot take {} inputs", inputs.size());
    Vertex vertex{network, config, std::move(inputs)};
    return definition.translate(vertex);
  }
  config.refuse_class();
}

}  // namespace graphrun::dl4j
