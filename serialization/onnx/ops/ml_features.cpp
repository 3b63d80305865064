// The ops of ai.onnx.ml that prepare features and present results.
#include <bit>
#include <string>

#include "serialization/onnx/ops/ml_common.h"

namespace graphrun::onnx {
namespace {

/// One value for each feature, or one for all.
Var per_feature(Var like, const Reals& values) {
  return table_like(like, values.size() == 1 ? Shape{} : Shape{std::ssize(values)}, values);
}

/// Equality under which NaN is a value like any other.
Var is_same_value(Var a, Var b) {
  GraphBuilder& g = *a.builder;
  const Var neither_is_a_number = g.op("and", {g.op("not_equal", {a, a}), g.op("not_equal", {b, b})});
  return g.op("or", {g.op("equal", {a, b}), neither_is_a_number});
}

Results translate_scaler(NodeContext& n) {
  Var x = apply("widen", n.input(0), {{"integers", true}});
  if (const Reals offset = n.reals("offset"); !offset.empty()) x = x - per_feature(x, offset);
  if (const Reals scale = n.reals("scale"); !scale.empty()) x = x * per_feature(x, scale);
  return cast(x, DType::F32);
}

Results translate_imputer(NodeContext& n) {
  const Var x = n.input(0);
  const Reals reals = n.reals("imputed_value_floats");
  const Integers integers = n.integers("imputed_value_int64s");
  const Var missing_real = n.g.scalar_like(x, n.real("replaced_value_float", 0));
  const Var missing_integer = cast_like(n.number(n.integer("replaced_value_int64", 0)), x);
  const Var imputed = reals.empty() ? cast_like(n.g.integers(integers), x) : per_feature(x, reals);
  return n.g.op("select", {is_same_value(x, reals.empty() ? missing_integer : missing_real), imputed, x});
}

Results translate_normalizer(NodeContext& n) {
  const Var x = cast(n.input(0), DType::F32);
  const std::string_view kind = n.choice("norm", {{"MAX", "max"}, {"L1", "sum"}, {"L2", "length"}});
  const Var norm = kind == "max"   ? reduce_max(x, {-1}, true)
                   : kind == "sum" ? reduce_sum(apply("abs", x), {-1}, true)
                                   : sqrt(reduce_sum(x * x, {-1}, true));
  return n.g.op("select", {cast(norm, DType::Bool), x / norm, x});
}

Results translate_binarizer(NodeContext& n) {
  const Var x = apply("widen", n.input(0), {{"integers", true}});
  return cast_like(n.g.op("greater", {x, n.g.scalar_like(x, n.real("threshold", 0))}), n.input(0));
}

Results translate_one_hot_encoder(NodeContext& n) {
  if (!n.texts("cats_strings").empty()) fail_unsupported("element type string");
  const Var categories = n.g.integers(n.integers("cats_int64s"));
  Var hot = n.g.op("equal", {expand_dims(cast(n.input(0), DType::I64), {-1}), categories});
  if (!n.flag("zeros", true))
    hot = n.g.op("assert", {reduce_max(hot, {-1}), hot}, {{"message", "a category is unknown"}});
  return cast(hot, DType::F32);
}

/// The position of the first key that matches, or else their count.
Var compared_position(Var x, Var keys, int64_t count) {
  GraphBuilder& g = *x.builder;
  const Var none = g.constant(Tensor::scalar(DType::I64, count));
  const Var positions = g.op("select", {is_same_value(expand_dims(x, {-1}), keys), count_up_to(none), none});
  return g.op("minimum", {g.op("reduce_min", {positions, g.integers({-1})}), none});
}

/// The same by bisection. The keys' order is stable, with NaN last.
Var searched_position(Var x, Var keys, int64_t count) {
  GraphBuilder& g = *x.builder;
  const auto number = [&](int64_t value) { return g.constant(Tensor::scalar(DType::I64, value)); };
  const Vars sorted = g.op_with_outputs("top_k", 2, {keys, g.integers({count})}, {{"largest", false}});
  Var place = number(0);
  for (auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count - 1))); step > 0;
       step /= 2) {
    const Var further = g.op("minimum", {place + number(step), number(count - 1)});
    const Var key = g.op("gather", {sorted[0], further - number(1)});
    const Var is_before =
        g.op("and", {g.op("equal", {key, key}), apply("not", g.op("less_equal", {x, key}))});
    place = g.op("select", {is_before, further, place});
  }
  return g.op("select", {is_same_value(x, g.op("gather", {sorted[0], place})),
                         g.op("gather", {sorted[1], place}), number(count)});
}

/// The value at the position of the first key that matches. `values` has one more, for when none does.
Var looked_up(NodeContext& n, const Tensor& keys, Var values) {
  constexpr int64_t kMostComparedKeys = 64;
  const auto position = keys.size() <= kMostComparedKeys ? compared_position : searched_position;
  const Var first =
      position(n.input(0), cast_like(n.g.constant(keys.reshaped({keys.size()})), n.input(0)), keys.size());
  return n.text_values.inherit(n.g.op("gather", {values, first}), values);
}

