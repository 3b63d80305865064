// Products, convolution, pooling and normalisation.
#include <limits>

#include "serialization/onnx/ops/common.h"

namespace graphrun::onnx {
namespace {

Results translate_gemm(NodeContext& n) {
  const auto scaled = [&](Var x, const char* factor) {
    return n.real(factor, 1) == 1 ? x : x * n.real(factor);
  };
  const Var product =
      scaled(n.g.op("matmul", {n.input(0), n.input(1)}, n.forwarded("transA=transpose_a transB=transpose_b")),
             "alpha");
  return n.real("beta", 1) != 0 && n.optional_input(2) ? product + scaled(n.input(2), "beta") : product;
}

/// Every row meets every group, since gathering a matrix for each row would move far more memory.
Results translate_grouped_matmul(NodeContext& n) {
  Var all = move_axis(n.g.op("matmul", {n.input(0), n.input(1)}, n.forwarded("transB=transpose_b")), 0, 1);
  if (n.optional_input(3)) all = all + n.input(3);
  return n.g.op("gather_nd", {all, expand_dims(n.input(2), {-1})}, {{"batch_dims", 1}});
}

Results translate_conv_transpose(NodeContext& n) {
  Attributes attributes = conv_attributes(n);
  if (n.has("output_padding")) attributes.set({"output_padding", n.integers("output_padding")});
  const Var size = n.attribute_or_input("output_shape", 3);
  if (size && attributes.text("padding") == "explicit") attributes.set({"padding", "same_lower"});
  return n.g.op("conv_transpose", {n.input(0), n.input(1), n.optional_input(2), size}, attributes);
}

Results translate_causal_conv(NodeContext& n) {
  GraphBuilder& g = n.g;
  const Var x = n.input(0);
  const int64_t dilation = n.integer("dilation", 1);
  const Var reach = (slice_axis(shape_of(n.input(1)), 0, 2) - 1) * n.number(dilation);
  const Var past = n.optional_input(3) ? cast_like(n.input(3), x)
                                       : zeros(g.op("concat", {slice_axis(shape_of(x), 0, 0, 2), reach}), x);
  const Var whole = g.op("concat", {past, x}, {{"axis", 2}});
  const Var y = g.op("depthwise_conv",
                     {widen(whole), widen(n.input(1)), n.optional_input(2) ? widen(n.input(2)) : Var{}},
                     {{"weight_layout", "io*"}, {"dilations", Integers{dilation}}});
  const char* activation =
      n.choice("activation", {{"none", "identity"}, {"silu", "silu"}, {"swish", "silu"}});
  return Vars{cast_like(apply(activation, y), x), g.op("slice", {whole, slice_axis(shape_of(x), 0, 2),
                                                                 g.integers({INT64_MAX}), g.integers({2})})};
}

Vars pooled(NodeContext& n, const char* op, std::string_view own_attributes) {
  Attributes attributes = window_attributes(n);
  for (const Attribute& attribute : n.forwarded(own_attributes)) attributes.set(attribute);
  attributes.set({"window", n.integers("kernel_shape")});
  attributes.set({"ceil_mode", n.flag("ceil_mode") && n.text("auto_pad", "NOTSET") != "VALID"});
  return n.g.op_with_outputs(op, n.has_output(1) ? 2 : 1, n.inputs(), attributes);
}

Results translate_max_pool(NodeContext& n) {
  if (n.flag("storage_order") && n.has_output(1)) fail_unsupported("column-major indices");
  return pooled(n, "max_pool", "");
}

Results translate_max_unpool(NodeContext& n) {
  GraphBuilder& g = n.g;
  const Var x = n.input(0);
  const Integers window = n.integers("kernel_shape");
  const Var pads =
      reduce_sum(reshape(g.integers(n.integers("pads", Integers(2 * window.size(), 0))), {2, -1}), {0});
  const Var strides = g.integers(n.integers("strides", Integers(window.size(), 1)));
  const Var space = (slice_axis(shape_of(x), 0, 2) - 1) * strides + g.integers(window) - pads;
  const Var shape =
      n.optional_input(2) ? n.input(2) : g.op("concat", {slice_axis(shape_of(x), 0, 0, 2), space});
  return g.op("reshape", {g.op("scatter", {reshape(zeros(shape, x), {-1}), n.input(1), x}), shape});
}

Var over_space(const char* op, Var x) {
  return x.builder->op(op, {x, axes_from(2, x)}, {{"keep_dims", true}});
}

/// In one pass, as Blue does: beside the plain squares, those of the large and of the small elements are
/// summed at scales of their own, for when the plain ones leave the range.
Var euclidean_norm(Var input, Var axes) {
  GraphBuilder& g = *input.builder;
  const Var x = widen(input);
  const auto select = [&](Var condition, Var chosen, Var otherwise) {
    return g.op("select", {condition, chosen, otherwise});
  };
  const auto can_hold = [&](Var like, double value) {
    return apply("is_finite", g.scalar_like(like, value));
  };
  const auto by_dtype = [&](double for_f32, double for_f64) {
    return select(can_hold(x, 0x1p128), g.scalar_like(x, for_f64), g.scalar_like(x, for_f32));
  };
  const auto squares_of = [&](Var values) {
    return g.op("reduce_sum", {values * values, axes}, {{"keep_dims", true}});
  };
  const Var one = g.scalar_like(x, 1);
  const Var zero = g.scalar_like(x, 0);
  const Var up = by_dtype(0x1p86, 0x1p600);
  const Var down = one / up;
  const Var is_large = g.op("less", {by_dtype(0x1p23, 0x1p89), apply("abs", x)});
  const Var plain = squares_of(x);
  const Var overflows = g.op("equal", {plain, g.scalar_like(x, std::numeric_limits<double>::infinity())});
  const Var underflows = g.op("less", {plain, by_dtype(0x1p-80, 0x1p-900)});
  const Var sum = select(overflows, squares_of(select(is_large, x, zero) * down),
                         select(underflows, squares_of(select(is_large, zero, x) * up), plain));
  const Var rescaled = apply("sqrt", sum) * select(overflows, up, select(underflows, down, one));
  return select(can_hold(input, 0x1p16), rescaled, apply("sqrt", plain));  // the squares of f16 stay in range
}

/// The norm, with the axes kept. Scaling the largest magnitude to 1 first keeps the powers in range.
Var p_norm(Var x, Var axes, double p) {
  if (p == 2) return euclidean_norm(x, axes);
  GraphBuilder& g = *x.builder;
  const auto reduce = [&](const char* op, Var values) {
    return g.op(op, {values, axes}, {{"keep_dims", true}});
  };
  const auto power = [&](Var base, double exponent) {
    return g.op("pow", {base, g.scalar_like(base, exponent)});
  };
  const Var magnitude = apply("abs", widen(x));
  if (p == 1) return reduce("reduce_sum", magnitude);
  const Var largest = reduce("reduce_max", magnitude);
  const auto if_finite = [&](Var value, Var result, double otherwise) {
    return g.op("select", {apply("is_finite", value), result, g.scalar_like(result, otherwise)});
  };
  constexpr double kScaleOfSubnormals = 0x1p127;
  const Var inverse = g.scalar_like(largest, 1) / largest;
  const Var scale = if_finite(largest, if_finite(inverse, inverse, kScaleOfSubnormals), 1);
  return power(reduce("reduce_sum", power(magnitude * scale, p)), 1 / p) / scale;
}

Results translate_lp_normalization(NodeContext& n) {
  const Var norm = p_norm(n.input(0), n.g.integers({n.integer("axis", -1)}), n.real("p", 2));
  return cast_like(n.g.op("select", {cast(norm, DType::Bool), widen(n.input(0)) / norm, norm}), n.input(0));
}

Results translate_batch_norm(NodeContext& n) {
  GraphBuilder& g = n.g;
  const Var x = n.input(0);
  n.accept("spatial");  // the shapes of the statistics say the same
  const double momentum = n.real("momentum", 0.9);
  const auto normalized = [&](Var mean, Var variance) {
    return g.op("batch_norm", {x, mean, variance, n.input(1), n.input(2)}, n.forwarded("epsilon"));
  };
  if (!n.flag("training_mode")) {
    if (n.output_count() > 1) fail_unsupported("the outputs of training before opset 14");
    return normalized(n.input(3), n.input(4));
  }
  const Var axes = g.op("concat", {g.integers({0}), axes_from(2, x)});
  const Var mean = g.op("reduce_mean", {widen(x), axes});
  const Var variance = g.op("reduce_variance", {widen(x), axes});
  const auto running = [&](Var before, Var now) {
    return before * momentum + cast_like(now, before) * (1 - momentum);
  };
  return Vars{normalized(mean, variance), running(n.input(3), mean), running(n.input(4), variance)};
}

/// Statistics are taken in f32, or in f64 for such an input, which is at least what `stash_type` may ask.
DType statistics_dtype(NodeContext& n) {
  const DType dtype = n.dtype("stash_type", DType::F32);
  if (!is_float(dtype)) fail_unsupported("stash_type {}", dtype);
  return dtype;
}

Var in_statistics_dtype(NodeContext& n) {
  return statistics_dtype(n) == DType::F64 ? cast(n.input(0), DType::F64) : n.input(0);
}

Results translate_layer_norm(NodeContext& n) {
  const bool has_statistics = n.output_count() > 1;
  Vars results = n.g.op_with_outputs("layer_norm", has_statistics ? 3 : 1,
                                     {in_statistics_dtype(n), n.input(1), n.optional_input(2)},
                                     n.forwarded("axis epsilon"));
  results[0] = cast_like(results[0], n.input(0));
  for (size_t i = 1; i < results.size(); ++i) results[i] = cast(results[i], statistics_dtype(n));
  return results;
}

Results translate_rms_norm(NodeContext& n) {
  return cast_like(n.g.op("rms_norm", {in_statistics_dtype(n), n.input(1)}, n.forwarded("axis epsilon")),
                   n.input(1));
}

Results translate_group_norm(NodeContext& n) {
  // Before opset 21, the gain and bias have one value for each group.
  const auto per_channel = [&](Var values) {
    return n.opset >= 21 ? values
                         : n.g.op("repeat", {values, size_of_axis(n.input(0), 1) / shape_of(values)});
  };
  const Vars inputs{in_statistics_dtype(n), per_channel(n.input(1)), per_channel(n.input(2))};
  return cast_like(n.g.op("group_norm", inputs, n.forwarded("num_groups=groups epsilon")), n.input(0));
}

Results translate_mean_variance_norm(NodeContext& n) {
  const Var x = widen(n.input(0));
  const Integers listed = n.integers("axes", {0, 2, 3});
  const Vars inputs{x, listed.empty() ? Var{} : n.g.integers(listed)};
  const Var deviation = sqrt(n.g.op("reduce_variance", inputs, {{"keep_dims", true}}));
  return cast_like(
      (x - n.g.op("reduce_mean", inputs, {{"keep_dims", true}})) / (deviation + n.real("epsilon", 1e-9)),
      n.input(0));
}

Results translate_lrn(NodeContext& n) {
  const int64_t size = n.integer("size");
  return n.g.op("lrn", n.inputs(),
                {{"size", size},
                 {"alpha", n.real("alpha", 1e-4) / static_cast<double>(size)},
                 {"beta", n.real("beta", 0.75)},
                 {"bias", n.real("bias", 1)}});
}

constexpr Translation kLayerTranslations[] = {
    {"MatMul", "matmul"},
    {"Gemm", translate_gemm},
    {"GroupedMatMul", translate_grouped_matmul},
    {"Conv", [](NodeContext& n) -> Results { return n.g.op("conv", n.inputs(), conv_attributes(n)); }},
    {"ConvTranspose", translate_conv_transpose},
    {"CausalConvWithState", translate_causal_conv},
    {"Col2Im", "col2im", "strides dilations pads"},

    {"MaxPool", translate_max_pool},
    {"AveragePool",
     [](NodeContext& n) -> Results { return pooled(n, "average_pool", "count_include_pad=count_padding"); }},
    {"LpPool", [](NodeContext& n) -> Results { return pooled(n, "lp_pool", "p"); }},
    {"MaxUnpool", translate_max_unpool},
    {"GlobalMaxPool", [](NodeContext& n) -> Results { return over_space("reduce_max", n.input(0)); }},
    {"GlobalAveragePool", [](NodeContext& n) -> Results { return over_space("reduce_mean", n.input(0)); }},
    {"GlobalLpPool",
     [](NodeContext& n) -> Results {
       return cast_like(p_norm(n.input(0), axes_from(2, n.input(0)), n.real("p", 2)), n.input(0));
     }},

    {"BatchNormalization", translate_batch_norm},
    {"InstanceNormalization", "group_norm", "epsilon"},
    {"GroupNormalization", translate_group_norm},
    {"LayerNormalization", translate_layer_norm},
    {"RMSNormalization", translate_rms_norm},
    {"SimplifiedLayerNormalization", translate_rms_norm},  // ONNX Runtime's, though it is in no opset
    {"LpNormalization", translate_lp_normalization},
    {"MeanVarianceNormalization", translate_mean_variance_norm},
    {"LRN", translate_lrn},
};

}  // namespace

Translations layer_translations() { return kLayerTranslations; }

}  // namespace graphrun::onnx
