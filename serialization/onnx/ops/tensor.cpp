// Creating, reshaping and indexing tensors.
#include "serialization/onnx/ops/common.h"

namespace graphrun::onnx {
namespace {

Results translate_constant(NodeContext& n) {
  if (n.has("value")) return n.g.constant(n.tensor("value"));
  if (n.has("value_int")) return n.number(n.integer("value_int"));
  if (n.has("value_ints")) return n.g.integers(n.integers("value_ints"));
  if (n.has("value_float")) return n.g.constant(Tensor::scalar(DType::F32, n.real("value_float")));
  if (!n.has("value_floats")) fail_unsupported("a value that is not a number");
  const Reals values = n.reals("value_floats");
  return n.g.constant(Tensor::of({std::ssize(values)}, values).cast(DType::F32));
}

Results translate_constant_of_shape(NodeContext& n) {
  return n.g.op(
      "full", {n.input(0), n.g.constant(n.has("value") ? n.tensor("value") : Tensor::scalar(DType::F32, 0))});
}

Results translate_range(NodeContext& n) {
  if (n.dtype("stash_type", DType::F32) != DType::F32) fail_unsupported("a stash_type other than f32");
  return n.g.op("range", n.inputs());
}

Results translate_eye_like(NodeContext& n) {
  const Var rows = expand_dims(count_up_to(size_of_axis(n.input(0), 0)), {1});
  const Var columns = count_up_to(size_of_axis(n.input(0), 1));
  return in_requested_dtype(n, n.g.op("equal", {columns - rows, n.number(n.integer("k", 0))}));
}

Results translate_one_hot(NodeContext& n) {
  const Var depth = cast(n.input(1), DType::I64);
  const Var indices = n.opset >= 11 ? wrapped(n.input(0), reshape(depth, {})) : n.input(0);
  return n.g.op("one_hot", {indices, depth, element(n.input(2), 1), element(n.input(2), 0)},
                n.forwarded("axis"));
}

Results translate_shape(NodeContext& n) {
  const Var shape = shape_of(n.input(0));
  return n.has("start") || n.has("end")
             ? slice_axis(shape, 0, n.integer("start", 0), n.integer("end", INT64_MAX))
             : shape;
}

Results translate_split(NodeContext& n) {
  const auto count = static_cast<int64_t>(n.output_count());
  if (n.integer("num_outputs", count) != count) fail_argument("num_outputs is not its number of outputs");
  return n.g.op_with_outputs("split", count, {n.input(0), n.attribute_or_input("split", 1)},
                             n.forwarded("axis"));
}

Results translate_slice(NodeContext& n) {
  return n.g.op("slice", {n.input(0), n.attribute_or_input("starts", 1), n.attribute_or_input("ends", 2),
                          n.attribute_or_input("axes", 3), n.optional_input(4)});
}

Results translate_pad(NodeContext& n) {
  const Var fill = n.has("value") ? n.g.scalar_like(n.input(0), n.real("value")) : n.optional_input(2);
  return n.g.op("pad", {n.input(0), n.attribute_or_input("pads", 1), fill, n.optional_input(3)},
                n.forwarded("mode"));
}

Results translate_center_crop_pad(NodeContext& n) {
  const Var x = n.input(0);
  const Var axes = n.has("axes") ? n.g.integers(n.integers("axes")) : axes_from(0, x);
  const Var growth = cast(n.input(1), DType::I64) - n.g.op("gather", {shape_of(x), axes});
  const Var before = growth / 2;
  return n.g.op("pad", {x, n.g.op("concat", {before, growth - before}), {}, axes});
}

Var blocks_moved(NodeContext& n, const char* op) {
  return apply(op, n.input(0),
               {{"block", n.integer("blocksize")},
                {"order", n.choice("mode", {{"DCR", "block_major"}, {"CRD", "channel_major"}})}});
}

Results translate_reverse_sequence(NodeContext& n) {
  return n.g.op("reverse_sequence", n.inputs(),
                {{"batch_axis", n.integer("batch_axis", 1)}, {"time_axis", n.integer("time_axis", 0)}});
}

Attribute scatter_combiner(NodeContext& n) {
  return {
      "combine",
      n.choice("reduction",
               {{"none", "replace"}, {"add", "sum"}, {"mul", "product"}, {"max", "max"}, {"min", "min"}})};
}

Results translate_scatter_elements(NodeContext& n) {
  return n.g.op("scatter_elements", n.inputs(), {{"axis", n.integer("axis", 0)}, scatter_combiner(n)});
}

Results translate_tensor_scatter(NodeContext& n) {
  GraphBuilder& g = n.g;
  const int64_t axis = n.integer("axis", -2);
  const Var cache = move_axis(n.input(0), axis, 1);
  const Var update = move_axis(n.input(1), axis, 1);
  const Var samples = expand_dims(count_up_to(size_of_axis(update, 0)), {1});
  const Var starts = n.optional_input(2) ? expand_dims(n.input(2), {1}) : samples * 0;
  Var steps = starts + count_up_to(size_of_axis(update, 1));
  if (std::string_view(n.choice("mode", {{"linear", "linear"}, {"circular", "circular"}})) == "circular")
    steps = g.op("mod", {steps, size_of_axis(cache, 1)});
  const Var places = g.op("stack", {g.op("broadcast", {samples, shape_of(steps)}), steps}, {{"axis", -1}});
  return move_axis(g.op("scatter_nd", {cache, places, update}), 1, axis);
}

constexpr Translation kTensorTranslations[] = {
    {"Constant", translate_constant},
    {"ConstantOfShape", translate_constant_of_shape},
    {"Range", translate_range},
    {"EyeLike", translate_eye_like},
    {"OneHot", translate_one_hot},

    {"Shape", translate_shape},
    {"Size", "size_of"},
    {"Reshape",
     [](NodeContext& n) -> Results {
       return n.g.op("reshape", n.inputs(), {{"zero_copies", !n.flag("allowzero")}});
     }},
    {"Flatten", "flatten", "axis"},
    {"Squeeze",
     [](NodeContext& n) -> Results {
       return n.g.op("squeeze", {n.input(0), n.attribute_or_input("axes", 1)});
     }},
    {"Unsqueeze",
     [](NodeContext& n) -> Results {
       return n.g.op("expand_dims", {n.input(0), n.attribute_or_input("axes", 1)});
     }},
    {"Transpose",
     [](NodeContext& n) -> Results {
       return n.g.op("transpose", {n.input(0), n.attribute_or_input("perm", 1)});
     }},
    {"Expand", "broadcast"},
    {"Tile", "tile"},
    {"Concat",
     [](NodeContext& n) -> Results {
       return n.g.op("concat", n.inputs(), {{"axis", n.integer("axis", 1)}});
     }},
    {"Split", translate_split},
    {"Slice", translate_slice},
    {"Pad", translate_pad},
    {"CenterCropPad", translate_center_crop_pad},
    {"SpaceToDepth", [](NodeContext& n) -> Results { return blocks_moved(n, "space_to_depth"); }},
    {"DepthToSpace", [](NodeContext& n) -> Results { return blocks_moved(n, "depth_to_space"); }},
    {"ReverseSequence", translate_reverse_sequence},
    {"Trilu", "trilu", "upper"},

    {"Gather", "gather", "axis"},
    {"GatherElements", "gather_elements", "axis"},
    {"GatherND", "gather_nd", "batch_dims"},
    {"Scatter", translate_scatter_elements},
    {"ScatterElements", translate_scatter_elements},
    {"ScatterND",
     [](NodeContext& n) -> Results { return n.g.op("scatter_nd", n.inputs(), {scatter_combiner(n)}); }},
    {"TensorScatter", translate_tensor_scatter},
    {"Compress", "compress", "axis"},
    {"NonZero", [](NodeContext& n) -> Results { return transpose(apply("nonzero", n.input(0)), {1, 0}); }},
    {"Unique", "unique", "axis sorted"},
    {"NonMaxSuppression", "non_max_suppression", "center_point_box=centred"},
};

}  // namespace

Translations tensor_translations() { return kTensorTranslations; }

}  // namespace graphrun::onnx