Var names_and_default(NodeContext& n, const char* attribute) {
  Texts names = n.texts(attribute);
  names.push_back(n.text("default_string", "_Unused"));
  const Shape shape{std::ssize(names)};
  return n.text_values.constant(n.g, std::move(names), shape);
}

/// The numbers in whichever of `prefix`_int64s, _floats and _tensor the node has.
Tensor encoder_numbers(NodeContext& n, const std::string& prefix) {
  if (n.has(prefix + "_tensor")) return n.tensor(prefix + "_tensor");
  if (n.has(prefix + "_int64s")) return Tensor::integers(n.integers(prefix + "_int64s"));
  if (!n.has(prefix + "_floats")) fail_unsupported("element type string");
  const Reals values = n.reals(prefix + "_floats");
  return Tensor::of({std::ssize(values)}, values).cast(DType::F32);
}

Results translate_label_encoder(NodeContext& n) {
  GraphBuilder& g = n.g;
  for (const char* name : {"default_int64", "default_float", "default_string", "default_tensor"})
    n.accept(name);
  if (n.opset < 2) {
    const Tensor positions = Tensor::integers(axis_range(0, std::ssize(n.texts("classes_strings"))));
    return looked_up(n, positions, names_and_default(n, "classes_strings"));
  }
  const Tensor keys = encoder_numbers(n, "keys");
  const auto expect_values = [&](int64_t count) {
    if (count != keys.size()) fail_file("it has {} keys, but {} values", keys.size(), count);
  };
  if (n.has("values_strings")) {
    expect_values(std::ssize(n.texts("values_strings")));
    return looked_up(n, keys, names_and_default(n, "values_strings"));
  }
  const Tensor values = encoder_numbers(n, "values");
  expect_values(values.size());
  const Tensor fallback = n.has("default_tensor") ? n.tensor("default_tensor")
                          : is_float(values.dtype())
                              ? Tensor::scalar(DType::F32, n.real("default_float", -0.0))
                              : Tensor::scalar(DType::I64, n.integer("default_int64", -1));
  const Vars pieces{reshape(g.constant(values), {-1}),
                    reshape(g.constant(fallback.cast(values.dtype())), {1})};
  return looked_up(n, keys, g.op("concat", pieces));
}

/// From numbers to text. Text as an input never gets here.
Results translate_category_mapper(NodeContext& n) {
  n.accept("default_int64");
  const Integers keys = n.integers("cats_int64s");
  if (keys.size() != n.texts("cats_strings").size())
    fail_file("its two lists of categories differ in length");
  return looked_up(n, Tensor::integers(keys), names_and_default(n, "cats_strings"));
}

Results translate_array_feature_extractor(NodeContext& n) {
  const Var picked = n.g.op("gather", {n.input(0), reshape(n.input(1), {-1})}, {{"axis", -1}});
  return n.g.op("broadcast", {picked, n.g.integers({1, 1})});  // a vector becomes one row
}

Results translate_feature_vectorizer(NodeContext& n) {
  GraphBuilder& g = n.g;
  const Integers widths = n.integers("inputdimensions");
  if (widths.size() != n.inputs().size())
    fail_file("it has {} inputs, but {} dimensions", n.inputs().size(), widths.size());
  Vars pieces;
  for (const int64_t width : widths) {
    const Var rows = g.op("broadcast", {cast(n.input(pieces.size()), DType::F32), g.integers({1, 1})});
    const Var matrix = apply("flatten", rows);
    const Var amounts = g.op("stack", {n.number(0), n.number(width) - size_of_axis(matrix, 1)});
    pieces.push_back(g.op("pad", {matrix, amounts, {}, g.integers({1})}));
  }
  return g.op("concat", pieces, {{"axis", 1}});
}

/// The tensor stands for the list of maps, and its columns carry the keys.
Results translate_zip_map(NodeContext& n) {
  Texts names = n.texts("classlabels_strings");
  for (const int64_t label : n.integers("classlabels_int64s")) names.push_back(std::to_string(label));
  n.g.add_note(format("{} is a tensor in place of a list of maps, with a column for each of {}",
                      quote(n.output_name(0)), some_of(names)));
  return apply("labelled", feature_rows(n.input(0)), {{"names", std::move(names)}});
}

constexpr Translation kFeatureTranslations[] = {
    {"Scaler", translate_scaler},
    {"Imputer", translate_imputer},
    {"Normalizer", translate_normalizer},
    {"Binarizer", translate_binarizer},
    {"OneHotEncoder", translate_one_hot_encoder},
    {"LabelEncoder", translate_label_encoder},
    {"CategoryMapper", translate_category_mapper},
    {"ArrayFeatureExtractor", translate_array_feature_extractor},
    {"FeatureVectorizer", translate_feature_vectorizer},
    {"ZipMap", translate_zip_map},
};

}  // namespace

Translations ml_feature_translations() { return kFeatureTranslations; }

}  // namespace graphrun::onnx
